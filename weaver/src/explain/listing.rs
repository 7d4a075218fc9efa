//! Prints some functions of a woven module as text, without printing all the others.

use crate::program::{FuncIdx, ModuleIndex, Program};
use format::manifest::FunctionMap;
use format::text::escape_controls;
use std::collections::BTreeSet;
use wasm_encoder::{CodeSection, CustomSection, Module, RawSection, SectionId};

/// A body with no locals and no instructions.
const EMPTY_BODY: &[u8] = &[0, 0x0b];

/// The code of the `selected` functions in `wasm`, and of the functions that were added for them.
pub fn print_woven_code(
    program: &Program,
    wasm: &[u8],
    functions: &FunctionMap,
    selected: &BTreeSet<FuncIdx>,
) -> String {
    let woven = ModuleIndex::read(wasm).expect("the output is well formed");
    let names: BTreeSet<_> = selected.iter().map(|&function| program.names().function(function)).collect();
    // An added function is called `weave:ROLE OWNER`.
    let has_selected_owner = |&index: &u32| {
        woven
            .names()
            .functions
            .declared_name(index)
            .and_then(|name| name.split_once(' '))
            .is_some_and(|(_, owner)| names.contains(owner))
    };
    let mut printed: BTreeSet<_> = selected.iter().map(|&function| functions.output(function).0).collect();
    printed.extend((functions.first_added()..woven.function_count()).filter(has_selected_owner));

    let text = wasmprinter::print_bytes(remove_other_bodies(&woven, &printed)).expect("the output can be printed");
    let (mut listing, mut indices, mut is_printed) = (String::new(), woven.defined(), false);
    for line in text.lines().filter_map(|line| line.strip_prefix("  ")) {
        if line.starts_with('(') {
            is_printed = line.starts_with("(func") && indices.next().is_some_and(|index| printed.contains(&index));
        }
        if is_printed {
            listing.extend([&escape_controls(line), "\n"]);
        }
    }
    listing
}

/// Also removes the segments, and every custom section but the names.
fn remove_other_bodies(woven: &ModuleIndex, kept: &BTreeSet<u32>) -> Vec<u8> {
    let (mut module, mut code) = (Module::new(), CodeSection::new());
    for index in woven.defined() {
        code.raw(if kept.contains(&index) { &woven.bytes[woven.body(FuncIdx(index))] } else { EMPTY_BODY });
    }
    for section in &woven.sections {
        let has_segments =
            [SectionId::Data, SectionId::DataCount, SectionId::Element].iter().any(|&id| id as u8 == section.id);
        let data = &woven.bytes[section.contents.clone()];
        match section.name {
            None if section.id == SectionId::Code as u8 => module.section(&code),
            None if !has_segments => module.section(&RawSection { id: section.id, data }),
            Some(name @ "name") => module.section(&CustomSection { name: name.into(), data: data.into() }),
            _ => continue,
        };
    }
    module.finish()
}
