//! The binary interface of woven code: the layout of its private memory, and the names of its imports and exports.
//!
//! The weaver's `no_std` support code compiles this file too, so it must depend on nothing. Saved state contains the
//! private memory, so a change to the layout needs a new manifest format.
//!
//! ```text
//! 0              the support code's vector and map headers
//! CONTROL_BYTES  the support code's constants and stack
//! SUPPORT_BYTES  the headers and counter slots of state, then constants, then the heap
//! ```

/// The end of the support code's headers.
pub const CONTROL_BYTES: u32 = 256;
/// The end of the support code's constants and stack.
pub const SUPPORT_BYTES: u32 = 0x3000;

// The first 16 bytes stay zero. Looking up a key that is not in a map returns address 0.
/// The address of the vector that holds the address and length of each interned string, by ID.
pub const TEXTS: u32 = 16;
/// The address of the vector that holds the line being printed, or the message of a trap.
pub const LINE: u32 = 48;
/// The address of the ID of the newest node of the stack tree. An ID is a node's offset from the root.
pub const NEWEST_NODE: u32 = 248;

/// The text that replaces a string that is not within the program's memory.
pub const BAD_POINTER: &str = "<bad pointer>";

/// The size of the header of a map or a vector. Its first `u32` is the address of the elements.
pub const HEADER_BYTES: u32 = 16;
/// The offset of the capacity in a header.
pub const CAPACITY: u32 = 4;
/// The offset of the length in a header.
pub const LENGTH: u32 = 8;

/// How many 64-bit words precede the keys in a bucket of a map: the value, and a flag that the bucket is occupied.
pub const SLOT_WORDS: u32 = 2;

/// The offset of the function in a node of the stack tree. The ID of the parent is at offset 0.
pub const NODE_FUNCTION: u32 = 4;
/// The offset of the ID of the node that was allocated before this one.
pub const NODE_PREVIOUS: u32 = 8;
/// The size of a node's header. The values of per-stack state follow it.
pub const NODE_BYTES: u32 = 16;

/// The maximum number of variables in a tracematch.
pub const MATCH_VARIABLES: usize = 4;
/// A flag on the index of an automaton state: a match can start in that state.
pub const MATCH_FIRST: u64 = 1 << 6;
/// A flag on the index of an automaton state: a match is complete in that state.
pub const MATCH_LAST: u64 = 1 << 7;
/// A flag on the index of an automaton state: that state has a successor.
pub const MATCH_OPEN: u64 = 1 << 8;

/// The size of the buffer for saving state, which holds a path and an error message that names it.
pub const SAVE_PATH_BYTES: u32 = 1024;

/// A format specifier. The width is passed separately, because it may be computed at run time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Spec {
    /// The padding character.
    pub fill: char,
    /// `<`, `^`, `>` or zero.
    pub align: u8,
    /// The flag `+`.
    pub plus: bool,
    /// The flag `#`.
    pub alternate: bool,
    /// The flag `0`.
    pub zeros: bool,
    /// One of `xXboeE?`, or zero.
    pub style: u8,
    /// The number after the `.`.
    pub precision: Option<u16>,
}

impl Spec {
    /// The specifier of `{}`.
    pub const PLAIN: Spec =
        Spec { fill: ' ', align: 0, plus: false, alternate: false, zeros: false, style: 0, precision: None };

    /// Encodes the specifier as one argument of a call to the support code.
    pub fn pack(self) -> u64 {
        let flags = self.plus as u64 | (self.alternate as u64) << 1 | (self.zeros as u64) << 2;
        let precision = self.precision.map_or(0, |digits| digits as u64 + 1);
        self.fill as u64 | flags << 21 | (self.align as u64) << 24 | (self.style as u64) << 32 | precision << 40
    }

    /// The inverse of [`Spec::pack`].
    pub fn unpack(bits: u64) -> Spec {
        Spec {
            fill: char::from_u32(bits as u32 & 0x1f_ffff).unwrap_or(' '),
            plus: bits >> 21 & 1 != 0,
            alternate: bits >> 22 & 1 != 0,
            zeros: bits >> 23 & 1 != 0,
            align: (bits >> 24) as u8,
            style: (bits >> 32) as u8,
            precision: (bits >> 40).checked_sub(1).map(|digits| digits as u16),
        }
    }
}

/// The descriptor that `print` writes to after the program has closed standard error. A WASI host rejects it with
/// `EBADF`, and `weave run` forwards it to its own standard error.
pub const CLOSED_STDERR_DESCRIPTOR: u32 = 0x7fff_fff2;

/// The module from which woven code imports the host's functions, if it cannot use WASI.
pub const HOST_MODULE: &str = "weave";
/// The import that writes printed text.
pub const WRITE_IMPORT: &str = "write";
/// The import that reads the clock.
pub const CLOCK_IMPORT: &str = "clock";

/// The prefix of every export that weaving adds to a core module.
pub const EXPORT_PREFIX: &str = "weave:";
/// `(index: i32) -> i64` returns one word of the saved state.
pub const STATE_EXPORT: &str = "weave:state";
/// `()` sets all state to its initial values.
pub const RESET_EXPORT: &str = "weave:reset";
/// `()` runs the advice on `exit()`.
pub const EXIT_EXPORT: &str = "weave:exit";
/// `()` clears the state of the calls that a trap ended.
pub const UNWOUND_EXPORT: &str = "weave:unwound";
/// `() -> i32` returns a nonzero token if the error that the host has just caught needs a stack trace.
pub const TRAPPED_EXPORT: &str = "weave:trapped";
/// `(index: i32) -> i32` returns the number of scope words for index 0, and otherwise one of them.
pub const SCOPE_EXPORT: &str = "weave:scope";
/// `(index: i32, value: i32)` sets a scope word.
pub const SET_SCOPE_EXPORT: &str = "weave:set_scope";
/// In the name section, what follows [`EXPORT_PREFIX`] in the name of a wrapper that counts an entry.
pub const ENTRY_ROLE: &str = "entry";
/// `(index: i32) -> i32` returns four bytes of the message of the last `trap` in advice.
pub const TRAP_REASON_EXPORT: &str = "weave:why";

/// The global of a component's host call guard that is nonzero while host calls are blocked.
pub const GUARD_CLOSED_EXPORT: &str = "weave:closed";
/// The global that holds the time which the guard returns while host calls are blocked.
pub const GUARD_TIME_EXPORT: &str = "weave:now";
/// The memory in which the guard buffers printed text.
pub const GUARD_BUFFER_EXPORT: &str = "weave:held";
/// The global that holds the end offset of the buffered text.
pub const GUARD_BUFFER_END_EXPORT: &str = "weave:end";

/// The prefix of every export that weaving adds to a component.
pub const COMPONENT_EXPORT_PREFIX: &str = "weave-";
/// The stem of a component's exports that lift [`STATE_EXPORT`], one for each woven instance.
pub const COMPONENT_STATE_EXPORT: &str = "weave-state";
/// The stem of a component's exports that lift [`EXIT_EXPORT`].
pub const COMPONENT_EXIT_EXPORT: &str = "weave-exit";
/// The stem of a component's exports that write the guard's buffered text.
pub const COMPONENT_FLUSH_EXPORT: &str = "weave-flush";

/// The size of the header that tracks the suspended frames of a Go program.
pub const GO_SCHEDULER_BYTES: u32 = 24;
/// The size of the header of a suspended Go frame. Its saved values follow, in 8 bytes each.
pub const GO_FRAME_BYTES: u32 = 32;
/// The offset of the function in that header. Like the next field, it reads as zero at address 0.
pub const GO_FRAME_FUNCTION: u32 = 4;
/// The offset of the table slot through which a frame that has ended is completed.
pub const GO_FRAME_COMPLETION_SLOT: u32 = 8;
/// The kind of a Go frame whose function may jump to another, which then returns in its place.
pub const GO_TAIL_JUMP: u32 = 1;
/// The kind of the frame of `runtime.mcall`, which ends when its caller is resumed.
pub const GO_MCALL: u32 = 2;
/// The kind of the frame of `runtime.morestack`, whose caller is resumed at its entry.
pub const GO_MORESTACK: u32 = 3;
