//! Finds the shadows that each pointcut matches, and leaves a residue for what is known only at run time.
//!
//! [`ResolvedAspects`] are the aspects resolved against one program. A [`Matcher`] applies them to one function at a
//! time, and yields its [`FunctionPlan`](crate::plan::FunctionPlan). It writes no code.

mod bound_types;
mod chains;
mod function_set;
mod planner;
mod residue;
mod resolve;
mod resolve_pointcut;
mod resolved_aspects;
mod selector;
mod shadows;
mod specialise;
mod state_accesses;
mod suspension;
mod view;

pub use function_set::FunctionSet;
pub use planner::{ChainPasses, Matcher, NoPasses, check_term_count, match_all_functions};
pub use resolved_aspects::{Purpose, ResolvedAspects, ResolvedModule, Rule};
pub use selector::{Selector, Test};
pub use specialise::evaluate_static_field;
pub use view::{ShadowView, describe_shadow};
