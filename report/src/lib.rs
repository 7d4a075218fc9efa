//! Run reports: the saved state of a woven module as a [`Report`], its output formats, and [`diff`].
//!
//! ```no_run
//! let (woven, saved) = (std::fs::read("app.woven.wasm")?, std::fs::read("run.state")?);
//! let report = report::Report::read(&woven, &[&saved], &[])?;
//! report.write(report::Format::Text, &Default::default(), &mut std::io::stdout())?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! This crate uses no engine and opens no files. `render` depends on `model`, and `diff` on both.

#![warn(missing_docs)]

pub mod diff;
mod model;
mod render;

pub use model::{Ended, ReadError, Report};
pub use render::json::encode_float;
pub use render::lcov::{Tracefile, TracefileError};
pub use render::style::{Hints, ReadSource, Style};
pub use render::{Format, NoSuitableTable};
