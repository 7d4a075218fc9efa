//! `--single-memory`: every aspect gives the output and the reports of the default weave, with companion modules.

use crate::session::Session;
use runtime::{Report, embed};
use serde_json::Value;
use testkit::engine::format_json;
use wasmparser::{Validator, WasmFeatures};
use wasmtime::{Engine, Linker, Module, Store};

/// Together they use every kind of state that needs a private memory.
const ASPECTS: &str = "-a profile -a alloc -a callgraph -a memory -a coverage -a observer.toml";

const APP_SCRIPT: &str = "import fs from 'node:fs';
    const module = new WebAssembly.Module(fs.readFileSync('app.wasm'));
    for (const _ of [1, 2]) console.log(new WebAssembly.Instance(module).exports.main());";

fn create_session() -> Session {
    let session = Session::with_files(&[("app.mjs", APP_SCRIPT)]);
    for name in ["app.wat", "observer.toml", "host.js"] {
        session.copy(&format!("tests/single-memory/{name}"), name);
    }
    session.write("library.wasm", wat::parse_str(include_str!("../single-memory/library.wat")).unwrap());
    session
}

/// Weaves `default.wasm` and, with `--single-memory`, `app.wasm`. Returns the weave report of the latter.
fn weave_both(session: &mut Session, arguments: &str) -> String {
    session.run_unrecorded(&format!("{arguments} -o default.wasm"));
    let report = session.run_unrecorded(&format!("{arguments} --single-memory -o app.wasm"));
    let mut validator = Validator::new_with_features(WasmFeatures::all() - WasmFeatures::MULTI_MEMORY);
    validator.validate_all(&session.read("app.wasm")).unwrap();
    report
}

/// Asserts that both weaves give the same status, output and JSON report under `weave run`.
#[track_caller]
fn assert_same_runs(session: &Session, arguments: &str, expected_status: i32) {
    let [expected, actual] = ["default.wasm", "app.wasm"].map(|name| {
        // The file's name is the program's first argument, so it must not differ.
        session.write("run.wasm", session.read(name));
        let output = session.create_command(&format!("run run.wasm --report run.json {arguments}")).output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        assert_eq!(output.status.code(), Some(expected_status), "{stderr}");
        (stdout, stderr, session.read_json("run.json"))
    });
    assert_eq!(actual, expected);
}

fn read_report(session: &mut Session, module_name: &str, state_name: &str) -> Value {
    session.run_unrecorded(&format!("report {module_name} {state_name} --report state.json"));
    session.read_json("state.json")["state"].take()
}

/// Compares the state on `engine`, which is an environment variable and a default name, with the default weave's on Node 24.
/// `run_script` runs `app.wasm` on an engine, and saves its state under the given name.
fn compare_with_default(engine: (&str, &str), run_script: impl Fn(&Session, (&str, &str), &str)) {
    let mut session = create_session();
    weave_both(&mut session, &format!("{ASPECTS} app.wat"));
    session.run_unrecorded("loader -o weave.mjs");
    run_script(&session, engine, "actual");
    let actual = read_report(&mut session, "app.wasm", "actual");
    session.write("app.wasm", session.read("default.wasm"));
    run_script(&session, ("NODE", "node"), "expected");
    assert_eq!(actual, read_report(&mut session, "app.wasm", "expected"));
}

fn run_without_loader(session: &Session, (variable, program): (&str, &str), state_name: &str) {
    let output = session.run_tool(variable, &format!("{program} host.js"));
    session.write(state_name, serde_json::from_str::<Vec<u8>>(&output).unwrap());
}

fn run_with_loader(session: &Session, (variable, program): (&str, &str), state_name: &str) {
    let mut command = session.create_tool_command(variable, &format!("{program} --import ./weave.mjs app.mjs"));
    testkit::process::run_checked(command.env("WEAVE_STATE", state_name));
}

#[test]
fn runs_equal_default_after_return_and_trap() {
    let mut session = create_session();
    for options in ["", "--opt none --cflow stacks --around switch"] {
        let report = weave_both(&mut session, &format!("{ASPECTS} -a trace {options} app.wat"));
        assert!(report.contains("needs     the companion module weave:companion,"), "{report}");
        assert_same_runs(&session, "--invoke main", 0);
        assert_same_runs(&session, "--invoke crash", 134);
    }
}

#[test]
fn counters_need_no_companion() {
    let mut session = create_session();
    let report = weave_both(&mut session, "-a coverage -a instructions -a count -a gas -a depth app.wat");
    assert!(!report.contains("needs"), "{report}");
    assert_eq!(Module::new(&Engine::default(), session.read("app.wasm")).unwrap().imports().len(), 0);
}

#[test]
fn unoptimised_counts_need_no_stack_trace_and_no_companion() {
    let mut session = create_session();
    session.write(
        "trap.wat",
        r#"(module (memory 1) (func $leaf)
             (func (export "main") (call $leaf) (drop (i32.load (i32.const -1))) (call $leaf)))"#,
    );
    weave_both(&mut session, "-a callgraph -a instructions --opt none trap.wat");
    let [expected, actual] = ["default.wasm", "app.wasm"].map(|name| {
        let (woven, mut store) = (session.read(name), Store::new(&Engine::default(), ()));
        let module = Module::new(store.engine(), &woven).unwrap();
        let instance = wasmtime::Instance::new(&mut store, &module, &[]).unwrap();
        instance.get_typed_func::<(), ()>(&mut store, "main").unwrap().call(&mut store, ()).unwrap_err();
        format_json(&Report::read(&woven, &[&embed::save_state(&mut store, &instance).unwrap()], &[]).unwrap())
    });
    assert_eq!(actual, expected);
}

#[test]
fn companion_borrows_program_memory_for_wasi() {
    let mut session = create_session();
    session.copy("samples/calculator/tree.wasm", "tree.wasm");
    weave_both(&mut session, "-a strace -a profile tree.wasm --save-state /out/run.state");
    assert_same_runs(&session, "--dir .::/out -- '1 2 +'", 0);
    assert_eq!(read_report(&mut session, "app.wasm", "run.state"), session.read_json("run.json")["state"]);
}

#[test]
fn component_instantiates_its_companions() {
    let mut session = create_session();
    session.copy("docs/hosts/greet.wat", "greet.wat");
    session.copy("tests/components/nested.wat", "nested.wat");
    for aspects in ["-a profile -a callgraph", "-a profile -a trace"] {
        let report = weave_both(&mut session, &format!("{aspects} greet.wat"));
        assert!(!report.contains("the companion module"), "{report}");
        assert_same_runs(&session, "-- you me", 0);
        assert_same_runs(&session, "-- you crash me", 134);
        weave_both(&mut session, &format!("{aspects} nested.wat"));
        assert_same_runs(&session, "--invoke quadruple 1", 0);
    }
}

#[test]
fn state_can_be_read_and_reset_between_calls() {
    let mut session = create_session();
    weave_both(&mut session, "-a profile -a callgraph app.wat");
    let [expected, actual] = ["default.wasm", "app.wasm"].map(|name| {
        let (woven, engine) = (session.read(name), Engine::default());
        let (companions, mut store) = (embed::Companions::new(&engine, &woven).unwrap(), Store::new(&engine, ()));
        let module = Module::new(&engine, &woven).unwrap();
        let instance = companions.instantiate(&mut store, &Linker::new(&engine), &module).unwrap();
        let main = instance.get_typed_func::<(), i32>(&mut store, "main").unwrap();
        [false, false, true].map(|resets_first| {
            if resets_first {
                embed::reset(&mut store, &instance).unwrap();
            }
            main.call(&mut store, ()).unwrap();
            format_json(&Report::read(&woven, &[&embed::save_state(&mut store, &instance).unwrap()], &[]).unwrap())
        })
    });
    assert_eq!(actual, expected);
}

#[test]
fn missing_or_shared_companion_fails_instantiation() {
    let mut session = create_session();
    weave_both(&mut session, "-a profile app.wat");
    let (woven, engine) = (session.read("app.wasm"), Engine::default());
    let (module, mut store) = (Module::new(&engine, &woven).unwrap(), Store::new(&engine, ()));
    let mut linker = Linker::new(&engine);
    let error = linker.instantiate(&mut store, &module).unwrap_err().to_string();
    assert!(error.contains("unknown import: `weave:companion::"), "{error}");

    embed::Companions::new(&engine, &woven).unwrap().add_to_linker(&mut store, &mut linker).unwrap();
    linker.instantiate(&mut store, &module).unwrap();
    let error = format!("{:?}", linker.instantiate(&mut store, &module).unwrap_err());
    assert!(error.contains("weave:companion!weave:bind"), "{error}");
}

#[test]
#[ignore = "needs Node 24 as $NODE, Node 20 as $NODE20, and Bun"]
fn loader_instantiates_companions_on_node_20_and_bun() {
    compare_with_default(("NODE20", "node20"), run_with_loader);
    compare_with_default(("BUN", "bun"), run_with_loader);
}

#[test]
#[ignore = "needs Node 24 as $NODE, and jsc"]
fn documented_protocol_runs_on_jsc() {
    compare_with_default(("JSC", "jsc"), run_without_loader);
}
