//! Indexes a core module: its sections, imports, exports, function bodies and names.
//!
//! The index borrows the module's bytes. Building it checks the encoding of the sections, and validates nothing.

mod assemble;
mod demangle;
mod names;
mod symbols;

pub use assemble::{to_binary, unfold_legacy_try};
pub use demangle::demangle;
pub use names::{NameTable, Names};
pub use symbols::Symbols;

use crate::{Error, FuncIdx, FunctionCounts};
use std::ops::Range;
use wasmparser::{
    BinaryReader, Element, Export, ExternalKind, Global, Import, Parser, Payload, Table, TypeRef, WasmFeatures,
};

/// The WebAssembly proposals that a module may use.
pub const FEATURES: WasmFeatures = WasmFeatures::WASM3
    .union(WasmFeatures::LEGACY_EXCEPTIONS)
    .union(WasmFeatures::WIDE_ARITHMETIC)
    .union(WasmFeatures::CUSTOM_PAGE_SIZES);

/// The largest module that engines accept.
pub const MAX_MODULE_BYTES: usize = 1 << 30;
pub(crate) const MAX_SECTIONS: usize = 100_000;
/// The size of the magic number and the version.
const PREAMBLE_BYTES: usize = 8;

/// One section of a module.
pub struct Section<'a> {
    /// Its section ID.
    pub id: u8,
    /// A custom section's name.
    pub name: Option<&'a str>,
    /// All its bytes, including the ID and the size.
    pub whole: Range<usize>,
    /// The bytes that follow the size, or the name if there is one.
    pub contents: Range<usize>,
}

/// The offsets of one function body in the module.
struct BodyOffsets {
    start: u32,
    first_instruction: u32,
    end: u32,
}

/// The index of a core module.
#[derive(Default)]
pub struct ModuleIndex<'a> {
    /// The whole module.
    pub bytes: &'a [u8],
    /// In file order.
    pub sections: Vec<Section<'a>>,
    /// The imports of every kind.
    pub imports: Vec<Import<'a>>,
    /// The index in `imports` of each imported function.
    pub imported_functions: Vec<usize>,
    /// The index in `imports` of each imported global.
    pub imported_globals: Vec<usize>,
    /// The exports of every kind.
    pub exports: Vec<Export<'a>>,
    /// The tables that the module defines.
    pub tables: Vec<Table<'a>>,
    /// The globals that the module defines.
    pub globals: Vec<Global<'a>>,
    /// The element segments.
    pub elements: Vec<Element<'a>>,
    /// The number of data segments.
    pub data_count: u32,
    /// The start function.
    pub start: Option<FuncIdx>,
    function_types: Vec<u32>,
    bodies: Vec<BodyOffsets>,
    names: Names<'a>,
}

impl<'a> ModuleIndex<'a> {
    /// Indexes the module `bytes`.
    pub fn read(bytes: &'a [u8]) -> Result<ModuleIndex<'a>, Error> {
        ModuleIndex::read_with(bytes, |_| Ok(()))
    }

    /// Like [`ModuleIndex::read`], but first passes each payload to `inspect`, which may reject it.
    pub fn read_with(
        bytes: &'a [u8],
        mut inspect: impl FnMut(&Payload<'a>) -> Result<(), Error>,
    ) -> Result<ModuleIndex<'a>, Error> {
        if bytes.len() > MAX_MODULE_BYTES {
            return Err(Error::ModuleTooLarge { byte_count: bytes.len() });
        }
        if Parser::is_component(bytes) {
            return Err(Error::UnexpectedComponent);
        }
        let mut index = ModuleIndex { bytes, ..ModuleIndex::default() };
        let mut parser = Parser::new(0);
        parser.set_features(FEATURES);
        for payload in parser.parse_all(bytes) {
            let payload = payload?;
            inspect(&payload)?;
            index.add_payload(payload)?;
            if index.sections.len() > MAX_SECTIONS {
                return Err(Error::TooManySections);
            }
        }
        index.names = Names::read(&index);
        Ok(index)
    }

    fn add_payload(&mut self, payload: Payload<'a>) -> wasmparser::Result<()> {
        if let Some((id, contents)) = payload.as_section() {
            let whole = self.sections.last().map_or(PREAMBLE_BYTES, |last| last.whole.end)..contents.end;
            self.sections.push(match &payload {
                Payload::CustomSection(custom) => {
                    Section { id, name: Some(custom.name()), contents: custom.data_offset()..whole.end, whole }
                }
                _ => Section { id, name: None, whole, contents },
            });
        }
        match payload {
            Payload::ImportSection(imports) => {
                for import in imports.into_imports() {
                    let import = import?;
                    match import.ty {
                        TypeRef::Func(ty) => {
                            self.imported_functions.push(self.imports.len());
                            self.function_types.push(ty);
                        }
                        TypeRef::Global(_) => self.imported_globals.push(self.imports.len()),
                        _ => {}
                    }
                    self.imports.push(import);
                }
            }
            Payload::FunctionSection(types) => {
                self.function_types.extend(types.into_iter().collect::<Result<Vec<_>, _>>()?)
            }
            Payload::ExportSection(items) => self.exports = items.into_iter().collect::<Result<_, _>>()?,
            Payload::TableSection(items) => self.tables = items.into_iter().collect::<Result<_, _>>()?,
            Payload::GlobalSection(items) => self.globals = items.into_iter().collect::<Result<_, _>>()?,
            Payload::ElementSection(items) => self.elements = items.into_iter().collect::<Result<_, _>>()?,
            Payload::DataSection(items) => self.data_count = items.count(),
            Payload::StartSection { func, .. } => self.start = Some(FuncIdx(func)),
            Payload::CodeSectionEntry(body) => {
                let first_instruction = body.get_binary_reader_for_operators()?.original_position() as u32;
                let Range { start, end } = body.range();
                self.bodies.push(BodyOffsets { start: start as u32, first_instruction, end: end as u32 });
            }
            _ => {}
        }
        Ok(())
    }

    /// A reader of `range` that reports offsets in the module.
    pub fn reader(&self, range: Range<usize>) -> BinaryReader<'a> {
        create_reader(self.bytes, range)
    }

    /// The first section with the ID `id`.
    pub fn section(&self, id: wasm_encoder::SectionId) -> Option<&Section<'a>> {
        self.sections.iter().find(|section| section.id == id as u8)
    }

    /// The first custom section called `name`.
    pub fn custom(&self, name: &str) -> Option<&Section<'a>> {
        self.sections.iter().find(|section| section.name == Some(name))
    }

    /// Whether it is an object file, which has not been linked.
    ///
    /// A module linked with `--emit-relocs` has a `linking` section too. Unlike it, a compiler's output imports
    /// `__linear_memory`, and the output of `wasm-ld --relocatable` has no entry point.
    pub fn is_object_file(&self) -> bool {
        let imports_linear_memory = self.imports.iter().any(|import| import.name == "__linear_memory");
        let has_entry_point = !self.exports.is_empty() || self.start.is_some();
        self.custom("linking").is_some() && (imports_linear_memory || !has_entry_point)
    }

    /// Overrides the name section's function names with `symbols`, which must describe this module.
    pub fn apply_symbols(&mut self, symbols: &'a Symbols) -> Result<(), Error> {
        let counts = FunctionCounts { imported: self.defined().start, total: self.function_count() };
        self.names.functions.override_names(symbols.get_names_for(counts)?, counts.total as usize);
        Ok(())
    }

    /// Makes the import `function` also match `module.name`, which it had before a tool minified its name.
    pub fn set_original_import(&mut self, function: FuncIdx, module: &'a str, name: &'a str) {
        self.names.functions.set_original_import(function.0, module, name);
    }

    /// The names of its functions and globals.
    pub fn names(&self) -> &Names<'a> {
        &self.names
    }

    /// The number of functions, including imports.
    pub fn function_count(&self) -> u32 {
        self.function_types.len() as u32
    }

    /// The indices of the functions that have bodies.
    pub fn defined(&self) -> Range<u32> {
        self.imported_functions.len() as u32..self.function_count()
    }

    /// The import of `function`, if it is imported.
    pub fn import_of(&self, function: FuncIdx) -> Option<&Import<'a>> {
        self.imported_functions.get(function.index()).map(|&index| &self.imports[index])
    }

    /// The index of the item of `kind` that is exported as `name`.
    pub fn export(&self, name: &str, kind: ExternalKind) -> Option<u32> {
        self.exports.iter().find(|export| export.name == name && export.kind == kind).map(|export| export.index)
    }

    /// The type index of `function`.
    pub fn type_of(&self, function: FuncIdx) -> u32 {
        self.function_types[function.index()]
    }

    fn get_body_offsets(&self, function: FuncIdx) -> &BodyOffsets {
        &self.bodies[function.index() - self.imported_functions.len()]
    }

    /// The range of the local declarations and instructions of `function`, which must have a body.
    pub fn body(&self, function: FuncIdx) -> Range<usize> {
        let body = self.get_body_offsets(function);
        body.start as usize..body.end as usize
    }

    /// The function whose body, or the size that precedes it, contains `offset`. `offset` must be in the code section.
    pub fn function_at(&self, offset: u32) -> Option<FuncIdx> {
        let body_index = self.bodies.partition_point(|body| body.end <= offset);
        (body_index < self.bodies.len()).then(|| FuncIdx((self.imported_functions.len() + body_index) as u32))
    }

    /// The range of the instructions of `function`, which must have a body.
    pub fn code(&self, function: FuncIdx) -> Range<usize> {
        let body = self.get_body_offsets(function);
        body.first_instruction as usize..body.end as usize
    }
}

/// Creates a reader of `bytes[range]` that accepts [`FEATURES`] and reports offsets in `bytes`.
pub fn create_reader(bytes: &[u8], range: Range<usize>) -> BinaryReader<'_> {
    BinaryReader::new_features(&bytes[range.clone()], range.start, FEATURES)
}
