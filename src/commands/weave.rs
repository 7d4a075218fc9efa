//! `weave --aspect ASPECT in.wasm`: writes the woven module and its debug files, and prints the weave report.

use super::weaving::{WeaveOutcome, create_options, weave_module};
use crate::args::WeaveArgs;
use crate::io::failure::print_message;
use crate::io::input::map_file;
use crate::io::output::{Output, PendingOutput, print_text};
use crate::io::sources::set_source_directories;
use anyhow::{Context, Result};
use std::path::Path;
use weaver::report::Entry;

pub fn execute(args: &WeaveArgs) -> Result<()> {
    set_source_directories(&args.sources.directories)?;
    let input = args.input.as_deref().context("no module is given")?;
    let wasm = map_file(input)?;
    let path = args.output.clone().unwrap_or_else(|| input.with_extension("woven.wasm"));
    let output = if args.output.is_some() { Output::new_replacing(input, &path) } else { Output::new(&path) }?;
    let is_device = path.starts_with("/dev") && !path.starts_with("/dev/shm");
    let mut options = create_options(&args.weaving, input, &wasm, &path)?;
    options.save_state = args.save_state.clone();
    let write_chunks = |chunks: &[&[u8]]| output.write(|out| chunks.iter().try_for_each(|chunk| out.write_all(chunk)));
    let WeaveOutcome { module, report, mut notes, report_output } =
        weave_module(&args.weaving, input, &wasm, &options, write_chunks)?;
    let mut pending_outputs = vec![module?];
    for (name, contents) in report.debug_files.iter().filter(|_| !is_device) {
        pending_outputs.push(Output::new(&path.with_file_name(name))?.write(|out| out.write_all(contents))?);
        notes.push(format!("its debug information is in {name}"));
    }
    pending_outputs.into_iter().chain(report_output).try_for_each(PendingOutput::commit)?;

    let notes: String = notes.iter().map(|note| format!("note      {note}\n")).collect();
    let next_step = describe_next_step(&path, &report.entry, args.save_state.as_deref());
    let report = report.display_with_hint("--single-memory");
    let summary = format!("Wove {} into {}\n\n{report}{notes}\nNext: {next_step}\n", input.display(), path.display());
    // The module itself may have gone to standard output.
    if is_device && path != Path::new("/dev/null") {
        print_message(summary.trim_end());
        return Ok(());
    }
    print_text(&summary)
}

fn describe_next_step(path: &Path, entry: &Entry, state_path: Option<&str>) -> String {
    let path = quote_for_shell(&path.display().to_string());
    let report_command = format!("and\n      weave report {path} {}", state_path.unwrap_or("STATE"));
    if let Some(state_path) = state_path {
        return format!("run it on any WASI host that preopens the directory of {state_path}, {report_command}");
    }
    let is_identifier =
        |name: &str| name.chars().all(|character| character.is_ascii_alphanumeric() || character == '_');
    match entry {
        Entry::OwnHost => {
            format!("run it on its own host, save its state with the loader (`weave loader`), {report_command}")
        }
        Entry::Component => {
            format!("run it on its own host, save what its export `weave-state` gives, {report_command}")
        }
        Entry::Command => format!("weave run {path}"),
        Entry::Export(Some(name)) if is_identifier(name) => format!("weave run {path} --invoke {name}"),
        _ => format!("weave run {path} --invoke EXPORT"),
    }
}

fn quote_for_shell(word: &str) -> String {
    let is_literal = word.chars().all(|character| character.is_alphanumeric() || "/._-".contains(character));
    if is_literal { word.to_owned() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}
