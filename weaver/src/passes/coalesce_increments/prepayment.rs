//! Keeps the stored value of the coalesced state of a guard at or ahead of its true value wherever a trap can occur.
//!
//! ```text
//! before   a; load; b; c;  left -= 4;  call $f      a trap in `load` is free
//! after    a; left -= 4;  load; b; c;  call $f      a shorter path refunds what it did not use
//! ```

use crate::analysis::StateUsage;
use crate::ir::StateId;
use crate::plan::FunctionPlan;
use crate::program::{BlockId, Body, EdgeKind, InstrIdx, Opcode};
use index_vec::{IndexVec, index_vec};

/// Beyond this bound the stored value could wrap past the true one.
const MAX_PREPAYMENT: u64 = 1 << 30;

/// The prepayments of one state in one function.
pub struct Prepayment {
    /// The sign of all the increments, or zero if they have both signs.
    direction: i64,
    /// The largest sum of increments on a path to a mandatory flush: from after each instruction, and from the start
    /// of each block.
    instr_distances: IndexVec<InstrIdx, u32>,
    block_distances: IndexVec<BlockId, u32>,
}

impl Prepayment {
    pub fn new(plan: &FunctionPlan, body: &Body, usage: &StateUsage, state: StateId) -> Prepayment {
        // For each instruction, the sum of its increments; `None` if its advice needs a flush.
        let (mut costs, mut has_sign): (IndexVec<InstrIdx, _>, _) =
            (index_vec![Some(0); body.instrs.len()], [false; 2]);
        for site in &plan.sites {
            let cost = &mut costs[site.shadow.instr];
            for successor in [None, Some(0), Some(1)] {
                let increments = site.chain.list_increments(successor).filter(|increment| increment.state == state);
                for amount in increments.map(|increment| increment.amount).filter(|&amount| amount != 0) {
                    has_sign[usize::from(amount > 0)] = true;
                    if site.shadow.is_inline() && successor.is_none() {
                        *cost = cost.map(|cost| add_distance(cost, amount.unsigned_abs()));
                    }
                }
            }
            cost.take_if(|_| site.shadow.is_inline() && usage.needs_flush_before(state, &site.chain));
        }
        let mut prepayment = Prepayment {
            direction: i64::from(has_sign[1]) - i64::from(has_sign[0]),
            instr_distances: index_vec![0; body.instrs.len()],
            block_distances: index_vec![0; body.cfg.blocks.len() + 1],
        };
        prepayment.measure_distances(body, &costs);
        prepayment
    }

    fn measure_distances(&mut self, body: &Body, costs: &IndexVec<InstrIdx, Option<u32>>) {
        let cfg = &body.cfg;
        for block in cfg.blocks.indices().rev() {
            let terminator = cfg.blocks[block].terminator;
            let edges = cfg.list_edges(block).map(|id| &cfg.edges[id]);
            let always_flushes = body[terminator].opcode == Opcode::BrTable
                || edges.clone().any(|edge| edge.kind != EdgeKind::Catch && cfg.is_to_loop_header(edge));
            for edge in
                edges.filter(|edge| !always_flushes && !matches!(edge.kind, EdgeKind::Catch | EdgeKind::Handler))
            {
                let distance = &mut self.instr_distances[cfg.blocks[edge.source].terminator];
                *distance = self.block_distances[edge.target].max(*distance);
            }
            let first = block.0.checked_sub(1).map_or(0, |previous| cfg.blocks[BlockId(previous)].terminator.0 + 1);
            let mut distance = self.instr_distances[terminator];
            for instr in (first..=terminator.0).rev().map(InstrIdx) {
                self.instr_distances[instr] = if body[instr].opcode.is_call() { 0 } else { distance };
                distance = costs[instr].map_or(0, |cost| add_distance(cost, self.instr_distances[instr].into()));
            }
            self.block_distances[block] = distance;
        }
    }

    /// The pending delta with which an instruction that may trap must run, given the one that reaches it.
    pub fn adjust_delta(&self, instr: InstrIdx, pending_delta: i64) -> i64 {
        match pending_delta.signum() {
            0 => 0,
            sign if sign == -self.direction => pending_delta,
            _ => -self.direction * i64::from(self.instr_distances[instr]),
        }
    }

    /// The pending delta at the start of `block` that its longest path reduces to zero.
    pub fn get_ideal_entry_delta(&self, block: BlockId) -> i64 {
        -self.direction * i64::from(self.block_distances[block])
    }
}

fn add_distance(distance: u32, amount: u64) -> u32 {
    amount.saturating_add(distance.into()).min(MAX_PREPAYMENT) as u32
}
