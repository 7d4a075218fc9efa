//! Allocates through Rust's global allocator. The tests depend on the line numbers of `square`.

use std::hint::black_box;

#[inline(always)]
fn square(n: u32) -> u32 {
    black_box(n) * n
}

#[unsafe(no_mangle)]
pub extern "C" fn squares(count: u32) -> u32 {
    let mut sum = square(count) ^ square(count + 1);
    let mut n = 0;
    // Unrolling would merge rounds.
    while black_box(n) < count {
        sum ^= square(n);
        n += 1;
    }
    sum
}

#[unsafe(no_mangle)]
pub extern "C" fn allocate() {
    let mut grown = black_box(Vec::<u8>::with_capacity(10));
    grown.reserve_exact(5000);
    drop(black_box(grown));
    drop(black_box(vec![0u8; 300]));
    std::mem::forget(black_box(Box::new([1u8; 77])));
}
