//! Adds command-line flags and subcommands to the messages of the libraries, which never name them.

use report::diff::ParseError;
use report::{NoSuitableTable, ReadError, Style};
use std::error::Error;
use weaver::{Diagnostic, ModuleErrorKind, StateFileError, WeaveOption};

/// Returns a report style with at most `max_rows` rows per table, whose notes refer to this command's flags.
pub fn create_style<'s>(max_rows: Option<usize>) -> Style<'s> {
    let mut style = Style::default();
    style.max_rows = max_rows;
    style.hints.truncated_rows = Some("--top N shows more");
    style.hints.missing_names = Some(
        "--names FILE takes names from a build that is not\n\
         stripped, or from a symbol map: emcc --emit-symbol-map, or wasm-opt --print-function-map.",
    );
    style.hints.missing_names_in_diff = Some("report with --names");
    style.hints.missing_source = Some("Pass its directory to weave with --source-dir DIR.");
    style
}

/// Formats `error` and its causes, as `{error:#}` does, with a hint for each cause that has one.
pub fn describe_error(error: &anyhow::Error) -> String {
    error.chain().map(|cause| add_hint(cause).unwrap_or_else(|| cause.to_string())).collect::<Vec<_>>().join(": ")
}

fn add_hint(error: &(dyn Error + 'static)) -> Option<String> {
    if let Some(error) = error.downcast_ref() {
        add_runtime_hint(error)
    } else if let Some(error) = error.downcast_ref() {
        add_format_hint(error)
    } else if let Some(error) = error.downcast_ref() {
        add_weaver_hint(error)
    } else if let Some(ReadError::Format(error)) = error.downcast_ref() {
        add_format_hint(error)
    } else if let Some(ReadError::UnreportedTraps { .. }) = error.downcast_ref() {
        Some(format!(
            "{error}\nhelp: weave with --opt none, whose counts need no stack trace, and call `weave:unwound` after each trap; \
             or run under the loader on V8 or \
             SpiderMonkey\nhelp: --allow-approximate reports these counts anyway"
        ))
    } else if let Some(NoSuitableTable { example_aspect, .. }) = error.downcast_ref() {
        Some(format!("{error}\nhelp: try --aspect {example_aspect}"))
    } else if let Some(ParseError::NotRunReport(_)) = error.downcast_ref() {
        Some(format!("{error}, as `--report FILE.json` writes it"))
    } else {
        None
    }
}

fn describe_option(option: WeaveOption) -> Option<&'static str> {
    match option {
        WeaveOption::SingleMemory => Some("single-memory mode is set by --single-memory"),
        WeaveOption::Names => Some("--names FILE takes names from a symbol map or from a build that is not stripped"),
        _ => None,
    }
}

/// Returns `diagnostic` with a note on the flag that it depends on, if there is one.
pub fn add_diagnostic_hint(diagnostic: &Diagnostic) -> Diagnostic {
    let mut diagnostic = diagnostic.clone();
    diagnostic.get_option().and_then(describe_option).into_iter().for_each(|note| diagnostic.add_note(note));
    diagnostic
}

fn add_weaver_hint(error: &weaver::Error) -> Option<String> {
    let weaver::Error::Module(error) = error else { return None };
    let hint = match error.kind {
        ModuleErrorKind::CannotSaveState(StateFileError::Component) => "leave out --save-state, and use `weave run`",
        ModuleErrorKind::ComponentWithDebugFile => "leave out --debug-file",
        ModuleErrorKind::ComponentWithNames { .. } => "leave out --names",
        _ => describe_option(error.get_option()?)?,
    };
    Some(format!("{error}\nhelp: {hint}"))
}

fn add_format_hint(error: &format::Error) -> Option<String> {
    matches!(error, format::Error::SymbolsForSeveralModules { .. })
        .then(|| "--names is for one module, and this component has several".to_owned())
}

fn add_runtime_hint(error: &runtime::Error) -> Option<String> {
    Some(match error {
        runtime::Error::LegacyExceptions { .. } => format!("{error}, and see `weave loader`"),
        runtime::Error::MissingImports { .. } => format!(
            "{error}\nhelp: --stub-imports makes them return zeros; to run it on its own host, see `weave loader`"
        ),
        runtime::Error::MissingComponentImport { .. } => {
            format!("{error}; with --stub-imports, the rest trap when they are called")
        }
        // The second line of this message lists the exports.
        runtime::Error::MissingEntryPoint { .. } => {
            error.to_string().replacen('\n', "; select an export with --invoke NAME\n", 1)
        }
        _ => return None,
    })
}
