//! Generates what the binary embeds: the list of built-in aspects, and the JavaScript loader as one module.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=aspects");
    println!("cargo::rerun-if-changed=js");
    let output_directory = PathBuf::from(env::var_os("OUT_DIR").unwrap_or_default());
    fs::write(output_directory.join("builtin_aspects.rs"), list_aspects()?)?;
    fs::write(output_directory.join("weave.mjs"), bundle_loader(Path::new("js/weave.mjs"))?)
}

/// Returns an expression with each file in `aspects/`, so that adding a built-in aspect takes no Rust.
fn list_aspects() -> io::Result<String> {
    let mut paths: Vec<_> =
        fs::read_dir("aspects")?.map(|entry| entry?.path().canonicalize()).collect::<Result<_, _>>()?;
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "toml"));
    paths.sort();
    let entries: String = paths
        .iter()
        .map(|path| (path.file_stem().unwrap_or_default(), path))
        .map(|(name, path)| format!("BuiltinAspect {{ name: {name:?}, text: include_str!({path:?}) }},"))
        .collect();
    Ok(format!("&[{entries}]"))
}

/// Concatenates the module at `entry_path` and its dependencies, in evaluation order, after the entry's opening comment.
///
/// The modules share one scope, so their top-level names must differ; a duplicate is a syntax error in the bundle. An
/// import must have the form `import { NAME, .. } from './PATH';`, without renaming.
fn bundle_loader(entry_path: &Path) -> io::Result<String> {
    let source = fs::read_to_string(entry_path)?.replace("\r\n", "\n");
    let (header, body) = source.split_once("\n\n").unwrap_or(("", &source));
    let mut bundle = format!("{header}\n");
    let body = bundle_imports(entry_path, body, &mut HashSet::new(), &mut bundle)?;
    Ok(format!("{bundle}\n// ---- {}\n\n{}", entry_path.file_name().unwrap_or_default().display(), body.trim_start()))
}

/// Appends to `bundle` each module that `source` imports and that is not in `visited`. Returns `source` without imports.
fn bundle_imports(
    path: &Path,
    source: &str,
    visited: &mut HashSet<PathBuf>,
    bundle: &mut String,
) -> io::Result<String> {
    let mut body = String::new();
    for line in source.lines().filter(|line| !line.starts_with("/** @import ")) {
        if !line.starts_with("import ") {
            if !(line.is_empty() && body.ends_with("\n\n")) {
                body.extend([line, "\n"]);
            }
            continue;
        }
        let specifier = line
            .strip_prefix("import { ")
            .and_then(|rest| rest.strip_suffix("';")?.split_once(" } from '"))
            .filter(|(names, specifier)| !names.contains(" as ") && specifier.starts_with('.'))
            .map(|(_, specifier)| specifier)
            .ok_or_else(|| io::Error::other(format!("{}: cannot bundle `{line}`", path.display())))?;
        let dependency_path = path.with_file_name(specifier).canonicalize()?;
        if visited.insert(dependency_path.clone()) {
            let dependency = bundle_imports(&dependency_path, &fs::read_to_string(&dependency_path)?, visited, bundle)?;
            let file_name = dependency_path.file_name().unwrap_or_default().display();
            bundle.push_str(&format!("\n// ---- {file_name}\n{dependency}").replace("\nexport ", "\n"));
        }
    }
    Ok(body)
}
