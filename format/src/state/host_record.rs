//! The host record: what a host observed of an instance. In saved state it may follow that instance's snapshot.
//!
//! ```text
//! "wv:host\x01" | length in bytes (u64) | JSON, padded with spaces to a multiple of 8 bytes
//! ```

use crate::{Error, StateError};
use serde::{Deserialize, Serialize};

const MAGIC: &[u8; 8] = b"wv:host\x01";

/// The traps of one instance, and how its process ended.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct HostRecord {
    /// The frames of all reported traps.
    pub frames: Vec<RecordedFrame>,
    /// How many traps needed a stack trace, and had no complete one.
    pub unreported: u64,
    /// Whether a call was live when the state was saved.
    pub running: bool,
    /// How the process ended, as in the key `ended` of a JSON report.
    pub ended: Option<serde_json::Value>,
}

/// The function's index and the offset in the woven module, the result of `weave:trapped`, and the number of occurrences.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct RecordedFrame(pub u32, pub usize, pub i64, pub u64);

impl HostRecord {
    /// Appends the record to `saved_state`, which must end with a snapshot.
    pub fn append_to(&self, saved_state: &mut Vec<u8>) {
        let mut json = serde_json::to_vec(self).expect("every key is a string");
        json.resize(json.len().next_multiple_of(8), b' ');
        saved_state.extend([&MAGIC[..], &(json.len() as u64).to_le_bytes(), &json].concat());
    }

    /// Removes a record from the start of `saved_state`. Without one, the result is empty.
    pub(super) fn split_first(saved_state: &mut &[u8]) -> Result<HostRecord, Error> {
        let Some(rest) = saved_state.strip_prefix(MAGIC) else { return Ok(HostRecord::default()) };
        let length = rest.first_chunk().map_or(0, |&length| u64::from_le_bytes(length));
        let parts = usize::try_from(length).ok().and_then(|length| rest.get(8..)?.split_at_checked(length));
        let (expected_bytes, actual_bytes) = (16 + u128::from(length), saved_state.len());
        let (json, rest) = parts.ok_or(Error::TruncatedState { expected_bytes, actual_bytes })?;
        *saved_state = rest;
        Ok(serde_json::from_slice(json).map_err(|error| StateError::InvalidHostRecord { column: error.column() })?)
    }
}
