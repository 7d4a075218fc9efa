//! Places counters on the edges off a spanning tree of the flow graph (Knuth; Ball and Larus).
//!
//! ```text
//! before   n0 += 1;  if { n1 += 1 } else { n2 += 1 };  n3 += 1
//! after    if { c0 += 1 } else { c1 += 1 }             n0 = n3 = c0 + c1, solved when state is read
//! ```
//!
//! If the function's call sites give `n0`, one of the two counters suffices.

mod flow_graph;
mod frequencies;
mod probabilities;
mod spanning_tree;

use crate::analysis::{Analyses, CountingMode};
use crate::plan::{CounterPlacement, FunctionPlan, InsertionPoint};
use flow_graph::FlowGraph;
use index_vec::Idx;

pub fn place_counters(plan: &mut FunctionPlan, analyses: &Analyses) {
    let (aspects, derived_entries) = (analyses.graph.aspects, &analyses.derived_entries);
    let Some(body) = plan.body.as_ref().filter(|_| analyses.states.has_edge_derived) else { return };
    let counts_calls =
        derived_entries.contains_callee_of(aspects.program, plan.function) && analyses.is_reachable(plan.function);
    if !counts_calls && !plan.has_constant_increments() {
        return;
    }
    let FlowGraph { mut edges, nodes, counted_calls, merged_successors } = flow_graph::build(plan, body, analyses);
    if !edges.iter().any(|edge| edge.is_needed) {
        return;
    }
    let derives_execution = can_derive_execution(plan, analyses);
    edges[0].is_needed |= derives_execution;
    let is_entry_known = derived_entries.contains(plan.function);
    let tree = spanning_tree::select_counters(&mut edges, &nodes, is_entry_known);
    let derives_entry = is_entry_known && std::mem::take(&mut edges[0].has_counter);
    let counted_edges = || edges.iter().filter(|edge| edge.has_counter);
    for edge in counted_edges() {
        if let InsertionPoint::OnEdge(id) = edge.start {
            plan.split_edges.grow_and_insert(id.index());
        }
    }
    let has_base_local = counted_edges().count() > 1 && aspects.program.has_spare_locals(plan.function);
    plan.counters = Some(CounterPlacement {
        edges,
        tree,
        has_base_local,
        derives_entry,
        derives_execution,
        counted_calls,
        merged_successors,
    });
}

/// Whether all the advice on the execution is increments that the count of the entry edge gives.
fn can_derive_execution(plan: &FunctionPlan, analyses: &Analyses) -> bool {
    let Some(chain) = plan.execution.as_ref().map(|site| &site.chain) else { return false };
    // Asyncify and Go enter a body again to resume an execution.
    let may_resume = analyses.graph.aspects.asyncify.is_some() || analyses.goroutines.is_some();
    let mut modes = chain.list_increments(None).map(|increment| analyses.states.modes[increment.state]);
    chain.has_increments
        && chain.has_only_increments
        && !may_resume
        && modes.all(|mode| mode == CountingMode::EdgeDerived)
}
