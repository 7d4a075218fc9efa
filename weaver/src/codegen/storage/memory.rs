//! Loads and stores in the private memory. Each takes a base address from the stack.
//!
//! If a companion has that memory, each is a call to the companion.

use crate::codegen::builder::arithmetic::select_by_type;
use crate::codegen::builder::{ObjectBuilder, SlotIdx, Symbol};
use crate::ir::Type;
use crate::layout::CompanionFunction;
use wasm_encoder::Instruction::{self, *};
use wasm_encoder::{MemArg, ValType};

/// What is added to the base address.
#[derive(Clone, Copy)]
pub enum Address {
    Offset(u32),
    Slot(SlotIdx),
}

pub fn emit_load(out: &mut ObjectBuilder, ty: ValType, address: Address) {
    emit_access(out, ty, false, address);
}

/// Loads with a base address of zero.
pub fn emit_absolute_load(out: &mut ObjectBuilder, ty: ValType, address: Address) {
    out.code.push_i32(0);
    emit_load(out, ty, address);
}

pub fn emit_store(out: &mut ObjectBuilder, ty: ValType, address: Address) {
    emit_access(out, ty, true, address);
}

/// Pushes the size of the private memory, in pages.
pub fn push_page_count(out: &mut ObjectBuilder) {
    match out.cx.layout.has_companion() {
        true => call_companion(out, CompanionFunction::MemorySize),
        false => _ = out.code.sink().memory_size(out.cx.layout.memory),
    }
}

/// Calls `function` in the companion that has the private memory.
pub fn call_companion(out: &mut ObjectBuilder, function: CompanionFunction) {
    let import = out.cx.imports.find_companion(None).and_then(|companion| companion.find_import(function));
    out.code.call(import.expect("the layout imports every companion function that code calls"));
}

pub fn create_access(ty: ValType, is_store: bool, offset: u32, memory_index: u32) -> Instruction<'static> {
    let access = match is_store {
        true => select_by_type(ty, [I32Store, I64Store, F32Store, F64Store]),
        false => select_by_type(ty, [I32Load, I64Load, F32Load, F64Load]),
    };
    access(MemArg { offset: offset.into(), align: if Type::of(ty).is_wide() { 3 } else { 2 }, memory_index })
}

fn emit_access(out: &mut ObjectBuilder, ty: ValType, is_store: bool, address: Address) {
    out.require_memory();
    let offset = if let Address::Offset(offset) = address { offset } else { 0 };
    if out.cx.layout.has_companion() {
        assert!(matches!(address, Address::Offset(_)), "counter slots are globals in single-memory mode");
        out.code.push_i32(offset);
        return call_companion(out, if is_store { CompanionFunction::Store(ty) } else { CompanionFunction::Load(ty) });
    }
    out.code.emit(create_access(ty, is_store, offset, out.cx.layout.memory));
    if let Address::Slot(slot) = address {
        out.code.replace_immediate(Symbol::SlotAddress(slot), 4);
    }
}
