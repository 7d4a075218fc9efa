//! The caller's side of an indirect call whose real target advice needs.
//!
//! Where the table never changes, the slot tells the target. Elsewhere the advice is outlined into a resolver, which the
//! callee's prologue runs; see `storage/pending_call.rs`. For `around` advice, see `intercept.rs`.

use crate::codegen::builder::{DispatchTable, Local, LookupTable};
use crate::codegen::emitter::{Cleanup, Emitter, JoinPoint, PendingCall};
use crate::codegen::storage::scopes::{SavedGlobals, restore_globals, save_globals};
use crate::codegen::storage::{lookup, pending_call};
use crate::diagnostics::ModuleErrorKind;
use crate::layout::GlobalIdx;
use crate::plan::{Layer, Role, Scope};
use crate::program::{Exceptions, FuncIdx, Signature, Target};
use wasm_encoder::ValType::{self, I32};

/// The numbers of the scratch globals for [`PendingCall::caller_scopes`]. Operands take theirs from zero up.
const SCOPE_SCRATCH: [u32; 2] = [u32::MAX - 1, u32::MAX];

impl<'e> Emitter<'e> {
    pub(super) fn get_called_type(&self, point: &JoinPoint) -> u32 {
        match self.get_target(point) {
            Some(Target::Table { ty, .. } | Target::Reference { ty }) => ty,
            _ => unreachable!("only an indirect call is resolved"),
        }
    }

    /// Whether the target may have no prologue that resolves a pending call.
    pub(super) fn may_leave_module(&self, point: &JoinPoint) -> bool {
        self.get_target(point).is_some_and(|target| self.cx.program.targets().get_class(target).may_leave)
    }

    /// Writes `layers`, the first of which needs the target.
    pub(super) fn emit_resolving_callee(&mut self, point: &JoinPoint<'e>, layers: &'e [Layer]) {
        let (layout, target) = (self.cx.layout, self.get_target(point).expect("the join point is a call"));
        if let Some(table) = self.cx.program.targets().get_class(target).fixed_table {
            lookup::push_lookup(
                &mut self.out,
                LookupTable::Slots(table),
                *point.operands.last().expect("it has a slot"),
            );
            let callee = Some(self.out.code.spill_to_local(I32));
            return self.emit_layers(&JoinPoint { callee, ..point.clone() }, layers);
        }
        let list_woven = || layers.iter().filter(|layer| layer.is_woven());
        let intercepts = list_woven().any(Layer::intercepts_callee);
        let is_deferred = |layer: &Layer| layer.is_woven() && (intercepts || !layer.is_after());
        let first_deferred = layers.iter().position(|layer| is_deferred(layer) && (intercepts || layer.needs_callee()));
        let deferred_layers = &layers[first_deferred.unwrap_or(layers.len())..];
        let list_deferred = || deferred_layers.iter().filter(|layer| is_deferred(layer));
        if list_deferred().any(Layer::reads_locals) {
            return self.out.reject(ModuleErrorKind::DeferredAdviceReadsLocal);
        }
        let is_ended = |&scope: &Scope| point.is_preserved_tail_call && layout.is_tracked(scope);
        let ended_scopes = [Scope::Stack, Scope::Depth].into_iter().filter(is_ended);
        let caller_scopes = save_globals(&mut self.out, ended_scopes.map(|scope| layout.get_scope_globals(scope)[0]));
        if intercepts {
            return self.emit_interception(point, layers, caller_scopes);
        }
        let mut passed_operands = Vec::new();
        list_deferred().for_each(|layer| layer.visit_operands(|operand| passed_operands.push(operand)));
        passed_operands.sort_unstable();
        passed_operands.dedup();
        let needs_target = list_woven().any(|layer| layer.is_after() && layer.needs_callee());
        let resolver = self.add_function("resolve_callee", &Signature::new(&[I32], &[I32]), |emitter, params| {
            let point = emitter.load_passed_operands(point, &passed_operands, params[0]);
            emitter.emit_in_caller_scopes(&caller_scopes, &[], |emitter| {
                list_deferred().for_each(|layer| match &layer.role {
                    Role::Advice(advice) => emitter.emit_before(&point, layer, advice),
                    _ => emitter.emit_clause_entry(&point, layer),
                })
            });
            if needs_target {
                emitter.store_target(&point, params[0]);
            }
            emitter.out.code.push_i32(0);
        });
        let pending_call =
            Some(PendingCall { deferred_layers, resolver, passed_operands, caller_scopes, needs_target });
        let callee = Some(self.out.code.allocate_local(I32));
        self.emit_layers(&JoinPoint { callee, pending_call, ..point.clone() }, layers);
    }

    /// In a resolver: tells the call site its target.
    pub(super) fn store_target(&mut self, point: &JoinPoint, callee: Local) {
        self.out.code.get_local(callee);
        self.out.code.set_global(self.get_target_globals(point)[0]);
    }

    /// The global that receives the target of `point`, and the one that counts the live calls that read it.
    fn get_target_globals(&self, point: &JoinPoint) -> &'e [GlobalIdx] {
        match (&self.cx.layout.invoke_target, self.find_invoke(point)) {
            (Some(globals), Some(_)) => globals,
            _ => self.cx.layout.get_scope_globals(Scope::Target),
        }
    }

    /// In a resolver: the join point, with the operands that the call site passed.
    pub(super) fn load_passed_operands(
        &mut self,
        point: &JoinPoint<'e>,
        operands: &[u32],
        callee: Local,
    ) -> JoinPoint<'e> {
        let mut point = JoinPoint { callee: Some(callee), ..point.clone() };
        for &operand in operands {
            let ty = point.get_operand(operand).ty;
            self.out.code.load_scratch(ty, operand);
            point.set_operand(operand, self.out.code.spill_to_local(ty));
        }
        point
    }

    /// In a resolver: writes code that runs with the stack and depth that the call site passed.
    pub(super) fn emit_in_caller_scopes(
        &mut self,
        scopes: &SavedGlobals,
        results: &[ValType],
        emit: impl FnOnce(&mut Self),
    ) {
        let saved = save_globals(&mut self.out, scopes.iter().map(|&(global, _)| global));
        for (number, &(global, _)) in SCOPE_SCRATCH.into_iter().zip(scopes) {
            self.out.code.load_scratch(I32, number);
            self.out.code.set_global(global);
        }
        let cleanup = (!saved.is_empty()).then(|| Cleanup::Scope { saved: saved.clone(), outlasts_tail_call: false });
        self.emit_enclosed(results, cleanup, false, emit, |_| {});
        restore_globals(&mut self.out, &saved);
    }

    /// Stores the pending call, writes the call itself, and sees that the pending call is resolved.
    pub(super) fn emit_pending_call(
        &mut self,
        point: &JoinPoint<'e>,
        call: &PendingCall<'e>,
        is_tail: bool,
        emit_call: impl FnOnce(&mut Self),
    ) {
        let (program, called_type) = (self.cx.program, self.get_called_type(point));
        let target_globals = if call.needs_target { self.get_target_globals(point) } else { &[] };
        let (globals, out) = (pending_call::get_globals(&self.out), &mut self.out);
        // A tail call or an exception may have left an earlier call pending.
        if program.has_tail_calls || self.cx.exceptions != Exceptions::None {
            pending_call::resolve_as_outside(out);
        }
        let saved = save_globals(out, target_globals.iter().copied());
        if let [_, (nesting, outer_nesting)] = saved[..] {
            out.code.sink().local_get(outer_nesting.index).i32_const(1).i32_add().global_set(nesting.0);
        }
        for &operand in &call.passed_operands {
            out.code.get_local(point.get_operand(operand));
            out.code.store_scratch(point.get_operand(operand).ty, operand);
        }
        for (number, &(_, value)) in SCOPE_SCRATCH.into_iter().zip(&call.caller_scopes) {
            out.code.get_local(value);
            out.code.store_scratch(I32, number);
        }
        let arguments = &point.operands[..point.operands.len() - 1];
        pending_call::push_argument_hash(&mut out.code, program.get_root_type(called_type), arguments);
        out.code.set_global(globals.argument_hash);
        out.push_case_id(DispatchTable::Deferred, call.resolver.clone());
        out.code.set_global(globals.call_id);
        if is_tail {
            return emit_call(self);
        }
        let finish_call = |Emitter { out, .. }: &mut Self| {
            pending_call::resolve_as_outside(out);
            if let (&[(target, _), (nesting, outer_nesting)], Some(callee)) = (&saved[..], point.callee) {
                // A nested call never finished if the target swallowed a trap, which only a target outside can.
                out.code.sink().global_get(target.0).i32_const(FuncIdx::OUTSIDE.to_value() as i32);
                out.code.sink().global_get(nesting.0).local_get(outer_nesting.index).i32_const(1).i32_add().i32_eq();
                out.code.sink().select().local_set(callee.index);
            }
            restore_globals(out, &saved);
        };
        self.emit_enclosed(&point.signature.results, None, self.may_throw(point, &[]), emit_call, finish_call);
        finish_call(self);
    }
}
