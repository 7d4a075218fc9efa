//! `weave run` limits the time and memory of an untrusted module, and isolates advice state from it.

use crate::fixtures::{create_wasi_command, get_call_count};
use crate::session::Session;
use insta::assert_snapshot;

#[test]
fn timeout_still_writes_report() {
    let spins = create_wasi_command("(call $say (i32.const 64) (i32.const 6)) (loop $again (br $again))");
    let mut session = Session::with_files(&[("spins.wat", &spins), ("ends.wat", &create_wasi_command(""))]);
    session.run_weave("run -a count spins.wat --timeout 200ms --report r.json", 124);
    assert_eq!(
        (get_call_count(&session.read_json("r.json"), "say"), &session.read_json("r.json")["ended"]["kind"]),
        (1, &"interrupted".into())
    );
    session.run_weave("run ends.wat --timeout 600", 0);
    session.run_weave("run ends.wat --timeout soon", 2);
    assert_snapshot!(session.transcript);
}

#[test]
fn max_memory_applies_equally_to_woven_and_unwoven_modules() {
    let grows = r#"(module (memory 1) (table 0 funcref)
      (func (export "run") (result i32 i32)
        (loop $more (br_if $more (i32.ge_s (memory.grow (i32.const 1)) (i32.const 0))))
        (memory.size) (table.grow (ref.null func) (i32.const 100_000_000))))"#;
    let mut session = Session::with_files(&[
        ("grows.wat", grows),
        ("large.wat", r#"(module (memory 100) (func (export "run")))"#),
        ("many.wat", r#"(module (memory 16) (memory 16) (memory 16) (func (export "run")))"#),
        ("shared.wat", r#"(module (memory 1 100 shared) (func (export "run")))"#),
        (
            "allocates.toml",
            "state.m = { type = 'u32', key = 'u64', report = false }\nstate.n = 'u64'\n\
                         advice = [{ before = 'execution(*)', do = 'while true { m[n] = 1; n += 1 }' }]",
        ),
    ]);
    for (options, status) in [("grows.wat", 0), ("-a count grows.wat", 0), ("-a allocates.toml grows.wat", 134)] {
        session.run_weave(&format!("run {options} --max-memory 1MiB --invoke run"), status);
    }
    for module in ["large.wat", "many.wat", "shared.wat"] {
        session.run_weave(&format!("run {module} --max-memory 1M --invoke run"), 1);
    }
    assert_snapshot!(session.transcript);
}

#[test]
fn program_cannot_access_advice_state() {
    // The first two modules use the memory index and the global index that weaving would append.
    let mut session = Session::with_files(&[
        ("memory.wat", r#"(module (memory 1) (func (export "run") (i64.store 1 (i32.const 0) (i64.const 9))))"#),
        ("global.wat", r#"(module (func (export "run") (global.set 1 (i64.const 9))))"#),
        (
            "fills.wat",
            r#"(module (memory 1) (func $run (export "run") (result i64)
          (memory.fill (i32.const 0) (i32.const 255) (i32.const 65536)) (i64.load (i32.const 65536))))"#,
        ),
    ]);
    for module in ["memory.wat", "global.wat"] {
        session.assert_rejected(&format!("-a gas -a count {module} -o out.wasm"), "out.wasm");
    }
    session.run_weave("run -a gas -a count --set gas.budget=2000 fills.wat --invoke run --report r.json", 134);
    assert_eq!(
        (get_call_count(&session.read_json("r.json"), "run"), &session.read_json("r.json")["state"]["gas.left"]),
        (1, &970.into())
    );
}
