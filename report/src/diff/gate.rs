//! Regression gates. A gate fails unless both reports prove that the change is within its limit.

use super::totals::{RunOutcome, RunTotals, StateTotals, Sum, format_relative_change};
use super::{Comparison, Side};
use format::text::{escape_controls, escape_name};
use std::fmt::{self, Display};

/// A limit on the change of the total of one state.
#[derive(Clone, Copy, Debug)]
pub struct Gate<'g> {
    /// The full name of the state, `ASPECT.STATE`.
    pub state: &'g str,
    /// The direction of change that is limited.
    pub direction: Direction,
    /// The largest change that passes.
    pub limit: Limit,
}

/// The direction of a change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// An increase.
    Up,
    /// A decrease.
    Down,
}

/// The largest change that passes a [`Gate`].
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Limit {
    /// A difference in the unit of the state.
    Absolute(f64),
    /// A percentage of the magnitude of the old total.
    Percent(f64),
}

/// A [`Gate`] that did not pass.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{} {kind}", escape_name(state))]
#[non_exhaustive]
pub struct GateFailure {
    /// The state of the gate.
    pub state: String,
    /// The cause.
    pub kind: GateFailureKind,
}

/// The cause of a [`GateFailure`]. It displays as the predicate of a sentence about the state.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum GateFailureKind {
    /// A report does not mention the state.
    Missing(Side),
    /// A report lists the state as omitted.
    Omitted {
        /// The report that omits it.
        side: Side,
        /// The reason that the report records.
        reason: String,
    },
    /// In a report, a value of the state or its total is not a finite number.
    NotFinite(Side),
    /// The total became zero, which usually means that a pointcut no longer matches.
    DroppedToZero {
        /// The old total.
        old_total: f64,
    },
    /// The change exceeds the limit.
    LimitExceeded {
        /// The direction of the gate.
        direction: Direction,
        /// The limit of the gate.
        limit: Limit,
        /// The old total.
        old_total: f64,
        /// The new total minus the old total.
        change: f64,
    },
}

/// The outcomes of two runs make their totals incomparable.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum OutcomeMismatch {
    /// Each run stopped at an arbitrary point.
    #[error("both runs were interrupted, so their totals are not comparable")]
    BothInterrupted,
    /// A report has the key `approximate`.
    #[error("the {0} report is approximate, so the totals are not comparable")]
    Approximate(Side),
    /// The runs ended differently.
    #[error("the runs ended differently: the old one {old}, and the new one {new}")]
    Different {
        /// The outcome of the old run.
        old: RunOutcome,
        /// The outcome of the new run.
        new: RunOutcome,
    },
}

impl Comparison<'_> {
    /// Checks the change of one state against `gate`. See also [`check_outcomes`](Self::check_outcomes).
    pub fn check_gate(&self, gate: &Gate) -> Result<(), GateFailure> {
        self.check_change(gate).map_err(|kind| GateFailure { state: gate.state.to_owned(), kind })
    }

    fn check_change(&self, &Gate { state, direction, limit }: &Gate) -> Result<(), GateFailureKind> {
        let totals = (require_total(self.old, Side::Old, state), require_total(self.new, Side::New, state));
        let (old_sum, new_sum) = match totals {
            // An omission has a recorded reason, so it is the more informative of two failures.
            (Err(GateFailureKind::Missing(_)), Err(omitted @ GateFailureKind::Omitted { .. })) => return Err(omitted),
            (old_sum, new_sum) => (old_sum?, new_sum?),
        };
        let (old_total, change) = (old_sum.to_f64(), new_sum.subtract(old_sum));
        if old_total != 0.0 && new_sum.to_f64() == 0.0 {
            return Err(GateFailureKind::DroppedToZero { old_total });
        }
        let directed_change = match direction {
            Direction::Up => change,
            Direction::Down => -change,
        };
        // Multiplying instead of dividing lets a change of exactly the limit pass.
        let (scaled_change, scaled_limit) = match limit {
            Limit::Absolute(limit) => (directed_change, limit),
            Limit::Percent(percent) => (100.0 * directed_change, percent * old_total.abs()),
        };
        if scaled_change.is_finite() && scaled_change <= scaled_limit {
            return Ok(());
        }
        Err(GateFailureKind::LimitExceeded { direction, limit, old_total, change })
    }

    /// Checks that the runs ended in the same way. A run that stops early has lower totals, but is no improvement.
    pub fn check_outcomes(&self) -> Result<(), OutcomeMismatch> {
        let sides = [(Side::Old, self.old), (Side::New, self.new)];
        if let Some((side, _)) = sides.into_iter().find(|(_, totals)| totals.is_approximate) {
            return Err(OutcomeMismatch::Approximate(side));
        }
        use RunOutcome::{Interrupted, Succeeded, Unknown};
        match (&self.old.outcome, &self.new.outcome) {
            (Interrupted, Interrupted) => Err(OutcomeMismatch::BothInterrupted),
            (Unknown, Succeeded) | (Succeeded, Unknown) => Ok(()),
            (old, new) if old == new => Ok(()),
            (old, new) => Err(OutcomeMismatch::Different { old: old.clone(), new: new.clone() }),
        }
    }
}

fn require_total(report: &RunTotals, side: Side, state: &str) -> Result<Sum, GateFailureKind> {
    report.compute_total(state).ok_or_else(|| match report.states.get(state) {
        None => GateFailureKind::Missing(side),
        Some(StateTotals::Omitted { reason }) => GateFailureKind::Omitted { side, reason: reason.clone() },
        Some(_) => GateFailureKind::NotFinite(side),
    })
}

impl Display for GateFailureKind {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Missing(side) => write!(formatter, "is missing from the {side} report"),
            Self::Omitted { side, reason } => {
                write!(formatter, "is omitted from the {side} report: {}", escape_controls(reason))
            }
            Self::NotFinite(side) => write!(formatter, "has no finite numeric total in the {side} report"),
            Self::DroppedToZero { old_total } => {
                write!(formatter, "went from {old_total} to 0, so it may no longer be measured")
            }
            &Self::LimitExceeded { direction, limit, old_total, change } => {
                write!(formatter, "is {} by more than ", if direction == Direction::Up { "up" } else { "down" })?;
                match limit {
                    Limit::Absolute(limit) => write!(formatter, "{limit} ({change:+})"),
                    Limit::Percent(percent) => {
                        write!(formatter, "{percent}% ({})", format_relative_change(old_total, change))
                    }
                }
            }
        }
    }
}
