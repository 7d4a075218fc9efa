//! `around` advice that is deferred to the callee of an indirect call.
//!
//! The advice must replace the callee. So the callee's prologue passes control to an interceptor, whose `proceed` makes
//! the call again. If the target may be outside the module, `proceed` reinvokes the function that was intercepted, since
//! that target may have called it back.
//!
//! A target outside the module cannot be intercepted: the advice runs afterwards, and `proceed` replays the outcome.
//! That is equivalent only if the advice proceeds once with the same arguments. Anything else traps.

use crate::codegen::builder::arithmetic::push_zero_extended;
use crate::codegen::builder::{
    CodeBuilder, DispatchTable, EXNREF, Label, Local, LookupTable, ObjectBuilder, SyntheticFunction,
};
use crate::codegen::emitter::{CallOutcome, CompletedCall, Core, Emitter, JoinPoint, PendingCall};
use crate::codegen::storage::lookup;
use crate::codegen::storage::scopes::SavedGlobals;
use crate::ir::{Op, Type};
use crate::plan::{Layer, Role};
use crate::program::{Exceptions, FuncIdx, MAX_PARAMS, Signature, to_nullable};
use std::rc::Rc;
use std::sync::Arc;
use wasm_encoder::ValType::{self, I32};

const ALREADY_RUN: &str = "advice tried to skip, repeat or change an indirect call to a function outside the module, \
                           which has already run";

/// Whether the call that `layers` proceed to is certain to have the same target.
fn can_reinvoke(called: &Signature, layers: &[Layer]) -> bool {
    let slot = called.params.len() as u32;
    let replaces_slot = |op: &Op| matches!(op, Op::Proceed(replaced) | Op::Later(replaced) if replaced.contains(&slot));
    called.params.len() + 1 < MAX_PARAMS && !layers.iter().any(|layer| layer.contains(replaces_slot))
}

impl<'e> Emitter<'e> {
    pub(super) fn emit_interception(
        &mut self,
        point: &JoinPoint<'e>,
        layers: &'e [Layer],
        caller_scopes: SavedGlobals,
    ) {
        let passed_operands: Vec<_> = (0..point.operands.len() as u32).collect();
        let (program, aspects, called_type) = (self.cx.program, self.cx.aspects, self.get_called_type(point));
        let results = &program.signature(program.get_root_type(called_type)).results;
        let (may_leave, is_tail) = (self.may_leave_module(point), point.is_preserved_tail_call);
        let applies_outside = may_leave
            && layers.iter().any(|layer| layer.is_woven() && aspects.applies_to_callee(layer, FuncIdx::OUTSIDE));
        let needs_target = applies_outside && !is_tail;
        let reinvokes_callee = may_leave && can_reinvoke(program.signature(called_type), layers);
        let interceptor = self.add_function("interceptor", &Signature::new(&[I32], results), |emitter, params| {
            let point =
                JoinPoint { reinvokes_callee, ..emitter.load_passed_operands(point, &passed_operands, params[0]) };
            let emit_layers = |emitter: &mut Self| emitter.emit_layers(&point, layers);
            match is_tail {
                true => emitter.emit_with_preserved_tail_calls(|emitter| {
                    emitter.emit_in_caller_scopes(&caller_scopes, results, emit_layers)
                }),
                false => emit_layers(emitter),
            }
        });
        let resolver = self.add_function("resolve_callee", &Signature::new(&[I32], &[I32]), |emitter, params| {
            let callee = params[0];
            if may_leave {
                exclude_callback(&mut emitter.out, callee, called_type);
            }
            if needs_target {
                emitter.store_target(point, callee);
            }
            open_if_outside(&mut emitter.out.code, callee, &[I32]);
            if applies_outside && is_tail {
                let point = emitter.load_passed_operands(point, &passed_operands, callee);
                emitter
                    .emit_in_caller_scopes(&caller_scopes, &[], |emitter| emitter.emit_after_tail_call(&point, layers));
            }
            emitter.out.code.sink().i32_const(0).else_();
            emitter.out.push_case_id(DispatchTable::Interceptors(results.clone()), interceptor);
            emitter.out.code.close_block();
        });
        let pending_call =
            Some(PendingCall { deferred_layers: &[], resolver, passed_operands, caller_scopes, needs_target });
        // The layers that restore scopes belong around the call that really runs.
        let last_other = layers.iter().rposition(|layer| !matches!(layer.role, Role::Preserve(_)));
        let preserving_layers = &layers[last_other.map_or(0, |index| index + 1)..];
        if !needs_target {
            return self.emit_layers(&JoinPoint { pending_call, ..point.clone() }, preserving_layers);
        }
        let callee = self.out.code.allocate_local(I32);
        let point = &JoinPoint { callee: Some(callee), ..point.clone() };
        let emit_call =
            |emitter: &mut Self| emitter.emit_layers(&JoinPoint { pending_call, ..point.clone() }, preserving_layers);
        self.emit_enclosed(&point.signature.results, None, self.may_throw(point, &[]), emit_call, |emitter| {
            let code = &mut emitter.out.code;
            let legacy_outcome = CallOutcome::LegacyException(code.get_innermost_label());
            let exception = (emitter.cx.exceptions != Exceptions::Legacy).then(|| code.spill_to_local(EXNREF));
            open_if_outside(code, callee, &[]);
            emitter.emit_completed_call(point, layers, exception.map_or(legacy_outcome, CallOutcome::Exception));
            emitter.out.code.sink().unreachable();
            emitter.out.code.close_block();
            emitter.out.code.get_locals(exception.as_slice());
        });
        let results = self.out.code.spill_to_locals(&point.signature.results);
        open_if_outside(&mut self.out.code, callee, &point.signature.results);
        self.emit_returned_call(point, layers, &results);
        self.out.code.sink().else_();
        self.out.code.get_locals(&results);
        self.out.code.close_block();
    }

    /// Replays a call that has returned `results`. An invoke also returns if its target threw.
    fn emit_returned_call(&mut self, point: &JoinPoint<'e>, layers: &'e [Layer], results: &[Local]) {
        let outcome = CallOutcome::Results(results.to_vec());
        let Some(threw_flag) = self.find_invoke(point).and(self.cx.program.invokes.threw_flag) else {
            return self.emit_completed_call(point, layers, outcome);
        };
        self.push_threw_flag(threw_flag);
        self.out.code.open_if(&point.signature.results);
        self.frame.replay_handler = Some(self.out.code.open_block(&[]));
        self.emit_completed_call(point, layers, CallOutcome::CaughtByHost);
        self.frame.replay_handler = None;
        self.out.code.drop_values(results.len());
        self.out.code.close_block();
        self.out.code.get_locals(results);
        self.out.code.sink().else_();
        self.emit_completed_call(point, layers, outcome);
        self.out.code.close_block();
    }

    pub(super) fn emit_reinvocation(&mut self, point: &JoinPoint, is_tail: bool) {
        let reinvoke = SyntheticFunction::Reinvoke(self.get_called_type(point));
        self.out.code.get_locals(&point.operands[..point.operands.len() - 1]);
        self.out.code.get_locals(point.callee.as_slice());
        self.out.code.call_or_tail_call(reinvoke, is_tail);
    }

    fn emit_after_tail_call(&mut self, point: &JoinPoint<'e>, layers: &'e [Layer]) {
        let results: Vec<_> = point.signature.results.iter().copied().map(to_nullable).collect();
        let signature = Arc::new(Signature::new(&point.signature.params, &results));
        let point = JoinPoint { signature, is_preserved_tail_call: false, ..point.clone() };
        self.emit_completed_call(&point, layers, CallOutcome::Unobserved);
        self.out.code.drop_values(results.len());
    }

    fn emit_completed_call(&mut self, point: &JoinPoint<'e>, layers: &'e [Layer], outcome: CallOutcome) {
        self.out.code.push_i32(0);
        let has_proceeded = self.out.code.spill_to_local(I32);
        let call = CompletedCall { outcome, operands: point.operands.to_vec(), has_proceeded };
        self.emit_layers(&JoinPoint { core: Core::Completed(Rc::new(call)), ..point.clone() }, layers);
        self.out.code.sink().local_get(has_proceeded.index).i32_eqz();
        trap_if_already_run(&mut self.out);
    }
}

/// What `proceed` does at a call that has been made.
pub fn replay_outcome(out: &mut ObjectBuilder, point: &JoinPoint, call: &CompletedCall, handler: Option<Label>) {
    out.code.get_local(call.has_proceeded);
    for (&proposed, &actual) in point.operands.iter().zip(&call.operands) {
        if proposed != actual && Type::of(proposed.ty).is_number() {
            push_zero_extended(&mut out.code, proposed);
            push_zero_extended(&mut out.code, actual);
            out.code.sink().i64_ne().i32_or();
        }
    }
    trap_if_already_run(out);
    out.code.sink().i32_const(1).local_set(call.has_proceeded.index);
    match &call.outcome {
        CallOutcome::Results(results) => out.code.get_locals(results),
        CallOutcome::Exception(exception) => _ = out.code.sink().local_get(exception.index).throw_ref(),
        CallOutcome::LegacyException(handler) => {
            let depth = out.code.get_label_depth(*handler);
            out.code.sink().rethrow(depth);
        }
        CallOutcome::CaughtByHost => out.code.br(handler.expect("a replayed exception has a handler")),
        CallOutcome::Unobserved => point.signature.results.iter().for_each(|&ty| out.code.push_constant(ty, 0)),
    }
}

/// A function that a call of `called_type` cannot reach has only been called back, so the target is outside.
fn exclude_callback(out: &mut ObjectBuilder, callee: Local, called_type: u32) {
    let ranks = out.cx.analyses.callees.find_ranks(out.cx.program, called_type);
    out.code.get_local(callee);
    out.code.push_i32(FuncIdx::OUTSIDE.to_value());
    lookup::push_lookup(out, LookupTable::Rank, callee);
    out.code.sink().i32_const(ranks.start as i32).i32_sub().i32_const(ranks.len() as i32).i32_lt_u().select();
    out.code.set_local(callee);
}

fn open_if_outside(code: &mut CodeBuilder, callee: Local, results: &[ValType]) {
    code.get_local(callee);
    code.open_if_equal(FuncIdx::OUTSIDE.to_value(), results);
}

/// Takes the condition from the stack.
fn trap_if_already_run(out: &mut ObjectBuilder) {
    out.code.open_if(&[]);
    out.emit_trap(ALREADY_RUN.into());
    out.code.close_block();
}
