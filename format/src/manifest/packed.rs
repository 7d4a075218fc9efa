//! Packed events: forms of one to three bytes for the events that are most frequent, predicted from earlier events.
//!
//! ```text
//! 0..32      a postcard `Event`
//! 32         the previous `Increment` again
//! 33         the `Shadow` of the function's execution
//! 64..128    an `Edge`. From bit 0: source (2 bits), target (2), has the next slot (1), has a code delta (1)
//! 128..256   a `Shadow` of the previous kind. From bit 0: inserted bytes (6), is followed by the previous `Increment` (1)
//! ```
//!
//! [`EventReader`] yields exactly the events that [`EventWriter`] was given, so no other code knows of these forms.

use super::INFALLIBLE_WRITE;
use super::record::{Event, decode_node, encode_node};
use crate::Kind;

const REPEATED_INCREMENT: u8 = 32;
const EXECUTION_SHADOW: u8 = 33;
const EDGE: u8 = 64;
const EDGE_HAS_SLOT: u8 = 16;
const EDGE_HAS_CODE_DELTA: u8 = 32;
/// The selector of a node that no prediction gives. A field follows with its distance below the greatest node.
const EXPLICIT_NODE: u8 = 3;
const SHADOW: u8 = 128;
const SHADOW_HAS_INCREMENT: u8 = 64;

/// What the earlier events of a record predict. The writer and the reader update it alike.
#[derive(Default)]
struct Predictor {
    last_node: u32,
    /// These describe only `Edge` and `DerivedEntry` events.
    greatest_node: u32,
    last_source: u32,
    last_target: u32,
    second_last_target: u32,
    shadow_kind: Option<Kind>,
    /// The sum of all `offset_delta`s.
    shadow_offset: i32,
    /// The sum of the `code_delta`s since the last `Shadow`.
    code_advance: u32,
    increment: Option<(u32, i64)>,
}

impl Predictor {
    fn predict_sources(&self) -> [u32; 3] {
        [self.last_target, self.last_source, 0]
    }

    fn predict_targets(&self) -> [u32; 3] {
        [0, self.greatest_node.wrapping_add(1), self.second_last_target]
    }

    #[inline(always)]
    fn observe_edge(&mut self, code_delta: u32, to: i32) {
        self.code_advance = self.code_advance.wrapping_add(code_delta);
        self.second_last_target = std::mem::replace(&mut self.last_target, decode_node(&mut self.last_node, to));
        self.greatest_node = self.greatest_node.max(self.last_source).max(self.last_target);
    }

    #[inline(always)]
    fn observe_event(&mut self, event: &Event) {
        match *event {
            Event::Shadow { offset_delta, kind, .. } => {
                self.shadow_offset = self.shadow_offset.wrapping_add(offset_delta);
                (self.shadow_kind, self.code_advance) = (Some(kind), 0);
            }
            Event::Offset { code_delta } | Event::Call { code_delta, .. } => {
                self.code_advance = self.code_advance.wrapping_add(code_delta)
            }
            Event::Node { code_delta, node } => {
                self.code_advance = self.code_advance.wrapping_add(code_delta);
                decode_node(&mut self.last_node, node);
            }
            Event::Edge { code_delta, from, to, .. } => {
                self.last_source = decode_node(&mut self.last_node, from);
                self.observe_edge(code_delta, to);
            }
            Event::DerivedEntry { code_delta, to } => {
                self.last_source = 0;
                self.observe_edge(code_delta, to);
            }
            Event::Increment { target, amount } => self.increment = Some((target, amount)),
            _ => {}
        }
    }
}

/// A postcard output that appends to a borrowed vector.
struct VecAppender<'v>(&'v mut Vec<u8>);

impl postcard::ser_flavors::Flavor for VecAppender<'_> {
    type Output = ();

    #[inline(always)]
    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.0.push(byte);
        Ok(())
    }

    fn finalize(self) -> postcard::Result<()> {
        Ok(())
    }
}

#[inline(always)]
fn write_field(bytes: &mut Vec<u8>, value: &impl serde::Serialize) {
    postcard::serialize_with_flavor(value, VecAppender(bytes)).expect(INFALLIBLE_WRITE);
}

#[inline(never)]
fn write_unpacked(bytes: &mut Vec<u8>, event: &Event) {
    write_field(bytes, event);
}

#[inline(always)]
fn select_prediction(predictions: [u32; 3], node: u32) -> u8 {
    let matches = predictions.map(|prediction| u8::from(prediction == node));
    (matches[0] | matches[1] << 1 | matches[2] << 2 | 1 << EXPLICIT_NODE).trailing_zeros() as u8
}

/// Encodes the events of one record.
#[derive(Default)]
pub(super) struct EventWriter {
    predictor: Predictor,
    /// The last byte is a packed `Shadow` that has no increment yet.
    ends_in_shadow: bool,
}

impl EventWriter {
    /// Appends `event` to `bytes`, which must hold what this writer has written so far.
    #[inline(always)]
    pub fn write_event(&mut self, bytes: &mut Vec<u8>, event: Event) {
        let (predictor, follows_shadow) = (&self.predictor, std::mem::take(&mut self.ends_in_shadow));
        match event {
            Event::Edge { code_delta, from, to, slot_delta: slot_delta @ (None | Some(1)) } => {
                let mut last_node = predictor.last_node;
                let (source, target) = (decode_node(&mut last_node, from), decode_node(&mut last_node, to));
                let source_selector = select_prediction(predictor.predict_sources(), source);
                let target_selector = select_prediction(predictor.predict_targets(), target);
                let slot_flag = if slot_delta.is_some() { EDGE_HAS_SLOT } else { 0 };
                let delta_flag = if code_delta != 0 { EDGE_HAS_CODE_DELTA } else { 0 };
                bytes.push(EDGE | source_selector | target_selector << 2 | slot_flag | delta_flag);
                if code_delta != 0 {
                    write_field(bytes, &code_delta);
                }
                for (selector, node) in [(source_selector, source), (target_selector, target)] {
                    if selector == EXPLICIT_NODE {
                        write_field(bytes, &(predictor.greatest_node.wrapping_sub(node) as i32));
                    }
                }
            }
            Event::Shadow { offset_delta, kind: Kind::Execution, successor: 0 }
                if offset_delta == predictor.shadow_offset.wrapping_neg() =>
            {
                bytes.push(EXECUTION_SHADOW)
            }
            Event::Shadow { offset_delta, kind, successor: 0 } if predictor.shadow_kind == Some(kind) => {
                let inserted_bytes = predictor.code_advance.wrapping_sub(offset_delta as u32);
                self.ends_in_shadow = inserted_bytes < SHADOW_HAS_INCREMENT.into();
                match self.ends_in_shadow {
                    true => bytes.push(SHADOW | inserted_bytes as u8),
                    false => write_unpacked(bytes, &event),
                }
            }
            Event::Increment { target, amount } if predictor.increment == Some((target, amount)) => {
                match bytes.last_mut().filter(|_| follows_shadow) {
                    Some(shadow) => *shadow |= SHADOW_HAS_INCREMENT,
                    None => bytes.push(REPEATED_INCREMENT),
                }
            }
            Event::Offset { .. } | Event::PendingDelta { .. } => write_field(bytes, &event),
            _ => write_unpacked(bytes, &event),
        }
        self.predictor.observe_event(&event);
    }
}

/// Decodes the events of one record.
pub(crate) struct EventReader<'b> {
    bytes: &'b [u8],
    predictor: Predictor,
    /// The last event was a packed `Shadow` whose increment has not been read yet.
    has_pending_increment: bool,
}

impl<'b> EventReader<'b> {
    pub fn new(bytes: &'b [u8]) -> EventReader<'b> {
        EventReader { bytes, predictor: Predictor::default(), has_pending_increment: false }
    }

    pub fn is_at_end(&self) -> bool {
        self.bytes.is_empty() && !self.has_pending_increment
    }

    /// `None` if the next event is truncated or invalid.
    pub fn read_event(&mut self) -> Option<Event> {
        let has_pending_increment = std::mem::take(&mut self.has_pending_increment);
        let event = match self.bytes.first() {
            _ if has_pending_increment => self.expand_tag(REPEATED_INCREMENT)?,
            Some(REPEATED_INCREMENT..) => self.read_field().and_then(|tag| self.expand_tag(tag))?,
            _ => self.read_field()?,
        };
        self.predictor.observe_event(&event);
        Some(event)
    }

    fn read_field<T: serde::Deserialize<'b>>(&mut self) -> Option<T> {
        let (value, rest) = postcard::take_from_bytes(self.bytes).ok()?;
        self.bytes = rest;
        Some(value)
    }

    fn read_node(&mut self, predictions: [u32; 3], selector: u8) -> Option<u32> {
        match predictions.get(usize::from(selector)) {
            Some(&node) => Some(node),
            None => Some(self.predictor.greatest_node.wrapping_sub(self.read_field::<i32>()? as u32)),
        }
    }

    fn expand_tag(&mut self, tag: u8) -> Option<Event> {
        match tag {
            REPEATED_INCREMENT => self.predictor.increment.map(|(target, amount)| Event::Increment { target, amount }),
            EXECUTION_SHADOW => {
                let offset_delta = self.predictor.shadow_offset.wrapping_neg();
                Some(Event::Shadow { offset_delta, kind: Kind::Execution, successor: 0 })
            }
            EDGE..SHADOW => {
                let code_delta = if tag & EDGE_HAS_CODE_DELTA != 0 { self.read_field()? } else { 0 };
                let source = self.read_node(self.predictor.predict_sources(), tag & 3)?;
                let target = self.read_node(self.predictor.predict_targets(), tag >> 2 & 3)?;
                let mut last_node = self.predictor.last_node;
                let (from, to) = (encode_node(&mut last_node, source), encode_node(&mut last_node, target));
                Some(Event::Edge { code_delta, from, to, slot_delta: (tag & EDGE_HAS_SLOT != 0).then_some(1) })
            }
            SHADOW.. => {
                self.has_pending_increment = tag & SHADOW_HAS_INCREMENT != 0;
                let offset_delta = self.predictor.code_advance.wrapping_sub((tag % SHADOW_HAS_INCREMENT).into()) as i32;
                Some(Event::Shadow { offset_delta, kind: self.predictor.shadow_kind?, successor: 0 })
            }
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A linear congruential generator, which returns a number below `limit`.
    fn generate_number(state: &mut u64, limit: u32) -> u32 {
        *state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (*state >> 33) as u32 % limit
    }

    fn generate_events(mut seed: u64) -> Vec<Event> {
        let (mut random, mut last_node) = (|limit| generate_number(&mut seed, limit), 0);
        let generate_event = |_| match random(6) {
            0 => Event::Shadow {
                offset_delta: random(9) as i32 - 4,
                kind: [Kind::Block, Kind::Block, Kind::Execution][random(3) as usize],
                successor: random(5) / 4,
            },
            1 => Event::Increment { target: random(5) / 4, amount: 1 },
            2 => Event::Offset { code_delta: random(70) },
            3 => Event::Node { code_delta: random(3), node: encode_node(&mut last_node, random(9)) },
            _ => Event::Edge {
                code_delta: random(2) * random(200),
                from: encode_node(&mut last_node, random(9)),
                to: encode_node(&mut last_node, random(9) * (1 + random(5) / 4 * 100)),
                slot_delta: [None, Some(1), Some(0)][random(3) as usize],
            },
        };
        (0..40).map(generate_event).collect()
    }

    fn assert_reads_events(bytes: &[u8], seed: u64) {
        let mut reader = EventReader::new(bytes);
        generate_events(seed).into_iter().for_each(|event| assert_eq!(reader.read_event(), Some(event), "seed {seed}"));
        assert!(reader.is_at_end(), "seed {seed}");
    }

    #[test]
    fn reader_decodes_packed_and_unpacked_events() {
        for seed in 0..2000 {
            let (mut writer, mut packed, mut unpacked) = (EventWriter::default(), Vec::new(), Vec::new());
            for event in generate_events(seed) {
                write_unpacked(&mut unpacked, &event);
                writer.write_event(&mut packed, event);
            }
            assert_reads_events(&packed, seed);
            assert_reads_events(&unpacked, seed);
        }
    }

    #[test]
    fn reader_rejects_invalid_events() {
        for bytes in
            [&[REPEATED_INCREMENT][..], &[34], &[SHADOW], &[EDGE | EDGE_HAS_CODE_DELTA], &[EDGE | EXPLICIT_NODE]]
        {
            assert_eq!(EventReader::new(bytes).read_event(), None, "{bytes:?}");
        }
    }
}
