//! The `dwarf` benchmark: weaving with debug information, beside gimli converting it unchanged.

use std::collections::HashMap;
use std::fs;
use std::time::Duration;

use anyhow::Result;
use gimli::write::{Address, Dwarf, EndianVec, Sections};
use gimli::{EndianSlice, LittleEndian};
use wasmparser::{Parser, Payload};

use crate::locations::find_weave;
use crate::{BenchOptions, jobs, programs, weavers};
use testkit::table::{Table, format_megabytes, format_milliseconds};
use testkit::timing::{measure_min_seconds, time_call};

pub fn run_benchmark(options: &BenchOptions) -> Result<()> {
    let job = &jobs::select(&[options.jobs.first().map_or("entries", String::as_str).into()], false)?[0];
    let output = tempfile::NamedTempFile::new()?;
    let mut table = Table::new(1, ["module", "DWARF", "gimli ms", "weave ms", "÷ gimli", "with --strip ms"]);
    for program in programs::select(programs::Suite::Weaving, &options.programs)? {
        let bytes = fs::read(program.get_module_path())?;
        let debug = |payload| match payload {
            Payload::CustomSection(section) if section.name().starts_with(".debug_") => {
                Some((section.name(), section.data()))
            }
            _ => None,
        };
        let sections: HashMap<_, _> = Parser::new(0).parse_all(&bytes).flatten().filter_map(debug).collect();
        if sections.is_empty() {
            continue;
        }
        let time_weave = |args: &[String]| {
            let cost = weavers::run_weave(&find_weave(), job, args, &program.get_module_path(), output.path())?;
            Ok(Duration::from_secs_f64(cost.wall_seconds))
        };
        let seconds = measure_min_seconds(options.rounds as usize, 3, |variant| match variant {
            0 => time_call(|| convert_dwarf(&sections)),
            1 => time_weave(&[]),
            _ => time_weave(&["--strip".to_owned()]),
        })?;
        let [gimli, with_dwarf, stripped] = [0, 1, 2].map(|variant| format_milliseconds(seconds[variant]));
        let size = format_megabytes(sections.values().map(|data| data.len() as f64).sum());
        table.add_row([
            program.name.into(),
            size,
            gimli,
            with_dwarf,
            format!("{:.2}", seconds[1] / seconds[0]),
            stripped,
        ]);
    }
    println!("## Weaving `{}` with DWARF\n\n{table}", job.name);
    Ok(())
}

/// Reads and rewrites all of `sections` in memory. Returns the converted DWARF, so that dropping it is not timed.
fn convert_dwarf(sections: &HashMap<&str, &[u8]>) -> Result<Dwarf> {
    let section = |id: gimli::SectionId| sections.get(id.name()).copied().unwrap_or_default();
    let read = gimli::Dwarf::load(|id| anyhow::Ok(EndianSlice::new(section(id), LittleEndian)))?;
    let mut converted = Dwarf::from(&read, &|address| Some(Address::Constant(address)))?;
    converted.write(&mut Sections::new(EndianVec::new(LittleEndian)))?;
    Ok(converted)
}
