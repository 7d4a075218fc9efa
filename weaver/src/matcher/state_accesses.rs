//! Resolves `accesses_state(F)`: finds the static variables that the functions `F` own, and the code that updates them.
//!
//! A copy of `F` that a compiler inlined has lost its name, but still accesses the same variables.

use super::function_set::FunctionSet;
use crate::program::{AccessMode, Body, FuncIdx, InstrIdx, Opcode, Program, StaticAccess, StaticVariable, Target};
use crate::toolchain::llvm;
use rayon::prelude::*;
use std::collections::{BTreeMap, BTreeSet};

/// The largest distance from a constant base address to a field that `may_access` allows for.
const MAX_FIELD_OFFSET: u64 = 4096;

struct OwnedState {
    /// The transitive callees of the owners for which a constant first argument is the address of a variable.
    methods: BTreeSet<FuncIdx>,
    /// The variables that the owners and their transitive callees both read and write.
    variables: BTreeSet<StaticVariable>,
}

/// For each function that writes a variable of `owners`, the sorted offsets of its accesses to those variables.
pub fn find_state_accesses(program: &Program, owners: &FunctionSet) -> BTreeMap<FuncIdx, Vec<u32>> {
    let state = OwnedState::find(program, owners);
    if state.variables.is_empty() {
        return BTreeMap::new();
    }
    let find_offsets = |function: FuncIdx| {
        let body = Body::decode(program, function);
        let mut accesses = if state.may_access(&body) { body.find_static_accesses() } else { Vec::new() };
        accesses.retain(|access| state.variables.contains(&access.variable) && state.is_relevant(access));
        let is_writer = accesses.iter().any(|access| access.mode != AccessMode::Read);
        is_writer.then(|| (function, accesses.iter().map(|access| access.offset).collect()))
    };
    program
        .defined()
        .into_par_iter()
        .with_min_len(program.get_min_batch_size())
        .map(FuncIdx)
        .filter_map(find_offsets)
        .collect()
}

impl OwnedState {
    fn find(program: &Program, owners: &FunctionSet) -> OwnedState {
        let mut worklist: Vec<_> = program.defined().map(FuncIdx).filter(|&owner| owners.contains(owner)).collect();
        let mut implementation: BTreeSet<_> = worklist.iter().copied().collect();
        let (mut accesses, mut stack_pointers) = (Vec::new(), BTreeSet::new());
        while let Some(function) = worklist.pop() {
            let body = Body::decode(program, function);
            let callees = find_returning_callees(&body);
            // Emscripten's exception flag is read and written around each `invoke_*`, in every function that has one.
            if !body.list_live_calls().any(|call| body.find_invoke(call).is_some()) {
                accesses.extend(body.find_static_accesses());
            }
            stack_pointers.extend(llvm::find_stack_pointer(&body).map(StaticVariable::Global));
            let defined = callees.into_iter().filter(|&callee| program.import_of(callee).is_none());
            worklist.extend(defined.filter(|&callee| implementation.insert(callee)));
        }
        // The argument of an owner may be a size. Unoptimised Rust calls `core` even to read an atomic or a cell.
        let is_method = |&function: &FuncIdx| {
            !owners.contains(function)
                && !program.names().function(function).trim_start_matches('<').starts_with("core::")
        };
        let methods = implementation.into_iter().filter(is_method).collect();
        let mut state = OwnedState { methods, variables: BTreeSet::new() };
        accesses.retain(|access| state.is_relevant(access) && !stack_pointers.contains(&access.variable));
        let collect_except = |mode: AccessMode| -> BTreeSet<_> {
            accesses.iter().filter(|access| access.mode != mode).map(|access| access.variable).collect()
        };
        state.variables = &collect_except(AccessMode::Write) & &collect_except(AccessMode::Read);
        state
    }

    fn is_relevant(&self, access: &StaticAccess) -> bool {
        match access.mode {
            AccessMode::Argument(callee) => self.methods.contains(&callee),
            _ => true,
        }
    }

    /// A fast test of immediates, which spares most functions the constant propagation.
    fn may_access(&self, body: &Body) -> bool {
        body.instrs.iter_enumerated().any(|(instr_index, instr)| {
            if instr.opcode == Opcode::GlobalSet {
                return self.variables.contains(&StaticVariable::Global(instr.index));
            }
            let immediate = body.get_constant(instr_index).or_else(|| Some(body.read_memarg(instr_index)?.offset));
            immediate.is_some_and(|base| {
                let fields =
                    StaticVariable::Address(base)..=StaticVariable::Address(base.saturating_add(MAX_FIELD_OFFSET));
                self.variables.range(fields).next().is_some()
            })
        })
    }
}

/// The targets of direct calls, except calls that `unreachable` follows: panics and aborts are not part of the caller.
fn find_returning_callees(body: &Body) -> Vec<FuncIdx> {
    let may_return =
        |&call: &InstrIdx| body[call].opcode.is_tail_call() || body[call.next()].opcode != Opcode::Unreachable;
    let get_callee =
        |call| if let Target::Direct(callee) = body.get_encoded_target(call) { Some(callee) } else { None };
    body.list_live_calls().filter(may_return).filter_map(get_callee).collect()
}
