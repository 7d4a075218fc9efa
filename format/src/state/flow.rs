//! Solves the flow graphs of function records, and gives each increment its execution count.
//!
//! A record whose entry edge is derived from call sites is solved after the records of all its callers.

use super::replay::{Increment, ReplayedRecord};
use crate::solver::{SolverEdge, solve_counts};
use crate::{FuncIdx, ManifestError};
use rustc_hash::FxHashMap;

/// A point on a flow edge.
#[derive(Clone, Copy)]
pub struct EdgePoint {
    pub edge_index: usize,
    /// How many live frames had entered the edge and not reached the point.
    pub interrupted_count: i64,
}

/// The flow graph of one record, and what depends on its counts.
#[derive(Default)]
pub struct RecordFlow {
    pub edges: Vec<SolverEdge>,
    pub interrupted_nodes: Vec<(usize, i64)>,
    pub increments: Vec<(EdgePoint, Increment)>,
    /// The point after each counted call, and its callee.
    pub calls: Vec<(EdgePoint, FuncIdx)>,
    /// The entry edge, if it is derived from call sites. Its initial count is the number of live frames in the body,
    /// whose callers have not passed their calls.
    pub derived_entry: Option<usize>,
}

/// A record, and what is left to do for it.
pub struct PendingRecord {
    record: ReplayedRecord,
    /// `None` once it is solved.
    flow: Option<Box<RecordFlow>>,
    /// The callee and the count of each call. It is filled when the record is solved.
    call_counts: Vec<(FuncIdx, i64)>,
}

impl PendingRecord {
    /// Solves `flow` unless it depends on other records.
    pub fn new(record: ReplayedRecord, flow: RecordFlow) -> Result<PendingRecord, ManifestError> {
        let mut pending = PendingRecord { record, flow: None, call_counts: Vec::new() };
        match flow.derived_entry {
            Some(_) => pending.flow = Some(Box::new(flow)),
            None => pending.solve_flow(flow, 0)?,
        }
        Ok(pending)
    }

    fn solve_flow(&mut self, mut flow: RecordFlow, call_count: i64) -> Result<(), ManifestError> {
        if let Some(count) = flow.derived_entry.and_then(|index| flow.edges[index].count.as_mut()) {
            *count = count.wrapping_add(call_count);
        }
        solve_counts(&mut flow.edges, &flow.interrupted_nodes);
        let get_count = |point: EdgePoint| {
            let edge_count = flow.edges[point.edge_index].count.ok_or(ManifestError::UnsolvedEdge)?;
            // The count is negative only after a trap for which there is no stack trace.
            Ok::<_, ManifestError>(edge_count.saturating_sub(point.interrupted_count).max(0))
        };
        for (point, increment) in flow.increments {
            self.record.increments.push(Increment { execution_count: get_count(point)? as u64, ..increment });
        }
        for (point, callee) in flow.calls {
            self.call_counts.push((callee, get_count(point)?));
        }
        Ok(())
    }
}

/// The call sites of one function.
#[derive(Default)]
struct CallSites {
    unsolved_count: usize,
    call_count: i64,
    /// The record that waits for them.
    record_index: Option<usize>,
}

/// Solves the remaining records in topological order, and returns all the records in their original order.
pub fn solve_records(mut records: Vec<PendingRecord>) -> Result<Vec<ReplayedRecord>, ManifestError> {
    let mut sites: FxHashMap<FuncIdx, CallSites> = FxHashMap::default();
    for (index, pending) in records.iter().enumerate() {
        for &(callee, count) in &pending.call_counts {
            let callee_sites = sites.entry(callee).or_default();
            callee_sites.call_count = callee_sites.call_count.wrapping_add(count);
        }
        if let Some(flow) = &pending.flow {
            sites.entry(pending.record.function).or_default().record_index = Some(index);
            flow.calls.iter().for_each(|&(_, callee)| sites.entry(callee).or_default().unsolved_count += 1);
        }
    }
    let get_if_ready =
        |sites: &CallSites| Some((sites.record_index.filter(|_| sites.unsolved_count == 0)?, sites.call_count));
    let mut ready: Vec<_> = sites.values().filter_map(get_if_ready).collect();
    while let Some((index, call_count)) = ready.pop() {
        let pending = &mut records[index];
        let flow = pending.flow.take().expect("a record becomes ready once");
        pending.solve_flow(*flow, call_count)?;
        for &(callee, count) in &pending.call_counts {
            let callee_sites = sites.entry(callee).or_default();
            callee_sites.call_count = callee_sites.call_count.wrapping_add(count);
            callee_sites.unsolved_count -= 1;
            ready.extend(get_if_ready(callee_sites));
        }
    }
    // Only a corrupt manifest has a cycle.
    let finish =
        |pending: PendingRecord| pending.flow.is_none().then_some(pending.record).ok_or(ManifestError::UnsolvedEdge);
    records.into_iter().map(finish).collect()
}
