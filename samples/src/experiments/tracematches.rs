//! The time for each event of a tracematch as the number of live bindings grows, compared with an equivalent map.

use super::{read_sample, time_modules, weave_file};
use anyhow::Result;
use format::text::format_thousands;
use runtime::Job;
use testkit::table::Table;

const EVENT_COUNT: u32 = 4_000_000;
/// The number of live bindings in each case, and how many of them the events use.
const CASES: [(u32, u32); 5] = [(100, 100), (10_000, 100), (1_000_000, 100), (10_000, 10_000), (1_000_000, 1_000_000)];

pub fn measure() -> Result<String> {
    let program = read_sample("tracematches/frees.wat")?;
    let weave_variant = |name| weave_file(&program, &format!("tracematches/{name}.toml"), &Default::default());
    let variants = ["map", "one", "two"].into_iter().map(weave_variant).collect::<Result<Vec<_>>>()?;
    let mut table =
        Table::new(0, ["live", "in use", "unwoven", "again", "map", "tracematch", "÷ map", "two variables"]);
    for (live_count, used_count) in CASES {
        // A million partial matches of two variables take a gigabyte, which each round would have to save.
        let variants = &variants[..if live_count > 10_000 { 2 } else { 3 }];
        let time_events = |event_count: u32| {
            let args = [live_count, used_count, event_count].map(|count| count.to_string());
            time_modules(&program, variants, &Job::invoke("run", &args.each_ref().map(String::as_str)))
        };
        // A run with two events measures the creation of the bindings, which is subtracted.
        let (total_seconds, setup_seconds) = (time_events(EVENT_COUNT)?, time_events(2)?);
        let to_nanoseconds = |(total, setup): (f64, f64)| (total - setup) * 1e9 / f64::from(EVENT_COUNT);
        let mut values: Vec<_> = total_seconds.into_iter().zip(setup_seconds).map(to_nanoseconds).collect();
        values.insert(4, values[3] / values[2]);
        let counts = [live_count, used_count].map(format_thousands);
        table.add_row(counts.into_iter().chain(values.iter().map(|value| format!("{value:.2}"))));
    }
    Ok(format!("Nanoseconds for each event\n\n{table}"))
}
