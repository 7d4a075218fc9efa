//! The standard output and error of a run. A write that blocks, as on a full pipe, fails when the run is interrupted.

use super::interrupter::Interrupter;
use bytes::Bytes;
use std::io::{self, Write};
use std::pin::Pin;
use std::task::{Context, Poll};
use tokio::io::AsyncWrite;
use wasmtime::Trap;
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::p2::{OutputStream, Pollable, StreamError, StreamResult};

/// `PIPE_BUF` on Linux: a pipe that polls as writable accepts this many bytes without blocking.
const CHUNK_BYTES: usize = 4096;
/// The size of one write that a component is permitted, as in Wasmtime's own streams.
const WRITE_PERMIT_BYTES: usize = 64 << 10;

#[derive(Clone, Copy)]
enum Channel {
    Stdout,
    Stderr,
}

/// Writes to the standard output or error of this process, unbuffered.
#[derive(Clone)]
pub struct InterruptibleOutput {
    channel: Channel,
    interrupter: Interrupter,
}

impl InterruptibleOutput {
    pub(crate) fn stdout(interrupter: Interrupter) -> InterruptibleOutput {
        InterruptibleOutput { channel: Channel::Stdout, interrupter }
    }

    /// Standard error. After `interrupter` is used, a write that would block fails with `ErrorKind::TimedOut`.
    pub fn stderr(interrupter: Interrupter) -> InterruptibleOutput {
        InterruptibleOutput { channel: Channel::Stderr, interrupter }
    }

    /// Waits for at most `POLL_INTERVAL`. An error counts as writable, so that the write reports it.
    #[cfg(target_os = "linux")]
    fn poll_writable(&self) -> bool {
        use rustix::event::{PollFd, PollFlags, Timespec, poll};
        let (stdout, stderr) = (io::stdout(), io::stderr());
        let descriptor = match self.channel {
            Channel::Stdout => PollFd::new(&stdout, PollFlags::OUT),
            Channel::Stderr => PollFd::new(&stderr, PollFlags::OUT),
        };
        let timeout = Timespec { tv_sec: 0, tv_nsec: super::interrupter::POLL_INTERVAL.subsec_nanos().into() };
        let ready_count = poll(&mut [descriptor], Some(&timeout));
        !matches!(ready_count, Ok(0) | Err(rustix::io::Errno::INTR))
    }

    #[cfg(not(target_os = "linux"))]
    fn poll_writable(&self) -> bool {
        true
    }

    fn write_chunk(&self, bytes: &[u8]) -> io::Result<usize> {
        while !self.poll_writable() {
            if self.interrupter.is_interrupted() {
                return Err(io::ErrorKind::TimedOut.into());
            }
        }
        let chunk = &bytes[..bytes.len().min(CHUNK_BYTES)];
        // Rust's line buffering would split a chunk into two writes, of which the second could block.
        #[cfg(target_os = "linux")]
        return Ok(match self.channel {
            Channel::Stdout => rustix::io::write(io::stdout(), chunk),
            Channel::Stderr => rustix::io::write(io::stderr(), chunk),
        }?);
        #[cfg(not(target_os = "linux"))]
        match self.channel {
            Channel::Stdout => io::stdout().write_all(chunk).and_then(|()| io::stdout().flush()),
            Channel::Stderr => io::stderr().write_all(chunk),
        }
        .map(|()| chunk.len())
    }
}

impl Write for InterruptibleOutput {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_chunk(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl IsTerminal for InterruptibleOutput {
    fn is_terminal(&self) -> bool {
        match self.channel {
            Channel::Stdout => io::IsTerminal::is_terminal(&io::stdout()),
            Channel::Stderr => io::IsTerminal::is_terminal(&io::stderr()),
        }
    }
}

impl StdoutStream for InterruptibleOutput {
    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }

    fn async_stream(&self) -> Box<dyn AsyncWrite + Send + Sync> {
        Box::new(self.clone())
    }
}

impl OutputStream for InterruptibleOutput {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        self.write_all(&bytes).map_err(|error| match error.kind() {
            io::ErrorKind::TimedOut if self.interrupter.is_interrupted() => StreamError::Trap(Trap::Interrupt.into()),
            io::ErrorKind::BrokenPipe => StreamError::Closed,
            _ => StreamError::LastOperationFailed(error.into()),
        })
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(WRITE_PERMIT_BYTES)
    }
}

#[wasmtime_wasi::async_trait]
impl Pollable for InterruptibleOutput {
    async fn ready(&mut self) {}
}

impl AsyncWrite for InterruptibleOutput {
    fn poll_write(self: Pin<&mut Self>, _: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Poll::Ready(self.write_chunk(bytes))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
