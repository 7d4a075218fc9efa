//! Compiles aspects into WebAssembly modules: bytes and aspect text in, bytes and a report out.
//!
//! ```
//! let aspect = weaver::Aspect::parse("calls.toml", r#"
//!     state.n = "u64"
//!     advice = [{ before = "execution(*)", do = "n += 1" }]
//! "#)?;
//! let woven = weaver::weave(br#"(module (func (export "run")))"#, &[aspect], &Default::default())?;
//! assert_eq!(woven.report.advice[0].matched, 1);
//! # Ok::<(), weaver::Error>(())
//! ```
//!
//! The weaver reads no file and runs no module. Its directories are its stages, and each imports only earlier ones.
//! `driver/module.rs` shows the whole pipeline.

#![warn(missing_docs)]

mod analysis;
mod aspect;
mod check;
mod codegen;
mod diagnostics;
mod driver;
mod explain;
mod indices;
mod ir;
mod layout;
mod link;
mod matcher;
mod options;
mod passes;
mod plan;
mod program;
mod toolchain;

pub use aspect::{Aspect, LoadLibrary, Setting};
pub use diagnostics::{
    CoreModuleLocation, Diagnostic, Error, ModuleError, ModuleErrorKind, StateFileError, WeaveOption,
};
pub use driver::{DefinedFunction, Woven, explain, list_functions, validate, weave, weave_in_chunks};
pub use explain::Explanation;
pub use format::module::Symbols;
pub use format::source::DebugFile;
pub use options::{Around, Cflow, Opt, Options, Progress};

/// The weave report and its parts.
pub mod report {
    pub use crate::check::ShadowCounts;
    pub use crate::codegen::Inlining;
    pub use crate::diagnostics::Violation;
    pub use crate::explain::{CflowReport, Entry, Report, SkippedModule};
}
