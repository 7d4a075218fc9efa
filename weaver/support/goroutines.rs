//! The frames of a Go program that are unwound from the WebAssembly stack, and not yet resumed.
//!
//! A frame is identified by its goroutine and by its offset from the top of that goroutine's stack, which does not change
//! when Go moves the stack. Each goroutine has a list of frames, innermost first. Go abandons frames without notice, at
//! `recover` and when a goroutine exits, so those are dropped when a frame at a lower offset is suspended or resumed.

use crate::abi::{GO_FRAME_BYTES, GO_MCALL, GO_MORESTACK, GO_SCHEDULER_BYTES, GO_TAIL_JUMP};
use crate::deref;
use crate::heap::{acquire, release};
use crate::map::Map;

/// The size of a return address, which is all that lies between a caller's stack pointer and its callee's.
const RETURN_ADDRESS_BYTES: i32 = 8;

#[repr(C)]
pub struct Scheduler {
    /// From each goroutine to its innermost frame.
    innermost_frames: Map,
    /// The frames of the current unwinding, outermost first.
    unwound_frames: u32,
    /// Whether the last function that the dispatch loop called has returned, and not unwound.
    has_returned: bool,
}

/// The values that the weaver saves follow it.
#[repr(C)]
struct Frame {
    next: u32,
    function: u32,
    /// The table slot to call if the frame ends without being resumed, or zero.
    completion_slot: u32,
    kind: u32,
    goroutine: u32,
    offset: i32,
    bytes: u32,
}

const _: () = assert!(size_of::<Frame>() as u32 <= GO_FRAME_BYTES);
const _: () = assert!(size_of::<Scheduler>() as u32 <= GO_SCHEDULER_BYTES);

/// Removes the first frame of `list` if it satisfies `predicate`. The frame can be read until the next allocation.
#[inline(always)]
unsafe fn pop_frame_if(list: &mut u64, predicate: impl Fn(&Frame) -> bool) -> Option<u32> {
    let address = *list as u32;
    if address == 0 || !predicate(deref(address)) {
        return None;
    }
    let &mut Frame { next, bytes, .. } = deref(address);
    *list = next.into();
    release(address, bytes);
    Some(address)
}

impl Scheduler {
    #[inline(never)]
    unsafe fn get_list(&mut self, goroutine: u32) -> &'static mut u64 {
        self.innermost_frames.entry([goroutine.into()])
    }

    /// Moves each unwound frame to the list of its goroutine. A function that jumps to another shares its offset.
    #[inline(never)]
    unsafe fn store_unwound_frames(&mut self) {
        while self.unwound_frames != 0 {
            let (address, frame) = (self.unwound_frames, deref::<Frame>(self.unwound_frames));
            let (list, offset) = (self.get_list(frame.goroutine), frame.offset);
            let is_abandoned = |old: &Frame| old.offset > offset || old.offset == offset && old.kind != GO_TAIL_JUMP;
            while pop_frame_if(list, is_abandoned).is_some() {}
            self.unwound_frames = core::mem::replace(&mut frame.next, *list as u32);
            *list = address.into();
        }
    }
}

/// Records a frame that is being unwound, and returns its address. `bytes` includes the saved values.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn go_suspend(
    scheduler: &mut Scheduler,
    goroutine: u32,
    offset: i32,
    function: u32,
    completion_slot: u32,
    kind: u32,
    bytes: u32,
) -> u32 {
    let address = acquire(bytes.into());
    let next = core::mem::replace(&mut scheduler.unwound_frames, address);
    *deref(address) = Frame { next, function, completion_slot, kind, goroutine, offset, bytes };
    scheduler.has_returned = false;
    address
}

/// Removes and returns the frame that a call of `function` at `pc` resumes, or zero if the call starts an execution.
///
/// A frame with a `completion_slot` is instead a callee that has ended. The caller completes it, and calls this again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn go_resume(
    scheduler: &mut Scheduler,
    goroutine: u32,
    offset: i32,
    function: u32,
    pc: u32,
) -> u32 {
    scheduler.store_unwound_frames();
    let (list, callee_offset) = (scheduler.get_list(goroutine), offset.wrapping_add(RETURN_ADDRESS_BYTES));
    let mut is_restart = false;
    while let Some(address) = pop_frame_if(list, |frame| frame.offset > offset) {
        let frame = deref::<Frame>(address);
        if frame.offset == callee_offset {
            is_restart |= frame.kind == GO_MORESTACK;
            let has_ended = frame.kind == GO_MCALL || frame.kind == GO_TAIL_JUMP && scheduler.has_returned;
            if has_ended && pc != 0 && frame.completion_slot != 0 {
                return address;
            }
        }
    }
    if pc == 0 && !is_restart {
        // A new goroutine reuses the `g` of one that has exited.
        while pop_frame_if(list, |_| true).is_some() {}
    }
    let Some(address) = pop_frame_if(list, |frame| frame.function == function) else { return 0 };
    deref::<Frame>(address).completion_slot = 0;
    address
}

/// Takes the `result` of the function that the dispatch loop called.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn go_end_dispatch(scheduler: &mut Scheduler, result: u32) {
    scheduler.store_unwound_frames();
    scheduler.has_returned = result == 0;
}
