//! Rewrites of the plan, one in each file. Each records its reason, and none changes what the woven program does.
//!
//! A chain pass edits one [`Chain`](crate::plan::Chain) as the matcher makes it, so shadows that share a chain share
//! the work. A function pass edits a whole [`FunctionPlan`](crate::plan::FunctionPlan). The driver orders them.

mod cache_in_locals;
mod coalesce_increments;
mod defer_advice;
mod eliminate_cflow;
mod fence_loads;
mod find_increments;
mod insert_scopes;
mod merge_conditional_increments;
mod place_counters;
mod remove_unmatchable;
mod remove_unreachable;
mod resume_advice;
mod resume_layers;
mod select_around;
mod track_goroutines;

pub use cache_in_locals::cache_in_locals;
pub use coalesce_increments::coalesce_increments;
pub use defer_advice::defer_advice;
pub use eliminate_cflow::eliminate_cflow;
pub use fence_loads::fence_loads;
pub use find_increments::find_increments;
pub use insert_scopes::insert_scopes;
pub use merge_conditional_increments::merge_conditional_increments;
pub use place_counters::place_counters;
pub use remove_unmatchable::{collect_woven_advice, may_remove_tracematches, remove_unmatchable};
pub use remove_unreachable::remove_unreachable;
pub use resume_layers::resume_layers;
pub use select_around::select_around;
pub use track_goroutines::{keep_around_in_place, track_goroutines};
