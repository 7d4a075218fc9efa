//! Instruments and loads the variants of one program, and collects their samples.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use super::Measurement;
use crate::BenchOptions;
use crate::engine::command::WholeCommand;
use crate::engine::{HostSupport, Kind, Sample, Subject};
use crate::jobs::{Job, Peer};
use crate::locations::find_weave;
use crate::programs::Program;
use crate::weavers::{self, Unmeasured};

pub struct VariantLoader<'a> {
    engine: Kind,
    program: &'a Program,
    options: &'a BenchOptions,
    /// Holds the woven modules, so the loader must outlive its variants' last sample.
    directory: TempDir,
}

impl<'a> VariantLoader<'a> {
    pub fn new(engine: Kind, program: &'a Program, options: &'a BenchOptions) -> Result<VariantLoader<'a>> {
        Ok(VariantLoader { engine, program, options, directory: tempfile::tempdir()? })
    }

    pub fn load_unwoven(&self) -> Result<Variant, Unmeasured> {
        Ok(self.load_module(&self.program.get_module_path(), HostSupport::None)?)
    }

    /// Returns our variant, the baseline's and the peer's. The last two are `None` if they do not apply.
    pub fn load_job(&self, job: &Job) -> [Option<Result<Variant, Unmeasured>>; 3] {
        let load_woven = |weave: &Path, args| Ok(self.load_woven(job, weave, args)?);
        let ours = load_woven(&find_weave(), &self.options.weave_args);
        let baseline = self.options.baseline.as_ref().map(|weave| load_woven(weave, &[]));
        let peer = match &job.peer {
            _ if self.options.default_peer => Some(load_woven(&find_weave(), &[])),
            Some(Peer::Whamm { script }) => Some(self.load_whamm_output(script)),
            Some(Peer::Fuel) if matches!(self.engine, Kind::Wasmtime | Kind::Callgrind) => {
                Some(self.load_module(&self.program.get_module_path(), HostSupport::Fuel).map_err(Unmeasured::from))
            }
            Some(Peer::Fuel) | None => None,
        };
        [Some(ours), baseline, peer]
    }

    fn load_woven(&self, job: &Job, weave: &Path, args: &[String]) -> Result<Variant> {
        if self.engine == Kind::Command {
            let command = WholeCommand::create_weave_run(self.program, weave, job.aspect.as_deref(), args);
            return Ok(Variant { subject: Box::new(command), module_bytes: None, samples: Vec::new() });
        }
        let woven = tempfile::tempdir_in(&self.directory)?.keep().join("woven.wasm");
        weavers::run_weave(weave, job, args, &self.program.get_module_path(), &woven)?;
        self.load_module(&woven, HostSupport::None)
    }

    fn load_whamm_output(&self, script: &Path) -> Result<Variant, Unmeasured> {
        weavers::check_whamm_limit(self.program, self.options.whamm_limit)?;
        let module = weavers::run_whamm_cached(script, &self.program.get_module_path())?;
        Ok(self.load_module(&module, HostSupport::WhammCore)?)
    }

    fn load_module(&self, module: &Path, host_support: HostSupport) -> Result<Variant> {
        let metadata = fs::metadata(module).with_context(|| format!("cannot read {}", module.display()))?;
        Ok(Variant {
            subject: self.engine.load(self.program, module, host_support)?,
            module_bytes: Some(metadata.len()),
            samples: Vec::new(),
        })
    }
}

pub struct Variant {
    subject: Box<dyn Subject>,
    module_bytes: Option<u64>,
    samples: Vec<Sample>,
}

impl Variant {
    /// Runs the workload once. Sets `expected_checksum` if it is `None`, and otherwise compares with it.
    pub fn run(&mut self, expected_checksum: &mut Option<u64>, is_measured: bool) -> Result<()> {
        let sample = self.subject.sample()?;
        let expected_checksum = *expected_checksum.get_or_insert(sample.checksum);
        ensure!(sample.checksum == expected_checksum, "the output differs from that of the unwoven program");
        self.samples.extend(is_measured.then_some(sample));
        Ok(())
    }

    pub fn into_measurement(self) -> Measurement {
        let min_cost = self.samples.iter().map(|sample| sample.cost).reduce(f64::min);
        Measurement {
            cost: min_cost.expect("there is at least one round"),
            instructions: self.samples.iter().filter_map(|sample| sample.instructions).min(),
            compile_seconds: self.subject.compile_seconds(),
            module_bytes: self.module_bytes,
        }
    }
}
