//! Random programs with recursion, indirect calls, exceptions, tail calls and a host that calls back.
//!
//! Every function takes and returns an `i32`. Branches depend on a pseudo-random generator in a global, and a program
//! stops calling after `STEP_LIMIT` executions, so it terminates and `model` can interpret it exactly.

use fastrand::Rng;

pub const FUNCTION_COUNT: u32 = 7;
pub const STEP_LIMIT: i32 = 60;

#[derive(Clone, Copy, PartialEq)]
pub enum CallKind {
    Direct,
    /// Through a table that never changes.
    FixedTable,
    ExportedTable,
    Reference,
}

pub enum Statement {
    Call {
        callee: u32,
        kind: CallKind,
        argument: u32,
        is_tail: bool,
    },
    Throw,
    Try(Vec<Statement>),
    If(Vec<Statement>, Vec<Statement>),
    Repeat(Vec<Statement>),
    Switch(Vec<Vec<Statement>>),
    /// Returns conditionally: by `return` if the flag is set, or else by a branch to the function's label.
    Return(bool),
    /// Runs the first list of statements, then conditionally branches over the second.
    Skip(Vec<Statement>, Vec<Statement>),
    Access,
    /// The host calls function 1. If the flag is set, the host catches a trap in that call.
    Host(bool),
    /// This and the next two statements terminate the program with probability 1/8.
    Trap(u32),
    Exit,
    HostError,
}

pub struct Program {
    pub functions: Vec<Vec<Statement>>,
    pub has_host: bool,
    pub seed: u32,
}

/// The optional kinds of statement that a program may have.
#[derive(Clone, Copy)]
struct Features {
    throws: bool,
    has_tail_calls: bool,
    has_host: bool,
    catches_trap: bool,
    terminates: bool,
    recurses: bool,
    has_indirect_calls: bool,
    has_only_explicit_traps: bool,
}

struct Generator<'g> {
    rng: &'g mut Rng,
    features: Features,
    function: u32,
}

impl Generator<'_> {
    fn generate_block(&mut self, depth: u32) -> Vec<Statement> {
        (0..self.rng.usize(1..4)).map(|_| self.generate_statement(depth)).collect()
    }

    fn generate_statement(&mut self, depth: u32) -> Statement {
        let Features {
            throws,
            has_tail_calls,
            has_host,
            catches_trap,
            terminates,
            recurses,
            has_only_explicit_traps,
            ..
        } = self.features;
        match self.rng.u32(if depth == 0 { 6 } else { 0 }..22) {
            0 if throws => Statement::Try(self.generate_block(depth - 1)),
            0..=2 => Statement::If(
                self.generate_block(depth - 1),
                if self.rng.bool() { self.generate_block(depth - 1) } else { Vec::new() },
            ),
            3 => Statement::Repeat(self.generate_block(depth - 1)),
            4 => Statement::Switch((0..3).map(|_| self.generate_block(depth - 1)).collect()),
            5 => Statement::Skip(self.generate_block(depth - 1), self.generate_block(depth - 1)),
            6 if throws => Statement::If(vec![Statement::Throw], Vec::new()),
            7 => Statement::Return(self.rng.bool()),
            8 if has_host => Statement::Host(has_only_explicit_traps || catches_trap && self.rng.bool()),
            9 if has_only_explicit_traps => Statement::Trap(0),
            9 if terminates => [Statement::Trap(self.rng.u32(..3)), Statement::Exit, Statement::HostError]
                .into_iter()
                .nth(if has_host { self.rng.usize(..3) } else { 0 })
                .unwrap(),
            10 | 11 => Statement::Access,
            _ if !recurses && self.function + 1 == FUNCTION_COUNT => Statement::Access,
            _ => Statement::Call {
                callee: self.rng.u32(if recurses { 0 } else { self.function + 1 }..FUNCTION_COUNT),
                kind: self
                    .rng
                    .choice([
                        CallKind::Direct,
                        CallKind::Direct,
                        CallKind::Direct,
                        CallKind::FixedTable,
                        CallKind::ExportedTable,
                        CallKind::Reference,
                    ])
                    .filter(|_| recurses && self.features.has_indirect_calls)
                    .unwrap_or(CallKind::Direct),
                argument: self.rng.u32(..3),
                is_tail: has_tail_calls && self.rng.u32(..4) == 0,
            },
        }
    }
}

impl Program {
    fn generate_with(rng: &mut Rng, features: Features) -> Program {
        let functions =
            (0..FUNCTION_COUNT).map(|function| Generator { rng, features, function }.generate_block(2)).collect();
        Program { functions, has_host: features.has_host, seed: rng.u32(..) }
    }

    fn generate_features(rng: &mut Rng) -> Features {
        let [throws, has_tail_calls, has_host, catches_trap, terminates, recurses] = [(); 6].map(|()| rng.u32(..3) > 0);
        Features {
            throws,
            has_tail_calls,
            has_host,
            catches_trap,
            terminates,
            recurses,
            has_indirect_calls: true,
            has_only_explicit_traps: false,
        }
    }

    pub fn generate(rng: &mut Rng) -> Program {
        let features = Program::generate_features(rng);
        Program::generate_with(rng, features)
    }

    /// Generates a program in which most functions have only direct calls.
    pub fn generate_with_direct_calls(rng: &mut Rng) -> Program {
        let [has_indirect_calls, has_tail_calls] = [(); 2].map(|()| rng.u32(..4) == 0);
        let features = Features { has_indirect_calls, has_tail_calls, ..Program::generate_features(rng) };
        Program::generate_with(rng, features)
    }

    /// Generates a program whose only trap is `unreachable`, which the nearest host frame catches.
    pub fn generate_with_explicit_traps(rng: &mut Rng) -> Program {
        let features = Features { terminates: true, has_only_explicit_traps: true, ..Program::generate_features(rng) };
        Program::generate_with(rng, features)
    }

    /// Generates a program that has no imports and always returns.
    pub fn generate_without_imports(rng: &mut Rng) -> Program {
        let features = Features {
            throws: false,
            has_tail_calls: true,
            has_host: false,
            catches_trap: false,
            terminates: false,
            recurses: true,
            has_indirect_calls: true,
            has_only_explicit_traps: false,
        };
        Program::generate_with(rng, features)
    }

    pub fn to_source(&self) -> String {
        let imports = r#"(import "host" "call_back" (func $call_back (result i32))) (import "host" "try_call_back" (func $try_call_back (result i32)))
            (import "host" "fail" (func $fail)) (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))"#;
        let function = |(index, body): (usize, &Vec<Statement>)| {
            format!(
                "(func $f{index} (type $t) (local $a i32)
                   (global.set $checksum (i32.add (i32.mul (global.get $checksum) (i32.const 31)) (i32.add (local.get 0) (i32.const {index}))))
                   (global.set $steps (i32.sub (global.get $steps) (i32.const 1)))
                   (if (i32.lt_s (global.get $steps) (i32.const 0)) (then (return (i32.const 0))))
                   (local.set 0 (i32.const 9))\n{} (i32.const {index}))\n",
                emit_block(body, 0)
            )
        };
        let functions: String = self.functions.iter().enumerate().map(function).collect();
        // The tables of half of the programs have only the functions that are called indirectly.
        let create_element = |index| {
            let is_called = self.functions.iter().any(|body| calls_indirectly(body, index));
            if is_called || self.seed.is_multiple_of(2) {
                format!(" (ref.func $f{index})")
            } else {
                " (ref.null func)".to_owned()
            }
        };
        let elements: String = (0..FUNCTION_COUNT).map(create_element).collect();
        format!(
            r#"(module {} (type $t (func (param i32) (result i32))) (tag $e) (memory 1)
               (table $fixed funcref (elem{elements})) (table $open {} funcref (elem{elements}))
               (global $checksum (export "checksum") (mut i32) (i32.const 0))
               (global $steps (mut i32) (i32.const 0)) (global $seed (mut i32) (i32.const {}))
               (func (export "run") (result i32) (global.set $steps (i32.const {STEP_LIMIT})) (call $f0 (i32.const 0)))
               (func {} (result i32) (call $f1 (i32.const 0)))
               {functions})"#,
            if self.has_host { imports } else { "" },
            if functions.contains("$open") { r#"(export "table")"# } else { "" },
            self.seed as i32,
            if self.has_host { r#"(export "callback")"# } else { "" },
        )
    }
}

fn calls_indirectly(statements: &[Statement], function: u32) -> bool {
    statements.iter().any(|statement| match statement {
        Statement::Call { callee, kind, .. } => *callee == function && *kind != CallKind::Direct,
        Statement::Try(body) | Statement::Repeat(body) => calls_indirectly(body, function),
        Statement::If(first, second) | Statement::Skip(first, second) => {
            calls_indirectly(first, function) || calls_indirectly(second, function)
        }
        Statement::Switch(arms) => arms.iter().any(|arm| calls_indirectly(arm, function)),
        _ => false,
    })
}

/// Returns code that yields a pseudo-random number below `bound`.
fn emit_random(bound: u32) -> String {
    format!(
        "(i32.rem_u (block (result i32) (global.set $seed (i32.add (i32.mul (global.get $seed) (i32.const 1103515245)) (i32.const 12345)))
           (i32.shr_u (global.get $seed) (i32.const 16))) (i32.const {bound}))"
    )
}

/// `depth` is the relative depth of the function's label.
fn emit_block(statements: &[Statement], depth: u32) -> String {
    statements.iter().map(|statement| emit_statement(statement, depth) + "\n").collect()
}

fn emit_statement(statement: &Statement, depth: u32) -> String {
    let one_in_eight = |instruction: &str| format!("(if (i32.eqz {}) (then {instruction}))", emit_random(8));
    match statement {
        Statement::Call { callee, kind, argument, is_tail } => {
            let (prefix, argument) = (if *is_tail { "return_" } else { "" }, format!("(i32.const {argument})"));
            let call = match kind {
                CallKind::Direct => format!("({prefix}call $f{callee} {argument})"),
                CallKind::FixedTable => {
                    format!("({prefix}call_indirect $fixed (type $t) {argument} (i32.const {callee}))")
                }
                CallKind::ExportedTable => {
                    format!("({prefix}call_indirect $open (type $t) {argument} (i32.const {callee}))")
                }
                CallKind::Reference => format!("({prefix}call_ref $t {argument} (ref.func $f{callee}))"),
            };
            format!("(global.set $checksum (i32.add {call} (global.get $checksum)))")
        }
        Statement::Throw => "(throw $e)".to_owned(),
        Statement::Try(body) => format!("(block (try_table (catch $e 0) {}))", emit_block(body, depth + 2)),
        Statement::If(then, otherwise) if otherwise.is_empty() => {
            format!("(if {} (then {}))", emit_random(2), emit_block(then, depth + 1))
        }
        Statement::If(then, otherwise) => {
            format!(
                "(if {} (then {}) (else {}))",
                emit_random(2),
                emit_block(then, depth + 1),
                emit_block(otherwise, depth + 1)
            )
        }
        Statement::Repeat(body) => format!("(loop {} (br_if 0 {}))", emit_block(body, depth + 1), emit_random(2)),
        Statement::Switch(arms) => format!(
            "(block (block (block (block (br_table 0 1 2 3 0 3 {})) {} (br 2)) {}) {})",
            emit_random(7),
            emit_block(&arms[0], depth + 3),
            emit_block(&arms[1], depth + 2),
            emit_block(&arms[2], depth + 1)
        ),
        Statement::Return(true) => format!("(if {} (then (return (i32.const 7))))", emit_random(2)),
        Statement::Return(false) => format!("(drop (br_if {depth} (i32.const 8) {}))", emit_random(2)),
        Statement::Skip(first, rest) => {
            format!(
                "(block {} (br_if 0 {}) {})",
                emit_block(first, depth + 1),
                emit_random(2),
                emit_block(rest, depth + 1)
            )
        }
        Statement::Access => {
            "(i32.store (i32.const 8) (i32.add (i32.load (i32.const 8)) (global.get $checksum)))".to_owned()
        }
        Statement::Host(catches_trap) => format!("(drop (call ${}call_back))", if *catches_trap { "try_" } else { "" }),
        Statement::Trap(0) => one_in_eight("(unreachable)"),
        Statement::Trap(1) => format!("(local.set $a (i32.div_u (i32.const 1) {}))", emit_random(8)),
        Statement::Trap(_) => {
            format!("(local.set $a (i32.add (i32.load (i32.sub {} (i32.const 1))) (local.get $a)))", emit_random(8))
        }
        Statement::Exit => one_in_eight("(call $exit (i32.const 3))"),
        Statement::HostError => one_in_eight("(call $fail)"),
    }
}
