//! Enforces the layering of `weaver/src` that the table in `docs/architecture.md` defines.
//!
//! A directory may import only from itself, from the directories above it in that table, and from `BASE_MODULES`.
//! It must name an item by the item's own path, never through a re-export of `lib.rs`.

use proc_macro2::{Delimiter, TokenStream, TokenTree};
use std::path::Path;
use testkit::paths::{list_files, read_text, resolve_path};

const SECTION_HEADING: &str = "## The weaver";
/// Top-level files that every directory may import. They may import nothing from the crate.
const BASE_MODULES: [&str; 2] = ["indices", "options"];

/// The segments of a path, or of a module relative to the crate root.
type Segments = Vec<String>;

/// Returns the directories in the table under `SECTION_HEADING`, in order.
fn parse_layers(markdown: &str) -> Vec<&str> {
    let section = markdown.lines().skip_while(|line| *line != SECTION_HEADING).skip(1);
    let rows = section.take_while(|line| !line.starts_with("## ")).filter_map(|line| line.strip_prefix('|'));
    let code_spans = rows.filter_map(|row| row.trim_start().strip_prefix('`')?.split('`').next());
    code_spans.filter_map(|span| span.strip_suffix('/')).filter(|name| !name.contains('/')).collect()
}

fn is_ident(token: &TokenTree, expected: &str) -> bool {
    matches!(token, TokenTree::Ident(ident) if ident == expected)
}

fn is_punct(token: &TokenTree, expected: char) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == expected)
}

fn starts_with_separator(tokens: &[TokenTree]) -> bool {
    matches!(tokens, [first, second, ..] if is_punct(first, ':') && is_punct(second, ':'))
}

/// Parses the path or `use` tree at the start of `tokens`, relative to `prefix`, and adds each leaf to `paths`.
/// Returns the remaining tokens.
fn expand_path<'t>(tokens: &'t [TokenTree], mut prefix: Segments, paths: &mut Vec<Segments>) -> &'t [TokenTree] {
    let [first, rest @ ..] = tokens else { return tokens };
    match first {
        TokenTree::Group(group) if group.delimiter() == Delimiter::Brace => {
            for subtree in Vec::from_iter(group.stream()).split(|token| is_punct(token, ',')) {
                expand_path(subtree, prefix.clone(), paths);
            }
            return rest;
        }
        _ if is_ident(first, "crate") => prefix.clear(),
        _ if is_ident(first, "super") => _ = prefix.pop(),
        _ if is_ident(first, "self") => {}
        TokenTree::Ident(ident) => prefix.push(ident.to_string()),
        // A glob, a turbofish or a macro variable ends the path.
        _ => {
            paths.push(prefix);
            return tokens;
        }
    }
    if starts_with_separator(rest) {
        return expand_path(&rest[2..], prefix, paths);
    }
    paths.push(prefix);
    rest
}

/// Adds to `paths` every path in `stream` that starts with `crate`, `super` or `self`, resolved against `module`.
fn collect_paths(stream: TokenStream, module: &[String], paths: &mut Vec<Segments>) {
    let all_tokens = Vec::from_iter(stream);
    let mut tokens = &all_tokens[..];
    while let [first, rest @ ..] = tokens {
        let is_parent = is_ident(first, "crate") || is_ident(first, "super");
        let is_alias = is_parent && rest.first().is_some_and(|next| is_ident(next, "as"));
        tokens = match (first, rest) {
            _ if is_alias || (is_parent || is_ident(first, "self")) && starts_with_separator(rest) => {
                expand_path(tokens, module.to_vec(), paths)
            }
            (_, [TokenTree::Ident(name), TokenTree::Group(body), rest @ ..]) if is_ident(first, "mod") => {
                collect_paths(body.stream(), &[module, &[name.to_string()]].concat(), paths);
                rest
            }
            (TokenTree::Group(group), _) => {
                collect_paths(group.stream(), module, paths);
                rest
            }
            _ => rest,
        };
    }
}

/// Checks the file `path`, relative to `weaver/src`, whose contents are `source`. Returns a message for each violation.
fn find_violations(layers: &[&str], path: &Path, source: &str) -> Vec<String> {
    let mut module: Segments = path.with_extension("").iter().map(|part| part.to_string_lossy().into_owned()).collect();
    let is_top_level_file = module.len() == 1;
    module.pop_if(|segment| segment == "mod");
    let owner = module[0].as_str();
    let allowed_modules = match layers.iter().position(|layer| *layer == owner) {
        _ if is_top_level_file && owner == "lib" => return Vec::new(),
        _ if is_top_level_file && BASE_MODULES.contains(&owner) => vec![owner],
        Some(index) => [&BASE_MODULES[..], &layers[..=index]].concat(),
        None => return vec![format!("`{owner}` is not in the table under \"{SECTION_HEADING}\"")],
    };

    let mut paths = Vec::new();
    collect_paths(source.parse().expect("the file has valid Rust tokens"), &module, &mut paths);
    let describe_violation = |segments: &Segments| {
        let target = segments.first().map_or("", String::as_str);
        let reason = if allowed_modules.contains(&target) {
            return None;
        } else if layers.contains(&target) || BASE_MODULES.contains(&target) {
            format!("`{owner}` may not import `{target}`")
        } else {
            format!("`{target}` is not a listed directory; imports through lib.rs are not allowed")
        };
        Some(format!("crate::{}: {reason}", segments.join("::")))
    };
    paths.iter().filter_map(describe_violation).collect()
}

#[test]
fn weaver_directories_import_only_earlier_layers() {
    let markdown = read_text(&resolve_path("docs/architecture.md")).unwrap();
    let layers = parse_layers(&markdown);
    assert!(!layers.is_empty(), "docs/architecture.md has no table of directories under \"{SECTION_HEADING}\"");
    let source_directory = resolve_path("weaver/src");
    let mut messages = Vec::new();
    for path in list_files(&source_directory, "rs").unwrap() {
        let relative_path = path.strip_prefix(&source_directory).unwrap();
        let violations = find_violations(&layers, relative_path, &read_text(&path).unwrap());
        messages.extend(violations.iter().map(|violation| format!("{}: {violation}", relative_path.display())));
    }
    assert!(messages.is_empty(), "\n{}", messages.join("\n"));
}

#[test]
fn layers_are_read_from_the_weaver_section_only() {
    let markdown =
        "| `a/` |\n## The weaver\n| directory |\n| `ir/` | x |\n| `lib.rs` |\n| `plan/` |\n## Other\n| `b/` |";
    assert_eq!(parse_layers(markdown), ["ir", "plan"]);
}

fn count_violations(path: &str, source: &str) -> usize {
    find_violations(&["ir", "plan", "link"], Path::new(path), source).len()
}

#[test]
fn permitted_imports_pass() {
    for (path, source) in [
        ("plan/a.rs", "use crate::{ir::{self, Expr}, indices::Id, plan::*}; use super::{A, b::B};"),
        ("plan/mod.rs", "use super::ir::Expr; mod tests { use super::*; }"),
        ("plan/a.rs", "pub(crate) fn f(&self) { self.g(\"crate::link\") } /// [`crate::link`]\npub(super) struct A;"),
        ("options.rs", "mod tests { use super::*; }"),
        ("lib.rs", "pub use crate::link::A;"),
    ] {
        assert_eq!(count_violations(path, source), 0, "{path}: {source}");
    }
}

#[test]
fn forbidden_imports_are_detected() {
    for (path, source) in [
        ("plan/a.rs", "use crate::link::A;"),
        ("plan/a.rs", "use crate::{ir::Expr, {link::A as B},};"),
        ("plan/a.rs", "use {crate::link::A, std::fmt};"),
        ("plan/a.rs", "fn f() { g!(crate::ir::h::<crate::link::A>()) }"),
        ("plan/a.rs", "macro_rules! m { () => { $crate::link::f() } }"),
        ("plan/a.rs", "use super::super::link::A;"),
        ("plan/a.rs", "use super::{A, super::link};"),
        ("plan/mod.rs", "fn f() { super::link::f() }"),
        ("plan/mod.rs", "mod tests { use super::super::link; }"),
        ("plan/mod.rs", "use super::*;"),
        ("plan/a.rs", "use crate::Error;"),
        ("plan/a.rs", "use crate as root;"),
        ("indices.rs", "use crate::options::Options;"),
        ("options.rs", "use super::ir::Expr;"),
        ("emit/a.rs", ""),
        ("error.rs", ""),
    ] {
        assert_eq!(count_violations(path, source), 1, "{path}: {source}");
    }
}
