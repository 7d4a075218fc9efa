//! Collects the shadows that matter beyond their own function: `cflow` updates and queries, advice that makes calls, and
//! indirect calls whose target must be resolved. The other analyses read these, so no plan need stay in memory.

use super::call_graph::{CallGraph, GraphLocation, Node};
use crate::aspect::{Kind, Kinds};
use crate::diagnostics::Error;
use crate::ir::{Jp, Op};
use crate::matcher::{NoPasses, ResolvedAspects, Rule, match_all_functions};
use crate::plan::{Chain, FunctionPlan, Layer, Role, Site};
use rustc_hash::{FxHashMap, FxHashSet};
use std::sync::Arc;

/// Stands for all the shadows in one function that have the same chain and location.
pub struct ShadowSummary {
    pub location: GraphLocation,
    /// Every call from the outer node to the inner one has this chain.
    pub covers_edge: bool,
    pub chain: Arc<Chain>,
}

pub fn collect_summaries(graph: &CallGraph) -> Result<Vec<ShadowSummary>, Error> {
    let aspects = graph.aspects;
    let has_mutable_tables = aspects.program.targets().classes.iter().any(|class| class.fixed_table.is_none());
    let mut makes_calls = aspects.exit_imports.is_some();
    aspects.walk(&mut |expr| makes_calls |= Node::called_by(expr).is_some());
    if aspects.clauses.is_empty() && !makes_calls && !(has_mutable_tables && depends_on_callees(aspects)) {
        return Ok(Vec::new());
    }
    let summaries = match_all_functions(aspects, &NoPasses, |plan| Ok(summarise_function(graph, &plan)))?;
    Ok(summaries.into_iter().flatten().collect())
}

fn depends_on_callees(aspects: &ResolvedAspects) -> bool {
    let reads_callee = |op: &Op| *op == Op::Jp(Jp::Callee);
    let encloses_instruction = |rule: &Rule| {
        rule.advice.when.encloses() && rule.advice.pointcut.kinds.intersects(Kinds::of(&[Kind::Call, Kind::Instr]))
    };
    !aspects.program.invokes.by_function.is_empty() && aspects.advice.iter().any(encloses_instruction)
        || aspects
            .list_selectors()
            .chain(aspects.list_advertised_selectors())
            .any(|selector| selector.test.depends_on_callee())
        || aspects.advice.iter().any(|rule| rule.get_original_body().contains(&reads_callee))
        || aspects.uses(reads_callee)
}

fn is_interprocedural(layer: &Layer) -> bool {
    matches!(layer.role, Role::Enter(..))
        || layer.as_advice().is_some_and(|advice| !advice.nested.is_empty())
        || layer.makes_calls()
        || layer.needs_callee()
        || layer.contains(|op| matches!(op, Op::InCflow(_) | Op::Later(_)))
}

fn summarise_function(graph: &CallGraph, plan: &FunctionPlan) -> Vec<ShadowSummary> {
    let (mut summaries, mut visited_keys, mut previous_key) = (Vec::new(), FxHashSet::default(), None);
    let mut site_counts: FxHashMap<_, usize> = FxHashMap::default();
    for Site { shadow, chain } in plan.list_sites() {
        let location = graph.locate(shadow.kind, plan.function, shadow.get_target(plan.body.as_ref()));
        let key = (Arc::as_ptr(chain), location.inner);
        if shadow.kind == Kind::Instr && location.inner.is_some() {
            *site_counts.entry(key).or_default() += 1;
        }
        let is_new = previous_key.replace(key) != Some(key) && visited_keys.insert(key);
        if is_new && chain.layers.iter().any(is_interprocedural) {
            summaries.push(ShadowSummary {
                location,
                covers_edge: location.outer != Node::Instance,
                chain: chain.clone(),
            });
        }
    }
    if let Some(body) = plan.body.as_ref().filter(|_| !summaries.is_empty()) {
        let mut call_counts: FxHashMap<Node, usize> = FxHashMap::default();
        for call in body.list_live_calls() {
            *call_counts.entry(graph.get_callee_node(body.get_target(call))).or_default() += 1;
        }
        for summary in summaries.iter_mut().filter(|summary| summary.location.outer == Node::Body(plan.function)) {
            let callee = summary.location.inner;
            let site_count = site_counts.get(&(Arc::as_ptr(&summary.chain), callee));
            summary.covers_edge = site_count == callee.and_then(|callee| call_counts.get(&callee));
        }
    }
    summaries
}
