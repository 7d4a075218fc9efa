//! What a reader needs to detect traps that no host reported, and to apply those that one did.

use serde::{Deserialize, Serialize};

/// A manifest has this only if a stack trace can correct some state. Each global is an index among the saved globals.
#[derive(Clone, Serialize, Deserialize)]
pub struct TrapRecovery {
    /// The globals that count open entries and abandoned entries. `None` if only prepaid state needs stack traces.
    pub entry_globals: Option<(u32, u32)>,
    /// The states whose stored value is ahead of their true value at a trap.
    pub prepaid_states: Vec<u32>,
    /// The global that counts the assignments to those states.
    pub assignment_global: Option<u32>,
    /// Whether the token of a trap is one more than its stack node's ID. Otherwise it is one more than the assignment count.
    pub has_stack_tokens: bool,
}
