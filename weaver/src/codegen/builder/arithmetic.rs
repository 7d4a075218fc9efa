//! Rust's operators and casts, in instructions that every WebAssembly engine has.

use super::code::{CodeBuilder, Local};
use super::object::ObjectBuilder;
use crate::ir::{Binary, Type, Unary};
use wasm_encoder::Instruction::{self, *};
use wasm_encoder::ValType;

/// Selects the choice for `i32`, `i64`, `f32` or `f64`.
pub fn select_by_type<T>(ty: ValType, [for_i32, for_i64, for_f32, for_f64]: [T; 4]) -> T {
    match ty {
        ValType::I32 => for_i32,
        ValType::I64 => for_i64,
        ValType::F32 => for_f32,
        _ => for_f64,
    }
}

fn select_instruction(operator: Binary, ty: &Type) -> Instruction<'static> {
    use Binary::*;
    let choices = match (operator, ty.is_signed()) {
        (Add, _) => [I32Add, I64Add, F32Add, F64Add],
        (Subtract, _) => [I32Sub, I64Sub, F32Sub, F64Sub],
        (Multiply, _) => [I32Mul, I64Mul, F32Mul, F64Mul],
        (Divide, true) => [I32DivS, I64DivS, Nop, Nop],
        (Divide, false) => [I32DivU, I64DivU, F32Div, F64Div],
        (Remainder, true) => [I32RemS, I64RemS, Nop, Nop],
        (Remainder, false) => [I32RemU, I64RemU, Nop, Nop],
        (And, _) => [I32And, I64And, Nop, Nop],
        (Or, _) => [I32Or, I64Or, Nop, Nop],
        (Xor, _) => [I32Xor, I64Xor, Nop, Nop],
        (ShiftLeft, _) => [I32Shl, I64Shl, Nop, Nop],
        (ShiftRight, true) => [I32ShrS, I64ShrS, Nop, Nop],
        (ShiftRight, false) => [I32ShrU, I64ShrU, Nop, Nop],
        (Equal, _) => [I32Eq, I64Eq, F32Eq, F64Eq],
        (NotEqual, _) => [I32Ne, I64Ne, F32Ne, F64Ne],
        (Less | Min, true) => [I32LtS, I64LtS, Nop, Nop],
        (Less | Min, false) => [I32LtU, I64LtU, F32Lt, F64Lt],
        (LessOrEqual, true) => [I32LeS, I64LeS, Nop, Nop],
        (LessOrEqual, false) => [I32LeU, I64LeU, F32Le, F64Le],
        (Greater | Max, true) => [I32GtS, I64GtS, Nop, Nop],
        (Greater | Max, false) => [I32GtU, I64GtU, F32Gt, F64Gt],
        (GreaterOrEqual, true) => [I32GeS, I64GeS, Nop, Nop],
        (GreaterOrEqual, false) => [I32GeU, I64GeU, F32Ge, F64Ge],
    };
    select_by_type(ty.lowered(), choices)
}

pub fn emit_unary(out: &mut ObjectBuilder, operator: Unary, ty: &Type) {
    match operator {
        Unary::Not if *ty == Type::Bool => out.code.emit(I32Eqz),
        Unary::Negate if ty.is_float() => out.code.emit(if ty.is_wide() { F64Neg } else { F32Neg }),
        _ => {
            out.code.push_constant(ty.lowered(), u64::MAX);
            emit_binary(out, if operator == Unary::Not { Binary::Xor } else { Binary::Multiply }, ty, None);
        }
    }
}

/// Both operands are on the stack. `second_bits` has the second one, if it is a constant.
pub fn emit_binary(out: &mut ObjectBuilder, operator: Binary, ty: &Type, second_bits: Option<u64>) {
    let (lowered, mark) = (ty.lowered(), out.code.mark_locals());
    let is_safe_divisor = second_bits.is_some_and(|bits| ![0, -1].contains(&ty.integer(bits)));
    match operator {
        Binary::Remainder | Binary::Min | Binary::Max if ty.is_float() => {
            for operand in out.code.spill_to_locals(&[lowered; 2]) {
                out.code.get_local(operand);
                emit_cast(&mut out.code, ty, &Type::F64);
            }
            let name = if operator == Binary::Remainder { "remainder" } else { operator.symbol() };
            out.code.call_support(&format!("float_{name}"));
            emit_cast(&mut out.code, &Type::F64, ty);
        }
        Binary::Min | Binary::Max => {
            let operands = out.code.spill_to_locals(&[lowered; 2]);
            out.code.get_locals(&operands);
            out.code.get_locals(&operands);
            out.code.emit(select_instruction(operator, ty));
            out.code.emit(Select);
        }
        Binary::Divide | Binary::Remainder if ty.is_integer() && !is_safe_divisor => {
            emit_checked_division(out, operator, ty)
        }
        _ => out.code.emit(select_instruction(operator, ty)),
    }
    out.code.release_locals(mark);
}

/// Division by zero traps with a message. The least integer divided by -1 wraps, where WebAssembly traps.
fn emit_checked_division(out: &mut ObjectBuilder, operator: Binary, ty: &Type) {
    let operands = out.code.spill_to_locals(&[ty.lowered(); 2]);
    let open_if_divisor_is = |code: &mut CodeBuilder, bits, results: &[ValType]| {
        code.get_local(operands[1]);
        code.push_constant(ty.lowered(), bits);
        code.emit(select_instruction(Binary::Equal, ty));
        code.open_if(results);
    };
    open_if_divisor_is(&mut out.code, 0, &[]);
    out.emit_trap("advice divided by zero".into());
    out.code.close_block();
    let may_overflow = operator == Binary::Divide && ty.is_signed();
    if may_overflow {
        open_if_divisor_is(&mut out.code, u64::MAX, &[ty.lowered()]);
        out.code.get_local(operands[0]);
        emit_unary(out, Unary::Negate, ty);
        out.code.emit(Else);
    }
    out.code.get_locals(&operands);
    out.code.emit(select_instruction(operator, ty));
    if may_overflow {
        out.code.close_block();
    }
}

/// Rust's `as`.
pub fn emit_cast(code: &mut CodeBuilder, from: &Type, to: &Type) {
    let (source, target) = (from.lowered(), to.lowered());
    let instruction = match (source, target) {
        _ if source == target => return,
        (ValType::F32, ValType::F64) => F64PromoteF32,
        (ValType::F64, ValType::F32) => F32DemoteF64,
        (ValType::F32 | ValType::F64, _) => {
            emit_cast(code, from, &Type::F64);
            return code.call_support(&format!("float_as_{to}"));
        }
        (ValType::I32, _) if from.is_signed() => {
            select_by_type(target, [Nop, I64ExtendI32S, F32ConvertI32S, F64ConvertI32S])
        }
        (ValType::I32, _) => select_by_type(target, [Nop, I64ExtendI32U, F32ConvertI32U, F64ConvertI32U]),
        _ if from.is_signed() => select_by_type(target, [I32WrapI64, Nop, F32ConvertI64S, F64ConvertI64S]),
        _ => select_by_type(target, [I32WrapI64, Nop, F32ConvertI64U, F64ConvertI64U]),
    };
    code.emit(instruction);
}

/// The same bits as another type, truncated or zero-extended.
pub fn convert_bits(code: &mut CodeBuilder, from: ValType, to: ValType) {
    if from == to {
        return;
    }
    let to_unsigned = |ty| select_by_type(ty, [Type::U32, Type::U64, Type::U32, Type::U64]);
    if let Some(to_integer) = select_by_type(from, [None, None, Some(I32ReinterpretF32), Some(I64ReinterpretF64)]) {
        code.emit(to_integer);
    }
    emit_cast(code, &to_unsigned(from), &to_unsigned(to));
    if let Some(to_float) = select_by_type(to, [None, None, Some(F32ReinterpretI32), Some(F64ReinterpretI64)]) {
        code.emit(to_float);
    }
}

/// Pushes the bits of a numeric local as an `i64`.
pub fn push_zero_extended(code: &mut CodeBuilder, local: Local) {
    code.get_local(local);
    convert_bits(code, local.ty, ValType::I64);
}
