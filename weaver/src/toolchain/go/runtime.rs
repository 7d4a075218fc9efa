//! Finds the parts of Go's runtime by their code, so that they are found without names and after `wasm-opt`.

use super::{find_return_pc, has_go_table, read_constant};
use crate::program::{Body, Exceptions, FuncIdx, InstrIdx, Opcode, Program, Target};
use wasm_encoder::ValType::{I32, I64};

/// The offset of `g.stack.hi`, the address above a goroutine's stack.
pub const STACK_TOP_OFFSET: u64 = 8;
/// The offset of `g.stackguard0`.
pub const STACK_GUARD_OFFSET: u64 = 16;
/// The most instructions from the dispatch loop's read of the stack pointer to its call.
const MAX_DISPATCH_SEQUENCE: usize = 16;
/// `global.get 0  local.set 1`, with which the compiler starts every Go function.
const FUNCTION_PROLOGUE: [u8; 4] = [0x23, 0, 0x21, 1];

pub struct Runtime {
    /// The indices of the globals for the stack pointer and the current `g`.
    pub stack_pointer: u32,
    pub goroutine: u32,
    /// The function that a failed stack check leads to.
    pub morestack: FuncIdx,
    /// No optimiser has rewritten the code, so [`find_stack_margin`] finds every stack check.
    pub is_unoptimised: bool,
}

impl Runtime {
    pub fn find(program: &Program) -> Option<Runtime> {
        let has_memory = program.types().memory_count() == 1 && !program.memory(0).memory64;
        let has_only_go_features = program.exceptions == Exceptions::None && !program.has_tail_calls;
        if !has_go_table(program) || !has_memory || !has_only_go_features || program.types().table_count() != 1 {
            return None;
        }
        let list_functions = || program.defined().map(FuncIdx);
        let stack_pointer =
            list_functions().filter(|&function| may_dispatch(program, function)).find_map(|function| {
                let body = Body::decode(program, function);
                body.list_live_calls().find_map(|call| find_dispatch_pointer(&body, call))
            })?;
        let mut resumable = list_functions().filter(|&function| is_resumable(program, function));
        let (goroutine, callee) = resumable.find_map(|function| find_stack_check(&Body::decode(program, function)))?;
        // The exception is the build ID, which has no calls.
        let is_unoptimised = list_functions().all(|function| {
            program.bytes[program.code(function)].starts_with(&FUNCTION_PROLOGUE)
                || program.summary(function).calls.is_empty()
                || !is_resumable(program, function)
        });
        // `morestack_noctxt` only jumps to `morestack`.
        let morestack = match &program.summary(callee).calls[..] {
            [only] if let Target::Direct(target) = only.target => target,
            _ => callee,
        };
        Some(Runtime { stack_pointer, goroutine, morestack, is_unoptimised })
    }

    /// The calls in `body` with which a dispatch loop starts a goroutine or resumes a function.
    pub fn list_dispatches(&self, body: &Body) -> Vec<InstrIdx> {
        body.list_live_calls().filter(|&call| find_dispatch_pointer(body, call) == Some(self.stack_pointer)).collect()
    }
}

fn has_go_signature(program: &Program, ty: u32) -> bool {
    let signature = program.signature(ty);
    signature.params == [I32] && signature.results == [I32]
}

/// Whether `function` follows Go's calling convention. What the host calls follows WebAssembly's.
pub fn is_resumable(program: &Program, function: FuncIdx) -> bool {
    program.defined().contains(&function.0)
        && has_go_signature(program, program.type_of(function))
        && !program.targets().host_callable.contains(function.0 as usize)
}

/// Whether a call to `target` may return in order to unwind the stack.
pub fn may_unwind(program: &Program, target: Target) -> bool {
    match target {
        Target::Direct(function) => is_resumable(program, function),
        Target::Table { ty, .. } => {
            has_go_signature(program, ty) && program.targets().get_class(target).fixed_table.is_some()
        }
        Target::Reference { .. } => false,
    }
}

/// False if `function` has no dispatch loop. This does not decode it.
pub fn may_dispatch(program: &Program, function: FuncIdx) -> bool {
    let mut targets = program.summary(function).list_targets();
    !is_resumable(program, function) && targets.any(|target| target.is_indirect() && may_unwind(program, target))
}

/// Whether `call` is how Go compiles a jump to another function, which leaves no frame to resume.
pub fn is_tail_jump(body: &Body, call: InstrIdx) -> bool {
    // The stack pointer may be copied to a local in between.
    let mut following = body.instrs[call.next()..].iter().map(|instr| instr.opcode);
    let next = following.find(|opcode| !matches!(opcode, Opcode::GlobalGet | Opcode::LocalSet));
    matches!(next, Some(Opcode::Return | Opcode::End)) && may_unwind(body.program, body.get_target(call))
}

/// The call of the dispatch loop in the wrapper for `//go:wasmexport`: `if callee(0) { wasm_pc_f_loop_export(slot) }`.
pub fn find_export_loop(body: &Body, call: InstrIdx) -> Option<InstrIdx> {
    let following = (call.0 + 2..body.instrs.len() as u32).map(InstrIdx).take(MAX_DISPATCH_SEQUENCE);
    let next_call =
        following.take_while(|&instr| !body[instr].opcode.is_control()).find(|&instr| body[instr].opcode.is_call())?;
    let is_loop = matches!(body.get_target(next_call), Target::Direct(callee)
        if body.program.defined().contains(&callee.0) && may_dispatch(body.program, callee));
    (body[call.next()].opcode == Opcode::If && is_loop).then_some(next_call)
}

/// Whether `function` is `runtime.mcall`, which returns by resuming its caller.
pub fn is_mcall(program: &Program, function: FuncIdx) -> bool {
    program.names().functions.declared_name(function.0) == Some("runtime.mcall")
}

/// The global through which `call` loads its `pc`, if it is the call of a dispatch loop.
fn find_dispatch_pointer(body: &Body, call: InstrIdx) -> Option<u32> {
    let (program, target) = (body.program, body.get_target(call));
    let preceding = body.instrs[..call].iter().rev().take(MAX_DISPATCH_SEQUENCE);
    let mut before_load = preceding.skip_while(|instr| instr.opcode != Opcode::I32Load16U);
    let global = before_load.find(|instr| instr.opcode == Opcode::GlobalGet)?.index;
    (target.is_indirect() && may_unwind(program, target) && program.global(global).0 == I32).then_some(global)
}

/// The global for `g`, and the function that is called if the stack is too small.
fn find_stack_check(body: &Body) -> Option<(u32, FuncIdx)> {
    let (load, call) = find_guard_load(body)?;
    let (global, Target::Direct(callee)) = (body[InstrIdx(load.0 - 2)].index, body.get_target(call)) else {
        return None;
    };
    (body.program.global(global).0 == I64 && is_resumable(body.program, callee)).then_some((global, callee))
}

/// If `body` has a stack check, the `margin` in its condition `sp <= g.stackguard0 + margin`.
pub fn find_stack_margin(body: &Body) -> Option<i32> {
    let (load, _) = find_guard_load(body)?;
    Some(read_constant(body, load.next()).unwrap_or(0) as i32)
}

/// The stack check's load of `g.stackguard0`, and its call.
fn find_guard_load(body: &Body) -> Option<(InstrIdx, InstrIdx)> {
    let call = body.list_live_calls().next().filter(|&call| find_return_pc(body, call) == Some(0))?;
    let loads_guard = |&load: &InstrIdx| {
        let opcodes = [2, 1, 0].map(|distance| body[InstrIdx(load.0 - distance)].opcode);
        opcodes == [Opcode::GlobalGet, Opcode::I32WrapI64, Opcode::I32Load]
            && body.read_memarg(load).is_some_and(|memarg| memarg.offset == STACK_GUARD_OFFSET)
    };
    Some(((2..call.0).map(InstrIdx).find(loads_guard)?, call))
}
