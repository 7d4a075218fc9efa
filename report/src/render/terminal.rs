//! Lays out rows of numbers and a label for a terminal: aligned, truncated to its width, and coloured.

use super::labels::{Elide, truncate_text};
use super::style::{Style, append_hint};
use format::text::format_thousands;
use std::io::{self, Write};
use unicode_width::UnicodeWidthStr;

/// The width that a label gets even if the terminal is too narrow for it.
const MIN_LABEL_WIDTH: usize = 24;
/// An annotation is dropped if fewer columns than this remain for it.
const MIN_ANNOTATION_WIDTH: usize = 8;
const GAP: &str = "  ";

/// One row of output. All of its strings must already be escaped.
#[derive(Default)]
pub struct TextRow {
    /// Right-aligned columns.
    pub numbers: Vec<String>,
    pub label: String,
    pub elide: Elide,
    /// Follows the label, in the remaining width.
    pub annotation: String,
}

/// An ANSI SGR parameter.
#[derive(Clone, Copy)]
pub enum Attribute {
    Bold = 1,
    Dim = 2,
    Cyan = 36,
}

/// Applies `attribute` to `text`, if `style` uses colour.
pub fn colourize(style: &Style, attribute: Attribute, text: &str) -> String {
    if style.use_colour && !text.trim().is_empty() {
        format!("\x1b[{}m{text}\x1b[0m", attribute as u8)
    } else {
        text.to_owned()
    }
}

pub fn write_rows(rows: impl Iterator<Item = TextRow>, style: &Style, out: &mut dyn Write) -> io::Result<()> {
    let rows: Vec<_> = rows.collect();
    let column_count = rows.iter().map(|row| row.numbers.len()).max().unwrap_or(0);
    let measure_column = |column: usize| rows.iter().filter_map(|row| Some(row.numbers.get(column)?.width())).max();
    let widths: Vec<_> = (0..column_count).filter_map(measure_column).collect();
    let used_width = GAP.len() + widths.iter().map(|width| width + GAP.len()).sum::<usize>();
    let label_width = style.width.map_or(usize::MAX, |width| width.saturating_sub(used_width).max(MIN_LABEL_WIDTH));
    for row in &rows {
        for (column, (number, width)) in row.numbers.iter().zip(&widths).enumerate() {
            let cell = if column == 0 { colourize(style, Attribute::Cyan, number) } else { number.clone() };
            write!(out, "{GAP}{}{cell}", " ".repeat(width - number.width()))?;
        }
        let label = truncate_text(&row.label, label_width, row.elide);
        write!(out, "{GAP}{label}")?;
        let annotation_width = label_width.saturating_sub(label.width() + GAP.len());
        if annotation_width >= MIN_ANNOTATION_WIDTH && !row.annotation.is_empty() {
            let annotation = truncate_text(&row.annotation, annotation_width, Elide::End);
            write!(out, "{GAP}{}", colourize(style, Attribute::Dim, &annotation))?;
        }
        writeln!(out)?;
    }
    Ok(())
}

/// Writes a note that `row_count` rows are not shown, unless it is zero. `detail` follows the count.
pub fn write_truncation_note(row_count: usize, detail: &str, style: &Style, out: &mut dyn Write) -> io::Result<()> {
    if row_count == 0 {
        return Ok(());
    }
    let note =
        append_hint(&format!("and {} more{detail}", format_thousands(row_count)), "; ", style.hints.truncated_rows);
    writeln!(out, "{GAP}{}", colourize(style, Attribute::Dim, &note))
}
