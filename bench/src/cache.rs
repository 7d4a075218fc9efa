//! Caches slow build steps in `$WEAVE_BENCH_CACHE`, keyed by a hash of their inputs.
//!
//! An entry is a directory that is created by an atomic rename, so a run may be interrupted at any time.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use sha2::{Digest, Sha256};

use testkit::paths::resolve_env_path;

/// Returns the directory that `create` fills from the files `inputs`. `settings` must identify everything else that its
/// contents depend on.
pub fn get_or_create(
    kind: &str,
    settings: &[u8],
    inputs: &[&Path],
    create: impl FnOnce(&Path) -> Result<()>,
) -> Result<PathBuf> {
    let mut hash = Sha256::new_with_prefix(settings);
    for input in inputs {
        let mut file = File::open(input).with_context(|| format!("cannot read {}", input.display()))?;
        let size = io::copy(&mut file, &mut hash)?;
        hash.update(size.to_le_bytes());
    }
    let kind_directory = resolve_env_path("WEAVE_BENCH_CACHE", "target/bench-cache").join(kind);
    let entry = kind_directory.join(format!("{:.32x}", hash.finalize()));
    if !entry.is_dir() {
        fs::create_dir_all(&kind_directory)?;
        let temporary_directory = tempfile::tempdir_in(&kind_directory)?;
        create(temporary_directory.path())?;
        // A concurrent run may have created the same entry.
        if let Err(error) = fs::rename(temporary_directory.path(), &entry)
            && !entry.is_dir()
        {
            return Err(error.into());
        }
    }
    Ok(entry)
}
