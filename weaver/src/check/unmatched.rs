//! Diagnoses why a pointcut or a pattern matches nothing, and suggests the nearest names.

use crate::aspect::{Kind, Term};
use crate::diagnostics::{Diagnostic, SourceError, find_nearest_names, format_nearest_names};
use crate::ir::Pattern;
use crate::matcher::{ResolvedAspects, ResolvedModule, Rule};
use crate::program::{Opcode, Program};
use format::text::escape_name;

const NO_LINES: &str = "the module has no source lines: build it with debug information";

pub fn list_unused_suppliers<'r>(aspects: &'r ResolvedAspects) -> impl Iterator<Item = Diagnostic> + 'r {
    aspects.functions.iter_enumerated().filter_map(|(id, declared)| {
        let (pattern, span) = declared.function.supplies.as_ref().filter(|(pattern, _)| !pattern.names().is_empty())?;
        if aspects.supplied.values().any(|&(supplier, _)| supplier == id) {
            return None;
        }
        let program = aspects.program;
        let names: Vec<_> = program
            .list_imported_functions()
            .flat_map(|import| program.names().functions.all_names(import.0))
            .collect();
        let hint = suggest_names(pattern, &names).unwrap_or("no import of the module matches".to_owned());
        Some(declared.context.aspect.source.warning(span.error("this function supplies nothing", hint)))
    })
}

/// A misspelt member stays open to all advice, and a misspelt advertisement hides what it should expose.
pub fn list_unmatched_modules<'r>(aspects: &'r ResolvedAspects) -> impl Iterator<Item = Diagnostic> + 'r {
    aspects.modules.iter().filter_map(|ResolvedModule { owner, declaration, .. }| {
        if let Some(hint) = suggest_functions(aspects.program, &declaration.members) {
            return Some(owner.source.warning(declaration.span.error("this open module has no members", hint)));
        }
        let advertised = declaration.advertise.as_ref()?;
        let hint = find_missing_name(aspects.program, vec![(&advertised.term, true)])?;
        Some(owner.source.warning(advertised.span.error("this advertises something that the module lacks", hint)))
    })
}

/// A hint for the first glob of `pattern` that matches none of `names`.
fn suggest_names(pattern: &Pattern, names: &[impl AsRef<str>]) -> Option<String> {
    let parts = pattern.names().into_iter().find_map(|glob| match glob {
        Pattern::Glob(parts) if !glob.matches(names, None) => Some(parts),
        _ => None,
    })?;
    let suggestions: Vec<_> = find_nearest_names(&parts.concat(), names).iter().map(|name| escape_name(name)).collect();
    let message = format!("nothing is called `{}`", escape_name(&parts.join("*")));
    Some(if suggestions.is_empty() { message } else { format!("{message}; {}", format_nearest_names(&suggestions)) })
}

fn matches_function(program: &Program, pattern: &Pattern, mut indices: std::ops::Range<u32>) -> bool {
    indices.any(|index| pattern.matches(&program.names().functions.all_names(index), Some(index)))
}

/// A hint if `pattern` matches no function.
pub fn suggest_functions(program: &Program, pattern: &Pattern) -> Option<String> {
    if matches_function(program, pattern, 0..program.function_count()) {
        return None;
    }
    let names = (0..program.function_count()).flat_map(|index| program.names().functions.all_names(index));
    suggest_names(pattern, &names.collect::<Vec<_>>())
}

/// A hint if `pattern` matches no source file.
fn suggest_files(program: &Program, pattern: &Pattern) -> Option<String> {
    match &program.lines().files[..] {
        files if files.iter().any(|path| pattern.matches_path(path)) => None,
        [first, ..] => Some(format!("no source file matches; their paths are like `{}`", escape_name(first))),
        [] => Some(NO_LINES.to_owned()),
    }
}

/// A hint if `pattern` matches no instruction to which advice applies. Advice that `encloses` needs one that has an end.
pub fn suggest_instructions(pattern: &Pattern, encloses: bool) -> Option<String> {
    let opcodes: Vec<_> = Opcode::ALL.iter().filter(|opcode| pattern.matches(&[opcode.name()], None)).collect();
    let hint = match opcodes[..] {
        [] => return suggest_names(pattern, &Opcode::ALL.iter().map(|opcode| opcode.name()).collect::<Vec<_>>()),
        _ if opcodes.iter().all(|opcode| opcode.is_delimiter()) => {
            "a block delimiter, such as `end` or `else`, is not a join point"
        }
        _ if encloses && opcodes.iter().all(|opcode| opcode.is_control()) => {
            "only `before` advice applies to an instruction that branches"
        }
        _ => return None,
    };
    Some(hint.to_owned())
}

/// A hint if `execution(pattern)` names only imports.
pub fn suggest_call(program: &Program, pattern: &Pattern) -> Option<String> {
    let has_only_imports = matches_function(program, pattern, 0..program.defined().start)
        && !matches_function(program, pattern, program.defined());
    has_only_imports.then(|| "an import has no execution: use `call(..)`".to_owned())
}

/// A hint for advice that has no shadow.
pub fn diagnose_advice(program: &Program, rule: &Rule) -> String {
    let names = program.names();
    let named_count = program.defined().filter(|&index| names.functions.declared_name(index).is_some()).count();
    let is_stripped = 2 * named_count < program.defined().len();
    let stripped_hint =
        if is_stripped { "; the module has few names, so try an export's name or `#INDEX`" } else { "" };
    let suggest_function = |pattern| suggest_functions(program, pattern).map(|hint| hint + stripped_hint);
    let hint = find_first_hint(vec![(&rule.advice.pointcut.term, false)], |term, _| match term {
        Term::Kinded(Kind::Instr, Some(pattern)) => suggest_instructions(pattern, rule.advice.when.encloses()),
        Term::Kinded(Kind::Get | Kind::Set, Some(pattern)) => {
            let globals = (0..program.types().global_count()).flat_map(|index| names.globals.all_names(index));
            suggest_names(pattern, &globals.collect::<Vec<_>>())
        }
        Term::Kinded(Kind::Execution, Some(pattern)) => {
            suggest_call(program, pattern).or_else(|| suggest_function(pattern))
        }
        Term::Kinded(_, Some(pattern)) | Term::Within(pattern) => suggest_function(pattern),
        Term::Kinded(Kind::Line, _) if program.lines().is_empty() => Some(NO_LINES.to_owned()),
        Term::Source(pattern) => suggest_files(program, pattern),
        _ => None,
    });
    hint.unwrap_or("no shadow passes all of its parts; `expect = \"0..\"` allows that".to_owned())
}

/// A `declare` rule with no violation is normal. One that cannot be violated because of a misspelt name is not.
pub fn diagnose_rule(program: &Program, rule: &Rule) -> Option<SourceError> {
    let hint = find_missing_name(program, vec![(&rule.advice.pointcut.term, false)])?;
    Some(rule.advice.pointcut.span.error("this rule names something that the module lacks", hint))
}

/// Advice matches its shadows whatever its `cflow` names, so a misspelling there causes no other warning.
pub fn diagnose_cflow(program: &Program, rule: &Rule) -> Option<SourceError> {
    let mut scopes = Vec::new();
    rule.advice.pointcut.term.walk(&mut |term| {
        if let Term::Cflow { inner, .. } = term {
            scopes.push((&inner.term, true));
        }
    });
    let hint = find_missing_name(program, scopes)?;
    Some(rule.advice.pointcut.span.error("a `cflow` here names something that the module lacks", hint))
}

/// `expect` may allow advice to match nothing, but a misspelt `within` is still an error of the user's.
pub fn diagnose_within(program: &Program, rule: &Rule) -> Option<SourceError> {
    let mut scopes = Vec::new();
    rule.advice.pointcut.term.walk(&mut |term| scopes.extend(matches!(term, Term::Within(_)).then_some((term, true))));
    Some(rule.advice.pointcut.span.error("this aspect matches nothing", find_missing_name(program, scopes)?))
}

/// A hint for the first name in `terms` that the module lacks.
fn find_missing_name(program: &Program, terms: Vec<(&Term, bool)>) -> Option<String> {
    find_first_hint(terms, |term, is_scope| match term {
        Term::Source(pattern) => suggest_files(program, pattern),
        Term::Kinded(Kind::Instr, Some(pattern)) => suggest_instructions(pattern, false),
        Term::Within(pattern) => suggest_functions(program, pattern),
        // A forbidden function may well be absent, so only a similar name indicates a misspelling.
        Term::Kinded(Kind::Execution | Kind::Call, Some(pattern)) => {
            suggest_functions(program, pattern).filter(|hint| is_scope || hint.contains("`; the nearest"))
        }
        _ => None,
    })
}

/// The first hint for any part of `terms`. The flag of each tells whether it is a scope, as everything in a `cflow` is.
fn find_first_hint<'t>(
    mut terms: Vec<(&'t Term, bool)>,
    create_hint: impl Fn(&'t Term, bool) -> Option<String>,
) -> Option<String> {
    let mut hint = None;
    while let Some((term, is_scope)) = terms.pop() {
        term.walk(&mut |term| match term {
            Term::Cflow { inner, .. } => terms.push((&inner.term, true)),
            _ if hint.is_none() => hint = create_hint(term, is_scope),
            _ => {}
        });
    }
    hint
}
