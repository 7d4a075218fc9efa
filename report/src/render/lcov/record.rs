//! The record of one source file in a tracefile: parsing, merging and writing.

use std::collections::BTreeMap;
use std::io::{self, Write};

#[derive(Default)]
pub struct FileRecord {
    /// Counts by name and line. The instantiations of a generic function share both.
    pub functions: BTreeMap<(String, u32), f64>,
    pub lines: BTreeMap<u32, f64>,
    pub branches: Vec<Branch>,
}

/// One successor of a branch instruction.
#[derive(Clone, Copy)]
pub struct Branch {
    pub line: u32,
    /// Identifies the instruction: its offset before [`FileRecord::normalize`], and its index on the line after.
    pub block: u32,
    pub successor: u32,
    pub count: f64,
}

impl Branch {
    fn get_key(&self) -> (u32, u32, u32) {
        (self.line, self.block, self.successor)
    }

    fn is_same_instruction(&self, other: &Branch) -> bool {
        (self.line, self.block) == (other.line, other.block)
    }
}

impl FileRecord {
    /// Adds the line `text` to the record, or returns `None` if it is unsupported.
    /// `function_lines` holds the source line of each function that the record has declared so far.
    pub fn parse_line<'t>(&mut self, text: &'t str, function_lines: &mut BTreeMap<&'t str, u32>) -> Option<()> {
        let (tag, fields) = text.split_once(':')?;
        let parse_count = |text: &str| text.parse::<u128>().ok().map(|count| count as f64);
        match (tag, &fields.split(',').collect::<Vec<_>>()[..]) {
            ("FN", &[line, name]) => _ = function_lines.insert(name, line.parse().ok()?),
            ("FNDA", &[count, name]) => {
                let line = *function_lines.get(name)?;
                let name = name.strip_suffix(&format!(":{line}")).unwrap_or(name);
                *self.functions.entry((name.to_owned(), line)).or_default() += parse_count(count)?;
            }
            ("BRDA", &[line, block, successor, count]) => self.branches.push(Branch {
                line: line.parse().ok()?,
                block: block.parse().ok()?,
                successor: successor.parse().ok()?,
                count: if count == "-" { 0.0 } else { parse_count(count)? },
            }),
            ("DA", &[line, count]) => *self.lines.entry(line.parse().ok()?).or_default() += parse_count(count)?,
            ("FNF" | "FNH" | "BRF" | "BRH" | "LF" | "LH", _) => {}
            _ => return None,
        }
        Some(())
    }

    /// Numbers the branch instructions of each line from 0, because their offsets differ between modules.
    /// Also gives a count to each line that has a function or a branch, which lcov's tools require.
    pub fn normalize(&mut self) {
        for ((_, line), count) in &self.functions {
            self.lines.entry(*line).or_insert(*count);
        }
        self.branches.sort_by_key(Branch::get_key);
        for line_branches in self.branches.chunk_by_mut(|left, right| left.line == right.line) {
            for (block, successors) in (0..).zip(line_branches.chunk_by_mut(Branch::is_same_instruction)) {
                self.lines.entry(successors[0].line).or_insert(successors.iter().map(|branch| branch.count).sum());
                successors.iter_mut().for_each(|branch| branch.block = block);
            }
        }
    }

    pub fn merge(&mut self, other: FileRecord) {
        other.functions.into_iter().for_each(|(key, count)| *self.functions.entry(key).or_default() += count);
        other.lines.into_iter().for_each(|(line, count)| *self.lines.entry(line).or_default() += count);
        self.branches.extend(other.branches);
        self.branches.sort_by_key(Branch::get_key);
        self.branches.dedup_by(|branch, retained| {
            let is_duplicate = branch.get_key() == retained.get_key();
            if is_duplicate {
                retained.count += branch.count;
            }
            is_duplicate
        });
    }

    pub fn write(&self, path: &str, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "TN:\nSF:{path}")?;
        for (name, line) in self.functions.keys() {
            writeln!(out, "FN:{line},{}", self.disambiguate_name(name, *line))?;
        }
        for ((name, line), count) in &self.functions {
            writeln!(out, "FNDA:{},{}", round_count(*count), self.disambiguate_name(name, *line))?;
        }
        write_totals("FN", self.functions.values().copied(), out)?;
        for successors in self.branches.chunk_by(Branch::is_same_instruction) {
            let was_executed = successors.iter().any(|branch| branch.count > 0.0);
            for &Branch { line, block, successor, count } in successors {
                let count = if was_executed { round_count(count).to_string() } else { "-".to_owned() };
                writeln!(out, "BRDA:{line},{block},{successor},{count}")?;
            }
        }
        write_totals("BR", self.branches.iter().map(|branch| branch.count), out)?;
        for (line, count) in &self.lines {
            writeln!(out, "DA:{line},{}", round_count(*count))?;
        }
        write_totals("L", self.lines.values().copied(), out)?;
        writeln!(out, "end_of_record")
    }

    /// Appends `line` to an overloaded `name`, because lcov's tools merge functions that have the same name.
    fn disambiguate_name(&self, name: &str, line: u32) -> String {
        let mut overloads = self.functions.range((name.to_owned(), 0)..=(name.to_owned(), u32::MAX));
        if overloads.nth(1).is_some() { format!("{name}:{line}") } else { name.to_owned() }
    }
}

/// The format holds only non-negative integers. Rounding up keeps a reached item distinct from a missed one.
fn round_count(count: f64) -> f64 {
    count.max(0.0).ceil()
}

/// Writes the number of items found and the number hit, under the tags `{prefix}F` and `{prefix}H`.
fn write_totals(prefix: &str, counts: impl ExactSizeIterator<Item = f64>, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "{prefix}F:{}", counts.len())?;
    writeln!(out, "{prefix}H:{}", counts.filter(|&count| count > 0.0).count())
}
