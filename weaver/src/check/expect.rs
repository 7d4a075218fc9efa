//! Checks each advice's number of shadows against its `expect`, and warns of entries that match nothing.

use super::parameters::{list_unmatched_parameters, list_unreachable_table_entries};
use super::statistics::MatchStatistics;
use super::unmatched::{
    diagnose_advice, diagnose_cflow, diagnose_within, list_unmatched_modules, list_unused_suppliers,
};
use crate::diagnostics::{Diagnostic, Error};
use crate::matcher::ResolvedAspects;
use format::manifest::WovenAdvice;
use format::text::pluralize;
use index_vec::Idx;

/// In a component, `expect` applies to the sum over all core modules.
#[derive(Clone, Copy)]
pub struct PriorMatches<'p> {
    /// The counts of each advice in the modules that were woven before this one.
    pub advice: &'p [WovenAdvice],
    /// No module follows, so the sum is complete.
    pub is_last_module: bool,
}

impl PriorMatches<'_> {
    /// For a module that is not part of a component.
    pub const NONE: Self = PriorMatches { advice: &[], is_last_module: true };
}

/// Returns `warnings` with more appended.
pub fn check_matches(
    aspects: &ResolvedAspects,
    statistics: &MatchStatistics,
    prior: PriorMatches,
    mut warnings: Vec<Diagnostic>,
) -> Result<Vec<Diagnostic>, Error> {
    let (program, mut errors) = (aspects.program, Vec::new());
    for ((id, rule), counts) in aspects.advice.iter_enumerated().zip(&statistics.advice) {
        let match_count = counts.shadows.matched + prior.advice.get(id.index()).map_or(0, |advice| advice.matched);
        let (source, span) = (&rule.get_aspect().source, rule.advice.pointcut.span);
        let create_hint = || match (match_count, counts.hidden) {
            (0, 0) => diagnose_advice(program, rule),
            (0, _) => "an open module hides what it would match".to_owned(),
            _ => "`weave explain` lists them".to_owned(),
        };
        match &rule.advice.expect {
            Some((range, expected)) if !range.contains(&match_count) && prior.is_last_module => {
                let message = format!(
                    "this advice matches {}, and expects \"{}\"",
                    pluralize(match_count, "shadow"),
                    expected.name
                );
                errors.push(source.error(span.error(message, create_hint())));
            }
            None if match_count == 0 => {
                warnings.push(source.warning(span.error("this advice matches nothing", create_hint())))
            }
            _ => {}
        }
        let is_optional = rule.advice.expect.as_ref().is_some_and(|(range, _)| range.contains(&0));
        if match_count > 0 && !is_optional && statistics.entered_clauses.len() < aspects.clauses.len() {
            warnings.extend(diagnose_cflow(program, rule).map(|error| source.warning(error)));
        }
    }
    if !errors.is_empty() {
        return Err(Error::Aspect(errors));
    }
    for aspect in aspects.contexts.iter().map(|context| context.aspect) {
        let mut rules =
            aspects.advice.iter().zip(&statistics.advice).filter(|(rule, _)| std::ptr::eq(rule.get_aspect(), aspect));
        if rules.clone().all(|(rule, counts)| counts.shadows.matched == 0 && rule.advice.expect.is_some()) {
            warnings.extend(
                rules.find_map(|(rule, _)| diagnose_within(program, rule)).map(|error| aspect.source.warning(error)),
            );
        }
    }
    // A parameter that names nothing has usually caused one of the warnings above.
    if warnings.is_empty() {
        warnings.extend(list_unmatched_parameters(aspects));
    }
    warnings.extend(list_unreachable_table_entries(aspects));
    warnings.extend(list_unused_suppliers(aspects).chain(list_unmatched_modules(aspects)));
    Ok(warnings)
}
