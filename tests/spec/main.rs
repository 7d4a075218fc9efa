//! Runs the specification's scripts, with each module woven by aspects that advise every join point.
//!
//! The scripts are in `$WEAVE_SPEC_TESTS`, by default `../shared/spec-tests`. Those with legacy exceptions run under
//! Node. Each skipped assertion is printed with its reason.

mod node_host;
mod values;
mod wasmtime_host;

use anyhow::{Context, Result, bail};
use std::path::Path;
use testkit::file_tests::{create_trial, ignore_trial, run_trials};
use testkit::paths::{list_files, resolve_env_path};
use testkit::weaving::{create_options, load_observers, weave_and_validate};
use wast::parser::{self, ParseBuffer};
use wast::{QuoteWat, Wast, WastDirective};
use weaver::{Around, Aspect, Cflow, Opt, Options};

/// Each script runs once for each of these.
const CONFIGURATIONS: [(&str, &[&str], Around); 3] = [
    ("advised", &["calls", "instructions", "flows"], Around::Auto),
    ("renumbered", &["import", "counts", "budget", "calls"], Around::Auto),
    ("around", &["around"], Around::Switch),
];

pub struct Weaver {
    aspects: Vec<Aspect>,
    options: Options,
}

impl Weaver {
    fn weave(&self, module: &mut QuoteWat) -> Result<Vec<u8>> {
        weave_and_validate(&module.encode()?, &self.aspects, &self.options)
    }
}

/// An engine that executes the directives of a script.
trait Host {
    fn run(&mut self, directive: WastDirective, weaver: &Weaver) -> Result<()>;

    fn finish(&mut self) -> Result<()> {
        Ok(())
    }
}

fn run_script(path: &Path, weaver: &Weaver) -> Result<()> {
    let text = format::module::unfold_legacy_try(&std::fs::read_to_string(path)?).into_owned();
    let mut lexer = wast::lexer::Lexer::new(&text);
    lexer.allow_confusing_unicode(true);
    let buffer = ParseBuffer::new_with_lexer(lexer)?;
    let is_legacy = path.parent().is_some_and(|directory| directory.ends_with("legacy"));
    let mut host: Box<dyn Host> =
        if is_legacy { Box::new(node_host::Node::new()) } else { Box::new(wasmtime_host::Wasmtime::new()?) };
    for directive in parser::parse::<Wast>(&buffer)?.directives {
        let span = directive.span();
        let location = || format!("{}:{}", path.display(), span.linecol_in(&text).0 + 1);
        match directive {
            WastDirective::AssertMalformed { mut module, message, .. }
            | WastDirective::AssertInvalid { mut module, message, .. } => {
                // Text that does not assemble never reaches the weaver.
                let Ok(bytes) = module.encode() else { continue };
                if weaver::weave(&bytes, &weaver.aspects, &weaver.options).is_ok() {
                    let features = wasmparser::WasmFeatures::WASM3 | wasmparser::WasmFeatures::LEGACY_EXCEPTIONS;
                    let is_outdated = path.components().any(|component| component.as_os_str() == "proposals");
                    if !is_outdated || wasmparser::Validator::new_with_features(features).validate_all(&bytes).is_err()
                    {
                        bail!("{}: the weaver accepted an invalid module: {message}", location());
                    }
                    println!("skipped {}: WebAssembly 3.0 allows what this proposal rejected ({message})", location());
                }
            }
            WastDirective::AssertInvalidCustom { .. } | WastDirective::AssertMalformedCustom { .. } => {
                println!("skipped {}: a corrupt custom section does not make a module invalid", location());
            }
            directive => host.run(directive, weaver).with_context(location)?,
        }
    }
    host.finish()
}

fn main() {
    let directory = resolve_env_path("WEAVE_SPEC_TESTS", "../shared/spec-tests");
    let mut trials = Vec::new();
    for path in list_files(&directory, "wast").unwrap_or_default() {
        for (name, aspects, around) in CONFIGURATIONS {
            let (name, path) =
                (format!("{name}::{}", path.strip_prefix(&directory).unwrap_or(&path).display()), path.clone());
            let options = create_options(Cflow::Auto, around, Opt::Full);
            trials.push(create_trial(name, move || {
                run_script(&path, &Weaver { aspects: load_observers(aspects)?, options })
            }));
        }
    }
    if trials.is_empty() {
        trials
            .push(create_trial("scripts".to_owned(), move || bail!("there are no scripts in {}", directory.display())));
    }
    run_trials(trials.into_iter().map(|trial| ignore_trial(trial, "needs the spec tests")).collect())
}
