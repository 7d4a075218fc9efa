//! Counts the shadows of each advice and clause, one plan at a time.

use super::deferred_guards::list_deferred_guards;
use crate::aspect::Kind;
use crate::ir::{ClauseId, Op};
use crate::matcher::{ResolvedAspects, Rule};
use crate::plan::{AdviceId, Chain, FunctionPlan, Role, Shadow};
use format::manifest::WovenAdvice;
use index_vec::{IndexVec, index_vec};
use rustc_hash::FxHashMap;
use serde::Serialize;
use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

const NOT_POISONED: &str = "no thread panicked while counting";

#[derive(Default)]
pub struct MatchStatistics {
    pub(super) advice: IndexVec<AdviceId, AdviceCounts>,
    pub updates: ShadowCounts,
    pub queries: ShadowCounts,
    /// The shadows at which advice demotes a tail call.
    pub demoted_tail_calls: Vec<Shadow>,
    /// The clauses that have an update shadow.
    pub(super) entered_clauses: BTreeSet<ClauseId>,
    /// The advice that could prevent an indirect call, but is deferred until a target outside the module has run.
    pub(super) deferred_guards: BTreeSet<AdviceId>,
}

/// A number of shadows.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct ShadowCounts {
    /// Before analysis.
    pub matched: u64,
    /// After analysis.
    pub woven: u64,
}

#[derive(Clone, Copy, Default)]
pub(super) struct AdviceCounts {
    pub shadows: ShadowCounts,
    /// The woven shadows that keep a test at run time.
    pub tested: u64,
    /// The shadows that an open module hides.
    pub hidden: u64,
}

impl ShadowCounts {
    pub(crate) fn add(&mut self, matched: u64, woven: u64) {
        self.matched += matched;
        self.woven += woven;
    }
}

impl MatchStatistics {
    fn add_chain(&mut self, chain: &Chain, site_count: u64) {
        chain.hidden.iter().for_each(|&(advice, _)| self.advice[advice].hidden += site_count);
        chain.visit_layers(&mut |layer| {
            let woven_count = site_count * u64::from(layer.is_woven() || layer.is_merged());
            match &layer.role {
                Role::Advice(advice) if advice.id != AdviceId::EXIT => {
                    let counts = &mut self.advice[advice.id];
                    counts.shadows.add(site_count, woven_count);
                    counts.tested += woven_count * u64::from(!layer.residue.is_true() && advice.increments.is_none());
                }
                Role::Enter(clause, _) => {
                    self.entered_clauses.insert(*clause);
                    self.updates.add(site_count, woven_count);
                }
                _ => {}
            }
            let mut query_count = 0;
            layer.residue.walk(&mut |expr| query_count += u64::from(matches!(expr.op, Op::InCflow(_))));
            self.queries
                .add(site_count * (query_count + layer.decided_queries.len() as u64), woven_count * query_count);
        });
    }

    /// The counts of each advice, as the manifest and the weave report have them.
    pub fn list_woven_advice(&self, aspects: &ResolvedAspects) -> Vec<WovenAdvice> {
        let describe = |(rule, counts): (&Rule, &AdviceCounts)| WovenAdvice {
            aspect: rule.get_aspect().name.clone(),
            kind: rule.advice.when.key().to_owned(),
            pointcut: rule.advice.pointcut.text.clone(),
            matched: counts.shadows.matched,
            woven: counts.shadows.woven,
            tested: counts.tested,
        };
        aspects.advice.iter().zip(&self.advice).map(describe).collect()
    }
}

/// Takes plans from any number of threads.
pub struct StatisticsCollector<'c> {
    aspects: &'c ResolvedAspects<'c>,
    has_pending_calls: bool,
    statistics: Mutex<MatchStatistics>,
}

impl<'c> StatisticsCollector<'c> {
    pub fn new(aspects: &'c ResolvedAspects<'c>, has_pending_calls: bool) -> StatisticsCollector<'c> {
        let advice = index_vec![AdviceCounts::default(); aspects.advice.len()];
        let statistics = Mutex::new(MatchStatistics { advice, ..MatchStatistics::default() });
        StatisticsCollector { aspects, has_pending_calls, statistics }
    }

    pub fn add_plan(&self, plan: &FunctionPlan) {
        let mut site_counts: FxHashMap<*const Chain, (&Chain, u64)> = FxHashMap::default();
        plan.list_sites()
            .for_each(|site| site_counts.entry(Arc::as_ptr(&site.chain)).or_insert((&site.chain, 0)).1 += 1);
        let deferred_guards =
            if self.has_pending_calls { list_deferred_guards(self.aspects, plan) } else { Vec::new() };
        let mut statistics = self.statistics.lock().expect(NOT_POISONED);
        statistics.deferred_guards.extend(deferred_guards);
        site_counts.into_values().for_each(|(chain, site_count)| statistics.add_chain(chain, site_count));
        if plan.function.is_real() && self.aspects.program.summary(plan.function).has_tail_calls {
            let has_tail_call = |shadow: &Shadow| {
                shadow.kind == Kind::Execution
                    || plan.body.as_ref().is_some_and(|body| body[shadow.instr].opcode.is_tail_call())
            };
            let shadows = plan.list_sites().filter(|site| site.chain.keeps_frame).map(|site| site.shadow);
            statistics.demoted_tail_calls.extend(shadows.filter(has_tail_call));
        }
    }

    pub fn finish(self) -> MatchStatistics {
        self.statistics.into_inner().expect(NOT_POISONED)
    }
}
