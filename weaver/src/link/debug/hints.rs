//! Rewrites the branch hint section, so that each hint has the output offset of its instruction.

use crate::analysis::BranchHints;
use crate::link::encoding::{Chunks, encode_chunk};
use crate::link::linker::Linker;
use crate::program::FuncIdx;
use std::collections::BTreeMap;

pub const SECTION: &str = BranchHints::SECTION;

/// Returns `None` if the module has no branch hint section, or a corrupt one.
pub fn rewrite_branch_hints(linker: &Linker) -> Option<Chunks<'static>> {
    let (program, mut functions) = (linker.cx.program, BTreeMap::new());
    let reader =
        wasmparser::BranchHintSectionReader::new(program.reader(program.custom(SECTION)?.contents.clone())).ok()?;
    for function in reader {
        let function = function.ok()?;
        let woven = linker.woven.get(function.func.checked_sub(program.defined().start)? as usize)?;
        let map_hint_offset = |offset: u32| match woven.body {
            Some(_) => {
                let mapping =
                    woven.map_offset(offset.checked_add(program.body(FuncIdx(function.func)).start as u32)?)?;
                Some(linker.get_body_code(woven).locals.len() as u32 + mapping.output)
            }
            None => Some(offset),
        };
        let hints = function
            .hints
            .into_iter()
            .map_while(Result::ok)
            .filter_map(|hint| Some((map_hint_offset(hint.func_offset)?, hint.taken)));
        functions.insert(woven.body_function_index.0, hints.collect::<Vec<_>>());
    }
    let mut chunks = vec![encode_chunk(functions.len())];
    for (function, hints) in functions {
        chunks.extend([encode_chunk(function), encode_chunk(hints.len())]);
        chunks.extend(
            hints.into_iter().flat_map(|(offset, is_taken)| [encode_chunk(offset), vec![1, is_taken.into()].into()]),
        );
    }
    Some(chunks)
}
