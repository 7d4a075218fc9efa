//! The layers of a function that Go unwinds and resumes. See `storage/goroutines.rs` for the dispatch loop's side.
//!
//! ```text
//! is_resumed = resumed_function == self
//! if !is_resumed { before advice;  enter scopes }
//! if is_resumed { load the layers' locals;  run the `after` advice of the call that unwound }
//! result = body
//! if result { frame = go_suspend(..);  store the scopes and the layers' locals;  leave scopes;  return result }
//! after advice;  leave scopes
//! ```

use crate::aspect::Kind;
use crate::codegen::builder::{Local, LookupTable};
use crate::codegen::emitter::{CallLocals, Cleanup, Core, Emitter, Environment, GoFrameLocals, JoinPoint};
use crate::codegen::storage::goroutines::{self, COMPLETION_PC, get_value_address};
use crate::codegen::storage::memory::{emit_load, emit_store};
use crate::codegen::storage::{lookup, scopes};
use crate::plan::{ContinuedCall, EntryTest, Layer, SuspendedFrame};
use crate::program::{Body, InstrIdx};
use crate::toolchain::go::STACK_GUARD_OFFSET;
use format::abi::GO_FRAME_BYTES;
use wasm_encoder::MemArg;
use wasm_encoder::ValType::I32;

/// The index of a Go function's parameter.
const PC_LOCAL: u32 = 0;

impl<'e> Emitter<'e> {
    /// Starts a function that has only entry code: `is_resumed = pc != 0 || sp <= g.stackguard0 + margin`.
    pub fn emit_go_entry_test(&mut self, test: EntryTest) {
        let runtime = &self.cx.analyses.goroutines.as_ref().expect("the module has Go's runtime").runtime;
        let mut sink = self.out.code.sink();
        sink.local_get(PC_LOCAL);
        if let Some(margin) = test.stack_margin {
            sink.global_get(runtime.stack_pointer).global_get(runtime.goroutine).i32_wrap_i64();
            sink.i32_load(MemArg { offset: STACK_GUARD_OFFSET, align: 2, memory_index: 0 });
            sink.i32_const(margin).i32_add().i32_le_u().i32_or();
        }
        self.frame.is_go_resumed = Some(self.out.code.spill_to_local(I32));
    }

    /// Starts a function that records its frame. Each local that is allocated from here on is saved in that frame.
    pub fn emit_go_prologue(&mut self, plan: &'e SuspendedFrame) {
        let (out, layout) = (&mut self.out, self.cx.layout);
        let resumed_function = goroutines::get_layout(out).1.resumed_function;
        out.code.sink().global_get(resumed_function.0).i32_const(self.plan.function.to_value() as i32).i32_eq();
        let is_resumed = out.code.spill_to_local(I32);
        let position = goroutines::load_stack_position(out);
        // The goroutine is the same when the function is resumed, and the offset is not.
        let first_saved = out.code.mark_locals() - 1;
        let call = (!plan.continued_calls.is_empty()).then(|| {
            let globals = if plan.has_call_scopes { goroutines::list_scope_globals(out) } else { Vec::new() };
            let [number, operands @ ..] = [(); 3].map(|()| out.code.allocate_local(I32));
            let scopes = globals.into_iter().map(|global| (global, out.code.allocate_local(layout.get_type(global))));
            CallLocals { number, operands, scopes: scopes.collect() }
        });
        self.frame.is_go_resumed = Some(is_resumed);
        self.frame.go = Some(GoFrameLocals { plan, is_resumed, position, first_saved, call });
    }

    /// The local that tells whether the entry code of `layer` has already run, in an earlier WebAssembly frame.
    pub(super) fn find_go_resumed_flag(&self, point: &JoinPoint, layer: &Layer) -> Option<Local> {
        let is_resumed = self.frame.is_go_resumed.filter(|_| matches!(point.core, Core::Body))?;
        let metering_advice = &self.cx.analyses.goroutines.as_ref()?.metering_advice;
        layer.as_advice().is_none_or(|advice| !metering_advice.contains(&advice.id)).then_some(is_resumed)
    }

    /// Writes the entry code of `layer`, so that it runs once in each execution.
    pub(super) fn emit_unless_go_resumed(&mut self, point: &JoinPoint, layer: &Layer, emit: impl FnOnce(&mut Self)) {
        let Some(is_resumed) = self.find_go_resumed_flag(point, layer) else { return emit(self) };
        self.out.code.sink().local_get(is_resumed.index).i32_eqz();
        self.out.code.open_if(&[]);
        emit(self);
        self.out.code.close_block();
    }

    /// The residue of `around` advice, which is false in a resumed function, so that it goes straight to `proceed`.
    pub(super) fn evaluate_go_residue(&mut self, point: &JoinPoint<'e>, layer: &Layer, is_resumed: Local) -> Local {
        self.out.code.get_local(is_resumed);
        self.out.code.open_if(&[I32]);
        self.out.code.sink().i32_const(0).else_();
        self.emit_expr(&mut Environment::new(point, &[]), &layer.residue);
        self.out.code.close_block();
        self.out.code.spill_to_local(I32)
    }

    /// Writes the program's code, between the code that restores the frame and the code that records it.
    pub(super) fn emit_go_body(&mut self, locals: &GoFrameLocals<'e>) {
        let saved_locals = self.out.code.list_live_locals(locals.first_saved);
        let first_index = goroutines::list_scope_globals(&self.out).len();
        let (out, layout) = (&mut self.out, self.cx.layout.goroutines.expect("frames are tracked"));
        out.code.get_local(locals.is_resumed);
        out.code.open_if(&[]);
        out.code.set_global_to(layout.resumed_function, 0);
        for (value_index, &local) in (first_index..).zip(&saved_locals) {
            out.code.get_global(layout.resumed_frame);
            emit_load(out, local.ty, get_value_address(value_index));
            out.code.set_local(local);
        }
        locals.call.iter().for_each(|call| self.emit_continued_calls(locals.plan, call));
        self.out.code.close_block();

        let done = self.out.code.open_block(&[]);
        if locals.plan.completion_slot.is_some() {
            self.out.code.sink().local_get(PC_LOCAL).i32_const(COMPLETION_PC as i32).i32_eq();
            self.out.code.sink().local_get(locals.is_resumed.index).i32_and();
            self.out.code.br_if(done);
        }
        self.emit_program_body(&[I32]);
        let out = &mut self.out;
        let result = out.code.spill_to_local(I32);
        out.code.sink().local_get(result.index).i32_eqz();
        out.code.br_if(done);

        goroutines::push_scheduler(out);
        out.code.get_locals(&locals.position);
        let frame_bytes = GO_FRAME_BYTES + 8 * (first_index + saved_locals.len()) as u32;
        let completion_slot = locals.plan.completion_slot.unwrap_or(0);
        for argument in [self.plan.function.to_value(), completion_slot, locals.plan.kind, frame_bytes] {
            out.code.push_i32(argument);
        }
        out.code.call_support("go_suspend");
        let frame = out.code.spill_to_local(I32);
        goroutines::store_scopes(out, frame);
        for (value_index, &local) in (first_index..).zip(&saved_locals) {
            out.code.get_locals(&[frame, local]);
            emit_store(out, local.ty, get_value_address(value_index));
        }
        for cleanup in self.frame.cleanups.iter().rev() {
            if let Cleanup::Scope { saved, .. } = cleanup {
                scopes::restore_globals(out, saved);
            }
        }
        out.code.sink().local_get(result.index).return_();
        out.code.close_block();
        out.code.push_i32(0);
    }

    /// The number of the call that `point` is among the [continued calls](SuspendedFrame::continued_calls), from 1.
    pub(super) fn find_continued_call(&self, point: &JoinPoint) -> Option<u32> {
        let locals = self.frame.go.as_ref().filter(|_| point.shadow.kind == Kind::Instr)?;
        let get_instr = |call: &ContinuedCall| self.plan.sites[call.site].shadow.instr;
        Some(locals.plan.continued_calls.binary_search_by_key(&point.shadow.instr, get_instr).ok()? as u32 + 1)
    }

    /// Runs the advice of `layer` if the callee has returned. If that unwinds, the innermost such layer saves what the
    /// advice needs. The result of the call stays on the stack.
    pub(super) fn emit_after_go_call(&mut self, point: &JoinPoint<'e>, layer: &'e Layer, inner: &[Layer], number: u32) {
        let call = self.frame.go.as_ref().and_then(|locals| locals.call.clone()).expect("a call is continued");
        let result = self.out.code.spill_to_local(I32);
        self.out.code.get_local(result);
        self.out.code.open_if(&[]);
        if !inner.iter().any(|layer| layer.is_woven() && layer.runs_on_return()) {
            let code = &mut self.out.code;
            code.push_i32(number);
            code.set_local(call.number);
            code.get_locals(&point.operands);
            code.set_locals(&call.operands[call.operands.len() - point.operands.len()..]);
            for &(global, local) in &call.scopes {
                code.get_global(global);
                code.set_local(local);
            }
        }
        self.out.code.sink().else_();
        self.emit_advice_if_applicable(point, layer, &[result]);
        self.out.code.close_block();
        self.out.code.get_local(result);
    }

    /// Whether `point` is one of the [entry calls](crate::plan::GoroutinePlan::entry_calls).
    pub(super) fn is_go_entry_call(&self, point: &JoinPoint) -> bool {
        let mut shadows = self.plan.goroutines.entry_calls.iter().map(|call| self.plan.sites[call.site].shadow);
        shadows.any(|shadow| shadow.to_value() == point.shadow.to_value())
    }

    /// Runs the advice of `layer` if the callee has returned. The result of the call stays on the stack.
    pub(super) fn emit_after_go_entry_call(&mut self, point: &JoinPoint<'e>, layer: &'e Layer) {
        let result = self.out.code.spill_to_local(I32);
        self.out.code.sink().local_get(result.index).i32_eqz();
        self.out.code.open_if(&[]);
        self.emit_advice_if_applicable(point, layer, &[result]);
        self.out.code.close_block();
        self.out.code.get_local(result);
    }

    /// If the call `instr` has run an unwound entry call to its end, runs the `after` advice of that entry call.
    pub fn emit_after_go_export_loop(&mut self, body: &Body, instr: InstrIdx) {
        let Some(call) = self.plan.goroutines.entry_calls.iter().find(|call| call.loop_call == Some(instr)) else {
            return;
        };
        let (site, mark) = (&self.plan.sites[call.site], self.out.code.mark_locals());
        let cached = self.out.code.replace_cached_locals(Vec::new());
        // The callee's `pc` and its result are both zero.
        self.out.code.push_i32(0);
        let zero = self.out.code.spill_to_local(I32);
        let mut point = JoinPoint::new(site.shadow, Core::Instruction, body.get_signature(site.shadow.instr));
        point.operands.push(zero);
        for layer in site.chain.list_woven().rev().filter(|layer| layer.runs_on_return()) {
            self.emit_advice_if_applicable(&point, layer, &[zero]);
        }
        self.out.code.replace_cached_locals(cached);
        self.out.code.release_locals(mark);
    }

    /// After `recover`, the function is resumed elsewhere than after its call, so the advice of that call does not run.
    fn emit_continued_calls(&mut self, plan: &'e SuspendedFrame, locals: &CallLocals) {
        let (body, mark) = (self.body.expect("a continued call is in a body"), self.out.code.mark_locals());
        let saved = scopes::save_globals(&mut self.out, locals.scopes.iter().map(|&(global, _)| global));
        scopes::restore_globals(&mut self.out, &locals.scopes);
        self.out.code.push_i32(0);
        let result = self.out.code.spill_to_local(I32);
        for (number, call) in (1..).zip(&plan.continued_calls) {
            let (site, call_mark) = (&self.plan.sites[call.site], self.out.code.mark_locals());
            let return_pc = call.return_pc.unwrap_or(COMPLETION_PC);
            self.out.code.sink().local_get(locals.number.index).i32_const(number).i32_eq();
            self.out.code.sink().local_get(PC_LOCAL).i32_const(return_pc as i32).i32_eq().i32_and();
            self.out.code.open_if(&[]);
            let mut point = JoinPoint::new(site.shadow, Core::Instruction, body.get_signature(site.shadow.instr));
            point.operands = locals.operands[locals.operands.len() - point.signature.params.len()..].into();
            if body.get_target(site.shadow.instr).is_indirect() && site.chain.list_woven().any(Layer::needs_callee) {
                lookup::push_lookup(&mut self.out, LookupTable::Slots(0), locals.operands[1]);
                point.callee = Some(self.out.code.spill_to_local(I32));
            }
            for layer in site.chain.list_woven().rev().filter(|layer| layer.runs_on_return()) {
                self.emit_advice_if_applicable(&point, layer, &[result]);
            }
            self.out.code.close_block();
            self.out.code.release_locals(call_mark);
        }
        scopes::restore_globals(&mut self.out, &saved);
        self.out.code.push_i32(0);
        self.out.code.set_local(locals.number);
        self.out.code.release_locals(mark);
    }
}
