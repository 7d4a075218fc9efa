//! A shadow that violates a `declare` rule, and its diagnostic, which points into the program's source.

use super::{Diagnostic, DiagnosticLocation, Source, Span};
use serde::Serialize;
use std::sync::Arc;

/// One shadow that violates a `declare` rule.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Violation {
    /// The rule is an `error`, not a `warning`.
    pub is_error: bool,
    /// The rule's message.
    pub message: String,
    /// A description of the shadow.
    pub shadow: String,
    /// Its offset in the module.
    pub offset: u32,
    /// Its source file, line and column, if the module has them. Column zero stands for the whole line.
    pub source: Option<(String, u32, u32)>,
    /// Where the rule is declared, and the call paths that decide its `cflow`s.
    pub notes: Vec<String>,
}

impl Violation {
    /// `source_text` is the contents of its source file, if the caller has that.
    pub fn to_diagnostic(&self, source_text: Option<&str>) -> Diagnostic {
        let (mut notes, mut location) = (self.notes.clone(), DiagnosticLocation::Named(self.shadow.clone()));
        if let Some((path, line, column)) = &self.source {
            notes.insert(0, format!("the {}", self.shadow));
            location = match source_text.and_then(|text| Some((text, find_word(text, *line, *column)?))) {
                Some((text, span)) => {
                    DiagnosticLocation::Excerpt(Arc::new(Source { path: path.clone(), text: text.to_owned() }), span)
                }
                None => DiagnosticLocation::Named(format!("{path}:{line}:{}", column.max(&1))),
            };
        }
        Diagnostic { is_error: self.is_error, message: self.message.clone(), location, notes, hint: None, option: None }
    }
}

/// The word at `line_number` and `column`, which count from 1. For column zero, the whole line without its indentation.
fn find_word(text: &str, line_number: u32, column: u32) -> Option<Span> {
    let mut lines = text.split_inclusive('\n');
    let line_start: usize = lines.by_ref().take(line_number as usize - 1).map(str::len).sum();
    let line = lines.next()?.trim_end();
    let start =
        if column == 0 { line.len() - line.trim_start().len() } else { line.floor_char_boundary(column as usize - 1) };
    let ends_word = |character: char| column != 0 && !character.is_alphanumeric() && character != '_';
    let end = line[start..].find(ends_word).map_or(line.len(), |length| start + length);
    Some((line_start + start..line_start + end).into())
}
