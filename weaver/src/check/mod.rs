//! The checks that can fail a weave or warn about it: `declare` rules, `expect`, names that match nothing, and limits.
//!
//! They read plans and never edit them.

mod declare;
mod deferred_guards;
mod expect;
mod goroutines;
mod guard_names;
mod limits;
mod parameters;
mod statistics;
mod unmatched;

pub use declare::{ViolationFinder, has_declarations, list_unmatched_rules};
pub use deferred_guards::create_deferred_guard_warnings;
pub use expect::{PriorMatches, check_matches};
pub use goroutines::{check_go_around, check_go_state};
pub use guard_names::check_guard_names;
pub use limits::{OutputBudget, OutputCounts, SizeForecast, check_engine_limits};
pub use statistics::{MatchStatistics, ShadowCounts, StatisticsCollector};
