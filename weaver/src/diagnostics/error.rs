//! The errors that weaving can return. A bug in the weaver is a panic, never one of these.

use super::diagnostic::Diagnostic;
use super::violation::Violation;
use format::text::{escape_controls, escape_name, format_thousands};
use std::fmt;

/// Why a module was not woven.
#[derive(Debug)]
#[non_exhaustive]
pub enum Error {
    /// Errors in aspect files, each with its location and a hint.
    Aspect(Vec<Diagnostic>),
    /// The module is invalid, or cannot be woven.
    Module(Box<ModuleError>),
    /// The module violates a `declare` rule. The violations of `warning` rules are included.
    Declared(Vec<Violation>),
}

/// A module that is invalid or cannot be woven, and where.
#[derive(Debug)]
#[non_exhaustive]
pub struct ModuleError {
    /// The cause.
    pub kind: ModuleErrorKind,
    /// The offset in the input file, if the cause is at one.
    pub offset: Option<usize>,
    /// The name of the function that has the cause, if one does.
    pub function: Option<String>,
    /// Which core module of a component has the cause, if no offset tells that.
    pub core_module: Option<CoreModuleLocation>,
}

/// One of the core modules of a component.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct CoreModuleLocation {
    /// Its index among the modules that are woven.
    pub index: usize,
    /// How many modules are woven.
    pub module_count: usize,
    /// Where it starts in the file.
    pub offset: usize,
}

/// A field of [`Options`](crate::Options) that caused a failure, or would avoid it. A front end can name its own flag for that.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum WeaveOption {
    /// `single_memory` is set, and the weave needs more.
    SingleMemory,
    /// `names` would give names to the module's functions.
    Names,
}

/// The cause of a [`ModuleError`].
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message documents its variant")]
pub enum ModuleErrorKind {
    #[error(transparent)]
    Format(format::Error),
    #[error(transparent)]
    InvalidBinary(format::BinaryError),
    #[error("{0}")]
    InvalidSection(String),
    #[error("the module has {count} {items}, and engines allow {limit}")]
    InputLimit { items: &'static str, count: usize, limit: usize },
    #[error("this is an object file (it has a `linking` section): link it first, then weave the result")]
    ObjectFile,
    #[error("the {0} is already woven. Weave the original, with all the aspects at once")]
    AlreadyWoven(&'static str),
    #[error("the module is already woven: it exports `{0}`. Weave the original, with all the aspects at once")]
    ReservedExport(&'static str),
    #[error("no function with a body is called `{}`{}", escape_controls(.pattern), .hint.as_ref().map_or(String::new(), |hint| format!("; {hint}")))]
    NoSuchFunction { pattern: String, hint: Option<String> },

    #[error("its advice has more than {} terms; leave it out of the pointcut", format_thousands(.limit))]
    TooManyTerms { limit: u64 },
    #[error("it would have {count} locals, and engines allow {limit}; leave it out of the pointcut")]
    TooManyLocals { count: u32, limit: u32 },
    #[error("it would be larger than the {limit} bytes that engines allow; leave it out of the pointcut")]
    BodyTooLarge { limit: usize },
    #[error("the aspects have more than {} rows; narrow the pointcuts", format_thousands(.limit))]
    TooManyRows { limit: u64 },
    #[error("the aspects need more than {} counters; narrow the pointcuts", format_thousands(.limit))]
    TooManyCounters { limit: u64 },
    #[error("the module has more than {} violations of `declare` rules", format_thousands(.limit))]
    TooManyViolations { limit: u64 },
    #[error("the woven module would be larger than the 1 GiB that engines allow; narrow the pointcuts")]
    OutputTooLarge,
    #[error("the woven module would have {count} {items}, and engines allow {limit}")]
    OutputLimit { items: &'static str, count: usize, limit: usize },
    #[error("the woven module would have more functions, globals or state than engines allow")]
    IndexOverflow,

    #[error("advice needs a private memory, which single-memory mode does not allow")]
    NeedsPrivateMemory,
    #[error("the `closure` strategy for `around` needs a private table, which single-memory mode does not allow")]
    NeedsPrivateTable,
    #[error("advice that is deferred to the target of an indirect call cannot read `jp.local`")]
    DeferredAdviceReadsLocal,
    #[error(
        "`later` cannot queue this `{join_point}`: the queue holds only numbers, never a reference, a vector or the locals of a \
         function; narrow the pointcut to leave it out"
    )]
    CannotQueue { join_point: &'static str },
    #[error("Asyncify may suspend {join_point}, and {obstacle}; narrow the pointcut to leave it out")]
    CannotResume { join_point: &'static str, obstacle: &'static str },
    #[error(
        "a table's patterns match a key known at weave time, such as `jp.instr` (`i32.add`), or a function; an integer computed at \
         run time matches only whole numbers and `*`"
    )]
    DynamicTableKey,
    #[error(
        "`{state}` is per `cflow`, which the goroutines of a Go module would share; bind a value in the `cflow` instead"
    )]
    GoStatePerCflow { state: String },
    #[error("a library that accesses its table or its segments cannot be linked")]
    LibraryUsesSegments,
    #[error("it cannot save its own state: {0}")]
    CannotSaveState(StateFileError),

    #[error("the component holds no core module with code of its own to weave")]
    NoCoreModule,
    #[error("a debug file is for a core module; build the component with its DWARF inside")]
    ComponentWithDebugFile,
    #[error(
        "a symbol file names the functions of one module, and this component has {module_count}; build it with name sections instead"
    )]
    ComponentWithNames { module_count: usize },
    #[error("cannot rewrite the component: {0}")]
    ComponentRewrite(wasm_encoder::reencode::Error),
    #[error(
        "what the aspects import and export does not fit into this component ({0})\n\
         help: a name may be in use, or a module may be passed as a value; weave the components before composing them"
    )]
    InvalidWovenComponent(Box<ModuleErrorKind>),
}

/// Why a module cannot write its own state to a file.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message documents its variant")]
pub enum StateFileError {
    #[error(
        "this is not a WASI command that exports an unshared 32-bit `memory`; save its state from the host instead"
    )]
    NotACommand,
    #[error("this is a component; have its host read `weave-state` instead")]
    Component,
    #[error("the path names no file")]
    NoFileName,
    #[error("the path is too long")]
    PathTooLong,
}

impl ModuleError {
    /// The option that caused the error, or would avoid it.
    pub fn get_option(&self) -> Option<WeaveOption> {
        use ModuleErrorKind::{NeedsPrivateMemory, NeedsPrivateTable};
        matches!(self.kind, NeedsPrivateMemory | NeedsPrivateTable).then_some(WeaveOption::SingleMemory)
    }
}

impl ModuleErrorKind {
    /// Separates the cause of `error` from its offset, which the driver of a component must adjust.
    pub(crate) fn from_format(error: format::Error) -> (ModuleErrorKind, Option<usize>) {
        match error {
            format::Error::InvalidBinary { offset, reason } => (ModuleErrorKind::InvalidBinary(reason), Some(offset)),
            error => (ModuleErrorKind::Format(error), None),
        }
    }

    pub(crate) fn at_offset(self, offset: usize) -> Error {
        Error::Module(Box::new(ModuleError { kind: self, offset: Some(offset), function: None, core_module: None }))
    }
}

impl Error {
    pub(crate) fn in_function(mut self, name: &str) -> Error {
        if let Error::Module(error) = &mut self {
            error.function = Some(name.to_owned());
        }
        self
    }
}

impl From<ModuleErrorKind> for Error {
    fn from(kind: ModuleErrorKind) -> Error {
        Error::Module(Box::new(ModuleError { kind, offset: None, function: None, core_module: None }))
    }
}

impl From<Diagnostic> for Error {
    fn from(diagnostic: Diagnostic) -> Error {
        Error::Aspect(vec![diagnostic])
    }
}

impl From<format::Error> for Error {
    fn from(error: format::Error) -> Error {
        let (kind, offset) = ModuleErrorKind::from_format(error);
        Error::Module(Box::new(ModuleError { kind, offset, function: None, core_module: None }))
    }
}

impl From<wasmparser::Error> for Error {
    fn from(error: wasmparser::Error) -> Error {
        format::Error::from(error).into()
    }
}

impl fmt::Display for CoreModuleLocation {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(
            formatter,
            "core module {} of {}, which starts at offset {:#x}",
            self.index + 1,
            self.module_count,
            self.offset
        )
    }
}

impl fmt::Display for ModuleError {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match (&self.kind, &self.function) {
            (kind, None) => write!(formatter, "{kind}")?,
            (ModuleErrorKind::InvalidBinary(error), Some(name)) => {
                write!(formatter, "{error}, in `{}`", escape_name(name))?
            }
            (kind, Some(name)) => write!(formatter, "cannot weave `{}`: {kind}", escape_controls(name))?,
        }
        self.core_module.iter().try_for_each(|location| write!(formatter, ", in {location}"))?;
        self.offset.iter().try_for_each(|offset| write!(formatter, " (at offset {offset:#x})"))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Error::Aspect(diagnostics) => {
                diagnostics.iter().try_for_each(|diagnostic| writeln!(formatter, "{diagnostic}"))
            }
            Error::Module(error) => error.fmt(formatter),
            Error::Declared(violations) => {
                violations.iter().try_for_each(|violation| writeln!(formatter, "{}", violation.to_diagnostic(None)))
            }
        }
    }
}

impl std::error::Error for Error {}
