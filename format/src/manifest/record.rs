//! Function records: for each function, a header and a stream of events in the order of the woven code.
//!
//! ```text
//! chunk = deflate(for each function: postcard(RecordHeader), postcard(Event)...)
//! ```
//!
//! Offsets, nodes and slots are delta-encoded, which keeps the stream small and compressible. The index of each variant
//! is stored, so add variants only at the end. The most frequent events also have [packed forms](super::packed).

use super::INFALLIBLE_WRITE;
use super::packed::EventWriter;
use crate::source::SourceLocation;
use crate::{FuncIdx, Kind, OutputFuncIdx};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::collections::hash_map::Entry;

/// The start of a function's record.
#[derive(Serialize, Deserialize)]
pub struct RecordHeader {
    /// The function, which may be a pseudo-function.
    pub function: FuncIdx,
    /// The offset of its first instruction in the input, or zero for a pseudo-function.
    pub offset: u32,
    /// The index of its first counter slot.
    pub first_slot: u32,
    /// The function of the woven module that contains its code.
    pub body_function_index: OutputFuncIdx,
    /// The size of the local declarations of `body_function_index`. Code offsets in events start after them.
    pub locals_bytes: u32,
    /// The size of the events that follow.
    pub event_bytes: u32,
}

/// A constant key of a map.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Key {
    /// The bits of any value except a `str`.
    Bits(u64),
    /// A `str`.
    Text(String),
}

/// One step of a record. Each `code_delta` advances the offset in the woven code. Each `slot_delta` is relative to the
/// previous slot, and each node is encoded by [`encode_node`].
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Event {
    /// Sets the current shadow. `offset_delta` is relative to the previous shadow's offset in the input.
    Shadow { offset_delta: i32, kind: Kind, successor: u32 },
    /// Sets the source line of the current shadow and of those that follow. Line zero is no line.
    Line { file: u32, line: u32 },
    /// `state` has a row for the current shadow or function, which a counter slot may hold.
    Row { state: u32, slot_delta: Option<i32> },
    /// Defines the next target index.
    Target { state: u32, keys: Vec<Key> },
    /// Advances past code that may trap.
    Offset { code_delta: u32 },
    /// Advances to the start of a flow edge, which a counter slot may count.
    Edge { code_delta: u32, from: i32, to: i32, slot_delta: Option<i32> },
    /// Advances to code that leads to `node` and belongs to no recorded edge.
    Node { code_delta: u32, node: i32 },
    /// Each execution of the current edge that reaches this offset adds `amount` to `target`.
    Increment { target: u32, amount: i64 },
    /// Each count in a slot adds `amount` to `target`.
    SlotIncrement { slot_delta: i32, target: u32, amount: i64 },
    /// From this offset on, the pending delta of the coalesced `state` is greater by `change`.
    PendingDelta { state: u32, change: i64 },
    /// Advances to the start of the function's entry edge, whose count is derived from the `Call` events that name it.
    DerivedEntry { code_delta: u32, to: i32 },
    /// Advances past a call of `callee` on the current edge.
    Call { code_delta: u32, callee: FuncIdx },
}

/// Encodes the events of one function.
///
/// A `state` is an index into [`Manifest::states`](super::Manifest::states), and a `slot` is relative to
/// [`RecordHeader::first_slot`]. A `code_offset` is an offset in the woven code, and must never decrease.
#[derive(Default)]
pub struct Recorder {
    /// The encoded events.
    pub bytes: Vec<u8>,
    writer: EventWriter,
    targets: FxHashMap<(u32, Vec<Key>), u32>,
    last_shadow: Option<(u32, Kind, u32)>,
    last_input_offset: u32,
    last_line: Option<(u32, u32)>,
    last_code_offset: u32,
    last_node: u32,
    last_slot: u32,
}

/// Returns `next - last`, and stores `next` in `last`.
fn encode_delta(last: &mut u32, next: u32) -> i32 {
    next.wrapping_sub(std::mem::replace(last, next)) as i32
}

impl Recorder {
    /// `offset` is the [`RecordHeader::offset`] of the function.
    pub fn starting_at(offset: u32) -> Recorder {
        Recorder { last_input_offset: offset, ..Recorder::default() }
    }

    #[inline(always)]
    fn write_event(&mut self, event: Event) {
        self.writer.write_event(&mut self.bytes, event);
    }

    /// Sets the shadow that the next rows and increments belong to. `offset` is its offset in the input.
    /// `find_location` is called only if it differs from the current shadow.
    pub fn record_shadow(
        &mut self,
        offset: u32,
        kind: Kind,
        successor: u32,
        find_location: impl FnOnce() -> Option<SourceLocation>,
    ) {
        let shadow = Some((offset, kind, successor));
        if std::mem::replace(&mut self.last_shadow, shadow) == shadow {
            return;
        }
        let offset_delta = encode_delta(&mut self.last_input_offset, offset);
        self.write_event(Event::Shadow { offset_delta, kind, successor });
        let source_line = find_location().map(|location| (location.file, location.line));
        if std::mem::replace(&mut self.last_line, source_line) != source_line {
            let (file, line) = source_line.unwrap_or_default();
            self.write_event(Event::Line { file, line });
        }
    }

    /// Records that `state` has a row for the current shadow or function, whose stored part is in `slot`.
    pub fn record_row(&mut self, state: u32, slot: Option<u32>) {
        let slot_delta = slot.map(|slot| encode_delta(&mut self.last_slot, slot));
        self.write_event(Event::Row { state, slot_delta });
    }

    /// Returns the target index of `state` with the constant `keys`, and records the target if it is new.
    pub fn intern_target(&mut self, state: u32, keys: Vec<Key>) -> u32 {
        let new_target = self.targets.len() as u32;
        match self.targets.entry((state, keys)) {
            Entry::Occupied(entry) => *entry.get(),
            Entry::Vacant(entry) => {
                let keys = entry.key().1.clone();
                entry.insert(new_target);
                self.write_event(Event::Target { state, keys });
                new_target
            }
        }
    }

    fn advance_to(&mut self, code_offset: u32) -> u32 {
        code_offset - std::mem::replace(&mut self.last_code_offset, code_offset)
    }

    /// Records that the next events apply only to frames that have reached `code_offset`.
    pub fn record_offset(&mut self, code_offset: u32) {
        if code_offset != self.last_code_offset {
            let code_delta = self.advance_to(code_offset);
            self.write_event(Event::Offset { code_delta });
        }
    }

    /// Records that a flow edge between the nodes `from` and `to` starts at `code_offset`. `slot` is its counter.
    pub fn record_edge(&mut self, code_offset: u32, from: u32, to: u32, slot: Option<u32>) {
        let (code_delta, from, to) = (self.advance_to(code_offset), self.encode_node(from), self.encode_node(to));
        let slot_delta = slot.map(|slot| encode_delta(&mut self.last_slot, slot));
        self.write_event(Event::Edge { code_delta, from, to, slot_delta });
    }

    /// Records that the entry edge starts at `code_offset` and leads to the node `to`, and that call sites give its count.
    pub fn record_derived_entry(&mut self, code_offset: u32, to: u32) {
        let (code_delta, to) = (self.advance_to(code_offset), self.encode_node(to));
        self.write_event(Event::DerivedEntry { code_delta, to });
    }

    /// Records that a call of `callee` on the current edge ends at `code_offset`.
    pub fn record_call(&mut self, code_offset: u32, callee: FuncIdx) {
        let code_delta = self.advance_to(code_offset);
        self.write_event(Event::Call { code_delta, callee });
    }

    /// Records that the code from `code_offset` on leads to `node`, and belongs to no recorded edge.
    pub fn record_node(&mut self, code_offset: u32, node: u32) {
        let (code_delta, node) = (self.advance_to(code_offset), self.encode_node(node));
        self.write_event(Event::Node { code_delta, node });
    }

    fn encode_node(&mut self, node: u32) -> i32 {
        encode_node(&mut self.last_node, node)
    }

    /// Records that each execution of the current edge that reaches the current offset adds `amount` to `target`.
    pub fn record_increment(&mut self, target: u32, amount: i64) {
        self.write_event(Event::Increment { target, amount });
    }

    /// Records that each count in `slot` adds `amount` to `target`.
    pub fn record_slot_increment(&mut self, slot: u32, target: u32, amount: i64) {
        let slot_delta = encode_delta(&mut self.last_slot, slot);
        self.write_event(Event::SlotIncrement { slot_delta, target, amount });
    }

    /// Records that, from the current offset on, the pending delta of `state` is greater by `change`.
    pub fn record_pending_delta(&mut self, state: u32, change: i64) {
        self.write_event(Event::PendingDelta { state, change });
    }
}

/// Node 0 is frequent, so -1 encodes it and leaves `last_node` unchanged. Negative deltas are decremented.
#[inline]
pub(super) fn encode_node(last_node: &mut u32, node: u32) -> i32 {
    if node == 0 {
        return -1;
    }
    let delta = encode_delta(last_node, node);
    delta.saturating_sub(i32::from(delta < 0))
}

/// The inverse of [`encode_node`].
#[inline]
pub(crate) fn decode_node(last_node: &mut u32, encoded: i32) -> u32 {
    if encoded == -1 {
        return 0;
    }
    *last_node = last_node.wrapping_add_signed(encoded + i32::from(encoded < 0));
    *last_node
}

/// Encodes one of [`Manifest::chunks`](super::Manifest::chunks). Each of `records` is a header and its encoded events.
pub fn compress_chunk(records: &[(RecordHeader, Vec<u8>)]) -> Vec<u8> {
    let mut bytes =
        Vec::with_capacity(records.iter().map(|(_, events)| size_of::<RecordHeader>() + events.len()).sum());
    for (header, events) in records {
        bytes = postcard::to_extend(header, bytes).expect(INFALLIBLE_WRITE);
        bytes.extend_from_slice(events);
    }
    miniz_oxide::deflate::compress_to_vec(&bytes, 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn node_encoding_round_trips() {
        let (mut recorder, mut last_node) = (Recorder::default(), 0);
        for node in [0, 1, 5, 4, 0, 4, 1, 0, 70_000, 2] {
            assert_eq!(decode_node(&mut last_node, recorder.encode_node(node)), node);
        }
    }
}
