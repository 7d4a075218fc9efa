//! The two interfaces of a calculator, for the `Backend` that the crate root names.
//!
//! As a WASI command it takes an expression and then the values of `$0`, `$1`, ..., and prints the result.
//!
//! A host that evaluates one expression many times uses the other exports:
//!
//! 1. write the expression at `text_address()`, and call `load(length)`;
//! 2. write the values, as `i32`s, at `variables_address()`, and call `evaluate(count)`; repeat.
//!
//! The text must stay unchanged until the next `load`. `sum_evaluations` repeats step 2 without the host.
//!
//! Either way, an error goes to standard error and ends in `proc_exit(1)`.

// An instance has one thread and the host never calls back, so no two exports are live at once.
#![allow(static_mut_refs)]

use crate::Backend;
use crate::decimal::decimal;
use crate::error::{self, Error};
use crate::tokens::{BYTE_LIMIT, parse_number};
use crate::wasi::{self, Stream};

const MAX_VARIABLES: usize = 256;

static mut TEXT: [u8; 2 * BYTE_LIMIT] = [0; _];
static mut VARIABLES: [i32; MAX_VARIABLES] = [0; _];
static mut EXPRESSION: Backend = Backend::EMPTY;

#[unsafe(no_mangle)]
extern "C" fn _start() {
    // SAFETY: see the top of the module.
    let (text, variables) = unsafe { (&mut TEXT, &mut VARIABLES) };
    let starts = &mut [core::ptr::null(); MAX_VARIABLES + 2];
    let Some(mut arguments) = wasi::arguments(starts, text) else { fail(Error::TooLong) };
    parse(arguments.next().unwrap_or_else(|| fail(Error::Usage)));
    let mut count = 0;
    for (variable, word) in variables.iter_mut().zip(arguments) {
        *variable = parse_number(word).unwrap_or_else(|| fail(Error::BadValue(word)));
        count += 1;
    }
    wasi::write(Stream::Output, decimal(evaluate(count), &mut [0; _]));
    wasi::write(Stream::Output, b"\n");
}

/// Returns the address at which the host writes an expression of up to 4,096 bytes.
#[unsafe(no_mangle)]
extern "C" fn text_address() -> *mut u8 {
    (&raw mut TEXT).cast()
}

/// Returns the address at which the host writes up to 256 values.
#[unsafe(no_mangle)]
extern "C" fn variables_address() -> *mut i32 {
    (&raw mut VARIABLES).cast()
}

/// Replaces the expression.
#[unsafe(no_mangle)]
extern "C" fn load(length: usize) {
    // SAFETY: see the top of the module.
    parse(unsafe { TEXT.get(..length) }.unwrap_or_else(|| fail(Error::TooLong)));
}

/// The value of the expression, given the first `count` variables.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn evaluate(count: usize) -> i32 {
    // SAFETY: see the top of the module.
    let (expression, variables) = unsafe { (&EXPRESSION, VARIABLES.get(..count)) };
    variables.ok_or(Error::TooLong).and_then(|values| expression.evaluate(values)).unwrap_or_else(|error| fail(error))
}

/// Evaluates the expression with `$0` set to each value below `evaluation_count`, and returns the wrapping sum.
#[unsafe(no_mangle)]
extern "C" fn sum_evaluations(count: usize, evaluation_count: u32) -> i32 {
    (0..evaluation_count).fold(0, |sum, value| {
        // SAFETY: see the top of the module.
        unsafe { VARIABLES[0] = value as i32 };
        sum.wrapping_add(evaluate(count))
    })
}

#[inline(always)]
fn parse(text: &'static [u8]) {
    // SAFETY: see the top of the module.
    unsafe { EXPRESSION.parse(text) }.unwrap_or_else(|error| fail(error));
}

/// Writes the error message to standard error, and exits with status 1.
#[inline(never)]
fn fail(error: Error) -> ! {
    wasi::write(Stream::Error, b"error: ");
    error::describe(error, |part| wasi::write(Stream::Error, part));
    wasi::write(Stream::Error, b"\n");
    wasi::exit(1)
}
