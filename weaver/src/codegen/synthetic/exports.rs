//! The exports named `weave:*`, through which a host reads and resets state.
//!
//! Exporting functions, and not the globals and the memory themselves, keeps state private to the engine's compiler too.

use crate::codegen::builder::arithmetic::convert_bits;
use crate::codegen::builder::dispatch::{Switch, emit_switch};
use crate::codegen::builder::{Local, ObjectBuilder, SyntheticFunction};
use crate::codegen::storage::memory::{Address, emit_load, emit_store, push_page_count};
use crate::codegen::storage::{node_cache, pending_call, startup};
use crate::ir::Op;
use crate::program::Signature;
use format::abi::{CONTROL_BYTES, SUPPORT_BYTES};
use format::manifest::{HEADER_WORDS, MAGIC};
use std::sync::Arc;
use wasm_encoder::Instruction;
use wasm_encoder::ValType::{I32, I64};

/// How many globals one function resets, which keeps it far below the limit on a body's size.
const MAX_GLOBALS_PER_FUNCTION: usize = 100_000;

/// What is known only after all the other code has been linked.
pub struct LinkedState<'l> {
    pub uses_memory: bool,
    /// How many counter slots are globals, and the address at which those in memory end.
    pub slot_global_count: u32,
    pub slots_end: u32,
    /// The first counter slot of each node cache.
    pub node_caches: &'l [u32],
    /// The messages of traps, by number.
    pub messages: Vec<&'l Arc<str>>,
}

/// `weave:state(i)`: word `i` of the saved state.
pub fn define_state(out: &mut ObjectBuilder, linked: &LinkedState) {
    let layout = out.cx.layout;
    let word_count = HEADER_WORDS + layout.saved_global_count + linked.slot_global_count;
    out.define_function(SyntheticFunction::State, "state", &Signature::new(&[I32], &[I64]), |out, params| {
        let selector = params[0];
        if linked.uses_memory {
            out.code.sink().local_get(selector.index).i32_const(word_count as i32).i32_ge_u();
            out.code.open_if(&[]);
            out.code.sink().local_get(selector.index).i32_const(word_count as i32).i32_sub().i32_const(3).i32_shl();
            emit_load(out, I64, Address::Offset(0));
            out.code.sink().return_();
            out.code.close_block();
        }
        let switch = Switch { ids: 0..word_count, selector, arguments: &[], results: &[I64], is_tail: false };
        emit_switch(out, switch, &|out, word, _| match word.checked_sub(HEADER_WORDS) {
            Some(saved_index) if saved_index < layout.saved_global_count => {
                let ty = layout.get_type(layout.get_global(saved_index));
                layout.list_stripes(saved_index).for_each(|stripe| out.code.get_global(stripe));
                let add = if ty == I64 { Instruction::I64Add } else { Instruction::I32Add };
                layout.list_stripes(saved_index).skip(1).for_each(|_| out.code.emit(add.clone()));
                convert_bits(&mut out.code, ty, I64);
            }
            Some(saved_index) => out.code.get_global(layout.get_slot_global(saved_index - layout.saved_global_count)),
            None if word == 0 => {
                pending_call::resolve_as_outside(out);
                node_cache::flush_caches(out, linked.node_caches);
                out.code.push_constant(I64, MAGIC);
            }
            None if word == 1 => out.code.call(SyntheticFunction::Id),
            None => {
                out.code.push_constant(I64, word_count.into());
                if linked.uses_memory {
                    // A page holds 2^13 words.
                    push_page_count(out);
                    out.code.sink().i64_extend_i32_u().i64_const(13).i64_shl().i64_add();
                }
            }
        });
    });
}

/// `weave:unwound()`: no call is live any more, whatever a trap left set.
pub fn define_unwound(out: &mut ObjectBuilder) {
    let layout = out.cx.layout;
    out.define_function(SyntheticFunction::Unwound, "unwound", &Signature::default(), |out, _| {
        startup::flush_if_buffering(out);
        pending_call::resolve_as_outside(out);
        let go_globals = layout.goroutines.iter().flat_map(|go| [Some(go.resumed_function), go.dispatch_count]);
        go_globals.flatten().for_each(|global| out.code.set_global_to(global, 0));
        super::trap_recovery::abandon_entries(out);
        layout.control.has_cleanup_frame.into_iter().for_each(|global| out.code.set_global_to(global, 0));
    });
}

/// `weave:reset()`: all state is as it was before the instance started.
pub fn define_reset(out: &mut ObjectBuilder, linked: &LinkedState) {
    let layout = out.cx.layout;
    out.define_function(SyntheticFunction::Reset, "reset", &Signature::default(), |out, _| {
        let buffer_globals =
            layout.control.startup_buffer.into_iter().flat_map(|buffer| [buffer.phase, buffer.clock_origin]);
        let unchanged: Vec<_> = buffer_globals.chain(layout.control.has_started).collect();
        let state_globals =
            (0..).zip(&layout.globals).map(|(saved_index, &(ty, bits))| (layout.get_global(saved_index), ty, bits));
        let slot_globals = (0..linked.slot_global_count).map(|slot| (layout.get_slot_global(slot), I64, 0));
        let globals: Vec<_> =
            state_globals.filter(|(global, ..)| !unchanged.contains(global)).chain(slot_globals).collect();
        for chunk in globals.chunks(MAX_GLOBALS_PER_FUNCTION) {
            let part = out.add_function("reset globals", &Signature::default(), |out, _| {
                for &(global, ty, bits) in chunk {
                    out.code.push_constant(ty, bits);
                    out.code.set_global(global);
                }
            });
            out.code.call(part);
        }
        let state_start = if layout.has_support { SUPPORT_BYTES } else { 0 };
        let ranges = [0..state_start.min(CONTROL_BYTES), state_start..linked.slots_end];
        for range in ranges.into_iter().filter(|range| linked.uses_memory && !range.is_empty()) {
            out.code.push_i32(range.start);
            let address = out.code.spill_to_local(I32).index;
            out.code.open_loop();
            out.code.sink().local_get(address).i64_const(0);
            emit_store(out, I64, Address::Offset(0));
            out.code.sink().local_get(address).i32_const(8).i32_add().local_tee(address);
            out.code.sink().i32_const(range.end as i32).i32_lt_u().br_if(0);
            out.code.close_block();
        }
    });
}

/// `weave:why(i)`: bytes `4 * i` to `4 * i + 3` of the last `trap`'s message, and zeros past its end.
pub fn define_why(out: &mut ObjectBuilder, linked: &LinkedState) {
    let trap_reason = out.cx.layout.control.trap_reason;
    out.define_function(SyntheticFunction::Why, "why", &Signature::new(&[I32], &[I32]), |out, params| {
        if linked.uses_memory
            && out.cx.aspects.uses(|op| matches!(op, Op::Trap(format_parts) if format_parts.len() > 1))
        {
            out.code.get_global(trap_reason);
            out.code.open_if_equal(u32::MAX, &[]);
            out.code.get_local(params[0]);
            out.code.call_support("get_line_word");
            out.code.sink().return_();
            out.code.close_block();
        }
        let select_word = |out: &mut ObjectBuilder, number: u32, word_index: &[Local]| {
            out.code.push_i32(0);
            for (index, bytes) in (0..).zip(linked.messages[number as usize].as_bytes().chunks(4)) {
                out.code.push_i32(bytes.iter().rev().fold(0, |word, &byte| word << 8 | u32::from(byte)));
                out.code.sink().local_get(word_index[0].index).i32_const(index).i32_ne().select();
            }
        };
        out.code.get_global(trap_reason);
        let (ids, selector) = (0..linked.messages.len() as u32, out.code.spill_to_local(I32));
        emit_switch(out, Switch { ids, selector, arguments: params, results: &[I32], is_tail: false }, &select_word);
    });
}

pub fn define_constant(out: &mut ObjectBuilder, function: SyntheticFunction, value: u32) {
    out.define_function(function, "constant", &Signature::new(&[], &[I32]), |out, _| out.code.push_i32(value));
}

pub fn define_id(out: &mut ObjectBuilder, id: u64) {
    let signature = Signature::new(&[], &[I64]);
    out.define_function(SyntheticFunction::Id, "id", &signature, |out, _| out.code.push_constant(I64, id));
}
