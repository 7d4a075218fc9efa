//! Modules that Binaryen's Asyncify pass has transformed, by `emcc -sASYNCIFY` or `wasm-opt --asyncify`.
//!
//! To suspend a task, each function on its stack saves its locals in the task's buffer and returns. To resume the task,
//! each is called again, restores its locals, and skips to the call that it was in. A global tells which is happening.
//!
//! ```text
//! if state == REWINDING { pop locals and index }
//! if state == NORMAL { ..source code.. }
//! if state == NORMAL | index == 0 { call $sleep;  if state == UNWINDING { push index and locals;  return } }
//! ```
//!
//! This file gives each function a role. `source_code.rs` tells the source program's code from the bookkeeping.

mod conditions;
mod runtime;
mod source_code;

pub use runtime::{Runtime, State, find_runtime};
pub use source_code::SourceCode;

use crate::program::{Body, FuncIdx, InstrIdx, Opcode, Program, Target};
use runtime::RuntimeFunction;
use rustc_hash::{FxHashMap, FxHashSet};
use wasmparser::{ExternalKind, Operator};

/// How a shadow relates to the source program.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum ShadowClass {
    /// Each time that it is reached is a join point.
    #[default]
    Source,
    /// Asyncify added it.
    Bookkeeping,
    /// It is also reached while a stack unwinds or rewinds, which is no join point.
    Revisited,
    /// An execution or a call that may be left by unwinding, and entered again by rewinding.
    Suspendable,
}

/// What a function has to do with suspension.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Runtime(RuntimeFunction),
    /// Asyncify has added bookkeeping to it. With `schedules`, a scheduler was then inlined into it.
    Instrumented {
        schedules: bool,
    },
    /// It starts the unwinding, and is called again to stop the rewinding. Binaryen calls it the top-most runtime.
    Suspender,
    /// It stops the unwinding or starts the rewinding. Binaryen calls it the bottom-most runtime.
    Scheduler,
    /// A list of functions kept Asyncify from instrumenting it, so all its code runs again if it is rewound.
    Forwarder,
    /// One of Emscripten's `dynCall_*` exports. With Asyncify, its glue calls table entries through those, since it can
    /// rewind only an export.
    Trampoline,
    /// An export that only reads a global. Emscripten's `invoke_*` reads the stack pointer so, also while it is rewound.
    GlobalGetter,
    /// It never suspends, and `asyncify-asserts` has added a check of that after each of its calls.
    Asserted,
}

pub struct Asyncify {
    pub runtime: Runtime,
    /// A function that has no role runs only in the normal state.
    roles: FxHashMap<FuncIdx, Role>,
}

impl Asyncify {
    /// Returns `None` unless `program` has Asyncify's runtime.
    pub fn analyse(program: &Program) -> Option<Asyncify> {
        let runtime = find_runtime(program)?;
        let getters = runtime::list_global_getters(program).map(|function| (function, Role::GlobalGetter));
        let roles = getters
            .chain(runtime.list_functions(program).map(|(function, kind)| (function, Role::Runtime(kind))))
            .collect();
        let mut asyncify = Asyncify { runtime, roles };
        for function in list_transformable_functions(program) {
            if !asyncify.roles.contains_key(&function)
                && let Some(role) = asyncify.find_role(&Body::decode(program, function))
            {
                asyncify.roles.insert(function, role);
            }
        }
        asyncify.add_forwarders(program);
        Some(asyncify)
    }

    fn find_role(&self, body: &Body) -> Option<Role> {
        let Runtime { state_global, data_global, .. } = self.runtime;
        let is_read = |instr: InstrIdx, global| (body[instr].opcode, body[instr].index) == (Opcode::GlobalGet, global);
        let (mut tests_rewinding, mut reads_data, mut is_set) = (false, false, [false; State::ALL.len()]);
        for instr in body.instrs.indices() {
            tests_rewinding |=
                is_read(instr, state_global) && read_constant(body, instr.next()) == Some(State::Rewinding as i32);
            reads_data |= is_read(instr, data_global);
            if let Some(state) = self.find_assigned_state(body, instr) {
                is_set[state as usize] = true;
            }
        }
        let [stops, starts_unwinding, starts_rewinding] = is_set;
        let schedules = starts_rewinding || stops && !starts_unwinding;
        match (tests_rewinding && reads_data, schedules) {
            (true, false) if is_trampoline(body.program, body.function) => Some(Role::Trampoline),
            (true, _) => Some(Role::Instrumented { schedules }),
            (false, true) => Some(Role::Scheduler),
            (false, false) if starts_unwinding => Some(Role::Suspender),
            (false, false) => self.has_only_assertions(body).then_some(Role::Asserted),
        }
    }

    /// Whether `body` copies the state to a local, and otherwise only compares it with a local.
    fn has_only_assertions(&self, body: &Body) -> bool {
        use Opcode::*;
        let get_opcode = |index: usize| body.instrs.raw.get(index).map_or(Nop, |instr| instr.opcode);
        let reads = body.instrs.iter().enumerate();
        let reads = reads.filter(|(_, instr)| (instr.opcode, instr.index) == (GlobalGet, self.runtime.state_global));
        let mut contexts =
            reads.map(|(index, _)| [index.wrapping_sub(1), index + 1, index + 2].map(get_opcode)).peekable();
        matches!(contexts.peek(), Some([_, LocalSet | LocalTee, _]))
            && contexts.all(|context| {
                matches!(
                    context,
                    [_, LocalSet | LocalTee, _] | [_, LocalGet, I32Ne | I32Eq] | [LocalGet, I32Ne | I32Eq, _]
                )
            })
    }

    /// Asyncify instruments each caller of a function that may suspend, unless a list excludes that caller.
    fn add_forwarders(&mut self, program: &Program) {
        let exports = program.exports.iter().filter(|export| export.kind == ExternalKind::Func);
        let exported: FxHashSet<_> = exports.map(|export| FuncIdx(export.index)).collect();
        let mut callers: FxHashMap<FuncIdx, Vec<FuncIdx>> = FxHashMap::default();
        let mut worklist = Vec::new();
        for function in list_transformable_functions(program).filter(|function| !self.roles.contains_key(function)) {
            for target in program.summary(function).list_targets() {
                match target {
                    Target::Direct(callee) if self.is_suspendable(callee) => worklist.push(function),
                    Target::Direct(callee) => callers.entry(callee).or_default().push(function),
                    _ if exported.contains(&function) => worklist.push(function),
                    _ => {}
                }
            }
        }
        while let Some(function) = worklist.pop() {
            self.roles.insert(function, Role::Forwarder);
            worklist.extend(callers.remove(&function).unwrap_or_default());
        }
    }

    /// The state that the instruction sets, as a `global.set` or as a call of the runtime.
    fn find_assigned_state(&self, body: &Body, instr: InstrIdx) -> Option<State> {
        match (body[instr].opcode, body[instr].index) {
            (Opcode::GlobalSet, global) if global == self.runtime.state_global => {
                State::from_value(read_constant(body, InstrIdx(instr.0.checked_sub(1)?))?)
            }
            (Opcode::Call, callee) => match self.roles.get(&FuncIdx(callee))? {
                &Role::Runtime(RuntimeFunction::SetState(state)) => Some(state),
                _ => None,
            },
            _ => None,
        }
    }

    /// Whether an execution of `function` may be unwound.
    pub fn is_suspendable(&self, function: FuncIdx) -> bool {
        matches!(
            self.roles.get(&function),
            Some(Role::Instrumented { .. } | Role::Suspender | Role::Forwarder | Role::Trampoline)
        )
    }

    /// Whether the instruction is a call that may return in another state.
    fn may_change_state(&self, body: &Body, instr: InstrIdx) -> bool {
        body[instr].opcode.is_call()
            && match body.get_target(instr) {
                Target::Direct(callee) => match self.roles.get(&callee) {
                    Some(&role) => {
                        !matches!(role, Role::Runtime(RuntimeFunction::GetState) | Role::GlobalGetter | Role::Asserted)
                    }
                    None => body.program.import_of(callee).is_some(),
                },
                _ => true,
            }
    }

    pub fn classify_execution(&self, function: FuncIdx) -> ShadowClass {
        match self.roles.get(&function) {
            Some(Role::Runtime(_) | Role::Trampoline) => ShadowClass::Bookkeeping,
            Some(Role::GlobalGetter) => ShadowClass::Revisited,
            _ if self.is_suspendable(function) => ShadowClass::Suspendable,
            _ => ShadowClass::Source,
        }
    }

    /// Returns `None` if every shadow in `body` has the class `Source`.
    pub fn find_source_code(&self, body: &Body) -> Option<SourceCode> {
        match *self.roles.get(&body.function)? {
            Role::Runtime(_) | Role::Trampoline => Some(SourceCode::of_generated_function(body)),
            role @ (Role::Instrumented { .. } | Role::Asserted) => {
                Some(SourceCode::of_instrumented_function(self, body, role))
            }
            Role::Forwarder | Role::GlobalGetter => Some(SourceCode::of_uninstrumented_function(self, body)),
            Role::Suspender | Role::Scheduler => None,
        }
    }
}

fn is_trampoline(program: &Program, function: FuncIdx) -> bool {
    matches!(&program.summary(function).calls[..], [call] if call.target.is_indirect())
        && program.names().function(function).starts_with("dynCall_")
}

/// Asyncify rejects tail calls.
fn list_transformable_functions(program: &Program) -> impl Iterator<Item = FuncIdx> {
    program.defined().map(FuncIdx).filter(|&function| !program.summary(function).has_tail_calls)
}

fn read_constant(body: &Body, instr: InstrIdx) -> Option<i32> {
    match (body[instr].opcode == Opcode::I32Const).then(|| body.read_operator(instr)) {
        Some(Operator::I32Const { value }) => Some(value),
        _ => None,
    }
}
