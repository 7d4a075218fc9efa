//! Converts Rust and C++ symbols to the names that patterns match and reports display.
//!
//! No result is longer than [`MAX_NAME_BYTES`].

use std::borrow::Cow;
use std::fmt::{self, Write};

/// A longer name is truncated, and not demangled, because reports repeat a name in each row.
const MAX_NAME_BYTES: usize = 16 << 10;

/// Demangles `raw`, and strips Rust's hash and C++'s parameter list. Linkers often leave those on a demangled name.
pub fn demangle(raw: &str) -> Cow<'_, str> {
    if let Some(name) = demangle_symbol(raw) {
        return name.into();
    }
    let raw = &raw[..raw.floor_char_boundary(MAX_NAME_BYTES)];
    let is_hash = |hash: &str| hash.len() == 16 && hash.bytes().all(|byte| byte.is_ascii_hexdigit());
    match raw.rsplit_once("::h") {
        Some((path, hash)) if is_hash(hash) => path.into(),
        _ => strip_parameters(raw).into(),
    }
}

/// Mangled names have back-references, so a short one can expand to gigabytes. The output is bounded.
fn demangle_symbol(raw: &str) -> Option<String> {
    struct BoundedString(String);
    impl fmt::Write for BoundedString {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            (self.0.len() + text.len() <= MAX_NAME_BYTES).then(|| self.0.push_str(text)).ok_or(fmt::Error)
        }
    }
    if !raw.starts_with("_Z") && !raw.starts_with("_R") || raw.len() > MAX_NAME_BYTES {
        return None;
    }
    let mut name = BoundedString(String::new());
    let options = cpp_demangle::DemangleOptions::new().no_params().no_return_type();
    match rustc_demangle::try_demangle(raw) {
        Ok(rust) => write!(name, "{rust:#}").ok()?,
        Err(_) => cpp_demangle::Symbol::new(raw).ok()?.structured_demangle(&mut name, &options).ok()?,
    }
    Some(name.0)
}

fn strip_parameters(name: &str) -> &str {
    let unqualified = name.trim_end_matches('&').trim_end().trim_end_matches(" const");
    if !unqualified.ends_with(')') {
        return name;
    }
    match rfind_outside_brackets(unqualified, '(') {
        Some(open) if open > 0 && !name[..open].ends_with([' ', '.']) => &name[..open],
        _ => name,
    }
}

/// Strips the return type of a C++ template, so that `ns::swap<int>` matches `void ns::swap<int>`.
pub(super) fn strip_return_type(name: &str) -> Option<&str> {
    name.ends_with('>').then(|| rfind_outside_brackets(name, ' ')).flatten().map(|space| &name[space + 1..])
}

fn rfind_outside_brackets(name: &str, delimiter: char) -> Option<usize> {
    let mut depth = 0;
    let found = name.char_indices().rev().find(|&(_, c)| {
        match c {
            ')' => depth += 1,
            '(' => depth -= 1,
            '>' if delimiter == ' ' => depth += 1,
            '<' if delimiter == ' ' => depth -= 1,
            _ => {}
        }
        c == delimiter && depth == 0
    });
    found.map(|(offset, _)| offset)
}

#[cfg(test)]
mod tests {
    use super::demangle;

    #[test]
    fn demangle_strips_hash_and_parameters() {
        for (raw, expected) in [
            ("_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write"),
            ("core::fmt::write::h0123456789abcdef", "core::fmt::write"),
            ("_ZN2ns3addEii", "ns::add"),
            ("ns::Map::at(std::pair<int, void (*)(int)> const&) const", "ns::Map::at"),
            ("f::operator()(int)", "f::operator()"),
            ("operator* (int, char const&)", "operator* (int, char const&)"),
            ("_Zero", "_Zero"),
        ] {
            assert_eq!(demangle(raw), expected);
        }
    }
}
