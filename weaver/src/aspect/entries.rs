//! The entries of an aspect file other than state: advice, functions, libraries and open modules.

use super::ast::Header;
use super::{Node, Pointcut, tracematch};
use crate::diagnostics::{Ident, Span};
use crate::ir::Pattern;
use crate::program::Signature;
use std::ops::RangeInclusive;

/// The kind of an advice or a declaration.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum When {
    Before,
    Around,
    After,
    AfterReturning,
    AfterThrowing,
    DeclareWarning,
    DeclareError,
}

impl When {
    pub const ADVICE: [(&str, When); 5] = [
        ("before", When::Before),
        ("around", When::Around),
        ("after", When::After),
        ("after_returning", When::AfterReturning),
        ("after_throwing", When::AfterThrowing),
    ];
    pub const DECLARE: [(&str, When); 2] = [("warning", When::DeclareWarning), ("error", When::DeclareError)];

    /// The key that introduces it in an aspect file.
    pub fn key(self) -> &'static str {
        When::ADVICE.iter().chain(&When::DECLARE).find(|(_, when)| *when == self).expect("every kind is listed").0
    }

    pub fn is_after(self) -> bool {
        matches!(self, When::After | When::AfterReturning | When::AfterThrowing)
    }

    /// Whether it is a `[[declare]]`.
    pub fn declares(self) -> bool {
        matches!(self, When::DeclareWarning | When::DeclareError)
    }

    /// Whether it needs a join point that completes, because it runs code afterwards.
    pub fn encloses(self) -> bool {
        self == When::Around || self.is_after()
    }
}

/// An `[[advice]]`, or a `[[declare]]`, which is advice with a message and no code.
pub struct Advice {
    pub when: When,
    pub pointcut: Pointcut,
    pub body: Node,
    /// The allowed number of shadows, and that range as written.
    pub expect: Option<(RangeInclusive<u64>, Ident)>,
    /// Empty unless it is a `[[declare]]`.
    pub message: String,
    /// Set if it is a symbol of a `[[tracematch]]`, which has no body of its own.
    pub symbol: Option<tracematch::Symbol>,
}

impl Advice {
    /// Whether it is a symbol that has the same [`code`](Advice::code) as the preceding advice.
    pub fn shares_code(&self) -> bool {
        self.symbol.as_ref().is_some_and(|symbol| symbol.index_in_event > 0)
    }

    /// The code that runs, and the pointcut whose bindings that code refers to.
    pub fn code(&self) -> (&Node, &Pointcut) {
        self.symbol.as_ref().map_or((&self.body, &self.pointcut), |symbol| (&symbol.event.code, &symbol.event.pointcut))
    }
}

/// A `[[function]]`.
pub struct Function {
    /// `None` if it takes the signature of each import that it supplies.
    pub header: Option<Header>,
    /// `None` if it is a listener, which the host supplies.
    pub body: Option<Node>,
    /// The imports that it replaces.
    pub supplies: Option<(Pattern, Span)>,
    pub export: Option<Ident>,
    pub span: Span,
}

/// An entry of `[libraries]`: a core module whose exports advice can call.
pub struct Library {
    pub ident: Ident,
    pub bytes: Vec<u8>,
    pub has_memory: bool,
    /// Each exported function's name, index and type.
    pub exports: Vec<(String, u32, Signature)>,
}

/// A `[[module]]`.
pub struct OpenModule {
    pub members: Pattern,
    pub advertise: Option<Pointcut>,
    pub span: Span,
}
