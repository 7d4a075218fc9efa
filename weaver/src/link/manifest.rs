//! Fills in the manifest, after every symbol has its number.

use super::linker::Linker;
use crate::analysis::EntryPoint;
use crate::aspect::Kind;
use crate::ir::{StateId, Type};
use crate::matcher::ResolvedAspects;
use crate::plan::Scope;
use crate::program::FuncIdx;
use format::manifest::{self, Manifest, OmitCondition, StateEntry, TrapRecovery, WovenAdvice};
use rayon::prelude::*;
use std::collections::BTreeSet;
use wasmparser::ExternalKind;
use xxhash_rust::xxh3::xxh3_64;

/// How many bytes of records are compressed together.
const CHUNK_BYTES: usize = 1 << 18;

/// A hash of the input and of everything that was added. It distinguishes this weave's saved state from any other's.
pub fn compute_id(linker: &Linker, manifest: &[u8]) -> u64 {
    let program = linker.cx.program;
    let functions =
        linker.woven.iter().flat_map(|woven| &woven.body).chain(linker.added.iter().map(|added| &added.code));
    let generated = functions.map(|code| &code.bytes[..]).chain([&linker.data[..], manifest]);
    let companions = linker.companions.modules.iter().map(|(_, module)| &module[..]);
    let parts: Vec<_> = generated.chain(companions).chain(program.bytes.chunks(1 << 20)).collect();
    let hashes: Vec<_> =
        parts.par_iter().with_min_len(program.get_min_batch_size()).map(|part| xxh3_64(part).to_le_bytes()).collect();
    // With these two bits fixed, the constant always takes ten bytes.
    xxh3_64(hashes.as_flattened()) & !(1 << 62) | 1 << 63
}

pub fn build_manifest(linker: &Linker, advice: Vec<WovenAdvice>, code_bytes: usize) -> Manifest {
    let (cx, aspects, program) = (linker.cx, linker.cx.aspects, linker.cx.program);
    let wrapped_start =
        program.export("_start", ExternalKind::Func).map(FuncIdx).filter(|_| aspects.kinds.has(Kind::Exit));
    // A function without a declared name is named by its export, which may now refer to a wrapper.
    let exported = program.exports.iter().filter(|export| export.kind == ExternalKind::Func);
    let wrapped = exported
        .map(|export| FuncIdx(export.index))
        .filter(|&function| cx.analyses.recovery.find_entry_point(program, function) == Some(EntryPoint::Wrapper));
    let renamed: BTreeSet<_> = cx.functions.supplied.iter().copied().chain(wrapped_start).chain(wrapped).collect();
    Manifest {
        states: aspects.states.indices().map(|state| describe_state(linker, state)).collect(),
        advice,
        saved_global_count: cx.layout.saved_global_count,
        slot_global_count: linker.count_slot_globals(),
        slots_start: linker.uses_memory.then_some(cx.layout.slots_start),
        stack_root: if cx.layout.is_tracked(Scope::Stack) { cx.layout.root } else { 0 },
        texts: linker.texts.iter().map(ToString::to_string).collect(),
        trap_messages: linker.messages.iter().skip(1).map(ToString::to_string).collect(),
        files: if linker.records.is_empty() || program.lines().is_empty() {
            Vec::new()
        } else {
            program.lines().files.clone()
        },
        functions: cx.functions.clone(),
        renamed_functions: renamed
            .into_iter()
            .map(|function| (function, program.names().function(function).into_owned()))
            .collect(),
        needs_unwound: !cx.analyses.scopes.is_empty() || cx.layout.control.pending_call.is_some(),
        listeners: cx.imports.listeners.clone(),
        code_bytes: code_bytes as u32,
        needs_exact_traps: false,
        chunks: compress_records(linker),
        omit_conditions: collect_omit_conditions(aspects),
        trap_recovery: describe_trap_recovery(linker),
    }
}

fn describe_trap_recovery(linker: &Linker) -> Option<TrapRecovery> {
    let (layout, states) = (linker.cx.layout, &linker.cx.analyses.states);
    let get_index = |global| layout.get_private_index(global);
    let entries = layout.recovery.entries.filter(|_| linker.needs_traces);
    let recovery = TrapRecovery {
        entry_globals: entries.map(|entries| (get_index(entries.open_count), get_index(entries.abandoned_count))),
        prepaid_states: states.list_prepaid().map(|state| state.0).collect(),
        assignment_global: layout.recovery.assignment_count.map(get_index),
        has_stack_tokens: states.has_coalesced_per_stack(),
    };
    (entries.is_some() || !recovery.prepaid_states.is_empty()).then_some(recovery)
}

fn describe_state(linker: &Linker, id: StateId) -> StateEntry {
    let state = linker.cx.aspects.get_state(id);
    StateEntry {
        name: linker.cx.aspects.get_state_name(id),
        ty: state.ty.to_value_type(),
        init: state.init,
        per: state.per.key().map(|ty| ty.to_value_type()),
        keys: state.keys.iter().map(Type::to_value_type).collect(),
        unit: state.unit.clone(),
        merge: state.merge,
        report: state.report,
        is_coverage: state.is_coverage,
        storage: linker.cx.layout.storage[id],
    }
}

fn compress_records(linker: &Linker) -> Vec<Vec<u8>> {
    let mut byte_count = 0;
    let groups = linker.records.chunk_by(|(_, events), _| {
        byte_count = if byte_count < CHUNK_BYTES { byte_count } else { 0 } + events.len() + 8;
        byte_count < CHUNK_BYTES
    });
    groups.collect::<Vec<_>>().into_par_iter().map(manifest::compress_chunk).collect()
}

fn collect_omit_conditions(aspects: &ResolvedAspects) -> Vec<OmitCondition> {
    let mut conditions = Vec::new();
    for context in &aspects.contexts {
        let list_states = || (context.first_state..).zip(&context.aspect.state);
        for (state_index, state) in list_states() {
            for name in &state.omit_if {
                let reason = list_states().find(|(_, reason)| reason.ident.name == name.name);
                let (reason_index, _) = reason.expect("the names in `omit_if` were checked");
                conditions.push(OmitCondition { state_index, reason_index });
            }
        }
    }
    conditions
}
