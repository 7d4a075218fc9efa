//! Links the objects of all functions into a module: numbers their symbols, adds synthetic functions, support code and
//! libraries, and writes the sections. What is unchanged is copied as bytes.

mod companions;
pub mod component;
mod debug;
mod encoding;
mod exports;
mod libraries;
mod linker;
mod manifest;
mod names;
mod output;
mod sections;
mod synthetic;

pub use debug::needs_offset_mappings;
pub use output::{LinkSummary, LinkedModule};
