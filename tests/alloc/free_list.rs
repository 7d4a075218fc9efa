//! A global allocator that is small enough to inline. `run` leaks 77 bytes.

use std::alloc::{GlobalAlloc, Layout};
use std::hint::black_box;

const BLOCK_BYTES: usize = 256;

static mut HEAP: [u64; 8192] = [0; 8192];
static mut USED_BYTES: usize = 0;
static mut FREE_LIST: *mut u8 = std::ptr::null_mut();

struct FreeListAllocator;

unsafe impl GlobalAlloc for FreeListAllocator {
    unsafe fn alloc(&self, _: Layout) -> *mut u8 {
        let block = FREE_LIST;
        if block.is_null() {
            USED_BYTES += BLOCK_BYTES;
            return (&raw mut HEAP).cast::<u8>().add(USED_BYTES);
        }
        FREE_LIST = *block.cast();
        block
    }

    unsafe fn dealloc(&self, block: *mut u8, _: Layout) {
        *block.cast() = FREE_LIST;
        FREE_LIST = block;
    }
}

#[global_allocator]
static ALLOCATOR: FreeListAllocator = FreeListAllocator;

#[no_mangle]
pub extern "C" fn run() {
    std::mem::forget(black_box(vec![1u8; 77]));
    drop(black_box(vec![1u8; 100]));
    drop(black_box(format!("{}", black_box(12345))));
}
