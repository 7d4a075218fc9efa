//! Parsed pointcuts. Named pointcuts and parameters have been expanded, so no later stage sees them.

use super::{Kind, Kinds, Node};
use crate::diagnostics::{Ident, Span};
use crate::ir::{Pattern, Type};

/// A pointcut with the names that it binds.
#[derive(Clone, Debug)]
pub struct Pointcut {
    pub term: Term,
    pub bindings: Vec<Binding>,
    /// The kinds of join point that it can select.
    pub kinds: Kinds,
    pub span: Span,
    /// Its source text, with parameters substituted and white space normalised.
    pub text: String,
}

/// A name that a pointcut binds. Terms and advice refer to it by its index in [`Pointcut::bindings`].
#[derive(Clone, Debug)]
pub struct Binding {
    pub ident: Ident,
    pub origin: Origin,
    /// The type annotation, if there is one.
    pub ty: Option<Type>,
    /// Whether every alternative of the pointcut binds it. Only then can the advice body use it.
    pub always: bool,
}

/// The term that supplies the value of a [`Binding`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Args,
    Result,
    Cflow,
}

/// A primitive pointcut, or a boolean combination of terms.
#[derive(Clone, Debug)]
pub enum Term {
    /// A kind, with its pattern if it takes one.
    Kinded(Kind, Option<Pattern>),
    Within(Pattern),
    Source(Pattern),
    WithinCaller(Pattern),
    AccessesState(Pattern),
    HasFunction(Pattern),
    HasSharedMemory,
    HasLines,
    Imported,
    Exported,
    Tail,
    Args(Vec<Slot>),
    Result(Vec<Slot>),
    If(Node),
    /// Each of `exports` is the index of a binding in `inner`, and that of the outer binding that receives its value.
    Cflow {
        below: bool,
        inner: Box<Pointcut>,
        exports: Vec<(u32, u32)>,
    },
    Not(Box<Term>),
    All(Vec<Term>),
    Any(Vec<Term>),
}

/// An element of the list in `args(..)` or `result(..)`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Slot {
    /// `..`, which matches any number of values.
    Rest,
    /// A name or `_`, which matches one value.
    One { binding: Option<u32>, ty: Option<Type> },
}

impl Term {
    /// Visits this term and its descendants, but not those inside a `cflow`.
    pub fn walk<'t>(&'t self, visit: &mut impl FnMut(&'t Term)) {
        visit(self);
        match self {
            Term::Not(inner) => inner.walk(visit),
            Term::All(parts) | Term::Any(parts) => parts.iter().for_each(|part| part.walk(visit)),
            _ => {}
        }
    }
}
