//! Writes standard output and output files. A file is replaced atomically, so it is either complete or unchanged.

use super::atomic_file::AtomicFile;
use super::input::{MAX_FILE_BYTES, read_unclaimed};
use super::paths::{Role, claim_path, get_parent_directory, is_stream, release_path, resolve_path};
use anyhow::{Context, Result, bail};
use serde::Serialize;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

const WRITE_BUFFER_BYTES: usize = 1 << 18;

/// Calls `write` with standard output. A broken pipe, as after `head` exits, is not an error.
pub fn write_stdout(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(error).context("cannot write to standard output")
        }
        _ => Ok(()),
    }
}

pub fn print_text(text: &str) -> Result<()> {
    write_stdout(|out| out.write_all(text.as_bytes()))
}

/// Writes `text` to `path`, or to standard output if `path` is `None`.
pub fn write_or_print(path: Option<&Path>, text: &str) -> Result<()> {
    match path {
        Some(path) => Output::new(path)?.write(|out| out.write_all(text.as_bytes()))?.commit(),
        None => print_text(text),
    }
}

/// An output path that has been checked to be writable.
pub struct Output {
    /// The path as the user gave it, for messages.
    path: PathBuf,
    /// The file to replace. If `path` is a symbolic link, this is its target, so that the link is preserved.
    resolved_path: PathBuf,
}

/// An output whose contents are written, but which has not yet replaced its destination.
pub struct PendingOutput {
    output: Output,
    /// `None` for a stream, which has already received the contents.
    file: Option<AtomicFile>,
}

impl Output {
    /// Checks `path` immediately, so that a long job does not fail at its end.
    pub fn new(path: &Path) -> Result<Output> {
        let resolved_path = if is_stream(path) { path.to_owned() } else { resolve_path(path) };
        let output = Output { path: path.to_owned(), resolved_path };
        if output.resolved_path.is_dir() {
            bail!("cannot write {}: it is a directory", path.display());
        }
        claim_path(path, Role::Output)?;
        output.create_atomic_file().with_context(|| output.format_write_error())?;
        Ok(output)
    }

    /// Like [`new`](Self::new), but `path` may be the same file as `input`.
    pub fn new_replacing(input: &Path, path: &Path) -> Result<Output> {
        if resolve_path(input) == resolve_path(path) {
            release_path(input);
        }
        Output::new(path)
    }

    /// Waits for an exclusive lock on this output, which is held until the result is dropped.
    /// The lock is on a sibling file, because the output itself gets replaced.
    pub fn lock(&self) -> Result<File> {
        let file_name = self.resolved_path.file_name().unwrap_or_default();
        let path = self.resolved_path.with_file_name(format!(".{}.lock", file_name.display()));
        let file = File::options().create(true).append(true).open(&path);
        file.and_then(|file| file.lock().map(|()| file)).with_context(|| format!("cannot lock {}", path.display()))
    }

    /// Returns the current contents of the file, or the empty string if it does not exist.
    pub fn read_existing_text(&self) -> Result<String> {
        if !self.resolved_path.is_file() {
            return Ok(String::new());
        }
        let bytes = read_unclaimed(&self.resolved_path, MAX_FILE_BYTES);
        let text = bytes.and_then(|bytes| String::from_utf8(bytes).map_err(io::Error::other));
        text.with_context(|| format!("cannot read {}", self.path.display()))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether the output is a device or a pipe, so that a write may block.
    pub fn is_stream(&self) -> bool {
        is_stream(&self.resolved_path)
    }

    pub fn format_write_error(&self) -> String {
        format!("cannot write {}", self.path.display())
    }

    /// Creates a temporary file with the permissions of the destination. Returns `None` for a stream.
    fn create_atomic_file(&self) -> io::Result<Option<AtomicFile>> {
        if self.is_stream() {
            return Ok(None);
        }
        let directory = get_parent_directory(&self.resolved_path);
        // The original error names the temporary file, which means nothing to the user.
        let simplify_error = |error: io::Error| fs::metadata(directory).err().unwrap_or(error.kind().into());
        let file = AtomicFile::new(directory).map_err(simplify_error)?;
        if let Ok(metadata) = fs::metadata(&self.resolved_path) {
            file.as_file().set_permissions(metadata.permissions())?;
        }
        Ok(Some(file))
    }

    pub fn write(self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<PendingOutput> {
        // Standard output may be a file that the shell has opened for appending, so it must not be reopened.
        if self.path == Path::new("/dev/stdout") {
            return write_stdout(write).map(|()| PendingOutput { output: self, file: None });
        }
        let try_write = || {
            let atomic_file = self.create_atomic_file()?;
            let file = match &atomic_file {
                Some(atomic_file) => atomic_file.as_file().try_clone()?,
                None => File::create(&self.resolved_path)?,
            };
            let mut out = BufWriter::with_capacity(WRITE_BUFFER_BYTES, file);
            write(&mut out).and_then(|()| out.flush()).map(|()| atomic_file)
        };
        let file = try_write().with_context(|| self.format_write_error())?;
        Ok(PendingOutput { output: self, file })
    }

    /// Writes `value` as indented JSON, followed by a newline.
    pub fn write_json(self, value: &impl Serialize) -> Result<PendingOutput> {
        self.write(|out| {
            serde_json::to_writer_pretty(&mut *out, value)?;
            writeln!(out)
        })
    }
}

impl PendingOutput {
    pub fn commit(self) -> Result<()> {
        let result = self.file.map_or(Ok(()), |file| file.persist(&self.output.resolved_path));
        result.with_context(|| self.output.format_write_error())
    }
}
