//! The DOT format: a call graph for Graphviz, from a table whose key is a pair of functions or a stack.

use super::labels::format_number;
use super::style::{Style, append_hint, split_rows};
use crate::model::Report;
use crate::model::call_tree::ROOT;
use crate::model::shape::{self, get_function, get_weight};
use format::FuncIdx;
use format::state::{Table, Value};
use format::text::format_dot_label;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

/// Graphviz takes minutes to lay out thousands of edges, and the result is unreadable.
const DEFAULT_MAX_EDGES: usize = 300;

struct Edge {
    caller: FuncIdx,
    callee: FuncIdx,
    weight: f64,
}

pub fn has_edges(table: &Table) -> bool {
    shape::is_by_call_edge(table) || shape::is_by_stack(table)
}

/// Returns the edges of `table`, heaviest first.
fn collect_edges(report: &Report, table: &Table) -> Vec<Edge> {
    let mut weights = BTreeMap::<_, f64>::new();
    let mut add_weight = |caller, callee, weight| *weights.entry((caller, callee)).or_default() += weight;
    if shape::is_by_call_edge(table) {
        for row in &table.rows {
            if let (Some(caller), Value::Function(callee)) = (get_function(&row.keys[0]), &row.keys[1]) {
                add_weight(caller, *callee, get_weight(row));
            }
        }
    } else {
        let nodes = report.build_call_tree(table);
        for node in nodes.iter().filter(|node| node.parent_index != ROOT && node.cost.total != 0.0) {
            add_weight(nodes[node.parent_index].function, node.function, node.cost.total);
        }
    }
    let mut edges: Vec<_> =
        weights.into_iter().map(|((caller, callee), weight)| Edge { caller, callee, weight }).collect();
    edges.sort_by(|left, right| right.weight.total_cmp(&left.weight));
    edges
}

pub fn write(report: &Report, style: &Style, out: &mut dyn Write) -> io::Result<()> {
    let find_table = |predicate: fn(&Table) -> bool| report.state.tables.iter().find(|table| predicate(table));
    let table = find_table(shape::is_by_call_edge).or_else(|| find_table(shape::is_by_stack));
    let edges = table.map_or(Vec::new(), |table| collect_edges(report, table));
    let (visible, hidden) = split_rows(&edges, style.max_rows.or(Some(DEFAULT_MAX_EDGES)));
    let mut title = table.map_or(String::new(), |table| table.name.clone());
    if !hidden.is_empty() {
        let note = format!(": the heaviest {} of {} edges", visible.len(), edges.len());
        title += &append_hint(&note, "; ", style.hints.truncated_rows);
    }
    writeln!(out, "digraph {{\n  label={}; labelloc=t; rankdir=LR;", format_dot_label(&title))?;
    writeln!(out, "  node [shape=box, style=rounded];")?;
    for function in visible.iter().flat_map(|edge| [edge.caller, edge.callee]).collect::<BTreeSet<_>>() {
        writeln!(out, "  f{} [label={}];", function.0, format_dot_label(&report.name(function)))?;
    }
    let max_weight = visible.first().map_or(1.0, |edge| edge.weight);
    for &Edge { caller, callee, weight } in visible {
        let pen_width = 1.0 + 4.0 * (weight / max_weight).abs().min(1.0).sqrt();
        let label = format_number(weight);
        writeln!(out, "  f{} -> f{} [label=\"{label}\", penwidth={pen_width:.1}];", caller.0, callee.0)?;
    }
    writeln!(out, "}}")
}
