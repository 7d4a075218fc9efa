//! How one `around` advice is compiled at one shadow, and why.

use crate::ir::{Jp, StateId};
use wasm_encoder::ValType;

#[derive(Clone, Copy)]
pub struct AroundDecision {
    pub strategy: AroundStrategy,
    pub reason: AroundReason,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum AroundStrategy {
    /// No code: the join point runs as it is.
    Elided,
    /// The advice is compiled into the shadow.
    InPlace(ProceedMode),
    /// The advice is compiled into a function for this shadow. Identical functions are merged.
    Copy(ProceedMode),
    /// Shadows with one signature share a function, in which `proceed` is a `br_table` on a shadow ID.
    Switch,
    /// Likewise, but `proceed` calls through a private table.
    Closure,
}

/// What `proceed` is in advice that is specialised for its shadow.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ProceedMode {
    /// A branch to the join point, which follows the advice. Every `proceed` is in tail position.
    Jump,
    /// The inner layers and the join point, written at each `proceed`.
    Inline,
    /// A call to a function that has the inner layers and the join point.
    Outlined,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum AroundReason {
    /// The advice is a bare `proceed()`.
    OnlyProceeds,
    /// The options name the strategy.
    Requested,
    /// The advice is no larger than a call to a shared copy.
    SmallAdvice,
    /// An execution is the only shadow of its kind in its function, so a copy saves nothing.
    Execution,
    InLoop,
    HotFunction,
    /// The advice is large, and the shadow is not hot.
    ColdShadow,
    /// A call to shared advice would keep a frame under a tail call.
    TailCall,
    /// The join point or advice inside this one uses the function's locals.
    UsesLocals,
    /// The advice uses `later`, a table parameter or `jp.local`, which need the shadow.
    NeedsSpecialisation,
    /// The advice was rewritten for this shadow, which Asyncify may suspend.
    Resumable,
    /// With a single memory, per-shadow state has no address to pass.
    SlotsInGlobals,
    /// A shared copy would read `jp.callee`, which this shadow does not resolve.
    UnresolvedCallee,
    TooManyParameters,
    /// Go may unwind and resume the join point.
    GoFrame,
}

/// Something about a shadow that is passed to shared advice as an argument.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LiftedValue {
    Field(Jp),
    /// The address of the shadow's counter slot for this state.
    Slot(StateId),
}

impl LiftedValue {
    pub fn get_type(&self) -> ValType {
        match self {
            LiftedValue::Field(Jp::Shadow | Jp::Address(_) | Jp::Size | Jp::Elements) => ValType::I64,
            _ => ValType::I32,
        }
    }
}
