//! Chooses which flow edges get a counter.
//!
//! The count of each edge of a spanning tree follows from the other edges, so the tree takes the most expensive edges
//! and counters go on the rest. Where few edges are needed, a second tree is tried, which counts only those.

use crate::plan::{FlowEdge, InsertionPoint, TreeChoice};
use petgraph::unionfind::UnionFind;

/// What a counter costs in size, relative to one increment for each call.
const SIZE_COST: f32 = 0.02;
/// Splitting an edge adds a block and a jump.
const SPLIT_COST_FACTOR: f32 = 1.4;

fn estimate_cost(edge: &FlowEdge) -> f32 {
    (edge.frequency + SIZE_COST) * if matches!(edge.start, InsertionPoint::OnEdge(_)) { SPLIT_COST_FACTOR } else { 1.0 }
}

struct Candidate {
    has_counter: Vec<bool>,
    /// Nodes are merged if no needed count depends on telling them apart.
    merged_nodes: UnionFind<u32>,
    cost: f32,
}

/// Sets `has_counter`, and renumbers the nodes as the solver will see them. If `is_entry_known`, a counter on the first
/// edge costs nothing.
pub fn select_counters(edges: &mut [FlowEdge], nodes: &UnionFind<u32>, is_entry_known: bool) -> TreeChoice {
    let free_edge_count = usize::from(is_entry_known);
    // Positive floats sort as their bits do.
    let create_key = |(index, edge): (u64, &FlowEdge)| u64::from(!estimate_cost(edge).to_bits()) << 32 | index;
    let mut keys: Vec<_> = (0..).zip(&*edges).skip(free_edge_count).map(create_key).collect();
    keys.sort_unstable();
    let by_descending_cost = || keys.iter().map(|&key| key as u32 as usize);
    let maximum = build_tree(edges, nodes, free_edge_count, by_descending_cost());
    let filter_needed = |is_needed| {
        let edges = &*edges;
        by_descending_cost().filter(move |&index| edges[index].is_needed == is_needed)
    };
    let are_few_needed = 2 * edges.iter().filter(|edge| edge.is_needed).count() <= edges.len() || edges.len() < 16;
    let needed_only = are_few_needed
        .then(|| build_tree(edges, nodes, free_edge_count, filter_needed(false).chain(filter_needed(true))));
    let (Candidate { has_counter, mut merged_nodes, .. }, choice) = match needed_only {
        Some(candidate) if candidate.cost <= maximum.cost => (candidate, TreeChoice::NeededOnly),
        _ => (maximum, TreeChoice::Maximum),
    };

    let (mut numbers, mut last_number) = (vec![None; merged_nodes.len()], 0);
    numbers[merged_nodes.find_mut(0) as usize] = Some(0);
    for (edge, has_counter) in edges.iter_mut().zip(has_counter) {
        let [from, to] = [edge.from, edge.to].map(|node| {
            *numbers[merged_nodes.find_mut(node) as usize].get_or_insert_with(|| {
                last_number += 1;
                last_number
            })
        });
        *edge = FlowEdge { from, to, has_counter, ..*edge };
    }
    choice
}

/// Kruskal's algorithm, taking the edges in `order`, and then the first `free_edge_count` edges.
fn build_tree(
    edges: &[FlowEdge],
    nodes: &UnionFind<u32>,
    free_edge_count: usize,
    order: impl Iterator<Item = usize>,
) -> Candidate {
    let (mut connected_nodes, mut merged_nodes) = (nodes.clone(), nodes.clone());
    let mut has_counter = vec![false; edges.len()];
    for index in order.chain(0..free_edge_count) {
        let edge = &edges[index];
        has_counter[index] = !connected_nodes.union(edge.from, edge.to);
        if !has_counter[index] && !edge.is_needed {
            merged_nodes.union(edge.from, edge.to);
        }
    }
    let mut cost = 0.0;
    for (index, (edge, has_counter)) in edges.iter().zip(&mut has_counter).enumerate() {
        // A cycle with no needed edge on it need not be counted at all.
        *has_counter &= edge.is_needed || merged_nodes.find_mut(edge.from) != merged_nodes.find_mut(edge.to);
        cost += if *has_counter && index >= free_edge_count { estimate_cost(edge) } else { 0.0 };
    }
    Candidate { has_counter, merged_nodes, cost }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::program::EdgeId;
    use format::solver::{SolverEdge, solve_counts};

    /// Every node has an edge to node 0, so that a random walk ends.
    fn generate_graph(random: &mut fastrand::Rng, node_count: u32) -> Vec<FlowEdge> {
        let extra_edges: Vec<_> =
            (0..random.u32(..3 * node_count)).map(|_| (random.u32(..node_count), random.u32(..node_count))).collect();
        let create_edge = |(from, to)| FlowEdge {
            from,
            to,
            start: if random.bool() { InsertionPoint::Entry } else { InsertionPoint::OnEdge(EdgeId(0)) },
            frequency: 8.0 * random.f32(),
            is_needed: random.u32(..3) > 0,
            has_counter: false,
        };
        (0..node_count).flat_map(|node| [(node, 0), (0, node)]).chain(extra_edges).map(create_edge).collect()
    }

    /// Returns each edge's count, and the last edge of each walk that a trap ended.
    fn simulate_walks(random: &mut fastrand::Rng, edges: &[FlowEdge]) -> (Vec<i64>, Vec<usize>) {
        let (mut counts, mut trapped_edges, mut node) = (vec![0; edges.len()], Vec::new(), 0);
        for step in 0.. {
            if step > 200 && node == 0 {
                break;
            }
            let outgoing: Vec<_> = (0..edges.len()).filter(|&index| edges[index].from == node).collect();
            let index = outgoing[random.usize(..outgoing.len())];
            counts[index] += 1;
            node = edges[index].to;
            if random.u32(..40) == 0 {
                trapped_edges.push(index);
                node = 0;
            }
        }
        (counts, trapped_edges)
    }

    #[test]
    fn solver_recovers_every_needed_count() {
        for seed in 0..2000 {
            let random = &mut fastrand::Rng::with_seed(seed);
            let node_count = random.u32(1..24);
            let mut edges = generate_graph(random, node_count);
            let (counts, trapped_edges) = simulate_walks(random, &edges);
            select_counters(&mut edges, &UnionFind::new(node_count as usize), random.bool());
            let is_recorded = |&index: &usize| edges[index].has_counter || edges[index].from != edges[index].to;
            let recorded: Vec<_> = (0..edges.len()).filter(is_recorded).collect();
            let to_solver_edge = |&index: &usize| {
                let FlowEdge { from, to, has_counter, .. } = edges[index];
                SolverEdge { from: from as usize, to: to as usize, count: has_counter.then_some(counts[index]) }
            };
            let mut solved: Vec<_> = recorded.iter().map(to_solver_edge).collect();
            solve_counts(
                &mut solved,
                &Vec::from_iter(trapped_edges.iter().map(|&index| (edges[index].to as usize, 1))),
            );
            for index in (0..edges.len()).filter(|&index| edges[index].is_needed) {
                let count = recorded.binary_search(&index).ok().and_then(|recorded_index| solved[recorded_index].count);
                assert_eq!(count, Some(counts[index]), "edge {index} with seed {seed}");
            }
            let counter_count = edges.iter().filter(|edge| edge.has_counter).count();
            assert!(counter_count <= edges.len() + 1 - node_count as usize, "too many counters with seed {seed}");
        }
    }
}
