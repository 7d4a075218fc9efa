//! Shared by the benchmark programs: a pseudo-random generator, and a ring-buffer allocator.

#![allow(dead_code, reason = "each program uses its own part")]

pub struct Random(pub u32);

impl Random {
    #[inline(never)]
    pub fn below(&mut self, bound: u32) -> u32 {
        self.0 = self.0.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        ((u64::from(self.0) * u64::from(bound)) >> 32) as u32
    }
}

const RING_WORDS: usize = 1 << 18;
static mut RING: [u32; RING_WORDS] = [0; _];
static mut NEXT: usize = 0;

/// The programs' live data is much smaller than the ring buffer, so live data is never overwritten.
#[inline(never)]
fn allocate(bytes: usize) -> *mut u32 {
    // SAFETY: an instance has one thread.
    unsafe {
        let start = if NEXT + bytes.div_ceil(4) > RING_WORDS { 0 } else { NEXT };
        NEXT = start + bytes.div_ceil(4);
        (&raw mut RING).cast::<u32>().add(start)
    }
}

#[inline(always)]
pub fn boxed<T>(value: T) -> &'static mut T {
    const { assert!(align_of::<T>() <= 4) };
    let place = allocate(core::hint::black_box(size_of::<T>())).cast::<T>();
    // SAFETY: the slot is aligned, large enough, and not in use.
    unsafe {
        place.write(value);
        &mut *place
    }
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    core::arch::wasm32::unreachable()
}
