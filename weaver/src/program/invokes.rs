//! Direct calls that stand for an indirect one: `invoke(slot, arguments..)` makes the host call that slot of table 0.
//!
//! [`Body::get_target`] and the summaries give such a call as a call through the table, so every later stage treats it
//! as a `call_indirect`. Only the code that writes the instruction needs [`Body::get_encoded_target`].

use super::summary::{CallSummary, ReferenceUse};
use super::{Body, FuncIdx, InstrIdx, Opcode, Program, Signature, Target, VALIDATED, evaluate_constant};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;
use std::sync::OnceLock;
use wasm_encoder::ValType::{I32, I64};
use wasmparser::{ElementItems, ElementKind};

/// A function that takes a slot, and then the arguments for the function in that slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Invoke {
    pub function: FuncIdx,
    /// The type of the function in the slot. `function` may take each `i64` of that type as two `i32`s, low half first.
    pub called_type: u32,
}

/// The value of the global `base`, if there is one, plus `offset`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StaticAddress {
    pub base: Option<u32>,
    pub offset: u64,
}

#[derive(Default)]
pub struct Invokes {
    /// The host throws exceptions through the module's frames, and catches them in an invoke.
    pub has_host_exceptions: bool,
    pub by_function: FxHashMap<FuncIdx, Invoke>,
    /// The functions that run between an invoke and its target. Their indirect calls, and their calls of each other,
    /// are the host's.
    pub intermediaries: FxHashSet<FuncIdx>,
    /// Each function that an optimiser made of a wrapper of an invoke, with its callers, to which its code belongs.
    pub specialised_wrappers: Vec<(FuncIdx, Vec<FuncIdx>)>,
    /// One of `intermediaries` makes calls.
    pub has_forwarders: bool,
    /// The word of memory that is nonzero right after an invoke whose target threw.
    pub threw_flag: Option<StaticAddress>,
    /// An invoke of a constant slot counts as a direct call of the function that the slot initially holds.
    pub resolves_constant_slots: bool,
    initial_slots: OnceLock<BTreeMap<u64, FuncIdx>>,
}

impl Invoke {
    pub const TABLE: u32 = 0;

    pub fn get_target(self) -> Target {
        Target::Table { table: Invoke::TABLE, ty: self.called_type }
    }

    /// Whether `function` returns only the low half of the target's `i64` result.
    pub fn has_split_result(self, program: &Program) -> bool {
        program.signature_of(self.function).results != program.signature(self.called_type).results
    }
}

impl Invokes {
    pub fn find(&self, encoded_target: Target) -> Option<Invoke> {
        let Target::Direct(function) = encoded_target else { return None };
        self.by_function.get(&function).copied()
    }
}

impl Signature {
    /// The signature with each `i64` parameter as two `i32`s, and an `i64` result as its low half.
    pub fn split_i64(&self) -> Signature {
        let params = self.params.iter().flat_map(|&ty| if ty == I64 { vec![I32, I32] } else { vec![ty] });
        let results = self.results.iter().map(|&ty| if ty == I64 { I32 } else { ty });
        Signature { params: params.collect(), results: results.collect() }
    }
}

impl Program<'_> {
    pub fn set_invokes(&mut self, invokes: Invokes) {
        for summary in self.summaries.iter_mut().filter(|_| !invokes.by_function.is_empty()) {
            let mut calls = std::mem::take(&mut summary.calls).into_vec();
            for call in &mut calls {
                call.target = invokes.find(call.target).map_or(call.target, Invoke::get_target);
            }
            summary.calls = sort_calls(calls);
        }
        (self.invokes, self.targets) = (invokes, OnceLock::new());
    }

    /// Describes the source program, for static rules. Woven code cannot rely on this: the host may change a slot.
    pub fn resolve_constant_invokes(&mut self) {
        self.invokes.resolves_constant_slots = true;
        for function in self.defined().map(FuncIdx) {
            if self.may_invoke(function) {
                let body = Body::decode(self, function);
                let calls = body.list_live_calls().map(|call| body.get_target(call));
                let calls = sort_calls(calls.map(|target| CallSummary { target, is_in_loop: false }).collect());
                let summary_index = function.index() - self.imported_functions.len();
                self.summaries[summary_index].calls = calls;
            }
        }
        self.targets = OnceLock::new();
    }

    /// Whether `function` only passes an invoke on to its target, and so is no part of the source program's stack.
    pub fn forwards_invoke(&self, function: FuncIdx) -> bool {
        self.invokes.intermediaries.contains(&function) && !self.summary(function).calls.is_empty()
    }

    /// False only if `function` has no call of an invoke.
    pub fn may_invoke(&self, function: FuncIdx) -> bool {
        !self.invokes.by_function.is_empty() && self.summary(function).list_targets().any(Target::is_indirect)
    }

    /// The function in `slot` after instantiation. `None` if that is unknown, or if the module can change it.
    pub fn find_initial_function(&self, slot: u64) -> Option<FuncIdx> {
        self.invokes.initial_slots.get_or_init(|| self.read_initial_slots().unwrap_or_default()).get(&slot).copied()
    }

    fn read_initial_slots(&self) -> Option<BTreeMap<u64, FuncIdx>> {
        let is_write = |reference_use: &ReferenceUse| {
            matches!(reference_use, ReferenceUse::WritesTable(_) | ReferenceUse::InitialisesTable { .. })
        };
        if self.summaries.iter().flat_map(|summary| &summary.references).any(is_write) {
            return None;
        }
        let mut slots = BTreeMap::new();
        for segment in &self.elements {
            let ElementKind::Active { table_index: None | Some(Invoke::TABLE), offset_expr } = &segment.kind else {
                continue;
            };
            let ElementItems::Functions(functions) = segment.items.clone() else { return None };
            let functions = functions.into_iter().map(|index| FuncIdx(index.expect(VALIDATED)));
            slots.extend((evaluate_constant(offset_expr)?..u64::MAX).zip(functions));
        }
        Some(slots)
    }
}

fn sort_calls(mut calls: Vec<CallSummary>) -> Box<[CallSummary]> {
    calls.sort_unstable_by_key(|call| (call.target, !call.is_in_loop));
    calls.dedup_by_key(|call| call.target);
    calls.into()
}

impl Body<'_> {
    /// What a call instruction calls. For an invoke, that is the table.
    pub fn get_target(&self, call: InstrIdx) -> Target {
        let (encoded_target, invokes) = (self.get_encoded_target(call), &self.program.invokes);
        let Some(invoke) = invokes.find(encoded_target) else { return encoded_target };
        let callee = invokes.resolves_constant_slots.then(|| self.find_invoked_function(call)).flatten();
        callee.map_or(invoke.get_target(), Target::Direct)
    }

    pub fn find_invoke(&self, instr: InstrIdx) -> Option<Invoke> {
        let is_direct_call = matches!(self[instr].opcode, Opcode::Call | Opcode::ReturnCall);
        is_direct_call.then(|| self.program.invokes.find(Target::Direct(FuncIdx(self[instr].index))))?
    }

    /// If `call` is an invoke of a constant slot, the function that the slot initially holds.
    pub fn find_invoked_function(&self, call: InstrIdx) -> Option<FuncIdx> {
        let called = self.program.signature(self.find_invoke(call)?.called_type);
        let callee = self.program.find_initial_function(self.find_constant_first_argument(call)?)?;
        (self.program.signature_of(callee) == called).then_some(callee)
    }

    /// The first argument of the direct call `call`, if that is a constant or a local that is only ever set to one.
    pub fn find_constant_first_argument(&self, call: InstrIdx) -> Option<u64> {
        let param_count = self.program.signature_of(FuncIdx(self[call].index)).params.len();
        let producer = self.find_producer(call, param_count.checked_sub(1)?)?;
        if self[producer].opcode != Opcode::LocalGet {
            return self.find_teed_constant(producer);
        }
        let local = self[producer].index;
        let mut writes = self.instrs.iter_enumerated().filter(|(_, instr)| {
            matches!(instr.opcode, Opcode::LocalSet | Opcode::LocalTee) && instr.index == local && !instr.is_dead
        });
        let is_param = (local as usize) < self.program.signature_of(self.function).params.len();
        // If the write has not run, the local is 0, which must then be an empty slot.
        let (write, _) = writes.next().filter(|_| !is_param && self.program.find_initial_function(0).is_none())?;
        writes.next().is_none().then(|| self.find_teed_constant(InstrIdx(write.0.checked_sub(1)?)))?
    }

    fn find_teed_constant(&self, last: InstrIdx) -> Option<u64> {
        let source = (0..=last.0).rev().map(InstrIdx).find(|&instr| self[instr].opcode != Opcode::LocalTee)?;
        self.get_constant(source)
    }

    /// The instruction that pushes the operand of `consumer` that has `depth` operands above it.
    fn find_producer(&self, consumer: InstrIdx, mut depth: usize) -> Option<InstrIdx> {
        let mut preceding = (0..consumer.0).rev().map(InstrIdx).filter(|_| !self[consumer].is_dead);
        while let Some(instr) = preceding.next() {
            let (popped_count, pushed_count) = match self[instr].opcode {
                Opcode::End => {
                    let mut nesting = 1;
                    let opener = preceding.find(|&inner| {
                        nesting += usize::from(matches!(self[inner].opcode, Opcode::End | Opcode::Delegate));
                        nesting -= usize::from(self[inner].opcode.opens_block());
                        nesting == 0
                    })?;
                    let (params, results) = self.read_block_type(opener);
                    (params.len() + usize::from(self[opener].opcode == Opcode::If), results.len())
                }
                opcode if opcode.is_control() || opcode.is_delimiter() || opcode.opens_block() => return None,
                _ => {
                    let signature = self.get_signature(instr);
                    (signature.params.len(), signature.results.len())
                }
            };
            let Some(remaining_depth) = depth.checked_sub(pushed_count) else { return Some(instr) };
            depth = remaining_depth + popped_count;
        }
        None
    }
}
