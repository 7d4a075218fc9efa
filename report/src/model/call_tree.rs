//! A table as a tree of calls, with the self cost and the total cost of each node.
//!
//! Nodes are in depth-first order, so a parent precedes its children. No function occurs twice on one path, so
//! totals can be summed by function.

use super::Report;
use super::shape::{self, get_function, get_weight};
use format::FuncIdx;
use format::state::{Table, Value};
use std::collections::BTreeMap;

/// The index of the root, which is its own parent.
pub const ROOT: usize = 0;

#[derive(Clone, Copy)]
pub struct CallNode {
    pub function: FuncIdx,
    pub parent_index: usize,
    pub cost: Cost,
}

#[derive(Clone, Copy, Default)]
pub struct Cost {
    /// Excludes callees.
    pub self_cost: f64,
    /// Includes callees.
    pub total: f64,
}

impl Report {
    /// Builds the call tree of `table`. For a table by stack, node indices equal those of `State::stacks`.
    /// Otherwise each function is a child of the root.
    pub(crate) fn build_call_tree(&self, table: &Table) -> Vec<CallNode> {
        let create_node = |function, parent_index| CallNode { function, parent_index, cost: Cost::default() };
        let stacks = self.state.stacks.iter().take(if shape::is_by_stack(table) { usize::MAX } else { 1 });
        let mut nodes: Vec<_> = stacks.map(|stack| create_node(stack.function, stack.parent as usize)).collect();
        let mut leaves = BTreeMap::new();
        for row in table.rows.iter().filter(|row| get_weight(row) != 0.0) {
            let node = match (&row.keys[0], get_function(&row.keys[0])) {
                (Value::Stack(stack), _) => &mut nodes[*stack as usize],
                (_, Some(function)) => leaves.entry(function).or_insert(create_node(function, ROOT)),
                _ => continue,
            };
            node.cost.self_cost += get_weight(row);
        }
        nodes.extend(leaves.into_values());
        for index in (0..nodes.len()).rev() {
            nodes[index].cost.total += nodes[index].cost.self_cost;
            let CallNode { parent_index, cost, .. } = nodes[index];
            if index != ROOT {
                nodes[parent_index].cost.total += cost.total;
            }
        }
        nodes
    }

    /// Sums the costs in `table` by function, in order of function index.
    pub(crate) fn sum_by_function(&self, table: &Table) -> Vec<(FuncIdx, Cost)> {
        let mut costs = BTreeMap::<_, Cost>::new();
        for (index, CallNode { function, cost, .. }) in self.build_call_tree(table).into_iter().enumerate() {
            if cost.total != 0.0 && (index != ROOT || cost.self_cost != 0.0) {
                let sum = costs.entry(function).or_default();
                sum.self_cost += cost.self_cost;
                sum.total += cost.total;
            }
        }
        costs.into_iter().collect()
    }
}
