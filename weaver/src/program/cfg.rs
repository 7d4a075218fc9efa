//! The control-flow graph of one function, with the tree of its structured regions and loops.
//!
//! Every control instruction and tail call ends a basic block, so the blocks are in code order and block `n + 1` starts
//! right after the terminator of block `n`. Only an edge to a loop header goes backwards, so one pass over the blocks
//! is a topological order. Code that validation finds dead has no edges.
//!
//! ```text
//! b0   local.get 0  if     Arm 1 -> b1
//! b1     call $f  end      Jump -> b2,  Branch 0 from b0 -> b2
//! b2   end                 Exit
//! ```

use super::Opcode;
use crate::indices::define_index;
use index_vec::{Idx, IndexVec};

define_index! {
    /// An index among the instructions of one body.
    InstrIdx
}
define_index! {
    /// A basic block. The index one past the last block is the function's exit.
    BlockId
}
define_index!(EdgeId);
define_index!(RegionId);

impl InstrIdx {
    pub fn next(self) -> InstrIdx {
        InstrIdx(self.0 + 1)
    }
}

impl BlockId {
    pub fn next(self) -> BlockId {
        BlockId(self.0 + 1)
    }
}

impl RegionId {
    pub const FUNCTION: RegionId = RegionId(0);
}

pub struct BasicBlock {
    pub terminator: InstrIdx,
    /// The innermost region that contains the block.
    pub region: RegionId,
    first_edge: u32,
}

/// The function body, or a `block`, `loop`, `if`, `try` or `try_table` in it.
pub struct Region {
    /// `Block` for the function body.
    pub opcode: Opcode,
    /// How many regions enclose it.
    pub depth: u32,
    /// The block that its opening instruction ends.
    pub opener: BlockId,
    /// The block at which a branch to its label continues.
    pub target: BlockId,
    /// The innermost loop that contains it or is it. A loop's parent in the loop tree is that of its opener's region.
    pub innermost_loop: Option<RegionId>,
    pub loop_depth: u32,
    /// A live branch or catch clause names its label.
    pub is_targeted: bool,
    pub is_dead: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EdgeKind {
    /// Past a `block`, `try`, `try_table` or `end`, to a block that has no other predecessor.
    Fallthrough,
    /// The only successor of its source, to a label.
    Jump,
    /// A conditional successor whose target has no other predecessor, so code for it goes at the start of the target.
    Arm,
    /// A conditional successor that goes to a label. Code for it must split the edge.
    Branch,
    /// A catch clause of a `try_table`, from any instruction inside. Code for it must split the edge.
    Catch,
    /// Into a legacy `catch` or `catch_all`, from any instruction of its `try`.
    Handler,
    /// A return, a tail call, a throw or a trap.
    Exit,
}

#[derive(Clone, Copy)]
pub struct Edge {
    pub kind: EdgeKind,
    /// The block whose terminator has this successor.
    pub source: BlockId,
    pub target: BlockId,
    /// Its number among the terminator's successors, as `jp.way` gives it.
    pub successor: u32,
    /// The region whose label it names, or else the one that it is in or leaves.
    pub label: RegionId,
}

pub struct Cfg {
    pub blocks: IndexVec<BlockId, BasicBlock>,
    /// In the order in which code for them would be written. See [`Cfg::list_edges`].
    pub edges: IndexVec<EdgeId, Edge>,
    pub regions: IndexVec<RegionId, Region>,
}

impl Cfg {
    pub fn get_exit(&self) -> BlockId {
        self.blocks.next_idx()
    }

    /// The edges whose code is written at the terminator of `block`. The false successor of an `if` is written at its
    /// `else` or `end`, and the catch clauses of a `try_table` at its `end`; their source is the opening block.
    pub fn list_edges(
        &self,
        block: BlockId,
    ) -> impl DoubleEndedIterator<Item = EdgeId> + ExactSizeIterator + Clone + use<> {
        let end = self.blocks.get(block.next()).map_or(self.edges.len() as u32, |next| next.first_edge);
        (self.blocks[block].first_edge..end).map(EdgeId)
    }

    pub fn find_block(&self, instr: InstrIdx) -> BlockId {
        BlockId::from_usize(self.blocks.raw.partition_point(|block| block.terminator < instr))
    }

    pub fn get_region(&self, block: BlockId) -> &Region {
        &self.regions[self.blocks[block].region]
    }

    pub fn has_region(&self, predicate: impl Fn(Opcode) -> bool) -> bool {
        self.regions.iter().any(|region| predicate(region.opcode))
    }

    /// Whether the edge enters a loop, or starts its next iteration.
    pub fn is_to_loop_header(&self, edge: &Edge) -> bool {
        matches!(edge.kind, EdgeKind::Jump | EdgeKind::Branch | EdgeKind::Catch)
            && self.regions[edge.label].opcode == Opcode::Loop
    }
}

impl Region {
    /// Whether the block after its `end` can have other predecessors than the block before.
    pub fn ends_in_merge(&self) -> bool {
        self.opcode != Opcode::Loop && (self.opcode != Opcode::Block || self.is_targeted)
    }
}

/// A region whose `end` has not been read yet.
struct OpenRegion {
    id: RegionId,
    /// How many `else`, `catch` or `catch_all` clauses it has had.
    clause_count: u32,
    /// The label of each catch clause of a `try_table`.
    catch_labels: Vec<RegionId>,
}

/// Builds the graph while a body is decoded. It has the only label stack that is used to find control flow.
pub(super) struct CfgBuilder {
    cfg: Cfg,
    open_regions: Vec<OpenRegion>,
    /// Validation finds that the next instruction cannot run.
    pub is_dead: bool,
    /// The next live instruction starts a `block()` join point.
    pub is_at_leader: bool,
}

impl CfgBuilder {
    /// `code_bytes` is the size of the body, from which that of the graph is estimated.
    pub fn new(code_bytes: usize) -> CfgBuilder {
        let function = Region {
            opcode: Opcode::Block,
            depth: 0,
            opener: BlockId(0),
            target: BlockId(0),
            innermost_loop: None,
            loop_depth: 0,
            is_targeted: false,
            is_dead: false,
        };
        let block_count = code_bytes / 8 + 8;
        let (mut regions, mut open_regions) = (IndexVec::with_capacity(block_count / 2), Vec::with_capacity(16));
        regions.push(function);
        open_regions.push(OpenRegion { id: RegionId::FUNCTION, clause_count: 0, catch_labels: Vec::new() });
        CfgBuilder {
            cfg: Cfg {
                blocks: IndexVec::with_capacity(block_count),
                edges: IndexVec::with_capacity(block_count),
                regions,
            },
            open_regions,
            is_dead: false,
            is_at_leader: true,
        }
    }

    /// The index that a `catch` or `catch_all` at the current instruction has among the clauses of its `try`.
    pub fn get_clause_index(&self) -> u32 {
        self.open_regions.last().map_or(0, |open| open.clause_count)
    }

    /// Ends the current block. `label_depths` are the terminator's labels, in the order of its successors.
    pub fn terminate_block(&mut self, terminator: InstrIdx, opcode: Opcode, label_depths: &[u32]) {
        let region = self.open_regions.last().expect(super::VALIDATED).id;
        let block = self.cfg.blocks.push(BasicBlock { terminator, region, first_edge: self.cfg.edges.len() as u32 });
        if opcode.opens_block() {
            return self.open_region(block, opcode, label_depths);
        } else if opcode.is_delimiter() {
            return self.delimit_region(block, opcode);
        }
        match opcode {
            _ if self.is_dead => {}
            Opcode::Br => {
                let label = self.resolve_label(label_depths[0]);
                self.add_edge(EdgeKind::Jump, block, 0, label);
            }
            Opcode::BrTable => {
                for (successor, &depth) in (0..).zip(label_depths) {
                    let label = self.resolve_label(depth);
                    self.add_edge(EdgeKind::Branch, block, successor, label);
                }
            }
            _ if opcode.is_conditional_branch() => {
                let label = self.resolve_label(label_depths[0]);
                self.add_edge(EdgeKind::Branch, block, 1, label);
                self.add_edge(EdgeKind::Arm, block, 0, region);
            }
            _ => self.add_edge(EdgeKind::Exit, block, 0, RegionId::FUNCTION),
        }
        self.is_dead |= opcode.never_falls_through();
        self.is_at_leader = true;
    }

    fn resolve_label(&mut self, depth: u32) -> RegionId {
        let label = self.open_regions[self.open_regions.len() - 1 - depth as usize].id;
        self.cfg.regions[label].is_targeted = true;
        label
    }

    /// The edge goes to the next block. [`CfgBuilder::finish`] redirects those that go to a label.
    fn add_edge(&mut self, kind: EdgeKind, source: BlockId, successor: u32, label: RegionId) {
        self.cfg.edges.push(Edge { kind, source, target: self.cfg.blocks.next_idx(), successor, label });
    }

    fn open_region(&mut self, opener: BlockId, opcode: Opcode, label_depths: &[u32]) {
        let live_depths = if self.is_dead { &[] } else { label_depths };
        let catch_labels = live_depths.iter().map(|&depth| self.resolve_label(depth)).collect();
        let (id, parent_id, is_loop) =
            (self.cfg.regions.next_idx(), self.cfg.blocks[opener].region, opcode == Opcode::Loop);
        let parent = &self.cfg.regions[parent_id];
        let region = Region {
            opcode,
            depth: parent.depth + 1,
            opener,
            target: opener.next(),
            innermost_loop: if is_loop { Some(id) } else { parent.innermost_loop },
            loop_depth: parent.loop_depth + u32::from(is_loop),
            is_targeted: false,
            is_dead: self.is_dead,
        };
        self.cfg.regions.push(region);
        self.open_regions.push(OpenRegion { id, clause_count: 0, catch_labels });
        match opcode {
            _ if self.is_dead => {}
            Opcode::Loop => self.add_edge(EdgeKind::Jump, opener, 0, id),
            Opcode::If => self.add_edge(EdgeKind::Arm, opener, 1, id),
            _ => self.add_edge(EdgeKind::Fallthrough, opener, 0, id),
        }
        self.is_at_leader |= matches!(opcode, Opcode::Loop | Opcode::If);
    }

    fn delimit_region(&mut self, block: BlockId, delimiter: Opcode) {
        let open = self.open_regions.pop().expect(super::VALIDATED);
        let region = &self.cfg.regions[open.id];
        let Region { opcode, opener, is_dead, is_targeted, .. } = *region;
        if !self.is_dead {
            let kind = match region.ends_in_merge() {
                _ if open.id == RegionId::FUNCTION => EdgeKind::Exit,
                true => EdgeKind::Jump,
                false => EdgeKind::Fallthrough,
            };
            self.add_edge(kind, block, 0, open.id);
        }
        self.is_at_leader |= std::mem::replace(&mut self.is_dead, is_dead);
        if !matches!(delimiter, Opcode::End | Opcode::Delegate) {
            match delimiter {
                _ if is_dead => {}
                Opcode::Else => self.add_edge(EdgeKind::Arm, opener, 0, open.id),
                _ => self.add_edge(EdgeKind::Handler, block, open.clause_count, open.id),
            }
            self.is_at_leader = true;
            return self.open_regions.push(OpenRegion { clause_count: open.clause_count + 1, ..open });
        }
        if opcode == Opcode::If && open.clause_count == 0 && !is_dead {
            self.add_edge(EdgeKind::Branch, opener, 0, open.id);
        }
        for (successor, label) in (0..).zip(open.catch_labels) {
            self.add_edge(EdgeKind::Catch, opener, successor, label);
        }
        if opcode != Opcode::Loop {
            self.cfg.regions[open.id].target = block.next();
            self.is_at_leader |=
                is_targeted || opcode == Opcode::If || (opcode, delimiter) == (Opcode::Try, Opcode::End);
        }
    }

    pub fn finish(mut self) -> Cfg {
        for edge in &mut self.cfg.edges {
            if matches!(edge.kind, EdgeKind::Jump | EdgeKind::Branch | EdgeKind::Catch | EdgeKind::Exit) {
                edge.target = self.cfg.regions[edge.label].target;
            }
        }
        self.cfg
    }
}
