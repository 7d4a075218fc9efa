//! Rewrites the custom sections and debug files that refer to code by offset.
//!
//! Each one is either correct for the woven code or omitted, never stale.

mod addresses;
mod dwarf;
mod hints;
mod line_program;
mod lists;

use super::encoding::{Chunks, encode_chunk, frame_section};
use super::linker::Linker;
use crate::options::Options;
use crate::program::Program;
use addresses::AddressMap;
use format::source::{DWARF_URL, DebugContents, SOURCE_MAP_URL, Segment, SourceMap, read_url};

/// Whether the custom section `name` would be stale if it were copied unchanged.
pub fn depends_on_code(name: &str) -> bool {
    name.starts_with(".debug_")
        || name.starts_with("metadata.code.")
        || name.starts_with("reloc.")
        || [SOURCE_MAP_URL, DWARF_URL, "build_id", "linking"].contains(&name)
}

/// Whether any rewritten section or file needs the output offset of each instruction.
pub fn needs_offset_mappings(program: &Program, options: &Options) -> bool {
    !options.strip
        && ([hints::SECTION, ".debug_info"].iter().any(|name| program.custom(name).is_some())
            || program.names().has_labels
            || !program.debug_files.is_empty())
}

/// Returns the rewritten custom sections. Any other section that depends on code is omitted.
pub fn rewrite_sections<'p>(linker: &'p Linker) -> Vec<(&'p str, Chunks<'p>)> {
    let program = linker.cx.program;
    if !linker.cx.maps_offsets {
        return Vec::new();
    }
    let mut sections = dwarf::rewrite_dwarf(program, &AddressMap::new(linker)).unwrap_or_default();
    sections.extend(hints::rewrite_branch_hints(linker).map(|hints| (hints::SECTION, hints)));
    for file in program.debug_files {
        // The output file is assumed to be served from the same directory as the input file.
        let name = if file.is_source_map() { SOURCE_MAP_URL } else { DWARF_URL };
        let input_url = program
            .custom(name)
            .and_then(|section| read_url(&program.bytes[section.contents.clone()]))
            .unwrap_or_default();
        let directory = &input_url[..input_url
            .rfind('/')
            .filter(|_| !input_url.starts_with("data:"))
            .map_or(0, |slash_index| slash_index + 1)];
        sections.push((name, vec![encode_chunk(format!("{directory}{}", file.output_name).as_str())]));
    }
    sections
}

/// The name and the new contents of each debug file. The contents of `module`'s code section start at `code_start`.
pub fn rewrite_files(linker: &Linker, module: &Chunks, code_start: u32) -> Vec<(String, Vec<u8>)> {
    let program = linker.cx.program;
    let rewrite = |contents: &DebugContents| match contents {
        DebugContents::SourceMap(map) => rewrite_source_map(map, &AddressMap::new(linker), code_start),
        // Emscripten's layout: the module, followed by its DWARF sections.
        DebugContents::Dwarf(_) => {
            let sections =
                dwarf::rewrite_dwarf(program.get_dwarf_module(), &AddressMap::new(linker)).unwrap_or_default();
            let sections: Vec<_> =
                sections.into_iter().flat_map(|(name, chunks)| frame_section(0, Some(name), chunks)).collect();
            module.iter().chain(&sections).map(|chunk| &chunk[..]).collect::<Vec<_>>().concat()
        }
    };
    let files = program.debug_files.iter().filter(|_| linker.cx.maps_offsets);
    files.map(|file| (file.output_name.clone(), rewrite(file.contents()))).collect()
}

fn rewrite_source_map(map: &SourceMap, addresses: &AddressMap, code_start: u32) -> Vec<u8> {
    // Without an unmapped segment, a synthetic function would inherit the source location of the preceding code.
    let create_unmapped_segment = |start: u32| Segment { offset: code_start + start, source: None, name: None };
    let mut segments: Vec<_> = addresses.list_origin_boundaries().map(create_unmapped_segment).collect();
    let map_segment = |segment: &Segment| {
        let (_, address) = addresses.map_start(u64::from(segment.offset.checked_sub(addresses.input_start)?))?;
        Some(Segment { offset: code_start + address as u32, ..*segment })
    };
    segments.extend(map.segments.iter().filter_map(map_segment));
    // Of several segments with the same offset, the last takes precedence.
    segments.reverse();
    segments.sort_by_key(|segment| segment.offset);
    segments.dedup_by_key(|segment| segment.offset);
    map.encode_with(&segments)
}
