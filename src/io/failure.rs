//! Prints errors, warnings and notes on standard error, and maps an error to an exit status.

use super::hints::{add_diagnostic_hint, describe_error};
use super::sources::read_source;
use anyhow::Context;
use format::text::{format_thousands, pluralize};
use std::fmt::Display;
use std::io::Write;
use std::path::Path;
use std::process::ExitCode;
use weaver::Diagnostic;
use weaver::report::Violation;

/// A module can violate a `declare` rule at millions of shadows.
const MAX_PRINTED_VIOLATIONS: usize = 100;
/// The status that clap exits with.
const USAGE_STATUS: u8 = 2;

/// An error in the command line that can only be detected after reading its files.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct UsageError(pub String);

pub trait PathContext<T> {
    /// Prefixes the message of an error with `path`.
    fn with_path(self, path: &Path) -> anyhow::Result<T>;
}

impl<T, E: Into<anyhow::Error>> PathContext<T> for Result<T, E> {
    fn with_path(self, path: &Path) -> anyhow::Result<T> {
        self.map_err(Into::<anyhow::Error>::into).with_context(|| path.display().to_string())
    }
}

/// Prints a line on standard error. A write error is ignored, because there is nowhere to report it.
pub fn print_message(message: impl Display) {
    _ = writeln!(anstream::stderr(), "{message}");
}

pub fn print_error(message: impl Display) {
    print_message(format_args!("\x1b[1;91merror\x1b[0m: {message}"));
}

pub fn print_diagnostics(diagnostics: &[Diagnostic]) {
    diagnostics.iter().for_each(|diagnostic| print_message(add_diagnostic_hint(diagnostic).render(true) + "\n"));
}

/// Prints errors before warnings, so that the limit does not hide an error.
pub fn print_violations(violations: &[Violation]) {
    let (errors, warnings): (Vec<_>, Vec<_>) = violations.iter().partition(|violation| violation.is_error);
    for violation in errors.iter().chain(&warnings).take(MAX_PRINTED_VIOLATIONS) {
        let source_text = violation.source.as_ref().and_then(|source| read_source(&source.0));
        print_diagnostics(&[violation.to_diagnostic(source_text.as_deref())]);
    }
    if violations.len() > MAX_PRINTED_VIOLATIONS {
        print_message(format_args!("and {} more\n", format_thousands(violations.len() - MAX_PRINTED_VIOLATIONS)));
    }
    if !errors.is_empty() {
        let error_count = pluralize(errors.len(), "place");
        print_error(format_args!("the module breaks a rule in {error_count}, so nothing was written"));
    }
}

/// Prints the error that ended a command, and returns the exit status.
pub fn print_failure(error: &anyhow::Error) -> ExitCode {
    match error.downcast_ref() {
        Some(weaver::Error::Aspect(diagnostics)) => print_diagnostics(diagnostics),
        Some(weaver::Error::Declared(violations)) => print_violations(violations),
        _ => print_error(describe_error(error)),
    }
    if error.is::<UsageError>() { ExitCode::from(USAGE_STATUS) } else { ExitCode::FAILURE }
}
