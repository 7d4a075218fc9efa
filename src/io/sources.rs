//! Reads the source files that a module's debug information refers to.
//!
//! Those paths are untrusted, so only files inside the source directories are read.

use super::input::read_unclaimed;
use anyhow::{Context, Result};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

/// Larger than any hand-written source file.
const MAX_SOURCE_BYTES: u64 = 16 << 20;
const MAX_PATH_BYTES: usize = 4096;

/// Canonical paths. The default is the current directory.
static SOURCE_DIRECTORIES: OnceLock<Vec<PathBuf>> = OnceLock::new();

/// Makes [`read_source`] search `directories` instead of the current directory, unless the slice is empty.
pub fn set_source_directories(directories: &[PathBuf]) -> Result<()> {
    let canonicalize = |directory: &PathBuf| {
        let canonical_path = fs::read_dir(directory).and_then(|_| fs::canonicalize(directory));
        canonical_path.with_context(|| format!("cannot open the directory {}", directory.display()))
    };
    if !directories.is_empty() {
        _ = SOURCE_DIRECTORIES.set(directories.iter().map(canonicalize).collect::<Result<_>>()?);
    }
    Ok(())
}

/// Returns the text of the source file `path`, if it is inside a source directory.
///
/// If `path` does not exist, because the module was built elsewhere, its suffixes are tried from the longest to the
/// shortest. The file name alone is not tried.
pub fn read_source(path: &str) -> Option<String> {
    if path.len() > MAX_PATH_BYTES {
        return None;
    }
    let directories = SOURCE_DIRECTORIES.get_or_init(|| fs::canonicalize(".").into_iter().collect());
    let read_inside = |directory: &PathBuf, path: &str| {
        let path = fs::canonicalize(directory.join(path)).ok()?;
        (path.starts_with(directory) && path.is_file()).then(|| read_unclaimed(&path, MAX_SOURCE_BYTES).ok())?
    };
    let is_relocated = !Path::new(path).exists();
    let suffixes = path.match_indices('/').map(|(offset, _)| &path[offset + 1..]);
    let mut candidates = [path].into_iter().chain(suffixes.filter(|suffix| is_relocated && suffix.contains('/')));
    let bytes = candidates.find_map(|path| directories.iter().find_map(|directory| read_inside(directory, path)))?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}
