//! Random programs, transformed by `wasm-opt --asyncify`, against the same programs without it.
//!
//! The host interleaves several tasks, and calls another export whenever one is suspended.

use crate::check_each_seed;
use anyhow::{Context, Result};
use fastrand::Rng;
use runtime::{Report, embed};
use std::collections::BTreeMap;
use std::process::Command;
use testkit::engine::create_backtrace_engine;
use testkit::file_tests::compare_texts;
use testkit::paths::find_tool;
use testkit::process::run_checked;
use testkit::weaving::{list_strategies, load_observers, weave_and_validate};
use wasmtime::{Caller, Engine, Instance, Linker, Module, Store};
use weaver::{Around, Aspect, Options};

const FUNCTION_COUNT: u32 = 6;
const TASK_ARGUMENTS: [i32; 3] = [5, 12, 22];
const BUFFER_BYTES: i32 = 4096;
const REWINDING: i32 = 2;

/// Optimisation changes a program's branches and blocks, so these counts are compared only without it.
const CONTROL_FLOW_ASPECT: &str = r#"
    state.branches = { type = "u64", per = "function" }
    state.blocks = { type = "u64", per = "function" }
    state.loops = { type = "u64", per = "function" }
    state.accesses = { type = "u64", per = "function" }
    state.inside = "u64"
    advice = [
      { before = "branch()", expect = "0..", do = "branches += 1" },
      { before = "block()", do = "blocks += 1" },
      { before = "loop()", expect = "0..", do = "loops += 1" },
      { before = "instr(*load* || *store* || global.*)", do = "accesses += 1" },
      { before = "(block() || instr(*load* || *store* || global.*)) && cflow(execution(f1))", do = "inside += 1" },
    ]"#;

fn generate_program(rng: &mut Rng) -> String {
    let table_export = if rng.bool() { r#"(export "table")"# } else { "" };
    let names: String = (0..FUNCTION_COUNT).map(|function| format!("$f{function} ")).collect();
    let mut text = format!(
        r#"(module
  (type $unary (func (param i32) (result i32)))
  (import "env" "sleep" (func $sleep (type $unary)))
  (memory (export "memory") 1)
  (table {table_export} funcref (elem {names} $probe))
  (export "run" (func $f0))
  (func $increment (export "increment") (type $unary) (i32.add (local.get 0) (i32.const 1)))
  (func $probe (export "probe") (type $unary)
    (if (i32.and (local.get 0) (i32.const 1)) (then (local.set 0 (call $increment (local.get 0)))))
    (call $increment (local.get 0)))"#
    );
    for function in 0..FUNCTION_COUNT {
        let sleep = if function == 0 { generate_update("(call $sleep (i32.const 1))") } else { String::new() };
        let statements = generate_statements(rng, function, 2);
        text += &format!(
            "\n  (func $f{function} (type $unary) (local $counter1 i32) (local $counter2 i32)
    {STORE_VALUE} {sleep} {statements}
    (i32.rem_u (local.get 0) (i32.const {})))",
            101 + function
        );
    }
    text + ")"
}

/// Each statement ends with this, so that address 0 depends only on the current task wherever advice reads it.
const STORE_VALUE: &str = "(i32.store (i32.const 0) (local.get 0))";

fn generate_update(value: &str) -> String {
    format!("(local.set 0 (i32.add (i32.mul (local.get 0) (i32.const 3)) {value})) {STORE_VALUE}")
}

fn generate_statements(rng: &mut Rng, function: u32, depth: u32) -> String {
    (0..rng.u32(1..4)).map(|_| format!("\n    {}", generate_statement(rng, function, depth))).collect()
}

fn generate_statement(rng: &mut Rng, function: u32, depth: u32) -> String {
    let get_remainder = |divisor: u32| format!("(i32.rem_u (local.get 0) (i32.const {divisor}))");
    let (condition, argument) = (get_remainder(rng.u32(2..5)), get_remainder(23));
    let later_count = FUNCTION_COUNT - function - 1;
    let kind = rng.u32(..if depth == 0 { 5 } else { 11 });
    let [first, second] =
        [(); 2].map(|()| if kind < 5 { String::new() } else { generate_statements(rng, function, depth - 1) });
    match kind {
        0 | 1 if later_count > 0 => generate_update(&format!("(call $f{} {argument})", function + rng.u32(1..=later_count))),
        2 => {
            let slot = format!("(i32.add (i32.const {}) {})", function + 1, get_remainder(later_count + 1));
            generate_update(&format!("(call_indirect (type $unary) {argument} {slot})"))
        }
        3 => generate_update(&format!("(call $probe {argument})")),
        0..5 => generate_update(&format!("(call $sleep {argument})")),
        5 => format!("(if {condition} (then {first})) {STORE_VALUE}"),
        6 => format!("(if {condition} (then {first}) (else {second})) {STORE_VALUE}"),
        7 => format!(
            "(local.set $counter{depth} (i32.const 2))
    (loop {first} (br_if 0 (local.tee $counter{depth} (i32.sub (local.get $counter{depth}) (i32.const 1))))) {STORE_VALUE}"
        ),
        8 => format!("(block {first} (br_if 0 {condition}) {second}) {STORE_VALUE}"),
        9 => format!("(block (block (br_table 0 1 0 {condition})) {first}) {STORE_VALUE}"),
        _ => format!("(if (i32.eqz {argument}) (then {first} (return (i32.const 9)))) {STORE_VALUE}"),
    }
}

fn run_wasm_opt(wasm: &[u8], arguments: &[&str]) -> Result<Vec<u8>> {
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, wasm)?;
    let mut command = Command::new(find_tool("WASM_OPT", "wasm-opt"));
    Ok(run_checked(command.arg(file.path()).args(["-g", "-o", "-"]).args(arguments)).stdout)
}

#[derive(Default)]
struct Host {
    /// The address of the descriptor of the running task's buffer.
    descriptor: i32,
    sleep_count: usize,
}

fn sleep(mut caller: Caller<Host>, argument: i32) -> wasmtime::Result<i32> {
    let mut find_export = |name| caller.get_export(name).and_then(|export| export.into_func());
    let runtime = ["asyncify_get_state", "asyncify_start_unwind", "asyncify_stop_rewind"].map(&mut find_export);
    if let [Some(get_state), Some(start_unwind), Some(stop_rewind)] = runtime {
        if get_state.typed::<(), i32>(&caller)?.call(&mut caller, ())? != REWINDING {
            let descriptor = caller.data().descriptor;
            start_unwind.typed::<i32, ()>(&caller)?.call(&mut caller, descriptor)?;
            return Ok(-1);
        }
        stop_rewind.typed::<(), ()>(&caller)?.call(&mut caller, ())?;
    }
    caller.data_mut().sleep_count += 1;
    Ok(argument + 1)
}

/// Runs a task until it returns a result or is suspended. Like Emscripten's glue, this passes no argument to a rewind.
fn step_task(store: &mut Store<Host>, instance: Instance, task: usize, is_started: bool) -> Result<Option<i32>> {
    let (descriptor, memory) = (BUFFER_BYTES * (task as i32 + 1), instance.get_memory(&mut *store, "memory"));
    let memory = memory.context("missing export `memory`")?;
    store.data_mut().descriptor = descriptor;
    if is_started {
        instance.get_typed_func::<i32, ()>(&mut *store, "asyncify_start_rewind")?.call(&mut *store, descriptor)?;
    } else {
        let bounds = [descriptor + 8, descriptor + BUFFER_BYTES].map(i32::to_le_bytes).concat();
        memory.write(&mut *store, descriptor as usize, &bounds)?;
        memory.write(&mut *store, 0, &[0; 4])?;
    }
    let argument = if is_started { 0 } else { TASK_ARGUMENTS[task] };
    let result = instance.get_typed_func::<i32, i32>(&mut *store, "run")?.call(&mut *store, argument)?;
    match instance.get_typed_func::<(), i32>(&mut *store, "asyncify_get_state") {
        Ok(get_state) if get_state.call(&mut *store, ())? != 0 => {
            instance.get_typed_func::<(), ()>(&mut *store, "asyncify_stop_unwind")?.call(&mut *store, ())?;
            Ok(None)
        }
        _ => Ok(Some(result)),
    }
}

/// Weaves `wasm`, runs all tasks, and returns their results and the nonzero rows of the report as text.
fn run_tasks(engine: &Engine, wasm: &[u8], aspects: &[Aspect], options: &Options) -> Result<String> {
    let woven = weave_and_validate(wasm, aspects, options)?;
    let (mut linker, mut store) = (Linker::new(engine), Store::new(engine, Host::default()));
    linker.func_wrap("env", "sleep", sleep)?;
    let module = Module::new(engine, &woven)?;
    let instance = embed::Companions::new(engine, &woven)?.instantiate(&mut store, &linker, &module)?;
    let probe = instance.get_typed_func::<i32, i32>(&mut store, "probe")?;
    let (mut results, mut probe_count, mut is_started) = ([None; TASK_ARGUMENTS.len()], 0, false);
    while results.contains(&None) {
        for (task, result) in results.iter_mut().enumerate().filter(|(_, result)| result.is_none()) {
            *result = step_task(&mut store, instance, task, is_started)?;
            while probe_count < store.data().sleep_count {
                probe.call(&mut store, 1)?;
                probe_count += 1;
            }
        }
        is_started = true;
    }
    let report = Report::read(&woven, &[&embed::save_state(&mut store, &instance)?], &[])?;
    let mut rows = BTreeMap::new();
    for table in &report.state.tables {
        for row in table.rows.iter().filter(|row| report.show(&row.value) != "0") {
            let keys: Vec<_> = row.keys.iter().map(|key| report.show(key)).collect();
            rows.insert((&table.name, keys), report.show(&row.value));
        }
    }
    Ok(format!("{results:?}\n") + &rows.iter().map(|row| format!("{row:?}\n")).collect::<String>())
}

#[test]
#[ignore = "needs Binaryen's wasm-opt, on the PATH or in $WASM_OPT"]
fn asyncified_programs_have_the_state_of_synchronous_ones() {
    let (engine, strategies) = (create_backtrace_engine(), list_strategies());
    check_each_seed(0..10, |rng| {
        let (text, mut aspects) = (generate_program(rng), load_observers(&["suspension"])?);
        let arguments: &[&str] = match rng.u32(..5) {
            0 => &["--no-inline=*", "--asyncify", "-O2"],
            1 => &["--no-inline=*", "--skip-pass=merge-similar-functions", "--asyncify", "-Oz"],
            2 => &["--no-inline=*", "--asyncify", "--traps-never-happen", "-O3"],
            _ => {
                aspects.push(Aspect::parse("control", CONTROL_FLOW_ASPECT)?);
                if rng.bool() { &["--asyncify"] } else { &["--asyncify", "--pass-arg=asyncify-asserts"] }
            }
        };
        let check = |options: &Options| {
            let original = wat::parse_str(&text)?;
            let expected = run_tasks(&engine, &original, &aspects, &Options::default())?;
            let asyncified = run_wasm_opt(&original, arguments)?;
            [options, &Options::default()].into_iter().try_for_each(|options| {
                let actual = run_tasks(&engine, &asyncified, &aspects, options)?;
                compare_texts(&expected, &actual).with_context(|| format!("with {arguments:?} and {options:?}"))
            })
        };
        let mut options = strategies[rng.usize(..strategies.len() - 1)].clone();
        options.single_memory = options.around != Around::Closure && rng.bool();
        check(&options).with_context(|| format!("\n{text}"))
    });
}
