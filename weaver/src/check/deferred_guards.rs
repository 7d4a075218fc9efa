//! Warns of advice that could prevent or change an indirect call, but is deferred to a target that may be outside the module.

use super::statistics::MatchStatistics;
use crate::diagnostics::Diagnostic;
use crate::matcher::ResolvedAspects;
use crate::plan::{AdviceId, FunctionPlan, Layer, Site};
use crate::program::FuncIdx;

pub fn list_deferred_guards(aspects: &ResolvedAspects, plan: &FunctionPlan) -> Vec<AdviceId> {
    let may_reach_outside = |site: &&Site| {
        let target = site.shadow.get_target(plan.body.as_ref()).filter(|target| target.is_indirect());
        let class = target.map(|target| aspects.program.targets().get_class(target));
        class.is_some_and(|class| class.fixed_table.is_none() && class.reaches_outside)
    };
    let sites = plan.sites.iter().filter(may_reach_outside);
    let deferred = sites.flat_map(|site| site.chain.list_woven().skip_while(|layer| !layer.needs_callee()));
    let guards = deferred.filter(|layer| layer.is_guard() && aspects.applies_to_callee(layer, FuncIdx::OUTSIDE));
    guards.filter_map(Layer::as_advice).map(|advice| advice.id).filter(|&id| id != AdviceId::EXIT).collect()
}

pub fn create_deferred_guard_warnings(aspects: &ResolvedAspects, statistics: &MatchStatistics) -> Vec<Diagnostic> {
    let create_warning = |&id: &AdviceId| {
        let rule = &aspects.advice[id];
        rule.get_aspect().source.warning(rule.advice.pointcut.span.error(
            "this advice cannot stop or change an indirect call to a target outside the module, and traps if it tries",
            "it is deferred until the target is known, since it or enclosing advice depends on the target, and by then such a target has run",
        ))
    };
    statistics.deferred_guards.iter().map(create_warning).collect()
}
