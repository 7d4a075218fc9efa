//! Removes each tracematch that can never match, because a symbol that it needs has no shadow that can run.
//!
//! It needs the plans of all functions, so it edits the resolved aspects, and the functions are then planned again.

use crate::aspect::Kind;
use crate::aspect::tracematch::Tracematch;
use crate::matcher::ResolvedAspects;
use crate::plan::{AdviceId, FunctionPlan};
use rustc_hash::FxHashSet;
use std::sync::Arc;

pub fn may_remove_tracematches(aspects: &ResolvedAspects) -> bool {
    // `adviceexecution()` observes symbols, whether or not they can ever match.
    !aspects.kinds.has(Kind::AdviceExecution) && aspects.advice.iter().any(|rule| rule.advice.symbol.is_some())
}

pub fn collect_woven_advice(plan: &FunctionPlan) -> FxHashSet<AdviceId> {
    let mut woven = FxHashSet::default();
    for site in plan.list_sites() {
        site.chain.visit_layers(&mut |layer| {
            woven.extend(layer.as_advice().filter(|_| layer.is_woven()).map(|advice| advice.id))
        });
    }
    woven
}

pub fn remove_unmatchable(aspects: &mut ResolvedAspects, woven: &FxHashSet<AdviceId>) {
    let symbols = woven.iter().filter_map(|&id| aspects.advice.get(id)?.advice.symbol.as_ref());
    let occurring: FxHashSet<_> = symbols.map(|symbol| (Arc::as_ptr(&symbol.event.tracematch), symbol.index)).collect();
    for rule in &mut aspects.advice {
        let Some(tracematch) = rule.advice.symbol.as_ref().map(|symbol| &symbol.event.tracematch) else { continue };
        let Tracematch { automaton, symbols, .. } = &**tracematch;
        let occurs = |symbol| occurring.contains(&(Arc::as_ptr(tracematch), symbol));
        if !automaton.can_match(occurs) {
            let is_missing = |&symbol: &usize| !occurs(symbol) && automaton.states_of(|other| other == symbol) != 0;
            rule.disable((0..symbols.len()).filter(is_missing).map(|symbol| symbols[symbol].clone()).collect());
        }
    }
}
