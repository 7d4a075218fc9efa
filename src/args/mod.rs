//! The command line: its subcommands and their options. The doc comments here are the text of `--help`.

mod values;

use clap::{Args, Parser, Subcommand};
use report::Format;
use std::path::PathBuf;
use std::time::Duration;
use values::{Threshold, create_choice_parser, create_report_file_parser};
use values::{parse_duration, parse_setting, parse_size, parse_threshold, parse_variable};
use weaver::{Around, Cflow, Opt, Setting};

/// Weave aspects into a WebAssembly module, with no source.
#[derive(Parser)]
#[command(
    name = "weave",
    version,
    args_conflicts_with_subcommands = true,
    subcommand_negates_reqs = true,
    arg_required_else_help = true
)]
#[command(
    after_help = "Start with:\n  weave run --aspect count in.wasm     run it, and see which functions ran how often\n  \
                        weave --aspect count in.wasm         write in.woven.wasm, to run anywhere"
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub weave: WeaveArgs,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run a woven module, or weave one and run it, and report its state
    Run(RunArgs),
    /// Time a module woven against unwoven
    Bench(BenchArgs),
    /// Show what matched, what was removed and why, and a function's woven code
    Explain(ExplainArgs),
    /// Merge and render state that was saved on other hosts
    Report(ReportArgs),
    /// Compare the JSON reports of two releases by function name
    Diff(DiffArgs),
    /// List the built-in aspects, or print one to copy
    Aspects {
        /// The aspect to print
        name: Option<String>,
    },
    /// Write the JavaScript loader, for Node and browsers
    Loader {
        /// The output file [default: standard output]
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
}

#[derive(Args)]
#[command(mut_arg("aspects", |arg| arg.required(true)))]
pub struct WeaveArgs {
    #[command(flatten)]
    pub weaving: WeavingArgs,
    /// The module, as .wasm or .wat
    #[arg(required = true)]
    pub input: Option<PathBuf>,
    /// Where to write the woven module [default: INPUT's stem and .woven.wasm]
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Make a WASI command write its state to FILE when it ends, on any host that preopens its directory
    #[arg(long, value_name = "FILE")]
    pub save_state: Option<String>,
    #[command(flatten)]
    pub sources: SourceArgs,
}

#[derive(Args)]
pub struct WeavingArgs {
    /// An aspect file, or the name of a built-in aspect. Earlier ones nest outside later ones
    #[arg(short, long = "aspect", value_name = "ASPECT")]
    pub aspects: Vec<PathBuf>,
    /// Set a parameter of an aspect
    #[arg(long = "set", value_name = "ASPECT.PARAM=VALUE", value_parser = parse_setting)]
    pub settings: Vec<Setting>,
    /// Add no second memory, for engines without multi-memory and hosts that pool instances
    #[arg(long)]
    pub single_memory: bool,
    /// Drop names, DWARF, source maps and branch hints instead of rewriting them
    #[arg(long)]
    pub strip: bool,
    /// A source map, or a module with DWARF, for this module [default: the files that it names, beside it]
    #[arg(long, value_name = "FILE")]
    pub debug_file: Option<PathBuf>,
    /// Take function names from a symbol map (INDEX:NAME lines) or an unstripped build
    #[arg(long, value_name = "FILE")]
    pub names: Option<PathBuf>,
    /// Save the weave report as JSON
    #[arg(long, value_name = "FILE.json")]
    pub weave_report: Option<PathBuf>,
    /// How `around` advice proceeds
    #[arg(long, default_value = "auto", value_parser = create_choice_parser(Around::ALL))]
    #[arg(help_heading = STRATEGY_HEADING)]
    pub around: Around,
    /// How `cflow` is tracked
    #[arg(long, default_value = "auto", value_parser = create_choice_parser(Cflow::ALL))]
    #[arg(help_heading = STRATEGY_HEADING)]
    pub cflow: Cflow,
    /// Whether counting is optimised
    #[arg(long, default_value = "full", value_parser = create_choice_parser(Opt::ALL))]
    #[arg(help_heading = STRATEGY_HEADING)]
    pub opt: Opt,
}

const STRATEGY_HEADING: &str = "Strategies, for benchmarks and tests (under `weave run`, all give the same results)";

#[derive(Args)]
pub struct RunningArgs {
    /// The module, as .wasm or .wat. It may instead come first after `--`, where Cargo puts it for a runner
    #[arg(required_unless_present_any = ["invoke", "program_args"])]
    pub input: Option<PathBuf>,
    /// Call this export with these arguments, and print its results [default: run `_start`]
    #[arg(long, num_args = 1.., value_names = ["NAME", "ARG"], allow_negative_numbers = true)]
    pub invoke: Vec<String>,
    /// Preopen a directory for the program, under its own path or under GUEST
    #[arg(long = "dir", value_name = "DIR[::GUEST]")]
    pub preopens: Vec<String>,
    /// Set an environment variable for the program
    #[arg(long, value_name = "K=V", value_parser = parse_variable)]
    pub env: Vec<(String, String)>,
    /// Make missing imports return zeros
    #[arg(long)]
    pub stub_imports: bool,
    /// Give the program the same clock readings and random bytes on every run
    #[arg(long)]
    pub deterministic: bool,
    /// Limit each memory to this size, such as 512M or 2G
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    pub max_memory: Option<usize>,
    /// The program's arguments
    #[arg(last = true, value_name = "PROGRAM_ARGS")]
    pub program_args: Vec<String>,
}

#[derive(Args)]
pub struct ReportingArgs {
    /// Write the report to FILE instead of printing it, as .json, .txt, .csv, .html, .lcov, .folded, .svg or .dot
    #[arg(long = "report", value_name = "FILE", value_parser = create_report_file_parser())]
    pub files: Vec<(PathBuf, Format)>,
    /// Add to the counts in existing .lcov reports. Parallel runs are serialised by a file lock
    #[arg(long, requires = "files")]
    pub merge: bool,
    /// The maximum number of rows per text table [default: 20 when printed, all in a file]
    #[arg(long = "top", value_name = "N")]
    pub max_rows: Option<usize>,
    /// Report only this state, as ASPECT.STATE. It may be repeated
    #[arg(long = "state", value_name = "STATE", id = "selected_states")]
    pub states: Vec<String>,
    #[command(flatten)]
    pub sources: SourceArgs,
}

#[derive(Args)]
pub struct SourceArgs {
    /// A directory from which HTML reports and diagnostics may read source files [default: the current one]
    #[arg(long = "source-dir", value_name = "DIR")]
    pub directories: Vec<PathBuf>,
}

#[derive(Args)]
pub struct RunArgs {
    #[command(flatten)]
    pub running: RunningArgs,
    /// Stop the program after this long, such as 30, 500ms or 5m, and report what it has done
    #[arg(long, value_name = "SECONDS", value_parser = parse_duration)]
    pub timeout: Option<Duration>,
    #[command(flatten)]
    pub reporting: ReportingArgs,
    #[command(flatten)]
    pub weaving: WeavingArgs,
    #[command(flatten)]
    pub jit: JitArgs,
}

#[derive(Args)]
#[command(next_help_heading = "JIT diagnostics")]
pub struct JitArgs {
    /// List each function that Cranelift compiled, with its sizes and the time it took
    #[arg(long)]
    pub print_compilation: bool,
    /// List each inlining, the weaver's and Cranelift's
    #[arg(long)]
    pub print_inlining: bool,
    /// Save the compiled functions and the inlinings as JSON
    #[arg(long, value_name = "FILE")]
    pub log_compilation: Option<PathBuf>,
    /// Add the optimised IR and the native code of these functions to the log
    #[arg(long = "log-function", value_name = "PATTERN", requires = "log_compilation")]
    pub function_pattern: Option<String>,
    /// Let Cranelift inline calls, which it does not by default
    #[arg(long)]
    pub cranelift_inlining: bool,
}

#[derive(Args)]
#[command(mut_arg("aspects", |arg| arg.required(true)))]
pub struct BenchArgs {
    #[command(flatten)]
    pub running: RunningArgs,
    /// How many times to run each [default: at least 5, and as many as fit in 3 seconds]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub rounds: Option<u32>,
    /// Print the measurements as JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub weaving: WeavingArgs,
}

#[derive(Args)]
#[command(mut_arg("aspects", |arg| arg.required(true)))]
pub struct ExplainArgs {
    /// The module, as .wasm or .wat
    pub input: PathBuf,
    /// A function, or a pattern: show all of its shadows, and its woven code
    pub function: Option<String>,
    /// Write the call graph, or the part next to FUNCTION, for Graphviz
    #[arg(long, value_name = "FILE.dot", visible_alias = "report")]
    pub dot: Option<PathBuf>,
    #[command(flatten)]
    pub weaving: WeavingArgs,
}

#[derive(Args)]
pub struct ReportArgs {
    /// The woven module
    pub woven: PathBuf,
    /// State that its instances saved: files, or directories of .state files
    #[arg(required = true, value_name = "STATE")]
    pub states: Vec<PathBuf>,
    /// Take function names from a symbol map (INDEX:NAME lines) or an unstripped build
    #[arg(long, value_name = "FILE")]
    pub names: Option<PathBuf>,
    /// Report counts that are inexact because of traps for which the host recorded no stack trace
    #[arg(long = "allow-approximate")]
    pub allows_approximate: bool,
    #[command(flatten)]
    pub reporting: ReportingArgs,
}

#[derive(Args)]
pub struct DiffArgs {
    /// The earlier run report, as JSON
    pub old: PathBuf,
    /// The later run report, as JSON
    pub new: PathBuf,
    /// Fail if a state's total grows by more than a percentage or a number. It may be repeated
    #[arg(long = "fail-above", value_name = "STATE=2%", value_parser = parse_threshold)]
    pub upper_thresholds: Vec<Threshold>,
    /// Fail if a state's total falls by more than a percentage or a number. It may be repeated
    #[arg(long = "fail-below", value_name = "STATE=2%", value_parser = parse_threshold)]
    pub lower_thresholds: Vec<Threshold>,
    /// The maximum number of rows per state [default: 20]
    #[arg(long = "top", value_name = "N")]
    pub max_rows: Option<usize>,
}

#[cfg(test)]
mod tests {
    use super::Cli;
    use clap::CommandFactory;
    use std::collections::HashSet;

    /// Flattened fields with one name would share their values. Clap checks this only with its debug assertions.
    #[test]
    fn argument_ids_are_unique() {
        let cli = Cli::command();
        for command in cli.get_subcommands().chain([&cli]) {
            let mut ids = HashSet::new();
            for id in command.get_arguments().map(|argument| argument.get_id()) {
                assert!(ids.insert(id), "`{}` has two arguments with the ID `{id}`", command.get_name());
            }
        }
    }
}
