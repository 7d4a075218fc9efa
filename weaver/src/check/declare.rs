//! `[[declare]]`: rules that are checked on the unwoven module, without running it.
//!
//! A rule is advice with no code. It is violated at each shadow where its residue is not false after analysis.

use super::unmatched::diagnose_rule;
use crate::analysis::{Analyses, CallPaths};
use crate::aspect::{Aspect, When};
use crate::diagnostics::{Diagnostic, Error, ModuleErrorKind, Violation};
use crate::ir::Op;
use crate::matcher::{ResolvedAspects, Rule, describe_shadow};
use crate::plan::{FunctionPlan, Layer, Shadow};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const MAX_VIOLATIONS: usize = 1_000_000;

pub fn has_declarations(aspects: &[Aspect]) -> bool {
    aspects.iter().flat_map(|aspect| &aspect.advice).any(|advice| advice.when.declares())
}

/// A warning for each rule that no module could violate because a name in it looks misspelt.
pub fn list_unmatched_rules(aspects: &ResolvedAspects) -> Vec<Diagnostic> {
    let create_warning = |rule: &Rule| Some(rule.get_aspect().source.warning(diagnose_rule(aspects.program, rule)?));
    aspects.advice.iter().filter_map(create_warning).collect()
}

pub struct ViolationFinder<'f> {
    aspects: &'f ResolvedAspects<'f>,
    analyses: &'f Analyses<'f>,
    call_paths: CallPaths<'f>,
    violation_count: AtomicUsize,
}

impl<'f> ViolationFinder<'f> {
    pub fn new(aspects: &'f ResolvedAspects<'f>, analyses: &'f Analyses<'f>) -> ViolationFinder<'f> {
        let call_paths = CallPaths::new(&analyses.graph, analyses.cflow.as_ref());
        ViolationFinder { aspects, analyses, call_paths, violation_count: AtomicUsize::new(0) }
    }

    pub fn find_violations(&self, plan: &FunctionPlan) -> Result<Vec<Violation>, Error> {
        let mut violations = Vec::new();
        for site in plan.list_sites() {
            for violation in site.chain.list_woven().filter_map(|layer| self.create_violation(plan, site.shadow, layer))
            {
                if self.violation_count.fetch_add(1, Relaxed) >= MAX_VIOLATIONS {
                    return Err(ModuleErrorKind::TooManyViolations { limit: MAX_VIOLATIONS as u64 }.into());
                }
                violations.push(violation);
            }
        }
        Ok(violations)
    }

    fn create_violation(&self, plan: &FunctionPlan, shadow: Shadow, layer: &Layer) -> Option<Violation> {
        let (program, body) = (self.aspects.program, plan.body.as_ref());
        let rule = self.aspects.advice.get(layer.as_advice()?.id)?;
        let mut notes = Vec::new();
        if layer.residue.contains(&|op| matches!(op, Op::CalleeIn(_))) {
            notes.push("this depends on an indirect call: its table and its type allow such a target".to_owned());
        }
        let mut queries = layer.decided_queries.clone();
        layer.residue.walk(&mut |expr| match (&expr.op, expr.args.first().map(|arg| &arg.op)) {
            (Op::Unary(_), Some(&Op::InCflow(clause))) => queries.push((clause, false)),
            (&Op::InCflow(clause), _) if !queries.contains(&(clause, false)) => queries.push((clause, true)),
            _ => {}
        });
        let node = self.analyses.graph.locate(shadow.kind, shadow.function, shadow.get_target(body)).outer;
        for (clause, is_inside) in queries {
            let (side, path) =
                (if is_inside { "inside" } else { "outside" }, self.call_paths.find_path(clause, is_inside, node));
            notes.extend(
                path.map(|path| format!("{side} `{}`, on the call path {path}", self.aspects.describe_clause(clause))),
            );
        }
        notes.push(format!("declared at {}", rule.selector.describe_location()));
        let location = shadow.find_location(program);
        Some(Violation {
            is_error: rule.advice.when == When::DeclareError,
            message: rule.advice.message.clone(),
            shadow: describe_shadow(program, body, shadow),
            offset: shadow.offset,
            source: location.map(|location| {
                (program.lines().files[location.file as usize].clone(), location.line, location.column)
            }),
            notes,
        })
    }
}
