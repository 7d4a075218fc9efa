//! Loads the aspects that the command line names: files, or the aspects that are built into the binary.

use super::input;
use anyhow::{Context, Result, bail};
use std::path::{Path, PathBuf};
use weaver::{Aspect, Setting};

pub struct BuiltinAspect {
    pub name: &'static str,
    pub text: &'static str,
}

/// The files in `aspects/`, which `build.rs` lists.
pub const BUILTIN_ASPECTS: &[BuiltinAspect] = include!(concat!(env!("OUT_DIR"), "/builtin_aspects.rs"));

/// Looks up a built-in aspect by `name`, which may end in `.toml`.
pub fn find_builtin(name: &str) -> Option<&'static BuiltinAspect> {
    BUILTIN_ASPECTS.iter().find(|builtin| builtin.name == name.strip_suffix(".toml").unwrap_or(name))
}

pub fn format_builtin_names() -> String {
    BUILTIN_ASPECTS.iter().map(|builtin| builtin.name).collect::<Vec<_>>().join(", ")
}

/// Parses the aspects at `paths` with `settings`, and reports the errors of all of them together.
/// Also returns a note for each file name that resolved to a built-in aspect.
pub fn load_aspects(paths: &[PathBuf], settings: &[Setting]) -> Result<(Vec<Aspect>, Vec<String>)> {
    let (mut aspects, mut notes, mut diagnostics) = (Vec::new(), Vec::new(), Vec::new());
    for path in paths {
        let (file_name, text) = read_aspect(path, &mut notes)?;
        let load_library = |relative_path: &str| {
            let bytes = input::read_file(&path.parent().unwrap_or(Path::new("")).join(relative_path));
            bytes.map_err(|error| error.root_cause().to_string())
        };
        match Aspect::parse_with(&file_name, &text, settings, &load_library) {
            Ok(aspect) => aspects.push(aspect),
            Err(weaver::Error::Aspect(errors)) => diagnostics.extend(errors),
            Err(error) => return Err(error.into()),
        }
    }
    if !diagnostics.is_empty() {
        return Err(weaver::Error::Aspect(diagnostics).into());
    }
    check_setting_targets(&aspects, settings)?;
    Ok((aspects, notes))
}

/// Returns the file name and the text of the aspect that `path` refers to.
fn read_aspect(path: &Path, notes: &mut Vec<String>) -> Result<(String, String)> {
    let argument = path.to_string_lossy();
    // Without an extension, a built-in aspect takes precedence: an executable named `count` is not an aspect.
    let builtin = find_builtin(&argument).filter(|_| path.extension().is_none() || !path.exists());
    if let Some(&BuiltinAspect { name, text }) = builtin {
        if path.extension().is_some() {
            notes.push(format!("there is no {argument} here, so the built-in aspect `{name}` is used"));
        }
        return Ok((format!("{name}.toml"), text.to_owned()));
    }
    if !path.exists() {
        bail!("there is no aspect file {argument}\nnote: the built-in aspects are {}", format_builtin_names());
    }
    let bytes = input::read_file_with_limit(path, Aspect::MAX_BYTES as u64)?;
    let text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    let text = text.with_context(|| format!("{argument} is not UTF-8 text, as an aspect file must be"))?;
    Ok((argument.into_owned(), text))
}

fn check_setting_targets(aspects: &[Aspect], settings: &[Setting]) -> Result<()> {
    let names: Vec<_> = aspects.iter().map(Aspect::name).collect();
    match settings.iter().map(|setting| setting.aspect.as_str()).find(|target| !names.contains(target)) {
        None => Ok(()),
        Some(target) if names.is_empty() => bail!("--set names the aspect `{target}`, but none is given with --aspect"),
        Some(target) => bail!("--set names the aspect `{target}`, but the aspects are {}", names.join(", ")),
    }
}
