//! Replays the function records of a manifest against one snapshot, and derives how often each increment ran.
//!
//! Events are in the order of the woven code. So the offset of a frame that was live at a trap determines the edge that
//! the frame was on, the increments of that edge that it had not reached, and its pending deltas.

use super::ShadowId;
use super::flow::{EdgePoint, PendingRecord, RecordFlow, solve_records};
use super::snapshot::Snapshot;
use super::tables::SourceLine;
use super::traps::TrappedFrame;
use crate::manifest::{Event, EventReader, Key, Manifest, RecordHeader, decode_node};
use crate::solver::SolverEdge;
use crate::{Error, FuncIdx, Kind, ManifestError, OutputFuncIdx, StateError};
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

// The weaver stays below these limits, which bound the cost of a corrupt manifest.
const MAX_INFLATED_CHUNK_BYTES: usize = 1 << 29;
const MAX_INFLATED_TOTAL_BYTES: usize = 2 << 30;
const MAX_RECORDS: usize = 1 << 20;

/// A frame of the stack trace with which a run ended.
#[derive(Clone, Copy, Debug)]
pub struct Frame {
    /// The function's index in the woven module.
    pub function: u32,
    /// The instruction's offset in the woven binary.
    pub offset: usize,
}

/// For each function, its trapped frames, sorted by their offset from the start of its body.
pub type FrameOffsets = FxHashMap<OutputFuncIdx, Vec<(u32, TrappedFrame)>>;

/// What the record of one function contributes to the state.
pub struct ReplayedRecord {
    pub function: FuncIdx,
    /// The offset of its first instruction in the input.
    pub offset: u32,
    /// The state index and the constant keys of each target.
    pub targets: Vec<(u32, Vec<Key>)>,
    pub rows: Vec<RecordedRow>,
    pub increments: Vec<Increment>,
    /// The state index and the amount of each pending delta that a live frame had not flushed, and that frame.
    pub pending_deltas: Vec<(u32, i64, TrappedFrame)>,
    /// The offset and the line of each shadow.
    pub shadow_lines: Vec<(u32, SourceLine)>,
    /// The line of the function itself, which may differ from that of its first instruction.
    pub function_line: Option<SourceLine>,
}

pub struct RecordedRow {
    pub state: u32,
    pub shadow: ShadowId,
    /// The value of its counter slot, or zero if it has none.
    pub stored_delta: u64,
}

pub struct Increment {
    /// An index into [`ReplayedRecord::targets`].
    pub target: u32,
    pub shadow: ShadowId,
    pub execution_count: u64,
    pub amount: i64,
}

/// Replays every record of `manifest`, and returns the results in the manifest's order.
pub fn replay_records(
    manifest: &Manifest,
    snapshot: &Snapshot,
    frames: &FrameOffsets,
) -> Result<Vec<ReplayedRecord>, Error> {
    let (inflated_bytes, record_count) = (AtomicUsize::new(0), AtomicUsize::new(0));
    let replay_chunk = |chunk: &Vec<u8>| {
        let inflated = miniz_oxide::inflate::decompress_to_vec_with_limit(chunk, MAX_INFLATED_CHUNK_BYTES)
            .map_err(|_| ManifestError::Undecodable { part: "a chunk of records" })?;
        add_within_limit(&inflated_bytes, inflated.len(), MAX_INFLATED_TOTAL_BYTES, "bytes")?;
        let (mut remaining, mut records) = (&inflated[..], Vec::new());
        while !remaining.is_empty() {
            add_within_limit(&record_count, 1, MAX_RECORDS, "functions")?;
            let (header, events) =
                split_first_record(&mut remaining).ok_or(ManifestError::Undecodable { part: "a record" })?;
            let body_offsets = frames.get(&header.body_function_index).into_iter().flatten();
            let code_offsets =
                body_offsets.filter_map(|&(offset, frame)| Some((offset.checked_sub(header.locals_bytes)?, frame)));
            records.push(Replayer::new(&header, snapshot, &Vec::from_iter(code_offsets)).replay_events(events)?);
        }
        Ok::<_, Error>(records)
    };
    let chunks: Vec<_> = manifest.chunks.par_iter().map(replay_chunk).collect::<Result<_, _>>()?;
    Ok(solve_records(chunks.into_iter().flatten().collect())?)
}

fn add_within_limit(total: &AtomicUsize, amount: usize, limit: usize, unit: &'static str) -> Result<(), ManifestError> {
    let new_total = total.fetch_add(amount, Relaxed).saturating_add(amount);
    (new_total <= limit).then_some(()).ok_or(ManifestError::LimitExceeded { limit, unit })
}

/// Removes the first record from `bytes`, and returns its header and its encoded events.
fn split_first_record<'b>(bytes: &mut &'b [u8]) -> Option<(RecordHeader, &'b [u8])> {
    let (header, rest) = postcard::take_from_bytes::<RecordHeader>(bytes).ok()?;
    let (events, rest) = rest.split_at_checked(header.event_bytes as usize)?;
    *bytes = rest;
    Some((header, events))
}

struct Replayer<'r> {
    snapshot: &'r Snapshot<'r>,
    /// The sorted code offsets of the live frames that the replay has not passed yet.
    remaining_frames: &'r [(u32, TrappedFrame)],
    /// A record names fewer nodes than it has bytes. This bounds the solver's memory.
    max_node: usize,
    record: ReplayedRecord,

    code_offset: u32,
    shadow: ShadowId,
    line: Option<SourceLine>,
    last_node: u32,
    last_slot: u32,
    /// The node that the code at `code_offset` leads to.
    next_node: usize,
    /// How many live frames lie between the start of the current edge and `code_offset`.
    interrupted_count: i64,
    /// The pending delta of each coalesced state at `code_offset`.
    pending_deltas: Vec<(u32, i64)>,

    flow: RecordFlow,
}

impl<'r> Replayer<'r> {
    fn new(header: &RecordHeader, snapshot: &'r Snapshot, frame_offsets: &'r [(u32, TrappedFrame)]) -> Replayer<'r> {
        let record = ReplayedRecord {
            function: header.function,
            offset: header.offset,
            targets: Vec::new(),
            rows: Vec::new(),
            increments: Vec::new(),
            pending_deltas: Vec::new(),
            shadow_lines: Vec::new(),
            function_line: None,
        };
        Replayer {
            snapshot,
            remaining_frames: frame_offsets,
            max_node: header.event_bytes as usize,
            record,
            code_offset: 0,
            shadow: ShadowId::of_execution(header.function, header.offset),
            line: None,
            last_node: 0,
            last_slot: header.first_slot,
            next_node: 0,
            interrupted_count: 0,
            pending_deltas: Vec::new(),
            flow: RecordFlow::default(),
        }
    }

    fn replay_events(mut self, events: &[u8]) -> Result<PendingRecord, Error> {
        let mut reader = EventReader::new(events);
        while !reader.is_at_end() {
            self.apply_event(reader.read_event().ok_or(ManifestError::Undecodable { part: "an event" })?)?;
        }
        self.advance_code(u32::MAX);
        Ok(PendingRecord::new(self.record, self.flow)?)
    }

    fn get_edge_point(&self) -> Result<EdgePoint, ManifestError> {
        let edge_index = self.flow.edges.len().checked_sub(1).ok_or(ManifestError::UnsolvedEdge)?;
        Ok(EdgePoint { edge_index, interrupted_count: self.interrupted_count })
    }

    fn apply_event(&mut self, event: Event) -> Result<(), Error> {
        match event {
            Event::Shadow { offset_delta, kind, successor } => {
                let offset = self.shadow.offset.wrapping_add_signed(offset_delta);
                self.shadow = ShadowId { offset, kind, way: successor, ..self.shadow };
                self.assign_line();
            }
            Event::Line { file, line } => {
                self.line = Some((file, line));
                self.assign_line();
            }
            Event::Row { state, slot_delta } => {
                let stored_delta = slot_delta.map(|delta| self.read_slot(delta)).transpose()?.unwrap_or(0);
                self.record.rows.push(RecordedRow { state, shadow: self.shadow, stored_delta });
            }
            Event::Target { state, keys } => self.record.targets.push((state, keys)),
            Event::Offset { code_delta } => self.advance_code(code_delta),
            Event::Edge { code_delta, from, to, slot_delta } => {
                self.advance_code(code_delta);
                let (from, to) = (self.decode_node(from)?, self.decode_node(to)?);
                let count = slot_delta.map(|delta| self.read_slot(delta)).transpose()?;
                self.flow.edges.push(SolverEdge { from, to, count: count.map(|count| count as i64) });
                (self.next_node, self.interrupted_count) = (to, 0);
            }
            Event::Node { code_delta, node } => {
                self.advance_code(code_delta);
                self.next_node = self.decode_node(node)?;
            }
            Event::DerivedEntry { code_delta, to } => {
                self.advance_code(code_delta);
                let to = self.decode_node(to)?;
                let frame_count = self.remaining_frames.iter().map(|(_, frame)| frame.count).fold(0, i64::wrapping_add);
                self.flow.derived_entry = Some(self.flow.edges.len());
                self.flow.edges.push(SolverEdge { from: 0, to, count: Some(frame_count) });
                (self.next_node, self.interrupted_count) = (to, 0);
            }
            Event::Call { code_delta, callee } => {
                self.advance_code(code_delta);
                self.flow.calls.push((self.get_edge_point()?, callee));
            }
            Event::Increment { target, amount } => {
                let increment = Increment { target, shadow: self.shadow, execution_count: 0, amount };
                self.flow.increments.push((self.get_edge_point()?, increment));
            }
            Event::SlotIncrement { slot_delta, target, amount } => {
                let execution_count = self.read_slot(slot_delta)?;
                self.record.increments.push(Increment { target, shadow: self.shadow, execution_count, amount });
            }
            Event::PendingDelta { state, change } => {
                match self.pending_deltas.iter_mut().find(|(other, _)| *other == state) {
                    Some((_, delta)) => *delta = delta.wrapping_add(change),
                    None => self.pending_deltas.push((state, change)),
                }
            }
        }
        Ok(())
    }

    /// Advances by `code_delta` bytes, and accounts for each live frame in that code.
    fn advance_code(&mut self, code_delta: u32) {
        self.code_offset = self.code_offset.saturating_add(code_delta);
        while let [(offset, frame), rest @ ..] = self.remaining_frames
            && *offset < self.code_offset
        {
            self.remaining_frames = rest;
            self.interrupted_count = self.interrupted_count.wrapping_add(frame.count);
            self.flow.interrupted_nodes.push((self.next_node, frame.count));
            let deltas = self.pending_deltas.iter().filter(|(_, delta)| *delta != 0);
            self.record.pending_deltas.extend(deltas.map(|&(state, delta)| (state, delta, *frame)));
        }
    }

    /// Gives the current line to the current shadow.
    fn assign_line(&mut self) {
        if self.shadow.kind == Kind::Execution {
            self.record.function_line = self.line;
        } else if let Some(line) = self.line {
            self.record.shadow_lines.pop_if(|(offset, _)| *offset == self.shadow.offset);
            self.record.shadow_lines.push((self.shadow.offset, line));
        }
    }

    fn read_slot(&mut self, slot_delta: i32) -> Result<u64, StateError> {
        self.last_slot = self.last_slot.wrapping_add_signed(slot_delta);
        self.snapshot.read_slot(self.last_slot)
    }

    fn decode_node(&mut self, encoded: i32) -> Result<usize, ManifestError> {
        let index = decode_node(&mut self.last_node, encoded);
        let node = Some(index as usize).filter(|&node| node <= self.max_node);
        node.ok_or(ManifestError::IndexOutOfRange { item: "flow node", index })
    }
}
