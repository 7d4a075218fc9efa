//! Markdown tables that are aligned as plain text too, and the formatting of the numbers in them.

use std::fmt;

/// A table with notes below it. A column whose cells are all empty is omitted.
pub struct Table {
    /// The first row is the header.
    rows: Vec<Vec<String>>,
    /// This many leading columns are left-aligned. The others hold numbers and are right-aligned.
    text_column_count: usize,
    /// Each note, with the names of the rows that it applies to.
    notes: Vec<(String, Vec<String>)>,
}

impl Table {
    pub fn new<'a>(text_column_count: usize, header: impl IntoIterator<Item = &'a str>) -> Table {
        Table { rows: vec![header.into_iter().map(String::from).collect()], text_column_count, notes: Vec::new() }
    }

    /// Missing trailing cells are empty.
    pub fn add_row(&mut self, cells: impl IntoIterator<Item = String>) {
        let mut row = Vec::from_iter(cells);
        row.resize(self.rows[0].len(), String::new());
        self.rows.push(row);
    }

    /// Rows with an equal `note` share one line.
    pub fn add_note(&mut self, row_name: &str, note: String) {
        match self.notes.iter_mut().find(|(text, _)| *text == note) {
            Some((_, row_names)) => row_names.push(row_name.into()),
            None => self.notes.push((note, vec![row_name.into()])),
        }
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let column_widths: Vec<(usize, usize)> = (0..self.rows[0].len())
            .filter(|&column| self.rows[1..].iter().any(|row| !row[column].is_empty()))
            .map(|column| (column, self.rows.iter().map(|row| row[column].chars().count()).fold(3, usize::max)))
            .collect();
        for (row_index, row) in self.rows.iter().enumerate() {
            for &(column, width) in &column_widths {
                if column < self.text_column_count {
                    write!(f, "| {:<width$} ", row[column])?;
                } else {
                    write!(f, "| {:>width$} ", row[column])?;
                }
            }
            writeln!(f, "|")?;
            if row_index == 0 {
                for &(column, width) in &column_widths {
                    let alignment = if column < self.text_column_count { '-' } else { ':' };
                    write!(f, "| {alignment:->width$} ")?;
                }
                writeln!(f, "|")?;
            }
        }
        if !self.notes.is_empty() {
            writeln!(f)?;
        }
        for (note, row_names) in &self.notes {
            writeln!(f, "- {}: {note}", row_names.join(", "))?;
        }
        Ok(())
    }
}

/// Returns an empty cell for `None`.
pub fn format_decimal(value: Option<f64>, decimals: usize) -> String {
    value.map_or_else(String::new, |value| format!("{value:.decimals$}"))
}

pub fn format_milliseconds(seconds: f64) -> String {
    format!("{:.1}", seconds * 1e3)
}

pub fn format_megabytes(bytes: f64) -> String {
    format!("{:.1} MB", bytes / 1e6)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn empty_columns_are_omitted_and_equal_notes_merge() {
        let mut table = Table::new(1, ["job", "peer", "ours"]);
        table.add_row(["blocks".into(), String::new(), "1.05".into()]);
        table.add_row(["gas".into()]);
        table.add_note("blocks", "skipped".into());
        table.add_note("gas", "skipped".into());
        let expected = "\
            | job    | ours |\n\
            | ------ | ---: |\n\
            | blocks | 1.05 |\n\
            | gas    |      |\n\
            \n\
            - blocks, gas: skipped\n";
        assert_eq!(table.to_string(), expected);
    }
}
