//! The subset of WASI preview 1 that the samples need.

#[derive(Clone, Copy)]
pub enum Stream {
    Output = 1,
    Error = 2,
}

#[repr(C)]
struct Buffer(*const u8, usize);

#[link(wasm_import_module = "wasi_snapshot_preview1")]
unsafe extern "C" {
    safe fn args_sizes_get(count: &mut usize, bytes: &mut usize) -> u32;
    fn args_get(starts: *mut *const u8, text: *mut u8) -> u32;
    fn fd_write(fd: u32, buffers: &Buffer, count: usize, written: &mut usize) -> u32;
    safe fn proc_exit(status: u32) -> !;
}

/// The arguments after the program's name, or `None` if they do not fit in `starts` and `text`.
#[inline(always)]
pub fn arguments<'t>(starts: &mut [*const u8], text: &'t mut [u8]) -> Option<impl Iterator<Item = &'t [u8]> + use<'t>> {
    let (mut count, mut bytes) = (0, 0);
    let fits = args_sizes_get(&mut count, &mut bytes) == 0 && count <= starts.len() && bytes <= text.len();
    // SAFETY: both buffers are as large as the host asked for.
    let is_read = fits && unsafe { args_get(starts.as_mut_ptr(), text.as_mut_ptr()) } == 0;
    // Each argument ends in a zero byte.
    let mut all = text.split(|&byte| byte == 0).take(count);
    all.next();
    is_read.then_some(all)
}

/// Exits with status 1 if a write fails.
#[inline(never)]
pub fn write(stream: Stream, mut bytes: &[u8]) {
    while !bytes.is_empty() {
        let mut written = 0;
        // SAFETY: the one buffer is `bytes`.
        if unsafe { fd_write(stream as u32, &Buffer(bytes.as_ptr(), bytes.len()), 1, &mut written) } != 0 {
            exit(1);
        }
        bytes = bytes.get(written..).unwrap_or_default();
    }
}

pub fn exit(status: u32) -> ! {
    proc_exit(status)
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    core::arch::wasm32::unreachable()
}
