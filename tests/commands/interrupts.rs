//! On SIGINT, `weave run` writes its report and exits with status 130.

use crate::fixtures::{create_wasi_command, get_call_count};
use crate::session::Session;
use serde_json::{Value, json};
use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::Duration;
use testkit::process::{send_sigint, wait_for_exit};

/// Runs a program that prints a line and then runs `body`. Sends SIGINT after that line, and returns the report.
fn run_and_interrupt(body: &str) -> Value {
    let session = Session::with_files(&[(
        "waits.wat",
        &create_wasi_command(&format!("(call $say (i32.const 64) (i32.const 6)) {body}")),
    )]);
    let mut command = session.create_command("run --aspect count --report run.json waits.wat");
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    // Gives the program time to reach the loop or the read. The assertions hold even if it has not.
    std::thread::sleep(Duration::from_millis(300));
    send_sigint(&child);
    assert_eq!(wait_for_exit(&mut child), Some(130));
    let report = session.read_json("run.json");
    assert_eq!(report["ended"], json!({ "kind": "interrupted" }));
    report
}

#[test]
fn sigint_in_busy_loop_writes_report() {
    let report = run_and_interrupt("(loop $ever (br $ever))");
    assert_eq!(
        [get_call_count(&report, "main"), get_call_count(&report, "say"), get_call_count(&report, "copy")],
        [1, 1, 0]
    );
}

#[test]
fn sigint_during_blocking_read_writes_report() {
    let report = run_and_interrupt("(call $copy (i32.const 0))");
    assert_eq!(get_call_count(&report, "main"), 1);
    assert!(get_call_count(&report, "copy") <= 1);
}
