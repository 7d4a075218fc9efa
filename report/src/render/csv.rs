//! The CSV format: the rows of all tables in one sheet, whose columns are the keys of a JSON row.

use super::json::{RowFields, encode_row, join_unquoted};
use crate::model::Report;
use format::state::Value;
use format::text::escape_controls;
use serde_json::Value as Json;
use std::io::{self, Write};

pub fn write(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let mut writer = csv::Writer::from_writer(out);
    writer.write_record(["state", "function", "index", "offset", "way", "file", "line", "stack", "key", "value"])?;
    for table in &report.state.tables {
        let state = escape_cell(&table.name);
        for row in &table.rows {
            let RowFields { function, index, offset, successor, file, line, key, value, .. } =
                encode_row(report, table, row);
            let stack = row.keys.first().filter(|key| matches!(key, Value::Stack(_)));
            let stack = stack.map(|stack| escape_cell(&report.show(stack)));
            let [key, value] = [key, value].map(|field| field.as_ref().map(format_cell));
            let (function, file) = (function.as_deref().map(escape_cell), file.map(escape_cell));
            writer.serialize((&state, function, index.flatten(), offset, successor, file, line, stack, key, value))?;
        }
    }
    writer.flush()
}

fn format_cell(value: &Json) -> String {
    match value {
        Json::String(text) => escape_cell(text),
        Json::Array(keys) => escape_cell(&join_unquoted(keys)),
        number => number.to_string(),
    }
}

/// A spreadsheet evaluates a cell that starts like a formula, even in quotes, unless an apostrophe precedes it.
fn escape_cell(text: &str) -> String {
    let text = escape_controls(text);
    if text.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{text}") } else { text }
}
