//! Modules that are easy to instrument incorrectly. Under every aspect and strategy, each must return the result in
//! its header on a stock engine, and its state must not depend on the strategy.
//!
//! `modules/README.md` describes the header and the directives.

use anyhow::{Context, Result, bail, ensure};
use runtime::{Report, Value, embed};
use std::sync::Arc;
use testkit::engine::{create_backtrace_engine, format_json, instantiate_with_test_imports};
use testkit::file_tests::{Trial, compare_texts, create_trial, ignore_trial, run_trials};
use testkit::paths::{get_file_stem, list_files, read_text, resolve_path};
use testkit::process::run_node_script;
use testkit::weaving::{create_options, list_strategies, load_observers, weave_and_validate};
use weaver::{Around, Aspect, Cflow, Opt, Options};

/// Each set of aspects from `tests/aspects` is one test for each module.
const ASPECT_SETS: [&[&str]; 6] =
    [&["calls"], &["around", "import"], &["counts"], &["budget"], &["instructions"], &["flows", "calls"]];

/// Counts executions of `leaf` inside and outside `scope`, and calls of `leaf` inside `scope`.
const CFLOW_ASPECT: &str = r#"
    state = { executions_inside = "u32", executions_outside = "u32", calls_inside = "u32" }
    [[advice]]
    before = "execution(leaf) && cflow(execution(scope))"
    do = "executions_inside += 1"
    [[advice]]
    before = "execution(leaf) && !cflowbelow(execution(scope))"
    do = "executions_outside += 1"
    [[advice]]
    before = "call(leaf) && cflow(call(scope))"
    do = "calls_inside += 1"
"#;

#[derive(Default)]
struct Hazard {
    text: String,
    /// `None` if `run` traps.
    expected_result: Option<i32>,
    needs_node: bool,
    is_slow: bool,
    checks_cflow: bool,
}

impl Hazard {
    fn parse(text: &str) -> Result<Hazard> {
        let expected_result = match text.lines().next().and_then(|line| line.strip_prefix(";; run() ")) {
            Some("traps") => None,
            header => Some(header.and_then(|rest| rest.strip_prefix("= ")).context("invalid header")?.parse()?),
        };
        let mut hazard = Hazard { text: text.to_owned(), expected_result, ..Hazard::default() };
        for directive in text.lines().filter_map(|line| line.strip_prefix(";; --- ")) {
            match directive {
                "needs-node" => hazard.needs_node = true,
                "slow" => hazard.is_slow = true,
                "check-cflow" => hazard.checks_cflow = true,
                _ => bail!("unknown directive `{directive}`"),
            }
        }
        Ok(hazard)
    }

    /// Weaves and runs the module under each of `strategies`, checks the result of `run`, and returns the reports.
    fn run_strategies(&self, aspects: &[Aspect], strategies: &[Options]) -> Result<Vec<Report>> {
        let run_strategy = |options| {
            let wasm = weave_and_validate(self.text.as_bytes(), aspects, options)?;
            let (result, report) = if self.needs_node { run_on_node(&wasm)? } else { run_on_wasmtime(&wasm)? };
            let expected = self.expected_result;
            ensure!(result == expected, "expected {expected:?}, found {result:?}, with {options:?}");
            Ok(report)
        };
        strategies.iter().map(run_strategy).collect()
    }

    fn check_observers(&self, aspect_names: &[&str]) -> Result<()> {
        let mut strategies = list_strategies();
        if self.is_slow {
            strategies.splice(2.., [Options::default()]);
        }
        let reports = self.run_strategies(&load_observers(aspect_names)?, &strategies)?;
        compare_states(&reports, &strategies)
    }

    fn check_cflow(&self) -> Result<()> {
        let mut single_memory = create_options(Cflow::Auto, Around::Auto, Opt::Full);
        single_memory.single_memory = true;
        let strategies = [list_strategies(), vec![single_memory]].concat();
        let reports = self.run_strategies(&[Aspect::parse("split", CFLOW_ASPECT)?], &strategies)?;
        compare_states(&reports, &strategies)?;

        let result = i128::from(self.expected_result.context("`check-cflow` needs a result in the header")?);
        let expected = [result / 100, result % 100, result / 100].map(Value::Integer);
        let actual: Vec<_> = reports[0].state.tables.iter().map(|table| table.rows[0].value.clone()).collect();
        ensure!(actual == expected, "expected {expected:?}, found {actual:?}");
        Ok(())
    }
}

/// Compares each report with the first. `strategies` has the options of each report.
fn compare_states(reports: &[Report], strategies: &[Options]) -> Result<()> {
    let expected = format_json(&reports[0]);
    reports.iter().zip(strategies).skip(1).try_for_each(|(report, options)| {
        compare_texts(&expected, &format_json(report)).with_context(|| format!("the state differs with {options:?}"))
    })
}

/// Returns the result of `run`, or `None` if it traps, and the final state.
fn run_on_wasmtime(wasm: &[u8]) -> Result<(Option<i32>, Report)> {
    let (mut store, instance, log) = instantiate_with_test_imports(&create_backtrace_engine(), wasm)?;
    let run = instance.get_typed_func::<(), i32>(&mut store, "run")?;
    let outcome = log.call(&mut store, |store| run.call(store, ()));
    ensure!(outcome.as_ref().err().map_or(0, |error| embed::trace(error).len()) < 1000, "the stack overflowed");
    Ok((outcome.ok(), Report::read(wasm, &[&log.save_state(&mut store)?], &[])?))
}

fn run_on_node(wasm: &[u8]) -> Result<(Option<i32>, Report)> {
    let loader = concat!(env!("OUT_DIR"), "/weave.mjs");
    let output = run_node_script(&format!(
        "import * as weave from {loader:?};
         const {{ instance }} = await WebAssembly.instantiate(Uint8Array.from({wasm:?}), weave.imports());
         console.log(JSON.stringify([instance.exports.run(), [...weave.saveState(instance)]]));"
    ))?;
    let (result, saved_state): (i32, Vec<u8>) = serde_json::from_str(&output)?;
    Ok((Some(result), Report::read(wasm, &[&saved_state], &[])?))
}

fn create_trials(name: &str, hazard: Arc<Hazard>) -> Vec<Trial> {
    let mut trials = Vec::from(ASPECT_SETS.map(|aspect_names| {
        let hazard = hazard.clone();
        create_trial(format!("{name}::{}", aspect_names[0]), move || hazard.check_observers(aspect_names))
    }));
    if hazard.checks_cflow {
        let hazard = hazard.clone();
        trials.push(create_trial(format!("{name}::cflow"), move || hazard.check_cflow()));
    }
    if hazard.needs_node {
        trials.into_iter().map(|trial| ignore_trial(trial, "needs Node 24")).collect()
    } else {
        trials
    }
}

fn main() -> Result<()> {
    let mut trials = Vec::new();
    for path in list_files(&resolve_path("tests/hazards"), "wat")? {
        let hazard = Hazard::parse(&read_text(&path)?).with_context(|| path.display().to_string())?;
        trials.extend(create_trials(&get_file_stem(&path), Arc::new(hazard)));
    }
    run_trials(trials)
}
