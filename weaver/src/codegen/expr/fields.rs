//! The fields of `jp` that are known only at run time.

use crate::aspect::Kind;
use crate::codegen::builder::arithmetic::{convert_bits, push_zero_extended};
use crate::codegen::builder::{CodeBuilder, ObjectBuilder};
use crate::codegen::emitter::JoinPoint;
use crate::codegen::storage::scopes;
use crate::ir::Jp;
use crate::plan::Scope;
use crate::program::{Body, ElementCount, GrowthLimit, Opcode, Program};
use wasm_encoder::Instruction;
use wasm_encoder::ValType::I64;

pub fn push_field(out: &mut ObjectBuilder, body: Option<&Body>, point: &JoinPoint, field: Jp) {
    let get_body = || body.expect("an instruction is in a body");
    match field {
        Jp::Size => push_zero_extended(&mut out.code, point.get_operand(2)),
        Jp::Address(is_written) => {
            let (body, instr) = (get_body(), point.shadow.instr);
            let operand = u32::from(body[instr].opcode == Opcode::MemoryCopy && !is_written);
            push_zero_extended(&mut out.code, point.get_operand(operand));
            if let Some(memarg) = body.read_memarg(instr).filter(|memarg| memarg.offset != 0) {
                out.code.sink().i64_const(memarg.offset as i64).i64_add();
            }
        }
        Jp::Elements if point.shadow.kind == Kind::Start => push_instantiation_work(&mut out.code, out.cx.program),
        Jp::Elements => push_element_count(&mut out.code, get_body(), point),
        Jp::Stack => scopes::push_scope(out, Scope::Stack),
        Jp::Depth => scopes::push_scope(out, Scope::Depth),
        Jp::Callee => out.code.get_local(point.callee.expect("the callee is resolved")),
        Jp::Local(index) => out.code.emit(Instruction::LocalGet(index)),
        _ => unreachable!("the matcher folds the other fields"),
    }
}

fn push_element_count(code: &mut CodeBuilder, body: &Body, point: &JoinPoint) {
    let (instr, length) = (body[point.shadow.instr], *point.operands.last().expect("the operands are in locals"));
    push_zero_extended(code, length);
    let current_size = match instr.opcode.element_count() {
        Some(ElementCount::MemoryGrowth) => Instruction::MemorySize(instr.index),
        Some(ElementCount::TableGrowth) => Instruction::TableSize(instr.index),
        _ => return,
    };
    // length <= maximum - size ? length << unit_log2 : 0
    let GrowthLimit { maximum, unit_log2 } = body.get_growth_limit(point.shadow.instr);
    code.sink().i64_const(unit_log2.into()).i64_shl().i64_const(0);
    push_zero_extended(code, length);
    code.push_constant(I64, maximum);
    code.emit(current_size);
    convert_bits(code, length.ty, I64);
    code.sink().i64_sub().i64_le_u().select();
}

fn push_instantiation_work(code: &mut CodeBuilder, program: &Program) {
    let work = program.measure_instantiation();
    code.push_constant(I64, work.constant);
    for length in work.computed_lengths {
        code.copy_range(program.bytes, length);
        code.sink().i64_extend_i32_u().i64_add();
    }
}
