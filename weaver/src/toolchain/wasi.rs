//! The WASI imports that affect weaving: those that end the process, and those that change a descriptor.

use super::emscripten;
use crate::program::{FuncIdx, Program, Signature};
use wasm_encoder::ValType::I32;
use wasmparser::Import;

pub const PREVIEW1: &str = "wasi_snapshot_preview1";
/// Preview 1 and its predecessor, whose `fd_write`, `clock_time_get` and `proc_exit` are the same.
pub const MODULES: [&str; 2] = [PREVIEW1, "wasi_unstable"];

/// What implements a module's WASI imports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WasiHost {
    /// The module is a WASI program: its host has every WASI function, and none of them calls back.
    Complete,
    /// Emscripten's `-sSTANDALONE_WASM`: either a complete host or Emscripten's glue.
    CompleteOrGlue,
    /// Code that is specific to the module. It may have only the functions that the module imports, and may call back.
    Custom,
}

impl WasiHost {
    /// `is_supplied` tells the imports that an aspect removes.
    pub fn identify(program: &Program, is_supplied: impl Fn(FuncIdx) -> bool) -> WasiHost {
        let supplied = program.list_imported_functions().filter(|&function| is_supplied(function));
        let is_foreign = |import: &&Import| !MODULES.contains(&import.module);
        let supplied_count = supplied.filter_map(|function| program.import_of(function)).filter(is_foreign).count();
        if program.is_in_component {
            // The preview 1 adapter implements them, whatever else the module imports.
            WasiHost::Complete
        } else if program.imports.iter().filter(is_foreign).count() > supplied_count || emscripten::needs_glue(program)
        {
            WasiHost::Custom
        } else if emscripten::is_emscripten_module(program) {
            WasiHost::CompleteOrGlue
        } else {
            WasiHost::Complete
        }
    }

    /// Whether a call of `import` may enter the module again, and so may catch a trap. An adapter's call of
    /// `cabi_realloc` does not count.
    pub fn may_call_back(self, import: &Import) -> bool {
        self != WasiHost::Complete || import.module != PREVIEW1
    }
}

pub fn is_exit(import: &Import) -> bool {
    match import.name {
        "proc_exit" => MODULES.contains(&import.module),
        "exit" | "exit-with-code" => import.module.starts_with("wasi:cli/exit@"),
        _ => false,
    }
}

/// An imported function that changes what a descriptor refers to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum DescriptorOperation {
    Close,
    Renumber,
    /// [`emscripten::DUP3`].
    Duplicate,
}

impl DescriptorOperation {
    pub fn classify_import(program: &Program, function: FuncIdx) -> Option<DescriptorOperation> {
        let import = program.import_of(function)?;
        let (operation, parameter_count) = match (MODULES.contains(&import.module), import.name) {
            (true, "fd_close") => (DescriptorOperation::Close, 1),
            (true, "fd_renumber") => (DescriptorOperation::Renumber, 2),
            (false, emscripten::DUP3) => (DescriptorOperation::Duplicate, 3),
            _ => return None,
        };
        let expected_signature = Signature::new(&[I32; 3][..parameter_count], &[I32]);
        (**program.signature_of(function) == expected_signature).then_some(operation)
    }
}
