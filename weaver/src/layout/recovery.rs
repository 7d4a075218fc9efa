//! The globals that keep counts and scopes correct after a trap.

use super::state::GlobalIdx;

#[derive(Default)]
pub struct RecoveryGlobals {
    pub entries: Option<EntryGlobals>,
    /// Counts the assignments to prepaid state. An assignment cancels the refund for each earlier trap.
    pub assignment_count: Option<GlobalIdx>,
    /// Each global of a scope, and its base: its value when the host last received control through an import.
    pub scope_bases: Vec<(GlobalIdx, GlobalIdx)>,
}

/// Both are in saved state.
#[derive(Clone, Copy)]
pub struct EntryGlobals {
    /// How many of the host's calls are executing the module's code, or trapped without being reported.
    pub open_count: GlobalIdx,
    /// How many entries were still open at a call of `weave:unwound`.
    pub abandoned_count: GlobalIdx,
}
