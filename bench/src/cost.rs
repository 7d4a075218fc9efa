//! Measures CPU time and instructions in this process, and the wall time and peak memory of a child process.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::mem;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, bail};

/// The cost of a computation in this process.
#[derive(Clone, Copy)]
pub struct CpuCost {
    /// CPU time, over all threads.
    pub seconds: f64,
    /// Native instructions on the calling thread, where the machine counts them.
    pub instructions: Option<u64>,
}

impl CpuCost {
    pub fn measure<T>(work: impl FnOnce() -> T) -> (T, CpuCost) {
        let counter_reader = start_instruction_counter();
        let start = read_cpu_seconds();
        let result = work();
        let cost =
            CpuCost { seconds: read_cpu_seconds() - start, instructions: counter_reader.and_then(|read| read()) };
        (result, cost)
    }
}

fn read_cpu_seconds() -> f64 {
    // SAFETY: a `timespec` is plain numbers, and the call only fills it.
    let now = unsafe {
        let mut now: libc::timespec = mem::zeroed();
        libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut now);
        now
    };
    now.tv_sec as f64 + now.tv_nsec as f64 / 1e9
}

/// Starts a counter, and returns the function that reads it.
#[cfg(target_os = "linux")]
fn start_instruction_counter() -> Option<impl FnOnce() -> Option<u64>> {
    let event = perf_event::events::Hardware::INSTRUCTIONS;
    let mut counter = perf_event::Builder::new().kind(event).build().ok()?;
    counter.enable().ok()?;
    Some(move || counter.read().ok().filter(|&count| count > 0))
}

#[cfg(not(target_os = "linux"))]
fn start_instruction_counter() -> Option<fn() -> Option<u64>> {
    None
}

/// The cost of a child process.
#[derive(Clone, Copy)]
pub struct ProcessCost {
    pub wall_seconds: f64,
    /// On Linux a child inherits its parent's peak, so this is accurate only while this process uses little memory.
    pub peak_bytes: f64,
}

impl ProcessCost {
    /// Runs `command`. If it fails, the error has the start of its standard error.
    pub fn measure(command: &mut Command) -> Result<ProcessCost> {
        Ok(ProcessCost::measure_with_input(command, None)?.0)
    }

    /// Runs `command` with the file `input_path` as its standard input, and also returns its standard output.
    pub fn measure_with_input(command: &mut Command, input_path: Option<&Path>) -> Result<(ProcessCost, Vec<u8>)> {
        let (mut output, mut log) = (tempfile::tempfile()?, tempfile::tempfile()?);
        let stdin = match input_path {
            Some(path) => File::open(path).with_context(|| format!("cannot read {}", path.display()))?.into(),
            None => Stdio::null(),
        };
        command.stdin(stdin).stdout(output.try_clone()?);
        command.stderr(log.try_clone()?).env("RUST_BACKTRACE", "0");
        let start = Instant::now();
        let child = command.spawn().with_context(|| format!("cannot run {}", command.get_program().display()))?;
        let (status, usage) = wait_with_usage(child.id())?;
        let wall_seconds = start.elapsed().as_secs_f64();
        if !status.success() {
            let mut stderr = Vec::new();
            log.rewind()?;
            log.take(4096).read_to_end(&mut stderr)?;
            bail!("{status}: {}", String::from_utf8_lossy(&stderr).trim());
        }
        let unit = if cfg!(target_os = "macos") { 1 } else { 1024 };
        let mut stdout = Vec::new();
        output.rewind()?;
        output.read_to_end(&mut stdout)?;
        Ok((ProcessCost { wall_seconds, peak_bytes: (usage.ru_maxrss * unit) as f64 }, stdout))
    }

    pub fn min(self, other: ProcessCost) -> ProcessCost {
        ProcessCost {
            wall_seconds: self.wall_seconds.min(other.wall_seconds),
            peak_bytes: self.peak_bytes.min(other.peak_bytes),
        }
    }
}

/// Waits for the process `child`, and returns its resource usage, which `Child::wait` discards.
fn wait_with_usage(child: u32) -> io::Result<(ExitStatus, libc::rusage)> {
    let mut status = 0;
    // SAFETY: an `rusage` is plain numbers, and the call only fills it and `status`.
    unsafe {
        let mut usage = mem::zeroed();
        if libc::wait4(child as libc::pid_t, &mut status, 0, &mut usage) < 0 {
            return Err(io::Error::last_os_error());
        }
        Ok((ExitStatus::from_raw(status), usage))
    }
}
