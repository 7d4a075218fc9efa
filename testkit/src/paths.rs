//! Locates files in the repository, and the external data and tools that environment variables select.

use anyhow::{Context, Result};
use std::path::{Path, PathBuf};
use std::{env, fs};

/// Resolves `path` against the repository root. An absolute `path` is returned unchanged.
pub fn resolve_path(path: impl AsRef<Path>) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("testkit is inside the repository").join(path)
}

/// Resolves the value of the environment variable `variable`, or else `default`, against the repository root.
pub fn resolve_env_path(variable: &str, default: &str) -> PathBuf {
    resolve_path(env::var_os(variable).unwrap_or(default.into()))
}

/// Returns the program in the environment variable `variable`, or else `default`, to be looked up on the `PATH`.
pub fn find_tool(variable: &str, default: &str) -> PathBuf {
    env::var_os(variable).unwrap_or(default.into()).into()
}

/// Returns the directory that has the manifest, scripts and drivers of the corpus.
pub fn find_corpus() -> PathBuf {
    resolve_env_path("WEAVE_CORPUS", "../shared/corpus")
}

/// Returns the directory into which the modules and packages of the corpus are unpacked.
pub fn find_corpus_modules() -> PathBuf {
    resolve_env_path("WEAVE_CORPUS_DIR", "target/corpus")
}

pub fn read_text(path: &Path) -> Result<String> {
    fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
}

/// Lists the files and subdirectories of `directory`, sorted.
pub fn list_entries(directory: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(directory).with_context(|| format!("cannot read {}", directory.display()))?;
    let mut paths = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}

/// Lists the files with `extension` at any depth below `directory`, sorted.
pub fn list_files(directory: &Path, extension: &str) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in list_entries(directory)? {
        if path.is_dir() {
            files.extend(list_files(&path, extension)?);
        } else if path.extension().is_some_and(|actual| actual == extension) {
            files.push(path);
        }
    }
    Ok(files)
}

pub fn get_file_stem(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}
