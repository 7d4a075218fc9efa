//! The plan of one function: what runs at each shadow, where counters go, and how advice is compiled.
//!
//! This is data only. The matcher makes a plan, passes edit it, and code generation and `weave explain` read it.

mod around;
mod chain;
mod counters;
mod goroutines;
mod resumption;
mod shadow;
mod sites;

pub use around::{AroundDecision, AroundReason, AroundStrategy, LiftedValue, ProceedMode};
pub use chain::{AdviceId, AdviceInstance, Chain, ConstantIncrement, ConstantIncrements, Layer, OpenModuleId};
pub use chain::{RemovalReason, Role, Scope};
pub use counters::{CoalescedIncrements, CounterPlacement, DeltaTable, FlowEdge, Flush, FlushReason};
pub use counters::{InsertionPoint, PendingDelta, TreeChoice};
pub use goroutines::{ContinuedCall, EntryCall, EntryTest, GoroutinePlan, SuspendedFrame};
pub use resumption::{Resumption, ResumptionObstacle};
pub use shadow::{Shadow, SourceOrigin};
pub use sites::{InstrSites, Site, SiteIdx};

use crate::ir::{ClauseId, StateId};
use crate::program::{Body, FuncIdx};
use fixedbitset::FixedBitSet;
use index_vec::IndexVec;
use rustc_hash::FxHashMap;

pub struct FunctionPlan<'a> {
    pub function: FuncIdx,
    /// The execution of a real function. A pseudo-function has none.
    pub execution: Option<Site>,
    /// Decoded only if it may hold shadows.
    pub body: Option<Body<'a>>,
    /// In code order. At one instruction: its block, its line, itself, then its successors.
    pub sites: IndexVec<SiteIdx, Site>,
    /// No site can apply to an edge, since each is a `block()` or a `line()`.
    pub has_no_edge_sites: bool,
    /// `None` if no count in the function is derived from edges.
    pub counters: Option<CounterPlacement>,
    /// `None` if no increment in the function is coalesced.
    pub coalescing: Option<CoalescedIncrements>,
    pub goroutines: GoroutinePlan,
    /// By `EdgeId`: the edges that have a counter or a flush, and no block of their own for it.
    pub split_edges: FixedBitSet,
    /// By `InstrIdx`: the loads that an engine must not fuse into a later instruction.
    pub fenced_loads: FixedBitSet,
    /// By the shadow's value and the advice.
    around: FxHashMap<(u64, AdviceId), AroundDecision>,
    /// The coalesced state that has a write-through copy in a local.
    pub cached_states: Vec<StateId>,
    /// The clauses whose flag is loaded into a local, once for the whole body.
    pub cached_clauses: Vec<ClauseId>,
}

impl FunctionPlan<'_> {
    /// A plan in which nothing runs.
    pub fn new(function: FuncIdx) -> Self {
        FunctionPlan {
            function,
            execution: None,
            body: None,
            sites: IndexVec::new(),
            has_no_edge_sites: false,
            counters: None,
            coalescing: None,
            goroutines: GoroutinePlan::default(),
            split_edges: FixedBitSet::new(),
            fenced_loads: FixedBitSet::new(),
            around: FxHashMap::default(),
            cached_states: Vec::new(),
            cached_clauses: Vec::new(),
        }
    }

    pub fn list_sites(&self) -> impl Iterator<Item = &Site> {
        self.execution.iter().chain(&self.sites)
    }

    /// Whether advice on the execution needs its outcome, so that every tail call in the body is demoted.
    pub fn keeps_frame(&self) -> bool {
        self.execution.as_ref().is_some_and(|site| site.chain.keeps_frame)
    }

    /// Whether some advice in the body is replaced by constant increments.
    pub fn has_constant_increments(&self) -> bool {
        self.sites.iter().any(|site| site.chain.has_increments)
    }

    pub fn get_around_decision(&self, shadow: Shadow, advice: AdviceId) -> Option<AroundDecision> {
        self.around.get(&(shadow.to_value(), advice)).copied()
    }

    pub fn set_around_decision(&mut self, shadow: Shadow, advice: AdviceId, decision: AroundDecision) {
        self.around.insert((shadow.to_value(), advice), decision);
    }
}
