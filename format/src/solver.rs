//! Derives the counts of the flow edges that have no counter.
//!
//! At each node except node 0, which stands for the function's caller, inflow equals outflow. The edges without counters
//! form a forest, so they are solved from its leaves inwards. A frame that was live at a trap entered a node and never
//! left it. With those frames subtracted, every count is exact.

/// An edge of a function's flow graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SolverEdge {
    /// The index of its source node.
    pub from: usize,
    /// The index of its destination node.
    pub to: usize,
    /// How often it was entered, or `None` if that is unknown.
    pub count: Option<i64>,
}

#[derive(Clone, Copy, Default)]
struct Node {
    /// The known inflow minus the known outflow.
    excess: i64,
    unsolved_count: u32,
    /// The XOR of the indices of its unsolved edges. When one edge remains, this is its index.
    unsolved_xor: usize,
}

/// Sets the `count` of each of `edges` that flow conservation determines. An edge on a cycle of unknown counts stays `None`.
///
/// `interrupted_nodes` has, for the frames that were live at traps, the node that their code led to and their number.
pub fn solve_counts(edges: &mut [SolverEdge], interrupted_nodes: &[(usize, i64)]) {
    let endpoints = edges.iter().flat_map(|edge| [edge.from, edge.to]);
    let node_count = endpoints.chain(interrupted_nodes.iter().map(|&(node, _)| node)).max().unwrap_or(0) + 1;
    let mut nodes = vec![Node::default(); node_count];
    for &(node, frame_count) in interrupted_nodes {
        nodes[node].excess = nodes[node].excess.wrapping_sub(frame_count);
    }
    for (edge_index, edge) in edges.iter().enumerate() {
        if let Some(count) = edge.count {
            add_flow(&mut nodes, edge, count);
            continue;
        }
        for endpoint in [edge.from, edge.to] {
            nodes[endpoint].unsolved_count += 1;
            nodes[endpoint].unsolved_xor ^= edge_index;
        }
    }
    for mut leaf in 1..node_count {
        // Solving the edge of a leaf may make its other endpoint a leaf.
        while leaf != 0 && nodes[leaf].unsolved_count == 1 {
            let Node { excess, unsolved_xor: edge_index, .. } = nodes[leaf];
            let edge = &mut edges[edge_index];
            let count = if edge.from == leaf { excess } else { excess.wrapping_neg() };
            edge.count = Some(count);
            add_flow(&mut nodes, edge, count);
            for endpoint in [edge.from, edge.to] {
                nodes[endpoint].unsolved_count -= 1;
                nodes[endpoint].unsolved_xor ^= edge_index;
            }
            leaf = if edge.from == leaf { edge.to } else { edge.from };
        }
    }
}

fn add_flow(nodes: &mut [Node], edge: &SolverEdge, count: i64) {
    nodes[edge.to].excess = nodes[edge.to].excess.wrapping_add(count);
    nodes[edge.from].excess = nodes[edge.from].excess.wrapping_sub(count);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn solve_graph(edges: &[(usize, usize, Option<i64>)], interrupted_nodes: &[(usize, i64)]) -> Vec<Option<i64>> {
        let mut edges: Vec<_> = edges.iter().map(|&(from, to, count)| SolverEdge { from, to, count }).collect();
        solve_counts(&mut edges, interrupted_nodes);
        edges.iter().map(|edge| edge.count).collect()
    }

    const DIAMOND: [(usize, usize, Option<i64>); 4] = [(0, 1, Some(10)), (1, 2, Some(3)), (1, 2, None), (2, 0, None)];

    #[test]
    fn two_counters_determine_diamond() {
        assert_eq!(solve_graph(&DIAMOND, &[]), [10, 3, 7, 10].map(Some));
    }

    #[test]
    fn interrupted_frame_does_not_leave_its_node() {
        assert_eq!(solve_graph(&DIAMOND, &[(1, 1)]), [10, 3, 6, 9].map(Some));
    }

    #[test]
    fn cycle_without_counter_stays_unsolved() {
        assert_eq!(solve_graph(&[(0, 1, Some(1)), (1, 2, None), (2, 1, None)], &[]), [Some(1), None, None]);
    }
}
