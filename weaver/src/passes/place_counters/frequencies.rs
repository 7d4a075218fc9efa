//! Estimates how often each block and edge runs for one call, from the probabilities of branches (Wu and Larus).
//!
//! One pass in code order finds each block's frequency relative to the header of its innermost loop. At the end of a
//! loop, the probability of reaching a back edge gives its number of iterations. A second pass multiplies those out.

use super::probabilities::estimate_probabilities;
use crate::analysis::BranchHints;
use crate::program::{BlockId, Body, Edge, EdgeId, EdgeKind, Opcode, RegionId};
use index_vec::{IndexVec, index_vec};

const MAX_ITERATIONS: f32 = 64.0;
const MAX_FREQUENCY: f32 = 1e12;
/// A loop that is nested deeper counts as one iteration, which keeps the time linear.
const MAX_LOOP_DEPTH: u32 = 16;

pub struct Frequencies {
    pub blocks: IndexVec<BlockId, f32>,
    probabilities: IndexVec<EdgeId, f32>,
}

impl Frequencies {
    pub fn estimate(body: &Body, hints: &BranchHints) -> Frequencies {
        let (cfg, probabilities) = (&body.cfg, estimate_probabilities(body, hints));
        let (mut blocks, mut headers) = propagate_within_loops(body, &probabilities);
        for (id, block) in cfg.blocks.iter_enumerated() {
            blocks[id] *= cfg.regions[block.region].innermost_loop.map_or(1.0, |region| headers[region]);
            if body[block.terminator].opcode == Opcode::Loop {
                let header = &mut headers[cfg.blocks[id.next()].region];
                *header = (*header * blocks[id]).min(MAX_FREQUENCY);
            }
        }
        Frequencies { blocks, probabilities }
    }

    pub fn get_edge_frequency(&self, body: &Body, id: EdgeId) -> f32 {
        self.blocks[get_origin(body, &body.cfg.edges[id])] * self.probabilities[id]
    }
}

/// The block to whose frequency the probability of `edge` applies.
fn get_origin(body: &Body, edge: &Edge) -> BlockId {
    if edge.kind == EdgeKind::Handler { body.cfg.regions[edge.label].opener } else { edge.source }
}

/// Returns the relative frequency of each block, and the iteration count of each loop.
fn propagate_within_loops(
    body: &Body,
    probabilities: &IndexVec<EdgeId, f32>,
) -> (IndexVec<BlockId, f32>, IndexVec<RegionId, f32>) {
    let cfg = &body.cfg;
    let (mut blocks, mut iterations) = (index_vec![0.0; cfg.blocks.len() + 1], index_vec![1.0; cfg.regions.len()]);
    // The back edges and exits of the open loops with their frequencies, and the index of each loop's first one.
    let (mut pending_edges, mut first_indices) = (Vec::<(&Edge, f32)>::new(), Vec::new());
    blocks[BlockId(0)] = 1.0;
    for (id, block) in cfg.blocks.iter_enumerated() {
        let (opcode, region) = (body[block.terminator].opcode, &cfg.regions[block.region]);
        if opcode == Opcode::Loop {
            first_indices.push(pending_edges.len());
            blocks[id.next()] = 1.0;
            continue;
        }
        let ends_loop = opcode == Opcode::End && region.opcode == Opcode::Loop;
        for edge_id in cfg.list_edges(id) {
            let edge = &cfg.edges[edge_id];
            let frequency = blocks[get_origin(body, edge)] * probabilities[edge_id];
            if ends_loop || cfg.is_to_loop_header(edge) || cfg.regions[edge.label].loop_depth < region.loop_depth {
                pending_edges.push((edge, frequency));
            } else {
                blocks[edge.target] += frequency;
            }
        }
        let Some(first_index) = first_indices.pop_if(|_| ends_loop).filter(|_| region.loop_depth <= MAX_LOOP_DEPTH)
        else {
            continue;
        };
        let mut exits = pending_edges.split_off(first_index);
        exits.retain(|(edge, _)| edge.target != region.target);
        let exit_probability = exits.iter().map(|(_, frequency)| frequency).sum::<f32>().max(1.0 / MAX_FREQUENCY);
        iterations[block.region] = (1.0 / exit_probability).min(MAX_ITERATIONS);
        for (edge, frequency) in exits {
            let frequency = frequency / exit_probability * blocks[region.opener];
            if cfg.is_to_loop_header(edge) || cfg.regions[edge.label].loop_depth + 1 < region.loop_depth {
                pending_edges.push((edge, frequency));
            } else {
                blocks[edge.target] += frequency;
            }
        }
    }
    (blocks, iterations)
}
