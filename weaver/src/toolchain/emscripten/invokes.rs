//! Finds the `invoke_*` imports, which implement C++ exceptions and `longjmp` with JavaScript exceptions.
//!
//! `make_invoke` in Emscripten's `tools/js_manipulation.py` generates each of them:
//!
//! ```text
//! function invoke_ii(slot, a1) {
//!   var sp = stackSave();                                    an export
//!   try { return getWasmTableEntry(slot)(a1) }               or the export dynCall_ii(slot, a1)
//!   catch (e) { stackRestore(sp); if (!isOurs(e)) throw e; _setThrew(1, 0) }
//! }
//! ```
//!
//! `dynCall_*` is used with `-sDYNCALLS`, which Asyncify implies, and with `-sWASM_BIGINT=0` for a type with an `i64`.
//! In that last case the import takes each `i64` as two `i32`s, and the program calls a wrapper that splits them, unless
//! the optimiser inlined that wrapper.

use super::{has_minified_imports, minified, threw_flag};
use crate::program::{Body, FuncIdx, Invoke, Invokes, Opcode, Program, Signature, Target};
use crate::toolchain::asyncify;
use std::collections::BTreeMap;
use wasm_encoder::ValType::{F32, F64, I32, I64};
use wasmparser::ExternalKind;

/// An accessor of a global, and a wrapper that splits arguments, are shorter than these.
const MAX_ACCESSOR_BYTES: usize = 64;
pub(super) const MAX_WRAPPER_BYTES: usize = 512;

pub fn find_invokes(program: &Program) -> Invokes {
    let (is_minified, mut invokes) = (has_minified_imports(program), Invokes::default());
    let parse_import = |function: FuncIdx| {
        let import = program.import_of(function)?;
        let name = match is_minified {
            true => program.names().functions.declared_name(function.0)?.trim_start_matches("legalimport$"),
            false => (import.module == "env").then_some(import.name)?,
        };
        let called = parse_invoke_name(name)?;
        forwards_to(program.signature_of(function), &called).then_some((function, called))
    };
    let mut imports: BTreeMap<_, _> = program.list_imported_functions().filter_map(parse_import).collect();
    if program.types().table_count() == 0 {
        return invokes;
    }
    if is_minified && imports.is_empty() {
        imports = minified::find_invoke_imports(program);
    }
    if imports.is_empty() {
        return invokes;
    }
    invokes.has_host_exceptions = true;
    invokes.intermediaries.extend(list_exported_functions(program).filter(|&export| is_accessor(program, export)));
    invokes.threw_flag = threw_flag::find_address(program);
    let mut forwarders = find_dyn_calls(program, &imports, is_minified);
    for (&import, called) in &imports {
        // Without that type, the module has no function that the import can call.
        let Some(called_type) = find_type(program, called) else { continue };
        let mut wrapper = find_wrapper(program, import, called);
        let lost_parameters =
            |wrapper: &mut FuncIdx| strip_slot(program.signature_of(*wrapper)).as_ref() != Some(called);
        if let Some(specialised) = wrapper.take_if(lost_parameters) {
            invokes.specialised_wrappers.push((specialised, list_callers(program, specialised).collect()));
        }
        forwarders.extend(wrapper.into_iter().flat_map(|wrapper| [wrapper, import]));
        let invoke = Invoke { function: wrapper.unwrap_or(import), called_type };
        if !(invoke.has_split_result(program) && is_tail_called(program, import)) {
            invokes.by_function.insert(invoke.function, invoke);
        }
    }
    invokes.has_forwarders = !forwarders.is_empty();
    invokes.intermediaries.extend(forwarders);
    invokes
}

/// `invoke_` is followed by a letter for the result, and a letter for each parameter.
fn parse_invoke_name(name: &str) -> Option<Signature> {
    let parse_types = |letters: &str| -> Option<Vec<_>> {
        letters.chars().map(|letter| Some([I32, I64, F32, F64]["ijfd".find(letter)?])).collect()
    };
    let (result, params) = name.strip_prefix("invoke_")?.split_at_checked(1)?;
    Some(Signature { params: parse_types(params)?, results: parse_types(result.trim_start_matches('v'))? })
}

/// The signature of a function that takes a slot first, without that parameter.
pub(super) fn strip_slot(signature: &Signature) -> Option<Signature> {
    let (slot, params) = signature.params.split_first()?;
    matches!(slot, I32 | I64).then(|| Signature::new(params, &signature.results))
}

/// Whether `signature` is that of a function that takes a slot, and then the arguments of `called`, whole or split.
pub(super) fn forwards_to(signature: &Signature, called: &Signature) -> bool {
    strip_slot(signature).is_some_and(|stripped| stripped == *called || stripped == called.split_i64())
}

fn find_type(program: &Program, signature: &Signature) -> Option<u32> {
    let is_match = |&ty: &u32| program.get_plain_signature(ty).is_some_and(|plain| **plain == *signature);
    (0..program.types().core_type_count_in_module()).find(is_match)
}

pub(super) fn list_exported_functions(program: &Program) -> impl Iterator<Item = FuncIdx> {
    let exports = program.exports.iter().filter(|export| export.kind == ExternalKind::Func);
    exports.filter(|export| program.defined().contains(&export.index)).map(|export| FuncIdx(export.index))
}

pub(super) fn list_callers(program: &Program, callee: FuncIdx) -> impl Iterator<Item = FuncIdx> {
    let calls_callee = move |&caller: &FuncIdx| {
        program.summary(caller).calls.binary_search_by_key(&Target::Direct(callee), |call| call.target).is_ok()
    };
    program.defined().map(FuncIdx).filter(calls_callee)
}

/// A function that an indirect call can reach belongs to the program, which could recurse through it.
fn is_referenced(program: &Program, function: FuncIdx) -> bool {
    program.targets().referenced.contains(function.index())
}

fn is_tail_called(program: &Program, callee: FuncIdx) -> bool {
    list_callers(program, callee).filter(|&caller| program.summary(caller).has_tail_calls).any(|caller| {
        Body::decode(program, caller)
            .instrs
            .iter()
            .any(|instr| (instr.opcode, instr.index) == (Opcode::ReturnCall, callee.0))
    })
}

/// Whether `function` only reads globals, as `stackSave` does under any of its names. Asyncify may add assertions to it.
fn is_accessor(program: &Program, function: FuncIdx) -> bool {
    let is_candidate = program.signature_of(function).params.is_empty()
        && program.summary(function).calls.is_empty()
        && program.code(function).len() <= MAX_ACCESSOR_BYTES;
    let Some(body) = is_candidate.then(|| Body::decode(program, function)) else { return false };
    let has_opcode = |predicate: fn(Opcode) -> bool| body.instrs.iter().any(|instr| predicate(instr.opcode));
    let names = program.names().functions.all_names(function.0);
    let is_named = names.iter().any(|name| ["stackSave", "emscripten_stack_get_current"].contains(&&**name));
    has_opcode(|opcode| opcode == Opcode::GlobalGet)
        && !has_opcode(|opcode| opcode == Opcode::GlobalSet || opcode.reads_memory() || opcode.writes_memory())
        && (is_named || !is_referenced(program, function))
}

/// Binaryen's `legalfunc$invoke_*`, if it is the only caller of `import`.
fn find_wrapper(program: &Program, import: FuncIdx, called: &Signature) -> Option<FuncIdx> {
    let is_split = strip_slot(program.signature_of(import))? != *called;
    let mut callers = is_split.then(|| list_callers(program, import))?;
    let caller = callers.next().filter(|_| callers.next().is_none())?;
    let has_wrapper_code = match program.names().functions.declared_name(caller.0) {
        Some(name) => name.starts_with("legalfunc$"),
        None => {
            program.body(caller).len() <= MAX_WRAPPER_BYTES
                && !Body::decode(program, caller).instrs.iter().any(|instr| instr.opcode.writes_memory())
        }
    };
    let is_recursive = || list_callers(program, caller).any(|other| other == caller);
    (has_wrapper_code && !is_referenced(program, caller) && !is_recursive()).then_some(caller)
}

/// If `export` can be a `dynCall_*`, returns the function that has its `call_indirect`, and the called signature.
pub(super) fn parse_dyn_call<'p>(program: &'p Program, export: FuncIdx) -> Option<(FuncIdx, &'p Signature)> {
    let find_called = |function: FuncIdx| match program.summary(function).list_targets().last()? {
        Target::Table { table: Invoke::TABLE, ty } => Some((function, &**program.signature(ty))),
        _ => None,
    };
    // `legalstub$dynCall_*` joins the halves, calls `dynCall_*`, and passes the high half of the result to a setter.
    let mut callees = program.summary(export).list_targets().filter_map(|target| match target {
        Target::Direct(callee) if program.import_of(callee).is_none() => Some(callee),
        _ => None,
    });
    let (function, called) = find_called(export).or_else(|| callees.find_map(find_called))?;
    let is_split = strip_slot(program.signature_of(export))? != *called;
    let max_call_count = if is_split { 2 } else { 1 };
    let is_match = forwards_to(program.signature_of(export), called)
        && (is_split || function == export)
        && [export, function].iter().all(|&part| program.summary(part).calls.len() <= max_call_count);
    is_match.then_some((function, called))
}

/// The `dynCall_*` functions through which `imports` reach their targets.
fn find_dyn_calls(program: &Program, imports: &BTreeMap<FuncIdx, Signature>, is_minified: bool) -> Vec<FuncIdx> {
    let has_dyn_call_name = |export: FuncIdx| {
        let names = program.names().functions.all_names(export.0);
        let is_unnamed = is_minified && program.names().functions.declared_name(export.0).is_none();
        is_unnamed || names.iter().any(|name| name.trim_start_matches("legalstub$").starts_with("dynCall_"))
    };
    let candidates =
        list_exported_functions(program).filter_map(|export| Some((export, parse_dyn_call(program, export)?)));
    let candidates: Vec<_> = candidates
        .filter(|&(export, (_, called))| {
            imports.values().any(|signature| signature == called) && has_dyn_call_name(export)
        })
        .filter(|&(export, (function, _))| {
            let is_own_stub = |caller| function != export && caller == export;
            [export, function].into_iter().all(|part| !is_referenced(program, part))
                && list_callers(program, export).next().is_none()
                && list_callers(program, function).all(is_own_stub)
        })
        .collect();
    // Without names, one export of the program's own may look like a `dynCall_*`, but not one for every import.
    let has_candidate = |signature: &Signature| candidates.iter().any(|(_, (_, called))| *called == signature);
    let uses_dyn_calls =
        imports.values().all(has_candidate) && (imports.len() > 1 || asyncify::find_runtime(program).is_some());
    let is_confirmed = |export: FuncIdx, called: &Signature| {
        !is_minified
            || uses_dyn_calls
            || program.names().functions.declared_name(export.0).is_some()
            || strip_slot(program.signature_of(export)).as_ref() != Some(called)
    };
    let confirmed = candidates.iter().filter(|&&(export, (_, called))| is_confirmed(export, called));
    confirmed.flat_map(|&(export, (function, _))| [export, function]).collect()
}
