//! The parts of a snapshot's layout that the code generator and the reader must compute alike.

use crate::ValueType;

/// The first word of a snapshot. Its most significant byte is the format version.
pub const MAGIC: u64 = u64::from_le_bytes(*b"weave\0\0\x01");
/// The length of a snapshot's header: [`MAGIC`], the weave ID, and the length of the snapshot in words.
pub const HEADER_WORDS: u32 = 3;

/// Packs the keys of a map into 64-bit words: first the wide keys, and then the narrow ones, two to a word.
///
/// Returns the word index and the bit shift of each of `key_types`, and the number of words.
pub fn pack_keys(key_types: &[ValueType]) -> (Vec<(u32, u32)>, u32) {
    let wide_count = key_types.iter().filter(|ty| ty.is_wide()).count() as u32;
    let (mut positions, mut wide_index, mut narrow_index) = (Vec::with_capacity(key_types.len()), 0, 0);
    for ty in key_types {
        if ty.is_wide() {
            positions.push((wide_index, 0));
            wide_index += 1;
        } else {
            positions.push((wide_count + narrow_index / 2, 32 * (narrow_index % 2)));
            narrow_index += 1;
        }
    }
    (positions, wide_count + narrow_index.div_ceil(2))
}

#[cfg(test)]
mod tests {
    use super::*;
    use ValueType::*;

    #[test]
    fn wide_keys_precede_pairs_of_narrow_keys() {
        assert_eq!(pack_keys(&[Function, U64, Str, Bool]), (vec![(1, 0), (0, 0), (1, 32), (2, 0)], 3));
    }
}
