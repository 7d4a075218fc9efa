//! The contents of the output's standard sections: the input's items, renumbered if necessary, and then the added ones.

use super::encoding::{Chunks, concatenate_vectors, encode_chunk, encode_contents};
use super::linker::{Linker, create_mutable_global};
use crate::codegen::{Context, DispatchTable, FunctionCode};
use crate::program::{FuncIdx, Library, VALIDATED};
use std::borrow::Cow;
use std::collections::BTreeSet;
use wasm_encoder::reencode::{self, Reencode, RoundtripReencoder};
use wasm_encoder::{ConstExpr, DataSection, ElementSection, Elements, EntityType, FunctionSection, GlobalSection};
use wasm_encoder::{
    ImportSection, MemorySection, MemoryType, RefType, SectionId, TableSection, TableType, TypeSection, ValType,
};

pub const EMPTY_VECTOR: &[u8] = &[0];

/// `None` if the imports are unchanged.
pub fn build_import_section(linker: &mut Linker) -> Option<ImportSection> {
    let (cx, mut section) = (linker.cx, ImportSection::new());
    let removed: BTreeSet<_> =
        cx.functions.supplied.iter().map(|function| cx.program.imported_functions[function.index()]).collect();
    for (_, import) in cx.program.imports.iter().enumerate().filter(|(index, _)| !removed.contains(index)) {
        section.import(import.module, import.name, RoundtripReencoder.entity_type(import.ty).expect(VALIDATED));
    }
    for import in &cx.imports.added {
        section.import(&import.module, &import.name, EntityType::Function(linker.intern_type(&import.signature)));
    }
    (!cx.functions.is_identity()).then_some(section)
}

pub fn build_code_section<'c>(linker: &'c Linker) -> Chunks<'c> {
    let program = linker.cx.program;
    let mut chunks = vec![encode_chunk(linker.woven.len() + linker.added.len())];
    let split_code =
        |code: &'c FunctionCode| [&code.locals[..], &code.bytes[..], &program.bytes[code.input_suffix.clone()]];
    let bodies = program.defined().zip(&linker.woven).map(|(index, woven)| match &woven.body {
        Some(code) => split_code(code),
        None => [&[][..], &[][..], &program.bytes[program.body(FuncIdx(index))]],
    });
    for parts in bodies.chain(linker.added.iter().map(|added| split_code(&added.code))) {
        chunks.push(encode_chunk(parts.iter().map(|part| part.len()).sum::<usize>()));
        chunks.extend(parts.into_iter().filter(|part| !part.is_empty()).map(Cow::Borrowed));
    }
    chunks
}

/// The sections that have changed, among those that only gain items.
pub fn extend_sections<'c>(linker: &'c Linker) -> Vec<(SectionId, Chunks<'c>)> {
    let (cx, program) = (linker.cx, linker.cx.program);
    let (mut types, mut functions) = (TypeSection::new(), FunctionSection::new());
    for signature in &linker.added_types {
        types.ty().function(signature.params.iter().copied(), signature.results.iter().copied());
    }
    linker.added.iter().for_each(|added| _ = functions.function(added.type_index));
    let ((tables, elements), data) = (build_added_tables(linker), build_added_data(linker));
    let data_count = program.section(SectionId::DataCount).map(|_| vec![encode_chunk(program.data_count + data.len())]);
    let added_items = [
        (SectionId::Type, encode_contents(types)),
        (SectionId::Function, encode_contents(functions)),
        (SectionId::Table, encode_contents(tables)),
        (SectionId::Memory, encode_contents(build_added_memories(linker))),
        (SectionId::Global, encode_contents(build_added_globals(linker))),
        (SectionId::Element, encode_contents(elements)),
        (SectionId::Data, encode_contents(data)),
    ];
    let extend_section = |(id, added): (SectionId, Cow<'c, [u8]>)| {
        let renumbered = cx.renumbers_references().then(|| renumber_section(cx, id)).flatten();
        let is_changed = renumbered.is_some() || added != EMPTY_VECTOR;
        let original = program.section(id).map_or(EMPTY_VECTOR, |section| &program.bytes[section.contents.clone()]);
        is_changed.then(|| (id, concatenate_vectors(renumbered.unwrap_or(original.into()), added)))
    };
    added_items
        .into_iter()
        .filter_map(extend_section)
        .chain(data_count.map(|count| (SectionId::DataCount, count)))
        .collect()
}

fn list_libraries_with_memory<'c>(cx: &'c Context) -> impl Iterator<Item = &'c Library<'c>> {
    let linked =
        cx.libraries.libraries.iter_enumerated().filter(|&(id, _)| cx.imports.find_companion(Some(id)).is_none());
    linked.map(|(_, library)| library).filter(|library| library.program.types().memory_count() > 0)
}

pub fn build_added_data(linker: &Linker) -> DataSection {
    let (cx, mut section) = (linker.cx, DataSection::new());
    let support = linker.uses_support_memory.then(|| (cx.layout.memory, Library::get_support()));
    for (memory, library) in (cx.program.types().memory_count()..).zip(list_libraries_with_memory(cx)).chain(support) {
        for (address, bytes) in library.list_data() {
            section.active(memory, &ConstExpr::i32_const(address as i32), bytes.iter().copied());
        }
    }
    if !linker.data.is_empty() && !cx.layout.has_companion() {
        section.active(
            cx.layout.memory,
            &ConstExpr::i32_const(linker.get_slots_end() as i32),
            linker.data.iter().copied(),
        );
    }
    section
}

fn build_added_memories(linker: &Linker) -> MemorySection {
    let mut section = MemorySection::new();
    list_libraries_with_memory(linker.cx).for_each(|library| _ = section.memory(library.program.memory(0).into()));
    if linker.defines_private_memory() {
        // Only the support code's heap grows.
        section.memory(create_private_memory_type(linker, linker.uses_support_memory));
    }
    section
}

pub fn create_private_memory_type(linker: &Linker, can_grow: bool) -> MemoryType {
    let minimum = u64::from(linker.get_heap_start()).div_ceil(1 << 16).max(1);
    let maximum = (!can_grow).then_some(minimum);
    MemoryType { minimum, maximum, memory64: false, shared: false, page_size_log2: None }
}

fn build_added_globals(linker: &Linker) -> GlobalSection {
    let mut section = GlobalSection::new();
    let slots = (0..linker.count_slot_globals()).map(|_| (ValType::I64, 0));
    let state =
        linker.cx.layout.globals.iter().copied().chain(slots).map(|(ty, value)| create_mutable_global(ty, value));
    state
        .chain(linker.added_globals.iter().cloned())
        .for_each(|(ty, initialiser)| _ = section.global(ty, &initialiser));
    section
}

fn build_added_tables(linker: &Linker) -> (TableSection, ElementSection) {
    let (cx, mut tables, mut elements) = (linker.cx, TableSection::new(), ElementSection::new());
    if let Some(closures) = linker.dispatch_tables.get(&DispatchTable::Closures) {
        let size = 1 + closures.len() as u64;
        tables.table(TableType {
            element_type: RefType::FUNCREF,
            table64: false,
            minimum: size,
            maximum: Some(size),
            shared: false,
        });
        let table_index = Some(cx.program.types().table_count()).filter(|&index| index > 0);
        let functions = Elements::Functions(closures.iter().map(|function| function.0).collect());
        elements.active(table_index, &ConstExpr::i32_const(1), functions);
    }
    // An export that was replaced may have been all that let `ref.func` name the import.
    let undeclared = cx.aspects.instance_calls.iter().filter(|&&import| cx.program.has_ref_func(import));
    let callbacks = linker.companions.bindings.iter().map(|binding| binding.callback.0);
    let undeclared: Vec<_> = undeclared.map(|&import| cx.get_reference_index(import).0).chain(callbacks).collect();
    if !undeclared.is_empty() {
        elements.declared(Elements::Functions(undeclared.into()));
    }
    (tables, elements)
}

struct ReferenceRenumberer<'r>(&'r Context<'r>);

impl Reencode for ReferenceRenumberer<'_> {
    type Error = std::convert::Infallible;

    fn function_index(&mut self, function: u32) -> Result<u32, reencode::Error> {
        Ok(self.0.get_reference_index(FuncIdx(function)).0)
    }
}

/// `None` if the section can hold no function reference, or is empty.
fn renumber_section(cx: &Context, id: SectionId) -> Option<Cow<'static, [u8]>> {
    let mut renumberer = ReferenceRenumberer(cx);
    macro_rules! renumber_items {
        ($items:ident, $section:ident, $parse:ident) => {{
            let mut section = $section::new();
            cx.program.$items.iter().for_each(|item| renumberer.$parse(&mut section, item.clone()).expect(VALIDATED));
            (!section.is_empty()).then(|| encode_contents(section))
        }};
    }
    match id {
        SectionId::Table => renumber_items!(tables, TableSection, parse_table),
        SectionId::Global => renumber_items!(globals, GlobalSection, parse_global),
        SectionId::Element => renumber_items!(elements, ElementSection, parse_element),
        _ => None,
    }
}

/// Tools such as wasm-opt enable only the features that this section lists. `None` if it is absent or unchanged.
pub fn extend_target_features<'c>(linker: &'c Linker) -> Option<Chunks<'c>> {
    let program = linker.cx.program;
    let original = &program.bytes[program.custom("target_features")?.contents.clone()];
    let has_several_memories = linker.cx.layout.memory + u32::from(linker.defines_private_memory()) > 1;
    let names = linker.cx.libraries.features.iter().copied().chain(has_several_memories.then_some("multimemory"));
    let names = names.chain((!linker.companions.modules.is_empty()).then_some("reference-types"));
    let names = names.chain(linker.adds_exception_handling.then_some("exception-handling"));
    let entries = names.map(|name| [&[b'+', name.len() as u8], name.as_bytes()].concat());
    let is_listed = |entry: &[u8]| original.windows(entry.len()).any(|window| window[1..] == entry[1..]);
    let missing: Vec<_> = entries.filter(|entry| !is_listed(entry)).collect();
    let added = [&[missing.len() as u8], &missing.concat()[..]].concat();
    (matches!(original.first(), Some(0..127)) && !missing.is_empty())
        .then(|| concatenate_vectors(original.into(), added.into()))
}
