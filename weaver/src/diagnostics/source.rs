//! Aspect files, spans in them, and errors at those spans.
//!
//! A [`SourceError`] does not know its file, so parsing and type checking need no [`Source`]. The caller that has the
//! file converts the error to a [`Diagnostic`].

use super::{Diagnostic, DiagnosticLocation};
use std::ops::Range;
use std::sync::Arc;

/// A range of bytes in an aspect file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Span {
    pub start: u32,
    pub end: u32,
}

impl Span {
    /// The smallest span that contains both this one and `last`.
    pub fn to(self, last: Span) -> Span {
        Span { start: self.start.min(last.start), end: self.end.max(last.end) }
    }

    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    /// Creates an error at this span. `hint` tells the author how to fix it.
    pub fn error(self, message: impl Into<String>, hint: impl Into<String>) -> SourceError {
        SourceError { span: self, message: message.into(), hint: hint.into() }
    }
}

impl From<Range<usize>> for Span {
    fn from(range: Range<usize>) -> Span {
        Span { start: range.start as u32, end: range.end as u32 }
    }
}

/// An error in an aspect file. [`Source::error`] attaches the file.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SourceError {
    pub span: Span,
    pub message: String,
    pub hint: String,
}

pub type SourceResult<T> = Result<T, SourceError>;

/// An aspect file.
#[derive(Debug)]
pub struct Source {
    pub path: String,
    pub text: String,
}

impl Source {
    /// Converts `error`, whose span is in this file, to a diagnostic.
    pub fn error(self: &Arc<Source>, error: SourceError) -> Diagnostic {
        Diagnostic {
            is_error: true,
            message: error.message,
            location: DiagnosticLocation::Excerpt(self.clone(), error.span),
            notes: Vec::new(),
            option: None,
            hint: Some(error.hint),
        }
    }

    /// Like [`Source::error`], but the diagnostic is a warning.
    pub fn warning(self: &Arc<Source>, error: SourceError) -> Diagnostic {
        Diagnostic { is_error: false, ..self.error(error) }
    }

    /// The number of the line on which `span` starts. The first line is 1.
    pub fn line_of(&self, span: Span) -> usize {
        1 + self.text.as_bytes()[..span.start as usize].iter().filter(|&&byte| byte == b'\n').count()
    }
}

/// A name, with the span where it is written.
#[derive(Clone, Debug)]
pub struct Ident {
    pub name: String,
    pub span: Span,
}
