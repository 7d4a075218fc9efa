//! Generates, as advice text, the code of one event of a tracematch. Its names are paths, which an aspect cannot declare.
//!
//! If every symbol binds every variable, a map holds the set of automaton states for each binding, and a binding with
//! the empty set has no entry. For the pattern `free free`, at a shadow of `free`, the code folds to:
//!
//! ```text
//! let old = states[p];  let new = 1 | (old & 1 != 0) as u64 << 1
//! if new & 1 != old { states[p] = new & 1 };  if new & 2 != 0 { BODY }
//! ```
//!
//! Otherwise one event can affect many partial matches, which the support code stores and indexes.

use super::automaton::Automaton;
use crate::aspect::State;
use crate::diagnostics::{Ident, Span, Text};
use crate::ir::Type;
use format::abi::{MATCH_FIRST, MATCH_LAST, MATCH_OPEN, MATCH_VARIABLES};

/// Generates the state and the events of one tracematch. A `symbols` argument has the indices of an event's symbols.
pub struct EventGenerator<'symbol> {
    pub id: usize,
    pub automaton: &'symbol Automaton,
    pub variables: &'symbol [(Ident, Type)],
    /// For each symbol, the bit set of the variables that it binds.
    pub bound_variables: &'symbol [u32],
    pub body: &'symbol Text,
}

/// Joins `terms` with `operator`, whose identity element is `identity`.
fn join_terms(identity: &str, operator: &str, terms: impl Iterator<Item = String>) -> String {
    format!("({identity}{})", terms.map(|term| format!(" {operator} {term}")).collect::<String>())
}

impl EventGenerator<'_> {
    /// Whether every symbol binds every variable.
    fn has_total_bindings(&self) -> bool {
        self.bound_variables.iter().all(|bound_variables| bound_variables.count_ones() as usize == self.variables.len())
    }

    fn format_state_name(&self) -> String {
        format!("tracematch::{}", self.id)
    }

    /// Creates the hidden state: the map of state sets, or else the address of the partial matches.
    pub fn create_state(&self, span: Span) -> State {
        let keys = self.variables.iter().filter(|_| self.has_total_bindings()).map(|(_, ty)| ty.clone()).collect();
        State { keys, report: false, ..State::single(Ident { name: self.format_state_name(), span }, Type::U64) }
    }

    /// The names that the code for `symbols` reads, in the order of [`Event::pointcut`](super::Event).
    pub fn list_bindings(&self, symbols: &[usize]) -> Vec<(String, Type)> {
        let list_symbol_bindings = |symbol: &usize| {
            let values = self
                .variables
                .iter()
                .enumerate()
                .map(|(index, (_, ty))| (format!("given::{symbol}::{index}"), ty.clone()));
            [(format!("given::{symbol}"), Type::Bool)].into_iter().chain(values).collect::<Vec<_>>()
        };
        symbols.iter().flat_map(list_symbol_bindings).collect()
    }

    /// Generates the code for `symbols`. An error outside the tracematch's body points at `span`.
    pub fn generate_code(&self, symbols: &[usize], span: Span) -> Text {
        let mut code = String::new();
        for symbol in symbols {
            code += &format!("let hit::{symbol} = given::{symbol};");
            for variable in 0..self.variables.len() {
                code += &format!(
                    "let value::{symbol}::{variable} = if hit::{symbol} {{ given::{symbol}::{variable} }} else {{ default() }};"
                );
            }
        }
        let [transition, loop_head, cleanup] = if self.has_total_bindings() {
            self.generate_map_transition(symbols)
        } else {
            self.generate_support_transition(symbols)
        };
        let is_final = |symbol: usize| self.automaton.states_of(|other| other == symbol) & self.automaton.last != 0;
        let completing = symbols.iter().filter(|&&symbol| is_final(symbol));
        let completing: Vec<_> = completing.map(|symbol| format!("hit::{symbol}")).collect();
        if completing.is_empty() {
            return Text::generated(&(code + &transition), span);
        }
        let may_complete = join_terms("false", "||", completing.into_iter());
        let mut text =
            Text::generated(&format!("{code}{transition} if {may_complete} {{ {loop_head} weave::body({{\n"), span);
        text.append(self.body);
        text.append(&Text::generated(&format!("\n}}) }} {cleanup} }}"), span));
        text
    }

    /// Returns the transition, the head of a loop that binds the variables for each complete match, and the code after that loop.
    fn generate_map_transition(&self, symbols: &[usize]) -> [String; 3] {
        let Automaton { states, first, last, .. } = self.automaton;
        let (name, open, variable_count) =
            (self.format_state_name(), self.automaton.find_open_states(), self.variables.len());
        let mut transition = "let matches::done = 0u64;".to_owned();
        for (event_index, &symbol) in symbols.iter().enumerate() {
            // If several symbols have equal bindings, the first one makes the transition for all of them.
            let format_same_binding_test = |other: usize| {
                let same = (0..variable_count).filter(|_| other != symbol).map(|variable| {
                    format!("weave::bits(value::{symbol}::{variable}) == weave::bits(value::{other}::{variable})")
                });
                join_terms(&format!("hit::{other}"), "&&", same)
            };
            let list_states = |other: usize| (0..).zip(states).filter(move |(_, state)| state.symbol == other);
            let format_reached_states = |other: usize| {
                let terms = list_states(other).map(|(bit, state): (u32, _)| match first >> bit & 1 {
                    1 => format!("{}u64", 1u64 << bit),
                    _ => format!("((states::old & {}u64 != 0) as u64) << {bit}", state.predecessors),
                });
                format!(
                    "if {} {{ {} }} else {{ 0u64 }}",
                    format_same_binding_test(other),
                    join_terms("0u64", "|", terms)
                )
            };
            let list_remaining_symbols = || symbols[event_index..].iter().copied();
            let reads = list_remaining_symbols()
                .filter(|&other| list_states(other).any(|(bit, _)| first >> bit & 1 == 0))
                .map(|other| format!("hit::{other}"));
            let keys = (0..variable_count)
                .map(|variable| format!("value::{symbol}::{variable}"))
                .collect::<Vec<_>>()
                .join(", ");
            let (entry, clear) = match variable_count {
                0 => (name.clone(), format!("{name} = 0")),
                _ => (format!("{name}[{keys}]"), format!("{name}.remove({keys})")),
            };
            transition += &format!(
                "if hit::{symbol} && !{} {{
                    let states::reads = {};
                    let states::old = if states::reads {{ {entry} }} else {{ 0u64 }};
                    let states::new = {};
                    let states::kept = states::new & {open}u64;
                    if !states::reads || states::kept != states::old {{
                        if states::kept == 0 {{ {clear} }} else {{ {entry} = states::kept }}
                    }}
                    if states::new & {last}u64 != 0 {{ matches::done |= {}u64 }}
                }}",
                join_terms("false", "||", symbols[..event_index].iter().map(|&other| format_same_binding_test(other))),
                join_terms("false", "||", reads),
                join_terms(
                    "0u64",
                    "|",
                    list_remaining_symbols().map(|other| format!("({})", format_reached_states(other)))
                ),
                1u64 << event_index,
            );
        }
        let mut loop_head = "while matches::done != 0 {".to_owned();
        for (index, (variable, ty)) in self.variables.iter().enumerate() {
            let format_choice = |(event_index, symbol)| {
                format!(
                    "if hit::{symbol} && matches::done & {}u64 != 0 {{ value::{symbol}::{index} }} else ",
                    1u64 << event_index
                )
            };
            let choices: String = symbols.iter().enumerate().map(format_choice).collect();
            loop_head += &format!("let {}: {ty} = {choices} {{ default() }};", variable.name);
        }
        [transition, loop_head + "matches::done &= matches::done - 1;", String::new()]
    }

    /// Returns the same three parts as [`EventGenerator::generate_map_transition`].
    fn generate_support_transition(&self, symbols: &[usize]) -> [String; 3] {
        let (Automaton { states, first, last, .. }, name) = (self.automaton, self.format_state_name());
        // One bit for each distinct set of variables that a symbol binds.
        let domains = self.bound_variables.iter().fold(0u64, |domains, bound_variables| domains | 1 << bound_variables);
        let mut transition =
            format!("if {name} == 0 {{ {name} = weave::match_new({}, {domains}) }};", self.variables.len());
        for &symbol in symbols {
            let format_value = |variable: usize| {
                if self.bound_variables[symbol] >> variable & 1 != 0 {
                    format!("value::{symbol}::{variable}")
                } else {
                    "0".to_owned()
                }
            };
            let values = (0..MATCH_VARIABLES).map(format_value).collect::<Vec<_>>().join(", ");
            transition += &format!(
                "if hit::{symbol} {{ weave::match_symbol({name}, {}, {values});",
                self.bound_variables[symbol]
            );
            for (bit, state) in (0u64..).zip(states).filter(|(_, state)| state.symbol == symbol) {
                let sets =
                    [(*first, MATCH_FIRST), (*last, MATCH_LAST), (self.automaton.find_open_states(), MATCH_OPEN)];
                let flags: u64 = sets.into_iter().map(|(set, flag)| (set >> bit & 1) * flag).sum();
                transition += &format!("weave::match_state({name}, {}, {}u64);", bit | flags, state.predecessors);
            }
            transition += "};";
        }
        let format_variable = |(index, (variable, ty)): (usize, &(Ident, Type))| {
            format!(
                "let {}: {ty} = weave::from_bits(weave::match_value({name}, matches::next, {index}));",
                variable.name
            )
        };
        let values: String = self.variables.iter().enumerate().map(format_variable).collect();
        let loop_head = format!(
            "let matches::next = matches::all & 0xffff_ffff;
            while matches::next < matches::all >> 32 {{ {values} matches::next += 1;"
        );
        let transition = format!("{transition} let matches::all = weave::match_step({name});");
        [transition, loop_head, format!("weave::match_release({name}, matches::all & 0xffff_ffff);")]
    }
}
