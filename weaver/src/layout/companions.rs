//! Selects what single-memory mode moves to [companion modules](format::companion), and the functions imported from each.
//!
//! A companion has one memory, so the support code and each library get their own. Imports are numbered before any code is
//! generated, so a companion offers every function that code might call.

use super::libraries::LinkedLibraries;
use super::state::StateLayout;
use crate::ir::LibraryId;
use crate::matcher::ResolvedAspects;
use crate::program::{FuncIdx, Library, OutputFuncIdx, Signature};
use format::companion::SUPPORT_NAME;
use std::collections::BTreeSet;
use wasm_encoder::ValType::{self, F32, F64, I32, I64};

/// Which module defines the private memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum MemoryOwner {
    WovenModule,
    Companion,
}

/// A function that a companion exports.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CompanionFunction {
    /// A function of the support code or of the library.
    Library(FuncIdx),
    /// `(index, funcref)` sets the implementation of the library's import `index`.
    Bind,
    /// `(address, offset) -> value` in the private memory.
    Load(ValType),
    /// `(address, value, offset)` in the private memory.
    Store(ValType),
    /// `() -> pages` of the private memory.
    MemorySize,
    /// `(cache, node, totals..)` adds what a node cache has accumulated to its old node, and makes `node` its node.
    SelectNode,
    /// `(cache, caller, function, totals..) -> node` does the same for the node of `function` under `caller`.
    EnterNode,
}

pub struct CompanionImport {
    pub function: CompanionFunction,
    pub name: String,
    pub signature: Signature,
}

pub struct Companion {
    /// `None` for the support code.
    pub library: Option<LibraryId>,
    /// Of its custom section and of the import module.
    pub name: String,
    pub imports: Vec<CompanionImport>,
    /// The output index of the first of `imports`.
    pub first_import: OutputFuncIdx,
}

impl Companion {
    fn new(library: Option<LibraryId>, name: String) -> Companion {
        let mut companion = Companion { library, name, imports: Vec::new(), first_import: OutputFuncIdx(0) };
        companion.add_import(CompanionFunction::Bind, "bind", Signature::new(&[I32, ValType::FUNCREF], &[]));
        companion
    }

    fn add_import(&mut self, function: CompanionFunction, name: &str, signature: Signature) {
        self.imports.push(CompanionImport { function, name: name.to_owned(), signature });
    }

    fn add_library_import(&mut self, library: &Library, function: FuncIdx, name: &str) {
        let signature = Signature::clone(library.program.signature_of(function));
        self.add_import(CompanionFunction::Library(function), name, signature);
    }

    /// `None` if the woven module does not import `function` from this companion.
    pub fn find_import(&self, function: CompanionFunction) -> Option<OutputFuncIdx> {
        let index = self.imports.iter().position(|import| import.function == function)?;
        Some(OutputFuncIdx(self.first_import.0 + index as u32))
    }
}

/// Whether the libraries' memories would give a module in single-memory mode a second memory.
pub(super) fn needs_library_companions(aspects: &ResolvedAspects) -> bool {
    let library_memory_count = aspects.libraries.iter().filter(|(_, library)| library.has_memory).count();
    aspects.options.single_memory && aspects.program.types().memory_count() as usize + library_memory_count > 1
}

pub(super) fn list_companions(
    aspects: &ResolvedAspects,
    state: &StateLayout,
    linked: &LinkedLibraries,
) -> Vec<Companion> {
    let mut companions = Vec::from_iter(state.has_companion().then(|| create_support_companion(state)));
    for (id, library) in linked.libraries.iter_enumerated() {
        if aspects.libraries[id].1.has_memory && needs_library_companions(aspects) {
            let mut companion = Companion::new(Some(id), format!("{SUPPORT_NAME}:library{}", id.0));
            let exports = library.list_function_exports().map(|(_, function)| function);
            for function in exports.chain(library.list_initialisers()).collect::<BTreeSet<_>>() {
                companion.add_library_import(library, function, &format!("function{}", function.0));
            }
            companions.push(companion);
        }
    }
    companions
}

fn create_support_companion(state: &StateLayout) -> Companion {
    use CompanionFunction::{EnterNode, Load, MemorySize, SelectNode, Store};
    let mut companion = Companion::new(None, SUPPORT_NAME.to_owned());
    for (ty, type_name) in [(I32, "i32"), (I64, "i64"), (F32, "f32"), (F64, "f64")] {
        companion.add_import(Load(ty), &format!("load_{type_name}"), Signature::new(&[I32, I32], &[ty]));
        companion.add_import(Store(ty), &format!("store_{type_name}"), Signature::new(&[I32, ty, I32], &[]));
    }
    companion.add_import(MemorySize, "memory_size", Signature::new(&[], &[I32]));
    if state.has_node_caches() {
        let append_totals = |params: &[ValType]| [params, &vec![I64; state.node_sums.len()]].concat();
        companion.add_import(SelectNode, "select_node", Signature::new(&append_totals(&[I32; 2]), &[]));
        companion.add_import(EnterNode, "enter_node", Signature::new(&append_totals(&[I32; 3]), &[I32]));
    }
    for &(name, function) in Library::list_stateful_support_exports() {
        companion.add_library_import(Library::get_support(), function, name);
    }
    companion
}
