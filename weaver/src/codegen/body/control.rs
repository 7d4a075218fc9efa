//! The program's control instructions, and the code on the edges that the control-flow graph lists for each.
//!
//! ```text
//! br_if $l       =>  if  ..successor 1..  br $l  end  ..successor 0..
//! if .. end      =>  if  ..successor 1..  ..  else  ..successor 0..  end
//! br_table       =>  a block for each successor that has code, which then branches on
//! try_table      =>  likewise, for each catch clause
//! ```
//!
//! A branch that carries values is tested first, on a copy of its operand, and then left to do its own work.

use crate::codegen::builder::{Label, SyntheticFunction};
use crate::codegen::emitter::Emitter;
use crate::codegen::storage::cached_locals;
use crate::plan::{InsertionPoint, InstrSites};
use crate::program::{BlockId, Body, EdgeId, EdgeKind, InstrIdx, Opcode, RegionId, VALIDATED};
use index_vec::Idx;
use smallvec::SmallVec;
use wasm_encoder::reencode::{Reencode, RoundtripReencoder};
use wasm_encoder::{Catch, Instruction, ValType};

/// Relates the control-flow graph to the code being written.
pub struct ControlState {
    block: BlockId,
    /// By depth, for each region that encloses `block`: its label in the output, and for a `try_table` whose catch
    /// clauses have code, the label of the block around that code.
    labels: Vec<(Label, Option<Label>)>,
    /// An exception may arrive at any label, from code that changed the state of the cached locals.
    reloads_at_labels: bool,
}

impl ControlState {
    pub fn new(function_label: Label, body: &Body, has_cached_states: bool) -> ControlState {
        let has_handlers = || body.cfg.has_region(|opcode| matches!(opcode, Opcode::Try | Opcode::TryTable));
        let reloads_at_labels = has_cached_states && has_handlers();
        ControlState { block: BlockId(0), labels: vec![(function_label, None)], reloads_at_labels }
    }

    pub fn advance_block(&mut self) {
        self.block = self.block.next();
    }

    fn get_label(&self, body: &Body, edge: EdgeId) -> Label {
        self.labels[body.cfg.regions[body.cfg.edges[edge].label].depth as usize].0
    }
}

/// An edge, and whether it needs a block of its own.
type SplitEdge = (EdgeId, bool);

impl<'e> Emitter<'e> {
    pub(super) fn emit_control(&mut self, body: &'e Body<'e>, sites: InstrSites<'e>, control: &mut ControlState) {
        let (instr, mut edges) = (body[sites.instr], body.cfg.list_edges(control.block));
        self.frame.counters.flush(&mut self.out, InsertionPoint::BeforeInstr(sites.instr));
        match instr.opcode {
            opcode if opcode.is_delimiter() => self.emit_delimiter(body, sites, control),
            opcode if opcode.opens_block() => self.emit_opener(body, sites, control),
            Opcode::BrTable if !instr.is_dead => self.emit_br_table(body, sites, control),
            opcode if opcode.is_conditional_branch() && !instr.is_dead => {
                let [taken, not_taken] = [(); 2].map(|()| edges.next().expect("a conditional branch has two edges"));
                self.emit_conditional_branch(body, taken, sites, control);
                self.emit_edge(body, not_taken, sites);
            }
            opcode => {
                if opcode.may_trap() && !instr.is_dead {
                    self.frame.counters.mark_trap_point(&mut self.out);
                }
                match opcode {
                    _ if instr.is_dead => {}
                    Opcode::Unreachable => self.out.begin_explicit_trap(),
                    Opcode::Throw if self.cx.analyses.recovery.intercepts_throws() => {
                        self.out.code.call(SyntheticFunction::BeforeThrow)
                    }
                    _ => {}
                }
                if opcode == Opcode::Return {
                    self.emit_return()
                } else {
                    self.emit_retargeted(body, sites.instr, control)
                }
            }
        }
        control.advance_block();
    }

    /// `sites` are those of the instruction at which the edge's code is written.
    fn emit_edge(&mut self, body: &'e Body<'e>, id: EdgeId, sites: InstrSites<'e>) {
        let edge = &body.cfg.edges[id];
        let is_split = matches!(edge.kind, EdgeKind::Branch | EdgeKind::Catch);
        let start = if is_split { InsertionPoint::OnEdge(id) } else { InsertionPoint::AfterInstr(sites.instr) };
        self.frame.counters.enter_edge(id);
        self.frame.counters.begin_edge(&mut self.out, start);
        let (branch_site, edge_site) = self.plan.find_edge_sites(body, edge, sites);
        if let Some(site) = branch_site {
            for increment in site.chain.list_increments(Some(edge.successor)) {
                self.frame.counters.add_increment(&mut self.out, site.shadow, increment);
            }
        }
        if let Some(index) = edge_site {
            self.emit_instant_site(index);
        }
        self.frame.counters.flush(&mut self.out, InsertionPoint::OnEdge(id));
    }

    fn needs_split(&self, body: &Body, id: EdgeId, sites: InstrSites<'e>) -> bool {
        let (_, edge_site) = self.plan.find_edge_sites(body, &body.cfg.edges[id], sites);
        self.plan.split_edges.contains(id.index())
            || edge_site.is_some_and(|index| !self.plan.sites[index].chain.has_only_increments)
    }

    /// The edges of `kind` among those of `block`.
    fn classify_edges(
        &self,
        body: &Body,
        block: BlockId,
        kind: EdgeKind,
        sites: InstrSites<'e>,
    ) -> SmallVec<[SplitEdge; 4]> {
        let edges = body.cfg.list_edges(block).filter(|&id| body.cfg.edges[id].kind == kind);
        edges.map(|id| (id, self.needs_split(body, id, sites))).collect()
    }

    fn reload_at_label(&mut self, control: &ControlState) {
        if control.reloads_at_labels {
            cached_locals::reload_states(&mut self.out);
        }
    }

    /// Writes an instruction again, with each of its labels at its new depth.
    fn emit_retargeted(&mut self, body: &Body, index: InstrIdx, control: &ControlState) {
        use Instruction::*;
        let outermost = control.labels.len() as u32 - 1;
        let get_new_depth = |depth: u32| self.out.code.get_label_depth(control.labels[(outermost - depth) as usize].0);
        // The outermost label is the farthest, so if its depth is unchanged, all are.
        if get_new_depth(outermost) == outermost {
            return self.copy_instruction(body, index);
        }
        let mut instruction = RoundtripReencoder.instruction(body.read_operator(index)).expect(VALIDATED);
        match &mut instruction {
            Br(depth) | BrIf(depth) | BrOnNull(depth) | BrOnNonNull(depth) | Rethrow(depth) | Delegate(depth) => {
                *depth = get_new_depth(*depth)
            }
            BrOnCast { relative_depth, .. } | BrOnCastFail { relative_depth, .. } => {
                *relative_depth = get_new_depth(*relative_depth)
            }
            BrTable(depths, default) => {
                depths.to_mut().iter_mut().chain([default]).for_each(|depth| *depth = get_new_depth(*depth))
            }
            _ => {}
        }
        self.mark_instruction_offset();
        self.out.code.emit(instruction);
    }

    fn emit_opener(&mut self, body: &'e Body<'e>, sites: InstrSites<'e>, control: &mut ControlState) {
        let instr = body[sites.instr];
        if instr.opcode == Opcode::Loop && !instr.is_dead {
            // An engine may interrupt the program at a loop header.
            self.frame.counters.mark_trap_point(&mut self.out);
        }
        let mut handlers_label = None;
        match instr.opcode {
            Opcode::TryTable => handlers_label = self.emit_try_table(body, sites, control),
            _ => self.copy_instruction(body, sites.instr),
        }
        control.labels.push((self.out.code.push_label(), handlers_label));
        if instr.opcode == Opcode::Loop {
            self.reload_at_label(control);
        }
        match body.cfg.list_edges(control.block).next() {
            // The flush for the loop header precedes the `loop`, so the edge starts with nothing pending.
            Some(edge) if matches!(instr.opcode, Opcode::Loop | Opcode::If) => self.emit_edge(body, edge, sites),
            _ => {}
        }
    }

    fn emit_conditional_branch(
        &mut self,
        body: &'e Body<'e>,
        taken: EdgeId,
        sites: InstrSites<'e>,
        control: &ControlState,
    ) {
        let (index, opcode) = (sites.instr, body[sites.instr].opcode);
        if !self.needs_split(body, taken, sites) {
            self.emit_retargeted(body, index, control);
            return self.emit_edge(body, taken, sites);
        }
        if opcode == Opcode::BrIf && body.read_label_types(body.cfg.edges[taken].label).is_empty() {
            self.mark_instruction_offset();
            self.out.code.open_if(&[]);
            self.emit_edge(body, taken, sites);
            self.out.code.br(control.get_label(body, taken));
            return self.out.code.close_block();
        }
        let code = &mut self.out.code;
        let mark = code.mark_locals();
        let operand = code.spill_to_local(*body.get_signature(index).params.last().expect("a branch tests an operand"));
        code.get_local(operand);
        match RoundtripReencoder.instruction(body.read_operator(index)).expect(VALIDATED) {
            Instruction::BrOnCast { to_ref_type: ty, .. } | Instruction::BrOnCastFail { to_ref_type: ty, .. } => {
                let test = if ty.nullable { Instruction::RefTestNullable } else { Instruction::RefTestNonNull };
                code.emit(test(ty.heap_type))
            }
            Instruction::BrIf(_) => {}
            _ => code.emit(Instruction::RefIsNull),
        }
        if matches!(opcode, Opcode::BrOnNonNull | Opcode::BrOnCastFail) {
            code.sink().i32_eqz();
        }
        code.open_if(&[]);
        self.emit_edge(body, taken, sites);
        self.out.code.close_block();
        self.out.code.get_local(operand);
        self.out.code.release_locals(mark);
        self.emit_retargeted(body, index, control);
    }

    fn emit_br_table(&mut self, body: &'e Body<'e>, sites: InstrSites<'e>, control: &ControlState) {
        if sites.sites.is_empty() && self.plan.counters.is_none() {
            return self.emit_retargeted(body, sites.instr, control);
        }
        let edges = self.classify_edges(body, control.block, EdgeKind::Branch, sites);
        if !edges.iter().any(|&(_, is_split)| is_split) {
            self.emit_retargeted(body, sites.instr, control);
            return edges.iter().for_each(|&(edge, _)| self.emit_edge(body, edge, sites));
        }
        let code = &mut self.out.code;
        let (mark, selector) = (code.mark_locals(), code.spill_to_local(ValType::I32));
        let carries_values = !body.read_label_types(body.cfg.edges[edges[0].0].label).is_empty();
        let original_table = carries_values.then(|| code.open_block(&[]));
        let get_next_label = |edge| original_table.unwrap_or(control.get_label(body, edge));
        let open_label =
            |&(edge, is_split): &SplitEdge| if is_split { code.open_block(&[]) } else { get_next_label(edge) };
        let mut labels: Vec<_> = edges.iter().rev().map(open_label).collect();
        labels.reverse();
        for (index, (edge, _)) in edges.iter().enumerate() {
            if let Some(first) = self.plan.counters.as_ref().and_then(|counters| counters.merged_successors.get(edge)) {
                labels[index] = labels[body.cfg.edges[*first].successor as usize];
            }
        }
        code.get_local(selector);
        code.br_table(&labels);
        self.emit_split_edges(body, &edges, sites, control, get_next_label);
        if carries_values {
            self.out.code.close_block();
            self.out.code.get_local(selector);
            self.emit_retargeted(body, sites.instr, control);
        }
        self.out.code.release_locals(mark);
    }

    /// Each edge that is split has an open block, the first innermost.
    fn emit_split_edges(
        &mut self,
        body: &'e Body<'e>,
        edges: &[SplitEdge],
        sites: InstrSites<'e>,
        control: &ControlState,
        get_next_label: impl Fn(EdgeId) -> Label,
    ) {
        for &(edge, is_split) in edges {
            if is_split {
                self.out.code.close_block();
                self.reload_at_label(control);
            }
            self.emit_edge(body, edge, sites);
            if is_split {
                self.out.code.br(get_next_label(edge));
            }
        }
    }

    /// Returns the label of the block around the code of the catch clauses, if any has code.
    fn emit_try_table(&mut self, body: &'e Body<'e>, sites: InstrSites<'e>, control: &ControlState) -> Option<Label> {
        let (cfg, (params, results)) = (&body.cfg, body.read_block_type(sites.instr));
        let end_block = BlockId(cfg.get_region(control.block.next()).target.0 - 1);
        let edges = self.classify_edges(body, end_block, EdgeKind::Catch, sites);
        let (code, has_code) = (&mut self.out.code, edges.iter().any(|&(_, is_split)| is_split));
        let handlers_label = has_code.then(|| code.open_with(Instruction::Block, &params, &results));
        let open_label = |&(edge, is_split): &SplitEdge| {
            is_split.then(|| code.open_with(Instruction::Block, &params, &body.read_label_types(cfg.edges[edge].label)))
        };
        let mut split_labels: Vec<_> = edges.iter().rev().map(open_label).collect();
        let mut instruction = RoundtripReencoder.instruction(body.read_operator(sites.instr)).expect(VALIDATED);
        if let Instruction::TryTable(_, catches) = &mut instruction {
            for catch in catches.to_mut() {
                let (Catch::One { label: depth, .. }
                | Catch::OneRef { label: depth, .. }
                | Catch::All { label: depth }
                | Catch::AllRef { label: depth }) = catch;
                let original_label = control.labels[control.labels.len() - 1 - *depth as usize].0;
                *depth = code.get_label_depth(split_labels.pop().flatten().unwrap_or(original_label));
            }
        }
        self.mark_instruction_offset();
        self.out.code.emit(instruction);
        handlers_label
    }

    fn emit_delimiter(&mut self, body: &'e Body<'e>, sites: InstrSites<'e>, control: &mut ControlState) {
        let (cfg, index, block) = (&body.cfg, sites.instr, control.block);
        // The function's own `end` is written with the function, or closes a block that wraps the body.
        if cfg.blocks[block].region == RegionId::FUNCTION {
            return;
        }
        let last_edge = cfg.list_edges(block).next_back().map(|id| (id, cfg.edges[id].kind));
        if !matches!(body[index].opcode, Opcode::End | Opcode::Delegate) {
            self.copy_instruction(body, index);
            self.reload_at_label(control);
            return last_edge.into_iter().for_each(|(edge, _)| self.emit_edge(body, edge, sites));
        }
        if let Some((false_edge, EdgeKind::Branch)) = last_edge {
            if self.needs_split(body, false_edge, sites) {
                self.out.code.sink().else_();
            }
            self.emit_edge(body, false_edge, sites);
        }
        self.out.code.pop_label();
        let (_, handlers_label) = control.labels.pop().expect(VALIDATED);
        match body[index].opcode {
            Opcode::Delegate => self.emit_retargeted(body, index, control),
            _ => self.copy_instruction(body, index),
        }
        if let Some((_, EdgeKind::Catch)) = last_edge {
            let edges = self.classify_edges(body, block, EdgeKind::Catch, sites);
            handlers_label.into_iter().for_each(|label| self.out.code.br(label));
            self.emit_split_edges(body, &edges, sites, control, |edge| control.get_label(body, edge));
            handlers_label.into_iter().for_each(|_| self.out.code.close_block());
        }
        self.frame.counters.enter_block(block.next());
        let region = cfg.get_region(block);
        if region.is_targeted && region.opcode != Opcode::Loop {
            self.reload_at_label(control);
        }
        self.frame.counters.begin_edge(&mut self.out, InsertionPoint::AfterInstr(index));
    }
}
