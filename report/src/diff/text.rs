//! A comparison as text: the change in the total of each state, and the rows that changed most.

use super::totals::{RunTotals, StateTotals, Sum, format_relative_change};
use super::{Comparison, Side};
use crate::render::labels::format_number;
use crate::render::style::{Style, append_hint, split_rows};
use crate::render::terminal::{Attribute, TextRow, colourize, write_rows, write_truncation_note};
use format::text::escape_name;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

impl Comparison<'_> {
    /// Writes the changes in each state that is numeric in at least one report.
    pub fn write(&self, style: &Style, out: &mut dyn Write) -> io::Result<()> {
        for state in self.get_state_names() {
            let sums = (self.old.get_sums(state), self.new.get_sums(state));
            if let (None, None) = sums {
                continue;
            }
            write!(out, "{}: ", colourize(style, Attribute::Bold, &escape_name(state)))?;
            match (sums, self.old.compute_total(state).zip(self.new.compute_total(state))) {
                ((Some(old_sums), Some(new_sums)), Some((old_total, new_total))) => {
                    write_total(old_total, new_total, out)?;
                    write_changed_rows(old_sums, new_sums, style, out)?;
                }
                _ => self.write_incomparable(state, out)?,
            }
        }
        if has_mostly_unnamed_rows(self.new) {
            let note = "Functions with no name are paired by index, which may differ between builds";
            let note = append_hint(note, ": ", style.hints.missing_names_in_diff) + ".";
            writeln!(out, "\n{}", colourize(style, Attribute::Dim, &note))?;
        }
        Ok(())
    }

    fn write_incomparable(&self, state: &str, out: &mut dyn Write) -> io::Result<()> {
        let has_state =
            |report: &RunTotals| !matches!(report.states.get(state), None | Some(StateTotals::Omitted { .. }));
        match (has_state(self.old), has_state(self.new)) {
            (true, true) => writeln!(out, "not a finite number in both reports"),
            (is_in_old, _) => writeln!(out, "only in the {} report", if is_in_old { Side::Old } else { Side::New }),
        }
    }
}

/// Formats the absolute change, the relative change, the old value and the new value.
fn format_change(old: Sum, new: Sum) -> [String; 4] {
    let change = new.subtract(old);
    [
        format!("{}{}", if change > 0.0 { "+" } else { "" }, format_number(change)),
        format_relative_change(old.to_f64(), change),
        format_number(old.to_f64()),
        format_number(new.to_f64()),
    ]
}

fn write_total(old: Sum, new: Sum, out: &mut dyn Write) -> io::Result<()> {
    let [absolute, relative, old_text, new_text] = format_change(old, new);
    if new.subtract(old) == 0.0 {
        writeln!(out, "{new_text}, unchanged")
    } else {
        writeln!(out, "{old_text} -> {new_text} ({absolute}, {relative})")
    }
}

fn write_changed_rows(
    old_sums: &BTreeMap<String, Sum>,
    new_sums: &BTreeMap<String, Sum>,
    style: &Style,
    out: &mut dyn Write,
) -> io::Result<()> {
    let labels: BTreeSet<_> = old_sums.keys().chain(new_sums.keys()).filter(|label| !label.is_empty()).collect();
    let pair_sums = |label| (label, [old_sums, new_sums].map(|sums| sums.get(label).copied().unwrap_or_default()));
    let get_magnitude = |&(_, [old, new]): &(&String, [Sum; 2])| new.subtract(old).abs();
    let mut changes: Vec<_> = labels.into_iter().map(pair_sums).filter(|row| get_magnitude(row) != 0.0).collect();
    changes.sort_by(|left, right| get_magnitude(right).total_cmp(&get_magnitude(left)));
    let (visible, hidden) = split_rows(&changes, style.max_rows);
    let rows = visible.iter().map(|&(label, [old, new])| {
        let [absolute, relative, old_text, new_text] = format_change(old, new);
        let numbers = vec![absolute, relative, old_text, "->".to_owned(), new_text];
        TextRow { numbers, label: escape_name(label), ..TextRow::default() }
    });
    write_rows(rows, style, out)?;
    write_truncation_note(hidden.len(), "", style, out)
}

/// Whether most rows of `report` are labelled `#INDEX`.
fn has_mostly_unnamed_rows(report: &RunTotals) -> bool {
    let labels = report.states.keys().filter_map(|state| report.get_sums(state)).flat_map(BTreeMap::keys);
    2 * labels.clone().filter(|label| label.starts_with('#')).count() > labels.count()
}
