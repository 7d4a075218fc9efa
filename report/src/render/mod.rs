//! The output formats of a report, with a module for each.
//!
//! Names from a module are untrusted, so every format escapes them according to its own syntax.

mod csv;
mod dot;
mod folded;
mod html;
pub mod json;
pub mod labels;
pub mod lcov;
pub mod style;
mod svg;
pub mod terminal;
mod text;

use crate::model::{Report, shape};
use format::state::Table;
use std::io::{self, Write};
use style::Style;

/// An output format of a [`Report`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// All rows, as JSON.
    Json,
    /// Sorted and aligned tables, for a terminal.
    Text,
    /// All rows, for a spreadsheet.
    Csv,
    /// Lines, functions and branches, for `genhtml` and coverage services.
    Lcov,
    /// One line per stack, for flame graph tools.
    Folded,
    /// A call graph, for Graphviz.
    Dot,
    /// One page with tables, source and flame graphs, for a browser.
    Html,
    /// Flame graphs, as an image.
    Svg,
}

/// No table has a shape that a [`Format`] can show.
#[derive(Debug, thiserror::Error)]
#[error("this format shows {required_shape}, and there is no such state")]
#[non_exhaustive]
pub struct NoSuitableTable {
    required_shape: &'static str,
    /// The name of a built-in aspect whose state has the required shape.
    pub example_aspect: &'static str,
}

impl Format {
    /// Each format, with its file extension.
    pub const ALL: &[(&str, Format)] = &[
        ("json", Format::Json),
        ("txt", Format::Text),
        ("csv", Format::Csv),
        ("lcov", Format::Lcov),
        ("folded", Format::Folded),
        ("dot", Format::Dot),
        ("html", Format::Html),
        ("svg", Format::Svg),
    ];

    /// Checks that this format can show at least one of `tables`. Their rows are ignored.
    pub fn check_tables(self, tables: &[Table]) -> Result<(), NoSuitableTable> {
        let (is_suitable, required_shape, example_aspect): (fn(&Table) -> bool, _, _) = match self {
            Format::Lcov => (shape::is_by_location, "numbers per function or per shadow", "coverage"),
            Format::Folded | Format::Svg => (shape::has_flame_graph, "numbers by stack, function or shadow", "profile"),
            Format::Dot => (dot::has_edges, "numbers by stack, or by a pair of functions", "callgraph"),
            Format::Json | Format::Text | Format::Csv | Format::Html => return Ok(()),
        };
        if tables.iter().any(is_suitable) { Ok(()) } else { Err(NoSuitableTable { required_shape, example_aspect }) }
    }
}

impl Report {
    /// Writes the report to `out`. Tables whose shape `format` cannot show are skipped.
    pub fn write(&self, format: Format, style: &Style, out: &mut dyn Write) -> io::Result<()> {
        match format {
            Format::Json => json::write(self, out),
            Format::Text => text::write(self, style, out),
            Format::Csv => csv::write(self, out),
            Format::Lcov => lcov::write(self, style, out),
            Format::Folded => folded::write(self, out),
            Format::Dot => dot::write(self, style, out),
            Format::Html => html::write(self, style, out),
            Format::Svg => svg::write(self, style, out),
        }
    }
}
