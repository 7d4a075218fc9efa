//! Links the woven module to its companions, and encodes those.
//!
//! A companion is its library with every index unchanged, so bodies are copied as bytes. Each import becomes a trampoline,
//! and each function that the woven module cannot reach becomes `unreachable`.

use super::encoding::{Chunks, concatenate_vectors, encode_chunk, encode_contents, frame_section};
use super::linker::Linker;
use super::sections::{EMPTY_VECTOR, create_private_memory_type};
use crate::codegen::SyntheticFunction;
use crate::codegen::synthetic::companion::{self as generated, CallbackBinding};
use crate::diagnostics::{Error, ModuleErrorKind};
use crate::ir::LibraryId;
use crate::layout::{Companion, CompanionFunction};
use crate::program::{FuncIdx, Library, OutputFuncIdx};
use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use wasm_encoder::{CodeSection, ConstExpr, DataSection, ExportKind, ExportSection, FunctionSection, Instruction};
use wasm_encoder::{MemorySection, Module, NameMap, NameSection, RefType, Section, SectionId};
use wasm_encoder::{TableSection, TableType, TypeSection};

#[derive(Default)]
pub struct LinkedCompanions {
    /// By library, the functions that the woven module may reach. The library `None` is the support code.
    reachable: BTreeMap<Option<LibraryId>, BTreeSet<FuncIdx>>,
    pub bindings: Vec<CallbackBinding>,
    /// The linked index of the first counter slot of each node cache.
    pub node_caches: Vec<u32>,
    /// The name and the bytes of each companion.
    pub modules: Vec<(String, Vec<u8>)>,
}

impl<'l> Linker<'l> {
    /// Returns the import for `function` if that is in a companion, and requests the callbacks that it may reach.
    pub fn request_companion_function(&mut self, id: Option<LibraryId>, function: FuncIdx) -> Option<OutputFuncIdx> {
        let (companion, library) = (self.cx.imports.find_companion(id)?, self.get_library(id));
        // A library may export one of its imports, which then needs no companion.
        let is_defined = library.program.import_of(function).is_none();
        let index = companion.find_import(CompanionFunction::Library(function)).filter(|_| is_defined)?;
        let bind = companion.find_import(CompanionFunction::Bind).expect("every companion exports `bind`");
        for reached in library.extend_reachable(self.companions.reachable.entry(id).or_default(), function) {
            let callback = match library.program.import_of(reached).map(|import| (import.module, import.name)) {
                None => continue,
                Some(("host", _) | (_, "stderr_descriptor")) => {
                    self.request_synthetic(SyntheticFunction::Callback(reached))
                }
                Some(_) => self.request_library_function(id, reached),
            };
            self.companions.bindings.push(CallbackBinding { bind, import: reached, callback });
        }
        Some(index)
    }

    /// Records a node cache, whose lookups need the support code's stack tree.
    pub fn add_node_cache(&mut self, first_slot: u32) {
        self.companions.node_caches.push(first_slot);
        if self.companions.node_caches.len() == 1 {
            self.request_companion_function(None, Library::find_support_export("stack_enter"));
        }
    }

    pub fn link_callback(&mut self, import: FuncIdx) -> Result<(), Error> {
        let instruction = match Library::get_support().program.import_of(import).map(|import| import.module) {
            Some("host") => Instruction::Call(self.request_library_function(None, import).0),
            _ => self.create_stderr_read(),
        };
        self.link_generated(|out, _| generated::define_callback(out, import, instruction))
    }

    /// Encodes the companions, after all else is linked. Returns the start function that replaces `start`.
    pub fn link_companions(&mut self, start: Option<OutputFuncIdx>) -> Result<Option<OutputFuncIdx>, Error> {
        for companion in &self.cx.imports.companions {
            let module = encode_companion(self, companion)?;
            self.companions.modules.push((companion.name.clone(), module));
        }
        if self.companions.bindings.is_empty() {
            return Ok(start);
        }
        self.link_generated(|out, linker| generated::define_binding_start(out, &linker.companions.bindings, start))?;
        Ok(Some(self.synthetic_indices[&SyntheticFunction::BindCallbacks]))
    }
}

/// The items that a companion has in addition to, or instead of, those of its library.
#[derive(Default)]
struct CompanionSections {
    added_types: TypeSection,
    functions: FunctionSection,
    exports: ExportSection,
    code: CodeSection,
    names: NameMap,
}

impl CompanionSections {
    fn add_library_functions(
        &mut self,
        library: &Library,
        reachable: &BTreeSet<FuncIdx>,
        prefix: &str,
    ) -> Result<(), Error> {
        let program = &library.program;
        for function in (0..program.function_count()).map(FuncIdx) {
            self.functions.function(program.type_of(function));
            if !reachable.contains(&function) {
                self.code.function(&generated::create_trapping_body());
                continue;
            }
            self.names.append(function.0, &format!("weave:{prefix} {}", program.names().function(function)));
            if program.import_of(function).is_some() {
                self.code.function(&generated::create_trampoline(library, function));
            } else if program.summary(function).references.is_empty() {
                self.code.raw(&program.bytes[program.body(function)]);
            } else {
                return Err(ModuleErrorKind::LibraryUsesSegments.into());
            }
        }
        Ok(())
    }

    fn add_exports(&mut self, linker: &Linker, companion: &Companion) {
        let library = linker.get_library(companion.library);
        for import in &companion.imports {
            let mut index = self.functions.len();
            if let Some(body) = generated::create_companion_body(linker.cx.layout, library, import.function) {
                self.functions.function(library.program.types().core_type_count_in_module() + self.added_types.len());
                self.added_types.ty().function(import.signature.params.clone(), import.signature.results.clone());
                self.code.function(&body);
                self.names.append(index, &format!("weave:{}", import.name));
            } else if let CompanionFunction::Library(function) = import.function {
                index = function.0;
            }
            self.exports.export(&import.name, ExportKind::Func, index);
        }
    }
}

fn encode_companion(linker: &Linker, companion: &Companion) -> Result<Vec<u8>, Error> {
    let (library, no_functions) = (linker.get_library(companion.library), BTreeSet::new());
    let reachable = linker.companions.reachable.get(&companion.library).unwrap_or(&no_functions);
    let mut sections = CompanionSections::default();
    sections.add_library_functions(library, reachable, linker.get_library_name(companion.library))?;
    sections.add_exports(linker, companion);

    let program = &library.program;
    let find_original = |id| program.section(id).map(|section| Cow::Borrowed(&program.bytes[section.contents.clone()]));
    let copy_section = |id| (id, find_original(id).map(|contents| vec![contents]));
    let extend_section =
        |id, added| (id, Some(concatenate_vectors(find_original(id).unwrap_or(EMPTY_VECTOR.into()), added)));
    let replace_section = |id, contents| (id, Some(vec![contents]));
    let (memory, data) = match companion.library {
        Some(_) => (copy_section(SectionId::Memory), copy_section(SectionId::Data)),
        None => (
            replace_section(SectionId::Memory, encode_contents(build_private_memory(linker))),
            replace_section(SectionId::Data, encode_contents(build_private_data(linker, !reachable.is_empty()))),
        ),
    };
    // There is no start section: the woven module calls a library's initialisers, after it has bound the callbacks.
    let contents: [(SectionId, Option<Chunks>); 10] = [
        extend_section(SectionId::Type, encode_contents(sections.added_types)),
        replace_section(SectionId::Function, encode_contents(sections.functions)),
        extend_section(SectionId::Table, encode_contents(build_callback_table(library))),
        memory,
        copy_section(SectionId::Global),
        replace_section(SectionId::Export, encode_contents(sections.exports)),
        copy_section(SectionId::Element),
        (SectionId::DataCount, companion.library.map(|_| vec![encode_chunk(program.data_count)])),
        replace_section(SectionId::Code, encode_contents(sections.code)),
        data,
    ];
    let framed = contents.into_iter().filter_map(|(id, chunks)| Some(frame_section(id as u8, None, chunks?).concat()));
    let mut module = [Module::HEADER.to_vec()].into_iter().chain(framed).collect::<Vec<_>>().concat();
    // Hosts recognise a companion's frames in a stack trace by the module name, so `strip` keeps that.
    let mut names = NameSection::new();
    names.module(&companion.name);
    if !linker.cx.aspects.options.strip {
        names.functions(&sections.names);
    }
    names.append_to(&mut module);
    Ok(module)
}

/// A table with a slot for each import of `library`.
fn build_callback_table(library: &Library) -> TableSection {
    let (size, mut tables) = (u64::from(library.program.defined().start), TableSection::new());
    let element_type = RefType::FUNCREF;
    tables.table(TableType { element_type, table64: false, minimum: size, maximum: Some(size), shared: false });
    tables
}

fn build_private_memory(linker: &Linker) -> MemorySection {
    let mut memories = MemorySection::new();
    memories.memory(create_private_memory_type(linker, true));
    memories
}

/// The constants of the weave, and those of the support code if `has_support_code`.
fn build_private_data(linker: &Linker, has_support_code: bool) -> DataSection {
    let support_data = Library::get_support().list_data().filter(|_| has_support_code);
    let mut data = DataSection::new();
    for (address, bytes) in support_data.chain([(linker.get_slots_end(), &linker.data[..])]) {
        data.active(0, &ConstExpr::i32_const(address as i32), bytes.iter().copied());
    }
    data
}
