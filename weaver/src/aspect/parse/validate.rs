//! Checks a parsed aspect as a whole: its names, and the types in its code as far as they are known without a module.

use super::lexer;
use crate::aspect::typecheck::{self, Context, Shape};
use crate::aspect::{Advice, Aspect, Per, Pointcut, Term, When};
use crate::diagnostics::{Ident, SourceError, SourceResult};

const RESERVED_WORDS: [&str; 16] = [
    "jp", "true", "false", "if", "else", "while", "let", "mut", "as", "return", "break", "continue", "for", "loop",
    "match", "fn",
];

/// Checks the names of parameters, state, functions and libraries, which share one namespace in advice.
pub(super) fn check_names(aspect: &Aspect) -> SourceResult<()> {
    let params = aspect.params.values.iter().map(|(ident, _)| ident);
    let state = aspect.state.iter().map(|state| &state.ident);
    let functions = aspect.functions.iter().filter_map(|function| Some(&function.header.as_ref()?.name));
    let libraries = aspect.libraries.iter().map(|library| &library.ident);
    let mut seen = std::collections::HashSet::new();
    for Ident { name, span } in params.chain(state).chain(functions).chain(libraries) {
        if !lexer::is_name(name) {
            return Err(span.error(format!("advice could not refer to `{name}`"), "use letters, digits and `_`"));
        }
        if RESERVED_WORDS.contains(&name.as_str()) {
            return Err(span.error(format!("`{name}` is a reserved word"), "choose another name"));
        }
        if !seen.insert(name) {
            let hint = "parameters, state, functions and libraries need different names";
            return Err(span.error(format!("`{name}` is declared twice"), hint));
        }
    }
    Ok(())
}

/// Type-checks all the code in `aspect`, with the types that depend on a module unknown. Each entry gives one error at most.
pub(super) fn collect_type_errors(aspect: &Aspect) -> Vec<SourceError> {
    let context = &Context::without_program(aspect);
    let mut results = Vec::new();
    results.extend(aspect.state.iter().map(|state| state.check_omit_if(&aspect.state)));
    results.extend(aspect.advice.iter().map(|advice| check_advice(context, advice)));
    results
        .extend(aspect.functions.iter().map(|function| typecheck::check_function(context, function, None).map(drop)));
    for state in &aspect.state {
        if let Per::Cflow(pointcut) = &state.per {
            results.push(check_conditions(context, pointcut, When::Before));
        }
    }
    let advertised = aspect.modules.iter().filter_map(|module| module.advertise.as_ref());
    results.extend(advertised.map(|pointcut| check_conditions(context, pointcut, When::Before)));
    results.into_iter().filter_map(Result::err).collect()
}

fn check_advice(context: &Context, advice: &Advice) -> SourceResult<()> {
    check_conditions(context, &advice.pointcut, advice.when)?;
    typecheck::check_values(context, advice)?;
    if !advice.shares_code() {
        typecheck::check_advice(context, advice, &Shape::unknown(advice.code().1))?;
    }
    Ok(())
}

/// Checks each `if(..)` in `pointcut`, including those inside a `cflow`.
fn check_conditions(context: &Context, pointcut: &Pointcut, when: When) -> SourceResult<()> {
    let mut result = Ok(());
    pointcut.term.walk(&mut |term| match term {
        Term::If(node) if result.is_ok() => {
            result = typecheck::check_condition(context, pointcut, when, node, &Shape::unknown(pointcut)).map(drop)
        }
        Term::Cflow { inner, .. } if result.is_ok() => result = check_conditions(context, inner, When::Before),
        _ => {}
    });
    result
}
