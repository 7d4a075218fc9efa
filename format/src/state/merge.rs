//! Merges the rows of several runs, by the [`Merge`] rule of their state.

use super::{Row, Value};
use crate::manifest::{Merge, StateEntry};
use rayon::prelude::*;

/// Merges `later_rows` into `rows`. The sort is stable, so rows with equal keys combine in the order of their runs.
///
/// If `rows` is empty, `later_rows` must be sorted and have distinct keys.
pub fn merge_rows(entry: &StateEntry, initial_value: &Value, rows: &mut Vec<Row>, later_rows: Vec<Row>) {
    if rows.is_empty() {
        *rows = later_rows;
        return;
    }
    rows.extend(later_rows);
    rows.par_sort_by(|left, right| left.keys.cmp(&right.keys));
    rows.dedup_by(|later, earlier| {
        let is_duplicate = later.keys == earlier.keys;
        if is_duplicate {
            earlier.value = merge_values(entry, initial_value, &earlier.value, &later.value);
        }
        is_duplicate
    });
}

/// Makes `rows` the result of merging `run_count` equal runs, by repeated doubling. `run_count` is at least 1.
pub fn repeat_rows(entry: &StateEntry, initial_value: &Value, rows: &mut [Row], run_count: u64) {
    for row in rows {
        let single_value = row.value.clone();
        for bit_index in (0..run_count.ilog2()).rev() {
            row.value = merge_values(entry, initial_value, &row.value, &row.value);
            if run_count >> bit_index & 1 == 1 {
                row.value = merge_values(entry, initial_value, &row.value, &single_value);
            }
        }
    }
}

fn merge_values(entry: &StateEntry, initial: &Value, earlier: &Value, later: &Value) -> Value {
    match (entry.merge, initial, earlier, later) {
        (Merge::Add, Value::Integer(initial), Value::Integer(earlier), Value::Integer(later)) => {
            Value::Integer(entry.ty.decode_integer((earlier + later - initial) as u64))
        }
        (Merge::Add | Merge::Min | Merge::Max, Value::Float(initial), Value::Float(earlier), Value::Float(later)) => {
            let [initial, earlier, later] = [initial, earlier, later].map(|bits| f64::from_bits(*bits));
            let merged = match entry.merge {
                Merge::Min => earlier.min(later),
                Merge::Max => earlier.max(later),
                _ => earlier + (later - initial),
            };
            Value::Float(merged.to_bits())
        }
        (Merge::Min, ..) => earlier.min(later).clone(),
        (Merge::Max, ..) => earlier.max(later).clone(),
        _ if earlier == initial => later.clone(),
        _ => earlier.clone(),
    }
}
