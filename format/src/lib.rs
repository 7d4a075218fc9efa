//! Reads a woven module and its saved state. It depends on no engine and on no part of the weaver.
//!
//! | module | contents |
//! | --- | --- |
//! | [`module`], [`component`] | the index of a binary's sections, and the names of its functions |
//! | [`source`] | the source location of a code offset, from DWARF or a source map |
//! | [`abi`] | the names and addresses that woven code shares with hosts and with the reader |
//! | [`companion`] | the modules that hold private memories in single-memory mode |
//! | [`manifest`] | the encoding of the `weave` section, which describes a module's state |
//! | [`state`] | saved state, decoded into tables and merged across runs |
//! | [`solver`] | the counts of the flow edges that have no counter |
//! | [`text`] | escaping and number formatting for messages and reports |
//!
//! `docs/format.md` specifies the manifest and saved state.

#![warn(missing_docs)]

pub mod abi;
pub mod companion;
pub mod component;
mod error;
mod function_index;
mod kind;
pub mod manifest;
pub mod module;
pub mod solver;
pub mod source;
pub mod state;
pub mod text;
mod value_type;

pub use error::{BinaryError, Error, FunctionCounts, ManifestError, SourceMapError, StateError};
pub use function_index::{FuncIdx, OutputFuncIdx};
pub use kind::Kind;
pub use value_type::ValueType;
