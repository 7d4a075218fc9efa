//! Updates the count of open entries. The count never becomes negative.

use crate::codegen::builder::{Local, ObjectBuilder, SyntheticFunction};
use crate::layout::GlobalIdx;
use crate::program::{FuncIdx, Signature};
use wasm_encoder::ValType::I32;

fn get_open_count(out: &ObjectBuilder) -> Option<GlobalIdx> {
    out.cx.layout.recovery.entries.map(|entries| entries.open_count)
}

pub fn open_entry(out: &mut ObjectBuilder) {
    if let Some(GlobalIdx(count)) = get_open_count(out) {
        out.code.sink().global_get(count).i32_const(1).i32_add().global_set(count);
    }
}

/// Closes an entry, if one is open. Returns a local that is 1 if one was, and otherwise 0.
pub fn close_entry(out: &mut ObjectBuilder) -> Option<Local> {
    let GlobalIdx(count) = get_open_count(out)?;
    out.code.sink().global_get(count).i32_const(0).i32_ne();
    let was_open = out.code.spill_to_local(I32);
    out.code.sink().global_get(count).local_get(was_open.index).i32_sub().global_set(count);
    Some(was_open)
}

/// Undoes the [`close_entry`] that returned `was_open`.
pub fn reopen_entry(out: &mut ObjectBuilder, was_open: Option<Local>) {
    if let Some((GlobalIdx(count), was_open)) = get_open_count(out).zip(was_open) {
        out.code.sink().global_get(count).local_get(was_open.index).i32_add().global_set(count);
    }
}

/// Forwards the call of `function` to its wrapper if no entry is open, which means that the host is the caller.
pub fn emit_prologue(out: &mut ObjectBuilder, function: FuncIdx, signature: &Signature) {
    let GlobalIdx(count) = get_open_count(out).expect("a function has an entry point only if entries are counted");
    out.code.sink().global_get(count).i32_eqz();
    out.code.open_if(&[]);
    out.code.get_locals(&Local::list_params(signature));
    out.code.call(SyntheticFunction::Entry(function));
    out.code.sink().return_();
    out.code.close_block();
}
