//! `weave report` counts neither the state of an earlier run nor one file twice.

use crate::fixtures::{create_wasi_command, get_call_count};
use crate::session::Session;

/// Traps if it has an environment variable.
const BODY: &str = "(drop (call $environ_sizes_get (i32.const 16) (i32.const 20)))
    (if (i32.load (i32.const 16)) (then unreachable))";

fn create_saved_state() -> Session {
    let mut session = Session::with_files(&[("app.wat", &create_wasi_command(BODY)), ("states/readme", "")]);
    session.run_unrecorded("-a count app.wat -o woven.wasm --save-state states/run.state");
    session.run_unrecorded("run woven.wasm --dir .");
    session
}

fn count_main_calls(session: &mut Session, states: &str) -> u64 {
    session.run_unrecorded(&format!("report woven.wasm {states} --report run.json"));
    get_call_count(&session.read_json("run.json"), "main")
}

#[test]
fn trapping_run_removes_stale_state() {
    let mut session = create_saved_state();
    assert_eq!(count_main_calls(&mut session, "states/run.state"), 1);
    session.run_weave("run woven.wasm --dir . --env TRAP=1", 134);
    session.run_weave("report woven.wasm states/run.state", 1);
    session.run_weave("report woven.wasm states", 1);
    session.run_unrecorded("run woven.wasm --dir .");
    assert_eq!(count_main_calls(&mut session, "states"), 1);
}

#[test]
fn second_call_of_start_keeps_the_saved_state() {
    // `weave run` calls `_initialize` before `_start`.
    let mut session = create_saved_state();
    let text = wasmprinter::print_bytes(session.read("woven.wasm")).unwrap();
    let export = text.lines().find(|line| line.contains(r#"(export "_start""#)).unwrap();
    session.write("twice.wat", text.replace(export, &(export.replacen("_start", "_initialize", 1) + export)));
    session.run_unrecorded("run twice.wat --dir .");
    assert_eq!(count_main_calls(&mut session, "states"), 1);
}

#[test]
#[cfg(unix)]
fn one_file_counts_once() {
    let mut session = create_saved_state();
    let directory = session.get_path("states");
    std::os::unix::fs::symlink("run.state", directory.join("symbolic.state")).unwrap();
    std::fs::hard_link(directory.join("run.state"), directory.join("hard.state")).unwrap();
    for states in [
        "states/run.state ./states/../states/run.state",
        "states/symbolic.state states/hard.state",
        "states/run.state states",
        "states states/",
    ] {
        assert_eq!(count_main_calls(&mut session, states), 1, "{states}");
    }
    // Two runs can save equal bytes.
    session.write("other.state", session.read("states/run.state"));
    assert_eq!(count_main_calls(&mut session, "states other.state"), 2);
}
