//! Compiles a module as a plain Wasmtime host would, and collects the results for each function.

use super::disassemble::disassemble;
use super::log_parser::{capture_log, parse_number_after};
use super::refine_compile_error;
use anyhow::{Context, Result};
use runtime::Settings;
use serde::Serialize;
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use wasmparser::{Parser, Payload};
use weaver::Progress;

#[derive(Debug)]
pub struct Compilation {
    /// In index order.
    pub functions: Vec<CompiledFunction>,
    pub inlinings: Vec<CraneliftInlining>,
}

/// A call that Cranelift inlined, with the names of both functions.
#[derive(Debug, PartialEq, Eq)]
pub struct CraneliftInlining {
    pub caller: String,
    pub callee: String,
}

/// An element of `functions` in the output of `--log-compilation`.
#[derive(Debug, Serialize)]
pub struct CompiledFunction {
    /// The index in the module that was compiled.
    pub index: u32,
    pub name: String,
    pub wasm_bytes: usize,
    pub native_bytes: usize,
    /// The time to translate and compile the function.
    pub seconds: f64,
    /// Cranelift's IR after optimisation, if the function was selected.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ir: Option<Vec<String>>,
    /// The machine code, if the function was selected.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub native: Option<Vec<String>>,
}

/// Compiles the binary module `wasm`. `pattern` selects the functions whose IR and machine code are collected.
///
/// This reads the process-wide log, so no other compilation may run concurrently.
pub fn inspect_compilation(wasm: &[u8], enable_inlining: bool, pattern: Option<&str>) -> Result<Compilation> {
    let ir_directory = tempfile::tempdir().context("cannot create a temporary directory")?;
    let definitions = weaver::list_functions(wasm, pattern)?;
    let mut settings = Settings::default();
    settings.inlining = enable_inlining;
    let mut config = settings.create_config(wasm.len(), false);
    if pattern.is_some() {
        config.emit_clif(ir_directory.path());
    }
    let compile = || runtime::compile_module(&hide_name_section(wasm), &config);
    let (module, log) = capture_log(log::LevelFilter::Trace, Progress::default(), compile);
    let module = module.map_err(|error| refine_compile_error(wasm, error))?;
    let mut log = log.context("another logger is installed, so Cranelift's log cannot be read")?;

    let ir_paths = list_ir_files(ir_directory.path())?;
    let mut functions = Vec::new();
    for (weaver::DefinedFunction { index, name, bytes, is_selected, .. }, code) in
        definitions.into_iter().zip(module.functions())
    {
        let ir = ir_paths.get(&index).filter(|_| is_selected).and_then(|path| fs::read_to_string(path).ok());
        functions.push(CompiledFunction {
            index,
            name,
            wasm_bytes: bytes,
            native_bytes: code.len,
            seconds: log.seconds.get(&index).copied().unwrap_or(0.0),
            ir: ir.map(|text| text.lines().skip(1).map(String::from).collect()),
            native: is_selected.then(|| disassemble(&module.text()[code.offset..][..code.len], code.offset)),
        });
    }
    log.inlinings.sort_unstable();
    let get_name = |defined_index: u32| Some(functions.get(defined_index as usize)?.name.clone());
    let resolve_names =
        |(caller, callee)| Some(CraneliftInlining { caller: get_name(caller)?, callee: get_name(callee)? });
    let inlinings = log.inlinings.into_iter().filter_map(resolve_names).collect();
    Ok(Compilation { functions, inlinings })
}

/// Returns the path of each IR file that Wasmtime wrote into `directory`, by function index.
fn list_ir_files(directory: &Path) -> Result<BTreeMap<u32, PathBuf>> {
    let parse_entry = |entry: fs::DirEntry| {
        Some((parse_number_after(entry.file_name().to_str()?, "wasm[0]--function[")?, entry.path()))
    };
    Ok(fs::read_dir(directory)?.map_while(Result::ok).filter_map(parse_entry).collect())
}

/// Renames the `name` section, because Wasmtime would put untrusted function names into the paths of IR files.
fn hide_name_section(wasm: &[u8]) -> Vec<u8> {
    let mut patched = wasm.to_vec();
    for payload in Parser::new(0).parse_all(wasm).map_while(Result::ok) {
        match payload {
            Payload::CustomSection(section) if section.name() == "name" => patched[section.data_offset() - 1] = b'_',
            _ => {}
        }
    }
    patched
}
