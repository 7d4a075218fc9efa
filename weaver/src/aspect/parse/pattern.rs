//! Parses name patterns: globs, joined by `||`, `&&` and `!`.

use super::lexer;
use super::reader::{BooleanSyntax, Reader};
use crate::diagnostics::{SourceResult, Text};
use crate::ir::Pattern;

/// Parses all of `text` as a pattern.
pub fn parse_pattern(text: &Text) -> SourceResult<Pattern> {
    Reader::read_all(text, read_pattern)
}

/// Reads a pattern, and leaves `reader` at the first character that is not part of it.
pub(super) fn read_pattern(reader: &mut Reader) -> SourceResult<Pattern> {
    reader.read_boolean_expression(&mut read_glob)
}

impl BooleanSyntax for Pattern {
    fn not(self) -> Pattern {
        Pattern::Not(Box::new(self))
    }

    fn all(parts: Vec<Pattern>) -> Pattern {
        Pattern::All(parts)
    }

    fn any(parts: Vec<Pattern>) -> Pattern {
        Pattern::Any(parts)
    }

    fn opens_group(rest: &str) -> bool {
        // These names start with a parenthesis.
        !["(outside)", "(advice)", "(instance)", "(anonymous"].iter().any(|name| rest.starts_with(name))
    }
}

/// Reads a quoted glob, or an unquoted one that ends at `||`, `&&`, a newline or an unmatched `)`.
fn read_glob(reader: &mut Reader) -> SourceResult<Pattern> {
    if reader.peek_rest().starts_with(['"', '\'']) {
        let (name, end) = lexer::lex_string(reader.text, reader.offset, true)?;
        reader.offset = end;
        return Ok(Pattern::glob(&name.string));
    }
    let rest = reader.peek_rest();
    let mut depth = 0;
    let end = rest.char_indices().find(|&(offset, c)| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        depth < 0 || rest[offset..].starts_with("||") || rest[offset..].starts_with("&&") || c == '\n'
    });
    let name = rest[..end.map_or(rest.len(), |(offset, _)| offset)].trim_end();
    let span = reader.text.span(reader.offset..reader.offset + name.len());
    if name.is_empty() {
        return Err(span.error("expected a name or a pattern", "write `*` to match every name"));
    }
    if name.contains(['“', '”', '‘', '’']) || name.contains(" | ") || name.contains(',') && !name.contains(['<', '('])
    {
        return Err(span.error(
            "this is not one name",
            "join names with `||`, and put a name with special characters in straight quotes",
        ));
    }
    reader.offset += name.len();
    Ok(Pattern::glob(name))
}
