//! Reads the opcode, the first index immediate and the length of each instruction of a validated body.
//!
//! Dispatching on an opcode mispredicts a branch for most instructions. So the frequent encodings are measured without
//! a branch, from a table that is derived from wasmparser's reader. That reader decodes all other encodings.

use super::FEATURES;
use super::opcode::{Indices, Opcode};
use std::sync::LazyLock;
use wasmparser::{BinaryReader, FrameKind, FrameStack, VisitOperator, VisitSimdOperator};

/// Yields each instruction's opcode and first index immediate.
pub(super) struct Decoder {
    pub frame_kind: Option<FrameKind>,
}

macro_rules! define_decoder {
    ($(@$proposal:ident $op:ident $({ $($arg:ident: $ty:ty),* })? => $visit:ident ($($arity:tt)*))*) => {$(
        #[inline]
        fn $visit(&mut self $($(, $arg: $ty)*)?) -> (Opcode, u32) {
            let indices = &mut Indices::default();
            $($(indices.record(&$arg);)*)?
            (Opcode::$op, indices.values[0])
        }
    )*};
}

impl<'a> VisitOperator<'a> for Decoder {
    type Output = (Opcode, u32);

    fn simd_visitor(&mut self) -> Option<&mut dyn VisitSimdOperator<'a, Output = Self::Output>> {
        Some(self)
    }

    wasmparser::for_each_visit_operator!(define_decoder);
}

impl VisitSimdOperator<'_> for Decoder {
    wasmparser::for_each_visit_simd_operator!(define_decoder);
}

impl FrameStack for Decoder {
    fn current_frame(&self) -> Option<FrameKind> {
        self.frame_kind
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct DecodedInstr {
    pub opcode: Opcode,
    pub index: u32,
    pub byte_count: usize,
    pub is_significant: bool,
    pub is_delimiter: bool,
    pub may_trap: bool,
}

/// Decodes the instruction that starts `bytes` with wasmparser's reader.
#[inline(never)]
fn decode_with_reader(bytes: &[u8]) -> Option<DecodedInstr> {
    // The reader accepts an `else` or a `catch` only inside its own kind of region.
    [FrameKind::If, FrameKind::LegacyTry].into_iter().find_map(|frame_kind| {
        let mut reader = BinaryReader::new_features(bytes, 0, FEATURES);
        let (opcode, index) = reader.visit_operator(&mut Decoder { frame_kind: Some(frame_kind) }).ok()?;
        Some(DecodedInstr {
            opcode,
            index,
            byte_count: reader.current_position(),
            is_significant: opcode.is_significant(),
            is_delimiter: opcode.is_delimiter(),
            may_trap: opcode.may_trap(),
        })
    })
}

/// The top bit of each byte of a word, which is clear in the last byte of a LEB128 number.
const CONTINUATION_BITS: u64 = 0x8080_8080_8080_8080;
pub(super) const EMPTY_BLOCK_TYPE: u8 = 0x40;

/// How to measure the instructions that start with one byte, in the little-endian word of their first eight bytes.
#[derive(Clone, Copy)]
struct Encoding {
    /// The instruction ends at the first of `number_bits` that is clear in the word, or else at `last_bit`.
    number_bits: u64,
    last_bit: u64,
    /// All ones if the only immediate is an index, and otherwise zero.
    index_mask: u32,
    /// The encoding applies only if the second byte has the value `guard_value` under `guard_mask`.
    guard_mask: u8,
    guard_value: u8,
    opcode: Opcode,
    is_significant: bool,
    is_delimiter: bool,
    may_trap: bool,
}

impl Encoding {
    /// No instruction ends under this encoding.
    const UNKNOWN: Encoding = Encoding {
        number_bits: 0,
        last_bit: 0,
        index_mask: 0,
        guard_mask: 0,
        guard_value: 0,
        opcode: Opcode::Nop,
        is_significant: false,
        is_delimiter: false,
        may_trap: false,
    };

    fn derive(first_byte: u8) -> Option<Encoding> {
        let mut bytes = [0; 32];
        bytes[0] = first_byte;
        let DecodedInstr { opcode, byte_count, is_significant, is_delimiter, may_trap, .. } =
            decode_with_reader(&bytes)?;
        let base = Encoding { opcode, is_significant, is_delimiter, may_trap, ..Encoding::UNKNOWN };
        // A prefix byte makes `byte_count` greater than the immediates account for.
        Some(match (opcode.list_immediates(), byte_count) {
            ([], 1) => Encoding { last_bit: 0x80, ..base },
            (["local_index" | "global_index" | "function_index" | "relative_depth"], 2) => {
                Encoding { number_bits: CONTINUATION_BITS << 8, index_mask: u32::MAX, ..base }
            }
            (["value"], 2) => Encoding { number_bits: CONTINUATION_BITS << 8, ..base },
            (["blockty"], 2) => {
                Encoding { last_bit: 0x80 << 8, guard_mask: 0xff, guard_value: EMPTY_BLOCK_TYPE, ..base }
            }
            // The alignment has one byte, and no memory index follows it.
            (["memarg"], 3) => Encoding { number_bits: CONTINUATION_BITS << 16, guard_mask: 0xc0, ..base },
            _ => return None,
        })
    }
}

/// The encoding for each first byte.
pub(super) struct EncodingTable([Encoding; 256]);

impl EncodingTable {
    pub fn get() -> &'static EncodingTable {
        static TABLE: LazyLock<EncodingTable> = LazyLock::new(|| {
            EncodingTable(std::array::from_fn(|byte| Encoding::derive(byte as u8).unwrap_or(Encoding::UNKNOWN)))
        });
        &TABLE
    }

    /// Decodes the instruction that starts `bytes`, which must be valid.
    #[inline(always)]
    pub fn decode_instruction(&self, bytes: &[u8]) -> DecodedInstr {
        match self.measure_instruction(bytes) {
            Some(instr) => instr,
            None => decode_with_reader(bytes).expect(super::VALIDATED),
        }
    }

    #[inline(always)]
    fn measure_instruction(&self, bytes: &[u8]) -> Option<DecodedInstr> {
        let word = u64::from_le_bytes(*bytes.first_chunk()?);
        let encoding = &self.0[usize::from(word as u8)];
        let end_bits = !word & encoding.number_bits | encoding.last_bit;
        if end_bits == 0 || (word >> 8) as u8 & encoding.guard_mask != encoding.guard_value {
            return None;
        }
        let number = (word & (end_bits ^ (end_bits - 1))) >> 8;
        let index = (0..5).fold(0, |index, byte| index | number >> byte & 0x7f << (7 * byte));
        Some(DecodedInstr {
            opcode: encoding.opcode,
            index: index as u32 & encoding.index_mask,
            byte_count: end_bits.trailing_zeros() as usize / 8 + 1,
            is_significant: encoding.is_significant,
            is_delimiter: encoding.is_delimiter,
            may_trap: encoding.may_trap,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn table_agrees_with_reader() {
        let (random, mut measured_count) = (&mut fastrand::Rng::with_seed(0), 0);
        for first_byte in (0..=u8::MAX).cycle().take(256 * 400) {
            let mut bytes = [0; 32];
            bytes.fill_with(|| [0, 2, 0x0f, 0x40, 0x7f, 0x80, 0xff, random.u8(..)][random.usize(..8)]);
            bytes[0] = first_byte;
            if let Some(measured) = EncodingTable::get().measure_instruction(&bytes)
                && let Some(expected) = decode_with_reader(&bytes)
            {
                assert_eq!(measured, expected, "{bytes:x?}");
                measured_count += 1;
            }
        }
        assert!(measured_count > 150 * 400, "the table measured only {measured_count} instructions");
    }
}
