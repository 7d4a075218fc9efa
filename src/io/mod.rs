//! All access to files and to the terminal. Inputs have size limits, and each output is complete or unchanged.

pub mod aspects;
mod atomic_file;
pub mod debug_files;
pub mod failure;
pub mod hints;
pub mod input;
pub mod output;
mod paths;
pub mod progress;
pub mod sources;
pub mod state_files;
pub mod terminal;
