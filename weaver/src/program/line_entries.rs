//! Where control enters a source line, so that a line's count is how often it was entered.
//!
//! Within a basic block a line is entered once, however its instructions are interleaved with others. A block does not
//! enter a line that every predecessor was already on. The first line of a loop is entered once more for each back
//! edge that is taken, which is how gcov counts.

use super::{BlockId, Body, EdgeKind, InstrIdx, Opcode, RegionId};
use index_vec::{IndexVec, index_vec};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::collections::BTreeSet;

/// A file, a line in it, and which inlined copy of that line.
type Line = (u32, u32, u32);
type LineSet = SmallVec<[Line; 4]>;

/// A block tracks this many of its latest lines, which keeps the work linear.
const MAX_TRACKED_LINES: usize = 32;
/// The most instructions that unoptimised code takes to branch on a condition that it has computed.
const MAX_BRANCH_LENGTH: usize = 16;

/// Intersects the lines of two paths. `None` stands for no path.
fn intersect_lines(lines: &mut Option<LineSet>, incoming: &Option<LineSet>) {
    match (lines.as_mut(), incoming) {
        (Some(lines), Some(incoming)) => lines.retain(|line| incoming.contains(line)),
        (None, _) => lines.clone_from(incoming),
        _ => {}
    }
}

struct LoopState {
    /// The lines that control was on when it reached the loop, and the entries of the block there.
    preheader_lines: LineSet,
    preheader_entries: Vec<(InstrIdx, Line)>,
    /// Its first instruction that has a line.
    header: Option<(InstrIdx, Line)>,
    /// Each back edge's branch, and if that is unconditional, where its block entered the header's line.
    back_edges: Vec<(InstrIdx, Option<InstrIdx>)>,
}

struct LineAnalysis<'b> {
    body: &'b Body<'b>,
    entries: BTreeSet<InstrIdx>,
    /// The lines that all the paths seen so far to each block were on.
    incoming_lines: IndexVec<BlockId, Option<LineSet>>,
    /// The lines at each `if` whose false successor has not been reached yet.
    condition_lines: FxHashMap<BlockId, Option<LineSet>>,
    open_loops: FxHashMap<RegionId, LoopState>,
    current_lines: Option<LineSet>,
    /// Since the last leader: the lines that control was already on, and the entries to others.
    inherited_lines: LineSet,
    recent_entries: Vec<(InstrIdx, Line)>,
    /// No instruction since the last leader has had a line.
    is_before_first_line: bool,
    /// The offset of the last leader but the function's first, or zero.
    leader_offset: u32,
}

impl Body<'_> {
    /// The instructions that enter a line, in order.
    pub fn find_line_entries(&self) -> Vec<InstrIdx> {
        let mut analysis = LineAnalysis {
            body: self,
            entries: BTreeSet::new(),
            incoming_lines: index_vec![None; self.cfg.blocks.len() + 1],
            condition_lines: FxHashMap::default(),
            open_loops: FxHashMap::default(),
            current_lines: Some(LineSet::new()),
            inherited_lines: LineSet::new(),
            recent_entries: Vec::new(),
            is_before_first_line: true,
            leader_offset: 0,
        };
        let mut block = BlockId(0);
        for (index, instr) in self.instrs.iter_enumerated() {
            if instr.is_leader {
                analysis.is_before_first_line = true;
                analysis.recent_entries.clear();
                analysis.leader_offset = if index == InstrIdx(0) { 0 } else { instr.offset };
            }
            if !instr.is_dead {
                analysis.visit_instr(index, self.cfg.get_region(block).innermost_loop);
            }
            if index == self.cfg.blocks[block].terminator {
                analysis.leave_block(block, index);
                block = block.next();
            }
        }
        analysis.entries.into_iter().collect()
    }
}

impl LineAnalysis<'_> {
    fn get_line(&self, index: InstrIdx) -> Option<Line> {
        let instr = self.body[index];
        // A structural instruction carries whatever line came before it.
        let is_structural = instr.opcode.is_delimiter() || matches!(instr.opcode, Opcode::Block | Opcode::Loop);
        let location = self.body.program.lines().find_location(instr.offset).filter(|_| !is_structural)?;
        Some((location.file, location.line, self.body.program.get_inlined_instances().find_instance(instr.offset)))
    }

    /// Whether the instruction has its line only because Binaryen dropped the row that ended that line in an earlier block.
    fn has_stale_row(&self, index: InstrIdx) -> bool {
        let lines = self.body.program.lines();
        lines.is_from_binaryen
            && lines.find_row_start(self.body[index].offset).is_some_and(|start| start < self.leader_offset)
    }

    fn visit_instr(&mut self, index: InstrIdx, innermost_loop: Option<RegionId>) {
        let Some(line) = self.get_line(index).filter(|_| !self.has_stale_row(index)) else { return };
        if std::mem::take(&mut self.is_before_first_line) {
            self.inherited_lines = self.current_lines.take().unwrap_or_default();
        }
        let mut is_loop_head_line = false;
        if let Some(state) = innermost_loop.and_then(|id| self.open_loops.get_mut(&id)) {
            is_loop_head_line =
                state.header.get_or_insert((index, line)).1 != line && state.preheader_lines.contains(&line);
        }
        let lines = self.current_lines.get_or_insert_default();
        if lines.contains(&line) {
            return;
        }
        lines.insert(0, line);
        lines.truncate(MAX_TRACKED_LINES);
        // Where the head of a `for` spans lines, its branches have the first line, which runs only once.
        let is_entered = self.inherited_lines.contains(&line) || is_loop_head_line && self.only_branches(index, line);
        if !is_entered {
            self.entries.insert(index);
            self.recent_entries.push((index, line));
        }
    }

    /// Whether the code of `line` that starts at `index` does nothing but branch.
    fn only_branches(&self, index: InstrIdx, line: Line) -> bool {
        use Opcode::*;
        let is_setup = |opcode| matches!(opcode, LocalGet | LocalSet | I32Const | I32And | I32Eqz | Block);
        let mut following = (index.0..).map(InstrIdx).zip(&self.body.instrs[index..]).take(MAX_BRANCH_LENGTH);
        following
            .find(|(_, instr)| !is_setup(instr.opcode))
            .is_some_and(|(last, instr)| matches!(instr.opcode, Br | BrIf) && self.get_line(last) == Some(line))
    }

    fn leave_block(&mut self, block: BlockId, terminator: InstrIdx) {
        let (cfg, opcode) = (&self.body.cfg, self.body[terminator].opcode);
        let exit_lines = self.current_lines.take();
        for edge in cfg.list_edges(block).map(|id| &cfg.edges[id]) {
            let lines = match edge.kind {
                EdgeKind::Exit | EdgeKind::Handler => continue,
                _ if opcode == Opcode::Loop => self.enter_loop(edge.label, exit_lines.clone()),
                _ if cfg.is_to_loop_header(edge) => {
                    self.add_back_edge(edge.label, cfg.blocks[edge.source].terminator);
                    continue;
                }
                // An exception may come from any line.
                EdgeKind::Catch => Some(LineSet::new()),
                _ if edge.source != block => self.condition_lines.remove(&edge.source).flatten(),
                _ => exit_lines.clone(),
            };
            intersect_lines(&mut self.incoming_lines[edge.target], &lines);
        }
        if opcode == Opcode::If {
            self.condition_lines.insert(block, exit_lines);
        } else if opcode == Opcode::End
            && let Some(state) = self.open_loops.remove(&cfg.blocks[block].region)
        {
            self.count_iterations_once(state);
        }
        self.current_lines = self.incoming_lines[block.next()].take();
    }

    /// Returns the lines at the loop's header.
    fn enter_loop(&mut self, id: RegionId, preheader_lines: Option<LineSet>) -> Option<LineSet> {
        let state = LoopState {
            preheader_lines: preheader_lines.unwrap_or_default(),
            preheader_entries: std::mem::take(&mut self.recent_entries),
            header: None,
            back_edges: Vec::new(),
        };
        self.open_loops.insert(id, state);
        self.is_before_first_line = true;
        Some(LineSet::new())
    }

    fn add_back_edge(&mut self, id: RegionId, branch: InstrIdx) {
        let state = self.open_loops.get_mut(&id).expect("a back edge is inside its loop");
        let header_line = state.header.filter(|_| self.body[branch].opcode == Opcode::Br).map(|(_, line)| line);
        let mut recent_entries = self.recent_entries.iter().rev().take(MAX_TRACKED_LINES);
        let entry = recent_entries.find(|(_, line)| Some(*line) == header_line);
        state.back_edges.push((branch, entry.map(|&(index, _)| index)));
    }

    /// So far the loop's header enters its line in each iteration, even if control is already on that line.
    fn count_iterations_once(&mut self, state: LoopState) {
        let Some((header, line)) = state.header else { return };
        let can_count =
            |branch: InstrIdx| self.body[branch].opcode == Opcode::Br && self.get_line(branch) == Some(line);
        if state.preheader_lines.contains(&line) && state.back_edges.iter().all(|&(branch, _)| can_count(branch)) {
            // The back edges count instead of the header, since the edge into the loop must not.
            self.entries.remove(&header);
            self.entries.extend(state.back_edges.iter().map(|&(branch, entry)| entry.unwrap_or(branch)));
        } else {
            // The header counts for the blocks whose only successor it is.
            let preheader_entry = state.preheader_entries.iter().find(|entry| entry.1 == line).map(|entry| entry.0);
            let redundant = state.back_edges.iter().filter_map(|&(_, entry)| entry).chain(preheader_entry);
            for entry in redundant.filter(|&entry| entry != header) {
                self.entries.remove(&entry);
            }
        }
    }
}
