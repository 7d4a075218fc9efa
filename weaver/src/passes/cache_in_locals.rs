//! Chooses the globals that a body keeps a copy of in a local.
//!
//! ```text
//! coalesced state    local.get $copy  i64.const 9  i64.add  local.tee $copy  global.set $n
//! a tested clause    global.get $inside  local.set $copy    once, at the start of the body
//! ```
//!
//! An addition to a global waits for the previous store. With the copy, the store is off the critical path, and the
//! global is still current at any trap. A call leaves a clause's flag as it was, so one load serves every query.

use crate::analysis::StateUsage;
use crate::aspect::Per;
use crate::ir::{Op, StateId};
use crate::matcher::ResolvedAspects;
use crate::options::Cflow;
use crate::plan::FunctionPlan;
use crate::program::Opcode;
use std::collections::BTreeSet;

/// Each copy takes a register.
const MAX_CACHED_STATES: usize = 2;

pub fn cache_in_locals(plan: &mut FunctionPlan, aspects: &ResolvedAspects, usage: &StateUsage) {
    let Some(body) = &plan.body else { return };
    if plan.coalescing.is_some() && plan.sites.len() > 1 && aspects.program.has_spare_locals(plan.function) {
        let is_worthwhile = |&state: &StateId| {
            let mut increments = plan.sites.iter().flat_map(|site| site.chain.list_increments(None));
            // A value in a stack node needs a load to start with, which only a loop repays.
            let is_cheap = !matches!(aspects.get_state(state).per, Per::Stack);
            (is_cheap || body.cfg.has_region(|opcode| opcode == Opcode::Loop))
                && increments.any(|increment| increment.state == state)
        };
        plan.cached_states = usage.coalesced.iter().copied().filter(is_worthwhile).take(MAX_CACHED_STATES).collect();
    }
    if aspects.options.cflow >= Cflow::Reuse && !aspects.clauses.is_empty() {
        let mut tested = BTreeSet::new();
        for layer in plan.sites.iter().flat_map(|site| site.chain.list_woven()) {
            layer.residue.walk(&mut |expr| {
                if let Op::InCflow(clause) = expr.op {
                    tested.insert(clause);
                }
            });
        }
        plan.cached_clauses = tested.into_iter().collect();
    }
}
