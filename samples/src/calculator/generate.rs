//! The `generate` backend: postfix is already WebAssembly's order, so each token is an instruction.
//!
//! ```text
//! 4 $0 +     i32.const 4   i32.const 0  i32.load   i32.add
//! ```

use super::MAX_VARIABLES;
use crate::tokens::{Operator, Token};
use wasm_encoder::ValType::I32;
use wasm_encoder::{BlockType, CodeSection, ExportKind, ExportSection, Function, FunctionSection};
use wasm_encoder::{MemArg, MemorySection, MemoryType, Module, TypeSection};

const DIVISOR: u32 = 1;
const EVALUATE_INDEX: u32 = 1;

/// Builds `sum_evaluations(count, evaluation_count)`, which calls `evaluate` with each `$0` below `evaluation_count`.
fn build_evaluation_loop() -> Function {
    let [count, evaluation_count, value, sum] = [0, 1, 2, 3];
    let mut function = Function::new([(2, I32)]);
    let mut code = function.instructions();
    code.local_get(evaluation_count).if_(BlockType::Empty).loop_(BlockType::Empty);
    code.i32_const(0).local_get(value).i32_store(MemArg { offset: 0, align: 2, memory_index: 0 });
    code.local_get(count).call(EVALUATE_INDEX).local_get(sum).i32_add().local_set(sum);
    code.local_get(value).i32_const(1).i32_add().local_tee(value).local_get(evaluation_count).i32_ne().br_if(0);
    code.end().end().local_get(sum).end();
    function
}

pub fn build_module(tokens: &[Token]) -> Vec<u8> {
    let (mut address, mut evaluate) = (Function::new([]), Function::new([(1, I32)]));
    address.instructions().i32_const(0).end();
    let mut code = evaluate.instructions();
    for token in tokens {
        match *token {
            Token::Number(number) => code.i32_const(number),
            Token::Variable(index) => code.i32_const(0).i32_load(MemArg {
                offset: 4 * (u64::from(index) % MAX_VARIABLES as u64),
                align: 2,
                memory_index: 0,
            }),
            Token::Operator(Operator::Add) => code.i32_add(),
            Token::Operator(Operator::Subtract) => code.i32_sub(),
            Token::Operator(Operator::Multiply) => code.i32_mul(),
            // `i32::MIN / -1` must wrap, but `i32.div_s` would trap.
            Token::Operator(Operator::Divide) => {
                code.local_tee(DIVISOR).i32_const(-1).i32_eq().if_(BlockType::FunctionType(1));
                code.i32_const(-1).i32_mul().else_().local_get(DIVISOR).i32_div_s().end()
            }
        };
    }
    code.end();

    let (mut types, mut memories, mut exports) = (TypeSection::new(), MemorySection::new(), ExportSection::new());
    types.ty().function([], [I32]);
    types.ty().function([I32], [I32]);
    types.ty().function([I32, I32], [I32]);
    memories.memory(MemoryType { minimum: 1, maximum: None, memory64: false, shared: false, page_size_log2: None });
    exports.export("memory", ExportKind::Memory, 0);
    exports.export("variables_address", ExportKind::Func, 0).export("evaluate", ExportKind::Func, EVALUATE_INDEX);
    exports.export("sum_evaluations", ExportKind::Func, 2);
    let mut module = Module::new();
    module
        .section(&types)
        .section(FunctionSection::new().function(0).function(1).function(2))
        .section(&memories)
        .section(&exports);
    module.section(CodeSection::new().function(&address).function(&evaluate).function(&build_evaluation_loop()));
    module.finish()
}
