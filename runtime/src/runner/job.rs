//! The description of one run: what to call, and what the guest may access.

use super::error::Error;
use crate::wasi::{Clock, Guest, Interrupter, InterruptibleOutput, MemoryLimit};
use std::path::PathBuf;
use wasmtime_wasi::p2::pipe::MemoryOutputPipe;
use wasmtime_wasi::{FsPerms, WasiCtxBuilder};

/// One run of a module. By default it calls `_start`, and the guest gets no files and no environment.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Job {
    /// An export to call instead of `_start`, and its arguments as text.
    pub invoke: Option<(String, Vec<String>)>,
    /// The command-line arguments of the guest, starting with its own name.
    pub args: Vec<String>,
    /// The environment variables of the guest.
    pub env: Vec<(String, String)>,
    /// Host directories to preopen, each with its path in the guest.
    pub dirs: Vec<(PathBuf, String)>,
    /// Makes missing imports return zeros, instead of being an error.
    pub stub_imports: bool,
    /// Gives the guest the same clock readings and random bytes on every run.
    pub deterministic: bool,
    /// The maximum size of each memory, in bytes. All memories and tables together, including advice state, may use
    /// twice as much.
    pub max_memory: Option<usize>,
    /// Gives the guest no standard input, and captures its output and that of `print` in the
    /// [`Execution`](crate::Execution).
    pub captures: bool,
}

impl Job {
    /// Creates a job that calls the export `name` with `args`.
    pub fn invoke(name: &str, args: &[&str]) -> Job {
        Job { invoke: Some((name.to_owned(), args.iter().map(|&arg| arg.to_owned()).collect())), ..Job::default() }
    }

    /// Returns the export in `invoke`, if there is one, and its arguments.
    pub(super) fn get_invocation(&self) -> (Option<&str>, &[String]) {
        self.invoke.as_ref().map_or((None, &[]), |(name, args)| (Some(name), args))
    }

    pub(super) fn create_guest(&self, interrupter: Interrupter) -> Result<Guest, Error> {
        let mut builder = WasiCtxBuilder::new();
        builder.args(&self.args).envs(&self.env);
        let captured_output = self.captures.then(|| [(); 2].map(|()| MemoryOutputPipe::new(usize::MAX)));
        match &captured_output {
            Some([stdout, stderr]) => builder.stdout(stdout.clone()).stderr(stderr.clone()),
            None => builder
                .inherit_stdin()
                .stdout(InterruptibleOutput::stdout(interrupter.clone()))
                .stderr(InterruptibleOutput::stderr(interrupter.clone())),
        };
        for (host_path, guest_path) in &self.dirs {
            builder
                .preopened_dir(host_path, guest_path, FsPerms::ReadWrite)
                .map_err(|cause| Error::OpenDirectory { path: host_path.clone(), cause })?;
        }
        let clock = self.deterministic.then(|| Clock::install(&mut builder));
        let memory_limit = MemoryLimit::new(self.max_memory);
        Ok(Guest { wasi: builder.build_p1(), interrupter, memory_limit, clock, captured_output })
    }
}
