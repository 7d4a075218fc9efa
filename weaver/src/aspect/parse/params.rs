//! Parses `[params]` and the settings that override them, and substitutes `{name}` in pointcuts and patterns.
//!
//! A setting cannot change the type of a parameter.

use super::toml_entry::Entry;
use super::{lexer, parse_pattern};
use crate::aspect::ast::Number;
use crate::aspect::params::{OVERHEAD_BYTES, ParamValue, Params};
use crate::diagnostics::{SourceResult, Span, Text, suggest};
use crate::ir::{Pattern, Table};
use format::text::format_thousands;
use std::mem::discriminant;
use toml::de::DeValue;

const MAX_TABLE_ENTRIES: usize = 10_000;

impl ParamValue {
    pub(super) fn parse(entry: &Entry) -> SourceResult<ParamValue> {
        let hint = "use a number, a boolean, a string, a table of one of those, or a list of words to choose from";
        match entry.value {
            DeValue::Integer(_) | DeValue::Float(_) => entry.read_number().map(ParamValue::Number),
            DeValue::Boolean(value) => Ok(ParamValue::Bool(*value)),
            DeValue::String(text) => Ok(ParamValue::Str(text.to_string())),
            DeValue::Table(table) if table.len() > MAX_TABLE_ENTRIES => {
                let message = format!("a table may have at most {} entries", format_thousands(MAX_TABLE_ENTRIES));
                Err(entry.key.span.error(message, "join keys that have the same value into one pattern"))
            }
            DeValue::Table(_) => {
                let mut entries: Vec<(Pattern, ParamValue)> = Vec::new();
                for item in entry.read_table()? {
                    let value = ParamValue::parse(&item)?;
                    if matches!(value, ParamValue::Table(_)) {
                        return Err(item.key.span.error("tables do not nest", "put a key that has a dot in quotes"));
                    }
                    if entries.first().is_some_and(|(_, first)| discriminant(first) != discriminant(&value)) {
                        return Err(item
                            .span
                            .error("this value's type differs from that of the table's first value", hint));
                    }
                    entries.push((parse_pattern(&Text::generated(&item.key.name, item.key.span))?, value));
                }
                Ok(ParamValue::Table(Table { entries }))
            }
            other => Err(entry.span.error(format!("a parameter cannot be of the type {}", other.type_str()), hint)),
        }
    }

    fn describe_type(&self) -> &'static str {
        match self {
            ParamValue::Number(Number::Integer(_)) => "an integer",
            ParamValue::Number(_) => "a number",
            ParamValue::Bool(_) => "`true` or `false`",
            ParamValue::Str(_) => "a string",
            ParamValue::Table(_) => "a table, as in `{ \"name\" = 1 }`",
        }
    }
}

/// Returns the first key of the table `value` that is nested, which is how TOML parses an unquoted key with a dot.
fn find_dotted_key(value: &DeValue) -> Option<String> {
    value.as_table()?.iter().find_map(|(key, nested)| {
        let (first_nested_key, _) = nested.get_ref().as_table()?.iter().next()?;
        let suffix = find_dotted_key(nested.get_ref()).unwrap_or_else(|| first_nested_key.get_ref().to_string());
        Some(format!("{}.{suffix}", key.get_ref()))
    })
}

impl Params {
    /// Adds the parameter in `entry`. A list of words declares a choice among them, whose default is the first.
    pub(super) fn declare(&mut self, entry: &Entry) -> SourceResult<()> {
        let words = entry.value.as_array().and_then(|items| {
            items.iter().map(|item| item.get_ref().as_str().map(str::to_owned)).collect::<Option<Vec<_>>>()
        });
        let value = match words.filter(|words| !words.is_empty()) {
            Some(words) => {
                let default = ParamValue::Str(words[0].clone());
                self.choices.push((entry.key.name.clone(), words));
                default
            }
            None => ParamValue::parse(entry)?,
        };
        self.values.push((entry.key.clone(), value));
        Ok(())
    }

    fn suggest_name(&self, name: &str) -> String {
        match self.values.is_empty() {
            true => "this aspect has no `[params]`".to_owned(),
            false => suggest(name, self.values.iter().map(|(ident, _)| &ident.name)),
        }
    }

    /// Overrides the parameter `name` with `text`, parsed as the type of its default. `section_span` locates `[params]`.
    pub(super) fn set(&mut self, name: &str, text: &str, section_span: Span) -> SourceResult<()> {
        let hint = self.suggest_name(name);
        self.overridden.push(name.to_owned());
        let Some((ident, value)) = self.values.iter_mut().find(|(ident, _)| ident.name == name) else {
            return Err(section_span.error(format!("there is no parameter `{name}` to set"), hint));
        };
        let excludes_text =
            |(param, words): &&(String, Vec<String>)| param == name && !words.iter().any(|word| word == text);
        if let Some((_, words)) = self.choices.iter().find(excludes_text) {
            return Err(ident.span.error(format!("cannot set `{name}` to `{text}`"), suggest(text, words)));
        }
        let parsed = DeValue::parse(text.trim()).ok();
        let entry = parsed.as_ref().map(|parsed| Entry::new(text.trim(), ident.clone(), parsed));
        let dotted_key = parsed.as_ref().and_then(|parsed| find_dotted_key(parsed.get_ref()));
        *value = match (&*value, entry.and_then(|entry| ParamValue::parse(&entry).ok())) {
            (ParamValue::Str(_), _) => ParamValue::Str(text.to_owned()),
            (ParamValue::Number(Number::Float(..)), Some(ParamValue::Number(Number::Integer(n)))) => {
                ParamValue::Number(Number::Float(n as f32, n as f64))
            }
            (old, Some(new)) if old.describe_type() == new.describe_type() => new,
            (old, _) => {
                let hint = match (old, dotted_key) {
                    (ParamValue::Table(_), Some(key)) => format!("put a key that has a dot in quotes: `\"{key}\"`"),
                    _ => format!("its value must be {}", old.describe_type()),
                };
                return Err(ident.span.error(format!("cannot set `{name}` to `{text}`"), hint));
            }
        };
        Ok(())
    }

    /// Replaces each `{name}` in `text`. A value that contains `||` or `&&` is parenthesised, to keep its precedence.
    pub(super) fn substitute(&self, text: &Text) -> SourceResult<Text> {
        self.charge_expansion(text.string.len() + OVERHEAD_BYTES, text.whole())?;
        let mut result = Text::ending_at(text.span(text.string.len()..text.string.len()));
        let (mut offset, mut is_quoted) = (0, false);
        while let Some(c) = text.string[offset..].chars().next() {
            is_quoted ^= c == '"' && !text.string[..offset].ends_with('\\');
            let placeholder = text.string[offset..].strip_prefix('{').and_then(|rest| {
                let (name, after) = rest.split_at(rest.find(|c| !lexer::is_word_char(c))?);
                (after.starts_with('}') && lexer::is_name(name)).then_some(name)
            });
            // Rust names a closure `f::{{closure}}` or `f::{closure}`, so an unknown placeholder inside a name is not an error.
            let is_in_name = is_quoted || text.string[..offset].ends_with(['{', ':']);
            let Some(name) = placeholder.filter(|name| !is_in_name || self.get(name).is_some()) else {
                result.push(c, text.span(offset..offset + 1));
                offset += c.len_utf8();
                continue;
            };
            let span = text.span(offset..offset + name.len() + 2);
            let value = match self.get(name) {
                Some(ParamValue::Str(value)) if value.contains("||") || value.contains("&&") => format!("({value})"),
                Some(ParamValue::Str(value)) => value.clone(),
                Some(ParamValue::Bool(value)) => value.to_string(),
                Some(ParamValue::Number(Number::Integer(value))) => value.to_string(),
                Some(ParamValue::Number(Number::Float(_, value))) => format!("{value:?}"),
                Some(ParamValue::Table(_)) => {
                    return Err(span.error(
                        "a table cannot be substituted into a pointcut",
                        format!("look a key up: `if({name}[jp.function] != 0)`"),
                    ));
                }
                None => return Err(span.error(format!("unknown parameter `{name}`"), self.suggest_name(name))),
            };
            self.charge_expansion(value.len(), span)?;
            value.chars().for_each(|c| result.push(c, span));
            offset += name.len() + 2;
        }
        Ok(result)
    }
}
