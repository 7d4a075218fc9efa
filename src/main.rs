//! The `weave` command. It parses arguments, and reads and writes files. The libraries do everything else.
//!
//! `commands` depends on `jit`, `args` and `io`. `jit` depends on `args` and `io`.

mod allocator;
mod args;
mod commands;
mod io;
mod jit;

use clap::Parser;
use std::process::ExitCode;

fn main() -> ExitCode {
    match commands::dispatch(args::Cli::parse()) {
        // Only the low byte of a status reaches the parent process, and a multiple of 256 must not look like success.
        Ok(status) => ExitCode::from(if status != 0 && status as u8 == 0 { 1 } else { status as u8 }),
        Err(error) => io::failure::print_failure(&error),
    }
}
