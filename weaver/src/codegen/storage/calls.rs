//! Writes a call to one of the program's functions, under its index in the output.

use super::startup;
use crate::codegen::builder::{ObjectBuilder, SyntheticFunction};
use crate::program::Target;

pub fn emit_call(out: &mut ObjectBuilder, target: Target, is_tail: bool) {
    match (target, is_tail) {
        (Target::Direct(callee), _) => {
            // If the program calls WASI, its host can serve that, and buffered lines belong before what the call does.
            if out.cx.startup.is_flushed_by(out.cx.program, callee) {
                startup::flush_if_buffering(out);
            }
            let index = out.cx.functions.output(callee);
            if out.cx.analyses.is_host_call(callee) && !is_tail {
                return out.code.call(SyntheticFunction::HostCall(index, out.cx.program.signature_of(callee).clone()));
            }
            out.code.call_or_tail_call(index, is_tail)
        }
        (Target::Table { table, ty }, false) => _ = out.code.sink().call_indirect(table, ty),
        (Target::Table { table, ty }, true) => _ = out.code.sink().return_call_indirect(table, ty),
        (Target::Reference { ty }, false) => _ = out.code.sink().call_ref(ty),
        (Target::Reference { ty }, true) => _ = out.code.sink().return_call_ref(ty),
    }
}
