//! The shared test aspects, the strategies that tests compare, and weaving with validation of the output.

use crate::paths::{read_text, resolve_path};
use anyhow::{Context, Result};
use weaver::{Around, Aspect, Cflow, Opt, Options};

/// Loads `tests/aspects/NAME.toml` for each of `names`. These aspects observe a program and do not change it.
pub fn load_observers(names: &[&str]) -> Result<Vec<Aspect>> {
    let load = |name: &&str| Ok(Aspect::parse(name, &read_text(&resolve_path(format!("tests/aspects/{name}.toml")))?)?);
    names.iter().map(load).collect()
}

/// Returns the default options with the given strategies.
pub fn create_options(cflow: Cflow, around: Around, opt: Opt) -> Options {
    let mut options = Options::default();
    (options.cflow, options.around, options.opt) = (cflow, around, opt);
    options
}

/// Lists options that together cover every value of each strategy. The first has no optimisation and is the test
/// oracle. The last is the default.
pub fn list_strategies() -> Vec<Options> {
    let create_strategy = |(index, &(_, cflow)): (usize, &(&str, Cflow))| {
        let around = if cflow == Cflow::Auto { Around::Auto } else { Around::ALL[index % 3].1 };
        create_options(cflow, around, if index % 2 == 0 { Opt::None } else { Opt::Full })
    };
    Cflow::ALL.iter().enumerate().map(create_strategy).collect()
}

pub fn weave_and_validate(wasm: &[u8], aspects: &[Aspect], options: &Options) -> Result<Vec<u8>> {
    let woven = weaver::weave(wasm, aspects, options)?.wasm;
    weaver::validate(&woven).with_context(|| format!("the output is invalid with {options:?}"))?;
    Ok(woven)
}
