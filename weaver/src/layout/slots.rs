//! Selects where counter slots are stored.
//!
//! V8 reaches a global with fewer loads than a second memory, and without a register for its base. But each global also
//! costs a declaration, and code that reads and resets it. And Cranelift gives each an alias region, so its time for a
//! function grows with the product of blocks and counters. So only a small module for JavaScript glue gets globals.

use crate::aspect::When;
use crate::matcher::ResolvedAspects;
use crate::options::Opt;
use crate::toolchain::needs_javascript_glue;
use wasm_encoder::SectionId;

/// Engines initialise each global at every instantiation.
pub const MAX_SLOT_GLOBALS: usize = 200_000;
/// A larger module is likely to exceed [`MAX_SLOT_GLOBALS`] with a counter for each branch.
const MAX_CODE_BYTES: usize = 4 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SlotStorage {
    Globals,
    Memory,
}

impl SlotStorage {
    /// The first choice. It is revised if code generation allocates too many slots.
    pub fn select(aspects: &ResolvedAspects) -> SlotStorage {
        let code_bytes = aspects.program.section(SectionId::Code).map_or(0, |section| section.contents.len());
        let has_counters = aspects.has_dense_state() || aspects.has_map_by_function();
        // Shared `around` advice takes the address of its slot.
        let has_around = aspects.advice.iter().any(|rule| rule.advice.when == When::Around);
        let is_faster = aspects.options.opt == Opt::Full
            && has_counters
            && !has_around
            && code_bytes <= MAX_CODE_BYTES
            && needs_javascript_glue(aspects.program);
        if aspects.options.single_memory || is_faster { SlotStorage::Globals } else { SlotStorage::Memory }
    }
}
