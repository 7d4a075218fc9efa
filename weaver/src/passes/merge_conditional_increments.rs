//! Sums the constant increments that one `cflow` test controls, along each straight line of code that cannot trap.
//!
//! ```text
//! before   if inside { n += 1 }; a;  if inside { n += 1 }; load;  if inside { n += 1 }; b
//! after    if inside { n += 2 }; a;  load;  if inside { n += 1 }; b
//! ```
//!
//! A **segment** is a sequence of shadows with no branch, label, call, other advice or possible trap between them. All of
//! its shadows run or none does, and no clause is entered or left in it. So the state is exact wherever it can be read,
//! with no stack trace.

use crate::aspect::{Per, When};
use crate::ir::{Binary, Expr, Op, StateId, Type, Unary};
use crate::matcher::ResolvedAspects;
use crate::options::Opt;
use crate::plan::{AdviceId, Chain, ConstantIncrement, FunctionPlan, Layer, RemovalReason, Resumption, Role, SiteIdx};
use crate::program::{Body, InstrIdx, Opcode};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::sync::Arc;

/// The amount that is added to each state.
type Amounts = SmallVec<[(StateId, i64); 1]>;

/// A change to the layer at `layer_index` of a chain.
#[derive(Clone, PartialEq, Eq, Hash)]
struct LayerEdit {
    layer_index: usize,
    /// What the layer adds instead. `None` removes it.
    amounts: Option<Amounts>,
}

/// The first layer of one advice and residue in a segment, into which the later ones are merged.
struct MergeTarget<'p> {
    advice: AdviceId,
    residue: &'p Expr,
    site: SiteIdx,
    layer_index: usize,
    amounts: Amounts,
    has_merged_layers: bool,
}

pub fn merge_conditional_increments(plan: &mut FunctionPlan, aspects: &ResolvedAspects) {
    let is_enabled = aspects.options.opt != Opt::None && !aspects.clauses.is_empty();
    let Some(body) = plan.body.as_ref().filter(|_| is_enabled) else { return };
    let mut merger = Merger::default();
    let mut previous_instr = InstrIdx(0);
    for (index, site) in plan.sites.iter_enumerated() {
        let instr = site.shadow.instr;
        let mut passed_instrs = (std::mem::replace(&mut previous_instr, instr).0..instr.0).map(InstrIdx);
        if !merger.targets.is_empty() && passed_instrs.any(|passed| ends_segment(body, passed)) {
            merger.finish_segment();
        }
        // The advice of a tail call may run after the function's own scopes have ended.
        let is_in_line = site.shadow.is_inline() && !body[instr].is_dead && !body[instr].opcode.is_tail_call();
        if !is_in_line || !merger.add_chain(aspects, index, &site.chain) {
            merger.finish_segment();
        }
    }
    merger.finish_segment();
    let edits = merger.edits;
    apply_edits(plan, aspects, edits);
}

/// A `block` transfers no control, and its label is at its end.
fn ends_segment(body: &Body, instr: InstrIdx) -> bool {
    let opcode = body[instr].opcode;
    opcode.may_trap() || opcode.is_call() || opcode.is_control() && opcode != Opcode::Block
}

#[derive(Default)]
struct Merger<'p> {
    /// Those of the current segment.
    targets: Vec<MergeTarget<'p>>,
    edits: Vec<(SiteIdx, LayerEdit)>,
}

impl<'p> Merger<'p> {
    /// Merges the leading layers of `chain`. Returns whether the segment continues, as it does if no other layer runs.
    fn add_chain(&mut self, aspects: &ResolvedAspects, site: SiteIdx, chain: &'p Chain) -> bool {
        let is_running = |(_, layer): &(usize, &Layer)| layer.is_woven() && layer.get_increments().is_none();
        for (layer_index, layer) in chain.layers.iter().enumerate().filter(is_running) {
            let Some((advice, amounts)) = extract_amounts(aspects, layer) else { return false };
            let residue = &layer.residue;
            match self.targets.iter_mut().find(|target| target.advice == advice && target.residue == residue) {
                Some(target) => {
                    amounts.into_iter().for_each(|(state, amount)| add_amount(&mut target.amounts, state, amount));
                    target.has_merged_layers = true;
                    self.edits.push((site, LayerEdit { layer_index, amounts: None }));
                }
                None => self.targets.push(MergeTarget {
                    advice,
                    residue,
                    site,
                    layer_index,
                    amounts,
                    has_merged_layers: false,
                }),
            }
        }
        true
    }

    fn finish_segment(&mut self) {
        for MergeTarget { site, layer_index, amounts, has_merged_layers, .. } in self.targets.drain(..) {
            self.edits.extend(has_merged_layers.then_some((site, LayerEdit { layer_index, amounts: Some(amounts) })));
        }
    }
}

/// `None` unless `layer` is `before` advice that only adds constants, under a residue that only tests clauses.
fn extract_amounts(aspects: &ResolvedAspects, layer: &Layer) -> Option<(AdviceId, Amounts)> {
    let advice = layer.as_advice().filter(|advice| advice.when == When::Before && !advice.nested.has_woven_layers())?;
    let is_other_test = |op: &Op| !matches!(op, Op::InCflow(_) | Op::All | Op::Any | Op::Unary(Unary::Not));
    if layer.residue.contains(&is_other_test) || layer.needs_callee() || layer.resumption != Resumption::Repeated {
        return None;
    }
    let statements = if advice.body.op == Op::Block { &advice.body.args } else { std::slice::from_ref(&advice.body) };
    let mut amounts = Amounts::new();
    for statement in statements {
        // The location of any other state is the same at every shadow of a segment, and needs no allocation.
        let state = aspects.get_state(statement.op.state()?);
        if !state.ty.is_integer() || state.is_map() || matches!(state.per, Per::Shadow) {
            return None;
        }
        let increment = ConstantIncrement::from_statement(statement)?;
        add_amount(&mut amounts, increment.state, increment.amount);
    }
    Some((advice.id, amounts))
}

fn add_amount(amounts: &mut Amounts, state: StateId, amount: i64) {
    match amounts.iter_mut().find(|(other, _)| *other == state) {
        Some((_, sum)) => *sum = sum.wrapping_add(amount),
        None => amounts.push((state, amount)),
    }
}

/// Sites that shared a chain and have the same edits share the new chain.
fn apply_edits(plan: &mut FunctionPlan, aspects: &ResolvedAspects, mut edits: Vec<(SiteIdx, LayerEdit)>) {
    edits.sort_unstable_by_key(|(site, edit)| (*site, edit.layer_index));
    let mut replacements = FxHashMap::default();
    for site_edits in edits.chunk_by(|(left, _), (right, _)| left == right) {
        let site = &mut plan.sites[site_edits[0].0];
        let layer_edits: SmallVec<[LayerEdit; 1]> = site_edits.iter().map(|(_, edit)| edit.clone()).collect();
        // The entry holds the old chain too, so that no other chain can take its address.
        let (_, replacement) =
            replacements.entry((Arc::as_ptr(&site.chain), layer_edits)).or_insert_with_key(|(_, layer_edits)| {
                (site.chain.clone(), Arc::new(edit_chain(aspects, &site.chain, layer_edits)))
            });
        site.chain = replacement.clone();
    }
}

fn edit_chain(aspects: &ResolvedAspects, chain: &Chain, edits: &[LayerEdit]) -> Chain {
    let create_update = |&(state, amount): &(StateId, i64)| {
        let ty = &aspects.get_state(state).ty;
        let amount = Expr::constant(ty.truncate(amount as u64), ty.clone());
        Expr::new(Op::Update(state, Binary::Add), Type::unit(), vec![amount])
    };
    let mut chain = chain.clone();
    for LayerEdit { layer_index, amounts } in edits {
        let layer = &mut chain.layers[*layer_index];
        match (amounts, &mut layer.role) {
            (Some(amounts), Role::Advice(advice)) => {
                advice.body = Expr::new(Op::Block, Type::unit(), amounts.iter().map(create_update).collect());
            }
            _ => layer.removal = Some(RemovalReason::Merged),
        }
    }
    chain.summarise();
    chain
}
