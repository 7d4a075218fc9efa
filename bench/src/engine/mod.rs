//! The common interface of the engines: load a module once, then run it repeatedly.

pub mod callgrind;
pub mod command;
mod v8;
mod wasmtime;

use std::path::Path;

use anyhow::Result;

use self::v8::Tiering;
use self::wasmtime::Target;
use crate::programs::{Program, Suite};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Kind {
    /// Wasmtime with its default settings
    Wasmtime,
    /// Wasmtime under callgrind, which counts machine instructions instead of time
    Callgrind,
    /// V8 with TurboFan alone
    V8,
    /// V8 with its default tiering: Liftoff, then TurboFan for hot functions
    V8Tiered,
    /// A whole process, for the `command` benchmark.
    #[value(skip)]
    Command,
}

/// What a variant needs from its host in addition to the imports of the original program.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum HostSupport {
    None,
    WhammCore,
    Fuel,
}

/// A loaded variant of a program.
pub trait Subject {
    /// Runs the workload once.
    fn sample(&mut self) -> Result<Sample>;

    /// Returns the CPU time of compilation, if it is measured.
    fn compile_seconds(&self) -> Option<f64> {
        None
    }
}

pub struct Sample {
    /// Seconds, or machine instructions for `Kind::Callgrind`.
    pub cost: f64,
    /// The hardware counter of instructions, where the machine has one.
    pub instructions: Option<u64>,
    /// A hash of the program's output, which must be equal for all variants.
    pub checksum: u64,
}

impl Kind {
    /// Returns the end of the heading "Slowdown ...".
    pub fn describe_method(self, round_count: u32) -> String {
        let cpu_time = format!("minimum CPU time of {round_count} rounds");
        match self {
            Kind::Wasmtime => format!("on Wasmtime, {cpu_time}"),
            Kind::Callgrind => "on Wasmtime, machine instructions counted by callgrind".into(),
            Kind::V8 => format!("on V8 with TurboFan alone, {cpu_time}"),
            Kind::V8Tiered => format!("on V8 with default tiering, {cpu_time}"),
            Kind::Command => {
                format!("of `weave run` against plain Wasmtime, minimum wall time of {round_count} rounds")
            }
        }
    }

    pub fn get_suite(self) -> Suite {
        match self {
            Kind::Wasmtime | Kind::Callgrind => Suite::Wasmtime,
            Kind::V8 | Kind::V8Tiered => Suite::V8,
            Kind::Command => Suite::Commands,
        }
    }

    /// Whether the first sample may include compilation, and so must be discarded.
    pub fn needs_warm_up(self) -> bool {
        !matches!(self, Kind::Wasmtime | Kind::Callgrind)
    }

    /// Loads `module` in place of the program's own.
    pub fn load(self, program: &Program, module: &Path, host_support: HostSupport) -> Result<Box<dyn Subject>> {
        Ok(match self {
            Kind::Wasmtime => Box::new(wasmtime::Compiled::load(program, module, host_support, Target::Host)?),
            Kind::Callgrind => Box::new(callgrind::Callgrind::load(program, module, host_support)?),
            Kind::V8 => Box::new(v8::Node::start(program, module, host_support, Tiering::TurboFanOnly)?),
            Kind::V8Tiered => Box::new(v8::Node::start(program, module, host_support, Tiering::Default)?),
            Kind::Command => Box::new(command::WholeCommand::create_plain(program, module)?),
        })
    }
}

/// FNV-1a, as in the workloads.
fn compute_checksum(output: &[u8]) -> u64 {
    output.iter().fold(0, |sum, &byte| (sum ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}
