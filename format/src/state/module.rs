//! One woven core module: opens its manifest, and merges the snapshots of its instances into one [`State`].

use super::decode::SnapshotDecoder;
use super::replay::{FrameOffsets, replay_records};
use super::snapshot::Snapshot;
use super::stacks::StackTree;
use super::stored::StoredSnapshot;
use super::traps::{TrappedFrame, collect_traps};
use super::{Frame, Row, State, Table, Value, merge, omission};
use crate::manifest::{Manifest, SECTION};
use crate::module::ModuleIndex;
use crate::{Error, FuncIdx, OutputFuncIdx};
use std::borrow::Cow;
use wasm_encoder::SectionId;

pub struct WovenModule<'a> {
    index: ModuleIndex<'a>,
    pub manifest: Manifest,
    pub weave_id: u64,
    /// Whether no other tool has changed the code, so that the manifest's output indices and offsets are valid.
    pub is_unmodified: bool,
}

impl<'a> WovenModule<'a> {
    /// Reads the manifest of the module `wasm`. Returns `None` if it has none.
    pub fn open(wasm: &'a [u8]) -> Result<Option<WovenModule<'a>>, Error> {
        let index = ModuleIndex::read(wasm)?;
        let Some(section) = index.custom(SECTION) else { return Ok(None) };
        let (weave_id, manifest) = Manifest::decode(&wasm[section.contents.clone()])?;
        let code_bytes = index.section(SectionId::Code).map_or(0, |code| code.contents.len());
        let is_unmodified = code_bytes == manifest.code_bytes as usize;
        Ok(Some(WovenModule { index, manifest, weave_id, is_unmodified }))
    }

    pub fn find_function_name(&self, function: FuncIdx) -> Option<Cow<'_, str>> {
        let renamed = &self.manifest.renamed_functions;
        match renamed.binary_search_by_key(&function, |&(function, _)| function) {
            Ok(index) => Some(renamed[index].1.as_str().into()),
            Err(_) if self.is_unmodified => {
                self.index.names().functions.display_name(self.manifest.functions.output(function).0)
            }
            Err(_) => None,
        }
    }

    /// Decodes and merges `snapshots`. `trace` has the live frames of the last one.
    pub fn read_state(&self, snapshots: &[StoredSnapshot], trace: &[Frame]) -> Result<State, Error> {
        let manifest = &self.manifest;
        let (mut state, mut stacks) = (State::default(), StackTree::default());
        let mut merged_rows: Vec<Vec<Row>> = vec![Vec::new(); manifest.states.len()];
        let mut unmerged_rows = merged_rows.clone();
        for (snapshot_index, stored) in snapshots.iter().enumerate() {
            let bytes = stored.expand()?;
            let snapshot = &Snapshot::new(manifest, &bytes, stored.host_record.clone())?;
            let is_last = snapshot_index + 1 == snapshots.len();
            let traps = collect_traps(manifest, snapshot, if is_last { trace } else { &[] }, self.is_unmodified)?;
            let unreported_count = traps.unreported_count.saturating_mul(stored.instance_count);
            state.unreported_trap_count = state.unreported_trap_count.saturating_add(unreported_count);
            state.was_saved_while_running |= traps.is_running;
            state.endings.extend(snapshot.host_record.ended.clone());
            let frames = self.locate_frames(&traps.frames);
            let records = replay_records(manifest, snapshot, &frames)?;
            if snapshot_index == 0 {
                state.index_locations(&records);
            }
            state.why_trapped = snapshot.read_trap_message()?.or(state.why_trapped);
            let decoder = SnapshotDecoder::new(snapshot, &state, &mut stacks)?;
            let deltas = decoder.collect_deltas(manifest, records)?;
            for (state_index, deltas) in deltas.into_iter().enumerate() {
                let entry = &manifest.states[state_index];
                if !entry.report {
                    continue;
                }
                let (merged, unmerged) = (&mut merged_rows[state_index], &mut unmerged_rows[state_index]);
                let mut rows = decoder.create_rows(entry, deltas)?;
                if stored.instance_count > 1 {
                    merge::repeat_rows(
                        entry,
                        &decoder.decode_value(entry.ty, entry.init)?,
                        &mut rows,
                        stored.instance_count,
                    );
                }
                unmerged.append(&mut rows);
                // Merging after every snapshot would take quadratic time if each has different keys.
                if unmerged.len() >= merged.len() || is_last {
                    let initial_value = decoder.decode_value(entry.ty, entry.init)?;
                    merge::merge_rows(entry, &initial_value, merged, std::mem::take(unmerged));
                }
            }
        }
        let reported = manifest.states.iter().zip(merged_rows).filter(|(entry, _)| entry.report);
        state.tables = reported.map(|(entry, rows)| Table::new(entry, rows)).collect();
        state.omissions = omission::find_omissions(manifest, snapshots)?;
        let initial_values = manifest.list_reported_states().map(|entry| Value::from_bits(entry.ty, entry.init));
        state.stacks = stacks.finish(&mut state.tables, &Vec::from_iter(initial_values));
        Ok(state)
    }

    fn locate_frames(&self, trapped_frames: &[TrappedFrame]) -> FrameOffsets {
        let mut frames = FrameOffsets::default();
        for &trapped in trapped_frames.iter().filter(|trapped| self.index.defined().contains(&trapped.frame.function)) {
            let Frame { function, offset } = trapped.frame;
            let offset_in_body = offset.checked_sub(self.index.body(FuncIdx(function)).start);
            let located = offset_in_body.and_then(|offset| Some((u32::try_from(offset).ok()?, trapped)));
            frames.entry(OutputFuncIdx(function)).or_default().extend(located);
        }
        frames.values_mut().for_each(|frames| frames.sort_unstable_by_key(|&(offset, _)| offset));
        frames
    }
}
