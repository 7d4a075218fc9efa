//! Validates a component, except for the function bodies of its modules, and indexes its sections.
//!
//! Every range is a range of the outermost file, at any depth of nesting.

use crate::module::FEATURES;
use crate::{BinaryError, Error};
use std::ops::Range;
use wasm_encoder::reencode::{self, Reencode, ReencodeComponent};
use wasmparser::types::TypesRef;
use wasmparser::{CanonicalOption, FuncType, Parser, Payload, Validator, WasmFeatures};

/// Reading and rewriting a component recurse on its nesting.
pub(crate) const MAX_NESTING_DEPTH: u32 = 100;

/// Whether the binary `wasm` is a component, and not a core module.
pub fn is_component(wasm: &[u8]) -> bool {
    Parser::is_component(wasm)
}

/// The index spaces of a component that weaving adds to or inspects.
#[derive(Clone, Copy)]
#[allow(missing_docs, reason = "each variant is the component model's sort of that name")]
pub enum IndexSpace {
    Module,
    CoreInstance,
    CoreFunc,
    Type,
    Func,
    Instance,
    Component,
}

/// The number of items in each [`IndexSpace`].
#[derive(Clone, Copy, Default)]
pub struct ItemCounts([u32; 7]);

impl ItemCounts {
    fn from_types(types: TypesRef) -> ItemCounts {
        ItemCounts([
            types.module_count(),
            types.core_instance_count(),
            types.function_count(),
            types.component_type_count(),
            types.component_function_count(),
            types.component_instance_count(),
            types.component_count(),
        ])
    }

    /// The number of items in `space`.
    pub fn get(&self, space: IndexSpace) -> u32 {
        self.0[space as usize]
    }

    /// Adds an item to `space`, and returns its index.
    pub fn add(&mut self, space: IndexSpace) -> u32 {
        self.0[space as usize] += 1;
        self.0[space as usize] - 1
    }

    /// The sum of both counts in each index space.
    pub fn plus(self, other: ItemCounts) -> ItemCounts {
        ItemCounts(std::array::from_fn(|space| self.0[space] + other.0[space]))
    }
}

/// One section of a component.
pub struct Section<'a> {
    /// Its section ID.
    pub id: u8,
    /// The bytes that follow its size.
    pub contents: Range<usize>,
    /// How many items the sections before it define.
    pub counts_before: ItemCounts,
    /// The component that it contains, if it is a component section.
    pub nested: Option<ComponentIndex<'a>>,
    /// The index and type of each core function that it uses as a `realloc` or a `post-return`, which may call no import.
    pub guarded_functions: Vec<(u32, FuncType)>,
}

/// The sections of a component, and of the components inside it.
pub struct ComponentIndex<'a> {
    /// The outermost file.
    pub file: &'a [u8],
    /// In file order.
    pub sections: Vec<Section<'a>>,
    /// How many items it defines.
    pub counts: ItemCounts,
    exports: Vec<&'a str>,
    custom: Vec<(&'a str, &'a [u8])>,
}

impl<'a> ComponentIndex<'a> {
    /// Validates and indexes the component `file`.
    pub fn read(file: &'a [u8]) -> Result<ComponentIndex<'a>, Error> {
        let (mut parser, features) = (Parser::new(0), FEATURES | WasmFeatures::all());
        parser.set_features(features);
        ComponentIndex::read_nested(file, &mut parser.parse_all(file), &mut Validator::new_with_features(features), 0)
    }

    fn read_nested(
        file: &'a [u8],
        payloads: &mut dyn Iterator<Item = wasmparser::Result<Payload<'a>>>,
        validator: &mut Validator,
        depth: u32,
    ) -> Result<ComponentIndex<'a>, Error> {
        if depth > MAX_NESTING_DEPTH {
            return Err(Error::NestingTooDeep);
        }
        let counts = ItemCounts::default();
        let mut component =
            ComponentIndex { file, sections: Vec::new(), counts, exports: Vec::new(), custom: Vec::new() };
        while let Some(payload) = payloads.next().transpose()? {
            let is_first = matches!(payload, Payload::Version { .. });
            let counts_before =
                validator.types(0).filter(|_| !is_first).map(ItemCounts::from_types).unwrap_or_default();
            validator.payload(&payload)?;
            if let Payload::End(_) = payload {
                component.counts = counts_before;
                break;
            }
            let Some((id, contents)) = payload.as_section() else { continue };
            if contents.end > file.len() {
                let actual_bytes = file.len().saturating_sub(contents.start);
                let reason = BinaryError::TruncatedComponent { expected_bytes: contents.len(), actual_bytes };
                return Err(Error::InvalidBinary { offset: contents.start, reason });
            }
            let mut section = Section { id, contents, counts_before, nested: None, guarded_functions: Vec::new() };
            match payload {
                Payload::ModuleSection { .. } => {
                    while let Some(inner) = payloads.next().transpose()? {
                        validator.payload(&inner)?;
                        if let Payload::End(_) = inner {
                            break;
                        }
                    }
                }
                Payload::ComponentSection { .. } => {
                    section.nested = Some(ComponentIndex::read_nested(file, payloads, validator, depth + 1)?)
                }
                Payload::ComponentCanonicalSection(functions) => {
                    let mut collector = GuardedFunctionCollector(Vec::new());
                    _ = collector.parse_component_canonical_section(&mut Default::default(), functions);
                    collector.0.retain(|&index| index < counts_before.get(IndexSpace::CoreFunc));
                    let types = validator.types(0).expect("a component is open");
                    let add_type = |index| (index, types[types.core_function_at(index)].unwrap_func().clone());
                    section.guarded_functions = collector.0.into_iter().map(add_type).collect();
                }
                Payload::ComponentExportSection(exports) => {
                    component.exports.extend(exports.into_iter().flatten().map(|export| export.name.name))
                }
                Payload::CustomSection(custom) => component.custom.push((custom.name(), custom.data())),
                _ => {}
            }
            component.sections.push(section);
        }
        Ok(component)
    }

    /// The ranges of its core modules and of those of the components inside it, in file order.
    pub fn modules(&self) -> Vec<Range<usize>> {
        let list_modules = |section: &Section| match &section.nested {
            Some(nested) => nested.modules(),
            None => Vec::from_iter(section.is_module().then(|| section.contents.clone())),
        };
        self.sections.iter().flat_map(list_modules).collect()
    }

    /// The contents of the first custom section called `name`.
    pub fn custom(&self, name: &str) -> Option<&'a [u8]> {
        self.custom.iter().find(|(section_name, _)| *section_name == name).map(|&(_, contents)| contents)
    }

    /// Whether it exports `wasi:cli/run`.
    pub fn is_command(&self) -> bool {
        self.exports.iter().any(|name| name.starts_with("wasi:cli/run@0.2."))
    }
}

impl Section<'_> {
    /// Whether it contains a core module.
    pub fn is_module(&self) -> bool {
        self.id == wasm_encoder::ComponentSectionId::CoreModule as u8
    }
}

/// Collects the functions in `realloc` and `post-return` options, on any canonical built-in.
struct GuardedFunctionCollector(Vec<u32>);

impl Reencode for GuardedFunctionCollector {
    type Error = std::convert::Infallible;
}

impl ReencodeComponent for GuardedFunctionCollector {
    fn canonical_option(&mut self, option: CanonicalOption) -> Result<wasm_encoder::CanonicalOption, reencode::Error> {
        if let CanonicalOption::Realloc(function) | CanonicalOption::PostReturn(function) = option {
            self.0.push(function);
        }
        reencode::component_utils::canonical_option(self, option)
    }
}
