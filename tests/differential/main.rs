//! Seeded differential tests. `WEAVE_SEEDS=A..B` overrides the default range of seeds.
//!
//! A woven program must behave like the original, and its state must not depend on the strategy, whether it returns,
//! throws or traps. Counts are also compared with two oracles that share no code with the weaver: an interpreter of the
//! random programs, and Wasmtime's fuel.

mod asyncify;
mod counters;
mod gas;

mod model;
mod observers;
mod pointcuts;
mod programs;
mod smith;
mod smith_host;
mod tracematches;
mod traps;

use anyhow::{Context, Result, bail, ensure};
use programs::Program;
use runtime::{Report, Value, embed};
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use testkit::engine::{create_backtrace_engine, format_json, instantiate_with_test_imports};
use testkit::file_tests::compare_texts;
use testkit::weaving::{list_strategies, load_observers, weave_and_validate};
use wasmtime::{Config, Engine, Instance, Module, Store};
use weaver::{Aspect, Opt, Options};

/// How many times the host calls `run`, whatever the outcome.
const RUN_CALL_COUNT: usize = 3;

fn get_seeds(default_seeds: Range<u64>) -> Range<u64> {
    let chosen = std::env::var("WEAVE_SEEDS")
        .ok()
        .and_then(|range| range.split_once("..").and_then(|(a, b)| Some(a.parse().ok()?..b.parse().ok()?)));
    chosen.unwrap_or(default_seeds)
}

/// Continues after a failure, so that one run reports every failing seed.
fn check_each_seed(default_seeds: Range<u64>, mut check: impl FnMut(&mut fastrand::Rng) -> Result<()>) {
    let (seeds, mut failed) = (get_seeds(default_seeds), Vec::new());
    for seed in seeds.clone() {
        let outcome = catch_unwind(AssertUnwindSafe(|| check(&mut fastrand::Rng::with_seed(seed))));
        if let Err(error) = outcome.unwrap_or_else(|_| bail!("the check panicked")) {
            println!("with seed {seed}: {error:#}");
            failed.push(seed);
        }
    }
    println!("ran the seeds {seeds:?}, and {} failed", failed.len());
    assert!(failed.is_empty(), "these seeds failed: {failed:?}");
}

/// Returns a log of the results of `run`, and the report if `is_woven`.
fn run_program(engine: &Engine, wasm: &[u8], is_woven: bool) -> Result<(String, Report)> {
    let (mut store, instance, log) = instantiate_with_test_imports(engine, wasm)?;
    let (run, mut behaviour) = (instance.get_typed_func::<(), i32>(&mut store, "run")?, String::new());
    for _ in 0..RUN_CALL_COUNT {
        let outcome = log.call(&mut store, |store| run.call(store, ()));
        store.take_pending_exception();
        let checksum =
            instance.get_global(&mut store, "checksum").context("missing export `checksum`")?.get(&mut store);
        behaviour += &format!(
            "{:?} {checksum:?}
",
            outcome.map_err(|error| error.root_cause().to_string())
        );
    }
    let saved = is_woven.then(|| log.save_state(&mut store)).transpose()?;
    let report = saved.map(|saved| Report::read(wasm, &[&saved], &[]));
    Ok((behaviour, report.transpose()?.unwrap_or_default()))
}

/// Checks that each of `strategies` preserves the behaviour of the module `text` and gives the same report. Returns
/// that report.
fn compare_strategies(engine: &Engine, text: &str, aspects: &[Aspect], strategies: &[Options]) -> Result<Report> {
    let (wasm, mut first) = (wat::parse_str(text)?, None::<Report>);
    let (expected, _) = run_program(engine, &wasm, false)?;
    for options in strategies {
        let (behaviour, report) = run_program(engine, &weave_and_validate(&wasm, aspects, options)?, true)?;
        compare_texts(&expected, &behaviour).with_context(|| format!("the behaviour differs with {options:?}"))?;
        compare_texts(&format_json(first.get_or_insert(report.clone())), &format_json(&report))
            .with_context(|| format!("with {options:?}"))?;
    }
    first.context("`strategies` is empty")
}

#[test]
fn random_pointcuts_match_interpreter_counts() {
    let engine = create_backtrace_engine();
    check_each_seed(0..120, |rng| {
        let (program, pointcuts) = (Program::generate(rng), [(); 4].map(|()| pointcuts::Pointcut::generate(rng, 2)));
        let text = program.to_source();
        let aspect = pointcuts::generate_aspect(&pointcuts, rng);
        let check = || {
            let report = compare_strategies(&engine, &text, &[Aspect::parse("random", &aspect)?], &list_strategies())?;
            let actual: Vec<_> =
                report.state.tables.iter().take(pointcuts.len()).map(|table| table.rows[0].value.clone()).collect();
            let expected: Vec<_> = model::count_matches(&program, &pointcuts)
                .into_iter()
                .map(|count| Value::Integer(count.into()))
                .collect();
            ensure!(actual == expected, "expected {expected:?}, found {actual:?}");
            Ok(())
        };
        check().with_context(|| format!("\n{text}\n{aspect}"))
    });
}

#[test]
fn random_programs_have_strategy_independent_state() {
    let engine = create_backtrace_engine();
    let names = ["calls", "counts", "budget", "instructions", "around", "flows", "import"];
    check_each_seed(0..120, |rng| {
        let (text, chosen) = (Program::generate(rng).to_source(), rng.choose_multiple(names, 3));
        let mut unoptimised = list_strategies().swap_remove(rng.usize(..5));
        unoptimised.opt = Opt::None;
        let strategies = [unoptimised, Options::default()];
        compare_strategies(&engine, &text, &load_observers(&chosen)?, &strategies)
            .map(drop)
            .with_context(|| format!("\n{text}\n{chosen:?}"))
    });
}

#[test]
fn merged_increments_match_unoptimised_state() {
    let engine = create_backtrace_engine();
    check_each_seed(0..15, |rng| {
        let text = Program::generate(rng).to_source();
        let mut names = rng.choose_multiple(["calls", "counts", "budget", "instructions", "around"], 1);
        names.insert(rng.usize(..=1), "conditional");
        let strategies = [list_strategies().swap_remove(0), observers::generate_strategy(rng), Options::default()];
        compare_strategies(&engine, &text, &load_observers(&names)?, &strategies)
            .map(drop)
            .with_context(|| format!("\n{text}\n{names:?}"))
    });
}

#[test]
fn random_observers_have_strategy_independent_state() {
    let engine = create_backtrace_engine();
    check_each_seed(0..60, |rng| {
        let text = Program::generate(rng).to_source();
        // This host panics if advice prints.
        let observers: Vec<_> =
            observers::generate_aspects(rng).iter().map(|text| text.replace("print(", "format(")).collect();
        let strategies = [observers::generate_strategy(rng), Options::default()];
        let check = || compare_strategies(&engine, &text, &observers::parse_aspects(&observers)?, &strategies);
        check().map(drop).with_context(|| format!("\n{text}\n{}", observers.join("\n")))
    });
}

#[test]
fn generated_modules_preserve_behaviour() {
    let (engine, mut advice_counts) = (smith::create_engine(), Vec::new());
    check_each_seed(0..250, |rng| {
        advice_counts.extend(smith::check_module(&engine, rng)?);
        Ok(())
    });
    advice_counts.sort();
    let (cases, unadvised_count) = (get_seeds(0..250).count(), advice_counts.partition_point(|&runs| runs == 0));
    let [median, percentile_90] =
        [5, 9].map(|tenths| advice_counts.get(advice_counts.len() * tenths / 10).copied().unwrap_or(0));
    println!(
        "{} instantiated, {unadvised_count} ran no advice; advice runs: median {median}, 90th percentile {percentile_90}",
        advice_counts.len()
    );
    assert!(
        cases < 100 || (advice_counts.len() - unadvised_count > cases / 2 && median >= 10),
        "too few cases run any code"
    );
}

#[test]
fn instruction_counts_agree_with_fuel() {
    let free = "nop || drop || block || loop || unreachable || return";
    let aspect =
        format!("state.n = 'u64'\nadvice = [{{ before = 'instr(!({free})) || execution(*)', do = 'n += 1' }}]");
    let fuel_engine = Engine::new(Config::new().consume_fuel(true)).unwrap();
    check_each_seed(0..40, |rng| {
        let wasm = wat::parse_str(Program::generate_without_imports(rng).to_source())?;
        let call = |wasm: &[u8]| {
            let mut store = Store::new(&fuel_engine, ());
            store.set_fuel(u64::MAX / 2)?;
            let instance = Instance::new(&mut store, &Module::new(&fuel_engine, wasm)?, &[])?;
            let before = store.get_fuel()?;
            instance.get_typed_func::<(), i32>(&mut store, "run")?.call(&mut store, ())?;
            Ok::<_, anyhow::Error>((before - store.get_fuel()?, store, instance))
        };
        // Fuel also charges one for entering a function.
        let (fuel, woven) =
            (call(&wasm)?.0, weave_and_validate(&wasm, &[Aspect::parse("fuel", &aspect)?], &Options::default())?);
        let (_, mut store, instance) = call(&woven)?;
        let counted =
            &Report::read(&woven, &[&embed::save_state(&mut store, &instance)?], &[])?.state.tables[0].rows[0].value;
        ensure!(*counted == Value::Integer(fuel.into()), "expected {fuel} from fuel, found {counted:?}");
        Ok(())
    });
}

#[test]
fn gas_enforces_any_budget_measured_by_fuel() {
    let engine = gas::create_engine();
    check_each_seed(0..150, |rng| gas::check_budgets(&engine, rng));
}
