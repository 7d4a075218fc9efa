//! Estimates which functions run often: those that are called in a loop, recursively or indirectly.

use crate::program::{FuncIdx, Program, Target};
use fixedbitset::FixedBitSet;
use std::sync::OnceLock;

/// It is computed at its first use, since most weaves have none.
#[derive(Default)]
pub struct Hotness(OnceLock<FixedBitSet>);

impl Hotness {
    pub fn is_hot(&self, program: &Program, function: FuncIdx) -> bool {
        let hot_functions = self.0.get_or_init(|| {
            let direct = program.defined().map(FuncIdx).flat_map(|caller| {
                program.summary(caller).calls.iter().filter_map(move |call| match call.target {
                    Target::Direct(callee) if call.is_in_loop || callee == caller => Some(callee),
                    _ => None,
                })
            });
            let indirect = program.targets().classes.iter().flat_map(|class| class.functions.iter().copied());
            direct.chain(indirect).map(FuncIdx::index).collect()
        });
        hot_functions.contains(function.index())
    }
}
