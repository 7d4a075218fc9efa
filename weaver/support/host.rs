//! Access to everything outside the private memory: the program's memory, output and the clock.
//!
//! WASI can access only the program's memory, so a call saves a few bytes of it, uses them, and restores them.

use crate::abi::{BAD_POINTER, LINE};
use crate::heap::{Vector, get_bytes};
use crate::{STARTUP_BUFFER, deref};

#[link(wasm_import_module = "program")]
unsafe extern "C" {
    safe fn size() -> u64;
    pub safe fn load_u8(address: u64) -> u32;
    pub safe fn load_u64(address: u64) -> u64;
    pub safe fn store_u8(address: u64, value: u32);
    pub safe fn store_u64(address: u64, value: u64);
}

#[link(wasm_import_module = "host")]
unsafe extern "C" {
    pub safe fn fd_write(descriptor: u32, buffers: u32, count: u32, written: u32) -> u32;
    safe fn clock_time_get(clock: u32, precision: u64, time: u32) -> u32;
    safe fn write(a: u32, b: u32, c: u32, d: u32, length: u32);
}

#[link(wasm_import_module = "weave")]
unsafe extern "C" {
    /// The descriptor of standard error, which the program may have renumbered or closed.
    pub safe fn stderr_descriptor() -> u32;
}

/// Appends the string at `address` in the program's memory to the line, or `BAD_POINTER` if it is out of bounds.
pub unsafe fn read_text(address: u64, length: u64, is_nul_terminated: bool) {
    let end = match is_nul_terminated {
        true => (address..size()).find(|&cursor| load_u8(cursor) == 0),
        false => address.checked_add(length).filter(|&end| end <= size()),
    };
    let line = deref::<Vector>(LINE);
    match end {
        Some(end) => (address..end).for_each(|cursor| line.push(load_u8(cursor) as u8)),
        None => line.append(BAD_POINTER.as_bytes()),
    }
}

/// Clears `text`, and returns its former address and length. At least 16 bytes past that range are readable.
unsafe fn take_text(text: &mut Vector) -> (u32, u32) {
    text.reserve(text.length as u64 + 16);
    (text.start, core::mem::take(&mut text.length))
}

unsafe fn take_line() -> (u32, u32) {
    deref::<Vector>(LINE).push(b'\n');
    take_text(deref(LINE))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn print_to_host() {
    let (start, length) = take_line();
    for offset in (0..length).step_by(16) {
        let [a, b, c, d] = *deref(start + offset);
        write(a, b, c, d, (length - offset).min(16));
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn print_to_wasi() {
    let (start, length) = take_line();
    write_to_wasi(start, length);
}

/// Appends the line to the startup buffer. Flushes that buffer unless `is_starting`, when WASI may not be initialised.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn print_or_buffer(is_starting: bool) {
    let (start, length) = take_line();
    deref::<Vector>(STARTUP_BUFFER).append(get_bytes(start, length));
    if !is_starting {
        flush_startup_buffer();
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn flush_startup_buffer() {
    if deref::<Vector>(STARTUP_BUFFER).length > 0 {
        let (start, length) = take_text(deref(STARTUP_BUFFER));
        write_to_wasi(start, length);
    }
}

unsafe fn write_to_wasi(mut start: u32, mut length: u32) {
    const EAGAIN: u32 = 6;
    const TEXT_WORDS: usize = 64;
    // The iovec is at address 0, the number of bytes written at 8, and the text at 16.
    let words = 2 + (length.div_ceil(8) as usize).min(TEXT_WORDS);
    let mut saved = [0; 2 + TEXT_WORDS];
    (0..).zip(&mut saved[..words]).for_each(|(index, word)| *word = load_u64(8 * index));
    while length > 0 {
        let chunk = length.min(8 * TEXT_WORDS as u32);
        store_u64(0, 16 | (chunk as u64) << 32);
        for offset in (0..chunk).step_by(8) {
            store_u64(16 + offset as u64, ((start + offset) as *const u64).read_unaligned());
        }
        match (fd_write(stderr_descriptor(), 0, 1, 8), (load_u64(8) as u32).min(chunk)) {
            (0, written @ 1..) => (start, length) = (start + written, length - written),
            (EAGAIN, _) => {}
            _ => break,
        }
    }
    (0..).zip(&saved[..words]).for_each(|(index, word)| store_u64(8 * index, *word));
}

#[unsafe(no_mangle)]
pub extern "C" fn wasi_clock() -> u64 {
    const MONOTONIC: u32 = 1;
    let saved = load_u64(8);
    let time = if clock_time_get(MONOTONIC, 1, 8) == 0 { load_u64(8) } else { 0 };
    store_u64(8, saved);
    time
}
