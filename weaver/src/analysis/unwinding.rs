//! Finds the calls that may not return, because of an exception, an explicit trap, an exit or an error in the host.

use super::call_graph::{CallGraph, Node, NodeSet};
use super::scopes::find_users;
use crate::aspect::When;
use crate::ir::Op;
use crate::matcher::ResolvedAspects;
use crate::program::{Exceptions, FuncIdx, Summary};
use std::sync::OnceLock;

/// Each set is computed at its first use, since many weaves have none.
#[derive(Default)]
pub struct Unwinding {
    throwing: OnceLock<NodeSet>,
    unwinding: OnceLock<NodeSet>,
}

impl Unwinding {
    /// Whether an exception may come out of `node`.
    pub fn may_throw(&self, graph: &CallGraph, node: Node) -> bool {
        let find_throwing = || graph.find_ancestors(list_sources(graph, |summary| summary.has_throws));
        graph.contains(self.throwing.get_or_init(find_throwing), node)
    }

    pub fn may_unwind(&self, graph: &CallGraph, node: Node) -> bool {
        let nodes = self.unwinding.get_or_init(|| {
            let in_program = list_sources(graph, |summary| summary.has_throws || summary.has_unreachable);
            graph.find_ancestors(in_program.chain(find_users(graph.aspects, &|op| matches!(op, Op::Trap(_)))))
        });
        graph.contains(nodes, node)
    }
}

/// The host, the imports, and the bodies whose summary satisfies `predicate`.
fn list_sources(graph: &CallGraph, predicate: fn(&Summary) -> bool) -> impl Iterator<Item = Node> {
    let (aspects, program) = (graph.aspects, graph.aspects.program);
    let imports = program.list_imported_functions().filter(|import| !aspects.supplied.contains_key(import));
    let bodies = program.defined().map(FuncIdx).filter(move |&function| predicate(program.summary(function)));
    imports.map(Node::Entry).chain(bodies.map(Node::Body)).chain([Node::Host])
}

/// The program's own style of exceptions. If only its host throws, advice that must see that uses legacy `try`, since
/// Node 20 has no other.
pub fn select_exceptions(aspects: &ResolvedAspects) -> Exceptions {
    let program = aspects.program;
    let runs_on_exception =
        aspects.advice.iter().any(|rule| matches!(rule.advice.when, When::After | When::AfterThrowing));
    match program.exceptions {
        Exceptions::None if program.invokes.has_host_exceptions && runs_on_exception => Exceptions::Legacy,
        exceptions => exceptions,
    }
}
