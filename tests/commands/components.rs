//! Components: which core modules are woven, how the component type changes, and how `weave run` runs them.

use crate::session::Session;
use runtime::embed::component as embed;
use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use testkit::process::send_sigint;
use wasmtime::component::{Component, Linker};
use wasmtime::{Engine, Store};

const GREET: &str = include_str!("../../docs/hosts/greet.wat");
const NESTED: &str = include_str!("../components/nested.wat");

fn create_session(aspect: &str) -> Session {
    Session::with_files(&[("greet.wat", GREET), ("nested.wat", NESTED), ("a.toml", aspect)])
}

fn list_imports_and_exports(wasm: &[u8]) -> [Vec<String>; 2] {
    let engine = Engine::default();
    let ty = Component::from_binary(&engine, wasm).unwrap().component_type();
    [
        ty.imports(&engine).map(|(name, _)| name.to_owned()).collect(),
        ty.exports(&engine).map(|(name, _)| name.to_owned()).collect(),
    ]
}

#[test]
fn interface_is_unchanged_without_reported_state() {
    let mut session =
        create_session(r#"advice = [{ around = "execution(double) && args(n)", do = "proceed(n + 1)" }]"#);
    session.run_unrecorded("--aspect a.toml nested.wat -o out.wasm");
    assert_eq!(
        list_imports_and_exports(&session.read("out.wasm")),
        list_imports_and_exports(&wat::parse_str(NESTED).unwrap())
    );
    assert_eq!(session.run_unrecorded("run out.wasm --invoke quadruple 1"), "10\n");
}

#[test]
fn command_reports_after_return_exit_and_trap() {
    let mut session = create_session(
        r#"state.calls = { type = "u64", per = "function" }
           state.exits = "u32"
           advice = [{ before = "execution(*)", do = "calls += 1" }, { before = "exit()", do = 'exits += 1; print("bye")' }]"#,
    );
    session.run_unrecorded("--aspect a.toml greet.wat -o out.wasm");
    for (names, status) in [("you me", 0), ("", 1), ("you quit me", 1), ("you crash me", 134)] {
        session.run_weave(&format!("run out.wasm -- {names}"), status);
    }
    session.run_weave("run greet.wat -- unwoven", 0);
    insta::assert_snapshot!(session.transcript);
}

#[test]
fn counts_are_exact_after_trap_or_exit() {
    let mut session = create_session("");
    let aspects = "--aspect blocks --aspect instructions --aspect profile --aspect gas";
    for (last, status) in [("crash", 134), ("quit", 1)] {
        for opt in ["none", "full"] {
            session
                .run_weave(&format!("run {aspects} --opt {opt} greet.wat --report {opt}.json -- you {last}"), status);
        }
        assert_eq!(session.read_json("none.json")["state"], session.read_json("full.json")["state"]);
    }
}

#[test]
fn trap_in_first_of_two_instances_leaves_exact_counts() {
    let mut session = Session::with_files(&[(
        "instances.wat",
        r#"(component
             (core module $m (func (export "f") (param i32) (drop (i32.div_u (i32.const 1) (local.get 0))) (nop)))
             (core instance $first (instantiate $m))
             (core instance $second (instantiate $m))
             (func (export "f") (param "n" u32) (canon lift (core func $first "f"))))"#,
    )]);
    session.run_weave("run --aspect instructions instances.wat --invoke f 0 --report run.json", 134);
    assert_eq!(session.read_json("run.json")["state"]["instructions.total"], 3);
}

#[test]
#[cfg(unix)]
fn sigint_during_wait_writes_report() {
    let session = create_session("");
    let mut run = session.create_command("run --aspect count greet.wat --report run.json -- wait");
    let mut child = run.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    assert_eq!(BufReader::new(child.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap(), "hello, wait");
    send_sigint(&child);
    assert_eq!(child.wait().unwrap().code(), Some(130));
    let report = session.read_json("run.json");
    assert_eq!(report["ended"]["kind"], "interrupted");
    assert_eq!(report["state"]["count.calls"].as_array().unwrap().len(), 4);
}

#[test]
fn print_and_clock_work_where_import_calls_are_forbidden() {
    let mut session = create_session("");
    session.run_weave("run --aspect trace --set trace.scope=!put greet.wat -- you", 0);
    session.run_weave("run --aspect trace nested.wat --invoke quadruple 3", 0);
    session.run_unrecorded("run --aspect profile --set profile.by=time greet.wat -- you");
    insta::assert_snapshot!(session.transcript);
}

#[test]
fn core_modules_are_checked_together_and_reported_separately() {
    let mut session = create_session(
        r#"state.n = { type = "u64", per = "shadow" }
           advice = [{ before = "execution(*)", expect = "3", do = "n += 1" },
                     { before = "execution(tidy)", do = "n += 10" }, { before = "execution(quadrupel)", do = "n += 1" }]"#,
    );
    session.run_weave("run --aspect a.toml nested.wat --report run.json --invoke quadruple 3", 0);
    session.record_file("run.json");
    session.run_weave("run --aspect profile nested.wat --invoke quadruple 3", 0);
    session.run_weave("explain --aspect a.toml nested.wat", 0);
    insta::assert_snapshot!(session.transcript);
}

#[test]
fn embedding_host_reads_state_and_calls_exported_functions() {
    let mut session = create_session("");
    session.run_unrecorded("--aspect count --aspect gas --aspect trace --set trace.scope=tidy nested.wat -o out.wasm");
    let (mut store, lines) = (Store::new(&Engine::default(), ()), Arc::new(Mutex::new(Vec::new())));
    let (mut linker, captured_lines) = (Linker::new(store.engine()), lines.clone());
    embed::add_to_linker(&mut linker, move |line| captured_lines.lock().unwrap().push(line.to_owned())).unwrap();
    let component = Component::from_binary(store.engine(), &session.read("out.wasm")).unwrap();
    let instance = linker.instantiate(&mut store, &component).unwrap();
    instance.get_typed_func::<(i64,), ()>(&mut store, "gas-set-n3").unwrap().call(&mut store, (100,)).unwrap();
    let quadruple = instance.get_typed_func::<(u32,), (u32,)>(&mut store, "quadruple").unwrap();
    assert_eq!(quadruple.call(&mut store, (5,)).unwrap(), (20,));
    let left = instance.get_typed_func::<(), (i64,)>(&mut store, "gas-left-n3").unwrap().call(&mut store, ());
    assert_eq!(left.unwrap(), (97,));
    embed::exit(&mut store, &instance).unwrap();
    assert_eq!(*lines.lock().unwrap(), ["tidy(10)", "tidy(20)"]);
    session.write("run.state", embed::save_state(&mut store, &instance).unwrap());
    session.run_unrecorded("report out.wasm run.state --report run.json");
    let calls = session.read_json("run.json")["state"]["count.calls"].take();
    let counts: Vec<_> =
        calls.as_array().unwrap().iter().map(|row| format!("{} {}", row["function"], row["value"])).collect();
    assert_eq!(counts, [r#""double" 2"#, r#""tidy" 2"#, r#""quadruple" 1"#]);
}

#[test]
fn stub_imports_stubs_only_non_wasi_imports() {
    let other = r#"(import "my:app/other" (instance (export "own" (type (sub resource)))
        (export "stream" (type (eq $stream))) (export "f" (func)))) (core module $libc"#;
    let mut session = Session::with_files(&[("in.wat", &GREET.replace("(core module $libc", other))]);
    let calls = r#"(component (import "f" (func $f)) (core func $f (canon lower (func $f)))
        (core module (import "" "f" (func)) (func (export "g") (call 0)))
        (core instance $i (instantiate 0 (with "" (instance (export "f" (func $f))))))
        (func (export "g") (canon lift (core func $i "g"))))"#;
    session.write("calls.wat", calls);
    assert_eq!(session.run_unrecorded("run --stub-imports in.wat -- you"), "hello, you\n");
    session.run_weave("run calls.wat --invoke g", 1);
    session.run_weave("run --stub-imports calls.wat --invoke g", 134);
    insta::assert_snapshot!(session.transcript);
}

#[test]
fn unsupported_inputs_and_options_are_rejected() {
    let mut session = create_session(r#"function = [{ signature = "heard()" }]"#);
    session.write("rule.toml", r#"declare = [{ error = "execution(tidy || quadruple)", message = "not here" }]"#);
    session.write("few.toml", r#"advice = [{ before = "execution(*)", expect = "2", do = "" }]"#);
    session.write("clash.toml", r#"function = [{ signature = "f()", export = "Quadruple", do = "" }]"#);
    session.write("names.txt", "0:f");
    session.write("cut.wasm", &wat::parse_str(NESTED).unwrap()[..60]);
    session.run_unrecorded("--aspect count nested.wat -o woven.wasm");
    for input in ["woven.wasm", "cut.wasm", "nested.wat --names names.txt", "greet.wat --save-state s"] {
        session.assert_rejected(&format!("--aspect count {input} -o out.wasm"), "out.wasm");
    }
    for aspect in ["a", "rule", "few", "clash"] {
        session.assert_rejected(&format!("--aspect {aspect}.toml nested.wat -o out.wasm"), "out.wasm");
    }
    let grows = r#"state.m = { type = "u32", key = "u32", report = false }
        state.n = "u32"
        advice = [{ before = "exit()", do = "while n < 100000 { m[n] = 1; n += 1 }" }]"#;
    session.write("grows.toml", grows);
    session.run_weave("run --aspect grows.toml greet.wat -- quit", 134);
    session.run_weave("run --aspect grows.toml greet.wat -- you", 0);
    for arguments in ["", "--invoke quadruple -1", "--print-compilation"] {
        session.assert_rejected(&format!("run woven.wasm --report run.json {arguments}"), "run.json");
    }
    insta::assert_snapshot!(session.transcript);
}
