//! Links functions of the support code and of the libraries that aspects name. Only those that are used are linked.
//!
//! Each library keeps its own memory and globals. Its table never changes, so each `call_indirect` becomes a switch, and no
//! table is added. In this file, the library `None` is the support code.

use super::linker::{GlobalKey, Linker};
use crate::codegen::synthetic::define_linked_indirect;
use crate::codegen::{CodeBuilder, SyntheticFunction};
use crate::diagnostics::{Error, ModuleErrorKind};
use crate::ir::LibraryId;
use crate::layout::GlobalIdx;
use crate::program::{FuncIdx, Library, OutputFuncIdx, Program, VALIDATED};
use std::sync::Arc;
use wasm_encoder::reencode::{self, Reencode};
use wasm_encoder::{Instruction, ValType};
use wasmparser::Operator;

const STDERR_DESCRIPTOR: u32 = 2;

/// Maps the indices of one library to those of the output.
struct Relocator<'r, 'l> {
    linker: &'r mut Linker<'l>,
    id: Option<LibraryId>,
    library: &'l Program<'l>,
}

impl Reencode for Relocator<'_, '_> {
    type Error = std::convert::Infallible;

    fn function_index(&mut self, function: u32) -> Result<u32, reencode::Error> {
        Ok(self.linker.request_library_function(self.id, FuncIdx(function)).0)
    }

    fn type_index(&mut self, type_index: u32) -> Result<u32, reencode::Error> {
        Ok(self.linker.intern_type(self.library.signature(type_index)))
    }

    fn memory_index(&mut self, _: u32) -> Result<u32, reencode::Error> {
        let cx = self.linker.cx;
        let Some(id) = self.id else {
            (self.linker.uses_memory, self.linker.uses_support_memory) = (true, true);
            return Ok(cx.layout.memory);
        };
        let preceding_count = cx.aspects.libraries[..id].iter().filter(|(_, library)| library.has_memory).count();
        Ok(cx.program.types().memory_count() + preceding_count as u32)
    }

    fn global_index(&mut self, global: u32) -> Result<u32, reencode::Error> {
        let definition = &self.library.globals[global as usize];
        let (ty, initialiser) = (self.global_type(definition.ty)?, self.const_expr(definition.init_expr.clone())?);
        Ok(self.linker.intern_global(GlobalKey::Library(self.id, global), ty, initialiser).0)
    }
}

impl<'l> Relocator<'_, 'l> {
    fn relocate(&mut self, operator: Operator<'l>) -> Result<Instruction<'l>, Error> {
        use Operator::*;
        let is_stderr_descriptor =
            |callee| self.library.import_of(FuncIdx(callee)).is_some_and(|import| import.name == "stderr_descriptor");
        let mut request_switch =
            |type_index| self.linker.request_synthetic(SyntheticFunction::LinkedIndirect(self.id, type_index)).0;
        Ok(match operator {
            CallIndirect { type_index, .. } => Instruction::Call(request_switch(type_index)),
            ReturnCallIndirect { type_index, .. } => Instruction::ReturnCall(request_switch(type_index)),
            Call { function_index } if is_stderr_descriptor(function_index) => self.linker.create_stderr_read(),
            RefFunc { .. }
            | TableGet { .. }
            | TableSet { .. }
            | TableSize { .. }
            | TableGrow { .. }
            | TableFill { .. }
            | TableCopy { .. }
            | TableInit { .. }
            | ElemDrop { .. }
            | DataDrop { .. }
            | MemoryInit { .. } => {
                return Err(ModuleErrorKind::LibraryUsesSegments.into());
            }
            operator => self.instruction(operator).expect(VALIDATED),
        })
    }
}

impl<'l> Linker<'l> {
    pub fn get_library(&self, id: Option<LibraryId>) -> &'l Library<'l> {
        id.map_or(Library::get_support(), |id| &self.cx.libraries.libraries[id])
    }

    pub fn get_library_name(&self, id: Option<LibraryId>) -> &'l str {
        id.map_or("support", |id| &self.cx.aspects.libraries[id].1.ident.name)
    }

    /// The instruction that pushes the descriptor of standard error.
    pub fn create_stderr_read(&mut self) -> Instruction<'static> {
        match self.cx.imports.wrapped.is_empty() {
            true => Instruction::I32Const(STDERR_DESCRIPTOR as i32),
            false => Instruction::GlobalGet(self.get_stderr_global().0),
        }
    }

    /// The global that holds the descriptor of standard error. `weave:reset` does not change it, and it is not in saved state.
    pub fn get_stderr_global(&mut self) -> GlobalIdx {
        self.intern_mutable_global(GlobalKey::StderrDescriptor, ValType::I32, STDERR_DESCRIPTOR.into())
    }

    /// The output index of a library's function, or of what implements its import.
    pub fn request_library_function(&mut self, id: Option<LibraryId>, function: FuncIdx) -> OutputFuncIdx {
        if let Some(import) = self.request_companion_function(id, function) {
            return import;
        }
        let library = &self.get_library(id).program;
        self.request_synthetic(match library.import_of(function).map(|import| (import.module, import.name)) {
            None => SyntheticFunction::Linked(id, function),
            Some(("host", service)) => return self.cx.imports.get_service_index(service),
            Some(("program", name)) => {
                SyntheticFunction::ProgramMemory(name.into(), Arc::clone(library.signature_of(function)))
            }
            Some((_, "heap_start")) => SyntheticFunction::HeapStart,
            Some((_, "state_word")) => SyntheticFunction::State,
            Some((_, "save_path")) => SyntheticFunction::SavePath,
            Some((_, "known_texts")) => SyntheticFunction::KnownTexts,
            Some(_) => SyntheticFunction::OutOfMemory,
        })
    }

    pub fn link_library_function(&mut self, id: Option<LibraryId>, function: FuncIdx) -> Result<(), Error> {
        let library = &self.get_library(id).program;
        let mut code = CodeBuilder::new(0, library.locals(function));
        let mut reader = wasmparser::OperatorsReader::new(library.reader(library.code(function)));
        let mut relocator = Relocator { linker: self, id, library };
        while !reader.is_end_then_eof() {
            code.emit(relocator.relocate(reader.read().expect(VALIDATED))?);
        }
        let name = format!("weave:{} {}", self.get_library_name(id), library.names().function(function));
        self.define_synthetic(
            SyntheticFunction::Linked(id, function),
            name,
            library.signature_of(function),
            code.finish(),
        );
        Ok(())
    }

    pub fn link_library_indirect(&mut self, id: Option<LibraryId>, type_index: u32) -> Result<(), Error> {
        let library = &self.get_library(id).program;
        let signature = library.signature(type_index);
        let slots =
            library.targets().get_slots(0).iter().filter(|&(_, &function)| library.signature_of(function) == signature);
        let slots =
            slots.map(|(&slot, &function)| (slot as u32, self.request_library_function(id, function))).collect();
        self.link_generated(|out, _| {
            define_linked_indirect(out, SyntheticFunction::LinkedIndirect(id, type_index), signature, &slots)
        })
    }
}
