//! The implementation of the imports `weave.write` and `weave.clock`, for both modules and components.

use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::Instant;

/// Joins the chunks that `weave.write` receives, and passes each complete line to `print`.
pub struct LineBuffer<P> {
    partial_line: Mutex<Vec<u8>>,
    print: P,
}

impl<P: Fn(&str)> LineBuffer<P> {
    pub fn new(print: P) -> LineBuffer<P> {
        LineBuffer { partial_line: Mutex::default(), print }
    }

    /// Appends the first `length` bytes of the little-endian `words`.
    pub fn write_chunk(&self, words: [u32; 4], length: u32) {
        let mut line = self.partial_line.lock().unwrap_or_else(PoisonError::into_inner);
        for byte in words.into_iter().flat_map(u32::to_le_bytes).take(length as usize) {
            match byte {
                b'\n' => (self.print)(&String::from_utf8_lossy(&std::mem::take(&mut *line))),
                _ => line.push(byte),
            }
        }
    }
}

/// Returns a monotonic time in nanoseconds.
pub fn read_clock() -> u64 {
    static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);
    EPOCH.elapsed().as_nanos() as u64
}
