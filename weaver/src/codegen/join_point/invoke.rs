//! Converts between the operands of an invoke and those of its join point, which are the operands of a `call_indirect`.
//!
//! ```text
//! instruction   slot, a, b_low, b_high  ->  result_low
//! join point    a, b, slot              ->  result
//! ```
//!
//! Advice that reads or replaces a split result runs in the callee, so the call site needs only the low half.

use crate::codegen::builder::{CodeBuilder, Local};
use crate::codegen::emitter::{Core, Emitter, JoinPoint};
use crate::codegen::storage::calls;
use crate::program::{Invoke, StaticAddress, Target};
use wasm_encoder::MemArg;
use wasm_encoder::ValType::{self, I32, I64};

impl<'e> Emitter<'e> {
    pub fn find_invoke(&self, point: &JoinPoint) -> Option<Invoke> {
        let (body, instr) = self.get_instruction(point).filter(|_| matches!(point.core, Core::Instruction))?;
        body.find_invoke(instr)
    }

    /// Pops all the operands of `invoke`, and returns those of the join point.
    pub fn spill_invoke_operands(&mut self, invoke: Invoke) -> Vec<Local> {
        let (program, code) = (self.cx.program, &mut self.out.code);
        let mut encoded = code.spill_to_locals(&program.signature_of(invoke.function).params).into_iter();
        let mut take_operand = || encoded.next().expect("an invoke has an operand for each parameter of its target");
        let (slot, types) = (take_operand(), &program.call_signature(invoke.get_target()).params);
        let (&slot_type, param_types) = types.split_last().expect("an indirect call has a slot");
        let mut operands = Vec::new();
        for &ty in param_types {
            let operand = take_operand();
            if operand.ty != ty {
                push_converted(code, operand, I64);
                push_converted(code, take_operand(), I64);
                code.sink().i64_const(32).i64_shl().i64_or();
            }
            operands.push(if operand.ty == ty { operand } else { code.spill_to_local(I64) });
        }
        if slot.ty != slot_type {
            push_converted(code, slot, slot_type);
        }
        operands.push(if slot.ty == slot_type { slot } else { code.spill_to_local(slot_type) });
        operands
    }

    /// Writes the call. If the join point has no `operands`, those of the instruction are still on the stack.
    pub(super) fn emit_invoke(&mut self, invoke: Invoke, operands: &[Local], is_tail: bool) {
        let (program, code) = (self.cx.program, &mut self.out.code);
        if let Some((&slot, arguments)) = operands.split_last() {
            let mut encoded_types = program.signature_of(invoke.function).params.iter().copied();
            for &operand in [&slot].into_iter().chain(arguments) {
                let encoded_type = encoded_types.next().expect("an invoke has a parameter for each operand");
                push_converted(code, operand, encoded_type);
                if operand != slot && operand.ty != encoded_type {
                    code.get_local(operand);
                    code.sink().i64_const(32).i64_shr_u().i32_wrap_i64();
                    encoded_types.next();
                }
            }
        }
        calls::emit_call(&mut self.out, Target::Direct(invoke.function), is_tail);
        if !operands.is_empty() && invoke.has_split_result(program) {
            self.out.code.sink().i64_extend_i32_u();
        }
    }

    pub(super) fn push_threw_flag(&mut self, StaticAddress { base, offset }: StaticAddress) {
        let (program, code) = (self.cx.program, &mut self.out.code);
        match base {
            Some(global) => _ = code.sink().global_get(global),
            None => code.push_constant(if program.memory(0).memory64 { I64 } else { I32 }, 0),
        }
        let offset = if program.memory(0).memory64 { offset } else { u64::from(offset as u32) };
        code.sink().i32_load(MemArg { offset, align: 2, memory_index: 0 });
    }

    /// After the chain at `point`, converts the result of the join point to that of the instruction.
    pub fn narrow_invoke_result(&mut self, point: &JoinPoint) {
        let is_split = self.find_invoke(point).is_some_and(|invoke| invoke.has_split_result(self.cx.program));
        if is_split && !point.operands.is_empty() {
            self.out.code.sink().i32_wrap_i64();
        }
    }
}

fn push_converted(code: &mut CodeBuilder, value: Local, ty: ValType) {
    code.get_local(value);
    match (value.ty, ty) {
        (I32, I64) => _ = code.sink().i64_extend_i32_u(),
        (I64, I32) => _ = code.sink().i32_wrap_i64(),
        _ => {}
    }
}
