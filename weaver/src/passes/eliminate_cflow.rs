//! Replaces each `cflow` query that the call graph decides by a constant, and removes updates that no query observes.
//!
//! ```text
//! before   enter cflow(parse) in `parse`;   if in_cflow { advice } in a function that only `parse` calls
//! after    nothing in `parse`;              advice
//! ```

use crate::analysis::{CallGraph, CflowAnalysis};
use crate::ir::Op;
use crate::matcher::ShadowView;
use crate::plan::{Chain, Role};

pub fn eliminate_cflow(chain: &mut Chain, view: &ShadowView, graph: &CallGraph, cflow: &CflowAnalysis) {
    let mut has_cflow = false;
    chain.visit_layers(&mut |layer| {
        has_cflow |= matches!(layer.role, Role::Enter(..)) || layer.contains(|op| matches!(op, Op::InCflow(_)));
    });
    // Asking the view makes the chain specific to a function, so only chains that have a `cflow` do so.
    if has_cflow {
        cflow.simplify_chain(graph, chain, graph.locate_view(view));
    }
}
