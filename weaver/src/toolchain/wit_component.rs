//! Recognises the core modules that wit-component generates, by their structure and never by a name alone.
//!
//! A shim and a module without code cannot loop, so skipping them is safe against any guest. An adapter is arbitrary
//! code that a guest could imitate, so it is skipped only if no aspect is a guard.

use super::wasi;
use crate::program::{Body, FuncIdx, Opcode, Program};
use wasmparser::{ExternalKind, TypeRef};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Glue {
    /// It defines memories, tables or segments, and no function.
    NoCode,
    /// Each function passes its parameters to a slot of a table, which breaks a cycle of imports.
    Shim,
    /// It implements WASI preview 1 for another module, on that module's memory.
    Adapter,
}

impl Glue {
    /// `modules` are all the core modules of the component.
    pub fn recognise(module: &Program, modules: &[Program]) -> Option<Glue> {
        let work = module.measure_instantiation();
        // Without GC, the size of a table is the only work that the size of the file does not bound.
        let is_cheap = work.computed_lengths.is_empty() && work.constant <= module.bytes.len() as u64 + (1 << 16);
        // wit-component leaves both names of a generated import empty, or makes the second a number.
        let has_only_anonymous_functions =
            module.imported_functions.iter().all(|&index| module.imports[index].module.is_empty());
        if !is_cheap {
            None
        } else if module.defined().is_empty() {
            has_only_anonymous_functions.then_some(Glue::NoCode)
        } else if module.imports.is_empty() && module.start.is_none() && module.elements.is_empty() {
            module.defined().all(|index| is_trampoline(module, FuncIdx(index))).then_some(Glue::Shim)
        } else {
            is_adapter(module, modules).then_some(Glue::Adapter)
        }
    }

    pub fn describe(self) -> &'static str {
        match self {
            Glue::NoCode => "no code",
            Glue::Shim => "a shim of indirect calls",
            Glue::Adapter => "the WASI preview 1 adapter",
        }
    }
}

/// `local.get 0 .. local.get N; i32.const SLOT; call_indirect; end`
fn is_trampoline(module: &Program, function: FuncIdx) -> bool {
    let param_count = module.signature_of(function).params.len();
    let expected = std::iter::repeat_n(Opcode::LocalGet, param_count);
    let expected = expected.chain([Opcode::I32Const, Opcode::CallIndirect, Opcode::End]);
    module.count_locals(function) == 0
        && Body::decode(module, function).instrs.iter().map(|instr| instr.opcode).eq(expected)
}

/// wit-component trims an adapter to the functions that the other modules import from it.
fn is_adapter(module: &Program, modules: &[Program]) -> bool {
    let others = || modules.iter().filter(|other| !std::ptr::eq(*other, module));
    let is_preview1 = |name: &str| {
        others().flat_map(|other| &other.imports).any(|import| (import.module, import.name) == (wasi::PREVIEW1, name))
    };
    let starts_main = module.imports.iter().any(|import| (import.module, import.name) == ("__main_module__", "_start"))
        && others().any(|other| other.export("_start", ExternalKind::Func).is_some());
    let is_entry = |name: &str| is_preview1(name) || starts_main && name.starts_with("wasi:cli/run@");
    let is_allocator = |name: &str| ["cabi_import_realloc", "cabi_export_realloc"].contains(&name);
    let borrows_memory = module.types().memory_count() == 1
        && module.imports.iter().any(|import| matches!(import.ty, TypeRef::Memory(_)));
    borrows_memory
        && module.data_count == 0
        && module.elements.is_empty()
        && module.exports.iter().any(|export| is_entry(export.name))
        && module.exports.iter().all(|export| is_entry(export.name) || is_allocator(export.name))
}
