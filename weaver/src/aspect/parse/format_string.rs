//! Parses the format strings of `print`, `format` and `trap`. The syntax is Rust's, with any expression in a hole.

use super::syntax;
use crate::aspect::Node;
use crate::diagnostics::{SourceResult, Span, Text};
use crate::ir::FormatPart;
use format::abi::Spec;

/// The arguments of one `{..}`.
pub struct Hole {
    /// `None` if the value is the next argument after the string.
    pub value: Option<Node>,
    pub width: Node,
    pub span: Span,
}

/// Returns the parts of `text`, and a [`Hole`] for each [`FormatPart::Hole`].
pub fn parse_format_string(text: &Text) -> SourceResult<(Vec<FormatPart>, Vec<Hole>)> {
    let (mut format_parts, mut holes, mut literal) = (Vec::new(), Vec::new(), String::new());
    let mut offset = 0;
    while let Some(c) = text.string[offset..].chars().next() {
        let rest = &text.string[offset..];
        let is_doubled = rest.starts_with("{{") || rest.starts_with("}}");
        if is_doubled || !['{', '}'].contains(&c) {
            literal.push(c);
            offset += c.len_utf8() + usize::from(is_doubled);
            continue;
        }
        let hint = format!("write `{c}{c}` for a plain brace");
        let close = rest.find('}').filter(|_| c == '{');
        let close =
            offset + close.ok_or_else(|| text.span(offset..offset + 1).error(format!("unmatched `{c}`"), hint))?;
        // The specifier starts at the first colon that is not part of a `::`.
        let colon = text.string[offset..close].replace("::", "  ").find(':').map_or(close, |colon| offset + colon);
        let value = text.slice(offset + 1..colon);
        let value = (!value.string.trim().is_empty()).then(|| syntax::parse_expression(&value)).transpose()?;
        let (spec, width) = parse_spec(&text.slice((colon + 1).min(close)..close))?;
        format_parts.extend([FormatPart::Text(std::mem::take(&mut literal).into()), FormatPart::Hole(spec)]);
        holes.push(Hole { value, width, span: text.span(offset..close + 1) });
        offset = close + 1;
    }
    format_parts.push(FormatPart::Text(literal.into()));
    Ok((format_parts, holes))
}

/// Parses `[[fill]align][+][#][0][width | name$][.precision][style]` into the specifier and the width.
fn parse_spec(text: &Text) -> SourceResult<(Spec, Node)> {
    let mut spec = Spec::PLAIN;
    let mut rest = text.string.as_str();
    let mut chars = rest.chars();
    match (chars.next(), chars.next()) {
        (Some(fill), Some(align @ ('<' | '^' | '>'))) => {
            (spec.fill, spec.align, rest) = (fill, align as u8, chars.as_str())
        }
        (Some(align @ ('<' | '^' | '>')), _) => (spec.align, rest) = (align as u8, &rest[1..]),
        _ => {}
    }
    let mut eat_flag = |c: char| rest.strip_prefix(c).map(|after| rest = after).is_some();
    (spec.plus, spec.alternate, spec.zeros) = (eat_flag('+'), eat_flag('#'), eat_flag('0'));
    let count_digits = |text: &str| text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len());
    let (start, length) = (text.string.len() - rest.len(), rest.find('$').unwrap_or(count_digits(rest)));
    let width = if length == 0 { Text::generated("0", text.whole()) } else { text.slice(start..start + length) };
    rest = rest[length..].trim_start_matches('$');
    let hint = "formats are Rust's, as in `{n:x}`, `{n:#010x}`, `{n:>8}`, `{x:.2}` or `{s:<width$}`";
    let create_error = || text.whole().error(format!("unknown format `{}`", text.string), hint);
    if let Some(after) = rest.strip_prefix('.') {
        spec.precision = Some(after[..count_digits(after)].parse().map_err(|_| create_error())?);
        rest = &after[count_digits(after)..];
    }
    match rest.as_bytes() {
        [] => {}
        [style @ (b'x' | b'X' | b'b' | b'o' | b'e' | b'E' | b'?')] => spec.style = *style,
        _ => return Err(create_error()),
    }
    Ok((spec, syntax::parse_expression(&width)?))
}
