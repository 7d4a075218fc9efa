//! Finds the indirect calls whose target is resolved in the callee, and the functions that take part in that.
//!
//! References cannot be compared, and a slot of a mutable table does not identify its function. So such a call site stores
//! its ID in a private global, and each possible callee tests and clears that global in its prologue.

use super::call_graph::Node;
use super::summaries::ShadowSummary;
use crate::ir::Op;
use crate::matcher::ResolvedAspects;
use crate::plan::Layer;
use crate::program::{FuncIdx, Program};
use fixedbitset::FixedBitSet;
use rustc_hash::FxHashSet;
use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

pub struct CalleeResolution {
    /// Some call leaves a pending call for its callee to resolve.
    pub has_pending_calls: bool,
    /// One of them may be a tail call to a target that has no prologue.
    pub has_unresolved_tail_calls: bool,
    /// A call that `around` advice intercepts has advice that applies to a target outside the module.
    pub intercepts_outside: bool,
    /// The imports whose references are replaced by a stub, sorted. Without a stub, an import has no prologue, and counts as
    /// `(outside)` after it has run. A stub changes the function's identity, so an import gets one only if advice
    /// distinguishes it from `(outside)`, or may have to prevent the call.
    pub stubbed_imports: Vec<FuncIdx>,
    resolvers: FixedBitSet,
    /// The functions that `around` advice may run in place of.
    interceptable: FixedBitSet,
    ranked: OnceLock<Vec<(Vec<u32>, FuncIdx)>>,
}

impl CalleeResolution {
    pub fn analyse(aspects: &ResolvedAspects, summaries: &[ShadowSummary]) -> CalleeResolution {
        let (program, targets) = (aspects.program, aspects.program.targets());
        let (mut pending_classes, mut intercepted_classes, mut outside_classes) =
            <(BTreeSet<_>, BTreeSet<_>, BTreeSet<_>)>::default();
        let (mut stubbed_imports, mut visited) = (BTreeSet::new(), FxHashSet::default());
        let invokes = program.invokes.by_function.values();
        let invoked_classes: BTreeSet<_> =
            invokes.filter_map(|invoke| targets.find_class_id(invoke.get_target())).collect();
        for summary in summaries {
            let Some(Node::Class(id)) = summary.location.inner else { continue };
            let class = &targets.classes[id];
            if class.fixed_table.is_some() || !visited.insert((id, Arc::as_ptr(&summary.chain))) {
                continue;
            }
            for layer in summary.chain.layers.iter().skip_while(|layer| !layer.needs_callee()) {
                pending_classes.insert(id);
                intercepted_classes.extend(layer.intercepts_callee().then_some(id));
                outside_classes
                    .extend((class.may_leave && aspects.applies_to_callee(layer, FuncIdx::OUTSIDE)).then_some(id));
                let imports = class.functions.iter().take_while(|&&function| program.import_of(function).is_some());
                // Emscripten invokes imports such as `__cxa_throw` as it does any other function.
                let is_invoked = |import| invoked_classes.contains(&id) && aspects.applies_to_callee(layer, import);
                stubbed_imports
                    .extend(imports.filter(|&&import| needs_stub(aspects, layer, import) || is_invoked(import)));
            }
        }
        let mut resolvers = FixedBitSet::with_capacity(program.function_count() as usize);
        let mut interceptable = resolvers.clone();
        for &id in &pending_classes {
            let members = targets.classes[id].functions.iter().map(|function| function.index());
            resolvers.extend(members.clone());
            interceptable.extend(members.filter(|_| intercepted_classes.contains(&id)));
        }
        // A target outside the module may call back, and the first function that runs must clear the pending call.
        let may_leave = pending_classes.iter().any(|&id| targets.classes[id].may_leave);
        if may_leave {
            resolvers.union_with(&targets.host_callable);
        }
        // An invoke stays pending while the host prepares to call its target.
        for function in &program.invokes.intermediaries {
            resolvers.remove(function.index());
            interceptable.remove(function.index());
        }
        CalleeResolution {
            has_pending_calls: !pending_classes.is_empty(),
            has_unresolved_tail_calls: program.has_tail_calls && may_leave,
            intercepts_outside: !intercepted_classes.is_disjoint(&outside_classes),
            stubbed_imports: stubbed_imports.into_iter().collect(),
            ranked: OnceLock::new(),
            resolvers,
            interceptable,
        }
    }

    pub(super) fn is_resolver(&self, function: FuncIdx) -> bool {
        self.resolvers.contains(function.index())
    }

    pub fn can_be_intercepted(&self, function: FuncIdx) -> bool {
        self.interceptable.contains(function.index())
    }

    /// The functions with a body or a stub that can be intercepted, each with its types from the root down.
    /// They are sorted, so the functions of any type and its subtypes are adjacent.
    pub fn list_ranked(&self, program: &Program) -> &[(Vec<u32>, FuncIdx)] {
        self.ranked.get_or_init(|| {
            let functions = self.stubbed_imports.iter().copied().chain(program.defined().map(FuncIdx));
            let functions = functions.filter(|&function| self.can_be_intercepted(function));
            let mut ranked: Vec<_> =
                functions.map(|function| (list_type_path(program, program.type_of(function)), function)).collect();
            ranked.sort_unstable();
            ranked
        })
    }

    /// The indices in [`CalleeResolution::list_ranked`] of the functions that a call of `called_type` can reach.
    pub fn find_ranks(&self, program: &Program, called_type: u32) -> Range<u32> {
        let (ranked, prefix) = (self.list_ranked(program), list_type_path(program, called_type));
        let first = ranked.partition_point(|(path, _)| *path < prefix);
        first as u32..(first + ranked[first..].partition_point(|(path, _)| path.starts_with(&prefix))) as u32
    }
}

fn needs_stub(aspects: &ResolvedAspects, layer: &Layer, import: FuncIdx) -> bool {
    let distinguishes_import = |op: &Op| match *op {
        Op::CalleeIn(set) => aspects.sets[set].contains(import) != aspects.sets[set].contains(FuncIdx::OUTSIDE),
        _ => false,
    };
    layer.contains(distinguishes_import) || layer.is_guard() && aspects.applies_to_callee(layer, import)
}

/// The supertypes of `type_index` from the root down, and then itself.
fn list_type_path(program: &Program, type_index: u32) -> Vec<u32> {
    let mut types: Vec<_> = program.list_supertypes(type_index).collect();
    types.reverse();
    types
}
