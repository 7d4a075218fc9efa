//! Compares the advice language with Rust: random expressions, both constant-folded and evaluated at run time, and
//! format specifiers.
//!
//! One test computes the expected values in this process, with boundary operands. Another compiles the same source text
//! with `rustc`, so it does not depend on a precedence table.

use runtime::Job;
use std::process::Command;
use testkit::engine::run_captured;
use testkit::paths::find_tool;
use testkit::process::run_checked;
use weaver::Aspect;

/// A value of any of the six numeric types, computed by Rust itself.
#[derive(Clone, Copy, Debug)]
enum Number {
    I32(i32),
    U32(u32),
    I64(i64),
    U64(u64),
    F32(f32),
    F64(f64),
}

const TYPES: [&str; 6] = ["i32", "u32", "i64", "u64", "f32", "f64"];

macro_rules! with_value {
    ($number:expr, $value:ident => $then:expr) => {
        match $number {
            Number::I32($value) => $then,
            Number::U32($value) => $then,
            Number::I64($value) => $then,
            Number::U64($value) => $then,
            Number::F32($value) => $then,
            Number::F64($value) => $then,
        }
    };
}

#[allow(clippy::unnecessary_cast, reason = "each type is cast to each")]
fn cast(number: Number, ty: usize) -> Number {
    use Number::*;
    with_value!(number, n => [I32(n as i32), U32(n as u32), I64(n as i64), U64(n as u64), F32(n as f32), F64(n as f64)][ty])
}

/// Returns `None` for an integer division by zero, or if the type does not have `operator`.
fn apply_operator(operator: &str, a: Number, b: Number) -> Option<Number> {
    macro_rules! integer {
        ($a:ident, $b:ident) => {
            match operator {
                "+" => $a.wrapping_add($b),
                "-" => $a.wrapping_sub($b),
                "*" => $a.wrapping_mul($b),
                "/" => ($b != 0).then(|| $a.wrapping_div($b))?,
                "%" => ($b != 0).then(|| $a.wrapping_rem($b))?,
                "&" => $a & $b,
                "|" => $a | $b,
                "^" => $a ^ $b,
                "<<" => $a.wrapping_shl($b as u32),
                ">>" => $a.wrapping_shr($b as u32),
                "min" => $a.min($b),
                _ => $a.max($b),
            }
        };
    }
    macro_rules! float {
        ($a:ident, $b:ident) => {
            match operator {
                "+" => $a + $b,
                "-" => $a - $b,
                "*" => $a * $b,
                "/" => $a / $b,
                "%" => $a % $b,
                // Rust does not specify the order of 0.0 and -0.0.
                "min" if $a != $b => $a.min($b),
                "max" if $a != $b => $a.max($b),
                _ => return None,
            }
        };
    }
    use Number::*;
    Some(match (a, b) {
        (I32(a), I32(b)) => I32(integer!(a, b)),
        (U32(a), U32(b)) => U32(integer!(a, b)),
        (I64(a), I64(b)) => I64(integer!(a, b)),
        (U64(a), U64(b)) => U64(integer!(a, b)),
        (F32(a), F32(b)) => F32(float!(a, b)),
        (F64(a), F64(b)) => F64(float!(a, b)),
        _ => unreachable!("both are of one type"),
    })
}

/// Rust's binary operators, lowest precedence first.
const LEVELS: [&[&str]; 6] = [&["|"], &["^"], &["&"], &["<<", ">>"], &["+", "-"], &["*", "/", "%"]];
const CAST: usize = 6;
const PRIMARY: usize = 7;

/// Returns the text of an expression with minimal parentheses, its precedence level, and its value. `opaque_T(x)`
/// returns `x`, and prevents constant folding.
fn generate_expression(random: &mut fastrand::Rng, ty: usize, depth: u32) -> (String, usize, Number) {
    let parenthesize = |(text, level, _): &(String, usize, Number), min_level| {
        if *level >= min_level { text.clone() } else { format!("({text})") }
    };
    match if depth == 0 { 0 } else { random.u32(..8) } {
        0 => {
            let boundary_values =
                [0.0, 1.0, -1.0, 2.0, 31.0, 64.0, 0.1, -2.5, 2147483648.0, -2147483648.0, 4294967295.0, 1e19, -1e19];
            let value = cast(
                if random.bool() {
                    Number::F64(boundary_values[random.usize(..boundary_values.len())])
                } else {
                    Number::I64(random.i64(..) >> random.u32(..64))
                },
                ty,
            );
            let text = with_value!(value, n => format!("{n:?}{}", TYPES[ty]));
            (if random.bool() { format!("opaque_{}({text})", TYPES[ty]) } else { text }, PRIMARY, value)
        }
        1 => {
            let from = random.usize(..6);
            let operand = generate_expression(random, from, depth - 1);
            (format!("{} as {}", parenthesize(&operand, CAST), TYPES[ty]), CAST, cast(operand.2, ty))
        }
        2 => {
            let operand_type = random.usize(..6);
            let [a, b, then, otherwise] =
                [operand_type, operand_type, ty, ty].map(|ty| generate_expression(random, ty, depth - 1));
            let order = with_value!(a.2, a => with_value!(b.2, b => (a as f64).partial_cmp(&(b as f64)).map(|order| order.then((a as i128).cmp(&(b as i128))))));
            let (operator, holds) = [
                ("<", order.is_some_and(|order| order.is_lt())),
                (">=", order.is_some_and(|order| order.is_ge())),
                ("!=", order.is_none_or(|order| order.is_ne())),
            ][random.usize(..3)];
            (
                format!("(if ({}) {operator} {} {{ {} }} else {{ {} }})", a.0, b.0, then.0, otherwise.0),
                PRIMARY,
                if holds { then.2 } else { otherwise.2 },
            )
        }
        _ => {
            let (a, b, level) = (
                generate_expression(random, ty, depth - 1),
                generate_expression(random, ty, depth - 1),
                random.usize(..=LEVELS.len()),
            );
            let operator = random.choice(*LEVELS.get(level).unwrap_or(&&["min", "max"][..])).unwrap();
            match apply_operator(operator, a.2, b.2) {
                Some(value) if level == LEVELS.len() => (format!("{operator}({}, {})", a.0, b.0), PRIMARY, value),
                Some(value) => {
                    (format!("{} {operator} {}", parenthesize(&a, level), parenthesize(&b, level + 1)), level, value)
                }
                None => a,
            }
        }
    }
}

/// Runs statements as advice, and returns the lines that they print.
fn run_as_advice(statements: &[String]) -> Vec<String> {
    let opaque = |ty| format!("state.stored_{ty} = '{ty}'\n");
    let function =
        |ty| format!("[[function]]\nsignature = 'opaque_{ty}(x: {ty}) -> {ty}'\ndo = 'stored_{ty} = x; stored_{ty}'\n");
    let text = TYPES.map(opaque).concat()
        + &TYPES.map(function).concat()
        + &format!("[[advice]]\nbefore = 'execution(*)'\ndo = '''\n{}'''", statements.join("\n"));
    let aspect = Aspect::parse("language", &text).unwrap_or_else(|error| panic!("{error}"));
    let woven = weaver::weave(br#"(module (func (export "_start")))"#, &[aspect], &Default::default()).unwrap().wasm;
    let mut validator = wasmparser::Validator::new_with_features(wasmparser::WasmFeatures::WASM1);
    validator.validate_all(&woven).expect("advice needs no feature that the module lacks");
    run_captured(&woven, Job::default()).unwrap().0.lines().map(String::from).collect()
}

#[test]
fn arithmetic_casts_and_precedence_match_rust() {
    let random = &mut fastrand::Rng::with_seed(1);
    let cases: Vec<_> = (0..1500).map(|index| generate_expression(random, index % 6, 3)).collect();
    let actual = run_as_advice(&cases.iter().map(|case| format!("print(\"{{}}\", {})", case.0)).collect::<Vec<_>>());
    assert_eq!(actual.len(), cases.len());
    for ((text, _, value), actual) in cases.iter().zip(actual) {
        assert_eq!(actual, with_value!(value, n => n.to_string()), "{text}");
    }
}

/// Generates an operand of type `ty`, with no parentheses around its prefix operator or cast. `@T@` marks where a call
/// of `opaque_T` may be inserted.
fn generate_operand(random: &mut fastrand::Rng, ty: &str, depth: u32) -> String {
    let any = TYPES[random.usize(..6)];
    let from = match random.u32(..8) {
        0 if ty.starts_with(['i', 'u']) => "bool",
        1 | 2 if ty != "bool" => any,
        _ => ty,
    };
    let prefixes: &[_] = match &from[..1] {
        "i" => &["", "", "-", "!", "-!", "!-"],
        "f" => &["", "", "-", "- -"],
        _ => &["", "", "!"],
    };
    let value = match from {
        _ if depth > 0 && random.u32(..5) == 0 => format!("({})", generate_chain(random, from, depth - 1)),
        "bool" => format!("(@u32@({}u32) == 1)", random.u32(..2)),
        "f32" | "f64" => format!("@{from}@({:?}{from})", f64::from(random.u32(1..400)) / 8.0),
        _ => format!("@{from}@({}{from})", 1 + (random.u32(..1 << 30) >> random.choice([0, 20, 26, 28]).unwrap())),
    };
    let cast = if from == ty { String::new() } else { format!(" as {ty}") };
    format!("{}{value}{cast}", random.choice(prefixes).unwrap())
}

/// Joins operands with random binary operators, regardless of precedence.
fn generate_chain(random: &mut fastrand::Rng, ty: &str, depth: u32) -> String {
    let operators = match &ty[..1] {
        "b" => "& | ^",
        "f" => "+ - * / %",
        _ => "+ - * / % & | ^ << >>",
    };
    let mut text = generate_operand(random, ty, depth);
    for _ in 0..random.usize(1..4) {
        let operator = random.choice(operators.split(' ').collect::<Vec<_>>()).unwrap();
        let right = match ty.starts_with(['i', 'u']) && random.u32(..6) == 0 {
            true => random.u32(1..40).to_string(),
            false => generate_operand(random, ty, depth),
        };
        text = join_operands(&text, operator, &right);
    }
    text
}

/// Rust parses `<` after a type as the start of generic arguments, so such an operator is reversed.
fn join_operands(left: &str, operator: &str, right: &str) -> String {
    let is_ambiguous = operator.starts_with('<') && TYPES.iter().any(|ty| left.ends_with(ty));
    format!("{left} {} {right}", if is_ambiguous { operator.replace('<', ">") } else { operator.to_owned() })
}

fn generate_condition(random: &mut fastrand::Rng) -> String {
    let ty = random.choice(["bool", "i32", "u64", "f32"]).unwrap();
    let operator = random.choice(["==", "!=", "<", "<=", ">", ">="]).unwrap();
    let text = join_operands(&generate_chain(random, ty, 0), operator, &generate_chain(random, ty, 0));
    let more = random.choice(["", "&&", "||"]).unwrap();
    if more.is_empty() { text } else { format!("{text} {more} {}", generate_condition(random)) }
}

/// Returns what Rust prints for each expression with wrapping arithmetic, or `None` if it panics.
fn evaluate_with_rustc(expressions: &[String]) -> Vec<Option<String>> {
    let mut source = "#![allow(warnings, arithmetic_overflow, unconditional_panic)]
        fn show(evaluate: fn() -> String) { println!(\"{}\", std::panic::catch_unwind(evaluate).unwrap_or_default()) }
        fn main() {\n"
        .to_owned();
    source.extend(expressions.iter().map(|text| format!("show(|| ({text}).to_string());\n")));
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("main.rs"), source + "}").unwrap();
    let mut rustc = Command::new(find_tool("RUSTC", "rustc"));
    run_checked(rustc.args(["-C", "overflow-checks=off", "main.rs"]).current_dir(&directory));
    let output = String::from_utf8(Command::new(directory.path().join("main")).output().unwrap().stdout).unwrap();
    output.lines().map(|line| (!line.is_empty()).then(|| line.to_owned())).collect()
}

#[test]
fn expressions_match_rustc_on_the_same_source() {
    let random = &mut fastrand::Rng::with_seed(2);
    let case = |index: usize| {
        if index.is_multiple_of(4) {
            generate_condition(random)
        } else {
            generate_chain(random, TYPES[index / 4 % 6], 1)
        }
    };
    let cases: Vec<_> = (0..600).map(case).collect();
    let folded = |text: &str| TYPES.iter().fold(text.to_owned(), |text, ty| text.replace(&format!("@{ty}@"), ""));
    let computed = |text: &str| text.replace("@(", "(").replace('@', "opaque_");
    let expected = evaluate_with_rustc(&cases.iter().map(|text| folded(text)).collect::<Vec<_>>());
    let cases: Vec<_> = cases.iter().zip(expected).filter_map(|(text, value)| Some((text, value?))).collect();
    assert!(cases.len() > 500, "too many cases divide by zero");
    for form in [&folded as &dyn Fn(&str) -> String, &computed] {
        let actual =
            run_as_advice(&cases.iter().map(|case| format!("print(\"{{}}\", {})", form(case.0))).collect::<Vec<_>>());
        assert_eq!(actual.len(), cases.len());
        for ((text, expected), actual) in cases.iter().zip(actual) {
            assert_eq!(actual, *expected, "{}", form(text));
        }
    }
}

#[test]
fn format_specifiers_match_rust() {
    macro_rules! cases {
        ($($format:literal: $($value:expr),*;)*) => {
            [$($((format!("print({:?}, {})", $format, stringify!($value)), format!($format, $value)),)*)*]
        };
    }
    let cases = cases! {
        "{}": 0, -7, u64::MAX, i64::MIN, 0.1f32, 1e21, -0.0, f64::NAN, f32::NEG_INFINITY, true, "größe";
        "{:x} {{}}": 255, -1, -1i64;
        "{:#010x}": 255, -2;
        "{:#b}": 5;
        "{:#o}|": 8;
        "{:#X}": 0xabcd;
        "{:+}": 5, -5, 1.5, f64::NAN;
        "{:05}": -42, 1.5, 123456;
        "{:>6}|": 42, "ab", false, 2.5;
        "{:6}|": 42, "é", true;
        "{:→^7}|": 42, "abc";
        "{:<+6}|": 3;
        "{:.2}": 2.0f64 / 3.0, 1e10f32, "abc";
        "{:08.3}": -2.5, f64::INFINITY;
        "{:e}": 1234.5, 0.00012f32;
        "{:.1E}": 1234.5;
        "{:?}": 1.0, 1e21, 7, "a\"b\n\u{1b}";
    };
    let actual = run_as_advice(&cases.iter().map(|case| case.0.clone()).collect::<Vec<_>>());
    assert_eq!(actual, cases.map(|case| case.1));
}
