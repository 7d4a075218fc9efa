//! Event counting (Ball): constant increments of a single value accumulate at compile time, and are flushed rarely.
//!
//! ```text
//! before   n += 1; a;  n += 1; if { n += 1; b };  n += 1; call $f
//! after    a;  if { b; n += 1 };  n += 3; call $f
//! ```
//!
//! The pending delta is the true value minus the stored one. All predecessors of a label must agree on it, so the label
//! takes one predecessor's delta as its `entry_delta`, and each other flushes `pending_delta - entry_delta`. A loop
//! header takes zero, so the stored value is never more than one acyclic path from the true one.

mod prepayment;

use crate::analysis::{CallGraph, StateUsage, Unwinding};
use crate::plan::{Chain, CoalescedIncrements, ConstantIncrement, DeltaTable, Flush, FlushReason, FunctionPlan};
use crate::plan::{InsertionPoint, InstrSites, PendingDelta, SiteIdx};
use crate::program::{BlockId, Body, EdgeId, EdgeKind, InstrIdx, Opcode};
use index_vec::{Idx, IndexVec, index_vec};
use prepayment::Prepayment;
use smallvec::smallvec;

pub fn coalesce_increments(plan: &mut FunctionPlan, usage: &StateUsage, graph: &CallGraph, unwinding: &Unwinding) {
    let is_coalesced = |increment: &ConstantIncrement| usage.coalesced.contains(&increment.state);
    let has_coalesced = |chain: &Chain| {
        [None, Some(0), Some(1)].into_iter().any(|successor| chain.list_increments(successor).any(is_coalesced))
    };
    let is_applicable = !usage.coalesced.is_empty() && plan.sites.iter().any(|site| has_coalesced(&site.chain));
    let Some(body) = plan.body.as_ref().filter(|_| is_applicable) else { return };

    let mut coalescer = Coalescer::new(plan, body, usage);
    let (mut block, mut next_instr) = (BlockId(0), InstrIdx(0));
    for sites in plan.group_sites(&body.significant_instrs) {
        let instr = body[sites.instr];
        coalescer.flush_for_first_trap(std::mem::replace(&mut next_instr, sites.instr.next()), sites.instr);
        sites.list_inline().for_each(|(index, _)| coalescer.visit_site(index));
        if instr.opcode.is_call() && !instr.is_dead {
            let may_not_return = instr.opcode.is_tail_call()
                || unwinding.may_unwind(graph, graph.get_callee_node(body.get_target(sites.instr)));
            coalescer.flush_to(InsertionPoint::BeforeInstr(sites.instr), FlushReason::Call, |index, _| {
                (may_not_return || usage.is_observed_by_callees(usage.coalesced[index])).then_some(0)
            });
        } else if !instr.opcode.is_control() {
            coalescer.flush_for_first_trap(sites.instr, next_instr);
        }
        if instr.opcode.is_terminator() {
            coalescer.leave_block(block, sites);
            block = block.next();
        }
    }
    let coalescing = coalescer.finish();
    for flush in &coalescing.flushes {
        if let InsertionPoint::OnEdge(edge) = flush.point {
            plan.split_edges.grow_and_insert(edge.index());
        }
    }
    plan.coalescing = Some(coalescing);
}

/// How far the choice of a label's entry delta has come.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Merge {
    Unreached,
    Reached,
    /// A predecessor has no code in which to flush, so the entry delta is zero.
    Fixed,
}

struct Coalescer<'c> {
    plan: &'c FunctionPlan<'c>,
    body: &'c Body<'c>,
    usage: &'c StateUsage,
    /// For each coalesced state.
    prepayments: Vec<Option<Prepayment>>,
    /// Whether advice reads some coalesced state.
    has_observed_state: bool,
    pending_delta: PendingDelta,
    /// In code order. One with a block goes to that label, and its entry delta is yet to be subtracted.
    flushes: Vec<(Flush, Option<BlockId>)>,
    merges: IndexVec<BlockId, Merge>,
    entry_deltas: DeltaTable<BlockId>,
    exit_deltas: DeltaTable<BlockId>,
    edge_deltas: DeltaTable<EdgeId>,
}

impl<'c> Coalescer<'c> {
    fn new(plan: &'c FunctionPlan<'c>, body: &'c Body<'c>, usage: &'c StateUsage) -> Coalescer<'c> {
        let (state_count, block_count) = (usage.coalesced.len(), body.cfg.blocks.len() + 1);
        let plan_prepayment = |&state| usage.is_prepaid(state).then(|| Prepayment::new(plan, body, usage, state));
        let mut merges = index_vec![Merge::Unreached; block_count];
        merges[body.cfg.get_exit()] = Merge::Fixed;
        Coalescer {
            plan,
            body,
            usage,
            prepayments: usage.coalesced.iter().map(plan_prepayment).collect(),
            has_observed_state: usage.coalesced.iter().any(|&state| !usage.is_sum(state)),
            pending_delta: smallvec![0; state_count],
            flushes: Vec::new(),
            merges,
            entry_deltas: DeltaTable::new(block_count, state_count),
            exit_deltas: DeltaTable::new(block_count, state_count),
            edge_deltas: DeltaTable::new(body.cfg.edges.len(), state_count),
        }
    }

    fn add_increment(&mut self, increment: &ConstantIncrement) {
        if let Some(index) = self.usage.find_coalesced_index(increment.state) {
            self.pending_delta[index] = self.pending_delta[index].wrapping_add(increment.amount);
        }
    }

    /// `get_remainder` takes a state's index and pending delta, and gives what may stay pending, if that is limited.
    fn flush_to(
        &mut self,
        point: InsertionPoint,
        reason: FlushReason,
        get_remainder: impl Fn(usize, i64) -> Option<i64>,
    ) {
        for (state_index, pending) in self.pending_delta.iter_mut().enumerate() {
            if let Some(remainder) = get_remainder(state_index, *pending).filter(|remainder| remainder != pending) {
                let amount = std::mem::replace(pending, remainder).wrapping_sub(remainder);
                self.flushes.push((Flush { point, state_index, amount, reason }, None));
            }
        }
    }

    /// Increments that follow advice in the chain are not coalesced.
    #[inline]
    fn visit_site(&mut self, index: SiteIdx) {
        let (chain, usage) = (&self.plan.sites[index].chain, self.usage);
        chain.split_leading_increments().0.for_each(|increment| self.add_increment(increment));
        if !chain.has_only_increments {
            self.flush_to(InsertionPoint::BeforeAdvice(index), FlushReason::Advice, |state_index, _| {
                usage.needs_flush_before(usage.coalesced[state_index], chain).then_some(0)
            });
        }
    }

    /// No increment lies between `start` and `end`, so one flush covers all of those instructions.
    #[inline]
    fn flush_for_first_trap(&mut self, start: InstrIdx, end: InstrIdx) {
        if start == end || !self.has_observed_state {
            return;
        }
        if let Some(instr) = self.body.find_first_trap(start..end) {
            self.flush_for_trap(instr);
        }
    }

    fn flush_for_trap(&mut self, instr: InstrIdx) {
        let prepayments = std::mem::take(&mut self.prepayments);
        self.flush_to(InsertionPoint::BeforeInstr(instr), FlushReason::Prepayment, |state_index, pending| {
            Some(prepayments[state_index].as_ref()?.adjust_delta(instr, pending))
        });
        self.prepayments = prepayments;
        let usage = self.usage;
        self.flush_to(InsertionPoint::BeforeInstr(instr), FlushReason::Trap, |state_index, _| {
            let state = usage.coalesced[state_index];
            (!usage.is_sum(state) && !usage.is_prepaid(state)).then_some(0)
        });
    }

    fn leave_block(&mut self, block: BlockId, sites: InstrSites<'c>) {
        let (cfg, opcode) = (&self.body.cfg, self.body[sites.instr].opcode);
        let first_edge = cfg.list_edges(block).next().map(|id| &cfg.edges[id]);
        let full_flush = first_edge.filter(|_| !self.body[sites.instr].is_dead).and_then(|edge| match edge.kind {
            EdgeKind::Exit => Some(FlushReason::Exit),
            _ if opcode == Opcode::BrTable => Some(FlushReason::BranchTable),
            // A back edge is usually taken, so it is cheaper to flush before the branch than to split the edge.
            _ => cfg.is_to_loop_header(edge).then_some(FlushReason::LoopHeader),
        });
        if let Some(reason) = full_flush {
            self.flush_to(InsertionPoint::BeforeInstr(sites.instr), reason, |_, _| Some(0));
        }
        self.exit_deltas.get_mut(block).copy_from_slice(&self.pending_delta);
        cfg.list_edges(block).for_each(|id| self.follow_edge(id, sites));
        if matches!(opcode, Opcode::End | Opcode::Delegate) {
            self.pending_delta.copy_from_slice(self.entry_deltas.get(block.next()));
        }
    }

    fn follow_edge(&mut self, id: EdgeId, sites: InstrSites<'c>) {
        let (cfg, edge) = (&self.body.cfg, &self.body.cfg.edges[id]);
        match edge.kind {
            // The exception came from a call or a throw, before which everything was flushed.
            EdgeKind::Catch | EdgeKind::Handler => self.pending_delta.fill(0),
            _ => self.pending_delta.copy_from_slice(self.exit_deltas.get(edge.source)),
        }
        self.edge_deltas.get_mut(id).copy_from_slice(&self.pending_delta);
        let (branch_site, edge_site) = self.plan.find_edge_sites(self.body, edge, sites);
        let increments = branch_site.into_iter().flat_map(|site| site.chain.list_increments(Some(edge.successor)));
        increments.for_each(|increment| self.add_increment(increment));
        edge_site.into_iter().for_each(|index| self.visit_site(index));

        let source_opcode = self.body[cfg.blocks[edge.source].terminator].opcode;
        let point = match edge.kind {
            EdgeKind::Arm | EdgeKind::Handler | EdgeKind::Exit => return,
            EdgeKind::Jump if source_opcode == Opcode::Loop => return,
            EdgeKind::Fallthrough => {
                return self.entry_deltas.get_mut(edge.target).copy_from_slice(&self.pending_delta);
            }
            EdgeKind::Jump => InsertionPoint::BeforeInstr(sites.instr),
            EdgeKind::Branch | EdgeKind::Catch => InsertionPoint::OnEdge(id),
        };
        if cfg.is_to_loop_header(edge) {
            return self.flush_to(point, FlushReason::LoopHeader, |_, _| Some(0));
        }
        if matches!(source_opcode, Opcode::BrTable | Opcode::TryTable) && edge_site.is_none() {
            self.merges[edge.target] = Merge::Fixed;
            return self.entry_deltas.get_mut(edge.target).fill(0);
        }
        self.arrive_at_label(edge.target, point);
    }

    /// Of all the deltas that arrive, the label keeps the one nearest to what its longest path needs no flush with.
    fn arrive_at_label(&mut self, target: BlockId, point: InsertionPoint) {
        let merge = self.merges[target];
        let reason = if target == self.body.cfg.get_exit() { FlushReason::Exit } else { FlushReason::Merge };
        for (state_index, (entry, &amount)) in
            self.entry_deltas.get_mut(target).iter_mut().zip(&self.pending_delta).enumerate()
        {
            let ideal = self.prepayments[state_index].as_ref().map_or(0, |plan| plan.get_ideal_entry_delta(target));
            if merge == Merge::Unreached || merge == Merge::Reached && amount.abs_diff(ideal) < entry.abs_diff(ideal) {
                *entry = amount;
            }
            self.flushes.push((Flush { point, state_index, amount, reason }, Some(target)));
        }
        if merge == Merge::Unreached {
            self.merges[target] = Merge::Reached;
        }
    }

    fn finish(self) -> CoalescedIncrements {
        let subtract_entry_delta = |(flush, target): (Flush, Option<BlockId>)| {
            let entry_delta = target.map_or(0, |target| self.entry_deltas.get(target)[flush.state_index]);
            (flush.amount != entry_delta).then(|| Flush { amount: flush.amount.wrapping_sub(entry_delta), ..flush })
        };
        CoalescedIncrements {
            flushes: self.flushes.into_iter().filter_map(subtract_entry_delta).collect(),
            block_deltas: self.entry_deltas,
            edge_deltas: self.edge_deltas,
        }
    }
}
