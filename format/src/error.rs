//! The errors of this crate. Every input is untrusted, so malformed input is an error and never a panic.
//!
//! Text from an input is escaped before it is stored in an error, so a message is safe to print.

#![allow(missing_docs, reason = "the message of each variant describes its fields")]

use crate::component::MAX_NESTING_DEPTH;
use crate::module::{MAX_MODULE_BYTES, MAX_SECTIONS};
use crate::text::{escape_name, format_thousands, pluralize};

/// Why a module, its symbols, a debug file or saved state could not be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A binary is malformed, or fails validation.
    #[error("{reason} (at offset {offset:#x})")]
    InvalidBinary { offset: usize, reason: BinaryError },
    /// The text format does not assemble.
    #[error("invalid WebAssembly text: {message}")]
    InvalidText { message: String },
    /// The input has no bytes.
    #[error("not WebAssembly: the file is empty")]
    EmptyInput,
    /// The input is in neither the binary format nor the text format.
    #[error("not WebAssembly: expected the bytes `\\0asm`, or UTF-8 text that starts with `(module`")]
    NotWebAssembly,
    /// A module exceeds [`MAX_MODULE_BYTES`].
    #[error(
        "module is too large: it has {} bytes, and engines accept at most {} GiB",
        format_thousands(byte_count),
        MAX_MODULE_BYTES >> 30
    )]
    ModuleTooLarge { byte_count: usize },
    /// A module exceeds the limit on sections.
    #[error("module has more than {} sections", format_thousands(MAX_SECTIONS))]
    TooManySections,
    /// A component was given where only a core module is supported.
    #[error("expected a core module, found a component")]
    UnexpectedComponent,
    /// A component exceeds the limit on nesting.
    #[error("components are nested more than {MAX_NESTING_DEPTH} levels deep")]
    NestingTooDeep,

    /// A module that was given as a debug file has no line table.
    #[error("module has no DWARF: it has no `.debug_line` section")]
    MissingDwarf,
    /// A debug file that is not a module does not parse as a source map.
    #[error("invalid source map: {0}")]
    InvalidSourceMap(SourceMapError),
    /// A debug file does not match the code of the module.
    #[error("debug file does not match the module: it describes the code of another build")]
    DebugFileMismatch,

    /// A symbol file has no function name.
    #[error("no function names found: expected a symbol map, or a build that is not stripped")]
    NoSymbols,
    /// A line of a symbol map does not parse. `excerpt` is the start of the line.
    #[error("invalid symbol map: line {line_number} is not `INDEX:NAME` in UTF-8: \"{excerpt}\"")]
    InvalidSymbolLine { line_number: u32, excerpt: String },
    /// Symbols come from a module with other functions than the module that they are applied to.
    #[error("symbols are from another build: that build has {symbols}, and the module has {module}")]
    SymbolCountMismatch { symbols: FunctionCounts, module: FunctionCounts },
    /// A symbol names a function that the module does not have.
    #[error(
        "symbols are from another build: they name function {index}, and the module has {}",
        pluralize(function_count, "function")
    )]
    SymbolIndexOutOfRange { index: u32, function_count: u32 },
    /// Symbols were given for a component with more than one woven module.
    #[error("symbols apply to one core module, and the component has {module_count}")]
    SymbolsForSeveralModules { module_count: usize },

    /// The manifest was written by a later version.
    #[error("the `weave` section has format {version}, which needs a newer version of weave")]
    UnsupportedManifestVersion { version: u8 },
    /// The manifest does not decode, or contradicts itself.
    #[error("the `weave` section is corrupt: {0}")]
    CorruptManifest(ManifestError),
    /// Two modules of a component have tables with one name and different types.
    #[error("the modules of the component declare `{name}` with different types")]
    ConflictingTableTypes { name: String },

    /// The bytes do not start with [`MAGIC`](crate::manifest::MAGIC).
    #[error("not saved state: the magic number is missing")]
    NotSavedState,
    /// The state was saved by a module that a later version wove.
    #[error("saved state has format {version}, which needs a newer version of weave")]
    UnsupportedStateVersion { version: u8 },
    /// A snapshot is shorter than its header declares.
    #[error("saved state is truncated: header declares {expected_bytes} bytes, found {actual_bytes}")]
    TruncatedState { expected_bytes: u128, actual_bytes: usize },
    /// A snapshot contradicts itself or the manifest.
    #[error("saved state is corrupt: {0}")]
    CorruptState(StateError),
    /// No snapshot has the weave ID of a module in the file.
    #[error("saved state does not match the module: it was saved by another weave of the module, or by another module")]
    StateMismatch,
}

/// The reason for an [`Error::InvalidBinary`].
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum BinaryError {
    #[error("module is truncated or corrupt: {0}")]
    UnexpectedEnd(String),
    #[error("invalid module: {0}")]
    Invalid(String),
    #[error("component is truncated: a section declares {expected_bytes} bytes, found {actual_bytes}")]
    TruncatedComponent { expected_bytes: usize, actual_bytes: usize },
}

/// The reason for an [`Error::InvalidSourceMap`].
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SourceMapError {
    #[error("{0}")]
    InvalidJson(String),
    #[error("`mappings` is missing, or is not a string")]
    MissingMappings,
    #[error("segment {segment_number} of `mappings` is corrupt")]
    CorruptSegment { segment_number: u32 },
}

/// The reason for an [`Error::CorruptManifest`].
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ManifestError {
    #[error("cannot decode {part}")]
    Undecodable { part: &'static str },
    #[error("{item} index {index} is out of range")]
    IndexOutOfRange { item: &'static str, index: u32 },
    #[error("its records exceed the limit of {} {unit}", format_thousands(limit))]
    LimitExceeded { limit: usize, unit: &'static str },
    #[error("an increment is on no flow edge with a known count")]
    UnsolvedEdge,
    #[error("a row of `{name}` has keys of the wrong types")]
    KeyTypeMismatch { name: String },
    #[error("state {index} holds the reason for an omission, but is not stored in a global")]
    ReasonNotInGlobal { index: u32 },
}

/// The reason for an [`Error::CorruptState`].
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StateError {
    #[error("cannot read {length} bytes at offset {offset} of a region of {region_bytes} bytes")]
    OutOfBounds { offset: u64, length: u64, region_bytes: usize },
    #[error("unknown {item} {id}")]
    UnknownId { item: &'static str, id: u32 },
    #[error("stack node {id} refers to a node that is not older")]
    UnorderedStackNode { id: u32 },
    #[error("a sparse record is invalid: {reason}")]
    InvalidSparseRecord { reason: &'static str },
    #[error("the JSON of a host record is invalid at column {column}")]
    InvalidHostRecord { column: usize },
}

/// How many functions a module has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FunctionCounts {
    pub imported: u32,
    /// Includes the imported functions.
    pub total: u32,
}

impl std::fmt::Display for FunctionCounts {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{} ({} imported)", pluralize(self.total, "function"), self.imported)
    }
}

impl From<wasmparser::Error> for Error {
    fn from(error: wasmparser::Error) -> Error {
        let message = escape_name(error.message());
        let reason = match message.contains("end-of-file") {
            true => BinaryError::UnexpectedEnd(message),
            false => BinaryError::Invalid(message),
        };
        Error::InvalidBinary { offset: error.offset(), reason }
    }
}

// These are not `#[from]`, which would make the reason a `source` too, and error chains would print it twice.
impl From<SourceMapError> for Error {
    fn from(reason: SourceMapError) -> Error {
        Error::InvalidSourceMap(reason)
    }
}

impl From<ManifestError> for Error {
    fn from(reason: ManifestError) -> Error {
        Error::CorruptManifest(reason)
    }
}

impl From<StateError> for Error {
    fn from(reason: StateError) -> Error {
        Error::CorruptState(reason)
    }
}
