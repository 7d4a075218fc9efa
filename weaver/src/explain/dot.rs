//! Draws the call graph for Graphviz, coloured by the results of the `cflow` analysis.

use crate::analysis::{Analyses, Node, describe_node};
use crate::program::FuncIdx;
use format::text::format_dot_label;
use std::collections::BTreeSet;
use std::fmt::Write;

/// With `selected`, only the edges to and from those functions are drawn.
pub fn render_call_graph(analyses: &Analyses, selected: Option<&BTreeSet<FuncIdx>>) -> String {
    let graph = &analyses.graph;
    let is_selected =
        |node| selected.is_none_or(|selected| matches!(node, Node::Entry(function) if selected.contains(&function)));
    let mut edges = BTreeSet::new();
    for node in graph.list_nodes().filter(|&node| node != Node::Root) {
        // A function's entry and body are drawn as one.
        let caller = if let Node::Body(function) = node { Node::Entry(function) } else { node };
        let callees = graph.list_successors(node).filter(|callee| !matches!(callee, Node::Body(_)));
        let callees = callees.filter(|&callee| is_selected(caller) || is_selected(callee));
        edges.extend(callees.map(|callee| (graph.get_id(caller), graph.get_id(callee))));
    }
    let mut dot = String::from("digraph calls {\n  rankdir=LR\n  node [shape=box]\n");
    for id in edges.iter().flat_map(|&(caller, callee)| [caller, callee]).collect::<BTreeSet<_>>() {
        let node = graph.get_node(id);
        let label =
            format_dot_label(&describe_node(graph.aspects.program, node).unwrap_or_default().replace("\\\"", "\""));
        _ = writeln!(dot, "  n{} [label={label}{}]", id.0, select_style(analyses, node));
    }
    edges.iter().for_each(|(caller, callee)| _ = writeln!(dot, "  n{} -> n{}", caller.0, callee.0));
    dot + "}\n"
}

fn select_style(analyses: &Analyses, node: Node) -> &'static str {
    let Node::Entry(function) = node else { return ", shape=ellipse" };
    let has_query_result = |result: Option<bool>| {
        let (graph, mut clauses) = (&analyses.graph, analyses.graph.aspects.clauses.indices());
        analyses.cflow.as_ref().is_some_and(|cflow| {
            clauses.any(|clause| cflow.decide_query(graph, clause, Node::Body(function)) == result)
        })
    };
    if !analyses.is_reachable(function) {
        ", color=gray, fontcolor=gray"
    } else if has_query_result(None) {
        ", style=filled, fillcolor=lightyellow"
    } else if has_query_result(Some(true)) {
        ", style=filled, fillcolor=lightblue"
    } else {
        ""
    }
}
