//! Finds `__THREW__`, the variable by which an invoke tells its caller that the target threw.
//!
//! The glue sets it through the export `setThrew`, which is in Emscripten's `emscripten_exception_builtins.c`:
//!
//! ```text
//! if (__THREW__ == 0) { __THREW__ = threw; __threwValue = value; }
//! ```

use super::invokes::list_exported_functions;
use crate::program::{Body, FuncIdx, InstrIdx, Opcode, Program, StaticAddress};
use wasm_encoder::ValType::{I32, I64};

const MAX_SET_THREW_BYTES: usize = 96;

/// The addresses that `__THREW__` may have. Without names, another export may have the code of `setThrew`.
pub fn list_candidates(program: &Program) -> Vec<StaticAddress> {
    let mut globals = program.imported_globals.iter().map(|&index| &program.imports[index]);
    // A side module imports the address.
    if let Some(base) = globals.position(|import| (import.module, import.name) == ("GOT.mem", "__THREW__")) {
        return vec![StaticAddress { base: Some(base as u32), offset: 0 }];
    }
    let is_named = |export: &FuncIdx| program.names().functions.all_names(export.0).contains(&"setThrew".into());
    let parsed =
        list_exported_functions(program).filter_map(|export| Some((export, parse_set_threw(program, export)?)));
    let (named, unnamed): (Vec<_>, Vec<_>) = parsed.partition(|(export, _)| is_named(export));
    let candidates = if named.is_empty() { unnamed } else { named };
    candidates.into_iter().map(|(_, address)| address).collect()
}

pub fn find_address(program: &Program) -> Option<StaticAddress> {
    if let [address] = list_candidates(program)[..] { Some(address) } else { None }
}

fn parse_set_threw(program: &Program, function: FuncIdx) -> Option<StaticAddress> {
    let signature = program.signature_of(function);
    let is_candidate = matches!(signature.params[..], [I32 | I64, I32])
        && signature.results.is_empty()
        && program.summary(function).calls.is_empty()
        && program.body(function).len() <= MAX_SET_THREW_BYTES;
    let body = is_candidate.then(|| Body::decode(program, function))?;
    let accesses: Vec<_> = body.instrs.indices().filter(|&instr| body[instr].opcode.has_memarg()).collect();
    let [load, first_store, second_store] = accesses[..] else { return None };
    let is_match = matches!(body[load].opcode, Opcode::I32Load | Opcode::I64Load)
        && [first_store, second_store].iter().all(|&store| body[store].opcode.writes_memory())
        && body.instrs.iter().any(|instr| matches!(instr.opcode, Opcode::If | Opcode::BrIf));
    is_match.then(|| parse_address(&body, load))?
}

/// The address of `load`, if all the code before it adds constants and at most one global.
fn parse_address(body: &Body, load: InstrIdx) -> Option<StaticAddress> {
    let mut address = StaticAddress { base: None, offset: body.read_memarg(load)?.offset };
    for instr in (0..load.0).map(InstrIdx) {
        match body[instr].opcode {
            Opcode::GlobalGet if address.base.is_none() => address.base = Some(body[instr].index),
            Opcode::Block | Opcode::I32Add | Opcode::I64Add | Opcode::LocalTee => {}
            _ => address.offset = address.offset.wrapping_add(body.get_constant(instr)?),
        }
    }
    Some(address)
}
