//! The folded stack format of flamegraph.pl, inferno and speedscope: `main;parse;malloc 15`.
//!
//! The format can hold only one table, and only positive values.

use crate::model::Report;
use crate::model::call_tree::ROOT;
use format::text::escape_controls;
use std::io::{self, Write};

pub fn write(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let nodes = report.select_flame_tables().first().map_or(Vec::new(), |table| report.build_call_tree(table));
    let mut path = String::new();
    // The length of the prefix of `path` that the children of each node share. The root is in no other path.
    let mut prefix_lengths = vec![0; nodes.len()];
    for (index, node) in nodes.iter().enumerate() {
        path.truncate(prefix_lengths[node.parent_index]);
        if !path.is_empty() {
            path.push(';');
        }
        // The format has no escape for its separator.
        path.push_str(&escape_controls(&report.name(node.function)).replace(';', ":"));
        if index != ROOT {
            prefix_lengths[index] = path.len();
        }
        if node.cost.self_cost > 0.0 {
            writeln!(out, "{path} {}", node.cost.self_cost)?;
        }
    }
    Ok(())
}
