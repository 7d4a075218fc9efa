//! `--timeout` ends the process with status 124 wherever it is blocked.

use crate::fixtures::create_wasi_command;
use crate::session::Session;
use std::process::{Child, Stdio};
use testkit::process::wait_for_exit;

const LISTENER_ASPECT: &str = r#"state.count = "u64"
    function = [{ signature = "on_call()" }]
    advice = [{ before = "call(*)", do = "count += 1; on_call()" }]"#;

/// Nothing reads from or writes to the pipes.
fn spawn_with_idle_pipes(session: &Session, arguments: &str) -> Child {
    let mut command = session.create_command(&format!("run --timeout 1 {arguments}"));
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

#[test]
fn blocked_program_times_out_and_writes_its_report() {
    let component = include_str!("../../docs/hosts/greet.wat");
    let session = Session::with_files(&[
        ("calls.wat", r#"(module (func $step) (func (export "_start") (loop (call $step) (br 0))))"#),
        ("writes.wat", &create_wasi_command("(loop (call $say (i32.const 0) (i32.const 10000)) (br 0))")),
        ("reads.wat", &create_wasi_command("(call $copy (i32.const 0))")),
        (
            "fills.wat",
            r#"(module (memory 2000) (func (export "_start")
                (loop (memory.fill (i32.const 0) (i32.const 1) (i32.const 131072000)) (br 0))))"#,
        ),
        ("sleeps.wat", component),
        (
            "greets.wat",
            &component.replace(
                "(call $put (i32.const 39) (i32.const 1))",
                "(loop (call $put (i32.const 0) (i32.const 999)) (br 0))",
            ),
        ),
        ("listener.toml", LISTENER_ASPECT),
    ]);
    let scenarios = [
        "-a trace calls.wat",
        "-a listener.toml calls.wat",
        "writes.wat",
        "reads.wat",
        "fills.wat",
        "sleeps.wat -- wait",
        "--deterministic sleeps.wat -- wait",
        "greets.wat -- you",
        "-a trace greets.wat -- you",
    ];
    let spawn =
        |(index, scenario)| spawn_with_idle_pipes(&session, &format!("--report {index}.json -a count {scenario}"));
    let mut children: Vec<_> = scenarios.iter().enumerate().map(spawn).collect();
    let statuses: Vec<_> = children.iter_mut().map(wait_for_exit).collect();
    assert_eq!(statuses, scenarios.map(|_| Some(124)));
    for (index, scenario) in scenarios.iter().enumerate() {
        let report = session.read_json(&format!("{index}.json"));
        assert_eq!(report["ended"]["kind"], "interrupted", "{scenario}");
        assert!(report["state"]["count.calls"].is_array(), "{scenario}");
    }
}

#[test]
fn uninterruptible_wait_and_blocked_report_time_out() {
    let waits = r#"(module (memory 1 1 shared)
        (func (export "_start") (drop (memory.atomic.wait32 (i32.const 0) (i32.const 0) (i64.const -1)))))"#;
    let functions: String =
        (0..200).map(|index| format!("(func ${}{index}) (func (call {}))", "f".repeat(999), 2 * index)).collect();
    let calls: String = (0..400).map(|index| format!("(call {index})")).collect();
    let returns = format!(r#"(module {functions} (func (export "_start") {calls}))"#);
    let session = Session::with_files(&[("waits.wat", waits), ("returns.wat", &returns)]);
    let mut children =
        ["waits.wat", "-a count --top 400 returns.wat"].map(|line| spawn_with_idle_pipes(&session, line));
    assert_eq!(children.each_mut().map(wait_for_exit), [Some(124); 2]);
}
