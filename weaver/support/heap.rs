//! Allocation in the private memory, and growable arrays of bytes.

use crate::{HEAP, deref, heap_start, out_of_memory};
use core::arch::wasm32::{memory_grow, memory_size};

struct Heap {
    top: u32,
    /// A free list for each size class, which is the base-2 logarithm of the block size. A free block starts with the
    /// address of the next.
    free: [u32; 32],
}

const _: () = assert!(HEAP + size_of::<Heap>() as u32 <= crate::abi::NEWEST_NODE);

/// Allocates `bytes` zeroed bytes that are never freed.
pub unsafe fn allocate(bytes: u32) -> u32 {
    let heap = deref::<Heap>(HEAP);
    let start = heap.top.max(heap_start());
    let end = (start as u64 + bytes as u64 + 7) & !7;
    let missing_pages = (end.div_ceil(1 << 16) as usize).saturating_sub(memory_size(0));
    if end > u32::MAX as u64 || missing_pages > 0 && memory_grow(0, missing_pages) == usize::MAX {
        out_of_memory()
    }
    heap.top = end as u32;
    zero_memory(start, end as u32 - start);
    start
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn zero_memory(start: u32, bytes: u32) {
    for address in (start..start + bytes).step_by(8) {
        (address as *mut u64).write_volatile(0);
    }
}

fn get_size_class(bytes: u32) -> usize {
    (u32::BITS - (bytes - 1).leading_zeros()) as usize
}

/// Allocates `bytes` zeroed bytes that `release` can free.
pub unsafe fn acquire(bytes: u64) -> u32 {
    if bytes > 1 << 31 {
        out_of_memory()
    }
    let class = get_size_class(bytes as u32) & 31;
    let free = &mut deref::<Heap>(HEAP).free[class];
    let block = *free;
    if block == 0 {
        return allocate(1 << class);
    }
    *free = *deref(block);
    zero_memory(block, 1 << class);
    block
}

pub unsafe fn release(block: u32, bytes: u32) {
    if block != 0 {
        *deref(block) = core::mem::replace(&mut deref::<Heap>(HEAP).free[get_size_class(bytes) & 31], block);
    }
}

#[repr(C)]
pub struct Vector {
    pub start: u32,
    capacity: u32,
    pub length: u32,
    /// For a queue, the offset of the oldest record.
    pub read_offset: u32,
}

impl Vector {
    /// Grows the capacity to at least `bytes`.
    pub unsafe fn reserve(&mut self, bytes: u64) {
        if bytes > self.capacity as u64 {
            let capacity = bytes.max(64).next_power_of_two();
            let start = acquire(capacity);
            core::ptr::copy_nonoverlapping(self.start as *const u8, start as *mut u8, self.capacity as usize);
            release(self.start, self.capacity);
            (self.start, self.capacity) = (start, capacity as u32);
        }
    }

    /// Increases the length by `bytes`, and returns the address of the added range.
    pub unsafe fn extend(&mut self, bytes: u32) -> u32 {
        self.reserve(self.length as u64 + bytes as u64);
        self.length += bytes;
        self.start + self.length - bytes
    }

    pub unsafe fn push(&mut self, byte: u8) {
        *deref(self.extend(1)) = byte;
    }

    /// Appends `item`. All items of the vector must have the type `T`.
    pub unsafe fn add<T>(&mut self, item: T) {
        (self.extend(size_of::<T>() as u32) as *mut T).write(item);
    }

    pub unsafe fn items<T>(&self) -> &'static [T] {
        core::slice::from_raw_parts(self.start.max(8) as *const T, self.length as usize / size_of::<T>())
    }

    pub unsafe fn append(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.push(byte));
    }

    pub unsafe fn slice_from(&self, start: u32) -> &'static mut [u8] {
        get_bytes(self.start + start, self.length - start)
    }
}

pub unsafe fn get_bytes(start: u32, length: u32) -> &'static mut [u8] {
    core::slice::from_raw_parts_mut(start.max(1) as *mut u8, length as usize)
}
