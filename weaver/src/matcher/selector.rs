//! A pointcut resolved against a program: its patterns are sets, and its `cflow`s are clauses.

use super::function_set::FunctionSet;
use crate::aspect::typecheck::Context;
use crate::aspect::{Kind, Kinds, Node, Pointcut, Slot, When};
use crate::ir::{ClauseId, Expr, FunctionSetId};
use crate::program::{FuncIdx, Program};
use fixedbitset::FixedBitSet;
use index_vec::IndexVec;

type FunctionSets = IndexVec<FunctionSetId, FunctionSet>;

pub struct Selector<'a> {
    pub context: Context<'a>,
    pub pointcut: &'a Pointcut,
    pub when: When,
    pub test: Test<'a>,
    /// The `if` tests, with the types of bound values unknown.
    pub conditions: Vec<Expr>,
}

impl Selector<'_> {
    /// Where its pointcut is written, as `PATH:LINE`.
    pub fn describe_location(&self) -> String {
        let source = &self.context.aspect.source;
        format!("{}:{}", source.path, source.line_of(self.pointcut.span))
    }
}

/// Two tests are equal if they differ only in the names that they bind.
#[derive(PartialEq)]
pub enum Test<'a> {
    Kind(Kind),
    Execution(FunctionSetId),
    Call(FunctionSetId),
    Within(FunctionSetId),
    /// A `get` or `set` of the globals with these indices.
    Global(Kind, FixedBitSet),
    /// By opcode.
    Instr(FixedBitSet),
    /// By the index of a source file.
    Source(FixedBitSet),
    /// The instructions at these sorted offsets.
    Offsets(Vec<u32>),
    Constant(bool),
    HasLines,
    Imported,
    Exported,
    Tail,
    Args(&'a [Slot]),
    Result(&'a [Slot]),
    If(Condition<'a>),
    /// With pairs of a binding's index in the clause and its index in this pointcut.
    Cflow(ClauseId, &'a [(u32, u32)]),
    Not(Box<Test<'a>>),
    All(Vec<Test<'a>>),
    Any(Vec<Test<'a>>),
}

pub struct Condition<'a> {
    pub syntax: &'a Node,
    pub generic_code: Expr,
}

impl PartialEq for Condition<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.generic_code == other.generic_code
    }
}

impl Test<'_> {
    fn has_leaf(&self, predicate: impl Fn(&Test) -> bool + Copy) -> bool {
        match self {
            Test::Not(inner) => inner.has_leaf(predicate),
            Test::All(parts) | Test::Any(parts) => parts.iter().any(|part| part.has_leaf(predicate)),
            _ => predicate(self),
        }
    }

    pub(super) fn has_condition(&self) -> bool {
        self.has_leaf(|test| matches!(test, Test::If(_)))
    }

    /// Whether it may depend on the target of a call, which `instr(..)` can match too.
    pub fn depends_on_callee(&self) -> bool {
        self.has_leaf(|test| matches!(test, Test::Call(_) | Test::Imported | Test::Exported))
    }

    /// Whether it selects calls of `import` by more than a lone `*`.
    pub(super) fn names_import(&self, sets: &FunctionSets, import: FuncIdx) -> bool {
        self.has_leaf(|test| match *test {
            Test::Call(set) => sets[set].contains(import) && !sets[set].is_everything,
            _ => *test == Test::Imported,
        })
    }

    /// False only if it matches no shadow of `kinds` in `function`. It decodes no body.
    pub fn may_match(&self, program: &Program, sets: &FunctionSets, function: FuncIdx, kinds: Kinds) -> bool {
        match self {
            Test::Kind(kind) | Test::Global(kind, _) => kinds.has(*kind),
            Test::Instr(_) => kinds.has(Kind::Instr),
            Test::Execution(set) => kinds.has(Kind::Execution) && sets[*set].contains(function),
            Test::Call(set) => {
                let may_match = |target| sets[*set].matches_call(program, target) != Some(false);
                let names_invoke =
                    || program.invokes.by_function.values().any(|&invoke| sets[*set].names_invoke(invoke));
                kinds.has(Kind::Call)
                    && (!function.is_real()
                        || program.summary(function).list_targets().any(may_match)
                        || names_invoke())
            }
            Test::Within(set) => sets[*set].contains(function),
            Test::Constant(value) => *value,
            Test::HasLines => program.has_lines(function),
            Test::All(parts) => parts.iter().all(|part| part.may_match(program, sets, function, kinds)),
            Test::Any(parts) => parts.iter().any(|part| part.may_match(program, sets, function, kinds)),
            _ => true,
        }
    }
}
