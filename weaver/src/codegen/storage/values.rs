//! Reads and writes one value of state at a [`StorageLocation`].
//!
//! Memory and slots start at zero, so they hold a value's bits minus those of its initial value.

use super::memory::{Address, emit_load, emit_store};
use super::{node_cache, scopes};
use crate::aspect::State;
use crate::codegen::builder::arithmetic::{convert_bits, emit_binary};
use crate::codegen::builder::{Local, ObjectBuilder, StorageLocation, Symbol};
use crate::ir::{Binary, StateId, Type};
use crate::plan::{Scope, Shadow};
use format::manifest::Storage;
use wasm_encoder::{Instruction, ValType};

/// The location of state that has no keys, and is not per `cflow`.
pub fn locate_value(out: &mut ObjectBuilder, state: StateId, shadow: Shadow) -> StorageLocation {
    let layout = out.cx.layout;
    match layout.storage[state] {
        Storage::Global { index } => StorageLocation::Global(layout.select_stripe(index, out.function)),
        Storage::Slots => StorageLocation::Slot(out.get_state_slot(state, shadow)),
        Storage::Node { offset } => {
            out.require_memory();
            node_cache::find_total(out, state).unwrap_or(StorageLocation::Node(layout.root + offset))
        }
        Storage::Map { .. } | Storage::Frame { .. } => unreachable!("its address is computed at run time"),
    }
}

pub fn add_constant(out: &mut ObjectBuilder, location: StorageLocation, ty: &Type, amount: i64) {
    if let (StorageLocation::Memory { base_local, offset }, Type::U64, 1) = (location, ty, amount)
        && !out.cx.layout.has_companion()
        && find_cached_local(out, location).is_none()
    {
        out.require_memory();
        return out.code.increment_in_memory(out.cx.layout.memory, base_local, offset);
    }
    push_base(out, location);
    read_bits(out, location, ty.lowered());
    match ty.is_wide() {
        true => out.code.sink().i64_const(amount).i64_add(),
        false => out.code.sink().i32_const(amount as i32).i32_add(),
    };
    write_bits(out, location, ty.lowered());
}

/// Pushes the base address that [`write_bits`] needs under the value, if it needs one.
pub fn push_base(out: &mut ObjectBuilder, location: StorageLocation) {
    match location {
        StorageLocation::Memory { base_local, .. } => _ = out.code.sink().local_get(base_local),
        StorageLocation::Slot(_) if !out.cx.layout.has_slot_globals => out.code.push_i32(0),
        StorageLocation::Node(_) => scopes::push_scope(out, Scope::Stack),
        _ => {}
    }
}

fn find_cached_local(out: &ObjectBuilder, location: StorageLocation) -> Option<Local> {
    out.code.list_cached_locals().iter().find(|(cached, _)| *cached == location).map(|&(_, local)| local)
}

pub fn read_bits(out: &mut ObjectBuilder, location: StorageLocation, ty: ValType) {
    match find_cached_local(out, location) {
        Some(local) => out.code.get_local(local),
        None => read_uncached(out, location, ty),
    }
}

pub fn read_uncached(out: &mut ObjectBuilder, location: StorageLocation, ty: ValType) {
    push_base(out, location);
    match location {
        StorageLocation::Global(global) => out.code.get_global(global),
        StorageLocation::Node(offset) | StorageLocation::Memory { offset, .. } => {
            emit_load(out, ty, Address::Offset(offset))
        }
        StorageLocation::Slot(slot) if out.cx.layout.has_slot_globals => {
            out.code.emit_with_symbol(Instruction::GlobalGet(0), Symbol::SlotGlobal(slot));
            convert_bits(&mut out.code, ValType::I64, ty);
        }
        StorageLocation::Slot(slot) => emit_load(out, ty, Address::Slot(slot)),
    }
}

pub fn write_bits(out: &mut ObjectBuilder, location: StorageLocation, ty: ValType) {
    if let Some(local) = find_cached_local(out, location) {
        out.code.sink().local_tee(local.index);
    }
    match location {
        StorageLocation::Global(global) => out.code.set_global(global),
        StorageLocation::Node(offset) | StorageLocation::Memory { offset, .. } => {
            emit_store(out, ty, Address::Offset(offset))
        }
        StorageLocation::Slot(slot) if out.cx.layout.has_slot_globals => {
            convert_bits(&mut out.code, ty, ValType::I64);
            out.code.emit_with_symbol(Instruction::GlobalSet(0), Symbol::SlotGlobal(slot));
        }
        StorageLocation::Slot(slot) => emit_store(out, ty, Address::Slot(slot)),
    }
}

/// Adds or subtracts the bits of the initial value, which converts between a stored value and a true one.
pub fn apply_initial_value(out: &mut ObjectBuilder, state: &State, location: StorageLocation, operator: Binary) {
    if state.init != 0 && !matches!(location, StorageLocation::Global(_)) {
        let bits = if state.ty.is_wide() { Type::U64 } else { Type::U32 };
        convert_bits(&mut out.code, state.ty.lowered(), bits.lowered());
        out.code.push_constant(bits.lowered(), state.init);
        emit_binary(out, operator, &bits, None);
        convert_bits(&mut out.code, bits.lowered(), state.ty.lowered());
    }
}
