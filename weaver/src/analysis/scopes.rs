//! Finds which scopes the woven program must maintain, where each may change, and which calls may clobber them.

use super::call_graph::{CallGraph, Node, NodeSet};
use super::callees::CalleeResolution;
use super::cflow::CflowAnalysis;
use crate::aspect::{Kind, Kinds, Per};
use crate::ir::{Jp, Op};
use crate::matcher::ResolvedAspects;
use crate::plan::Scope;
use crate::program::{FuncIdx, Target};

pub struct ScopeUsage {
    /// Each scope that is woven, with the nodes from which a change to it can be reached. `None` stands for all nodes.
    tracked: Vec<(Scope, Option<NodeSet>)>,
    /// The callees that may return with scopes changed.
    may_clobber_scopes: NodeSet,
}

impl ScopeUsage {
    pub fn analyse(graph: &CallGraph, cflow: Option<&CflowAnalysis>, callees: &CalleeResolution) -> ScopeUsage {
        let (aspects, mut tracked) = (graph.aspects, Vec::new());
        for clause in aspects.clauses.indices() {
            let updating = cflow.map(|cflow| &cflow.clauses[clause].updating);
            if !updating.is_some_and(NodeSet::is_empty) {
                tracked.push((Scope::Cflow(clause), updating.cloned()));
            }
        }
        for (scope, field) in [(Scope::Stack, Jp::Stack), (Scope::Depth, Jp::Depth)] {
            let is_per_stack = |state| scope == Scope::Stack && matches!(aspects.get_state(state).per, Per::Stack);
            let reads_scope = |op: &Op| *op == Op::Jp(field) || op.state().is_some_and(is_per_stack);
            if aspects.uses(reads_scope) {
                tracked.push((scope, cflow.map(|_| graph.find_ancestors(find_users(aspects, &reads_scope)))));
            }
        }
        let has_after_advice = aspects.advice.iter().any(|rule| rule.advice.when.is_after());
        if callees.has_pending_calls && has_after_advice
            || callees.intercepts_outside
            || callees.has_unresolved_tail_calls
        {
            tracked.push((Scope::Target, None));
        }
        let may_clobber_scopes = if tracked.is_empty() { NodeSet::default() } else { find_clobbering_callees(graph) };
        ScopeUsage { tracked, may_clobber_scopes }
    }

    pub fn is_empty(&self) -> bool {
        self.tracked.is_empty()
    }

    pub fn list_tracked(&self) -> impl Iterator<Item = Scope> {
        self.tracked.iter().map(|&(scope, _)| scope)
    }

    pub fn is_tracked(&self, scope: Scope) -> bool {
        self.list_tracked().any(|tracked| tracked == scope)
    }

    /// The scopes that may change while `node` runs.
    pub fn list_changed(&self, graph: &CallGraph, node: Node) -> impl Iterator<Item = Scope> {
        let changed = self
            .tracked
            .iter()
            .filter(move |(_, nodes)| nodes.as_ref().is_none_or(|nodes| graph.contains(nodes, node)));
        changed.map(|&(scope, _)| scope)
    }

    /// The scopes to restore after a call to `target`.
    pub fn list_clobbered(&self, graph: &CallGraph, target: Target) -> Vec<Scope> {
        let callee = graph.get_callee_node(target);
        if graph.contains(&self.may_clobber_scopes, callee) {
            self.list_changed(graph, callee).collect()
        } else {
            Vec::new()
        }
    }
}

/// The nodes in which code may run that has an operation that satisfies `predicate`.
pub(super) fn find_users(aspects: &ResolvedAspects, predicate: &impl Fn(&Op) -> bool) -> Vec<Node> {
    let declared = aspects.functions.iter_enumerated().filter(|(_, declared)| declared.body.contains(predicate));
    let mut nodes: Vec<_> = declared.map(|(id, _)| Node::Declared(id)).collect();
    nodes.extend(aspects.collect_advice_callees().into_iter().map(Node::AdviceCall));
    nodes.extend(aspects.instance_calls.iter().copied().map(Node::Body));
    let kinds = Kinds::IN_BODIES.or(Kinds::of(&[Kind::Execution, Kind::AdviceExecution]));
    let in_bodies =
        aspects.advice.iter().filter(|rule| rule.generic_body.contains(predicate)).map(|rule| &rule.selector);
    let in_conditions =
        aspects.list_selectors().filter(|selector| selector.conditions.iter().any(|test| test.contains(predicate)));
    for selector in in_bodies.chain(in_conditions) {
        let may_match = |&function: &FuncIdx| selector.test.may_match(aspects.program, &aspects.sets, function, kinds);
        nodes.extend(aspects.program.defined().map(FuncIdx).filter(may_match).map(Node::Body));
        nodes.extend(selector.pointcut.kinds.has(Kind::Exit).then_some(Node::Instance));
    }
    nodes
}

/// The host may catch a trap that skipped the code that restores scopes, and a tail call leaves that code to its caller.
fn find_clobbering_callees(graph: &CallGraph) -> NodeSet {
    let (aspects, program) = (graph.aspects, graph.aspects.program);
    let may_clobber = |function: &FuncIdx| match program.import_of(*function) {
        Some(import) => aspects.wasi_host.may_call_back(import) && !aspects.supplied.contains_key(function),
        None => program.summary(*function).has_tail_calls,
    };
    let functions = (0..program.function_count()).map(FuncIdx).filter(may_clobber).map(Node::Entry);
    let classes = program.targets().classes.iter_enumerated();
    let classes = classes.filter(|(_, class)| class.reaches_outside || class.functions.iter().any(may_clobber));
    graph.collect_nodes(functions.chain(classes.map(|(id, _)| Node::Class(id))))
}
