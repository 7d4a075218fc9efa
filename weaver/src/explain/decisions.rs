//! Lists what the passes decided for one function, each decision with its reason.
//!
//! ```text
//! plan of `f`
//!   state      blocks.runs: constant increments are derived from edge counters, since advice only adds to it
//!   increment  blocks:7: replaced by constant increments at 4 shadows
//!   counters   2 for 4 flow edges, off the maximum spanning tree
//!   counter    after if at 0x2b, estimated frequency 0.5
//! ```

use crate::analysis::{CountingMode, InPlaceReason, StateUsage};
use crate::aspect::When;
use crate::ir::Op;
use crate::matcher::{ResolvedAspects, describe_shadow};
use crate::plan::{
    AdviceId, AroundDecision, AroundReason, AroundStrategy, CounterPlacement, FlushReason, FunctionPlan,
};
use crate::plan::{InsertionPoint, Layer, ProceedMode, Role, Scope, Site, TreeChoice};
use crate::program::{Body, InstrIdx, Opcode};
use format::text::{escape_controls, escape_name, pluralize};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{Display, Write};

struct DecisionWriter<'w> {
    aspects: &'w ResolvedAspects<'w>,
    usage: &'w StateUsage,
    plan: &'w FunctionPlan<'w>,
    text: String,
}

/// Empty if the passes decided nothing for the function.
pub fn describe_decisions(aspects: &ResolvedAspects, usage: &StateUsage, plan: &FunctionPlan) -> String {
    let mut writer = DecisionWriter { aspects, usage, plan, text: String::new() };
    writer.write_increments();
    writer.write_merged_increments();
    plan.list_sites().for_each(|site| writer.write_site(site));
    if let Some(body) = &plan.body {
        plan.counters.iter().for_each(|counters| writer.write_counters(body, counters));
        writer.write_flushes(body);
    }
    writer.write_cached_locals();
    match writer.text.is_empty() {
        true => writer.text,
        false => {
            format!("plan of `{}`\n{}\n", escape_name(&aspects.program.names().function(plan.function)), writer.text)
        }
    }
}

impl DecisionWriter<'_> {
    fn write_line(&mut self, label: &str, line: impl Display) {
        _ = writeln!(self.text, "  {label:<10} {}", escape_controls(&line.to_string()));
    }

    fn describe_advice(&self, id: AdviceId) -> String {
        self.aspects.advice.get(id).map_or("exit()".to_owned(), |rule| rule.selector.describe_location())
    }

    fn describe_scope(&self, scope: Scope) -> String {
        match scope {
            Scope::Cflow(clause) => format!("`{}`", self.aspects.describe_clause(clause)),
            Scope::Stack => "`jp.stack`".to_owned(),
            Scope::Depth => "`jp.depth`".to_owned(),
            Scope::Target => "the resolved target".to_owned(),
        }
    }

    fn write_increments(&mut self) {
        let (mut updated_states, mut shadow_counts) = (BTreeSet::new(), BTreeMap::<_, u64>::new());
        for layer in self.plan.list_sites().flat_map(|site| site.chain.list_woven()) {
            layer
                .walk(&mut |expr| updated_states.extend(expr.op.state().filter(|_| matches!(expr.op, Op::Update(..)))));
            if let Some(advice) = layer.as_advice().filter(|advice| advice.increments.is_some()) {
                *shadow_counts.entry(advice.id).or_default() += 1;
            }
        }
        for state in updated_states {
            let mode = describe_counting_mode(self.usage.modes[state]);
            self.write_line("state", format!("{}: {mode}", self.aspects.get_state_name(state)));
        }
        for (advice, count) in shadow_counts {
            let (advice, shadows) = (self.describe_advice(advice), pluralize(count, "shadow"));
            self.write_line("increment", format!("{advice}: replaced by constant increments at {shadows}"));
        }
        let is_derived = self.plan.counters.as_ref().is_some_and(|counters| counters.derives_execution);
        if !is_derived && self.plan.execution.as_ref().is_some_and(|site| site.chain.has_increments) {
            self.write_line("counter", "in the prologue, for the increments at the execution");
        }
    }

    fn write_merged_increments(&mut self) {
        let mut shadow_counts = BTreeMap::<_, u64>::new();
        let layers = self.plan.sites.iter().flat_map(|site| &site.chain.layers);
        for advice in layers.filter(|layer| layer.is_merged()).filter_map(Layer::as_advice) {
            *shadow_counts.entry(advice.id).or_default() += 1;
        }
        for (advice, count) in shadow_counts {
            let (advice, shadows) = (self.describe_advice(advice), pluralize(count, "shadow"));
            let reason = "no branch, call, trap or other advice lies between";
            self.write_line("merged", format!("{advice}: an earlier `cflow` test serves {shadows}, since {reason}"));
        }
    }

    fn write_site(&mut self, site: &Site) {
        let (program, body) = (self.aspects.program, self.plan.body.as_ref());
        let describe_site = || describe_shadow(program, body, site.shadow);
        for layer in site.chain.list_woven() {
            match &layer.role {
                Role::Push(scope) => self
                    .write_line("scope", format!("{} is pushed at {}", self.describe_scope(*scope), describe_site())),
                Role::Preserve(scopes) => {
                    let scopes = scopes.iter().map(|&scope| self.describe_scope(scope)).collect::<Vec<_>>().join(", ");
                    self.write_line(
                        "scope",
                        format!("{scopes} is restored after {}, whose callee may clobber it", describe_site()),
                    );
                }
                Role::Advice(advice) => {
                    let describe_layer =
                        |writer: &Self| format!("{} at {}", writer.describe_advice(advice.id), describe_site());
                    if layer.is_deferred {
                        self.write_line(
                            "deferred",
                            format!("{}: runs in the callee, since the table can change", describe_layer(self)),
                        );
                    }
                    if let Some(decision) =
                        self.plan.get_around_decision(site.shadow, advice.id).filter(|_| layer.is(When::Around))
                    {
                        self.write_line("around", format!("{}: {}", describe_layer(self), describe_around(decision)));
                    }
                }
                Role::Enter(..) => {}
            }
        }
    }

    fn write_counters(&mut self, body: &Body, counters: &CounterPlacement) {
        let CounterPlacement { edges, tree, derives_entry, .. } = counters;
        let counter_count = edges.iter().filter(|edge| edge.has_counter).count();
        let tree = match tree {
            TreeChoice::Maximum => "off the maximum spanning tree",
            TreeChoice::NeededOnly => "only on edges that have increments",
        };
        self.write_line("counters", format!("{counter_count} for {}, {tree}", pluralize(edges.len(), "flow edge")));
        if *derives_entry {
            self.write_line("entry", "derived from the call sites, since all are direct and counted");
        }
        for edge in edges.iter().filter(|edge| edge.has_counter || edge.is_needed) {
            let frequency = (f64::from(edge.frequency) * 1000.0).round() / 1000.0;
            let line = format!("{}, estimated frequency {frequency}", self.describe_point(body, edge.start));
            self.write_line(if edge.has_counter { "counter" } else { "derived" }, line);
        }
    }

    fn write_flushes(&mut self, body: &Body) {
        for flush in self.plan.coalescing.iter().flat_map(|coalescing| &coalescing.flushes) {
            let state = self.aspects.get_state_name(self.usage.coalesced[flush.state_index]);
            let (point, reason) = (self.describe_point(body, flush.point), describe_flush_reason(flush.reason));
            self.write_line("flush", format!("{state} {:+} {point}, since {reason}", flush.amount));
        }
    }

    fn write_cached_locals(&mut self) {
        for &state in &self.plan.cached_states {
            self.write_line(
                "local",
                format!("{} has a write-through copy, so no flush loads it", self.aspects.get_state_name(state)),
            );
        }
        if let count @ 1.. = self.plan.fenced_loads.count_ones(..) {
            let loads = pluralize(count, "load");
            self.write_line(
                "fence",
                format!("after {loads}, since a trap must not be attributed to a later instruction"),
            );
        }
        for &clause in &self.plan.cached_clauses {
            self.write_line(
                "local",
                format!("{} is loaded once for all its queries", self.describe_scope(Scope::Cflow(clause))),
            );
        }
    }

    fn describe_point(&self, body: &Body, point: InsertionPoint) -> String {
        let describe_instr = |instr: InstrIdx| format!("{} at {:#x}", body[instr].opcode.name(), body[instr].offset);
        let describe_site = |index| {
            let Site { shadow, .. } = &self.plan.sites[index];
            match shadow.is_inline() {
                true => describe_instr(shadow.instr),
                false => format!("successor {} of {}", shadow.successor, describe_instr(shadow.instr)),
            }
        };
        match point {
            InsertionPoint::Entry => "at the entry".to_owned(),
            InsertionPoint::BeforeAdvice(site) => format!("before the advice on {}", describe_site(site)),
            InsertionPoint::AfterAdvice(site) => format!("after the advice on {}", describe_site(site)),
            InsertionPoint::BeforeInstr(instr) => format!("before {}", describe_instr(instr)),
            InsertionPoint::AfterInstr(instr) => format!("after {}", describe_instr(instr)),
            InsertionPoint::OnEdge(edge) => {
                let edge = &body.cfg.edges[edge];
                let terminator = body.cfg.blocks[edge.source].terminator;
                let noun = if body[terminator].opcode == Opcode::TryTable { "catch clause" } else { "successor" };
                format!("on {noun} {} of {}", edge.successor, describe_instr(terminator))
            }
        }
    }
}

fn describe_counting_mode(mode: CountingMode) -> String {
    let reason = match mode {
        CountingMode::EdgeDerived => {
            return "constant increments are derived from edge counters, since advice only adds to it".to_owned();
        }
        CountingMode::Coalesced => return "constant increments are coalesced, since it is a single value".to_owned(),
        CountingMode::InPlace(InPlaceReason::NotAnInteger) => "it is not an integer",
        CountingMode::InPlace(InPlaceReason::PerCflow) => "it is per `cflow`",
        CountingMode::InPlace(InPlaceReason::OptimisationDisabled | InPlaceReason::ConstantKeysInSlots) => {
            "optimisation is disabled"
        }
        CountingMode::InPlace(InPlaceReason::KeyedAndObserved) => {
            "it has keys, and advice reads it or keys it by the stack"
        }
        CountingMode::InPlace(InPlaceReason::NoIncrementsInBodies) => "no advice inside a body updates it",
        CountingMode::InPlace(InPlaceReason::TooManyCoalesced) => "the limit on coalesced states is reached",
    };
    format!("updated at each shadow, since {reason}")
}

fn describe_flush_reason(reason: FlushReason) -> &'static str {
    match reason {
        FlushReason::Advice => "the advice may read it, trap or make a call",
        FlushReason::Call => "the callee may read it or may not return",
        FlushReason::Exit => "control leaves the function",
        FlushReason::LoopHeader => "control reaches a loop header",
        FlushReason::BranchTable => "all successors of a `br_table` share one delta",
        FlushReason::Merge => "all predecessors of a label share one delta",
        FlushReason::Trap => "it may trap, and advice reads the state",
        FlushReason::Prepayment => "it may trap; this prepays the longest path to the next flush",
    }
}

fn describe_around(AroundDecision { strategy, reason }: AroundDecision) -> String {
    let describe_proceed = |mode| match mode {
        ProceedMode::Jump => "`proceed` is a jump",
        ProceedMode::Inline => "`proceed` is inlined",
        ProceedMode::Outlined => "`proceed` is a call",
    };
    let strategy = match strategy {
        AroundStrategy::Elided => "elided".to_owned(),
        AroundStrategy::InPlace(mode) => format!("in place ({})", describe_proceed(mode)),
        AroundStrategy::Copy(mode) => format!("a specialised copy ({})", describe_proceed(mode)),
        AroundStrategy::Switch => "shared, with a switch".to_owned(),
        AroundStrategy::Closure => "shared, with a closure".to_owned(),
    };
    let reason = match reason {
        AroundReason::OnlyProceeds => "the advice only proceeds",
        AroundReason::Requested => "the options request that",
        AroundReason::SmallAdvice => "the advice is no larger than a call",
        AroundReason::Execution => "a function has only one execution shadow",
        AroundReason::InLoop => "the shadow is in a loop",
        AroundReason::HotFunction => "the function is called in a loop, recursively or indirectly",
        AroundReason::ColdShadow => "the advice is large and the shadow is not hot",
        AroundReason::TailCall => "a call would keep a frame under a tail call",
        AroundReason::UsesLocals => "the join point or inner advice uses the function's locals",
        AroundReason::Resumable => "Asyncify may suspend the advice at its `proceed`",
        AroundReason::NeedsSpecialisation => "the advice uses `later`, a table parameter or `jp.local`",
        AroundReason::SlotsInGlobals => "its state is in globals, which have no address",
        AroundReason::UnresolvedCallee => "this shadow does not resolve `jp.callee`",
        AroundReason::GoFrame => "Go may unwind and resume the join point",
        AroundReason::TooManyParameters => "a shared function would have too many parameters",
    };
    format!("{strategy}, since {reason}")
}
