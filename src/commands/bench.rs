//! `weave bench`: times a module woven against unwoven, and unwoven against itself to estimate the noise.

use super::running::{compile_runner, create_job, create_settings, subscribe_all};
use super::weaving::weave_in_memory;
use crate::args::BenchArgs;
use crate::io::failure::{PathContext, print_message};
use crate::io::input::read_file;
use crate::io::output::print_text;
use anyhow::Result;
use format::text::format_thousands;
use runtime::{Execution, Job, Runner};
use serde::Serialize;
use std::time::{Duration, Instant};

const MIN_ROUNDS: usize = 5;
const MAX_ROUNDS: usize = 1000;
const TIME_BUDGET: Duration = Duration::from_secs(3);

/// The indices of the variants in a [`Round`]. The control is a second run of the unwoven module.
const UNWOVEN: usize = 0;
const WOVEN: usize = 1;
const CONTROL: usize = 2;
const VARIANT_COUNT: usize = 3;

/// The time of one run of each variant, in seconds.
type Round = [f64; VARIANT_COUNT];

/// The output of `--json`.
#[derive(Serialize)]
struct BenchResult {
    format: u32,
    rounds: usize,
    /// The minimum over all rounds, because noise only adds time.
    unwoven_seconds: f64,
    woven_seconds: f64,
    ratio: f64,
    /// The deviation from 1 of the ratio of the control to the unwoven module.
    spread: f64,
    /// Whether `ratio` is within `spread` of 1.
    is_tie: bool,
    input_bytes: usize,
    output_bytes: usize,
}

pub fn execute(BenchArgs { running, rounds, json, weaving }: &BenchArgs) -> Result<()> {
    let (input, mut job) = create_job(running)?;
    job.captures = true;
    let bytes = read_file(&input)?;
    let unwoven_wasm = format::module::to_binary(&bytes).with_path(&input)?;
    let woven_wasm = weave_in_memory(weaving, &input, &unwoven_wasm, false)?.wasm;
    let settings = create_settings();
    let unwoven = compile_runner(&unwoven_wasm, &settings).with_path(&input)?;
    let mut woven = compile_runner(&woven_wasm, &settings)?;
    subscribe_all(&mut woven, drop)?;

    warn_if_incomparable(&unwoven.execute(&job).with_path(&input)?, &woven.execute(&job)?);
    let rounds = measure_rounds([&unwoven, &woven, &unwoven], &job, *rounds)?;
    let result = BenchResult::new(&rounds, unwoven_wasm.len(), woven_wasm.len());
    print_text(&if *json { serde_json::to_string_pretty(&result)? + "\n" } else { result.format_text() })
}

fn warn_if_incomparable(unwoven: &Execution, woven: &Execution) {
    let status = unwoven.ended.status();
    if (status, &unwoven.output[0]) != (woven.ended.status(), &woven.output[0]) {
        print_message("warning: the woven program's output or status differs, so it may not be doing the same work");
    } else if status != 0 {
        print_message(format_args!("warning: the program fails with status {status}; `weave run` shows why"));
    }
}

/// Interleaves the variants and rotates their order, so that a change in machine load affects all of them equally.
fn measure_rounds(runners: [&Runner; VARIANT_COUNT], job: &Job, round_count: Option<u32>) -> Result<Vec<Round>> {
    let (start_time, mut rounds) = (Instant::now(), Vec::new());
    let is_finished = |count: usize| match round_count {
        Some(round_count) => count >= round_count as usize,
        None => count >= MAX_ROUNDS || count >= MIN_ROUNDS && start_time.elapsed() > TIME_BUDGET,
    };
    while !is_finished(rounds.len()) {
        let mut round = Round::default();
        for variant in (0..VARIANT_COUNT).map(|step| (rounds.len() + step) % VARIANT_COUNT) {
            round[variant] = runners[variant].execute(job)?.duration.as_secs_f64();
        }
        rounds.push(round);
    }
    Ok(rounds)
}

impl BenchResult {
    fn new(rounds: &[Round], input_bytes: usize, output_bytes: usize) -> BenchResult {
        let best: Round =
            std::array::from_fn(|variant| rounds.iter().map(|round| round[variant]).fold(f64::INFINITY, f64::min));
        let compute_deviation = |round: &Round| (round[CONTROL] / round[UNWOVEN] - 1.0).abs();
        let mut deviations: Vec<_> = rounds.iter().map(compute_deviation).collect();
        deviations.sort_by(f64::total_cmp);
        let spread = deviations[deviations.len() / 2].max(compute_deviation(&best));
        let ratio = best[WOVEN] / best[UNWOVEN];
        BenchResult {
            format: 1,
            rounds: rounds.len(),
            unwoven_seconds: best[UNWOVEN],
            woven_seconds: best[WOVEN],
            ratio,
            spread,
            is_tie: (ratio - 1.0).abs() <= spread,
            input_bytes,
            output_bytes,
        }
    }

    fn format_text(&self) -> String {
        let format_time = |seconds: f64| format!("{:.3?}", Duration::from_secs_f64(seconds));
        let verdict = if self.is_tie { "a tie: the difference is within the spread" } else { "the difference is real" };
        format!(
            "unwoven  {:>12}  {:>13} bytes\nwoven    {:>12}  {:>13} bytes\nratio    {:>11.3}x  {:>12.3}x\n\
             spread   {:>11.1}%  unwoven against itself, over {} rounds; {verdict}\n",
            format_time(self.unwoven_seconds),
            format_thousands(self.input_bytes),
            format_time(self.woven_seconds),
            format_thousands(self.output_bytes),
            self.ratio,
            self.output_bytes as f64 / self.input_bytes as f64,
            100.0 * self.spread,
            self.rounds,
        )
    }
}
