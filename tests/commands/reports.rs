//! Report formats, `diff`, `--names` and `--deterministic`.

use crate::fixtures::{SQUARES, get_call_count};
use crate::session::Session;
use insta::assert_snapshot;

/// Function names that would be markup, a formula, terminal escape codes or an lcov record if they were not escaped.
const SPECIAL_NAMES: &str = r#"(module
  (func $a (@name "<script>alert(1)</script>") (call $b))
  (func $b (@name "=1+1") (call $c))
  (func $c (@name "\1b[31mred\u{202e}") (call $d))
  (func $d (@name "x\"] ; a,b\\N &amp;\nend_of_record"))
  (func (export "run") (call $a)))"#;

const ALL_ASPECTS: &str = "-a profile -a callgraph -a coverage in.wat";

fn write_all_formats(module: &str, invoke: &str) -> Session {
    let mut session = Session::with_files(&[("in.wat", module)]);
    let reports = ["txt", "csv", "lcov", "folded", "dot"].map(|extension| format!("r.{extension}"));
    session.run_unrecorded(&format!("run {ALL_ASPECTS} --invoke {invoke} --report {}", reports.join(" --report ")));
    reports.iter().for_each(|name| session.record_file(name));
    session
}

#[test]
fn each_format_renders_the_state_it_supports() {
    assert_snapshot!(write_all_formats(SQUARES, "sum 3").transcript);
}

#[test]
fn every_format_escapes_names() {
    let transcript = write_all_formats(SPECIAL_NAMES, "run").transcript;
    assert!(!transcript.contains(['\x1b', '\u{202e}']));
    assert_snapshot!(transcript);
}

#[test]
#[ignore = "needs Graphviz"]
fn graphviz_reads_the_graph() {
    let svg = write_all_formats(SPECIAL_NAMES, "run").run_tool("DOT", "dot -Tsvg r.dot");
    assert_eq!(svg.matches(r#"class="edge""#).count(), 4);
    for text in ["&lt;script&gt;alert(1)&lt;/script&gt;", r"x&quot;] ; a,b\N &amp;amp;\nend_of_record"] {
        assert!(svg.contains(text), "{svg}");
    }
}

#[test]
#[ignore = "needs clang and genhtml"]
fn genhtml_reads_the_coverage_of_a_c_program() {
    let source =
        "void never(void) {\n}\nint main(int argc, char **argv) {\n  if (argc > 1)\n    never();\n  return 0;\n}\n";
    let mut session = Session::with_files(&[("a.c", source)]);
    session.run_tool("CLANG", "clang --target=wasm32-wasi -g -O0 a.c -o a.wasm");
    session.run_weave("run -a coverage a.wasm --report a.lcov", 0);
    let summary = session.run_tool("GENHTML", "genhtml --branch-coverage a.lcov -o html");
    for line in ["(3 of 5 lines)", "(1 of 2 functions)", "(1 of 2 branches)"] {
        assert!(summary.contains(line), "{summary}");
    }
}

#[test]
fn format_without_matching_state_is_rejected_before_running() {
    let mut session = Session::with_files(&[("in.wat", SQUARES)]);
    session.assert_rejected("run -a count in.wat --invoke sum 3 --report r.dot", "r.dot");
    session.assert_rejected("run -a gas in.wat --invoke sum 3 --report r.lcov", "r.lcov");
    session.run_weave("run -a instructions in.wat --invoke sum 3 --state totl", 2);
    session.run_weave("run -a instructions in.wat --invoke sum 3 --state total", 0);
    assert_snapshot!(session.transcript);
}

#[test]
fn lcov_distinguishes_overloads() {
    let module = r#"(module (func (@name "f(int)") (export "run")) (func (@name "f(double)")))"#;
    let mut session = Session::with_files(&[("in.wat", module)]);
    session.run_unrecorded("run -a coverage in.wat --invoke run --report r.lcov");
    assert!(session.read_text("r.lcov").contains("FNF:2\nFNH:1\n"));
}

#[test]
fn unmatched_or_out_of_range_parameter_is_diagnosed() {
    let mut session = Session::with_repository_files(&["docs/app.wat"]);
    for (setting, status) in [
        ("alloc.free=fre", 0),
        ("alloc.free=#99", 0),
        ("gas.cost={cal=10}", 0),
        ("gas.cost={call=-1}", 1),
        ("fail.share=50", 1),
        ("fail.nth=-1", 1),
    ] {
        let aspect = setting.split('.').next().unwrap();
        session
            .run_weave(&format!("run -a {aspect} --set {setting} docs/app.wat --invoke main --report r.json"), status);
    }
    assert_snapshot!(session.transcript);
}

#[test]
fn colour_requires_terminal_unless_forced() {
    let session = Session::with_files(&[("in.wat", SQUARES)]);
    let has_colour = |variable| {
        let output = session.create_command("run -a count in.wat --invoke sum 3").env(variable, "1").output().unwrap();
        output.stderr.contains(&0x1b)
    };
    assert_eq!(["TERM", "CLICOLOR_FORCE"].map(has_colour), [false, true]);
}

#[test]
fn diff_pairs_functions_by_name_and_fails_past_a_threshold() {
    let moved =
        SQUARES.replace("(module", "(module (func $first)").replace("(loop $again", "(call $first) (loop $again (nop)");
    let mut session =
        Session::with_files(&[("old.wat", SQUARES), ("new.wat", &moved), ("other.json", "{\"format\":1}")]);
    for (name, options) in [("old", "old.wat"), ("new", "new.wat"), ("stopped", "old.wat -a gas --set gas.budget=20")] {
        let line = format!("run -a profile -a count {options} --invoke sum 10 --report {name}.json");
        session.create_command(&line).output().unwrap();
    }
    session.run_weave("diff old.json old.json --fail-above profile.instructions=0%", 0);
    session.run_weave("diff old.json new.json --fail-above instructions=10% --fail-above count.calls=1", 0);
    session.run_weave("diff old.json new.json --fail-above profile.instructions=2% --top 0", 1);
    session.run_weave("diff old.json stopped.json --fail-above instructions=2% --top 0", 1);
    session.run_weave("diff old.json new.json --fail-above profile.time=2%", 2);
    session.run_weave("diff old.json other.json", 1);
    assert_snapshot!(session.transcript);
}

#[test]
fn names_are_read_from_symbol_map_or_unstripped_module() {
    let mut session = Session::with_files(&[
        ("unstripped.wat", SQUARES),
        ("bare.wat", r#"(module (func (call 1) (call 2)) (func (call 2)) (func) (export "run" (func 0)))"#),
        ("bare.symbols", "\u{feff}1:ns::middle\\28int\\29\r\n\r\n2:_ZN4leaf3run17h0123456789abcdefE\r\n"),
        ("long.symbols", "3:beyond\n"),
        ("bad.symbols", "1:a\nb\n"),
        ("short.wat", "(module (func $only))"),
    ]);
    session.run_weave("run -a count bare.wat --invoke run", 0);
    session.run_weave("run -a count --set count.scope=*::* --names bare.symbols bare.wat --invoke run", 0);
    session.run_unrecorded("-a count bare.wat -o bare.wasm");
    session.run_weave("run bare.wasm --names bare.symbols --invoke run", 0);
    session.run_unrecorded("run -a count bare.wat --names unstripped.wat --invoke run --report r.json");
    assert_eq!(get_call_count(&session.read_json("r.json"), "sum"), 2);
    for names in ["long.symbols", "bad.symbols", "short.wat", "bare.wat"] {
        session.assert_rejected(&format!("-a count bare.wat --names {names} -o out.wasm"), "out.wasm");
    }
    assert_snapshot!(session.transcript);
}

/// `run` returns a random word, the wall-clock time, and the measured duration of a 5 ms sleep.
const NONDETERMINISTIC_MODULE: &str = r#"(module
  (import "wasi_snapshot_preview1" "random_get" (func $random (param i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "clock_time_get" (func $clock (param i32 i64 i32) (result i32)))
  (import "wasi_snapshot_preview1" "poll_oneoff" (func $poll (param i32 i32 i32 i32) (result i32)))
  (memory (export "memory") 1)
  (func $now (param i32) (result i64) (drop (call $clock (local.get 0) (i64.const 1) (i32.const 8))) (i64.load (i32.const 8)))
  (func (export "run") (result i64 i64 i64) (local $before i64)
    (drop (call $random (i32.const 0) (i32.const 8)))
    (i64.load (i32.const 0))
    (call $now (i32.const 0))
    (local.set $before (call $now (i32.const 1)))
    (i32.store (i32.const 80) (i32.const 1))
    (i64.store (i32.const 88) (i64.const 5_000_000))
    (drop (call $poll (i32.const 64) (i32.const 128) (i32.const 1) (i32.const 16)))
    (i64.sub (call $now (i32.const 1)) (local.get $before))))"#;

#[test]
fn deterministic_run_repeats_clock_and_random_bytes() {
    let mut session = Session::with_files(&[("in.wat", NONDETERMINISTIC_MODULE)]);
    let [a, b, c, d] = ["--deterministic", "--deterministic", "", ""]
        .map(|options| session.run_unrecorded(&format!("run {options} in.wat --invoke run")));
    assert!(a == b && c != d);
    assert_eq!(a.lines().skip(1).collect::<Vec<_>>(), ["946684800000000000", "5100000"]);
}
