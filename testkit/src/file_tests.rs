//! Runs one test for each file in a directory, and compares its result with a snapshot or with another text.
//!
//! A test target that uses [`run_trials`] sets `harness = false`.

use crate::paths::{get_file_stem, list_files, resolve_path};
use anyhow::{Result, ensure};
use libtest_mimic::Arguments;
use std::path::Path;

pub use libtest_mimic::Trial;

/// Creates a test that prints the whole chain of causes if `check` fails.
pub fn create_trial(name: String, check: impl FnOnce() -> Result<()> + Send + 'static) -> Trial {
    Trial::test(name, move || check().map_err(|error| format!("{error:#}").into()))
}

/// Marks `trial` as ignored, as `#[ignore = reason]` does.
pub fn ignore_trial(trial: Trial, reason: &str) -> Trial {
    trial.with_kind(reason).with_ignored_flag(true)
}

/// Creates a test for each `NAME.case` below `directory`, which is relative to the repository root. The test
/// compares the result of `render` with the snapshot `NAME.snap` beside the file.
pub fn create_snapshot_trials(directory: &str, render: fn(&Path) -> Result<String>) -> Result<Vec<Trial>> {
    let paths = list_files(&resolve_path(directory), "case")?;
    ensure!(!paths.is_empty(), "{directory} has no .case files");
    let trials = paths.into_iter().map(|path| {
        create_trial(get_file_stem(&path), move || render(&path).map(|text| assert_snapshot(&path, &text)))
    });
    Ok(trials.collect())
}

fn assert_snapshot(case_path: &Path, actual: &str) {
    let mut settings = insta::Settings::clone_current();
    settings.set_prepend_module_to_snapshot(false);
    settings.set_omit_expression(true);
    settings.set_snapshot_path(case_path.parent().expect("a file has a parent directory"));
    settings.bind(|| insta::assert_snapshot!(get_file_stem(case_path), actual));
}

/// Runs the tests that the command line selects, and exits the process.
pub fn run_trials(trials: Vec<Trial>) -> ! {
    libtest_mimic::run(&Arguments::from_args(), trials).exit()
}

/// Fails with the first line that differs. For a JSON report, the error also names the state that has that line.
pub fn compare_texts(expected: &str, actual: &str) -> Result<()> {
    let mut last_key_line = "";
    for (expected_line, actual_line) in expected.lines().zip(actual.lines()) {
        if expected_line.starts_with('"') {
            last_key_line = expected_line;
        }
        ensure!(
            expected_line == actual_line,
            "under {last_key_line}\nexpected {expected_line}\n   found {actual_line}"
        );
    }
    ensure!(expected.len() == actual.len(), "expected {} bytes, found {}", expected.len(), actual.len());
    Ok(())
}
