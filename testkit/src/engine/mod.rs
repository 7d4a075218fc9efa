//! Runs woven modules on a stock Wasmtime, without the runtime's `Runner`, and reads their state.

mod host;

pub use host::{instantiate_with_test_imports, instantiate_without_trap_log};

use anyhow::Result;
use report::{Format, Style};
use runtime::{Job, Report, Runner};
use std::num::NonZeroUsize;
use wasmtime::{Config, Engine, OptLevel};

/// Enables every proposal that the tests use, and favours compile time over run time.
pub fn create_config() -> Config {
    let mut config = Config::new();
    config.wasm_gc(true).wasm_function_references(true).wasm_exceptions(true).shared_memory(true);
    config.wasm_wide_arithmetic(true).wasm_custom_page_sizes(true);
    config.cranelift_opt_level(OptLevel::None).parallel_compilation(false);
    config
}

/// Like [`create_config`], with complete backtraces. It optimises code, since that can move the offset of a trap.
pub fn create_backtrace_config() -> Config {
    let mut config = create_config();
    config.cranelift_opt_level(OptLevel::Speed).wasm_backtrace_max_frames(NonZeroUsize::new(1 << 16));
    config
}

pub fn create_backtrace_engine() -> Engine {
    Engine::new(&create_backtrace_config()).expect("the configuration is valid")
}

/// Runs `job` with the runtime's `Runner`. Returns standard output followed by standard error, and the report.
pub fn run_captured(wasm: &[u8], mut job: Job) -> Result<(String, Report)> {
    let runner = Runner::new(wasm, &Default::default())?;
    job.captures = true;
    let execution = runner.execute(&job)?;
    Ok((String::from_utf8(execution.output.concat())?, runner.report(&execution)?))
}

pub fn format_json(report: &Report) -> String {
    let mut bytes = Vec::new();
    report.write(Format::Json, &Style::default(), &mut bytes).expect("every report has a JSON form");
    String::from_utf8(bytes).expect("JSON is UTF-8")
}
