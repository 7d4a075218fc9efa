//! Runs the two instrumenters, weave and whamm, as child processes.

use std::fmt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::cache;
use crate::cost::ProcessCost;
use crate::jobs::Job;
use crate::locations::find_whamm_core;
use crate::programs::Program;
use testkit::paths::find_tool;

/// whamm's report is not part of the workload, and whamm cannot add one to a library module.
const WHAMM_ARGS: [&str; 2] = ["instr", "--no-report"];

/// Weaves `job` into `input` with the binary `weave`.
pub fn run_weave(weave: &Path, job: &Job, args: &[String], input: &Path, output: &Path) -> Result<ProcessCost> {
    let mut command = Command::new(weave);
    command.args(args).arg("--aspect").arg(job.aspect.as_ref().expect("only `command` has a job without an aspect"));
    ProcessCost::measure(command.arg(input).arg("-o").arg(output)).context("weave")
}

pub fn run_whamm(script: &Path, input: &Path, output: &Path) -> Result<ProcessCost> {
    let mut command = Command::new(find_tool("WHAMM", "whamm"));
    command.args(WHAMM_ARGS).arg("--script").arg(script);
    ProcessCost::measure(command.arg("--app").arg(input).arg("-o").arg(output)).context("whamm")
}

/// Returns the path of whamm's output. Runs whamm only on a cache miss.
pub fn run_whamm_cached(script: &Path, input: &Path) -> Result<PathBuf> {
    let core = find_whamm_core()?; // Identifies whamm's version in the cache key.
    let settings = WHAMM_ARGS.join(" ");
    let entry = cache::get_or_create("whamm", settings.as_bytes(), &[&core, script, input], |entry| {
        run_whamm(script, input, &entry.join("out.wasm")).map(drop)
    })?;
    Ok(entry.join("out.wasm"))
}

/// Skips a program that is too large for whamm.
pub fn check_whamm_limit(program: &Program, limit_mb: u64) -> Result<(), Unmeasured> {
    if program.read_size()? > limit_mb.saturating_mul(1_000_000) {
        return Err(Unmeasured::Skipped(format!("the module is above --whamm-limit, {limit_mb} MB")));
    }
    Ok(())
}

/// The reason that a variant was not measured.
#[derive(Clone)]
pub enum Unmeasured {
    Skipped(String),
    Failed(String),
}

impl Unmeasured {
    /// Returns the text of the table cell that would hold the measurement.
    pub fn get_label(&self) -> &'static str {
        match self {
            Unmeasured::Skipped(_) => "skipped",
            Unmeasured::Failed(_) => "failed",
        }
    }
}

impl From<anyhow::Error> for Unmeasured {
    /// Puts the error on one line of bounded length, without colours.
    fn from(error: anyhow::Error) -> Unmeasured {
        let text = anstream::adapter::strip_str(&format!("{error:#}")).to_string();
        let line = Vec::from_iter(text.split_whitespace()).join(" ");
        Unmeasured::Failed(line.chars().take(500).collect())
    }
}

impl fmt::Display for Unmeasured {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (Unmeasured::Skipped(reason) | Unmeasured::Failed(reason)) = self;
        write!(f, "{}: {reason}", self.get_label())
    }
}
