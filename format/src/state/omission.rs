//! Evaluates the `omit_if` of each state.
//!
//! A table is omitted if any instance saved a non-empty text in one of its reason states.

use super::snapshot::Snapshot;
use super::stored::StoredSnapshot;
use crate::manifest::{Manifest, OmitCondition, Storage};
use crate::{Error, ManifestError};

/// A table that a report omits, because its values would be wrong.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Omission {
    /// `aspect.state`
    pub name: String,
    /// The aspect's explanation. It may contain names from the module, so it is untrusted.
    pub reason: String,
}

/// Returns the omitted tables in order of declaration, each with the first of its reasons that one of `snapshots` sets.
pub fn find_omissions(manifest: &Manifest, snapshots: &[StoredSnapshot]) -> Result<Vec<Omission>, Error> {
    let mut omissions: Vec<Omission> = Vec::new();
    for &OmitCondition { state_index, reason_index } in &manifest.omit_conditions {
        let entry = manifest.get_state(state_index)?;
        let Storage::Global { index: global_index } = manifest.get_state(reason_index)?.storage else {
            return Err(ManifestError::ReasonNotInGlobal { index: reason_index }.into());
        };
        if !entry.report || omissions.last().is_some_and(|last| last.name == entry.name) {
            continue;
        }
        for stored in snapshots {
            let bytes = stored.expand()?;
            let snapshot = Snapshot::new(manifest, &bytes, Default::default())?;
            let reason = snapshot.read_text(snapshot.read_global(global_index)? as u32)?;
            if !reason.is_empty() {
                omissions.push(Omission { name: entry.name.clone(), reason });
                break;
            }
        }
    }
    Ok(omissions)
}
