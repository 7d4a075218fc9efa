//! The steps that `weave run` and `weave bench` share: creating the job, compiling, and subscribing to listeners.

use super::reporting::get_program_name;
use crate::args::RunningArgs;
use crate::io::failure::UsageError;
use crate::io::progress::show_progress;
use crate::jit;
use anyhow::Result;
use format::text::escape_controls;
use runtime::{Job, Report, Runner, Settings};
use std::path::{Path, PathBuf};
use weaver::Progress;

/// Returns the path of the module, and the job to run on it.
pub fn create_job(args: &RunningArgs) -> Result<(PathBuf, Job)> {
    let (mut invoke, mut program_args) = (args.invoke.clone(), args.program_args.iter().cloned());
    // In `--invoke f 1 in.wasm`, clap assigns all three words to `--invoke`.
    let may_be_module = |word: &String| args.program_args.is_empty() || Path::new(word).exists();
    let input = match &args.input {
        Some(input) => Some(input.clone()),
        None if invoke.len() > 1 && invoke.last().is_some_and(may_be_module) => invoke.pop().map(PathBuf::from),
        None => program_args.next().map(PathBuf::from),
    };
    let input = input.ok_or(UsageError("no module is given: weave run in.wasm --invoke NAME".to_owned()))?;
    let parse_directory = |argument: &String| {
        let (host_path, guest_path) = argument.split_once("::").unwrap_or((argument, argument));
        (host_path.into(), guest_path.to_owned())
    };
    let mut job = Job::default();
    job.invoke = invoke.split_first().map(|(name, args)| (name.clone(), args.to_vec()));
    job.args = [get_program_name(&input)].into_iter().chain(program_args).collect();
    job.env = args.env.clone();
    job.dirs = args.preopens.iter().map(parse_directory).collect();
    job.stub_imports = args.stub_imports;
    job.deterministic = args.deterministic;
    job.max_memory = args.max_memory;
    Ok((input, job))
}

/// Compiles the binary `wasm`, with a progress bar if that is slow.
pub fn compile_runner<'w>(wasm: &'w [u8], settings: &Settings) -> Result<Runner<'w>> {
    let progress = Progress::default();
    let compile = || Runner::new(wasm, settings);
    let runner = show_progress("Compiling", &progress, |is_visible| {
        if is_visible { jit::track_progress(wasm, &progress, compile) } else { compile() }
    });
    runner.map_err(|error| jit::refine_compile_error(wasm, error))
}

/// Subscribes to every listener of `runner`, and passes each call to `print_event` as a line of text.
pub fn subscribe_all(runner: &mut Runner, print_event: impl Fn(String) + Clone + Send + Sync + 'static) -> Result<()> {
    for listener in runner.listeners().to_vec() {
        // Listeners take only numbers and booleans, which an empty report can format.
        let (name, formatter, print_event) = (listener.full_name(), Report::default(), print_event.clone());
        runner.subscribe_dynamic(&listener.full_name(), move |values| {
            let args = listener.params.iter().zip(values);
            let args: Vec<_> =
                args.map(|(param, value)| format!("{}: {}", param.name, formatter.show(value))).collect();
            print_event(format!("{name}({})", escape_controls(&args.join(", "))));
            Ok(())
        })?;
    }
    Ok(())
}

/// The settings of `weave run`, which `weave bench` must measure too.
pub fn create_settings() -> Settings {
    let mut settings = Settings::default();
    (settings.interruptible, settings.cache) = (true, true);
    settings
}
