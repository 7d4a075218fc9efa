//! Parses an aspect file section by section, and collects the errors of all its entries.
//!
//! It works in phases, each of which depends on the one before: parameters, named pointcuts, entries, and type checking.
//! It stops after the first phase that has errors.

pub(super) mod entries;
pub(super) mod format_string;
pub(super) mod lexer;
mod params;
mod pattern;
pub(super) mod pointcut;
pub(super) mod reader;
mod state;
pub(super) mod syntax;
pub(super) mod toml_entry;
mod validate;

pub use pattern::parse_pattern;

use super::ast::Number;
use super::params::{EXPANSION_LIMIT_MESSAGE, Params};
use super::typecheck::{self, Context};
use super::{Aspect, LoadLibrary, Setting, State, tracematch};
use crate::diagnostics::{Ident, Source, SourceError, SourceResult, Span};
use entries::{parse_advice, parse_declaration, parse_function, parse_library, parse_open_module};
use format::text::format_thousands;
use pointcut::PointcutScope;
use std::sync::Arc;
use toml::Spanned;
use toml::de::{DeTable, DeValue};
use toml_entry::{Entry, Fields};

/// The version of the file format. A file may state it as `format = 1`.
const FORMAT: i128 = 1;
/// The limit for one section. Names are looked up by linear search.
const MAX_ENTRIES: usize = 1000;
const MAX_TRACEMATCHES: usize = 100;
const MAX_REPORTED_ERRORS: usize = 20;
const SECTIONS: [&str; 13] = [
    "format",
    "name",
    "description",
    "guard",
    "params",
    "state",
    "pointcuts",
    "advice",
    "declare",
    "function",
    "libraries",
    "module",
    "tracematch",
];

/// Parses and checks `source`. `settings` override its parameters, and `load` supplies its libraries.
pub fn parse_file(source: &Arc<Source>, settings: &[Setting], load: LoadLibrary) -> Result<Aspect, Vec<SourceError>> {
    let text = &source.text;
    if text.len() > Aspect::MAX_BYTES {
        return Err(vec![Span::default().error("an aspect file may hold at most 4 MiB", "split it into several")]);
    }
    let root = DeTable::parse(text).map_err(|error| vec![convert_toml_error(text, &error)])?;
    let root = Spanned::new(0..0, DeValue::Table(root.into_inner()));
    let root = Entry::new(text, Ident { name: String::new(), span: Span::default() }, &root);
    let fields = root.read_fields(&SECTIONS).map_err(|error| vec![error])?;
    let mut aspect = parse_metadata(source, &fields).map_err(|error| vec![error])?;

    let mut reader = SectionReader { fields, errors: Vec::new() };
    reader.read_section("params", Entry::read_table, |entry| aspect.params.declare(entry));
    let section = reader.fields.get("params").map(|entry| entry.key.span).unwrap_or_default();
    for setting in settings.iter().filter(|setting| setting.aspect == aspect.name) {
        reader.errors.extend(aspect.params.set(&setting.param, &setting.value, section).err());
    }
    let named =
        reader.read_section("pointcuts", Entry::read_table, |entry| Ok((entry.key.clone(), entry.read_text()?)));
    reader.stop_on_errors()?;

    let params = aspect.params.clone();
    let scope = PointcutScope { params: &params, named: &named, variables: &[] };
    reader.errors.extend(named.iter().find_map(|(name, text)| scope.check_named_pointcut(name, text).err()));
    reader.stop_on_errors()?;
    // An entry's `if` can use only the parameters, which are all that `aspect` has so far.
    let state = reader.read_enabled_entries("state", Entry::read_table, &aspect, |entry| State::parse(entry, scope));
    let functions =
        reader.read_enabled_entries("function", Entry::read_array, &aspect, |entry| parse_function(entry, &params));
    let mut advice =
        reader.read_enabled_entries("advice", Entry::read_array, &aspect, |entry| parse_advice(entry, scope));
    advice.extend(
        reader.read_enabled_entries("declare", Entry::read_array, &aspect, |entry| parse_declaration(entry, scope)),
    );
    let mut tracematch_count = 0;
    let read = |entry: &Entry| {
        tracematch_count += 1;
        tracematch::parse_tracematch(entry, tracematch_count, scope)
    };
    let tracematches = reader.read_enabled_entries("tracematch", Entry::read_array, &aspect, read);
    (aspect.state, aspect.functions, aspect.advice) = (state, functions, advice);
    aspect.libraries = reader.read_section("libraries", Entry::read_table, |entry| parse_library(entry, load));
    aspect.modules = reader.read_section("module", Entry::read_array, |entry| parse_open_module(entry, scope));
    reader.errors.extend(validate::check_names(&aspect).err());
    for (state, symbols) in tracematches {
        aspect.state.push(state);
        aspect.advice.extend(symbols);
    }
    reader.stop_on_errors()?;

    reader.errors.extend(validate::collect_type_errors(&aspect));
    reader.stop_on_errors()?;
    check_has_entries(&reader.fields).map_err(|error| vec![error])?;
    Ok(aspect)
}

/// An empty or truncated file would otherwise pass as a guard that checks nothing.
fn check_has_entries(fields: &Fields) -> SourceResult<()> {
    let has_entries =
        |section| fields.get(section).is_some_and(|entry| entry.read_array().is_ok_and(|items| !items.is_empty()));
    if ["advice", "declare", "function", "tracematch", "module"].into_iter().any(has_entries) {
        return Ok(());
    }
    let hint = "add an `[[advice]]`, `[[declare]]`, `[[function]]`, `[[tracematch]]` or `[[module]]`";
    Err(Span::default().error("this aspect has no entries, so it would do nothing", hint))
}

/// Reads the sections of a file, and continues after an entry that has an error.
struct SectionReader<'t> {
    fields: Fields<'t>,
    errors: Vec<SourceError>,
}

impl<'t> SectionReader<'t> {
    /// Applies `read` to each entry of `section`. `split` returns the entries of a table or of an array.
    fn read_section<T>(
        &mut self,
        section: &str,
        split: fn(&Entry<'t>) -> SourceResult<Vec<Entry<'t>>>,
        mut read: impl FnMut(&Entry<'t>) -> SourceResult<T>,
    ) -> Vec<T> {
        let entries = self.fields.read_optional(section, split).map_err(|error| self.errors.push(error));
        let entries = entries.ok().flatten().unwrap_or_default();
        let max = if section == "tracematch" { MAX_TRACEMATCHES } else { MAX_ENTRIES };
        if let Some(extra) = entries.get(max) {
            let message = format!("`{section}` may have at most {} entries", format_thousands(max));
            self.errors.push(extra.span.error(message, "use maps, tables and patterns, or several aspects"));
            return Vec::new();
        }
        entries.iter().filter_map(|entry| read(entry).map_err(|error| self.errors.push(error)).ok()).collect()
    }

    /// Like [`SectionReader::read_section`], but skips each entry whose `if` is false for the parameters of `aspect`.
    fn read_enabled_entries<T>(
        &mut self,
        section: &str,
        split: fn(&Entry<'t>) -> SourceResult<Vec<Entry<'t>>>,
        aspect: &Aspect,
        mut read: impl FnMut(&Entry<'t>) -> SourceResult<T>,
    ) -> Vec<T> {
        let read_enabled = |entry: &Entry<'t>| {
            let condition = entry.read_table().unwrap_or_default().into_iter().find(|field| field.key.name == "if");
            let evaluate = |condition: Entry| {
                let condition = syntax::parse_expression(&condition.read_text()?)?;
                typecheck::evaluate_entry_condition(&Context::without_program(aspect), &condition)
            };
            condition.map_or(Ok(true), evaluate)?.then(|| read(entry)).transpose()
        };
        self.read_section(section, split, read_enabled).into_iter().flatten().collect()
    }

    /// Returns the errors so far, if there are any. Those of a later phase would only be their consequences.
    fn stop_on_errors(&mut self) -> Result<(), Vec<SourceError>> {
        self.errors.sort_by_key(|error| error.span.start);
        self.errors.dedup();
        // Once the limit on expansion is exceeded, every later entry exceeds it too.
        self.errors
            .dedup_by(|later, earlier| later.message == earlier.message && later.message == EXPANSION_LIMIT_MESSAGE);
        self.errors.truncate(MAX_REPORTED_ERRORS);
        if self.errors.is_empty() { Ok(()) } else { Err(std::mem::take(&mut self.errors)) }
    }
}

fn convert_toml_error(text: &str, error: &toml::de::Error) -> SourceError {
    let span = Span::from(error.span().unwrap_or(0..0));
    let line = text.lines().nth(text.as_bytes()[..span.start as usize].iter().filter(|&&byte| byte == b'\n').count());
    let hint = match line.unwrap_or_default() {
        line if line.contains('\r') => "end each line with LF or CRLF, not with CR alone",
        line if line.contains(['“', '”', '‘', '’']) => "use straight quotes, not curly ones",
        line if line.contains('\u{a0}') => "this line has a no-break space: use a plain one",
        line if line.matches('"').count() > 2 => "put text that has double quotes in single ones: do = 'print(\"hi\")'",
        _ => "an aspect is a TOML file: text goes in quotes, and text of several lines in triple quotes",
    };
    span.error(format!("invalid TOML: {}", error.message().trim()), hint)
}

/// Reads the top-level keys, and returns an aspect with no entries.
fn parse_metadata(source: &Arc<Source>, fields: &Fields) -> SourceResult<Aspect> {
    if let Some(format) = fields.get("format").filter(|entry| entry.read_number() != Ok(Number::Integer(FORMAT))) {
        return Err(format.span.error("unknown format", format!("this version of weave reads format {FORMAT}")));
    }
    let stem = std::path::Path::new(&source.path).file_stem().unwrap_or_default().to_string_lossy();
    let name = fields.read_optional("name", Entry::read_word)?;
    if let Some(name) = name.as_ref().filter(|ident| ident.name.is_empty() || ident.name.contains(char::is_control)) {
        return Err(name.span.error("invalid aspect name", "use a short word, such as \"parse-cost\""));
    }
    Ok(Aspect {
        name: name.map_or(stem.into_owned(), |name| name.name),
        description: fields.read_optional("description", Entry::read_word)?.map(|ident| ident.name).unwrap_or_default(),
        is_guard: fields.read_optional("guard", Entry::read_bool)?.unwrap_or(false),
        source: source.clone(),
        params: Params::default(),
        state: Vec::new(),
        advice: Vec::new(),
        functions: Vec::new(),
        libraries: Vec::new(),
        modules: Vec::new(),
    })
}
