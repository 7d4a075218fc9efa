//! The call in Go's dispatch loop, and the saved values of a suspended frame.
//!
//! ```text
//! saved = scopes
//! loop
//!   frame = go_resume(g, g.stack.hi - sp, function in slot, pc)
//!   scopes = if frame { frame.scopes } else { empty };  resumed_frame = frame;  resumed_function = frame.function
//!   if frame.completion_slot { call_indirect(COMPLETION_PC, frame.completion_slot);  continue }
//! end
//! go_end_dispatch(call_indirect(pc, slot));  scopes = saved
//! ```
//!
//! Only this call resumes a function, and only from a frame that the function recorded itself. So a module that imitates
//! Go cannot enter a function without its `before` advice.

use super::lookup::push_lookup;
use super::memory::{Address, emit_load, emit_store};
use super::{calls, scopes};
use crate::analysis::Goroutines;
use crate::codegen::builder::{Local, LookupTable, ObjectBuilder};
use crate::layout::{GlobalIdx, GoroutineLayout};
use crate::plan::Scope;
use crate::program::Target;
use crate::toolchain::go::STACK_TOP_OFFSET;
use format::abi::{GO_FRAME_BYTES, GO_FRAME_COMPLETION_SLOT, GO_FRAME_FUNCTION};
use wasm_encoder::MemArg;
use wasm_encoder::ValType::I32;

/// The `pc` with which a frame that has ended is called, so that it runs only its `after` advice. Go's have 16 bits.
pub const COMPLETION_PC: u32 = u32::MAX;

/// A dispatch loop runs inside another when the host calls back. Inside this many, a goroutine's `jp.depth` is at least
/// that of the loop, so that recursion through dispatch loops cannot escape a limit on it.
const MAX_INDEPENDENT_DISPATCHES: u32 = 2;

pub fn get_layout<'c>(out: &ObjectBuilder<'c>) -> (&'c Goroutines, GoroutineLayout) {
    out.cx.analyses.goroutines.as_ref().zip(out.cx.layout.goroutines).expect("the frames of goroutines are tracked")
}

/// The globals that are saved first in each frame.
pub fn list_scope_globals(out: &ObjectBuilder) -> Vec<GlobalIdx> {
    get_layout(out).0.scopes.iter().flat_map(|&scope| out.cx.layout.get_scope_globals(scope)).copied().collect()
}

pub fn get_value_address(value_index: usize) -> Address {
    Address::Offset(GO_FRAME_BYTES + 8 * value_index as u32)
}

/// Loads the current `g`, and the offset of the stack pointer from the top of its stack.
pub fn load_stack_position(out: &mut ObjectBuilder) -> [Local; 2] {
    let runtime = &get_layout(out).0.runtime;
    let [goroutine, offset] = [(); 2].map(|()| out.code.allocate_local(I32));
    out.code.sink().global_get(runtime.goroutine).i32_wrap_i64().local_tee(goroutine.index);
    out.code.sink().i32_load(MemArg { offset: STACK_TOP_OFFSET, align: 2, memory_index: 0 });
    out.code.sink().global_get(runtime.stack_pointer).i32_sub().local_set(offset.index);
    [goroutine, offset]
}

/// Pushes the first argument of the support functions.
pub fn push_scheduler(out: &mut ObjectBuilder) {
    out.require_memory();
    out.code.push_i32(get_layout(out).1.scheduler);
}

pub fn store_scopes(out: &mut ObjectBuilder, frame: Local) {
    for (value_index, global) in list_scope_globals(out).into_iter().enumerate() {
        out.code.get_local(frame);
        out.code.get_global(global);
        emit_store(out, out.cx.layout.get_type(global), get_value_address(value_index));
    }
}

/// Takes the operands of the call from the stack, and leaves its result.
pub fn emit_dispatch(out: &mut ObjectBuilder, target: Target) {
    let (layout, mark) = (get_layout(out).1, out.code.mark_locals());
    let [slot, pc] = [(); 2].map(|()| out.code.spill_to_local(I32));
    let scope_globals = list_scope_globals(out);
    let saved = scopes::save_globals(out, scope_globals.into_iter().chain(layout.dispatch_count));
    let (position, frame) = (load_stack_position(out), out.code.allocate_local(I32));
    let next_frame = out.code.open_loop();
    push_scheduler(out);
    out.code.get_locals(&position);
    push_lookup(out, LookupTable::Slots(0), slot);
    out.code.get_local(pc);
    out.code.call_support("go_resume");
    out.code.set_local(frame);
    load_scopes(out, frame);
    if let Some(dispatch_count) = layout.dispatch_count {
        bound_depth(out, dispatch_count, &saved);
    }
    out.code.get_local(frame);
    out.code.set_global(layout.resumed_frame);
    out.code.get_local(frame);
    emit_load(out, I32, Address::Offset(GO_FRAME_FUNCTION));
    out.code.set_global(layout.resumed_function);
    out.code.get_local(frame);
    emit_load(out, I32, Address::Offset(GO_FRAME_COMPLETION_SLOT));
    let completion_slot = out.code.spill_to_local(I32);
    out.code.get_local(completion_slot);
    out.code.open_if(&[]);
    out.code.push_i32(COMPLETION_PC);
    out.code.get_local(completion_slot);
    calls::emit_call(out, target, false);
    out.code.drop_values(1);
    out.code.br(next_frame);
    out.code.close_block();
    out.code.close_block();

    out.code.get_locals(&[pc, slot]);
    calls::emit_call(out, target, false);
    let result = out.code.spill_to_local(I32);
    push_scheduler(out);
    out.code.get_local(result);
    out.code.call_support("go_end_dispatch");
    scopes::restore_globals(out, &saved);
    out.code.get_local(result);
    out.code.release_locals(mark);
}

/// Sets the scopes to those of `frame`. If that is zero, a goroutine starts, outside every scope.
fn load_scopes(out: &mut ObjectBuilder, frame: Local) {
    out.code.get_local(frame);
    out.code.open_if(&[]);
    for (value_index, global) in list_scope_globals(out).into_iter().enumerate() {
        out.code.get_local(frame);
        emit_load(out, out.cx.layout.get_type(global), get_value_address(value_index));
        out.code.set_global(global);
    }
    out.code.sink().else_();
    for &scope in &get_layout(out).0.scopes {
        out.code.set_global_to(out.cx.layout.get_scope_globals(scope)[0], 0);
    }
    out.code.close_block();
}

/// Counts this dispatch, and applies [`MAX_INDEPENDENT_DISPATCHES`].
fn bound_depth(out: &mut ObjectBuilder, dispatch_count: GlobalIdx, saved: &[(GlobalIdx, Local)]) {
    let depth = out.cx.layout.get_scope_globals(Scope::Depth)[0];
    let find_saved = |global| saved.iter().find(|&&(other, _)| other == global).expect("the global was saved").1.index;
    let (outer_depth, outer_count) = (find_saved(depth), find_saved(dispatch_count));
    out.code.sink().local_get(outer_count).i32_const(1).i32_add().global_set(dispatch_count.0);
    out.code.sink().local_get(outer_count).i32_const(MAX_INDEPENDENT_DISPATCHES as i32).i32_ge_u();
    out.code.sink().global_get(depth.0).local_get(outer_depth).i32_le_u().i32_and();
    out.code.open_if(&[]);
    out.code.sink().local_get(outer_depth).i32_const(1).i32_add().global_set(depth.0);
    out.code.close_block();
}
