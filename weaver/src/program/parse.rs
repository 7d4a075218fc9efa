//! Constructs a [`Program`]: indexes a module, and validates its bodies in parallel.
//!
//! The result, or the error, does not depend on the number of threads.

use super::library::SUPPORT_BYTES;
use super::validation::{ValidatedSections, validate_sections};
use super::{Exceptions, FEATURES, FuncIdx, ModuleIndex, Program, Signature, Symbols, VALIDATED, summary};
use crate::diagnostics::{Error, ModuleErrorKind};
use format::source::{DebugContents, DebugFile};
use rayon::prelude::*;
use std::sync::{Arc, OnceLock};
use wasmparser::{CompositeInnerType, Data, FuncToValidate, FunctionBody};

/// A smaller module is processed on one thread, because scheduling would cost more than it saves.
const MIN_PARALLEL_BYTES: usize = 32 << 10;

impl<'a> Program<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Program<'a>, Error> {
        let ValidatedSections { module, types, table_types, resources } = validate_sections(bytes)?;
        if module.is_object_file() {
            return Err(ModuleErrorKind::ObjectFile.into());
        }
        let validate = |allocations: &mut _, index| {
            let (resources, function) = (resources.as_ref().expect("a body has resources"), FuncIdx(index));
            let unchecked = FuncToValidate { resources, index, ty: module.type_of(function), features: FEATURES };
            let mut validator = unchecked.into_validator(std::mem::take(allocations));
            let summary = summary::validate(&mut validator, &FunctionBody::new(module.reader(module.body(function))));
            *allocations = validator.into_allocations();
            summary.map_err(|error| Error::from(error).in_function(&module.names().function(function)))
        };
        let summaries = module.defined().into_par_iter().with_min_len(get_min_batch_size(&module));
        // All results are collected first, so that the error is that of the lowest function index.
        let summaries: Vec<_> = summaries.map_init(Default::default, validate).collect();
        let summaries: Vec<_> = summaries.into_iter().collect::<Result<_, _>>()?;

        let exceptions = if summaries.iter().any(|summary| summary.uses_exnref) {
            Exceptions::Exnref
        } else if summaries.iter().any(|summary| summary.uses_legacy_exceptions) {
            Exceptions::Legacy
        } else if summaries.iter().any(|summary| summary.has_throws) {
            Exceptions::Exnref
        } else {
            Exceptions::None
        };
        let ids: Vec<_> = (0..types.as_ref().core_type_count_in_module())
            .map(|ty| types.as_ref().core_type_at_in_module(ty))
            .collect();
        let mut program = Program {
            type_indices: ids.iter().enumerate().rev().map(|(index, &id)| (id, index as u32)).collect(),
            has_tail_calls: summaries.iter().any(|summary| summary.has_tail_calls),
            is_in_component: false,
            invokes: Default::default(),
            signatures: Vec::new(),
            debug_files: &[],
            debug_module: None,
            targets: OnceLock::new(),
            lines: OnceLock::new(),
            inlined: OnceLock::new(),
            module,
            types,
            table_types,
            resources,
            summaries,
            exceptions,
        };
        let convert = |types: &[wasmparser::ValType]| types.iter().map(|&ty| program.val_type(ty)).collect();
        let signature = |&id| match &program.types[id as wasmparser::types::CoreTypeId].composite_type.inner {
            CompositeInnerType::Func(ty) => {
                Some(Arc::new(Signature { params: convert(ty.params()), results: convert(ty.results()) }))
            }
            _ => None,
        };
        program.signatures = ids.iter().map(signature).collect();
        Ok(program)
    }

    /// Attaches external debug information. DWARF in the module itself takes precedence over DWARF in `files`.
    pub fn attach_debug_files(&mut self, files: &'a [DebugFile]) -> Result<(), Error> {
        self.debug_files = files;
        for file in files.iter().filter(|_| self.module.custom(".debug_info").is_none()) {
            if let DebugContents::Dwarf(module) = file.contents() {
                self.debug_module = Some(ModuleIndex::read(module)?);
            }
        }
        Ok(())
    }

    pub fn set_original_import(&mut self, function: FuncIdx, module: &'a str, name: &'a str) {
        self.module.set_original_import(function, module, name);
    }

    pub fn apply_symbols(&mut self, symbols: &'a Symbols) -> Result<(), Error> {
        Ok(self.module.apply_symbols(symbols)?)
    }

    pub fn read_data_segments(&self) -> Vec<Data<'a>> {
        let Some(section) = self.section(wasm_encoder::SectionId::Data) else { return Vec::new() };
        let segments = wasmparser::DataSectionReader::new(self.reader(section.contents.clone()));
        segments.expect(VALIDATED).into_iter().map(|data| data.expect(VALIDATED)).collect()
    }

    /// The minimum number of functions in one parallel task.
    pub fn get_min_batch_size(&self) -> usize {
        get_min_batch_size(self)
    }

    /// Runs `first` and `second`, in parallel unless the module is small.
    pub fn join<A: Send, B: Send>(
        &self,
        first: impl FnOnce() -> A + Send,
        second: impl FnOnce() -> B + Send,
    ) -> (A, B) {
        if is_small(self) { (first(), second()) } else { rayon::join(first, second) }
    }
}

fn get_min_batch_size(module: &ModuleIndex) -> usize {
    if is_small(module) { module.defined().len().max(1) } else { 1 }
}

fn is_small(module: &ModuleIndex) -> bool {
    // The support code is parsed under a lock. A thread that waited for parallel work there could steal a job that needs
    // the same lock, and deadlock.
    module.bytes.len() < MIN_PARALLEL_BYTES || std::ptr::eq(module.bytes, SUPPORT_BYTES)
}
