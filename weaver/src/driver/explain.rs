//! Runs the stages that an explanation needs. Code is generated only if some functions are selected.

use super::component::explain_component;
use super::function::FunctionPipeline;
use super::module::{link_module, parse_program, resolve_aspects, run_analyses};
use super::selection::select_functions;
use crate::analysis::Analyses;
use crate::aspect::Aspect;
use crate::diagnostics::Error;
use crate::explain::{
    Explanation, VerdictCollector, Verdicts, describe_decisions, print_woven_code, render_call_graph,
};
use crate::matcher::{Matcher, ResolvedAspects, match_all_functions};
use crate::options::Options;
use crate::program::FuncIdx;
use format::component::is_component;
use format::module::to_binary;
use std::collections::BTreeSet;

/// How many shadows with one verdict are described for each advice, unless functions are selected.
const MAX_DESCRIPTIONS: usize = 12;

/// Explains a weave: all of it in brief, or in full for the functions that `pattern` matches.
pub fn explain(
    wasm: &[u8],
    aspects: &[Aspect],
    options: &Options,
    pattern: Option<&str>,
) -> Result<Explanation, Error> {
    let wasm = to_binary(wasm)?;
    match is_component(&wasm) {
        true => explain_component(&wasm, options, aspects, pattern, |module, options| {
            explain_module(module, aspects, options, pattern, true)
        }),
        false => explain_module(&wasm, aspects, options, pattern, false),
    }
}

fn explain_module(
    wasm: &[u8],
    aspects: &[Aspect],
    options: &Options,
    pattern: Option<&str>,
    is_in_component: bool,
) -> Result<Explanation, Error> {
    let program = parse_program(wasm, options, is_in_component)?;
    let aspects = resolve_aspects(&program, aspects, options)?;
    let analyses = run_analyses(&aspects)?;
    let selected = pattern.map(|pattern| select_functions(&program, pattern)).transpose()?;
    let (text, code) = match &selected {
        Some(selected) => {
            (explain_functions(&aspects, &analyses, selected)?, generate_listing(&aspects, &analyses, selected)?)
        }
        None => (explain_all(&aspects, &analyses)?, String::new()),
    };
    Ok(Explanation { text, code, dot: render_call_graph(&analyses, selected.as_ref()) })
}

fn explain_all(aspects: &ResolvedAspects, analyses: &Analyses) -> Result<String, Error> {
    let (pipeline, collector) = (FunctionPipeline::new(aspects, analyses), VerdictCollector::new(aspects, analyses));
    let collect = |mut plan, limit| {
        pipeline.remove_dead_advice(&mut plan);
        collector.collect(&plan, limit)
    };
    let counts = match_all_functions(aspects, &pipeline, |plan| Ok(collect(plan, 0)))?;
    // A description costs far more than a count, so only the functions that will be listed are planned again for theirs.
    let (mut verdicts, mut matcher) = (Verdicts::default(), Matcher::new(aspects, &pipeline));
    for (function, mut function_verdicts) in aspects.list_planned_functions().into_iter().zip(counts) {
        if verdicts.lacks_descriptions_for(&function_verdicts, MAX_DESCRIPTIONS) {
            function_verdicts = collect(matcher.match_function(function)?, MAX_DESCRIPTIONS);
        }
        verdicts.merge(function_verdicts, MAX_DESCRIPTIONS);
    }
    Ok(verdicts.render(aspects, false))
}

fn explain_functions(
    aspects: &ResolvedAspects,
    analyses: &Analyses,
    selected: &BTreeSet<FuncIdx>,
) -> Result<String, Error> {
    let (pipeline, collector) = (FunctionPipeline::new(aspects, analyses), VerdictCollector::new(aspects, analyses));
    let (mut verdicts, mut decisions, mut matcher) =
        (Verdicts::default(), String::new(), Matcher::new(aspects, &pipeline));
    for &function in selected {
        let mut plan = matcher.match_function(function)?;
        pipeline.run_function_passes(&mut plan);
        verdicts.merge(collector.collect(&plan, usize::MAX), usize::MAX);
        decisions += &describe_decisions(aspects, &analyses.states, &plan);
    }
    Ok(verdicts.render(aspects, true) + &decisions)
}

fn generate_listing(
    aspects: &ResolvedAspects,
    analyses: &Analyses,
    selected: &BTreeSet<FuncIdx>,
) -> Result<String, Error> {
    link_module(aspects, analyses, |cx, module, _| {
        Ok(print_woven_code(aspects.program, &module.encode()?.0.concat(), cx.functions, selected))
    })
}
