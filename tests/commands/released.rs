//! Modules, saved state, reports and aspects of earlier releases still open, with the same content.

use crate::session::Session;
use serde_json::Value;
use std::fs;

const DIRECTORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/released/format-1");
const MODULE_NAMES: [&str; 4] = ["app-counts", "app-stacks", "tiny-coverage", "tiny-single-memory"];

fn create_session(name: &str) -> Session {
    let session = Session::with_files(&[]);
    for extension in ["wasm", "state", "json"] {
        session.copy(&format!("{DIRECTORY}/{name}.{extension}"), &format!("released.{extension}"));
    }
    session
}

/// `actual` may have additional fields in any object. Arrays must have the same rows in the same order.
fn assert_contains(actual: &Value, expected: &Value, path: &str) {
    match (actual, expected) {
        (Value::Object(actual_fields), Value::Object(expected_fields)) => {
            for (key, expected_field) in expected_fields {
                let actual_field = actual_fields.get(key).unwrap_or_else(|| panic!("{path}/{key} is missing"));
                assert_contains(actual_field, expected_field, &format!("{path}/{key}"));
            }
        }
        (Value::Array(actual_rows), Value::Array(expected_rows)) => {
            assert_eq!(actual_rows.len(), expected_rows.len(), "row count of {path}");
            for (index, (actual_row, expected_row)) in actual_rows.iter().zip(expected_rows).enumerate() {
                assert_contains(actual_row, expected_row, &format!("{path}/{index}"));
            }
        }
        _ => assert_eq!(actual, expected, "{path}"),
    }
}

#[test]
fn saved_state_gives_the_released_report() {
    for name in MODULE_NAMES {
        let mut session = create_session(name);
        session.run_unrecorded("report released.wasm released.state --report current.json");
        assert_contains(&session.read_json("current.json"), &session.read_json("released.json"), name);
    }
}

#[test]
fn released_modules_run() {
    for name in MODULE_NAMES {
        let mut session = create_session(name);
        if name.starts_with("app") {
            assert_eq!(session.run_unrecorded("run released.wasm --report run.json --invoke main"), "6\n");
            assert_contains(
                &session.read_json("run.json")["state"],
                &session.read_json("released.json")["state"],
                name,
            );
        } else {
            session.copy("samples/tiny/tiny.wasm", "unwoven.wasm");
            let expected_output = session.run_unrecorded("run unwoven.wasm -- '3 + 4'");
            assert_eq!(session.run_unrecorded("run released.wasm --report run.json -- '3 + 4'"), expected_output);
            let [actual_states, expected_states] = ["run.json", "released.json"]
                .map(|file| session.read_json(file)["state"].as_object().unwrap().keys().cloned().collect::<Vec<_>>());
            assert_eq!(actual_states, expected_states);
        }
    }
}

#[test]
fn diff_reads_released_reports() {
    for name in MODULE_NAMES {
        let mut session = create_session(name);
        session.run_unrecorded("report released.wasm released.state --report current.json");
        let report = session.read_json("released.json");
        let states = report["state"].as_object().unwrap().keys();
        let gates: String = states.map(|state| format!(" --fail-above {state}=0 --fail-below {state}=0")).collect();
        let output = session.run_unrecorded(&format!("diff released.json current.json{gates}"));
        assert_eq!(output.matches("unchanged").count(), report["state"].as_object().unwrap().len(), "{output}");
    }
}

#[test]
fn released_aspects_weave() {
    let mut session = Session::with_repository_files(&["docs/app.wat", "samples/tiny/tiny.wasm"]);
    let entries: Vec<_> = fs::read_dir(format!("{DIRECTORY}/aspects")).unwrap().map(Result::unwrap).collect();
    assert_eq!(entries.len(), 16);
    for entry in entries {
        let file_name = entry.file_name().into_string().unwrap();
        session.write(&file_name, fs::read(entry.path()).unwrap());
        for module in ["docs/app.wat", "samples/tiny/tiny.wasm"] {
            session.run_unrecorded(&format!("-a ./{file_name} {module} -o woven.wasm"));
            wasmparser::validate(&session.read("woven.wasm")).unwrap();
        }
    }
}
