//! Chooses how each `around` advice is compiled: in place where it is small or hot, and shared elsewhere.
//!
//! ```text
//! in place   ..advice..  join point  ..advice..
//! copy       call $advice_for_this_shadow
//! switch     call $advice(id, operands, jp)       proceed: br_table on id
//! closure    call $advice(slot, operands, jp)     proceed: call_indirect slot
//! ```

use crate::analysis::Hotness;
use crate::aspect::{Kind, When};
use crate::ir::{Expr, Jp, Op};
use crate::matcher::ResolvedAspects;
use crate::options::Around;
use crate::plan::{AdviceInstance, AroundDecision, AroundReason, AroundStrategy, FunctionPlan, Layer};
use crate::plan::{LiftedValue, ProceedMode, Site};
use crate::program::{MAX_PARAMS, Opcode, Target};

/// Advice of up to this many nodes is no larger than a call to it and a case for it.
const MAX_SMALL_NODES: usize = 14;

pub fn select_around(plan: &mut FunctionPlan, aspects: &ResolvedAspects, hotness: &Hotness) {
    let mut decisions = Vec::new();
    for site in plan.list_sites().filter(|site| site.chain.has_around) {
        for (index, layer) in site.chain.layers.iter().enumerate() {
            if let Some(advice) = layer.as_advice().filter(|advice| layer.is_woven() && advice.when == When::Around) {
                let candidate = Candidate { aspects, hotness, plan, site, index, layer, advice };
                decisions.push((site.shadow, advice.id, candidate.decide()));
            }
        }
    }
    for (shadow, advice, decision) in decisions {
        plan.set_around_decision(shadow, advice, decision);
    }
}

/// The layer at `index` in the chain of `site`.
struct Candidate<'c> {
    aspects: &'c ResolvedAspects<'c>,
    hotness: &'c Hotness,
    plan: &'c FunctionPlan<'c>,
    site: &'c Site,
    index: usize,
    layer: &'c Layer,
    advice: &'c AdviceInstance,
}

impl Candidate<'_> {
    fn decide(&self) -> AroundDecision {
        let (setting, body) = (self.aspects.options.around, &self.advice.body);
        let only_proceeds = matches!(&body.op, Op::Proceed(replaced) if replaced.is_empty())
            && self.layer.residue.is_true()
            && !self.advice.nested.has_woven_layers();
        if only_proceeds && setting >= Around::Inline {
            return AroundDecision { strategy: AroundStrategy::Elided, reason: AroundReason::OnlyProceeds };
        }
        let is_small = body.size() <= MAX_SMALL_NODES;
        let preference = match setting {
            Around::Inline | Around::Auto if is_small => Some(AroundReason::SmallAdvice),
            Around::Inline if self.is_execution() => Some(AroundReason::Execution),
            Around::Auto => self.find_heat(),
            _ => None,
        };
        if let Some(reason) = preference.or_else(|| self.find_obstacle()) {
            let mode = self.select_proceed_mode(self.layer.has_condition());
            return AroundDecision { strategy: AroundStrategy::InPlace(mode), reason };
        }
        let (strategy, reason) = match setting {
            Around::Closure => (AroundStrategy::Closure, AroundReason::Requested),
            Around::Switch => (AroundStrategy::Switch, AroundReason::Requested),
            Around::Inline => (AroundStrategy::Copy(self.select_proceed_mode(false)), AroundReason::Requested),
            Around::Auto => (AroundStrategy::Switch, AroundReason::ColdShadow),
        };
        AroundDecision { strategy, reason }
    }

    fn is_execution(&self) -> bool {
        self.site.shadow.kind == Kind::Execution
    }

    fn get_opcode(&self) -> Option<Opcode> {
        let shadow = self.site.shadow;
        self.plan.body.as_ref().filter(|_| shadow.kind == Kind::Instr).map(|body| body[shadow.instr].opcode)
    }

    fn list_inner_layers(&self) -> impl Iterator<Item = &Layer> {
        self.site.chain.layers[self.index + 1..].iter().filter(|layer| layer.is_woven())
    }

    fn find_heat(&self) -> Option<AroundReason> {
        let (shadow, function) = (self.site.shadow, self.plan.function);
        let cfg = self.plan.body.as_ref().filter(|_| shadow.kind == Kind::Instr).map(|body| &body.cfg);
        if cfg.is_some_and(|cfg| cfg.get_region(cfg.find_block(shadow.instr)).loop_depth > 0) {
            return Some(AroundReason::InLoop);
        }
        (function.is_real() && self.hotness.is_hot(self.aspects.program, function)).then_some(AroundReason::HotFunction)
    }

    /// Whether the join point and the inner layers can run in another function.
    fn is_movable(&self) -> bool {
        !matches!(self.get_opcode(), Some(Opcode::LocalGet | Opcode::LocalSet | Opcode::LocalTee))
            && (self.is_execution() || !self.list_inner_layers().any(Layer::reads_locals))
    }

    fn preserves_tail_calls(&self) -> bool {
        let has_tail_call = match self.is_execution() {
            true => self.aspects.program.summary(self.plan.function).has_tail_calls,
            false => self.get_opcode().is_some_and(Opcode::is_tail_call),
        };
        has_tail_call && !self.plan.keeps_frame() && !self.site.chain.keeps_frame
    }

    /// Why the advice cannot be in a function of its own, if it cannot.
    fn find_obstacle(&self) -> Option<AroundReason> {
        let (program, shadow, body) = (self.aspects.program, self.site.shadow, self.plan.body.as_ref());
        let template = self.advice.template.as_ref().expect("`around` advice has a template");
        let lifted = self.aspects.list_lifted_values(template);
        let target = shadow.get_target(body);
        let is_indirect = target.is_some_and(Target::is_indirect);
        let resolves_callee = is_indirect
            && self.site.chain.layers[..=self.index].iter().any(|layer| layer.is_woven() && layer.needs_callee());
        let operand_count = match (target, body) {
            (Some(target), _) => program.call_signature(target).params.len(),
            (_, Some(body)) if shadow.kind == Kind::Instr => body.get_signature(shadow.instr).params.len(),
            _ => program.signature_of(self.plan.function).params.len(),
        };
        let has_slots = lifted.iter().any(|value| matches!(value, LiftedValue::Slot(_)));
        let needs_shadow = |op: &Op| matches!(op, Op::Later(_) | Op::Lookup(_) | Op::Jp(Jp::Local(_)));
        let lacks_callee = is_indirect && !resolves_callee && lifted.contains(&LiftedValue::Field(Jp::Callee));
        let obstacles = [
            (!self.is_movable(), AroundReason::UsesLocals),
            (self.preserves_tail_calls(), AroundReason::TailCall),
            (template.contains(&needs_shadow), AroundReason::NeedsSpecialisation),
            (template.contains(&|op| matches!(op, Op::SaveVariables(_))), AroundReason::Resumable),
            (has_slots && self.aspects.options.single_memory, AroundReason::SlotsInGlobals),
            (lacks_callee, AroundReason::UnresolvedCallee),
            (
                operand_count + usize::from(resolves_callee) + lifted.len() >= MAX_PARAMS,
                AroundReason::TooManyParameters,
            ),
        ];
        obstacles.into_iter().find_map(|(applies, reason)| applies.then_some(reason))
    }

    /// With `has_residue`, the join point also runs where the advice does not apply.
    fn select_proceed_mode(&self, has_residue: bool) -> ProceedMode {
        let body = &self.advice.body;
        if body.proceeds_last() {
            return ProceedMode::Jump;
        }
        let is_proceed = |op: &Op| matches!(op, Op::Proceed(_));
        let (mut proceed_count, mut is_queued, mut is_repeated) = (usize::from(has_residue), false, false);
        body.walk(&mut |expr: &Expr| {
            proceed_count += usize::from(is_proceed(&expr.op));
            is_queued |= matches!(expr.op, Op::Later(_));
            is_repeated |= expr.op == Op::While && expr.contains(&is_proceed);
        });
        let needs_function = match self.is_execution() {
            // A body needs fresh locals each time, and is too large to write twice.
            true => proceed_count > 1 || is_repeated,
            // Nested advice that is written twice would double the code at each level.
            false => proceed_count > 1 && self.list_inner_layers().any(|layer| layer.is(When::Around)),
        };
        if (is_queued || needs_function) && self.is_movable() { ProceedMode::Outlined } else { ProceedMode::Inline }
    }
}
