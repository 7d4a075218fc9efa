//! Keeps the trap of a load at that load, wherever a stack trace that points past it would correct counts wrongly.
//!
//! ```text
//! before   i32.load;  n += 1;  i32.add
//! after    i32.load;  block end;  n += 1;  i32.add
//! ```
//!
//! Cranelift fuses a load into the instruction that uses it, and attributes a trap to that one. It does so only within
//! one of its basic blocks and across no other access, and an empty block ends a basic block at no cost. The user may also
//! be hoisted out of a loop that follows.

use crate::aspect::Kind;
use crate::plan::{FunctionPlan, Site};
use crate::program::{InstrIdx, Opcode};
use index_vec::Idx;

pub fn fence_loads(plan: &mut FunctionPlan) {
    let Some(body) = plan.body.as_ref().filter(|_| plan.counters.is_some() || plan.coalescing.is_some()) else {
        return;
    };
    let is_block = |site: &Site| site.shadow.kind == Kind::Block;
    if plan.sites.iter().all(is_block) && !body.cfg.has_region(|opcode| opcode == Opcode::Loop) {
        return;
    }
    let (mut fenced_loads, mut unscanned_start) = (std::mem::take(&mut plan.fenced_loads), 0);
    for sites in plan.group_sites(&body.significant_instrs) {
        let opcode = body[sites.instr].opcode;
        let mut inline_sites = sites.list_inline().map(|(_, site)| site);
        if opcode == Opcode::Loop
            || inline_sites.any(|site| site.chain.has_increments && site.shadow.kind != Kind::Block)
        {
            let mut earlier = (std::mem::replace(&mut unscanned_start, sites.instr.0)..sites.instr.0).map(InstrIdx);
            let last_access =
                earlier.rfind(|&instr| body[instr].opcode.reads_memory() || body[instr].opcode.writes_memory());
            if let Some(load) = last_access.filter(|&load| is_fusable(body[load].opcode) && !body[load].is_dead) {
                fenced_loads.grow_and_insert(load.index());
            }
        }
        if opcode.is_call() || opcode.is_terminator() && opcode != Opcode::Block {
            unscanned_start = sites.instr.0 + 1;
        }
    }
    plan.fenced_loads = fenced_loads;
}

/// A load that extends its value is always an instruction of its own.
fn is_fusable(opcode: Opcode) -> bool {
    use Opcode::*;
    opcode.reads_memory()
        && !opcode.writes_memory()
        && !matches!(opcode, I32Load8S | I32Load8U | I32Load16S | I32Load16U)
        && !matches!(opcode, I64Load8S | I64Load8U | I64Load16S | I64Load16U | I64Load32S | I64Load32U)
}
