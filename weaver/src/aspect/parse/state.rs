//! Parses the entries of `[state]`: a type name, or a table with `type` and options.

use super::pointcut::PointcutScope;
use super::toml_entry::Entry;
use crate::aspect::ast::Number;
use crate::aspect::{ParamValue, Per, State};
use crate::diagnostics::{Ident, SourceResult, Text, suggest};
use crate::ir::Type;
use format::manifest::Merge;

/// The maximum number of keys of a map, including its `per`. The support code hashes up to four words.
const MAX_KEYS: usize = 4;

impl Per {
    fn parse(entry: &Entry, scope: PointcutScope) -> SourceResult<Per> {
        let text: Text = entry.read_text()?;
        let inner = text.string.trim_end().strip_suffix(')').filter(|prefix| prefix.trim_start().starts_with("cflow("));
        match inner.and_then(|prefix| Some(prefix.find('(')? + 1..prefix.len())) {
            Some(range) => Ok(Per::Cflow(Box::new(scope.parse_pointcut(&text.slice(range))?))),
            None => entry.read_choice(&[
                ("function", Per::Function),
                ("shadow", Per::Shadow),
                ("stack", Per::Stack),
                // This entry puts the syntax of `cflow` in the hint. The arm above takes every text that it could match.
                ("cflow(POINTCUT)", Per::Instance),
            ]),
        }
    }
}

impl State {
    /// Checks that each name in `omit_if` is a single `str` among `states`.
    pub(super) fn check_omit_if(&self, states: &[State]) -> SourceResult<()> {
        for Ident { name, span } in &self.omit_if {
            let Some(reason) = states.iter().find(|state| state.ident.name == *name) else {
                let hint = suggest(name, states.iter().map(|state| &state.ident.name));
                return Err(span.error(format!("unknown state `{name}`"), hint));
            };
            if reason.ty != Type::Str || reason.is_map() || !matches!(reason.per, Per::Instance) {
                let hint = "`omit_if` names a state of type `str` that has no `per` and no `key`";
                return Err(span.error(format!("`{name}` cannot hold the reason for an omission"), hint));
            }
        }
        Ok(())
    }

    pub(super) fn parse(entry: &Entry, scope: PointcutScope) -> SourceResult<State> {
        let read_type = |entry: &Entry| Type::parse(&entry.read_word()?);
        if !entry.value.is_table() {
            let hint = format!("write `{0} = \"u64\"` or `{0} = {{ type = \"u64\", init = 5 }}`", entry.key.name);
            let word = entry.read_word().map_err(|_| entry.span.error("state is declared by its type", hint))?;
            return Ok(State::single(entry.key.clone(), Type::parse(&word)?));
        }
        let fields = entry.read_fields(&["type", "init", "per", "key", "unit", "merge", "report", "omit_if", "if"])?;
        let mut state = State::single(entry.key.clone(), read_type(fields.get_required("type", "\"u64\"")?)?);
        state.init = fields.read_optional("init", |field| parse_initial_value(field, &state.ty, scope))?.unwrap_or(0);
        state.per = fields.read_optional("per", |field| Per::parse(field, scope))?.unwrap_or(Per::Instance);
        state.unit = fields.read_optional("unit", Entry::read_word)?.map(|unit| unit.name);
        if let Some(key) = fields.get("key") {
            state.keys = key.read_one_or_many()?.iter().map(read_type).collect::<SourceResult<_>>()?;
            if state.keys.is_empty() || state.all_keys().len() > MAX_KEYS {
                return Err(key.span.error(format!("a map has 1 to {MAX_KEYS} keys"), "`per` counts as one of them"));
            }
        }
        if let Some(omit_if) = fields.get("omit_if") {
            state.omit_if = omit_if.read_one_or_many()?.iter().map(Entry::read_word).collect::<SourceResult<_>>()?;
        }
        match fields.get("report") {
            Some(report) if report.value.is_str() => {
                state.is_coverage = report.read_choice(&[("coverage", true)])?;
                if !state.is_dense() || !state.ty.is_integer() && state.ty != Type::Bool {
                    let hint = "it is for an integer or a `bool` that is `per` a function or a shadow, with no `key`";
                    return Err(report.span.error("this state cannot be shown as coverage", hint));
                }
            }
            Some(report) => state.report = report.read_bool()?,
            None => {}
        }
        state.report &= !matches!(state.per, Per::Cflow(_));
        if let Some(merge) = fields.get("merge") {
            state.merge = merge.read_choice(&[
                ("add", Merge::Add),
                ("min", Merge::Min),
                ("max", Merge::Max),
                ("none", Merge::None),
            ])?;
            if state.merge != Merge::None
                && !state.ty.is_number()
                && (state.ty != Type::Bool || state.merge == Merge::Add)
            {
                return Err(merge
                    .span
                    .error(format!("this `merge` does not apply to a `{}`", state.ty), "use \"none\""));
            }
        }
        Ok(state)
    }
}

/// Parses `init`, which is a value or `"{param}"`, and returns its bits as a `ty`.
fn parse_initial_value(entry: &Entry, ty: &Type, scope: PointcutScope) -> SourceResult<u64> {
    let value = match ParamValue::parse(entry)? {
        ParamValue::Str(name) => scope.params.get(name.trim_matches(['{', '}'])).cloned(),
        value => Some(value),
    };
    let bits = match value {
        Some(ParamValue::Bool(value)) if *ty == Type::Bool => Some(value.into()),
        Some(ParamValue::Number(Number::Integer(value))) if ty.is_number() => ty.fit(value),
        Some(ParamValue::Number(Number::Float(narrow, _))) if *ty == Type::F32 => Some(narrow.to_bits().into()),
        Some(ParamValue::Number(Number::Float(_, wide))) if *ty == Type::F64 => Some(wide.to_bits()),
        _ => None,
    };
    let hint = "`init` is a number or boolean that fits the type, or a parameter, as in \"{budget}\"";
    bits.ok_or_else(|| entry.span.error(format!("this is not a value of the type `{ty}`"), hint))
}
