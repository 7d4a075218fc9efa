//! The outcome of a run. Its serialised form is the `ended` key of a JSON report, so it must not change.

use serde::{Deserialize, Serialize};

/// The shell's exit status for a process that SIGABRT terminated.
const ABORT_STATUS: i32 = 134;
/// The shell's exit status for a process that SIGINT terminated.
const INTERRUPT_STATUS: i32 = 130;

/// How a run ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
#[non_exhaustive]
pub enum Ended {
    /// The function returned.
    Returned {
        /// Its results. A value that JSON cannot hold as a number is a string.
        results: Vec<serde_json::Value>,
    },
    /// The program called `proc_exit`.
    Exited {
        /// The exit status.
        status: i32,
    },
    /// The program or its advice trapped, or a host function failed.
    Trapped {
        /// The cause of the trap.
        message: String,
        /// The innermost frames, one per element.
        #[serde(skip)]
        backtrace: Vec<String>,
    },
    /// An exception was not caught.
    Threw {
        /// A description of the exception.
        message: String,
    },
    /// The host interrupted the run.
    Interrupted,
}

impl Ended {
    /// Ranks the endings of several processes, so that a merged report shows a crash in any of them.
    pub(super) fn get_severity(&self) -> u8 {
        match self {
            Ended::Returned { .. } | Ended::Exited { status: 0 } => 0,
            Ended::Exited { .. } => 1,
            Ended::Interrupted => 2,
            Ended::Trapped { .. } | Ended::Threw { .. } => 3,
        }
    }

    /// Returns the exit status for the host process: the program's own, or that of the corresponding signal.
    pub fn status(&self) -> i32 {
        match self {
            Ended::Returned { .. } => 0,
            Ended::Exited { status } => *status,
            Ended::Trapped { .. } | Ended::Threw { .. } => ABORT_STATUS,
            Ended::Interrupted => INTERRUPT_STATUS,
        }
    }
}
