//! abc's experiment on `around`: run time and code size under each strategy.

use super::{create_job, read_program, time_modules, weave_file};
use anyhow::Result;
use testkit::table::{Table, format_milliseconds};
use weaver::{Around, Options, Woven};

/// The program, the aspect in `around/`, and the iteration count of each case.
pub const CASES: [(&str, &str, u32); 6] = [
    ("simulator", "nulls", 20_000),
    ("simulator", "nulls-in-advice", 20_000),
    ("compiler", "nulls", 40_000),
    ("compiler", "nulls-in-advice", 40_000),
    ("simulator", "delay", 20_000),
    ("simulator", "profiler", 20_000),
];

/// Weaves `aspect` under each of `Around::ALL`.
pub fn weave_variants(wasm: &[u8], aspect: &str) -> Result<Vec<Woven>> {
    let weave_variant = |&(_, around): &(&str, Around)| {
        let mut options = Options::default();
        (options.around, options.strip) = (around, true);
        weave_file(wasm, &format!("around/{aspect}.toml"), &options)
    };
    Around::ALL.iter().map(weave_variant).collect()
}

fn count_code_bytes(wasm: &[u8]) -> Result<usize> {
    Ok(weaver::list_functions(wasm, None)?.iter().map(|function| function.bytes).sum())
}

pub fn measure() -> Result<String> {
    let strategy_names = || Around::ALL.iter().map(|&(name, _)| name);
    let mut times = Table::new(2, ["program", "aspect", "unwoven", "again"].into_iter().chain(strategy_names()));
    let mut sizes = Table::new(2, ["program", "aspect", "shadows", "unwoven"].into_iter().chain(strategy_names()));
    for (program, aspect, iterations) in CASES {
        let wasm = read_program(program)?;
        let variants = weave_variants(&wasm, aspect)?;
        let case_cells = || [program, aspect].map(String::from).into_iter();

        let seconds = time_modules(&wasm, &variants, &create_job(iterations))?;
        times.add_row(case_cells().chain(seconds.into_iter().map(format_milliseconds)));

        let mut size_cells = vec![variants[0].report.advice[0].woven.to_string()];
        for module in [&wasm].into_iter().chain(variants.iter().map(|variant| &variant.wasm)) {
            size_cells.push(count_code_bytes(module)?.to_string());
        }
        sizes.add_row(case_cells().chain(size_cells));
    }
    Ok(format!("Milliseconds\n\n{times}\nBytes of code\n\n{sizes}"))
}
