//! The manifest: a woven module's description of its own state, in the custom section `weave`.
//!
//! ```text
//! section = version (1 byte), weave ID (8 bytes), postcard(Manifest), optionally postcard(omit conditions, trap recovery)
//! ```
//!
//! The encoding has no field names: the order of the fields and variants of these types is the stored format, which
//! `docs/format.md` specifies. Add variants only at the end.

mod entries;
mod function_map;
mod layout;
mod packed;
mod record;
mod trap_recovery;

pub use entries::{Listener, Merge, OmitCondition, Param, StateEntry, Storage, WovenAdvice};
pub use function_map::FunctionMap;
pub use layout::{HEADER_WORDS, MAGIC, pack_keys};
pub(crate) use packed::EventReader;
pub(crate) use record::{Event, decode_node};
pub use record::{Key, RecordHeader, Recorder, compress_chunk};
pub use trap_recovery::TrapRecovery;

use crate::{Error, FuncIdx, ManifestError};
use serde::{Deserialize, Serialize};
use std::ops::Range;
use wasm_encoder::CustomSection;

/// The name of the custom section, in a module and in a component.
pub const SECTION: &str = "weave";
const VERSION: u8 = 1;
const INFALLIBLE_WRITE: &str = "writing to a vector cannot fail";

/// Everything that a reader needs to decode the saved state of one woven module.
#[derive(Default, Serialize, Deserialize)]
pub struct Manifest {
    /// Whether `weave:unwound` has any effect. The JavaScript loader reads this byte and the length of `listeners`.
    pub needs_unwound: bool,
    /// The functions that the host must supply to the aspects. They are the module's last imports.
    pub listeners: Vec<Listener>,
    /// The states of all aspects. Records refer to them by index.
    pub states: Vec<StateEntry>,
    /// The advice of all aspects.
    pub advice: Vec<WovenAdvice>,
    /// How many words of globals follow the header of a snapshot.
    pub saved_global_count: u32,
    /// How many counter slots follow those globals. It is zero if the slots are in the private memory.
    pub slot_global_count: u32,
    /// The address of counter slot 0 in the private memory, or `None` if snapshots have no memory.
    pub slots_start: Option<u32>,
    /// The address of the root of the stack tree, or zero if stacks are not tracked.
    pub stack_root: u32,
    /// The strings that were interned at weave time, by ID.
    pub texts: Vec<String>,
    /// The constant messages of `trap`. The first has the ID 1.
    pub trap_messages: Vec<String>,
    /// The source paths. Records refer to them by index.
    pub files: Vec<String>,
    /// The index in the woven module of each function of the input.
    pub functions: FunctionMap,
    /// The names that the woven module has lost or gives to another function, sorted by function.
    pub renamed_functions: Vec<(FuncIdx, String)>,
    /// The size of the code section. If the actual size differs, another tool has changed offsets and indices.
    pub code_bytes: u32,
    /// Whether an increment follows a load that an engine may fuse into a later instruction. Only 0.1.0 sets it.
    pub needs_exact_traps: bool,
    /// The function records, as [`compress_chunk`] encodes them.
    pub chunks: Vec<Vec<u8>>,
    /// This and the later fields are the trailer, which is stored only if it is not empty.
    #[serde(skip)]
    pub omit_conditions: Vec<OmitCondition>,
    /// `None` if no stack trace can correct any state, or if the weaver did not record that.
    #[serde(skip)]
    pub trap_recovery: Option<TrapRecovery>,
}

/// Encodes the start of a module's section. `weave_id` distinguishes the state that this weave saves from any other's.
pub fn encode_header(weave_id: u64) -> Vec<u8> {
    [&[VERSION][..], &weave_id.to_le_bytes()].concat()
}

impl Manifest {
    /// Encodes the part of a module's section that follows [`encode_header`].
    pub fn encode(&self) -> Vec<u8> {
        let bytes = postcard::to_allocvec(self).expect(INFALLIBLE_WRITE);
        if self.omit_conditions.is_empty() && self.trap_recovery.is_none() {
            return bytes;
        }
        postcard::to_extend(&(&self.omit_conditions, &self.trap_recovery), bytes).expect(INFALLIBLE_WRITE)
    }

    /// Decodes the contents of a module's section into the weave ID and the manifest.
    pub(crate) fn decode(section: &[u8]) -> Result<(u64, Manifest), Error> {
        let undecodable = |part| ManifestError::Undecodable { part };
        let (&version, rest) = section.split_first().ok_or(undecodable("the header"))?;
        if version != VERSION {
            return Err(Error::UnsupportedManifestVersion { version });
        }
        let (weave_id, rest) = rest.split_first_chunk().ok_or(undecodable("the header"))?;
        let (mut manifest, trailer) =
            postcard::take_from_bytes::<Manifest>(rest).map_err(|_| undecodable("the manifest"))?;
        if !trailer.is_empty() {
            (manifest.omit_conditions, manifest.trap_recovery) =
                postcard::from_bytes(trailer).map_err(|_| undecodable("the trailer"))?;
        }
        Ok((u64::from_le_bytes(*weave_id), manifest))
    }

    pub(crate) fn get_state(&self, index: u32) -> Result<&StateEntry, ManifestError> {
        self.states.get(index as usize).ok_or(ManifestError::IndexOutOfRange { item: "state", index })
    }

    /// The states that reports show, in order.
    pub(crate) fn list_reported_states(&self) -> impl Iterator<Item = &StateEntry> {
        self.states.iter().filter(|entry| entry.report)
    }
}

/// Encodes a component's own section. `modules` has the range in the input of each module that was woven.
pub fn encode_component_section(modules: &[Range<usize>]) -> CustomSection<'static> {
    let sizes: Vec<_> = modules.iter().map(|range| range.len() as u32).collect();
    CustomSection { name: SECTION.into(), data: postcard::to_allocvec(&sizes).expect(INFALLIBLE_WRITE).into() }
}

/// Decodes a component's own section into the size in the input of each woven module.
pub(crate) fn decode_component_section(section: &[u8]) -> Result<Vec<u32>, ManifestError> {
    postcard::from_bytes(section).map_err(|_| ManifestError::Undecodable { part: "the module sizes" })
}
