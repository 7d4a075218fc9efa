//! The options that control how a report is rendered.

/// Rendering options. Start from `Style::default()`, and assign the fields that differ.
#[derive(Clone, Copy, Default)]
#[non_exhaustive]
pub struct Style<'s> {
    /// The maximum number of rows per text table, and of edges in a graph.
    pub max_rows: Option<usize>,
    /// The number of terminal columns that text must fit in.
    pub width: Option<usize>,
    /// Whether text has ANSI colour codes.
    pub use_colour: bool,
    /// The display name of the module.
    pub title: &'s str,
    /// Supplies source text for the HTML format.
    pub read_source: Option<ReadSource<'s>>,
    /// The application's instructions for getting what a report lacks.
    pub hints: Hints<'s>,
}

/// Returns the text of a source file, given its path in the module's debug information.
pub type ReadSource<'s> = &'s dyn Fn(&str) -> Option<String>;

/// Instructions that are appended to the notes in a report. Only the application knows its own options, so it
/// supplies the text.
#[derive(Clone, Copy, Default)]
#[non_exhaustive]
pub struct Hints<'s> {
    /// A clause on how to raise [`Style::max_rows`].
    pub truncated_rows: Option<&'s str>,
    /// A sentence on how to supply function names.
    pub missing_names: Option<&'s str>,
    /// A clause on how to get function names into the reports that are compared.
    pub missing_names_in_diff: Option<&'s str>,
    /// A sentence on how to supply source files.
    pub missing_source: Option<&'s str>,
}

/// Joins `note` and `hint` with `separator`, or returns `note` if there is no hint.
pub fn append_hint(note: &str, separator: &str, hint: Option<&str>) -> String {
    hint.map_or_else(|| note.to_owned(), |hint| format!("{note}{separator}{hint}"))
}

/// Splits `rows` into the first `max_rows` and the remainder.
pub fn split_rows<T>(rows: &[T], max_rows: Option<usize>) -> (&[T], &[T]) {
    rows.split_at(max_rows.unwrap_or(usize::MAX).min(rows.len()))
}
