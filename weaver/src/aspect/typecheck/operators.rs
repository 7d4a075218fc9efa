//! Checks the operands of advice's operators and casts, by Rust's rules.

use super::checker::{Checker, create_node};
use crate::aspect::Node;
use crate::aspect::ast::{Form, Number};
use crate::diagnostics::{SourceResult, Span};
use crate::ir::{Binary, Expr, Op, Type, Unary};

impl Checker<'_> {
    pub fn check_unary(&mut self, operator: Unary, operand: &Node) -> SourceResult<Expr> {
        let value = self.check_expression(operand)?;
        match operator {
            Unary::Negate => self.require_type(operand.span, &value.ty, "a number", Type::is_number)?,
            Unary::Not => self.require_type(operand.span, &value.ty, "an integer or `bool`", is_integer_or_bool)?,
        }
        Ok(create_node(Op::Unary(operator), value.ty.clone(), [value]))
    }

    /// Checks that `operator` applies to a left operand of the type `ty` at `span`, and checks the operand `right`.
    pub fn check_right_operand(&mut self, operator: Binary, span: Span, ty: &Type, right: &Node) -> SourceResult<Expr> {
        use Binary::*;
        let second = self.check_expression(right)?;
        if !matches!(operator, ShiftLeft | ShiftRight) {
            self.unify(right.span, &second.ty, ty)?;
        }
        let describe_expected = |description: &str| format!("{description} for `{}`", operator.symbol());
        match operator {
            ShiftLeft | ShiftRight => {
                self.require_type(span, ty, &describe_expected("an integer"), Type::is_integer)?;
                self.require_type(right.span, &second.ty, &describe_expected("an integer"), Type::is_integer)?;
                return Ok(create_node(Op::Cast, ty.clone(), [second]));
            }
            Equal | NotEqual => self.require_type(span, ty, &describe_expected("one plain value"), |ty| {
                !matches!(ty, Type::Opaque(_) | Type::Tuple(_))
            })?,
            And | Or | Xor => {
                self.require_type(span, ty, &describe_expected("an integer or `bool`"), is_integer_or_bool)?
            }
            _ if operator.is_comparison() => self
                .require_type(span, ty, &describe_expected("a number"), |ty| ty.is_float() || is_integer_or_bool(ty))?,
            _ => self.require_type(span, ty, &describe_expected("a number"), Type::is_number)?,
        }
        Ok(second)
    }

    pub fn check_cast(&mut self, span: Span, operand: &Node, ty: &Type) -> SourceResult<Expr> {
        let value = self.check_expression(operand)?;
        // As in Rust, a literal takes the type that it is cast to, if it can.
        let takes_type = match &operand.form {
            Form::Number(Number::Integer(n), None) => ty.fit(*n).is_some(),
            Form::Number(Number::Float(..), None) => true,
            Form::Name(name) => self
                .find_numeric_param(name)
                .is_some_and(|number| !matches!(number, Number::Integer(n) if ty.fit(n).is_none())),
            _ => false,
        };
        if takes_type {
            self.inference.unify(&value.ty, ty);
        }
        let is_convertible =
            |from: &Type| from == ty || ty.is_number() && from.is_number() || ty.is_integer() && *from == Type::Bool;
        if !self.inference.may_satisfy(&value.ty, is_convertible) {
            let hint = if *ty == Type::Bool {
                "compare it, as in `x != 0`"
            } else {
                "`as` converts numbers, and `bool` to integers"
            };
            return Err(
                span.error(format!("cannot convert {} to `{ty}`", self.inference.describe_type(&value.ty)), hint)
            );
        }
        Ok(create_node(Op::Cast, ty.clone(), [value]))
    }
}

fn is_integer_or_bool(ty: &Type) -> bool {
    ty.is_integer() || *ty == Type::Bool
}
