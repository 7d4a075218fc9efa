//! State after traps that an embedding host catches: reported traps are corrected, and unreported ones are errors.

use crate::session::Session;
use runtime::embed::{self, TrapLog};
use serde_json::{Value, json};
use testkit::engine::create_backtrace_engine;
use wasmtime::{Func, Instance, Module, Store};

/// `divide` and the table entry count their `prepare` and then trap on a divisor of 0. `check` traps explicitly.
const MODULE: &str = r#"(module
    (table (export "table") funcref (elem $divide_entry))
    (func $prepare) (func $commit)
    (func $divide (export "divide") (param i32)
        (call $prepare) (drop (i32.div_u (i32.const 1) (local.get 0))) (call $commit))
    (func $divide_entry (param i32) (call $divide (local.get 0)))
    (func $check (export "check") (param i32)
        (call $prepare) (if (i32.eqz (local.get 0)) (then unreachable)) (call $commit)))"#;

struct Host {
    session: Session,
    store: Store<()>,
    instance: Instance,
    log: TrapLog,
}

impl Host {
    fn new(weave_arguments: &str) -> Host {
        let mut session = Session::with_files(&[("in.wat", MODULE)]);
        session.run_unrecorded(&format!("{weave_arguments} in.wat -o app.wasm"));
        let mut store = Store::new(&create_backtrace_engine(), ());
        let module = Module::new(store.engine(), session.read("app.wasm")).unwrap();
        let instance = Instance::new(&mut store, &module, &[]).unwrap();
        let log = TrapLog::new(&mut store, &instance).unwrap();
        Host { session, store, instance, log }
    }

    fn get_function(&mut self, name: &str) -> Func {
        let table = self.instance.get_table(&mut self.store, "table").unwrap();
        let entry = *table.get(&mut self.store, 0).unwrap().unwrap_func().unwrap();
        self.instance.get_func(&mut self.store, name).unwrap_or(entry)
    }

    fn call_unlogged(&mut self, name: &str, argument: i32) {
        let result = self.get_function(name).call(&mut self.store, &[argument.into()], &mut []);
        assert_eq!(result.is_err(), argument == 0);
    }

    fn call_logged(&mut self, name: &str, argument: i32) {
        let function = self.get_function(name);
        let result = self.log.call(&mut self.store, |store| function.call(store, &[argument.into()], &mut []));
        assert_eq!(result.is_err(), argument == 0);
    }

    fn set_gas(&mut self, amount: i64) {
        let gas_set = self.instance.get_typed_func::<i64, ()>(&mut self.store, "gas_set").unwrap();
        gas_set.call(&mut self.store, amount).unwrap();
    }

    /// Returns the JSON report, or the error message.
    fn read_report(&mut self, arguments: &str) -> Result<Value, String> {
        self.session.write("run.state", self.log.save_state(&mut self.store).unwrap());
        let command = format!("report app.wasm run.state --report run.json {arguments}");
        let output = self.session.create_command(&command).output().unwrap();
        match output.status.code() {
            Some(0) => Ok(self.session.read_json("run.json")),
            _ => Err(String::from_utf8(output.stderr).unwrap()),
        }
    }
}

/// The number of calls of `prepare` and of `commit`.
fn count_calls(report: &Value) -> [u64; 2] {
    let rows = report["state"]["callgraph.calls"].as_array().unwrap();
    ["prepare", "commit"]
        .map(|name| rows.iter().filter(|row| row["key"] == name).map(|row| row["value"].as_u64().unwrap()).sum())
}

#[test]
fn logged_traps_are_corrected_and_the_last_is_the_ending() {
    let mut host = Host::new("-a callgraph");
    for (name, argument) in [("divide", 0), ("entry", 0), ("divide", 1), ("check", 0), ("entry", 1), ("divide", 0)] {
        host.call_logged(name, argument);
    }
    let report = host.read_report("").unwrap();
    assert_eq!(count_calls(&report), [6, 2]);
    assert_eq!(report["ended"], json!({ "kind": "trapped", "message": "integer divide by zero" }));
    assert_eq!(report.get("approximate"), None);
}

#[test]
fn explicit_traps_are_exact_without_a_log() {
    let mut host = Host::new("-a callgraph -a depth");
    (0..2000).for_each(|index| host.call_unlogged("check", index % 2));
    let report = host.read_report("").unwrap();
    assert_eq!((count_calls(&report), &report["state"]["depth.deepest"]), ([2000, 1000], &json!(2)));
}

#[test]
fn unreported_trap_fails_the_report_whatever_follows() {
    for name in ["divide", "entry"] {
        let mut host = Host::new("-a callgraph");
        for (name, argument) in [(name, 0), ("divide", 1), ("check", 0), ("entry", 1)] {
            host.call_unlogged(name, argument);
        }
        let message = host.read_report("").unwrap_err();
        assert!(message.contains("1 call ended in a trap") && message.contains("--opt none"), "{message}");
        embed::unwound(&mut host.store, &host.instance).unwrap();
        assert_eq!(host.read_report(""), Err(message));
        assert_eq!(host.read_report("--allow-approximate").unwrap()["approximate"], true);
        host.log.reset(&mut host.store).unwrap();
        assert_eq!(count_calls(&host.read_report("").unwrap()), [0, 0]);
    }
}

#[test]
fn unreported_trap_is_no_error_if_no_increment_moved() {
    let mut host = Host::new("-a callgraph --opt none");
    host.call_unlogged("divide", 0);
    assert_eq!(count_calls(&host.read_report("").unwrap()), [1, 0]);
    let mut host = Host::new("-a count");
    host.call_unlogged("divide", 0);
    assert_eq!(host.read_report("").unwrap().get("approximate"), None);
}

#[test]
fn gas_is_refunded_only_for_traps_since_its_last_assignment() {
    let [optimised, exact] = ["-a gas", "-a gas --opt none"].map(|arguments| {
        let mut host = Host::new(arguments);
        host.call_logged("divide", 0);
        host.set_gas(1000);
        (0..3).for_each(|_| host.call_logged("divide", 0));
        host.read_report("").unwrap()["state"]["gas.left"].take()
    });
    assert_eq!(optimised, exact);
    assert_eq!(exact, 1000 - 3 * 4);
}
