//! Prints what `run` measured: a table for each program, then geometric means for each set.

use super::{Comparison, Measurement};
use crate::engine::Kind;
use crate::jobs::Job;
use crate::programs::{Program, Set};
use crate::weavers::Unmeasured;
use testkit::table::{Table, format_decimal, format_megabytes};

/// If the peer's overhead is below this, the ratio of overheads is dominated by noise.
const MIN_OVERHEAD: f64 = 0.02;

/// Extracts one quantity from a measurement.
type Metric = fn(&Measurement) -> Option<f64>;

const COST: Metric = |measurement| Some(measurement.cost);
const INSTRUCTIONS: Metric = |measurement| measurement.instructions.map(|count| count as f64);
const COMPILE: Metric = |measurement| measurement.compile_seconds;
const SIZE: Metric = |measurement| measurement.module_bytes.map(|bytes| bytes as f64);

/// Selects one variant of a comparison, or `None` if it was not measured.
type VariantSelector = fn(&Comparison) -> Option<&Measurement>;

const AGAIN: VariantSelector = |comparison| comparison.again.as_ref();
const OURS: VariantSelector = |comparison| comparison.ours.as_ref().ok();
const BASELINE: VariantSelector = |comparison| comparison.baseline.as_ref()?.as_ref().ok();
const PEER: VariantSelector = |comparison| comparison.peer.as_ref()?.as_ref().ok();

impl Comparison {
    /// Returns `metric` of `variant`, divided by that of the unwoven program.
    fn compute_ratio(&self, variant: VariantSelector, metric: Metric) -> Option<f64> {
        Some(metric(variant(self)?)? / metric(&self.unwoven)?)
    }

    fn count_added_bytes(&self, variant: VariantSelector) -> Option<f64> {
        Some(SIZE(variant(self)?)? - SIZE(&self.unwoven)?)
    }
}

pub fn print_program(engine: Kind, program: &Program, comparisons: &[Comparison]) {
    let (cost_header, cost_scale) =
        if engine == Kind::Callgrind { ("unwoven M instr.", 1e-6) } else { ("unwoven ms", 1e3) };
    let mut table = Table::new(
        1,
        [
            "job",
            cost_header,
            "again",
            "ours",
            "baseline",
            "of baseline",
            "peer",
            "share",
            "instr. ours",
            "instr. peer",
            "compile s ours",
            "compile s peer",
            "bytes ours",
            "bytes peer",
        ],
    );
    for comparison in comparisons {
        let mut slowdown = |variant_name: &str, variant, unmeasured: Option<&Unmeasured>| match unmeasured {
            Some(unmeasured) => {
                table.add_note(&comparison.job, format!("{variant_name} {unmeasured}"));
                unmeasured.get_label().into()
            }
            None => format_decimal(comparison.compute_ratio(variant, COST), 3),
        };
        let peer_unmeasured = comparison.peer.as_ref().and_then(|peer| peer.as_ref().err());
        let mut row = vec![
            comparison.job.clone(),
            format_decimal(Some(comparison.unwoven.cost * cost_scale), 1),
            slowdown("again", AGAIN, None),
            slowdown("ours", OURS, comparison.ours.as_ref().err()),
            slowdown("baseline", BASELINE, comparison.baseline.as_ref().and_then(|baseline| baseline.as_ref().err())),
            format_overhead_share(comparison.compute_ratio(OURS, COST), comparison.compute_ratio(BASELINE, COST)),
            slowdown("peer", PEER, peer_unmeasured),
            format_overhead_share(comparison.compute_ratio(OURS, COST), comparison.compute_ratio(PEER, COST)),
        ];
        row.extend([OURS, PEER].map(|variant| format_decimal(comparison.compute_ratio(variant, INSTRUCTIONS), 3)));
        row.extend([OURS, PEER].map(|variant| format_decimal(variant(comparison).and_then(COMPILE), 2)));
        row.extend([OURS, PEER].map(|variant| format_decimal(comparison.count_added_bytes(variant), 0)));
        table.add_row(row);
    }
    let unwoven = &comparisons[0].unwoven;
    let size = format_megabytes(SIZE(unwoven).expect("the unwoven variant is a module"));
    let compile = COMPILE(unwoven).map(|seconds| format!(", compiles in {seconds:.2} s"));
    println!(
        "## {} ({}, {}, {size}{})\n\n{table}",
        program.name,
        program.language,
        program.set.name(),
        compile.unwrap_or_default()
    );
}

pub fn print_means(jobs: &[Job], comparisons: &[Comparison]) {
    for set in [Set::Tuning, Set::HeldOut] {
        let in_set = Vec::from_iter(comparisons.iter().filter(|comparison| comparison.program.set == set));
        if in_set.is_empty() {
            continue;
        }
        let mut table = Table::new(
            1,
            [
                "job",
                "programs",
                "again",
                "ours",
                "baseline",
                "of baseline",
                "peer",
                "share",
                "instr. ours",
                "instr. peer",
                "compile ours",
                "compile peer",
                "size ours",
                "size peer",
                "ours on all",
            ],
        );
        for job in jobs {
            let of_job = Vec::from_iter(in_set.iter().copied().filter(|comparison| comparison.job == job.name));
            add_means(&mut table, &job.name, &of_job);
        }
        println!("## Geometric means, {}\n\n{table}", set.name());
    }
}

/// Adds the row of `job`. The means of all variants cover the same programs: those on which each was measured. A
/// variant that was measured on no program is ignored.
fn add_means(table: &mut Table, job: &str, all: &[&Comparison]) {
    let mut variants = vec![OURS, BASELINE, PEER];
    variants.retain(|variant| all.iter().any(|comparison| variant(comparison).is_some()));
    let (shared, excluded): (Vec<&Comparison>, Vec<_>) =
        all.iter().partition(|comparison| variants.iter().all(|variant| variant(comparison).is_some()));
    let mean = |over: &[&Comparison], variant, metric| {
        let ratios: Option<Vec<f64>> =
            over.iter().map(|comparison| comparison.compute_ratio(variant, metric)).collect();
        compute_geometric_mean(ratios?)
    };
    let [again, ours, baseline, peer] = [AGAIN, OURS, BASELINE, PEER].map(|variant| mean(&shared, variant, COST));
    let mut row = vec![job.into(), format!("{} of {}", shared.len(), all.len())];
    row.extend([again, ours].map(|mean| format_decimal(mean, 3)));
    for other in [baseline, peer] {
        row.extend([format_decimal(other, 3), format_overhead_share(ours, other)]);
    }
    for metric in [INSTRUCTIONS, COMPILE, SIZE] {
        row.extend([OURS, PEER].map(|variant| format_decimal(mean(&shared, variant, metric), 3)));
    }
    if !excluded.is_empty() {
        row.push(format_decimal(mean(all, OURS, COST), 3));
        let names = Vec::from_iter(excluded.iter().map(|comparison| comparison.program.name));
        table.add_note(job, format!("without {}, where a variant was not measured", names.join(", ")));
    }
    if ours.is_none() {
        table.add_note(job, "ours was not measured: see above".into());
    }
    if peer.is_none() && all.iter().any(|comparison| comparison.peer.is_some()) {
        table.add_note(job, "the peer was not measured: see above".into());
    }
    table.add_row(row);
}

/// Formats the overhead of the slowdown `ours` as a percentage of the overhead of `peer`.
fn format_overhead_share(ours: Option<f64>, peer: Option<f64>) -> String {
    match ours.zip(peer) {
        Some((_, peer)) if peer - 1.0 < MIN_OVERHEAD => "n/a".into(),
        Some((ours, peer)) => format!("{}%", (100.0 * (ours - 1.0) / (peer - 1.0)).round() as i64),
        None => String::new(),
    }
}

fn compute_geometric_mean(ratios: Vec<f64>) -> Option<f64> {
    (!ratios.is_empty()).then(|| (ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / ratios.len() as f64).exp())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::programs::WORKLOADS;

    fn create_comparison(program: usize, ours: f64, peer: Option<f64>) -> Comparison {
        let create_measurement =
            |seconds| Measurement { cost: seconds, instructions: None, compile_seconds: None, module_bytes: Some(1) };
        Comparison {
            program: WORKLOADS[program],
            job: "job".into(),
            unwoven: create_measurement(1.0),
            again: Some(create_measurement(1.0)),
            baseline: None,
            ours: Ok(create_measurement(ours)),
            peer: Some(peer.map(create_measurement).ok_or(Unmeasured::Skipped("large".into()))),
        }
    }

    #[test]
    fn means_compare_the_same_programs() {
        let mut table = Table::new(1, [""; 15]);
        add_means(&mut table, "job", &[&create_comparison(0, 1.1, Some(1.4)), &create_comparison(1, 4.4, None)]);
        let text = table.to_string();
        assert!(text.contains("| 1 of 2 | 1.000 | 1.100 | 1.400 | 25% |"), "{text}");
        assert!(text.contains("| 2.200 |\n\n- job: without regex"), "{text}");
    }
}
