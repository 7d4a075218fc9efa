//! Merges the stack trees of several runs into one.
//!
//! The result has only the stacks that rows refer to, numbered in depth-first order. So it does not depend on which
//! executions were tracked, or on the order in which they ran.

use super::{Table, Value};
use crate::{FuncIdx, ValueType};
use std::collections::BTreeMap;

/// A node of the tree of call stacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stack {
    /// The index of its caller's stack, which precedes it. The empty stack has index 0, and is its own parent.
    pub parent: u32,
    /// The innermost function.
    pub function: FuncIdx,
}

pub struct StackTree {
    nodes: Vec<Stack>,
    /// Maps a parent's index and a callee to the child's index.
    children: BTreeMap<(u32, FuncIdx), u32>,
}

impl Default for StackTree {
    fn default() -> StackTree {
        StackTree { nodes: vec![Stack { parent: 0, function: FuncIdx::INSTANCE }], children: BTreeMap::new() }
    }
}

/// Whether `table` has a row for every stack, used or not.
fn is_dense(table: &Table) -> bool {
    table.per == Some(ValueType::Stack) && table.keys.is_empty()
}

fn has_stacks(table: &Table) -> bool {
    table.per.iter().chain(&table.keys).chain([&table.ty]).any(|ty| *ty == ValueType::Stack)
}

impl StackTree {
    /// Returns the index of the stack in which `parent` calls `function`.
    pub fn intern_child(&mut self, parent: u32, function: FuncIdx) -> u32 {
        *self.children.entry((parent, function)).or_insert_with(|| {
            self.nodes.push(Stack { parent, function });
            self.nodes.len() as u32 - 1
        })
    }

    /// Returns the used stacks, renumbers them in `tables`, and removes the rows of the others.
    /// `initial_values` has the initial value of each table.
    pub fn finish(self, tables: &mut [Table], initial_values: &[Value]) -> Vec<Stack> {
        let mut is_used = self.find_referenced_nodes(tables, initial_values);
        let is_root_referenced = is_used[0];
        for node in (1..self.nodes.len()).rev() {
            is_used[self.nodes[node].parent as usize] |= is_used[node];
        }
        let (stacks, new_indices) = self.renumber_nodes(&is_used);
        let renumber_value = |value: &mut Value| match value {
            Value::Stack(node) => new_indices[*node as usize].map(|index| *node = index).is_some(),
            _ => true,
        };
        for table in tables.iter_mut().filter(|table| has_stacks(table)) {
            if is_dense(table) && !is_root_referenced {
                table.rows.retain(|row| row.keys[..] != [Value::Stack(0)]);
            }
            table.rows.retain_mut(|row| row.iter_mut().all(renumber_value));
            table.rows.sort_by(|left, right| left.keys.cmp(&right.keys));
        }
        stacks
    }

    /// A row of a dense table counts only if its value has changed.
    fn find_referenced_nodes(&self, tables: &[Table], initial_values: &[Value]) -> Vec<bool> {
        let mut is_referenced = vec![false; self.nodes.len()];
        for (table, initial_value) in tables.iter().zip(initial_values).filter(|(table, _)| has_stacks(table)) {
            for row in table.rows.iter().filter(|row| !is_dense(table) || row.value != *initial_value) {
                for value in row.keys.iter().chain([&row.value]) {
                    if let Value::Stack(node) = value {
                        is_referenced[*node as usize] = true;
                    }
                }
            }
        }
        is_referenced
    }

    /// Returns the root and the used nodes in depth-first order, and the new index of each old node.
    fn renumber_nodes(&self, is_used: &[bool]) -> (Vec<Stack>, Vec<Option<u32>>) {
        let (mut stacks, mut new_indices, mut worklist) = (Vec::new(), vec![None; self.nodes.len()], vec![0]);
        while let Some(node) = worklist.pop() {
            let Stack { parent, function } = self.nodes[node as usize];
            new_indices[node as usize] = Some(stacks.len() as u32);
            stacks.push(Stack { parent: new_indices[parent as usize].unwrap_or(0), function });
            let children = self.children.range((node, FuncIdx(0))..=(node, FuncIdx::NONE)).rev();
            worklist.extend(children.map(|(_, &child)| child).filter(|&child| is_used[child as usize]));
        }
        (stacks, new_indices)
    }
}
