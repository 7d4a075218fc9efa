//! Generates random aspects that only observe, and so can be woven into any module.
//!
//! Each advice increments `ran`, and writes to its own state, which has a random shape. Some also update the hash
//! `checksum`, which records the order of execution.

use anyhow::Result;
use fastrand::Rng;
use testkit::weaving::create_options;
use weaver::{Around, Aspect, Cflow, Opt, Options};

/// Returns the oracle's options, or a random combination of strategies.
pub fn generate_strategy(rng: &mut Rng) -> Options {
    let (cflow, around, opt) = match rng.u32(..3) {
        0 => (Cflow::Stacks, Around::Closure, Opt::None),
        _ => (pick(rng, Cflow::ALL).1, pick(rng, Around::ALL).1, pick(rng, &[Opt::None, Opt::None, Opt::Full])),
    };
    create_options(cflow, around, opt)
}

/// Returns the source text of one or two aspects.
pub fn generate_aspects(rng: &mut Rng) -> Vec<String> {
    (0..pick(rng, &[1, 1, 1, 2])).map(|_| generate_aspect(rng)).collect()
}

pub fn parse_aspects(texts: &[String]) -> Result<Vec<Aspect>> {
    texts.iter().enumerate().map(|(index, text)| Ok(Aspect::parse(&format!("observer{index}"), text)?)).collect()
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

fn one_in(rng: &mut Rng, denominator: u32) -> bool {
    rng.u32(..denominator) == 0
}

fn generate_aspect(rng: &mut Rng) -> String {
    let mut states = "[params]\ncost = { 'i64.*' = 3, 'call*' = 5, 'local.*' = 0, '*' = 1 }\n".to_owned();
    states += "[state]\nran = 'u64'\nchecksum = 'u64'\ngas = { type = 'i64', init = 1000 }\n";
    let mut entries = String::new();
    let count = rng.usize(1..4);
    let broad_index = rng.usize(..count);
    for number in 0..count {
        let (state, entry) = generate_advice(rng, &format!("s{number}"), number == broad_index);
        states += &state;
        entries += &entry;
    }
    if one_in(rng, 12) {
        entries += &generate_tracematch(rng);
    }
    states + &entries
}

/// A pointcut for one kind of join point, and what advice can use there.
struct JoinPoints {
    text: String,
    /// The join point has an exit, so `around` and the `after` kinds apply, and it can enter a `cflow`.
    has_end: bool,
    has_operands: bool,
    /// Expressions of type `u64` that advice can evaluate at the join point.
    values: Vec<&'static str>,
}

fn generate_function_pattern(rng: &mut Rng) -> String {
    let [a, b] = [(); 2].map(|()| rng.u32(..5));
    match rng.u32(..6) {
        0 => format!("#{a} || #{b}"),
        1 => format!("!#{a}"),
        2 => format!("!#{a} && !#{b}"),
        _ => "*".to_owned(),
    }
}

fn generate_join_points(rng: &mut Rng, is_broad: bool) -> JoinPoints {
    let new = |text: &str, has_end, has_operands, values: &[_]| JoinPoints {
        text: text.to_owned(),
        has_end,
        has_operands,
        values: values.to_vec(),
    };
    match if is_broad { pick(rng, &[5, 5, 8, 12, 12]) } else { rng.u32(..16) } {
        0..3 => new(&format!("execution({})", generate_function_pattern(rng)), true, true, &[]),
        3..5 => new(&format!("call({})", generate_function_pattern(rng)), true, true, &[]),
        5 => new("(call(*) || execution(*))", true, true, &[]),
        6 => new(pick(rng, &["get(*)", "set(*)", "(get(*) || set(*))"]), true, true, &[]),
        7 => {
            let text = pick(rng, &["load()", "store()", "(load() || store())"]);
            new(text, true, true, &["jp.address", "jp.size", "jp.memory"])
        }
        8..10 => new("instr(*)", true, true, &["cost[jp.instr]"]),
        10 => {
            let patterns =
                ["i32.*", "i64.*", "f*", "local.*", "*x*", "ref.*", "table.*", "memory.*", "struct.*", "array.*"];
            new(&format!("instr({})", rng.choose_multiple(patterns, 4).join(" || ")), true, true, &["cost[jp.instr]"])
        }
        11 => new("(branch() || handler())", false, false, &["jp.way"]),
        12..15 => {
            let kinds = ["block()", "loop()", "branch()", "handler()", "execution(*)"];
            new(&format!("({})", rng.choose_multiple(kinds, 3).join(" || ")), false, false, &[])
        }
        _ => new(pick(rng, &["(start() || exit())", "adviceexecution()"]), false, false, &[]),
    }
}

/// Generates the argument of a `cflow`.
fn generate_cflow_entry(rng: &mut Rng, depth: u32) -> String {
    let mut text = format!("{}({})", pick(rng, &["execution", "execution", "call"]), generate_function_pattern(rng));
    if one_in(rng, 3) {
        text += &format!(" && {}", generate_filter(rng, depth));
    }
    text
}

fn generate_filter(rng: &mut Rng, depth: u32) -> String {
    let text = match rng.u32(..if depth == 0 { 6 } else { 12 }) {
        0 => format!("within({})", generate_function_pattern(rng)),
        1 => pick(rng, &["!imported()", "exported()", "!tail()", "tail()", "args(_, ..)"]).to_owned(),
        2 => "if(jp.offset % 3 != 0)".to_owned(),
        3 => "if(checksum % 3 != 1)".to_owned(),
        4 => "if(gas % 2 == 0)".to_owned(),
        5 => "if(jp.depth < 3)".to_owned(),
        6 => format!("({} || {})", generate_filter(rng, depth - 1), generate_filter(rng, depth - 1)),
        _ => format!("{}({})", pick(rng, &["cflow", "cflow", "cflowbelow"]), generate_cflow_entry(rng, depth - 1)),
    };
    if one_in(rng, 4) { format!("!({text})") } else { text }
}

/// Returns the `[state]` entry for `name`, and advice that writes to it. If `is_broad`, the pointcut is likely to match
/// in any module.
fn generate_advice(rng: &mut Rng, name: &str, is_broad: bool) -> (String, String) {
    let JoinPoints { text: mut pointcut, has_end, has_operands, mut values } = generate_join_points(rng, is_broad);
    let is_call = pointcut.starts_with("call");
    let kinds = ["before", "before", "before", "around", "around", "after", "after_returning", "after_throwing"];
    let kind = if has_end { pick(rng, &kinds[..kinds.len() - usize::from(is_broad)]) } else { "before" };
    values.extend(["1", "1", "7", "jp.index", "jp.offset", "jp.depth", "gas as u64", "random()"]);
    let mut bind = |text: &str, value| {
        pointcut += &format!(" && {text}");
        values.extend([value; 5]);
    };
    if has_operands && one_in(rng, if is_broad { 8 } else { 3 }) {
        let (text, value) = pick(
            rng,
            &[("args(.., a: u32)", "a as u64"), ("args(a: u64, ..)", "a"), ("args(a: f64, ..)", "a.to_bits()")],
        );
        bind(text, value);
    }
    if kind == "after_returning" && rng.bool() {
        bind("result(r: u32, ..)", "r as u64");
    }
    if !is_broad && one_in(rng, 6) {
        bind(
            &format!("{}({} && args(c: u32, ..))", pick(rng, &["cflow", "cflowbelow"]), generate_cflow_entry(rng, 0)),
            "c as u64",
        );
    }
    for _ in 0..pick(rng, if is_broad { &[0, 0, 0, 1] } else { &[0, 1, 1, 2] }) {
        pointcut += &format!(" && {}", generate_filter(rng, 2));
    }
    let (shape, lvalue) = generate_shape(rng, name, is_call);
    let value = pick(rng, &values);
    let mut code = match rng.u32(..12) {
        0..4 => format!("{lvalue} += {value}"),
        4 => format!("{lvalue} -= 2; {lvalue} += 5"),
        5 => format!("{lvalue} += 1; gas -= 3"),
        6 => "gas -= 1".to_owned(),
        7 => format!("let v: u64 = {value}; if v % 2 == 1 {{ {lvalue} += 1 }}"),
        8 => format!("{lvalue} = max({lvalue}, {value})"),
        9 => format!("{lvalue} += 1; checksum += {lvalue}"),
        10 if one_in(rng, 8) => format!("let v: u64 = {value}; print(\"{{v}}\")"),
        _ => format!("checksum = checksum * 31 + {value}"),
    };
    if kind == "around" {
        code = match rng.u32(..4) {
            0 => format!("{code}; proceed()"),
            1 => format!("let out = proceed(); {code}; out"),
            2 => format!("gas -= 1; let out = proceed(); {code}; out"),
            _ => format!("if checksum % 2 == 0 {{ proceed() }} else {{ {code}; proceed() }}"),
        };
    }
    (
        format!("{name} = {{ type = 'u64'{shape} }}\n"),
        format!("[[advice]]\n{kind} = '{pointcut}'\ndo = 'ran += 1; {code}'\n"),
    )
}

/// Returns the TOML keys that define the shape of the state `name`, and an lvalue for one of its elements.
fn generate_shape(rng: &mut Rng, name: &str, is_call: bool) -> (String, String) {
    let (keys, index) = match rng.u32(..20) {
        0..4 => ("per = 'function'".to_owned(), ""),
        4..9 => ("per = 'shadow'".to_owned(), ""),
        9 => ("per = 'stack'".to_owned(), ""),
        10 => (format!("per = 'cflow({})'", generate_cflow_entry(rng, 0)), ""),
        11 => ("key = 'u64'".to_owned(), pick(rng, &["[checksum % 5]", "[jp.offset % 3]"])),
        12 => ("key = 'function'".to_owned(), "[jp.function]"),
        13..16 if is_call => ("per = 'function', key = 'function'".to_owned(), "[jp.callee]"),
        _ => (format!("init = {}", rng.u32(..2) * 9), ""),
    };
    (format!(", {keys}"), format!("{name}{index}"))
}

fn generate_tracematch(rng: &mut Rng) -> String {
    let binding = pick(rng, &["", "", ", bind.v = 'jp.index % 2'"]);
    let mut text = format!("[[tracematch]]\n{}", if binding.is_empty() { "" } else { "variables = 'v: u32'\n" });
    for symbol in ["a", "b", "c"] {
        let (kind, pointcut) = match rng.u32(..4) {
            0 => ("before", pick(rng, &["block()", "branch()", "loop()"]).to_owned()),
            _ => (pick(rng, &["before", "after"]), generate_cflow_entry(rng, 1)),
        };
        let binding = if symbol == "c" && rng.bool() { "" } else { binding };
        text += &format!("symbols.{symbol} = {{ {kind} = '{pointcut}'{binding} }}\n");
    }
    let pattern = pick(rng, &["a b", "a a", "a c* b", "(a | b)+ c", "a b? c?", "b (a | c)"]);
    text + &format!("pattern = '{pattern}'\ndo = 'ran += 1; gas -= 5'\n")
}
