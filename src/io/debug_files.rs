//! Reads the files that describe a module: its symbols, its source map and its external DWARF.

use super::failure::{PathContext, print_message};
use super::input::map_file;
use anyhow::Result;
use format::module::{Symbols, to_binary};
use format::source::DebugFile;
use format::text::escape_controls;
use std::path::Path;

/// A real module has one URL of each kind, or two if a tool added its own.
const MAX_URLS: usize = 4;

pub fn read_symbols(path: &Path) -> Result<Symbols> {
    Symbols::read(&map_file(path)?).with_path(path)
}

/// Reads `explicit_path` if it is given, and otherwise the files that the module `wasm` refers to.
///
/// A URL in a module is untrusted, so only its last segment is used, as the name of a file beside `input`.
pub fn find_debug_files(
    explicit_path: Option<&Path>,
    input: &Path,
    wasm: &[u8],
    output: &Path,
) -> Result<Vec<DebugFile>> {
    if let Some(path) = explicit_path {
        return Ok(vec![read_debug_file(path, wasm, output)?]);
    }
    let mut files: Vec<DebugFile> = Vec::new();
    for url in DebugFile::find_urls(wasm).into_iter().take(MAX_URLS) {
        let url_path = url.split(['?', '#']).next().unwrap_or_default();
        let path = input.with_file_name(url_path.rsplit(['/', '\\']).next().unwrap_or_default());
        match path.is_file().then(|| read_debug_file(&path, wasm, output)) {
            Some(Ok(file)) if files.iter().all(|other| other.is_source_map() != file.is_source_map()) => {
                files.push(file)
            }
            Some(Err(error)) => {
                print_message(format_args!("note: not used: {}", escape_controls(&format!("{error:#}"))))
            }
            _ => {}
        }
    }
    Ok(files)
}

/// Reads the debug file at `path`, and names its woven copy: a sibling of `output` that is never `path` itself.
fn read_debug_file(path: &Path, wasm: &[u8], output: &Path) -> Result<DebugFile> {
    let mut file = DebugFile::read(&map_file(path)?, &to_binary(wasm)?).with_path(path)?;
    let extension = if file.is_source_map() { "map" } else { "debug.wasm" };
    let mut woven_path = output.with_added_extension(extension);
    if woven_path.canonicalize().is_ok_and(|woven_path| path.canonicalize().is_ok_and(|path| path == woven_path)) {
        woven_path = output.with_added_extension(format!("woven.{extension}"));
    }
    file.output_name = woven_path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    Ok(file)
}
