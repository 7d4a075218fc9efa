//! The lcov format: a tracefile as geninfo(1) specifies it, for `genhtml` and coverage services.
//!
//! Functions, lines and branches each come from the first table that has such rows. A module with no source
//! locations is written as one file whose line numbers are byte offsets.

mod record;

use super::style::Style;
use crate::model::Report;
use crate::model::lines::{Aggregation, FileIdx, SourceLine};
use crate::model::shape::{self, get_function, get_kind, get_weight};
use format::Kind;
use format::state::{Row, Table, Value};
use format::text::escape_controls;
use record::{Branch, FileRecord};
use std::collections::BTreeMap;
use std::io::{self, Write};

/// Counts by source file. The runs of different modules can be added to one tracefile.
#[derive(Default)]
pub struct Tracefile {
    records: BTreeMap<String, FileRecord>,
}

/// The reason that [`Tracefile::parse`] rejected its input.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TracefileError {
    /// The line with this one-based number is not one that [`Tracefile::write`] produces.
    #[error("line {0} is not an lcov entry that weave writes")]
    UnsupportedLine(usize),
    /// The last record has no `end_of_record`.
    #[error("the tracefile is truncated: its last record has no `end_of_record`")]
    Truncated,
}

pub fn write(report: &Report, style: &Style, out: &mut dyn Write) -> io::Result<()> {
    let mut tracefile = Tracefile::default();
    tracefile.add_report(report, style);
    tracefile.write(out)
}

impl Tracefile {
    /// Parses the output of [`write`](Self::write).
    pub fn parse(text: &str) -> Result<Tracefile, TracefileError> {
        let (mut tracefile, mut lines) = (Tracefile::default(), (1..).zip(text.lines()));
        while let Some((line_number, line)) = lines.find(|(_, line)| !["", "TN:"].contains(line)) {
            let path = line.strip_prefix("SF:").ok_or(TracefileError::UnsupportedLine(line_number))?;
            let (mut record, mut function_lines) = (FileRecord::default(), BTreeMap::new());
            loop {
                let (line_number, line) = lines.next().ok_or(TracefileError::Truncated)?;
                if line == "end_of_record" {
                    break;
                }
                record.parse_line(line, &mut function_lines).ok_or(TracefileError::UnsupportedLine(line_number))?;
            }
            tracefile.records.entry(path.to_owned()).or_default().merge(record);
        }
        Ok(tracefile)
    }

    /// Adds the counts of `report`. If it has no source locations, `style.title` is the path of its record.
    pub fn add_report(&mut self, report: &Report, style: &Style) {
        let collector = RecordCollector::new(report);
        for (file, mut record) in collector.collect_records() {
            record.normalize();
            let path = escape_controls(if collector.has_source { report.get_path(file) } else { style.title });
            self.records.entry(path).or_default().merge(record);
        }
    }

    /// Writes the tracefile to `out`.
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        self.records.iter().try_for_each(|(path, record)| record.write(path, out))
    }
}

/// Converts the tables of one report to records.
struct RecordCollector<'r> {
    report: &'r Report,
    /// The tables by location, coverage tables first.
    tables: Vec<&'r Table>,
    has_source: bool,
}

impl<'r> RecordCollector<'r> {
    fn new(report: &'r Report) -> Self {
        let mut tables: Vec<_> = report.state.tables.iter().filter(|table| shape::is_by_location(table)).collect();
        tables.sort_by_key(|table| !table.is_coverage);
        let has_source =
            tables.iter().flat_map(|table| &table.rows).any(|row| report.find_line(&row.keys[0]).is_some());
        RecordCollector { report, tables, has_source }
    }

    fn locate_row(&self, row: &Row) -> Option<SourceLine> {
        let offset = match &row.keys[0] {
            key if self.has_source => return self.report.find_line(key),
            Value::Shadow(shadow) => Some(shadow.offset).filter(|&offset| offset != 0),
            key => self.report.state.offset_of(get_function(key)?),
        };
        offset.map(|line| SourceLine { file: FileIdx(0), line })
    }

    /// Returns the first table that has a row with a location and a kind that satisfies `accepts_kind`.
    fn find_table(&self, accepts_kind: impl Fn(Kind) -> bool) -> Option<&'r Table> {
        let accepts_row = |row: &Row| accepts_kind(get_kind(row)) && self.locate_row(row).is_some();
        self.tables.iter().copied().find(|table| table.rows.iter().any(accepts_row))
    }

    fn find_rows(&self, kind: Kind) -> impl Iterator<Item = (SourceLine, &'r Row)> {
        let rows = self.find_table(|row_kind| row_kind == kind).into_iter().flat_map(|table| &table.rows);
        rows.filter(move |row| get_kind(row) == kind).filter_map(|row| Some((self.locate_row(row)?, row)))
    }

    fn count_lines(&self) -> Vec<(SourceLine, f64)> {
        let table = self
            .find_table(|kind| kind == Kind::Line)
            .or_else(|| self.find_table(|kind| !matches!(kind, Kind::Execution | Kind::Branch)))
            .or_else(|| self.find_table(|_| true));
        match table {
            Some(table) if self.has_source => self.report.aggregate_by_line(table, Aggregation::ExecutionCount),
            Some(table) => table.rows.iter().filter_map(|row| Some((self.locate_row(row)?, get_weight(row)))).collect(),
            None => Vec::new(),
        }
    }

    fn collect_records(&self) -> BTreeMap<FileIdx, FileRecord> {
        let mut records = BTreeMap::<_, FileRecord>::new();
        for (SourceLine { file, line }, row) in self.find_rows(Kind::Execution) {
            let name = get_function(&row.keys[0]).map(|function| self.report.name(function)).unwrap_or_default();
            // The format has no escape for its separator.
            let name = escape_controls(&name).replace(',', ";");
            *records.entry(file).or_default().functions.entry((name, line)).or_default() += get_weight(row);
        }
        for (SourceLine { file, line }, row) in self.find_rows(Kind::Branch) {
            if let Value::Shadow(shadow) = row.keys[0] {
                let branch = Branch { line, block: shadow.offset, successor: shadow.way, count: get_weight(row) };
                records.entry(file).or_default().branches.push(branch);
            }
        }
        for (SourceLine { file, line }, count) in self.count_lines() {
            records.entry(file).or_default().lines.insert(line, count);
        }
        records
    }
}
