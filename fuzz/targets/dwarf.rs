//! The sections that weaving reads and rewrites: DWARF, names and branch hints.

#![no_main]

use fuzzing::{LINE_ASPECT, sections, seeds, weave};
use std::sync::LazyLock;

const NAMES: &[&str] = &[
    ".debug_abbrev",
    ".debug_info",
    ".debug_line",
    ".debug_ranges",
    ".debug_str",
    ".debug_loc",
    ".debug_addr",
    ".debug_aranges",
    ".debug_line_str",
    ".debug_loclists",
    ".debug_rnglists",
    ".debug_str_offsets",
    "name",
    "metadata.code.branch_hint",
    "target_features",
];

static PARTS: LazyLock<(Vec<u8>, Vec<Vec<u8>>)> =
    LazyLock::new(|| sections::remove_sections(include_bytes!("../../samples/rules/prices.wasm"), NAMES));

libfuzzer_sys::fuzz_target!(init: seeds::write_corpus("dwarf", [PARTS.1.join(sections::SEPARATOR)]), |input: &[u8]| {
    weave(&sections::append_sections(&PARTS.0, NAMES, &sections::split_input(input)), LINE_ASPECT, &Default::default());
});
