//! The `run` and `command` benchmarks: the slowdown of each program under each job, for weave, a baseline build of
//! weave, and the peer.
//!
//! The variants of one program run in interleaved rounds. A variant that fails, or whose output differs from the
//! original's, is reported with the reason.

mod tables;
mod variants;

use anyhow::{Result, anyhow, ensure};

use crate::BenchOptions;
use crate::engine::Kind;
use crate::jobs::Job;
use crate::programs::{self, Origin, Program};
use crate::weavers::Unmeasured;
use testkit::timing::interleave_rounds;
use variants::{Variant, VariantLoader};

/// The variants of one program for one job, measured.
struct Comparison {
    program: Program,
    job: String,
    unwoven: Measurement,
    /// A second measurement of the unwoven module. Its difference from `unwoven` estimates the noise.
    again: Option<Measurement>,
    ours: Result<Measurement, Unmeasured>,
    baseline: Option<Result<Measurement, Unmeasured>>,
    peer: Option<Result<Measurement, Unmeasured>>,
}

#[derive(Clone, Copy)]
struct Measurement {
    /// The minimum of `Sample::cost` over all rounds.
    cost: f64,
    instructions: Option<u64>,
    compile_seconds: Option<f64>,
    module_bytes: Option<u64>,
}

/// With `is_preparing`, fills the caches and measures nothing.
pub fn run_benchmark(engine: Kind, jobs: &[Job], options: &BenchOptions, is_preparing: bool) -> Result<()> {
    let programs = programs::select(engine.get_suite(), &options.programs)?;
    if is_preparing {
        return programs.iter().try_for_each(|program| fill_caches(engine, program, jobs, options));
    }
    let mut comparisons = Vec::new();
    println!("# Slowdown {}\n", engine.describe_method(options.rounds));
    for program in &programs {
        let first = comparisons.len();
        // Jobs share the unwoven variants, except on the corpus, whose large modules would exhaust memory together.
        let group_size = if program.origin == Origin::Corpus { 1 } else { jobs.len() };
        for group in jobs.chunks(group_size) {
            eprintln!("bench: {} on {}", Vec::from_iter(group.iter().map(|job| &*job.name)).join(", "), program.name);
            comparisons.extend(measure_jobs(engine, program, group, options)?);
        }
        tables::print_program(engine, program, &comparisons[first..]);
    }
    tables::print_means(jobs, &comparisons);
    let failures = comparisons.iter().filter(|comparison| comparison.ours.is_err()).count();
    ensure!(failures == 0, "our variant failed in {failures} of {} comparisons", comparisons.len());
    Ok(())
}

fn fill_caches(engine: Kind, program: &Program, jobs: &[Job], options: &BenchOptions) -> Result<()> {
    let loader = VariantLoader::new(engine, program, options)?;
    let prepare = |variant: Result<Variant, Unmeasured>| match engine {
        // A process fills Wasmtime's cache only by running.
        Kind::Command => Ok(variant?.run(&mut None, false)?),
        _ => variant.map(drop),
    };
    prepare(loader.load_unwoven()).map_err(|unmeasured| anyhow!("{} unwoven {unmeasured}", program.name))?;
    for job in jobs {
        eprintln!("bench: preparing {} on {}", job.name, program.name);
        let [ours, baseline, peer] = loader.load_job(job).map(|variant| variant.map(prepare).transpose());
        ours.map_err(|unmeasured| anyhow!("{} on {} {unmeasured}", job.name, program.name))?;
        for (variant_name, result) in [("baseline", baseline), ("peer", peer)] {
            if let Err(unmeasured) = result {
                eprintln!("bench: {variant_name} {unmeasured}");
            }
        }
    }
    Ok(())
}

fn measure_jobs(engine: Kind, program: &Program, jobs: &[Job], options: &BenchOptions) -> Result<Vec<Comparison>> {
    let loader = VariantLoader::new(engine, program, options)?;
    let is_timed = engine != Kind::Callgrind;
    let mut variants = vec![Some(loader.load_unwoven()), is_timed.then(|| loader.load_unwoven())];
    variants.extend(jobs.iter().flat_map(|job| loader.load_job(job)));

    let round_count = if is_timed { options.rounds as usize } else { 1 };
    run_rounds(&mut Vec::from_iter(variants.iter_mut().flatten()), usize::from(engine.needs_warm_up()), round_count);

    let mut measurements = variants.into_iter().map(|slot| slot.map(|variant| variant.map(Variant::into_measurement)));
    let mut take_next = || measurements.next().expect("there are two unwoven slots, and three for each job");
    let describe_failure = |unmeasured| anyhow!("{} unwoven {unmeasured}", program.name);
    let unwoven = take_next().expect("the unwoven variant is always loaded").map_err(describe_failure)?;
    let again = take_next().transpose().map_err(describe_failure)?;
    let create_comparison = |job: &Job| Comparison {
        program: *program,
        job: job.name.clone(),
        unwoven,
        again,
        ours: take_next().expect("our variant is always loaded"),
        baseline: take_next(),
        peer: take_next(),
    };
    Ok(jobs.iter().map(create_comparison).collect())
}

/// Every output must equal the first output of the first variant.
fn run_rounds(variants: &mut [&mut Result<Variant, Unmeasured>], warm_up_count: usize, round_count: usize) {
    let mut expected_checksum = None;
    for (round, index) in interleave_rounds(warm_up_count + round_count, variants.len()) {
        let slot = &mut *variants[index];
        if let Ok(variant) = slot
            && let Err(error) = variant.run(&mut expected_checksum, round >= warm_up_count)
        {
            *slot = Err(error.into());
        }
    }
}
