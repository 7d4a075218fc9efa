//! Builds the chain of one shadow: a layer for each clause update and each advice that matches it.

use super::residue::{Matched, PointcutMatch, TypecheckCache};
use super::resolved_aspects::ResolvedAspects;
use super::selector::Selector;
use super::specialise::find_first_error;
use super::view::ShadowView;
use crate::aspect::tracematch::Symbol;
use crate::aspect::typecheck::{self, Shape};
use crate::aspect::{Kind, Kinds, When};
use crate::diagnostics::Error;
use crate::ir::{ClauseId, Expr, Jp, Op, Type};
use crate::plan::{AdviceId, AdviceInstance, Chain, Layer, OpenModuleId, RemovalReason, Role};
use crate::toolchain::asyncify::ShadowClass;
use std::sync::Arc;

pub struct ChainBuilder<'m, 'a> {
    aspects: &'m ResolvedAspects<'a>,
    cache: TypecheckCache,
}

enum Selection {
    Unmatched,
    Hidden(OpenModuleId),
    Matched(Matched),
}

impl<'m, 'a> ChainBuilder<'m, 'a> {
    pub fn new(aspects: &'m ResolvedAspects<'a>) -> ChainBuilder<'m, 'a> {
        ChainBuilder { aspects, cache: TypecheckCache::default() }
    }

    /// `cflow` holds for all the advice at its own shadow, and `cflowbelow` for none of it.
    pub fn build_chain(&mut self, view: ShadowView) -> Result<Chain, Error> {
        let (aspects, mut chain) = (self.aspects, Chain::default());
        for clause in aspects.clauses.indices().filter(|&clause| !aspects.clauses[clause].is_below) {
            chain.layers.extend(self.build_update(clause, view)?);
        }
        for &advice in &aspects.nesting_order {
            self.add_advice(advice, view, &mut chain)?;
        }
        for clause in aspects.clauses.indices().rev().filter(|&clause| aspects.clauses[clause].is_below) {
            chain.layers.extend(self.build_update(clause, view)?);
        }
        let exit_imports = aspects.exit_imports.filter(|_| !view.is_internal_call());
        if let Some((set, target)) = exit_imports.and_then(|set| Some((set, view.get_target()?))) {
            let role = create_unadvised_role(AdviceId::EXIT, When::Before, Expr::leaf(Op::Exit, Type::unit()));
            let residue = aspects.create_call_residue(set, target);
            chain.layers.extend((!residue.is_false()).then(|| Layer::new(role, residue)));
        }
        Ok(chain)
    }

    fn begin_match<'x>(&'x mut self, selector: &'x Selector<'a>, view: ShadowView<'x>) -> PointcutMatch<'x, 'a> {
        PointcutMatch { aspects: self.aspects, selector, view, cache: &mut self.cache }
    }

    /// Matches `selector`, and narrows its residue to what the open modules of other aspects advertise.
    fn select_visible(&mut self, selector: &Selector<'a>, view: ShadowView) -> Result<Selection, Error> {
        if view.class == ShadowClass::Bookkeeping && !self.aspects.sees_bookkeeping(selector.context.aspect) {
            return Ok(Selection::Unmatched);
        }
        let Some(Matched { residue, bindings }) = self.begin_match(selector, view).run()? else {
            return Ok(Selection::Unmatched);
        };
        let mut residues = vec![residue];
        for (id, module) in self.aspects.modules.iter_enumerated() {
            if std::ptr::eq(module.owner, selector.context.aspect)
                || !view.get_function().is_real()
                || !self.aspects.sets[module.members].contains(view.get_function())
            {
                continue;
            }
            match module.advertised.as_ref().map(|advertised| self.begin_match(advertised, view).run()).transpose()? {
                Some(Some(advertised)) => residues.insert(0, advertised.residue),
                _ => return Ok(Selection::Hidden(id)),
            }
        }
        Ok(Selection::Matched(Matched { residue: Expr::all(residues), bindings }))
    }

    fn build_update(&mut self, id: ClauseId, view: ShadowView) -> Result<Option<Layer>, Error> {
        let clause = &self.aspects.clauses[id];
        // A join point with no extent has nothing below it.
        let has_no_effect = clause.is_below && Kinds::POINTS.has(view.get_kind());
        Ok(match self.select_visible(&clause.selector, view)? {
            Selection::Matched(Matched { residue, bindings }) if !has_no_effect => {
                let values =
                    bindings.into_iter().zip(&clause.bound_types).filter_map(|(value, ty)| ty.as_ref().and(value));
                Some(Layer::new(Role::Enter(id, values.collect()), residue))
            }
            _ => None,
        })
    }

    fn select_advice(&mut self, id: AdviceId, view: ShadowView) -> Result<Selection, Error> {
        let selector = &self.aspects.advice[id].selector;
        let is_applicable = match view.get_kind() {
            Kind::Instr => !selector.when.encloses() || view.get_opcode().is_some_and(|opcode| !opcode.is_control()),
            Kind::Execution | Kind::Call => true,
            Kind::Start | Kind::Exit | Kind::AdviceExecution => selector.when != When::Around,
            _ => !selector.when.encloses(),
        };
        if is_applicable { self.select_visible(selector, view) } else { Ok(Selection::Unmatched) }
    }

    fn add_advice(&mut self, id: AdviceId, view: ShadowView, chain: &mut Chain) -> Result<(), Error> {
        let rule = &self.aspects.advice[id];
        let matched = match (self.select_advice(id, view)?, &rule.advice.symbol) {
            (Selection::Unmatched, _) => return Ok(()),
            (Selection::Hidden(module), _) => {
                chain.hidden.push((id, module));
                return Ok(());
            }
            (Selection::Matched(matched), None) => Some(matched),
            (Selection::Matched(_), Some(symbol)) => self.join_symbols(id, symbol, view)?,
        };
        let mut layer = match matched {
            Some(matched) => self.instantiate_advice(id, matched, view, &mut chain.keeps_frame)?,
            None => Layer::new(create_unadvised_role(id, rule.advice.when, Expr::nothing()), Expr::boolean(true)),
        };
        layer.is_inside_invoke = needs_outcome_of_invoke(&rule.selector, &layer, view);
        // A removed tracematch stays in the chain, since it decides what is deferred and which frames are kept.
        if rule.disabled.is_some() {
            layer.remove(RemovalReason::Unmatchable);
        }
        chain.layers.push(layer);
        Ok(())
    }

    /// Sets `keeps_frame` if the advice needs the outcome of its join point.
    fn instantiate_advice(
        &mut self,
        id: AdviceId,
        Matched { residue, bindings }: Matched,
        view: ShadowView,
        keeps_frame: &mut bool,
    ) -> Result<Layer, Error> {
        let rule = &self.aspects.advice[id];
        let (selector, when) = (&rule.selector, rule.advice.when);
        let mut matching = self.begin_match(selector, view);
        let check = |shape: &Shape| typecheck::check_advice(&selector.context, rule.advice, shape);
        let code =
            matching.typecheck(rule.advice.code().0, std::slice::from_ref(rule.get_original_body()), &bindings, &check);
        let code = code.map_err(|error| matching.locate_error(error))?;
        let specialiser = matching.create_specialiser(&bindings);
        let body = specialiser.specialise(&code);
        let template = (when == When::Around).then(|| Arc::new(specialiser.create_template(&code)));
        if let Some(error) = find_first_error([&body]) {
            return Err(matching.locate_error(error));
        }
        // Advice on advice is not itself advised, which bounds the recursion.
        let is_advised = self.aspects.kinds.has(Kind::AdviceExecution) && view.get_kind() != Kind::AdviceExecution;
        let nested = if is_advised { self.build_chain(view.to_advice_execution(id))? } else { Chain::default() };
        let reads_results = |code: &Expr| code.contains(&|op| matches!(op, Op::Result(_) | Op::Jp(Jp::Results)));
        *keeps_frame |= match when {
            When::Around => !body.proceeds_last() || nested.layers.iter().any(Layer::is_after),
            When::AfterThrowing => true,
            When::After | When::AfterReturning => {
                view.get_kind() != Kind::Execution || bindings.iter().flatten().chain([&body]).any(reads_results)
            }
            _ => false,
        };
        Ok(Layer::new(Role::Advice(AdviceInstance { id, when, body, template, nested, increments: None }), residue))
    }

    /// The symbols of a tracematch that match one shadow are one event at run time. Returns the residue and the bindings
    /// for that event's code, or `None` if an earlier symbol runs it at this shadow.
    fn join_symbols(&mut self, id: AdviceId, symbol: &Symbol, view: ShadowView) -> Result<Option<Matched>, Error> {
        let first_id = id.0 - symbol.index_in_event as u32;
        let (mut bindings, mut residue_indices) = (Vec::new(), Vec::new());
        for sibling in (first_id..first_id + symbol.event.symbol_count as u32).map(AdviceId) {
            let rule = &self.aspects.advice[sibling];
            let matched = match self.select_advice(sibling, view)? {
                Selection::Matched(_) if sibling < id => return Ok(None),
                Selection::Matched(matched) => Some(matched),
                _ => None,
            };
            residue_indices.extend(matched.is_some().then_some(bindings.len()));
            bindings.push(matched.as_ref().map_or(Expr::boolean(false), |matched| matched.residue.clone()));
            for (ty, syntax) in rule.advice.symbol.iter().flat_map(|symbol| &symbol.values) {
                let Some((syntax, matched)) = syntax.as_ref().zip(matched.as_ref()) else {
                    bindings.push(Expr::default_of(ty));
                    continue;
                };
                let Selector { context, pointcut, when, conditions, .. } = &rule.selector;
                let mut matching = self.begin_match(&rule.selector, view);
                let check = |shape: &Shape| typecheck::check_value(context, pointcut, *when, syntax, ty, shape);
                let code = matching.typecheck(syntax, conditions, &matched.bindings, &check);
                let code = code.map_err(|error| matching.locate_error(error))?;
                bindings.push(matching.create_specialiser(&matched.bindings).specialise(&code));
            }
        }
        // The residue of a lone symbol becomes the layer's, where a pass can remove it.
        let residue = match residue_indices[..] {
            [only] => std::mem::replace(&mut bindings[only], Expr::boolean(true)),
            _ => Expr::boolean(true),
        };
        Ok(Some(Matched { residue, bindings: bindings.into_iter().map(Some).collect() }))
    }
}

/// An invoke returns normally when its target throws, so advice that depends on the outcome cannot run at the call site.
fn needs_outcome_of_invoke(selector: &Selector, layer: &Layer, view: ShadowView) -> bool {
    let Some(invoke) = selector.when.encloses().then(|| view.find_invoke()).flatten() else { return false };
    let needs_outcome = layer.as_advice().is_some_and(|advice| match advice.when {
        When::Around => !advice.body.proceeds_last(),
        when => when != When::After,
    });
    needs_outcome && selector.pointcut.kinds.has(Kind::Call) || invoke.has_split_result(view.program)
}

fn create_unadvised_role(id: AdviceId, when: When, body: Expr) -> Role {
    Role::Advice(AdviceInstance { id, when, body, template: None, nested: Chain::default(), increments: None })
}
