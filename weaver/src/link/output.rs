//! Assembles the output: each section of the input in its order, with the changed and the new sections among them.

use super::encoding::{Chunks, count_bytes, encode_chunk, encode_contents, frame_section};
use super::linker::Linker;
use super::{debug, exports, manifest, names, sections};
use crate::check::{OutputCounts, check_engine_limits};
use crate::codegen::synthetic::exports::define_id;
use crate::codegen::{Context, DispatchTable, FunctionObject, Inlining};
use crate::diagnostics::Error;
use crate::program::{OutputFuncIdx, Program};
use format::manifest::WovenAdvice;
use wasm_encoder::{ExportSection, ImportSection, SectionId};

const HEADER_BYTES: usize = 8;

/// The order that the specification requires.
const STANDARD_ORDER: [SectionId; 13] = {
    use SectionId::*;
    [Type, Import, Function, Table, Memory, Tag, Global, Export, Start, Element, DataCount, Code, Data]
};

/// LLVM's tools require these custom sections in this order, after all standard sections.
const TRAILING_ORDER: [&str; 3] = ["name", "producers", "target_features"];

/// A module in which every symbol has its number.
pub struct LinkedModule<'l> {
    linker: Linker<'l>,
    exports: ExportSection,
    imports: Option<ImportSection>,
    start: Option<OutputFuncIdx>,
    manifest: Vec<u8>,
    id: u64,
}

/// What the weave report says of the output.
pub struct LinkSummary {
    pub byte_count: usize,
    pub has_private_memory: bool,
    pub has_private_table: bool,
    pub adds_exception_handling: bool,
    pub manifest_bytes: usize,
    pub inlinings: Vec<Inlining>,
    /// The custom sections that would have been wrong, and were left out.
    pub dropped_sections: Vec<String>,
    /// The name and the contents of each debug file, for the woven code.
    pub debug_files: Vec<(String, Vec<u8>)>,
}

impl<'l> LinkedModule<'l> {
    /// `objects` are in the order of the planned functions. `advice` goes into the manifest.
    pub fn link(
        cx: &'l Context<'l>,
        objects: Vec<FunctionObject>,
        advice: Vec<WovenAdvice>,
    ) -> Result<LinkedModule<'l>, Error> {
        let mut linker = Linker::new(cx, objects.iter().map(|object| object.slot_count).sum());
        for (function, object) in cx.aspects.list_planned_functions().into_iter().zip(objects) {
            linker.link_object(function, object)?;
        }
        let (exports, start) =
            (exports::build_export_section(&mut linker)?, exports::select_start_function(&mut linker));
        linker.link_synthetics()?;
        let start = linker.link_companions(start)?;
        let imports = sections::build_import_section(&mut linker);
        let manifest =
            manifest::build_manifest(&linker, advice, count_bytes(&sections::build_code_section(&linker))).encode();
        let id = manifest::compute_id(&linker, &manifest);
        linker.link_generated(|out, _| define_id(out, id))?;
        Ok(LinkedModule { linker, exports, imports, start, manifest, id })
    }

    /// Returns the bytes of the module, as chunks.
    pub fn encode(&self) -> Result<(Chunks<'_>, LinkSummary), Error> {
        let (linker, program) = (&self.linker, self.linker.cx.program);
        let (mut custom, (code, names)) = program.join(
            || debug::rewrite_sections(linker),
            || (sections::build_code_section(linker), names::rewrite_name_section(linker)),
        );
        let code_bytes = count_bytes(&code);
        let mut standard = vec![(SectionId::Export, vec![encode_contents(&self.exports)]), (SectionId::Code, code)];
        standard.extend(self.start.map(|start| (SectionId::Start, vec![encode_chunk(start.0)])));
        standard.extend(self.imports.as_ref().map(|imports| (SectionId::Import, vec![encode_contents(imports)])));
        standard.extend(sections::extend_sections(linker));
        custom.extend(names.map(|chunks| ("name", chunks)));
        custom.extend(sections::extend_target_features(linker).map(|chunks| ("target_features", chunks)));
        custom.extend(linker.companions.modules.iter().map(|(name, module)| (&name[..], vec![module[..].into()])));
        custom.push((
            format::manifest::SECTION,
            vec![format::manifest::encode_header(self.id).into(), self.manifest[..].into()],
        ));

        let (sections, dropped_sections) = order_sections(program, standard, custom);
        let after_code =
            sections.iter().rposition(|section| section[0][0] == SectionId::Code as u8).map_or(0, |index| index + 1);
        let code_end = HEADER_BYTES + sections[..after_code].iter().map(|section| count_bytes(section)).sum::<usize>();
        let mut chunks = Vec::with_capacity(1 + sections.iter().map(Vec::len).sum::<usize>());
        chunks.push(program.bytes[..HEADER_BYTES].into());
        sections.into_iter().for_each(|section| chunks.extend(section));
        let byte_count = count_bytes(&chunks);
        check_engine_limits(&self.count_items(byte_count))?;
        let summary = LinkSummary {
            debug_files: debug::rewrite_files(linker, &chunks, (code_end - code_bytes) as u32),
            has_private_memory: linker.defines_private_memory(),
            adds_exception_handling: linker.adds_exception_handling,
            has_private_table: self.has_private_table(),
            manifest_bytes: self.manifest.len(),
            inlinings: linker.inlinings.clone(),
            byte_count,
            dropped_sections,
        };
        Ok((chunks, summary))
    }

    fn has_private_table(&self) -> bool {
        self.linker.dispatch_tables.contains_key(&DispatchTable::Closures)
    }

    fn count_items(&self, byte_count: usize) -> OutputCounts {
        let (linker, cx, program) = (&self.linker, self.linker.cx, self.linker.cx.program);
        OutputCounts {
            functions: program.defined().len() + linker.added.len(),
            globals: program.globals.len()
                + cx.layout.globals.len()
                + linker.count_slot_globals() as usize
                + linker.added_globals.len(),
            types: program.types().core_type_count_in_module() as usize + linker.added_types.len(),
            imports: program.imports.len() + cx.imports.added.len() - cx.functions.supplied.len(),
            exports: self.exports.len() as usize,
            memories: cx.layout.memory as usize + usize::from(linker.defines_private_memory()),
            tables: program.types().table_count() as usize + usize::from(self.has_private_table()),
            data_segments: (program.data_count + sections::build_added_data(linker).len()) as usize,
            bytes: byte_count,
        }
    }
}

impl Drop for LinkedModule<'_> {
    /// Freeing the code takes a twentieth of a large weave, so another thread does it, if there is one.
    fn drop(&mut self) {
        let allocations = (std::mem::take(&mut self.linker.woven), std::mem::take(&mut self.linker.records));
        if rayon::current_num_threads() > 1 {
            rayon::spawn(move || drop(allocations));
        }
    }
}

/// Merges the new contents of sections with the input's. Returns all the sections, and the names of those that are dropped.
fn order_sections<'c>(
    program: &'c Program,
    mut standard: Vec<(SectionId, Chunks<'c>)>,
    mut custom: Vec<(&str, Chunks<'c>)>,
) -> (Vec<Chunks<'c>>, Vec<String>) {
    let (mut sections, mut dropped_names) = (Vec::new(), Vec::new());
    let (mut trailing_sections, mut trailing_index) = (TRAILING_ORDER.map(|_| Vec::new()), None);
    let get_trailing_rank = |name: &str| TRAILING_ORDER.iter().position(|&trailing_name| trailing_name == name);
    let get_rank = |id: u8| STANDARD_ORDER.iter().position(|&standard_id| standard_id as u8 == id);
    standard.sort_by_key(|(id, _)| std::cmp::Reverse(get_rank(*id as u8)));
    let last_standard = program.sections.iter().rposition(|section| section.name.is_none());
    for (index, section) in program.sections.iter().enumerate() {
        let follows_standard_sections = last_standard.is_none_or(|last| index > last);
        // A section that the input lacks goes before the next one that it has, or after the last. `dylink` must be first.
        let is_due = |id: SectionId| match section.name {
            Some(name) => !["dylink", "dylink.0"].contains(&name) && follows_standard_sections,
            None => get_rank(id as u8) <= get_rank(section.id),
        };
        let mut is_replaced = false;
        while let Some((id, contents)) = standard.pop_if(|(id, _)| is_due(*id)) {
            is_replaced = id as u8 == section.id;
            sections.push(frame_section(id as u8, None, contents));
        }
        let trailing_rank = section.name.and_then(get_trailing_rank);
        if trailing_rank.is_some() && follows_standard_sections {
            trailing_index.get_or_insert(sections.len());
        }
        let destination = trailing_rank.map_or(&mut sections, |rank| &mut trailing_sections[rank]);
        match section.name.map(|name| (name, custom.iter().position(|(new_name, _)| *new_name == name))) {
            Some((name, Some(found))) => destination.push(frame_section(0, Some(name), custom.remove(found).1)),
            Some((name, None)) if debug::depends_on_code(name) || name == "name" => dropped_names.push(name.to_owned()),
            _ if is_replaced => {}
            _ => destination.push(vec![program.bytes[section.whole.clone()].into()]),
        }
    }
    sections.extend(standard.into_iter().rev().map(|(id, contents)| frame_section(id as u8, None, contents)));
    let trailing_index = trailing_index.unwrap_or(sections.len());
    for (name, contents) in custom {
        let destination = get_trailing_rank(name).map_or(&mut sections, |rank| &mut trailing_sections[rank]);
        destination.push(frame_section(0, Some(name), contents));
    }
    sections.splice(trailing_index..trailing_index, trailing_sections.into_iter().flatten());
    (sections, dropped_names)
}
