//! The JSON format, with one row per line. Programs read it, so its keys must not change.

use crate::model::Report;
use crate::model::shape::{get_function, get_successor};
use format::ValueType;
use format::state::{Row, Table, Value};
use serde::Serialize;
use serde_json::{Value as Json, json, to_writer};
use std::borrow::Cow;
use std::io::{self, Write};

/// The value of the `format` key.
pub const FORMAT_VERSION: u32 = 1;

/// The keys of one row, which are also the columns of the CSV format. `Some(None)` is written as `null`.
#[derive(Default, Serialize)]
pub struct RowFields<'r> {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent: Option<Option<u32>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub function: Option<Cow<'r, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub index: Option<Option<u32>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offset: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<&'static str>,
    #[serde(rename = "way", skip_serializing_if = "Option::is_none")]
    pub successor: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<&'r str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<Json>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<Json>,
}

pub fn write(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let state = &report.state;
    write!(out, "{{\"format\":{FORMAT_VERSION},\n\"ended\":{},\n\"state\":{{", json!(report.ended))?;
    for (index, table) in state.tables.iter().enumerate() {
        write_key(index, &table.name, out)?;
        write_table(report, table, out)?;
    }
    write!(out, "}}")?;
    if report.is_approximate() {
        write!(out, ",\n\"approximate\":true")?;
    }
    if !state.omissions.is_empty() {
        write!(out, ",\n\"omitted\":{{")?;
        for (index, omission) in state.omissions.iter().enumerate() {
            write_key(index, &omission.name, out)?;
            to_writer(&mut *out, &omission.reason)?;
        }
        write!(out, "}}")?;
    }
    // A map has rows only for the stacks that are its keys, so their ancestors need a separate list.
    let is_map_of_stacks = |table: &Table| {
        table.keys.contains(&ValueType::Stack) || table.per == Some(ValueType::Stack) && !table.keys.is_empty()
    };
    if state.tables.iter().any(is_map_of_stacks) {
        write!(out, ",\n\"stacks\":")?;
        write_array((1..state.stacks.len() as u32).map(|stack| encode_location(report, &Value::Stack(stack))), out)?;
    }
    writeln!(out, "}}")
}

/// Starts the member of an object that has the zero-based `index`, on a new line.
fn write_key(index: usize, key: &str, out: &mut dyn Write) -> io::Result<()> {
    write!(out, "{}\n{}:", if index > 0 { "," } else { "" }, json!(key))
}

fn write_table(report: &Report, table: &Table, out: &mut dyn Write) -> io::Result<()> {
    match &table.rows[..] {
        [Row { keys, value }] if keys.is_empty() => Ok(to_writer(out, &encode_value(report, value))?),
        rows => {
            let get_kind = |row: &Row| if let Value::Shadow(shadow) = row.keys[0] { Some(shadow.kind) } else { None };
            let has_mixed_kinds = rows.iter().any(|row| get_kind(row) != get_kind(&rows[0]));
            let encoded_rows = rows.iter().map(|row| {
                let fields = encode_row(report, table, row);
                RowFields { kind: fields.kind.filter(|_| has_mixed_kinds), ..fields }
            });
            write_array(encoded_rows, out)
        }
    }
}

fn write_array<'r>(rows: impl Iterator<Item = RowFields<'r>>, out: &mut dyn Write) -> io::Result<()> {
    write!(out, "[")?;
    for (index, row) in rows.enumerate() {
        out.write_all(if index > 0 { b",\n " } else { b"\n " })?;
        to_writer(&mut *out, &row)?;
    }
    write!(out, "]")
}

/// Encodes `value` as reports do: as a number if it is finite, else as a string, since JSON has no infinity or NaN.
pub fn encode_float(value: f64) -> Json {
    if value.is_finite() { json!(value) } else { json!(value.to_string()) }
}

fn encode_value(report: &Report, value: &Value) -> Json {
    match value {
        Value::Integer(value) => json!(value),
        Value::Float(bits) => encode_float(f64::from_bits(*bits)),
        Value::Bool(value) => json!(value),
        _ => json!(report.show(value)),
    }
}

/// Returns the fields that identify the function, shadow or stack `key`.
fn encode_location<'r>(report: &'r Report, key: &Value) -> RowFields<'r> {
    let stack_id = if let Value::Stack(stack_id) = key { Some(*stack_id) } else { None };
    let stack = stack_id.map(|stack_id| report.state.stacks[stack_id as usize]);
    let shadow = if let Value::Shadow(shadow) = key { Some(shadow) } else { None };
    let function = get_function(key).or(stack.map(|stack| stack.function));
    let (file, line) = report.location(key).unzip();
    RowFields {
        id: stack_id,
        parent: stack.map(|stack| Some(stack.parent).filter(|&parent| parent != 0)),
        function: function.map(|function| report.name(function)),
        index: function.map(|function| function.is_real().then_some(function.0)),
        offset: shadow.map(|shadow| shadow.offset),
        kind: shadow.map(|shadow| shadow.kind.name()),
        successor: get_successor(key),
        file,
        line,
        ..RowFields::default()
    }
}

pub fn encode_row<'r>(report: &'r Report, table: &Table, row: &Row) -> RowFields<'r> {
    let has_location =
        table.per.is_some() || matches!(table.keys[..], [ValueType::Stack | ValueType::Shadow | ValueType::Function]);
    let location = if has_location { encode_location(report, &row.keys[0]) } else { RowFields::default() };
    let key = match &row.keys[usize::from(table.per.is_some())..] {
        [] => None,
        [key] => Some(encode_value(report, key)),
        keys => Some(keys.iter().map(|key| encode_value(report, key)).collect()),
    };
    RowFields { key, value: Some(encode_value(report, &row.value)), ..location }
}

/// Formats a string without its quotes, and any other `value` as JSON.
pub fn format_unquoted(value: &Json) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

/// Joins `values` with commas, each formatted by [`format_unquoted`].
pub fn join_unquoted(values: &[Json]) -> String {
    values.iter().map(format_unquoted).collect::<Vec<_>>().join(", ")
}
