//! Reads input files, with a limit on their size, and protects them from being overwritten by an output.

use super::paths::{Role, claim_path};
use anyhow::{Context, Result};
use format::text::format_thousands;
use std::fs::{self, File};
use std::io::{self, Read};
use std::ops::Deref;
use std::path::Path;

pub const MAX_FILE_BYTES: u64 = 1 << 30;
/// A pipe or a device has no known length, and may never end.
const MAX_STREAM_BYTES: u64 = 256 << 20;
const MIN_MAPPED_BYTES: u64 = 1 << 20;

/// Reads `path` without recording it as an input. Fails if it is longer than `max_bytes`.
pub(super) fn read_unclaimed(path: &Path, max_bytes: u64) -> io::Result<Vec<u8>> {
    let file = File::open(path)?;
    let metadata = file.metadata()?;
    let max_bytes = if metadata.is_file() { max_bytes } else { max_bytes.min(MAX_STREAM_BYTES) };
    let create_size_error = || io::Error::other(format!("it is larger than {} MiB", format_thousands(max_bytes >> 20)));
    if metadata.len() > max_bytes {
        return Err(create_size_error());
    }
    let (mut bytes, mut reader) = (Vec::new(), file.take(max_bytes));
    bytes.try_reserve_exact(metadata.len() as usize)?;
    reader.read_to_end(&mut bytes)?;
    if reader.limit() == 0 && reader.into_inner().read(&mut [0])? > 0 { Err(create_size_error()) } else { Ok(bytes) }
}

pub fn read_file_with_limit(path: &Path, max_bytes: u64) -> Result<Vec<u8>> {
    let bytes = read_unclaimed(path, max_bytes).with_context(|| format!("cannot read {}", path.display()))?;
    claim_path(path, Role::Input).map(|()| bytes)
}

pub fn read_file(path: &Path) -> Result<Vec<u8>> {
    read_file_with_limit(path, MAX_FILE_BYTES)
}

/// Like [`read_file`], but maps a large regular file into memory. Copying it would take a tenth of the weaving time.
pub fn map_file(path: &Path) -> Result<Box<dyn Deref<Target = [u8]>>> {
    let should_map = fs::metadata(path)
        .is_ok_and(|metadata| metadata.is_file() && (MIN_MAPPED_BYTES..=MAX_FILE_BYTES).contains(&metadata.len()));
    // SAFETY: as with a linker, the user must not modify the input in place while the command runs.
    let map = || File::open(path).and_then(|file| unsafe { memmap2::MmapOptions::new().populate().map(&file) });
    match should_map.then(map) {
        Some(Ok(mapping)) => claim_path(path, Role::Input).map(|()| Box::new(mapping) as _),
        _ => Ok(Box::new(read_file(path)?)),
    }
}
