//! Parses pointcuts. Named pointcuts and parameters are expanded here, so no later stage sees them.

use super::pattern::read_pattern;
use super::reader::{BooleanSyntax, Reader};
use super::{lexer, syntax};
use crate::aspect::params::Params;
use crate::aspect::{Binding, Kind, Kinds, Node, Origin, Pointcut, Slot, Term};
use crate::diagnostics::{Ident, SourceResult, Text, suggest};
use crate::ir::Type;
use format::text::format_thousands;
use std::collections::BTreeSet;

/// The maximum number of terms in one pointcut, after named pointcuts are expanded.
const MAX_TERMS: u32 = 20_000;
/// The maximum number of values in `args(..)`. Engines allow no function to have more parameters.
const MAX_VALUES: usize = 1000;

impl BooleanSyntax for Term {
    fn not(self) -> Term {
        Term::Not(Box::new(self))
    }

    fn all(parts: Vec<Term>) -> Term {
        Term::All(
            parts.into_iter().flat_map(|part| if let Term::All(inner) = part { inner } else { vec![part] }).collect(),
        )
    }

    fn any(parts: Vec<Term>) -> Term {
        Term::Any(parts)
    }
}

impl Term {
    /// The kinds of join point that it selects, or `None` if some alternative names no kind.
    fn collect_kinds(&self) -> Option<Kinds> {
        match self {
            Term::Kinded(kind, _) => Some(Kinds::of(&[*kind])),
            Term::All(parts) => parts.iter().filter_map(Term::collect_kinds).reduce(Kinds::or),
            Term::Any(parts) => {
                parts.iter().try_fold(Kinds::default(), |kinds, part| Some(kinds.or(part.collect_kinds()?)))
            }
            _ => None,
        }
    }

    /// The indices of the bindings that every match binds. Binding one twice in a match is an error.
    fn find_always_bound(&self, bindings: &[Binding]) -> SourceResult<BTreeSet<u32>> {
        let visit_parts = |parts: &[Term]| {
            parts.iter().map(|part| part.find_always_bound(bindings)).collect::<SourceResult<Vec<_>>>()
        };
        let bound: Vec<u32> = match self {
            Term::Args(slots) | Term::Result(slots) => slots
                .iter()
                .filter_map(|slot| if let Slot::One { binding, .. } = slot { *binding } else { None })
                .collect(),
            Term::Cflow { exports, .. } => exports.iter().map(|&(_, outer)| outer).collect(),
            Term::All(parts) => visit_parts(parts)?.into_iter().flatten().collect(),
            Term::Any(parts) => {
                visit_parts(parts)?.into_iter().reduce(|left, right| &left & &right).into_iter().flatten().collect()
            }
            _ => Vec::new(),
        };
        let mut distinct = BTreeSet::new();
        match bound.into_iter().find(|&binding| !distinct.insert(binding)).map(|index| &bindings[index as usize].ident)
        {
            Some(duplicate) => Err(duplicate
                .span
                .error(format!("`{}` is bound twice", duplicate.name), "give each value its own name")),
            None => Ok(distinct),
        }
    }
}

/// The names that a pointcut may refer to.
#[derive(Clone, Copy)]
pub struct PointcutScope<'a> {
    pub params: &'a Params,
    /// The entries of `[pointcuts]`.
    pub named: &'a [(Ident, Text)],
    /// The variables of a tracematch. A binding with one of these names needs no type annotation.
    pub variables: &'a [(Ident, Type)],
}

impl<'a> PointcutScope<'a> {
    fn create_parser(self) -> Parser<'a> {
        Parser { scope: self, bindings: Vec::new(), expanding: Vec::new(), term_count: 0 }
    }

    pub fn parse_pointcut(self, text: &Text) -> SourceResult<Pointcut> {
        let text = self.params.substitute(text)?;
        Reader::read_all(&text, |reader| self.create_parser().parse_pointcut(reader))
    }

    /// Checks a named pointcut, which may be a filter with no join point of its own.
    pub fn check_named_pointcut(self, name: &Ident, text: &Text) -> SourceResult<()> {
        if Kind::NAMED.iter().map(|&(name, _)| name).chain(FILTERS).any(|builtin| builtin == name.name) {
            return Err(name.span.error(format!("`{}` is a built-in pointcut", name.name), "choose another name"));
        }
        self.create_parser().expand_named(name, text, 0).map(drop)
    }
}

const FILTERS: [&str; 11] =
    ["within", "source", "has_lines", "imported", "exported", "tail", "args", "result", "if", "cflow", "cflowbelow"];
/// A format 1 file may have named pointcuts with these names, so a named pointcut shadows the filter.
const UNRESERVED_FILTERS: [&str; 4] = ["within_caller", "accesses_state", "has_function", "has_shared_memory"];

struct Parser<'a> {
    scope: PointcutScope<'a>,
    bindings: Vec<Binding>,
    /// The named pointcuts that are being expanded, outermost first.
    expanding: Vec<String>,
    term_count: u32,
}

impl Parser<'_> {
    fn parse_pointcut(&mut self, reader: &mut Reader) -> SourceResult<Pointcut> {
        let outer = std::mem::take(&mut self.bindings);
        reader.peek_rest();
        let start = reader.offset;
        let term = reader.read_boolean_expression(&mut |reader| self.parse_term(reader))?;
        let mut bindings = std::mem::replace(&mut self.bindings, outer);
        let text = reader.text.string[start..reader.offset].trim_end();
        let span = reader.text.span(start..start + text.len());
        for binding in term.find_always_bound(&bindings)? {
            bindings[binding as usize].always = true;
        }
        let hint = "filters only narrow a join point: add one, as in `execution(*) && ..` or `call(*) && ..`";
        let kinds = term.collect_kinds().ok_or_else(|| span.error("this pointcut names no join point", hint))?;
        Ok(Pointcut { term, bindings, kinds, span, text: text.split_whitespace().collect::<Vec<_>>().join(" ") })
    }

    fn expand_named(&mut self, name: &Ident, text: &Text, depth: u32) -> SourceResult<Term> {
        if self.expanding.contains(&name.name) {
            return Err(name.span.error(format!("`{}` is defined in terms of itself", name.name), "break the cycle"));
        }
        self.expanding.push(name.name.clone());
        let text = self.scope.params.substitute(text)?;
        // Long patterns cost memory too, so each 256 bytes count as a term.
        self.term_count += text.string.len() as u32 / 256;
        let term = Reader::read_all(&text, |reader| {
            reader.depth = depth;
            reader.read_boolean_expression(&mut |reader| self.parse_term(reader))
        });
        self.expanding.pop();
        term
    }

    fn parse_term(&mut self, reader: &mut Reader) -> SourceResult<Term> {
        let word = reader.read_word("a pointcut, such as `execution(*)`")?;
        self.term_count += 1;
        if self.term_count > MAX_TERMS {
            let message = format!("this pointcut expands to more than {MAX_TERMS} terms");
            return Err(word.span.error(message, "use patterns instead of repeating named pointcuts"));
        }
        let named = self.scope.named;
        if let Some((_, text)) = named.iter().find(|(ident, _)| ident.name == word.name) {
            if reader.eat("(") {
                reader.expect(")")?;
            }
            return self.expand_named(&word, text, reader.depth);
        }
        let list_builtins = || Kind::NAMED.iter().map(|&(name, _)| name).chain(FILTERS).chain(UNRESERVED_FILTERS);
        if !list_builtins().any(|name| name == word.name) {
            let known = list_builtins().chain(named.iter().map(|(ident, _)| ident.name.as_str()));
            return Err(word.span.error(format!("unknown pointcut `{}`", word.name), suggest(&word.name, known)));
        }
        reader.expect("(")?;
        let term = match (word.name.as_str(), Kind::NAMED.iter().find(|(name, _)| *name == word.name)) {
            (_, Some(&(_, kind @ (Kind::Execution | Kind::Call | Kind::Get | Kind::Set | Kind::Instr)))) => {
                Term::Kinded(kind, Some(read_pattern(reader)?))
            }
            (_, Some(&(_, kind))) => Term::Kinded(kind, None),
            ("within", _) => Term::Within(read_pattern(reader)?),
            ("source", _) => Term::Source(read_pattern(reader)?),
            ("within_caller", _) => Term::WithinCaller(read_pattern(reader)?),
            ("accesses_state", _) => Term::AccessesState(read_pattern(reader)?),
            ("has_function", _) => Term::HasFunction(read_pattern(reader)?),
            ("has_shared_memory", _) => Term::HasSharedMemory,
            ("has_lines", _) => Term::HasLines,
            ("imported", _) => Term::Imported,
            ("exported", _) => Term::Exported,
            ("tail", _) => Term::Tail,
            ("args", _) => Term::Args(self.parse_slots(reader, Origin::Args)?),
            ("result", _) => Term::Result(self.parse_slots(reader, Origin::Result)?),
            ("if", _) => Term::If(parse_condition(reader)?),
            (name, _) => {
                let inner = self.parse_pointcut(reader)?;
                if let Some(Binding { ident, .. }) =
                    inner.bindings.iter().find(|binding| binding.origin == Origin::Result)
                {
                    let hint = "inside a control flow, the join point that began it has not returned yet";
                    return Err(ident.span.error("`cflow` cannot bind a result", hint));
                }
                let bound = (0..).zip(&inner.bindings).filter(|(_, binding)| binding.always);
                let exports = bound.map(|(index, binding)| {
                    Ok((index, self.intern_binding(&binding.ident, Origin::Cflow, &binding.ty)?))
                });
                Term::Cflow {
                    below: name == "cflowbelow",
                    exports: exports.collect::<SourceResult<_>>()?,
                    inner: Box::new(inner),
                }
            }
        };
        reader.expect(")").map(|()| term)
    }

    fn intern_binding(&mut self, ident: &Ident, origin: Origin, ty: &Option<Type>) -> SourceResult<u32> {
        let index = self.bindings.iter().position(|binding| binding.ident.name == ident.name).unwrap_or_else(|| {
            self.bindings.push(Binding { ident: ident.clone(), origin, ty: ty.clone(), always: false });
            self.bindings.len() - 1
        });
        if self.bindings[index].ty != *ty || self.bindings[index].origin != origin {
            let hint = "give each value its own name, or bind it identically in every alternative";
            return Err(ident.span.error(format!("`{}` has two different bindings", ident.name), hint));
        }
        Ok(index as u32)
    }

    fn parse_slots(&mut self, reader: &mut Reader, origin: Origin) -> SourceResult<Vec<Slot>> {
        let mut slots = Vec::new();
        while !reader.peek_rest().starts_with(')') {
            let span = reader.peek_span();
            if slots.len().max(self.bindings.len()) >= MAX_VALUES {
                let message = format!("a pointcut may name at most {} values", format_thousands(MAX_VALUES));
                return Err(span.error(message, "use `..` to skip some"));
            }
            if reader.eat("..") {
                if slots.contains(&Slot::Rest) {
                    return Err(span.error("`..` can appear only once in a list", "use `_` to skip one value"));
                }
                slots.push(Slot::Rest);
            } else {
                let name = reader.read_word("a name, `_` or `..`")?;
                if !lexer::is_name(&name.name) || Type::from_name(&name.name).is_some_and(|ty| ty.is_number()) {
                    let hint = "bind a name, as in `args(n: u32)`, and test its value with `if(n == 1)`";
                    return Err(name.span.error(format!("`{}` cannot name a value", name.name), hint));
                }
                let ty = match reader.eat(":") {
                    true => Some(Type::parse(&reader.read_word("a type, such as `u32`")?)?),
                    false => {
                        self.scope.variables.iter().find(|(ident, _)| ident.name == name.name).map(|(_, ty)| ty.clone())
                    }
                };
                if let Some(ty) = ty.as_ref().filter(|ty| !ty.is_number() && **ty != Type::Bool) {
                    return Err(name.span.error(format!("no operand is a `{ty}`"), "use a numeric type or `bool`"));
                }
                let binding = (name.name != "_").then(|| self.intern_binding(&name, origin, &ty)).transpose()?;
                slots.push(Slot::One { binding, ty });
            }
            if !reader.eat(",") {
                break;
            }
        }
        Ok(slots)
    }
}

/// Reads the expression of an `if(..)`, up to the parenthesis that closes it.
fn parse_condition(reader: &mut Reader) -> SourceResult<Node> {
    let (text, start, mut depth) = (reader.text, reader.offset, 0);
    while let Some(c) = text.string[reader.offset..].chars().next() {
        depth += i32::from(c == '(') - i32::from(c == ')');
        if depth < 0 {
            break;
        }
        reader.offset =
            if c == '"' { lexer::lex_string(text, reader.offset, false)?.1 } else { reader.offset + c.len_utf8() };
    }
    syntax::parse_expression(&text.slice(start..reader.offset))
}
