//! The environment of a guest: WASI preview 1 and 0.2, a deterministic clock, and a memory limit.
//!
//! An interrupt ends every wait for input, output or a timer, so that the state of a blocked run can still be read.

mod clock;
mod interrupter;
mod memory_limit;
pub mod preview1;
pub mod preview2;
mod stdio;

pub use clock::Clock;
pub use interrupter::Interrupter;
pub use memory_limit::MemoryLimit;
pub use stdio::InterruptibleOutput;

use wasmtime_wasi::p1::WasiP1Ctx;
use wasmtime_wasi::p2::pipe::MemoryOutputPipe;
use wasmtime_wasi::{WasiCtxView, WasiView};

/// The data of a `Store`.
pub struct Guest {
    pub wasi: WasiP1Ctx,
    pub interrupter: Interrupter,
    pub memory_limit: MemoryLimit,
    /// Replaces the host's clocks in a deterministic run.
    pub clock: Option<Clock>,
    /// Standard output and standard error, if they are captured.
    pub captured_output: Option<[MemoryOutputPipe; 2]>,
}

impl WasiView for Guest {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        self.wasi.ctx()
    }
}
