//! Maps an offset in a module's code to a source location, from DWARF, a source map or Go's tables.
//!
//! Offsets are from the start of the module. DWARF addresses, which start at the code section, are converted on reading.

mod debug_file;
mod go_lines;
mod go_table;
mod lines;
mod source_map;

pub use debug_file::{DWARF_URL, DebugContents, DebugFile, SOURCE_MAP_URL, read_url};
pub use go_table::FIRST_SLOT;
pub(crate) use go_table::GoTable;
pub use lines::{DwarfReader, LineTable, SourceLocation};
pub use source_map::{Segment, SourceMap};
