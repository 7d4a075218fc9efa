//! Writes a chain around its join point. This one path serves every kind of join point.
//!
//! ```text
//! after A, before B, at `call $f` with one argument
//!
//!     local.set $arg
//!     try   B; local.get $arg; call $f   catch   A; rethrow   end
//!     A
//! ```
//!
//! Each step takes the operands in locals, and leaves the results on the stack.

mod around;
mod goroutines;
mod indirect;
mod intercept;
mod invoke;
mod resumption;
mod tail_calls;

use super::builder::{EXNREF, Local, SyntheticFunction};
use super::emitter::{CallOutcome, Cleanup, Core, Emitter, Environment, JoinPoint, RunningAdvice};
use super::storage::{calls, scopes, suspension};
use crate::analysis::Node;
use crate::aspect::{Kind, When};
use crate::ir::{Expr, Op};
use crate::plan::{AdviceInstance, Layer, Resumption, Role, Scope};
use crate::program::{Exceptions, Signature, Target};
use crate::toolchain::asyncify::State;
use std::rc::Rc;
use std::sync::Arc;
use wasm_encoder::{BlockType, Catch, Instruction, ValType};

impl<'e> Emitter<'e> {
    /// Whether an exception can come out of `layers` and the join point inside them.
    pub fn may_throw(&self, point: &JoinPoint, layers: &[Layer]) -> bool {
        let (cx, graph) = (self.cx, &self.cx.analyses.graph);
        cx.exceptions != Exceptions::None
            && (layers.iter().any(|layer| layer.is_woven() && layer.makes_calls())
                || match &point.core {
                    Core::Body => cx.may_throw(Node::Body(self.plan.function)),
                    Core::Advice(_) => true,
                    Core::Completed(call) => {
                        matches!(call.outcome, CallOutcome::Exception(_) | CallOutcome::LegacyException(_))
                    }
                    _ => self.get_target(point).is_some_and(|target| cx.may_throw(graph.get_callee_node(target))),
                })
    }

    pub fn emit_layers(&mut self, point: &JoinPoint<'e>, layers: &'e [Layer]) {
        let mark = self.out.code.mark_locals();
        self.emit_layers_and_core(point, layers);
        self.out.code.release_locals(mark);
    }

    fn emit_layers_and_core(&mut self, point: &JoinPoint<'e>, layers: &'e [Layer]) {
        for (index, layer) in layers.iter().enumerate().filter(|(_, layer)| layer.is_woven()) {
            if point.callee.is_none() && self.get_target(point).is_some_and(Target::is_indirect) && layer.needs_callee()
            {
                return self.emit_resolving_callee(point, &layers[index..]);
            }
            if let Resumption::Rejected(obstacle) = layer.resumption {
                suspension::reject_resumption(&mut self.out, point.shadow, obstacle);
            }
            let inner = &layers[index + 1..];
            let is_deferred = point.pending_call.as_ref().is_some_and(|call| inner.len() < call.deferred_layers.len());
            match &layer.role {
                Role::Advice(advice) => match advice.when {
                    When::Around => return self.emit_around(point, layer, advice, inner),
                    when if when.is_after() => return self.emit_after(point, layer, when, inner),
                    _ if is_deferred => {}
                    _ => self.emit_unless_go_resumed(point, layer, |emitter| emitter.emit_before(point, layer, advice)),
                },
                // A preserved tail call never returns here, so this function's caller restores the scopes instead.
                Role::Preserve(_) if point.is_preserved_tail_call => {}
                _ => return self.emit_scope(point, layer, inner, is_deferred),
            }
        }
        self.emit_core(point);
    }

    fn emit_before(&mut self, point: &JoinPoint<'e>, layer: &'e Layer, advice: &'e AdviceInstance) {
        let Some(increments) = &advice.increments else { return self.emit_advice_if_applicable(point, layer, &[]) };
        if point.shadow.kind == Kind::Execution {
            self.out.record_inlining(advice.id, point.shadow);
        }
        for increment in &increments.always {
            self.frame.counters.add_trailing_increment(&mut self.out, point.shadow, increment, increments.follows_trap);
        }
    }

    /// Runs `before` or `after` advice, if its residue holds.
    fn emit_advice_if_applicable(&mut self, point: &JoinPoint<'e>, layer: &'e Layer, results: &[Local]) {
        let advice = layer.as_advice().expect("only advice is run");
        if self.out.has_error() {
            return;
        }
        self.frame.counters.mark_trap_point(&mut self.out);
        self.emit_conditionally(point, &layer.residue, results, |emitter| {
            let (point, results) = (point.clone(), results.to_vec());
            emitter.emit_advice_execution(RunningAdvice { advice, point, results, inner_layers: &[], residue: None });
        });
    }

    fn emit_conditionally(
        &mut self,
        point: &JoinPoint<'e>,
        residue: &Expr,
        results: &[Local],
        emit: impl FnOnce(&mut Self),
    ) {
        let condition_count = u32::from(point.condition.is_some()) + u32::from(!residue.is_true());
        if let Some(condition) = point.condition {
            self.out.code.get_local(condition);
            self.out.code.open_if(&[]);
        }
        if !residue.is_true() {
            self.emit_expr(&mut Environment::new(point, results), residue);
            self.out.code.open_if(&[]);
        }
        emit(self);
        (0..condition_count).for_each(|_| self.out.code.close_block());
    }

    /// Runs advice inside whatever is woven at its own execution.
    fn emit_advice_execution(&mut self, running: RunningAdvice<'e>) {
        let advice = running.advice;
        if !advice.nested.has_woven_layers() {
            return self.emit_running_advice(&running);
        }
        let results = if advice.when == When::Around { &running.point.signature.results[..] } else { &[] };
        let (shadow, signature) = (running.point.shadow.to_advice_execution(advice.id), Signature::new(&[], results));
        let condition = running.residue;
        let point = JoinPoint::new(shadow, Core::Advice(Rc::new(running)), Arc::new(signature));
        self.emit_layers(&JoinPoint { condition, ..point }, &advice.nested.layers);
    }

    fn emit_running_advice(&mut self, running: &RunningAdvice<'e>) {
        if running.advice.when == When::Around {
            return self.emit_around_strategy(running);
        }
        self.out.record_inlining(running.advice.id, running.point.shadow);
        self.emit_advice_body(&mut Environment::new(&running.point, &running.results), &running.advice.body);
    }

    /// The body may assign to its parameters, so a layer that reads them afterwards takes copies.
    fn copy_read_params(&mut self, point: &JoinPoint<'e>, layer: &Layer) -> JoinPoint<'e> {
        let mut copied = point.clone();
        if matches!(point.core, Core::Body) {
            layer.visit_operands(|operand| {
                if copied.get_operand(operand).index == operand {
                    copied.set_operand(operand, self.out.code.copy_local(point.get_operand(operand)));
                }
            });
        }
        copied
    }

    fn emit_after(&mut self, point: &JoinPoint<'e>, layer: &'e Layer, when: When, inner: &'e [Layer]) {
        let point = &self.copy_read_params(point, layer);
        let catches = when != When::AfterReturning && self.may_throw(point, inner);
        let cleanup = (when != When::AfterThrowing).then(|| Cleanup::Advice(layer, point.clone().into()));
        // In a program without exception instructions, no scope has a handler that restores it before this advice runs.
        let saved = if catches && self.cx.adds_exception_handling() { self.save_all_scopes() } else { Vec::new() };
        self.emit_enclosed(
            &point.signature.results,
            cleanup,
            catches,
            |emitter| emitter.emit_layers(point, inner),
            |emitter| {
                scopes::restore_globals(&mut emitter.out, &saved);
                if when != When::AfterReturning {
                    emitter.emit_advice_if_applicable(point, layer, &[]);
                }
            },
        );
        if let Some(number) = self.find_continued_call(point).filter(|_| when != When::AfterThrowing) {
            self.emit_after_go_call(point, layer, inner, number);
        } else if when != When::AfterThrowing && self.is_go_entry_call(point) {
            self.emit_after_go_entry_call(point, layer);
        } else if when != When::AfterThrowing {
            let reads_results = layer.contains(|op| matches!(op, Op::Result(_)));
            let results = self.out.code.spill_to_locals(if reads_results { &point.signature.results } else { &[] });
            self.emit_advice_if_applicable(point, layer, &results);
            self.out.code.get_locals(&results);
        }
    }

    fn save_all_scopes(&mut self) -> scopes::SavedGlobals {
        let (layout, tracked) = (self.cx.layout, self.cx.analyses.scopes.list_tracked());
        let globals = tracked.filter(|&scope| scope != Scope::Target).flat_map(|scope| layout.get_scope_globals(scope));
        scopes::save_globals(&mut self.out, globals.copied())
    }

    /// Writes a layer that changes or preserves scopes. If `is_deferred`, the callee's prologue makes the change.
    fn emit_scope(&mut self, point: &JoinPoint<'e>, layer: &'e Layer, inner: &'e [Layer], is_deferred: bool) {
        let (layout, cached_scopes) = (self.cx.layout, self.out.code.list_cached_scopes().to_vec());
        let saved = match &layer.role {
            &Role::Enter(clause, _) => {
                let scope = Scope::Cflow(clause);
                let still_valid = cached_scopes.iter().copied().filter(|&(cached, _)| cached != scope);
                self.out.code.replace_cached_scopes(still_valid.collect());
                let globals = &layout.get_scope_globals(scope)[usize::from(layout.clauses[clause].is_untested)..];
                let saved = scopes::save_globals(&mut self.out, globals.iter().copied());
                if !is_deferred {
                    self.emit_unless_go_resumed(point, layer, |emitter| emitter.emit_clause_entry(point, layer));
                }
                self.emit_clause_transfer(point, layer, &saved, State::Rewinding);
                saved
            }
            &Role::Push(scope) => {
                let saved = scopes::save_globals(&mut self.out, [layout.get_scope_globals(scope)[0]]);
                self.emit_unless_go_resumed(point, layer, |emitter| {
                    scopes::push_execution(&mut emitter.out, scope, saved[0])
                });
                saved
            }
            Role::Preserve(preserved) => {
                let globals = preserved.iter().flat_map(|&scope| layout.get_scope_globals(scope)).copied();
                let saved = scopes::save_globals(
                    &mut self.out,
                    globals.chain(layout.control.has_cleanup_frame).chain(layout.invoke_target.into_iter().flatten()),
                );
                // The cleanup frame of a chain of tail calls is no longer directly below the callee.
                if let Some(has_cleanup_frame) = layout.control.has_cleanup_frame {
                    self.out.code.set_global_to(has_cleanup_frame, 0);
                }
                saved
            }
            Role::Advice(_) => unreachable!("advice is not a scope"),
        };
        let cleanup =
            Cleanup::Scope { saved: saved.clone(), outlasts_tail_call: matches!(layer.role, Role::Enter(..)) };
        self.emit_enclosed(
            &point.signature.results,
            Some(cleanup),
            !self.cx.adds_exception_handling() && self.may_throw(point, inner),
            |emitter| emitter.emit_layers(point, inner),
            |emitter| scopes::restore_globals(&mut emitter.out, &saved),
        );
        self.emit_clause_transfer(point, layer, &saved, State::Unwinding);
        scopes::restore_globals(&mut self.out, &saved);
        self.out.code.replace_cached_scopes(cached_scopes);
    }

    fn emit_clause_entry(&mut self, point: &JoinPoint<'e>, layer: &Layer) {
        let Role::Enter(clause, values) = &layer.role else { return };
        self.frame.counters.mark_trap_point(&mut self.out);
        self.emit_conditionally(point, &layer.residue, &[], |emitter| {
            let mark = emitter.out.code.mark_locals();
            let evaluate = |value| emitter.evaluate_to_local(&mut Environment::new(point, &[]), value);
            let locals: Vec<_> = values.iter().map(evaluate).collect();
            scopes::enter_clause(&mut emitter.out, *clause, &locals);
            emitter.out.code.release_locals(mark);
        });
    }

    /// Writes code that has more code after it. If it `catches`, `emit_handler` runs while an exception passes.
    pub fn emit_enclosed(
        &mut self,
        results: &[ValType],
        cleanup: Option<Cleanup<'e>>,
        catches: bool,
        emit_inner: impl FnOnce(&mut Self),
        emit_handler: impl FnOnce(&mut Self),
    ) {
        let cleanup_count = self.frame.cleanups.len();
        let emit_inner = |emitter: &mut Self| {
            emitter.frame.cleanups.extend(cleanup);
            emitter.frame.enclosing_layers += 1;
            emit_inner(emitter);
            emitter.frame.enclosing_layers -= 1;
            emitter.frame.cleanups.truncate(cleanup_count);
        };
        if let Some(outer_handler) = self.frame.replay_handler {
            let returned = self.out.code.open_block(results);
            self.frame.replay_handler = Some(self.out.code.open_block(&[]));
            emit_inner(self);
            self.frame.replay_handler = Some(outer_handler);
            self.out.code.br(returned);
            self.out.code.close_block();
            emit_handler(self);
            self.out.code.br(outer_handler);
            self.out.code.close_block();
        } else if !catches {
            emit_inner(self);
        } else if self.cx.exceptions == Exceptions::Legacy {
            if self.cx.adds_exception_handling() {
                self.out.require_exception_handling();
            }
            self.out.code.open_with(Instruction::Try, &[], results);
            emit_inner(self);
            self.out.code.sink().catch_all();
            emit_handler(self);
            self.out.code.sink().rethrow(0);
            self.out.code.close_block();
        } else {
            let returned = self.out.code.open_block(results);
            self.out.code.open_block(&[EXNREF]);
            self.out.code.sink().try_table(BlockType::Empty, [Catch::AllRef { label: 0 }]);
            self.out.code.push_label();
            emit_inner(self);
            self.out.code.br(returned);
            self.out.code.close_block();
            self.out.code.sink().unreachable();
            self.out.code.close_block();
            emit_handler(self);
            self.out.code.sink().throw_ref();
            self.out.code.close_block();
        }
    }

    fn emit_core(&mut self, point: &JoinPoint<'e>) {
        match &point.core {
            Core::Nothing => {}
            Core::Completed(call) => intercept::replay_outcome(&mut self.out, point, call, self.frame.replay_handler),
            Core::Advice(running) => self.emit_running_advice(running),
            Core::Body => {
                // Advice may have put new arguments into other locals.
                let moved = (0..).zip(&point.operands).filter(|&(param, local)| local.index != param);
                let moved: Vec<_> = moved.collect();
                moved.iter().for_each(|&(_, &local)| self.out.code.get_local(local));
                moved.iter().rev().for_each(|&(param, _)| _ = self.out.code.sink().local_set(param));
                match self.frame.go.clone() {
                    Some(locals) => self.emit_go_body(&locals),
                    None => self.emit_program_body(&point.signature.results),
                }
            }
            _ if point.is_preserved_tail_call => self.emit_preserved_tail_call(point),
            _ => self.emit_join_point(point, false),
        }
    }

    /// Writes the call or the instruction itself.
    pub fn emit_join_point(&mut self, point: &JoinPoint<'e>, is_tail: bool) {
        self.frame.counters.mark_trap_point(&mut self.out);
        if point.reinvokes_callee {
            return self.emit_reinvocation(point, is_tail);
        }
        let is_instance_call = |callee| {
            matches!(point.shadow.kind, Kind::Start | Kind::Exit) && self.cx.aspects.instance_calls.contains(&callee)
        };
        let target = self.get_target(point);
        let instance_call = match target {
            Some(Target::Direct(import)) if is_instance_call(import) => Some(SyntheticFunction::InstanceCall(import)),
            _ => None,
        };
        let emit = |emitter: &mut Self| {
            if let Some(invoke) = emitter.find_invoke(point) {
                return emitter.emit_invoke(invoke, &point.operands, is_tail);
            }
            emitter.out.code.get_locals(&point.operands);
            match (instance_call, target) {
                (Some(wrapper), _) => emitter.out.code.call(wrapper),
                (None, Some(Target::Table { .. })) if emitter.is_go_dispatch(point.shadow.instr) => {
                    emitter.emit_plain_instruction(point.shadow.instr)
                }
                (None, Some(target)) => calls::emit_call(&mut emitter.out, target, is_tail),
                (None, None) => emitter.emit_plain_instruction(point.shadow.instr),
            }
        };
        match &point.pending_call {
            Some(pending_call) => self.emit_pending_call(point, pending_call, is_tail, emit),
            None => emit(self),
        }
    }
}
