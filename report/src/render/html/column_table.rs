//! Tables in the column-major form that the page reads. Each string is an index into one shared pool.
//!
//! The serialised types must match those in `page/data.js`.

use crate::model::Report;
use crate::model::coverage::{Coverage, CoverageItem, CoverageScope};
use crate::model::lines::{FileIdx, SourceLine};
use crate::model::shape::{self, get_function, get_successor, get_weight};
use format::state::{Row, Table, Value};
use format::text::escape_controls;
use format::{FuncIdx, ValueType};
use rayon::prelude::*;
use serde::Serialize;
use std::collections::HashMap;

/// JavaScript's `Number.MAX_SAFE_INTEGER`.
const MAX_SAFE_INTEGER: u128 = (1 << 53) - 1;

/// An index into the string pool.
#[derive(Clone, Copy, Serialize)]
pub struct StringIdx(u32);

/// A number for JavaScript. It is a string if JavaScript would round it, or if JSON cannot represent it.
#[derive(Serialize)]
#[serde(untagged)]
pub enum JsNumber {
    Integer(i64),
    Float(f64),
    String(Box<str>),
}

impl From<f64> for JsNumber {
    fn from(number: f64) -> JsNumber {
        if number.fract() == 0.0 && number.abs() <= MAX_SAFE_INTEGER as f64 {
            JsNumber::Integer(number as i64)
        } else if number.is_finite() {
            JsNumber::Float(number)
        } else {
            JsNumber::String(number.to_string().replace("inf", "Infinity").into())
        }
    }
}

impl From<&Value> for JsNumber {
    fn from(value: &Value) -> JsNumber {
        match value {
            Value::Integer(value) if value.unsigned_abs() > MAX_SAFE_INTEGER => {
                JsNumber::String(value.to_string().into())
            }
            _ => shape::to_number(value).unwrap_or(f64::NAN).into(),
        }
    }
}

pub type ColumnTable = Vec<Column>;

#[derive(Serialize)]
pub struct Column {
    title: String,
    #[serde(flatten)]
    cells: Cells,
}

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
enum Cells {
    /// Numbers, each with its percentage of `total` if there is one.
    Number { values: Vec<JsNumber>, total: Option<f64> },
    /// The number of reached items, and of all items.
    Reached { reached: Vec<usize>, all: Vec<usize> },
    /// Strings.
    Text { texts: Vec<StringIdx> },
    /// Function names with offsets. The successor is -1 for a shadow that has none.
    Shadow { texts: Vec<StringIdx>, offsets: Vec<u32>, successors: Vec<i64> },
    /// Indices into `State::stacks`.
    Stack { stacks: Vec<u32> },
    /// Source locations. Line 0 is an empty cell.
    Line { files: Vec<FileIdx>, lines: Vec<u32> },
    /// Paths that each link to a line. With line 0, the text is not a path and has no link.
    File { texts: Vec<StringIdx>, files: Vec<FileIdx>, lines: Vec<u32> },
}

impl Column {
    fn new(title: &str, cells: Cells) -> Column {
        Column { title: escape_controls(title), cells }
    }

    fn from_numbers<T: Into<JsNumber>>(title: &str, values: impl Iterator<Item = T>, total: Option<f64>) -> Column {
        Column::new(title, Cells::Number { values: values.map(Into::into).collect(), total })
    }

    /// Returns `None` if no row has a location.
    fn from_locations(locations: Vec<Option<SourceLine>>) -> Option<Column> {
        locations.iter().any(Option::is_some).then(|| {
            let (files, lines) = unzip_lines(locations.into_iter().map(Option::unwrap_or_default));
            Column::new("source", Cells::Line { files, lines })
        })
    }
}

/// Builds the column tables of one page, and interns their strings.
pub struct ColumnTableBuilder<'r> {
    report: &'r Report,
    /// The pool, with control characters escaped.
    strings: Vec<String>,
    function_indices: HashMap<FuncIdx, StringIdx>,
    string_indices: HashMap<String, StringIdx>,
}

impl<'r> ColumnTableBuilder<'r> {
    pub fn new(report: &'r Report) -> Self {
        Self { report, strings: Vec::new(), function_indices: HashMap::new(), string_indices: HashMap::new() }
    }

    pub fn intern_string(&mut self, text: String) -> StringIdx {
        *self.string_indices.entry(text).or_insert_with_key(|text| push_string(&mut self.strings, text))
    }

    pub fn intern_function(&mut self, function: FuncIdx) -> StringIdx {
        let entry = self.function_indices.entry(function);
        *entry.or_insert_with(|| push_string(&mut self.strings, &self.report.name(function)))
    }

    /// Returns the pool. No string may be interned afterwards.
    pub fn take_strings(&mut self) -> Vec<String> {
        std::mem::take(&mut self.strings)
    }

    /// Builds the view of all rows of `table`, in descending order of value.
    pub fn build_rows(&mut self, table: &Table) -> ColumnTable {
        let mut weighted_rows: Vec<_> = table.rows.iter().map(|row| (get_weight(row), row)).collect();
        // Large integers can differ although their weights are equal.
        weighted_rows.par_sort_by(|(left_weight, left), (right_weight, right)| {
            right_weight.total_cmp(left_weight).then_with(|| right.value.cmp(&left.value))
        });
        let rows: Vec<&Row> = weighted_rows.into_iter().map(|(_, row)| row).collect();
        let percent_base = shape::compute_percent_base(table);
        let has_totals = shape::is_by_stack(table) && shape::is_dense(table) && table.adds;
        let title = if has_totals { "self" } else { get_value_title(table) };
        let values = rows.iter().map(|row| &row.value).collect();
        let mut columns = vec![self.build_column(title, &table.ty, values, percent_base)];
        if has_totals {
            let nodes = self.report.build_call_tree(table);
            let totals = rows.iter().map(|row| nodes[get_stack(&row.keys[0]) as usize].cost.total);
            columns.push(Column::from_numbers("total", totals, percent_base));
        }
        for (key_index, ty) in shape::get_key_types(table).into_iter().enumerate() {
            let is_per = key_index == 0 && table.per.is_some();
            let title = if is_per { ty.to_string() } else { format!("key ({ty})") };
            columns.push(self.build_column(&title, ty, rows.iter().map(|row| &row.keys[key_index]).collect(), None));
        }
        columns
            .extend(Column::from_locations(rows.par_iter().map(|row| self.report.find_line(&row.keys[0])).collect()));
        columns
    }

    fn build_column(&mut self, title: &str, ty: &ValueType, values: Vec<&Value>, percent_base: Option<f64>) -> Column {
        let intern_value = |value: &&Value| match get_function(value) {
            Some(function) => self.intern_function(function),
            None => self.intern_string(self.report.show(value)),
        };
        let cells = match ty {
            _ if ty.is_number() => return Column::from_numbers(title, values.into_iter(), percent_base),
            ValueType::Stack => Cells::Stack { stacks: values.into_iter().map(get_stack).collect() },
            ValueType::Shadow => {
                let get_offset = |value: &&Value| if let Value::Shadow(shadow) = value { shadow.offset } else { 0 };
                Cells::Shadow {
                    texts: values.iter().map(intern_value).collect(),
                    offsets: values.iter().map(get_offset).collect(),
                    successors: values.iter().map(|value| get_successor(value).map_or(-1, i64::from)).collect(),
                }
            }
            _ => Cells::Text { texts: values.iter().map(intern_value).collect() },
        };
        Column::new(title, cells)
    }

    /// Builds the view of the self cost of each function and, for a table by stack, its total cost.
    pub fn build_functions(&mut self, table: &Table) -> ColumnTable {
        let mut rows = self.report.sum_by_function(table);
        rows.sort_by(|(_, left), (_, right)| right.self_cost.total_cmp(&left.self_cost));
        let (functions, costs): (Vec<_>, Vec<_>) = rows.into_iter().unzip();
        let (percent_base, is_by_stack) = (shape::compute_percent_base(table), shape::is_by_stack(table));
        let title = if is_by_stack { "self" } else { get_value_title(table) };
        let mut columns = vec![Column::from_numbers(title, costs.iter().map(|cost| cost.self_cost), percent_base)];
        if is_by_stack {
            columns.push(Column::from_numbers("total", costs.iter().map(|cost| cost.total), percent_base));
        }
        let texts = functions.iter().map(|&function| self.intern_function(function)).collect();
        columns.push(Column::new("function", Cells::Text { texts }));
        let locations = functions.iter().map(|&function| self.report.find_line(&Value::Function(function)));
        columns.extend(Column::from_locations(locations.collect()));
        columns
    }

    /// Builds the view of each file with its highest line count. `line_counts` must be sorted by line.
    pub fn build_files(&mut self, line_counts: &[(SourceLine, f64)]) -> ColumnTable {
        let compare_descending = |(_, left): &(SourceLine, f64), (_, right): &(SourceLine, f64)| right.total_cmp(left);
        let files = line_counts.chunk_by(|(left, _), (right, _)| left.file == right.file);
        let mut rows: Vec<_> = files.filter_map(|counts| counts.iter().copied().min_by(compare_descending)).collect();
        rows.sort_by(compare_descending);
        let (files, lines) = unzip_lines(rows.iter().map(|&(line, _)| line));
        let texts = files.iter().map(|&file| self.intern_string(self.report.get_path(file).to_owned())).collect();
        vec![
            Column::from_numbers("highest line count", rows.iter().map(|&(_, count)| count), None),
            Column::new("file", Cells::File { texts, files, lines }),
        ]
    }

    /// Builds the view of each file or function with its missed items.
    pub fn build_coverage(&mut self, coverage: &Coverage) -> ColumnTable {
        let (report, groups) = (self.report, &coverage.groups);
        let (reached, all) = groups.iter().map(|group| (group.count_reached(), group.item_count)).unzip();
        let texts = groups.iter().map(|group| self.intern_string(report.format_coverage_scope(group.scope))).collect();
        let (files, lines) = unzip_lines(groups.iter().map(|group| match (group.scope, group.missed_items.first()) {
            (CoverageScope::File(file), Some(&CoverageItem::Lines { first, .. })) => SourceLine { file, line: first },
            (CoverageScope::File(file), _) => SourceLine { file, line: 1 },
            _ => SourceLine::default(),
        }));
        let scope_title = if lines.iter().any(|&line| line > 0) { "file" } else { "scope" };
        let missed_items = groups.iter().map(|group| {
            let items: Vec<_> = group.missed_items.iter().map(|&item| report.format_coverage_item(item)).collect();
            self.intern_string(items.join(", "))
        });
        vec![
            Column::from_numbers("missed", groups.iter().map(|group| group.missed_count as f64), None),
            Column::new("reached", Cells::Reached { reached, all }),
            Column::new(scope_title, Cells::File { texts, files, lines }),
            Column::new("missed items", Cells::Text { texts: missed_items.collect() }),
        ]
    }

    /// Builds the view of the woven advice.
    pub fn build_advice(&mut self) -> ColumnTable {
        let iter_advice = || self.report.advice.iter();
        let labels: Vec<_> = iter_advice().map(|advice| format!("{}: {}", advice.aspect, advice.kind)).collect();
        let pointcuts = iter_advice().map(|advice| advice.pointcut.split_whitespace().collect::<Vec<_>>().join(" "));
        let pointcuts: Vec<_> = pointcuts.collect();
        let counts = [
            Column::from_numbers("matched", iter_advice().map(|advice| advice.matched as f64), None),
            Column::from_numbers("woven", iter_advice().map(|advice| advice.woven as f64), None),
            Column::from_numbers("tested", iter_advice().map(|advice| advice.tested as f64), None),
        ];
        let descriptions = [("advice", labels), ("pointcut", pointcuts)].map(|(title, texts)| {
            Column::new(title, Cells::Text { texts: texts.into_iter().map(|text| self.intern_string(text)).collect() })
        });
        descriptions.into_iter().chain(counts).collect()
    }
}

fn push_string(strings: &mut Vec<String>, text: &str) -> StringIdx {
    strings.push(escape_controls(text));
    StringIdx(strings.len() as u32 - 1)
}

fn unzip_lines(lines: impl Iterator<Item = SourceLine>) -> (Vec<FileIdx>, Vec<u32>) {
    lines.map(|SourceLine { file, line }| (file, line)).unzip()
}

fn get_stack(value: &Value) -> u32 {
    if let Value::Stack(stack) = value { *stack } else { 0 }
}

/// Returns the unit of `table`, else its name without the aspect.
fn get_value_title(table: &Table) -> &str {
    table.unit.as_deref().or(table.name.rsplit('.').next()).unwrap_or("value")
}
