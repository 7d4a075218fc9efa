//! What a function of a Go module does when it is unwound and resumed.

use super::{FunctionPlan, Layer, Site, SiteIdx};
use crate::aspect::{Kind, When};
use crate::program::{InstrIdx, Program};
use crate::toolchain::go;

/// The default changes nothing.
#[derive(Default)]
pub struct GoroutinePlan {
    /// Set if the function records its frame when it is unwound.
    pub frame: Option<SuspendedFrame>,
    /// Set if no frames are tracked, and the function has advice to skip when it is resumed.
    pub entry_test: Option<EntryTest>,
    /// In a function that is never resumed: the calls of Go functions that have `after` advice.
    pub entry_calls: Vec<EntryCall>,
    /// The calls of its dispatch loops, which select the frame to resume and restore its scopes.
    pub dispatches: Vec<InstrIdx>,
}

/// An execution starts when the `pc` is zero and the stack check will pass. After a failed check, Go calls it again.
#[derive(Clone, Copy)]
pub struct EntryTest {
    /// See [`go::find_stack_margin`].
    pub stack_margin: Option<i32>,
}

/// A call with which an export enters Go code.
pub struct EntryCall {
    pub site: SiteIdx,
    /// The call of the dispatch loop that runs an unwound callee until it returns. Other callees that unwind never return.
    pub loop_call: Option<InstrIdx>,
}

pub struct SuspendedFrame {
    /// Zero, or one of the kinds `GO_*` in [`format::abi`].
    pub kind: u32,
    /// The function's table slot, if it has `after` advice to run when it ends without being resumed.
    pub completion_slot: Option<u32>,
    /// The calls whose `after` advice runs when the function is resumed, in code order.
    pub continued_calls: Vec<ContinuedCall>,
    /// One of those enters a `cflow`, so its advice has other scopes than the function's body.
    pub has_call_scopes: bool,
}

pub struct ContinuedCall {
    pub site: SiteIdx,
    /// Where the function is resumed if the callee returns. `None` for a jump, with which the function ends.
    pub return_pc: Option<u32>,
}

impl Site {
    /// Whether its join point is an execution or a call that may unwind, given that `program` has Go's runtime.
    pub fn may_unwind_go(&self, program: &Program, plan: &FunctionPlan) -> bool {
        match self.shadow.kind {
            Kind::Execution => go::is_resumable(program, plan.function),
            Kind::Instr => {
                self.shadow.get_target(plan.body.as_ref()).is_some_and(|target| go::may_unwind(program, target))
            }
            _ => false,
        }
    }
}

impl Layer {
    /// Whether it is `after` or `after_returning` advice.
    pub fn runs_on_return(&self) -> bool {
        self.is_after() && !self.is(When::AfterThrowing)
    }
}
