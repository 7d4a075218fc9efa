//! A switch on an ID, with code for each case.
//!
//! ```text
//! block $done  block $1  block $0  br_table $0 $1  end  ..case 0..  br $done  end  ..case 1..  br $done  end
//! ```

use super::code::Local;
use super::object::ObjectBuilder;
use super::symbol::{DispatchTable, DispatchTables};
use crate::program::Signature;
use std::ops::Range;
use wasm_encoder::ValType;

/// The most cases in one function. It keeps each function far below the limits of engines.
pub const MAX_CASES: usize = 4096;

pub struct Switch<'s> {
    pub ids: Range<u32>,
    /// Holds one of `ids`.
    pub selector: Local,
    /// What the cases read. A large switch passes them on to functions of its own.
    pub arguments: &'s [Local],
    /// What each case leaves on the stack.
    pub results: &'s [ValType],
    /// The cases end in tail calls, so the functions of a large switch must be tail-called too.
    pub is_tail: bool,
}

/// `emit_case` takes a case's ID and the arguments.
pub fn emit_switch(out: &mut ObjectBuilder, switch: Switch, emit_case: &dyn Fn(&mut ObjectBuilder, u32, &[Local])) {
    let Switch { ids, selector, arguments, results, is_tail } = switch;
    let stride = if ids.len() > MAX_CASES { MAX_CASES as u32 } else { 1 };
    let done = out.code.open_block(results);
    out.code.open_switch(ids.len().div_ceil(stride as usize), |code| {
        code.get_local(selector);
        code.sink().i32_const(ids.start as i32).i32_sub();
        if stride > 1 {
            code.sink().i32_const(stride as i32).i32_div_u();
        }
    });
    for first_id in ids.clone().step_by(stride as usize) {
        out.code.close_block();
        if stride == 1 {
            emit_case(out, first_id, arguments);
        } else {
            let params: Vec<_> = [selector].iter().chain(arguments).map(|local| local.ty).collect();
            let part = out.add_function("dispatch", &Signature::new(&params, results), |out, params| {
                let ids = first_id..ids.end.min(first_id + stride);
                emit_switch(
                    out,
                    Switch { ids, selector: params[0], arguments: &params[1..], results, is_tail },
                    emit_case,
                )
            });
            out.code.get_local(selector);
            out.code.get_locals(arguments);
            out.code.call_or_tail_call(part, is_tail);
        }
        out.code.br(done);
    }
    out.code.sink().unreachable();
    out.code.close_block();
}

/// Calls the member of a dispatch table whose ID is in `selector`.
pub fn emit_dispatch(
    out: &mut ObjectBuilder,
    (tables, table): (&DispatchTables, &DispatchTable),
    selector: Local,
    arguments: &[Local],
    results: &[ValType],
) {
    let members = tables.get(table).map_or(Default::default(), |members| members.as_slice());
    let is_tail = matches!(table, DispatchTable::Interceptors(_)) && out.cx.program.has_tail_calls;
    let switch = Switch { ids: 1..members.len() as u32 + 1, selector, arguments, results, is_tail };
    emit_switch(out, switch, &|out, id, arguments| {
        out.code.get_locals(arguments);
        out.code.call_or_tail_call(members[id as usize - 1], is_tail);
    });
}
