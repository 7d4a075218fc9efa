//! Decoded state: the tables that reports are rendered from, and the source lines of their keys.

use super::replay::ReplayedRecord;
use super::{Omission, ShadowId, Stack, Value};
use crate::manifest::{Merge, StateEntry};
use crate::{FuncIdx, Kind, ValueType};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// One value of a table, with its keys.
#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    /// The table's `per`, if it has one, and then its keys.
    pub keys: SmallVec<[Value; 1]>,
    /// The value.
    pub value: Value,
}

impl Row {
    /// The keys, and then the value.
    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = &mut Value> {
        self.keys.iter_mut().chain([&mut self.value])
    }
}

/// One state of an aspect. A single value has one row, with no keys.
#[derive(Clone, Debug, PartialEq)]
pub struct Table {
    /// `aspect.state`
    pub name: String,
    /// The type of its values.
    pub ty: ValueType,
    /// `function`, `shadow` or `stack`, if it is `per` one of them.
    pub per: Option<ValueType>,
    /// The types of its keys, without `per`.
    pub keys: Vec<ValueType>,
    /// What its values measure.
    pub unit: Option<String>,
    /// Whether its values are additive, so that totals and percentages are meaningful.
    pub adds: bool,
    /// Whether reports show which of its rows are zero.
    pub is_coverage: bool,
    /// Sorted by key.
    pub rows: Vec<Row>,
}

impl Table {
    pub(super) fn new(entry: &StateEntry, rows: Vec<Row>) -> Table {
        Table {
            name: entry.name.clone(),
            ty: entry.ty,
            per: entry.per,
            keys: entry.keys.clone(),
            unit: entry.unit.clone(),
            adds: entry.merge == Merge::Add && entry.init == 0,
            is_coverage: entry.is_coverage,
            rows,
        }
    }

    /// The sum of its values, or `None` if they are not numbers.
    pub fn total(&self) -> Option<Value> {
        let zero = self.ty.is_number().then(|| Value::from_bits(self.ty, 0))?;
        self.rows.iter().try_fold(zero, |sum, row| match (sum, &row.value) {
            (Value::Integer(sum), Value::Integer(value)) => Some(Value::Integer(sum + value)),
            (Value::Float(sum), Value::Float(value)) => {
                Some(Value::Float((f64::from_bits(sum) + f64::from_bits(*value)).to_bits()))
            }
            _ => None,
        })
    }
}

/// An index into [`WovenFile::files`](super::WovenFile::files), and a line number. Line zero is no line.
pub(super) type SourceLine = (u32, u32);

/// All the reported state of one run, or of several merged runs.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct State {
    /// In the order of declaration.
    pub tables: Vec<Table>,
    /// The reported state that is not in `tables`, because of its `omit_if`.
    pub omissions: Vec<Omission>,
    /// How many traps needed a stack trace and have none. Each leaves some counts wrong by one acyclic path per frame.
    pub unreported_trap_count: u64,
    /// Whether some instance was saved while its code ran, which has the effect of one such trap.
    pub was_saved_while_running: bool,
    /// The value of `ended` in each host record that has one.
    pub endings: Vec<serde_json::Value>,
    /// The stacks that rows refer to, in depth-first order.
    pub stacks: Vec<Stack>,
    /// The message of `trap`, if advice trapped.
    pub why_trapped: Option<String>,
    /// The offset of the first instruction of each function that has a record, sorted.
    pub(super) function_starts: Vec<(u32, FuncIdx)>,
    /// The offset and the line of each recorded shadow, sorted by offset.
    pub(super) shadow_lines: Vec<(u32, SourceLine)>,
    pub(super) function_lines: FxHashMap<FuncIdx, SourceLine>,
}

impl State {
    /// Finds the table called `name`.
    pub fn table(&self, name: &str) -> Option<&Table> {
        self.tables.iter().find(|table| table.name == name)
    }

    /// Finds the source line of a function or a shadow: an index into [`WovenFile::files`](super::WovenFile::files),
    /// and a line number.
    pub fn location(&self, key: &Value) -> Option<(u32, u32)> {
        let source_line = match key {
            Value::Function(function) | Value::Shadow(ShadowId { kind: Kind::Execution, function, .. }) => {
                self.function_lines.get(function).copied()
            }
            Value::Shadow(shadow) => {
                let index = self.shadow_lines.binary_search_by_key(&shadow.offset, |&(offset, _)| offset).ok();
                index.map(|index| self.shadow_lines[index].1)
            }
            _ => None,
        };
        source_line.filter(|&(_, line)| line != 0)
    }

    /// Finds the offset in the input of the first instruction of `function`, if it has a record.
    pub fn offset_of(&self, function: FuncIdx) -> Option<u32> {
        let index = self.function_starts.binary_search_by_key(&function, |&(_, function)| function).ok()?;
        Some(self.function_starts[index].0)
    }

    /// Finds the last function with a record that starts at or before `offset`.
    pub(super) fn find_function_at(&self, offset: u32) -> FuncIdx {
        let earlier_count = self.function_starts.partition_point(|&(start, _)| start <= offset);
        self.function_starts[..earlier_count].last().map_or(FuncIdx::NONE, |&(_, function)| function)
    }

    /// Stores the offsets and source lines in `records`, which are the same for every snapshot of a module.
    pub(super) fn index_locations(&mut self, records: &[ReplayedRecord]) {
        for record in records.iter().filter(|record| record.function.is_real()) {
            self.function_starts.push((record.offset, record.function));
            self.shadow_lines.extend(&record.shadow_lines);
            self.function_lines.extend(record.function_line.map(|line| (record.function, line)));
        }
        self.function_starts.sort_unstable();
        self.shadow_lines.sort_by_key(|&(offset, _)| offset);
    }
}
