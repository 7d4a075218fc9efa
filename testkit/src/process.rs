//! Runs child processes for tests. A failure message includes the command and its standard error.

use crate::paths::find_tool;
use anyhow::{Result, ensure};
use std::process::{Child, Command, Output};
use std::time::{Duration, Instant};

const EXIT_TIMEOUT: Duration = Duration::from_secs(60);
/// Node quotes the source line of an error. A longer line than this holds the bytes of a module.
const MAX_NODE_ERROR_LINE_BYTES: usize = 300;

/// Runs `command` to its end. Panics if it cannot be started.
#[track_caller]
pub fn capture_output(command: &mut Command) -> Output {
    command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"))
}

/// Runs `command` to its end. Panics unless its exit status is 0.
#[track_caller]
pub fn run_checked(command: &mut Command) -> Output {
    let output = capture_output(command);
    assert!(output.status.success(), "{command:?}: {}\n{}", output.status, decode_stderr(&output));
    output
}

pub fn decode_stderr(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into_owned()
}

/// Returns the exit code of `child`, or `None` if a signal ended it. Kills `child` after `EXIT_TIMEOUT`.
///
/// Unlike `Child::wait`, this keeps standard input open, so a child that is blocked in a read stays blocked.
pub fn wait_for_exit(child: &mut Child) -> Option<i32> {
    let deadline = Instant::now() + EXIT_TIMEOUT;
    while child.try_wait().unwrap().is_none() && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(20));
    }
    child.kill().unwrap();
    child.wait().unwrap().code()
}

#[track_caller]
pub fn send_sigint(child: &Child) {
    run_checked(Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())]));
}

/// Runs the ES module `script` under `$NODE` in a temporary directory, and returns its standard output.
pub fn run_node_script(script: &str) -> Result<String> {
    let directory = tempfile::tempdir()?;
    std::fs::write(directory.path().join("script.mjs"), script)?;
    let output = Command::new(find_tool("NODE", "node")).arg("script.mjs").current_dir(&directory).output()?;
    let stderr = decode_stderr(&output);
    let error_lines: Vec<_> = stderr.lines().filter(|line| line.len() < MAX_NODE_ERROR_LINE_BYTES).collect();
    ensure!(output.status.success(), "Node failed: {}", error_lines.join("\n"));
    Ok(String::from_utf8(output.stdout)?)
}
