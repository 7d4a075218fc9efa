//! Removes all the layers in a function that nothing can call. Its shadows stay, so that their rows are reported as zero.

use crate::analysis::{CallGraph, CflowAnalysis};
use crate::plan::{Chain, FunctionPlan, RemovalReason};
use rustc_hash::FxHashMap;
use std::sync::Arc;

pub fn remove_unreachable(plan: &mut FunctionPlan, graph: &CallGraph, analysis: &CflowAnalysis) {
    if !plan.function.is_real() || analysis.is_reachable(graph, plan.function) {
        return;
    }
    let mut replacements = FxHashMap::default();
    for site in plan.execution.iter_mut().chain(&mut plan.sites) {
        // The entry holds the old chain too, so that no other chain can take its address.
        let (_, replacement) = replacements.entry(Arc::as_ptr(&site.chain)).or_insert_with(|| {
            let mut chain = Chain::clone(&site.chain);
            chain.layers.iter_mut().for_each(|layer| layer.remove(RemovalReason::Unreachable));
            chain.summarise();
            (site.chain.clone(), Arc::new(chain))
        });
        site.chain = replacement.clone();
    }
}
