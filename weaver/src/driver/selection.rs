//! Selects functions by a pattern that the user gives outside an aspect.

use crate::aspect::parse_pattern;
use crate::diagnostics::{Error, ModuleErrorKind, Span, Text, find_nearest_names, format_nearest_names};
use crate::ir::Pattern;
use crate::program::{FuncIdx, ModuleIndex};
use format::text::escape_name;
use std::collections::BTreeSet;

/// A function that has a body.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DefinedFunction {
    /// Its index in the module.
    pub index: u32,
    /// Its name, as reports show it.
    pub name: String,
    /// The size of its body.
    pub bytes: usize,
    /// The pattern that was given to [`list_functions`] matches it.
    pub is_selected: bool,
}

/// Lists the functions of a binary module that have a body. `pattern`, if given, must match one of them.
pub fn list_functions(wasm: &[u8], pattern: Option<&str>) -> Result<Vec<DefinedFunction>, Error> {
    let module = ModuleIndex::read(wasm)?;
    let selected = pattern.map(|pattern| select_functions(&module, pattern)).transpose()?.unwrap_or_default();
    let describe = |function: FuncIdx| DefinedFunction {
        index: function.0,
        name: module.names().function(function).into_owned(),
        bytes: module.body(function).len(),
        is_selected: selected.contains(&function),
    };
    Ok(module.defined().map(FuncIdx).map(describe).collect())
}

/// The functions with a body that `text` matches. There must be one. Text that is no valid pattern is taken as a glob.
pub fn select_functions(module: &ModuleIndex, text: &str) -> Result<BTreeSet<FuncIdx>, Error> {
    let list_names = |index| module.names().functions.all_names(index);
    let pattern = parse_pattern(&Text::generated(text, Span::default())).unwrap_or_else(|_| Pattern::glob(text));
    let selected: BTreeSet<_> =
        module.defined().filter(|&index| pattern.matches(&list_names(index), Some(index))).map(FuncIdx).collect();
    if selected.is_empty() {
        let nearest: Vec<_> = find_nearest_names(text, module.defined().flat_map(list_names))
            .iter()
            .map(|name| escape_name(name))
            .collect();
        let hint = (!nearest.is_empty()).then(|| format_nearest_names(&nearest));
        return Err(ModuleErrorKind::NoSuchFunction { pattern: text.to_owned(), hint }.into());
    }
    Ok(selected)
}
