//! Counts the machine instructions that a workload executes on Wasmtime, in a child process under callgrind.
//!
//! A count does not depend on the load of the machine, so it is cached.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};
use clap::ValueEnum;

use super::wasmtime::{Compiled, MEASURED_SYMBOL, Target};
use super::{HostSupport, Sample, Subject};
use crate::cache;
use crate::cost::ProcessCost;
use crate::programs::{self, Program};
use testkit::paths::{find_tool, read_text};

pub struct Callgrind {
    program: Program,
    module: PathBuf,
    host_support: HostSupport,
}

impl Callgrind {
    /// Compiles `module` in this process, so that the child finds its code in the cache.
    pub fn load(program: &Program, module: &Path, host_support: HostSupport) -> Result<Callgrind> {
        Compiled::load(program, module, host_support, Target::Valgrind)?;
        Ok(Callgrind { program: *program, module: module.into(), host_support })
    }

    /// Writes the files `instructions` and `checksum` to the directory `entry`.
    fn run_child(&self, entry: &Path, host_support: &str) -> Result<()> {
        let directory = tempfile::tempdir()?;
        let profile_path = directory.path().join("callgrind.out");
        let mut command = Command::new(find_tool("VALGRIND", "valgrind"));
        command.args(["--quiet", "--tool=callgrind", "--collect-atstart=no"]);
        command.arg(format!("--toggle-collect={MEASURED_SYMBOL}"));
        command.arg(format!("--callgrind-out-file={}", profile_path.display()));
        command.arg(env::current_exe()?).args(["sample", self.program.name, host_support]).arg(&self.module);
        let (_, checksum) = ProcessCost::measure_with_input(&mut command, None)?;
        let profile = read_text(&profile_path)?;
        let total = profile.lines().find_map(|line| line.strip_prefix("totals: ")).filter(|&total| total != "0");
        let total = total.with_context(|| format!("callgrind counted no instruction in `{MEASURED_SYMBOL}`"))?;
        fs::write(entry.join("instructions"), total)?;
        Ok(fs::write(entry.join("checksum"), checksum)?)
    }
}

impl Subject for Callgrind {
    fn sample(&mut self) -> Result<Sample> {
        let host_support = self.host_support.to_possible_value().expect("no variant is skipped");
        let host_support = host_support.get_name();
        let inputs = [self.module.as_path(), &self.program.get_input_path()];
        let settings = format!("{host_support} {}", Target::Valgrind.hash_settings()?);
        let entry = cache::get_or_create("callgrind", settings.as_bytes(), &inputs, |entry| {
            self.run_child(entry, host_support)
        })?;
        Ok(Sample {
            cost: read_text(&entry.join("instructions"))?.trim().parse()?,
            instructions: None,
            checksum: read_text(&entry.join("checksum"))?.trim().parse()?,
        })
    }
}

/// The child process: runs `module` once in place of the program `program_name`, and prints its checksum.
pub fn print_checksum(program_name: &str, module: &Path, host_support: HostSupport) -> Result<()> {
    let program = programs::select(programs::Suite::Wasmtime, &[program_name.into()])?[0];
    println!("{}", Compiled::load(&program, module, host_support, Target::Valgrind)?.sample()?.checksum);
    Ok(())
}
