//! Counts that are derived across functions: entries from call sites, and executions from entries.

use crate::programs::Program;
use crate::traps::{read_json, run_on_node, run_without_trap_log};
use crate::{check_each_seed, compare_strategies, get_seeds};
use anyhow::{Context, Result, bail, ensure};
use runtime::{Report, Value};
use testkit::engine::{create_backtrace_engine, instantiate_with_test_imports};
use testkit::file_tests::compare_texts;
use testkit::weaving::{create_options, load_observers, weave_and_validate};
use weaver::{Around, Aspect, Cflow, Opt, Options};

const POINTCUTS: [&str; 7] = [
    "block()",
    "branch()",
    "call(*)",
    "instr(*)",
    "load() || store()",
    "instr(if) || instr(br_if)",
    "block() && !within(f3)",
];

/// Generates aspects that only count, which is when entries may be derived.
fn generate_aspects(rng: &mut fastrand::Rng) -> Result<Vec<Aspect>> {
    let text = format!(
        "state.runs = {{ type = 'u64', per = 'shadow' }}
         state.entries = {{ type = 'u64', per = 'function' }}
         advice = [
           {{ before = '{}', expect = '0..', do = 'runs += 1' }},
           {{ before = 'execution({})', do = 'entries += 1; runs += 2' }},
         ]",
        POINTCUTS[rng.usize(..POINTCUTS.len())],
        if rng.bool() { "*" } else { "f2" },
    );
    let mut aspects = load_observers(if rng.u32(..4) == 0 { &["counts"] } else { &[] })?;
    aspects.push(Aspect::parse("counting", &text)?);
    if rng.u32(..4) == 0 {
        let coalesced = "state.n = 'u64'\nadvice = [{ before = 'block()', do = 'n += 1' }, { before = 'loop()', expect = '0..', do = 'n ^= 5' }]";
        aspects.push(Aspect::parse("coalesced", coalesced)?);
    }
    Ok(aspects)
}

fn create_strategies() -> [Options; 2] {
    [create_options(Cflow::Stacks, Around::Closure, Opt::None), Options::default()]
}

fn weave_both(text: &str, aspects: &[Aspect]) -> Result<[Vec<u8>; 2]> {
    let [unoptimised, optimised] =
        create_strategies().map(|options| weave_and_validate(text.as_bytes(), aspects, &options));
    Ok([unoptimised?, optimised?])
}

fn has_derived_entry(text: &str, aspects: &[Aspect]) -> Result<bool> {
    let explanation = weaver::explain(text.as_bytes(), aspects, &Options::default(), Some("*"))?;
    Ok(explanation.text.contains("derived from the call sites"))
}

#[test]
fn derived_entries_equal_counted_entries() {
    let (engine, mut derived_count) = (create_backtrace_engine(), 0);
    check_each_seed(0..150, |rng| {
        let (text, aspects) = (Program::generate_with_direct_calls(rng).to_source(), generate_aspects(rng)?);
        derived_count += usize::from(has_derived_entry(&text, &aspects)?);
        compare_strategies(&engine, &text, &aspects, &create_strategies()).map(drop).context(text)
    });
    println!("{derived_count} programs have a derived entry");
    assert!(derived_count >= get_seeds(0..150).count() / 3, "only {derived_count} programs have a derived entry");
}

#[test]
fn derived_entries_are_exact_after_unreported_explicit_traps() {
    let engine = create_backtrace_engine();
    check_each_seed(0..80, |rng| {
        let text = Program::generate_with_explicit_traps(rng).to_source();
        let [unoptimised, optimised] = weave_both(&text, &generate_aspects(rng)?)?;
        let expected = run_without_trap_log(&engine, &unoptimised)?;
        compare_texts(&expected, &run_without_trap_log(&engine, &optimised)?).context(text)
    });
}

#[test]
#[ignore = "needs Node 24"]
fn derived_entries_are_exact_under_loader() {
    check_each_seed(0..40, |rng| {
        let text = Program::generate_with_direct_calls(rng).to_source();
        let modules = weave_both(&text, &generate_aspects(rng)?)?;
        let states = run_on_node(&modules)?;
        compare_texts(&read_json(&modules[0], &states[0])?, &read_json(&modules[1], &states[1])?).context(text)
    });
}

/// Weaves a module that overflows the stack. `$leaf` has `operand_count` values that are live
/// across a call, so the overflow is in its prologue or in another's. Its entries are both derived and counted in place.
fn weave_overflowing_module(operand_count: usize) -> Result<Vec<u8>> {
    let text = format!(
        r#"(module (memory 1) (global $address (mut i32) (i32.const 0))
           (func $inner (global.set $address (i32.const 8)))
           (func $leaf {} (call $inner) {})
           (func $recurse (call $leaf) (call $recurse))
           (func (export "run") (call $recurse)))"#,
        "(i32.const 0) (i64.load (global.get $address)) ".repeat(operand_count),
        "(i64.store) ".repeat(operand_count)
    );
    let aspect = "state.derived = 'u64'
        state.in_place = 'f64'
        state.runs = { type = 'u64', per = 'shadow' }
        advice = [
          { before = 'block()', do = 'runs += 1' },
          { before = 'block() && within(leaf || inner)', do = 'derived += 1' },
          { before = 'block() && within(leaf || inner)', do = 'in_place += 1.0' },
        ]";
    let aspects = [Aspect::parse("overflow", aspect)?];
    ensure!(has_derived_entry(&text, &aspects)?, "no entry is derived");
    weave_and_validate(text.as_bytes(), &aspects, &Options::default())
}

fn check_overflow_counts(wasm: &[u8], saved: &[u8]) -> Result<()> {
    let report = Report::read(wasm, &[saved], &[])?;
    let get_value =
        |name| report.state.tables.iter().find(|table| table.name == name).map(|table| &table.rows[0].value);
    match (get_value("overflow.derived"), get_value("overflow.in_place")) {
        (Some(&Value::Integer(derived)), Some(&Value::Float(in_place)))
            if derived > 0 && derived as f64 == f64::from_bits(in_place) =>
        {
            Ok(())
        }
        (derived, in_place) => bail!("expected {in_place:?} entries, found {derived:?}"),
    }
}

const OPERAND_COUNTS: [usize; 4] = [0, 1, 20, 200];

#[test]
fn derived_entries_are_exact_after_stack_overflow() -> Result<()> {
    let engine = create_backtrace_engine();
    for operand_count in OPERAND_COUNTS {
        let wasm = weave_overflowing_module(operand_count)?;
        let (mut store, instance, log) = instantiate_with_test_imports(&engine, &wasm)?;
        let run = instance.get_typed_func::<(), ()>(&mut store, "run")?;
        ensure!(log.call(&mut store, |store| run.call(store, ())).is_err(), "`run` returned");
        check_overflow_counts(&wasm, &log.save_state(&mut store)?)?;
    }
    Ok(())
}

#[test]
#[ignore = "needs Node 24"]
fn derived_entries_are_exact_after_stack_overflow_under_loader() -> Result<()> {
    let modules = OPERAND_COUNTS.into_iter().map(weave_overflowing_module).collect::<Result<Vec<_>>>()?;
    modules.iter().zip(run_on_node(&modules)?).try_for_each(|(wasm, saved)| check_overflow_counts(wasm, &saved))
}
