//! Tells the source program's code in one function from Asyncify's bookkeeping.
//!
//! A data-flow analysis finds the states in which each instruction can run. The source program is what runs in the normal
//! state, less the tests of the state. Its blocks and line entries are found on the edges of the normal state alone.

use super::conditions::{Conditions, evaluate_conditions};
use super::{Asyncify, Role, ShadowClass, State};
use crate::program::{BlockId, Body, Edge, EdgeKind, InstrIdx, Opcode};
use fixedbitset::FixedBitSet;
use index_vec::{IndexVec, index_vec};
use std::ops::RangeInclusive;

/// A bit for each [`State`].
type StateSet = u8;

const NORMAL: StateSet = 1 << State::Normal as u8;
const UNWINDING: StateSet = 1 << State::Unwinding as u8;
const REWINDING: StateSet = 1 << State::Rewinding as u8;

pub struct SourceCode {
    /// The class of each instruction's own shadow.
    classes: IndexVec<InstrIdx, ShadowClass>,
    /// The class that a shadow has if it only marks the point before each instruction.
    point_classes: IndexVec<InstrIdx, ShadowClass>,
    /// By instruction: it starts a block of the source program.
    leaders: FixedBitSet,
    /// By edge: it is never taken in the normal state.
    bookkeeping_edges: FixedBitSet,
}

impl SourceCode {
    fn with_one_class(body: &Body, class: ShadowClass) -> SourceCode {
        let classes = index_vec![class; body.instrs.len()];
        let leaders = body.instrs.iter().enumerate().filter(|(_, instr)| instr.is_leader).map(|(index, _)| index);
        let leaders = leaders.collect();
        SourceCode { point_classes: classes.clone(), classes, leaders, bookkeeping_edges: FixedBitSet::new() }
    }

    pub(super) fn of_generated_function(body: &Body) -> SourceCode {
        SourceCode::with_one_class(body, ShadowClass::Bookkeeping)
    }

    pub(super) fn of_uninstrumented_function(asyncify: &Asyncify, body: &Body) -> SourceCode {
        let mut code = SourceCode::with_one_class(body, ShadowClass::Revisited);
        for call in body.list_live_calls().filter(|&call| asyncify.may_change_state(body, call)) {
            code.classes[call] = ShadowClass::Suspendable;
        }
        code
    }

    pub(super) fn of_instrumented_function(asyncify: &Asyncify, body: &Body, role: Role) -> SourceCode {
        let flow = StateFlow::solve(asyncify, body, role);
        let classify_point = |&states: &StateSet| match states {
            NORMAL => ShadowClass::Source,
            _ if states & NORMAL == 0 => ShadowClass::Bookkeeping,
            _ => ShadowClass::Revisited,
        };
        let point_classes: IndexVec<InstrIdx, _> = flow.instr_states.iter().map(classify_point).collect();
        let classify_instr = |(instr, &class): (InstrIdx, &ShadowClass)| match class {
            _ if flow.conditions.bookkeeping.contains(instr.0 as usize) => ShadowClass::Bookkeeping,
            // A scheduler starts a task at one call, and resumes it at another.
            _ if flow.schedules && body[instr].opcode.is_call() => ShadowClass::Source,
            ShadowClass::Revisited if asyncify.may_change_state(body, instr) => ShadowClass::Suspendable,
            _ => class,
        };
        let classes = point_classes.iter_enumerated().map(classify_instr).collect();
        let edges = body.cfg.edges.iter().enumerate();
        let bookkeeping_edges = edges.filter(|(_, edge)| flow.get_edge_states(edge) & NORMAL == 0);
        let bookkeeping_edges = bookkeeping_edges.map(|(index, _)| index).collect();
        SourceCode { classes, point_classes, leaders: flow.find_leaders(), bookkeeping_edges }
    }

    pub fn classify_instr(&self, instr: InstrIdx) -> ShadowClass {
        self.classes[instr]
    }

    pub fn classify_point(&self, instr: InstrIdx) -> ShadowClass {
        self.point_classes[instr]
    }

    pub fn is_leader(&self, instr: InstrIdx) -> bool {
        self.leaders.contains(instr.0 as usize)
    }

    /// Like [`Body::find_line_entries`], for the source program alone.
    pub fn find_line_entries(&self, body: &Body) -> Vec<InstrIdx> {
        let mut source = Body::decode(body.program, body.function);
        for (index, instr) in source.instrs.iter_mut_enumerated() {
            instr.is_dead |= self.classes[index] == ShadowClass::Bookkeeping;
            instr.is_leader = self.is_leader(index);
        }
        self.bookkeeping_edges.ones().for_each(|edge| source.cfg.edges.raw[edge].kind = EdgeKind::Exit);
        source.find_line_entries()
    }
}

struct StateFlow<'f> {
    asyncify: &'f Asyncify,
    body: &'f Body<'f>,
    schedules: bool,
    conditions: Conditions,
    /// The states in which each instruction can be reached.
    instr_states: IndexVec<InstrIdx, StateSet>,
}

impl<'f> StateFlow<'f> {
    fn solve(asyncify: &'f Asyncify, body: &'f Body<'f>, role: Role) -> StateFlow<'f> {
        let schedules = role == Role::Instrumented { schedules: true };
        let (cfg, conditions) = (&body.cfg, evaluate_conditions(asyncify, body));
        let instr_states = index_vec![0; body.instrs.len()];
        let mut flow = StateFlow { asyncify, body, schedules, conditions, instr_states };
        let mut entry_states: IndexVec<BlockId, StateSet> = index_vec![0; cfg.blocks.len() + 1];
        entry_states[BlockId(0)] = if role == Role::Asserted { NORMAL } else { NORMAL | REWINDING };
        let mut outgoing_edges: IndexVec<BlockId, Vec<&Edge>> = index_vec![Vec::new(); cfg.blocks.len()];
        cfg.edges.iter().for_each(|edge| outgoing_edges[get_origin(body, edge)].push(edge));
        // A block is visited again only if it gains a state.
        let mut worklist = vec![BlockId(0)];
        while let Some(block) = worklist.pop() {
            let mut states = entry_states[block];
            for instr in list_instrs(body, block).map(InstrIdx) {
                flow.instr_states[instr] = states;
                states = flow.apply_instr(instr, states);
            }
            for edge in outgoing_edges[block].iter().filter(|edge| edge.target != cfg.get_exit()) {
                let new_states = flow.get_edge_states(edge) & !entry_states[edge.target];
                entry_states[edge.target] |= new_states;
                worklist.extend((new_states != 0).then_some(edge.target));
            }
        }
        flow
    }

    /// The states after `instr`, given those before it. Asyncify lets rewinding reach only the calls that may suspend.
    fn apply_instr(&self, instr: InstrIdx, states: StateSet) -> StateSet {
        let (body, asyncify) = (self.body, self.asyncify);
        match asyncify.find_assigned_state(body, instr) {
            Some(state) => 1 << state as u8,
            None if (self.schedules || states & REWINDING != 0) && asyncify.may_change_state(body, instr) => {
                NORMAL | UNWINDING
            }
            None => states,
        }
    }

    fn get_edge_states(&self, edge: &Edge) -> StateSet {
        let terminator = self.body.cfg.blocks[get_origin(self.body, edge)].terminator;
        let states = self.instr_states[terminator];
        if matches!(edge.kind, EdgeKind::Catch | EdgeKind::Handler) {
            return states & NORMAL;
        }
        let Some(condition) = self.conditions.values.get(&terminator) else { return states };
        let is_possible =
            |&state: &State| condition.get_truth(state).is_none_or(|truth| truth == (edge.successor == 1));
        states & State::ALL.into_iter().filter(is_possible).fold(0, |set, state| set | 1 << state as u8)
    }

    /// A block of the source program starts after a branch of the source program, and where its paths join.
    fn find_leaders(&self) -> FixedBitSet {
        let (body, cfg) = (self.body, &self.body.cfg);
        let mut leaders = FixedBitSet::with_capacity(body.instrs.len());
        // By block: the next instruction that is no delimiter is a leader; an edge of the normal state has been seen.
        let mut awaits_leader: IndexVec<BlockId, bool> = index_vec![false; cfg.blocks.len() + 1];
        let mut has_predecessor = awaits_leader.clone();
        awaits_leader[BlockId(0)] = true;
        for block in cfg.blocks.indices() {
            let (first, terminator) = (*list_instrs(body, block).start(), cfg.blocks[block].terminator);
            if !body[InstrIdx(first)].opcode.is_delimiter() || first == 0 {
                let is_else_test = self.conditions.else_tests.contains(terminator.0 as usize);
                leaders.set(first as usize, std::mem::take(&mut awaits_leader[block]) && !is_else_test);
            }
            let edges = cfg.list_edges(block).map(|id| &cfg.edges[id]);
            for edge in edges.filter(|edge| self.get_edge_states(edge) & NORMAL != 0) {
                let is_join = std::mem::replace(&mut has_predecessor[edge.target], true);
                awaits_leader[edge.target] |= is_join || awaits_leader[edge.source] || self.ends_source_block(edge);
            }
        }
        leaders
    }

    fn ends_source_block(&self, edge: &Edge) -> bool {
        let (cfg, conditions) = (&self.body.cfg, &self.conditions);
        let is_source = |instr: InstrIdx| {
            !conditions.bookkeeping.contains(instr.0 as usize) || conditions.else_tests.contains(instr.0 as usize)
        };
        let terminator = cfg.blocks[edge.source].terminator;
        match edge.kind {
            EdgeKind::Fallthrough => false,
            EdgeKind::Jump if self.body[terminator].opcode.is_delimiter() => {
                let region = &cfg.regions[edge.label];
                region.opcode != Opcode::Block && is_source(cfg.blocks[region.opener].terminator)
            }
            _ => is_source(terminator),
        }
    }
}

/// The block whose states `edge` carries. A handler can be reached if its `try` can.
fn get_origin(body: &Body, edge: &Edge) -> BlockId {
    if edge.kind == EdgeKind::Handler { body.cfg.regions[edge.label].opener } else { edge.source }
}

fn list_instrs(body: &Body, block: BlockId) -> RangeInclusive<u32> {
    let get_terminator = |block| body.cfg.blocks[BlockId(block)].terminator.0;
    block.0.checked_sub(1).map_or(0, |previous| get_terminator(previous) + 1)..=get_terminator(block.0)
}
