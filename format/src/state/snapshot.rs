//! A snapshot: the saved state of one instance, as the 64-bit little-endian words that `weave:state` returns.
//!
//! ```text
//! magic number, weave ID, length in words | saved globals | counter slots, if in globals | private memory, if used
//! ```
//!
//! A snapshot is untrusted: every read is bounds-checked, and the size of the snapshot bounds every traversal.

use super::HostRecord;
use crate::abi::{CAPACITY, LENGTH, LINE, NEWEST_NODE, NODE_FUNCTION, NODE_PREVIOUS, SLOT_WORDS, TEXTS};
use crate::manifest::{HEADER_WORDS, MAGIC, Manifest, pack_keys};
use crate::{Error, FuncIdx, StateError, ValueType};

const HEADER_BYTES: u64 = 8 * HEADER_WORDS as u64;
/// The saved global with the ID of the last trap's message: 0 for none, or -1 for the text in [`LINE`].
const TRAP_MESSAGE_GLOBAL: u32 = 0;
/// The saved global with the ID of the current stack node, if stacks are tracked.
const CURRENT_STACK_GLOBAL: u32 = 1;

#[derive(Clone)]
pub struct Snapshot<'s> {
    manifest: &'s Manifest,
    /// The saved globals, and then the counter slots that are globals.
    globals: &'s [u8],
    memory: &'s [u8],
    pub host_record: HostRecord,
}

/// A node of the stack tree. An ID is a node's offset from the root.
pub struct StackNode {
    pub id: u32,
    pub parent: u32,
    pub function: FuncIdx,
}

fn read_bytes(region: &[u8], offset: u64, length: u64) -> Result<&[u8], StateError> {
    // `usize` has 32 bits on wasm32, so a cast could wrap.
    let range = usize::try_from(offset).ok().zip(usize::try_from(length).ok());
    let bytes = range.and_then(|(offset, length)| region.get(offset..)?.get(..length));
    bytes.ok_or(StateError::OutOfBounds { offset, length, region_bytes: region.len() })
}

fn read_array<const N: usize>(region: &[u8], offset: u64) -> Result<[u8; N], StateError> {
    Ok(read_bytes(region, offset, N as u64)?.try_into().expect("the slice has `N` bytes"))
}

fn read_word(region: &[u8], index: u64) -> Result<u64, StateError> {
    read_array(region, 8 * index).map(u64::from_le_bytes)
}

/// Removes the first snapshot from `saved_state`, and returns its weave ID and its bytes.
pub fn split_first_snapshot<'s>(saved_state: &mut &'s [u8]) -> Result<(u64, &'s [u8]), Error> {
    match read_word(saved_state, 0) {
        Ok(MAGIC) => {}
        Ok(magic) if magic << 8 == MAGIC << 8 => {
            return Err(Error::UnsupportedStateVersion { version: (magic >> 56) as u8 });
        }
        _ => return Err(Error::NotSavedState),
    }
    let expected_bytes = 8 * u128::from(read_word(saved_state, 2)?);
    let parts = usize::try_from(expected_bytes).ok().and_then(|length| saved_state.split_at_checked(length));
    let (snapshot, rest) = parts.ok_or(Error::TruncatedState { expected_bytes, actual_bytes: saved_state.len() })?;
    // The declared length includes the header.
    let header = read_bytes(snapshot, 0, HEADER_BYTES)?;
    *saved_state = rest;
    Ok((read_word(header, 1)?, snapshot))
}

impl<'s> Snapshot<'s> {
    /// Splits `bytes`, which include the header, as `manifest` describes.
    pub fn new(manifest: &'s Manifest, bytes: &'s [u8], host_record: HostRecord) -> Result<Snapshot<'s>, StateError> {
        let global_count = u64::from(manifest.saved_global_count) + u64::from(manifest.slot_global_count);
        let globals = read_bytes(bytes, HEADER_BYTES, 8 * global_count)?;
        Ok(Snapshot { manifest, globals, memory: &bytes[HEADER_BYTES as usize + globals.len()..], host_record })
    }

    /// Checks that a snapshot of `region_bytes` bytes has all the globals that `manifest` describes.
    pub fn check_size(manifest: &Manifest, region_bytes: usize) -> Result<(), StateError> {
        let length = 8 * (u64::from(manifest.saved_global_count) + u64::from(manifest.slot_global_count));
        let has_globals = HEADER_BYTES + length <= region_bytes as u64;
        has_globals.then_some(()).ok_or(StateError::OutOfBounds { offset: HEADER_BYTES, length, region_bytes })
    }

    pub fn read_global(&self, index: u32) -> Result<u64, StateError> {
        read_word(self.globals, index.into())
    }

    pub fn read_slot(&self, slot: u32) -> Result<u64, StateError> {
        match self.manifest.slots_start.filter(|_| self.manifest.slot_global_count == 0) {
            Some(start) => self.read_u64(u64::from(start) + 8 * u64::from(slot)),
            None => read_word(self.globals, u64::from(self.manifest.saved_global_count) + u64::from(slot)),
        }
    }

    fn read_u64(&self, address: u64) -> Result<u64, StateError> {
        read_array(self.memory, address).map(u64::from_le_bytes)
    }

    fn read_u32(&self, address: impl Into<u64>, field_offset: u32) -> Result<u32, StateError> {
        read_array(self.memory, address.into() + u64::from(field_offset)).map(u32::from_le_bytes)
    }

    fn read_string(&self, address: u32, length: u32) -> Result<String, StateError> {
        Ok(String::from_utf8_lossy(read_bytes(self.memory, address.into(), length.into())?).into_owned())
    }

    /// A module has no private memory if no code uses it.
    fn has_memory(&self) -> bool {
        self.manifest.slots_start.is_some()
    }

    fn has_stack_tree(&self) -> bool {
        self.has_memory() && self.manifest.stack_root != 0
    }

    /// Reads the interned string `id`.
    pub fn read_text(&self, id: u32) -> Result<String, StateError> {
        if let Some(constant) = self.manifest.texts.get(id as usize) {
            return Ok(constant.clone());
        }
        let entry_address = u64::from(self.read_u32(TEXTS, 0)?) + 8 * u64::from(id);
        self.read_string(self.read_u32(entry_address, 0)?, self.read_u32(entry_address, 4)?)
    }

    /// Reads the message of the last `trap` in advice.
    pub fn read_trap_message(&self) -> Result<Option<String>, StateError> {
        match self.read_global(TRAP_MESSAGE_GLOBAL)? as u32 {
            0 => Ok(None),
            u32::MAX => self.read_string(self.read_u32(LINE, 0)?, self.read_u32(LINE, LENGTH)?).map(Some),
            id => match self.manifest.trap_messages.get(id as usize - 1) {
                Some(message) => Ok(Some(message.clone())),
                None => Err(StateError::UnknownId { item: "trap message", id }),
            },
        }
    }

    /// Reads the bits of the keys and of the value of each entry of the map whose header is at `header_address`.
    pub fn read_map(&self, header_address: u32, key_types: &[ValueType]) -> Result<Vec<(Vec<u64>, u64)>, StateError> {
        let mut entries = Vec::new();
        if !self.has_memory() {
            return Ok(entries);
        }
        let (key_positions, key_word_count) = pack_keys(key_types);
        let (start, capacity) = (self.read_u32(header_address, 0)?, self.read_u32(header_address, CAPACITY)?);
        for bucket_index in 0..u64::from(capacity) {
            let address = u64::from(start) + 8 * bucket_index * u64::from(SLOT_WORDS + key_word_count);
            let read_bucket_word = |index: u32| self.read_u64(address + 8 * u64::from(index));
            if read_bucket_word(1)? == 0 {
                continue;
            }
            let read_key = |(ty, &(word_index, shift)): (&ValueType, &(u32, u32))| {
                read_bucket_word(SLOT_WORDS + word_index).map(|word| ty.truncate(word >> shift))
            };
            let keys = key_types.iter().zip(&key_positions).map(read_key).collect::<Result<_, _>>()?;
            entries.push((keys, read_bucket_word(0)?));
        }
        Ok(entries)
    }

    /// Reads the nodes of the stack tree except the root, parents first.
    pub fn read_stack_nodes(&self) -> Result<Vec<StackNode>, StateError> {
        let mut nodes = Vec::new();
        let mut id = if self.has_stack_tree() { self.read_u32(NEWEST_NODE, 0)? } else { 0 };
        while id != 0 {
            let address = self.get_node_address(id);
            let (parent, previous) = (self.read_u32(address, 0)?, self.read_u32(address, NODE_PREVIOUS)?);
            if parent >= id || previous >= id {
                return Err(StateError::UnorderedStackNode { id });
            }
            nodes.push(StackNode { id, parent, function: FuncIdx::from_value(self.read_u32(address, NODE_FUNCTION)?) });
            id = previous;
        }
        nodes.reverse();
        Ok(nodes)
    }

    /// Reads the ID of the stack node that was current when the state was saved.
    pub fn read_current_stack(&self) -> Result<u32, StateError> {
        Ok(if self.manifest.stack_root != 0 { self.read_global(CURRENT_STACK_GLOBAL)? as u32 } else { 0 })
    }

    fn get_node_address(&self, id: u32) -> u64 {
        u64::from(self.manifest.stack_root) + u64::from(id)
    }

    /// Reads the word at `offset` in the stack node `id`. Without a stack tree, the words of the root are zero.
    pub fn read_node_word(&self, id: u32, offset: u32) -> Result<u64, StateError> {
        if self.has_stack_tree() { self.read_u64(self.get_node_address(id) + u64::from(offset)) } else { Ok(0) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn get_split_error(words: &[u64]) -> String {
        let bytes: Vec<_> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
        split_first_snapshot(&mut &bytes[..]).unwrap_err().to_string()
    }

    #[test]
    fn invalid_header_is_reported_with_its_values() {
        assert_eq!(get_split_error(&[]), "not saved state: the magic number is missing");
        assert!(get_split_error(&[MAGIC + (1 << 56), 7, 3]).starts_with("saved state has format 2,"));
        assert_eq!(get_split_error(&[MAGIC, 7, 5, 0]), "saved state is truncated: header declares 40 bytes, found 32");
        assert!(get_split_error(&[MAGIC, 7, u64::MAX]).starts_with("saved state is truncated:"));
        assert!(get_split_error(&[MAGIC, 7, 0]).starts_with("saved state is corrupt:"));
    }
}
