//! Combines a snapshot with the traps that its host reported: which frames to correct for, and which traps are missing.

use super::Frame;
use super::host_record::RecordedFrame;
use super::snapshot::Snapshot;
use crate::StateError;
use crate::manifest::Manifest;

/// Equal frames that one or more traps ended.
#[derive(Clone, Copy)]
pub struct TrappedFrame {
    pub frame: Frame,
    pub count: i64,
    /// The ID of the stack node that was current at the trap.
    pub stack_id: u32,
    /// Whether prepaid state has not been assigned since the trap.
    pub is_refundable: bool,
}

#[derive(Default)]
pub struct Traps {
    pub frames: Vec<TrappedFrame>,
    /// How many traps left the state inexact, and have no frames.
    pub unreported_count: u64,
    /// Whether the state was saved while the module's code ran, and there is no trace of that.
    pub is_running: bool,
}

/// `trace` has the frames that were live when `snapshot` was saved. No frame is valid unless `has_valid_offsets`.
pub fn collect_traps(
    manifest: &Manifest,
    snapshot: &Snapshot,
    trace: &[Frame],
    has_valid_offsets: bool,
) -> Result<Traps, StateError> {
    let (mut traps, host, current_stack) = (Traps::default(), &snapshot.host_record, snapshot.read_current_stack()?);
    let trace = if has_valid_offsets { trace } else { &[] };
    let create_live_frame = |&frame| TrappedFrame { frame, count: 1, stack_id: current_stack, is_refundable: true };
    traps.frames.extend(trace.iter().map(create_live_frame));
    let Some(recovery) = &manifest.trap_recovery else { return Ok(traps) };

    let assignment_count = recovery.assignment_global.map_or(Ok(0), |index| snapshot.read_global(index))? as u32;
    for &RecordedFrame(function, offset, token, count) in host.frames.iter().filter(|_| has_valid_offsets) {
        let token = (token as u32).wrapping_sub(1);
        let (stack_id, assignments_at_trap) = if recovery.has_stack_tokens { (token, 0) } else { (0, token) };
        let (frame, is_refundable) = (Frame { function, offset }, assignments_at_trap == assignment_count);
        traps.frames.push(TrappedFrame { frame, count: count as i64, stack_id, is_refundable });
    }
    let Some((open_global, abandoned_global)) = recovery.entry_globals else {
        return Ok(Traps { is_running: host.running, ..traps });
    };
    let open_count = u64::from(snapshot.read_global(open_global)? as u32).saturating_sub((!trace.is_empty()).into());
    traps.is_running = host.running && open_count > 0;
    let counts = [
        open_count - u64::from(traps.is_running),
        snapshot.read_global(abandoned_global)?,
        host.unreported,
        (!has_valid_offsets && !host.frames.is_empty()).into(),
    ];
    traps.unreported_count = counts.into_iter().fold(0, u64::saturating_add);
    Ok(traps)
}
