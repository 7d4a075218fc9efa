//! A cursor over the text of a pointcut or a pattern, and the grammar of `||`, `&&` and `!` that they share.
//!
//! Every method skips leading white space. Nesting is limited to [`MAX_NESTING`] levels.

use super::lexer::is_word_char;
use super::syntax::{MAX_NESTING, create_nesting_error};
use crate::diagnostics::{Ident, SourceError, SourceResult, Span, Text};

pub struct Reader<'t> {
    pub text: &'t Text,
    pub offset: usize,
    pub depth: u32,
}

/// The constructors of a tree that [`Reader::read_boolean_expression`] builds.
pub trait BooleanSyntax: Sized {
    fn not(self) -> Self;
    fn all(parts: Vec<Self>) -> Self;
    fn any(parts: Vec<Self>) -> Self;

    /// Whether the `(` that `rest` starts with opens a group.
    fn opens_group(_rest: &str) -> bool {
        true
    }
}

impl<'t> Reader<'t> {
    /// Applies `read` to `text`, and checks that it consumes all of it.
    pub fn read_all<T>(text: &'t Text, read: impl FnOnce(&mut Reader<'t>) -> SourceResult<T>) -> SourceResult<T> {
        let mut reader = Reader { text, offset: 0, depth: 0 };
        let value = read(&mut reader)?;
        if reader.peek_rest().is_empty() { Ok(value) } else { Err(reader.create_unexpected_error("`&&` or `||`")) }
    }

    /// Skips white space, and returns the remaining text.
    pub fn peek_rest(&mut self) -> &'t str {
        let rest = self.text.string[self.offset..].trim_start();
        self.offset = self.text.string.len() - rest.len();
        rest
    }

    /// Consumes `symbol` if it is next.
    pub fn eat(&mut self, symbol: &str) -> bool {
        let found = self.peek_rest().starts_with(symbol);
        self.offset += if found { symbol.len() } else { 0 };
        found
    }

    pub fn expect(&mut self, symbol: &str) -> SourceResult<()> {
        if self.eat(symbol) { Ok(()) } else { Err(self.create_unexpected_error(&format!("`{symbol}`"))) }
    }

    /// The span of the next character.
    pub fn peek_span(&mut self) -> Span {
        self.peek_rest();
        self.text.span(self.offset..self.offset + 1)
    }

    pub fn create_unexpected_error(&mut self, expected: &str) -> SourceError {
        let message = match self.peek_rest().chars().next() {
            Some(c) => format!("unexpected `{}`", c.escape_debug()),
            None => "unexpected end of input".to_owned(),
        };
        self.peek_span().error(message, format!("expected {expected}"))
    }

    pub fn read_word(&mut self, expected: &str) -> SourceResult<Ident> {
        let rest = self.peek_rest();
        let length = rest.find(|c| !is_word_char(c) && c != '-').unwrap_or(rest.len());
        if length == 0 {
            return Err(self.create_unexpected_error(expected));
        }
        self.offset += length;
        Ok(Ident { name: rest[..length].to_owned(), span: self.text.span(self.offset - length..self.offset) })
    }

    /// Applies `read` one level of nesting deeper.
    pub fn read_nested<T>(&mut self, read: impl FnOnce(&mut Self) -> SourceResult<T>) -> SourceResult<T> {
        if self.depth >= MAX_NESTING {
            return Err(create_nesting_error(self.peek_span()));
        }
        self.depth += 1;
        let value = read(self);
        self.depth -= 1;
        value
    }

    /// Reads `||` over `&&` over `!` and parentheses. `read_atom` reads a leaf.
    pub fn read_boolean_expression<T: BooleanSyntax>(
        &mut self,
        read_atom: &mut dyn FnMut(&mut Reader) -> SourceResult<T>,
    ) -> SourceResult<T> {
        let combine =
            |mut parts: Vec<T>, join: fn(Vec<T>) -> T| if parts.len() == 1 { parts.remove(0) } else { join(parts) };
        let mut alternatives = Vec::new();
        loop {
            let mut parts = vec![self.read_negation(read_atom)?];
            while self.eat("&&") {
                parts.push(self.read_negation(read_atom)?);
            }
            alternatives.push(combine(parts, T::all));
            if !self.eat("||") {
                return Ok(combine(alternatives, T::any));
            }
        }
    }

    fn read_negation<T: BooleanSyntax>(
        &mut self,
        read_atom: &mut dyn FnMut(&mut Reader) -> SourceResult<T>,
    ) -> SourceResult<T> {
        self.read_nested(|reader| {
            if reader.eat("!") {
                reader.read_negation(read_atom).map(T::not)
            } else if T::opens_group(reader.peek_rest()) && reader.eat("(") {
                let inner = reader.read_boolean_expression(read_atom)?;
                reader.expect(")").map(|()| inner)
            } else {
                read_atom(reader)
            }
        })
    }
}
