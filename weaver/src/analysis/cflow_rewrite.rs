//! The transfer function of the `cflow` analysis: what is left of one chain, given what is known at its shadow.

use super::call_graph::{GraphLocation, Node};
use crate::aspect::When;
use crate::ir::{ClauseId, Expr, Op};
use crate::matcher::ResolvedAspects;
use crate::plan::{Chain, RemovalReason, Role};
use index_vec::Idx;
use smallvec::SmallVec;

/// What is known of one clause at a shadow.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct ClauseState {
    /// `None` if it may or may not hold.
    pub holds: Option<bool>,
    /// A query may be reached from inside the join point.
    pub is_observed: bool,
}

/// By [`ClauseId`].
pub type CflowState = SmallVec<[ClauseState; 8]>;

/// `is_observed` tells whether a query of a clause may be reached from a node.
pub fn rewrite_chain(
    aspects: &ResolvedAspects,
    chain: &mut Chain,
    mut state: CflowState,
    is_observed: &dyn Fn(ClauseId, Node) -> bool,
) {
    decide_queries(aspects, chain, &mut state.clone());
    remove_unobserved(aspects, chain, &mut state, is_observed);
}

/// Works from the outermost layer inwards, and replaces each query whose result is known.
fn decide_queries(aspects: &ResolvedAspects, chain: &mut Chain, state: &mut CflowState) {
    for layer in &mut chain.layers {
        let mut decided_queries = Vec::new();
        let mut decide = |expr: Expr| match expr.op {
            Op::InCflow(clause) => state[clause.index()].holds.map_or(expr, |holds| {
                decided_queries.push((clause, holds));
                Expr::boolean(holds)
            }),
            _ => expr,
        };
        layer.residue = layer.residue.fold(&mut decide);
        match &mut layer.role {
            Role::Advice(advice) if advice.body.contains(&|op| matches!(op, Op::InCflow(_))) => {
                (advice.body, advice.template) = (advice.body.fold(&mut decide), None);
            }
            Role::Enter(_, values) => values.iter_mut().for_each(|value| *value = value.fold(&mut decide)),
            _ => {}
        }
        layer.decided_queries = decided_queries;
        match &mut layer.role {
            _ if layer.residue.is_false() => layer.remove(RemovalReason::Decided),
            Role::Enter(clause, values) => {
                let holds = &mut state[clause.index()].holds;
                if *holds == Some(true) && values.is_empty() && aspects.clauses[*clause].states.is_empty() {
                    layer.removal = Some(RemovalReason::AlreadyInside);
                }
                *holds = if layer.residue.is_true() { Some(true) } else { holds.filter(|&holds| holds) };
            }
            Role::Advice(advice) => {
                let mut nested_state = state.clone();
                decide_queries(aspects, &mut advice.nested, &mut nested_state);
                // What `proceed` runs is inside the advice's own execution. What `later` queues may run anywhere.
                let has_later = advice.body.contains(&|op| matches!(op, Op::Later(_)));
                for (outer, nested) in state.iter_mut().zip(nested_state).filter(|_| advice.when == When::Around) {
                    outer.holds = outer.holds.filter(|_| outer.holds == nested.holds && !has_later);
                }
            }
            _ => {}
        }
    }
}

/// Works from the join point outwards, and records in `state` which clauses the inner layers observe.
fn remove_unobserved(
    aspects: &ResolvedAspects,
    chain: &mut Chain,
    state: &mut CflowState,
    is_observed: &dyn Fn(ClauseId, Node) -> bool,
) {
    for layer in chain.layers.iter_mut().rev().filter(|layer| layer.is_woven()) {
        if matches!(layer.role, Role::Enter(clause, _) if !state[clause.index()].is_observed) {
            layer.removal = Some(RemovalReason::Unobserved);
            continue;
        }
        layer.walk(&mut |expr| {
            if let Some(clause) = find_queried_clause(aspects, expr) {
                state[clause.index()].is_observed = true;
            }
            if let Some(callee) = Node::called_by(expr) {
                aspects
                    .clauses
                    .indices()
                    .for_each(|clause| state[clause.index()].is_observed |= is_observed(clause, callee));
            }
        });
        if let Role::Advice(advice) = &mut layer.role {
            remove_unobserved(aspects, &mut advice.nested, state, is_observed);
        }
    }
}

fn find_queried_clause(aspects: &ResolvedAspects, expr: &Expr) -> Option<ClauseId> {
    match expr.op {
        Op::InCflow(clause) | Op::CflowValue(clause, _) => Some(clause),
        _ => aspects.find_owning_clause(expr.op.state()?),
    }
}

/// What the woven layers of a chain do that the analysis depends on.
#[derive(Default)]
pub struct ChainSummary {
    pub updates: Vec<Update>,
    /// The clauses that it tests, or whose values or state it reads.
    pub queried_clauses: Vec<ClauseId>,
    pub tested_clauses: Vec<ClauseId>,
    pub callees: Vec<Node>,
    /// Those of the callees that are called inside a clause which the advice's own execution enters.
    pub enclosed_callees: Vec<(Node, ClauseId)>,
    pub has_later: bool,
}

pub struct Update {
    pub clause: ClauseId,
    /// It always runs, and encloses the whole join point.
    pub is_unconditional: bool,
}

impl ChainSummary {
    pub fn new(aspects: &ResolvedAspects, chain: &Chain) -> ChainSummary {
        let mut summary = ChainSummary::default();
        for layer in chain.list_woven() {
            layer.walk(&mut |expr| {
                summary.queried_clauses.extend(find_queried_clause(aspects, expr));
                summary.tested_clauses.extend(if let Op::InCflow(clause) = expr.op { Some(clause) } else { None });
                summary.callees.extend(Node::called_by(expr));
                summary.has_later |= matches!(expr.op, Op::Later(_));
            });
            if let Role::Enter(clause, _) = layer.role {
                summary.updates.push(Update { clause, is_unconditional: layer.residue.is_true() });
            }
            let Some(advice) = layer.as_advice() else { continue };
            for nested in advice.nested.list_woven() {
                let Role::Enter(clause, _) = nested.role else { continue };
                summary.updates.push(Update { clause, is_unconditional: false });
                if nested.residue.is_true() {
                    advice
                        .body
                        .walk(&mut |expr| summary.enclosed_callees.extend(Node::called_by(expr).zip(Some(clause))));
                }
            }
        }
        summary
    }

    /// The edges that the chain adds to the call graph, if it is at `location`.
    pub fn list_edges(&self, GraphLocation { outer, .. }: GraphLocation) -> impl Iterator<Item = (Node, Node)> {
        self.callees.iter().map(move |&callee| (outer, callee)).chain(self.has_later.then_some((Node::Later, outer)))
    }
}
