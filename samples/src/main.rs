//! Runs the calculator on any of its backends, and measures the tables of the experiments.

use anyhow::{Context, Result};
use clap::{Parser, ValueEnum};
use samples::calculator::{Backend, Calculator};
use samples::experiments;
use std::path::PathBuf;
use std::process::ExitCode;

/// The sample programs of weave.
#[derive(Parser)]
enum Command {
    /// Evaluate a postfix expression, such as '4 $0 + $1 *' 3 6
    Calculator {
        #[arg(long, value_enum, default_value = "tree")]
        backend: Backend,
        #[command(flatten)]
        compiler: Compiler,
        /// Save the backend's module, to weave it
        ///
        /// Those of `interpret` and `tree` are also WASI commands, which take the same arguments. A host of
        /// any backend's module stores the values as i32 at `variables_address()`, and calls `evaluate(count)`.
        #[arg(long, value_name = "FILE.wasm")]
        save: Option<PathBuf>,
        /// Evaluate with each $0 below COUNT, in a loop inside the module, and print the wrapping sum
        #[arg(long = "evaluations", value_name = "COUNT")]
        evaluation_count: Option<u32>,
        /// 32-bit integers, variables and + - * /
        #[arg(allow_hyphen_values = true)]
        expression: String,
        /// The values of $0, $1, ...
        #[arg(allow_negative_numbers = true)]
        values: Vec<String>,
    },
    /// Measure an experiment, and print its table
    Table {
        name: Experiment,
        #[command(flatten)]
        compiler: Compiler,
    },
}

#[derive(clap::Args)]
struct Compiler {
    /// The command that compiles C to WebAssembly, for the `compile` backend [default: $CLANG, or clang]
    #[arg(long = "compiler", value_name = "COMMAND")]
    command: Option<String>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Experiment {
    Calculator,
    Around,
    Cflow,
    Listeners,
    Tracematches,
}

impl Compiler {
    fn into_command(self) -> String {
        self.command.unwrap_or_else(samples::calculator::find_default_compiler)
    }
}

fn run(command: Command) -> Result<String> {
    match command {
        Command::Calculator { backend, compiler, save, evaluation_count, expression, values } => {
            // With this handler, SIGINT ends only the compiler, so its temporary directory is still removed.
            ctrlc::set_handler(|| {})?;
            let module = backend.build_module(&expression, &compiler.into_command())?;
            let values = samples::calculator::parse_values(&values)?;
            if let Some(path) = save {
                std::fs::write(&path, &module).with_context(|| format!("cannot write {}", path.display()))?;
            }
            let mut calculator = Calculator::new(&Default::default(), &module, &expression)?;
            let result = match evaluation_count {
                Some(evaluation_count) => calculator.sum_evaluations(&values, evaluation_count)?,
                None => calculator.evaluate(&values)?,
            };
            Ok(format!("{result}\n"))
        }
        Command::Table { name: Experiment::Calculator, compiler } => {
            experiments::calculator::measure(&compiler.into_command())
        }
        Command::Table { name: Experiment::Around, .. } => experiments::around::measure(),
        Command::Table { name: Experiment::Tracematches, .. } => experiments::tracematches::measure(),
        Command::Table { name: Experiment::Cflow, .. } => experiments::cflow::measure(),
        Command::Table { name: Experiment::Listeners, .. } => experiments::listeners::measure(),
    }
}

fn main() -> ExitCode {
    match run(Command::parse()) {
        Ok(text) => {
            _ = std::io::Write::write_all(&mut std::io::stdout(), text.as_bytes());
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
