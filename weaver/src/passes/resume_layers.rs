//! Makes a join point that Asyncify unwinds and rewinds one join point.
//!
//! ```text
//! before A, after B        if state == NORMAL { A };  ..;  if state == NORMAL { B }
//! cflow, jp.stack          left on unwinding and entered on rewinding, so each task has its own
//! around C                 see resume_advice.rs
//! ```
//!
//! A module can set its state global at any time, so no layer of a guard depends on that global alone.

use super::resume_advice::{create_resumable_body, create_state_test, merge_residue};
use crate::aspect::{Kind, When};
use crate::ir::{Expr, Jp, Op, Type};
use crate::matcher::{ResolvedAspects, ShadowView};
use crate::plan::{AdviceId, Chain, Layer, Resumption, ResumptionObstacle, Role};
use crate::toolchain::asyncify::{Runtime, ShadowClass, State};

pub fn resume_layers(chain: &mut Chain, view: &ShadowView, aspects: &ResolvedAspects) {
    let Some(asyncify) = aspects.asyncify.as_ref().filter(|_| view.class != ShadowClass::Source) else { return };
    let (runtime, is_suspendable) = (asyncify.runtime, view.class == ShadowClass::Suspendable);
    for layer in chain.layers.iter_mut().filter(|layer| layer.is_woven()) {
        let aspect = match &layer.role {
            Role::Advice(advice) if advice.id != AdviceId::EXIT => aspects.advice[advice.id].get_aspect(),
            &Role::Enter(clause, _) => aspects.clauses[clause].selector.context.aspect,
            _ => continue,
        };
        match (aspects.sees_bookkeeping(aspect), is_suspendable) {
            (true, true) => layer.resumption = resume_guard(layer),
            (true, false) => {}
            (false, false) => require_normal_state(layer, runtime),
            (false, true) => {
                layer.resumption = resume_layer(layer, view, aspects, runtime);
                // A caller in the module passes the same arguments again, but the host need not.
                let runs_only_on_entry = layer.is(When::Before)
                    || layer.is(When::Around) && layer.as_advice().is_some_and(|advice| advice.body.proceeds_last());
                layer.restores_operands = view.get_kind() == Kind::Execution && !runs_only_on_entry;
            }
        }
    }
}

fn require_normal_state(layer: &mut Layer, runtime: Runtime) {
    let residue = std::mem::replace(&mut layer.residue, Expr::nothing());
    layer.residue = Expr::all(vec![create_state_test(runtime, State::Normal), residue]);
}

fn resume_guard(layer: &Layer) -> Resumption {
    let Some(advice) = layer.as_advice().filter(|advice| advice.when == When::Around) else {
        return Resumption::Repeated;
    };
    let mut reads_operands = false;
    layer.visit_operands(|_| reads_operands = true);
    if !advice.body.proceeds_last() {
        Resumption::Rejected(ResumptionObstacle::GuardContinuesAfterProceed)
    } else if reads_operands || replaces_operands(&advice.body) || !proceeds(&advice.body) {
        // The module could pass other operands to what it presents as a resumption.
        Resumption::Repeated
    } else {
        Resumption::Counted
    }
}

fn resume_layer(layer: &mut Layer, view: &ShadowView, aspects: &ResolvedAspects, runtime: Runtime) -> Resumption {
    let mut resumption = Resumption::Repeated;
    let is_residue_repeatable = is_repeatable(&layer.residue);
    match &mut layer.role {
        Role::Enter(clause, values) => {
            if is_residue_repeatable && values.iter().all(is_repeatable) && aspects.clauses[*clause].states.is_empty() {
                return Resumption::Repeated;
            }
            resumption = Resumption::Restored;
        }
        Role::Advice(advice) if advice.when == When::Around => {
            if advice.body.contains(&|op| matches!(op, Op::Later(_))) {
                return Resumption::Rejected(ResumptionObstacle::QueuesProceed);
            }
            let is_stateless = advice.body.proceeds_last() && !replaces_operands(&advice.body);
            let mut nested = advice.nested.list_woven();
            if proceeds(&advice.body) && nested.any(|nested| !is_stateless || !nested.is(When::Before)) {
                return Resumption::Rejected(ResumptionObstacle::AdvisedAdvice);
            }
            if !is_stateless {
                let mut body = advice.body.clone();
                if !is_residue_repeatable {
                    let result_type = Type::of_all(&view.get_signature().results);
                    let residue = std::mem::replace(&mut layer.residue, Expr::boolean(true));
                    body = merge_residue(residue, body, result_type);
                }
                match create_resumable_body(&body, advice.id, runtime) {
                    Ok(body) => (advice.body, advice.template) = (body.clone(), Some(body.into())),
                    Err(obstacle) => return Resumption::Rejected(obstacle),
                }
                return Resumption::Repeated;
            }
        }
        _ => {}
    }
    require_normal_state(layer, runtime);
    resumption
}

fn proceeds(body: &Expr) -> bool {
    body.contains(&|op| matches!(op, Op::Proceed(_)))
}

fn replaces_operands(body: &Expr) -> bool {
    body.contains(&|op| matches!(op, Op::Proceed(operands) if !operands.is_empty()))
}

/// Whether `expr` has no effect, and has the same value when its join point is rewound.
fn is_repeatable(expr: &Expr) -> bool {
    !expr.contains(&|op| match op {
        Op::Jp(field) => matches!(field, Jp::Local(_)),
        Op::Const(_) | Op::Text(_) | Op::Operand(_) | Op::CalleeIn(_) | Op::InCflow(_) | Op::CflowValue(..) => false,
        Op::Unary(_) | Op::Binary(_) | Op::All | Op::Any | Op::Cast | Op::Reinterpret | Op::Lookup(_) => false,
        _ => true,
    })
}
