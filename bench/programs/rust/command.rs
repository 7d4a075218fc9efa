//! Runs a workload as a WASI command, as c/command.c does. The target has no WASI library, so this imports the calls.

const PASS_COUNT: usize = 2;

#[repr(C)]
struct IoVector {
    address: *const u8,
    len: usize,
}

#[link(wasm_import_module = "wasi_snapshot_preview1")]
unsafe extern "C" {
    fn fd_read(fd: u32, vectors: *const IoVector, vector_count: usize, byte_count: *mut usize) -> u32;
    fn fd_write(fd: u32, vectors: *const IoVector, vector_count: usize, byte_count: *mut usize) -> u32;
}

/// Runs `work` on standard input `PASS_COUNT` times, and prints each checksum.
pub fn run_command(work: fn(&str) -> u64) {
    let input = read_stdin();
    for _ in 0..PASS_COUNT {
        let line = format!("{:016x}\n", work(&String::from_utf8_lossy(&input)));
        let mut byte_count = 0;
        // SAFETY: the vector describes `line`.
        let errno = unsafe { fd_write(1, &IoVector { address: line.as_ptr(), len: line.len() }, 1, &mut byte_count) };
        assert!(errno == 0 && byte_count == line.len());
    }
}

fn read_stdin() -> Vec<u8> {
    let (mut input, mut chunk) = (Vec::new(), vec![0; 1 << 16]);
    loop {
        let mut byte_count = 0;
        // SAFETY: the vector describes `chunk`.
        let errno =
            unsafe { fd_read(0, &IoVector { address: chunk.as_mut_ptr(), len: chunk.len() }, 1, &mut byte_count) };
        assert!(errno == 0);
        if byte_count == 0 {
            return input;
        }
        input.extend_from_slice(&chunk[..byte_count]);
    }
}
