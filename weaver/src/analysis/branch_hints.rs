//! Reads the branch hints of the input. A corrupt section gives the hints that precede the error.

use crate::program::{Body, FuncIdx, InstrIdx, Program};
use rustc_hash::FxHashMap;

/// Whether each hinted branch is likely to be taken, by its function and its offset in the body.
pub struct BranchHints(FxHashMap<(FuncIdx, u32), bool>);

impl BranchHints {
    pub const SECTION: &str = "metadata.code.branch_hint";

    pub fn read(program: &Program) -> BranchHints {
        let reader = program.custom(BranchHints::SECTION).and_then(|section| {
            wasmparser::BranchHintSectionReader::new(program.reader(section.contents.clone())).ok()
        });
        let hints = reader.into_iter().flatten().map_while(Result::ok).flat_map(|function| {
            let hints = function.hints.into_iter().map_while(Result::ok);
            hints.map(move |hint| ((FuncIdx(function.func), hint.func_offset), hint.taken))
        });
        BranchHints(hints.collect())
    }

    pub fn find_hint(&self, body: &Body, branch: InstrIdx) -> Option<bool> {
        if self.0.is_empty() {
            return None;
        }
        let offset = body[branch].offset - body.program.body(body.function).start as u32;
        self.0.get(&(body.function, offset)).copied()
    }
}
