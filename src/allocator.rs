//! Allocates with mimalloc, and exits with an error message instead of aborting when an allocation fails.
//!
//! Weaving makes many small allocations on many threads, for which the system allocator is slow.

use mimalloc::MiMalloc;
use std::alloc::{GlobalAlloc, Layout};
use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

struct Allocator;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;
static MAY_FAIL: AtomicBool = AtomicBool::new(false);

/// Runs `job`, which must handle allocation failures itself, as Wasmtime does when a program grows a table.
pub fn allow_failure_during<T>(job: impl FnOnce() -> T) -> T {
    MAY_FAIL.store(true, Relaxed);
    let result = job();
    MAY_FAIL.store(false, Relaxed);
    result
}

#[cold]
fn handle_failure() -> *mut u8 {
    if !MAY_FAIL.load(Relaxed) {
        // Nothing here allocates, and the lock keeps other threads from repeating the message.
        let mut stderr = std::io::stderr().lock();
        _ = stderr.write_all(b"error: out of memory\n");
        std::process::exit(1);
    }
    std::ptr::null_mut()
}

fn check_allocation(pointer: *mut u8) -> *mut u8 {
    if pointer.is_null() { handle_failure() } else { pointer }
}

// SAFETY: each method forwards its arguments to mimalloc unchanged, and returns its result unchanged.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        check_allocation(unsafe { MiMalloc.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        check_allocation(unsafe { MiMalloc.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        check_allocation(unsafe { MiMalloc.realloc(pointer, layout, size) })
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        unsafe { MiMalloc.dealloc(pointer, layout) }
    }
}
