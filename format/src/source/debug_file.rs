//! Debug information in a separate file: a source map, or a copy of the module that has its DWARF.
//!
//! A [`DebugFile`] exists only if it has been checked against the code of the module.

use super::source_map::SourceMap;
use crate::module::{ModuleIndex, Section};
use crate::{Error, FuncIdx};
use rayon::prelude::*;
use std::sync::Arc;
use wasm_encoder::SectionId;
use wasmparser::{Chunk, Parser, Payload};

/// The custom section that has the URL of a source map.
pub const SOURCE_MAP_URL: &str = "sourceMappingURL";
/// The custom section that has the URL of a module with DWARF.
pub const DWARF_URL: &str = "external_debug_info";

/// A source map, or a module with DWARF, that describes the module being woven.
#[derive(Clone, Debug)]
pub struct DebugFile {
    pub(super) contents: DebugContents,
    /// The file name by which the woven module refers to the rewritten copy in its report.
    pub output_name: String,
}

/// The contents of a [`DebugFile`].
#[derive(Clone, Debug)]
pub enum DebugContents {
    /// A parsed source map.
    SourceMap(Arc<SourceMap>),
    /// The bytes of a module that has DWARF sections.
    Dwarf(Arc<[u8]>),
}

impl DebugFile {
    /// Finds the URLs of debug files in the custom sections of the module `wasm`.
    pub fn find_urls(wasm: &[u8]) -> Vec<String> {
        let (mut parser, mut rest, mut urls) = (Parser::new(0), wasm, Vec::new());
        while let (true, Ok(Chunk::Parsed { consumed, payload })) =
            (Parser::is_core_wasm(wasm), parser.parse(rest, true))
        {
            rest = &rest[consumed..];
            match payload {
                Payload::CustomSection(section) if [SOURCE_MAP_URL, DWARF_URL].contains(&section.name()) => {
                    urls.extend(read_url(section.data()).map(String::from))
                }
                // Parsing each body would touch every page of a large module.
                Payload::CodeSectionStart { size, .. } => {
                    parser.skip_section();
                    rest = rest.get(size as usize..).unwrap_or_default();
                }
                Payload::End(_) => break,
                _ => {}
            }
        }
        urls
    }

    /// Reads `bytes` as a file of either kind, and checks that it describes the module `wasm`.
    pub fn read(bytes: &[u8], wasm: &[u8]) -> Result<DebugFile, Error> {
        let module = ModuleIndex::read(wasm)?;
        let code = module.section(SectionId::Code).map_or(0..0, |code| code.contents.clone());
        let (contents, is_match) = if bytes.starts_with(b"\0asm") {
            let debug_module = ModuleIndex::read(bytes)?;
            if debug_module.custom(".debug_line").is_none() {
                return Err(Error::MissingDwarf);
            }
            let has_same_code = |section: &Section| bytes[section.contents.clone()] == wasm[code.clone()];
            (DebugContents::Dwarf(bytes.into()), debug_module.section(SectionId::Code).is_none_or(has_same_code))
        } else {
            let map = SourceMap::read(bytes)?;
            let is_match = matches_module(&map, &module);
            (DebugContents::SourceMap(Arc::new(map)), is_match)
        };
        if !is_match {
            return Err(Error::DebugFileMismatch);
        }
        Ok(DebugFile { contents, output_name: String::new() })
    }

    /// The source map or the module that it contains.
    pub fn contents(&self) -> &DebugContents {
        &self.contents
    }

    /// Whether it is a source map.
    pub fn is_source_map(&self) -> bool {
        matches!(self.contents, DebugContents::SourceMap(_))
    }
}

/// A source map does not identify its module. But about half the offsets of another module's map fall inside instructions.
fn matches_module(map: &SourceMap, module: &ModuleIndex) -> bool {
    let mapped_segments = map.segments.iter().filter(|segment| segment.source.is_some());
    let offsets: Vec<_> = mapped_segments.map(|segment| segment.offset).collect();
    let by_function: Vec<_> =
        offsets.chunk_by(|&left, &right| module.function_at(left) == module.function_at(right)).collect();
    let invalid_count: usize = by_function.into_par_iter().map(|offsets| count_invalid_offsets(module, offsets)).sum();
    // Toolchains leave a few stale segments, so a tenth of the offsets may be invalid.
    10 * invalid_count <= offsets.len()
}

/// Counts those of `offsets` that are inside an instruction or outside any body. All of them map to one function.
fn count_invalid_offsets(module: &ModuleIndex, offsets: &[u32]) -> usize {
    // The size that precedes a body has up to five bytes.
    let is_in_body = |&function: &FuncIdx| offsets[0] as usize + 5 >= module.body(function).start;
    let Some(function) = module.function_at(offsets[0]).filter(is_in_body) else { return offsets.len() };
    let operators = wasmparser::OperatorsReader::new(module.reader(module.code(function))).into_iter_with_offsets();
    let starts: Vec<_> = operators.map_while(Result::ok).map(|(_, offset)| offset as u32).collect();
    let is_invalid =
        |offset: &&u32| starts.first().is_some_and(|first| first < offset) && starts.binary_search(offset).is_err();
    offsets.iter().filter(is_invalid).count()
}

/// Decodes the URL in the contents of a [`SOURCE_MAP_URL`] or [`DWARF_URL`] section.
pub fn read_url(section: &[u8]) -> Option<&str> {
    wasmparser::BinaryReader::new(section, 0).read_string().ok()
}
