//! Enforces `--timeout`: interrupts the program at the deadline, and exits if the process is still blocked later.

use crate::io::failure::print_error;
use runtime::Interrupter;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

/// The status that timeout(1) gives.
pub const TIMEOUT_STATUS: i32 = 124;
/// The time after the deadline in which the program must stop and all output must be written.
const GRACE_PERIOD: Duration = Duration::from_secs(10);
const GRACE_STEP_COUNT: u32 = 100;
/// The time allowed for the final error message, since standard error may be blocked.
const MESSAGE_TIMEOUT: Duration = Duration::from_millis(200);

/// Stays armed until the process exits, so it also covers the output that follows the run.
#[derive(Clone, Default)]
pub struct Watchdog {
    has_expired: Arc<AtomicBool>,
    /// The grace period does not elapse while this is locked.
    pause_lock: Arc<Mutex<()>>,
}

impl Watchdog {
    pub fn start(timeout: Option<Duration>, interrupter: Interrupter) -> Watchdog {
        let watchdog = Watchdog::default();
        if let Some(timeout) = timeout {
            let watchdog = watchdog.clone();
            thread::spawn(move || watchdog.enforce_timeout(timeout, &interrupter));
        }
        watchdog
    }

    fn enforce_timeout(&self, timeout: Duration, interrupter: &Interrupter) {
        thread::sleep(timeout);
        self.has_expired.store(true, Ordering::SeqCst);
        interrupter.interrupt();
        for _ in 0..GRACE_STEP_COUNT {
            thread::sleep(GRACE_PERIOD / GRACE_STEP_COUNT);
            drop(self.pause_lock.lock());
        }
        let _exit_guard = self.pause_lock.lock();
        thread::spawn(|| {
            let seconds = GRACE_PERIOD.as_secs();
            print_error(format_args!("still blocked {seconds} seconds after --timeout; a report may be missing"));
        });
        thread::sleep(MESSAGE_TIMEOUT);
        std::process::exit(TIMEOUT_STATUS);
    }

    pub fn has_expired(&self) -> bool {
        self.has_expired.load(Ordering::SeqCst)
    }

    /// Runs `job`, which may be slow but must not block, without consuming the grace period.
    pub fn pause_during<T>(&self, job: impl FnOnce() -> T) -> T {
        let _pause_guard = self.pause_lock.lock();
        job()
    }
}
