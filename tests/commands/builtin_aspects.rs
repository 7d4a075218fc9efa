//! The built-in aspects on the output of real compilers, and with a real clock. `cases/builtin-*` has the other tests.

use crate::session::Session;
use serde_json::Value;
use std::collections::BTreeMap;
use std::process::Command;
use testkit::process::{decode_stderr, run_checked};

/// A session in which every command must succeed without a warning.
struct StrictSession(Session);

impl StrictSession {
    fn with_source(source: &str) -> StrictSession {
        let session = Session::with_files(&[]);
        session.copy(&format!("tests/builtin/{source}"), source);
        StrictSession(session)
    }

    /// Returns standard output.
    #[track_caller]
    fn run(&self, mut command: Command) -> String {
        let output = run_checked(command.current_dir(&self.0.directory));
        assert!(!decode_stderr(&output).contains("warning"), "{command:?}:\n{}", decode_stderr(&output));
        String::from_utf8(output.stdout).unwrap()
    }

    #[track_caller]
    fn run_tool(&self, variable: &str, line: &str) -> String {
        self.run(self.0.create_tool_command(variable, line))
    }

    fn compile_c(&self, line: &str) {
        self.run_tool("CLANG", &format!("clang-19 --target=wasm32-wasi -o in.wasm {line}"));
    }

    fn compile_rust(&self, line: &str) {
        let common = "--edition 2024 --crate-type cdylib --target wasm32-unknown-unknown -o in.wasm";
        self.run_tool("WASM_RUSTC", &format!("rustc {common} {line}"));
    }

    fn write_report(&self, file: &str, line: &str) -> String {
        self.run(self.0.create_command(&format!("run --report {file} {line}")));
        self.0.read_text(file)
    }

    fn read_state(&self, line: &str) -> Value {
        serde_json::from_str::<Value>(&self.write_report("run.json", line)).unwrap()["state"].take()
    }

    /// Runs `coverage` with the arguments `line`, and returns the count of each line of `source` from the lcov report.
    fn count_lines(&self, source: &str, line: &str) -> BTreeMap<u32, u64> {
        let lcov = self.write_report("run.lcov", &format!("-a coverage in.wasm {line}"));
        let record = lcov.split("SF:").find(|record| record.lines().next().is_some_and(|path| path.ends_with(source)));
        let counts = record.unwrap().lines().filter_map(|line| line.strip_prefix("DA:")?.split_once(','));
        counts.map(|(line, count)| (line.parse().unwrap(), count.parse().unwrap())).collect()
    }
}

fn list_values(table: &Value) -> impl Iterator<Item = u64> {
    table.as_array().unwrap().iter().map(|row| row["value"].as_u64().unwrap())
}

/// Returns the totals of allocated bytes, allocated blocks, leaked bytes and double frees.
fn sum_heap_tables(state: &Value) -> [u64; 4] {
    ["bytes", "blocks", "leaked", "double_frees"].map(|name| list_values(&state[format!("alloc.{name}")]).sum())
}

#[test]
fn profile_attributes_time_to_the_running_stack() {
    let session = StrictSession::with_source("sleeps.wat");
    let without = session.read_state("-a profile --set profile.by=time --set profile.scope=!sleeps sleeps.wat");
    assert!((1..300_000_000).contains(&list_values(&without["profile.time"]).sum::<u64>()), "{without}");

    let state = session.read_state("-a profile --set profile.by=time sleeps.wat");
    assert_eq!(state.as_object().unwrap().keys().collect::<Vec<_>>(), ["profile.time"]);
    let rows = state["profile.time"].as_array().unwrap();
    let milliseconds = |function: &str| {
        rows.iter().find(|row| row["function"] == function).unwrap()["value"].as_u64().unwrap() / 1_000_000
    };
    // System load can only lengthen the sleep, and is unlikely to add 300 ms to another function.
    assert!((300..10_000).contains(&milliseconds("sleeps")), "{rows:?}");
    assert!(milliseconds("main") < 300 && milliseconds("returns") < 300, "{rows:?}");
}

#[test]
#[ignore = "needs clang with wasi-libc"]
fn alloc_tracks_the_c_allocator() {
    let session = StrictSession::with_source("heap.c");
    for level in ["-O0", "-O2"] {
        session.compile_c(&format!("{level} heap.c"));
        let state = session.read_state("-a alloc in.wasm");
        assert_eq!(sum_heap_tables(&state), [5388, 13, 100 + 21 + 30 + 2, 1], "with {level}");
        assert_eq!(state["alloc.peak"], 100 + 21 + 1 + 5000);
    }
}

#[test]
#[ignore = "needs rustc with the wasm32-unknown-unknown target"]
fn alloc_tracks_the_rust_allocator() {
    let session = StrictSession::with_source("heap.rs");
    for level in ["-Copt-level=0", "-O", "-O -Clto"] {
        session.compile_rust(&format!("{level} heap.rs"));
        let state = session.read_state("-a alloc in.wasm --invoke allocate");
        assert_eq!(sum_heap_tables(&state), [10 + 5000 + 300 + 77, 4, 77, 0], "with {level}");
    }
}

#[test]
#[ignore = "needs clang with wasi-libc, gcc and gcov"]
fn coverage_line_counts_match_gcov() {
    let session = StrictSession::with_source("lines.c");
    session.compile_c("-g -O0 lines.c");
    let line_counts = session.count_lines("lines.c", "");
    session.run_tool("GCC", "gcc --coverage -O0 lines.c -o lines");
    session.run(Command::new(session.0.get_path("lines")));
    let mut compared_count = 0;
    for row in session.run_tool("GCOV", "gcov --stdout lines.gcda").lines().filter(|row| row.ends_with(';')) {
        let mut fields = row.split(':').map(|field| field.trim_matches([' ', '*']).replace("#####", "0"));
        let (count, line) = (fields.next().unwrap().parse::<u64>(), fields.next().unwrap().parse().unwrap());
        // For a few lines, only one of the compilers generates code.
        if let (Ok(count), Some(&actual)) = (count, line_counts.get(&line)) {
            assert_eq!(actual, count, "{row}");
            compared_count += 1;
        }
    }
    assert!(compared_count > 80, "only {compared_count} lines were compared");
}

#[test]
#[ignore = "needs rustc with the wasm32-unknown-unknown target"]
fn coverage_attributes_inlined_code_to_its_source_lines() {
    let session = StrictSession::with_source("heap.rs");
    session.compile_rust("-O -g heap.rs");
    let calls = session.write_report("run.json", "-a count in.wasm --invoke squares 10");
    assert!(calls.contains("\"squares\"") && !calls.contains("::square\""), "`square` was not inlined");
    assert_eq!(session.count_lines("heap.rs", "--invoke squares 10").get(&7), Some(&12));
}
