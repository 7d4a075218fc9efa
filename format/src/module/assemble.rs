//! Detects whether an input is in the binary format or the text format, and assembles text.

use crate::Error;
use std::borrow::Cow;
use wast::lexer::{Lexer, TokenKind};

/// Returns the binary form of a module or a component, assembling `input` if it is in the text format.
pub fn to_binary(input: &[u8]) -> Result<Cow<'_, [u8]>, Error> {
    if input.starts_with(b"\0asm") {
        return Ok(input.into());
    }
    match str::from_utf8(input).map(|text| text.trim_start_matches('\u{feff}')) {
        Ok(text) if text.trim_start().starts_with(['(', ';']) => {
            wat::parse_str(unfold_legacy_try(text)).map(Cow::Owned).map_err(|error| {
                let lines: Vec<_> = error.to_string().lines().map(crate::text::escape_controls).collect();
                Error::InvalidText { message: lines.join("\n").replace("<anon>:", "line ") }
            })
        }
        _ if input.is_empty() => Err(Error::EmptyInput),
        _ => Err(Error::NotWebAssembly),
    }
}

/// Rewrites the folded form of legacy exceptions, which Binaryen prints and the `wat` crate does not parse.
///
/// ```text
/// (try (result i32) (do A) (catch $e B))   =>   (try (result i32) ) A  (catch $e) B (end)
/// ```
pub fn unfold_legacy_try(text: &str) -> Cow<'_, str> {
    if !text.contains("(do") {
        return text.into();
    }
    let lexer = Lexer::new(text);
    let is_blank = |kind| matches!(kind, TokenKind::Whitespace | TokenKind::LineComment | TokenKind::BlockComment);
    let tokens: Vec<_> = lexer.iter(0).map_while(Result::ok).filter(|token| !is_blank(token.kind)).collect();
    // For each open list, its keyword and the text that replaces its `)`.
    let mut open_lists: Vec<(&str, &str)> = Vec::new();
    // The index of a token, and the text that replaces it.
    let mut replacements: Vec<(usize, Cow<str>)> = Vec::new();
    for (index, token) in tokens.iter().enumerate() {
        let get_word = |distance: usize| tokens.get(index + distance).map_or("", |token| token.src(text));
        if token.kind == TokenKind::RParen {
            replacements.extend(open_lists.pop().map(|list| (index, list.1.into())));
        } else if token.kind == TokenKind::LParen {
            let enclosing_try = open_lists.last_mut().filter(|list| list.0 == "try");
            let terminator = match (enclosing_try, get_word(1)) {
                (Some(list), "do") => {
                    list.1 = "(end)";
                    replacements.extend([(index, ")".into()), (index + 1, "  ".into())]);
                    " "
                }
                (Some(_), clause @ ("catch" | "catch_all")) => {
                    let last_distance = if clause == "catch" { 2 } else { 1 };
                    replacements.push((index + last_distance, format!("{})", get_word(last_distance)).into()));
                    " "
                }
                (Some(list), "delegate") => {
                    list.1 = " ";
                    ")"
                }
                _ => ")",
            };
            open_lists.push((get_word(1), terminator));
        }
    }
    replacements.sort_by_key(|(index, _)| *index);
    replacements.dedup_by_key(|(index, _)| *index);
    let (mut unfolded, mut copied_bytes) = (String::new(), 0);
    for (token, replacement) in
        replacements.into_iter().filter_map(|(index, replacement)| Some((tokens.get(index)?, replacement)))
    {
        unfolded.extend([&text[copied_bytes..token.offset], &replacement]);
        copied_bytes = token.offset + token.len as usize;
    }
    (unfolded + &text[copied_bytes..]).into()
}
