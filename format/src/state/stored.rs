//! A snapshot as saved state stores it: either in full, or as a sparse record that omits its zeros.
//!
//! ```text
//! "wv:sprs\x01" | length in bytes (u64) | instance count (u64) | (zero units, nonzero unit) in LEB128, ... | zero padding
//! ```
//!
//! A unit is 32 bits. Sparse records are expanded one at a time, so memory does not grow with their number.

use super::host_record::HostRecord;
use super::snapshot::split_first_snapshot;
use crate::manifest::{HEADER_WORDS, MAGIC};
use crate::{Error, StateError};
use std::borrow::Cow;
use wasmparser::BinaryReader;

const SPARSE_MAGIC: &[u8; 8] = b"wv:sprs\x01";
const MAX_EXPANDED_BYTES: u64 = 64 << 20;
const HEADER_BYTES: usize = 8 * HEADER_WORDS as usize;

#[derive(Clone)]
pub struct StoredSnapshot<'s> {
    pub weave_id: u64,
    /// How many instances have this snapshot and this host record. At least 1.
    pub instance_count: u64,
    pub host_record: HostRecord,
    contents: Contents<'s>,
}

#[derive(Clone)]
enum Contents<'s> {
    Full(&'s [u8]),
    Sparse { entries: &'s [u8], expanded_bytes: usize },
}

impl<'s> StoredSnapshot<'s> {
    /// Removes the first snapshot and its host record from `saved_state`.
    pub fn split_first(saved_state: &mut &'s [u8]) -> Result<StoredSnapshot<'s>, Error> {
        let (weave_id, instance_count, contents) = if saved_state.starts_with(SPARSE_MAGIC) {
            split_sparse_record(saved_state)?
        } else {
            let (weave_id, bytes) = split_first_snapshot(saved_state)?;
            (weave_id, 1, Contents::Full(bytes))
        };
        Ok(StoredSnapshot { weave_id, instance_count, host_record: HostRecord::split_first(saved_state)?, contents })
    }

    /// The size of the snapshot, including its header.
    pub fn get_expanded_bytes(&self) -> usize {
        match self.contents {
            Contents::Full(bytes) => bytes.len(),
            Contents::Sparse { expanded_bytes, .. } => expanded_bytes,
        }
    }

    /// Returns the bytes of the snapshot, including its header.
    pub fn expand(&self) -> Result<Cow<'s, [u8]>, StateError> {
        match self.contents {
            Contents::Full(bytes) => Ok(bytes.into()),
            Contents::Sparse { entries, expanded_bytes } => {
                let mut bytes = vec![0; expanded_bytes];
                let is_complete = expand_entries(entries, &mut bytes)?;
                is_complete.then_some(bytes.into()).ok_or(invalid_record("an entry is past the end of its snapshot"))
            }
        }
    }
}

fn invalid_record(reason: &'static str) -> StateError {
    StateError::InvalidSparseRecord { reason }
}

fn split_sparse_record<'s>(saved_state: &mut &'s [u8]) -> Result<(u64, u64, Contents<'s>), Error> {
    let read_word = |bytes: &[u8], index: usize| bytes.as_chunks().0.get(index).copied().map_or(0, u64::from_le_bytes);
    let length = read_word(saved_state, 1);
    let parts = usize::try_from(length).ok().and_then(|length| saved_state.get(16..)?.split_at_checked(length));
    let (expected_bytes, actual_bytes) = (16 + u128::from(length), saved_state.len());
    let (record, rest) = parts.ok_or(Error::TruncatedState { expected_bytes, actual_bytes })?;
    let instance_count = read_word(record, 0);
    if instance_count == 0 {
        return Err(invalid_record("its instance count is 0").into());
    }
    let (entries, mut header) = (&record[8..], [0; HEADER_BYTES]);
    expand_entries(entries, &mut header)?;
    let word_count = read_word(&header, 2);
    if read_word(&header, 0) != MAGIC {
        return Err(invalid_record("its snapshot lacks the magic number").into());
    }
    if !(HEADER_BYTES as u64 / 8..=MAX_EXPANDED_BYTES / 8).contains(&word_count) {
        return Err(invalid_record("its snapshot is shorter than a header, or longer than 64 MiB").into());
    }
    *saved_state = rest;
    Ok((read_word(&header, 1), instance_count, Contents::Sparse { entries, expanded_bytes: 8 * word_count as usize }))
}

/// Writes the units of `entries` to `bytes`, which must be zero. Returns `false` at the first that does not fit.
fn expand_entries(entries: &[u8], bytes: &mut [u8]) -> Result<bool, StateError> {
    let end = entries.iter().rposition(|&byte| byte != 0).map_or(0, |index| index + 1);
    let mut reader = BinaryReader::new(&entries[..end], 0);
    let mut units = bytes.as_chunks_mut().0.iter_mut();
    while !reader.eof() {
        let mut read_integer = || reader.read_var_u32().map_err(|_| invalid_record("an entry is not two u32 values"));
        let (zero_count, value) = (read_integer()?, read_integer()?);
        let Some(unit) = units.nth(zero_count as usize) else { return Ok(false) };
        *unit = value.to_le_bytes();
    }
    Ok(true)
}

#[cfg(test)]
mod tests {
    use super::*;
    use wasm_encoder::Encode;

    /// Returns a record of a snapshot with the weave ID 7 and `word_count` words, whose last entries are `entries`.
    fn encode_record(instance_count: u64, word_count: u32, entries: &[u32]) -> Vec<u8> {
        let mut contents = instance_count.to_le_bytes().to_vec();
        let header = [0, MAGIC as u32, 0, (MAGIC >> 32) as u32, 0, 7, 1, word_count];
        header.iter().chain(entries).for_each(|integer| integer.encode(&mut contents));
        contents.resize(contents.len().next_multiple_of(8), 0);
        [&SPARSE_MAGIC[..], &(contents.len() as u64).to_le_bytes(), &contents].concat()
    }

    fn expand_record(mut record: &[u8]) -> Result<Vec<u8>, Error> {
        Ok(StoredSnapshot::split_first(&mut record)?.expand()?.into_owned())
    }

    #[test]
    fn sparse_record_expands_to_its_snapshot() {
        let expected = [MAGIC, 7, 6, 0, 300 << 32, 0].map(u64::to_le_bytes).concat();
        assert_eq!(expand_record(&encode_record(2, 6, &[4, 300])).unwrap(), expected);
    }

    #[test]
    fn invalid_sparse_record_is_rejected() {
        let valid = encode_record(1, 6, &[4, 300]);
        let records = [
            (encode_record(0, 6, &[]), "instance count is 0"),
            (encode_record(1, 2, &[]), "shorter than a header"),
            (encode_record(1, u32::MAX, &[]), "longer than 64 MiB"),
            (encode_record(1, 6, &[7, 1]), "past the end"),
            (encode_record(1, 6, &[4]), "not two u32 values"),
            (valid[..valid.len() - 8].to_vec(), "truncated"),
            (valid[..12].to_vec(), "truncated"),
        ];
        for (record, expected) in records {
            let message = expand_record(&record).unwrap_err().to_string();
            assert!(message.contains(expected), "{message}");
        }
    }
}
