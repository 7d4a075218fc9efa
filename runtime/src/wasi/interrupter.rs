//! Stops a run from another thread. A signal or an epoch check stops compiled code, and blocking host calls poll a flag.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use wasmtime::{Engine, Trap};

/// How often a blocked host call checks for an interrupt.
pub const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Stops a run from another thread. The state of the run can still be read.
#[derive(Clone)]
pub struct Interrupter {
    engine: Engine,
    is_interrupted: Arc<AtomicBool>,
}

impl Interrupter {
    pub(crate) fn new(engine: Engine) -> Interrupter {
        Interrupter { engine, is_interrupted: Arc::default() }
    }

    pub(crate) fn get_engine(&self) -> &Engine {
        &self.engine
    }

    /// Stops the guest, also while it waits for input, output or a timer.
    pub fn interrupt(&self) {
        self.is_interrupted.store(true, Ordering::SeqCst);
        self.engine.increment_epoch();
    }

    /// Whether [`interrupt`](Self::interrupt) has been called.
    pub fn is_interrupted(&self) -> bool {
        self.is_interrupted.load(Ordering::SeqCst)
    }

    /// Runs `future` until it completes, or fails with `Trap::Interrupt` if the run is interrupted first.
    pub(super) fn block_on<T>(&self, future: impl Future<Output = wasmtime::Result<T>>) -> wasmtime::Result<T> {
        wasmtime_wasi::runtime::in_tokio(async {
            let mut future = std::pin::pin!(future);
            while !self.is_interrupted() {
                if let Ok(result) = tokio::time::timeout(POLL_INTERVAL, &mut future).await {
                    return result;
                }
            }
            Err(Trap::Interrupt.into())
        })
    }
}
