//! Runs the examples in README.md, docs/ and docs/hosts/, each page in its own temporary directory.
//!
//! - The directory starts with copies of `samples/` and `docs/`.
//! - A fenced block that names a file, as in `toml calls.toml`, is written there.
//! - In a `console` block, each line after `$ ` is a shell command that must succeed, and the lines
//!   below it are what it writes to both streams. `...` stands for any text within a line, or alone
//!   for any lines.
//! - A `console node` block needs Node, and runs only with the ignored tests.
//! - So does a `console chromium` block. Before it, Chromium opens `index.html` and calls `weave.download()`.
//!
//! `UPDATE_DOCS=1 cargo test --workspace --test docs` rewrites the outputs that differ.

use std::path::Path;
use std::process::Command;
use std::{env, fs};
use testkit::paths::{list_entries, resolve_path};

/// The README's first examples use this in place of `weave`, which is not installed yet.
const CARGO_RUN: &str = "cargo run --release --";

#[test]
fn examples_match_documented_output() {
    check_pages(false);
}

#[test]
#[ignore = "needs Node 24 and Chromium"]
fn node_examples_match_documented_output() {
    check_pages(true);
}

fn check_pages(with_node: bool) {
    let mut failures = Vec::new();
    let mut page_count = 0;
    let docs = ["docs", "docs/hosts"].into_iter().flat_map(|directory| list_entries(&resolve_path(directory)).unwrap());
    let docs = docs.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    for page in docs.chain([resolve_path("README.md")]) {
        let text = fs::read_to_string(&page).unwrap();
        if !text.contains(if with_node { "```console " } else { "```console" }) {
            continue;
        }
        page_count += 1;
        let (updated, differences) = run_page(&text, with_node);
        if !differences.is_empty() && env::var_os("UPDATE_DOCS").is_some() {
            fs::write(&page, updated).unwrap();
        } else {
            failures.extend(differences.iter().map(|difference| format!("{}: {difference}", page.display())));
        }
    }
    assert!(page_count > 0, "no page has such examples");
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

/// Runs the examples in `text`. Returns the page with the actual outputs, and a description of each difference.
fn run_page(text: &str, with_node: bool) -> (String, Vec<String>) {
    let directory = tempfile::tempdir().unwrap();
    for name in ["samples", "docs"] {
        copy_recursively(&resolve_path(name), directory.path());
    }

    let mut differences = Vec::new();
    let mut parts: Vec<_> = text.split("\n```").map(String::from).collect();
    for block in parts.iter_mut().skip(1).step_by(2) {
        let (info, body) = block.split_once('\n').expect("no block is empty");
        match info.split_whitespace().collect::<Vec<_>>()[..] {
            ["console", "node" | "chromium"] if !with_node => {}
            ["console"] | ["console", "node" | "chromium"] => {
                if info.ends_with("chromium") {
                    let visit = format!("node '{}' manual", resolve_path("tests/loader/page.mjs").display());
                    run_example(&visit, directory.path(), &mut differences);
                }
                assert!(body.starts_with("$ "), "a console block starts with a command:\n{body}");
                let examples =
                    body[2..].split("\n$ ").map(|example| run_example(example, directory.path(), &mut differences));
                *block = format!("{info}\n{}", examples.collect::<Vec<_>>().join("\n"));
            }
            [_, file] => fs::write(directory.path().join(file), format!("{body}\n")).unwrap(),
            _ => {}
        }
    }
    (parts.join("\n```"), differences)
}

/// `example` is a command and its expected output. Returns the command and its actual output.
fn run_example(example: &str, directory: &Path, differences: &mut Vec<String>) -> String {
    let (command, expected) = example.split_once('\n').unwrap_or((example, ""));
    let prelude = r#"exec 2>&1; weave() { "$WEAVE" "$@"; }; node() { command "${NODE:-node}" "$@"; }"#;
    let output = Command::new("sh")
        .args(["-c", &format!("{prelude}; {}", command.replace(CARGO_RUN, "weave"))])
        .envs([("WEAVE", env!("CARGO_BIN_EXE_weave")), ("NO_COLOR", "1")])
        .current_dir(directory)
        .output()
        .expect("the examples need `sh`");
    let actual = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success(), "`{command}` failed:\n{actual}");
    let actual: Vec<_> = actual.trim_end().lines().map(str::trim_end).collect();
    if lines_match(&expected.trim_end().lines().collect::<Vec<_>>(), &actual) {
        return format!("$ {example}");
    }
    differences.push(format!("$ {command}\n--- expected\n{expected}\n--- found\n{}\n", actual.join("\n")));
    format!("$ {command}\n{}", actual.join("\n")).trim_end().to_owned()
}

fn lines_match(expected: &[&str], actual: &[&str]) -> bool {
    match expected {
        [] => actual.is_empty(),
        [gap, rest @ ..] if gap.trim() == "..." => (0..=actual.len()).any(|skip| lines_match(rest, &actual[skip..])),
        [line, rest @ ..] => {
            actual.first().is_some_and(|actual_line| line_matches(line, actual_line)) && lines_match(rest, &actual[1..])
        }
    }
}

fn line_matches(expected: &str, actual: &str) -> bool {
    let Some((start, rest)) = expected.split_once("...") else { return expected == actual };
    let Some(actual) = actual.strip_prefix(start) else { return false };
    (0..=actual.len()).filter_map(|skip| actual.get(skip..)).any(|actual| line_matches(rest, actual))
}

/// Copies `source` into `parent_directory`, without any `target` directory.
fn copy_recursively(source: &Path, parent_directory: &Path) {
    let destination = parent_directory.join(source.file_name().unwrap());
    if source.is_file() {
        fs::copy(source, destination).unwrap();
    } else if !source.ends_with("target") {
        fs::create_dir(&destination).unwrap();
        list_entries(source).unwrap().iter().for_each(|entry| copy_recursively(entry, &destination));
    }
}
