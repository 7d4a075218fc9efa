//! Validates a module's sections, within the limits of the JS API.
//!
//! Two limits of wasmparser's validator are lower: 100 tables, and a total size of 1,000,000 for the types of all
//! imports and exports. A module that exceeds either is validated in projections that stay below both:
//!
//! ```text
//! every projection   imported functions become defined functions; exports are omitted
//! main projection    no tables; active element segments become passive
//! table projection   a batch of 100 tables, with their active element segments
//! ```
//!
//! Exports are then validated here, and [`Resources`] supplies the omitted items when function bodies are validated.

use super::{FEATURES, ModuleIndex};
use crate::diagnostics::{Error, ModuleErrorKind};
use rustc_hash::FxHashSet;
use std::ops::{Deref, Range};
use std::sync::Arc;
use wasm_encoder::reencode::{self, Reencode, RoundtripReencoder};
use wasm_encoder::{ElementSection, Encode, FunctionSection, ImportSection, TableSection};
use wasmparser::types::{CoreTypeId, Types, TypesRef};
use wasmparser::{BinaryReader, Element, ElementKind, ExportSectionReader, ExternalKind, FuncType, GlobalType};
use wasmparser::{HeapType, ImportSectionReader, MemoryType, Parser, Payload, RefType, SubType, TableType, TypeRef};
use wasmparser::{ValType, ValidPayload, Validator, ValidatorResources, WasmModuleResources};

pub const MAX_IMPORTS: usize = 1_000_000;
pub const MAX_EXPORTS: usize = 1_000_000;
pub const MAX_TABLES: usize = 100_000;
/// The maximum number of tables that wasmparser's validator accepts.
const TABLE_BATCH_SIZE: usize = 100;

/// A module whose sections are valid. Its function bodies are not validated yet.
pub struct ValidatedSections<'a> {
    pub module: ModuleIndex<'a>,
    pub types: Types,
    pub table_types: Arc<[TableType]>,
    /// `None` if the module has no function body.
    pub resources: Option<Resources>,
}

pub fn validate_sections(bytes: &[u8]) -> Result<ValidatedSections<'_>, Error> {
    let mut validation = Validation::new();
    let mut exceeds_validator_limit = false;
    let module = ModuleIndex::read_with(bytes, |payload| {
        Ok(validation.validate_payload(payload).inspect_err(|error| {
            let prefixes = ["tables count exceeds limit", "effective type size exceeds"];
            exceeds_validator_limit = prefixes.iter().any(|prefix| error.message().starts_with(prefix));
        })?)
    });
    if exceeds_validator_limit {
        return validate_projections(ModuleIndex::read(bytes)?);
    }
    let module = module?;
    let table_types = validation.get_table_types();
    Ok(validation.finish(module, table_types, FxHashSet::default()))
}

fn validate_projections(module: ModuleIndex) -> Result<ValidatedSections, Error> {
    let imported_tables = module.imports.iter().filter(|import| matches!(import.ty, TypeRef::Table(_)));
    let imported_table_count = imported_tables.count();
    let table_count = imported_table_count + module.tables.len();
    for (name, count, limit) in [
        ("imports", module.imports.len(), MAX_IMPORTS),
        ("exports", module.exports.len(), MAX_EXPORTS),
        ("tables", table_count, MAX_TABLES),
    ] {
        if count > limit {
            return Err(ModuleErrorKind::InputLimit { items: name, count, limit }.into());
        }
    }

    let mut validation = Validation::new();
    for payload in parse_payloads(module.bytes) {
        match payload? {
            Payload::ImportSection(imports) => validation.validate_imports(imports, 0..0)?,
            Payload::TableSection(_) => {}
            Payload::ExportSection(exports) => validation.validate_exports(exports, table_count)?,
            Payload::ElementSection(_) => {
                for element in &module.elements {
                    validation.validate_element(Element { kind: ElementKind::Passive, ..element.clone() })?;
                }
            }
            payload => validation.validate_payload(&payload)?,
        }
    }

    let mut table_types = Vec::with_capacity(table_count);
    // The last batch is not full, so it also receives the segments whose table index is out of bounds.
    for first_table in (0..=table_count).step_by(TABLE_BATCH_SIZE) {
        let batch_end = Some(first_table + TABLE_BATCH_SIZE).filter(|&end| end <= table_count);
        let batch = first_table..batch_end.unwrap_or(usize::MAX);
        table_types.extend(validate_table_batch(&module, imported_table_count, batch)?);
    }
    let exported_functions = module.exports.iter().filter(|export| export.kind == ExternalKind::Func);
    let exported_functions = exported_functions.map(|export| export.index).collect();
    Ok(validation.finish(module, table_types, exported_functions))
}

/// Validates the tables whose indices are in `batch`, and their active element segments. Returns the tables' types.
///
/// Every projection has the same type section, so canonical type IDs are equal in all of them.
fn validate_table_batch(
    module: &ModuleIndex,
    imported_table_count: usize,
    batch: Range<usize>,
) -> Result<Vec<TableType>, Error> {
    let mut validation = Validation::new();
    for payload in parse_payloads(module.bytes) {
        match payload? {
            Payload::ImportSection(imports) => validation.validate_imports(imports, batch.clone())?,
            Payload::TableSection(tables) => {
                let [start, end] = [batch.start, batch.end]
                    .map(|index| index.saturating_sub(imported_table_count).min(module.tables.len()));
                let (mut section, offset) = (TableSection::new(), tables.range().start);
                for table in &module.tables[start..end] {
                    RoundtripReencoder.parse_table(&mut section, table.clone()).map_err(locate_error(offset))?;
                }
                validation.validator.table_section(&read_section(&encode_section(section), offset)?)?;
            }
            payload @ (Payload::Version { .. }
            | Payload::TypeSection(_)
            | Payload::FunctionSection(_)
            | Payload::GlobalSection(_)) => validation.validate_payload(&payload)?,
            Payload::CodeSectionStart { .. } => break,
            _ => {}
        }
    }
    for element in &module.elements {
        let ElementKind::Active { table_index, offset_expr } = &element.kind else { continue };
        let table_index = table_index.unwrap_or(0) as usize;
        if !batch.contains(&table_index) {
            continue;
        }
        if table_index >= imported_table_count + module.tables.len() {
            let reason = format!("unknown table {table_index}: table index out of bounds");
            return Err(ModuleErrorKind::InvalidSection(reason).at_offset(element.range.start));
        }
        let table_index = Some((table_index - batch.start) as u32);
        let kind = ElementKind::Active { table_index, offset_expr: offset_expr.clone() };
        validation.validate_element(Element { kind, ..element.clone() })?;
    }
    Ok(validation.get_table_types())
}

fn parse_payloads(bytes: &[u8]) -> impl Iterator<Item = wasmparser::Result<Payload<'_>>> {
    let mut parser = Parser::new(0);
    parser.set_features(FEATURES);
    parser.parse_all(bytes)
}

fn encode_section(section: impl Encode) -> Vec<u8> {
    let mut bytes = Vec::new();
    section.encode(&mut bytes);
    bytes
}

/// Reads the output of [`encode_section`]. Its errors are reported near `offset` in the input.
fn read_section<T>(bytes: &[u8], offset: usize) -> wasmparser::Result<wasmparser::SectionLimited<'_, T>> {
    let contents = BinaryReader::new(bytes, 0).read_reader()?.range();
    wasmparser::SectionLimited::new(BinaryReader::new_features(&bytes[contents], offset - 1, FEATURES))
}

fn locate_error(offset: usize) -> impl Fn(reencode::Error) -> Error {
    move |error| ModuleErrorKind::InvalidSection(error.to_string()).at_offset(offset)
}

/// A validator, and the results that it has produced.
struct Validation {
    validator: Validator,
    resources: Option<ValidatorResources>,
    types: Option<Types>,
}

impl Validation {
    fn new() -> Validation {
        Validation { validator: Validator::new_with_features(FEATURES), resources: None, types: None }
    }

    fn validate_payload(&mut self, payload: &Payload) -> wasmparser::Result<()> {
        match self.validator.payload(payload)? {
            ValidPayload::Func(function, _) => self.resources = Some(function.resources),
            ValidPayload::End(types) => self.types = Some(types),
            _ => {}
        }
        Ok(())
    }

    /// Omits the imported tables whose indices are not in `tables`.
    fn validate_imports(&mut self, imports: ImportSectionReader, tables: Range<usize>) -> Result<(), Error> {
        let mut table_indices = 0..;
        for import in imports.into_imports_with_offsets() {
            let (offset, import) = import?;
            match import.ty {
                TypeRef::Func(type_index) => {
                    let bytes = encode_section(&*FunctionSection::new().function(type_index));
                    self.validator.function_section(&read_section(&bytes, offset)?)?;
                }
                TypeRef::Table(_) if table_indices.next().is_some_and(|index| !tables.contains(&index)) => {}
                entity_type => {
                    let entity_type = RoundtripReencoder.entity_type(entity_type).map_err(locate_error(offset))?;
                    let bytes = encode_section(&*ImportSection::new().import("", "", entity_type));
                    self.validator.import_section(&read_section(&bytes, offset)?)?;
                }
            }
        }
        Ok(())
    }

    fn validate_exports(&self, exports: ExportSectionReader, table_count: usize) -> Result<(), Error> {
        let (types, mut names) = (self.get_types(), FxHashSet::default());
        for export in exports.into_iter_with_offsets() {
            let (offset, export) = export?;
            let item_count = match export.kind {
                ExternalKind::Func => types.function_count(),
                ExternalKind::Table => table_count as u32,
                ExternalKind::Memory => types.memory_count(),
                ExternalKind::Global => types.global_count(),
                ExternalKind::Tag => types.tag_count(),
                ExternalKind::FuncExact => 0,
            };
            let reason = if export.index >= item_count {
                format!(
                    "index {} of export `{}` is out of bounds",
                    export.index,
                    format::text::escape_name(export.name)
                )
            } else if !names.insert(export.name) {
                format!("duplicate export name `{}`", format::text::escape_name(export.name))
            } else {
                continue;
            };
            return Err(ModuleErrorKind::InvalidSection(reason).at_offset(offset));
        }
        Ok(())
    }

    fn validate_element(&mut self, element: Element) -> Result<(), Error> {
        let (mut section, offset) = (ElementSection::new(), element.range.start);
        RoundtripReencoder.parse_element(&mut section, element).map_err(locate_error(offset))?;
        Ok(self.validator.element_section(&read_section(&encode_section(section), offset)?)?)
    }

    fn get_types(&self) -> TypesRef<'_> {
        self.types.as_ref().map(Types::as_ref).or(self.validator.types(0)).expect("the header was validated")
    }

    fn get_table_types(&self) -> Vec<TableType> {
        let types = self.get_types();
        (0..types.table_count()).map(|index| types.table_at(index)).collect()
    }

    fn finish(
        self,
        module: ModuleIndex,
        table_types: Vec<TableType>,
        exported_functions: FxHashSet<u32>,
    ) -> ValidatedSections {
        let table_types: Arc<[TableType]> = table_types.into();
        let resources =
            self.resources.map(|module| Resources { module, table_types: table_types.clone(), exported_functions });
        ValidatedSections { module, types: self.types.expect("a whole module ends"), table_types, resources }
    }
}

/// The types of a module's items. The table methods shadow those of `TypesRef`, which a projection leaves empty.
#[derive(Clone, Copy)]
pub struct ModuleTypes<'t> {
    pub(super) types: TypesRef<'t>,
    pub(super) table_types: &'t [TableType],
}

impl ModuleTypes<'_> {
    pub fn table_count(&self) -> u32 {
        self.table_types.len() as u32
    }

    pub fn table_at(&self, index: u32) -> TableType {
        self.table_types[index as usize]
    }
}

impl<'t> Deref for ModuleTypes<'t> {
    type Target = TypesRef<'t>;

    fn deref(&self) -> &TypesRef<'t> {
        &self.types
    }
}

/// What function bodies are validated against.
pub struct Resources {
    module: ValidatorResources,
    table_types: Arc<[TableType]>,
    /// The functions of the exports that `module` omits. An export permits `ref.func`.
    exported_functions: FxHashSet<u32>,
}

macro_rules! delegate_to_module {
    ($(fn $name:ident($($parameter:ident: $ty:ty),*) -> $result:ty;)*) => {$(
        #[inline]
        fn $name(&self $(, $parameter: $ty)*) -> $result {
            self.module.$name($($parameter),*)
        }
    )*};
}

impl WasmModuleResources for Resources {
    fn table_at(&self, index: u32) -> Option<TableType> {
        self.table_types.get(index as usize).copied()
    }

    fn is_function_referenced(&self, index: u32) -> bool {
        self.module.is_function_referenced(index) || self.exported_functions.contains(&index)
    }

    delegate_to_module! {
        fn memory_at(index: u32) -> Option<MemoryType>;
        fn tag_at(index: u32) -> Option<&FuncType>;
        fn global_at(index: u32) -> Option<GlobalType>;
        fn sub_type_at(index: u32) -> Option<&SubType>;
        fn sub_type_at_id(id: CoreTypeId) -> &SubType;
        fn type_id_of_function(index: u32) -> Option<CoreTypeId>;
        fn type_index_of_function(index: u32) -> Option<u32>;
        fn element_type_at(index: u32) -> Option<RefType>;
        fn is_subtype(subtype: ValType, supertype: ValType) -> bool;
        fn is_shared(reference: RefType) -> bool;
        fn check_heap_type(heap_type: &mut HeapType, offset: usize) -> wasmparser::Result<()>;
        fn top_type(heap_type: &HeapType) -> HeapType;
        fn element_count() -> u32;
        fn data_count() -> Option<u32>;
        fn has_function_exact_type(index: u32) -> bool;
    }
}
