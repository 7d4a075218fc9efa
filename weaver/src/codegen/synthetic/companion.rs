//! The functions that connect a woven module and its companions.
//!
//! A companion is instantiated first, so it cannot import from the woven module. Each import of its library calls through a
//! table instead, which the woven module's start function fills:
//!
//! ```text
//! woven start   bind(0, ref.func $program.load_u64);  ..;  call $start
//! companion     load_u64(address) { call_indirect $callbacks (address, 0) }
//! ```

use crate::codegen::builder::{ObjectBuilder, SyntheticFunction};
use crate::codegen::storage::memory::create_access;
use crate::codegen::storage::node_cache::FIRST_TOTAL_SLOT;
use crate::layout::{CompanionFunction, StateLayout};
use crate::program::{FuncIdx, Library, OutputFuncIdx, Signature};
use format::manifest::Storage;
use wasm_encoder::{Function, Instruction, InstructionSink, MemArg, ValType};

/// One call of a companion's `bind`.
pub struct CallbackBinding {
    pub bind: OutputFuncIdx,
    /// The library's import, which is also the slot in the table of callbacks.
    pub import: FuncIdx,
    pub callback: OutputFuncIdx,
}

/// Defines the start function, which makes `bindings` and then calls `inner_start`.
pub fn define_binding_start(out: &mut ObjectBuilder, bindings: &[CallbackBinding], inner_start: Option<OutputFuncIdx>) {
    out.define_function(SyntheticFunction::BindCallbacks, "bind_callbacks", &Signature::default(), |out, _| {
        for binding in bindings {
            out.code.sink().i32_const(binding.import.0 as i32).ref_func(binding.callback.0).call(binding.bind.0);
        }
        inner_start.into_iter().for_each(|start| out.code.call(start));
    });
}

/// Defines the callback for the support code's `import`: its arguments, followed by `instruction`.
/// A host function is not bound directly, because a WASI host finds the program's memory through the calling instance.
pub fn define_callback(out: &mut ObjectBuilder, import: FuncIdx, instruction: Instruction) {
    let signature = Library::get_support().program.signature_of(import);
    out.define_function(SyntheticFunction::Callback(import), "callback", signature, |out, params| {
        out.code.get_locals(params);
        out.code.emit(instruction);
    });
}

/// The body that replaces `import` of `library` in its companion.
pub fn create_trampoline(library: &Library, import: FuncIdx) -> Function {
    let (program, mut body) = (&library.program, Function::new([]));
    let mut sink = body.instructions();
    (0..program.signature_of(import).params.len() as u32).for_each(|param| _ = sink.local_get(param));
    sink.i32_const(import.0 as i32).call_indirect(program.types().table_count(), program.type_of(import)).end();
    body
}

pub fn create_trapping_body() -> Function {
    let mut body = Function::new([]);
    body.instructions().unreachable().end();
    body
}

/// The body of `function` in the companion of `library`. `None` if `function` is one of the library's own.
pub fn create_companion_body(layout: &StateLayout, library: &Library, function: CompanionFunction) -> Option<Function> {
    let mut body = Function::new([(1, ValType::I32)]);
    let (table, sum_count) = (library.program.types().table_count(), layout.node_sums.len() as u32);
    match function {
        CompanionFunction::Library(_) => return None,
        CompanionFunction::Bind => {
            // A slot that is bound already means that two woven instances share this one, and would mix their state.
            let mut sink = body.instructions();
            sink.local_get(0).table_get(table).ref_is_null().i32_eqz().if_(wasm_encoder::BlockType::Empty);
            sink.unreachable().end().local_get(0).local_get(1).table_set(table);
        }
        CompanionFunction::Load(ty) => {
            body.instructions().local_get(0).local_get(1).i32_add();
            body.instruction(&create_access(ty, false, 0, 0));
        }
        CompanionFunction::Store(ty) => {
            body.instructions().local_get(0).local_get(2).i32_add().local_get(1);
            body.instruction(&create_access(ty, true, 0, 0));
        }
        CompanionFunction::MemorySize => _ = body.instructions().memory_size(0),
        CompanionFunction::SelectNode => emit_node_selection(&mut body.instructions(), layout, 1, 2, 2 + sum_count),
        CompanionFunction::EnterNode => {
            // The lookup may trap, so it precedes every change to the cache.
            let mut sink = body.instructions();
            sink.i32_const(layout.root as i32).i32_const(layout.node_bytes as i32).local_get(1).local_get(2);
            sink.call(Library::find_support_export("stack_enter").0).local_set(1);
            emit_node_selection(&mut sink, layout, 1, 3, 3 + sum_count);
            sink.local_get(1);
        }
    }
    body.instructions().end();
    Some(body)
}

/// Local 0 has the address of a node cache, and the other parameters are indices of locals:
///
/// ```text
/// old_node = cache.node;  old_node.sum += total - cache.total;  cache.total = total;  cache.node = new_node
/// ```
fn emit_node_selection(
    sink: &mut InstructionSink,
    layout: &StateLayout,
    new_node: u32,
    first_total: u32,
    old_node: u32,
) {
    let create_memarg = |offset: u32| MemArg { offset: offset.into(), align: 2, memory_index: 0 };
    sink.local_get(0).i32_load(create_memarg(0)).local_set(old_node);
    for (index, &state) in (0..).zip(&layout.node_sums) {
        let Storage::Node { offset } = layout.storage[state] else { unreachable!("a cached sum is per stack") };
        let (sum, cached_total) = (create_memarg(layout.root + offset), create_memarg(8 * (FIRST_TOTAL_SLOT + index)));
        sink.local_get(old_node).local_get(old_node).i64_load(sum).local_get(first_total + index).i64_add();
        sink.local_get(0).i64_load(cached_total).i64_sub().i64_store(sum);
        sink.local_get(0).local_get(first_total + index).i64_store(cached_total);
    }
    sink.local_get(0).local_get(new_node).i32_store(create_memarg(0));
}
