//! The destination of the lines that advice writes with `print`.

use crate::wasi::InterruptibleOutput;
use std::io::Write;
use std::sync::{Arc, Mutex, PoisonError};

#[derive(Clone)]
pub enum Printer {
    Captured(Arc<Mutex<Vec<u8>>>),
    Stderr(InterruptibleOutput),
}

impl Printer {
    pub fn print_line(&self, line: &str) {
        self.write_bytes(format!("{line}\n").as_bytes());
    }

    /// Ignores write errors, because advice must not fail the program.
    pub fn write_bytes(&self, bytes: &[u8]) {
        match self {
            Printer::Captured(buffer) => buffer.lock().unwrap_or_else(PoisonError::into_inner).extend(bytes),
            Printer::Stderr(stderr) => _ = stderr.clone().write_all(bytes),
        }
    }

    pub fn take_captured(&self) -> Vec<u8> {
        match self {
            Printer::Captured(buffer) => std::mem::take(&mut buffer.lock().unwrap_or_else(PoisonError::into_inner)),
            Printer::Stderr(_) => Vec::new(),
        }
    }
}
