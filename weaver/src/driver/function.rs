//! The order of the passes. Chain passes run as the matcher builds each chain, and function passes on the finished plan.

use crate::analysis::Analyses;
use crate::matcher::{ChainPasses, ResolvedAspects, ShadowView};
use crate::passes;
use crate::plan::{Chain, FunctionPlan};
use crate::program::FuncIdx;

pub struct FunctionPipeline<'p> {
    aspects: &'p ResolvedAspects<'p>,
    analyses: &'p Analyses<'p>,
}

impl ChainPasses for FunctionPipeline<'_> {
    fn run(&self, chain: &mut Chain, view: &ShadowView) {
        let Analyses { graph, scopes, states, .. } = self.analyses;
        passes::defer_advice(chain, view);
        CflowOnly(self.analyses).run(chain, view);
        passes::resume_layers(chain, view, self.aspects);
        passes::insert_scopes(chain, view, graph, scopes);
        passes::find_increments(chain, view, states);
    }

    fn adds_layers_to_calls(&self, function: FuncIdx) -> bool {
        let Analyses { graph, scopes, .. } = self.analyses;
        let mut targets = self.aspects.program.summary(function).list_targets();
        !scopes.is_empty() && targets.any(|target| !scopes.list_clobbered(graph, target).is_empty())
    }
}

impl<'p> FunctionPipeline<'p> {
    pub fn new(aspects: &'p ResolvedAspects<'p>, analyses: &'p Analyses<'p>) -> FunctionPipeline<'p> {
        FunctionPipeline { aspects, analyses }
    }

    pub fn run_function_passes(&self, plan: &mut FunctionPlan<'p>) {
        let Analyses { graph, states, unwinding, hotness, .. } = self.analyses;
        self.remove_dead_advice(plan);
        if let Some(goroutines) = &self.analyses.goroutines {
            passes::track_goroutines(plan, self.aspects, goroutines);
        } else {
            passes::merge_conditional_increments(plan, self.aspects);
        }
        passes::place_counters(plan, self.analyses);
        passes::coalesce_increments(plan, states, graph, unwinding);
        passes::fence_loads(plan);
        passes::cache_in_locals(plan, self.aspects, states);
        passes::select_around(plan, self.aspects, hotness);
        if self.analyses.goroutines.is_some() {
            passes::keep_around_in_place(plan, self.aspects);
        }
    }

    /// The function passes that decide which advice is woven. The later ones decide only how.
    pub fn remove_dead_advice(&self, plan: &mut FunctionPlan) {
        if let Some(cflow) = &self.analyses.cflow {
            passes::remove_unreachable(plan, &self.analyses.graph, cflow);
        }
    }
}

/// The one chain pass that `declare` rules need. They apply to unreachable code too.
pub struct CflowOnly<'c>(pub &'c Analyses<'c>);

impl ChainPasses for CflowOnly<'_> {
    fn run(&self, chain: &mut Chain, view: &ShadowView) {
        let Analyses { graph, cflow, .. } = self.0;
        if let Some(cflow) = cflow.as_ref().filter(|_| !graph.aspects.clauses.is_empty()) {
            passes::eliminate_cflow(chain, view, graph, cflow);
        }
    }
}
