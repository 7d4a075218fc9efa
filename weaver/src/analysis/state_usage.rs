//! Classifies each state by how advice uses it, which decides how its constant increments may be moved.

use crate::aspect::{Kinds, Per, When};
use crate::ir::{Binary, Op, StateId, Type};
use crate::matcher::ResolvedAspects;
use crate::options::Opt;
use crate::plan::{Chain, Layer};
use index_vec::{IndexVec, index_vec};

/// Each coalesced state costs a word at every label, so only this many are coalesced.
const MAX_COALESCED: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CountingMode {
    /// Each increment runs at its shadow.
    InPlace(InPlaceReason),
    /// No increment runs. Counters on the flow graph tell how often each would have.
    EdgeDerived,
    /// Increments are summed along each path, and flushed where paths join or the value is needed.
    Coalesced,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum InPlaceReason {
    NotAnInteger,
    PerCflow,
    OptimisationDisabled,
    /// Optimisation is disabled in single-memory mode. An increment with constant keys has a counter slot, and needs no map.
    ConstantKeysInSlots,
    /// It has many values, and advice reads them or selects one by the stack.
    KeyedAndObserved,
    /// No advice inside a function body updates it.
    NoIncrementsInBodies,
    TooManyCoalesced,
}

pub struct StateUsage {
    pub modes: IndexVec<StateId, CountingMode>,
    /// The states whose mode is [`CountingMode::Coalesced`], in order.
    pub coalesced: Vec<StateId>,
    pub has_edge_derived: bool,
    /// Whether a trap that is not explicit may leave a sum wrong until a stack trace corrects it.
    pub needs_traces: bool,
    properties: IndexVec<StateId, StateProperties>,
}

#[derive(Clone, Copy)]
struct StateProperties {
    /// Advice only adds to it, and so never observes its value.
    is_sum: bool,
    is_per_stack: bool,
    is_in_guard: bool,
}

impl StateUsage {
    pub fn analyse(aspects: &ResolvedAspects) -> StateUsage {
        let mut is_sum: IndexVec<StateId, _> = index_vec![true; aspects.states.len()];
        aspects.walk(&mut |expr| {
            if let Some(state) = expr.op.state() {
                is_sum[state] &= matches!(expr.op, Op::Update(_, Binary::Add | Binary::Subtract));
            }
        });
        let modes = select_modes(aspects, &is_sum);
        let get_properties = |state| StateProperties {
            is_sum: is_sum[state],
            is_per_stack: matches!(aspects.get_state(state).per, Per::Stack),
            is_in_guard: aspects.states[state].0.is_guard(),
        };
        let needs_trace = |state| match modes[state] {
            CountingMode::InPlace(_) => false,
            CountingMode::EdgeDerived | CountingMode::Coalesced => {
                is_sum[state] && list_updates_in_bodies(aspects, state).any(|when| when == When::Before)
            }
        };
        StateUsage {
            coalesced: modes.indices().filter(|&state| modes[state] == CountingMode::Coalesced).collect(),
            has_edge_derived: modes.iter().any(|&mode| mode == CountingMode::EdgeDerived),
            needs_traces: modes.indices().any(needs_trace),
            properties: modes.indices().map(get_properties).collect(),
            modes,
        }
    }

    /// Whether advice only adds to `state`, and so never observes its value.
    pub fn is_sum(&self, state: StateId) -> bool {
        self.properties[state].is_sum
    }

    /// Whether each constant increment of the map `state` is counted at its shadow, in a slot of its own.
    pub fn counts_keys_in_slots(&self, state: StateId) -> bool {
        self.modes[state] == CountingMode::InPlace(InPlaceReason::ConstantKeysInSlots)
    }

    pub fn find_coalesced_index(&self, state: StateId) -> Option<usize> {
        self.coalesced.iter().position(|&coalesced| coalesced == state)
    }

    /// Whether the stored value of the coalesced `state` may be ahead of its true value at a trap, but never behind.
    /// Other state that advice reads is exact at every trap, because no stack trace can correct what advice has read.
    pub fn is_prepaid(&self, state: StateId) -> bool {
        let StateProperties { is_sum, is_per_stack, is_in_guard } = self.properties[state];
        is_in_guard && !is_sum && !is_per_stack
    }

    pub fn list_prepaid(&self) -> impl Iterator<Item = StateId> {
        self.coalesced.iter().copied().filter(|&state| self.is_prepaid(state))
    }

    /// Whether correcting for a trap needs the stack node that was current.
    pub fn has_coalesced_per_stack(&self) -> bool {
        self.coalesced.iter().any(|&state| self.properties[state].is_per_stack)
    }

    /// Whether a callee may read the coalesced `state`, or change its location.
    pub fn is_observed_by_callees(&self, state: StateId) -> bool {
        !self.is_sum(state) || self.properties[state].is_per_stack
    }

    /// Whether the coalesced `state` must be flushed before the advice of `chain` runs.
    pub fn needs_flush_before(&self, state: StateId, chain: &Chain) -> bool {
        // Any advice may trap, so state that advice reads is flushed for all of it.
        let needs_flush = |layer: &Layer| {
            layer.is(When::Around)
                || !self.is_sum(state)
                || self.is_observed_by_callees(state) && layer.contains(|op| op.state() == Some(state))
        };
        chain.may_not_return
            || !chain.has_only_increments
                && chain.list_woven().filter(|layer| layer.get_increments().is_none()).any(needs_flush)
    }
}

/// The kind of each advice that may update `id` inside a function body.
fn list_updates_in_bodies(aspects: &ResolvedAspects, id: StateId) -> impl Iterator<Item = When> {
    let rules = aspects.advice.iter().filter(|rule| rule.advice.pointcut.kinds.intersects(Kinds::IN_BODIES));
    let is_update = move |op: &Op| matches!(op, Op::Update(state, _) if *state == id);
    rules.filter(move |rule| rule.generic_body.contains(&is_update)).map(|rule| rule.advice.when)
}

fn is_updated_in_bodies(aspects: &ResolvedAspects, id: StateId) -> bool {
    list_updates_in_bodies(aspects, id).next().is_some()
}

fn select_modes(aspects: &ResolvedAspects, is_sum: &IndexVec<StateId, bool>) -> IndexVec<StateId, CountingMode> {
    let is_derivable = |id| {
        let state = aspects.get_state(id);
        is_sum[id] && (state.is_dense() || state.is_map() && state.per.key() != Some(Type::Stack))
    };
    // A single value needs no memory, so it uses edge counters only if other state has them already.
    let has_counters = is_sum
        .indices()
        .any(|id| is_derivable(id) && aspects.get_state(id).is_dense() && is_updated_in_bodies(aspects, id));
    let mut coalesced_count = 0;
    let select_mode = |id| {
        let state = aspects.get_state(id);
        CountingMode::InPlace(match state.per {
            _ if !state.ty.is_integer() => InPlaceReason::NotAnInteger,
            Per::Cflow(_) => InPlaceReason::PerCflow,
            _ if aspects.options.opt == Opt::None
                && aspects.options.single_memory
                && state.is_map()
                && is_derivable(id) =>
            {
                InPlaceReason::ConstantKeysInSlots
            }
            _ if aspects.options.opt == Opt::None => InPlaceReason::OptimisationDisabled,
            _ if is_derivable(id) => return CountingMode::EdgeDerived,
            Per::Instance if is_sum[id] && has_counters => return CountingMode::EdgeDerived,
            _ if state.is_map() || state.is_dense() => InPlaceReason::KeyedAndObserved,
            _ if !is_updated_in_bodies(aspects, id) => InPlaceReason::NoIncrementsInBodies,
            _ if coalesced_count == MAX_COALESCED => InPlaceReason::TooManyCoalesced,
            _ => {
                coalesced_count += 1;
                return CountingMode::Coalesced;
            }
        })
    };
    is_sum.indices().map(select_mode).collect()
}
