//! The experiments of `docs/experiments.md`. Each times its variants in interleaved rounds, and returns Markdown tables.

pub mod around;
pub mod calculator;
pub mod cflow;
pub mod listeners;
pub mod tracematches;

use anyhow::{Context, Result};
use runtime::{Job, Runner};
use testkit::paths::resolve_path;
use testkit::timing::measure_min_seconds;
use weaver::{Aspect, Options, Woven};

/// The number of times that each variant runs.
const ROUND_COUNT: usize = 15;

fn read_sample(path: &str) -> Result<Vec<u8>> {
    std::fs::read(resolve_path("samples").join(path)).with_context(|| format!("cannot read samples/{path}"))
}

/// Reads `samples/programs/NAME.wasm`. Each of these modules exports `run(iterations)`.
pub fn read_program(name: &str) -> Result<Vec<u8>> {
    read_sample(&format!("programs/{name}.wasm"))
}

/// Weaves the file `aspect_path`, relative to `samples`. The aspect is always named `aspect`, so that the states of
/// different files can be compared.
pub fn weave_file(wasm: &[u8], aspect_path: &str, options: &Options) -> Result<Woven> {
    let aspect = Aspect::parse("aspect", str::from_utf8(&read_sample(aspect_path)?)?)?;
    Ok(weaver::weave(wasm, &[aspect], options)?)
}

pub fn create_job(iterations: u32) -> Job {
    Job::invoke("run", &[&iterations.to_string()])
}

/// Returns the minimum time of `job` on each of `runners`, in seconds.
fn time_runners(runners: &[Runner], job: &Job) -> Result<Vec<f64>> {
    measure_min_seconds(ROUND_COUNT, runners.len(), |variant| Ok(runners[variant].execute(job)?.duration))
}

/// Returns the time of `job` in seconds: on `unwoven` twice, which shows the noise, and then on each of `woven`.
fn time_modules(unwoven: &[u8], woven: &[Woven], job: &Job) -> Result<Vec<f64>> {
    let modules = [unwoven, unwoven].into_iter().chain(woven.iter().map(|variant| &variant.wasm[..]));
    let runners = modules.map(|wasm| Runner::new(wasm, &Default::default())).collect::<Result<Vec<_>, _>>()?;
    time_runners(&runners, job)
}
