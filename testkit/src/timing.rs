//! Times several variants of a workload in interleaved rounds, so that a period of system load affects all of them.

use anyhow::Result;
use std::time::{Duration, Instant};

/// Yields `(round, variant)` for every variant in every round. Round `n` starts at variant `n`, so that the order
/// within a round favours no variant.
pub fn interleave_rounds(round_count: usize, variant_count: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..round_count).flat_map(move |round| (0..variant_count).map(move |turn| (round, (round + turn) % variant_count)))
}

/// Returns, for each variant, the minimum of `time_variant(variant)` in seconds. Noise only adds time, so the
/// minimum is the best estimate.
pub fn measure_min_seconds(
    round_count: usize,
    variant_count: usize,
    mut time_variant: impl FnMut(usize) -> Result<Duration>,
) -> Result<Vec<f64>> {
    let mut min_seconds = vec![f64::INFINITY; variant_count];
    for (_, variant) in interleave_rounds(round_count, variant_count) {
        min_seconds[variant] = min_seconds[variant].min(time_variant(variant)?.as_secs_f64());
    }
    Ok(min_seconds)
}

/// Returns the wall time of `work`. Dropping its result is not included.
pub fn time_call<T>(work: impl FnOnce() -> Result<T>) -> Result<Duration> {
    let start = Instant::now();
    let _result = work()?;
    Ok(start.elapsed())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_round_starts_at_the_next_variant() {
        assert_eq!(Vec::from_iter(interleave_rounds(2, 3)), [(0, 0), (0, 1), (0, 2), (1, 1), (1, 2), (1, 0)]);
    }
}
