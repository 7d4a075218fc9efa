//! Extracts compile times and inlining decisions from Wasmtime's log, which is their only source.
//!
//! This module installs itself as the logger of the process. `tests.rs` fails if the text of the log changes.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use weaver::Progress;

#[derive(Default)]
pub struct CompilationLog {
    /// The compile time of each function, by function index.
    pub seconds: BTreeMap<u32, f64>,
    /// The caller and the callee of each inlined call, as indices among the defined functions.
    pub inlinings: Vec<(u32, u32)>,
    progress: Progress,
}

struct Logger(Mutex<CompilationLog>);

static LOGGER: LazyLock<Logger> = LazyLock::new(|| Logger(Mutex::default()));

thread_local! {
    /// The caller and the callee of the call that this thread is considering for inlining.
    static INLINING_CANDIDATE: Cell<Option<(u32, u32)>> = const { Cell::new(None) };
}

/// Parses the decimal number that follows the first `marker` in `text`.
pub fn parse_number_after(text: &str, marker: &str) -> Option<u32> {
    text.split_once(marker)?.1.split(|character: char| !character.is_ascii_digit()).next()?.parse().ok()
}

/// Parses the `Debug` form of a `Duration`.
fn parse_seconds(text: &str) -> Option<f64> {
    let units = [("ns", 1e-9), ("µs", 1e-6), ("ms", 1e-3), ("s", 1.0)];
    units.into_iter().find_map(|(unit, scale)| Some(text.strip_suffix(unit)?.parse::<f64>().ok()? * scale))
}

impl CompilationLog {
    fn parse_message(&mut self, message: &str) {
        let candidate = message.strip_prefix("considering inlining:").and_then(|call| call.split_once("callee ="));
        if let Some((caller, callee)) = candidate {
            let caller = parse_number_after(caller, "DefinedWasmFunction(StaticModuleIndex(0), DefinedFuncIndex(");
            INLINING_CANDIDATE.set(caller.zip(parse_number_after(callee, "DefinedFuncIndex(")));
        } else if message.starts_with("  --> inlining") {
            self.inlinings.extend(INLINING_CANDIDATE.take());
        } else if let Some(index) = parse_number_after(message, "`wasm[0]::function[")
            && let Some(seconds) = message.rsplit(' ').next().and_then(parse_seconds)
        {
            if !self.seconds.contains_key(&index) {
                self.progress.advance();
            }
            *self.seconds.entry(index).or_default() += seconds;
        }
    }
}

impl Logger {
    fn lock(&self) -> MutexGuard<'_, CompilationLog> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl log::Log for Logger {
    fn enabled(&self, metadata: &log::Metadata) -> bool {
        metadata.target() == "wasmtime::compile"
            || metadata.target() == "wasmtime_internal_cranelift::compiler" && metadata.level() == log::Level::Debug
    }

    fn log(&self, record: &log::Record) {
        if self.enabled(record.metadata()) {
            let message = record.args().to_string();
            self.lock().parse_message(&message);
        }
    }

    fn flush(&self) {}
}

/// Runs `compile` with logging enabled up to `level`. The log is `None` if another logger is installed.
pub fn capture_log<T>(
    level: log::LevelFilter,
    progress: Progress,
    compile: impl FnOnce() -> T,
) -> (T, Option<CompilationLog>) {
    static IS_INSTALLED: LazyLock<bool> = LazyLock::new(|| log::set_logger(&*LOGGER).is_ok());
    if !*IS_INSTALLED {
        return (compile(), None);
    }
    LOGGER.lock().progress = progress;
    log::set_max_level(level);
    let result = compile();
    log::set_max_level(log::LevelFilter::Off);
    (result, Some(std::mem::take(&mut *LOGGER.lock())))
}
