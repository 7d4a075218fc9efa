//! The JavaScript loader under Node (`$NODE`). Each test runs a scenario of a script in `tests/loader`, and then reads
//! the saved state. `host.mjs` calls the loader's API. `app.mjs` and `threads.mjs` do not use it, and are hooked by
//! `--import`. `page.mjs` opens pages in Chromium (`$CHROMIUM`).

use crate::session::Session;
use serde_json::{Value, json};
use std::path::Path;
use std::process::Output;
use testkit::process::{capture_output, decode_stderr, run_checked};

const SCRIPT_DIRECTORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/loader");

fn capture_weave(session: &Session, line: &str) -> Output {
    capture_output(&mut session.create_command(line))
}

/// Returns standard error.
#[track_caller]
fn assert_success(output: Output) -> String {
    assert!(output.status.success(), "{}", decode_stderr(&output));
    decode_stderr(&output)
}

fn weave_program(session: &Session, program: &str, aspect: &str, woven: &str) {
    let (aspect, program) = (format!("{SCRIPT_DIRECTORY}/{aspect}.toml"), format!("{SCRIPT_DIRECTORY}/{program}.wat"));
    run_checked(session.create_command("--aspect").args([&aspect, &program, "-o", woven]));
}

fn create_session(program: &str, aspect: &str) -> Session {
    let mut session = Session::with_files(&[]);
    weave_program(&session, program, aspect, "woven.wasm");
    session.run_unrecorded("loader -o weave.mjs");
    session
}

fn run_node(session: &Session, options: &[&str], script: &str, scenario: &str) -> Output {
    let mut node = session.create_tool_command("NODE", "node");
    capture_output(
        node.args(options)
            .arg(Path::new(SCRIPT_DIRECTORY).join(script))
            .args(scenario.split(' '))
            .env_remove("WEAVE_STATE"),
    )
}

fn run_hooked(session: &Session, script: &str, scenario: &str) -> Output {
    run_node(session, &["--import", "./weave.mjs"], script, scenario)
}

fn run_host_scenario(scenario: &str, aspect: &str) -> Session {
    let session = create_session("program", aspect);
    assert_success(run_node(&session, &[], "host.mjs", scenario));
    assert!(!session.get_path("weave-state").exists(), "the loader must not save instances that the host manages");
    session
}

fn read_state(session: &Session, saved: &[&str]) -> Value {
    run_checked(session.create_command("report woven.wasm --report run.json").args(saved));
    session.read_json("run.json")["state"].take()
}

/// Returns the expected state of `watch.toml`.
fn create_watch_state(budget: i32, inside: u32, [leaf, outer]: [u64; 2], seen: &[(i32, u64)]) -> Value {
    json!({
        "watch.budget": budget,
        "watch.inside": inside,
        "watch.calls": [{ "function": "leaf", "index": 1, "value": leaf }, { "function": "outer", "index": 2, "value": outer }],
        "watch.seen": seen.iter().map(|(key, value)| json!({ "key": key, "value": value })).collect::<Value>(),
    })
}

#[test]
#[ignore = "needs Node 24"]
fn print_clock_and_listeners_reach_the_host() {
    run_host_scenario("print", "talk");
}

#[test]
#[ignore = "needs Node 24"]
fn saved_state_is_reported_and_merged() {
    let session = run_host_scenario("save", "watch");
    assert_eq!(read_state(&session, &["early.state"]), create_watch_state(99, 1, [1, 1], &[(1, 1)]));
    assert_eq!(read_state(&session, &["first.state"]), create_watch_state(97, 1, [2, 1], &[(1, 1), (2, 1)]));
    // Merging adds each run's difference from the initial value, so the initial budget of 100 counts once.
    assert_eq!(
        read_state(&session, &["first.state", "second.state"]),
        create_watch_state(95, 2, [3, 2], &[(1, 1), (2, 2)])
    );
}

#[test]
#[ignore = "needs Node 24"]
fn truncated_or_mismatched_state_is_rejected() {
    let session = run_host_scenario("save", "watch");
    let whole = session.read("first.state");
    session.write("truncated.state", &whole[..whole.len() - 8]);
    let read_error = |saved| {
        let output = capture_weave(&session, &format!("report woven.wasm {saved}"));
        assert_eq!(output.status.code(), Some(1));
        String::from_utf8(output.stderr).unwrap()
    };
    let reason = format!("header declares {} bytes, found {}", whole.len(), whole.len() - 8);
    assert_eq!(read_error("truncated.state"), format!("error: truncated.state: saved state is truncated: {reason}\n"));
    weave_program(&session, "program", "talk", "woven.wasm");
    assert!(read_error("first.state").contains("saved by another weave"));
}

#[test]
#[ignore = "needs Node 24"]
fn reset_restores_initial_values() {
    assert_eq!(
        read_state(&run_host_scenario("reset", "watch"), &["run.state"]),
        create_watch_state(93, 0, [1, 0], &[(7, 1)])
    );
}

#[test]
#[ignore = "needs Node 24"]
fn why_returns_advice_trap_message() {
    let stderr = assert_success(capture_weave(&run_host_scenario("why", "watch"), "report woven.wasm run.state"));
    assert_eq!(stderr, "note: advice trapped: a leaf may not be negative\n");
}

#[test]
#[ignore = "needs Node 24"]
fn unwound_clears_cflow_after_trap() {
    assert_eq!(
        read_state(&run_host_scenario("unwound", "watch"), &["run.state"]),
        create_watch_state(97, 1, [4, 2], &[(1, 3)])
    );
}

#[test]
#[ignore = "needs Node 24"]
fn exit_advice_runs_once() {
    run_host_scenario("exit", "watch");
}

#[test]
#[ignore = "needs Node 24"]
fn late_advice_on_external_callee_sees_outcome_and_cannot_change_call() {
    let call = "(call $call (local.get 0))";
    for caught in [
        format!("(block (try_table (catch_all 0) (return {call}))) (i32.const -1)"),
        format!("(try (result i32) (do {call}) (catch_all (i32.const -1)))"),
    ] {
        let program = include_str!("../loader/outside.wat").replace("CAUGHT", &caught);
        let mut session =
            Session::with_files(&[("a.wat", &program), ("a.toml", include_str!("../loader/outside.toml"))]);
        session.run_unrecorded("loader -o weave.mjs");
        session.run_unrecorded("--aspect a.toml a.wat -o woven.wasm");
        assert_success(run_node(&session, &["--experimental-wasm-exnref"], "host.mjs", "outside"));
    }
}

#[test]
#[ignore = "needs Node 24"]
fn reentrant_external_callee_runs_once() {
    let aspect = "state.last = 'function'\nadvice = [{ around = 'call(*)', do = 'last = jp.callee; proceed()' }]";
    let mut session = Session::with_files(&[("a.wat", include_str!("../loader/wrapper.wat")), ("a.toml", aspect)]);
    session.run_unrecorded("loader -o weave.mjs");
    for options in ["", "--around switch", "--single-memory"] {
        session.run_unrecorded(&format!("--aspect a.toml a.wat -o woven.wasm {options}"));
        assert_success(run_node(&session, &[], "host.mjs", "wrapper"));
    }
}

#[test]
#[ignore = "needs Node 24"]
fn external_callee_that_catches_trap_remains_the_callee() {
    let mut session = Session::with_files(&[("a.wat", include_str!("../loader/wrapper.wat"))]);
    session.run_unrecorded("loader -o weave.mjs");
    for (when, code) in
        [("after", "print(\"{jp.callee}\")"), ("around", "let r = proceed(); print(\"{jp.callee}\"); r")]
    {
        session.write("a.toml", format!("advice = [{{ {when} = 'call(*)', do = '{code}' }}]"));
        session.run_unrecorded("--aspect a.toml a.wat -o woven.wasm");
        assert_success(run_node(&session, &[], "host.mjs", "catchesTrap"));
    }
}

#[test]
#[ignore = "needs Node 24"]
fn start_function_prints_before_wasi_is_initialised() {
    let program = r#"(module
        (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
        (memory (export "memory") 1)
        (start $init)
        (func $init (if (i32.load (i32.const 0)) (then (call $exit (i32.const 1)))))
        (func $main (export "_start")))"#;
    let aspect = r#"[[advice]]
        before = "execution(*)"
        do = 'let young = clock() < 60_000_000_000; print("{jp.function} {young}")'"#;
    let mut session = Session::with_files(&[("a.wat", program), ("a.toml", aspect)]);
    session.run_unrecorded("loader -o weave.mjs");
    session.run_unrecorded("--aspect a.toml a.wat -o woven.wasm");
    assert_eq!(
        assert_success(run_node(&session, &["--no-warnings"], "host.mjs", "start")),
        "instantiated\ninit true\nmain true\n"
    );
}

#[test]
#[ignore = "needs Node 24"]
fn unwoven_instance_is_rejected() {
    run_host_scenario("unwoven", "watch");
}

#[test]
#[ignore = "needs Node 24"]
fn every_instantiation_api_is_hooked_and_state_is_matched_to_its_module() {
    let session = create_session("program", "watch");
    weave_program(&session, "program", "calls", "other.wasm");
    session.write("copy.mjs", session.read("weave.mjs"));
    let stderr =
        assert_success(run_node(&session, &["--import=./weave.mjs", "--import=./copy.mjs"], "app.mjs", "ways"));
    assert_eq!(stderr, "1 inside, 99 left\n".repeat(4));
    assert_eq!(read_state(&session, &["weave-state"]), create_watch_state(96, 4, [4, 4], &[(1, 4)]));
    let other = capture_weave(&session, "report other.wasm weave-state");
    assert!(String::from_utf8(other.stdout).unwrap().starts_with("calls.calls: 1 in 1 of 2 functions"));

    weave_program(&session, "program", "talk", "woven.wasm");
    let stale = capture_weave(&session, "report woven.wasm weave-state");
    assert_eq!(stale.stderr, b"error: no .state file in weave-state was saved by this weave of the module\n");
}

#[test]
#[ignore = "needs Node 24"]
fn state_is_saved_on_exit_exception_and_signal() {
    // A process that a signal ends has no exit status.
    let endings = [
        ("exit", Some(3)),
        ("exitInListener", Some(4)),
        ("uncaught", Some(1)),
        ("busy", None),
        ("idle", None),
        ("ownHandler", Some(5)),
        ("raisedAgain", None),
    ];
    for (ending, status) in endings {
        let session = create_session("program", "watch");
        let output = run_hooked(&session, "app.mjs", &format!("ends {ending}"));
        assert_eq!(output.status.code(), status, "{ending}: {output:?}");
        assert!(output.stderr.starts_with(b"1 inside, 99 left\n"), "{ending}: {output:?}");
        assert_eq!(read_state(&session, &["weave-state"]), create_watch_state(99, 1, [1, 1], &[(1, 1)]), "{ending}");
    }
}

#[test]
#[ignore = "needs Node 24"]
fn unsaved_state_gives_warning() {
    let session = create_session("program", "watch");
    run_hooked(&session, "app.mjs", "ends exit");
    run_hooked(&session, "app.mjs", "ends killed");
    let stderr = assert_success(capture_weave(&session, "report woven.wasm weave-state"));
    assert!(
        stderr.ends_with(".unsaved: this thread was killed or is still running, so its counts are missing\n"),
        "{stderr}"
    );

    let stderr = assert_success(run_hooked(&create_session("shared", "calls"), "threads.mjs", "stopsItsChild exit"));
    assert!(stderr.contains("did not save its state, so its counts are missing"), "{stderr}");

    let session = create_session("program", "watch");
    session.write("weave-state", "not a directory");
    let output = run_hooked(&session, "app.mjs", "ends exit");
    assert!(output.status.code() == Some(3) && output.stderr.starts_with(b"weave: cannot save state"), "{output:?}");
}

#[test]
#[ignore = "needs Node 24"]
fn only_exception_from_outermost_call_unwinds() {
    let session = create_session("program", "watch");
    assert_success(run_hooked(&session, "app.mjs", "traps"));
    assert_eq!(read_state(&session, &["weave-state"])["watch.inside"], 5);
}

#[test]
#[ignore = "needs Node 24"]
fn hooks_preserve_function_identity_and_skip_unwoven_modules() {
    for aspect in ["watch", "calls"] {
        let session = create_session("program", aspect);
        let relay = r#"(module (import "env" "f" (func $f (param i32) (result i32))) (export "f" (func $f))
            (table (export "table") funcref (elem $f)))"#;
        session.write("relay.wasm", wat::parse_str(relay).unwrap());
        assert_success(run_hooked(&session, "app.mjs", &format!("identity {aspect}")));
    }
}

#[test]
#[ignore = "needs Node 24"]
fn unregistered_listener_is_an_error() {
    let session = create_session("program", "talk");
    let stderr = String::from_utf8(run_hooked(&session, "app.mjs", "ends exit").stderr).unwrap();
    assert!(stderr.contains("nothing supplies the listener talk.on_leaf; register it first"), "{stderr}");
}

/// Returns the number of calls of `tick` in the merged report of all threads, and the program's own count in shared
/// memory.
fn count_ticks(scenario: &str) -> (u64, u64) {
    let session = create_session("shared", "calls");
    let output = run_hooked(&session, "threads.mjs", scenario);
    let in_memory = String::from_utf8_lossy(&output.stdout).trim().parse().unwrap_or(0);
    assert_eq!(assert_success(output), "");
    let note = "note: the program or one of its threads ended with an error: Error: on purpose\n";
    let expected_notes = if scenario.starts_with("throws") { note } else { "" };
    assert_eq!(assert_success(capture_weave(&session, "report woven.wasm weave-state")), expected_notes);
    (read_state(&session, &["weave-state"])["calls.calls"][0]["value"].as_u64().unwrap(), in_memory)
}

#[test]
#[ignore = "needs Node 24"]
fn worker_counts_are_complete() {
    for behaviour in ["returns", "throws", "idles", "waits"] {
        for end in ["exit", "terminate"] {
            assert_eq!(count_ticks(&format!("{behaviour} {end}")), (3007, 3007), "{behaviour} {end}");
        }
    }
    for end in ["exit", "terminate"] {
        assert_eq!(count_ticks(&format!("nests {end}")), (6007, 6007), "{end}");
    }
}

#[test]
#[ignore = "needs Node 24"]
fn terminated_busy_worker_saves_partial_counts() {
    let (counted, in_memory) = count_ticks("spins terminate");
    assert!((3010..=in_memory + 3).contains(&counted), "{counted} of {in_memory}");
}

#[test]
#[ignore = "needs Node 24 and Chromium"]
fn single_script_tag_hooks_a_page() {
    let session = create_session("program", "watch");
    assert_success(run_node(&session, &[], "page.mjs", "tags"));
    for saved in ["module.state", "deferred.state"] {
        assert_eq!(read_state(&session, &[saved]), create_watch_state(97, 1, [4, 2], &[(1, 3)]), "{saved}");
    }
    assert_eq!(read_state(&session, &["worker.state"]), create_watch_state(98, 1, [1, 1], &[(2, 1)]));
}

#[test]
#[ignore = "needs Node 24"]
fn legacy_catch_row_has_same_way_as_advice() {
    let aspect = "state = { n = { type = 'u64', per = 'shadow' }, way = { type = 'u32', per = 'shadow' } }
        advice = [{ before = 'handler()', do = 'n += 1' }, { before = 'handler()', do = 'way = jp.way' }]";
    let script =
        "new WebAssembly.Instance(new WebAssembly.Module(require('fs').readFileSync('woven.wasm'))).exports.run()";
    for opt in ["none", "full"] {
        let mut session = Session::with_files(&[("a.toml", aspect), ("app.cjs", script)]);
        session.copy("tests/loader/legacy.wat", "in.wat");
        session.run_unrecorded(&format!("-a a.toml in.wat -o woven.wasm --opt {opt}"));
        session.run_unrecorded("loader -o weave.mjs");
        session.run_tool("NODE", "node --import ./weave.mjs app.cjs");
        let state = read_state(&session, &["weave-state"]);
        let rows = |name: &str| -> Value {
            state[name].as_array().unwrap().iter().map(|row| json!([row["way"], row["value"]])).collect()
        };
        assert_eq!(rows("a.n"), json!([[0, 0], [0, 1], [1, 2], [2, 3]]), "with --opt {opt}");
        assert_eq!(rows("a.way"), json!([[0, 0], [0, 0], [1, 1], [2, 2]]), "with --opt {opt}");
    }
}
