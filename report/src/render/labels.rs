//! The numbers, summaries and notes that several formats display.

use super::style::{Style, append_hint};
use crate::model::Report;
use crate::model::coverage::Coverage;
use crate::model::shape::{self, get_weight};
use format::ValueType;
use format::state::{Row, Table, Value};
use format::text::{escape_controls, escape_name, format_thousands, pluralize};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

const ELLIPSIS: &str = "...";

/// The part of a string that [`truncate_text`] replaces with an ellipsis.
#[derive(Clone, Copy, Default)]
pub enum Elide {
    /// For stacks, paths and qualified names, whose end is the most specific part.
    Start,
    #[default]
    End,
}

/// Truncates `text` to `max_width` terminal columns.
pub fn truncate_text(text: &str, max_width: usize, elide: Elide) -> String {
    if text.width() <= max_width {
        return text.to_owned();
    }
    let mut width = ELLIPSIS.len();
    let fits = |character: &char| {
        width += character.width().unwrap_or(0);
        width <= max_width
    };
    match elide {
        Elide::Start => {
            let retained_bytes: usize = text.chars().rev().take_while(fits).map(char::len_utf8).sum();
            format!("{ELLIPSIS}{}", &text[text.len() - retained_bytes..])
        }
        Elide::End => text.chars().take_while(fits).chain(ELLIPSIS.chars()).collect(),
    }
}

/// Formats `number`, with thousands separators if it is an integer.
pub fn format_number(number: f64) -> String {
    // Adding zero turns -0 into 0.
    if number.fract() == 0.0 { format_thousands(number + 0.0) } else { number.to_string() }
}

/// Formats `part / total`. The result is 100.0% only if `part` reaches `total`.
pub fn format_percent(part: f64, total: f64) -> String {
    let percent = 100.0 * part / total;
    format!("{:.1}%", if part < total { percent.min(99.9) } else { percent })
}

/// Formats `value` without rounding. The result is escaped for a terminal.
pub fn format_value(report: &Report, value: &Value) -> String {
    if let Value::Integer(value) = value { format_thousands(value) } else { escape_name(&report.show(value)) }
}

/// Like [`format_value`], followed by the unit of `table`.
pub fn format_quantity(report: &Report, table: &Table, value: &Value) -> String {
    format_value(report, value) + &table.unit.as_ref().map_or(String::new(), |unit| format!(" {}", escape_name(unit)))
}

/// Returns the rows of `table`, without the zero rows of a dense table.
pub fn filter_used_rows(table: &Table) -> impl Iterator<Item = &Row> {
    table.rows.iter().filter(|row| !shape::is_dense(table) || get_weight(row) != 0.0)
}

/// Returns an escaped summary such as `120 bytes in 3 of 5 functions`.
pub fn summarize_table(report: &Report, table: &Table) -> String {
    let row_count = filter_used_rows(table).count();
    let rows = match table.per.as_ref().filter(|_| shape::is_dense(table)) {
        Some(ValueType::Stack) => pluralize(row_count, "stack"),
        Some(per) => format!("{} of {} {per}s", format_thousands(row_count), format_thousands(table.rows.len())),
        None => format!("{} {}", format_thousands(row_count), if row_count == 1 { "entry" } else { "entries" }),
    };
    match table.total().filter(|_| table.adds) {
        Some(total) => format!("{} in {rows}", format_quantity(report, table, &total)),
        None => rows,
    }
}

/// Returns a summary such as `3 of 4 lines (75.0%)`.
pub fn summarize_coverage(coverage: &Coverage) -> String {
    let (reached_count, item_count) = coverage.count_items();
    let percent = format_percent(reached_count as f64, item_count as f64);
    format!(
        "{} of {} {} ({percent})",
        format_thousands(reached_count),
        format_thousands(item_count),
        coverage.item_noun
    )
}

/// Returns a note if most of the functions in `report` have no name.
pub fn describe_missing_names(report: &Report, style: &Style) -> Option<String> {
    let (unnamed_count, function_count) = report.count_unnamed_functions();
    (2 * unnamed_count > function_count).then(|| {
        let note = format!(
            "{} of {} functions have no name.",
            format_thousands(unnamed_count),
            format_thousands(function_count)
        );
        append_hint(&note, " ", style.hints.missing_names)
    })
}

/// Escapes `text` for the content of an XML or HTML element.
pub fn escape_markup(text: &str) -> String {
    escape_controls(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
