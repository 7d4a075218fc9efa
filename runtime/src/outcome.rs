//! Converts the error of a failed call to an [`Ended`], with a backtrace for display.

use format::abi::{ENTRY_ROLE, EXPORT_PREFIX};
use format::module::demangle;
use format::text::escape_controls;
use report::Ended;
use wasmtime::{FrameInfo, FrameSymbol, ThrownException, Trap, WasmBacktrace};
use wasmtime_wasi::I32Exit;

const MAX_BACKTRACE_LINES: usize = 16;

/// Classifies `error`. `is_synthetic` tells whether a frame belongs to a function that the weaver added.
pub fn classify_error(error: &wasmtime::Error, is_synthetic: impl Fn(&FrameInfo) -> bool) -> Ended {
    if let Some(&I32Exit(status)) = error.downcast_ref() {
        return Ended::Exited { status };
    }
    if error.is::<ThrownException>() {
        return Ended::Threw { message: "an exception was not caught".to_owned() };
    }
    let message = match error.downcast_ref::<Trap>() {
        Some(Trap::Interrupt) => return Ended::Interrupted,
        Some(trap) => trap.to_string().trim_start_matches("wasm trap: ").to_owned(),
        None => error.root_cause().to_string(),
    };
    let frames = error.downcast_ref::<WasmBacktrace>().map_or(&[][..], WasmBacktrace::frames);
    Ended::Trapped { message, backtrace: format_backtrace(&filter_frames(&remove_entry_frames(frames), is_synthetic)) }
}

/// Removes each wrapper that counts an entry, and the frame of a prologue that calls such a wrapper.
fn remove_entry_frames(frames: &[FrameInfo]) -> Vec<&FrameInfo> {
    let is_wrapper =
        |frame: &FrameInfo| frame.func_name().and_then(|name| name.strip_prefix(EXPORT_PREFIX)) == Some(ENTRY_ROLE);
    let is_prologue = |index: usize| match &frames[..=index] {
        [.., callee, wrapper, frame] => is_wrapper(wrapper) && callee.func_index() == frame.func_index(),
        _ => false,
    };
    let indices = (0..frames.len()).filter(|&index| !is_wrapper(&frames[index]) && !is_prologue(index));
    indices.map(|index| &frames[index]).collect()
}

/// Omits each synthetic frame that has a frame of the program among its callers. `frames` is innermost first.
///
/// A synthetic frame with a source location stays, because it runs code that the weaver moved out of a function.
fn filter_frames<'f>(frames: &[&'f FrameInfo], is_synthetic: impl Fn(&FrameInfo) -> bool) -> Vec<&'f FrameInfo> {
    let is_program = |frame: &FrameInfo| {
        !is_synthetic(frame) || frame.symbols().iter().any(|symbol| symbol.line().is_some_and(|line| line > 0))
    };
    let (inner, outer) = frames.split_at(frames.iter().rposition(|frame| is_program(frame)).unwrap_or(0));
    inner.iter().filter(|frame| is_program(frame)).chain(outer).copied().collect()
}

fn format_backtrace(frames: &[&FrameInfo]) -> Vec<String> {
    let mut lines: Vec<_> = frames.iter().flat_map(|frame| format_frame(frame)).take(MAX_BACKTRACE_LINES).collect();
    let line_count: usize = frames.iter().map(|frame| frame.symbols().len().max(1)).sum();
    if line_count > MAX_BACKTRACE_LINES {
        lines.push(format!("{} more frames", line_count - MAX_BACKTRACE_LINES));
    }
    lines
}

/// Returns a line for each function that is inlined at the instruction of `frame`, then one for its own function.
fn format_frame(frame: &FrameInfo) -> Vec<String> {
    let format_line = |name: Option<&str>, symbol: Option<&FrameSymbol>| {
        let name = name.map_or(format!("#{}", frame.func_index()), |name| demangle(name).into_owned());
        let location = symbol.and_then(|symbol| Some(format!(" at {}:{}", symbol.file()?, symbol.line()?)));
        escape_controls(&(name + &location.unwrap_or_default()))
    };
    let inlined_symbols = frame.symbols().split_last().map_or(&[][..], |(_, inlined)| inlined);
    let inlined_lines = inlined_symbols.iter().map(|symbol| format_line(symbol.name(), Some(symbol)));
    inlined_lines.chain([format_line(frame.func_name(), frame.symbols().last())]).collect()
}
