//! Reads the saved state of one module from files and directories. A file is read once, however many paths reach it.

use super::failure::{PathContext, print_message};
use super::input::read_file_with_limit;
use super::paths::{FileId, Role, claim_path, get_file_id};
use anyhow::{Context, Result, bail};
use format::state::WovenFile;
use std::collections::HashMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

/// One instance can have 4 GiB of state.
const MAX_STATE_BYTES: u64 = 8 << 30;

struct StateReader<'m> {
    module: &'m WovenFile<'m>,
    files: StateFiles,
    /// For each file that was read, whether it has state of `module`.
    has_state: HashMap<FileId, bool>,
}

#[derive(Default)]
pub struct StateFiles {
    pub contents: Vec<Vec<u8>>,
    /// Whether a directory has a `.unsaved` file.
    pub has_unsaved_threads: bool,
}

/// Reads each file in `paths`, and each `.state` file of `module` in each directory in `paths`.
pub fn read_state_files(paths: &[PathBuf], module: &WovenFile) -> Result<StateFiles> {
    let mut reader = StateReader { module, files: StateFiles::default(), has_state: HashMap::new() };
    for path in paths {
        if path.is_dir() {
            reader.add_directory(path)?;
        } else {
            reader.add_file(path, true)?;
        }
    }
    Ok(reader.files)
}

impl StateReader<'_> {
    /// Returns whether the file has state of the module. If `is_required`, a file without it is an error.
    fn add_file(&mut self, path: &Path, is_required: bool) -> Result<bool> {
        let file_id = get_file_id(path)?;
        if let Some(&has_state) = self.has_state.get(&file_id).filter(|&&has_state| has_state || !is_required) {
            return claim_path(path, Role::Input).map(|()| has_state);
        }
        let saved = read_file_with_limit(path, MAX_STATE_BYTES)?;
        let has_state =
            if is_required { self.module.check_state(&saved).map(|()| true) } else { self.module.has_state_in(&saved) };
        let has_state = has_state.with_path(path)?;
        self.has_state.insert(file_id, has_state);
        self.files.contents.extend(has_state.then_some(saved));
        Ok(has_state)
    }

    fn add_directory(&mut self, directory: &Path) -> Result<()> {
        let paths = std::fs::read_dir(directory).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
        let mut paths: Vec<_> = paths.with_context(|| format!("cannot open the directory {}", directory.display()))?;
        paths.sort();
        let mut has_state = false;
        for path in paths {
            match path.extension().and_then(OsStr::to_str) {
                Some("state") if path.is_file() => has_state |= self.add_file(&path, false)?,
                Some("unsaved") => {
                    self.files.has_unsaved_threads = true;
                    print_message(format_args!(
                        "warning: {}: this thread was killed or is still running, so its counts are missing",
                        path.display()
                    ))
                }
                _ => {}
            }
        }
        if !has_state {
            bail!("no .state file in {} was saved by this weave of the module", directory.display());
        }
        Ok(())
    }
}
