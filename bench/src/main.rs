//! The benchmark's command line. `run` times woven code, `command` times `weave run`, and `weave` times the weaving.
//!
//! Tables are written to standard output as Markdown, and progress to standard error. The exit status is 1 if a woven
//! module fails. A failure of the peer is only reported in the table.

mod cache;
mod cost;
mod dwarf;
mod engine;
mod jobs;
mod locations;
mod programs;
mod run;
mod weavers;
mod weaving;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, Parser};

/// Times weave, and the code that it weaves, beside whamm and Wasmtime's fuel.
#[derive(Parser)]
enum Subcommand {
    /// Time programs unwoven, woven, and instrumented by the peer
    Run {
        /// The engine that runs the programs
        #[arg(long, value_enum, default_value = "wasmtime")]
        engine: engine::Kind,
        /// Only fill the caches of instrumented and compiled modules
        #[arg(long)]
        prepare: bool,
        #[command(flatten)]
        options: BenchOptions,
    },
    /// Time `weave run` as a whole process, beside a plain Wasmtime, both with a warm cache
    Command {
        /// Only fill Wasmtime's cache
        #[arg(long)]
        prepare: bool,
        #[command(flatten)]
        options: BenchOptions,
    },
    /// Measure the time and peak memory of weave and whamm
    Weave(BenchOptions),
    /// Time weaving with DWARF, beside gimli converting it unchanged
    Dwarf(BenchOptions),
    /// Print the seconds that one thread takes to validate a module
    #[command(hide = true)]
    Validate { module: PathBuf },
    /// Run a WASI command on a plain Wasmtime
    #[command(hide = true)]
    Plain { module: PathBuf },
    /// Run a module once in place of a program, and print its checksum
    #[command(hide = true)]
    Sample { program: String, host_support: engine::HostSupport, module: PathBuf },
}

/// What to measure, and how often.
#[derive(Args)]
struct BenchOptions {
    /// A name in bench/jobs, a built-in aspect, or an aspect file
    /// [default: all for `run`; none, coverage and profile for `command`; entries and blocks for `weave`]
    #[arg(long = "job", value_name = "JOB", value_delimiter = ',')]
    jobs: Vec<String>,
    /// A program, or the set `tuning` or `held-out`; `no-corpus` excludes the corpus [default: all]
    #[arg(long = "program", value_name = "PROGRAM", value_delimiter = ',')]
    programs: Vec<String>,
    /// The number of runs of each variant; the minimum time is reported
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// Also measure this weave binary, without any --weave-arg
    #[arg(long, value_name = "WEAVE")]
    baseline: Option<PathBuf>,
    /// Do not measure the peer
    #[arg(long)]
    no_peer: bool,
    /// For `run`, make the peer the same job woven without any --weave-arg
    #[arg(long, conflicts_with = "no_peer")]
    default_peer: bool,
    /// Skip whamm on modules above this size: it needs 17 GB for the 75 MB of yosys
    #[arg(long, value_name = "MB", default_value_t = 20)]
    whamm_limit: u64,
    /// One more argument for weave, such as --opt=none
    #[arg(long = "weave-arg", value_name = "ARG", allow_hyphen_values = true)]
    weave_args: Vec<String>,
}

fn main() -> ExitCode {
    let result = match Subcommand::parse() {
        Subcommand::Run { engine, prepare, options } => jobs::select(&options.jobs, !options.no_peer)
            .and_then(|jobs| run::run_benchmark(engine, &jobs, &options, prepare)),
        Subcommand::Command { prepare, options } => {
            run::run_benchmark(engine::Kind::Command, &jobs::select_for_command(&options.jobs), &options, prepare)
        }
        Subcommand::Weave(options) => weaving::run_benchmark(&options),
        Subcommand::Dwarf(options) => dwarf::run_benchmark(&options),
        Subcommand::Validate { module } => weaving::print_validation_time(&module),
        Subcommand::Plain { module } => engine::command::run_plain(&module),
        Subcommand::Sample { program, host_support, module } => {
            engine::callgrind::print_checksum(&program, &module, host_support)
        }
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
