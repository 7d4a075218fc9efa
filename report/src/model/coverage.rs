//! A table with `report = "coverage"` as reached and missed items, grouped by source file or else by function.

use super::Report;
use super::lines::{Aggregation, FileIdx, SourceLine};
use super::shape::{get_function, get_kind, get_successor, get_weight};
use format::state::{Row, Table, Value};
use format::{FuncIdx, Kind};
use std::cmp::Reverse;
use std::collections::BTreeMap;

pub struct Coverage {
    /// The plural noun for the items, such as `lines`.
    pub item_noun: &'static str,
    /// Sorted by `missed_count`, in descending order.
    pub groups: Vec<CoverageGroup>,
}

pub struct CoverageGroup {
    pub scope: CoverageScope,
    pub item_count: usize,
    pub missed_count: usize,
    /// Sorted. Consecutive missed lines are one element.
    pub missed_items: Vec<CoverageItem>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum CoverageScope {
    File(FileIdx),
    Function(FuncIdx),
    /// All the functions that have no source location.
    NoSource,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum CoverageItem {
    Lines { first: u32, last: u32 },
    Instruction { offset: u32, successor: Option<u32> },
    Function(FuncIdx),
}

impl CoverageGroup {
    pub fn count_reached(&self) -> usize {
        self.item_count - self.missed_count
    }
}

impl Coverage {
    /// Returns the number of reached items, and the number of all items.
    pub fn count_items(&self) -> (usize, usize) {
        let groups = self.groups.iter();
        (groups.clone().map(CoverageGroup::count_reached).sum(), groups.map(|group| group.item_count).sum())
    }
}

fn classify_line(SourceLine { file, line }: SourceLine) -> (CoverageScope, CoverageItem) {
    (CoverageScope::File(file), CoverageItem::Lines { first: line, last: line })
}

impl Report {
    pub(crate) fn compute_coverage(&self, table: &Table) -> Coverage {
        let first_kind = table.rows.first().map(get_kind);
        let kind = first_kind.filter(|&kind| table.rows.iter().all(|row| get_kind(row) == kind));
        let mut groups = BTreeMap::new();
        let mut extends_range = false;
        let mut add_item = |(scope, item), count: f64| {
            let empty_group = CoverageGroup { scope, item_count: 0, missed_count: 0, missed_items: Vec::new() };
            let group = groups.entry(scope).or_insert(empty_group);
            let is_missed = count == 0.0;
            group.item_count += 1;
            group.missed_count += usize::from(is_missed);
            match (group.missed_items.last_mut(), item) {
                _ if !is_missed => {}
                (Some(CoverageItem::Lines { last, .. }), CoverageItem::Lines { first, .. }) if extends_range => {
                    *last = first
                }
                _ => group.missed_items.push(item),
            }
            extends_range = is_missed && kind == Some(Kind::Line);
        };
        if kind == Some(Kind::Line) {
            for (line, count) in self.aggregate_by_line(table, Aggregation::Sum) {
                add_item(classify_line(line), count);
            }
        } else {
            for row in &table.rows {
                if let Some(item) = self.classify_row(row) {
                    add_item(item, get_weight(row));
                }
            }
        }
        let mut groups: Vec<_> = groups.into_values().collect();
        for group in &mut groups {
            group.missed_items.sort();
            group.missed_items.dedup();
        }
        groups.sort_by_key(|group| Reverse(group.missed_count));
        let item_noun = match kind {
            Some(Kind::Execution) => "functions",
            Some(Kind::Line) => "lines",
            Some(Kind::Block) => "blocks",
            Some(Kind::Branch) => "branches",
            _ => "shadows",
        };
        Coverage { item_noun, groups }
    }

    fn classify_row(&self, row: &Row) -> Option<(CoverageScope, CoverageItem)> {
        let key = &row.keys[0];
        let function = get_function(key)?;
        match (key, self.find_line(key)) {
            (_, line) if get_kind(row) == Kind::Execution => {
                let scope = line.map_or(CoverageScope::NoSource, |line| CoverageScope::File(line.file));
                Some((scope, CoverageItem::Function(function)))
            }
            (_, Some(line)) => Some(classify_line(line)),
            (Value::Shadow(shadow), None) => {
                let item = CoverageItem::Instruction { offset: shadow.offset, successor: get_successor(key) };
                Some((CoverageScope::Function(function), item))
            }
            _ => None,
        }
    }

    /// Formats `scope` as plain text. The result is not escaped.
    pub(crate) fn format_coverage_scope(&self, scope: CoverageScope) -> String {
        match scope {
            CoverageScope::File(file) => self.get_path(file).to_owned(),
            CoverageScope::Function(function) => self.name(function).into_owned(),
            CoverageScope::NoSource => "(no source)".to_owned(),
        }
    }

    /// Formats `item` as plain text. The result is not escaped.
    pub(crate) fn format_coverage_item(&self, item: CoverageItem) -> String {
        match item {
            CoverageItem::Lines { first, last } if first == last => first.to_string(),
            CoverageItem::Lines { first, last } => format!("{first}-{last}"),
            CoverageItem::Instruction { offset, successor: None } => format!("{offset:#x}"),
            CoverageItem::Instruction { offset, successor: Some(successor) } => format!("{offset:#x}/{successor}"),
            CoverageItem::Function(function) => self.name(function).into_owned(),
        }
    }
}
