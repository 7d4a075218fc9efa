//! Resolves paths, and records the role of each file, so that no file is both an input and an output, or two outputs.

use anyhow::{Context, Result, bail};
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// The limit that Linux applies to a chain of symbolic links.
const MAX_SYMLINK_DEPTH: usize = 40;

#[derive(Clone, Copy)]
pub enum Role {
    Input,
    Output,
}

/// Locks the role of each file that this process has used, by resolved path.
fn lock_roles() -> MutexGuard<'static, BTreeMap<PathBuf, Role>> {
    static ROLES: Mutex<BTreeMap<PathBuf, Role>> = Mutex::new(BTreeMap::new());
    ROLES.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Records that `path` has `role`. Fails if that conflicts with an earlier use of the file.
pub fn claim_path(path: &Path, role: Role) -> Result<()> {
    if is_stream(path) {
        return Ok(());
    }
    match (lock_roles().insert(resolve_path(path), role), role) {
        (None, _) | (Some(Role::Input), Role::Input) => Ok(()),
        (Some(Role::Output), Role::Output) => bail!("{} is the path of two outputs", path.display()),
        _ => bail!("{} is an input, and would be overwritten", path.display()),
    }
}

/// Clears the role of `path`.
pub fn release_path(path: &Path) {
    lock_roles().remove(&resolve_path(path));
}

/// Whether `path` is a device or a pipe, which cannot be replaced atomically.
pub fn is_stream(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir())
}

pub fn get_parent_directory(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Returns `path` with symbolic links resolved, even if the file does not exist yet.
pub fn resolve_path(path: &Path) -> PathBuf {
    fs::canonicalize(path).ok().or_else(|| resolve_nonexistent_path(path)).unwrap_or(path.to_owned())
}

fn resolve_nonexistent_path(path: &Path) -> Option<PathBuf> {
    let follow_link = |path: &PathBuf| Some(get_parent_directory(path).join(fs::read_link(path).ok()?));
    let target = std::iter::successors(Some(path.to_owned()), follow_link).take(MAX_SYMLINK_DEPTH).last()?;
    // `file_name` ignores a trailing slash, but such a path cannot name a new file.
    let target_bytes = target.as_os_str().as_encoded_bytes();
    let name = target.file_name().filter(|name| target_bytes.ends_with(name.as_encoded_bytes()))?;
    Some(fs::canonicalize(get_parent_directory(&target)).ok()?.join(name))
}

/// Equal for all paths of one file, through symbolic links and, on Unix, hard links.
#[derive(PartialEq, Eq, Hash)]
pub struct FileId(#[cfg(unix)] (u64, u64), #[cfg(not(unix))] PathBuf);

pub fn get_file_id(path: &Path) -> Result<FileId> {
    #[cfg(unix)]
    let file_id = {
        use std::os::unix::fs::MetadataExt;
        fs::metadata(path).map(|metadata| FileId((metadata.dev(), metadata.ino())))
    };
    #[cfg(not(unix))]
    let file_id = fs::metadata(path).map(|_| FileId(resolve_path(path)));
    file_id.with_context(|| format!("cannot read {}", path.display()))
}
