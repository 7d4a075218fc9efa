//! `print` and `--save-state` never write to a file of the program's that has descriptor 2.

use crate::session::Session;
use testkit::process::{decode_stderr, run_checked};

const NODE_HOST: &str = "import fs from 'node:fs';
import { WASI } from 'node:wasi';
const wasi = new WASI({ version: 'preview1', preopens: { '.': '.' } });
wasi.start((await WebAssembly.instantiate(fs.readFileSync('woven.wasm'), wasi.getImportObject())).instance);";

const ASPECT: &str = r#"advice = [{ before = "execution(write_data)", do = 'print("advice line")' }]"#;

/// Code that leaves the descriptor of `data.txt` on the stack, and whether standard error is still open after it.
const SCENARIOS: [(&str, bool); 9] = [
    ("(drop (call $close (i32.const 2))) (call $open)", false),
    ("(drop (call $renumber (call $open) (i32.const 2))) (i32.const 2)", false),
    ("(drop (call_indirect (type $close) (i32.const 2) (i32.const 0))) (call $open)", false),
    ("(drop (call_ref $close (i32.const 2) (ref.func $close))) (call $open)", false),
    ("(drop (call_ref $close (i32.const 2) (global.get $close_reference))) (call $open)", false),
    ("(drop (call $close_again (i32.const 2))) (call $open)", false),
    ("(drop (call $renumber (i32.const 2) (i32.const 0))) (call $open)", true),
    ("(drop (call $renumber (i32.const 99) (i32.const 2))) (call $open)", true),
    ("(drop (call $close (call $open))) (call $open)", true),
];

fn create_session(scenario: &str) -> Session {
    let module = format!(
        r#"(module
  (type $close (func (param i32) (result i32)))
  (import "wasi_snapshot_preview1" "fd_close" (func $close (type $close)))
  (import "wasi_snapshot_preview1" "path_open" (func $path_open (param i32 i32 i32 i32 i32 i64 i64 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "fd_renumber" (func $renumber (param i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "fd_close" (func $close_again (type $close)))
  (memory (export "memory") 1)
  (table (export "table") funcref (elem $close))
  (global $close_reference (ref $close) (ref.func $close))
  (data (i32.const 16) "data.txt")
  (data (i32.const 32) "DATA\n")
  (data (i32.const 48) "\20\00\00\00\05\00\00\00")
  ;; oflags 9 is CREAT | TRUNC, and rights 64 is FD_WRITE.
  (func $open (result i32)
    (drop (call $path_open (i32.const 3) (i32.const 0) (i32.const 16) (i32.const 8)
      (i32.const 9) (i64.const 64) (i64.const 0) (i32.const 0) (i32.const 64)))
    (i32.load (i32.const 64)))
  (func $write_data (param i32) (drop (call $write (local.get 0) (i32.const 48) (i32.const 1) (i32.const 68))))
  (func (export "_start") {scenario} (call $write_data)))"#
    );
    Session::with_files(&[("app.wat", &module), ("aspect.toml", ASPECT), ("host.mjs", NODE_HOST)])
}

#[test]
fn run_prints_to_the_real_stderr() {
    for (scenario, _) in SCENARIOS {
        let mut session = create_session(scenario);
        session.run_weave("run -a aspect.toml app.wat --dir .", 0);
        assert_eq!(session.read_text("data.txt"), "DATA\n", "{scenario}");
        assert!(session.transcript.contains("! advice line\n"), "{scenario}: {}", session.transcript);
    }
}

#[test]
#[ignore = "needs Node 24"]
fn stock_host_prints_only_while_stderr_is_open() {
    for (scenario, is_stderr_open) in SCENARIOS {
        let mut session = create_session(scenario);
        session.run_unrecorded("-a aspect.toml app.wat -o woven.wasm");
        let output = run_checked(&mut session.create_tool_command("NODE", "node --no-warnings host.mjs"));
        assert_eq!(session.read_text("data.txt"), "DATA\n", "{scenario}");
        assert_eq!(decode_stderr(&output), if is_stderr_open { "advice line\n" } else { "" }, "{scenario}");
    }
}

#[test]
fn wrapped_imports_keep_their_names_and_are_not_reported_as_added() {
    let mut session = create_session(SCENARIOS[0].0);
    session.run_unrecorded("-a aspect.toml -a callgraph app.wat -o woven.wasm --weave-report weave.json");
    for field in ["imports", "supplied"] {
        assert_eq!(session.read_json("weave.json")[field], serde_json::json!([]));
    }
    session.run_unrecorded("run woven.wasm --dir . --report wrapped.json");
    session.run_unrecorded("run -a callgraph app.wat --dir . --report plain.json");
    assert_eq!(session.read_json("wrapped.json"), session.read_json("plain.json"));
}

#[test]
fn save_state_error_does_not_reach_the_data_file() {
    let mut session = create_session(SCENARIOS[0].0);
    session.run_unrecorded("-a count --single-memory app.wat -o woven.wasm --save-state missing/run.state");
    session.run_weave("run woven.wasm --dir .", 0);
    assert_eq!(session.read_text("data.txt"), "DATA\n");
    assert!(session.transcript.contains("! weave: cannot save state"), "{}", session.transcript);
}

#[test]
fn state_file_may_have_descriptor_2() {
    let mut session = create_session("(call $open) (drop (call $close (i32.const 2)))");
    session.run_unrecorded("-a count -a aspect.toml app.wat -o woven.wasm --save-state run.state");
    session.run_unrecorded("run woven.wasm --dir .");
    session.run_unrecorded("report woven.wasm run.state --report run.json");
    assert_eq!(crate::fixtures::get_call_count(&session.read_json("run.json"), "write_data"), 1);
}
