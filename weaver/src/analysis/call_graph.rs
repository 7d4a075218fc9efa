//! The call graph of the woven program. It may have edges that no run takes, and never lacks one that a run does take.
//!
//! A function is two nodes, its entry and its body, since an update at its execution lies between them. An indirect call
//! goes through one node for its class, so the number of edges is linear in the size of the module.

use crate::aspect::Kind;
use crate::indices::define_index;
use crate::ir::{Callee, DeclaredId, Expr, Op};
use crate::matcher::{Purpose, ResolvedAspects, ShadowView};
use crate::program::{ClassId, FuncIdx, Target};
use crate::toolchain::go;
use fixedbitset::FixedBitSet;
use index_vec::{Idx, IndexVec, index_vec};
use petgraph::csr::Csr;
use petgraph::visit::{Dfs, DfsPostOrder, EdgeFiltered, EdgeRef};
use rayon::slice::ParallelSliceMut;
use std::collections::VecDeque;
use std::sync::OnceLock;
use wasmparser::ExternalKind;

define_index!(NodeId);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Node {
    /// Before anything runs.
    Root,
    Host,
    /// The advice on `start()` and `exit()`.
    Instance,
    /// The queue that `run_later()` runs.
    Later,
    Entry(FuncIdx),
    /// For an import, the call that the instance makes to it.
    Body(FuncIdx),
    /// A call that advice makes to this function, which is a shadow of its own.
    AdviceCall(FuncIdx),
    Class(ClassId),
    Declared(DeclaredId),
}

const FIXED_NODES: [Node; 4] = [Node::Root, Node::Host, Node::Instance, Node::Later];
const FUNCTION_NODES: [fn(FuncIdx) -> Node; 3] = [Node::Entry, Node::Body, Node::AdviceCall];

impl Node {
    /// Where `expr` itself, without its arguments, passes control.
    pub fn called_by(expr: &Expr) -> Option<Node> {
        match expr.op {
            Op::Call(Callee::Program(function)) => Some(Node::AdviceCall(function)),
            Op::Call(Callee::Declared(id)) => Some(Node::Declared(id)),
            Op::RunLater => Some(Node::Later),
            Op::Exit => Some(Node::Instance),
            _ => None,
        }
    }
}

/// Where a shadow is in the graph.
#[derive(Clone, Copy)]
pub struct GraphLocation {
    /// The node in which it is reached.
    pub outer: Node,
    /// What runs inside its join point, if anything does.
    pub inner: Option<Node>,
}

/// A set of nodes, which [`CallGraph::contains`] tests.
#[derive(Clone, Default)]
pub struct NodeSet(FixedBitSet);

impl NodeSet {
    pub fn is_empty(&self) -> bool {
        self.0.is_clear()
    }
}

pub struct CallGraph<'g> {
    pub aspects: &'g ResolvedAspects<'g>,
    edges: Vec<(u32, u32)>,
    forward: Csr,
    backward: OnceLock<Csr>,
}

impl<'g> CallGraph<'g> {
    /// The calls that advice makes depend on where it is woven, so the `cflow` analysis adds those.
    pub fn build(aspects: &'g ResolvedAspects<'g>) -> CallGraph<'g> {
        let mut graph = CallGraph { aspects, edges: Vec::new(), forward: Csr::new(), backward: OnceLock::new() };
        let mut edges = Vec::new();
        let mut add_edge = |from, to| edges.push((graph.get_id(from).0, graph.get_id(to).0));
        graph.visit_program_edges(&mut add_edge);
        graph.visit_aspect_edges(&mut add_edge);
        graph.forward = graph.compress(edges.clone());
        graph.edges = edges;
        if aspects.purpose == Purpose::Declare {
            graph.add_dead_code_roots();
        }
        graph
    }

    fn visit_program_edges(&self, add_edge: &mut impl FnMut(Node, Node)) {
        let (program, targets) = (self.aspects.program, self.aspects.program.targets());
        add_edge(Node::Root, Node::Host);
        add_edge(Node::Host, Node::Instance);
        program.start.into_iter().for_each(|start| add_edge(Node::Instance, Node::Entry(start)));
        targets.host_callable.ones().for_each(|index| add_edge(Node::Host, Node::Entry(FuncIdx(index as u32))));
        let exports = program.exports.iter().filter(|export| export.kind == ExternalKind::Func);
        let allocators = exports.filter(|export| export.name.starts_with("cabi_realloc"));
        let allocators: Vec<_> = allocators.map(|export| Node::Entry(FuncIdx(export.index))).collect();
        for function in (0..program.function_count()).map(FuncIdx) {
            let (entry, body) = (Node::Entry(function), Node::Body(function));
            match (program.import_of(function), self.aspects.supplied.get(&function)) {
                (_, Some(&(supplier, _))) => add_edge(entry, Node::Declared(supplier)),
                // A component's adapter allocates.
                (Some(import), _) if !self.aspects.wasi_host.may_call_back(import) => {
                    allocators.iter().for_each(|&allocator| add_edge(entry, allocator))
                }
                (Some(_), _) => add_edge(entry, Node::Host),
                (None, _) => {
                    add_edge(entry, body);
                    program
                        .summary(function)
                        .list_targets()
                        .for_each(|target| add_edge(body, self.get_callee_node(target)));
                }
            }
        }
        // A goroutine starts outside every `cflow`, as if the host had called it.
        if go::Runtime::find(program).is_some() {
            targets.classes.indices().for_each(|id| add_edge(Node::Host, Node::Class(id)));
        }
        for (id, class) in targets.classes.iter_enumerated() {
            let callees = class.functions.iter().copied().map(Node::Entry);
            callees
                .chain(class.reaches_outside.then_some(Node::Host))
                .for_each(|callee| add_edge(Node::Class(id), callee));
        }
    }

    fn visit_aspect_edges(&self, add_edge: &mut impl FnMut(Node, Node)) {
        for &import in &self.aspects.instance_calls {
            add_edge(Node::Instance, Node::Body(import));
            add_edge(Node::Body(import), Node::Entry(import));
        }
        for callee in self.aspects.collect_advice_callees() {
            add_edge(Node::AdviceCall(callee), Node::Entry(callee));
        }
        for (id, declared) in self.aspects.functions.iter_enumerated() {
            let node = Node::Declared(id);
            declared.body.walk(&mut |expr| Node::called_by(expr).into_iter().for_each(|callee| add_edge(node, callee)));
            if declared.function.body.is_none() {
                add_edge(node, Node::Host);
            }
            if declared.function.export.is_some() {
                add_edge(Node::Host, node);
            }
        }
    }

    /// Lets a run begin at each function that nothing calls, and at one function of each cycle that nothing enters.
    fn add_dead_code_roots(&mut self) {
        let (mut postorder, mut traversal) = (Vec::new(), DfsPostOrder::empty(&self.forward));
        for function in self.aspects.program.defined().map(FuncIdx) {
            traversal.move_to(self.get_id(Node::Entry(function)).0);
            postorder.extend(std::iter::from_fn(|| traversal.next(&self.forward)));
        }
        // In reverse postorder, callers precede their callees. So a node that is still undiscovered has no caller left.
        let (mut search, mut new_edges) = (Dfs::empty(&self.forward), Vec::new());
        let nodes = postorder.into_iter().rev().map(|id| self.get_node(NodeId(id)));
        for node in [Node::Root].into_iter().chain(nodes.filter(|node| matches!(node, Node::Entry(_)))) {
            let id = self.get_id(node);
            new_edges.extend((!search.discovered.contains(id.index())).then_some((Node::Root, node)));
            search.move_to(id.0);
            while search.next(&self.forward).is_some() {}
        }
        self.add_edges(new_edges);
    }

    /// Returns whether any of `edges` was new.
    pub(super) fn add_edges(&mut self, edges: impl IntoIterator<Item = (Node, Node)>) -> bool {
        let edges = edges.into_iter().map(|(from, to)| (self.get_id(from).0, self.get_id(to).0));
        let new_edges: Vec<_> = edges.filter(|&(from, to)| !self.forward.contains_edge(from, to)).collect();
        if !new_edges.is_empty() {
            self.edges.extend(&new_edges);
            (self.forward, self.backward) = (self.compress(self.edges.clone()), OnceLock::new());
        }
        !new_edges.is_empty()
    }

    fn compress(&self, mut edges: Vec<(u32, u32)>) -> Csr {
        // `Csr` infers its size from its edges, so a self-loop on a sentinel follows the last node.
        edges.push((self.count_nodes(), self.count_nodes()));
        edges.par_sort_unstable();
        edges.dedup();
        Csr::from_sorted_edges(&edges).expect("the edges were sorted")
    }

    fn count_nodes(&self) -> u32 {
        self.get_id(Node::Declared(self.aspects.functions.next_idx())).0
    }

    pub fn list_nodes(&self) -> impl Iterator<Item = Node> {
        (0..self.count_nodes()).map(|id| self.get_node(NodeId(id)))
    }

    pub fn get_id(&self, node: Node) -> NodeId {
        let first_class = 4 + 3 * self.aspects.program.function_count();
        NodeId(match node {
            Node::Root => 0,
            Node::Host => 1,
            Node::Instance => 2,
            Node::Later => 3,
            Node::Entry(function) => 4 + 3 * function.0,
            Node::Body(function) => 5 + 3 * function.0,
            Node::AdviceCall(function) => 6 + 3 * function.0,
            Node::Class(id) => first_class + id.0,
            Node::Declared(id) => first_class + self.aspects.program.targets().classes.len() as u32 + id.0,
        })
    }

    pub fn get_node(&self, NodeId(id): NodeId) -> Node {
        let first_class = self.get_id(Node::Class(ClassId(0))).0;
        let first_declared = self.get_id(Node::Declared(DeclaredId(0))).0;
        match id {
            0..4 => FIXED_NODES[id as usize],
            _ if id < first_class => FUNCTION_NODES[(id as usize - 4) % 3](FuncIdx((id - 4) / 3)),
            _ if id < first_declared => Node::Class(ClassId(id - first_class)),
            _ => Node::Declared(DeclaredId(id - first_declared)),
        }
    }

    pub fn get_callee_node(&self, target: Target) -> Node {
        match target {
            Target::Direct(function) => Node::Entry(function),
            _ => Node::Class(self.aspects.program.targets().get_class_id(target)),
        }
    }

    /// The location of a shadow of `kind` in `function` that calls `target`.
    pub fn locate(&self, kind: Kind, function: FuncIdx, target: Option<Target>) -> GraphLocation {
        let (outer, inner) = match (kind, target) {
            (Kind::Execution, _) => (Node::Entry(function), Some(Node::Body(function))),
            // Everything that the instance's node leads to may be inside, and nothing is for certain.
            (Kind::Start | Kind::Exit, _) => (Node::Instance, Some(Node::Instance)),
            (Kind::Call, Some(Target::Direct(import))) if function == FuncIdx::INSTANCE => {
                (Node::Body(import), Some(Node::Entry(import)))
            }
            (Kind::Call, Some(Target::Direct(callee))) => (Node::AdviceCall(callee), Some(Node::Entry(callee))),
            _ => (Node::Body(function), target.map(|target| self.get_callee_node(target))),
        };
        GraphLocation { outer, inner }
    }

    pub fn locate_view(&self, view: &ShadowView) -> GraphLocation {
        self.locate(view.get_kind(), view.get_function(), view.get_target())
    }

    pub fn list_successors(&self, node: Node) -> impl Iterator<Item = Node> {
        self.forward.neighbors_slice(self.get_id(node).0).iter().map(|&id| self.get_node(NodeId(id)))
    }

    pub(super) fn contains(&self, set: &NodeSet, node: Node) -> bool {
        set.0.contains(self.get_id(node).index())
    }

    pub(super) fn collect_nodes(&self, nodes: impl IntoIterator<Item = Node>) -> NodeSet {
        NodeSet(nodes.into_iter().map(|node| self.get_id(node).index()).collect())
    }

    /// The nodes that `sources` lead to, along the edges that satisfy `is_allowed`.
    pub(super) fn find_reachable(
        &self,
        sources: impl IntoIterator<Item = Node>,
        is_allowed: impl Fn(NodeId, NodeId) -> bool,
    ) -> NodeSet {
        let allowed =
            EdgeFiltered::from_fn(&self.forward, |edge| is_allowed(NodeId(edge.source()), NodeId(edge.target())));
        let mut search = Dfs::empty(&allowed);
        search.stack.extend(sources.into_iter().map(|node| self.get_id(node).0));
        while search.next(&allowed).is_some() {}
        NodeSet(search.discovered)
    }

    /// The nodes that lead to one of `targets`.
    pub(super) fn find_ancestors(&self, targets: impl IntoIterator<Item = Node>) -> NodeSet {
        let reverse_edges = || self.compress(self.edges.iter().map(|&(from, to)| (to, from)).collect());
        let backward = self.backward.get_or_init(reverse_edges);
        let mut search = Dfs::empty(backward);
        search.stack.extend(targets.into_iter().map(|node| self.get_id(node).0));
        while search.next(backward).is_some() {}
        NodeSet(search.discovered)
    }

    /// Each node's predecessor on a shortest path from any of `sources`. A source is its own predecessor.
    pub(super) fn find_shortest_paths(
        &self,
        sources: &[Node],
        is_allowed: impl Fn(NodeId, NodeId) -> bool,
    ) -> IndexVec<NodeId, Option<NodeId>> {
        let mut predecessors = index_vec![None; self.count_nodes() as usize];
        let mut queue: VecDeque<_> = sources.iter().map(|&node| self.get_id(node)).collect();
        queue.iter().for_each(|&id| predecessors[id] = Some(id));
        // Direct calls are followed first, so a path has an indirect call or a callback only if every path does.
        let mut speculative_queue = VecDeque::new();
        while let Some(id) = queue.pop_front().or_else(|| speculative_queue.pop_front()) {
            for next in self.forward.neighbors_slice(id.0).iter().copied().map(NodeId) {
                if predecessors[next].is_none() && is_allowed(id, next) {
                    predecessors[next] = Some(id);
                    let is_speculative = matches!(self.get_node(next), Node::Class(_) | Node::Host);
                    if is_speculative { speculative_queue.push_back(next) } else { queue.push_back(next) }
                }
            }
        }
        predecessors
    }
}
