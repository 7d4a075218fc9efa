//! A program that breaks the rule in `no-floats.toml`. It is built with debug information, so `weave` shows where.

#![no_std]

#[unsafe(no_mangle)]
extern "C" fn total(cents: u32, count: u32) -> u32 {
    discounted(cents) * count
}

#[inline(never)]
fn discounted(cents: u32) -> u32 {
    (cents as f32 * 0.9) as u32
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    core::arch::wasm32::unreachable()
}
