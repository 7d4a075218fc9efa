//! Generates a Go program from a seed, and computes what aspects must report for it.
//!
//! No goroutine's control flow depends on another's, so the counts are the same under any schedule.

use fastrand::Rng;
use std::collections::BTreeMap;

const FUNCTION_COUNT: usize = 10;
/// The depth of `run` in a goroutine, where a generated wrapper calls it.
const RUN_DEPTH: u64 = 2;

const PRELUDE: &str = r#"package main

import (
	"runtime"
	"sync"
	"time"
)

var group sync.WaitGroup
var sink int

type Inner struct{ count int }
type Outer struct{ Inner }

//go:noinline
func (inner *Inner) Yield() { inner.count++; runtime.Gosched() }

// The wrapper (*Outer).Yield jumps to the method.
var yielder interface{ Yield() } = &Outer{}

//go:noinline
func run(function func(int), n int) {
	defer func() { recover(); group.Done() }()
	function(n)
}

//go:noinline
func spawn(function func(int), n int) {
	group.Add(1)
	go run(function, n)
}

//go:noinline
func protect(function func(int), n int) {
	defer func() { recover() }()
	function(n)
}

//go:noinline
func growStack() {
	var buffer [4096]int
	buffer[sink&4095] = 1
	sink += buffer[(sink+1)&4095]
}

//go:noinline
func sleep() { time.Sleep(time.Microsecond) }

//go:noinline
func raise() { panic("generated") }

//go:noinline
func dereference(pointer *int) { sink += *pointer }

//go:noinline
func exit() { runtime.Goexit() }
"#;

#[derive(Clone, Copy)]
enum Statement {
    /// A call that suspends the goroutine or moves its stack, and returns.
    Suspend(&'static str),
    /// A call that panics.
    Panic(&'static str),
    Jump,
    Exit,
    Call(usize, u64),
    Protect(usize, u64),
    Spawn(usize, u64),
}

/// How an execution ends.
#[derive(Clone, Copy, PartialEq)]
enum Outcome {
    Returned,
    Panicked,
    Exited,
}

/// Each function first calls itself `n` deep, and the innermost execution runs its statements.
pub struct Program {
    functions: Vec<Vec<Statement>>,
    /// The function and the argument of each goroutine that `main` starts.
    roots: Vec<(usize, u64)>,
}

#[derive(Default)]
pub struct Expected {
    /// By the name of the state, and then by function or by stack.
    pub tables: BTreeMap<&'static str, BTreeMap<String, u64>>,
    pub jump_count: u64,
    /// By function and statement.
    pub statement_counts: BTreeMap<(usize, usize), u64>,
}

#[derive(Clone, Default)]
struct Scopes {
    /// A recursive call reuses the frame of its ancestor, as `jp.stack` does.
    stack: Vec<String>,
    depth: u64,
    is_in_f2: bool,
    is_in_protect: bool,
}

impl Scopes {
    fn enter_function(&self, name: &str) -> Scopes {
        let mut stack: Vec<_> = self.stack.iter().take_while(|frame| *frame != name).cloned().collect();
        stack.push(name.to_owned());
        Scopes { stack, depth: self.depth + 1, is_in_f2: self.is_in_f2 || name == "main.f2", ..*self }
    }
}

impl Expected {
    fn add_to_row(&mut self, state: &'static str, key: &str, amount: u64) {
        if amount > 0 {
            *self.tables.entry(state).or_default().entry(key.to_owned()).or_default() += amount;
        }
    }
}

impl Program {
    pub fn generate(seed: u64) -> Program {
        let mut rng = Rng::with_seed(seed);
        let choose_depth = |rng: &mut Rng| if rng.u8(..8) == 0 { rng.u64(300..1500) } else { rng.u64(..3) };
        let mut functions = Vec::new();
        for index in 0..FUNCTION_COUNT {
            let mut statements = Vec::new();
            for _ in 0..rng.usize(3..7) {
                let callee = (index + 1 < FUNCTION_COUNT).then(|| rng.usize(index + 1..FUNCTION_COUNT));
                statements.push(match (rng.u8(..12), callee) {
                    (0..3, Some(callee)) => Statement::Call(callee, choose_depth(&mut rng)),
                    (3..5, Some(callee)) => Statement::Protect(callee, choose_depth(&mut rng)),
                    (5, Some(callee)) => Statement::Spawn(callee, choose_depth(&mut rng)),
                    (6, _) => Statement::Jump,
                    (7, _) if index < 2 => Statement::Suspend("runtime.GC()"),
                    (8, _) if index < 4 => Statement::Suspend("sleep()"),
                    (9, _) => Statement::Suspend("growStack()"),
                    _ => Statement::Suspend("runtime.Gosched()"),
                });
            }
            let endings = [Statement::Panic("raise()"), Statement::Panic("dereference(nil)"), Statement::Exit];
            statements.extend(endings.get(index.wrapping_sub(seed as usize % 3 + 5)));
            functions.push(statements);
        }
        let roots = (0..2 * FUNCTION_COUNT).map(|index| (index % FUNCTION_COUNT, choose_depth(&mut rng))).collect();
        Program { functions, roots }
    }

    /// Returns the source, and the line of each statement by its function and its index.
    pub fn write_source(&self) -> (String, BTreeMap<(usize, usize), usize>) {
        let (mut source, mut lines) = (PRELUDE.to_owned(), BTreeMap::new());
        for (index, statements) in self.functions.iter().enumerate() {
            source += &format!("\n//go:noinline\nfunc f{index}(n int) {{\n\tif n > 0 {{\n\t\tf{index}(n - 1)\n");
            source += "\t\treturn\n\t}\n";
            for (statement_index, statement) in statements.iter().enumerate() {
                lines.insert((index, statement_index), source.lines().count() + 1);
                let code = match *statement {
                    Statement::Suspend(code) | Statement::Panic(code) => code.to_owned(),
                    Statement::Jump => "yielder.Yield()".to_owned(),
                    Statement::Exit => "exit()".to_owned(),
                    Statement::Call(callee, depth) => format!("f{callee}({depth})"),
                    Statement::Protect(callee, depth) => format!("protect(f{callee}, {depth})"),
                    Statement::Spawn(callee, depth) => format!("spawn(f{callee}, {depth})"),
                };
                source += &format!("\t{code}\n");
            }
            source += "}\n";
        }
        source += "\nfunc main() {\n";
        for (root_index, (function, depth)) in self.roots.iter().enumerate() {
            source += &format!("\tspawn(f{function}, {depth})\n");
            // Later goroutines reuse the `g`s of earlier ones.
            source += if root_index % 5 == 4 { "\tgroup.Wait()\n" } else { "" };
        }
        (source + "}\n", lines)
    }

    pub fn compute_expected(&self) -> Expected {
        let mut expected = Expected::default();
        self.roots.iter().for_each(|&(function, depth)| self.run_goroutine(function, depth, &mut expected));
        expected
    }

    fn run_goroutine(&self, function: usize, depth: u64, expected: &mut Expected) {
        let scopes = Scopes { depth: RUN_DEPTH - 1, ..Scopes::default() }.enter_function("main.run");
        self.run_function(function, depth, scopes, expected);
    }

    fn run_function(&self, function: usize, depth: u64, mut scopes: Scopes, expected: &mut Expected) -> Outcome {
        let name = &format!("main.f{function}");
        for _ in 0..=depth {
            expected.add_to_row("below_f2", name, scopes.is_in_f2.into());
            scopes = scopes.enter_function(name);
            ["executions", "calls"].into_iter().for_each(|state| expected.add_to_row(state, name, 1));
            expected.add_to_row("stacks", &scopes.stack.join(";"), 1);
            expected.add_to_row("depths", name, scopes.depth);
        }
        let outcome = self.run_statements(function, &scopes, expected);
        if outcome == Outcome::Returned {
            let count = depth + 1;
            ["returns", "call_returns"].into_iter().for_each(|state| expected.add_to_row(state, name, count));
            expected.add_to_row("return_depths", name, (scopes.depth - depth..=scopes.depth).sum());
            expected.add_to_row("returns_in_f2", name, count * u64::from(scopes.is_in_f2));
            expected.add_to_row("call_returns_in_protect", name, count * u64::from(scopes.is_in_protect));
        }
        outcome
    }

    fn run_statements(&self, function: usize, scopes: &Scopes, expected: &mut Expected) -> Outcome {
        for (statement_index, &statement) in self.functions[function].iter().enumerate() {
            *expected.statement_counts.entry((function, statement_index)).or_default() += 1;
            match statement {
                Statement::Suspend(_) => {}
                Statement::Jump => expected.jump_count += 1,
                Statement::Panic(_) => return Outcome::Panicked,
                Statement::Exit => return Outcome::Exited,
                Statement::Spawn(callee, depth) => self.run_goroutine(callee, depth, expected),
                Statement::Call(callee, depth) => match self.run_function(callee, depth, scopes.clone(), expected) {
                    Outcome::Returned => {}
                    outcome => return outcome,
                },
                Statement::Protect(callee, depth) => {
                    let inner = Scopes { is_in_protect: true, ..scopes.enter_function("main.protect") };
                    if self.run_function(callee, depth, inner, expected) == Outcome::Exited {
                        return Outcome::Exited;
                    }
                }
            }
        }
        Outcome::Returned
    }
}
