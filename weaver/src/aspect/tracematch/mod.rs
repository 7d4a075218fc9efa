//! Lowers a `[[tracematch]]`: advice that runs when the events for one binding of its variables end in a pattern.
//!
//! A tracematch becomes one hidden state, and one advice for each symbol. Symbols that match the same join point with the
//! same kind of advice are a single event. So they share an [`Event`], whose code the matcher specialises for the symbols
//! that can match at each shadow.

mod automaton;
mod event_code;

use super::parse::entries::{check_applicable, parse_expected_count};
use super::parse::pointcut::PointcutScope;
use super::parse::syntax;
use super::parse::toml_entry::{Entry, Fields};
use super::{Advice, Binding, Kinds, Node, Origin, Pointcut, State, Term, When};
use crate::diagnostics::{Ident, SourceResult, Span, Text, suggest};
use crate::ir::Type;
use automaton::Automaton;
use event_code::EventGenerator;
use std::ops::RangeInclusive;
use std::sync::Arc;

/// The variables are the keys of a map, so they have the same limit.
const MAX_VARIABLES: usize = format::abi::MATCH_VARIABLES;
const MAX_SYMBOLS: usize = 32;

/// What the events of one tracematch share.
pub struct Tracematch {
    pub span: Span,
    /// The names of its symbols.
    pub symbols: Vec<String>,
    pub automaton: Automaton,
}

/// The code that runs for all the symbols with one kind of advice.
pub struct Event {
    pub tracematch: Arc<Tracematch>,
    /// For each of its symbols in turn, this binds whether the symbol matches, and then its value of each variable.
    pub pointcut: Pointcut,
    pub code: Node,
    /// How many symbols it has. Their advice is adjacent.
    pub symbol_count: usize,
}

/// The data of an advice that is a symbol.
pub struct Symbol {
    pub event: Arc<Event>,
    /// Its index among the symbols of the tracematch.
    pub index: usize,
    pub index_in_event: usize,
    /// For each variable, its type, and the expression for its value if this symbol binds it.
    pub values: Vec<(Type, Option<Node>)>,
}

/// An entry of `symbols`.
struct ParsedSymbol {
    name: String,
    when: When,
    pointcut: Pointcut,
    expect: Option<(RangeInclusive<u64>, Ident)>,
    values: Vec<(Type, Option<Node>)>,
    /// The bit set of the variables that it binds.
    bound_variables: u32,
}

/// Lowers the tracematch in `entry` to its state and its advice. `id` is unique among the tracematches of its file.
pub(super) fn parse_tracematch(entry: &Entry, id: usize, scope: PointcutScope) -> SourceResult<(State, Vec<Advice>)> {
    let fields = entry.read_fields(&["variables", "symbols", "pattern", "do", "if"])?;
    let variables = parse_variables(&fields)?;
    let entries = fields.get_required("symbols", "{ free = { before = \"call(free) && args(p)\" } }")?.read_table()?;
    if let Some(extra) = entries.get(MAX_SYMBOLS) {
        let message = format!("a tracematch may have at most {MAX_SYMBOLS} symbols");
        return Err(extra.key.span.error(message, "join pointcuts with `||`"));
    }
    let scope = PointcutScope { variables: &variables, ..scope };
    let symbols: Vec<_> = entries.iter().map(|entry| parse_symbol(entry, scope)).collect::<SourceResult<_>>()?;
    let pattern = fields.get_required("pattern", "\"free free\"")?.read_text()?;
    let automaton = Automaton::parse(
        &pattern,
        &symbols.iter().map(|symbol| (&*symbol.name, symbol.bound_variables)).collect::<Vec<_>>(),
    )?;
    if let Some((_, (unbound, _))) =
        (0..).zip(&variables).find(|(bit, _): &(u32, _)| automaton.bound_variables >> bit & 1 == 0)
    {
        let hint = format!(
            "every path through the pattern needs a symbol that binds `{}`, by `args`, `result` or `bind`",
            unbound.name
        );
        return Err(pattern.whole().error(format!("this pattern could match with `{}` unbound", unbound.name), hint));
    }
    let body = fields.get_required("do", "'print(\"matched\")'")?.read_text()?;
    // Report a syntax error in the body now, before generated code surrounds it.
    syntax::parse_block(&body)?;

    let (span, bound_variables) =
        (pattern.whole(), symbols.iter().map(|symbol| symbol.bound_variables).collect::<Vec<_>>());
    let names = symbols.iter().map(|symbol| symbol.name.clone()).collect();
    let tracematch = Arc::new(Tracematch { span, symbols: names, automaton });
    let generator = EventGenerator {
        id,
        automaton: &tracematch.automaton,
        variables: &variables,
        bound_variables: &bound_variables,
        body: &body,
    };
    let kinds = symbols.iter().fold(Kinds::default(), |kinds, symbol| kinds.or(symbol.pointcut.kinds));
    let mut advice = Vec::new();
    for (when, members) in group_into_events(&symbols) {
        let bind =
            |(name, ty)| Binding { ident: Ident { name, span }, origin: Origin::Cflow, ty: Some(ty), always: true };
        let bindings = generator.list_bindings(&members).into_iter().map(bind).collect();
        let pointcut = Pointcut { term: Term::All(Vec::new()), bindings, kinds, span, text: String::new() };
        let code = syntax::parse_block(&generator.generate_code(&members, span))?;
        let event = Arc::new(Event { tracematch: tracematch.clone(), pointcut, code, symbol_count: members.len() });
        for (index_in_event, index) in members.into_iter().enumerate() {
            let ParsedSymbol { pointcut, expect, values, .. } = &symbols[index];
            advice.push(Advice {
                when,
                pointcut: pointcut.clone(),
                body: syntax::parse_block(&Text::ending_at(span))?,
                expect: expect.clone(),
                message: String::new(),
                symbol: Some(Symbol { event: event.clone(), index, index_in_event, values: values.clone() }),
            });
        }
    }
    Ok((generator.create_state(span), advice))
}

fn parse_variables(fields: &Fields) -> SourceResult<Vec<(Ident, Type)>> {
    let variables =
        fields.read_optional("variables", |entry| syntax::parse_parameters(&entry.read_text()?))?.unwrap_or_default();
    for (index, (Ident { name, span }, _)) in variables.iter().enumerate() {
        if variables[..index].iter().any(|(earlier, _)| earlier.name == *name) {
            return Err(span.error(format!("`{name}` is declared twice"), "give each variable its own name"));
        }
        if index == MAX_VARIABLES {
            return Err(
                span.error(format!("a tracematch may have at most {MAX_VARIABLES} variables"), "split the rule")
            );
        }
    }
    Ok(variables)
}

fn parse_symbol(entry: &Entry, scope: PointcutScope) -> SourceResult<ParsedSymbol> {
    let fields =
        entry.read_fields(&["before", "around", "after", "after_returning", "after_throwing", "bind", "expect"])?;
    let (pointcut_entry, when) = fields.find_one_of(&When::ADVICE)?;
    if when == When::Around {
        let message = "a symbol is a single event, so it cannot be `around`";
        return Err(pointcut_entry.key.span.error(message, "use `before` or an `after` kind"));
    }
    let pointcut = scope.parse_pointcut(&pointcut_entry.read_text()?)?;
    check_applicable(&pointcut, when)?;
    let computed = fields.read_optional("bind", Entry::read_table)?.unwrap_or_default();
    let names = || scope.variables.iter().map(|(ident, _)| &ident.name);
    if let Some(Entry { key, .. }) = computed.iter().find(|entry| names().all(|name| *name != entry.key.name)) {
        return Err(key.span.error(format!("there is no variable `{}`", key.name), suggest(&key.name, names())));
    }
    let parse_value = |(Ident { name, .. }, ty): &(Ident, Type)| {
        let bound = pointcut.bindings.iter().find(|binding| binding.ident.name == *name);
        let text = match (computed.iter().find(|entry| entry.key.name == *name), bound) {
            (Some(duplicate), Some(_)) => {
                let hint = "give the pointcut's value another name";
                return Err(duplicate.key.span.error(format!("`{name}` is bound twice"), hint));
            }
            (Some(computed), None) => Some(computed.read_text()?),
            (None, bound) => bound.map(|binding| Text::generated(name, binding.ident.span)),
        };
        Ok((ty.clone(), text.as_ref().map(syntax::parse_expression).transpose()?))
    };
    let values: Vec<_> = scope.variables.iter().map(parse_value).collect::<SourceResult<_>>()?;
    let bound_variables =
        values.iter().enumerate().map(|(index, (_, value))| u32::from(value.is_some()) << index).sum();
    Ok(ParsedSymbol {
        name: entry.key.name.clone(),
        when,
        expect: fields.read_optional("expect", parse_expected_count)?,
        pointcut,
        values,
        bound_variables,
    })
}

/// Returns the indices of the symbols for each kind of advice that has any.
///
/// If a symbol is `after_returning` or `after_throwing`, each `after` symbol joins both of those kinds. Then the symbols
/// that match one completion of a join point are one event.
fn group_into_events(symbols: &[ParsedSymbol]) -> Vec<(When, Vec<usize>)> {
    let outcomes = [When::AfterReturning, When::AfterThrowing];
    let splits_after = symbols.iter().any(|symbol| outcomes.contains(&symbol.when));
    let runs_at = |symbol: &ParsedSymbol, when: When| match symbol.when {
        When::After if splits_after => outcomes.contains(&when),
        declared => declared == when,
    };
    let list_members = |when| Vec::from_iter((0..symbols.len()).filter(|&index| runs_at(&symbols[index], when)));
    When::ADVICE
        .into_iter()
        .map(|(_, when)| (when, list_members(when)))
        .filter(|(_, members)| !members.is_empty())
        .collect()
}
