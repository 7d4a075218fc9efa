//! Times a whole process that runs a WASI command: `weave run`, or this binary as a plain Wasmtime.
//!
//! Both use Wasmtime's cache directory, which the warm-up fills.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use wasmtime::{Cache, CacheConfig, Config, Engine, Linker, Module, Store};
use wasmtime_wasi::{WasiCtxBuilder, p1};

use super::wasmtime::call_start;
use super::{Sample, Subject, compute_checksum};
use crate::cost::ProcessCost;
use crate::programs::Program;

pub struct WholeCommand {
    command: Command,
    input_path: PathBuf,
}

impl WholeCommand {
    pub fn create_plain(program: &Program, module: &Path) -> Result<WholeCommand> {
        let mut command = Command::new(env::current_exe()?);
        command.arg("plain").arg(module);
        Ok(WholeCommand { command, input_path: program.get_input_path() })
    }

    /// Runs `weave run` of the binary `weave`, which prints its default report.
    pub fn create_weave_run(program: &Program, weave: &Path, aspect: Option<&Path>, args: &[String]) -> WholeCommand {
        let mut command = Command::new(weave);
        command.arg("run");
        if let Some(aspect) = aspect {
            command.args(args).arg("--aspect").arg(aspect);
        }
        command.arg(program.get_module_path());
        WholeCommand { command, input_path: program.get_input_path() }
    }
}

impl Subject for WholeCommand {
    fn sample(&mut self) -> Result<Sample> {
        let (cost, stdout) = ProcessCost::measure_with_input(&mut self.command, Some(&self.input_path))?;
        Ok(Sample { cost: cost.wall_seconds, instructions: None, checksum: compute_checksum(&stdout) })
    }
}

/// Runs the WASI command `module` on a Wasmtime that has its default settings and its cache.
pub fn run_plain(module: &Path) -> Result<()> {
    let engine = Engine::new(Config::new().cache(Some(Cache::new(CacheConfig::new())?)))?;
    let module = Module::from_file(&engine, module)?;
    let mut linker = Linker::new(&engine);
    p1::add_to_linker_sync(&mut linker, |wasi| wasi)?;
    let wasi = WasiCtxBuilder::new().inherit_stdio().allow_blocking_current_thread(true).build_p1();
    let mut store = Store::new(&engine, wasi);
    let instance = linker.instantiate(&mut store, &module)?;
    call_start(&mut store, instance).map(drop)
}
