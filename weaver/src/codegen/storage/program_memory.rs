//! Accesses that advice or a library makes to the program's memory.

use crate::codegen::builder::ObjectBuilder;
use crate::codegen::builder::arithmetic::{convert_bits, emit_binary, select_by_type};
use crate::ir::{Access, Binary, Type};
use wasm_encoder::Instruction::*;
use wasm_encoder::{MemArg, ValType};

fn get_memory_index(out: &ObjectBuilder) -> u32 {
    out.cx.program.main_memory().expect("type checking found a memory")
}

/// Turns the `u64` on the stack into an address. One that is too large stays out of bounds.
pub fn convert_address(out: &mut ObjectBuilder) {
    if !out.cx.program.memory(get_memory_index(out)).memory64 {
        out.code.sink().i64_const(u32::MAX.into());
        emit_binary(out, Binary::Min, &Type::U64, None);
        out.code.sink().i32_wrap_i64();
    }
}

pub fn emit_access(out: &mut ObjectBuilder, Access { bytes }: Access, ty: &Type, is_store: bool) {
    let access = match (bytes, is_store, ty.is_signed()) {
        (1, true, _) => I32Store8,
        (2, true, _) => I32Store16,
        (_, true, _) => select_by_type(ty.lowered(), [I32Store, I64Store, F32Store, F64Store]),
        (1, _, true) => I32Load8S,
        (1, _, false) => I32Load8U,
        (2, _, true) => I32Load16S,
        (2, _, false) => I32Load16U,
        _ => select_by_type(ty.lowered(), [I32Load, I64Load, F32Load, F64Load]),
    };
    let memory_index = get_memory_index(out);
    out.code.emit(access(MemArg { offset: 0, align: 0, memory_index }));
}

/// Pushes the memory's size in bytes, as an `i64`.
pub fn push_size(out: &mut ObjectBuilder) {
    let index = get_memory_index(out);
    let memory = out.cx.program.memory(index);
    out.code.sink().memory_size(index);
    convert_bits(&mut out.code, if memory.memory64 { ValType::I64 } else { ValType::I32 }, ValType::I64);
    out.code.sink().i64_const(memory.page_size_log2.unwrap_or(16).into()).i64_shl();
}
