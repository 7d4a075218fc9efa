//! Where the code that replaces constant increments goes: edge counters, and flushes of coalesced increments.

use super::SiteIdx;
use crate::program::{BlockId, EdgeId, InstrIdx};
use index_vec::Idx;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::marker::PhantomData;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InsertionPoint {
    Entry,
    /// After the site's leading increments, and before its advice.
    BeforeAdvice(SiteIdx),
    AfterAdvice(SiteIdx),
    /// Before the instruction, and before any advice that encloses it.
    BeforeInstr(InstrIdx),
    AfterInstr(InstrIdx),
    /// In a block that splits the edge.
    OnEdge(EdgeId),
}

/// An edge of the flow graph that the solver sees: a straight run of code, or one successor of a branch.
///
/// Node 0 is the entry, the exit, and every point at which flow can appear or vanish: a call that may not return, and
/// a handler. At every other node, inflow equals outflow.
#[derive(Clone, Copy)]
pub struct FlowEdge {
    pub from: u32,
    pub to: u32,
    /// Where its code begins, and so where its counter goes.
    pub start: InsertionPoint,
    /// An estimate of how often it runs for each call.
    pub frequency: f32,
    /// Some increment depends on its count.
    pub is_needed: bool,
    pub has_counter: bool,
}

/// Which spanning tree needed the cheaper counters.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TreeChoice {
    /// The maximum spanning tree: any edge may have a counter.
    Maximum,
    /// The tree that prefers edges that are not needed, so that counters go only on needed ones.
    NeededOnly,
}

pub struct CounterPlacement {
    /// In code order. An edge that the solver need not know of is a self-loop with no counter.
    pub edges: Vec<FlowEdge>,
    pub tree: TreeChoice,
    /// A local holds the address of the first counter, which makes each increment shorter.
    pub has_base_local: bool,
    /// The count of the first edge is the sum of the counts of the function's call sites.
    pub derives_entry: bool,
    /// The advice on the execution is increments of the first edge, and has no code.
    pub derives_execution: bool,
    /// The calls from whose counts a callee's entry count may be derived, in code order.
    pub counted_calls: Vec<InstrIdx>,
    /// For each successor of a `br_table` that shares the flow edge of an earlier successor, that successor.
    pub merged_successors: FxHashMap<EdgeId, EdgeId>,
}

/// For each coalesced state, its true value minus its stored value.
pub type PendingDelta = SmallVec<[i64; 2]>;

pub struct CoalescedIncrements {
    /// In code order.
    pub flushes: Vec<Flush>,
    /// The pending delta at the start of each block that follows an `end`, and of each edge.
    pub block_deltas: DeltaTable<BlockId>,
    pub edge_deltas: DeltaTable<EdgeId>,
}

/// Adds `amount` to the stored value of a coalesced state.
#[derive(Clone, Copy)]
pub struct Flush {
    pub point: InsertionPoint,
    /// The state's index among the coalesced ones.
    pub state_index: usize,
    pub amount: i64,
    pub reason: FlushReason,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FlushReason {
    /// Advice here may read the state, trap or call other code.
    Advice,
    /// The callee may read the state, or may not return.
    Call,
    /// Control leaves the function.
    Exit,
    LoopHeader,
    BranchTable,
    /// All the predecessors of a label must agree on the pending delta.
    Merge,
    /// The next instruction may trap, and a trap must not leave the stored value behind.
    Prepayment,
    /// The instruction may trap, and advice may read the state afterwards.
    Trap,
}

/// A [`PendingDelta`] for each index, stored contiguously.
pub struct DeltaTable<I> {
    state_count: usize,
    amounts: Vec<i64>,
    index_type: PhantomData<I>,
}

impl<I: Idx> DeltaTable<I> {
    /// All zeros.
    pub fn new(length: usize, state_count: usize) -> DeltaTable<I> {
        DeltaTable { state_count, amounts: vec![0; length * state_count], index_type: PhantomData }
    }

    pub fn get(&self, index: I) -> &[i64] {
        &self.amounts[index.index() * self.state_count..][..self.state_count]
    }

    pub fn get_mut(&mut self, index: I) -> &mut [i64] {
        &mut self.amounts[index.index() * self.state_count..][..self.state_count]
    }
}
