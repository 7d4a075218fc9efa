//! Shared by the Rust workloads: the input buffer, and the checksum.

#[cfg(feature = "command")]
pub mod command;

/// Exports `reserve` and `run` around `$work`, a function from the input text to a checksum.
#[macro_export]
macro_rules! workload {
    ($work:path) => {
        #[unsafe(no_mangle)]
        extern "C" fn reserve(len: usize) -> *mut u8 {
            vec![0; len].leak().as_mut_ptr()
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn run(input: *const u8, len: usize) -> u64 {
            // SAFETY: the harness passes what `reserve` returned.
            let input = unsafe { std::slice::from_raw_parts(input, len) };
            $work(&String::from_utf8_lossy(input))
        }

        #[cfg(feature = "command")]
        #[unsafe(no_mangle)]
        extern "C" fn _start() {
            $crate::command::run_command($work);
        }
    };
}

/// Folds a value into a checksum, as FNV-1a does a byte.
pub fn mix(sum: u64, value: u64) -> u64 {
    (sum ^ value).wrapping_mul(0x100_0000_01b3)
}

/// The checksum of some bytes.
pub fn digest(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |sum, &byte| mix(sum, byte.into()))
}
