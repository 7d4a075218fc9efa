//! A module that is linked into the output: the support code, or a library that an aspect names.

use super::{FEATURES, FuncIdx, Program, Signature, evaluate_constant};
use crate::diagnostics::Error;
use format::text::escape_name;
use std::sync::LazyLock;
use wasm_encoder::ValType::{I32, I64};
use wasmparser::{DataKind, ExternalKind, TypeRef, Validator, WasmFeatures};

/// The features that linked code can add to a module, with their names in `target_features`.
const LINKABLE_FEATURES: [(&str, WasmFeatures); 10] = [
    ("atomics", WasmFeatures::THREADS),
    ("bulk-memory", WasmFeatures::BULK_MEMORY),
    ("extended-const", WasmFeatures::EXTENDED_CONST),
    ("multivalue", WasmFeatures::MULTI_VALUE),
    ("nontrapping-fptoint", WasmFeatures::SATURATING_FLOAT_TO_INT),
    ("relaxed-simd", WasmFeatures::RELAXED_SIMD),
    ("sign-ext", WasmFeatures::SIGN_EXTENSION),
    ("simd128", WasmFeatures::SIMD),
    ("tail-call", WasmFeatures::TAIL_CALL),
    ("wide-arithmetic", WasmFeatures::WIDE_ARITHMETIC),
];

pub(super) static SUPPORT_BYTES: &[u8] = include_bytes!("../../support/support.wasm");

static SUPPORT: LazyLock<Library<'static>> = LazyLock::new(|| {
    let program = Program::parse(SUPPORT_BYTES);
    Library { program: program.expect("the support code is valid") }
});

pub struct Library<'a> {
    pub program: Program<'a>,
}

/// Why a library cannot be linked.
#[derive(Debug, thiserror::Error)]
pub enum LibraryError {
    #[error(transparent)]
    Invalid(#[from] Error),
    #[error("it uses references or exceptions")]
    UsesReferences,
    #[error("it needs one plain memory of its own")]
    UnsupportedMemory,
    #[error("its table can change; link it without exporting the table")]
    MutableTable,
    #[error("its data is not at fixed addresses")]
    RelocatableData,
    #[error("it imports `{0}`, and the program has no memory")]
    NoProgramMemory(String),
    #[error(
        "it imports `{0}`, and a library gets only `program.size`, `program.load_u8` to `load_u64` and `program.store_u8` to `store_u64`"
    )]
    UnknownImport(String),
}

impl<'a> Library<'a> {
    /// `has_program_memory` tells whether the module that it is linked into has a memory.
    pub fn open(bytes: &'a [u8], has_program_memory: bool) -> Result<Library<'a>, LibraryError> {
        let program = Program::parse(bytes)?;
        let types = program.types();
        let is_numeric =
            |signature: &Signature| signature.params.iter().chain(&signature.results).all(|ty| !ty.is_reference());
        let is_plain = |index| program.get_plain_signature(index).is_some_and(|signature| is_numeric(signature));
        if !(0..types.core_type_count_in_module()).all(is_plain) || types.tag_count() > 0 {
            return Err(LibraryError::UsesReferences);
        }
        let mut memories = (0..types.memory_count()).map(|index| program.memory(index));
        if types.memory_count() > 1 || memories.any(|memory| memory.shared || memory.memory64) {
            return Err(LibraryError::UnsupportedMemory);
        }
        if program.targets().classes.iter().any(|class| class.fixed_table != Some(0)) {
            return Err(LibraryError::MutableTable);
        }
        for import in &program.imports {
            let name = escape_name(&format!("{}.{}", import.module, import.name));
            match import.ty {
                TypeRef::Func(index)
                    if import.module == "program" && is_memory_access(import.name, program.signature(index)) => {}
                _ => return Err(LibraryError::UnknownImport(name)),
            }
            if !has_program_memory {
                return Err(LibraryError::NoProgramMemory(name));
            }
        }
        let library = Library { program };
        if library.list_data().count() < library.program.data_count as usize {
            Err(LibraryError::RelocatableData)
        } else {
            Ok(library)
        }
    }

    /// The features that it uses and `program` does not.
    pub fn list_extra_features(&self, program: &Program) -> impl Iterator<Item = &'static str> {
        let uses = |module: &Program, feature| {
            Validator::new_with_features(FEATURES.difference(feature)).validate_all(module.bytes).is_err()
        };
        let is_extra = move |feature| uses(&self.program, feature) && !uses(program, feature);
        LINKABLE_FEATURES.into_iter().filter_map(move |(name, feature)| is_extra(feature).then_some(name))
    }

    /// The functions that must run before any of its exports.
    pub fn list_initialisers(&self) -> impl Iterator<Item = FuncIdx> {
        let exported = ["_initialize", "__wasm_call_ctors"]
            .into_iter()
            .find_map(|name| self.program.export(name, ExternalKind::Func));
        let has_empty_signature = |&function: &FuncIdx| **self.program.signature_of(function) == Signature::default();
        self.program.start.into_iter().chain(exported.map(FuncIdx).filter(has_empty_signature))
    }

    /// The address and the bytes of each data segment that is at a constant address.
    pub fn list_data(&self) -> impl Iterator<Item = (u32, &'a [u8])> {
        self.program.read_data_segments().into_iter().filter_map(|segment| match segment.kind {
            DataKind::Active { offset_expr, .. } => Some((evaluate_constant(&offset_expr)? as u32, segment.data)),
            DataKind::Passive => None,
        })
    }

    pub fn get_support() -> &'static Library<'static> {
        &SUPPORT
    }

    pub fn find_support_export(name: &str) -> FuncIdx {
        FuncIdx(
            SUPPORT
                .program
                .export(name, ExternalKind::Func)
                .unwrap_or_else(|| panic!("the support code exports `{name}`")),
        )
    }

    /// The type of the function that the support code imports from the host as `name`.
    pub fn get_service_signature(name: &str) -> Signature {
        let program = &SUPPORT.program;
        let has_name = |&function: &FuncIdx| program.import_of(function).is_some_and(|import| import.name == name);
        Signature::clone(
            program
                .signature_of(program.list_imported_functions().find(has_name).expect("the support code imports it")),
        )
    }
}

fn is_memory_access(name: &str, signature: &Signature) -> bool {
    let get_value_type =
        |bits: &str| ["8", "16", "32", "64"].contains(&bits).then_some(if bits == "64" { I64 } else { I32 });
    match (name.split_once("_u"), &signature.params[..], &signature.results[..]) {
        (None, [], [I32 | I64]) => name == "size",
        (Some(("load", bits)), [I32 | I64], [value]) | (Some(("store", bits)), [I32 | I64, value], []) => {
            get_value_type(bits) == Some(*value)
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use format::abi::{CONTROL_BYTES, SUPPORT_BYTES};

    #[test]
    fn support_code_is_mvp_and_fits_its_reserved_memory() {
        let program = &SUPPORT.program;
        Validator::new_with_features(WasmFeatures::WASM1).validate_all(program.bytes).unwrap();
        let heap_base = program.export("__heap_base", ExternalKind::Global).unwrap();
        assert!(evaluate_constant(&program.globals[heap_base as usize].init_expr).unwrap() <= SUPPORT_BYTES.into());
        assert!(SUPPORT.list_data().all(|(address, _)| address >= CONTROL_BYTES));
    }
}
