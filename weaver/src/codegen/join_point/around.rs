//! `around` advice, by the strategy that the plan gives, and how `proceed` gets back to the join point.
//!
//! ```text
//! in place, jump     block $done  block $go  ..advice: br $go / br $done..  end  inner  end
//! in place           ..advice..  inner  ..advice..
//! copy               call $advice_for_this_shadow
//! switch             call $advice(id, operands, jp)       proceed: br_table on id
//! closure            call $advice(slot, operands, jp)     proceed: call_indirect slot
//! ```

use crate::codegen::builder::dispatch::emit_dispatch;
use crate::codegen::builder::{DispatchTable, FunctionRef, Local, SharedAdvice, SyntheticFunction};
use crate::codegen::emitter::{Core, Emitter, Environment, JoinPoint, ProceedTarget, RunningAdvice};
use crate::codegen::storage::memory::{Address, emit_load, emit_store};
use crate::codegen::storage::suspension::SuspensionCount;
use crate::diagnostics::ModuleErrorKind;
use crate::ir::{Expr, Op, Type};
use crate::plan::{AdviceInstance, AroundStrategy, Layer, ProceedMode, Resumption};
use crate::program::{Signature, Target};
use std::sync::Arc;
use wasm_encoder::ValType;

impl<'e> Emitter<'e> {
    fn get_strategy(&self, point: &JoinPoint, advice: &AdviceInstance) -> AroundStrategy {
        let decision = self.plan.get_around_decision(point.shadow, advice.id);
        match decision.expect("each `around` advice has a strategy").strategy {
            // The outcome of a completed call is in this function's locals, so nothing can move to another function.
            strategy if strategy != AroundStrategy::Elided && matches!(point.core, Core::Completed(_)) => {
                AroundStrategy::InPlace(if advice.body.proceeds_last() {
                    ProceedMode::Jump
                } else {
                    ProceedMode::Inline
                })
            }
            strategy => strategy,
        }
    }

    pub(super) fn emit_around(
        &mut self,
        point: &JoinPoint<'e>,
        layer: &'e Layer,
        advice: &'e AdviceInstance,
        inner_layers: &'e [Layer],
    ) {
        if self.get_strategy(point, advice) == AroundStrategy::Elided {
            return self.emit_layers(point, inner_layers);
        }
        if self.out.has_error() {
            return;
        }
        self.frame.counters.mark_trap_point(&mut self.out);
        let point = self.copy_read_params(point, layer);
        let residue = match self.find_go_resumed_flag(&point, layer) {
            Some(is_resumed) => Some(self.evaluate_go_residue(&point, layer, is_resumed)),
            None => layer
                .has_condition()
                .then(|| self.evaluate_to_local(&mut Environment::new(&point, &[]), &layer.residue)),
        };
        let suspension_count = (residue.filter(|_| layer.resumption == Resumption::Counted))
            .map(|applies| SuspensionCount::begin(&mut self.out, point.shadow, advice.id, applies));
        self.frame.enclosing_layers += 1;
        self.emit_advice_execution(RunningAdvice { advice, point, results: Vec::new(), inner_layers, residue });
        self.frame.enclosing_layers -= 1;
        suspension_count.into_iter().for_each(|count| count.finish(&mut self.out));
    }

    pub(super) fn emit_around_strategy(&mut self, running: &RunningAdvice<'e>) {
        let &RunningAdvice { advice, ref point, inner_layers, residue, .. } = running;
        match self.get_strategy(point, advice) {
            AroundStrategy::Elided => unreachable!("elided advice does not run"),
            AroundStrategy::InPlace(mode) => {
                self.out.record_inlining(advice.id, point.shadow);
                self.emit_specialised(point, &advice.body, inner_layers, residue, mode);
            }
            AroundStrategy::Copy(mode) => {
                let copy = self.add_function("around", &point.get_outlined_signature(), |emitter, params| {
                    emitter.emit_specialised(&point.rebind(params), &advice.body, inner_layers, None, mode)
                });
                self.emit_advice_or_proceed(point, residue, &ProceedTarget::Inline(inner_layers), |emitter| {
                    emitter.out.code.get_locals(&point.list_arguments());
                    emitter.out.code.call(copy);
                });
            }
            strategy @ (AroundStrategy::Switch | AroundStrategy::Closure) => {
                let template = advice.template.clone().expect("`around` advice has a template");
                let is_closure = strategy == AroundStrategy::Closure;
                let shared = Arc::new(SharedAdvice { template, signature: point.get_outlined_signature(), is_closure });
                let inner = self.outline_inner_layers(point, inner_layers);
                self.emit_advice_or_proceed(point, residue, &ProceedTarget::Call(inner.clone()), |emitter| {
                    emitter.emit_shared_call(point, shared, inner)
                });
            }
        }
    }

    /// Runs the advice if `residue` holds, and otherwise the join point as it was.
    fn emit_advice_or_proceed(
        &mut self,
        point: &JoinPoint<'e>,
        residue: Option<Local>,
        target: &ProceedTarget<'e>,
        emit_advice: impl FnOnce(&mut Self),
    ) {
        let Some(residue) = residue else { return emit_advice(self) };
        self.out.code.get_local(residue);
        self.out.code.open_if(&point.signature.results);
        emit_advice(self);
        self.out.code.sink().else_();
        self.emit_proceed(point, target);
        self.out.code.close_block();
    }

    fn emit_specialised(
        &mut self,
        point: &JoinPoint<'e>,
        body: &Expr,
        inner_layers: &'e [Layer],
        residue: Option<Local>,
        mode: ProceedMode,
    ) {
        let has_only_numbers = || point.list_arguments().iter().all(|argument| Type::of(argument.ty).is_number());
        if body.contains(&|op| matches!(op, Op::Later(_))) && !(mode == ProceedMode::Outlined && has_only_numbers()) {
            let name = self.get_instruction(point).map_or("execution", |(body, instr)| body[instr].opcode.name());
            return self.out.reject(ModuleErrorKind::CannotQueue { join_point: name });
        }
        let target = match mode {
            ProceedMode::Jump => return self.emit_jumping_advice(point, body, inner_layers, residue),
            ProceedMode::Inline => ProceedTarget::Inline(inner_layers),
            ProceedMode::Outlined => ProceedTarget::Call(self.outline_inner_layers(point, inner_layers)),
        };
        self.emit_advice_or_proceed(point, residue, &target, |emitter| {
            emitter.emit_advice_body(&mut Environment::with_proceed(point, target.clone()), body)
        });
    }

    /// Advice that proceeds last is `before` advice that may change the operands or skip the rest. It needs no frame.
    fn emit_jumping_advice(
        &mut self,
        point: &JoinPoint<'e>,
        body: &Expr,
        inner_layers: &'e [Layer],
        residue: Option<Local>,
    ) {
        let mut next_point = point.clone();
        body.walk(&mut |expr| {
            let Op::Proceed(replaced_operands) = &expr.op else { return };
            for &operand in replaced_operands.iter() {
                if next_point.get_operand(operand) == point.get_operand(operand) {
                    next_point.set_operand(operand, self.out.code.copy_local(point.get_operand(operand)));
                }
            }
        });
        let (done, proceed) = (self.out.code.open_block(&point.signature.results), self.out.code.open_block(&[]));
        if let Some(residue) = residue {
            self.out.code.sink().local_get(residue.index).i32_eqz();
            self.out.code.br_if(proceed);
        }
        let target = ProceedTarget::Jump(proceed, next_point.clone().into());
        self.emit_advice_body(&mut Environment::with_proceed(point, target), body);
        self.out.code.br(done);
        self.out.code.close_block();
        self.emit_layers(&next_point, inner_layers);
        self.out.code.close_block();
    }

    /// A function that runs the inner layers and the join point.
    fn outline_inner_layers(&mut self, point: &JoinPoint<'e>, inner_layers: &'e [Layer]) -> FunctionRef {
        if let Some(Target::Direct(callee)) = self.get_target(point)
            && !inner_layers.iter().any(Layer::is_woven)
        {
            return self.cx.functions.output(callee).into();
        }
        let locals =
            if matches!(point.core, Core::Body) { self.cx.program.locals(self.plan.function) } else { Vec::new() };
        self.add_function_with_locals("proceed", &point.get_outlined_signature(), locals, |emitter, params| {
            emitter.emit_layers(&point.rebind(params), inner_layers)
        })
    }

    fn emit_shared_call(&mut self, point: &JoinPoint<'e>, shared: Arc<SharedAdvice>, inner: FunctionRef) {
        if shared.is_closure {
            if self.cx.aspects.options.single_memory {
                self.out.reject(ModuleErrorKind::NeedsPrivateTable);
            }
            let closure =
                self.out.add_function("closure", &Signature::new(&[], &shared.signature.results), |out, _| {
                    (0..).zip(&shared.signature.params).for_each(|(number, &ty)| out.code.load_scratch(ty, number));
                    out.code.call(inner);
                });
            self.out.push_case_id(DispatchTable::Closures, closure);
        } else {
            self.out.push_case_id(DispatchTable::Proceed(shared.clone()), inner);
        }
        self.out.code.get_locals(&point.list_arguments());
        for value in self.cx.aspects.list_lifted_values(&shared.template) {
            self.push_lifted_value(point, value);
        }
        self.out.code.call(SyntheticFunction::Around(shared));
    }

    /// Runs the join point, with the operands that `point` has.
    pub fn emit_proceed(&mut self, point: &JoinPoint<'e>, target: &ProceedTarget<'e>) {
        let code = &mut self.out.code;
        match target {
            ProceedTarget::Inline(inner_layers) => self.emit_layers(point, inner_layers),
            ProceedTarget::Jump(label, next_point) => {
                for (&from, &to) in point.operands.iter().zip(&next_point.operands).filter(|(from, to)| from != to) {
                    code.get_local(from);
                    code.set_local(to);
                }
                code.br(*label);
            }
            ProceedTarget::Call(function) => {
                code.get_locals(&point.list_arguments());
                code.call(function.clone());
            }
            ProceedTarget::Shared(shared, table_slot) if shared.is_closure => {
                for ((number, &operand), &ty) in (0..).zip(&point.operands).zip(&shared.signature.params) {
                    code.get_local(operand);
                    code.store_scratch(ty, number);
                }
                code.get_local(*table_slot);
                code.call_indirect(
                    Signature::new(&[], &shared.signature.results),
                    self.cx.program.types().table_count(),
                );
            }
            ProceedTarget::Shared(shared, id) => {
                let tables = self.dispatch_tables.expect("shared advice is generated after all objects");
                let table = (tables, &DispatchTable::Proceed(shared.clone()));
                emit_dispatch(&mut self.out, table, *id, &point.operands, &shared.signature.results)
            }
        }
    }

    /// Queues the join point, as a record of its case ID and its operands.
    pub fn emit_later(&mut self, point: &JoinPoint<'e>, target: &ProceedTarget<'e>) {
        let ProceedTarget::Call(inner) = target.clone() else { unreachable!("what is queued was outlined") };
        let (arguments, out) = (point.list_arguments(), &mut self.out);
        out.require_memory();
        let run_record = out.add_function("later", &Signature::new(&[ValType::I32], &[]), |out, params| {
            for (word, argument) in (1..).zip(&arguments) {
                out.code.get_local(params[0]);
                emit_load(out, argument.ty, Address::Offset(8 * word));
            }
            out.code.call(inner);
            out.code.drop_values(point.signature.results.len());
        });
        out.code.push_i32(8 + 8 * arguments.len() as u32);
        out.code.call_support("queue_push");
        let record = out.code.spill_to_local(ValType::I32);
        out.code.get_local(record);
        out.push_case_id(DispatchTable::Queued, run_record);
        emit_store(out, ValType::I32, Address::Offset(0));
        for (word, &argument) in (1..).zip(&arguments) {
            out.code.get_locals(&[record, argument]);
            emit_store(out, argument.ty, Address::Offset(8 * word));
        }
    }
}
