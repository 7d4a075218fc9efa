//! Rewrites a component, replacing its core modules with the woven ones.
//!
//! The component's type changes only if the aspects have something to export (`lifted`), or need the host (`host_guard`).

mod host_guard;
mod lifted;
mod rewrite;

pub use lifted::check_component_functions;
pub use rewrite::{RewrittenComponent, WovenCoreModule, rewrite_component};
