//! A temporary file that atomically replaces its destination once it is complete.

use std::fs::File;
use std::io;
use std::path::Path;
use tempfile::NamedTempFile;

pub enum AtomicFile {
    /// An `O_TMPFILE` file. It has no directory entry, so not even SIGKILL leaves it behind.
    #[cfg(target_os = "linux")]
    Anonymous(File),
    Named(NamedTempFile),
}

fn create_named<T>(directory: &Path, create: impl FnMut(&Path) -> io::Result<T>) -> io::Result<NamedTempFile<T>> {
    tempfile::Builder::new().prefix(".weave-").make_in(directory, create)
}

/// Returns the only path through which `linkat` can give an anonymous `file` a name.
#[cfg(target_os = "linux")]
fn get_descriptor_path(file: &File) -> std::path::PathBuf {
    format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(file)).into()
}

impl AtomicFile {
    pub fn new(directory: &Path) -> io::Result<AtomicFile> {
        #[cfg(target_os = "linux")]
        {
            use rustix::fs::{OFlags, open};
            let file = open(directory, OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC, 0o666.into());
            // Not every file system supports `O_TMPFILE`, and `/proc` may not be mounted.
            if let Some(file) = file.ok().map(File::from).filter(|file| get_descriptor_path(file).exists()) {
                return Ok(AtomicFile::Anonymous(file));
            }
        }
        create_named(directory, |path| File::create_new(path)).map(AtomicFile::Named)
    }

    pub fn as_file(&self) -> &File {
        match self {
            #[cfg(target_os = "linux")]
            AtomicFile::Anonymous(file) => file,
            AtomicFile::Named(file) => file.as_file(),
        }
    }

    /// Renames the file to `path`, which must be absolute and in the directory that was passed to `new`.
    pub fn persist(self, path: &Path) -> io::Result<()> {
        let named = match self {
            #[cfg(target_os = "linux")]
            AtomicFile::Anonymous(file) => {
                use rustix::fs::{AtFlags, CWD, linkat};
                let link =
                    |name: &Path| Ok(linkat(CWD, get_descriptor_path(&file), CWD, name, AtFlags::SYMLINK_FOLLOW)?);
                create_named(path.parent().unwrap_or(path), link)?.into_temp_path()
            }
            AtomicFile::Named(file) => file.into_temp_path(),
        };
        named.persist(path).map_err(|error| error.error)
    }
}
