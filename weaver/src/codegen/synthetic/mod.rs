//! The functions that all objects share. The linker asks for each one after something has referred to it.

pub mod companion;
mod descriptors;
pub mod exports;
pub(super) mod state_file;
pub mod trap_recovery;

pub use descriptors::define_descriptor_wrapper;

use super::builder::arithmetic::{convert_bits, push_zero_extended};
use super::builder::dispatch::{Switch, emit_dispatch, emit_switch};
use super::builder::{
    DispatchTable, DispatchTables, FunctionObject, LookupTable, ObjectBuilder, SharedAdvice, SyntheticFunction,
};
use super::context::Context;
use super::emitter::{Core, Emitter, Environment, JoinPoint, ProceedTarget};
use super::storage::memory::{Address, emit_load};
use super::storage::{calls, lookup, pending_call, program_memory, startup};
use crate::aspect::Kind;
use crate::ir::{Access, Expr, Type};
use crate::plan::{FunctionPlan, LiftedValue, Shadow};
use crate::program::{FuncIdx, OutputFuncIdx, Signature, Target};
use std::collections::BTreeMap;
use std::sync::Arc;
use wasm_encoder::Instruction;
use wasm_encoder::ValType::{I32, I64};

/// The object is empty if `function` is one that needs more than `tables` to be generated.
pub fn generate_synthetic(cx: &Context, tables: &DispatchTables, function: &SyntheticFunction) -> FunctionObject {
    let plan = FunctionPlan::new(FuncIdx::INSTANCE);
    let mut emitter = Emitter { dispatch_tables: Some(tables), ..Emitter::new(cx, &plan, None) };
    let out = &mut emitter.out;
    match function {
        SyntheticFunction::Command(start) => define_command(&mut emitter, *start),
        SyntheticFunction::Declared(id) => {
            let declared = &cx.aspects.functions[*id];
            define_declared(&mut emitter, function, &declared.get_signature().unwrap_or_default(), &declared.body)
        }
        SyntheticFunction::StandIn(import) => {
            define_declared(&mut emitter, function, cx.program.signature_of(*import), &cx.aspects.supplied[import].1)
        }
        SyntheticFunction::Around(shared) => define_shared_advice(&mut emitter, shared),
        SyntheticFunction::ImportStub(import) => define_import_stub(out, *import),
        SyntheticFunction::Dispatch(table @ DispatchTable::Interceptors(results)) => {
            out.define_function(function.clone(), "dispatch", &Signature::new(&[I32; 2], results), |out, params| {
                emit_dispatch(out, (tables, table), params[0], &params[1..], results)
            })
        }
        SyntheticFunction::ResolveCallee => define_resolve_callee(out, tables),
        SyntheticFunction::Reinvoke(called_type) => define_reinvoke(out, *called_type),
        SyntheticFunction::BufferedClock => startup::define_buffered_clock(out),
        SyntheticFunction::RunLater => define_run_later(out, tables),
        SyntheticFunction::Lookup(table) => lookup::define_search(out, table),
        SyntheticFunction::ProgramMemory(name, signature) => define_program_memory(out, function, name, signature),
        SyntheticFunction::OutOfMemory => {
            out.define_function(function.clone(), "out_of_memory", &Signature::default(), |out, _| {
                out.emit_trap("the state of the aspects cannot grow any more".into())
            })
        }
        SyntheticFunction::SavePath => state_file::define_save_path(out),
        SyntheticFunction::Entry(callee) => {
            let (index, signature) = (cx.functions.output(*callee), cx.program.signature_of(*callee));
            trap_recovery::define_entry(&mut emitter, function, index, signature)
        }
        SyntheticFunction::AddedEntry(callee, signature) => {
            trap_recovery::define_entry(&mut emitter, function, *callee, signature)
        }
        SyntheticFunction::HostCall(import, signature) => {
            trap_recovery::define_host_call(&mut emitter, function, *import, signature)
        }
        SyntheticFunction::BeforeTrap => trap_recovery::define_before_trap(out),
        SyntheticFunction::BeforeThrow => trap_recovery::define_before_throw(out),
        SyntheticFunction::Trapped => trap_recovery::define_trapped(out),
        SyntheticFunction::Scope => trap_recovery::define_scope(out),
        SyntheticFunction::SetScope => trap_recovery::define_set_scope(out),
        SyntheticFunction::Unwound => exports::define_unwound(out),
        _ => {}
    }
    emitter.out.finish()
}

fn define_command(emitter: &mut Emitter, start: FuncIdx) {
    let signature = emitter.cx.program.signature_of(start);
    emitter.define_function(SyntheticFunction::Command(start), "_start", signature, |emitter, _| {
        state_file::remove_stale_state(&mut emitter.out);
        let point = JoinPoint::with_params(Shadow::of_instance(Kind::Exit), Core::Call(start), signature.clone());
        let call_exit = |emitter: &mut Emitter| emitter.out.code.call(SyntheticFunction::Exit);
        let catches = emitter.may_throw(&point, &[]);
        emitter.emit_enclosed(
            &signature.results,
            None,
            catches,
            |emitter| emitter.emit_join_point(&point, false),
            call_exit,
        );
        call_exit(emitter);
    });
}

/// Defines a function whose code is advice, and whose parameters are that advice's operands.
fn define_declared(emitter: &mut Emitter, function: &SyntheticFunction, signature: &Signature, body: &Expr) {
    emitter.define_function(function.clone(), "function", signature, |emitter, _| {
        let point =
            JoinPoint::with_params(Shadow::of_instance(Kind::Start), Core::Nothing, Arc::new(signature.clone()));
        emitter.emit_advice_body(&mut Environment::new(&point, &[]), body);
    });
}

/// Takes the shadow's ID, the operands, and the lifted values.
fn define_shared_advice(emitter: &mut Emitter, shared: &Arc<SharedAdvice>) {
    let lifted = emitter.cx.aspects.list_lifted_values(&shared.template);
    let params = [I32].into_iter().chain(shared.signature.params.iter().copied());
    let params = params.chain(lifted.iter().map(LiftedValue::get_type)).collect();
    let signature = Signature { params, results: shared.signature.results.clone() };
    emitter.define_function(SyntheticFunction::Around(shared.clone()), "around", &signature, |emitter, params| {
        let (operands, lifted_params) = params[1..].split_at(shared.signature.params.len());
        let point =
            JoinPoint::new(Shadow::of_advice_call(FuncIdx::NONE), Core::Nothing, Arc::new(shared.signature.clone()));
        let point = JoinPoint { operands: operands.into(), ..point };
        let mut env = Environment::with_proceed(&point, ProceedTarget::Shared(shared.clone(), params[0]));
        env.lifted_values = lifted.into_iter().zip(lifted_params.iter().copied()).collect();
        emitter.emit_advice_body(&mut env, &shared.template);
    });
}

fn define_import_stub(out: &mut ObjectBuilder, import: FuncIdx) {
    let program = out.cx.program;
    out.define_function(
        SyntheticFunction::ImportStub(import),
        "import",
        program.signature_of(import),
        |out, params| {
            pending_call::emit_prologue(out, import);
            out.code.get_locals(params);
            calls::emit_call(out, Target::Direct(import), program.has_tail_calls);
        },
    );
}

/// Takes the target, clears the pending call and runs its resolver. Returns the ID of an interceptor, or zero.
fn define_resolve_callee(out: &mut ObjectBuilder, tables: &DispatchTables) {
    out.define_function(
        SyntheticFunction::ResolveCallee,
        "resolve_callee",
        &Signature::new(&[I32], &[I32]),
        |out, params| {
            let call_id = pending_call::get_globals(out).call_id;
            out.code.get_global(call_id);
            out.code.set_global_to(call_id, 0);
            let resolver = out.code.spill_to_local(I32);
            emit_dispatch(out, (tables, &DispatchTable::Deferred), resolver, params, &[I32]);
        },
    );
}

/// Calls the intercepted function that its last parameter names.
fn define_reinvoke(out: &mut ObjectBuilder, called_type: u32) {
    let (callees, program) = (&out.cx.analyses.callees, out.cx.program);
    let (called, is_tail) = (program.signature(called_type), program.has_tail_calls);
    let signature = Signature::new(&[&called.params[..], &[I32]].concat(), &called.results);
    out.define_function(SyntheticFunction::Reinvoke(called_type), "reinvoke", &signature, |out, params| {
        let (&callee, arguments) = params.split_last().expect("it takes the callee");
        lookup::push_lookup(out, LookupTable::Rank, callee);
        let (ids, selector) = (callees.find_ranks(program, called_type), out.code.spill_to_local(I32));
        emit_switch(
            out,
            Switch { ids, selector, arguments, results: &called.results, is_tail },
            &|out, rank, arguments| {
                out.code.get_locals(arguments);
                calls::emit_call(out, Target::Direct(callees.list_ranked(program)[rank as usize].1), is_tail);
            },
        );
    });
}

fn define_run_later(out: &mut ObjectBuilder, tables: &DispatchTables) {
    out.define_function(SyntheticFunction::RunLater, "run_later", &Signature::default(), |out, _| {
        out.require_memory();
        let next_record = out.code.open_loop();
        out.code.call_support("queue_pop");
        let record = out.code.spill_to_local(I32);
        out.code.get_local(record);
        out.code.open_if(&[]);
        out.code.get_local(record);
        emit_load(out, I32, Address::Offset(0));
        let case_id = out.code.spill_to_local(I32);
        emit_dispatch(out, (tables, &DispatchTable::Queued), case_id, &[record], &[]);
        out.code.br(next_record);
        out.code.close_block();
        out.code.close_block();
    });
}

/// `program.size`, `program.load_u8`, `program.store_u64` and the like.
fn define_program_memory(out: &mut ObjectBuilder, function: &SyntheticFunction, name: &str, signature: &Signature) {
    out.define_function(function.clone(), "program", signature, |out, params| {
        let Some((_, bits)) = name.split_once("_u") else {
            program_memory::push_size(out);
            if signature.results[0] == I32 {
                let size = out.code.spill_to_local(I64).index;
                out.code.sink().local_get(size).i64_const(u32::MAX.into());
                out.code.sink().local_get(size).i64_const(u32::MAX.into()).i64_lt_u().select();
            }
            return convert_bits(&mut out.code, I64, signature.results[0]);
        };
        let access = Access { bytes: bits.parse::<u8>().expect("the library's imports were checked") / 8 };
        push_zero_extended(&mut out.code, params[0]);
        program_memory::convert_address(out);
        out.code.get_locals(&params[1..]);
        program_memory::emit_access(
            out,
            access,
            if access.bytes == 8 { &Type::U64 } else { &Type::U32 },
            params.len() == 2,
        );
    });
}

/// A library's `call_indirect` of the type `callee`, as a switch over the functions in `slots`.
pub fn define_linked_indirect(
    out: &mut ObjectBuilder,
    function: SyntheticFunction,
    callee: &Signature,
    slots: &BTreeMap<u32, OutputFuncIdx>,
) {
    let signature = Signature::new(&[&callee.params[..], &[I32]].concat(), &callee.results);
    out.define_function(function, "call_indirect", &signature, |out, params| {
        let (&selector, arguments) = params.split_last().expect("the slot is a parameter");
        // One case past the last slot takes all that are out of range.
        let ids = slots.keys().next().map_or(0, |&first| first)..slots.keys().next_back().map_or(0, |last| last + 2);
        let switch = Switch { ids, selector, arguments, results: &callee.results, is_tail: false };
        emit_switch(out, switch, &|out, slot, arguments| match slots.get(&slot) {
            Some(&function) => {
                out.code.get_locals(arguments);
                out.code.call(function);
            }
            None => out.code.emit(Instruction::Unreachable),
        });
    });
}
