//! The map from a function's index in the input module to its index in the woven module.
//!
//! ```text
//! the program's imports that remain | added imports | the program's functions | supplied imports | other added functions
//! ```
//!
//! A decoded map is untrusted, so the arithmetic wraps instead of overflowing.

use crate::{FuncIdx, OutputFuncIdx};
use serde::{Deserialize, Serialize};

/// How weaving renumbers functions.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct FunctionMap {
    /// How many functions the input imports.
    pub imported: u32,
    /// How many functions the input has, including imports.
    pub total: u32,
    /// How many function imports weaving adds.
    pub added_imports: u32,
    /// The imports that an aspect supplies, sorted. Each becomes an added function.
    pub supplied: Vec<FuncIdx>,
}

impl FunctionMap {
    /// Whether every function keeps its index.
    pub fn is_identity(&self) -> bool {
        self.added_imports == 0 && self.supplied.is_empty()
    }

    /// The output index of the first added import.
    pub fn first_added_import(&self) -> u32 {
        self.imported.wrapping_sub(self.supplied.len() as u32)
    }

    /// The output index of the first added function.
    pub fn first_added(&self) -> u32 {
        self.total.wrapping_add(self.added_imports).wrapping_sub(self.supplied.len() as u32)
    }

    /// The output index of `function`.
    pub fn output(&self, function: FuncIdx) -> OutputFuncIdx {
        OutputFuncIdx(match self.supplied.binary_search(&function) {
            Ok(index) => self.first_added().wrapping_add(index as u32),
            Err(removed_count) if function.0 < self.imported => function.0.wrapping_sub(removed_count as u32),
            Err(removed_count) => function.0.wrapping_add(self.added_imports).wrapping_sub(removed_count as u32),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn supplied_import_moves_after_defined_functions() {
        let map = FunctionMap { imported: 3, total: 5, added_imports: 2, supplied: vec![FuncIdx(1)] };
        assert_eq!([0, 1, 2, 3, 4].map(|index| map.output(FuncIdx(index)).0), [0, 6, 1, 4, 5]);
        assert_eq!((map.first_added_import(), map.first_added()), (2, 6));
    }
}
