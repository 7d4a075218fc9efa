//! A set of functions, such as those that a pattern matches, and whether a call can reach one of them.

use crate::ir::Pattern;
use crate::program::{CallClass, ClassId, FuncIdx, Invoke, Program, Target};
use fixedbitset::FixedBitSet;
use index_vec::IndexVec;
use rayon::prelude::*;
use std::sync::OnceLock;

/// It may contain pseudo-functions too.
pub struct FunctionSet {
    pub(super) pattern: Option<Pattern>,
    /// Indexed by [`FuncIdx::to_value`].
    pub members: FixedBitSet,
    pub is_everything: bool,
    /// The result of [`FunctionSet::matches_call`] for each class of indirect calls.
    class_results: OnceLock<IndexVec<ClassId, Option<bool>>>,
}

impl FunctionSet {
    pub fn from_predicate(program: &Program, predicate: impl Fn(FuncIdx) -> bool + Sync) -> FunctionSet {
        let value_count = FuncIdx(program.function_count()).to_value();
        let values = (0..value_count).into_par_iter().with_min_len(1024);
        let matching_values: Vec<_> = values.filter(|&value| predicate(FuncIdx::from_value(value))).collect();
        let mut members = FixedBitSet::with_capacity(value_count as usize);
        members.extend(matching_values.into_iter().map(|value| value as usize));
        FunctionSet { pattern: None, is_everything: members.is_full(), members, class_results: OnceLock::new() }
    }

    pub fn from_pattern(program: &Program, pattern: &Pattern) -> FunctionSet {
        let is_match = |function: FuncIdx| match function.pseudo_name() {
            _ if pattern.is_everything() => true,
            Some(name) => pattern.matches_exactly(name),
            None => pattern.matches(&program.names().functions.all_names(function.0), Some(function.0)),
        };
        FunctionSet { pattern: Some(pattern.clone()), ..FunctionSet::from_predicate(program, is_match) }
    }

    pub fn contains(&self, function: FuncIdx) -> bool {
        self.members.contains(function.to_value() as usize)
    }

    /// Whether the pattern asks for `invoke` itself, as `invoke_*` does. One such as `env.*` applies to its target.
    pub fn names_invoke(&self, invoke: Invoke) -> bool {
        let is_explicit = |name: &&Pattern| match name {
            Pattern::Glob(parts) => parts.iter().any(|part| part.contains("invoke_")),
            _ => **name == Pattern::Index(invoke.function.0),
        };
        self.contains(invoke.function) && self.pattern.iter().any(|pattern| pattern.names().iter().any(is_explicit))
    }

    /// Whether the callee of a call to `target` is in the set, or `None` if that is known only at run time.
    pub fn matches_call(&self, program: &Program, target: Target) -> Option<bool> {
        if let Target::Direct(function) = target {
            return Some(self.contains(function));
        }
        let match_classes = || program.targets().classes.iter().map(|class| self.matches_class(class)).collect();
        self.class_results.get_or_init(match_classes)[program.targets().get_class_id(target)]
    }

    fn matches_class(&self, class: &CallClass) -> Option<bool> {
        let mut callees = class.functions.iter().copied().chain(class.reaches_outside.then_some(FuncIdx::OUTSIDE));
        // An empty slot counts as outside, so it prevents a certain match. Alone, it is no reason to weave.
        if self.contains(FuncIdx::OUTSIDE) && callees.clone().all(|callee| self.contains(callee)) {
            return Some(true);
        }
        (!callees.any(|callee| self.contains(callee))).then_some(false)
    }
}
