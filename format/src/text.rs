//! Escapes untrusted text, and formats numbers, for messages and reports.

/// Whether `c` is a control character, reorders or hides the text around it, or is forbidden in XML.
fn is_unsafe(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{fffe}' | '\u{ffff}')
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn escape_chars(text: &str, extra_chars: &[char]) -> String {
    let mut output = String::with_capacity(text.len());
    for c in text.chars() {
        if is_unsafe(c) || extra_chars.contains(&c) { output.extend(c.escape_default()) } else { output.push(c) }
    }
    output
}

/// Escapes the characters of `text` that a terminal would interpret.
pub fn escape_controls(text: &str) -> String {
    escape_chars(text, &[])
}

/// Escapes `name` as reports print it. In double quotes, the result is a pattern that matches `name`.
pub fn escape_name(name: &str) -> String {
    escape_chars(name, &['"', '\\'])
}

/// Formats `name` as a quoted Graphviz label. Graphviz interprets backslashes and entities, and rejects long strings.
pub fn format_dot_label(name: &str) -> String {
    let mut chars = name.chars();
    let truncated = chars.by_ref().take(200).collect::<String>() + chars.next().map_or("", |_| "...");
    format!("\"{}\"", escape_controls(&truncated).replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;"))
}

/// Formats `number` and `noun`, as in `1 shadow` or `2 shadows`.
pub fn pluralize(number: impl ToString, noun: &str) -> String {
    let number = format_thousands(number);
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}

/// Formats `number` with separators, as in `1,234,567`.
pub fn format_thousands(number: impl ToString) -> String {
    let digits = number.to_string();
    let mut output = String::new();
    for (index, c) in digits.char_indices() {
        if index > 0 && (digits.len() - index).is_multiple_of(3) && output != "-" {
            output.push(',');
        }
        output.push(c);
    }
    output
}
