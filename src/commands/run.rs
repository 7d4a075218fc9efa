//! `weave run`: weaves a module if aspects are given, runs it, and reports its state however the run ends.

use super::reporting::Reporter;
use super::running::{compile_runner, create_job, create_settings, subscribe_all};
use super::watchdog::{TIMEOUT_STATUS, Watchdog};
use super::weaving::weave_in_memory;
use crate::allocator;
use crate::args::{JitArgs, RunArgs};
use crate::io::debug_files::read_symbols;
use crate::io::failure::{PathContext, print_error, print_message};
use crate::io::input::read_file;
use crate::io::output::write_stdout;
use crate::io::terminal::Stream;
use crate::jit::JitOutput;
use anyhow::Result;
use format::state::WovenFile;
use format::text::escape_controls;
use runtime::{Ended, Interrupter, InterruptibleOutput, Job, Runner};
use serde_json::Value as Json;
use std::io::Write;

/// Returns the exit status of the program.
pub fn execute(RunArgs { running, timeout, reporting, weaving, jit }: &RunArgs) -> Result<i32> {
    let (input, job) = create_job(running)?;
    let mut wasm = read_file(&input)?;
    let reporter = Reporter::new(reporting)?;
    let (jit_output, mut weaver_inlinings) = (JitOutput::new(jit)?, Vec::new());
    if !weaving.aspects.is_empty() || !weaving.settings.is_empty() {
        let woven = weave_in_memory(weaving, &input, &wasm, jit_output.needs_inlinings())?;
        (wasm, weaver_inlinings) = (woven.wasm, woven.report.inlinings);
    }
    let wasm = format::module::to_binary(&wasm).with_path(&input)?;
    jit_output.write(&wasm, &weaver_inlinings).with_path(&input)?;
    let module = WovenFile::open(&wasm).with_path(&input)?;
    reporter.check_tables(module.as_ref())?;
    // If this command wove the module, the weaver has already applied the symbols.
    let symbols = weaving.names.as_deref().filter(|_| weaving.aspects.is_empty()).map(read_symbols).transpose()?;
    if let (Some(module), Some(symbols)) = (&module, &symbols) {
        module.resolve_symbols(symbols).with_path(&input)?;
    }
    let runner = create_runner(&wasm, jit).with_path(&input)?;
    install_interrupt_handler(runner.interrupter())?;

    let watchdog = Watchdog::start(*timeout, runner.interrupter());
    let execution = allocator::allow_failure_during(|| runner.execute(&job)).with_path(&input)?;
    let has_timed_out = watchdog.has_expired();
    let mut report = watchdog.pause_during(|| runner.report(&execution)).with_path(&input)?;
    if let (Some(_), Some(symbols)) = (&module, &symbols) {
        report.rename(&wasm, symbols)?;
    }

    let ended = report.ended.clone().expect("the report of an execution has an outcome");
    let print_outcome = || print_outcome(&ended, &job, execution.was_refused_memory, has_timed_out);
    let has_only_files = reporter.has_only_files();
    let write_report = || reporter.write_report(report, &input, Stream::Stderr);
    if has_only_files {
        // Files are written first, because standard output and error may block. So may the lock of `--merge`.
        let write_result = if reporting.merge { write_report() } else { watchdog.pause_during(write_report) };
        print_outcome().and(write_result)?;
    } else {
        print_outcome()?;
        write_report()?;
    }
    Ok(if has_timed_out { TIMEOUT_STATUS } else { ended.status() })
}

/// Creates an interruptible runner that prints each call of a listener on standard error.
fn create_runner<'w>(wasm: &'w [u8], jit: &JitArgs) -> Result<Runner<'w>> {
    let mut settings = create_settings();
    settings.inlining = jit.cranelift_inlining;
    let mut runner = compile_runner(wasm, &settings)?;
    let stderr = InterruptibleOutput::stderr(runner.interrupter());
    subscribe_all(&mut runner, move |line| _ = stderr.clone().write_all((line + "\n").as_bytes()))?;
    Ok(runner)
}

/// The first Ctrl-C interrupts the program. A second one exits the process, in case the first had no effect.
fn install_interrupt_handler(interrupter: Interrupter) -> Result<(), ctrlc::Error> {
    ctrlc::set_handler(move || {
        if interrupter.is_interrupted() {
            std::process::exit(Ended::Interrupted.status());
        }
        interrupter.interrupt();
    })
}

fn print_outcome(ended: &Ended, job: &Job, was_refused_memory: bool, has_timed_out: bool) -> Result<()> {
    if was_refused_memory {
        print_message("note: an allocation exceeded --max-memory");
    }
    match ended {
        Ended::Returned { results } if job.invoke.is_some() => {
            write_stdout(|out| results.iter().try_for_each(|result| writeln!(out, "{}", format_result(result))))?
        }
        Ended::Trapped { message, backtrace } => {
            let frames: String = backtrace.iter().map(|frame| format!("\n  in {frame}")).collect();
            print_error(format_args!("the program trapped: {}{frames}", escape_controls(message)));
        }
        Ended::Threw { message } => print_error(message),
        Ended::Interrupted if !has_timed_out => print_message("\ninterrupted"),
        _ => {}
    }
    if has_timed_out {
        print_error("the program was stopped at its --timeout");
    }
    Ok(())
}

/// Formats a string without quotes, and a float as Rust does, without JSON's trailing `.0`.
fn format_result(result: &Json) -> String {
    match (result.as_str(), result.as_f64().filter(|_| result.is_f64())) {
        (Some(text), _) => text.to_owned(),
        (_, Some(float)) => float.to_string(),
        _ => result.to_string(),
    }
}
