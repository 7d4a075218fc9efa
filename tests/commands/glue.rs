//! Which core modules of a component are skipped as generated glue.

use crate::session::Session;
use serde_json::json;

const SPIN: &str = "(drop (f32.const 1)) (loop $repeat (br $repeat))";
const NO_FLOATS: &str = r#"declare = [{ error = "instr(f32.*)", message = "no floats" }]"#;

/// A component whose export `spin` calls `second`'s export `entry`. `main` imports that through a shim.
fn build_component(second: &str, entry: &str) -> String {
    format!(
        r#"(component
             (core module $main
               (import "wasi_snapshot_preview1" "sched_yield" (func $yield))
               (memory (export "memory") 1)
               (func $main (export "_start") (call $yield)))
             (core module $shim
               (table (export "$imports") 1 funcref)
               (func (export "sched_yield") (call_indirect (i32.const 0))))
             (core module $fixup
               (import "" "0" (func $target)) (import "" "$imports" (table 1 funcref))
               (elem (i32.const 0) $target))
             (core module $second {second})
             (core instance $shim (instantiate $shim))
             (core instance $main (instantiate $main (with "wasi_snapshot_preview1" (instance $shim))))
             (core instance $second (instantiate $second (with "env" (instance $main)) (with "__main_module__" (instance $main))))
             (core instance (instantiate $fixup
               (with "" (instance (export "0" (func $second "{entry}")) (export "$imports" (table $shim "$imports"))))))
             (func (export "spin") (canon lift (core func $main "_start"))))"#
    )
}

fn list_skipped(session: &mut Session, aspect: &str) -> Vec<serde_json::Value> {
    session.run_unrecorded(&format!("-a {aspect} app.wat -o out.wasm --weave-report weave.json"));
    session.read_json("weave.json")["skipped"]
        .as_array()
        .unwrap()
        .iter()
        .map(|module| module["reason"].clone())
        .collect()
}

#[test]
fn names_of_generated_glue_do_not_exempt_a_module() {
    for marker in [
        r#"(func (export "cabi_import_realloc"))"#,
        r#"(func (export "cabi_export_realloc"))"#,
        r#"(table (export "$imports") 1 funcref)"#,
        r#"(import "__main_module__" "_start" (func))"#,
    ] {
        let component = build_component(&format!(r#"{marker} (func (export "work") {SPIN})"#), "work");
        let mut session = Session::with_files(&[("app.wat", &component), ("floats.toml", NO_FLOATS)]);
        assert_eq!(list_skipped(&mut session, "count"), [json!("a shim of indirect calls"), json!("no code")]);
        session.run_weave("run -a gas --set gas.budget=1000 app.wat --invoke spin", 134);
        session.run_weave("-a floats.toml app.wat -o out.wasm", 1);
    }
}

#[test]
fn guards_are_woven_into_a_module_that_imitates_the_adapter() {
    let adapter = format!(r#"(import "env" "memory" (memory 1)) (func (export "sched_yield") {SPIN})"#);
    let mut session =
        Session::with_files(&[("app.wat", &build_component(&adapter, "sched_yield")), ("floats.toml", NO_FLOATS)]);
    assert_eq!(list_skipped(&mut session, "count").last(), Some(&json!("the WASI preview 1 adapter")));
    assert_eq!(list_skipped(&mut session, "gas").len(), 2);
    session.run_weave("run -a gas --set gas.budget=1000 app.wat --invoke spin", 134);
    session.run_weave("-a floats.toml app.wat -o out.wasm", 1);
}
