//! `weave run` and `weave bench`: arguments, exit status, reports, and what the guest can access.

use crate::fixtures::{SQUARES, create_wasi_command, get_call_count};
use crate::session::Session;
use insta::assert_snapshot;
use serde_json::{Value, json};

#[test]
fn report_format_follows_file_extension() {
    let mut session = Session::with_files(&[("squares.wat", SQUARES)]);
    session.run_weave("run --aspect count --report run.txt --report run.json squares.wat --invoke sum 4", 0);
    session.record_file("run.txt");
    session.record_file("run.json");
    session.run_weave("run --aspect count --top 1 squares.wat --invoke sum 4", 0);
    assert_snapshot!(session.transcript);
}

#[test]
fn exit_status_reflects_program_outcome() {
    let mut session =
        Session::with_files(&[("throws.wat", r#"(module (tag $oops) (func $main (export "_start") (throw $oops)))"#)]);
    session.write("returns.wat", create_wasi_command("(call $say (i32.const 64) (i32.const 6))"));
    session.write("exits.wat", create_wasi_command("(call $proc_exit (i32.const 7))"));
    session.write("traps.wat", create_wasi_command("(call $say (i32.const 64) (i32.const 6)) unreachable"));
    for (name, status, ended) in [
        ("returns", 0, json!({ "kind": "returned", "results": [] })),
        ("exits", 7, json!({ "kind": "exited", "status": 7 })),
        ("traps", 134, json!({ "kind": "trapped", "message": "wasm `unreachable` instruction executed" })),
        ("throws", 134, json!({ "kind": "threw", "message": "an exception was not caught" })),
    ] {
        session.run_weave(&format!("run --aspect count --report run.json {name}.wat"), status);
        let report = session.read_json("run.json");
        assert_eq!((&report["ended"], get_call_count(&report, "main")), (&ended, 1));
    }
    assert_snapshot!(session.transcript);
}

#[test]
fn trap_in_start_function_still_writes_report() {
    let module = r#"(module (func $step) (func $init (call $step) (call $step) unreachable) (start $init)
        (func $main (export "_start")))"#;
    let mut session = Session::with_files(&[("start.wat", module)]);
    session.run_weave("run --aspect count start.wat", 134);
    assert_snapshot!(session.transcript);
}

#[test]
fn invoke_takes_arguments_and_prints_results() {
    let module = r#"(module (func (export "reverse") (param i32 i64 f32 f64) (result f64 f32 i64 i32)
        (local.get 3) (local.get 2) (local.get 1) (local.get 0)))"#;
    let mut session = Session::with_files(&[("values.wat", module)]);
    session.run_weave("run values.wat --invoke reverse -1 9007199254740993 1.5 -0.25", 0);
    session.run_weave("run --invoke reverse 1 2 3 4 values.wat", 0);
    session.run_weave("run values.wat --invoke reverse 1", 1);
    session.run_weave("run values.wat --invoke reverse one 2 3 4", 1);
    session.run_weave("run values.wat --invoke revers", 1);
    session.run_weave("run values.wat", 1);
    assert_snapshot!(session.transcript);
}

#[test]
fn set_changes_a_parameter() {
    let mut session = Session::with_files(&[("squares.wat", SQUARES)]);
    session.run_weave("run --aspect count --set count.scope=sq* squares.wat --invoke sum 4", 0);
    session.run_weave("run --aspect count --set count.scope=sqare squares.wat --invoke sum 4", 0);
    session.run_weave("run --aspect count --set count.scop=sum squares.wat --invoke sum 4", 1);
    assert_snapshot!(session.transcript);
}

#[test]
fn guest_sees_only_env_variables_from_options() {
    let body = "(drop (call $environ_sizes_get (i32.const 16) (i32.const 20)))
        (drop (call $environ_get (i32.const 512) (i32.const 1024)))
        (call $say (i32.const 1024) (i32.load (i32.const 20)))";
    let mut session = Session::with_files(&[("env.wat", &create_wasi_command(body))]);
    assert_eq!(session.run_weave("run env.wat", 0), "");
    assert_eq!(session.run_weave("run --env A=1 --env B=x=y env.wat", 0), "A=1\0B=x=y\0");
}

#[test]
fn guest_sees_only_preopened_directories() {
    // Prints note.txt from the first preopened directory, or exits with the errno.
    let body = "(local $error i32)
        (local.set $error (call $path_open (i32.const 3) (i32.const 0) (i32.const 70) (i32.const 8)
          (i32.const 0) (i64.const 2) (i64.const 0) (i32.const 0) (i32.const 16)))
        (if (local.get $error) (then (call $proc_exit (local.get $error))))
        (call $copy (i32.load (i32.const 16)))";
    let files = [("cat.wat", &*create_wasi_command(body)), ("note.txt", "outside\n"), ("data/note.txt", "inside\n")];
    let mut session = Session::with_files(&files);
    const BAD_DESCRIPTOR: i32 = 8;
    session.run_weave("run cat.wat", BAD_DESCRIPTOR);
    session.run_weave("run --dir data cat.wat", 0);
    session.run_weave("run --dir data::/in cat.wat", 0);
    session.run_weave("run --dir absent cat.wat", 1);
    assert_snapshot!(session.transcript);
}

#[test]
fn missing_import_is_an_error_unless_stubbed() {
    let module = r#"(module (import "env" "ask" (func $ask (result i32)))
        (func $main (export "main") (result i32) (i32.add (call $ask) (i32.const 5))))"#;
    let mut session = Session::with_files(&[("asks.wat", module)]);
    session.assert_rejected("run --aspect count --report run.json asks.wat --invoke main", "run.json");
    session.run_weave("run --aspect count --stub-imports asks.wat --invoke main", 0);
    assert_snapshot!(session.transcript);
}

#[test]
fn bench_prints_measurements_as_json() {
    let mut session = Session::with_files(&[("squares.wat", SQUARES)]);
    let measurements = session.run_weave("bench --aspect count --rounds 3 --json squares.wat --invoke sum 1000", 0);
    let measurements: Value = serde_json::from_str(&measurements).unwrap();
    session.run_unrecorded("--aspect count squares.wat");
    assert_eq!((&measurements["format"], &measurements["rounds"]), (&json!(1), &json!(3)));
    assert_eq!(measurements["input_bytes"], wat::parse_str(SQUARES).unwrap().len());
    assert_eq!(measurements["output_bytes"], session.read("squares.woven.wasm").len());
    assert!(["unwoven_seconds", "woven_seconds", "ratio", "spread"].iter().all(|key| measurements[key].is_f64()));
    assert!(measurements["is_tie"].is_boolean());
    assert_eq!(measurements.as_object().unwrap().len(), 9, "{measurements}");
}

#[test]
fn run_rejects_invalid_input_with_reason() {
    let mut session = Session::with_files(&[("squares.wat", SQUARES), ("junk.state", "not state")]);
    session.write("cut.wasm", &wat::parse_str(SQUARES).unwrap()[..60]);
    session.write("invalid.wasm", wat::parse_str("(module (func $wrong (result i32) (i64.const 1)))").unwrap());
    session.write("component.wasm", b"\0asm\x0d\0\x01\0");
    session.run_unrecorded("--aspect count squares.wat -o woven.wasm");
    for input in ["cut", "invalid", "component"] {
        session.assert_rejected(&format!("run --report run.json {input}.wasm"), "run.json");
    }
    session.assert_rejected("report woven.wasm junk.state --report run.json", "run.json");
    assert_snapshot!(session.transcript);
}

#[test]
fn backtrace_omits_synthetic_frames_inside_the_program() {
    let module = r#"(module
        (import "env" "log" (func $log))
        (table funcref (elem $log))
        (func $weave:lookalike (call_indirect (i32.const 0)))
        (func $main (export "main") (call $weave:lookalike))
        (func $leaf unreachable)
        (func $tail_caller (return_call $callee))
        (func $callee (call $leaf) (return_call $leaf))
        (func $tail (export "tail") (call $tail_caller)))"#;
    let around = "state.n = 'u64'\nadvice = [{ around = 'execution(*)', do = 'n += 1; proceed()' }]";
    let on_exit = r#"advice = [{ before = 'exit()', do = 'trap("late")' }]"#;
    let files = [("app.wat", module), ("around.toml", around), ("on_exit.toml", on_exit)];
    let mut session = Session::with_files(&files);
    let stub = "-a stub --set stub.imports=env.log --set stub.trap=true";
    session.run_weave(&format!("run {stub} app.wat --invoke main"), 134);
    session.run_weave(&format!("run {stub} --strip app.wat --invoke main"), 134);
    session.run_weave("run -a around.toml --around closure --stub-imports app.wat --invoke tail", 134);
    // No frame of the program is on the stack, so the synthetic frames stay.
    session.run_weave("run -a on_exit.toml --stub-imports app.wat --invoke main", 134);
    assert_snapshot!(session.transcript);
}
