//! Compares the JSON reports of two builds, and checks the change against gates.
//!
//! ```
//! use report::diff::{Comparison, Direction, Gate, Limit, RunTotals};
//! let old = RunTotals::parse(br#"{"format": 1, "state": {"gas.used": 100}}"#)?;
//! let new = RunTotals::parse(br#"{"format": 1, "state": {"gas.used": 103}}"#)?;
//! let gate = Gate { state: "gas.used", direction: Direction::Up, limit: Limit::Percent(2.0) };
//! let failure = Comparison::new(&old, &new).check_gate(&gate).unwrap_err();
//! assert_eq!(failure.to_string(), "gas.used is up by more than 2% (+3.00%)");
//! # Ok::<(), report::diff::ParseError>(())
//! ```

mod gate;
mod text;
mod totals;

pub use gate::{Direction, Gate, GateFailure, GateFailureKind, Limit, OutcomeMismatch};
pub use totals::{ParseError, RunOutcome, RunTotals};

use std::collections::BTreeSet;
use std::fmt::{self, Display};

/// Two reports to compare.
#[derive(Clone, Copy)]
pub struct Comparison<'r> {
    old: &'r RunTotals,
    new: &'r RunTotals,
}

/// One of the two reports in a [`Comparison`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// The baseline.
    Old,
    /// The report that is compared with the baseline.
    New,
}

impl<'r> Comparison<'r> {
    /// Compares `new` with the baseline `old`.
    pub fn new(old: &'r RunTotals, new: &'r RunTotals) -> Self {
        Comparison { old, new }
    }

    /// Returns the name of each state that either report contains or lists as omitted.
    pub fn get_state_names(&self) -> BTreeSet<&'r str> {
        self.old.states.keys().chain(self.new.states.keys()).map(String::as_str).collect()
    }
}

impl Display for Side {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Side::Old => "old",
            Side::New => "new",
        })
    }
}
