//! File tests of the passes. Each `PASS.case` is planned, and its explanation is compared with `PASS.snap`. No code runs.
//!
//! `testkit::case_file` describes the common directives. This suite adds:
//!
//! ```text
//! --- plan PATTERN       shows the verdicts and the decisions for the functions that PATTERN matches
//! --- around STRATEGY    sets `Options::around`; `cflow` and `opt` are alike
//! --- single-memory      sets `Options::single_memory`
//! ```

use anyhow::{Context, Result, bail};
use testkit::case_file::{Case, render_cases};
use testkit::file_tests::{create_snapshot_trials, run_trials};
use weaver::{Around, Cflow, Opt, Options};

fn parse_strategy<T: Copy>(strategies: &[(&str, T)], name: &str) -> Result<T> {
    let found = strategies.iter().find(|(strategy_name, _)| *strategy_name == name);
    Ok(found.with_context(|| format!("unknown strategy `{name}`"))?.1)
}

fn render_case(case: &Case) -> Result<String> {
    let (module, aspects) = (case.get_module().context("the case has no module.wat")?, case.parse_aspects()?);
    let (mut options, mut text) = (Options::default(), String::new());
    for directive in &case.directives {
        match Vec::from_iter(directive.iter().map(String::as_str))[..] {
            ["plan", pattern] => text += &weaver::explain(module.as_bytes(), &aspects, &options, Some(pattern))?.text,
            ["around", name] => options.around = parse_strategy(Around::ALL, name)?,
            ["cflow", name] => options.cflow = parse_strategy(Cflow::ALL, name)?,
            ["opt", name] => options.opt = parse_strategy(Opt::ALL, name)?,
            ["single-memory"] => options.single_memory = true,
            _ => bail!("unknown directive `{}`", directive.join(" ")),
        }
    }
    Ok(text.trim_end().to_owned() + "\n")
}

fn main() -> Result<()> {
    run_trials(create_snapshot_trials("weaver/tests/passes", |path| render_cases(path, render_case))?)
}
