//! The harness, timers and tables that the tests, benchmarks and samples share.
//!
//! This crate is not published, so a published crate may name it only as a dev-dependency. Only the module
//! `engine`, behind the feature of that name, depends on Wasmtime.

pub mod case_file;
#[cfg(feature = "engine")]
pub mod engine;
pub mod file_tests;
pub mod paths;
pub mod process;
pub mod table;
pub mod timing;
pub mod weaving;
