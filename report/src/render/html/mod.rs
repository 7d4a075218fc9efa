//! The HTML format: one page that works offline. It holds the scripts and the style sheet of `page/`, and JSON blocks
//! that the scripts parse when a view first needs them.
//!
//! Untrusted text occurs only in the title and in those blocks, where `<` is escaped, and the scripts insert it only
//! as text nodes. The content security policy lets nothing else run or load.

mod column_table;

use super::json::join_unquoted;
use super::labels::{self, escape_markup};
use super::style::{Style, append_hint};
use crate::model::flame::compute_hue;
use crate::model::lines::{Aggregation, FileIdx, SourceLine};
use crate::model::shape::{self, get_kind, get_weight};
use crate::model::{Ended, Report};
use base64::prelude::{BASE64_STANDARD, Engine};
use column_table::{ColumnTableBuilder, JsNumber, StringIdx};
use format::state::Table;
use format::text::escape_controls;
use format::{Kind, ValueType};
use serde::Serialize;
use serde_json::{Value as Json, json};
use sha2::{Digest, Sha256};
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

const STYLE_SHEET: &str = include_str!("../../../page/page.css");
/// In dependency order. They are concatenated without their imports, so each import must fit on one line.
const SCRIPTS: [&str; 6] = [
    include_str!("../../../page/data.js"),
    include_str!("../../../page/elements.js"),
    include_str!("../../../page/columns.js"),
    include_str!("../../../page/grid.js"),
    include_str!("../../../page/flame.js"),
    include_str!("../../../page/page.js"),
];
/// The limit on the total size of embedded sources. A module can refer to one file by any number of paths.
const MAX_SOURCE_BYTES: usize = 256 << 20;
const TAB_WIDTH: usize = 4;

pub fn write(report: &Report, style: &Style, out: &mut dyn Write) -> io::Result<()> {
    let (script, style_sheet) = (concatenate_assets(&SCRIPTS), concatenate_assets(&[STYLE_SHEET]));
    let [script_hash, style_hash] = [&script, &style_sheet].map(|text| BASE64_STANDARD.encode(Sha256::digest(text)));
    writeln!(
        out,
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; base-uri 'none'; \
         form-action 'none'; script-src 'sha256-{script_hash}'; style-src 'sha256-{style_hash}'\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <title>{} - weave</title>\n<style>{style_sheet}</style>\n\
         <body>\n<noscript>This report needs JavaScript.</noscript>",
        escape_markup(style.title)
    )?;
    BlockWriter { report, builder: ColumnTableBuilder::new(report), used_files: BTreeSet::new(), out }
        .write_blocks(style)?;
    writeln!(out, "<script type=\"module\">{script}</script>\n</html>")
}

/// Joins `files` without imports and without carriage returns, which a browser drops before it checks a hash.
fn concatenate_assets(files: &[&str]) -> String {
    let lines = files.iter().flat_map(|file| file.lines()).filter(|line| !line.starts_with("import "));
    lines.flat_map(|line| [line, "\n"]).collect()
}

/// Writes the JSON blocks of a page. `page/data.js` declares their types.
struct BlockWriter<'p> {
    report: &'p Report,
    builder: ColumnTableBuilder<'p>,
    /// The source files in which some table has lines.
    used_files: BTreeSet<FileIdx>,
    out: &'p mut dyn Write,
}

/// The frames of a flame graph, as parallel arrays.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct FlameBlock {
    names: Vec<StringIdx>,
    hues: Vec<u32>,
    depths: Vec<usize>,
    starts: Vec<JsNumber>,
    widths: Vec<JsNumber>,
    self_costs: Vec<JsNumber>,
    totals: Vec<JsNumber>,
}

impl BlockWriter<'_> {
    fn write_blocks(mut self, style: &Style) -> io::Result<()> {
        let report = self.report;
        let (scalars, tables) = report.partition_scalars();
        let tables = tables.into_iter().enumerate().map(|(table_index, table)| self.write_table(table_index, table));
        let tables = tables.collect::<io::Result<Vec<_>>>()?;
        self.write_sources(style)?;
        let stacks = report.state.stacks.iter();
        let stacks: (Vec<_>, Vec<_>) =
            stacks.map(|stack| (stack.parent, self.builder.intern_function(stack.function))).unzip();
        self.write_block("stacks", &stacks)?;
        let advice = self.builder.build_advice();
        self.write_block("advice", &advice)?;
        let strings = self.builder.take_strings();
        self.write_block("strings", &strings)?;
        self.write_block("paths", &report.files.iter().map(|path| escape_controls(path)).collect::<Vec<_>>())?;
        self.write_block("contents", &build_contents(report, style, &scalars, &tables))
    }

    fn write_block(&mut self, id: &str, data: &impl Serialize) -> io::Result<()> {
        let json = serde_json::to_string(data)?.replace('<', "\\u003c");
        writeln!(self.out, "<script type=\"application/json\" id=\"{id}\">{json}</script>")
    }

    fn write_sources(&mut self, style: &Style) -> io::Result<()> {
        let Some(read_source) = style.read_source else { return Ok(()) };
        let mut total_bytes = 0;
        for file in std::mem::take(&mut self.used_files) {
            let Some(text) = read_source(self.report.get_path(file)) else { continue };
            total_bytes += text.len();
            if total_bytes > MAX_SOURCE_BYTES {
                break;
            }
            let lines: Vec<_> = text.trim_start_matches('\u{feff}').lines().map(escape_source_line).collect();
            self.write_block(&format!("source-{}", file.0), &lines)?;
        }
        Ok(())
    }

    /// Writes a block for each view that the shape of `table` supports. Returns its entry in the `contents` block.
    fn write_table(&mut self, table_index: usize, table: &Table) -> io::Result<Json> {
        let report = self.report;
        let coverage = table.is_coverage.then(|| report.compute_coverage(table));
        let (is_by_stack, is_by_location) = (shape::is_by_stack(table), shape::is_by_location(table));
        let is_additive = table.adds && !table.is_coverage;
        // Quantities with a unit are summed over a line. Execution counts of its instructions are not.
        let aggregation =
            if is_additive && table.unit.is_some() { Aggregation::Sum } else { Aggregation::ExecutionCount };
        let line_counts = if is_by_location { report.aggregate_by_line(table, aggregation) } else { Vec::new() };

        let (builder, mut views) = (&mut self.builder, Vec::new());
        if let Some(coverage) = &coverage {
            views.push(("coverage", builder.build_coverage(coverage)));
        }
        if is_additive && is_by_stack {
            views.push(("functions", builder.build_functions(table)));
        }
        views.push((if is_by_stack { "stacks" } else { "rows" }, builder.build_rows(table)));
        if is_additive && is_by_location && shape::get_key_types(table) == [&ValueType::Shadow] {
            views.push(("functions", builder.build_functions(table)));
        }
        if !line_counts.is_empty() && !table.is_coverage {
            views.push(("files", builder.build_files(&line_counts)));
        }
        let mut view_names: Vec<_> = views.iter().map(|&(name, _)| name).collect();
        for (name, columns) in views {
            self.write_block(&format!("{table_index}-{name}"), &columns)?;
        }
        if is_additive && shape::has_flame_graph(table) {
            view_names.insert(if is_by_stack { 0 } else { view_names.len() }, "flame");
            self.write_flame_graph(table_index, table)?;
        }
        if !line_counts.is_empty() {
            self.write_line_counts(table_index, table, &line_counts)?;
        }
        let summary =
            coverage.as_ref().map_or_else(|| labels::summarize_table(report, table), labels::summarize_coverage);
        Ok(json!({
            "name": escape_controls(&table.name),
            "unit": table.unit.as_deref().map(escape_controls),
            "summary": summary,
            "reached": coverage.map(|coverage| coverage.count_items()),
            "views": view_names,
        }))
    }

    fn write_flame_graph(&mut self, table_index: usize, table: &Table) -> io::Result<()> {
        let mut block = FlameBlock::default();
        for frame in self.report.lay_out_flame_graph(table) {
            let name = self.report.get_frame_name(&frame);
            block.hues.push(compute_hue(&name));
            block.names.push(match frame.depth {
                0 => self.builder.intern_string(name.into_owned()),
                _ => self.builder.intern_function(frame.node.function),
            });
            block.depths.push(frame.depth);
            block.starts.push(frame.start.into());
            block.widths.push(frame.width.into());
            block.self_costs.push(frame.node.cost.self_cost.into());
            block.totals.push(frame.node.cost.total.into());
        }
        self.write_block(&format!("{table_index}-flame"), &block)
    }

    /// Writes `[line, count, reached parts, all parts]` for each of `counts`, grouped by file.
    ///
    /// Only coverage has parts. For line coverage they are the branch successors on the line, and for other coverage
    /// they are the rows of `table` on the line.
    fn write_line_counts(&mut self, table_index: usize, table: &Table, counts: &[(SourceLine, f64)]) -> io::Result<()> {
        let covers_kind = |table: &Table, kind| table.is_coverage && table.rows.first().map(get_kind) == Some(kind);
        let parts_table = if covers_kind(table, Kind::Line) {
            self.report.state.tables.iter().find(|other| covers_kind(other, Kind::Branch))
        } else {
            table.is_coverage.then_some(table)
        };
        let mut parts = BTreeMap::<SourceLine, (u32, u32)>::new();
        for row in parts_table.iter().flat_map(|table| &table.rows) {
            if let Some(line) = self.report.find_line(&row.keys[0]) {
                let (reached_count, part_count) = parts.entry(line).or_default();
                *reached_count += u32::from(get_weight(row) != 0.0);
                *part_count += 1;
            }
        }
        let mut files = BTreeMap::<FileIdx, Vec<_>>::new();
        for &(source_line @ SourceLine { file, line }, count) in counts {
            let (reached_count, part_count) = parts.get(&source_line).copied().unwrap_or_default();
            files.entry(file).or_default().push((line, JsNumber::from(count), reached_count, part_count));
        }
        self.used_files.extend(files.keys());
        let parts_title =
            parts_table.map(|table| if covers_kind(table, Kind::Branch) { "branches" } else { "reached" });
        self.write_block(&format!("{table_index}-lines"), &(parts_title, files))
    }
}

/// Builds the `contents` block. `tables` holds the results of [`BlockWriter::write_table`].
fn build_contents(report: &Report, style: &Style, scalars: &[&Table], tables: &[Json]) -> Json {
    let scalars = scalars.iter().flat_map(|table| {
        table.rows.iter().map(|row| [escape_controls(&table.name), labels::format_quantity(report, table, &row.value)])
    });
    let trace: Vec<_> = match &report.ended {
        Some(Ended::Trapped { backtrace, .. }) => backtrace.iter().map(|frame| format!("in {frame}")).collect(),
        Some(_) => Vec::new(),
        None => report.state.why_trapped.iter().map(|message| format!("advice trapped: {message}")).collect(),
    };
    json!({
        "title": escape_controls(style.title),
        "ended": report.ended.as_ref().map(describe_outcome),
        "failed": report.ended.as_ref().is_some_and(|ended| ended.status() != 0),
        "trace": trace.iter().map(|line| escape_controls(line)).collect::<Json>(),
        "hint": labels::describe_missing_names(report, style),
        "omissions": report.describe_notes(),
        "scalars": scalars.collect::<Vec<_>>(),
        "tables": tables,
        "missingSourceNote": append_hint("The text of this file was not found.", " ", style.hints.missing_source),
    })
}

/// Returns the predicate of a sentence whose subject is "the run".
fn describe_outcome(ended: &Ended) -> String {
    escape_controls(&match ended {
        Ended::Returned { results } => format!("returned {}", join_unquoted(results)).trim_end().to_owned(),
        Ended::Exited { status } => format!("exited with status {status}"),
        Ended::Trapped { message, .. } => format!("trapped: {message}"),
        Ended::Threw { message } => format!("threw: {message}"),
        Ended::Interrupted => "was interrupted".to_owned(),
    })
}

/// Expands the tabs in `line`, and escapes its other control characters.
fn escape_source_line(line: &str) -> String {
    let mut escaped = String::new();
    let mut segments = line.split('\t').map(escape_controls).peekable();
    while let Some(segment) = segments.next() {
        let padding = if segments.peek().is_some() { TAB_WIDTH - segment.chars().count() % TAB_WIDTH } else { 0 };
        escaped.extend([segment, " ".repeat(padding)]);
    }
    escaped
}
