//! Advice and residues as typed expression trees. They stay trees until code generation.
//!
//! Every node has the same structure, so one traversal serves all passes. Build nodes with [`Expr::new`], which
//! simplifies them: no later stage sees `true && x` or `2 + 3`.

use super::{Op, Type};
use crate::program::FuncIdx;

/// An operation, the type of its result, and its arguments.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Expr {
    pub op: Op,
    pub ty: Type,
    pub args: Vec<Expr>,
}

impl Expr {
    pub fn leaf(op: Op, ty: Type) -> Expr {
        Expr { op, ty, args: Vec::new() }
    }

    pub fn constant(bits: u64, ty: Type) -> Expr {
        Expr::leaf(Op::Const(bits), ty)
    }

    pub fn text(text: &str) -> Expr {
        Expr::leaf(Op::Text(text.into()), Type::Str)
    }

    pub fn boolean(value: bool) -> Expr {
        Expr::constant(value.into(), Type::Bool)
    }

    pub fn function(function: FuncIdx) -> Expr {
        Expr::constant(function.to_value().into(), Type::Function)
    }

    /// The empty block.
    pub fn nothing() -> Expr {
        Expr::leaf(Op::Block, Type::unit())
    }

    /// The bits of a constant that is not a string.
    pub fn bits(&self) -> Option<u64> {
        if let Op::Const(bits) = self.op { Some(bits) } else { None }
    }

    pub fn is_constant(&self) -> bool {
        matches!(self.op, Op::Const(_) | Op::Text(_))
    }

    pub fn is_true(&self) -> bool {
        self.bits() == Some(1)
    }

    pub fn is_false(&self) -> bool {
        self.bits() == Some(0)
    }

    pub fn is_nothing(&self) -> bool {
        self.op == Op::Block && self.args.is_empty()
    }

    /// Visits every node, parents first.
    pub fn walk<'e>(&'e self, visit: &mut impl FnMut(&'e Expr)) {
        visit(self);
        self.args.iter().for_each(|arg| arg.walk(visit));
    }

    /// Whether the operation of any node satisfies `predicate`.
    pub fn contains(&self, predicate: &impl Fn(&Op) -> bool) -> bool {
        predicate(&self.op) || self.args.iter().any(|arg| arg.contains(predicate))
    }

    /// The number of nodes.
    pub fn size(&self) -> usize {
        1 + self.args.iter().map(Expr::size).sum::<usize>()
    }

    /// Whether control never reaches the code after this expression.
    pub fn diverges(&self) -> bool {
        match self.op {
            Op::Return | Op::Break | Op::Continue | Op::Unreachable | Op::Trap(_) => true,
            Op::If => self.args[1].diverges() && self.args[2].diverges(),
            Op::Block | Op::Drop => self.args.iter().any(Expr::diverges),
            Op::While => self.args[0].is_true() && !self.args[1].contains(&|op| *op == Op::Break),
            _ => false,
        }
    }

    /// Whether every `proceed` in this advice body is in tail position, so that its result is that of the advice.
    pub fn proceeds_last(&self) -> bool {
        fn has_only_tail_proceeds(expr: &Expr, is_tail: bool) -> bool {
            let last_index = expr.args.len().saturating_sub(1);
            let is_tail_arg = |index: usize| match expr.op {
                Op::Block => is_tail && index == last_index,
                Op::If => is_tail && index > 0,
                Op::Return => true,
                _ => false,
            };
            let is_allowed = match expr.op {
                Op::Proceed(_) => is_tail,
                Op::Later(_) => false,
                _ => true,
            };
            is_allowed
                && expr.args.iter().enumerate().all(|(index, arg)| has_only_tail_proceeds(arg, is_tail_arg(index)))
        }
        has_only_tail_proceeds(self, true)
    }
}
