//! Decodes saved state into tables, and merges the state of several runs.
//!
//! Saved state is a sequence of snapshots, one for each instance. It is opaque to hosts: decoding it takes only those
//! bytes and the woven binary. Both are untrusted, so every read is bounds-checked.
//!
//! [`WovenFile::read_state`] takes each snapshot through these steps:
//!
//! 1. `stored` expands it if it is sparse, and `snapshot` splits it into globals, counter slots and memory.
//! 2. `traps` lists the frames that traps ended. `replay` runs each function's record against both, and solves the derived counts.
//! 3. `decode` adds the derived and the stored values into rows.
//! 4. `merge` and `stacks` combine the rows with those of other snapshots.
//! 5. `rebase` appends the result to the state of the earlier modules of a component.

mod decode;
mod file;
mod flow;
mod host_record;
mod merge;
mod module;
mod omission;
mod rebase;
mod replay;
mod snapshot;
mod stacks;
mod stored;
mod tables;
mod traps;
mod value;

pub use file::WovenFile;
pub use host_record::{HostRecord, RecordedFrame};
pub use omission::Omission;
pub use replay::Frame;
pub use stacks::Stack;
pub use tables::{Row, State, Table};
pub use value::{ShadowId, Value};
