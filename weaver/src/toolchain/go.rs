//! Modules that the Go compiler builds, as `cmd/internal/obj/wasm` and `runtime/asm_wasm.s` define them.
//!
//! Go keeps its stacks in linear memory. A Go function takes the `pc` at which to start, and returns 1 to unwind the
//! WebAssembly stack, for a goroutine switch or to grow a stack. A dispatch loop then calls the innermost function of the
//! next goroutine, and each of its callers in turn as that returns.
//!
//! ```text
//! call           sp -= 8;  store(sp, slot << 16 | pc);  if callee(0) { return 1 }
//! stack check    if sp <= g.stackguard0 { call morestack, with a return pc of 0 }
//! dispatch loop  loop { call_indirect(pc = load16(sp - 8), slot = load(sp - 6)) }
//! ```

mod control_flow;
mod runtime;

pub use control_flow::Prologue;
pub use runtime::{Runtime, STACK_GUARD_OFFSET, STACK_TOP_OFFSET};
pub use runtime::{
    find_export_loop, find_stack_margin, is_mcall, is_resumable, is_tail_jump, may_dispatch, may_unwind,
};

use crate::program::{Body, InstrIdx, Opcode, Program, evaluate_constant};
use format::source::FIRST_SLOT;
use wasmparser::{ElementKind, Operator};

/// The most instructions from the constant for a call's return address to the call.
const MAX_CALL_SEQUENCE: usize = 16;

pub fn is_go_module(program: &Program) -> bool {
    program.custom("go:buildid").is_some() || program.imports.iter().any(|import| import.module == "gojs")
}

/// Whether the first element segment is where Go's linker puts it. This takes constant time.
fn has_go_table(program: &Program) -> bool {
    program.elements.first().is_some_and(|element| {
        matches!(&element.kind, ElementKind::Active { offset_expr, .. }
            if evaluate_constant(offset_expr) == Some(FIRST_SLOT.into()))
    })
}

fn read_constant(body: &Body, instr: InstrIdx) -> Option<i64> {
    match matches!(body[instr].opcode, Opcode::I32Const | Opcode::I64Const).then(|| body.read_operator(instr))? {
        Operator::I32Const { value } => Some(value.into()),
        Operator::I64Const { value } => Some(value),
        _ => None,
    }
}

/// The `pc` at which the function is resumed after `call`. `None` if the call stores no return address.
pub fn find_return_pc(body: &Body, call: InstrIdx) -> Option<u32> {
    let preceding = (1..call.0).rev().map(InstrIdx).take(MAX_CALL_SEQUENCE);
    let mut straight_line =
        preceding.take_while(|&instr| !body[instr].opcode.is_call() && !body[instr].opcode.is_control());
    let store = straight_line.find(|&instr| body[instr].opcode == Opcode::I64Store)?;
    let address = read_constant(body, InstrIdx(store.0 - 1))?;
    (address >> 16 >= FIRST_SLOT.into()).then_some(u32::from(address as u16))
}
