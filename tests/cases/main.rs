//! File tests of the whole product. Each `NAME.case` is woven and run, and the result is compared with `NAME.snap`.
//!
//! `testkit::case_file` describes the common directives. Without a `module.wat`, the input module is
//! `aspectj-cases/program.wat`. This suite adds:
//!
//! ```text
//! --- run EXPORT ARG..  calls an export under every strategy, with and without single-memory mode; all results must be equal
//! --- code FUNCTION     shows `weave explain FUNCTION`, which includes the woven code
//! --- single-memory     sets `Options::single_memory`
//! ```
//!
//! This suite also compares each directory of `aspectj-cases` with the output of ajc.

use anyhow::{Context, Result, bail};
use runtime::{Ended, Job};
use std::fmt::Write;
use std::path::{Path, PathBuf};
use testkit::case_file::{Case, render_cases};
use testkit::engine::{format_json, run_captured};
use testkit::file_tests::{compare_texts, create_snapshot_trials, create_trial, run_trials};
use testkit::paths::{get_file_stem, list_entries, list_files, read_text, resolve_path};
use testkit::weaving::{create_options, list_strategies, weave_and_validate};
use weaver::{Around, Aspect, Cflow, Opt, Options, Woven};

const ASPECTJ_PROGRAM: &str = include_str!("../aspectj-cases/program.wat");

fn render_weave_report(woven: &Woven) -> String {
    let violations = woven.report.declared.iter().map(|violation| violation.to_diagnostic(None));
    let warnings = woven.report.warnings.iter().cloned().chain(violations);
    let mut text: String = warnings.map(|warning| format!("{warning}\n")).collect();
    // Sizes are omitted, because they change with every detail of the generated code.
    let report = woven.report.to_string();
    let lines = report.lines().filter(|line| !line.is_empty() && !line.starts_with("size"));
    text.extend(lines.map(|line| format!("{line}\n")));
    text
}

/// Returns the output and the JSON report of a run. `invocation` is an export and its arguments, or empty for `_start`.
fn render_run(wasm: &[u8], invocation: &[&str]) -> Result<String> {
    let job = invocation.split_first().map_or_else(Job::default, |(export, args)| Job::invoke(export, args));
    let (output, report) = run_captured(wasm, job)?;
    Ok(output + &format_json(&report))
}

fn render_case(case: &Case) -> Result<String> {
    let mut options = Options::default();
    let (mut explained_functions, mut invocations) = (Vec::new(), Vec::new());
    for directive in &case.directives {
        match Vec::from_iter(directive.iter().map(String::as_str))[..] {
            ["run", ref invocation @ ..] => invocations.push(invocation.to_vec()),
            ["code", function] => explained_functions.push(function),
            ["single-memory"] => options.single_memory = true,
            _ => bail!("unknown directive `{}`", directive.join(" ")),
        }
    }

    let module = case.get_module().unwrap_or(ASPECTJ_PROGRAM).as_bytes();
    let result = case.parse_aspects().and_then(|aspects| Ok((weaver::weave(module, &aspects, &options)?, aspects)));
    let (woven, aspects) = match result {
        Ok(woven_and_aspects) => woven_and_aspects,
        Err(error) => return Ok(format!("{}\n", error.to_string().trim_end())),
    };
    weaver::validate(&woven.wasm)?;

    let mut text = render_weave_report(&woven);
    for function in explained_functions {
        let explanation = weaver::explain(module, &aspects, &options, Some(function))?;
        write!(text, "\n{}{}", explanation.text, explanation.code)?;
    }
    let mut strategies = if options.single_memory { Vec::new() } else { list_strategies() };
    let mut toggled = options.clone();
    toggled.single_memory = !options.single_memory;
    strategies.push(toggled);
    for invocation in invocations {
        let expected = render_run(&woven.wasm, &invocation)?;
        for strategy in &strategies {
            let actual = render_run(&weave_and_validate(module, &aspects, strategy)?, &invocation)?;
            compare_texts(&expected, &actual).with_context(|| format!("with {strategy:?}"))?;
        }
        write!(text, "\n$ run {}\n{}", invocation.join(" "), expected.replace("{\"format\":1,\n", ""))?;
    }
    Ok(text)
}

fn compare_with_ajc(directory: &Path) -> Result<()> {
    let load_aspect = |path: &PathBuf| Ok(Aspect::parse(&path.to_string_lossy(), &read_text(path)?)?);
    let aspects: Vec<_> = list_files(directory, "toml")?.iter().map(load_aspect).collect::<Result<_>>()?;
    let expected = read_text(&directory.join("expected"))?;
    for &(_, around) in Around::ALL {
        for &(_, cflow) in Cflow::ALL {
            let options = create_options(cflow, around, Opt::Full);
            let wasm = weave_and_validate(ASPECTJ_PROGRAM.as_bytes(), &aspects, &options)?;
            let (output, report) = run_captured(&wasm, Job::invoke("run", &[]))?;
            let Some(Ended::Returned { results }) = report.ended else { bail!("`run` did not return") };
            compare_texts(&expected, &format!("{output}= {}\n", results[0]))
                .with_context(|| format!("with {around:?} and {cflow:?}"))?;
        }
    }
    Ok(())
}

fn main() -> Result<()> {
    let mut trials = create_snapshot_trials("tests/cases", |path| render_cases(path, render_case))?;
    for directory in list_entries(&resolve_path("tests/aspectj-cases"))?.into_iter().filter(|path| path.is_dir()) {
        trials.push(create_trial(format!("ajc::{}", get_file_stem(&directory)), move || compare_with_ajc(&directory)));
    }
    run_trials(trials)
}
