//! The state of the code generators that call each other: `expr/`, `join_point/` and `body/`.
//!
//! A layer encloses a join point, whose advice is an expression, whose `proceed` runs the inner layers, at whose centre
//! may be the program's body, which has more join points. Those directories add methods to [`Emitter`], and import only
//! the types here. All that is not part of this recursion is in `builder/` and `storage/`.

mod counters;
mod environment;
mod goroutines;
mod join_point;
mod tail_calls;

pub use counters::{CounterEmitter, increment_in_place};
pub use environment::{Environment, ProceedTarget};
pub use goroutines::{CallLocals, GoFrameLocals};
pub use join_point::{CallOutcome, CompletedCall, Core, JoinPoint, PendingCall, RunningAdvice};
pub use tail_calls::{Cleanup, ExitBlock, TailCallSite};

use super::builder::{DispatchTables, FunctionRef, Label, Local, ObjectBuilder, SyntheticFunction};
use super::context::Context;
use crate::aspect::Kind;
use crate::plan::FunctionPlan;
use crate::program::{Body, InstrIdx, Signature, Target};
use std::ops::Range;
use wasm_encoder::ValType;

pub struct Emitter<'e> {
    pub cx: &'e Context<'e>,
    pub plan: &'e FunctionPlan<'e>,
    /// `None` if the program's code is copied whole, or if there is none.
    pub body: Option<&'e Body<'e>>,
    /// Known only to the synthetic functions, which are generated after all objects.
    pub dispatch_tables: Option<&'e DispatchTables>,
    pub out: ObjectBuilder<'e>,
    pub frame: Frame<'e>,
    /// The program's code has been written. `around` advice that never proceeds leaves it out.
    pub has_written_body: bool,
}

/// What is known of the function being written, as opposed to the whole object.
#[derive(Default)]
pub struct Frame<'e> {
    /// How many layers have code to run after what is being written.
    pub enclosing_layers: u32,
    /// What must run, outermost first, if control leaves by a preserved tail call.
    pub cleanups: Vec<Cleanup<'e>>,
    pub preserved_tail_calls: Option<ExitBlock<'e>>,
    pub demoted_tail_calls: Option<ExitBlock<'e>>,
    /// Where the program's `return` branches to, unless it is left as it is.
    pub return_label: Option<Label>,
    /// The handler of the innermost layer, while [`CallOutcome::CaughtByHost`] is replayed.
    pub replay_handler: Option<Label>,
    pub counters: CounterEmitter<'e>,
    pub has_program_code: bool,
    /// Whether Go has entered this function before, in the same execution, or will do so again before it starts.
    pub is_go_resumed: Option<Local>,
    pub go: Option<GoFrameLocals<'e>>,
    /// The indices of the program's non-nullable locals, if they were declared nullable.
    pub relaxed_locals: Vec<Range<u32>>,
    /// The output offset of the instruction being spliced, once it is written.
    pub instr_offset: Option<u32>,
}

impl<'e> Emitter<'e> {
    pub fn new(cx: &'e Context<'e>, plan: &'e FunctionPlan<'e>, body: Option<&'e Body<'e>>) -> Emitter<'e> {
        let out = ObjectBuilder::new(cx, plan.function);
        Emitter { cx, plan, body, dispatch_tables: None, out, frame: Frame::default(), has_written_body: false }
    }

    /// Adds a function. `program_locals` are declared in case the program's code goes there.
    pub fn add_function_with_locals(
        &mut self,
        role: &'static str,
        signature: &Signature,
        program_locals: Vec<(u32, ValType)>,
        emit: impl FnOnce(&mut Self, &[Local]),
    ) -> FunctionRef {
        let (interrupted, outer_frame) =
            (self.out.begin_function(signature, program_locals), std::mem::take(&mut self.frame));
        emit(self, &Local::list_params(signature));
        let function = self.out.end_added_function(interrupted, role, signature);
        if std::mem::replace(&mut self.frame, outer_frame).has_program_code {
            self.out.mark_last_as_body_function();
        }
        function
    }

    pub fn add_function(
        &mut self,
        role: &'static str,
        signature: &Signature,
        emit: impl FnOnce(&mut Self, &[Local]),
    ) -> FunctionRef {
        self.add_function_with_locals(role, signature, Vec::new(), emit)
    }

    pub fn define_function(
        &mut self,
        synthetic: SyntheticFunction,
        role: &'static str,
        signature: &Signature,
        emit: impl FnOnce(&mut Self, &[Local]),
    ) {
        self.add_function(role, signature, emit);
        self.out.mark_last_as(synthetic);
    }

    /// The instruction that the join point is, if it is one.
    pub fn get_instruction(&self, point: &JoinPoint) -> Option<(&'e Body<'e>, InstrIdx)> {
        self.body.filter(|_| point.shadow.kind == Kind::Instr).map(|body| (body, point.shadow.instr))
    }

    /// Whether `instr` is the call of Go's dispatch loop, and frames are tracked.
    pub fn is_go_dispatch(&self, instr: InstrIdx) -> bool {
        self.plan.goroutines.dispatches.binary_search(&instr).is_ok()
    }

    /// What the join point calls, if it is a call that is still to be made.
    pub fn get_target(&self, point: &JoinPoint) -> Option<Target> {
        match &point.core {
            Core::Call(callee) => Some(Target::Direct(*callee)),
            Core::Instruction => point.shadow.get_target(self.body),
            _ => None,
        }
    }
}
