//! A WASI command that saves its own state has the support code write a file after the advice on `exit()`.
//! `_start` first removes that file, so a run that traps leaves no state of an earlier run.

use crate::codegen::builder::dispatch::{Switch, emit_switch};
use crate::codegen::builder::{CodeBuilder, ObjectBuilder, SyntheticFunction};
use crate::codegen::storage::entries;
use crate::layout::StateFile;
use crate::program::Signature;
use wasm_encoder::ValType::{I32, I64};

fn push_path_arguments(code: &mut CodeBuilder, file: &StateFile) {
    for argument in [file.path_length, file.text.len(), file.is_absolute.into()] {
        code.push_i32(argument as u32);
    }
}

pub fn save_state(out: &mut ObjectBuilder) {
    if let Some(file) = &out.cx.imports.state_file {
        // Every live frame is at a call that may not return, so the counts are exact.
        let was_open = entries::close_entry(out);
        push_path_arguments(&mut out.code, file);
        out.code.call_support("save_state");
        entries::reopen_entry(out, was_open);
    }
}

/// An instance saves once, so a call of `_start` after `exit()` must keep the file.
pub fn remove_stale_state(out: &mut ObjectBuilder) {
    let Some(file) = &out.cx.imports.state_file else { return };
    out.code.get_global(out.cx.layout.control.has_exited.expect("saving state requires `exit()`"));
    out.code.sink().i32_eqz();
    out.code.open_if(&[]);
    push_path_arguments(&mut out.code, file);
    out.code.call_support("remove_stale_state");
    out.code.close_block();
}

pub fn define_save_path(out: &mut ObjectBuilder) {
    let file = out.cx.imports.state_file.as_ref().expect("only a module that saves its state reads the path");
    let pack_word = |bytes: &[u8]| bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
    let words: Vec<_> = file.text.as_bytes().chunks(8).map(pack_word).collect();
    out.define_function(SyntheticFunction::SavePath, "save_path", &Signature::new(&[I32], &[I64]), |out, params| {
        let switch =
            Switch { ids: 0..words.len() as u32, selector: params[0], arguments: &[], results: &[I64], is_tail: false };
        emit_switch(out, switch, &|out, index, _| out.code.push_constant(I64, words[index as usize]));
    });
}
