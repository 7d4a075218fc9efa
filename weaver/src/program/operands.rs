//! The operand and result types of an instruction.
//!
//! The types of calls and of the most frequent instructions come from the module's index. For any other instruction,
//! the validator runs over the body again, at most once for each body.

use super::validation::Resources;
use super::{Body, InstrIdx, Opcode, Program, Signature, Target};
use index_vec::IndexVec;
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use std::sync::Arc;
use wasm_encoder::{HeapType, RefType, ValType};
use wasmparser::{FuncToValidate, FuncValidator};

/// `spans` holds `(start, operand_count, result_count)` for each instruction, as a slice of `pool`.
pub(super) struct OperandTypes {
    spans: IndexVec<InstrIdx, (u32, u16, u16)>,
    pool: Vec<wasmparser::ValType>,
}

thread_local! {
    /// A memory instruction's types depend only on its opcode and on the width of an address.
    static ACCESS_SIGNATURES: RefCell<FxHashMap<(Opcode, bool), Arc<Signature>>> = RefCell::default();
}

impl Body<'_> {
    /// The operands of the live instruction `instr_index`, deepest first, and its results.
    /// For `if` and `br_if` the only operand is the condition; no control instruction has results.
    pub fn get_signature(&self, instr_index: InstrIdx) -> Arc<Signature> {
        let (program, instr) = (self.program, self[instr_index]);
        let create_signature = |params: &[ValType], results: &[ValType]| Arc::new(Signature::new(params, results));
        match instr.opcode {
            Opcode::If | Opcode::BrIf => create_signature(&[ValType::I32], &[]),
            Opcode::GlobalGet => create_signature(&[], &[program.global(instr.index).0]),
            Opcode::GlobalSet => create_signature(&[program.global(instr.index).0], &[]),
            opcode if opcode.is_call() => program.call_signature(self.get_encoded_target(instr_index)),
            opcode if opcode.has_memarg() => ACCESS_SIGNATURES.with_borrow_mut(|cache| {
                let key = (opcode, program.memory(instr.index).memory64);
                cache.entry(key).or_insert_with(|| self.infer_signature(instr_index)).clone()
            }),
            _ => self.infer_signature(instr_index),
        }
    }

    fn infer_signature(&self, instr_index: InstrIdx) -> Arc<Signature> {
        let types = self.operand_types.get_or_init(|| self.infer_operand_types());
        let (start, operand_count, result_count) = types.spans[instr_index];
        let mut pooled_types = types.pool[start as usize..].iter().map(|&ty| self.program.val_type(ty));
        let params = pooled_types.by_ref().take(operand_count.into()).collect();
        Arc::new(Signature { params, results: pooled_types.take(result_count.into()).collect() })
    }

    fn infer_operand_types(&self) -> OperandTypes {
        let program = self.program;
        let resources = program.resources.as_ref().expect("a module with a body has resources");
        let (index, ty) = (self.function.0, program.type_of(self.function));
        let function = FuncToValidate { resources, index, ty, features: super::FEATURES };
        let mut validator = function.into_validator(Default::default());
        let mut reader = program.reader(program.body(self.function));
        validator.read_locals(&mut reader).expect(super::VALIDATED);
        let mut types = OperandTypes { spans: IndexVec::with_capacity(self.instrs.len()), pool: Vec::new() };
        for (instr_index, instr) in self.instrs.iter_enumerated() {
            let (operator, offset) = (self.read_operator(instr_index), instr.offset as usize);
            let (mut operand_count, mut result_count) = (0, 0);
            if !instr.is_dead && !instr.opcode.is_delimiter() {
                (operand_count, result_count) =
                    operator.operator_arity(&validator.visitor(offset)).expect(super::VALIDATED);
            }
            if instr.opcode.is_control() || instr.opcode.is_call() {
                result_count = 0;
            }
            types.spans.push((types.pool.len() as u32, operand_count as u16, result_count as u16));
            types.pool.extend(list_top_operands(&validator, operand_count));
            validator.op(offset, &operator).expect(super::VALIDATED);
            types.pool.extend(list_top_operands(&validator, result_count));
        }
        types
    }
}

/// The types of the top `count` operands, deepest first.
fn list_top_operands(validator: &FuncValidator<&Resources>, count: u32) -> impl Iterator<Item = wasmparser::ValType> {
    let get_type = |depth| validator.get_operand_type(depth).flatten().expect("live code has known types");
    (0..count as usize).rev().map(get_type)
}

impl Program<'_> {
    /// The operands and results of a call: the arguments, then the slot or reference if indirect.
    pub fn call_signature(&self, target: Target) -> Arc<Signature> {
        let (ty, selector) = match target {
            Target::Direct(function) => return self.signature(self.type_of(function)).clone(),
            Target::Table { table, ty } if self.types().table_at(table).table64 => (ty, ValType::I64),
            Target::Table { ty, .. } => (ty, ValType::I32),
            Target::Reference { ty } => {
                (ty, ValType::Ref(RefType { nullable: true, heap_type: HeapType::Concrete(ty) }))
            }
        };
        let mut signature = Signature::clone(self.signature(ty));
        signature.params.push(selector);
        Arc::new(signature)
    }
}
