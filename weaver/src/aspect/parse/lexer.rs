//! Splits advice into tokens, and skips white space and comments. The last token is always [`Token::End`].

use crate::aspect::ast::Number;
use crate::diagnostics::{SourceResult, Span, Text};
use crate::ir::Type;

#[derive(Clone, Debug)]
pub enum Token {
    /// A word, or a path such as `u32::MAX`.
    Name(String),
    Number(Number, Option<Type>),
    Str(Text),
    Symbol(&'static str),
    End,
}

#[derive(Clone, Debug)]
pub struct Lexeme {
    pub token: Token,
    pub span: Span,
    /// Whether a newline precedes it, which may end a statement.
    pub starts_line: bool,
}

/// A symbol precedes its prefixes, so that the longest one matches.
const SYMBOLS: &[&str] = &[
    "<<=", ">>=", "&&", "||", "==", "!=", "<=", ">=", "<<", ">>", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "->",
    "+", "-", "*", "/", "%", "&", "|", "^", "!", "<", ">", "=", "(", ")", "[", "]", "{", "}", ",", ";", ":", ".",
];

pub fn is_word_char(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

pub fn is_name(text: &str) -> bool {
    text.chars().all(is_word_char) && text.starts_with(|c: char| !c.is_ascii_digit())
}

fn measure_word(text: &str) -> usize {
    text.find(|c| !is_word_char(c)).unwrap_or(text.len())
}

pub fn tokenize(text: &Text) -> SourceResult<Vec<Lexeme>> {
    let mut lexemes: Vec<Lexeme> = Vec::new();
    let (mut offset, mut starts_line) = (0, false);
    while let Some(c) = text.string[offset..].chars().next() {
        let rest = &text.string[offset..];
        if c.is_whitespace() {
            starts_line |= c == '\n';
            offset += c.len_utf8();
            continue;
        }
        if rest.starts_with("//") {
            offset += rest.find('\n').unwrap_or(rest.len());
            continue;
        }
        if rest.starts_with("/*") {
            offset += 2 + rest
                .find("*/")
                .ok_or_else(|| text.span(offset..offset + 2).error("unterminated comment", "add `*/`"))?;
            continue;
        }
        let (token, length) = if c.is_ascii_digit() {
            let is_after_dot = matches!(lexemes.last(), Some(Lexeme { token: Token::Symbol("."), .. }));
            lex_number(text, offset, is_after_dot)?
        } else if is_word_char(c) {
            let mut length = measure_word(rest);
            while rest[length..].strip_prefix("::").is_some_and(|after| after.starts_with(is_word_char)) {
                length += 2 + measure_word(&rest[length + 2..]);
            }
            (Token::Name(rest[..length].to_owned()), length)
        } else if c == '"' {
            let (string, end) = lex_string(text, offset, false)?;
            (Token::Str(string), end - offset)
        } else if let Some(symbol) = SYMBOLS.iter().find(|symbol| rest.starts_with(**symbol)) {
            (Token::Symbol(symbol), symbol.len())
        } else {
            let hint = match c {
                '\'' | '“' | '”' | '‘' | '’' => "a string is written in straight double quotes: \"text\"",
                '#' => "inside advice, a comment starts with `//`",
                _ => "advice is a small subset of Rust",
            };
            return Err(text
                .span(offset..offset + 1)
                .error(format!("unexpected character `{}`", c.escape_debug()), hint));
        };
        lexemes.push(Lexeme { token, span: text.span(offset..offset + length), starts_line });
        (offset, starts_line) = (offset + length, false);
    }
    lexemes.push(Lexeme { token: Token::End, span: text.span(offset..offset), starts_line: true });
    Ok(lexemes)
}

/// Returns the number at `offset`, and its length. After a dot it is a tuple index, which has no fraction or exponent.
fn lex_number(text: &Text, offset: usize, is_after_dot: bool) -> SourceResult<(Token, usize)> {
    let rest = &text.string[offset..];
    let prefixes = [("0x", 16), ("0o", 8), ("0b", 2)];
    let radix = prefixes.into_iter().find(|(prefix, _)| rest.starts_with(prefix)).map(|(_, radix)| radix);
    let mut length = measure_word(rest);
    if radix.is_none() && !is_after_dot {
        if rest[length..]
            .strip_prefix('.')
            .is_some_and(|after| !after.starts_with(|c: char| is_word_char(c) && !c.is_ascii_digit()))
        {
            length += 1 + measure_word(&rest[length + 1..]);
        }
        if rest[..length].ends_with(['e', 'E']) && rest[length..].starts_with(['+', '-']) {
            length += 1 + measure_word(&rest[length + 1..]);
        }
    }
    let digits = rest[..length].replace('_', "");
    let suffix = digits.len().checked_sub(3).and_then(|start| Type::from_name(digits.get(start..)?));
    let suffix = suffix.filter(|ty| ty.is_integer() || ty.is_float() && radix.is_none());
    let digits = &digits[..digits.len() - if suffix.is_some() { 3 } else { 0 }];
    let integer = u64::from_str_radix(&digits[if radix.is_some() { 2 } else { 0 }..], radix.unwrap_or(10));
    let is_float = radix.is_none() && digits.contains(['.', 'e', 'E']) || suffix.as_ref().is_some_and(Type::is_float);
    let value = match (integer, digits.parse(), digits.parse()) {
        (_, Ok(narrow), Ok(wide)) if is_float && !suffix.as_ref().is_some_and(Type::is_integer) => {
            Number::Float(narrow, wide)
        }
        (Ok(integer), ..) => Number::Integer(integer.into()),
        _ => {
            let hint = "numbers fit in 64 bits, and look like `12`, `0xff`, `1_000u64` or `2.5e3`";
            return Err(text
                .span(offset..offset + length)
                .error(format!("`{}` is not a number", &rest[..length]), hint));
        }
    };
    Ok((Token::Number(value, suffix), length))
}

/// Decodes the string whose opening quote is at the offset `start`, and returns it with the offset of its end.
/// If `is_pattern` is set, `\*` and `\\` stay escaped for the glob parser, and an unknown escape is literal.
pub fn lex_string(text: &Text, start: usize, is_pattern: bool) -> SourceResult<(Text, usize)> {
    let quote = text.string.as_bytes()[start] as char;
    let (mut value, mut offset) = (Vec::new(), start + 1);
    while let Some(c) = text.string[offset..].chars().next() {
        let rest = &text.string[offset + c.len_utf8()..];
        if c == quote {
            let mut string = Text::ending_at(text.span(offset..offset + 1));
            value.into_iter().for_each(|(c, origin)| string.push(c, origin));
            return Ok((string, offset + 1));
        }
        let decode_code_point = |digits: &str| u32::from_str_radix(digits, 16).ok().and_then(char::from_u32);
        let decoded = match (c, rest.chars().next()) {
            ('\\', Some(escaped @ ('*' | '\\'))) if is_pattern => {
                value.push(('\\', text.span(offset..offset + 1)));
                Some((escaped, 2))
            }
            ('\\', Some(escaped @ ('\\' | '"' | '\''))) => Some((escaped, 2)),
            ('\\', Some('n')) => Some(('\n', 2)),
            ('\\', Some('r')) => Some(('\r', 2)),
            ('\\', Some('t')) => Some(('\t', 2)),
            ('\\', Some('0')) => Some(('\0', 2)),
            ('\\', Some('u')) => match rest[1..].strip_prefix('{').and_then(|after| after.split_once('}')) {
                Some((digits, _)) => decode_code_point(digits).map(|c| (c, digits.len() + 4)),
                None => rest.get(1..5).and_then(decode_code_point).map(|c| (c, 6)),
            },
            ('\\', _) if !is_pattern => None,
            _ => Some((c, c.len_utf8())),
        };
        let hint = r#"the escapes are \n \r \t \0 \\ \" \' and \u{..}"#;
        let (c, length) = decoded.ok_or_else(|| text.span(offset..offset + 2).error("unknown escape", hint))?;
        value.push((c, text.span(offset..offset + length)));
        offset += length;
    }
    Err(text.span(start..offset).error("unterminated string", format!("add a closing `{quote}`")))
}
