//! `cflow`, `jp.stack` and `jp.depth`: globals that a join point sets, and then restores.
//!
//! ```text
//! saved = inside;  if residue { inside = 1 };  ..join point..;  inside = saved
//! ```
//!
//! abc decrements a counter. Restoring a saved value also repairs whatever a swallowed trap skipped inside.

use super::memory::{Address, emit_absolute_load, emit_load, emit_store};
use super::node_cache;
use crate::codegen::builder::{Local, ObjectBuilder};
use crate::ir::{ClauseId, Type};
use crate::layout::GlobalIdx;
use crate::plan::Scope;
use crate::program::to_nullable;
use format::manifest::{Storage, pack_keys};
use wasm_encoder::ValType::{I32, I64};

/// Some globals, each with the local that has its earlier value.
pub type SavedGlobals = Vec<(GlobalIdx, Local)>;

pub fn save_globals(out: &mut ObjectBuilder, globals: impl IntoIterator<Item = GlobalIdx>) -> SavedGlobals {
    let save_global = |global| {
        out.code.get_global(global);
        (global, out.code.spill_to_local(out.cx.layout.get_type(global)))
    };
    globals.into_iter().map(save_global).collect()
}

pub fn restore_globals(out: &mut ObjectBuilder, saved: &[(GlobalIdx, Local)]) {
    for &(global, local) in saved {
        out.code.get_local(local);
        out.code.set_global(global);
    }
}

/// Pushes the first global of a scope.
pub fn push_scope(out: &mut ObjectBuilder, scope: Scope) {
    match out.code.list_cached_scopes().iter().find(|(cached, _)| *cached == scope) {
        Some(&(_, local)) => out.code.get_local(local),
        None if out.cx.layout.is_tracked(scope) => out.code.get_global(out.cx.layout.get_scope_globals(scope)[0]),
        None => out.code.push_i32(0),
    }
}

pub fn push_in_cflow(out: &mut ObjectBuilder, clause: ClauseId) {
    push_scope(out, Scope::Cflow(clause));
    if out.cx.layout.clauses[clause].is_counter {
        out.code.sink().i32_const(0).i32_ne();
    }
}

/// Pushes the address of the innermost frame of a clause's stack.
pub fn push_frame_address(out: &mut ObjectBuilder, clause: ClauseId) {
    let (header, frame_bytes) = out.cx.layout.clauses[clause].stack.expect("the clause has a stack");
    emit_absolute_load(out, I32, Address::Offset(header));
    push_scope(out, Scope::Cflow(clause));
    out.code.sink().i32_const(frame_bytes as i32).i32_mul().i32_add();
}

/// Pushes the value that the innermost entry to a clause bound at `binding`.
pub fn push_cflow_value(out: &mut ObjectBuilder, clause: ClauseId, binding: u32, ty: &Type) {
    let (cx, lowered) = (out.cx, ty.lowered());
    if !cx.layout.is_tracked(Scope::Cflow(clause)) {
        out.code.push_constant(lowered, 0);
    } else if cx.layout.clauses[clause].stack.is_some() {
        push_frame_address(out, clause);
        return emit_load(out, lowered, Address::Offset(8 * binding));
    } else {
        let earlier_count = cx.aspects.clauses[clause].bound_types[..binding as usize].iter().flatten().count();
        out.code.get_global(cx.layout.get_scope_globals(Scope::Cflow(clause))[1 + earlier_count]);
    }
    if to_nullable(lowered) != lowered {
        out.code.sink().ref_as_non_null();
    }
}

/// Enters a clause, with its bound values in `values`.
pub fn enter_clause(out: &mut ObjectBuilder, id: ClauseId, values: &[Local]) {
    let (clause, globals) = (&out.cx.layout.clauses[id], out.cx.layout.get_scope_globals(Scope::Cflow(id)));
    if clause.is_counter {
        out.code.sink().global_get(globals[0].0).i32_const(1).i32_add().global_set(globals[0].0);
    } else if !clause.is_untested {
        out.code.set_global_to(globals[0], 1);
    }
    match clause.stack {
        Some(stack) => push_clause_frame(out, id, stack, values),
        None => restore_globals(out, &Vec::from_iter(globals[1..].iter().copied().zip(values.iter().copied()))),
    }
}

fn push_clause_frame(out: &mut ObjectBuilder, id: ClauseId, (header, frame_bytes): (u32, u32), values: &[Local]) {
    let (aspects, layout) = (out.cx.aspects, out.cx.layout);
    let clause = &aspects.clauses[id];
    out.require_memory();
    out.code.push_i32(header);
    out.code.get_global(layout.get_scope_globals(Scope::Cflow(id))[0]);
    out.code.push_i32(frame_bytes);
    out.code.call_support("get_frame");
    let frame = out.code.spill_to_local(I32);
    let bindings = (0..).zip(&clause.bound_types).filter(|(_, ty)| ty.is_some());
    for ((binding, _), &value) in bindings.zip(values) {
        out.code.get_locals(&[frame, value]);
        emit_store(out, value.ty, Address::Offset(8 * binding));
    }
    for &state in &clause.states {
        let Storage::Frame { offset, .. } = layout.storage[state] else { continue };
        out.code.get_local(frame);
        if aspects.get_state(state).is_map() {
            out.code.sink().i32_const(offset as i32).i32_add();
            out.code.call_support(&format!("map_clear{}", pack_keys(&super::maps::list_key_types(out, state)).1));
        } else {
            out.code.sink().i64_const(0);
            emit_store(out, I64, Address::Offset(offset));
        }
    }
}

/// Adds the current function to `jp.depth` or `jp.stack`, whose value in the caller is in `caller`.
///
/// For the stack, each function caches its last caller's node and its own, which is nearly always a hit.
pub fn push_execution(out: &mut ObjectBuilder, scope: Scope, (global, caller): (GlobalIdx, Local)) {
    if scope == Scope::Depth {
        out.code.sink().local_get(caller.index).i32_const(1).i32_add().global_set(global.0);
        return;
    }
    out.require_memory();
    let (layout, function) = (out.cx.layout, out.function);
    if layout.has_node_caches() {
        return node_cache::enter_node(out, global, caller);
    }
    let [last_caller, last_node] = [(); 2].map(|()| Address::Slot(out.allocate_slot()));
    // The caller is stored plus one, so that a slot that is still zero matches none.
    emit_absolute_load(out, I32, last_caller);
    out.code.sink().local_get(caller.index).i32_const(1).i32_add().i32_ne();
    out.code.open_if(&[]);
    out.code.sink().i32_const(0).i32_const(layout.root as i32).i32_const(layout.node_bytes as i32);
    out.code.sink().local_get(caller.index).i32_const(function.to_value() as i32);
    out.code.call_support("stack_enter");
    emit_store(out, I32, last_node);
    out.code.sink().i32_const(0).local_get(caller.index).i32_const(1).i32_add();
    emit_store(out, I32, last_caller);
    out.code.close_block();
    emit_absolute_load(out, I32, last_node);
    out.code.set_global(global);
}
