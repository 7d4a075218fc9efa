//! The `weave` benchmark: the wall time and peak memory of rewriting a module, for weave and for whamm.
//!
//! This process never reads a module, because its peak memory would be inherited by its children.

use std::path::Path;
use std::process::Command;
use std::time::Duration;
use std::{env, fs};

use anyhow::{Result, ensure};
use wasmparser::{Validator, WasmFeatures};

use crate::BenchOptions;
use crate::cost::ProcessCost;
use crate::jobs::{self, Job, Peer};
use crate::locations::find_weave;
use crate::programs::{self, Program};
use crate::weavers::{self, Unmeasured};
use testkit::table::{Table, format_decimal, format_megabytes, format_milliseconds};
use testkit::timing::{interleave_rounds, measure_min_seconds, time_call};

const HEADER: [&str; 18] = [
    "module",
    "size",
    "validate ms",
    "ours ms",
    "÷ validate",
    "ours peak",
    "÷ size",
    "output ÷ size",
    "baseline ms",
    "÷ ours",
    "baseline peak",
    "÷ ours",
    "output ÷ size",
    "whamm ms",
    "÷ ours",
    "whamm peak",
    "÷ ours",
    "output ÷ size",
];

/// The cost and the output size of one tool on one module.
struct Rewrite {
    cost: ProcessCost,
    output_bytes: f64,
}

pub fn run_benchmark(options: &BenchOptions) -> Result<()> {
    let names = match options.jobs.is_empty() {
        true => &["entries".into(), "blocks".into()][..],
        false => &options.jobs,
    };
    let jobs = jobs::select(names, !options.no_peer)?;
    let programs = programs::select(programs::Suite::Weaving, &options.programs)?;
    let directory = tempfile::tempdir()?;
    let output = directory.path().join("out.wasm");
    let mut failures = 0;
    for job in &jobs {
        let mut table = Table::new(1, HEADER);
        for program in &programs {
            eprintln!("bench: {} on {}", job.name, program.name);
            let validation_seconds = measure_validation(&program.get_module_path(), options.rounds)?;
            let (ours, baseline) = measure_weaves(job, program, options, &output);
            let peer = match &job.peer {
                Some(Peer::Whamm { script }) => Some(measure_whamm(script, program, options, &output)),
                _ => None,
            };
            failures += usize::from(ours.is_err());
            add_row(&mut table, program, validation_seconds, &ours, baseline.as_ref(), peer.as_ref())?;
        }
        println!("## Weaving `{}`\n\n{table}", job.name);
    }
    ensure!(failures == 0, "weave failed {failures} times");
    Ok(())
}

/// Measures our binary and the baseline, if there is one, in interleaved rounds.
fn measure_weaves(
    job: &Job,
    program: &Program,
    options: &BenchOptions,
    output: &Path,
) -> (Result<Rewrite, Unmeasured>, Option<Result<Rewrite, Unmeasured>>) {
    let mut binaries = vec![(find_weave(), &options.weave_args[..])];
    binaries.extend(options.baseline.clone().map(|baseline| (baseline, &[][..])));
    let mut results: [Option<Result<Rewrite, Unmeasured>>; 2] = [None, None];
    for (_, index) in interleave_rounds(options.rounds as usize, binaries.len()) {
        let (weave, args) = &binaries[index];
        let run_once = |min_cost: Option<ProcessCost>| {
            let cost = weavers::run_weave(weave, job, args, &program.get_module_path(), output)?;
            Ok(Rewrite::collect(min_cost.map_or(cost, |min_cost| min_cost.min(cost)), output)?)
        };
        let previous = results[index].take().transpose();
        results[index] = Some(previous.and_then(|previous| run_once(previous.map(|rewrite| rewrite.cost))));
    }
    let [ours, baseline] = results;
    (ours.expect("there is at least one round"), baseline)
}

/// whamm runs once, as it takes up to minutes.
fn measure_whamm(
    script: &Path,
    program: &Program,
    options: &BenchOptions,
    output: &Path,
) -> Result<Rewrite, Unmeasured> {
    weavers::check_whamm_limit(program, options.whamm_limit)?;
    let cost = weavers::run_whamm(script, &program.get_module_path(), output)?;
    Ok(Rewrite::collect(cost, output)?)
}

impl Rewrite {
    /// Records the size of `output` and removes it, so that it cannot be mistaken for the next tool's output.
    fn collect(cost: ProcessCost, output: &Path) -> Result<Rewrite> {
        let output_bytes = fs::metadata(output)?.len() as f64;
        fs::remove_file(output)?;
        Ok(Rewrite { cost, output_bytes })
    }
}

fn add_row(
    table: &mut Table,
    program: &Program,
    validation_seconds: f64,
    ours: &Result<Rewrite, Unmeasured>,
    baseline: Option<&Result<Rewrite, Unmeasured>>,
    peer: Option<&Result<Rewrite, Unmeasured>>,
) -> Result<()> {
    let size = program.read_size()? as f64;
    let mut row = vec![program.name.into(), format_megabytes(size), format_milliseconds(validation_seconds)];
    // weave is shown relative to validation and the input size, and the other tools relative to weave.
    let input = Some(ProcessCost { wall_seconds: validation_seconds, peak_bytes: size });
    let our_cost = ours.as_ref().ok().map(|ours| ours.cost);
    for (tool, rewrite, reference) in
        [("ours", Some(ours), input), ("baseline", baseline, our_cost), ("whamm", peer, our_cost)]
    {
        match rewrite {
            Some(Ok(Rewrite { cost, output_bytes })) => row.extend([
                format_milliseconds(cost.wall_seconds),
                format_decimal(reference.map(|reference| cost.wall_seconds / reference.wall_seconds), 2),
                format_megabytes(cost.peak_bytes),
                format_decimal(reference.map(|reference| cost.peak_bytes / reference.peak_bytes), 2),
                format!("{:.3}", output_bytes / size),
            ]),
            Some(Err(unmeasured)) => {
                row.extend([unmeasured.get_label(), "", "", "", ""].map(String::from));
                table.add_note(program.name, format!("{tool} {unmeasured}"));
            }
            None => row.extend([""; 5].map(String::from)),
        }
    }
    table.add_row(row);
    Ok(())
}

/// Returns the minimum time in seconds of single-threaded validation by wasmparser, measured in child processes.
fn measure_validation(module: &Path, rounds: u32) -> Result<f64> {
    let seconds = measure_min_seconds(rounds as usize, 1, |_| {
        let output = Command::new(env::current_exe()?).arg("validate").arg(module).output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(Duration::from_secs_f64(String::from_utf8(output.stdout)?.trim().parse()?))
    })?;
    Ok(seconds[0])
}

pub fn print_validation_time(module: &Path) -> Result<()> {
    let bytes = fs::read(module)?;
    let duration = time_call(|| Ok(Validator::new_with_features(WasmFeatures::all()).validate_all(&bytes)?))?;
    println!("{}", duration.as_secs_f64());
    Ok(())
}
