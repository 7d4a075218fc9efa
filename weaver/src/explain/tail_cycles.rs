//! Finds the shadows whose advice makes a cycle of tail calls use stack.

use crate::aspect::Kind;
use crate::matcher::describe_shadow;
use crate::plan::Shadow;
use crate::program::{Body, FuncIdx, Program, Target};
use index_vec::Idx;
use petgraph::graphmap::DiGraphMap;
use rustc_hash::FxHashMap;

/// A node for each function, and then one for each class of indirect calls.
fn get_node(program: &Program, target: Target) -> usize {
    match target {
        Target::Direct(function) => function.index(),
        _ => program.function_count() as usize + program.targets().get_class_id(target).index(),
    }
}

fn build_tail_call_graph(program: &Program) -> DiGraphMap<usize, ()> {
    let mut graph = DiGraphMap::new();
    for function in program.defined().map(FuncIdx).filter(|&function| program.summary(function).has_tail_calls) {
        let body = Body::decode(program, function);
        for target in
            body.list_live_calls().filter(|&call| body[call].opcode.is_tail_call()).map(|call| body.get_target(call))
        {
            let node = get_node(program, target);
            if target.is_indirect() && !graph.contains_node(node) {
                program
                    .targets()
                    .get_class(target)
                    .functions
                    .iter()
                    .for_each(|callee| _ = graph.add_edge(node, callee.index(), ()));
            }
            graph.add_edge(function.index(), node, ());
        }
    }
    graph
}

/// Describes those of `shadows` that are on a cycle of tail calls.
pub fn describe_shadows_on_cycles(program: &Program, mut shadows: Vec<Shadow>) -> Vec<String> {
    if shadows.is_empty() {
        return Vec::new();
    }
    let graph = build_tail_call_graph(program);
    let components = petgraph::algo::kosaraju_scc(&graph).into_iter().enumerate();
    let component_ids: FxHashMap<_, _> =
        components.flat_map(|(id, nodes)| nodes.into_iter().map(move |node| (node, id))).collect();
    shadows.sort_by_key(|shadow| shadow.to_value());
    let mut descriptions = Vec::new();
    for group in shadows.chunk_by(|left, right| left.function == right.function) {
        let (body, caller) = (Body::decode(program, group[0].function), group[0].function.index());
        let leads_back = |callee| component_ids.get(&callee) == component_ids.get(&caller);
        let is_on_cycle = |shadow: &&Shadow| match shadow.kind {
            Kind::Execution => graph.neighbors(caller).any(leads_back),
            _ => leads_back(get_node(program, body.get_target(shadow.instr))),
        };
        descriptions
            .extend(group.iter().filter(is_on_cycle).map(|&shadow| describe_shadow(program, Some(&body), shadow)));
    }
    descriptions
}
