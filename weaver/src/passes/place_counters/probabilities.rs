//! Estimates the probability of each edge of the control-flow graph (Ball and Larus).
//!
//! Each heuristic adds to the log-odds of a successor, which is how Wu and Larus combine evidence. The weights are a
//! logistic regression on the branches of the benchmarks' tuning set, rounded.

use crate::analysis::BranchHints;
use crate::program::{BlockId, Body, Edge, EdgeId, EdgeKind, InstrIdx, Opcode};
use index_vec::{IndexVec, index_vec};

/// The probability of a handler, and of a successor of a `br_table` that is cold.
const COLD_PROBABILITY: f32 = 0.001;

// The log-odds of a successor.
const COLD: f32 = -6.0;
const BACK_EDGE: f32 = 2.0;
const LOOP_EXIT: f32 = -2.0;
const RETURN: f32 = -0.8;
const CALL: f32 = -0.7;
const LOOP_ENTRY: f32 = 0.4;
const COMMON_TARGET: f32 = -0.4;
/// A label with more predecessors than this is usually an error path.
const MAX_UNCOMMON_PREDECESSORS: u32 = 3;

// The log-odds that a condition is true.
const HINTED: f32 = 4.0;
const IS_NEGATIVE: f32 = -0.7;
const IS_LESS: f32 = 0.4;
const EQUALS_CONSTANT: f32 = -0.3;
const HAS_MASKED_BITS: f32 = -0.5;
const LOCAL_IS_NONZERO: f32 = 0.25;
const LOADED_IS_NONZERO: f32 = -0.3;

/// What the code does from the start of a block to the next branch or label.
#[derive(Clone, Copy, Default)]
struct BlockSummary {
    /// Every path from it ends in a trap or a throw. That includes the `unreachable` after a call that never returns.
    is_cold: bool,
    returns: bool,
    has_call: bool,
    enters_loop: bool,
    predecessor_count: u32,
    has_warm_successor: bool,
    /// The outgoing edge that was visited last.
    last_edge: Option<EdgeId>,
}

pub fn estimate_probabilities(body: &Body, hints: &BranchHints) -> IndexVec<EdgeId, f32> {
    let cfg = &body.cfg;
    let mut probabilities = index_vec![1.0; cfg.edges.len()];
    let mut blocks: IndexVec<BlockId, _> = index_vec![BlockSummary::default(); cfg.blocks.len() + 1];
    blocks[cfg.get_exit()].returns = true;
    cfg.edges.iter().for_each(|edge| blocks[edge.target].predecessor_count += 1);
    let mut instrs = body.significant_instrs.iter().rev().peekable();
    // In reverse order, each block follows its successors, except loop headers.
    for (id, block) in cfg.blocks.iter_enumerated().rev() {
        let opcode = body[block.terminator].opcode;
        instrs.next();
        while let Some(&instr) = instrs.next_if(|&&instr| !body[instr].opcode.is_terminator()) {
            blocks[id].has_call |= body[instr].opcode.is_call();
        }
        for edge_id in cfg.list_edges(id) {
            let edge = &cfg.edges[edge_id];
            let (target, terminator) = (blocks[edge.target], cfg.blocks[edge.source].terminator);
            let source = &mut blocks[edge.source];
            source.has_warm_successor |= !target.is_cold;
            match edge.kind {
                EdgeKind::Catch | EdgeKind::Handler => probabilities[edge_id] = COLD_PROBABILITY,
                EdgeKind::Fallthrough => {
                    source.returns = target.returns;
                    source.has_call |= target.has_call;
                    source.enters_loop = target.enters_loop;
                }
                EdgeKind::Jump | EdgeKind::Exit => {
                    source.enters_loop = opcode == Opcode::Loop;
                    source.returns = target.returns && !source.enters_loop;
                }
                _ if opcode == Opcode::BrTable => {
                    let weight = if target.is_cold { COLD_PROBABILITY } else { 1.0 };
                    probabilities[edge_id] = weight / cfg.list_edges(id).len() as f32;
                }
                EdgeKind::Arm | EdgeKind::Branch => {
                    let Some(sibling_id) = source.last_edge.replace(edge_id) else { continue };
                    let [true_id, false_id] =
                        if edge.successor == 1 { [edge_id, sibling_id] } else { [sibling_id, edge_id] };
                    let score = |id| score_successor(body, &blocks, &cfg.edges[id]);
                    let condition_score = match hints.find_hint(body, terminator) {
                        Some(is_taken) => negate_unless(is_taken, HINTED),
                        None if cfg.is_to_loop_header(&cfg.edges[true_id]) => 0.0,
                        None => score_condition(body, terminator),
                    };
                    let odds = compute_odds(score(true_id) - score(false_id) + condition_score);
                    (probabilities[true_id], probabilities[false_id]) = (odds / (1.0 + odds), 1.0 / (1.0 + odds));
                }
            }
        }
        blocks[id].is_cold = !blocks[id].has_warm_successor
            || matches!(opcode, Opcode::Unreachable | Opcode::Throw | Opcode::ThrowRef | Opcode::Rethrow);
    }
    probabilities
}

/// Approximates `e^log_odds` by `(1 + log_odds / 256)^256`. `f32::exp` varies by platform, and the output must not.
fn compute_odds(log_odds: f32) -> f32 {
    (0..8).fold(1.0 + log_odds / 256.0, |power, _| power * power)
}

fn negate_unless(is_positive: bool, score: f32) -> f32 {
    if is_positive { score } else { -score }
}

fn score_successor(body: &Body, blocks: &IndexVec<BlockId, BlockSummary>, edge: &Edge) -> f32 {
    let (cfg, target) = (&body.cfg, blocks[edge.target]);
    let leaves_loop = cfg.regions[edge.label].loop_depth < cfg.get_region(edge.source).loop_depth;
    if cfg.is_to_loop_header(edge) {
        return if leaves_loop { 0.0 } else { BACK_EDGE };
    }
    let is_only_predecessor = target.predecessor_count == 1;
    let heuristics = [
        (target.is_cold, COLD),
        (leaves_loop, LOOP_EXIT),
        (target.returns, RETURN),
        (target.has_call && is_only_predecessor, CALL),
        (target.enters_loop && is_only_predecessor, LOOP_ENTRY),
        (target.predecessor_count > MAX_UNCOMMON_PREDECESSORS, COMMON_TARGET),
    ];
    heuristics.into_iter().map(|(applies, score)| if applies { score } else { 0.0 }).sum()
}

/// The log-odds that the operand of `branch` is not zero, from the instructions that compute it.
fn score_condition(body: &Body, branch: InstrIdx) -> f32 {
    use Opcode::*;
    let mut earlier = (0..branch.0).rev().map(InstrIdx).peekable();
    let is_negated = earlier.next_if(|&instr| matches!(body[instr].opcode, I32Eqz | I64Eqz)).is_some();
    let (Some(operator), If | BrIf) = (earlier.next(), body[branch].opcode) else { return 0.0 };
    let constant = earlier.next().filter(|&instr| matches!(body[instr].opcode, I32Const | I64Const));
    // These are the encodings of -1, 0 and 1.
    let is_near_zero =
        constant.map(|instr| matches!(body.program.bytes[body[instr].offset as usize + 1], 0x7f | 0 | 1));
    let (equal_score, signed_less_score) = match is_near_zero {
        Some(true) => (0.0, IS_NEGATIVE),
        Some(false) => (EQUALS_CONSTANT, 0.0),
        None => (0.0, IS_LESS),
    };
    let score = match body[operator].opcode {
        I32Eq | I64Eq => equal_score,
        I32Ne | I64Ne => -equal_score,
        I32LtS | I32LeS | I64LtS | I64LeS => signed_less_score,
        I32GtS | I32GeS | I64GtS | I64GeS => -signed_less_score,
        I32LtU | I32LeU | I64LtU | I64LeU => IS_LESS,
        I32GtU | I32GeU | I64GtU | I64GeU => -IS_LESS,
        I32And | I64And if constant.is_some() => HAS_MASKED_BITS,
        LocalGet | LocalTee => LOCAL_IS_NONZERO,
        I32Load | I64Load | I32Load8U | I32Load16U => LOADED_IS_NONZERO,
        _ => 0.0,
    };
    negate_unless(!is_negated, score)
}
