//! The control flow of a Go function's source, and where that enters a line.
//!
//! Go compiles each jump to `i32.const pc  local.set 0  br $dispatch`, where `$dispatch` is a loop around the `br_table`
//! that also selects the resume point. Here such a jump is an edge to its real target, and a resumption is no edge.

use super::{find_return_pc, read_constant};
use crate::program::{BlockId, Body, EdgeKind, InstrIdx, Opcode};
use index_vec::{IndexVec, index_vec};
use smallvec::SmallVec;
use std::collections::BTreeSet;

/// A block tracks this many of its latest lines, which keeps the work linear.
const MAX_TRACKED_LINES: usize = 32;

/// A file and a line in it.
type Line = (u32, u32);
/// The latest lines of a block, each with the instruction that enters it there, if one does.
type Lines = SmallVec<[(Line, Option<InstrIdx>); 4]>;
type Blocks = SmallVec<[BlockId; 2]>;

/// What Go adds to a function for unwinding and resuming it.
pub struct Prologue {
    /// The `br_table` that selects the resume point.
    dispatch: Option<InstrIdx>,
    /// The `if` that grows the stack, and then starts the function again.
    stack_check: Option<InstrIdx>,
    /// The first instruction that runs once in each execution.
    end: InstrIdx,
}

impl Prologue {
    /// `None` unless `body` has lines from Go's tables, which implies that it has Go's structure.
    pub fn find(body: &Body) -> Option<Prologue> {
        let program = body.program;
        if !super::has_go_table(program) || !program.lines().is_from_go || !program.has_lines(body.function) {
            return None;
        }
        let dispatch = body.significant_instrs.iter().copied().find(|&instr| body[instr].opcode == Opcode::BrTable);
        let restart = body.list_live_calls().next().filter(|&call| find_return_pc(body, call) == Some(0));
        let region = restart.map(|call| body.cfg.get_region(body.cfg.find_block(call)));
        let region = region.filter(|region| region.opcode == Opcode::If);
        let get_terminator = |block: BlockId| body.cfg.blocks[block].terminator;
        let last = region.map(|region| get_terminator(BlockId(region.target.0 - 1))).or(dispatch);
        let stack_check = region.map(|region| get_terminator(region.opener));
        // Every function starts by copying the stack pointer to a local.
        Some(Prologue { dispatch, stack_check, end: last.map_or(InstrIdx(2), InstrIdx::next) })
    }

    /// Whether the branch `instr` only serves unwinding or resumption, and so is not in the source.
    pub fn is_generated_branch(&self, body: &Body, instr: InstrIdx) -> bool {
        [self.dispatch, self.stack_check].contains(&Some(instr)) || is_unwind_test(body, instr)
    }

    /// The instructions that enter a line, in order. The rules are those of [`Body::find_line_entries`].
    pub fn find_line_entries(&self, body: &Body) -> Vec<InstrIdx> {
        let (successors, predecessors) = self.build_graph(body);
        let continues =
            |block: BlockId| matches!(predecessors[block][..], [only] if only < block && successors[only].len() == 1);
        let mut lines: IndexVec<BlockId, Lines> = index_vec![Lines::new(); successors.len()];
        let (mut entries, mut first_entries) = (BTreeSet::new(), Vec::new());
        // The first block of the straight-line sequence that each block is in.
        let mut leaders: IndexVec<BlockId, BlockId> = IndexVec::new();
        let mut first_instr = InstrIdx(0);
        for (block, data) in body.cfg.blocks.iter_enumerated() {
            let previous = continues(block).then(|| predecessors[block][0]);
            leaders.push(previous.map_or(block, |previous| leaders[previous]));
            let mut current = previous.map(|previous| lines[previous].clone()).unwrap_or_default();
            let start = std::mem::replace(&mut first_instr, data.terminator.next()).max(self.end);
            for instr in (start.0..=data.terminator.0).map(InstrIdx) {
                let Some(line) = find_line(body, instr) else { continue };
                if current.iter().all(|&(seen, _)| seen != line) {
                    first_entries.push((leaders[block], line, instr, current.is_empty()));
                    current.insert(0, (line, Some(instr)));
                    current.truncate(MAX_TRACKED_LINES);
                }
            }
            lines[block] = current;
        }
        // A sequence with no line passes on the lines that all its predecessors were on.
        for block in lines.indices() {
            if let (true, [first, others @ ..]) = (lines[block].is_empty(), &predecessors[block][..]) {
                let common = lines[*first].iter().filter(|(line, _)| is_on_line(&lines, others, *line));
                lines[block] = common.map(|&(line, _)| (line, None)).collect();
            }
        }
        let mut redundant = Vec::new();
        for (leader, line, instr, is_first) in first_entries {
            let incoming = &predecessors[leader];
            if !incoming.is_empty() && is_on_line(&lines, incoming, line) {
                continue;
            }
            entries.insert(instr);
            // This entry counts for the blocks that end on its line and have no other successor.
            let sources = incoming.iter().filter(|&&source| is_first && successors[source].len() == 1);
            let last_entries = sources.filter_map(|&source| lines[source].first().filter(|(last, _)| *last == line)?.1);
            redundant.extend(last_entries.filter(|&entry| entry != instr));
        }
        redundant.iter().for_each(|entry| _ = entries.remove(entry));
        entries.into_iter().collect()
    }

    /// The successors and the predecessors of each block.
    fn build_graph(&self, body: &Body) -> (IndexVec<BlockId, Blocks>, IndexVec<BlockId, Blocks>) {
        let cfg = &body.cfg;
        let dispatch_edges = self.dispatch.into_iter().flat_map(|instr| cfg.list_edges(cfg.find_block(instr)));
        let resume_blocks: Vec<_> = dispatch_edges.map(|id| cfg.edges[id].target).collect();
        let mut successors = index_vec![Blocks::new(); cfg.blocks.len()];
        let mut predecessors = successors.clone();
        for edge in cfg.edges.iter().filter(|edge| edge.target != cfg.get_exit()) {
            let terminator = cfg.blocks[edge.source].terminator;
            let target = match body[terminator].opcode {
                Opcode::BrTable if edge.successor > 0 => continue,
                Opcode::BrIf if is_unwind_test(body, terminator) && edge.kind == EdgeKind::Branch => continue,
                Opcode::Br if cfg.is_to_loop_header(edge) => {
                    let pc = terminator.0.checked_sub(2).and_then(|instr| read_constant(body, InstrIdx(instr)));
                    pc.and_then(|pc| resume_blocks.get(pc as usize).copied()).unwrap_or(edge.target)
                }
                _ => edge.target,
            };
            if target != cfg.get_exit() && !is_in_failure_path(body, edge.source) {
                // Control does not come back from a failed check, so the code after the check continues the code before.
                successors[edge.source].extend((!is_in_failure_path(body, target)).then_some(target));
                predecessors[target].push(edge.source);
            }
        }
        (successors, predecessors)
    }
}

fn is_on_line(lines: &IndexVec<BlockId, Lines>, blocks: &[BlockId], line: Line) -> bool {
    blocks.iter().all(|&block| lines[block].iter().any(|&(seen, _)| seen == line))
}

fn find_line(body: &Body, index: InstrIdx) -> Option<Line> {
    let instr = body[index];
    let has_line =
        !instr.is_dead && !instr.opcode.is_delimiter() && !matches!(instr.opcode, Opcode::Block | Opcode::Loop);
    let location = has_line.then(|| body.program.lines().find_location(instr.offset))??;
    Some((location.file, location.line))
}

/// Whether `instr` tests the result of a call: `call $f  global.get $sp  local.set 1  br_if $unwind`.
fn is_unwind_test(body: &Body, instr: InstrIdx) -> bool {
    let preceding = body.instrs.raw[..instr.0 as usize].last_chunk();
    preceding.is_some_and(|[call, get, set]| {
        call.opcode.is_call() && (get.opcode, set.opcode) == (Opcode::GlobalGet, Opcode::LocalSet)
    })
}

/// Whether `block` is in an `if` that grows the stack or reports a nil pointer. That starts with a call that unwinds.
fn is_in_failure_path(body: &Body, block: BlockId) -> bool {
    let region = body.cfg.get_region(block);
    region.opcode == Opcode::If && {
        let terminator = body.cfg.blocks[region.opener.next()].terminator;
        body[terminator].opcode == Opcode::BrIf && is_unwind_test(body, terminator)
    }
}
