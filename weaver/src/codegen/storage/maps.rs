//! Looks keys up in maps. The support code hashes and probes; a shadow may first try the entry that it found last.
//!
//! ```text
//! entry = map.slots + hint
//! if !(entry.used && entry.key == key) { entry = map_entry(map, key);  hint = entry - map.slots }
//! ```
//!
//! A map only grows, so an old hint is still inside it. An empty map is at address zero, where no entry is in use.

use super::memory::{Address, emit_absolute_load, emit_load, emit_store};
use super::scopes;
use crate::codegen::builder::arithmetic::push_zero_extended;
use crate::codegen::builder::{Local, ObjectBuilder};
use crate::ir::{ClauseId, Expr, Jp, Op, StateId};
use crate::options::Opt;
use format::abi::SLOT_WORDS;
use format::manifest::{Storage, pack_keys};
use wasm_encoder::ValType::{I32, I64};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum MapOperation {
    /// Pushes the address of the value, or zero if the key is absent.
    Find,
    /// Pushes the address of the value, and adds the key if it is absent.
    Insert,
    Remove,
}

/// `key_values` holds the values of `keys`.
pub fn access_map(
    out: &mut ObjectBuilder,
    state: StateId,
    keys: &[Expr],
    key_values: &[Local],
    operation: MapOperation,
) {
    let (options, words) = (&out.cx.aspects.options, pack_key_words(out, state, key_values));
    let function = match operation {
        MapOperation::Find => format!("map_find{}", words.len()),
        MapOperation::Insert => format!("map_entry{}", words.len()),
        MapOperation::Remove => format!("map_remove{}", words.len()),
    };
    // A shadow tends to meet the same callee, stack or page again, but not the same pointer or number.
    let tends_to_repeat = |key: &Expr| {
        key.is_constant() || key.contains(&|op| matches!(op, Op::Jp(Jp::Callee | Jp::Stack | Jp::Address(_))))
    };
    let has_slots = out.function.is_real() && !options.single_memory && options.opt == Opt::Full;
    match out.cx.layout.storage[state] {
        Storage::Map { header }
            if operation == MapOperation::Insert && has_slots && keys.iter().all(tends_to_repeat) =>
        {
            return insert_with_hint(out, header, &words, &function);
        }
        Storage::Map { header } => out.code.push_i32(header),
        Storage::Frame { clause, offset } => {
            scopes::push_frame_address(out, ClauseId(clause));
            out.code.sink().i32_const(offset as i32).i32_add();
        }
        _ => unreachable!("only a map has keys"),
    }
    out.code.get_locals(&words);
    out.code.call_support(&function);
}

fn pack_key_words(out: &mut ObjectBuilder, state: StateId, key_values: &[Local]) -> Vec<Local> {
    let (key_fields, word_count) = pack_keys(&list_key_types(out, state));
    let pack_word = |word| {
        let parts: Vec<_> =
            key_values.iter().zip(&key_fields).filter(|(_, (word_index, _))| *word_index == word).collect();
        if let [(&whole @ Local { ty: I64, .. }, _)] = parts[..] {
            return whole;
        }
        for (&value, &(_, shift)) in parts {
            push_zero_extended(&mut out.code, value);
            if shift != 0 {
                out.code.sink().i64_const(shift.into()).i64_shl().i64_or();
            }
        }
        out.code.spill_to_local(I64)
    };
    (0..word_count).map(pack_word).collect()
}

fn insert_with_hint(out: &mut ObjectBuilder, header: u32, words: &[Local], function: &str) {
    let (hint, entry) = (Address::Slot(out.allocate_slot()), out.code.allocate_local(I32));
    emit_absolute_load(out, I32, Address::Offset(header));
    emit_absolute_load(out, I32, hint);
    out.code.sink().i32_add().local_tee(entry.index);
    emit_load(out, I32, Address::Offset(8));
    out.code.sink().i32_eqz();
    for (word_index, &word) in (SLOT_WORDS..).zip(words) {
        out.code.get_local(entry);
        emit_load(out, I64, Address::Offset(8 * word_index));
        out.code.sink().local_get(word.index).i64_ne().i32_or();
    }
    out.code.open_if(&[]);
    out.code.sink().i32_const(0).i32_const(header as i32);
    out.code.get_locals(words);
    out.code.call_support(function);
    out.code.sink().local_tee(entry.index);
    emit_absolute_load(out, I32, Address::Offset(header));
    out.code.sink().i32_sub();
    emit_store(out, I32, hint);
    out.code.close_block();
    out.code.get_local(entry);
}

pub fn list_key_types(out: &ObjectBuilder, state: StateId) -> Vec<format::ValueType> {
    out.cx.aspects.get_state(state).all_keys().iter().map(crate::ir::Type::to_value_type).collect()
}
