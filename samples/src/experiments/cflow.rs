//! abc's experiment on `cflow`: run time and remaining bookkeeping under each strategy.

use super::{create_job, read_program, time_modules, weave_file};
use anyhow::Result;
use testkit::table::{Table, format_milliseconds};
use testkit::weaving::create_options;
use weaver::{Around, Cflow, Opt, Options, Woven};

/// The aspect in `cflow/`, the program, and the iteration count of each case.
pub const CASES: [(&str, &str, u32); 6] = [
    ("figure", "figure", 15_000),
    ("quicksort", "quicksort", 15_000),
    ("compiler", "compiler", 40_000),
    ("simulator", "simulator", 20_000),
    ("demeter", "simulator", 20_000),
    ("contracts", "contracts", 20_000),
];

/// Weaves `aspect` under each of `Cflow::ALL`. The last variant has the same advice placed manually, without `cflow`.
pub fn weave_variants(wasm: &[u8], aspect: &str) -> Result<Vec<Woven>> {
    let weave_variant = |&(_, cflow): &(&str, Cflow)| {
        weave_file(wasm, &format!("cflow/{aspect}.toml"), &create_options(cflow, Around::Auto, Opt::Full))
    };
    let manual_variant = weave_file(wasm, &format!("cflow/{aspect}.hand.toml"), &Options::default());
    Cflow::ALL.iter().map(weave_variant).chain([manual_variant]).collect()
}

fn list_strategy_names() -> impl Iterator<Item = &'static str> {
    Cflow::ALL.iter().map(|&(name, _)| name)
}

/// Tabulates the number of stacks, counters, update shadows and query shadows under each strategy.
pub fn tabulate_remaining_bookkeeping() -> Result<String> {
    let mut table = Table::new(1, ["aspect"].into_iter().chain(list_strategy_names()));
    for (aspect, program, _) in CASES {
        let variants = weave_variants(&read_program(program)?, aspect)?;
        let cells = variants[..Cflow::ALL.len()].iter().map(|variant| {
            let cflow = &variant.report.cflow;
            format!("{} {} {} {}", cflow.stacks, cflow.counters, cflow.updates.woven, cflow.queries.woven)
        });
        table.add_row([aspect.to_owned()].into_iter().chain(cells));
    }
    Ok(table.to_string())
}

pub fn measure() -> Result<String> {
    let header = ["aspect", "unwoven", "again"].into_iter().chain(list_strategy_names());
    let mut times = Table::new(1, header.chain(["by hand", "auto ÷ hand"]));
    for (aspect, program, iterations) in CASES {
        let wasm = read_program(program)?;
        let seconds = time_modules(&wasm, &weave_variants(&wasm, aspect)?, &create_job(iterations))?;
        let [.., auto_seconds, manual_seconds] = seconds[..] else { unreachable!("there are several variants") };
        let ratio = format!("{:.3}", auto_seconds / manual_seconds);
        times.add_row(
            [aspect.to_owned()].into_iter().chain(seconds.into_iter().map(format_milliseconds)).chain([ratio]),
        );
    }
    let bookkeeping = tabulate_remaining_bookkeeping()?;
    Ok(format!(
        "Milliseconds\n\n{times}\nRemaining stacks, counters, update shadows and query shadows\n\n{bookkeeping}"
    ))
}
