//! Code that reads and writes state, scopes, control globals and constant tables, wherever the layout put them.
//!
//! These are plain functions of an [`ObjectBuilder`](super::builder::ObjectBuilder). None of them evaluates advice.

pub mod cached_locals;
pub mod calls;
pub mod entries;
pub mod goroutines;
pub mod lookup;
pub mod maps;
pub mod memory;
pub mod node_cache;
pub mod pending_call;
pub mod program_memory;
pub mod scopes;
pub mod startup;
pub mod suspension;
pub mod values;
