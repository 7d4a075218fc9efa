//! Rust closures as the `[[function]]`s that an aspect expects the host to supply.

use anyhow::bail;
use runtime::{Ended, Job, Runner, Value};
use std::sync::mpsc::channel;

const MODULE: &str = r#"(module
  (func $alloc (param i32) (result i32) (local.get 0))
  (func (export "run") (result i32) (i32.add (call $alloc (i32.const 16)) (call $alloc (i32.const -1)))))"#;

/// `MODULE`, woven with an aspect `log` that has one listener and one advice around `alloc(size: u32)`.
fn weave_listener(signature: &str, body: &str) -> Vec<u8> {
    let text = format!(
        "function = [{{ signature = '{signature}' }}]
        advice = [{{ around = 'call(alloc) && args(size: u32)', do = '{body}' }}]"
    );
    let aspect = weaver::Aspect::parse("log.toml", &text).unwrap();
    weaver::weave(MODULE.as_bytes(), &[aspect], &Default::default()).unwrap().wasm
}

fn weave_on_alloc() -> Vec<u8> {
    weave_listener("on_alloc(size: u32)", "on_alloc(size); proceed()")
}

fn weave_all_types() -> Vec<u8> {
    let signature = "all(a: i32, b: u32, c: i64, d: u64, e: f32, f: f64, g: bool)";
    weave_listener(signature, "all(-1, size, -2, 18446744073709551615, 1.5, -0.25, size == 16); proceed()")
}

fn create_runner(wasm: &[u8]) -> Runner<'_> {
    Runner::new(wasm, &Default::default()).unwrap()
}

fn run_export(runner: &Runner) -> Ended {
    runner.run(&Job::invoke("run", &[])).unwrap().ended.unwrap()
}

fn create_returned(result: i32) -> Ended {
    Ended::Returned { results: vec![result.into()] }
}

#[test]
fn typed_listener_receives_events_in_order() {
    let (wasm, (sender, events)) = (weave_all_types(), channel());
    let mut runner = create_runner(&wasm);
    let listen =
        move |a: i32, b: u32, c: i64, d: u64, e: f32, f: f64, g: bool| sender.send((a, b, c, d, e, f, g)).unwrap();
    runner.subscribe("log.all", listen).unwrap();
    assert_eq!(run_export(&runner), create_returned(15));
    let expected = [(-1, 16, -2, u64::MAX, 1.5, -0.25, true), (-1, u32::MAX, -2, u64::MAX, 1.5, -0.25, false)];
    assert_eq!(events.try_iter().collect::<Vec<_>>(), expected);
}

#[test]
fn dynamic_listener_receives_all_value_types() {
    let (wasm, (sender, events)) = (weave_all_types(), channel());
    let mut runner = create_runner(&wasm);
    runner.subscribe_dynamic("log.all", move |values| Ok(sender.send(values.to_vec())?)).unwrap();
    assert_eq!(run_export(&runner), create_returned(15));
    let show =
        |values: Vec<Value>| values.iter().map(|value| runtime::Report::default().show(value)).collect::<Vec<_>>();
    let expected = [
        ["-1", "16", "-2", "18446744073709551615", "1.5", "-0.25", "true"],
        ["-1", "4294967295", "-2", "18446744073709551615", "1.5", "-0.25", "false"],
    ];
    assert_eq!(events.try_iter().map(show).collect::<Vec<_>>(), expected);
}

#[test]
fn advice_receives_typed_result_or_dynamic_zero() {
    let wasm = weave_listener("limit(size: u32) -> u32", "proceed(limit(size))");
    let mut runner = create_runner(&wasm);
    runner.subscribe("log.limit", |size: u32| size.min(100)).unwrap();
    assert_eq!(run_export(&runner), create_returned(116));
    runner.subscribe("log.limit", |size: u32| anyhow::Ok(size.min(20))).unwrap();
    assert_eq!(run_export(&runner), create_returned(36));
    runner.subscribe_dynamic("log.limit", |_| Ok(())).unwrap();
    assert_eq!(run_export(&runner), create_returned(0));
}

#[test]
fn listener_error_ends_run() {
    let wasm = weave_on_alloc();
    let (mut typed, mut dynamic) = (create_runner(&wasm), create_runner(&wasm));
    typed.subscribe("log.on_alloc", |size: u32| -> anyhow::Result<()> { bail!("{size} is too much") }).unwrap();
    dynamic.subscribe_dynamic("log.on_alloc", |_| bail!("16 is too much")).unwrap();
    for ended in [run_export(&typed), run_export(&dynamic)] {
        assert!(matches!(&ended, Ended::Trapped { message, .. } if message == "16 is too much"), "{ended:?}");
    }
}

#[test]
fn signature_mismatch_reports_both_signatures() {
    let wasm = weave_on_alloc();
    let mut runner = create_runner(&wasm);
    let results = [
        (runner.subscribe("log.on_alloc", |_: i32| {}), "fn(i32)"),
        (runner.subscribe("log.on_alloc", |_: u64| {}), "fn(u64)"),
        (runner.subscribe("log.on_alloc", || {}), "fn()"),
        (runner.subscribe("log.on_alloc", |_: u32, _: bool| {}), "fn(u32, bool)"),
        (runner.subscribe("log.on_alloc", |size: u32| size), "fn(u32) -> u32"),
    ];
    for (outcome, closure) in results {
        let expected = format!("the listener `log.on_alloc` is `fn(u32)`, and the closure is `{closure}`");
        assert_eq!(outcome.unwrap_err().to_string(), expected);
    }
}

#[test]
fn unknown_listener_error_lists_known_listeners() {
    let error = create_runner(&weave_on_alloc()).subscribe("on_alloc", |_: u32| {}).unwrap_err();
    assert_eq!(error.to_string(), "the module has no listener `on_alloc`; it has `log.on_alloc` (fn(u32))");
    let error = create_runner(MODULE.as_bytes()).subscribe_dynamic("log.on_alloc", |_| Ok(())).unwrap_err();
    assert_eq!(error.to_string(), "the module has no listener `log.on_alloc`; it has none");
}

#[test]
fn unsubscribed_listener_fails_at_link_time() {
    // The listener is never called, so only a check at link time can fail.
    let wasm = weave_listener("on_alloc(size: u32)", "if size == 0 { on_alloc(size) }; proceed()");
    for stub_imports in [false, true] {
        let mut job = Job::invoke("run", &[]);
        job.stub_imports = stub_imports;
        let error = create_runner(&wasm).run(&job).err().unwrap();
        assert_eq!(error.to_string(), "nothing is subscribed to the listener `log.on_alloc`, which is `fn(u32)`");
    }
}
