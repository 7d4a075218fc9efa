//! Keeps advice away from WASI until the host has the instance, since some hosts cannot serve it before.
//!
//! Without a start function, `start()` advice runs late: at the first call of an export. With one, lines are buffered
//! and the clock is stopped while it runs:
//!
//! ```text
//! start    ..the start function..;  if phase == STARTING { phase = STARTED }
//! entry    if phase == STARTED { phase = 0; write the buffered lines }
//! WASI     if phase != 0 { the same };  call $import
//! ```
//!
//! `weave:unwound` ends the buffering too. A host that calls it before the start function gets every line at once.

use crate::codegen::builder::{ObjectBuilder, SyntheticFunction};
use crate::layout::{STARTING, StartupBuffer};
use crate::program::Signature;
use wasm_encoder::ValType::I64;

const STARTED: u32 = STARTING + 1;

pub fn run_late_start(out: &mut ObjectBuilder) {
    out.code.get_global(out.cx.layout.control.has_started.expect("only `start()` advice runs late"));
    out.code.sink().i32_eqz();
    out.code.open_if(&[]);
    out.code.call(SyntheticFunction::Start);
    out.code.close_block();
}

pub fn mark_started(out: &mut ObjectBuilder, buffer: StartupBuffer) {
    out.code.get_global(buffer.phase);
    out.code.open_if_equal(STARTING, &[]);
    out.code.set_global_to(buffer.phase, STARTED);
    out.code.close_block();
}

pub fn flush_if_started(out: &mut ObjectBuilder, buffer: StartupBuffer) {
    out.code.get_global(buffer.phase);
    out.code.open_if_equal(STARTED, &[]);
    flush_buffer(out, buffer);
    out.code.close_block();
}

pub fn flush_if_buffering(out: &mut ObjectBuilder) {
    if let Some(buffer) = out.cx.startup.buffer {
        out.code.get_global(buffer.phase);
        out.code.open_if(&[]);
        flush_buffer(out, buffer);
        out.code.close_block();
    }
}

fn flush_buffer(out: &mut ObjectBuilder, buffer: StartupBuffer) {
    out.code.set_global_to(buffer.phase, 0);
    if buffer.has_clock {
        out.code.sink().global_get(buffer.clock_origin.0).i32_wrap_i64();
        out.code.open_if(&[]);
        out.code.call_support("wasi_clock");
        out.code.set_global(buffer.clock_origin);
        out.code.close_block();
    }
    if buffer.has_lines && (!out.cx.aspects.options.single_memory || out.cx.layout.has_companion()) {
        out.require_memory();
        out.code.call_support("flush_startup_buffer");
    }
}

pub fn print_or_buffer(out: &mut ObjectBuilder, buffer: StartupBuffer) {
    out.code.sink().global_get(buffer.phase.0).i32_const(STARTING as i32).i32_eq();
    out.code.call_support("print_or_buffer");
}

/// A clock that was read while it was stopped counts from its restart, so that it does not jump.
/// Until then, an origin of 1 marks such a reading.
pub fn define_buffered_clock(out: &mut ObjectBuilder) {
    let buffer = out.cx.startup.buffer.expect("only a module with a startup buffer has this clock");
    out.define_function(SyntheticFunction::BufferedClock, "clock", &Signature::new(&[], &[I64]), |out, _| {
        out.code.get_global(buffer.phase);
        out.code.open_if_equal(STARTING, &[]);
        out.code.sink().i64_const(1).global_set(buffer.clock_origin.0).i64_const(0).return_();
        out.code.close_block();
        flush_if_started(out, buffer);
        out.code.call_support("wasi_clock");
        out.code.sink().global_get(buffer.clock_origin.0).i64_sub();
    });
}
