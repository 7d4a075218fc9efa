//! Locates the benchmark's own files and the tools that it measures.

use std::env;
use std::path::PathBuf;

use anyhow::{Context, Result};
use testkit::paths::resolve_path;

/// Resolves `path` against the `bench` directory.
pub fn resolve_bench_path(path: &str) -> PathBuf {
    resolve_path("bench").join(path)
}

pub fn find_weave() -> PathBuf {
    env::var_os("WEAVE").map_or_else(|| resolve_path("target/release/weave"), PathBuf::from)
}

/// Returns the library that whamm's output imports.
pub fn find_whamm_core() -> Result<PathBuf> {
    env::var_os("WHAMM_CORE")
        .map(PathBuf::from)
        .filter(|path| path.is_file())
        .context("set WHAMM_CORE to embedded/release/whamm_core.wasm in whamm's crate")
}
