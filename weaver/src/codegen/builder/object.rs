//! A function object: the code of one function of the program, with the functions, counter slots and manifest events that
//! its advice adds. Objects are independent, so they are built in parallel.

use super::code::{CodeBuilder, FunctionCode, Local, trim_capacity};
use super::symbol::{CaseIdx, DispatchTable, FunctionRef, SlotIdx, Symbol, SyntheticFunction};
use crate::aspect::Per;
use crate::codegen::context::Context;
use crate::diagnostics::ModuleErrorKind;
use crate::ir::StateId;
use crate::plan::{AdviceId, Shadow};
use crate::program::{FuncIdx, MAX_BODY_BYTES, MAX_LOCALS, Signature};
use format::manifest::Recorder;
use index_vec::IndexVec;
use rustc_hash::FxHashMap;
use serde::Serialize;
use std::sync::Arc;
use wasm_encoder::ValType;

#[derive(Default)]
pub struct FunctionObject {
    /// `None` if the body is as it was.
    pub body: Option<FunctionCode>,
    pub added: Vec<AddedFunction>,
    /// Which of the added functions has the program's code, if that moved to one.
    pub body_function: Option<u32>,
    pub slot_count: u32,
    pub cases: IndexVec<CaseIdx, (DispatchTable, FunctionRef)>,
    /// Its events in the manifest.
    pub record: Vec<u8>,
    pub offset_mappings: Vec<OffsetMapping>,
    pub uses_memory: bool,
    /// It has exception instructions, although the program has none.
    pub adds_exception_handling: bool,
    /// The first slot of its [node cache](crate::codegen::storage::node_cache).
    pub node_cache: Option<SlotIdx>,
    /// An increment of a sum does not run at its shadow, so a trap may leave that sum wrong.
    pub needs_traces: bool,
    pub inlinings: Vec<Inlining>,
    /// Why it cannot be woven.
    pub error: Option<Box<ModuleErrorKind>>,
}

impl FunctionObject {
    pub fn count_code_bytes(&self) -> usize {
        self.body.iter().chain(self.added.iter().map(|added| &added.code)).map(FunctionCode::len).sum()
    }
}

pub struct AddedFunction {
    /// `None` if only its object refers to it. It is then merged with any identical function.
    pub synthetic: Option<SyntheticFunction>,
    /// The part of its name that says what it is for.
    pub role: &'static str,
    pub signature: Signature,
    pub code: FunctionCode,
    /// How many of the object's cases it may refer to.
    pub case_count: usize,
}

/// From this instruction on, the code has moved by a new amount. Output offsets leave out the declarations of locals.
#[derive(Clone, Copy)]
pub struct OffsetMapping {
    pub input: u32,
    /// Where the code that was added before the instruction begins.
    pub prefix_start: u32,
    pub output: u32,
}

/// One shadow at which advice is compiled in, and not called.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Inlining {
    /// The advice.
    pub callee: String,
    /// The function that has the shadow.
    pub caller: String,
    /// The shadow's offset in the input.
    pub offset: u32,
}

pub struct ObjectBuilder<'c> {
    pub cx: &'c Context<'c>,
    pub function: FuncIdx,
    /// The function being written.
    pub code: CodeBuilder,
    pub recorder: Recorder,
    object: FunctionObject,
    /// The slot of each per-function or per-shadow state, by the shadow's value if it is per shadow.
    state_slots: FxHashMap<(StateId, Option<u64>), SlotIdx>,
}

impl<'c> ObjectBuilder<'c> {
    pub fn new(cx: &'c Context<'c>, function: FuncIdx) -> ObjectBuilder<'c> {
        let offset = if function.is_real() { cx.program.code(function).start as u32 } else { 0 };
        ObjectBuilder {
            cx,
            function,
            code: CodeBuilder::default(),
            recorder: Recorder::starting_at(offset),
            object: FunctionObject::default(),
            state_slots: FxHashMap::default(),
        }
    }

    pub fn finish(self) -> FunctionObject {
        let offset_mappings = trim_capacity(self.object.offset_mappings);
        FunctionObject { record: trim_capacity(self.recorder.bytes), offset_mappings, ..self.object }
    }

    /// Starts another function, and returns the one that it interrupts.
    pub fn begin_function(&mut self, signature: &Signature, program_locals: Vec<(u32, ValType)>) -> CodeBuilder {
        std::mem::replace(&mut self.code, CodeBuilder::new(signature.params.len(), program_locals))
    }

    fn end_function(&mut self, interrupted: CodeBuilder) -> FunctionCode {
        let builder = std::mem::replace(&mut self.code, interrupted);
        let (local_count, code) = (builder.count_locals(), builder.finish());
        if local_count > MAX_LOCALS {
            self.reject(ModuleErrorKind::TooManyLocals { count: local_count, limit: MAX_LOCALS });
        }
        self.check_size(code.len());
        code
    }

    /// Makes the function being written the new body of the program's function.
    pub fn end_body(&mut self, interrupted: CodeBuilder) {
        self.object.body = Some(self.end_function(interrupted));
    }

    /// Makes the function being written an added one.
    pub fn end_added_function(
        &mut self,
        interrupted: CodeBuilder,
        role: &'static str,
        signature: &Signature,
    ) -> FunctionRef {
        let (code, case_count) = (self.end_function(interrupted), self.object.cases.len());
        self.object.added.push(AddedFunction { synthetic: None, role, signature: signature.clone(), code, case_count });
        FunctionRef::Added(self.object.added.len() as u32 - 1)
    }

    pub fn mark_last_as_body_function(&mut self) {
        self.object.body_function.get_or_insert(self.object.added.len() as u32 - 1);
    }

    pub fn mark_last_as(&mut self, synthetic: SyntheticFunction) {
        self.object.added.last_mut().expect("a function was just added").synthetic = Some(synthetic);
    }

    /// Adds a function whose code `emit` writes, given its parameters.
    pub fn add_function(
        &mut self,
        role: &'static str,
        signature: &Signature,
        emit: impl FnOnce(&mut Self, &[Local]),
    ) -> FunctionRef {
        let interrupted = self.begin_function(signature, Vec::new());
        emit(self, &Local::list_params(signature));
        self.end_added_function(interrupted, role, signature)
    }

    pub fn define_function(
        &mut self,
        synthetic: SyntheticFunction,
        role: &'static str,
        signature: &Signature,
        emit: impl FnOnce(&mut Self, &[Local]),
    ) {
        self.add_function(role, signature, emit);
        self.mark_last_as(synthetic);
    }

    /// Puts `function` into a dispatch table, and pushes its ID.
    pub fn push_case_id(&mut self, table: DispatchTable, function: FunctionRef) {
        let case = self.object.cases.push((table, function));
        self.code.push_symbol(Symbol::Case(case));
    }

    pub fn emit_trap(&mut self, message: Arc<str>) {
        self.code.push_symbol(Symbol::Message(message));
        self.code.set_global(self.cx.layout.control.trap_reason);
        self.code.sink().unreachable();
    }

    pub fn peek_next_slot(&self) -> SlotIdx {
        SlotIdx(self.object.slot_count)
    }

    pub fn allocate_slot(&mut self) -> SlotIdx {
        self.object.slot_count += 1;
        SlotIdx(self.object.slot_count - 1)
    }

    /// The first of the `slot_count` consecutive slots of this object's node cache.
    pub fn get_or_allocate_node_cache(&mut self, slot_count: u32) -> SlotIdx {
        let FunctionObject { node_cache, slot_count: next_slot, .. } = &mut self.object;
        *node_cache.get_or_insert_with(|| SlotIdx(std::mem::replace(next_slot, *next_slot + slot_count)))
    }

    /// The slot of per-function or per-shadow state. Its first use allocates it, and records its row.
    pub fn get_state_slot(&mut self, state: StateId, shadow: Shadow) -> SlotIdx {
        let is_per_shadow = matches!(self.cx.aspects.get_state(state).per, Per::Shadow);
        let key = (state, is_per_shadow.then(|| shadow.to_value()));
        self.state_slots.get(&key).copied().unwrap_or_else(|| {
            let slot = self.allocate_slot();
            self.state_slots.insert(key, slot);
            if is_per_shadow {
                self.record_shadow(shadow);
            }
            self.recorder.record_row(state.0, Some(slot.0));
            slot
        })
    }

    pub fn has_shadow_slot(&self, state: StateId, shadow: Shadow) -> bool {
        self.state_slots.contains_key(&(state, Some(shadow.to_value())))
    }

    /// Makes `shadow` the subject of the next manifest events.
    pub fn record_shadow(&mut self, shadow: Shadow) {
        let program = self.cx.program;
        self.recorder.record_shadow(shadow.offset, shadow.kind, shadow.successor, || shadow.find_location(program));
    }

    pub fn record_inlining(&mut self, advice: AdviceId, shadow: Shadow) {
        let aspects = self.cx.aspects;
        if let Some(rule) = aspects.advice.get(advice).filter(|_| aspects.options.list_inlining) {
            let (aspect, advice) = (&rule.selector.context.aspect.name, rule.advice);
            let callee = format!("{aspect}: {} {}", advice.when.key(), advice.pointcut.text);
            let caller = self.cx.program.names().function(self.function).into_owned();
            self.object.inlinings.push(Inlining { callee, caller, offset: shadow.offset });
        }
    }

    pub fn map_offset(&mut self, mapping: OffsetMapping) {
        let OffsetMapping { input, prefix_start, output } = mapping;
        let is_implied =
            |last: &OffsetMapping| prefix_start == output && output.wrapping_sub(last.output) == input - last.input;
        if self.cx.maps_offsets && !self.object.offset_mappings.last().is_some_and(is_implied) {
            self.object.offset_mappings.pop_if(|last| last.input == input);
            self.object.offset_mappings.push(mapping);
        }
    }

    /// Maps the input offset `input` to the code that is written next.
    pub fn map_offset_to_next(&mut self, input: usize) {
        let output = self.code.get_offset();
        self.map_offset(OffsetMapping { input: input as u32, prefix_start: output, output });
    }

    pub fn require_traces(&mut self) {
        self.object.needs_traces = true;
    }

    /// Writes the code that precedes the `unreachable` of an explicit trap.
    pub fn begin_explicit_trap(&mut self) {
        if self.cx.analyses.recovery.intercepts_traps() {
            self.code.call(SyntheticFunction::BeforeTrap);
        }
    }

    pub fn require_exception_handling(&mut self) {
        self.object.adds_exception_handling = true;
    }

    /// Records a use of the private memory. In single-memory mode, that may make the driver add a companion.
    pub fn require_memory(&mut self) {
        self.object.uses_memory = true;
        let is_second_memory = self.cx.layout.memory > 0 && !self.cx.layout.has_companion();
        if self.cx.aspects.options.single_memory && is_second_memory {
            self.reject(ModuleErrorKind::NeedsPrivateMemory);
        }
    }

    /// The first cause is the one that is reported.
    pub fn reject(&mut self, cause: ModuleErrorKind) {
        self.object.error.get_or_insert_with(|| Box::new(cause));
    }

    fn check_size(&mut self, byte_count: usize) {
        if byte_count > MAX_BODY_BYTES {
            self.reject(ModuleErrorKind::BodyTooLarge { limit: MAX_BODY_BYTES });
        }
    }

    /// Whether to stop writing code. Nested advice that proceeds twice doubles the code at each level.
    pub fn has_error(&mut self) -> bool {
        self.check_size(self.code.get_offset() as usize);
        self.object.error.is_some()
    }
}
