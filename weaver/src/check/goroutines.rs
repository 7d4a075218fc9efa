//! Rejects what cannot be woven correctly into a module whose functions Go unwinds and resumes.

use crate::aspect::When;
use crate::diagnostics::{Diagnostic, Error, ModuleErrorKind};
use crate::ir::{Expr, Op};
use crate::matcher::{ResolvedAspects, describe_shadow};
use crate::plan::{AdviceInstance, FunctionPlan, Layer};

/// The frames of a clause are on one stack, which goroutines would share.
pub fn check_go_state(aspects: &ResolvedAspects) -> Result<(), Error> {
    match aspects.clauses.iter().find_map(|clause| clause.states.first()) {
        Some(&state) => Err(ModuleErrorKind::GoStatePerCflow { state: aspects.get_state_name(state) }.into()),
        None => Ok(()),
    }
}

/// Code after `proceed` would run at each unwinding. Without `proceed`, nothing would pop the return address from Go's
/// stack, or store the results there.
pub fn check_go_around(aspects: &ResolvedAspects, plan: &FunctionPlan) -> Result<(), Error> {
    let program = aspects.program;
    for site in plan.list_sites().filter(|site| site.chain.has_around && site.may_unwind_go(program, plan)) {
        let mut around_advice =
            site.chain.list_woven().filter(|layer| layer.is(When::Around)).filter_map(Layer::as_advice);
        if let Some(advice) = around_advice.find(|advice| !is_supported(advice)) {
            let (rule, shadow) =
                (&aspects.advice[advice.id], describe_shadow(program, plan.body.as_ref(), site.shadow));
            let error: Diagnostic = rule.get_aspect().source.error(rule.advice.pointcut.span.error(
                format!("`around` advice on a Go function must end in a plain `proceed()`, and this matches the {shadow}"),
                "Go keeps arguments and results on its own stack, and unwinds a function before it ends; use `before` and \
                 `after`, or match only imports",
            ));
            return Err(error.into());
        }
    }
    Ok(())
}

fn is_supported(advice: &AdviceInstance) -> bool {
    let body = &advice.body;
    let mut returns_early = false;
    body.walk(&mut |expr| returns_early |= expr.op == Op::Return && !expr.args.first().is_some_and(always_proceeds));
    body.proceeds_last() && always_proceeds(body) && !returns_early && !advice.nested.has_woven_layers()
}

/// Whether `expr` has no value but that of a `proceed` with the original operands.
fn always_proceeds(expr: &Expr) -> bool {
    match &expr.op {
        Op::Proceed(replaced_operands) => replaced_operands.is_empty(),
        Op::Trap(_) | Op::Unreachable | Op::Return => true,
        Op::Block => expr.args.last().is_some_and(always_proceeds),
        Op::If => expr.args[1..].iter().all(always_proceeds),
        _ => false,
    }
}
