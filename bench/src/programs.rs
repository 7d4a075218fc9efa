//! The programs that each benchmark uses, and which of them the weaver may be tuned to.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use Origin::{Built, Command, Corpus};
use Set::{HeldOut, Tuning};
use testkit::paths::{find_corpus_modules, resolve_env_path};

#[derive(Clone, Copy)]
pub struct Program {
    pub name: &'static str,
    pub language: &'static str,
    pub origin: Origin,
    pub set: Set,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    /// A workload from `bench/programs/build`.
    Built,
    /// Such a workload, linked as a WASI command.
    Command,
    Corpus,
}

/// The programs of one benchmark.
#[derive(Clone, Copy)]
pub enum Suite {
    Wasmtime,
    V8,
    Commands,
    Weaving,
}

/// Optimisations are tuned on the tuning set only, and evaluated on the held-out set.
#[derive(Clone, Copy, PartialEq)]
pub enum Set {
    Tuning,
    HeldOut,
}

/// These run on both engines. `NAME-os` is `NAME` optimised for size, and is in the same set.
pub const WORKLOADS: &[Program] = &[
    program("sqlite", "C", Built, Tuning),
    program("regex", "Rust", Built, Tuning),
    program("lua", "C", Built, Tuning),
    program("bzip2", "C", Built, Tuning),
    program("brotli", "Rust", Built, Tuning),
    program("sqlite-os", "C", Built, Tuning),
    program("regex-os", "Rust", Built, Tuning),
    program("lua-os", "C", Built, Tuning),
    program("quickjs", "C", Built, HeldOut),
    program("zstd", "C", Built, HeldOut),
    program("json", "Rust", Built, HeldOut),
    program("markdown", "Rust", Built, HeldOut),
    program("quickjs-os", "C", Built, HeldOut),
    program("json-os", "Rust", Built, HeldOut),
    program("markdown-os", "Rust", Built, HeldOut),
];

const COMMANDS: &[Program] = &[
    program("sqlite", "C", Command, Tuning),
    program("lua", "C", Command, Tuning),
    program("quickjs", "C", Command, HeldOut),
    program("zstd", "C", Command, HeldOut),
    program("json", "Rust", Command, HeldOut),
];

const CORPUS_ON_WASMTIME: &[Program] = &[program("yosys", "C++", Corpus, HeldOut)];

const CORPUS_ON_V8: &[Program] = &[
    program("sqlite-js", "C", Corpus, Tuning),
    program("ananas", "AssemblyScript", Corpus, HeldOut),
    program("dartfmt", "Dart", Corpus, HeldOut),
    program("treesitter", "C", Corpus, HeldOut),
    program("oxc", "Rust", Corpus, HeldOut),
    program("resvg", "Rust", Corpus, HeldOut),
    program("pyodide", "C", Corpus, HeldOut),
    program("esbuild", "Go", Corpus, HeldOut),
    program("yosys", "C++", Corpus, HeldOut),
];

/// From 1 to 75 MB.
const FOR_WEAVING: &[Program] = &[
    program("sqlite", "C", Built, Tuning),
    program("oxc", "Rust", Corpus, HeldOut),
    program("resvg", "Rust", Corpus, HeldOut),
    program("pyodide", "C", Corpus, HeldOut),
    program("esbuild", "Go", Corpus, HeldOut),
    program("yosys", "C++", Corpus, HeldOut),
];

const fn program(name: &'static str, language: &'static str, origin: Origin, set: Set) -> Program {
    Program { name, language, origin, set }
}

/// Returns the programs of `suite` whose name or set is in `names`, or all of them if `names` is empty. The name
/// `no-corpus` then removes the programs of the corpus.
pub fn select(suite: Suite, names: &[String]) -> Result<Vec<Program>> {
    let all = match suite {
        Suite::Wasmtime => [WORKLOADS, CORPUS_ON_WASMTIME].concat(),
        Suite::V8 => [WORKLOADS, CORPUS_ON_V8].concat(),
        Suite::Commands => COMMANDS.to_vec(),
        Suite::Weaving => FOR_WEAVING.to_vec(),
    };
    let (exclusions, names): (Vec<_>, Vec<_>) = names.iter().partition(|name| *name == "no-corpus");
    for name in &names {
        ensure!(
            all.iter().any(|program| program.matches_name(name)),
            "no program `{name}` here: choose from {}, tuning, held-out, no-corpus",
            Vec::from_iter(all.iter().map(|program| program.name)).join(", ")
        );
    }
    let mut chosen = all;
    chosen.retain(|program| exclusions.is_empty() || program.origin != Corpus);
    chosen.retain(|program| names.is_empty() || names.iter().any(|name| program.matches_name(name)));
    for program in &chosen {
        program.read_size()?;
    }
    Ok(chosen)
}

impl Program {
    pub fn get_module_path(&self) -> PathBuf {
        match self.origin {
            Built => find_built_programs().join(format!("{}.wasm", self.name)),
            Command => find_built_programs().join(format!("{}.command.wasm", self.name)),
            Corpus => find_corpus_modules().join(format!("{}.wasm", self.get_base_name())),
        }
    }

    /// Returns the name without the suffix that tells builds of one program apart.
    pub fn get_base_name(&self) -> &'static str {
        self.name.split_once('-').map_or(self.name, |(base_name, _)| base_name)
    }

    pub fn get_input_path(&self) -> PathBuf {
        find_built_programs().join(format!("{}.input", self.get_base_name()))
    }

    /// Returns the module's size in bytes.
    pub fn read_size(&self) -> Result<u64> {
        let module = self.get_module_path();
        let file =
            fs::metadata(&module).with_context(|| format!("no {}: run bench/programs/build", module.display()))?;
        Ok(file.len())
    }

    /// Reads the program's input for Wasmtime.
    pub fn read_input(&self) -> Result<Vec<u8>> {
        let input = self.get_input_path();
        fs::read(&input).with_context(|| format!("no {}: run bench/programs/build", input.display()))
    }

    fn matches_name(&self, name: &str) -> bool {
        name == self.name || name == self.set.name()
    }
}

impl Set {
    pub fn name(self) -> &'static str {
        match self {
            Tuning => "tuning",
            HeldOut => "held-out",
        }
    }
}

fn find_built_programs() -> PathBuf {
    resolve_env_path("WEAVE_BENCH_PROGRAMS", "target/bench-programs")
}
