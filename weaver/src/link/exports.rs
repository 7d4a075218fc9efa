//! The entry points of the output: the program's exports, those that the weave adds, and the start function.

use super::linker::Linker;
use crate::analysis::EntryPoint;
use crate::aspect::Kind;
use crate::codegen::SyntheticFunction;
use crate::codegen::synthetic::trap_recovery;
use crate::diagnostics::{Error, ModuleErrorKind};
use crate::program::{FuncIdx, OutputFuncIdx, Signature};
use format::abi;
use std::sync::Arc;
use wasm_encoder::{ExportKind, ExportSection};
use wasmparser::ExternalKind;

pub fn build_export_section(linker: &mut Linker) -> Result<ExportSection, Error> {
    let (cx, mut section, mut added) = (linker.cx, ExportSection::new(), Vec::new());
    for export in &cx.program.exports {
        if export.kind != ExternalKind::Func {
            section.export(export.name, export.kind.into(), export.index);
            continue;
        }
        let function = FuncIdx(export.index);
        let mut index = match cx.analyses.recovery.find_entry_point(cx.program, function) {
            Some(EntryPoint::Wrapper) => linker.request_synthetic(SyntheticFunction::Entry(function)),
            _ => find_instance_call(linker, function).unwrap_or(cx.get_reference_index(function)),
        };
        if export.name == "_start" && cx.aspects.kinds.has(Kind::Exit) {
            // The original stays exported, since its export may be all that lets `ref.func` name it.
            added.push(("weave:_start", index));
            index = request_entry(linker, SyntheticFunction::Command(function), cx.program.signature_of(function));
        }
        section.export(export.name, ExportKind::Func, index.0);
    }
    added.extend(request_state_exports(linker));
    let is_exported = |name: &str| cx.program.exports.iter().any(|export| export.name == name);
    if let Some((name, _)) = added.iter().find(|(name, _)| is_exported(name)) {
        return Err(ModuleErrorKind::ReservedExport(name).into());
    }
    let mut added: Vec<(&str, _)> = added;
    for (id, declared) in cx.aspects.functions.iter_enumerated() {
        let Some(export) = &declared.function.export else { continue };
        if is_exported(&export.name) || added.iter().any(|(name, _)| *name == export.name) {
            let error = export.span.error(format!("`{}` is already exported", export.name), "choose another name");
            return Err(declared.context.aspect.source.error(error).into());
        }
        let signature = Arc::new(declared.get_signature().unwrap_or_default());
        added.push((&export.name, request_entry(linker, SyntheticFunction::Declared(id), &signature)));
    }
    for (name, index) in added {
        section.export(name, ExportKind::Func, index.0);
    }
    Ok(section)
}

/// The exports named `weave:*`.
fn request_state_exports(linker: &mut Linker) -> Vec<(&'static str, OutputFuncIdx)> {
    let has_scope_words = !trap_recovery::list_scope_words(linker.cx).is_empty();
    let exports = [
        (abi::STATE_EXPORT, SyntheticFunction::State, true),
        (abi::RESET_EXPORT, SyntheticFunction::Reset, true),
        (abi::EXIT_EXPORT, SyntheticFunction::Exit, true),
        (abi::UNWOUND_EXPORT, SyntheticFunction::Unwound, true),
        (abi::TRAP_REASON_EXPORT, SyntheticFunction::Why, true),
        (abi::TRAPPED_EXPORT, SyntheticFunction::Trapped, linker.cx.analyses.recovery.uses_traces),
        (abi::SCOPE_EXPORT, SyntheticFunction::Scope, has_scope_words),
        (abi::SET_SCOPE_EXPORT, SyntheticFunction::SetScope, has_scope_words),
    ];
    let request_export = |(name, function, _)| match function {
        SyntheticFunction::Exit => (name, request_entry(linker, function, &Arc::default())),
        _ => (name, linker.request_synthetic(function)),
    };
    exports.into_iter().filter(|(.., is_needed)| *is_needed).map(request_export).collect()
}

/// Requests `function`, which runs advice, and returns the function that the host calls for it.
fn request_entry(linker: &mut Linker, function: SyntheticFunction, signature: &Arc<Signature>) -> OutputFuncIdx {
    let index = linker.request_synthetic(function);
    match linker.cx.analyses.recovery.counts_entries {
        true => linker.request_synthetic(SyntheticFunction::AddedEntry(index, signature.clone())),
        false => index,
    }
}

pub fn select_start_function(linker: &mut Linker) -> Option<OutputFuncIdx> {
    let cx = linker.cx;
    if cx.startup.has_start_code && !cx.startup.is_late {
        return Some(linker.request_synthetic(SyntheticFunction::Start));
    }
    cx.program.start.map(|start| find_instance_call(linker, start).unwrap_or(cx.functions.output(start)))
}

/// The function that replaces `function` as an entry point, if that is an import whose call is a shadow.
fn find_instance_call(linker: &mut Linker, function: FuncIdx) -> Option<OutputFuncIdx> {
    let is_shadow = linker.cx.aspects.instance_calls.contains(&function);
    is_shadow.then(|| linker.request_synthetic(SyntheticFunction::InstanceCall(function)))
}
