//! The hosts of the sample programs, and the experiments on them.

pub mod calculator;
pub mod experiments;

// The guests' tokeniser and errors, shared so that all four backends accept the same input and report the same errors.
#[path = "../decimal.rs"]
mod decimal;
#[allow(dead_code, reason = "the guests use the rest")]
#[path = "../calculator/error.rs"]
mod error;
#[allow(dead_code, reason = "the guests use the rest")]
#[path = "../calculator/tokens.rs"]
mod tokens;
