//! `weave report`: merges and renders the state that other hosts saved.

use super::reporting::Reporter;
use crate::args::ReportArgs;
use crate::io::debug_files::read_symbols;
use crate::io::failure::{PathContext, print_message};
use crate::io::input::map_file;
use crate::io::state_files::read_state_files;
use crate::io::terminal::Stream;
use anyhow::{Context, Result};
use format::state::WovenFile;
use format::text::escape_controls;
use report::{Ended, Report};

pub fn execute(ReportArgs { woven: path, states, names, allows_approximate, reporting }: &ReportArgs) -> Result<()> {
    let bytes = map_file(path)?;
    let reporter = Reporter::new(reporting)?;
    let wasm = format::module::to_binary(&bytes).with_path(path)?;
    let module = WovenFile::open(&wasm).with_path(path)?;
    let module =
        module.with_context(|| format!("{} is not woven; give the module that saved the state", path.display()))?;
    reporter.check_tables(Some(&module))?;
    let saved = read_state_files(states, &module)?;
    let read_report = if *allows_approximate { Report::read_approximate } else { Report::read };
    let mut report = read_report(&wasm, &saved.contents.iter().map(Vec::as_slice).collect::<Vec<_>>(), &[])?;
    report.has_unsaved_threads = saved.has_unsaved_threads;
    if let Some(names_path) = names {
        report.rename(&wasm, &read_symbols(names_path)?).with_path(names_path)?;
    }
    if let Some(Ended::Trapped { message, .. } | Ended::Threw { message }) = &report.ended {
        print_message(format_args!(
            "note: the program or one of its threads ended with an error: {}",
            escape_controls(message)
        ));
    }
    if let Some(message) = &report.state.why_trapped {
        print_message(format_args!("note: advice trapped: {}", escape_controls(message)));
    }
    reporter.write_report(report, path, Stream::Stdout)
}
