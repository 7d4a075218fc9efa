//! The callee's side of an indirect call whose target advice needs, where no slot tells the target.
//!
//! References cannot be compared. So the call site stores its ID in a private global, and each possible callee tests and
//! clears that global in its prologue, by running the advice that was deferred.
//!
//! ```text
//! caller   pending_call = ID;  argument_hash = hash(type, arguments);  call_indirect
//!          if pending_call { resolve_callee((outside)) }
//! callee   if pending_call { resolve_callee(if argument_hash == hash(own type, own arguments) { self } else { (outside) }) }
//! ```
//!
//! The hash tells the real target from a function that a target outside the module calls back.

use crate::codegen::builder::arithmetic::convert_bits;
use crate::codegen::builder::{CodeBuilder, DispatchTable, Local, ObjectBuilder, SyntheticFunction};
use crate::ir::Type;
use crate::layout::PendingCallGlobals;
use crate::program::FuncIdx;
use wasm_encoder::ValType;

const MAX_HASHED_ARGUMENTS: usize = 3;
/// Odd, and with no pattern in its bits, so that small differences between calls never cancel.
const HASH_MULTIPLIER: u32 = 0x9E37_79B1;

pub fn get_globals(out: &ObjectBuilder) -> PendingCallGlobals {
    out.cx.layout.control.pending_call.expect("analysis found every call that defers advice")
}

pub fn push_argument_hash(code: &mut CodeBuilder, root_type: u32, arguments: &[Local]) {
    code.push_i32((root_type + 1).wrapping_mul(HASH_MULTIPLIER));
    for &argument in arguments.iter().filter(|argument| Type::of(argument.ty).is_number()).take(MAX_HASHED_ARGUMENTS) {
        code.sink().i32_const(HASH_MULTIPLIER as i32).i32_mul().local_get(argument.index);
        if argument.ty == ValType::F64 {
            // The low half of a round number is zero.
            code.sink().i64_reinterpret_f64().i64_const(32).i64_shr_u().i32_wrap_i64();
        } else {
            convert_bits(code, argument.ty, ValType::I32);
        }
        code.sink().i32_xor();
    }
}

/// If no function of the module has resolved the pending call, its target was outside.
pub fn resolve_as_outside(out: &mut ObjectBuilder) {
    if let Some(globals) = out.cx.layout.control.pending_call {
        out.code.get_global(globals.call_id);
        out.code.open_if(&[]);
        out.code.push_i32(FuncIdx::OUTSIDE.to_value());
        out.code.call(SyntheticFunction::ResolveCallee);
        out.code.sink().drop();
        out.code.close_block();
    }
}

/// The prologue of a function that may be the target of a pending call.
pub fn emit_prologue(out: &mut ObjectBuilder, function: FuncIdx) {
    let (globals, program) = (get_globals(out), out.cx.program);
    let (signature, root_type) = (program.signature_of(function), program.get_root_type(program.type_of(function)));
    let params = Local::list_params(signature);
    out.code.get_global(globals.call_id);
    let done = out.code.open_if(&[]);
    out.code.push_i32(function.to_value());
    out.code.push_i32(FuncIdx::OUTSIDE.to_value());
    push_argument_hash(&mut out.code, root_type, &params);
    out.code.sink().global_get(globals.argument_hash.0).i32_eq().select();
    out.code.call(SyntheticFunction::ResolveCallee);
    if !out.cx.analyses.callees.can_be_intercepted(function) {
        out.code.sink().drop();
        return out.code.close_block();
    }
    let (mark, results) = (out.code.mark_locals(), &program.signature(root_type).results);
    let interceptor = out.code.spill_to_local(ValType::I32);
    out.code.sink().local_get(interceptor.index).i32_eqz();
    out.code.br_if(done);
    // If the real target called it back, it may have other arguments than that target had.
    for (number, &param) in (0..).zip(&params) {
        out.code.get_local(param);
        out.code.store_scratch(param.ty, number);
    }
    out.code.get_local(interceptor);
    out.code.push_i32(function.to_value());
    let dispatch = SyntheticFunction::Dispatch(DispatchTable::Interceptors(results.clone()));
    out.code.call_or_tail_call(dispatch, program.has_tail_calls && *results == signature.results);
    downcast_results(&mut out.code, results, &signature.results);
    out.code.sink().return_();
    out.code.release_locals(mark);
    out.code.close_block();
}

fn downcast_results(code: &mut CodeBuilder, from: &[ValType], to: &[ValType]) {
    let values = if from == to { Vec::new() } else { code.spill_to_locals(from) };
    for (value, &ty) in values.into_iter().zip(to) {
        code.get_local(value);
        match ty {
            _ if ty == value.ty => {}
            ValType::Ref(reference) if reference.nullable => _ = code.sink().ref_cast_nullable(reference.heap_type),
            ValType::Ref(reference) => _ = code.sink().ref_cast_non_null(reference.heap_type),
            _ => {}
        }
    }
}
