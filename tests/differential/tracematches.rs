//! Compares random tracematches on random traces with a reference matcher that follows abc's definition: for each
//! binding, filter the logged trace to its events, and try the pattern on every suffix.

use fastrand::Rng;
use runtime::Job;
use std::collections::BTreeSet;
use testkit::engine::run_captured;
use weaver::Aspect;

const VARIABLES: [&str; 3] = ["x", "y", "z"];
const VALUE_COUNT: u32 = 3;

enum Pattern {
    Symbol(usize),
    Sequence(Box<Pattern>, Box<Pattern>),
    Alternation(Box<Pattern>, Box<Pattern>),
    Repeat(Box<Pattern>, char),
}

/// Matches calls to one function whose first argument is not `excluded_value`, and binds some variables to arguments.
struct Symbol {
    function: u32,
    excluded_value: u32,
    /// For each argument, its variable.
    slots: [Option<usize>; 3],
}

impl Pattern {
    fn generate(rng: &mut Rng, symbols: usize, depth: u32) -> Pattern {
        let part = |rng: &mut Rng| Box::new(Pattern::generate(rng, symbols, depth - 1));
        match if depth == 0 { 0 } else { rng.u32(..7) } {
            0 => Pattern::Symbol(rng.usize(..symbols)),
            1..=3 => Pattern::Sequence(part(rng), part(rng)),
            4 => Pattern::Alternation(part(rng), part(rng)),
            _ => Pattern::Repeat(part(rng), rng.choice(['*', '+', '?']).unwrap()),
        }
    }

    fn to_source(&self) -> String {
        match self {
            Pattern::Symbol(symbol) => format!("s{symbol}"),
            Pattern::Sequence(a, b) => format!("({} {})", a.to_source(), b.to_source()),
            Pattern::Alternation(a, b) => format!("({} | {})", a.to_source(), b.to_source()),
            Pattern::Repeat(a, operator) => format!("{}{operator}", a.to_source()),
        }
    }

    /// Returns the indices in `trace` at which a match that starts at one of `starts` can end. An event is a set of
    /// symbols.
    fn find_ends(&self, trace: &[Vec<usize>], starts: BTreeSet<usize>) -> BTreeSet<usize> {
        match self {
            Pattern::Symbol(symbol) => starts
                .into_iter()
                .filter(|&index| trace.get(index).is_some_and(|event| event.contains(symbol)))
                .map(|index| index + 1)
                .collect(),
            Pattern::Sequence(a, b) => b.find_ends(trace, a.find_ends(trace, starts)),
            Pattern::Alternation(a, b) => &a.find_ends(trace, starts.clone()) | &b.find_ends(trace, starts),
            Pattern::Repeat(a, operator) => {
                let mut ends = a.find_ends(trace, starts.clone());
                while let more = &ends | &a.find_ends(trace, ends.clone())
                    && more != ends
                    && *operator != '?'
                {
                    ends = more;
                }
                if *operator == '+' { ends } else { &ends | &starts }
            }
        }
    }

    /// Returns whether the pattern can match using only symbols for which `binds` is false.
    fn can_avoid(&self, symbols: usize, binds: impl Fn(usize) -> bool) -> bool {
        let others = vec![(0..symbols).filter(|&symbol| !binds(symbol)).collect(); 16];
        !self.find_ends(&others, [0].into()).is_empty()
    }
}

impl Symbol {
    fn generate(rng: &mut Rng, variables: usize, binds_all: bool) -> Symbol {
        let mut slots = [0, 1, 2]
            .map(|variable| Some(variable).filter(|_| variable < variables && (binds_all || rng.u32(..3) > 0)));
        rng.shuffle(&mut slots);
        Symbol { function: rng.u32(..3), excluded_value: rng.u32(..3 * VALUE_COUNT), slots }
    }

    fn to_source(&self) -> String {
        let args = self.slots.map(|slot| slot.map_or("_", |variable| VARIABLES[variable])).join(", ");
        format!("call(f{}) && args({args}) && args(first, ..) && if(first != {})", self.function, self.excluded_value)
    }

    fn matches(&self, event: &[u32], binding: &[u32]) -> bool {
        let agrees = |(slot, value): (&Option<usize>, &u32)| slot.is_none_or(|variable| binding[variable] == *value);
        event[0] == self.function && event[1] != self.excluded_value && self.slots.iter().zip(&event[1..]).all(agrees)
    }
}

/// Returns the number of matches.
fn check_seed(seed: u64) -> usize {
    let rng = &mut Rng::with_seed(seed);
    let (variables, binds_all) = ([0, 1, 1, 2, 2, 2, 3][rng.usize(..7)], rng.u32(..3) == 0);
    let symbols: Vec<_> = (0..rng.usize(1..5)).map(|_| Symbol::generate(rng, variables, binds_all)).collect();
    let pattern = Pattern::generate(rng, symbols.len(), 3);
    let declared = symbols
        .iter()
        .enumerate()
        .map(|(index, symbol)| format!("symbols.s{index}.before = '{}'\n", symbol.to_source()));
    let aspect = format!(
        "[[advice]]\nbefore = 'call(f*) && args(a, b, c)'\ndo = 'print(\"event {{jp.callee}} {{a}} {{b}} {{c}}\")'\n\
         [[tracematch]]\nvariables = '{}'\n{}pattern = '{}'\ndo = 'print(\"match{}\"); return'",
        VARIABLES[..variables].iter().map(|name| format!("{name}: u32")).collect::<Vec<_>>().join(", "),
        declared.collect::<String>(),
        pattern.to_source(),
        VARIABLES[..variables].iter().map(|name| format!(" {{{name}}}")).collect::<String>(),
    );
    let is_unbound = (0..variables)
        .any(|variable| pattern.can_avoid(symbols.len(), |symbol| symbols[symbol].slots.contains(&Some(variable))));
    let parsed = Aspect::parse("t.toml", &aspect);
    assert_eq!(parsed.is_err(), is_unbound || pattern.can_avoid(symbols.len(), |_| true), "seed {seed}:\n{aspect}");
    let Ok(parsed) = parsed else { return 0 };

    let call = |_| {
        let [a, b, c] = [(); 3].map(|()| rng.u32(..VALUE_COUNT));
        format!("(call $f{} (i32.const {a}) (i32.const {b}) (i32.const {c}))", rng.u32(..3))
    };
    let functions = [0, 1, 2].map(|index| format!("(func $f{index} (param i32 i32 i32))")).concat();
    let module = format!("(module {functions} (func (export \"run\") {}))", (0..40).map(call).collect::<String>());
    let woven = weaver::weave(module.as_bytes(), &[parsed], &Default::default()).unwrap().wasm;
    let (log, _) = run_captured(&woven, Job::invoke("run", &[])).unwrap();

    let (mut trace, mut actual) = (Vec::new(), Vec::new());
    for line in log.lines() {
        let numbers =
            line.split(' ').skip(1).map(|word| word.trim_start_matches('f').parse().unwrap()).collect::<Vec<u32>>();
        if line.starts_with("event") { trace.push(numbers) } else { actual.push((trace.len(), numbers)) }
    }
    assert_eq!(trace.len(), 40, "seed {seed}:\n{aspect}");
    let mut expected = Vec::new();
    for number in 0..VALUE_COUNT.pow(variables as u32) {
        let (binding, mut filtered_trace) = (
            (0..variables as u32).map(|variable| number / VALUE_COUNT.pow(variable) % VALUE_COUNT).collect::<Vec<_>>(),
            Vec::new(),
        );
        for (time, event) in (1..).zip(&trace) {
            let matching: Vec<_> =
                (0..symbols.len()).filter(|&symbol| symbols[symbol].matches(event, &binding)).collect();
            if !matching.is_empty() {
                filtered_trace.push(matching);
                let ends = pattern.find_ends(&filtered_trace, (0..filtered_trace.len()).collect());
                expected.extend(ends.contains(&filtered_trace.len()).then(|| (time, binding.clone())));
            }
        }
    }
    [&mut expected, &mut actual].into_iter().for_each(|matches| matches.sort());
    assert_eq!(actual, expected, "seed {seed}:\n{aspect}");
    actual.len()
}

#[test]
fn tracematches_agree_with_a_direct_matcher() {
    let matches: usize = super::get_seeds(0..300).map(check_seed).sum();
    assert!(matches > 100, "only {matches} matches");
}
