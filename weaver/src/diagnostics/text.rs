//! Decoded strings that keep the source span of each byte.
//!
//! Pointcuts and advice are strings inside TOML. Their parsers read a [`Text`], so an error points at the right bytes of
//! the file even after escapes are decoded and parameters are substituted.

use super::Span;
use std::ops::Range;

/// A string whose bytes each have a span in an aspect file.
#[derive(Clone, Debug, Default)]
pub struct Text {
    pub string: String,
    /// The bytes in the file that each byte of `string` came from.
    origins: Vec<Span>,
    /// The offset in the file at which the string ends.
    end: u32,
}

impl Text {
    /// `decoded` is the value of the TOML string at `span` in `file`.
    pub fn from_toml(file: &str, span: Span, decoded: &str) -> Text {
        let raw = &file[span.range()];
        let has_escapes = raw.starts_with('"');
        let quote_length = if raw.len() >= 6 && (raw.starts_with("\"\"\"") || raw.starts_with("'''")) { 3 } else { 1 };
        let mut rest = raw.get(quote_length..).unwrap_or_default();
        if quote_length == 3 {
            rest = rest.strip_prefix("\r\n").or(rest.strip_prefix('\n')).unwrap_or(rest);
        }
        let mut text = Text { end: span.end.saturating_sub(quote_length as u32), ..Text::default() };
        for c in decoded.chars() {
            // A backslash at the end of a line removes the white space that follows it.
            while has_escapes && rest.strip_prefix('\\').is_some_and(|after| after.starts_with(char::is_whitespace)) {
                rest = rest[1..].trim_start();
            }
            let length = match rest.as_bytes() {
                [b'\\', b'u', ..] if has_escapes => 6,
                [b'\\', b'U', ..] if has_escapes => 10,
                [b'\\', b'x', ..] if has_escapes => 4,
                [b'\\', ..] if has_escapes => 2,
                [b'\r', b'\n', ..] if c == '\n' => 2,
                _ => c.len_utf8(),
            };
            let start = span.end - rest.len() as u32;
            rest = rest.get(length..).unwrap_or_default();
            text.push(c, Span { start, end: span.end - rest.len() as u32 });
        }
        text
    }

    /// Creates text that is not in the file. An error anywhere in it points at `span`.
    pub fn generated(string: &str, span: Span) -> Text {
        Text { string: string.to_owned(), origins: vec![span; string.len()], end: span.end }
    }

    /// Creates an empty text that ends at the start of `span`.
    pub fn ending_at(span: Span) -> Text {
        Text { end: span.start, ..Text::default() }
    }

    pub fn append(&mut self, other: &Text) {
        other.string.char_indices().for_each(|(offset, c)| self.push(c, other.span(offset..offset + c.len_utf8())));
    }

    /// Appends `c`, which came from `origin` in the file.
    pub fn push(&mut self, c: char, origin: Span) {
        self.string.push(c);
        self.origins.resize(self.string.len(), origin);
    }

    /// The span in the file of `string[range]`. A range beyond the string gives the empty span at its end.
    pub fn span(&self, range: Range<usize>) -> Span {
        let Some(first) = self.origins.get(range.start) else { return Span { start: self.end, end: self.end } };
        first.to(self.origins[range.end.clamp(range.start + 1, self.origins.len()) - 1])
    }

    /// The span in the file of the whole string.
    pub fn whole(&self) -> Span {
        self.span(0..self.string.len())
    }

    pub fn slice(&self, range: Range<usize>) -> Text {
        let end = self.span(range.end..range.end).start;
        Text { string: self.string[range.clone()].to_owned(), origins: self.origins[range].to_vec(), end }
    }
}
