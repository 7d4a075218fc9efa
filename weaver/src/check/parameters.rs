//! Warns of the parts of parameters that can never match. The advice still matches, so no other check finds them.

use super::unmatched::{suggest_functions, suggest_instructions};
use crate::aspect::{Aspect, Kind, ParamValue, Term, parse_pattern};
use crate::diagnostics::{Diagnostic, Text};
use crate::ir::{Jp, Op, Pattern};
use crate::matcher::{FunctionSet, ResolvedAspects};

pub fn list_unmatched_parameters(aspects: &ResolvedAspects) -> Vec<Diagnostic> {
    let mut instruction_tables = Vec::new();
    aspects.walk(&mut |expr| match &expr.op {
        Op::Lookup(table) if expr.args[0].op == Op::Jp(Jp::Instr) => instruction_tables.push(table.clone()),
        _ => {}
    });
    let mut warnings = Vec::new();
    for aspect in aspects.contexts.iter().map(|context| context.aspect) {
        for (ident, value) in &aspect.params.values {
            let hint = match value {
                ParamValue::Str(text) if aspect.params.overridden.contains(&ident.name) => {
                    let pattern = parse_pattern(&Text::generated(text, ident.span)).ok();
                    pattern.and_then(|pattern| find_unmatched_function(aspects, aspect, &pattern))
                }
                ParamValue::Table(table) => {
                    let keys = table.entries.iter().map(|(key, _)| key);
                    let is_by_instruction =
                        instruction_tables.iter().any(|used| used.entries.iter().map(|(key, _)| key).eq(keys.clone()));
                    keys.filter(|_| is_by_instruction).find_map(|key| suggest_instructions(key, false))
                }
                _ => None,
            };
            let message = || format!("`{}` names something that does not exist", ident.name);
            warnings.extend(hint.map(|hint| aspect.source.warning(ident.span.error(message(), hint))));
        }
    }
    warnings
}

/// Warns of each table parameter that has an entry after `"*"`. A lookup returns the first entry that matches.
pub fn list_unreachable_table_entries(aspects: &ResolvedAspects) -> Vec<Diagnostic> {
    let mut warnings = Vec::new();
    for aspect in aspects.contexts.iter().map(|context| context.aspect) {
        for (ident, value) in &aspect.params.values {
            let ParamValue::Table(table) = value else { continue };
            let Some(wildcard_index) = table.entries.iter().position(|(key, _)| key.is_everything()) else { continue };
            if wildcard_index + 1 < table.entries.len() {
                let message = format!("the entries of `{}` after `\"*\"` can never match", ident.name);
                let hint = "the first matching key applies, so put `\"*\"` last";
                warnings.push(aspect.source.warning(ident.span.error(message, hint)));
            }
        }
    }
    warnings
}

/// A hint for a part of `argument` that `aspect` uses as a pattern of functions, and that matches none.
fn find_unmatched_function(aspects: &ResolvedAspects, aspect: &Aspect, argument: &Pattern) -> Option<String> {
    let mut function_globs = Vec::new();
    for selector in aspects.list_selectors().filter(|selector| std::ptr::eq(selector.context.aspect, aspect)) {
        selector.pointcut.term.walk(&mut |term| {
            if let Term::Within(pattern) | Term::Kinded(Kind::Execution | Kind::Call, Some(pattern)) = term {
                function_globs.extend(pattern.names());
            }
        });
    }
    let mut globs =
        argument.names().into_iter().filter(|glob| function_globs.contains(glob) && **glob != Pattern::glob(""));
    match globs.find(|glob| FunctionSet::from_pattern(aspects.program, glob).members.is_clear())? {
        Pattern::Index(index) => Some(format!("the module has no function #{index}")),
        glob => suggest_functions(aspects.program, glob),
    }
}
