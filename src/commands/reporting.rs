//! Writes a run report to the files that `--report` names, or else to the terminal.

use crate::args::ReportingArgs;
use crate::io::failure::{UsageError, print_message};
use crate::io::hints::create_style;
use crate::io::output::{Output, PendingOutput};
use crate::io::sources::{read_source, set_source_directories};
use crate::io::terminal::Stream;
use anyhow::{Context, Result, bail};
use format::state::{Omission, Table, WovenFile};
use format::text::escape_controls;
use report::{Format, Report, Style, Tracefile};
use std::path::Path;

/// The destinations of a report, which have been checked to be writable.
pub struct Reporter<'a> {
    args: &'a ReportingArgs,
    outputs: Vec<(Output, Format)>,
}

impl<'a> Reporter<'a> {
    pub fn new(args: &'a ReportingArgs) -> Result<Reporter<'a>> {
        set_source_directories(&args.sources.directories)?;
        let mut outputs = Vec::new();
        for (path, format) in &args.files {
            if args.merge && *format != Format::Lcov {
                bail!(UsageError(format!("--merge adds only to .lcov reports, and {} is not one", path.display())));
            }
            let output = Output::new(path)?;
            if args.merge {
                read_tracefile(&output)?;
            }
            outputs.push((output, *format));
        }
        Ok(Reporter { args, outputs })
    }

    /// Checks that each format can show the state of `module`, so that a long run does not end without a report.
    pub fn check_tables(&self, module: Option<&WovenFile>) -> Result<()> {
        let mut tables = module.map_or(Vec::new(), WovenFile::tables);
        self.select_states(&mut tables, &mut Vec::new())?;
        self.outputs
            .iter()
            .try_for_each(|(output, format)| format.check_tables(&tables).with_context(|| output.format_write_error()))
    }

    /// Whether the report goes only to regular files.
    pub fn has_only_files(&self) -> bool {
        !self.outputs.is_empty() && self.outputs.iter().all(|(output, _)| !output.is_stream())
    }

    /// Retains only the states that `--state` selects.
    fn select_states(&self, tables: &mut Vec<Table>, omissions: &mut Vec<Omission>) -> Result<()> {
        if self.args.states.is_empty() {
            return Ok(());
        }
        let table_names = tables.iter().map(|table| table.name.as_str());
        let names: Vec<_> = table_names.chain(omissions.iter().map(|omission| omission.name.as_str())).collect();
        let selected = self.args.states.iter().map(|argument| resolve_state_name(argument, &names).map(String::from));
        let selected = selected.collect::<Result<Vec<_>>>()?;
        tables.retain(|table| selected.contains(&table.name));
        omissions.retain(|omission| selected.contains(&omission.name));
        Ok(())
    }

    /// Writes `report` to each output, or as text to `default_stream` if there is none.
    pub fn write_report(self, mut report: Report, module_path: &Path, default_stream: Stream) -> Result<()> {
        self.select_states(&mut report.state.tables, &mut report.state.omissions)?;
        if self.outputs.is_empty() {
            default_stream.print_styled(self.args.max_rows, |style, out| report.write(Format::Text, style, out))?;
        } else {
            // Some formats cannot represent these notes.
            report.describe_notes().iter().for_each(|message| print_message(format_args!("note: {message}")));
        }
        let (title, mut style) = (get_program_name(module_path), create_style(self.args.max_rows));
        style.title = &title;
        style.read_source = Some(&read_source);
        let mut pending_outputs = Vec::new();
        for (output, format) in self.outputs {
            if self.args.merge {
                merge_tracefile(output, &report, &style)?;
            } else {
                pending_outputs.push(output.write(|out| report.write(format, &style, out))?);
            }
        }
        pending_outputs.into_iter().try_for_each(PendingOutput::commit)?;
        // The process is about to exit, and freeing millions of rows would delay that.
        std::mem::forget(report);
        Ok(())
    }
}

fn read_tracefile(output: &Output) -> Result<Tracefile> {
    let text = output.read_existing_text()?;
    Tracefile::parse(&text).with_context(|| format!("cannot add to {}", output.path().display()))
}

fn merge_tracefile(output: Output, report: &Report, style: &Style) -> Result<()> {
    let _lock = output.lock()?;
    let mut tracefile = read_tracefile(&output)?;
    tracefile.add_report(report, style);
    output.write(|out| tracefile.write(out))?.commit()
}

/// Returns the element of `names` that `argument` refers to, with or without its `ASPECT.` prefix.
pub fn resolve_state_name<'n>(argument: &str, names: &[&'n str]) -> Result<&'n str> {
    let has_short_name = |name: &&str| name.rsplit_once('.').is_some_and(|(_, short_name)| short_name == argument);
    let short_matches: Vec<_> = names.iter().copied().filter(has_short_name).collect();
    match (names.iter().find(|&&name| name == argument), &short_matches[..]) {
        (Some(name), _) | (_, [name]) => Ok(name),
        _ => {
            let names = if names.is_empty() { "none".to_owned() } else { escape_controls(&names.join(", ")) };
            bail!(UsageError(format!("`{argument}` does not name one state; the states are: {names}")))
        }
    }
}

/// Returns the name of a module for `argv[0]` and for report titles. It is the same before and after weaving.
pub fn get_program_name(module_path: &Path) -> String {
    module_path.file_name().unwrap_or_default().to_string_lossy().replace(".woven.wasm", ".wasm")
}
