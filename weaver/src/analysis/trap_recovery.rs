//! Decides what a module needs so that its counts and scopes stay correct after a trap.
//!
//! An explicit trap needs no help from the host. The flow graph has an exit edge wherever one can occur, and the code at
//! the trap resets the scopes. Any other trap leaves moved increments wrong until a stack trace corrects them. The module
//! detects such a trap by counting open entries: the host's calls into it that are executing its code.

use super::scopes::ScopeUsage;
use super::state_usage::StateUsage;
use crate::program::{FuncIdx, Program};

pub struct TrapRecovery {
    /// Whether the module counts its open entries.
    pub counts_entries: bool,
    /// Whether a stack trace may correct some state.
    pub uses_traces: bool,
    /// Whether the program can catch an exception. If not, a `throw` ends an entry as an explicit trap does.
    pub has_handlers: bool,
    has_scopes: bool,
}

/// Where the entry to a function that the host can call is counted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum EntryPoint {
    /// The export refers to a wrapper, so the program's own calls cost nothing.
    Wrapper,
    /// The function calls itself through its wrapper if no entry is open. That preserves its identity, and a cycle of tail
    /// calls through another module does not grow the stack.
    Prologue,
}

impl TrapRecovery {
    pub fn analyse(program: &Program, states: &StateUsage, scopes: &ScopeUsage) -> TrapRecovery {
        let mut summaries = program.defined().map(|function| program.summary(FuncIdx(function)));
        TrapRecovery {
            counts_entries: states.needs_traces,
            uses_traces: states.needs_traces || states.list_prepaid().next().is_some(),
            has_handlers: summaries.any(|summary| summary.uses_exnref || summary.uses_legacy_exceptions),
            has_scopes: !scopes.is_empty(),
        }
    }

    /// Whether code must run before each explicit trap.
    pub fn intercepts_traps(&self) -> bool {
        self.counts_entries || self.has_scopes
    }

    /// Whether code must run before each `throw`.
    pub fn intercepts_throws(&self) -> bool {
        self.counts_entries && !self.has_handlers
    }

    /// Whether code must run around each direct call of an import.
    pub fn intercepts_import(&self, may_call_back: impl FnOnce() -> bool) -> bool {
        self.counts_entries || self.has_scopes && may_call_back()
    }

    /// `None` if entries are not counted, or the host cannot call `function`.
    pub fn find_entry_point(&self, program: &Program, function: FuncIdx) -> Option<EntryPoint> {
        let targets = self.counts_entries.then(|| program.targets())?;
        let has_identity = targets.referenced.contains(function.index()) || program.has_tail_calls;
        (targets.host_callable.contains(function.index()) && program.import_of(function).is_none())
            .then_some(if has_identity { EntryPoint::Prologue } else { EntryPoint::Wrapper })
    }
}
