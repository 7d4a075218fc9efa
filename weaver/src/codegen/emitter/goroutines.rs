//! The locals of a function that records its frame when Go unwinds it.

use crate::codegen::builder::Local;
use crate::codegen::storage::scopes::SavedGlobals;
use crate::plan::SuspendedFrame;

#[derive(Clone)]
pub struct GoFrameLocals<'e> {
    pub plan: &'e SuspendedFrame,
    pub is_resumed: Local,
    /// The goroutine, and the offset in its stack at which the execution started.
    pub position: [Local; 2],
    /// The mark from which the live locals are saved in the frame.
    pub first_saved: usize,
    pub call: Option<CallLocals>,
}

/// What the `after` advice of the call that unwound needs.
#[derive(Clone)]
pub struct CallLocals {
    /// Its number among the continued calls, or zero.
    pub number: Local,
    /// Its last operands: the callee's `pc`, and then the table slot if there is one.
    pub operands: [Local; 2],
    pub scopes: SavedGlobals,
}
