//! `weave diff`: compares two JSON reports, and fails if a gate does.

use super::reporting::resolve_state_name;
use crate::args::DiffArgs;
use crate::io::failure::{PathContext, print_message};
use crate::io::input::map_file;
use crate::io::terminal::Stream;
use anyhow::{Result, bail};
use report::diff::{Comparison, Direction, Gate, RunTotals};
use std::path::Path;

pub fn execute(DiffArgs { old, new, upper_thresholds, lower_thresholds, max_rows }: &DiffArgs) -> Result<()> {
    let read_totals = |path: &Path| RunTotals::parse(&map_file(path)?).with_path(path);
    let (old, new) = (read_totals(old)?, read_totals(new)?);
    let comparison = Comparison::new(&old, &new);
    let state_names: Vec<_> = comparison.get_state_names().into_iter().collect();
    let mut failures = Vec::new();
    for (direction, thresholds) in [(Direction::Up, upper_thresholds), (Direction::Down, lower_thresholds)] {
        for threshold in thresholds {
            let state = resolve_state_name(&threshold.state, &state_names)?;
            let failure = comparison.check_gate(&Gate { state, direction, limit: threshold.limit }).err();
            failures.extend(failure.map(|failure| failure.to_string()).filter(|message| !failures.contains(message)));
        }
    }
    if let Err(mismatch) = comparison.check_outcomes() {
        if upper_thresholds.is_empty() && lower_thresholds.is_empty() {
            print_message(format_args!("note: {mismatch}"));
        } else {
            failures.push(mismatch.to_string());
        }
    }
    Stream::Stdout.print_styled(*max_rows, |style, out| comparison.write(style, out))?;
    if !failures.is_empty() {
        bail!("{}", failures.join("; "));
    }
    Ok(())
}
