//! Runs a program on V8, in a Node process that lives as long as the variant is measured.
//!
//! The process takes one sample for each line on standard input. A workload runs in `v8/workload.mjs`. For a corpus
//! program, the corpus's `run.mjs` substitutes the module for the original. It is given a temporary corpus whose only
//! driver is `v8/repeat.mjs`, which times the real driver.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::symlink;
use std::path::{self, Path};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

use anyhow::{Context, Result, bail};
use serde::Deserialize;
use tempfile::TempDir;

use super::{HostSupport, Sample, Subject, compute_checksum};
use crate::locations::{find_whamm_core, resolve_bench_path};
use crate::programs::{Origin, Program};
use testkit::paths::{find_corpus, find_corpus_modules, find_tool};

const FLAGS: &[&str] = &[
    "--no-warnings",
    "--experimental-wasm-exnref",
    // Background threads would slow down another variant or a later sample.
    "--no-concurrent-recompilation",
    "--no-concurrent-sparkplug",
    "--single-threaded-gc",
    "--expose-gc",
];

#[derive(Clone, Copy, PartialEq)]
pub enum Tiering {
    /// Each function is optimised at its first call, which is in the warm-up. Nothing tiers up later.
    TurboFanOnly,
    /// Liftoff compiles each function and collects call feedback. TurboFan recompiles the hot ones in the background.
    Default,
}

pub struct Node {
    process: Child,
    requests: ChildStdin,
    replies: BufReader<ChildStdout>,
    /// Holds the temporary corpus, and the standard error of the process.
    directory: TempDir,
}

#[derive(Deserialize)]
struct Reply {
    seconds: f64,
    output: String,
}

impl Node {
    /// Returns immediately. The process warms up without a request, so all variants warm up in parallel.
    pub fn start(program: &Program, module: &Path, host_support: HostSupport, tiering: Tiering) -> Result<Node> {
        let directory = tempfile::tempdir()?;
        let mut command = Command::new(find_tool("NODE", "node"));
        command.args(FLAGS);
        if tiering == Tiering::TurboFanOnly {
            command.args(["--no-liftoff", "--wasm-lazy-compilation"]);
        }
        if program.origin == Origin::Corpus {
            add_corpus_args(&mut command, program, module, directory.path())?;
        } else {
            command.arg(resolve_bench_path("v8/workload.mjs")).arg(module).arg(program.get_input_path());
        }
        if host_support == HostSupport::WhammCore {
            command.env("WHAMM_CORE", find_whamm_core()?);
        }
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        command.stderr(File::create(directory.path().join("stderr"))?);
        let mut process = command.spawn().context("cannot run Node: set NODE to version 24 or later")?;
        Ok(Node {
            requests: process.stdin.take().expect("stdin is piped"),
            replies: BufReader::new(process.stdout.take().expect("stdout is piped")),
            process,
            directory,
        })
    }
}

/// Creates the temporary corpus in `directory`, and makes `command` run its driver on `module`.
fn add_corpus_args(command: &mut Command, program: &Program, module: &Path, directory: &Path) -> Result<()> {
    let corpus = find_corpus();
    let driver = format!("drivers/{}.mjs", program.get_base_name());
    fs::create_dir(directory.join("drivers"))?;
    symlink(corpus.join("manifest.tsv"), directory.join("manifest.tsv"))?;
    symlink(resolve_bench_path("v8/repeat.mjs"), directory.join(&driver))?;
    command.arg("--import").arg(resolve_bench_path("v8/instantiate.mjs"));
    command.arg(corpus.join("run.mjs")).arg(directory);
    command.arg(find_corpus_modules()).arg(program.get_base_name()).arg(path::absolute(module)?);
    command.env("BENCH_DRIVER", corpus.join(&driver));
    command.env("BENCH_MODULE_BYTES", fs::metadata(module)?.len().to_string());
    Ok(())
}

impl Subject for Node {
    fn sample(&mut self) -> Result<Sample> {
        let mut line = String::new();
        if writeln!(self.requests).is_err() || self.replies.read_line(&mut line)? == 0 {
            let status = self.process.wait()?;
            let stderr = fs::read(self.directory.path().join("stderr"))?;
            bail!("Node: {status}: {}", String::from_utf8_lossy(&stderr));
        }
        let reply: Reply = serde_json::from_str(&line).with_context(|| format!("Node printed {line}"))?;
        Ok(Sample { cost: reply.seconds, instructions: None, checksum: compute_checksum(reply.output.as_bytes()) })
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        // These calls fail only if the process has already exited.
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
