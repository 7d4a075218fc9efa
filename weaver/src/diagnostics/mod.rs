//! Locations in aspect files, the diagnostics that point at them, and the errors of a weave.
//!
//! This directory imports nothing else from the crate.

mod diagnostic;
mod error;
mod hints;
mod source;
mod text;
mod violation;

pub use diagnostic::{Diagnostic, DiagnosticLocation};
pub use error::{CoreModuleLocation, Error, ModuleError, ModuleErrorKind, StateFileError, WeaveOption};
pub use hints::{find_nearest_names, format_name_list, format_nearest_names, suggest};
pub use source::{Ident, Source, SourceError, SourceResult, Span};
pub use text::Text;
pub use violation::Violation;
