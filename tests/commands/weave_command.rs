//! `weave`, `weave explain` and `weave aspects`: their output, and their errors for invalid input.

use crate::fixtures::SQUARES;
use crate::session::Session;
use insta::assert_snapshot;
use std::fs;

#[test]
fn weave_writes_report_and_runnable_output() {
    let mut session = Session::with_files(&[("squares.wat", SQUARES)]);
    session.run_weave("--aspect count squares.wat --weave-report woven.json", 0);
    session.record_file("woven.json");
    session.run_weave("run squares.woven.wasm --invoke sum 4", 0);
    let report = session.read_json("woven.json");
    assert_eq!(report["input_bytes"], wat::parse_str(SQUARES).unwrap().len());
    assert_eq!(report["output_bytes"], session.read("squares.woven.wasm").len());
    assert_snapshot!(session.transcript);
}

#[test]
fn unquoted_dotted_key_in_setting_suggests_quotes() {
    let mut session = Session::with_files(&[("squares.wat", SQUARES)]);
    session.run_weave("--aspect gas --set gas.cost={memory.grow=5000} squares.wat", 1);
    session.run_weave("--aspect gas --set gas.cost={nop=1,i32.atomic.load=2} squares.wat", 1);
    session.run_weave("--aspect gas --set gas.budget={memory.grow=5000} squares.wat", 1);
    assert_snapshot!(session.transcript);
}

#[test]
fn table_entry_after_wildcard_warns() {
    let mut session = Session::with_files(&[("squares.wat", SQUARES)]);
    session.run_weave(r#"--aspect gas --set gas.cost={"*"=1,"i32.mul"=5000} squares.wat"#, 0);
    session.run_weave(r#"--aspect gas --set gas.cost={"i32.mul"=5000,"*"=1} squares.wat"#, 0);
    assert_snapshot!(session.transcript);
}

#[test]
fn usage_error_exits_2() {
    let mut session = Session::with_files(&[("squares.wat", SQUARES)]);
    session.run_weave("squares.wat", 2);
    session.run_weave("--aspect count --opt most squares.wat", 2);
    session.run_weave("--aspect count --set scope squares.wat", 2);
    session.run_weave("run --report run.pdf squares.wat", 2);
    assert_eq!(session.list_files(), ["squares.wat"]);
    assert_snapshot!(session.transcript);
}

#[test]
fn local_file_takes_precedence_over_builtin_aspect() {
    let mut session = Session::with_files(&[("squares.wat", SQUARES)]);
    assert!(
        session.run_unrecorded("--aspect count.toml squares.wat").contains("so the built-in aspect `count` is used")
    );
    session.write("count.toml", "state.local = 'u32'\nadvice = [{ before = 'call(*)', do = 'local += 1' }]");
    assert!(!session.run_unrecorded("--aspect count.toml squares.wat").contains("built-in aspect"));
    session.run_weave("run --aspect count.toml squares.wat --invoke sum 4", 0);
    session.run_weave("run --aspect count squares.wat --invoke sum 4", 0);
    session.run_weave("run --aspect cuont squares.wat --invoke sum 4", 1);
    assert_snapshot!(session.transcript);
}

#[test]
fn aspects_lists_and_prints_builtin_aspects() {
    let mut session = Session::with_files(&[("squares.wat", SQUARES)]);
    session.run_weave("aspects", 0);
    session.run_weave("aspects cuont", 1);
    session.run_unrecorded("--aspect count squares.wat -o builtin.wasm");
    let text = session.run_unrecorded("aspects count");
    session.write("count.toml", text);
    session.run_unrecorded("--aspect count.toml squares.wat -o copied.wasm");
    assert_eq!(session.read("builtin.wasm"), session.read("copied.wasm"));
    assert_snapshot!(session.transcript);
}

#[test]
fn explain_shows_reason_for_each_shadow() {
    let aspect = r#"
state.n = "u64"

[[advice]]
before = "(execution(square) || call(square)) && cflow(execution(sum))"
do = "n += 1"
"#;
    let mut session = Session::with_files(&[("squares.wat", SQUARES), ("inside.toml", aspect)]);
    session.run_weave("explain --aspect inside.toml squares.wat --dot calls.dot", 0);
    session.record_file("calls.dot");
    session.run_weave("explain --aspect inside.toml squares.wat sum", 0);
    session.run_weave("explain --aspect inside.toml squares.wat smu", 1);
    assert_eq!(session.list_files(), ["calls.dot", "inside.toml", "squares.wat"]);
    assert_snapshot!(session.transcript);
}

#[test]
fn weave_rejects_invalid_input_with_reason() {
    let squares = wat::parse_str(SQUARES).unwrap();
    let binary = |text| wat::parse_str(text).unwrap();
    let mut session = Session::with_files(&[("squares.wat", SQUARES), ("unclosed.wat", "(module\n  (func (i32.nop)")]);
    session.write("empty.wasm", "");
    session.write("picture.wasm", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR");
    session.write("cut.wasm", &squares[..60]);
    session.write("invalid.wasm", binary("(module (func $wrong (result i32) (i64.const 1)))"));
    session.write("object.wasm", binary(r#"(module (func) (@custom "linking" "\02"))"#));
    session.write("component.wasm", b"\0asm\x0d\0\x01\0");
    session.run_unrecorded("--aspect count squares.wat -o woven.wasm");
    for input in ["absent", "empty", "picture", "cut", "invalid", "object", "component", "woven"] {
        session.assert_rejected(&format!("--aspect count {input}.wasm -o out.wasm"), "out.wasm");
    }
    session.assert_rejected("--aspect count unclosed.wat -o out.wasm", "out.wasm");
    assert_snapshot!(session.transcript);
}

#[test]
fn aspect_error_writes_no_output() {
    let aspect = "state.total = 'u64'\n\n[[advice]]\nbefore = 'call(*)'\ndo = 'totl += 1'\n";
    let mut session = Session::with_files(&[("squares.wat", SQUARES), ("typo.toml", aspect)]);
    session.assert_rejected("--aspect typo.toml squares.wat --weave-report woven.json", "squares.woven.wasm");
    session.assert_rejected("--aspect count squares.wat -o out.wasm --weave-report absent/woven.json", "out.wasm");
    assert_snapshot!(session.transcript);
}

#[test]
fn declare_violation_shows_source_line() {
    let files = ["samples/rules/no-floats.toml", "samples/rules/prices.wasm", "samples/rules/prices.rs"];
    let mut session = Session::with_repository_files(&files);
    let line = "--aspect samples/rules/no-floats.toml samples/rules/prices.wasm -o out.wasm";
    session.assert_rejected(line, "out.wasm");
    // Without the source file, the error still has the file name and the line.
    fs::remove_file(session.get_path(files[2])).unwrap();
    session.assert_rejected(line, "out.wasm");
    assert_snapshot!(session.transcript);
}
