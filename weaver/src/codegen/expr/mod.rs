//! Compiles the typed expressions of advice to instructions.

mod fields;
mod formatting;
mod state;
mod text;

use super::builder::arithmetic::{convert_bits, emit_binary, emit_cast, emit_unary};
use super::builder::{Local, LookupTable, Symbol, SyntheticFunction};
use super::emitter::{Core, Emitter, Environment, JoinPoint};
use super::storage::maps::MapOperation;
use super::storage::{lookup, program_memory, scopes, suspension};
use crate::aspect::Kind;
use crate::ir::{Callee, DeclaredId, Expr, Op, Type};
use crate::plan::{AdviceId, LiftedValue, Shadow};
use crate::program::FuncIdx;
use std::sync::Arc;
use wasm_encoder::{Instruction, ValType};

/// A `[[function]]` of up to this many nodes is written at each call.
const MAX_INLINED_NODES: usize = 48;
/// The increment of SplitMix64.
const RANDOM_INCREMENT: u64 = 0x9e37_79b9_7f4a_7c15;

impl<'e> Emitter<'e> {
    /// Writes a whole body of advice, which `return` may leave.
    pub fn emit_advice_body(&mut self, env: &mut Environment<'_, 'e>, body: &Expr) {
        let has_return = body.contains(&|op| *op == Op::Return);
        env.return_label = has_return.then(|| self.out.code.open_block(&body.ty.all_lowered()));
        self.emit_expr(env, body);
        if has_return {
            self.out.code.close_block();
        }
    }

    pub fn evaluate_to_locals(&mut self, env: &mut Environment<'_, 'e>, expr: &Expr) -> Vec<Local> {
        self.emit_expr(env, expr);
        self.out.code.spill_to_locals(&expr.ty.all_lowered())
    }

    /// For an expression that has a single value.
    pub fn evaluate_to_local(&mut self, env: &mut Environment<'_, 'e>, expr: &Expr) -> Local {
        self.evaluate_to_locals(env, expr)[0]
    }

    /// Pushes the value of an expression.
    pub fn emit_expr(&mut self, env: &mut Environment<'_, 'e>, expr: &Expr) {
        // A variable lives until the end of the block that it is in, so its locals are not released here.
        if let Op::Let(variable) | Op::SetLocal(variable) = expr.op {
            self.emit_expr(env, &expr.args[0]);
            env.variables.resize(env.variables.len().max(variable as usize + 1), None);
            match &mut env.variables[variable as usize] {
                Some(locals) => self.out.code.set_locals(locals),
                unassigned => *unassigned = Some(self.out.code.spill_to_locals(&expr.args[0].ty.all_lowered())),
            }
            return;
        }
        let mark = self.out.code.mark_locals();
        self.emit_operation(env, expr);
        self.out.code.release_locals(mark);
    }

    fn emit_operation(&mut self, env: &mut Environment<'_, 'e>, expr: &Expr) {
        let Expr { op, ty, args } = expr;
        let takes_stack_operands =
            matches!(op, Op::Unary(_) | Op::Binary(_) | Op::Cast | Op::Reinterpret | Op::Tuple | Op::Block)
                || matches!(op, Op::Drop | Op::Return | Op::SetGlobal(_) | Op::Call(_));
        if takes_stack_operands {
            args.iter().for_each(|arg| self.emit_expr(env, arg));
        }
        let (point, out) = (env.point, &mut self.out);
        match op {
            Op::Const(bits) => ty.all_lowered().into_iter().for_each(|ty| out.code.push_constant(ty, *bits)),
            Op::Text(text) => out.code.push_symbol(Symbol::Text(text.clone())),
            Op::Local(variable) => {
                out.code.get_locals(env.variables[*variable as usize].as_ref().expect("a `let` precedes its uses"))
            }
            Op::Operand(operand) => out.code.get_local(point.get_operand(*operand)),
            Op::Result(result) => out.code.get_local(env.results[*result as usize]),
            Op::CflowValue(clause, binding) => scopes::push_cflow_value(out, *clause, *binding, ty),
            Op::InCflow(clause) => scopes::push_in_cflow(out, *clause),
            Op::Jp(field) => match env.find_lifted(LiftedValue::Field(*field)) {
                Some(local) => out.code.get_local(local),
                None => fields::push_field(out, self.body, point, *field),
            },
            Op::CalleeIn(set) => lookup::push_is_member(out, *set, point.callee.expect("the callee is resolved")),

            Op::Unary(operator) => emit_unary(out, *operator, ty),
            Op::Binary(operator) => emit_binary(out, *operator, &args[0].ty, args[1].bits()),
            Op::Cast => emit_cast(&mut out.code, &args[0].ty, ty),
            Op::Reinterpret => convert_bits(&mut out.code, args[0].ty.lowered(), ty.lowered()),
            Op::All | Op::Any => self.emit_short_circuit(env, *op == Op::All, args),
            Op::Part(index) => {
                let parts = self.evaluate_to_locals(env, &args[0]);
                self.out.code.get_local(parts[*index as usize]);
            }
            Op::Lookup(table) => {
                let key = self.evaluate_to_local(env, &args[0]);
                lookup::push_lookup(
                    &mut self.out,
                    LookupTable::Parameter(table.clone(), args[0].ty.clone(), ty.clone()),
                    key,
                );
            }

            Op::Tuple | Op::Block => {}
            Op::Drop => out.code.drop_values(args[0].ty.all_lowered().len()),
            Op::If => self.emit_if(env, ty, args),
            Op::While => self.emit_while(env, &args[0], &args[1]),
            Op::Break => out.code.br(env.loop_labels.last().expect("`break` is in a loop").0),
            Op::Continue => out.code.br(env.loop_labels.last().expect("`continue` is in a loop").1),
            Op::Return => out.code.br(env.return_label.expect("advice that returns has a block")),
            Op::Body => {
                let outer_label = env.return_label;
                self.emit_advice_body(env, &args[0]);
                env.return_label = outer_label;
            }
            Op::Unreachable => out.code.emit(Instruction::Unreachable),

            Op::Read(state) => self.emit_read(env, *state, args),
            Op::Write(state) => self.emit_assignment(env, *state, None, args),
            Op::Update(state, operator) => self.emit_update(env, expr, *state, *operator),
            Op::Remove(state) => self.emit_map_access(env, *state, args, MapOperation::Remove),
            Op::Contains(state) => {
                self.emit_map_access(env, *state, args, MapOperation::Find);
                self.out.code.sink().i32_const(0).i32_ne();
            }

            Op::Print(format_parts) => self.emit_print(env, format_parts, args),
            Op::Trap(format_parts) => self.emit_formatted_trap(env, format_parts, args),
            Op::Format(format_parts) => self.emit_format(env, format_parts, args),
            Op::MemoryText => self.emit_memory_text(env, args),
            Op::Clock => text::push_clock(out),
            Op::Random => {
                let seed = self.cx.layout.control.random_seed.expect("the layout saw `random`").0;
                out.code.sink().global_get(seed).i64_const(RANDOM_INCREMENT as i64).i64_add();
                out.code.sink().global_set(seed).global_get(seed);
                out.code.call_support("mix_seed");
            }
            Op::Load(access) | Op::Store(access) => {
                self.emit_expr(env, &args[0]);
                program_memory::convert_address(&mut self.out);
                let value = args.get(1).inspect(|value| self.emit_expr(env, value));
                program_memory::emit_access(
                    &mut self.out,
                    *access,
                    value.map_or(ty, |value| &value.ty),
                    value.is_some(),
                );
            }
            Op::MemorySize => program_memory::push_size(out),
            Op::GetGlobal(global) => out.code.emit(Instruction::GlobalGet(*global)),
            Op::SetGlobal(global) => out.code.emit(Instruction::GlobalSet(*global)),
            Op::Call(Callee::Program(function)) => out.code.call(SyntheticFunction::AdviceCall(*function)),
            Op::Call(Callee::Library(library, index)) => {
                out.code.call(SyntheticFunction::Linked(Some(*library), FuncIdx(*index)))
            }
            Op::Call(Callee::Support(name)) => {
                out.require_memory();
                out.code.call_support(name);
            }
            Op::Call(Callee::Declared(id)) => self.emit_declared_call(*id),

            Op::Proceed(operands) | Op::Later(operands) => {
                let mut changed = point.clone();
                for (&operand, value) in operands.iter().zip(args) {
                    self.emit_expr(env, value);
                    changed.set_operand(operand, self.out.code.spill_to_local(point.get_operand(operand).ty));
                }
                let target = env.proceed.as_ref().expect("only `around` advice proceeds");
                if matches!(op, Op::Later(_)) {
                    self.emit_later(&changed, target)
                } else {
                    self.emit_proceed(&changed, target)
                }
            }
            Op::SaveVariables(advice) | Op::RestoreVariables(advice) => {
                let variables: Vec<_> = env.variables.iter().flatten().flatten().copied().collect();
                let transfer = if matches!(op, Op::SaveVariables(_)) {
                    suspension::save_locals
                } else {
                    suspension::restore_locals
                };
                transfer(out, point.shadow, suspension::Owner::Advice(AdviceId(*advice)), &variables);
            }
            Op::RunLater => out.code.call(SyntheticFunction::RunLater),
            Op::Exit => out.code.call(SyntheticFunction::Exit),
            Op::Let(_) | Op::SetLocal(_) | Op::Literal(_) | Op::Bound(_) | Op::TypeError(_) => {
                unreachable!("earlier stages leave none of these")
            }
        }
    }

    fn emit_if(&mut self, env: &mut Environment<'_, 'e>, ty: &Type, args: &[Expr]) {
        // A block with several results needs a feature that the module may lack, so they go through locals.
        let results = ty.all_lowered();
        let result_locals: Vec<_> =
            results.iter().filter(|_| results.len() > 1).map(|&ty| self.out.code.allocate_local(ty)).collect();
        self.emit_expr(env, &args[0]);
        self.out.code.open_if(if result_locals.is_empty() { &results } else { &[] });
        self.emit_expr(env, &args[1]);
        self.out.code.set_locals(&result_locals);
        if !args[2].is_nothing() {
            self.out.code.sink().else_();
            self.emit_expr(env, &args[2]);
            self.out.code.set_locals(&result_locals);
        }
        self.out.code.close_block();
        self.out.code.get_locals(&result_locals);
    }

    fn emit_while(&mut self, env: &mut Environment<'_, 'e>, condition: &Expr, body: &Expr) {
        let (exit, header) = (self.out.code.open_block(&[]), self.out.code.open_loop());
        self.emit_expr(env, condition);
        self.out.code.sink().i32_eqz();
        self.out.code.br_if(exit);
        env.loop_labels.push((exit, header));
        self.emit_expr(env, body);
        env.loop_labels.pop();
        self.out.code.br(header);
        self.out.code.close_block();
        self.out.code.close_block();
    }

    fn emit_short_circuit(&mut self, env: &mut Environment<'_, 'e>, is_conjunction: bool, operands: &[Expr]) {
        let (last, others) = operands.split_last().expect("`&&` and `||` have operands");
        let done = self.out.code.open_block(&[ValType::I32]);
        for operand in others {
            self.out.code.push_i32((!is_conjunction).into());
            self.emit_expr(env, operand);
            if is_conjunction {
                self.out.code.sink().i32_eqz();
            }
            self.out.code.br_if(done);
            self.out.code.sink().drop();
        }
        self.emit_expr(env, last);
        self.out.code.close_block();
    }

    /// Calls a `[[function]]` whose arguments are on the stack.
    fn emit_declared_call(&mut self, id: DeclaredId) {
        let declared = &self.cx.aspects.functions[id];
        let get_signature = || Arc::new(declared.get_signature().expect("only a function with a signature is called"));
        if let Some(&index) = self.cx.imports.listener_indices.get(&id) {
            if self.cx.analyses.recovery.intercepts_import(|| true) {
                return self.out.code.call(SyntheticFunction::HostCall(index, get_signature()));
            }
            return self.out.code.call(index);
        }
        if declared.body.size() > MAX_INLINED_NODES || declared.body.contains(&|op| matches!(op, Op::Call(_))) {
            return self.out.code.call(SyntheticFunction::Declared(id));
        }
        let signature = get_signature();
        let operands = self.out.code.spill_to_locals(&signature.params).into();
        let point =
            JoinPoint { operands, ..JoinPoint::new(Shadow::of_instance(Kind::Start), Core::Nothing, signature) };
        self.emit_advice_body(&mut Environment::new(&point, &[]), &declared.body);
    }

    /// Pushes the argument with which shared advice learns `value` for this shadow.
    pub fn push_lifted_value(&mut self, point: &JoinPoint<'e>, value: LiftedValue) {
        match value {
            LiftedValue::Slot(state) => {
                self.out.require_memory();
                let slot = self.out.get_state_slot(state, point.shadow);
                self.out.code.push_symbol(Symbol::SlotAddress(slot));
            }
            LiftedValue::Field(field) => {
                let body = self.get_instruction(point).map(|(body, _)| body);
                match crate::matcher::evaluate_static_field(self.cx.program, body, point.shadow, field) {
                    Some(constant) => self.emit_expr(&mut Environment::new(point, &[]), &constant),
                    None => fields::push_field(&mut self.out, self.body, point, field),
                }
            }
        }
    }
}
