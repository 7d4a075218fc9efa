//! The errors that prevent a run or its report. A trap is not an error: it is an [`Ended`](crate::Ended).

use format::text::{escape_controls, escape_name, format_thousands, pluralize};
use std::fmt::{self, Display};
use std::path::PathBuf;

const MAX_LISTED_IMPORTS: usize = 5;
const MAX_LISTED_EXPORTS: usize = 12;

/// The reason that a [`Runner`](crate::Runner) could not compile, link or start a binary, or report on it.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the message of each variant documents it and its fields")]
pub enum Error {
    #[error(transparent)]
    Format(#[from] format::Error),
    #[error(transparent)]
    Report(#[from] report::ReadError),
    #[error(transparent)]
    SaveState(#[from] crate::embed::Error),
    #[error("{0:#}")]
    Engine(wasmtime::Error),
    #[error("cannot start a thread for the run")]
    SpawnThread(#[source] std::io::Error),

    #[error("Wasmtime cannot compile this {kind}: {}", format_causes(cause))]
    Compile { kind: BinaryKind, cause: wasmtime::Error },
    #[error("Wasmtime cannot run legacy exceptions (`try` and `catch`); run this {kind} under Node")]
    LegacyExceptions { kind: BinaryKind },
    #[error("cannot instantiate the {kind}: {}", format_causes(cause))]
    Instantiate { kind: BinaryKind, cause: wasmtime::Error },

    #[error("the module imports {}, and only WASI preview 1 is supplied here", format_imports(names))]
    MissingImports { names: Vec<String> },
    #[error("{}\nhelp: only WASI 0.2 is supplied here, without HTTP", format_causes(cause))]
    MissingComponentImport { cause: wasmtime::Error },
    #[error("cannot stub the imports: {cause:#}")]
    StubImports { cause: wasmtime::Error },

    #[error("the {kind} exports no function `{}`\nnote: it exports {}", escape_name(name), format_exports(exports))]
    MissingExport { kind: BinaryKind, name: String, exports: Vec<String> },
    #[error("the {kind} {}\nnote: it exports {}", kind.describe_missing_entry_point(), format_exports(exports))]
    MissingEntryPoint { kind: BinaryKind, exports: Vec<String> },
    #[error(
        "`{function}` takes {} ({}), and was given {actual_count}",
        pluralize(param_types.len(), "argument"),
        param_types.join(", ")
    )]
    ArgumentCount { function: String, param_types: Vec<String>, actual_count: usize },
    #[error("`{argument}` is not a value of the type {param_type}, which `{function}` takes")]
    InvalidArgument { function: String, param_type: String, argument: String },

    #[error("the module has no listener `{name}`; it has {}", format_listeners(listeners))]
    UnknownListener { name: String, listeners: Vec<(String, String)> },
    #[error("the listener `{name}` is `{expected}`, and the closure is `{actual}`")]
    ListenerSignature { name: String, expected: String, actual: String },
    #[error("nothing is subscribed to the listener `{name}`, which is `{signature}`")]
    UnsubscribedListener { name: String, signature: String },
    #[error("a component has no listeners")]
    ComponentListener,

    #[error("cannot open the directory {}: {cause:#}", path.display())]
    OpenDirectory { path: PathBuf, cause: wasmtime::Error },
    #[error("its shared memory may grow to {} bytes, which exceeds the memory limit", format_thousands(max_bytes))]
    SharedMemoryTooLarge { max_bytes: u128 },
    #[error("the memory limit is too low")]
    MemoryLimit(#[source] Box<Error>),
}

/// The kind of a WebAssembly binary.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum BinaryKind {
    /// A core module.
    Module,
    /// A component.
    Component,
}

impl Error {
    /// Classifies the error with which Wasmtime rejected a binary.
    pub(super) fn from_compile_error(kind: BinaryKind, cause: wasmtime::Error) -> Error {
        if format_causes(&cause).contains("legacy") {
            Error::LegacyExceptions { kind }
        } else {
            Error::Compile { kind, cause }
        }
    }

    /// Reports that the binary exports neither `name` nor, if that is `None`, the entry point of a WASI command.
    pub(super) fn from_missing_export(kind: BinaryKind, name: Option<&str>, exports: Vec<String>) -> Error {
        match name {
            Some(name) => Error::MissingExport { kind, name: name.to_owned(), exports },
            None => Error::MissingEntryPoint { kind, exports },
        }
    }
}

// `#[from]` requires `std::error::Error`, which `wasmtime::Error` does not implement.
impl From<wasmtime::Error> for Error {
    fn from(error: wasmtime::Error) -> Error {
        Error::Engine(error)
    }
}

impl BinaryKind {
    fn describe_missing_entry_point(self) -> &'static str {
        match self {
            BinaryKind::Module => "exports no function `_start`",
            BinaryKind::Component => "is not a WASI 0.2 command",
        }
    }
}

impl Display for BinaryKind {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            BinaryKind::Module => "module",
            BinaryKind::Component => "component",
        })
    }
}

/// Wasmtime's messages quote names from the binary, so they are escaped.
fn format_causes(error: &wasmtime::Error) -> String {
    escape_controls(&format!("{error:#}"))
}

fn format_names(names: &[String], max_count: usize) -> String {
    names.iter().take(max_count).map(|name| format!("`{}`", escape_name(name))).collect::<Vec<_>>().join(", ")
}

fn format_imports(names: &[String]) -> String {
    match names.len().saturating_sub(MAX_LISTED_IMPORTS) {
        0 => format_names(names, MAX_LISTED_IMPORTS),
        unlisted_count => format!("{} and {unlisted_count} more", format_names(names, MAX_LISTED_IMPORTS)),
    }
}

fn format_exports(names: &[String]) -> String {
    if names.is_empty() { "no functions".to_owned() } else { format_names(names, MAX_LISTED_EXPORTS) }
}

fn format_listeners(listeners: &[(String, String)]) -> String {
    let entries: Vec<_> = listeners.iter().map(|(name, signature)| format!("`{name}` ({signature})")).collect();
    if entries.is_empty() { "none".to_owned() } else { entries.join(", ") }
}
