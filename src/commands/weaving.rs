//! The weaving step that `weave`, `weave run`, `weave bench` and `weave explain` share.

use crate::args::WeavingArgs;
use crate::io::aspects::load_aspects;
use crate::io::debug_files::{find_debug_files, read_symbols};
use crate::io::failure::{PathContext, print_diagnostics, print_message, print_violations};
use crate::io::output::{Output, PendingOutput};
use crate::io::progress::show_progress;
use anyhow::Result;
use std::path::Path;
use weaver::report::Report;
use weaver::{Options, Woven};

pub struct WeaveOutcome<T> {
    /// The result of `consume_chunks`.
    pub module: T,
    pub report: Report,
    pub notes: Vec<String>,
    /// The file of `--weave-report`, which the caller must commit.
    pub report_output: Option<PendingOutput>,
}

/// Converts `args` to options. `wasm` holds the contents of `input`, and `output` determines the names of debug files.
pub fn create_options(args: &WeavingArgs, input: &Path, wasm: &[u8], output: &Path) -> Result<Options> {
    let mut options = Options::default();
    (options.around, options.cflow, options.opt) = (args.around, args.cflow, args.opt);
    (options.single_memory, options.strip) = (args.single_memory, args.strip);
    options.names = args.names.as_deref().map(read_symbols).transpose()?;
    options.debug_files = find_debug_files(args.debug_file.as_deref(), input, wasm, output)?;
    Ok(options)
}

/// Weaves `wasm`, passes the chunks of the woven module to `consume_chunks`, and prints the warnings.
pub fn weave_module<T>(
    args: &WeavingArgs,
    input: &Path,
    wasm: &[u8],
    options: &Options,
    consume_chunks: impl FnOnce(&[&[u8]]) -> T,
) -> Result<WeaveOutcome<T>> {
    let report_output = args.weave_report.as_deref().map(Output::new).transpose()?;
    let (aspects, notes) = load_aspects(&args.aspects, &args.settings)?;
    let weave = |_| weaver::weave_in_chunks(wasm, &aspects, options, consume_chunks);
    let (module, report) = show_progress("Weaving", &options.progress, weave).with_path(input)?;
    print_violations(&report.declared);
    print_diagnostics(&report.warnings);
    let report_output = report_output.map(|output| output.write_json(&report)).transpose()?;
    Ok(WeaveOutcome { module, report, notes, report_output })
}

/// Weaves a module that will not be written to a file.
pub fn weave_in_memory(args: &WeavingArgs, input: &Path, wasm: &[u8], list_inlining: bool) -> Result<Woven> {
    let mut options = create_options(args, input, wasm, input)?;
    options.list_inlining = list_inlining;
    let outcome = weave_module(args, input, wasm, &options, |chunks| chunks.concat())?;
    outcome.notes.iter().for_each(|note| print_message(format_args!("note: {note}")));
    outcome.report_output.map(PendingOutput::commit).transpose()?;
    Ok(Woven { wasm: outcome.module, report: outcome.report })
}
