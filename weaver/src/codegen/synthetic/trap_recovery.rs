//! The code at the boundary to the host and at explicit traps, and the exports of the trap protocol.
//!
//! ```text
//! entry            open += 1;  call;  open -= 1
//! call of import   open -= 1;  saved = base;  base = scope;  call;  base = saved;  open += 1
//! explicit trap    open -= 1;  scope = base
//! ```
//!
//! A module cannot observe where a trap is caught. It assumes the nearest host frame, and the protocol corrects that.

use crate::codegen::builder::arithmetic::convert_bits;
use crate::codegen::builder::dispatch::{Switch, emit_switch};
use crate::codegen::builder::{Local, ObjectBuilder, SyntheticFunction};
use crate::codegen::context::Context;
use crate::codegen::emitter::Emitter;
use crate::codegen::storage::{entries, pending_call, scopes};
use crate::layout::GlobalIdx;
use crate::plan::Scope;
use crate::program::{OutputFuncIdx, Signature};
use format::abi::ENTRY_ROLE;
use wasm_encoder::ValType::{self, I32, I64};

/// Forwards `params` to `callee`, and then runs `emit_epilogue`, also if an exception passes.
fn forward_call(
    emitter: &mut Emitter,
    (callee, signature, params): (OutputFuncIdx, &Signature, &[Local]),
    emit_epilogue: impl Fn(&mut ObjectBuilder),
) {
    let emit_call = |emitter: &mut Emitter| {
        emitter.out.code.get_locals(params);
        emitter.out.code.call(callee);
    };
    let catches = emitter.cx.analyses.recovery.has_handlers;
    emitter.emit_enclosed(&signature.results, None, catches, emit_call, |emitter| emit_epilogue(&mut emitter.out));
    emit_epilogue(&mut emitter.out);
}

/// Defines `wrapper`, through which the host calls `callee`.
pub fn define_entry(emitter: &mut Emitter, wrapper: &SyntheticFunction, callee: OutputFuncIdx, signature: &Signature) {
    emitter.define_function(wrapper.clone(), ENTRY_ROLE, signature, |emitter, params| {
        entries::open_entry(&mut emitter.out);
        forward_call(emitter, (callee, signature, params), |out| _ = entries::close_entry(out));
    });
}

/// Defines `wrapper`, through which the module calls `import`.
pub fn define_host_call(
    emitter: &mut Emitter,
    wrapper: &SyntheticFunction,
    import: OutputFuncIdx,
    signature: &Signature,
) {
    let scope_bases = &emitter.cx.layout.recovery.scope_bases;
    emitter.define_function(wrapper.clone(), "host call", signature, |emitter, params| {
        let out = &mut emitter.out;
        let saved_bases = scopes::save_globals(out, scope_bases.iter().map(|&(_, base)| base));
        scope_bases.iter().for_each(|&(scope, base)| copy_global(out, scope, base));
        let was_open = entries::close_entry(out);
        forward_call(emitter, (import, signature, params), |out| {
            entries::reopen_entry(out, was_open);
            scopes::restore_globals(out, &saved_bases);
        });
    });
}

fn copy_global(out: &mut ObjectBuilder, source: GlobalIdx, destination: GlobalIdx) {
    out.code.get_global(source);
    out.code.set_global(destination);
}

pub fn define_before_trap(out: &mut ObjectBuilder) {
    let layout = out.cx.layout;
    out.define_function(SyntheticFunction::BeforeTrap, "before trap", &Signature::default(), |out, _| {
        entries::close_entry(out);
        layout.recovery.scope_bases.iter().for_each(|&(scope, base)| copy_global(out, base, scope));
        layout.control.has_cleanup_frame.into_iter().for_each(|global| out.code.set_global_to(global, 0));
    });
}

pub fn define_before_throw(out: &mut ObjectBuilder) {
    out.define_function(SyntheticFunction::BeforeThrow, "before throw", &Signature::default(), |out, _| {
        entries::close_entry(out);
    });
}

/// The part of `weave:unwound` that ends every entry, and records those that were still open.
pub fn abandon_entries(out: &mut ObjectBuilder) {
    let layout = out.cx.layout;
    for &(scope, base) in &layout.recovery.scope_bases {
        for global in [scope, base] {
            out.code.push_constant(layout.get_type(global), 0);
            out.code.set_global(global);
        }
    }
    if let Some(entries) = layout.recovery.entries {
        out.code.sink().global_get(entries.open_count.0).i64_extend_i32_u();
        out.code.sink().global_get(entries.abandoned_count.0).i64_add().global_set(entries.abandoned_count.0);
        out.code.set_global_to(entries.open_count, 0);
    }
}

/// `weave:trapped()`: zero if the last error needs no stack trace, and otherwise a token that the manifest explains.
pub fn define_trapped(out: &mut ObjectBuilder) {
    let (layout, states) = (out.cx.layout, &out.cx.analyses.states);
    out.define_function(SyntheticFunction::Trapped, "trapped", &Signature::new(&[], &[I32]), |out, _| {
        match layout.recovery.assignment_count {
            _ if states.has_coalesced_per_stack() => scopes::push_scope(out, Scope::Stack),
            Some(assignment_count) => out.code.get_global(assignment_count),
            None => out.code.push_i32(0),
        }
        out.code.sink().i32_const(1).i32_add();
        if let Some(was_open) = entries::close_entry(out) {
            out.code.sink().local_get(was_open.index).i32_mul();
        }
    });
}

/// 32 bits of a global that belongs to the current call stack.
#[derive(Clone, Copy)]
pub struct ScopeWord {
    global: GlobalIdx,
    shift: i64,
}

/// A reference or a vector that a `cflow` binds has no words. It is restored when the enclosing import returns.
pub fn list_scope_words(cx: &Context) -> Vec<ScopeWord> {
    let (layout, recovery) = (cx.layout, &cx.layout.recovery);
    let globals = recovery.scope_bases.iter().flat_map(|&(scope, base)| [scope, base]);
    let globals =
        globals.chain(layout.control.has_cleanup_frame).chain(recovery.entries.map(|entries| entries.open_count));
    let list_words = |global| {
        let shifts: &[i64] = match layout.get_type(global) {
            I32 | ValType::F32 => &[0],
            I64 | ValType::F64 => &[0, 32],
            ValType::V128 | ValType::Ref(_) => &[],
        };
        shifts.iter().map(move |&shift| ScopeWord { global, shift })
    };
    globals.flat_map(list_words).collect()
}

fn push_global_bits(out: &mut ObjectBuilder, global: GlobalIdx) {
    out.code.get_global(global);
    convert_bits(&mut out.code, out.cx.layout.get_type(global), I64);
}

/// `weave:scope(i)`: the number of scope words if `i` is zero, and otherwise word `i`.
///
/// It traps past the last word, which lets a host learn how stack traces name the module.
pub fn define_scope(out: &mut ObjectBuilder) {
    let words = list_scope_words(out.cx);
    out.define_function(SyntheticFunction::Scope, "scope", &Signature::new(&[I32], &[I32]), |out, params| {
        // The host has control, so a pending call went outside. Resolving it later would change words that the host saved.
        // Emscripten's `invoke_*` is the exception: its call stays pending until the host enters the real target.
        if out.cx.program.invokes.by_function.is_empty() {
            pending_call::resolve_as_outside(out);
        }
        let ids = 0..words.len() as u32 + 2;
        let switch = Switch { ids, selector: params[0], arguments: &[], results: &[I32], is_tail: false };
        emit_switch(out, switch, &|out, id, _| match id.checked_sub(1).map(|index| words.get(index as usize)) {
            Some(None) => _ = out.code.sink().unreachable(),
            Some(Some(&ScopeWord { global, shift })) => {
                push_global_bits(out, global);
                out.code.sink().i64_const(shift).i64_shr_u().i32_wrap_i64();
            }
            None => out.code.push_i32(words.len() as u32),
        });
    });
}

/// `weave:set_scope(i, value)`
pub fn define_set_scope(out: &mut ObjectBuilder) {
    let words = list_scope_words(out.cx);
    out.define_function(SyntheticFunction::SetScope, "set_scope", &Signature::new(&[I32; 2], &[]), |out, params| {
        let ids = 1..words.len() as u32 + 1;
        let switch = Switch { ids, selector: params[0], arguments: &params[1..], results: &[], is_tail: false };
        emit_switch(out, switch, &|out, id, value| {
            let ScopeWord { global, shift } = words[id as usize - 1];
            push_global_bits(out, global);
            out.code.sink().i64_const(!(0xffff_ffff << shift)).i64_and();
            out.code.sink().local_get(value[0].index).i64_extend_i32_u().i64_const(shift).i64_shl().i64_or();
            convert_bits(&mut out.code, I64, out.cx.layout.get_type(global));
            out.code.set_global(global);
        });
    });
}
