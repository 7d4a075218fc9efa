//! Generates the object of one function from its plan.

use super::builder::{FunctionObject, ObjectBuilder, SyntheticFunction};
use super::context::Context;
use super::emitter::{Core, Emitter, JoinPoint};
use super::storage::{entries, pending_call, startup, suspension};
use super::synthetic::state_file;
use crate::analysis::EntryPoint;
use crate::aspect::{Kind, Per, When};
use crate::ir::StateId;
use crate::layout::GlobalIdx;
use crate::plan::{Chain, FunctionPlan, Shadow, Site};
use crate::program::{Body, FuncIdx, Target};
use smallvec::SmallVec;
use std::sync::Arc;

pub fn generate_function(cx: &Context, plan: &FunctionPlan) -> FunctionObject {
    let function = plan.function;
    let edits_body = function.is_real() && needs_body_edits(cx, plan);
    let decoded = (edits_body && plan.body.is_none()).then(|| Body::decode(cx.program, function));
    let mut emitter = Emitter::new(cx, plan, plan.body.as_ref().or(decoded.as_ref()).filter(|_| edits_body));
    if !function.is_real() {
        plan.sites.iter().for_each(|site| define_detached_site(&mut emitter, site));
    } else if edits_body
        || plan.execution.as_ref().is_some_and(|site| site.chain.has_woven_layers())
        || has_entry_prologue(cx, function)
        || cx.analyses.resolves_pending_calls(function)
        || cx.startup.has_entry_check(cx.aspects, function)
    {
        emit_execution(&mut emitter);
    }
    declare_rows(&mut emitter.out, plan, emitter.has_written_body);
    emitter.out.finish()
}

/// Whether the program's instructions must be visited, and cannot be copied whole after a prologue.
fn needs_body_edits(cx: &Context, plan: &FunctionPlan) -> bool {
    let summary = cx.program.summary(plan.function);
    let is_enclosed =
        plan.execution.iter().flat_map(|site| site.chain.list_woven()).any(|layer| !layer.is(When::Before));
    let is_host_call = |target| matches!(target, Target::Direct(callee) if cx.analyses.is_host_call(callee));
    is_enclosed
        || plan.counters.is_some()
        || plan.goroutines.frame.is_some()
        || !plan.goroutines.dispatches.is_empty()
        || !summary.calls.is_empty() && !cx.functions.is_identity()
        || !summary.references.is_empty() && cx.renumbers_references()
        || summary.has_unreachable && cx.analyses.recovery.intercepts_traps()
        || summary.has_throws && cx.analyses.recovery.intercepts_throws()
        || cx.analyses.recovery.intercepts_traps()
            && (summary.list_targets().any(is_host_call) || cx.program.may_invoke(plan.function))
        || cx.startup.is_flushed_in(cx.program, plan.function)
        || plan.sites.iter().any(|site| site.chain.has_woven_layers())
}

fn has_entry_prologue(cx: &Context, function: FuncIdx) -> bool {
    cx.analyses.recovery.find_entry_point(cx.program, function) == Some(EntryPoint::Prologue)
}

fn emit_execution(emitter: &mut Emitter) {
    let (cx, plan, out) = (emitter.cx, emitter.plan, &mut emitter.out);
    let (function, signature) = (plan.function, cx.program.signature_of(plan.function).clone());
    let interrupted = out.begin_function(&signature, cx.program.locals(function));
    if has_entry_prologue(cx, function) {
        entries::emit_prologue(out, function, &signature);
    }
    if cx.startup.has_entry_check(cx.aspects, function) {
        match cx.startup.buffer {
            Some(buffer) => startup::flush_if_started(out, buffer),
            None => startup::run_late_start(out),
        }
    }
    if cx.analyses.resolves_pending_calls(function) {
        pending_call::emit_prologue(out, function);
    }
    plan.goroutines.entry_test.into_iter().for_each(|test| emitter.emit_go_entry_test(test));
    plan.goroutines.frame.iter().for_each(|frame| emitter.emit_go_prologue(frame));
    let point = JoinPoint::with_params(Shadow::of_execution(cx.program, function), Core::Body, signature);
    let is_derived = plan.counters.as_ref().is_some_and(|counters| counters.derives_execution);
    let layers = plan.execution.as_ref().filter(|_| !is_derived).map_or(&[][..], |site| &site.chain.layers);
    let has_cleanups = || {
        let is_tail_call =
            |site: &&Site| emitter.body.is_some_and(|body| body[site.shadow.instr].opcode.is_tail_call());
        let sites = plan.sites.iter().filter(is_tail_call).chain(&plan.execution);
        sites.flat_map(|site| site.chain.list_woven()).any(|layer| !layer.is(When::Before) || layer.needs_callee())
    };
    if cx.program.summary(function).has_tail_calls && !plan.keeps_frame() && has_cleanups() {
        emitter.emit_with_preserved_tail_calls(|emitter| emitter.emit_layers(&point, layers));
    } else if let Some(site) = plan.execution.as_ref().filter(|site| !site.chain.list_restored_operands().is_empty()) {
        emitter.emit_with_restored_operands(&point, &site.chain);
    } else {
        emitter.emit_layers(&point, layers);
    }
    emitter.out.end_body(interrupted);
}

/// A shadow that is in no body gets a function of its own.
fn define_detached_site<'e>(emitter: &mut Emitter<'e>, site: &'e Site) {
    let (cx, shadow, callee) = (emitter.cx, site.shadow, FuncIdx(site.shadow.successor));
    let (synthetic, core, signature) = match (shadow.kind, shadow.function) {
        (Kind::Start, _) if !cx.startup.has_start_code => return,
        (Kind::Start, _) => {
            (SyntheticFunction::Start, cx.program.start.map_or(Core::Nothing, Core::Call), Arc::default())
        }
        (Kind::Exit, _) => (SyntheticFunction::Exit, Core::Nothing, Arc::default()),
        (_, FuncIdx::INSTANCE) => {
            (SyntheticFunction::InstanceCall(callee), Core::Call(callee), cx.program.signature_of(callee).clone())
        }
        _ => (SyntheticFunction::AdviceCall(callee), Core::Call(callee), cx.program.signature_of(callee).clone()),
    };
    emitter.define_function(synthetic, shadow.kind.name(), &signature, |emitter, _| {
        match shadow.kind {
            Kind::Start => emit_start_prologue(&mut emitter.out),
            Kind::Exit => emit_exit_prologue(&mut emitter.out),
            _ => {}
        }
        let is_advice_call = shadow.function == FuncIdx::ADVICE;
        let outer_state = is_advice_call.then(|| suspension::enter_normal_state(&mut emitter.out, callee)).flatten();
        emitter.emit_layers(&JoinPoint::with_params(shadow, core, signature.clone()), &site.chain.layers);
        outer_state.into_iter().for_each(|state| suspension::leave_normal_state(&mut emitter.out, state));
        match (shadow.kind, cx.startup.buffer) {
            (Kind::Exit, _) => state_file::save_state(&mut emitter.out),
            (Kind::Start, Some(buffer)) => startup::mark_started(&mut emitter.out, buffer),
            _ => {}
        }
    });
}

fn return_unless_first_call(out: &mut ObjectBuilder, has_run: Option<GlobalIdx>) {
    if let Some(has_run) = has_run {
        out.code.sink().global_get(has_run.0).br_if(0);
        out.code.set_global_to(has_run, 1);
    }
}

fn emit_start_prologue(out: &mut ObjectBuilder) {
    return_unless_first_call(out, out.cx.layout.control.has_started);
    for (id, library) in out.cx.libraries.libraries.iter_enumerated() {
        library.list_initialisers().for_each(|function| out.code.call(SyntheticFunction::Linked(Some(id), function)));
    }
}

fn emit_exit_prologue(out: &mut ObjectBuilder) {
    return_unless_first_call(out, out.cx.layout.control.has_exited);
    if out.cx.startup.is_late {
        startup::run_late_start(out);
    }
    pending_call::resolve_as_outside(out);
}

/// Records a row for everything that matched, whether or not any code for it was written.
fn declare_rows(out: &mut ObjectBuilder, plan: &FunctionPlan, has_written_body: bool) {
    let mut function_rows = Vec::new();
    if out.cx.aspects.advice.iter().any(|rule| !rule.row_states.is_empty() || rule.reads_shadow) {
        let mut completed_chain = None;
        for site in plan.list_sites() {
            if completed_chain != Some(Arc::as_ptr(&site.chain)) {
                let depends_on_shadow =
                    declare_chain_rows(out, site.shadow, &site.chain, has_written_body, &mut function_rows);
                completed_chain = (!depends_on_shadow).then_some(Arc::as_ptr(&site.chain));
            }
        }
    }
    // The record has the function's source line, which a row of a map must show however its increments are counted.
    let may_be_map_key = || out.cx.aspects.has_map_by_function() && plan.list_sites().next().is_some();
    if plan.function.is_real() && (!function_rows.is_empty() || !out.recorder.bytes.is_empty() || may_be_map_key()) {
        out.record_shadow(Shadow::of_execution(out.cx.program, plan.function));
    }
    function_rows.into_iter().for_each(|state| out.recorder.record_row(state.0, None));
}

/// Returns whether `chain` may declare more at another shadow.
fn declare_chain_rows(
    out: &mut ObjectBuilder,
    shadow: Shadow,
    chain: &Chain,
    has_written_body: bool,
    function_rows: &mut Vec<StateId>,
) -> bool {
    let (aspects, mut depends_on_shadow) = (out.cx.aspects, false);
    for (layer, advice) in chain.layers.iter().filter_map(|layer| Some((layer, layer.as_advice()?))) {
        let Some(rule) = aspects.advice.get(advice.id) else { continue };
        // An increment that was recorded gives its state a row already.
        let increments = advice.increments.iter().filter(|_| layer.is_woven() && has_written_body);
        let lists = increments.flat_map(|increments| increments.by_successor.iter().chain([&increments.always]));
        let mut incremented = SmallVec::<[StateId; 4]>::new();
        lists.flatten().for_each(|increment| incremented.push(increment.state));
        incremented.sort_unstable();
        for &state in &rule.row_states {
            if matches!(aspects.get_state(state).per, Per::Function) {
                function_rows.extend((!function_rows.contains(&state)).then_some(state));
            } else if incremented.binary_search(&state).is_err() {
                depends_on_shadow = true;
                if !out.has_shadow_slot(state, shadow) {
                    out.record_shadow(shadow);
                    out.recorder.record_row(state.0, None);
                }
            }
        }
        if rule.reads_shadow {
            out.record_shadow(shadow);
        }
        let nested_shadow = shadow.to_advice_execution(advice.id);
        depends_on_shadow |=
            rule.reads_shadow | declare_chain_rows(out, nested_shadow, &advice.nested, has_written_body, function_rows);
    }
    depends_on_shadow
}
