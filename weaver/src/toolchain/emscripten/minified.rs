//! Recognises `invoke_*` imports that have lost their names, by the code that LLVM puts around each call of one.
//!
//! ```text
//! __THREW__ = 0;  call $invoke;  threw = __THREW__;  __THREW__ = 0        WebAssemblyLowerEmscriptenEHSjLj.cpp
//! ```
//!
//! The load is absent after a target that never returns. The export `setThrew` gives the address of `__THREW__`.

use super::invokes::{
    MAX_WRAPPER_BYTES, forwards_to, list_callers, list_exported_functions, parse_dyn_call, strip_slot,
};
use super::threw_flag;
use crate::program::{Body, FuncIdx, InstrIdx, Opcode, Program, Signature, StaticAddress};
use std::collections::BTreeMap;

/// Every call of an invoke has the pattern, so the calls in this many functions decide.
const MAX_SAMPLED_CALLERS: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
enum ThrewFlag {
    Static(u64),
    /// With `-pthread`, it is at a computed address.
    ThreadLocal,
}

/// What the code around one call shows.
struct CallSite {
    is_cleared_before: bool,
    is_loaded_after: bool,
    is_cleared_after: bool,
    /// The function in the slot that the first argument names, if that is constant.
    slot_function: Option<FuncIdx>,
}

/// Returns each invoke with the signature of its targets.
pub fn find_invoke_imports(program: &Program) -> BTreeMap<FuncIdx, Signature> {
    let classify = |address: StaticAddress| match address.base {
        None => ThrewFlag::Static(address.offset),
        Some(_) => ThrewFlag::ThreadLocal,
    };
    let flags: Vec<_> = threw_flag::list_candidates(program).into_iter().map(classify).collect();
    let find_signature =
        |import| Some((import, flags.iter().find_map(|&flag| find_called_signature(program, import, flag))?));
    program.list_imported_functions().filter_map(find_signature).collect()
}

fn find_called_signature(program: &Program, import: FuncIdx, flag: ThrewFlag) -> Option<Signature> {
    let signature = program.signature_of(import);
    let plain = strip_slot(signature)?;
    let dyn_calls = list_exported_functions(program).filter(|&export| program.signature_of(export) == signature);
    let split = dyn_calls.filter_map(|export| parse_dyn_call(program, export)).find(|(_, called)| **called != plain);
    let mut sites = sample_call_sites(program, import, flag);
    let mut is_invoke = has_invoke_pattern(program, import, &sites, flag);
    // The pattern is around the calls of the wrapper that splits each `i64`.
    if let (false, Some(_), [wrapper]) = (is_invoke, split, &Vec::from_iter(list_callers(program, import).take(2))[..])
        && program.body(*wrapper).len() <= MAX_WRAPPER_BYTES
    {
        sites.extend(sample_call_sites(program, *wrapper, flag));
        is_invoke = has_invoke_pattern(program, import, &sites[1.min(sites.len())..], flag);
    }
    let mut signatures = sites.iter().filter_map(|site| Some(&**program.signature_of(site.slot_function?)));
    let called = signatures.find(|called| forwards_to(signature, called)).or(split.map(|(_, called)| called));
    is_invoke.then(|| called.unwrap_or(&plain).clone())
}

fn has_invoke_pattern(program: &Program, import: FuncIdx, sites: &[CallSite], flag: ThrewFlag) -> bool {
    let has_valid_slot = |site: &CallSite| {
        site.slot_function.is_some_and(|callee| forwards_to(program.signature_of(import), program.signature_of(callee)))
    };
    let has_pattern = |site: &CallSite| {
        site.is_cleared_before && site.is_cleared_after && (site.is_loaded_after || has_valid_slot(site))
    };
    // Only the code after an invoke loads `__THREW__`.
    flag != ThrewFlag::ThreadLocal && sites.iter().any(|site| site.is_cleared_before && site.is_loaded_after)
        || !sites.is_empty() && sites.iter().all(has_pattern)
}

fn sample_call_sites(program: &Program, callee: FuncIdx, flag: ThrewFlag) -> Vec<CallSite> {
    let mut callers: Vec<_> = list_callers(program, callee).collect();
    callers.sort_by_key(|&caller| program.body(caller).len());
    let mut sites = Vec::new();
    for caller in callers.into_iter().take(MAX_SAMPLED_CALLERS) {
        let body = Body::decode(program, caller);
        let calls =
            body.list_live_calls().filter(|&call| (body[call].opcode, body[call].index) == (Opcode::Call, callee.0));
        sites.extend(calls.map(|call| inspect_call_site(&body, call, flag)));
    }
    sites
}

fn inspect_call_site(body: &Body, call: InstrIdx, flag: ThrewFlag) -> CallSite {
    let is_flag = |access: InstrIdx, distance: u32| match flag {
        ThrewFlag::Static(address) => find_address(body, access, distance) == Some(address),
        ThrewFlag::ThreadLocal => find_address(body, access, distance).is_none(),
    };
    let clears_flag = |access: InstrIdx| {
        matches!(body[access].opcode, Opcode::I32Store | Opcode::I64Store)
            && body.get_constant(InstrIdx(access.0 - 1)) == Some(0)
            && is_flag(access, 2)
    };
    let is_not_call = |&instr: &InstrIdx| !body[instr].opcode.is_call();
    let mut preceding = (0..call.0).rev().map(InstrIdx).take_while(is_not_call);
    let following = (call.0 + 1..body.instrs.len() as u32).map(InstrIdx).take_while(is_not_call);
    let mut accesses = following.filter(|&instr| body[instr].opcode.has_memarg() && !body[instr].is_dead).peekable();
    let is_loaded_after = accesses.next_if(|&access| is_load(body, access) && is_flag(access, 1)).is_some();
    let is_cleared_before = preceding.find(|&instr| body[instr].opcode.writes_memory()).is_some_and(clears_flag);
    let slot = is_cleared_before.then(|| body.find_constant_first_argument(call)).flatten();
    CallSite {
        is_cleared_before,
        is_loaded_after,
        is_cleared_after: accesses.next().is_some_and(clears_flag),
        slot_function: slot.and_then(|slot| body.program.find_initial_function(slot)),
    }
}

fn is_load(body: &Body, access: InstrIdx) -> bool {
    matches!(body[access].opcode, Opcode::I32Load | Opcode::I64Load)
}

/// The address of `access`, if the instruction that is `distance` before it pushes a constant.
fn find_address(body: &Body, access: InstrIdx, distance: u32) -> Option<u64> {
    let base = body.get_constant(InstrIdx(access.0.checked_sub(distance)?))?;
    Some(base.wrapping_add(body.read_memarg(access)?.offset))
}
