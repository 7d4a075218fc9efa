//! The text format: each table sorted by value, with percentages, and truncated to `Style::max_rows`.

use super::labels::{self, Elide, format_number, format_percent};
use super::style::{Style, split_rows};
use super::terminal::{Attribute, TextRow, colourize, write_rows, write_truncation_note};
use crate::model::Report;
use crate::model::coverage::{CoverageGroup, CoverageScope};
use crate::model::shape::{self, get_weight};
use format::ValueType;
use format::state::{Row, Table, Value};
use format::text::escape_name;
use std::io::{self, Write};
use unicode_width::UnicodeWidthStr;

/// A row of coverage lists `max_rows` missed items, but at least this many.
const MIN_LISTED_ITEMS: usize = 20;
/// A table with more stacks than this is also summed by function, because a function's cost may be spread over them.
const FUNCTION_SUMMARY_THRESHOLD: usize = 20;

pub fn write(report: &Report, style: &Style, out: &mut dyn Write) -> io::Result<()> {
    let (scalars, tables) = report.partition_scalars();
    write_scalars(report, &scalars, style, out)?;
    for (index, table) in tables.iter().enumerate() {
        if index > 0 || !scalars.is_empty() {
            writeln!(out)?;
        }
        write!(out, "{}: ", colourize(style, Attribute::Bold, &escape_name(&table.name)))?;
        let write_body = if table.is_coverage { write_coverage } else { write_table };
        write_body(report, table, style, out)?;
    }
    for (index, message) in report.describe_notes().iter().enumerate() {
        if index > 0 || !report.state.tables.is_empty() {
            writeln!(out)?;
        }
        writeln!(out, "{message}")?;
    }
    if let Some(note) = labels::describe_missing_names(report, style) {
        writeln!(out, "\n{}", colourize(style, Attribute::Dim, &note))?;
    }
    Ok(())
}

fn write_scalars(report: &Report, scalars: &[&Table], style: &Style, out: &mut dyn Write) -> io::Result<()> {
    let name_width = scalars.iter().map(|table| escape_name(&table.name).width()).max().unwrap_or(0);
    for table in scalars {
        let name = escape_name(&table.name);
        let padding = " ".repeat(name_width - name.width());
        for row in &table.rows {
            let quantity = labels::format_quantity(report, table, &row.value);
            writeln!(out, "{}{padding}  {quantity}", colourize(style, Attribute::Bold, &name))?;
        }
    }
    Ok(())
}

fn write_table(report: &Report, table: &Table, style: &Style, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "{}", labels::summarize_table(report, table))?;
    let mut rows: Vec<_> = labels::filter_used_rows(table).collect();
    rows.sort_by(|left, right| get_weight(right).total_cmp(&get_weight(left)));
    let percent_base = shape::compute_percent_base(table);
    let has_totals = percent_base.is_some() && shape::is_dense(table) && shape::is_by_stack(table);
    let call_tree = has_totals.then(|| report.build_call_tree(table));
    let key_separator = if shape::get_key_types(table) == [&ValueType::Function; 2] { " -> " } else { ", " };

    let format_row = |row: &&Row| {
        let mut numbers = vec![labels::format_value(report, &row.value)];
        numbers.extend(percent_base.map(|base| format_percent_cell(get_weight(row), base)));
        if let (Some(call_tree), Value::Stack(stack)) = (&call_tree, &row.keys[0]) {
            numbers.push(format_number(call_tree[*stack as usize].cost.total));
        }
        let keys: Vec<_> = row.keys.iter().map(|key| escape_name(&report.show(key))).collect();
        let format_location = |(path, line)| format!("{}:{line}", escape_name(get_file_name(path)));
        TextRow {
            numbers,
            label: keys.join(key_separator),
            elide: if matches!(row.keys[..], [Value::Function(_) | Value::Text(_)]) {
                Elide::End
            } else {
                Elide::Start
            },
            annotation: report.location(&row.keys[0]).map(format_location).unwrap_or_default(),
        }
    };
    let (visible, hidden) = split_rows(&rows, style.max_rows);
    let header = has_totals.then(|| create_cost_header("stack"));
    write_rows(header.into_iter().chain(visible.iter().map(format_row)), style, out)?;
    let hidden_weight = hidden.iter().map(|row| get_weight(row)).sum();
    let detail = percent_base.map(|base| format!(" ({})", format_percent(hidden_weight, base)));
    write_truncation_note(hidden.len(), &detail.unwrap_or_default(), style, out)?;
    match percent_base.filter(|_| shape::is_by_stack(table) && rows.len() > FUNCTION_SUMMARY_THRESHOLD) {
        Some(percent_base) => write_function_costs(report, table, percent_base, style, out),
        None => Ok(()),
    }
}

fn write_function_costs(
    report: &Report,
    table: &Table,
    percent_base: f64,
    style: &Style,
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut costs = report.sum_by_function(table);
    costs.sort_by(|(_, left), (_, right)| {
        right.self_cost.total_cmp(&left.self_cost).then(right.total.total_cmp(&left.total))
    });
    let (visible, hidden) = split_rows(&costs, style.max_rows);
    let rows = visible.iter().map(|&(function, cost)| TextRow {
        numbers: vec![
            format_number(cost.self_cost),
            format_percent_cell(cost.self_cost, percent_base),
            format_number(cost.total),
        ],
        label: escape_name(&report.name(function)),
        ..TextRow::default()
    });
    writeln!(out)?;
    write_rows([create_cost_header("function")].into_iter().chain(rows), style, out)?;
    write_truncation_note(hidden.len(), "", style, out)
}

fn write_coverage(report: &Report, table: &Table, style: &Style, out: &mut dyn Write) -> io::Result<()> {
    let coverage = report.compute_coverage(table);
    writeln!(out, "{}", labels::summarize_coverage(&coverage))?;
    let common_directory = find_common_directory(report, &coverage.groups);
    let max_items = style.max_rows.map(|max_rows| max_rows.max(MIN_LISTED_ITEMS));
    let format_group = |group: &CoverageGroup| {
        let (listed, unlisted) = split_rows(&group.missed_items, max_items);
        let mut items: Vec<_> = listed.iter().map(|&item| escape_name(&report.format_coverage_item(item))).collect();
        items.extend((!unlisted.is_empty()).then(|| "...".to_owned()));
        let (prefix_length, elide) = match group.scope {
            CoverageScope::File(_) => (common_directory.len(), Elide::Start),
            _ => (0, Elide::End),
        };
        let (reached_count, item_count) = (group.count_reached(), group.item_count);
        let percent = format_percent_cell(reached_count as f64, item_count as f64);
        TextRow {
            numbers: vec![percent, format!("{reached_count}/{item_count}")],
            label: escape_name(&report.format_coverage_scope(group.scope)[prefix_length..]),
            elide,
            annotation: if items.is_empty() { String::new() } else { format!("missed {}", items.join(", ")) },
        }
    };
    let (visible, hidden) = split_rows(&coverage.groups, style.max_rows);
    write_rows(visible.iter().map(format_group), style, out)?;
    write_truncation_note(hidden.len(), "", style, out)
}

fn create_cost_header(label: &str) -> TextRow {
    TextRow { numbers: ["self", "", "total"].map(String::from).into(), label: label.to_owned(), ..TextRow::default() }
}

/// Pads a percentage to the width of `100.0%`, so that all tables have the same column width.
fn format_percent_cell(part: f64, total: f64) -> String {
    format!("{:>6}", format_percent(part, total))
}

fn get_file_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}

/// Returns `path` up to and including its last separator.
fn get_directory(path: &str) -> &str {
    &path[..path.len() - get_file_name(path).len()]
}

/// Returns the longest directory that is a prefix of the path of every file in `groups`.
fn find_common_directory<'r>(report: &'r Report, groups: &[CoverageGroup]) -> &'r str {
    let directories = groups.iter().filter_map(|group| match group.scope {
        CoverageScope::File(file) => Some(get_directory(report.get_path(file))),
        _ => None,
    });
    let shorten_prefix = |mut prefix: &'r str, directory: &'r str| {
        while !directory.starts_with(prefix) {
            prefix = get_directory(&prefix[..prefix.len() - 1]);
        }
        prefix
    };
    directories.reduce(shorten_prefix).unwrap_or_default()
}
