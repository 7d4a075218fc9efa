//! The names of functions and globals: every name that a pattern can match, and the one that reports display.

use super::ModuleIndex;
use super::demangle::{demangle, strip_return_type};
use crate::FuncIdx;
use crate::source::GoTable;
use rustc_hash::FxHashMap;
use std::borrow::Cow;
use wasmparser::{ExternalKind, Name, NameMap, NameSectionReader};

/// The names of the items of one index space.
#[derive(Default)]
pub struct NameTable<'a> {
    /// From the name section, by index. An item without a name has the empty string.
    declared: Vec<&'a str>,
    /// From Go's tables, by index. These take precedence, since Go mangles the names in the name section.
    go_names: Vec<&'a str>,
    exports: FxHashMap<u32, Vec<&'a str>>,
    /// The module name and the item name of each import.
    imports: Vec<(&'a str, &'a str)>,
    /// The module name and the item name that an import had before a tool minified them.
    original_imports: FxHashMap<u32, (&'a str, &'a str)>,
}

/// The names in a module.
#[derive(Default)]
pub struct Names<'a> {
    /// The names of functions.
    pub functions: NameTable<'a>,
    /// The names of globals.
    pub globals: NameTable<'a>,
    /// Whether the name section names labels.
    pub has_labels: bool,
}

impl<'a> Names<'a> {
    pub(super) fn read(module: &ModuleIndex<'a>) -> Names<'a> {
        let create_table = |imported: &[usize], kind| {
            let imports = imported.iter().map(|&index| (module.imports[index].module, module.imports[index].name));
            let mut table = NameTable { imports: imports.collect(), ..NameTable::default() };
            for export in module.exports.iter().filter(|export| export.kind == kind) {
                table.exports.entry(export.index).or_default().push(export.name);
            }
            table
        };
        let mut functions = create_table(&module.imported_functions, ExternalKind::Func);
        let mut globals = create_table(&module.imported_globals, ExternalKind::Global);
        let mut has_labels = false;
        // Like engines, ignore the rest of the name section after a corrupt subsection.
        let section =
            module.custom("name").map(|section| NameSectionReader::new(module.reader(section.contents.clone())));
        for subsection in section.into_iter().flatten().map_while(Result::ok) {
            match subsection {
                Name::Function(map) => functions.read_name_map(map, module.function_count() as usize),
                Name::Global(map) => globals.read_name_map(map, module.imported_globals.len() + module.globals.len()),
                Name::Label(_) => has_labels = true,
                _ => {}
            }
        }
        if let Some(table) = GoTable::read(module) {
            functions.read_go_names(&table, module.function_count() as usize);
        }
        Names { functions, globals, has_labels }
    }

    /// The name to display for `function`, which may be a pseudo-function. It is `#INDEX` if there is no other.
    pub fn function(&self, function: FuncIdx) -> Cow<'a, str> {
        match function.pseudo_name() {
            Some(name) => name.into(),
            None => self.functions.display_name(function.0).unwrap_or_else(|| format!("#{}", function.0).into()),
        }
    }
}

impl<'a> NameTable<'a> {
    fn read_name_map(&mut self, map: NameMap<'a>, count: usize) {
        self.declared = vec![""; count];
        for naming in map.into_iter().map_while(Result::ok).filter(|naming| (naming.index as usize) < count) {
            self.declared[naming.index as usize] = naming.name;
        }
    }

    /// A name that contradicts the name section is ignored. Some versions abbreviate type arguments as `[...]`.
    fn read_go_names(&mut self, table: &GoTable<'a>, count: usize) {
        self.go_names = vec![""; count];
        for function in table.functions.iter().rev() {
            let (prefix, is_abbreviated) =
                function.name.split_once("[...]").map_or((function.name, false), |(prefix, _)| (prefix, true));
            let is_consistent = |declared: &str| {
                let mangled = mangle_go_name(prefix);
                declared == function.name || declared == mangled || is_abbreviated && declared.starts_with(&mangled)
            };
            if get_name(&self.declared, function.index.0).is_none_or(is_consistent) {
                self.go_names[function.index.index()] = function.name;
            }
        }
    }

    pub(super) fn override_names(&mut self, names: &'a [(FuncIdx, String)], count: usize) {
        self.declared.resize(count, "");
        for (function, name) in names {
            self.declared[function.index()] = name;
            self.go_names.get_mut(function.index()).into_iter().for_each(|go_name| *go_name = "");
        }
    }

    /// The name of the item `index` in Go's tables, or else in the name section.
    pub fn declared_name(&self, index: u32) -> Option<&'a str> {
        get_name(&self.go_names, index).or_else(|| get_name(&self.declared, index))
    }

    pub(super) fn set_original_import(&mut self, index: u32, module: &'a str, name: &'a str) {
        self.original_imports.insert(index, (module, name));
    }

    /// The name under which the item `index` is imported, without its module name, and before any minification.
    pub fn import_name(&self, index: u32) -> Option<&'a str> {
        self.original_imports.get(&index).or(self.imports.get(index as usize)).map(|&(_, name)| name)
    }

    /// Whether the item `index` is exported.
    pub fn is_exported(&self, index: u32) -> bool {
        self.exports.contains_key(&index)
    }

    /// Whether the item `index` is imported.
    pub fn is_imported(&self, index: u32) -> bool {
        (index as usize) < self.imports.len()
    }

    /// The demangled name of the item `index`, or else the name of an export, or else that of its import.
    pub fn display_name(&self, index: u32) -> Option<Cow<'a, str>> {
        let exported = || self.exports.get(&index)?.iter().find(|name| !name.is_empty()).map(|&name| name.into());
        let imported = || self.imports.get(index as usize).map(|(module, name)| format!("{module}.{name}").into());
        self.declared_name(index).map(demangle).or_else(exported).or_else(imported)
    }

    /// Every name by which a pattern can match the item `index`.
    pub fn all_names(&self, index: u32) -> Vec<Cow<'a, str>> {
        let mut names = Vec::new();
        let exports = self.exports.get(&index).into_iter().flatten().copied();
        let import = self.imports.get(index as usize);
        for raw in self.declared_name(index).into_iter().chain(exports).chain(import.map(|&(_, name)| name)) {
            let demangled = demangle(raw);
            names.extend(strip_return_type(&demangled).map(|name| name.to_owned().into()));
            if demangled != raw {
                names.push(demangled);
            }
            names.push(raw.into());
        }
        if let Some(go_name) = get_name(&self.go_names, index) {
            let mangled = get_name(&self.declared, index).map_or_else(|| mangle_go_name(go_name).into(), Cow::from);
            names.extend((mangled != go_name).then_some(mangled));
        }
        names.extend(import.map(|(module, name)| format!("{module}.{name}").into()));
        if let Some(&(module, name)) = self.original_imports.get(&index) {
            names.extend([name.into(), format!("{module}.{name}").into()]);
        }
        names
    }
}

fn get_name<'a>(names: &[&'a str], index: u32) -> Option<&'a str> {
    names.get(index as usize).copied().filter(|name| !name.is_empty())
}

/// The form in which Go's linker writes `name` to the name section.
fn mangle_go_name(name: &str) -> String {
    name.replace(|character: char| !character.is_ascii_alphanumeric() && character != '.', "_")
}
