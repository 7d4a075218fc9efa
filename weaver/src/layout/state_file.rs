//! The file to which a WASI command saves its own state.

use super::imports::Host;
use crate::diagnostics::{Error, ModuleErrorKind, StateFileError};
use crate::program::Program;
use format::abi::SAVE_PATH_BYTES;
use format::text::escape_name;
use wasmparser::ExternalKind;

/// The WASI functions that the support code calls to write the file.
pub const SERVICES: [&str; 6] =
    ["fd_prestat_get", "fd_prestat_dir_name", "path_open", "fd_close", "path_rename", "path_unlink_file"];

pub struct StateFile {
    /// The normalised path, the suffix of the temporary file, and then the message for a failure.
    pub text: String,
    pub path_length: usize,
    pub is_absolute: bool,
}

impl StateFile {
    pub(super) fn new(path: &str, program: &Program, host: Host) -> Result<StateFile, Error> {
        let normalised = path.split('/').filter(|part| !["", "."].contains(part)).collect::<Vec<_>>().join("/");
        let text = format!(
            "{normalised}.tmpweave: cannot save state in {}; is its directory preopened? (WASI error 00)\n",
            escape_name(path)
        );
        let cause = if host != Host::Wasi || program.export("_start", ExternalKind::Func).is_none() {
            StateFileError::NotACommand
        } else if normalised.is_empty() || path.ends_with('/') {
            StateFileError::NoFileName
        } else if text.len() > SAVE_PATH_BYTES as usize {
            StateFileError::PathTooLong
        } else {
            return Ok(StateFile { text, path_length: normalised.len(), is_absolute: path.starts_with('/') });
        };
        Err(ModuleErrorKind::CannotSaveState(cause).into())
    }
}
