//! Reachability, and abc's three `cflow` analyses, on the call graph.
//!
//! - mayCflow: a query that no update can reach is false.
//! - mustCflow: a query that can be reached only through an update is true.
//! - necessaryShadows: an update from which no remaining query can be reached is removed.
//!
//! Advice that remains adds call edges, which may make more advice reachable, so this iterates to a fixed point.

use super::call_graph::{CallGraph, GraphLocation, Node, NodeId, NodeSet};
use super::cflow_rewrite::{CflowState, ChainSummary, ClauseState, rewrite_chain};
use super::summaries::ShadowSummary;
use crate::ir::ClauseId;
use crate::plan::Chain;
use crate::program::FuncIdx;
use index_vec::{IndexVec, index_vec};
use rustc_hash::{FxHashMap, FxHashSet};
use std::sync::Arc;

pub struct CflowAnalysis {
    reachable: NodeSet,
    /// While the analysis runs, the later clauses are missing.
    pub(super) clauses: IndexVec<ClauseId, ClauseExtent>,
}

pub(super) struct ClauseExtent {
    /// The nodes that run directly inside an update.
    pub entered_nodes: Vec<Node>,
    /// The edges that always pass through an update.
    pub covered_edges: FxHashSet<(NodeId, NodeId)>,
    maybe_inside: NodeSet,
    maybe_outside: NodeSet,
    /// The nodes that lead to a query that remains. `None` until those are known.
    observing: Option<NodeSet>,
    /// The nodes that lead to an update that remains.
    pub updating: NodeSet,
    /// Some shadow still tests whether the clause holds, and does not only read its values.
    is_tested: bool,
}

impl CflowAnalysis {
    /// Also adds to `graph` the calls of the advice that remains.
    pub fn run(graph: &mut CallGraph, summaries: &[ShadowSummary]) -> CflowAnalysis {
        let clause_ids = graph.aspects.clauses.indices();
        let mut analysis = loop {
            let reachable = graph.find_reachable([Node::Root], |_, _| true);
            let mut analysis = CflowAnalysis { reachable, clauses: IndexVec::new() };
            for clause in clause_ids.clone() {
                analysis.clauses.push(analysis.find_extent(graph, summaries, clause));
            }
            let mut edges = Vec::new();
            analysis.visit_remaining(graph, summaries, |shadow, chain| edges.extend(chain.list_edges(shadow.location)));
            if !graph.add_edges(edges) {
                break analysis;
            }
        };
        // An outer clause's updates are queries of the inner clauses, so it goes first.
        for clause in clause_ids.rev() {
            let mut query_nodes = Vec::new();
            analysis.visit_remaining(graph, summaries, |shadow, chain| {
                query_nodes.extend(chain.queried_clauses.contains(&clause).then_some(shadow.location.outer));
            });
            analysis.clauses[clause].observing = Some(graph.find_ancestors(query_nodes));
        }
        analysis.find_remaining_updates(graph, summaries);
        analysis
    }

    /// Adds to `graph` the calls of all advice, for a weave that removes none.
    pub fn add_all_edges(graph: &mut CallGraph, summaries: &[ShadowSummary]) {
        let mut edges = Vec::new();
        for shadow in summaries {
            edges.extend(ChainSummary::new(graph.aspects, &shadow.chain).list_edges(shadow.location));
        }
        graph.add_edges(edges);
    }

    fn find_extent(&self, graph: &CallGraph, summaries: &[ShadowSummary], clause: ClauseId) -> ClauseExtent {
        let (mut entered_nodes, mut covered_edges) = (Vec::new(), FxHashSet::default());
        // For each edge that advice adds, how many of its calls may be made outside the clause.
        let mut outside_counts = FxHashMap::<_, usize>::default();
        self.visit_remaining(graph, summaries, |shadow, chain| {
            let GraphLocation { outer, inner } = shadow.location;
            let create_edge = |callee| (graph.get_id(outer), graph.get_id(callee));
            chain.callees.iter().for_each(|&callee| *outside_counts.entry(create_edge(callee)).or_default() += 1);
            for &(callee, _) in chain.enclosed_callees.iter().filter(|&&(_, enclosing)| enclosing == clause) {
                outside_counts.entry(create_edge(callee)).and_modify(|count| *count -= 1);
            }
            for update in chain.updates.iter().filter(|update| update.clause == clause) {
                entered_nodes.extend(chain.callees.iter().copied().chain(inner));
                let is_covered = update.is_unconditional && shadow.covers_edge && !chain.has_later;
                covered_edges.extend(inner.filter(|_| is_covered).map(create_edge));
            }
        });
        covered_edges.extend(outside_counts.into_iter().filter_map(|(edge, count)| (count == 0).then_some(edge)));
        ClauseExtent {
            maybe_inside: graph.find_reachable(entered_nodes.iter().copied(), |_, _| true),
            maybe_outside: graph.find_reachable([Node::Root], |from, to| !covered_edges.contains(&(from, to))),
            observing: None,
            updating: NodeSet::default(),
            is_tested: true,
            entered_nodes,
            covered_edges,
        }
    }

    fn find_remaining_updates(&mut self, graph: &CallGraph, summaries: &[ShadowSummary]) {
        let mut update_nodes: IndexVec<ClauseId, _> = index_vec![Vec::new(); self.clauses.len()];
        let mut tested_clauses = FxHashSet::<ClauseId>::default();
        self.visit_remaining(graph, summaries, |shadow, chain| {
            tested_clauses.extend(&chain.tested_clauses);
            chain.updates.iter().for_each(|update| update_nodes[update.clause].push(shadow.location.outer));
        });
        for ((clause, extent), nodes) in self.clauses.iter_mut_enumerated().zip(update_nodes) {
            (extent.updating, extent.is_tested) = (graph.find_ancestors(nodes), tested_clauses.contains(&clause));
        }
    }

    /// Visits each reachable shadow, with what is left of its chain given the results so far.
    fn visit_remaining(
        &self,
        graph: &CallGraph,
        summaries: &[ShadowSummary],
        mut visit: impl FnMut(&ShadowSummary, &ChainSummary),
    ) {
        let mut cache = FxHashMap::default();
        for shadow in summaries.iter().filter(|shadow| graph.contains(&self.reachable, shadow.location.outer)) {
            let key = (Arc::as_ptr(&shadow.chain), self.get_state(graph, shadow.location));
            let summary = cache.entry(key).or_insert_with_key(|(_, state)| {
                let mut chain = Chain::clone(&shadow.chain);
                rewrite_chain(graph.aspects, &mut chain, state.clone(), &|clause, node| {
                    self.is_observed(graph, clause, Some(node))
                });
                ChainSummary::new(graph.aspects, &chain)
            });
            visit(shadow, summary);
        }
    }

    pub fn is_reachable(&self, graph: &CallGraph, function: FuncIdx) -> bool {
        graph.contains(&self.reachable, Node::Entry(function))
    }

    /// Whether some query of `clause` remains that is a test, and not only a read of its values.
    pub fn is_tested(&self, clause: ClauseId) -> bool {
        self.clauses[clause].is_tested
    }

    /// Whether `clause` holds at `node`, if the graph decides that.
    pub fn decide_query(&self, graph: &CallGraph, clause: ClauseId, node: Node) -> Option<bool> {
        let extent = self.clauses.get(clause)?;
        match (graph.contains(&extent.maybe_inside, node), graph.contains(&extent.maybe_outside, node)) {
            (false, _) => Some(false),
            (true, false) => Some(true),
            (true, true) => None,
        }
    }

    /// Whether a query of `clause` may be reached from `node`.
    fn is_observed(&self, graph: &CallGraph, clause: ClauseId, node: Option<Node>) -> bool {
        let observing = self.clauses.get(clause).and_then(|extent| extent.observing.as_ref());
        observing.is_none_or(|observing| node.is_some_and(|node| graph.contains(observing, node)))
    }

    fn get_state(&self, graph: &CallGraph, location: GraphLocation) -> CflowState {
        let get_clause_state = |clause| ClauseState {
            holds: self.decide_query(graph, clause, location.outer),
            is_observed: self.is_observed(graph, clause, location.inner),
        };
        graph.aspects.clauses.indices().map(get_clause_state).collect()
    }

    /// Applies the results to a chain at `location`.
    pub fn simplify_chain(&self, graph: &CallGraph, chain: &mut Chain, location: GraphLocation) {
        let is_observed = |clause, node| self.is_observed(graph, clause, Some(node));
        rewrite_chain(graph.aspects, chain, self.get_state(graph, location), &is_observed);
    }
}
