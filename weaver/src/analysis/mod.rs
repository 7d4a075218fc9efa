//! Whole-program analyses. Each has its own result type, which passes and layout read. None edits a plan.

mod branch_hints;
mod call_graph;
mod call_paths;
mod callees;
mod cflow;
mod cflow_rewrite;
mod derived_entries;
mod goroutines;
mod hotness;
mod scopes;
mod state_usage;
mod summaries;
mod trap_recovery;
mod unwinding;

pub use branch_hints::BranchHints;
pub use call_graph::{CallGraph, Node};
pub use call_paths::{CallPaths, describe_node};
pub use callees::CalleeResolution;
pub use cflow::CflowAnalysis;
pub use derived_entries::DerivedEntries;
pub use goroutines::Goroutines;
pub use hotness::Hotness;
pub use scopes::ScopeUsage;
pub use state_usage::{CountingMode, InPlaceReason, StateUsage};
pub use summaries::collect_summaries;
pub use trap_recovery::{EntryPoint, TrapRecovery};
pub use unwinding::{Unwinding, select_exceptions};

use crate::program::FuncIdx;

/// The results of all the analyses. Each stage takes only the ones that it needs.
pub struct Analyses<'a> {
    pub graph: CallGraph<'a>,
    /// `None` if the options disable it.
    pub cflow: Option<CflowAnalysis>,
    pub states: StateUsage,
    pub callees: CalleeResolution,
    pub scopes: ScopeUsage,
    /// `None` unless the module has Go's runtime.
    pub goroutines: Option<Goroutines>,
    pub recovery: TrapRecovery,
    pub unwinding: Unwinding,
    pub hotness: Hotness,
    pub branch_hints: BranchHints,
    pub derived_entries: DerivedEntries,
}

impl Analyses<'_> {
    /// False only if nothing can call `function`.
    pub fn is_reachable(&self, function: FuncIdx) -> bool {
        self.cflow.as_ref().is_none_or(|cflow| cflow.is_reachable(&self.graph, function))
    }

    /// Whether direct calls of `function` go through a wrapper that records that the host has control.
    pub fn is_host_call(&self, function: FuncIdx) -> bool {
        let aspects = self.graph.aspects;
        let import = aspects.program.import_of(function).filter(|_| !aspects.supplied.contains_key(&function));
        import.is_some_and(|import| self.recovery.intercepts_import(|| aspects.wasi_host.may_call_back(import)))
    }

    /// Whether the prologue of `function` must test for a pending indirect call.
    pub fn resolves_pending_calls(&self, function: FuncIdx) -> bool {
        self.callees.is_resolver(function) && self.is_reachable(function)
    }
}
