//! Writes the counters and flushes that the plan lists, and records them in the manifest.
//!
//! Each event is recorded with its offset in the woven code. So a stack trace tells which increments each frame had
//! passed, and what its pending delta was.

use crate::analysis::CountingMode;
use crate::aspect::{Kind, Per};
use crate::codegen::builder::{Local, ObjectBuilder, SlotIdx, StorageLocation, Symbol};
use crate::codegen::storage::values;
use crate::ir::{Expr, Op, StateId, Type};
use crate::plan::{CoalescedIncrements, ConstantIncrement, FlowEdge, Flush, FunctionPlan, InsertionPoint};
use crate::plan::{PendingDelta, Shadow};
use crate::program::{BlockId, EdgeId, FuncIdx, InstrIdx};
use format::manifest::Key;
use rustc_hash::FxHashMap;
use smallvec::smallvec;
use wasm_encoder::ValType;

/// How many of the latest unrecorded increments a new one may be merged with.
const MERGE_WINDOW: usize = 64;

/// The default is inactive: it serves a function without the program's code, where every increment runs in place.
#[derive(Default)]
pub struct CounterEmitter<'e> {
    is_active: bool,
    /// Those not written yet.
    edges: &'e [FlowEdge],
    flushes: &'e [Flush],
    counted_calls: &'e [InstrIdx],
    derives_entry: bool,
    coalescing: Option<&'e CoalescedIncrements>,
    /// The local that has the address of a slot, and that slot.
    base: Option<(Local, SlotIdx)>,
    /// The node that the code being written leads to.
    next_node: u32,
    pending_delta: PendingDelta,
    recorded_delta: PendingDelta,
    /// The sum for each target since the last point at which a trap was possible.
    unrecorded_increments: Vec<(u32, i64)>,
    /// The manifest's number for each increment, by its address. Most shadows share theirs with others.
    target_cache: FxHashMap<*const ConstantIncrement, u32>,
    /// A trap was possible since the manifest last gave an offset.
    may_have_trapped: bool,
}

impl<'e> CounterEmitter<'e> {
    /// Starts the program's code.
    pub fn begin(out: &mut ObjectBuilder, plan: &'e FunctionPlan) -> CounterEmitter<'e> {
        if plan.counters.is_none() && !plan.has_constant_increments() {
            return CounterEmitter::default();
        }
        // With the address in a local, each counter is a byte or two away, and engines fold it back into the access.
        let base =
            plan.counters.as_ref().filter(|counters| counters.has_base_local && !out.cx.layout.has_slot_globals).map(
                |_| {
                    out.code.push_symbol(Symbol::SlotAddress(out.peek_next_slot()));
                    (out.code.spill_to_local(ValType::I32), out.peek_next_slot())
                },
            );
        let zeros: PendingDelta = smallvec![0; out.cx.analyses.states.coalesced.len()];
        let mut emitter = CounterEmitter {
            is_active: true,
            edges: plan.counters.as_ref().map_or(&[], |counters| &counters.edges),
            flushes: plan.coalescing.as_ref().map_or(&[], |coalescing| &coalescing.flushes),
            counted_calls: plan.counters.as_ref().map_or(&[], |counters| &counters.counted_calls),
            derives_entry: plan.counters.as_ref().is_some_and(|counters| counters.derives_entry),
            coalescing: plan.coalescing.as_ref(),
            base,
            pending_delta: zeros.clone(),
            recorded_delta: zeros,
            ..CounterEmitter::default()
        };
        emitter.begin_edge(out, InsertionPoint::Entry);
        let derives_execution = plan.counters.as_ref().is_some_and(|counters| counters.derives_execution);
        if let Some(site) = plan.execution.as_ref().filter(|_| derives_execution) {
            site.chain.list_increments(None).for_each(|increment| emitter.add_increment(out, site.shadow, increment));
        }
        emitter
    }

    pub fn finish(mut self, out: &mut ObjectBuilder) {
        assert!(self.edges.is_empty() && self.flushes.is_empty(), "code is written at every insertion point, in order");
        self.pending_delta.fill(0);
        self.mark_trap_point(out);
        if self.next_node != 0 {
            out.recorder.record_node(out.code.get_offset(), 0);
        }
    }

    pub fn is_active(&self) -> bool {
        self.is_active
    }

    /// Begins the next flow edge, if it starts at `point`.
    #[inline]
    pub fn begin_edge(&mut self, out: &mut ObjectBuilder, point: InsertionPoint) {
        if self.edges.first().is_some_and(|edge| edge.start == point) {
            self.begin_next_edge(out);
        }
    }

    fn begin_next_edge(&mut self, out: &mut ObjectBuilder) {
        let Some((edge, rest)) = self.edges.split_first() else { return };
        self.record_increments(out);
        self.edges = rest;
        let previous_node = std::mem::replace(&mut self.next_node, edge.to);
        if self.derives_entry && edge.start == InsertionPoint::Entry {
            out.recorder.record_derived_entry(out.code.get_offset(), edge.to);
        } else if edge.has_counter || edge.from != edge.to {
            self.may_have_trapped = false;
            let slot = edge.has_counter.then(|| out.allocate_slot());
            out.recorder.record_edge(out.code.get_offset(), edge.from, edge.to, slot.map(|slot| slot.0));
            let locate_counter = |slot: SlotIdx| match self.base {
                Some((base, first)) => {
                    StorageLocation::Memory { base_local: base.index, offset: 8 * (slot.0 - first.0) }
                }
                None => StorageLocation::Slot(slot),
            };
            slot.into_iter().for_each(|slot| values::add_constant(out, locate_counter(slot), &Type::U64, 1));
        } else if previous_node != edge.to {
            out.recorder.record_node(out.code.get_offset(), edge.to);
        }
    }

    /// Records the call that was just written, if the plan counts it.
    pub fn record_call(&mut self, out: &mut ObjectBuilder, call: InstrIdx, callee: FuncIdx) {
        if let Some((_, rest)) = self.counted_calls.split_first().filter(|&(&next, _)| next == call) {
            (self.counted_calls, self.may_have_trapped) = (rest, false);
            out.recorder.record_call(out.code.get_offset(), callee);
        }
    }

    /// Writes the flushes at `point`.
    #[inline]
    pub fn flush(&mut self, out: &mut ObjectBuilder, point: InsertionPoint) {
        if self.flushes.first().is_some_and(|flush| flush.point == point) {
            self.write_flushes(out, point);
        }
    }

    fn write_flushes(&mut self, out: &mut ObjectBuilder, point: InsertionPoint) {
        while let Some((flush, rest)) = self.flushes.split_first().filter(|(flush, _)| flush.point == point) {
            self.flushes = rest;
            self.pending_delta[flush.state_index] = self.pending_delta[flush.state_index].wrapping_sub(flush.amount);
            let state = out.cx.analyses.states.coalesced[flush.state_index];
            add_in_place(out, Shadow::of_instance(Kind::Start), state, flush.amount);
        }
    }

    pub fn enter_block(&mut self, block: BlockId) {
        if let Some(coalescing) = self.coalescing {
            self.pending_delta.copy_from_slice(coalescing.block_deltas.get(block));
        }
    }

    pub fn enter_edge(&mut self, edge: EdgeId) {
        if let Some(coalescing) = self.coalescing {
            self.pending_delta.copy_from_slice(coalescing.edge_deltas.get(edge));
        }
    }

    /// Counts an increment that precedes all the advice at its shadow.
    pub fn add_increment(&mut self, out: &mut ObjectBuilder, shadow: Shadow, increment: &ConstantIncrement) {
        if !self.is_active {
            return increment_in_place(out, shadow, increment);
        }
        if out.cx.analyses.states.is_sum(increment.state) {
            out.require_traces();
        }
        if let Some(index) = out.cx.analyses.states.find_coalesced_index(increment.state) {
            self.pending_delta[index] = self.pending_delta[index].wrapping_add(increment.amount);
            return;
        }
        let target = *self.target_cache.entry(increment).or_insert_with(|| record_target(out, increment));
        let mut recent = self.unrecorded_increments.iter_mut().rev().take(MERGE_WINDOW);
        if matches!(out.cx.aspects.get_state(increment.state).per, Per::Shadow) {
            self.record_offset(out);
            out.record_shadow(shadow);
            out.recorder.record_increment(target, increment.amount);
        } else if let Some((_, sum)) = recent.find(|(other, _)| *other == target) {
            *sum = sum.wrapping_add(increment.amount);
        } else {
            self.unrecorded_increments.push((target, increment.amount));
        }
    }

    /// Counts an increment that follows advice in its chain. Coalesced state has been flushed for that advice already.
    pub fn add_trailing_increment(
        &mut self,
        out: &mut ObjectBuilder,
        shadow: Shadow,
        increment: &ConstantIncrement,
        follows_trap: bool,
    ) {
        let is_coalesced = out.cx.analyses.states.modes[increment.state] == CountingMode::Coalesced;
        if is_coalesced || follows_trap || shadow.kind == Kind::Execution {
            increment_in_place(out, shadow, increment)
        } else {
            self.add_increment(out, shadow, increment)
        }
    }

    fn record_offset(&mut self, out: &mut ObjectBuilder) {
        if std::mem::take(&mut self.may_have_trapped) {
            out.recorder.record_offset(out.code.get_offset());
        }
    }

    fn record_increments(&mut self, out: &mut ObjectBuilder) {
        if !self.unrecorded_increments.is_empty() {
            self.record_offset(out);
            self.unrecorded_increments
                .drain(..)
                .for_each(|(target, amount)| out.recorder.record_increment(target, amount));
        }
    }

    /// The code that is written next may trap, or be on the stack when other code does.
    #[inline]
    pub fn mark_trap_point(&mut self, out: &mut ObjectBuilder) {
        if !self.unrecorded_increments.is_empty() || !self.pending_delta.is_empty() {
            self.record_pending(out);
        }
        self.may_have_trapped = true;
    }

    fn record_pending(&mut self, out: &mut ObjectBuilder) {
        self.record_increments(out);
        if self.pending_delta.iter().ne(&self.recorded_delta) {
            out.recorder.record_offset(out.code.get_offset());
            let deltas = self.pending_delta.iter().zip(&mut self.recorded_delta);
            for (state, (&pending, recorded)) in out.cx.analyses.states.coalesced.iter().zip(deltas) {
                if pending != *recorded {
                    out.recorder
                        .record_pending_delta(state.0, pending.wrapping_sub(std::mem::replace(recorded, pending)));
                }
            }
        }
    }

    /// Whether [`CounterEmitter::flush`] or [`CounterEmitter::mark_trap_point`] may depend on the current offset.
    pub fn needs_exact_offset(&self) -> bool {
        self.coalescing.is_some() || !self.unrecorded_increments.is_empty()
    }
}

fn record_target(out: &mut ObjectBuilder, increment: &ConstantIncrement) -> u32 {
    let convert_key = |key: &Expr| match &key.op {
        Op::Text(text) => Key::Text(text.to_string()),
        _ => Key::Bits(key.bits().expect("the keys of a constant increment are constants")),
    };
    out.recorder.intern_target(increment.state.0, increment.keys.iter().map(convert_key).collect())
}

fn add_in_place(out: &mut ObjectBuilder, shadow: Shadow, state: StateId, amount: i64) {
    let location = values::locate_value(out, state, shadow);
    values::add_constant(out, location, &out.cx.aspects.get_state(state).ty, amount);
}

pub fn increment_in_place(out: &mut ObjectBuilder, shadow: Shadow, increment: &ConstantIncrement) {
    if increment.keys.is_empty() {
        return add_in_place(out, shadow, increment.state, increment.amount);
    }
    // Constant keys need no map: a counter of its own says how often the increment ran.
    let (slot, target) = (out.allocate_slot(), record_target(out, increment));
    out.record_shadow(shadow);
    out.recorder.record_slot_increment(slot.0, target, increment.amount);
    values::add_constant(out, StorageLocation::Slot(slot), &Type::U64, 1);
}
