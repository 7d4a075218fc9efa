//! Validates a module and indexes it, without copying it.
//!
//! A [`Program`] borrows its bytes and never changes. Bodies stay encoded: [`Body`] decodes one, with its control-flow graph.

mod body;
mod cfg;
mod decoder;
mod elements;
mod inlined;
mod invokes;
mod library;
mod library_calls;
mod line_entries;
mod opcode;
mod operands;
mod parse;
mod statics;
mod summary;
mod targets;
mod validation;

pub use body::{Body, Instr};
pub use cfg::{BlockId, Edge, EdgeId, EdgeKind, InstrIdx, RegionId};
pub use elements::{ElementCount, GrowthLimit};
pub use format::module::{FEATURES, MAX_MODULE_BYTES, ModuleIndex, Symbols};
pub use format::source::{DebugFile, LineTable, SourceLocation};
pub use format::{FuncIdx, OutputFuncIdx};
pub use invokes::{Invoke, Invokes, StaticAddress};
pub use library::Library;
pub use opcode::Opcode;
pub use statics::{AccessMode, StaticAccess, StaticVariable};
pub use summary::Summary;
pub use targets::{CallClass, ClassId, Targets, evaluate_constant};
pub use validation::{MAX_EXPORTS, MAX_IMPORTS, MAX_TABLES};

use crate::diagnostics::{Error, ModuleErrorKind};
use rustc_hash::FxHashMap;
use std::ops::Deref;
use std::sync::{Arc, OnceLock};
use validation::{ModuleTypes, Resources};
use wasm_encoder::ValType;
use wasm_encoder::reencode::{self, Reencode};
use wasmparser::types::{CoreTypeId, Types};
use wasmparser::{ExternalKind, UnpackedIndex};

/// The `expect` message for decoding that cannot fail after validation.
pub const VALIDATED: &str = "the module was validated";

/// The limits that the JS API sets on one function.
pub const MAX_PARAMS: usize = 1000;
pub const MAX_LOCALS: u32 = 50_000;
pub const MAX_BODY_BYTES: usize = 7_654_321;
/// Optimisations add no local to a function that has more locals than this.
const MAX_LOCALS_FOR_OPTIMISATION: u64 = 40_000;

/// The target of a call instruction, as its immediates specify it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Target {
    Direct(FuncIdx),
    Table { table: u32, ty: u32 },
    Reference { ty: u32 },
}

impl Target {
    fn from_immediates(opcode: Opcode, [first, second]: [u32; 2]) -> Target {
        match opcode {
            Opcode::Call | Opcode::ReturnCall => Target::Direct(FuncIdx(first)),
            Opcode::CallRef | Opcode::ReturnCallRef => Target::Reference { ty: first },
            _ => Target::Table { table: second, ty: first },
        }
    }

    pub fn is_indirect(self) -> bool {
        !matches!(self, Target::Direct(_))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Signature {
    pub params: Vec<ValType>,
    pub results: Vec<ValType>,
}

impl Signature {
    pub fn new(params: &[ValType], results: &[ValType]) -> Signature {
        Signature { params: params.to_vec(), results: results.to_vec() }
    }
}

/// The exception instructions that a module uses. Woven code uses the same ones.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Exceptions {
    None,
    Legacy,
    Exnref,
}

/// A valid module, with the results of the analyses that depend on no aspect.
pub struct Program<'a> {
    module: ModuleIndex<'a>,
    types: Types,
    table_types: Arc<[wasmparser::TableType]>,
    resources: Option<Resources>,
    /// The first index of each distinct type.
    type_indices: FxHashMap<CoreTypeId, u32>,
    signatures: Vec<Option<Arc<Signature>>>,
    summaries: Vec<Summary>,
    targets: OnceLock<Targets>,
    lines: OnceLock<LineTable>,
    inlined: OnceLock<inlined::InlinedInstances>,
    pub debug_files: &'a [DebugFile],
    /// The module in `debug_files` that contains DWARF.
    debug_module: Option<ModuleIndex<'a>>,
    pub invokes: Invokes,
    pub exceptions: Exceptions,
    pub has_tail_calls: bool,
    /// Whether this is a core module of a component.
    pub is_in_component: bool,
}

impl<'a> Deref for Program<'a> {
    type Target = ModuleIndex<'a>;

    fn deref(&self) -> &ModuleIndex<'a> {
        &self.module
    }
}

impl<'a> Program<'a> {
    pub fn types(&self) -> ModuleTypes<'_> {
        ModuleTypes { types: self.types.as_ref(), table_types: &self.table_types }
    }

    pub fn targets(&self) -> &Targets {
        self.targets.get_or_init(|| Targets::analyse(self))
    }

    pub fn lines(&self) -> &LineTable {
        self.lines.get_or_init(|| LineTable::read(self, self.get_dwarf_module(), self.debug_files))
    }

    /// The line on which `function` begins, or else the first line of its body.
    pub fn first_line(&self, function: FuncIdx) -> Option<SourceLocation> {
        self.defined().contains(&function.0).then(|| self.lines().find_first_line(function))?
    }

    pub fn has_lines(&self, function: FuncIdx) -> bool {
        self.first_line(function).is_some()
    }

    fn get_inlined_instances(&self) -> &inlined::InlinedInstances {
        self.inlined.get_or_init(|| inlined::InlinedInstances::read(self))
    }

    /// The module whose DWARF describes this one.
    pub fn get_dwarf_module(&self) -> &ModuleIndex<'a> {
        self.debug_module.as_ref().unwrap_or(&self.module)
    }

    pub fn summary(&self, function: FuncIdx) -> &Summary {
        &self.summaries[function.index() - self.imported_functions.len()]
    }

    /// Whether a `ref.func` instruction in some body names `function`.
    pub fn has_ref_func(&self, function: FuncIdx) -> bool {
        let reference = summary::ReferenceUse::Function(function);
        self.summaries.iter().any(|summary| summary.references.binary_search(&reference).is_ok())
    }

    pub fn signature(&self, ty: u32) -> &Arc<Signature> {
        self.signatures[ty as usize].as_ref().expect("validation found a function type here")
    }

    pub fn signature_of(&self, function: FuncIdx) -> &Arc<Signature> {
        self.signature(self.type_of(function))
    }

    /// The signature of `ty`, if a plain `(func ..)` with that signature is an equal type.
    pub fn get_plain_signature(&self, ty: u32) -> Option<&Arc<Signature>> {
        let (types, signature) = (self.types(), self.signatures[ty as usize].as_ref()?);
        let id = types.core_type_at_in_module(ty);
        let is_singleton_group = types.rec_group_elements(types.rec_group_id_of(id)).len() == 1;
        (is_singleton_group && types[id].is_final && types.supertype_of(id).is_none()).then_some(signature)
    }

    /// Lists `ty` and then its declared supertypes, each by its first index.
    pub fn list_supertypes(&self, ty: u32) -> impl Iterator<Item = u32> {
        let first = self.types().core_type_at_in_module(ty);
        std::iter::successors(Some(first), |&id| self.types().supertype_of(id)).map(|id| self.type_indices[&id])
    }

    /// The topmost supertype of `ty`. Every function that a call of type `ty` can reach is a subtype of it.
    pub fn get_root_type(&self, ty: u32) -> u32 {
        self.list_supertypes(ty).last().expect("a type is its own supertype")
    }

    /// The name of `function` for `print` and for errors, with control characters escaped.
    pub fn get_display_name(&self, function: FuncIdx) -> String {
        format::text::escape_controls(&self.names().function(function))
    }

    /// Creates the error for code that cannot be woven. The error names `function` if the module contains it.
    pub fn reject_function(&self, function: FuncIdx, cause: ModuleErrorKind) -> Error {
        match function.is_real() {
            true => cause.at_offset(self.body(function).start).in_function(&self.names().function(function)),
            false => cause.into(),
        }
    }

    pub fn list_imported_functions(&self) -> impl Iterator<Item = FuncIdx> + use<> {
        (0..self.defined().start).map(FuncIdx)
    }

    /// Whether `function` is far enough from [`MAX_LOCALS`] for an optimisation to add locals.
    pub fn has_spare_locals(&self, function: FuncIdx) -> bool {
        self.signature_of(function).params.len() as u64 + self.count_locals(function) <= MAX_LOCALS_FOR_OPTIMISATION
    }

    pub fn is_global_mutable(&self, index: u32) -> bool {
        self.global(index).1
    }

    /// A global's type, and whether it is mutable.
    pub fn global(&self, index: u32) -> (ValType, bool) {
        let global = self.types().global_at(index);
        (self.val_type(global.content_type), global.mutable)
    }

    pub fn memory(&self, index: u32) -> wasmparser::MemoryType {
        self.types().memory_at(index)
    }

    /// The memory that `memory.*` accesses in advice: the one exported as "memory", or else the first.
    pub fn main_memory(&self) -> Option<u32> {
        self.export("memory", ExternalKind::Memory).or((self.types().memory_count() > 0).then_some(0))
    }

    /// The locals of `function` as `(count, type)` runs, excluding its parameters.
    pub fn locals(&self, function: FuncIdx) -> Vec<(u32, ValType)> {
        let body = wasmparser::FunctionBody::new(self.reader(self.body(function)));
        let runs = body.get_locals_reader().expect(VALIDATED).into_iter().map(|run| run.expect(VALIDATED));
        runs.map(|(count, ty)| (count, self.val_type(ty))).collect()
    }

    /// The type of a parameter or local.
    pub fn find_local_type(&self, function: FuncIdx, index: u32) -> Option<ValType> {
        let params = self.signature_of(function).params.iter().map(|&ty| (1, ty));
        let mut end = 0;
        let found = params.chain(self.locals(function)).find(|(count, _)| {
            end += count;
            index < end
        });
        found.map(|(_, ty)| ty)
    }

    /// Converts a type from the parser or the validator, so that equal types compare equal.
    pub fn val_type(&self, ty: wasmparser::ValType) -> ValType {
        TypeCanonicaliser(self).val_type(ty).expect(VALIDATED)
    }
}

/// Replaces each type index with the first index of an equal type.
struct TypeCanonicaliser<'p, 'a>(&'p Program<'a>);

impl Reencode for TypeCanonicaliser<'_, '_> {
    type Error = std::convert::Infallible;

    fn type_index_unpacked(&mut self, ty: UnpackedIndex) -> Result<u32, reencode::Error> {
        let id = match ty {
            UnpackedIndex::Id(id) => id,
            UnpackedIndex::Module(index) => self.0.types().core_type_at_in_module(index),
            UnpackedIndex::RecGroup(_) => return Err(reencode::Error::CanonicalizedHeapTypeReference),
        };
        Ok(self.0.type_indices[&id])
    }
}

/// Makes a reference type nullable, because an added local or global needs a default value.
pub fn to_nullable(ty: ValType) -> ValType {
    match ty {
        ValType::Ref(reference) => ValType::Ref(wasm_encoder::RefType { nullable: true, ..reference }),
        other => other,
    }
}
