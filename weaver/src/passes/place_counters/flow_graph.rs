//! Derives the weighted flow graph from the control-flow graph.
//!
//! A flow edge spans as many basic blocks as always run together, and is cut at each call that may not return.

use super::frequencies::Frequencies;
use crate::analysis::{Analyses, CountingMode, StateUsage};
use crate::aspect::Kind;
use crate::plan::{Chain, FlowEdge, FunctionPlan, InsertionPoint, InstrSites, SiteIdx};
use crate::program::{BlockId, Body, EdgeId, EdgeKind, FuncIdx, InstrIdx, Opcode, RegionId};
use index_vec::{IndexVec, index_vec};
use petgraph::unionfind::UnionFind;
use rustc_hash::FxHashMap;

/// The node of the entry and the exit. See [`FlowEdge`].
const OUTSIDE: u32 = 0;

#[derive(Clone, Copy, Default)]
struct BlockFlow {
    /// The node at its start, if it is a label's target.
    entry_node: Option<u32>,
    /// The node at its end, if it has several successors.
    exit_node: u32,
    /// The latest successor of a `br_table` that leads to it and has no advice, and the index of its flow edge.
    table_successor: Option<(EdgeId, usize)>,
}

pub struct FlowGraph {
    /// In code order, so the first is the entry edge.
    pub edges: Vec<FlowEdge>,
    pub nodes: UnionFind<u32>,
    /// See [`CounterPlacement`](crate::plan::CounterPlacement).
    pub counted_calls: Vec<InstrIdx>,
    pub merged_successors: FxHashMap<EdgeId, EdgeId>,
}

struct FlowGraphBuilder<'b> {
    plan: &'b FunctionPlan<'b>,
    body: &'b Body<'b>,
    usage: &'b StateUsage,
    edges: Vec<FlowEdge>,
    /// Nodes are merged where the flow between them can have no counter.
    nodes: UnionFind<u32>,
    blocks: IndexVec<BlockId, BlockFlow>,
    /// Whether the last of `edges` reaches the current instruction.
    is_edge_open: bool,
    frequency: f32,
    frequencies: Frequencies,
    merged_successors: FxHashMap<EdgeId, EdgeId>,
}

pub fn build(plan: &FunctionPlan, body: &Body, analyses: &Analyses) -> FlowGraph {
    let Analyses { graph, states: usage, unwinding, derived_entries, branch_hints, .. } = analyses;
    let may_unwind = |target| unwinding.may_unwind(graph, graph.get_callee_node(target));
    let mut builder = FlowGraphBuilder {
        plan,
        body,
        usage,
        edges: Vec::new(),
        nodes: UnionFind::new(1),
        blocks: index_vec![BlockFlow::default(); body.cfg.blocks.len() + 1],
        is_edge_open: false,
        frequency: 1.0,
        frequencies: Frequencies::estimate(body, branch_hints),
        merged_successors: FxHashMap::default(),
    };
    builder.blocks[body.cfg.get_exit()].entry_node = Some(OUTSIDE);
    builder.begin_edge(OUTSIDE, InsertionPoint::Entry, 1.0);
    let (mut block, mut counted_calls) = (BlockId(0), Vec::new());
    for sites in plan.group_sites(&body.significant_instrs) {
        let (instr, mut advice_may_not_return) = (body[sites.instr], false);
        for (index, site) in sites.list_inline() {
            if site.shadow.kind == Kind::Instr && !instr.opcode.is_control() {
                builder.mark_if_needed(&site.chain, None);
                advice_may_not_return = site.chain.may_not_return;
            } else {
                builder.visit_site(index);
            }
        }
        if instr.opcode == Opcode::Call && !instr.is_dead && derived_entries.contains(FuncIdx(instr.index)) {
            builder.get_open_edge().expect("live code is on a flow edge").is_needed = true;
            counted_calls.push(sites.instr);
        }
        if instr.opcode.is_terminator() {
            builder.leave_block(block, sites);
            block = block.next();
        } else if advice_may_not_return
            || instr.opcode.is_call() && !instr.is_dead && may_unwind(body.get_target(sites.instr))
        {
            builder.cut_edge(InsertionPoint::AfterInstr(sites.instr));
        }
    }
    let FlowGraphBuilder { edges, nodes, merged_successors, .. } = builder;
    FlowGraph { edges, nodes, counted_calls, merged_successors }
}

impl<'b> FlowGraphBuilder<'b> {
    fn begin_edge(&mut self, from: u32, start: InsertionPoint, frequency: f32) {
        (self.frequency, self.is_edge_open) = (frequency.clamp(1e-12, 1e12), true);
        let frequency = self.frequency;
        self.edges.push(FlowEdge { from, to: OUTSIDE, start, frequency, is_needed: false, has_counter: false });
    }

    fn get_open_edge(&mut self) -> Option<&mut FlowEdge> {
        self.edges.last_mut().filter(|_| self.is_edge_open)
    }

    fn end_edge(&mut self, to: u32) {
        if let Some(edge) = self.get_open_edge() {
            edge.to = to;
        }
        self.is_edge_open = false;
    }

    /// Control may not come back from the code before `start`.
    fn cut_edge(&mut self, start: InsertionPoint) {
        self.end_edge(OUTSIDE);
        self.begin_edge(OUTSIDE, start, self.frequency);
    }

    fn get_entry_node(&mut self, block: BlockId) -> u32 {
        *self.blocks[block].entry_node.get_or_insert_with(|| self.nodes.new_set())
    }

    fn end_edge_at(&mut self, target: BlockId) {
        let node = self.get_entry_node(target);
        self.end_edge(node);
    }

    fn mark_if_needed(&mut self, chain: &Chain, successor: Option<u32>) {
        let mut modes = chain.list_increments(successor).map(|increment| self.usage.modes[increment.state]);
        let is_needed = modes.any(|mode| mode == CountingMode::EdgeDerived);
        if let Some(edge) = self.get_open_edge() {
            edge.is_needed |= is_needed;
        }
    }

    fn visit_site(&mut self, index: SiteIdx) {
        let chain = &self.plan.sites[index].chain;
        self.mark_if_needed(chain, None);
        if chain.may_not_return {
            self.cut_edge(InsertionPoint::AfterAdvice(index));
        }
    }

    fn leave_block(&mut self, block: BlockId, sites: InstrSites<'b>) {
        let (cfg, opcode) = (&self.body.cfg, self.body[sites.instr].opcode);
        let is_branch = matches!(opcode, Opcode::If | Opcode::BrTable) || opcode.is_conditional_branch();
        if is_branch && self.is_edge_open {
            self.blocks[block].exit_node = self.nodes.new_set();
            self.end_edge(self.blocks[block].exit_node);
        }
        cfg.list_edges(block).for_each(|id| self.follow_edge(id, sites));
        let region = cfg.get_region(block);
        if !matches!(opcode, Opcode::End | Opcode::Delegate)
            || cfg.blocks[block].region == RegionId::FUNCTION
            || region.is_dead
        {
            return;
        }
        let start = InsertionPoint::AfterInstr(sites.instr);
        if region.ends_in_merge() {
            let node = self.get_entry_node(block.next());
            self.begin_edge(node, start, self.frequencies.blocks[block.next()]);
        } else if !self.is_edge_open {
            let unreachable_node = self.nodes.new_set();
            self.begin_edge(unreachable_node, start, 0.0);
        }
    }

    /// `sites` are those of the terminator at which the edge's code is written.
    fn follow_edge(&mut self, id: EdgeId, sites: InstrSites<'b>) {
        let edge = &self.body.cfg.edges[id];
        let source_opcode = self.body[self.body.cfg.blocks[edge.source].terminator].opcode;
        let from = match edge.kind {
            EdgeKind::Fallthrough => return,
            EdgeKind::Exit => return self.end_edge(OUTSIDE),
            EdgeKind::Jump if source_opcode != Opcode::Loop => return self.end_edge_at(edge.target),
            EdgeKind::Jump => {
                self.end_edge_at(edge.target);
                self.get_entry_node(edge.target)
            }
            EdgeKind::Arm | EdgeKind::Branch => self.blocks[edge.source].exit_node,
            EdgeKind::Catch | EdgeKind::Handler => OUTSIDE,
        };
        let frequency = match edge.kind {
            EdgeKind::Jump => self.frequencies.blocks[edge.target],
            _ => self.frequencies.get_edge_frequency(self.body, id),
        };
        let (branch_site, edge_site) = self.plan.find_edge_sites(self.body, edge, sites);
        let needs_split = matches!(edge.kind, EdgeKind::Branch | EdgeKind::Catch);
        if matches!(source_opcode, Opcode::BrTable | Opcode::TryTable) && edge_site.is_none() {
            // A flush on a successor needs a block of its own, which would bypass a shared counter.
            if source_opcode == Opcode::TryTable || !self.usage.coalesced.is_empty() {
                let node = self.get_entry_node(edge.target);
                self.nodes.union(from, node);
                return;
            }
            // A `br_table` can have thousands of successors, so those with one target share a flow edge.
            let table_successor = &mut self.blocks[edge.target].table_successor;
            match table_successor.filter(|&(first, _)| self.body.cfg.edges[first].source == edge.source) {
                Some((first, index)) => {
                    self.edges[index].frequency += frequency;
                    self.merged_successors.insert(id, first);
                    return;
                }
                None => *table_successor = Some((id, self.edges.len())),
            }
        }
        let start = if needs_split { InsertionPoint::OnEdge(id) } else { InsertionPoint::AfterInstr(sites.instr) };
        self.begin_edge(from, start, frequency);
        branch_site.into_iter().for_each(|site| self.mark_if_needed(&site.chain, Some(edge.successor)));
        edge_site.into_iter().for_each(|index| self.visit_site(index));
        if needs_split {
            self.end_edge_at(edge.target);
        }
    }
}
