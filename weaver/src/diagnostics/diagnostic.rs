//! Errors and warnings with their locations, rendered in the style of rustc.
//!
//! Paths, notes and hints may contain text from a module, so rendering escapes their control characters.

use super::{Source, Span, WeaveOption};
use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};
use format::text::escape_controls;
use std::fmt;
use std::sync::Arc;

#[derive(Clone, Debug)]
pub enum DiagnosticLocation {
    /// A span in an aspect file, which is shown with its source lines.
    Excerpt(Arc<Source>, Span),
    /// A location that has only a description, such as a function of the module.
    Named(String),
}

/// An error or a warning.
#[derive(Clone, Debug)]
pub struct Diagnostic {
    pub(crate) is_error: bool,
    pub(crate) message: String,
    pub(crate) location: DiagnosticLocation,
    pub(crate) notes: Vec<String>,
    pub(crate) hint: Option<String>,
    pub(crate) option: Option<WeaveOption>,
}

impl Diagnostic {
    pub(crate) fn with_option(self, option: Option<WeaveOption>) -> Diagnostic {
        Diagnostic { option, ..self }
    }

    /// The option that caused the error, or would avoid it.
    pub fn get_option(&self) -> Option<WeaveOption> {
        self.option
    }

    /// Appends a note, such as the caller's name for [`Diagnostic::get_option`].
    pub fn add_note(&mut self, note: impl Into<String>) {
        self.notes.push(note.into());
    }

    /// Whether `other` has the same message and location. Hints and notes are ignored.
    pub(crate) fn is_duplicate_of(&self, other: &Diagnostic) -> bool {
        self.message == other.message
            && match (&self.location, &other.location) {
                (DiagnosticLocation::Excerpt(source, span), DiagnosticLocation::Excerpt(other_source, other_span)) => {
                    source.path == other_source.path && span == other_span
                }
                (DiagnosticLocation::Named(name), DiagnosticLocation::Named(other_name)) => name == other_name,
                _ => false,
            }
    }

    /// Renders the diagnostic, with terminal colours if `colour` is set.
    pub fn render(&self, colour: bool) -> String {
        let level = if self.is_error { Level::ERROR } else { Level::WARNING };
        let mut group = Group::with_title(level.primary_title(&self.message));
        group = match &self.location {
            DiagnosticLocation::Named(name) => group.element(Origin::path(escape_controls(name))),
            DiagnosticLocation::Excerpt(source, span) => {
                let [start, end] =
                    [span.start, span.end].map(|offset| source.text.floor_char_boundary(offset as usize));
                let excerpt = Snippet::source(&source.text).path(escape_controls(&source.path));
                group.element(excerpt.annotation(AnnotationKind::Primary.span(start..end.max(start))))
            }
        };
        let notes = self.notes.iter().map(|note| Level::NOTE.message(escape_controls(note)));
        let hint = self.hint.iter().map(|hint| Level::HELP.message(escape_controls(hint)));
        let renderer = if colour { Renderer::styled() } else { Renderer::plain() };
        renderer.render(&[group.elements(notes.chain(hint))])
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.render(false))
    }
}
