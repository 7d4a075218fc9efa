//! Go modules: names and lines from `pclntab`, and functions that are unwound and resumed.

mod generator;
mod tables;

use crate::session::Session;
use generator::{Expected, Program};
use serde_json::Value;
use std::collections::BTreeMap;
use testkit::process::run_checked;

/// Runs `woven.wasm` with Go's own glue, and saves its state.
const NODE_HOST: &str = r#"
import { readFileSync, writeFileSync } from "node:fs";
import { saveState } from "./weave.mjs";
await import(process.argv[2]);
const go = new Go();
const { instance } = await WebAssembly.instantiate(readFileSync("woven.wasm"), go.importObject);
globalThis.callExport = () => instance.exports.add(1);
await go.run(instance);
writeFileSync("state.bin", saveState(instance));
"#;

fn build_go(source: &str, os: &str, flags: &[&str]) -> Session {
    let session = Session::with_files(&[("main.go", source), ("probe.toml", include_str!("probe.toml"))]);
    let mut command = session.create_tool_command("GO", "go build -o main.wasm");
    run_checked(command.args(flags).arg("main.go").envs([("GOOS", os), ("GOARCH", "wasm"), ("GOTOOLCHAIN", "local")]));
    session
}

/// Weaves with `options`, runs the module, writes the report `report_name`, and returns standard error.
fn run_on_node(session: &mut Session, options: &str, report_name: &str) -> String {
    session.write("host.mjs", NODE_HOST);
    session.run_unrecorded(&format!("{options} main.wasm -o woven.wasm"));
    session.run_unrecorded("loader -o weave.mjs");
    let glue = format!("{}/lib/wasm/wasm_exec.js", session.run_tool("GO", "go env GOROOT").trim());
    let output = run_checked(session.create_tool_command("NODE", "node host.mjs").arg(glue));
    session.run_unrecorded(&format!("report woven.wasm state.bin --report {report_name}"));
    String::from_utf8(output.stderr).unwrap()
}

/// The nonzero rows of `state`, by function. A stack keeps only the frames that the generator models.
fn read_rows(report: &Value, state: &str) -> BTreeMap<String, u64> {
    let all_rows = report["state"][format!("probe.{state}")].as_array().unwrap();
    let is_modelled = |name: &&str| name.starts_with("main.f") || ["main.run", "main.protect"].contains(name);
    let find_parent =
        |row: &&Value| all_rows.iter().find(|other| !other["id"].is_null() && other["id"] == row["parent"]);
    let mut rows = BTreeMap::new();
    for row in all_rows.iter().filter(|row| row["value"] != 0) {
        let frames = std::iter::successors(Some(row), find_parent).map(|row| row["function"].as_str().unwrap());
        let mut names: Vec<_> = frames.filter(is_modelled).collect();
        names.reverse();
        *rows.entry(names.join(";")).or_default() += row["value"].as_u64().unwrap();
    }
    rows
}

fn assert_report_matches(report: &Value, expected: &Expected, context: &str) {
    for (state, rows) in &expected.tables {
        assert_eq!(&read_rows(report, state), rows, "{state}, {context}");
    }
    let execution_count = expected.tables["executions"].values().sum();
    let totals = ["around_count", "jumps", "jump_returns"].map(|name| &report["state"][format!("probe.{name}")]);
    assert_eq!(totals, [execution_count, expected.jump_count, expected.jump_count].map(Value::from).each_ref());
}

/// Checks a table of a built-in aspect that counts the executions of each function.
fn assert_executions_match(report: &Value, state: &str, expected: &Expected) {
    let rows = report["state"][state].as_array().unwrap();
    for (function, count) in &expected.tables["executions"] {
        assert_eq!(rows.iter().find(|row| row["function"] == **function).unwrap()["value"], *count, "{function}");
    }
}

/// `GO_SEEDS` sets the number of programs.
#[test]
#[ignore = "needs go"]
fn counts_and_stacks_equal_those_of_the_generator() {
    let seed_count = std::env::var("GO_SEEDS").map_or(1, |count| count.parse().unwrap());
    for seed in 0..seed_count {
        let program = Program::generate(seed);
        let ((source, lines), expected) = (program.write_source(), program.compute_expected());
        let mut session = build_go(&source, "wasip1", if seed % 2 == 0 { &["-ldflags=-s -w"] } else { &[] });
        for options in ["", "--opt none --cflow stacks --around closure"] {
            let aspects = "-a probe.toml -a coverage --set coverage.scope=main.f*";
            session.run_unrecorded(&format!("run {aspects} {options} main.wasm --report run.json --report run.lcov"));
            assert_report_matches(&session.read_json("run.json"), &expected, &format!("seed {seed} {options}"));
            assert_executions_match(&session.read_json("run.json"), "coverage.functions", &expected);
            let lcov = session.read_text("run.lcov");
            for (statement, line) in &lines {
                let record = format!("\nDA:{line},{}\n", expected.statement_counts.get(statement).unwrap_or(&0));
                assert!(lcov.contains(&record), "seed {seed} {options}: no {record:?} in\n{lcov}\n{source}");
            }
        }
    }
}

#[test]
#[ignore = "needs go and Node 24"]
fn single_memory_mode_gives_the_same_results() {
    let program = Program::generate(50);
    let mut session = build_go(&program.write_source().0, "js", &[]);
    run_on_node(&mut session, "-a count --single-memory --weave-report weave.json", "run.json");
    assert!(!session.read_text("weave.json").contains("companion"));
    assert_executions_match(&session.read_json("run.json"), "count.calls", &program.compute_expected());

    // A companion module caches sums like this one for each function.
    let aspect = "[state]\nstacks = { type = 'u64', per = 'stack' }\n[[advice]]\n\
        before = 'instr(call) && call(main.f*) && within(main.f*)'\ndo = 'stacks += 1'";
    session.write("probe.toml", aspect);
    let [multi_memory, single_memory] = ["", "--single-memory"].map(|option| {
        run_on_node(&mut session, &format!("-a probe.toml {option}"), "run.json");
        read_rows(&session.read_json("run.json"), "stacks")
    });
    assert_eq!(single_memory, multi_memory);
}

#[test]
#[ignore = "needs go and Node 24"]
fn counts_and_stacks_are_exact_under_javascript_glue() {
    let program = Program::generate(100);
    let mut session = build_go(&program.write_source().0, "js", &[]);
    run_on_node(&mut session, "-a probe.toml", "run.json");
    assert_report_matches(&session.read_json("run.json"), &program.compute_expected(), "GOOS=js");
}

#[test]
#[ignore = "needs go and Node 24"]
fn callback_and_export_continue_the_stack_of_their_caller() {
    let mut session = build_go(include_str!("callbacks.go"), "js", &[]);
    let aspect = r#"
        [state]
        stacks = { type = "u64", per = "stack" }
        [[advice]]
        before = "execution(main.leaf)"
        do = 'stacks += 1; print("leaf")'
        [[advice]]
        after = "call(main.add)"
        do = 'print("returned")'"#;
    session.write("probe.toml", aspect);
    let output = run_on_node(&mut session, "-a probe.toml", "run.folded");
    assert_eq!(output.lines().collect::<Vec<_>>(), ["leaf", "leaf", "returned", "leaf"]);
    let folded = session.read_text("run.folded");
    let list_main_frames =
        |line: &str| line.split(';').filter(|name| name.starts_with("main.")).collect::<Vec<_>>().join(";");
    let mut stacks: Vec<_> = folded.lines().map(list_main_frames).collect();
    stacks.sort();
    assert_eq!(
        stacks,
        ["main.main;main.add;main.leaf 1", "main.main;main.handle;main.leaf 1", "main.main;main.leaf 1"]
    );
}

/// Asserts that `weave run ARGUMENTS` on the imitation fails with `message`.
#[track_caller]
fn assert_imitation_fails(aspect: &str, arguments: &str, message: &str) {
    let session = Session::with_files(&[("app.wat", include_str!("imitation.wat")), ("rule.toml", aspect)]);
    let output = session.create_command(&format!("run {arguments} app.wat")).output().unwrap();
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(!output.status.success() && stderr.contains(message), "{arguments}: {stderr}");
}

#[test]
fn guards_hold_against_a_module_that_imitates_go() {
    let call_guard = "[[advice]]\nbefore = 'call(secret)'\ndo = 'trap(\"forbidden\")'";
    let declaration = "[[declare]]\nerror = 'call(secret) && within(dispatch)'\nmessage = 'forbidden'";
    for export in ["resume_directly", "resume_by_dispatch"] {
        let stub = format!("-a stub --set stub.functions=secret --set stub.trap=true --invoke {export}");
        assert_imitation_fails("", &stub, "the stub of secret was called");
        assert_imitation_fails(call_guard, &format!("-a rule.toml -a count --invoke {export}"), "forbidden");
    }
    assert_imitation_fails(declaration, "-a rule.toml --invoke recurse", "forbidden");
    assert_imitation_fails("", "-a depth --set depth.limit=50 --invoke recurse", "depth limit");
    for other in ["", "-a count"] {
        assert_imitation_fails("", &format!("-a gas --set gas.budget=10000 {other} --invoke spin"), "out of gas");
    }
}

#[test]
fn advice_that_go_cannot_run_is_rejected() {
    let message = "`around` advice on a Go function must end in a plain `proceed()`";
    assert_imitation_fails("", "-a fail --set fail.functions=secret --invoke recurse", message);
    assert_imitation_fails("", "-a stub --set stub.functions=secret --invoke recurse", message);
    let encloses = "[[advice]]\naround = 'execution(secret)'\ndo = 'let result = proceed(); print(\"x\"); result'";
    assert_imitation_fails(encloses, "-a rule.toml --invoke recurse", message);
}
