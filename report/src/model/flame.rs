//! The layout of a flame graph, which the HTML page and the SVG format share.

use super::Report;
use super::call_tree::CallNode;
use format::state::Table;
use std::borrow::Cow;

pub struct FlameFrame {
    pub node: CallNode,
    pub depth: usize,
    /// The distance from the left edge of the root, in the unit of the table.
    pub start: f64,
    /// The total cost, excluding self costs that cannot be drawn: negative, infinite or NaN.
    pub width: f64,
}

impl Report {
    /// Returns the frames of `table` that have a positive width, depth first. The widest callee is leftmost.
    pub(crate) fn lay_out_flame_graph(&self, table: &Table) -> Vec<FlameFrame> {
        let create_frame = |node: CallNode| {
            let width = if node.cost.self_cost.is_finite() { node.cost.self_cost.max(0.0) } else { 0.0 };
            FlameFrame { node, depth: 0, start: 0.0, width }
        };
        let mut frames: Vec<_> = self.build_call_tree(table).into_iter().map(create_frame).collect();
        for index in (1..frames.len()).rev() {
            let parent_index = frames[index].node.parent_index;
            frames[parent_index].width += frames[index].width;
        }
        let mut children: Vec<_> = (1..frames.len()).map(|index| (frames[index].node.parent_index, index)).collect();
        children.sort_by(|&(left_parent, left), &(right_parent, right)| {
            left_parent.cmp(&right_parent).then_with(|| frames[right].width.total_cmp(&frames[left].width))
        });
        for siblings in children.chunk_by(|(left_parent, _), (right_parent, _)| left_parent == right_parent) {
            let (parent_index, _) = siblings[0];
            let FlameFrame { depth, mut start, .. } = frames[parent_index];
            for &(_, index) in siblings {
                (frames[index].depth, frames[index].start) = (depth + 1, start);
                start += frames[index].width;
            }
        }
        frames.retain(|frame| frame.width > 0.0);
        frames
    }

    /// Returns the label of `frame`. The root represents the whole table.
    pub(crate) fn get_frame_name(&self, frame: &FlameFrame) -> Cow<'_, str> {
        if frame.depth == 0 { "all".into() } else { self.name(frame.node.function) }
    }
}

/// Hashes `name` to a hue between red and yellow, in degrees, so that a function has one colour in all reports.
pub fn compute_hue(name: &str) -> u32 {
    8 + name.bytes().fold(0u32, |hash, byte| hash.wrapping_mul(31).wrapping_add(byte.into())) % 43
}
