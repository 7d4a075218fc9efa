//! Keeps calls to the companion off the hot path of per-stack sums, since no engine inlines a call to another instance.
//!
//! Each function has globals for one stack node, the caller's node for which that was looked up, and a running total of each
//! sum. The companion has a copy of the node and of the totals, and adds their growth to the node when that changes.
//!
//! ```text
//! entry          if last_caller != stack + 1 { node = enter_node(cache, stack, self, total);  last_caller = stack + 1 }
//!                stack = node
//! increment      total += 9
//! after a call   if node != stack { select_node(cache, stack, total);  node = stack;  last_caller = 0 }
//! weave:state    select_node(cache, node, total), for every function
//! ```
//!
//! The test after a call detects that another activation of the function has used the cache. No total is ever cleared, so a
//! host may read state at any time.

use super::{memory, scopes, values};
use crate::codegen::builder::{FunctionRef, Local, ObjectBuilder, SlotIdx, StorageLocation, Symbol};
use crate::ir::StateId;
use crate::layout::{CompanionFunction, GlobalIdx};
use crate::plan::{FunctionPlan, Scope};
use crate::program::Signature;
use wasm_encoder::ValType::{I32, I64};

/// The index of each field among the consecutive counter slots of a cache. The totals follow.
const NODE_SLOT: u32 = 0;
const LAST_CALLER_SLOT: u32 = 1;
pub const FIRST_TOTAL_SLOT: u32 = 2;

/// Keeps each function that flushes caches far below the limit on a body's size.
const MAX_CACHES_PER_FUNCTION: usize = 50_000;

/// The first slot of the cache of the function being woven.
fn get_first_slot(out: &mut ObjectBuilder) -> SlotIdx {
    out.get_or_allocate_node_cache(FIRST_TOTAL_SLOT + out.cx.layout.node_sums.len() as u32)
}

fn locate_field(out: &mut ObjectBuilder, field: u32) -> StorageLocation {
    StorageLocation::Slot(SlotIdx(get_first_slot(out).0 + field))
}

fn push_cache_address(out: &mut ObjectBuilder) {
    let first_slot = get_first_slot(out);
    out.code.push_symbol(Symbol::SlotAddress(first_slot));
}

fn push_totals(out: &mut ObjectBuilder) {
    for index in 0..out.cx.layout.node_sums.len() as u32 {
        let total = locate_field(out, FIRST_TOTAL_SLOT + index);
        values::read_uncached(out, total, I64);
    }
}

/// Sets the global `stack` to the node of the current function under the node in `caller`.
pub fn enter_node(out: &mut ObjectBuilder, stack: GlobalIdx, caller: Local) {
    let [node, last_caller] = [NODE_SLOT, LAST_CALLER_SLOT].map(|field| locate_field(out, field));
    values::read_uncached(out, last_caller, I32);
    out.code.sink().local_get(caller.index).i32_const(1).i32_add().i32_ne();
    out.code.open_if(&[]);
    push_cache_address(out);
    out.code.sink().local_get(caller.index).i32_const(out.function.to_value() as i32);
    push_totals(out);
    memory::call_companion(out, CompanionFunction::EnterNode);
    values::write_bits(out, node, I32);
    out.code.sink().local_get(caller.index).i32_const(1).i32_add();
    values::write_bits(out, last_caller, I32);
    out.code.close_block();
    values::read_uncached(out, node, I32);
    out.code.set_global(stack);
}

/// Makes the body that is written next add to the totals, if it has increments of a sum.
pub fn activate_cache(out: &mut ObjectBuilder, plan: &FunctionPlan) {
    if plan.coalescing.is_some() && !out.cx.layout.node_sums.is_empty() {
        let select_node = add_select_function(out);
        out.code.replace_node_selector(Some(select_node));
    }
}

/// Adds the function that makes the current stack the node of the cache.
fn add_select_function(out: &mut ObjectBuilder) -> FunctionRef {
    let [node, last_caller] = [NODE_SLOT, LAST_CALLER_SLOT].map(|field| locate_field(out, field));
    out.add_function("select_node", &Signature::default(), |out, _| {
        push_cache_address(out);
        scopes::push_scope(out, Scope::Stack);
        push_totals(out);
        memory::call_companion(out, CompanionFunction::SelectNode);
        scopes::push_scope(out, Scope::Stack);
        values::write_bits(out, node, I32);
        out.code.push_i32(0);
        values::write_bits(out, last_caller, I32);
    })
}

/// Other code has run, and may have used the cache for another node.
pub fn revalidate_cache(out: &mut ObjectBuilder) {
    let Some(select_node) = out.code.get_node_selector().cloned() else { return };
    let node = locate_field(out, NODE_SLOT);
    values::read_uncached(out, node, I32);
    scopes::push_scope(out, Scope::Stack);
    out.code.sink().i32_ne();
    out.code.open_if(&[]);
    out.code.call(select_node);
    out.code.close_block();
}

/// The total that stands for `state` in the current stack's node, if the cache is active and has one.
pub fn find_total(out: &mut ObjectBuilder, state: StateId) -> Option<StorageLocation> {
    out.code.get_node_selector()?;
    let index = out.cx.layout.node_sums.iter().position(|&sum| sum == state)?;
    Some(locate_field(out, FIRST_TOTAL_SLOT + index as u32))
}

/// Adds what every cache has accumulated to its node. `first_slots` has the linked index of each cache's first slot.
pub fn flush_caches(out: &mut ObjectBuilder, first_slots: &[u32]) {
    let layout = out.cx.layout;
    for chunk in first_slots.chunks(MAX_CACHES_PER_FUNCTION).filter(|_| !layout.node_sums.is_empty()) {
        let flush_chunk = out.add_function("flush node caches", &Signature::default(), |out, _| {
            for &first_slot in chunk {
                out.code.push_i32(layout.slots_start + 8 * first_slot);
                out.code.sink().global_get(layout.get_slot_global(first_slot + NODE_SLOT).0).i32_wrap_i64();
                for index in 0..layout.node_sums.len() as u32 {
                    out.code.get_global(layout.get_slot_global(first_slot + FIRST_TOTAL_SLOT + index));
                }
                memory::call_companion(out, CompanionFunction::SelectNode);
            }
        });
        out.code.call(flush_chunk);
    }
}
