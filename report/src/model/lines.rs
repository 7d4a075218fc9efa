//! A table as counts on source lines.

use super::Report;
use super::shape::{get_kind, get_weight};
use format::Kind;
use format::state::{Row, Table, Value};
use rayon::prelude::*;
use serde::Serialize;

/// An index into the source files of a [`Report`].
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct FileIdx(pub u32);

/// A line of a source file. Lines are numbered from 1, so the default value is no line.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct SourceLine {
    pub file: FileIdx,
    pub line: u32,
}

/// How the rows on one line are combined.
#[derive(Clone, Copy, PartialEq)]
pub enum Aggregation {
    Sum,
    /// The execution count of a line is that of its most executed instruction, not the sum over its instructions.
    /// Rows that count entries into a line or a function are still summed.
    ExecutionCount,
}

impl Report {
    /// Returns the source line of `value`, if it is a function or a shadow that has one.
    pub(crate) fn find_line(&self, value: &Value) -> Option<SourceLine> {
        self.state.location(value).map(|(file, line)| SourceLine { file: FileIdx(file), line })
    }

    /// Returns the path of `file`, or the empty string if the index is out of range.
    pub(crate) fn get_path(&self, file: FileIdx) -> &str {
        self.files.get(file.0 as usize).map_or("", String::as_str)
    }

    /// Returns a count for each source line that has rows in `table`, sorted by file and line.
    pub(crate) fn aggregate_by_line(&self, table: &Table, aggregation: Aggregation) -> Vec<(SourceLine, f64)> {
        let locate_row = |row: &Row| Some((self.find_line(&row.keys[0])?, get_weight(row)));
        let mut counts: Vec<_> = table.rows.par_iter().filter_map(locate_row).collect();
        let is_sum = aggregation == Aggregation::Sum
            || table.rows.iter().all(|row| matches!(get_kind(row), Kind::Line | Kind::Execution));
        counts.par_sort_by_key(|&(line, _)| line);
        counts.dedup_by(|(line, count), (retained_line, retained_count)| {
            if line == retained_line {
                *retained_count = if is_sum { *retained_count + *count } else { retained_count.max(*count) };
            }
            line == retained_line
        });
        counts
    }
}
