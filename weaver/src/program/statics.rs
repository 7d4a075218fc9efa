//! Finds the accesses of one function to static variables: globals, and memory at constant addresses.
//!
//! Constants are propagated through operands, and through locals up to the next label. An access
//! through any other pointer is not found.

use super::{Body, FuncIdx, InstrIdx, Opcode, Target};
use rustc_hash::FxHashMap;
use wasmparser::Operator;

/// Linkers place no data below this address, so a smaller constant is a field offset or a size.
const MIN_DATA_ADDRESS: u64 = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum StaticVariable {
    Global(u32),
    /// For an array with a computed index, the address of its first element.
    Address(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AccessMode {
    Read,
    Write,
    /// An atomic read-modify-write.
    Update,
    /// The address is the first argument of a call to this function.
    Argument(FuncIdx),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StaticAccess {
    /// The instruction's offset in the input file.
    pub offset: u32,
    pub variable: StaticVariable,
    pub mode: AccessMode,
}

/// An operand as `constant`, plus an unknown term unless `is_exact`.
#[derive(Clone, Copy, Default)]
struct Operand {
    constant: u64,
    is_exact: bool,
}

impl Operand {
    fn add(self, other: Operand) -> Operand {
        Operand { constant: self.constant.wrapping_add(other.constant), is_exact: self.is_exact && other.is_exact }
    }
}

impl Body<'_> {
    /// The value that the instruction pushes, sign-extended, if it is an integer constant.
    pub fn get_constant(&self, instr_index: InstrIdx) -> Option<u64> {
        if !matches!(self.instrs[instr_index].opcode, Opcode::I32Const | Opcode::I64Const) {
            return None;
        }
        match self.read_operator(instr_index) {
            Operator::I32Const { value } => Some(value as u64),
            Operator::I64Const { value } => Some(value as u64),
            _ => None,
        }
    }

    /// The accesses of live instructions, in order.
    pub fn find_static_accesses(&self) -> Vec<StaticAccess> {
        let mut accesses = Vec::new();
        let mut stack: Vec<Operand> = Vec::new();
        let mut locals: FxHashMap<u32, Operand> = FxHashMap::default();
        // For each open block: the stack height below it, and its result count.
        let mut blocks: Vec<(usize, usize)> = Vec::new();
        for (instr_index, instr) in self.instrs.iter_enumerated() {
            let opcode = instr.opcode;
            if opcode.opens_block() {
                let (params, results) = self.read_block_type(instr_index);
                let operand_count = if instr.is_dead { 0 } else { params.len() + usize::from(opcode == Opcode::If) };
                stack.truncate(stack.len().saturating_sub(operand_count));
                blocks.push((stack.len(), results.len()));
                if opcode == Opcode::Loop {
                    locals.clear();
                }
                continue;
            }
            let (height, result_count) = blocks.last().copied().unwrap_or_default();
            if opcode.is_delimiter() {
                stack.truncate(height);
                locals.clear();
                if matches!(opcode, Opcode::End | Opcode::Delegate) {
                    blocks.pop();
                    stack.resize(height + result_count, Operand::default());
                }
                continue;
            }
            if instr.is_dead {
                continue;
            }
            // Block parameters and caught values are not on `stack`, so missing operands are unknown.
            let signature = self.get_signature(instr_index);
            let mut operands = [Operand::default(); 2];
            for operand_index in (0..signature.params.len()).rev() {
                let operand = if stack.len() > height { stack.pop() } else { None };
                if let Some(slot) = operands.get_mut(operand_index) {
                    *slot = operand.unwrap_or_default();
                }
            }
            accesses.extend(self.classify_access(instr_index, operands[0]));
            let result = match opcode {
                Opcode::I32Add | Opcode::I64Add => operands[0].add(operands[1]),
                Opcode::LocalGet => locals.get(&instr.index).copied().unwrap_or_default(),
                Opcode::LocalSet | Opcode::LocalTee => {
                    locals.insert(instr.index, operands[0]);
                    operands[0]
                }
                _ => self
                    .get_constant(instr_index)
                    .map_or(Operand::default(), |constant| Operand { constant, is_exact: true }),
            };
            stack.extend(std::iter::repeat_n(result, signature.results.len()));
        }
        accesses
    }

    fn classify_access(&self, instr_index: InstrIdx, first_operand: Operand) -> Option<StaticAccess> {
        let instr = self.instrs[instr_index];
        let is_data_address = |address: u64| (MIN_DATA_ADDRESS..1 << 63).contains(&address);
        let (variable, mode) = match instr.opcode {
            Opcode::GlobalGet => (StaticVariable::Global(instr.index), AccessMode::Read),
            Opcode::GlobalSet => (StaticVariable::Global(instr.index), AccessMode::Write),
            opcode if opcode.is_call() => match self.get_encoded_target(instr_index) {
                Target::Direct(callee) if first_operand.is_exact && is_data_address(first_operand.constant) => {
                    (StaticVariable::Address(first_operand.constant), AccessMode::Argument(callee))
                }
                _ => return None,
            },
            opcode => {
                let address = first_operand.constant.wrapping_add(self.read_memarg(instr_index)?.offset);
                if !first_operand.is_exact && !is_data_address(address) {
                    return None;
                }
                let mode = match (opcode.reads_memory(), opcode.writes_memory()) {
                    (true, true) => AccessMode::Update,
                    (false, true) => AccessMode::Write,
                    _ => AccessMode::Read,
                };
                (StaticVariable::Address(address), mode)
            }
        };
        Some(StaticAccess { offset: instr.offset, variable, mode })
    }
}
