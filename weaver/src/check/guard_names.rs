//! Rejects a guard that would match nothing and pass: it names what the module has no names or source lines for, or the
//! execution of an import.

use crate::aspect::{Aspect, Kind, Term, When};
use crate::diagnostics::{Error, WeaveOption};
use crate::ir::Pattern;
use crate::program::Program;
use crate::toolchain::{go, wasi};
use format::module::NameTable;
use format::text::escape_name;
use std::ops::Range;

/// Checks each `declare` error, and all the advice of an aspect that has `guard = true`.
pub fn check_guard_names(program: &Program, aspects: &[Aspect]) -> Result<(), Error> {
    let mut errors = Vec::new();
    for aspect in aspects {
        let guards = aspect.advice.iter().filter(|advice| match advice.when {
            When::DeclareError => true,
            when => aspect.is_guard && !when.declares(),
        });
        for pointcut in guards.map(|advice| &advice.pointcut) {
            if let Some(name) = find_import_execution(program, &pointcut.term) {
                let message = format!("this guard names the execution of `{name}`, which is an import and has no body");
                errors.push(aspect.source.error(pointcut.span.error(message, format!("write `call({name})`"))));
            } else if let Some((message, hint, option)) = find_unresolved(program, &pointcut.term, true, false) {
                errors.push(aspect.source.error(pointcut.span.error(message, hint)).with_option(option));
            }
        }
    }
    if errors.is_empty() { Ok(()) } else { Err(Error::Aspect(errors)) }
}

/// The first name in an `execution` that matches only imports, unless a `call` in `term` covers those.
fn find_import_execution(program: &Program, term: &Term) -> Option<String> {
    let functions = NameScope { program, names: &program.names().functions, defined: program.defined() };
    let (mut executed_names, mut call_patterns) = (Vec::new(), Vec::new());
    term.walk(&mut |term| match term {
        Term::Kinded(Kind::Execution, Some(pattern)) => executed_names.extend(pattern.names()),
        Term::Kinded(Kind::Call, Some(pattern)) => call_patterns.push(pattern),
        _ => {}
    });
    executed_names.into_iter().find_map(|name| {
        let Pattern::Glob(parts) = name else { return None };
        let import = (0..functions.defined.start).find(|&import| functions.matches_any(name, import..import + 1))?;
        let is_covered = call_patterns.iter().any(|pattern| functions.matches_any(pattern, import..import + 1));
        (parts.len() == 1 && !is_covered && !functions.matches_any(name, functions.defined.clone()))
            .then(|| escape_name(&parts[0]))
    })
}

/// Returns a message, a hint, and the option that would help. A name under a negation can only add matches, so only `is_positive` ones count.
fn find_unresolved(
    program: &Program,
    term: &Term,
    is_positive: bool,
    only_imports: bool,
) -> Option<(String, String, Option<WeaveOption>)> {
    let functions = NameScope { program, names: &program.names().functions, defined: program.defined() };
    let (name, hint) = match term {
        Term::Not(inner) => return find_unresolved(program, inner, !is_positive, false),
        Term::Cflow { inner, .. } => return find_unresolved(program, &inner.term, is_positive, false),
        Term::All(parts) | Term::Any(parts) => {
            let is_conjunction = is_positive && matches!(term, Term::All(_));
            let only_imports =
                only_imports || is_conjunction && parts.iter().any(|part| matches!(part, Term::Imported));
            let is_absent = |part: &Term| match part {
                Term::Kinded(Kind::Call, Some(pattern)) => functions.is_absent_import(pattern, only_imports),
                _ => false,
            };
            if is_conjunction && parts.iter().any(is_absent) {
                return None;
            }
            return parts.iter().find_map(|part| find_unresolved(program, part, is_positive, only_imports));
        }
        Term::Source(_) | Term::HasLines | Term::Kinded(Kind::Line, _) if is_positive && program.lines().is_empty() => {
            let message = "this guard depends on source lines, and the module has none".to_owned();
            return Some((message, "build the module with debug information".to_owned(), None));
        }
        Term::Kinded(Kind::Call | Kind::Get | Kind::Set, _) if only_imports => return None,
        Term::Kinded(Kind::Get | Kind::Set, Some(pattern)) => {
            let defined = program.imported_globals.len() as u32..program.types().global_count();
            let globals = NameScope { program, names: &program.names().globals, defined };
            let name = globals.find_unresolved(pattern, is_positive, true)?;
            let message = format!("this guard names the global `{name}`, and the module's globals have no names");
            return Some((message, "keep the name section, or write `#INDEX`".to_owned(), None));
        }
        Term::Kinded(Kind::Call, Some(pattern)) => {
            (functions.find_unresolved(pattern, is_positive, true)?, "; for an import, write `MODULE.NAME`")
        }
        Term::Kinded(Kind::Execution, Some(pattern))
        | Term::Within(pattern)
        | Term::WithinCaller(pattern)
        | Term::AccessesState(pattern)
        | Term::HasFunction(pattern) => (functions.find_unresolved(pattern, is_positive, false)?, ""),
        _ => return None,
    };
    Some((
        format!("this guard names the function `{name}`, and the module's functions have no names"),
        format!("keep the name section, or write `#INDEX`{hint}"),
        Some(WeaveOption::Names),
    ))
}

/// The functions or the globals of a module.
struct NameScope<'s> {
    program: &'s Program<'s>,
    names: &'s NameTable<'s>,
    /// The indices of those that are not imports.
    defined: Range<u32>,
}

impl NameScope<'_> {
    /// Whether none has a name in the name section, or most have no name at all.
    fn is_stripped(&self) -> bool {
        let undeclared = || self.defined.clone().filter(|&index| self.names.declared_name(index).is_none());
        let anonymous_count = undeclared().filter(|&index| !self.names.is_exported(index)).count();
        !self.defined.is_empty() && undeclared().count() == self.defined.len()
            || 2 * anonymous_count > self.defined.len()
    }

    fn matches_any(&self, pattern: &Pattern, mut indices: Range<u32>) -> bool {
        indices.any(|index| pattern.matches(&self.names.all_names(index), Some(index)))
    }

    /// Whether a glob has the form `MODULE.NAME`. Go's functions have that form too.
    fn is_import_name(&self, glob: &str) -> bool {
        let imports = || self.program.imports.iter().map(|import| import.module);
        glob.rsplit_once('.').is_some_and(|(module, _)| {
            let is_known = wasi::MODULES.into_iter().chain(imports()).any(|known| known == module);
            is_known || module.starts_with("wasi") || !go::is_go_module(self.program) && !module.contains('.')
        })
    }

    fn is_absent_import(&self, pattern: &Pattern, only_imports: bool) -> bool {
        let names = pattern.names();
        let is_import = |name: &&Pattern| matches!(name, Pattern::Glob(parts) if self.is_import_name(&parts.join("*")));
        (only_imports || !names.is_empty() && names.iter().all(is_import))
            && !self.matches_any(pattern, 0..self.defined.start)
    }

    /// The first glob that may stand for something without a name.
    fn find_unresolved(&self, pattern: &Pattern, is_positive: bool, allows_imports: bool) -> Option<String> {
        match pattern {
            Pattern::Not(inner) => self.find_unresolved(inner, !is_positive, allows_imports),
            Pattern::All(parts) | Pattern::Any(parts) => {
                parts.iter().find_map(|part| self.find_unresolved(part, is_positive, allows_imports))
            }
            Pattern::Glob(parts) if is_positive && !pattern.is_everything() => {
                let glob = parts.join("*");
                let is_resolved = ["", "(outside)", "(advice)", "(instance)"].contains(&glob.as_str())
                    || !self.is_stripped()
                    || parts.len() == 1 && self.matches_any(pattern, 0..self.defined.end)
                    || allows_imports
                        && (self.is_import_name(&glob) || self.matches_any(pattern, 0..self.defined.start));
                (!is_resolved).then(|| escape_name(&glob))
            }
            _ => None,
        }
    }
}
