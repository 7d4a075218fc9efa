//! Parses `.case` files, which hold the inputs of a file test.
//!
//! A directive is a line that starts with `--- `. Its body extends to the next directive. Text before the first
//! directive is a comment. These directives are common to all suites:
//!
//! ```text
//! --- NAME.toml               the body is an aspect; several aspects nest in order
//! --- builtin NAME            a built-in aspect
//! --- NAME.wat                the body is a library, or the input module if the name is module.wat
//! --- set ASPECT.PARAM=VALUE  sets a parameter
//! --- next                    starts a new case, which inherits only the .wat files
//! ```
//!
//! Any other directive is left in [`Case::directives`] for the suite to interpret or reject.

use crate::paths::{read_text, resolve_path};
use anyhow::{Context, Result};
use std::collections::HashMap;
use std::path::Path;
use weaver::{Aspect, Setting};

/// The inputs of one weave.
#[derive(Default)]
pub struct Case {
    /// The file name and the source text of each aspect, outermost first.
    pub aspects: Vec<(String, String)>,
    /// The source text of each `.wat` file, by file name.
    pub modules: HashMap<String, String>,
    pub settings: Vec<Setting>,
    /// The words of each suite-specific directive, in order.
    pub directives: Vec<Vec<String>>,
}

impl Case {
    pub fn get_module(&self) -> Option<&str> {
        self.modules.get("module.wat").map(String::as_str)
    }

    /// Parses `self.aspects` with `self.settings`. Libraries are loaded from `self.modules`.
    pub fn parse_aspects(&self) -> Result<Vec<Aspect>, weaver::Error> {
        let load_library =
            |path: &str| self.modules.get(path).map(|text| text.as_bytes().to_vec()).ok_or("no such file".to_owned());
        self.aspects.iter().map(|(name, text)| Aspect::parse_with(name, text, &self.settings, &load_library)).collect()
    }
}

/// Calls `render` for each case in the file at `path`, and joins the results with a separator line.
pub fn render_cases(path: &Path, render: impl Fn(&Case) -> Result<String>) -> Result<String> {
    let cases = parse_cases(&read_text(path)?)?;
    let results = (1..).zip(&cases).map(|(number, case)| render(case).with_context(|| format!("in case {number}")));
    Ok(results.collect::<Result<Vec<_>>>()?.join("\n======\n"))
}

pub fn parse_cases(text: &str) -> Result<Vec<Case>> {
    let (mut cases, mut case) = (Vec::new(), Case::default());
    for directive in format!("\n{text}").split("\n--- ").skip(1) {
        let (heading, body) = directive.split_once('\n').unwrap_or((directive, ""));
        let words: Vec<_> = heading.split(' ').collect();
        match words[..] {
            [name] if name.ends_with(".toml") => case.aspects.push((name.to_owned(), body.to_owned())),
            [name] if name.ends_with(".wat") => _ = case.modules.insert(name.to_owned(), body.to_owned()),
            ["builtin", name] => {
                case.aspects.push((name.to_owned(), read_text(&resolve_path(format!("aspects/{name}.toml")))?));
            }
            ["set", ..] => case.settings.push(parse_setting(&words[1..].join(" "))?),
            ["next"] => {
                let next_case = Case { modules: case.modules.clone(), ..Case::default() };
                cases.push(std::mem::replace(&mut case, next_case));
            }
            _ => case.directives.push(words.into_iter().map(String::from).collect()),
        }
    }
    cases.push(case);
    Ok(cases)
}

fn parse_setting(text: &str) -> Result<Setting> {
    let parts = text.split_once('=').and_then(|(key, value)| Some((key.split_once('.')?, value)));
    let ((aspect, param), value) = parts.with_context(|| format!("expected ASPECT.PARAM=VALUE, found `{text}`"))?;
    Ok(Setting { aspect: aspect.into(), param: param.into(), value: value.into() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn next_case_inherits_only_modules() {
        let text = "Comment\n--- module.wat\n(module)\n--- a.toml\nA\n--- set a.p=x || y\n--- run f 1\n--- next\n";
        let [first, second] = &parse_cases(text).unwrap()[..] else { panic!("expected two cases") };
        assert_eq!(first.aspects, [("a.toml".to_owned(), "A".to_owned())]);
        assert_eq!(first.settings[0].value, "x || y");
        assert_eq!(first.directives, [["run", "f", "1"]]);
        assert_eq!(second.get_module(), Some("(module)"));
        assert!(second.aspects.is_empty() && second.settings.is_empty() && second.directives.is_empty());
    }
}
