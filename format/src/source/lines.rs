//! The line table of a module, from its DWARF, or else from a source map or Go's tables.
//!
//! Corrupt debug information is not an error: the table has fewer rows.

use super::DebugFile;
use super::debug_file::DebugContents;
use super::go_lines::read_go_lines;
use super::source_map::{Segment, SourceMap};
use crate::FuncIdx;
use crate::module::ModuleIndex;
use gimli::{EndianSlice, LittleEndian};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::hash_map::Entry;
use wasm_encoder::SectionId;

/// Each component of a source path is truncated to this length, because one directory can be part of a million paths.
pub const MAX_PATH_BYTES: usize = 4096;

/// Reads the DWARF sections of a module.
pub type DwarfReader<'a> = EndianSlice<'a, LittleEndian>;

/// A location in a source file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SourceLocation {
    /// An index into [`LineTable::files`].
    pub file: u32,
    /// Starts at 1. Zero marks code that belongs to no line.
    pub line: u32,
    /// Starts at 1. Zero is an unknown column.
    pub column: u32,
}

/// Maps offsets in a module to source locations.
#[derive(Default)]
pub struct LineTable {
    /// The normalised source paths.
    pub files: Vec<String>,
    /// Whether the lines are from Go's tables, so that each function with lines has the structure that Go gives it.
    pub is_from_go: bool,
    /// Whether Binaryen has rewritten the DWARF. It drops the row of each instruction that it replaces, so the previous
    /// row may extend over unrelated code.
    pub is_from_binaryen: bool,
    /// Sorted by offset in the module. Each row applies up to the next one.
    rows: Vec<(u32, SourceLocation)>,
    /// The index of the first function that has a body.
    first_defined: u32,
    /// The first line of each function that has a body.
    first_lines: Vec<Option<SourceLocation>>,
}

impl<'a> ModuleIndex<'a> {
    /// The module's DWARF sections. A missing section is empty.
    pub fn dwarf(&self) -> gimli::Dwarf<DwarfReader<'a>> {
        let load = |id: gimli::SectionId| {
            let bytes = self.custom(id.name()).map_or(&[][..], |section| &self.bytes[section.contents.clone()]);
            Ok::<_, std::convert::Infallible>(EndianSlice::new(bytes, LittleEndian))
        };
        let Ok(dwarf) = gimli::Dwarf::load(load);
        dwarf
    }
}

/// Compilers set the address once in a sequence and then advance it. Binaryen sets it again for each row.
fn sets_address_for_each_row(header: &gimli::LineProgramHeader<DwarfReader>) -> bool {
    use gimli::LineInstruction::{AdvancePc, ConstAddPc, EndSequence, FixedAddPc, SetAddress, Special};
    let (mut instructions, mut address_count) = (header.instructions(), 0);
    while let Ok(Some(instruction)) = instructions.next_instruction(header) {
        match instruction {
            SetAddress(_) if address_count == 1 => return true,
            SetAddress(_) => address_count += 1,
            EndSequence => address_count = 0,
            Special(_) | AdvancePc(_) | ConstAddPc | FixedAddPc(_) => break,
            _ => {}
        }
    }
    false
}

impl LineTable {
    /// Finds the line on which `function` begins, or else the first line that it has.
    pub fn find_first_line(&self, function: FuncIdx) -> Option<SourceLocation> {
        *self.first_lines.get(function.0.checked_sub(self.first_defined)? as usize)?
    }

    /// Reads the lines of `module` from the DWARF in `dwarf_module`, which may be `module` itself. If that has no lines,
    /// it reads the source map among `debug_files`.
    pub fn read(module: &ModuleIndex, dwarf_module: &ModuleIndex, debug_files: &[DebugFile]) -> LineTable {
        let mut lines = LineTable::read_rows(module, dwarf_module, debug_files);
        lines.first_defined = module.defined().start;
        let find_first_line = |index| {
            let body = module.body(FuncIdx(index));
            let first_row = lines.rows.partition_point(|&(offset, _)| offset as usize <= body.start);
            let rows = lines.rows[first_row..].iter().take_while(|&&(offset, _)| (offset as usize) < body.end);
            let mut locations = rows.map(|&(_, location)| location);
            lines.find_location(body.start as u32).or_else(|| locations.find(|location| location.line != 0))
        };
        lines.first_lines = if lines.is_empty() { Vec::new() } else { module.defined().map(find_first_line).collect() };
        lines
    }

    fn read_rows(module: &ModuleIndex, dwarf_module: &ModuleIndex, debug_files: &[DebugFile]) -> LineTable {
        let mut lines = LineTable::default();
        let Some(code) = module.section(SectionId::Code) else { return lines };
        let (dwarf, mut file_indices) = (dwarf_module.dwarf(), FxHashMap::default());
        let (mut headers, mut programs) = (dwarf.units(), FxHashSet::default());
        while let Ok(Some(header)) = headers.next() {
            // Units can share a line program.
            let is_new = |unit: &gimli::Unit<DwarfReader>| {
                programs.insert(unit.line_program.as_ref().map(|program| program.header().offset().0))
            };
            if let Some(unit) = dwarf.unit(header).ok().filter(is_new) {
                _ = lines.read_unit(unit.unit_ref(&dwarf), &code.contents, &mut file_indices);
            }
        }
        // A sequence may start where another ends. The row that starts one sorts last, so it applies.
        lines.rows.sort_by_key(|(offset, location)| (*offset, location.line != 0));
        match debug_files.iter().find(|file| file.is_source_map()).map(|file| &file.contents) {
            Some(DebugContents::SourceMap(map)) if lines.is_empty() => LineTable::from_source_map(map, module),
            _ if lines.is_empty() => read_go_lines(module).map_or(lines, |(files, rows)| LineTable {
                files,
                rows,
                is_from_go: true,
                ..LineTable::default()
            }),
            _ => lines,
        }
    }

    /// `map` need not mark the end of a function's last segment, so a row with no line starts each function.
    fn from_source_map(map: &SourceMap, module: &ModuleIndex) -> LineTable {
        let files: Vec<_> = map.list_sources().map(|path| normalize_path(&path)).collect();
        let starts =
            module.defined().map(|index| (module.body(FuncIdx(index)).start as u32, SourceLocation::default()));
        let get_location = |segment: &Segment| match segment.source {
            Some([file, line, column]) if (file as usize) < files.len() => {
                SourceLocation { file, line: line.wrapping_add(1), column: column.wrapping_add(1) }
            }
            _ => SourceLocation::default(),
        };
        let mut rows: Vec<_> =
            starts.chain(map.segments.iter().map(|segment| (segment.offset, get_location(segment)))).collect();
        rows.sort_by_key(|&(offset, _)| offset);
        LineTable { files, rows, ..LineTable::default() }
    }

    fn read_unit(
        &mut self,
        unit: gimli::UnitRef<DwarfReader>,
        code: &std::ops::Range<usize>,
        file_indices: &mut FxHashMap<String, u32>,
    ) -> gimli::Result<()> {
        let Some(program) = unit.line_program.clone() else { return Ok(()) };
        self.is_from_binaryen = self.is_from_binaryen || sets_address_for_each_row(program.header());
        let (mut rows, mut files) = (program.rows(), FxHashMap::default());
        let mut sequence_is_live = None;
        while let Some((header, row)) = rows.next_row()? {
            // Linkers move the rows of discarded code to zero or to the top of the address space.
            let is_live = *sequence_is_live.get_or_insert(row.address() != 0) && row.address() <= code.len() as u64;
            let mut location = SourceLocation::default();
            if row.end_sequence() {
                sequence_is_live = None;
            } else if let (true, Some(line), Some(entry)) = (is_live, row.line(), row.file(header)) {
                if let Entry::Vacant(vacant) = files.entry(row.file_index()) {
                    let path = resolve_path(unit, header, entry)?;
                    let index = *file_indices.entry(path).or_insert_with_key(|path| {
                        self.files.push(path.clone());
                        self.files.len() as u32 - 1
                    });
                    vacant.insert(index);
                }
                let column = match row.column() {
                    gimli::ColumnType::LeftEdge => 0,
                    gimli::ColumnType::Column(column) => column.get() as u32,
                };
                location = SourceLocation { file: files[&row.file_index()], line: line.get() as u32, column };
            }
            if is_live {
                self.rows.push((code.start as u32 + row.address() as u32, location));
            }
        }
        Ok(())
    }

    /// Whether the module has no line information.
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// Finds the offset at which the row that applies to `offset` starts.
    pub fn find_row_start(&self, offset: u32) -> Option<u32> {
        let row_count = self.rows.partition_point(|&(row_offset, _)| row_offset <= offset);
        self.rows[..row_count].last().map(|&(row_offset, _)| row_offset)
    }

    /// Finds the source location of the instruction at `offset` in the module.
    pub fn find_location(&self, offset: u32) -> Option<SourceLocation> {
        let row_count = self.rows.partition_point(|&(row_offset, _)| row_offset <= offset);
        self.rows[..row_count].last().map(|&(_, location)| location).filter(|location| location.line != 0)
    }
}

fn resolve_path<'a>(
    unit: gimli::UnitRef<DwarfReader<'a>>,
    header: &gimli::LineProgramHeader<DwarfReader<'a>>,
    entry: &gimli::FileEntry<DwarfReader<'a>>,
) -> gimli::Result<String> {
    let directory = entry.directory(header).filter(|_| entry.directory_index() != 0);
    let directory = directory.map(|attribute| unit.attr_string(attribute)).transpose()?;
    let mut path = String::new();
    for part in [unit.comp_dir, directory, Some(unit.attr_string(entry.path_name())?)].into_iter().flatten() {
        let part = String::from_utf8_lossy(&part[..part.len().min(MAX_PATH_BYTES)]);
        if part.starts_with(['/', '\\']) || part.get(1..2) == Some(":") || part.contains("://") {
            path.clear();
        } else if !path.is_empty() && !path.ends_with('/') {
            path.push('/');
        }
        path.push_str(&part);
    }
    Ok(normalize_path(&path))
}

/// Removes each `.` and `directory/..` from `path`, so that a file has one path however it was included.
fn normalize_path(path: &str) -> String {
    let mut parts = Vec::new();
    for part in path.split('/').filter(|&part| part != ".") {
        if part != ".." || parts.pop_if(|last| !["", ".."].contains(last)).is_none() {
            parts.push(part);
        }
    }
    parts.join("/")
}
