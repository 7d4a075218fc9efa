//! Makes the join points of a Go module follow its source: a function that is unwound and resumed is one execution.
//!
//! ```text
//! function with advice or scopes    records its frame when it is unwound; skips `before` when it is resumed
//!   with only entry code            skips that unless its `pc` is zero and its stack is large enough
//! call with `after` advice          runs that when the caller is resumed, if the callee unwound
//! call in a dispatch loop           restores the frame's scopes, and is no `call` join point except for guards
//! ```

use crate::analysis::Goroutines;
use crate::aspect::{Kind, When};
use crate::ir::Op;
use crate::matcher::ResolvedAspects;
use crate::plan::{
    AroundDecision, AroundReason, AroundStrategy, ContinuedCall, EntryCall, EntryTest, FunctionPlan, Layer,
};
use crate::plan::{ProceedMode, RemovalReason, Role, Site, SiteIdx, SuspendedFrame};
use crate::program::{Body, Opcode, Program};
use crate::toolchain::go;
use format::abi::{GO_MCALL, GO_MORESTACK, GO_TAIL_JUMP};
use std::sync::Arc;

pub fn track_goroutines<'a>(plan: &mut FunctionPlan<'a>, aspects: &ResolvedAspects<'a>, goroutines: &Goroutines) {
    let (program, function) = (aspects.program, plan.function);
    if !function.is_real() {
        return;
    }
    if goroutines.tracks_frames && !go::is_resumable(program, function) {
        plan.goroutines.entry_calls = plan.sites.indices().filter_map(|site| plan_entry_call(plan, site)).collect();
    }
    if go::may_dispatch(program, function) {
        let body = plan.body.get_or_insert_with(|| Body::decode(program, function));
        let dispatches = goroutines.runtime.list_dispatches(body);
        let is_dispatch = |site: &&mut Site| dispatches.binary_search(&site.shadow.instr).is_ok();
        plan.sites.iter_mut().filter(is_dispatch).for_each(|site| remove_call_advice(site, aspects));
        plan.goroutines.dispatches = if goroutines.tracks_frames { dispatches } else { Vec::new() };
    } else if go::is_resumable(program, function) && observes_resumption(plan, aspects, goroutines) {
        let body = plan.body.get_or_insert_with(|| Body::decode(program, function));
        if goroutines.tracks_frames {
            plan.goroutines.frame = Some(plan_frame(plan, goroutines));
        } else {
            plan.goroutines.entry_test = Some(EntryTest { stack_margin: go::find_stack_margin(body) });
        }
    }
}

/// `around` advice must leave the code that records and restores a frame in the function itself.
pub fn keep_around_in_place(plan: &mut FunctionPlan, aspects: &ResolvedAspects) {
    let mut keys = Vec::new();
    for site in plan.list_sites().filter(|site| site.chain.has_around && site.may_unwind_go(aspects.program, plan)) {
        let around_advice = site.chain.list_woven().filter(|layer| layer.is(When::Around)).filter_map(Layer::as_advice);
        keys.extend(around_advice.map(|advice| (site.shadow, advice.id)));
    }
    let decision =
        AroundDecision { strategy: AroundStrategy::InPlace(ProceedMode::Jump), reason: AroundReason::GoFrame };
    keys.into_iter().for_each(|(shadow, advice)| plan.set_around_decision(shadow, advice, decision));
}

/// A guard stays, since any module can have a dispatch loop.
fn remove_call_advice(site: &mut Site, aspects: &ResolvedAspects) {
    let chain = Arc::make_mut(&mut site.chain);
    for layer in chain.layers.iter_mut().filter(|layer| layer.is_woven()) {
        let Some(rule) = layer.as_advice().and_then(|advice| aspects.advice.get(advice.id)) else { continue };
        let kinds = rule.selector.pointcut.kinds;
        let is_guard = rule.get_aspect().is_guard || layer.contains(|op| matches!(op, Op::Trap(_)));
        if site.shadow.kind == Kind::Instr && !kinds.has(Kind::Instr) && !is_guard {
            layer.remove(RemovalReason::GoDispatch);
        }
    }
    chain.summarise();
}

fn observes_resumption(plan: &FunctionPlan, aspects: &ResolvedAspects, goroutines: &Goroutines) -> bool {
    let program = aspects.program;
    let can_be_resumed = program.summary(plan.function).list_targets().any(|target| go::may_unwind(program, target));
    let mut layers = plan.execution.iter().flat_map(|site| site.chain.list_woven());
    let is_metering =
        |layer: &Layer| layer.as_advice().is_some_and(|advice| goroutines.metering_advice.contains(&advice.id));
    goroutines.tracks_frames && plan.function == goroutines.runtime.morestack
        || can_be_resumed && !goroutines.scopes.is_empty()
        || layers.any(|layer| !is_metering(layer) && (can_be_resumed || layer.runs_on_return()))
        || goroutines.tracks_frames && plan.sites.iter().any(|site| is_continued(site, plan, aspects.program))
}

fn is_continued(site: &Site, plan: &FunctionPlan, program: &Program) -> bool {
    site.chain.list_woven().any(Layer::runs_on_return) && site.may_unwind_go(program, plan)
}

fn plan_entry_call(plan: &FunctionPlan, index: SiteIdx) -> Option<EntryCall> {
    let (body, site) = (plan.body.as_ref()?, &plan.sites[index]);
    if !is_continued(site, plan, body.program) || body.get_target(site.shadow.instr).is_indirect() {
        return None;
    }
    let loop_call = go::find_export_loop(body, site.shadow.instr);
    let never_returns = body[site.shadow.instr.next()].opcode == Opcode::Drop;
    (loop_call.is_some() || never_returns).then_some(EntryCall { site: index, loop_call })
}

fn plan_frame(plan: &FunctionPlan, goroutines: &Goroutines) -> SuspendedFrame {
    let body = plan.body.as_ref().expect("the body was decoded");
    let kind = match plan.function {
        function if function == goroutines.runtime.morestack => GO_MORESTACK,
        function if go::is_mcall(body.program, function) => GO_MCALL,
        _ if body.list_live_calls().any(|call| go::is_tail_jump(body, call)) => GO_TAIL_JUMP,
        _ => 0,
    };
    let list_continued = || plan.sites.iter_enumerated().filter(|(_, site)| is_continued(site, plan, body.program));
    let continue_call = |(index, site): (_, &Site)| {
        let return_pc = go::find_return_pc(body, site.shadow.instr);
        ContinuedCall { site: index, return_pc }
    };
    let has_after_advice = plan.list_sites().any(|site| site.chain.list_woven().any(Layer::runs_on_return));
    let needs_completion = has_after_advice && matches!(kind, GO_MCALL | GO_TAIL_JUMP);
    let mut call_layers = list_continued().flat_map(|(_, site)| site.chain.list_woven());
    SuspendedFrame {
        kind,
        completion_slot: goroutines.slots.get(&plan.function).copied().filter(|_| needs_completion),
        continued_calls: list_continued().map(continue_call).collect(),
        has_call_scopes: call_layers.any(|layer| matches!(layer.role, Role::Enter(..))),
    }
}
