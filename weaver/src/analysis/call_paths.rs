//! Example call paths that show why the `cflow` analysis decided a query as it did.

use super::call_graph::{CallGraph, Node, NodeId};
use super::cflow::CflowAnalysis;
use crate::ir::ClauseId;
use crate::program::Program;
use format::text::escape_name;
use index_vec::IndexVec;
use std::fmt;
use std::sync::OnceLock;

/// A longer path is abbreviated in the middle.
const MAX_NAMES: usize = 12;

type Predecessors = IndexVec<NodeId, Option<NodeId>>;

pub struct CallPaths<'p> {
    graph: &'p CallGraph<'p>,
    cflow: Option<&'p CflowAnalysis>,
    /// The shortest paths from outside each clause, and from inside it.
    shortest_paths: IndexVec<ClauseId, [OnceLock<Predecessors>; 2]>,
}

/// It displays as `main -> parse -> (indirect call) -> malloc`, followed by what it assumes.
pub struct CallPath {
    names: Vec<String>,
    has_indirect_call: bool,
    has_callback: bool,
}

impl<'p> CallPaths<'p> {
    pub fn new(graph: &'p CallGraph<'p>, cflow: Option<&'p CflowAnalysis>) -> CallPaths<'p> {
        CallPaths { graph, cflow, shortest_paths: graph.aspects.clauses.iter().map(|_| Default::default()).collect() }
    }

    /// A path to `target` from an update of `clause` if `is_inside`, and else one from the host that passes no update.
    pub fn find_path(&self, clause: ClauseId, is_inside: bool, target: Node) -> Option<CallPath> {
        let (graph, extent) = (self.graph, &self.cflow?.clauses[clause]);
        let predecessors = self.shortest_paths[clause][usize::from(is_inside)].get_or_init(|| match is_inside {
            true => graph.find_shortest_paths(&extent.entered_nodes, |_, _| true),
            false => graph.find_shortest_paths(&[Node::Root], |from, to| !extent.covered_edges.contains(&(from, to))),
        });
        predecessors[graph.get_id(target)]?;
        let ids = std::iter::successors(Some(graph.get_id(target)), |&id| {
            predecessors[id].filter(|&previous| previous != id)
        });
        let mut nodes: Vec<_> = ids.map(|id| graph.get_node(id)).collect();
        nodes.reverse();
        let mut names: Vec<_> = nodes.iter().filter_map(|&node| describe_node(graph.aspects.program, node)).collect();
        names.dedup();
        if names.len() > MAX_NAMES {
            let omitted = MAX_NAMES / 2..names.len() + 1 - MAX_NAMES / 2;
            names.splice(omitted.clone(), [format!("({} more)", omitted.len())]);
        }
        // A path from outside starts with the root and the host.
        let has_callback = nodes.iter().skip(if is_inside { 0 } else { 2 }).any(|node| *node == Node::Host);
        Some(CallPath {
            names,
            has_callback,
            has_indirect_call: nodes.iter().any(|node| matches!(node, Node::Class(_))),
        })
    }
}

impl fmt::Display for CallPath {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let assumption = match (self.has_indirect_call, self.has_callback) {
            (false, false) => "",
            (true, false) => " (this depends on an indirect call)",
            (false, true) => " (this depends on the host calling back)",
            (true, true) => " (this depends on an indirect call and on the host calling back)",
        };
        write!(formatter, "{}{assumption}", self.names.join(" -> "))
    }
}

/// `None` for the root.
pub fn describe_node(program: &Program, node: Node) -> Option<String> {
    Some(match node {
        Node::Root => return None,
        Node::Entry(function) | Node::Body(function) => escape_name(&program.names().function(function)),
        Node::Host => "(host)".to_owned(),
        Node::Instance => "(instance)".to_owned(),
        Node::Later => "(run_later)".to_owned(),
        Node::AdviceCall(_) | Node::Declared(_) => "(advice)".to_owned(),
        Node::Class(_) => "(indirect call)".to_owned(),
    })
}
