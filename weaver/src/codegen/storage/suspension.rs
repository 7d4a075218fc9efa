//! What woven code keeps while Asyncify has unwound its join point.
//!
//! The values go into a private map, not into the task's buffer, whose size the program chose. The key has the top of that
//! buffer, which differs between tasks and between frames, and is the same on rewinding as it was on unwinding.
//!
//! ```text
//! if state == REWINDING { values = saved[buffer top, shadow, owner] }
//! ..join point..
//! if state == UNWINDING { saved[buffer top, shadow, owner] = values }
//! ```

use super::memory::{Address, emit_load, emit_store};
use super::scopes::{self, SavedGlobals};
use crate::aspect::Kind;
use crate::codegen::builder::arithmetic::convert_bits;
use crate::codegen::builder::{Local, ObjectBuilder, Symbol};
use crate::diagnostics::ModuleErrorKind;
use crate::ir::ClauseId;
use crate::plan::{AdviceId, ResumptionObstacle, Shadow};
use crate::program::FuncIdx;
use crate::toolchain::asyncify::{Runtime, State};
use wasm_encoder::ValType::{self, I32, I64};
use wasm_encoder::{Instruction, MemArg};

const NOT_SUSPENDED: &str = "Asyncify rewound a stack that this instance did not unwind into the same buffer, so the \
                             values that advice saved are missing";

const SUSPENDED_IN_ADVICE: &str =
    "advice called a function that Asyncify suspended; advice can suspend only in `proceed`";

/// What saves values at a shadow.
#[derive(Clone, Copy)]
pub enum Owner {
    Operands,
    Advice(AdviceId),
    Clause(ClauseId),
    ClauseFrame(ClauseId),
}

impl Owner {
    /// The last word of the key of the value at `word_index`.
    fn encode_key(self, word_index: u32) -> u64 {
        let (tag, id) = match self {
            Owner::Operands => (0, 0),
            Owner::Advice(advice) => (1, advice.0),
            Owner::Clause(clause) => (2, clause.0),
            Owner::ClauseFrame(clause) => (3, clause.0),
        };
        u64::from(id << 2 | tag) << 32 | u64::from(word_index)
    }
}

fn get_runtime(out: &ObjectBuilder) -> Runtime {
    out.cx.aspects.asyncify.as_ref().expect("only Asyncify suspends a join point").runtime
}

pub fn push_state_test(out: &mut ObjectBuilder, state: State) {
    let state_global = get_runtime(out).state_global;
    out.code.sink().global_get(state_global).i32_const(state as i32).i32_eq();
}

pub fn emit_in_state(out: &mut ObjectBuilder, state: State, emit: impl FnOnce(&mut ObjectBuilder)) {
    let mark = out.code.mark_locals();
    push_state_test(out, state);
    out.code.open_if(&[]);
    emit(out);
    out.code.close_block();
    out.code.release_locals(mark);
}

/// Begins a call from advice to `callee`, which a guard may make while the stack unwinds or rewinds. Returns the local
/// that has the previous state, unless `callee` neither tests nor changes the state.
pub fn enter_normal_state(out: &mut ObjectBuilder, callee: FuncIdx) -> Option<Local> {
    let asyncify = out.cx.aspects.asyncify.as_ref()?;
    let (state_global, is_import) = (asyncify.runtime.state_global, out.cx.program.import_of(callee).is_some());
    (is_import || asyncify.is_suspendable(callee)).then(|| {
        out.code.sink().global_get(state_global).i32_const(State::Normal as i32).global_set(state_global);
        out.code.spill_to_local(I32)
    })
}

pub fn leave_normal_state(out: &mut ObjectBuilder, outer_state: Local) {
    let state_global = get_runtime(out).state_global;
    emit_in_state(out, State::Unwinding, |out| out.emit_trap(SUSPENDED_IN_ADVICE.into()));
    out.code.sink().local_get(outer_state.index).global_set(state_global);
}

pub fn reject_resumption(out: &mut ObjectBuilder, shadow: Shadow, obstacle: ResumptionObstacle) {
    let join_point = if shadow.kind == Kind::Execution { "its execution" } else { "a call in it" };
    out.reject(ModuleErrorKind::CannotResume { join_point, obstacle: obstacle.describe() });
}

/// Calls the support code's `map_OPERATION3` for one saved word.
fn access_word(out: &mut ObjectBuilder, operation: &str, shadow: Shadow, owner: Owner, word_index: u32) {
    out.require_memory();
    let Runtime { data_global, memory, .. } = get_runtime(out);
    let (pointer_type, top) =
        (out.cx.program.global(data_global).0, MemArg { offset: 0, align: 0, memory_index: memory });
    out.code.push_i32(out.cx.layout.suspended_values.expect("the layout saw advice that may save values"));
    out.code.sink().global_get(data_global);
    out.code.emit(if pointer_type == I64 { Instruction::I64Load(top) } else { Instruction::I64Load32U(top) });
    out.code.push_constant(I64, shadow.to_value());
    out.code.push_constant(I64, owner.encode_key(word_index));
    out.code.call_support(&format!("map_{operation}3"));
}

/// Each word of `locals`, as its local and its lane in a vector.
fn list_words(out: &mut ObjectBuilder, shadow: Shadow, locals: &[Local]) -> Vec<(Local, u8)> {
    let count_words = |ty| match ty {
        ValType::V128 => 2,
        ValType::Ref(_) => 0,
        _ => 1,
    };
    if locals.iter().any(|local| count_words(local.ty) == 0) {
        reject_resumption(out, shadow, ResumptionObstacle::ReferenceValue);
    }
    locals.iter().flat_map(|&local| (0..count_words(local.ty)).map(move |lane| (local, lane))).collect()
}

pub fn save_locals(out: &mut ObjectBuilder, shadow: Shadow, owner: Owner, locals: &[Local]) {
    for (word_index, (local, lane)) in (0..).zip(list_words(out, shadow, locals)) {
        access_word(out, "entry", shadow, owner, word_index);
        out.code.get_local(local);
        match local.ty {
            ValType::V128 => _ = out.code.sink().i64x2_extract_lane(lane),
            ty => convert_bits(&mut out.code, ty, I64),
        }
        emit_store(out, I64, Address::Offset(0));
    }
}

/// The values stay in the map, since an implementation of `longjmp` rewinds one buffer many times.
pub fn restore_locals(out: &mut ObjectBuilder, shadow: Shadow, owner: Owner, locals: &[Local]) {
    for (word_index, (local, lane)) in (0..).zip(list_words(out, shadow, locals)) {
        if word_index == 0 {
            access_word(out, "find", shadow, owner, word_index);
            out.code.sink().i32_eqz();
            out.code.open_if(&[]);
            out.emit_trap(NOT_SUSPENDED.into());
            out.code.close_block();
        }
        if local.ty == ValType::V128 {
            out.code.get_local(local);
        }
        access_word(out, "find", shadow, owner, word_index);
        emit_load(out, I64, Address::Offset(0));
        match local.ty {
            ValType::V128 => _ = out.code.sink().i64x2_replace_lane(lane),
            ty => convert_bits(&mut out.code, I64, ty),
        }
        out.code.set_local(local);
    }
}

/// Saves what the join point has made of `clause`. `outer` has the clause's globals as they were outside it.
pub fn save_clause(out: &mut ObjectBuilder, shadow: Shadow, clause: ClauseId, outer: &SavedGlobals) {
    let layout = &out.cx.layout.clauses[clause];
    let current = scopes::save_globals(out, outer.iter().map(|&(global, _)| global));
    let values: Vec<_> = current.into_iter().map(|(_, local)| local).collect();
    if layout.is_counter {
        // The task may be resumed at another depth, so only the difference is saved.
        out.code.sink().local_get(values[0].index).local_get(outer[0].1.index).i32_sub().local_set(values[0].index);
    }
    save_locals(out, shadow, Owner::Clause(clause), &values);
    let Some((_, frame_bytes)) = layout.stack else { return };
    out.code.get_local(values[0]);
    out.code.open_if(&[]);
    let mut words = Vec::new();
    for offset in (0..frame_bytes).step_by(8).map(Address::Offset) {
        scopes::push_frame_address(out, clause);
        emit_load(out, I64, offset);
        words.push(out.code.spill_to_local(I64));
        // A map in the frame now belongs to the saved copy, so the next entry must not free it.
        scopes::push_frame_address(out, clause);
        out.code.push_constant(I64, 0);
        emit_store(out, I64, offset);
    }
    save_locals(out, shadow, Owner::ClauseFrame(clause), &words);
    out.code.close_block();
}

/// The inverse of [`save_clause`].
pub fn restore_clause(out: &mut ObjectBuilder, shadow: Shadow, clause: ClauseId, outer: &SavedGlobals) {
    let (aspects, layout) = (out.cx.aspects, &out.cx.layout.clauses[clause]);
    let restored: Vec<_> = outer.iter().map(|&(global, local)| (global, out.code.allocate_local(local.ty))).collect();
    let values: Vec<_> = restored.iter().map(|&(_, local)| local).collect();
    restore_locals(out, shadow, Owner::Clause(clause), &values);
    let Some((_, frame_bytes)) = layout.stack else {
        if layout.is_counter {
            out.code.sink().local_get(values[0].index).local_get(outer[0].1.index).i32_add().local_set(values[0].index);
        }
        return scopes::restore_globals(out, &restored);
    };
    out.code.get_local(values[0]);
    out.code.open_if(&[]);
    scopes::enter_clause(out, clause, &[]);
    let words: Vec<_> = (0..frame_bytes / 8).map(|_| out.code.allocate_local(I64)).collect();
    restore_locals(out, shadow, Owner::ClauseFrame(clause), &words);
    for (offset, word) in (0..).step_by(8).zip(words) {
        scopes::push_frame_address(out, clause);
        out.code.get_local(word);
        emit_store(out, I64, Address::Offset(offset));
    }
    // Two frames must not own one map.
    if aspects.clauses[clause].states.iter().any(|&state| aspects.get_state(state).is_map()) {
        access_word(out, "remove", shadow, Owner::ClauseFrame(clause), 0);
    }
    out.code.close_block();
}

/// The private count of the suspended join points of one shadow in which one guard's advice has proceeded.
pub struct SuspensionCount {
    symbol: Symbol,
    /// The advice applies, and the stack was not unwinding already.
    may_suspend: Local,
}

impl SuspensionCount {
    /// Clears `applies`, the value of the advice's residue, if this entry resumes a join point that was counted.
    pub fn begin(out: &mut ObjectBuilder, shadow: Shadow, advice: AdviceId, applies: Local) -> SuspensionCount {
        push_state_test(out, State::Unwinding);
        out.code.sink().i32_eqz().local_get(applies.index).i32_and();
        let symbol = Symbol::SuspensionCount(shadow.to_value(), advice.0);
        let count = SuspensionCount { symbol, may_suspend: out.code.spill_to_local(I32) };
        emit_in_state(out, State::Rewinding, |out| {
            out.code.emit_with_symbol(Instruction::GlobalGet(0), count.symbol.clone());
            out.code.sink().i32_const(0).local_get(applies.index).select();
            out.code.open_if(&[]);
            count.add(out, -1);
            out.code.sink().i32_const(0).local_set(applies.index);
            out.code.close_block();
        });
        count
    }

    /// Counts the join point if it has ended by unwinding.
    pub fn finish(self, out: &mut ObjectBuilder) {
        push_state_test(out, State::Unwinding);
        out.code.sink().local_get(self.may_suspend.index).i32_and();
        out.code.open_if(&[]);
        self.add(out, 1);
        out.code.close_block();
    }

    fn add(&self, out: &mut ObjectBuilder, amount: i32) {
        out.code.emit_with_symbol(Instruction::GlobalGet(0), self.symbol.clone());
        out.code.sink().i32_const(amount).i32_add();
        out.code.emit_with_symbol(Instruction::GlobalSet(0), self.symbol.clone());
    }
}
