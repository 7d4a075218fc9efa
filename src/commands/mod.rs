//! A module for each subcommand, and the steps that several share: `weaving`, `running` and `reporting`.

mod aspects;
mod bench;
mod diff;
mod explain;
mod report;
mod reporting;
mod run;
mod running;
mod watchdog;
mod weave;
mod weaving;

use crate::args::{Cli, Command};
use crate::io::output::write_or_print;

/// The JavaScript loader, which `build.rs` bundles into one ES module with no dependencies.
const LOADER: &str = include_str!(concat!(env!("OUT_DIR"), "/weave.mjs"));

/// Executes the subcommand that `cli` selects, and returns its exit status.
pub fn dispatch(cli: Cli) -> anyhow::Result<i32> {
    match cli.command {
        Some(Command::Run(args)) => return run::execute(&args),
        None => weave::execute(&cli.weave)?,
        Some(Command::Bench(args)) => bench::execute(&args)?,
        Some(Command::Explain(args)) => explain::execute(&args)?,
        Some(Command::Report(args)) => report::execute(&args)?,
        Some(Command::Diff(args)) => diff::execute(&args)?,
        Some(Command::Aspects { name }) => aspects::execute(name.as_deref())?,
        Some(Command::Loader { output }) => write_or_print(output.as_deref(), LOADER)?,
    }
    Ok(0)
}
