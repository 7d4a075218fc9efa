//! One function body being written: its bytes, its locals, its labels and its symbols.
//!
//! Bodies are written in parallel, before anything that they add has an index. Such an index is written as a number of
//! fixed width with a [`Symbol`], so that patching it moves no byte.

use super::symbol::{FunctionRef, StorageLocation, Symbol, SyntheticFunction};
use crate::layout::GlobalIdx;
use crate::plan::Scope;
use crate::program::{Library, Signature, to_nullable};
use std::ops::Range;
use std::sync::Arc;
use wasm_encoder::{AbstractHeapType, BlockType, Encode, HeapType, Instruction, InstructionSink, RefType, ValType};

/// Indices are below a million, so three bytes hold them, with or without a sign.
const INDEX_BYTES: usize = 3;

pub const EXNREF: ValType = ValType::Ref(RefType {
    nullable: true,
    heap_type: HeapType::Abstract { shared: false, ty: AbstractHeapType::Exn },
});

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Local {
    pub index: u32,
    pub ty: ValType,
    /// It is declared nullable although its value never is null.
    is_relaxed: bool,
}

impl Local {
    pub fn list_params(signature: &Signature) -> Vec<Local> {
        (0..).zip(&signature.params).map(|(index, &ty)| Local { index, ty, is_relaxed: false }).collect()
    }
}

/// A block, by how many blocks enclose it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Label(u32);

impl Label {
    pub const FUNCTION: Label = Label(0);
}

/// A finished body.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct FunctionCode {
    pub locals: Vec<u8>,
    pub bytes: Vec<u8>,
    /// These bytes of the input follow `bytes`.
    pub input_suffix: Range<usize>,
    pub symbols: Vec<(u32, Symbol)>,
}

impl FunctionCode {
    pub fn len(&self) -> usize {
        self.locals.len() + self.bytes.len() + self.input_suffix.len()
    }
}

#[derive(Default)]
pub struct CodeBuilder {
    bytes: Vec<u8>,
    symbols: Vec<(u32, Symbol)>,
    input_suffix: Range<usize>,
    /// The program's locals as runs, if its code may go here.
    program_locals: Vec<(u32, ValType)>,
    first_temporary: u32,
    temporaries: Vec<ValType>,
    free_temporaries: Vec<u32>,
    live_temporaries: Vec<u32>,
    depth: u32,
    /// The locals that hold a copy of state or of a scope's first global.
    cached_locals: Vec<(StorageLocation, Local)>,
    cached_scopes: Vec<(Scope, Local)>,
    /// While increments go to the node cache, the function that points that at the current stack.
    node_selector: Option<FunctionRef>,
}

impl CodeBuilder {
    pub fn new(param_count: usize, program_locals: Vec<(u32, ValType)>) -> CodeBuilder {
        let first_temporary = param_count as u32 + program_locals.iter().map(|&(count, _)| count).sum::<u32>();
        CodeBuilder { program_locals, first_temporary, ..CodeBuilder::default() }
    }

    pub fn finish(mut self) -> FunctionCode {
        if self.input_suffix.is_empty() {
            self.sink().end();
        }
        let added_runs = self.temporaries.chunk_by(|left, right| left == right).map(|run| (run.len() as u32, run[0]));
        let runs: Vec<_> = self.program_locals.iter().copied().chain(added_runs).collect();
        let mut locals = Vec::new();
        runs.len().encode(&mut locals);
        for (count, ty) in runs {
            count.encode(&mut locals);
            ty.encode(&mut locals);
        }
        let (bytes, symbols) = (trim_capacity(self.bytes), trim_capacity(self.symbols));
        FunctionCode { locals, bytes, input_suffix: self.input_suffix, symbols }
    }

    pub fn sink(&mut self) -> InstructionSink<'_> {
        InstructionSink::new(&mut self.bytes)
    }

    pub fn emit(&mut self, instruction: Instruction) {
        instruction.encode(&mut self.bytes);
    }

    pub fn reserve_bytes(&mut self, byte_count: usize) {
        self.bytes.reserve(byte_count);
    }

    /// Appends `input[range]`.
    #[inline]
    pub fn copy_range(&mut self, input: &[u8], range: Range<usize>) {
        // A copy of a fixed size needs no call, and no branch on the length.
        match input[range.start..].first_chunk::<32>().filter(|chunk| range.len() <= chunk.len()) {
            Some(chunk) => {
                let end = self.bytes.len() + range.len();
                self.bytes.extend_from_slice(chunk);
                self.bytes.truncate(end);
            }
            None => self.bytes.extend_from_slice(&input[range]),
        }
    }

    /// Adds 1 to the `i64` at `offset` from the address in `base_local`, in `memory`.
    pub fn increment_in_memory(&mut self, memory: u32, base_local: u32, offset: u32) {
        let memarg = wasm_encoder::MemArg { offset: offset.into(), align: 3, memory_index: memory };
        self.sink()
            .local_get(base_local)
            .local_get(base_local)
            .i64_load(memarg)
            .i64_const(1)
            .i64_add()
            .i64_store(memarg);
    }

    /// Ends the function with a range of the input, which has the final `end` and is never copied.
    pub fn set_input_suffix(&mut self, range: Range<usize>) {
        self.input_suffix = range;
    }

    /// The offset of the next instruction, not counting the declarations of locals.
    pub fn get_offset(&self) -> u32 {
        self.bytes.len() as u32
    }

    /// Replaces the last byte, an immediate of zero, by `width` bytes for a symbol's value.
    pub fn replace_immediate(&mut self, symbol: Symbol, width: usize) {
        self.bytes.pop();
        self.symbols.push((self.get_offset(), symbol));
        self.bytes.extend(std::iter::repeat_n(0x80, width - 1).chain([0]));
    }

    /// Writes an instruction whose last immediate is an index that is not known yet.
    pub fn emit_with_symbol(&mut self, instruction: Instruction, symbol: Symbol) {
        self.emit(instruction);
        self.replace_immediate(symbol, INDEX_BYTES);
    }

    pub fn push_symbol(&mut self, symbol: Symbol) {
        let width = if matches!(symbol, Symbol::Case(_) | Symbol::Message(_)) { INDEX_BYTES + 1 } else { 5 };
        self.push_i32(0);
        self.replace_immediate(symbol, width);
    }

    pub fn push_i32(&mut self, value: u32) {
        self.sink().i32_const(value as i32);
    }

    pub fn push_constant(&mut self, ty: ValType, bits: u64) {
        self.emit(create_constant(ty, bits));
    }

    pub fn drop_values(&mut self, count: usize) {
        (0..count).for_each(|_| self.emit(Instruction::Drop));
    }

    pub fn call(&mut self, function: impl Into<FunctionRef>) {
        self.call_or_tail_call(function, false);
    }

    pub fn call_or_tail_call(&mut self, function: impl Into<FunctionRef>, is_tail: bool) {
        let call = if is_tail { Instruction::ReturnCall } else { Instruction::Call };
        match function.into() {
            FunctionRef::Output(index) => self.emit(call(index.0)),
            function => self.emit_with_symbol(call(0), Symbol::Function(function)),
        }
    }

    pub fn call_indirect(&mut self, signature: Signature, table: u32) {
        self.sink().call_indirect(0, 0);
        self.bytes.pop();
        self.replace_immediate(Symbol::Type(Arc::new(signature)), INDEX_BYTES);
        table.encode(&mut self.bytes);
    }

    pub fn call_support(&mut self, name: &str) {
        self.call(SyntheticFunction::Linked(None, Library::find_support_export(name)));
    }

    /// Declares the program's locals nullable, so that it does not matter in which block they are set.
    pub fn relax_program_locals(&mut self) {
        self.program_locals.iter_mut().for_each(|(_, ty)| *ty = to_nullable(*ty));
    }

    pub fn count_locals(&self) -> u32 {
        self.first_temporary + self.temporaries.len() as u32
    }

    /// A local that nothing else uses until it is [released](CodeBuilder::release_locals). It may hold any value.
    pub fn allocate_local(&mut self, ty: ValType) -> Local {
        let declared_type = to_nullable(ty);
        let has_type = |&index: &u32| self.temporaries[(index - self.first_temporary) as usize] == declared_type;
        let reused = self.free_temporaries.iter().rposition(has_type).map(|found| self.free_temporaries.remove(found));
        let index = reused.unwrap_or_else(|| {
            self.temporaries.push(declared_type);
            self.count_locals() - 1
        });
        self.live_temporaries.push(index);
        Local { index, ty, is_relaxed: declared_type != ty }
    }

    pub fn mark_locals(&self) -> usize {
        self.live_temporaries.len()
    }

    /// The locals that were allocated since `mark`, with their declared types.
    pub fn list_live_locals(&self, mark: usize) -> Vec<Local> {
        let get_type = |index: u32| self.temporaries[(index - self.first_temporary) as usize];
        self.live_temporaries[mark..]
            .iter()
            .map(|&index| Local { index, ty: get_type(index), is_relaxed: false })
            .collect()
    }

    /// Frees the locals that were allocated since `mark`.
    pub fn release_locals(&mut self, mark: usize) {
        self.free_temporaries.extend(self.live_temporaries.drain(mark..).rev());
    }

    /// Reuses no local that is free now, since code that jumps here still has values in them.
    pub fn retire_free_locals(&mut self) {
        self.free_temporaries.clear();
    }

    pub fn get_local(&mut self, local: Local) {
        self.sink().local_get(local.index);
        if local.is_relaxed {
            self.sink().ref_as_non_null();
        }
    }

    pub fn get_locals(&mut self, locals: &[Local]) {
        locals.iter().for_each(|&local| self.get_local(local));
    }

    pub fn set_local(&mut self, local: Local) {
        self.sink().local_set(local.index);
    }

    pub fn set_locals(&mut self, locals: &[Local]) {
        locals.iter().rev().for_each(|&local| self.set_local(local));
    }

    /// Pops a value into a new local.
    pub fn spill_to_local(&mut self, ty: ValType) -> Local {
        let local = self.allocate_local(ty);
        self.set_local(local);
        local
    }

    pub fn spill_to_locals(&mut self, types: &[ValType]) -> Vec<Local> {
        let locals: Vec<_> = types.iter().map(|&ty| self.allocate_local(ty)).collect();
        self.set_locals(&locals);
        locals
    }

    pub fn copy_local(&mut self, local: Local) -> Local {
        self.get_local(local);
        self.spill_to_local(local.ty)
    }

    pub fn list_cached_locals(&self) -> &[(StorageLocation, Local)] {
        &self.cached_locals
    }

    /// Returns the previous ones.
    pub fn replace_cached_locals(&mut self, locals: Vec<(StorageLocation, Local)>) -> Vec<(StorageLocation, Local)> {
        std::mem::replace(&mut self.cached_locals, locals)
    }

    pub fn get_node_selector(&self) -> Option<&FunctionRef> {
        self.node_selector.as_ref()
    }

    /// Returns the previous one.
    pub fn replace_node_selector(&mut self, selector: Option<FunctionRef>) -> Option<FunctionRef> {
        std::mem::replace(&mut self.node_selector, selector)
    }

    /// Whether some state is cached, in locals or in the node cache, and must be reloaded after other code has run.
    pub fn has_cached_state(&self) -> bool {
        !self.cached_locals.is_empty() || self.node_selector.is_some()
    }

    pub fn list_cached_scopes(&self) -> &[(Scope, Local)] {
        &self.cached_scopes
    }

    /// Returns the previous ones.
    pub fn replace_cached_scopes(&mut self, scopes: Vec<(Scope, Local)>) -> Vec<(Scope, Local)> {
        std::mem::replace(&mut self.cached_scopes, scopes)
    }

    pub fn get_global(&mut self, global: GlobalIdx) {
        self.sink().global_get(global.0);
    }

    pub fn set_global(&mut self, global: GlobalIdx) {
        self.sink().global_set(global.0);
    }

    pub fn set_global_to(&mut self, global: GlobalIdx, value: u32) {
        self.push_i32(value);
        self.set_global(global);
    }

    /// Pops a value into a [scratch global](Symbol::Scratch).
    pub fn store_scratch(&mut self, ty: ValType, number: u32) {
        self.emit_with_symbol(Instruction::GlobalSet(0), Symbol::Scratch(to_nullable(ty), number));
    }

    pub fn load_scratch(&mut self, ty: ValType, number: u32) {
        self.emit_with_symbol(Instruction::GlobalGet(0), Symbol::Scratch(to_nullable(ty), number));
        if to_nullable(ty) != ty {
            self.sink().ref_as_non_null();
        }
    }

    pub fn get_innermost_label(&self) -> Label {
        Label(self.depth)
    }

    /// The immediate with which a branch here names `label`.
    pub fn get_label_depth(&self, label: Label) -> u32 {
        self.depth - label.0
    }

    /// Records a block whose opening instruction the caller has written.
    pub fn push_label(&mut self) -> Label {
        self.depth += 1;
        Label(self.depth)
    }

    /// Records that the caller closes the innermost block.
    pub fn pop_label(&mut self) {
        self.depth -= 1;
    }

    pub fn open_with(
        &mut self,
        opener: fn(BlockType) -> Instruction<'static>,
        params: &[ValType],
        results: &[ValType],
    ) -> Label {
        match (params, results) {
            ([], []) => self.emit(opener(BlockType::Empty)),
            ([], [result]) => self.emit(opener(BlockType::Result(*result))),
            _ => {
                let ty = Symbol::Type(Arc::new(Signature::new(params, results)));
                self.emit_with_symbol(opener(BlockType::FunctionType(0)), ty)
            }
        }
        self.push_label()
    }

    pub fn open_block(&mut self, results: &[ValType]) -> Label {
        self.open_with(Instruction::Block, &[], results)
    }

    pub fn open_loop(&mut self) -> Label {
        self.open_with(Instruction::Loop, &[], &[])
    }

    pub fn open_if(&mut self, results: &[ValType]) -> Label {
        if results.is_empty() {
            self.sink().if_(BlockType::Empty);
            return self.push_label();
        }
        self.open_with(Instruction::If, &[], results)
    }

    /// Opens an `if` that tests whether the `i32` on the stack is `value`.
    pub fn open_if_equal(&mut self, value: u32, results: &[ValType]) -> Label {
        self.sink().i32_const(value as i32).i32_eq();
        self.open_if(results)
    }

    pub fn close_block(&mut self) {
        self.sink().end();
        self.pop_label();
    }

    pub fn br(&mut self, label: Label) {
        let depth = self.get_label_depth(label);
        self.sink().br(depth);
    }

    pub fn br_if(&mut self, label: Label) {
        self.emit(Instruction::BrIf(self.get_label_depth(label)));
    }

    /// The last label is the default.
    pub fn br_table(&mut self, labels: &[Label]) {
        let depths: Vec<_> = labels.iter().map(|&label| self.get_label_depth(label)).collect();
        let (default, listed) = depths.split_last().expect("a `br_table` has a default");
        self.sink().br_table(listed.iter().copied(), *default);
    }

    /// Opens a block for each of `case_count` cases, and jumps to the end of the one that `push_selector` selects.
    /// Each case is then a [`CodeBuilder::close_block`], and code that does not fall through.
    pub fn open_switch(&mut self, case_count: usize, push_selector: impl FnOnce(&mut CodeBuilder)) {
        let mut labels: Vec<_> = (0..case_count).map(|_| self.open_block(&[])).collect();
        labels.reverse();
        if case_count > 1 {
            push_selector(self);
            self.br_table(&labels);
        }
    }
}

/// Moves `items` to an allocation of their size. `shrink_to_fit` lets the allocator keep up to twice as much.
pub(super) fn trim_capacity<T>(mut items: Vec<T>) -> Vec<T> {
    let mut trimmed = Vec::with_capacity(items.len());
    trimmed.append(&mut items);
    trimmed
}

/// A number with these bits, or the default of any other type.
pub fn create_constant(ty: ValType, bits: u64) -> Instruction<'static> {
    match ty {
        ValType::I32 => Instruction::I32Const(bits as i32),
        ValType::I64 => Instruction::I64Const(bits as i64),
        ValType::F32 => Instruction::F32Const(wasm_encoder::Ieee32::new(bits as u32)),
        ValType::F64 => Instruction::F64Const(wasm_encoder::Ieee64::new(bits)),
        ValType::V128 => Instruction::V128Const(0),
        ValType::Ref(reference) => Instruction::RefNull(reference.heap_type),
    }
}
