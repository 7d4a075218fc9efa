//! The support library that woven advice calls: formatting, maps, queues and the stack tree.
//!
//! `rebuild` compiles this crate to `support.wasm`. The weaver links the exports that advice needs, and points them at
//! the private memory. That memory belongs to one instance, so there is no concurrency. All mutable state is reachable
//! from the addresses below `abi::CONTROL_BYTES`, so zeroing those resets the instance.

#![no_std]
// Only generated code calls the exports, with addresses from the weaver's layout.
#![allow(clippy::missing_safety_doc, unsafe_op_in_unsafe_fn)]

#[allow(dead_code, reason = "the weaver uses the rest")]
mod abi;
mod format;
mod goroutines;
mod heap;
mod host;
mod map;
mod matches;
mod numbers;
mod save;
mod stacks;
mod texts;

/// Returns the `T` at `address` in the private memory.
unsafe fn deref<T>(address: u32) -> &'static mut T {
    &mut *(address as *mut T)
}

// The addresses of the headers that only the support code uses.
const STARTUP_BUFFER: u32 = 32;
const TEXT_IDS: u32 = 64;
const STACK_CHILDREN: u32 = 80;
const QUEUE: u32 = 96;
const HEAP: u32 = 112;

#[link(wasm_import_module = "weave")]
unsafe extern "C" {
    safe fn heap_start() -> u32;
    /// Returns the address of the `texts::List` of the strings that are known at weave time.
    safe fn known_texts() -> u32;
    safe fn out_of_memory() -> !;
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    core::arch::wasm32::unreachable()
}
