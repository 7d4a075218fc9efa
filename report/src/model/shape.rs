//! Classifies tables by the types of their keys and values, which determine the formats and views that apply.

use super::Report;
use format::state::{Row, Table, Value};
use format::{FuncIdx, Kind, ValueType};

/// Converts `value` to a number for sorting, percentages and drawing. `None` if it is not numeric.
pub fn to_number(value: &Value) -> Option<f64> {
    match value {
        Value::Integer(value) => Some(*value as f64),
        Value::Float(bits) => Some(f64::from_bits(*bits)),
        Value::Bool(value) => Some(u8::from(*value).into()),
        _ => None,
    }
}

/// Returns the value of `row` as a number. A value that is not numeric has the weight 1.
pub fn get_weight(row: &Row) -> f64 {
    to_number(&row.value).unwrap_or(1.0)
}

/// Returns the sum of the rows of `table`, if each row is a meaningful percentage of that sum.
pub fn compute_percent_base(table: &Table) -> Option<f64> {
    let total = table.total().filter(|_| table.adds).as_ref().and_then(to_number);
    total.filter(|&total| total > 0.0 && table.rows.iter().all(|row| get_weight(row) >= 0.0))
}

/// Returns the function that `value` is, or that contains the shadow `value`.
pub fn get_function(value: &Value) -> Option<FuncIdx> {
    match value {
        Value::Function(function) => Some(*function),
        Value::Shadow(shadow) => Some(shadow.function),
        _ => None,
    }
}

/// Returns the successor index of `value`, if it is a shadow of a kind that has several per instruction.
pub fn get_successor(value: &Value) -> Option<u32> {
    match value {
        Value::Shadow(shadow) if Kind::WITH_SUCCESSORS.contains(&shadow.kind) => Some(shadow.way),
        _ => None,
    }
}

/// Returns the kind of the shadow that is the first key of `row`. A function counts as its execution shadow.
pub fn get_kind(row: &Row) -> Kind {
    if let Some(Value::Shadow(shadow)) = row.keys.first() { shadow.kind } else { Kind::Execution }
}

/// Returns the types of the keys of each row, including `per`.
pub fn get_key_types(table: &Table) -> Vec<&ValueType> {
    table.per.iter().chain(&table.keys).collect()
}

/// Whether `table` has a row for every function, shadow or stack. A map has rows only for the keys that were used.
pub fn is_dense(table: &Table) -> bool {
    table.keys.is_empty()
}

pub fn refers_to_functions(table: &Table) -> bool {
    get_key_types(table).into_iter().chain([&table.ty]).any(|ty| matches!(ty, ValueType::Function | ValueType::Shadow))
}

fn is_numeric(table: &Table) -> bool {
    table.ty.is_number() || table.ty == ValueType::Bool
}

/// Whether `table` holds one number per function or per shadow.
pub fn is_by_location(table: &Table) -> bool {
    is_numeric(table) && matches!(get_key_types(table)[..], [ValueType::Function | ValueType::Shadow])
}

/// Whether `table` holds numbers whose first key is a stack.
pub fn is_by_stack(table: &Table) -> bool {
    is_numeric(table) && matches!(get_key_types(table)[..], [ValueType::Stack, ..])
}

/// Whether `table` holds one number per pair of a caller, or call site, and a callee.
pub fn is_by_call_edge(table: &Table) -> bool {
    is_numeric(table)
        && matches!(get_key_types(table)[..], [ValueType::Function | ValueType::Shadow, ValueType::Function])
}

pub fn has_flame_graph(table: &Table) -> bool {
    is_by_stack(table) || is_by_location(table)
}

impl Report {
    /// Returns the tables that hold a single value, and the other tables. Empty coverage tables are in neither.
    pub(crate) fn partition_scalars(&self) -> (Vec<&Table>, Vec<&Table>) {
        let tables = self.state.tables.iter().filter(|table| !table.is_coverage || !table.rows.is_empty());
        tables.partition(|table| get_key_types(table).is_empty())
    }

    /// Returns the tables to draw as flame graphs: those by stack if there are any, else those by location.
    pub(crate) fn select_flame_tables(&self) -> Vec<&Table> {
        let is_selected = if self.state.tables.iter().any(is_by_stack) { is_by_stack } else { is_by_location };
        self.state.tables.iter().filter(|table| is_selected(table)).collect()
    }
}
