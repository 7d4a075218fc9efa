//! Compiles a pattern over symbols to its Glushkov automaton, which has a state for each occurrence of a symbol.
//!
//! A set of states is a 64-bit mask. So a transition takes a few bitwise operations, and the automaton needs no
//! determinisation, which could take exponential space.

use crate::aspect::parse::lexer::is_word_char;
use crate::aspect::parse::reader::Reader;
use crate::diagnostics::{SourceResult, Text, suggest};

/// The number of bits in a set of states.
const MAX_STATES: usize = 64;

pub struct Automaton {
    pub states: Vec<State>,
    /// The states in which a match can start.
    pub first: u64,
    /// The states in which a match is complete.
    pub last: u64,
    /// The bit set of the variables that every match binds.
    pub bound_variables: u32,
}

pub struct State {
    /// The index of the symbol that enters this state.
    pub symbol: usize,
    /// The states that have a transition to this one.
    pub predecessors: u64,
}

/// The properties of a subpattern. The fields are those of [`Automaton`].
#[derive(Clone, Copy)]
struct Fragment {
    /// Whether it matches the empty sequence.
    is_nullable: bool,
    first: u64,
    last: u64,
    bound_variables: u32,
}

struct Builder<'s> {
    /// Each symbol's name, and the bit set of the variables that it binds.
    symbols: &'s [(&'s str, u32)],
    states: Vec<State>,
}

impl Automaton {
    pub fn parse(text: &Text, symbols: &[(&str, u32)]) -> SourceResult<Automaton> {
        let mut builder = Builder { symbols, states: Vec::new() };
        let mut reader = Reader { text, offset: 0, depth: 0 };
        let Fragment { is_nullable, first, last, bound_variables } = builder.parse_alternatives(&mut reader)?;
        if !reader.peek_rest().is_empty() {
            return Err(reader.create_unexpected_error("a symbol, or one of `|`, `*`, `+` and `?`"));
        }
        if is_nullable {
            let hint = "write `+` for `*`, or add a symbol";
            return Err(text.whole().error("this pattern matches the empty sequence of events", hint));
        }
        Ok(Automaton { states: builder.states, first, last, bound_variables })
    }

    /// The set of the states that satisfy `predicate`.
    fn select_states(&self, predicate: impl Fn(&State) -> bool) -> u64 {
        self.states.iter().enumerate().map(|(index, state)| u64::from(predicate(state)) << index).sum()
    }

    /// The states of the symbols whose indices satisfy `predicate`.
    pub fn states_of(&self, predicate: impl Fn(usize) -> bool) -> u64 {
        self.select_states(|state| predicate(state.symbol))
    }

    /// The states that have a successor. A partial match in any other state need not be stored.
    pub fn find_open_states(&self) -> u64 {
        self.states.iter().fold(0, |open, state| open | state.predecessors)
    }

    /// Whether the pattern can match, given `may_occur`, which takes the index of a symbol.
    pub fn can_match(&self, may_occur: impl Fn(usize) -> bool) -> bool {
        let possible = self.states_of(may_occur);
        let mut reached = self.first & possible;
        for _ in &self.states {
            reached |= self.select_states(|state| state.predecessors & reached != 0) & possible;
        }
        reached & self.last != 0
    }
}

impl Builder<'_> {
    /// Adds a transition from each state in the set `from` to each state in the set `to`.
    fn add_transitions(&mut self, from: u64, to: u64) {
        for (index, state) in self.states.iter_mut().enumerate() {
            if to >> index & 1 != 0 {
                state.predecessors |= from;
            }
        }
    }

    fn parse_alternatives(&mut self, reader: &mut Reader) -> SourceResult<Fragment> {
        let mut result = self.parse_sequence(reader)?;
        while reader.eat("|") {
            let next = self.parse_sequence(reader)?;
            result = Fragment {
                is_nullable: result.is_nullable || next.is_nullable,
                first: result.first | next.first,
                last: result.last | next.last,
                bound_variables: result.bound_variables & next.bound_variables,
            };
        }
        Ok(result)
    }

    fn parse_sequence(&mut self, reader: &mut Reader) -> SourceResult<Fragment> {
        let mut result = self.parse_repetition(reader)?;
        while reader.peek_rest().starts_with(|c| c == '(' || is_word_char(c)) {
            let next = self.parse_repetition(reader)?;
            self.add_transitions(result.last, next.first);
            result = Fragment {
                is_nullable: result.is_nullable && next.is_nullable,
                first: result.first | if result.is_nullable { next.first } else { 0 },
                last: next.last | if next.is_nullable { result.last } else { 0 },
                bound_variables: result.bound_variables | next.bound_variables,
            };
        }
        Ok(result)
    }

    fn parse_repetition(&mut self, reader: &mut Reader) -> SourceResult<Fragment> {
        let mut fragment = self.parse_atom(reader)?;
        while let Some(operator) = ["*", "+", "?"].into_iter().find(|operator| reader.eat(operator)) {
            if operator != "?" {
                self.add_transitions(fragment.last, fragment.first);
            }
            if operator != "+" {
                fragment = Fragment { is_nullable: true, bound_variables: 0, ..fragment };
            }
        }
        Ok(fragment)
    }

    fn parse_atom(&mut self, reader: &mut Reader) -> SourceResult<Fragment> {
        if reader.eat("(") {
            let inner = reader.read_nested(|reader| self.parse_alternatives(reader))?;
            return reader.expect(")").map(|()| inner);
        }
        let word = reader.read_word("a symbol's name, or `(`")?;
        let Some(symbol) = self.symbols.iter().position(|(name, _)| *name == word.name) else {
            let hint = suggest(&word.name, self.symbols.iter().map(|(name, _)| name));
            return Err(word.span.error(format!("unknown symbol `{}`", word.name), hint));
        };
        if self.states.len() == MAX_STATES {
            let message = format!("a pattern may name symbols at most {MAX_STATES} times");
            return Err(word.span.error(message, "join alternatives in one symbol with `||`, or count in state"));
        }
        self.states.push(State { symbol, predecessors: 0 });
        let bit = 1 << (self.states.len() - 1);
        Ok(Fragment { is_nullable: false, first: bit, last: bit, bound_variables: self.symbols[symbol].1 })
    }
}
