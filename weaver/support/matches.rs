//! The partial matches of a tracematch whose symbols bind different variables.
//!
//! A partial match is an automaton state with values for some variables. An event that binds a subset of those
//! variables, to the same values, ends or advances it. An event that binds another variable ends it only for that
//! value. abc stores such negative bindings in the match. Here the time of the event is recorded instead, and a
//! match cannot bind a value that has had an event since the match started.
//!
//! Matches are indexed by the variables of each symbol, so an event visits only the matches that agree with it.

use crate::abi::{MATCH_FIRST, MATCH_LAST, MATCH_OPEN, MATCH_VARIABLES};
use crate::deref;
use crate::heap::{Vector, acquire, allocate, release};
use crate::map::Map;

/// A **domain** is a bit set of variables. This is the number of possible domains.
const DOMAINS: usize = 1 << MATCH_VARIABLES;

#[derive(Clone, Copy)]
struct Binding {
    domain: usize,
    /// Zero outside the domain.
    values: [u64; MATCH_VARIABLES],
}

#[derive(Clone, Copy)]
struct PartialMatch {
    binding: Binding,
    /// The index of the automaton state, and the `MATCH_*` flags.
    state: u64,
    /// The time of its first event.
    start_time: u64,
}

/// A stored partial match. Only the `links` for the domains of this tracematch are allocated.
#[repr(C)]
struct MatchNode {
    partial: PartialMatch,
    /// The previous and next node in the list for each subset of the match's domain.
    links: [[u32; 2]; DOMAINS],
}

/// A transition to `state` from any state in the bit set `predecessors`, on a symbol of the current event.
#[derive(Clone, Copy)]
struct Transition {
    binding: Binding,
    state: u64,
    predecessors: u64,
}

struct Monitor {
    /// `full_domain` has all variables. `domains` has a bit for the domain of each symbol.
    full_domain: usize,
    domains: u64,
    now: u64,
    /// Maps each list to its first node, and each state and binding to its node.
    index: Map,
    /// The time of the last event of each binding that some partial match must not be extended with.
    event_times: Map,
    /// The size of `event_times` after its stale entries were last removed.
    swept_count: u32,
    /// For each domain, the bit set of the states that its matches have been in.
    states: [u64; DOMAINS],
    symbols: Vector,
    transitions: Vector,
    created: Vector,
    ended: Vector,
    complete: Vector,
}

type Key = [u64; 1 + MATCH_VARIABLES];

impl Binding {
    fn restrict(self, domain: usize) -> Binding {
        let values =
            core::array::from_fn(|variable| if domain >> variable & 1 != 0 { self.values[variable] } else { 0 });
        Binding { domain: self.domain & domain, values }
    }

    fn agrees_with(self, other: Binding) -> bool {
        (0..MATCH_VARIABLES).all(|variable| {
            (self.domain & other.domain) >> variable & 1 == 0 || self.values[variable] == other.values[variable]
        })
    }

    fn key(self, tag: u64) -> Key {
        core::array::from_fn(|word| if word == 0 { tag << 8 | self.domain as u64 } else { self.values[word - 1] })
    }
}

impl PartialMatch {
    fn key(self) -> Key {
        self.binding.key(DOMAINS as u64 + self.state)
    }
}

/// Yields the index of each bit of `set` that is 1.
fn iterate_bits(set: u64) -> impl Iterator<Item = usize> {
    let rests = core::iter::successors(Some(set), |rest| Some(rest & rest.wrapping_sub(1)));
    rests.take_while(|&rest| rest != 0).map(|rest| rest.trailing_zeros() as usize)
}

impl Monitor {
    /// Yields the subsets of `domain` by which symbols look up matches.
    fn list_parts(&self, domain: usize) -> impl Iterator<Item = usize> + use<> {
        iterate_bits(iterate_bits(self.domains).fold(0, |parts, symbol| parts | 1 << (symbol & domain)))
    }

    fn node_bytes(&self) -> u32 {
        (size_of::<PartialMatch>() + 8 * (self.full_domain + 1)) as u32
    }

    /// Extends `old` with the values of `event`, unless an earlier event has excluded those values.
    unsafe fn extend(&mut self, old: PartialMatch, event: Binding, state: u64) {
        let values = core::array::from_fn(|variable| old.binding.values[variable] | event.values[variable]);
        let binding = Binding { domain: old.binding.domain | event.domain, values };
        let mut added_domains = iterate_bits(self.domains)
            .filter(|domain| domain & !binding.domain == 0 && domain & !old.binding.domain != 0);
        if added_domains.all(|domain| {
            self.event_times.find(binding.restrict(domain).key(0)).is_none_or(|time| *time < old.start_time)
        }) {
            self.created.add(PartialMatch { binding, state, start_time: old.start_time });
        }
    }

    /// Visits the matches of `domain` that agree with `event`.
    unsafe fn visit_matches(
        &mut self,
        domain: usize,
        event: Binding,
        mut visit: impl FnMut(&mut Monitor, PartialMatch),
    ) {
        let part = event.restrict(domain);
        let mut next = self.index.find(part.key(domain as u64)).map_or(0, |first| *first as u32);
        while next != 0 {
            visit(self, deref::<MatchNode>(next).partial);
            next = deref::<MatchNode>(next).links[part.domain % DOMAINS][1];
        }
    }

    /// Records `time` for `event`, if some match agrees with `event` and lacks one of its variables.
    unsafe fn record_event_time(&mut self, event: Binding, time: u64) {
        let mut domains_without =
            (0..self.full_domain).filter(|&domain| event.domain & !domain != 0 && self.states[domain % DOMAINS] != 0);
        if domains_without.any(|domain| self.index.find(event.restrict(domain).key(domain as u64)).is_some()) {
            *self.event_times.entry(event.key(0)) = time;
        }
    }

    unsafe fn insert(&mut self, partial: PartialMatch) {
        let (entry, binding) = (self.index.entry(partial.key()), partial.binding);
        if *entry != 0 {
            let start_time = &mut deref::<MatchNode>(*entry as u32).partial.start_time;
            return *start_time = partial.start_time.max(*start_time);
        }
        let node = acquire(self.node_bytes().into());
        (*entry, deref::<MatchNode>(node).partial) = (node.into(), partial);
        self.states[binding.domain % DOMAINS] |= 1 << (partial.state % 64);
        for part in self.list_parts(binding.domain).map(|part| part % DOMAINS) {
            let first = self.index.entry(binding.restrict(part).key(binding.domain as u64));
            let next = core::mem::replace(first, node.into()) as u32;
            deref::<MatchNode>(node).links[part] = [0, next];
            if next != 0 {
                deref::<MatchNode>(next).links[part][0] = node;
            }
        }
    }

    unsafe fn remove_match(&mut self, partial: PartialMatch) {
        let Some(node) = self.index.find(partial.key()).map(|node| *node as u32) else { return };
        self.index.remove(partial.key());
        for part in self.list_parts(partial.binding.domain).map(|part| part % DOMAINS) {
            let ([previous, next], list) = (
                deref::<MatchNode>(node).links[part],
                partial.binding.restrict(part).key(partial.binding.domain as u64),
            );
            match (previous, next) {
                (0, 0) => self.index.remove(list),
                (0, _) => *self.index.entry(list) = next.into(),
                _ => deref::<MatchNode>(previous).links[part][1] = next,
            }
            if next != 0 {
                deref::<MatchNode>(next).links[part][0] = previous;
            }
        }
        release(node, self.node_bytes());
    }

    unsafe fn step(&mut self) {
        self.now += 1;
        for &Transition { binding, state, predecessors } in self.transitions.items::<Transition>() {
            if state & MATCH_FIRST != 0 {
                self.created.add(PartialMatch { binding, state, start_time: self.now });
            }
            for domain in (0..=self.full_domain).map(|domain| domain % DOMAINS) {
                if self.states[domain] & predecessors != 0 {
                    self.visit_matches(domain, binding, |monitor, old| {
                        if predecessors >> (old.state % 64) & 1 != 0 {
                            monitor.extend(old, binding, state);
                        }
                    });
                }
            }
        }
        let symbols = self.symbols.items::<Binding>();
        for &symbol in symbols {
            for domain in
                (0..=self.full_domain).filter(|domain| symbol.domain & !domain == 0).map(|domain| domain % DOMAINS)
            {
                if self.states[domain] != 0 {
                    self.visit_matches(domain, symbol, |monitor, old| monitor.ended.add(old));
                }
            }
            // A match that advanced on one symbol of this event must not be ended later by its other symbols.
            for index in 0..self.created.items::<PartialMatch>().len() {
                let created = self.created.items::<PartialMatch>()[index];
                if symbol.domain & !created.binding.domain != 0 && symbol.agrees_with(created.binding) {
                    self.extend(created, symbol, created.state);
                }
            }
        }
        self.ended.items::<PartialMatch>().iter().for_each(|&ended| self.remove_match(ended));
        for &created in self.created.items::<PartialMatch>() {
            if created.state & MATCH_OPEN != 0 {
                self.insert(created);
            }
            // The body runs once for each binding. Entries with tag 1 in `event_times` deduplicate the bindings.
            if created.state & MATCH_LAST != 0
                && core::mem::replace(self.event_times.entry(created.binding.key(1)), 1) == 0
            {
                self.complete.add(created.binding);
            }
        }
        self.created.items::<PartialMatch>().iter().for_each(|created| self.event_times.remove(created.binding.key(1)));
        symbols.iter().for_each(|&symbol| self.record_event_time(symbol, self.now));
        if self.event_times.len() > 2 * self.swept_count + 64 {
            self.event_times.take().drain(|key: Key, time| {
                self.record_event_time(
                    Binding { domain: key[0] as usize, values: core::array::from_fn(|variable| key[1 + variable]) },
                    time,
                )
            });
            self.swept_count = self.event_times.len();
        }
        [&mut self.symbols, &mut self.transitions, &mut self.created, &mut self.ended]
            .into_iter()
            .for_each(|list| list.length = 0);
    }
}

// Generated advice passes every argument as 64 bits, and expects a 64-bit result.

#[unsafe(no_mangle)]
pub unsafe extern "C" fn match_new(variables: u64, domains: u64) -> u64 {
    let address = allocate(size_of::<Monitor>() as u32);
    (deref::<Monitor>(address).full_domain, deref::<Monitor>(address).domains) = ((1 << variables) - 1, domains);
    address.into()
}

/// Adds a symbol to the next event.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn match_symbol(monitor: u64, domain: u64, a: u64, b: u64, c: u64, d: u64) -> u64 {
    deref::<Monitor>(monitor as u32).symbols.add(Binding { domain: domain as usize, values: [a, b, c, d] });
    0
}

/// Adds a transition to `state` for the last added symbol.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn match_state(monitor: u64, state: u64, predecessors: u64) -> u64 {
    let monitor = deref::<Monitor>(monitor as u32);
    monitor
        .symbols
        .items()
        .last()
        .into_iter()
        .for_each(|&binding| monitor.transitions.add(Transition { binding, state, predecessors }));
    0
}

/// Processes the event. Returns the number of complete matches before it in the low 32 bits, and after it in the high
/// 32 bits. A body may cause nested events, so matches stay in `complete` until `match_release`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn match_step(monitor: u64) -> u64 {
    let monitor = deref::<Monitor>(monitor as u32);
    let before = monitor.complete.items::<Binding>().len() as u64;
    monitor.step();
    before | (monitor.complete.items::<Binding>().len() as u64) << 32
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn match_value(monitor: u64, index: u64, variable: u64) -> u64 {
    let complete = deref::<Monitor>(monitor as u32).complete.items::<Binding>();
    complete[index as usize].values[variable as usize % MATCH_VARIABLES]
}

/// Removes the complete matches from `index` on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn match_release(monitor: u64, index: u64) -> u64 {
    deref::<Monitor>(monitor as u32).complete.length = index as u32 * size_of::<Binding>() as u32;
    0
}
