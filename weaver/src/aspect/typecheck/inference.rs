//! Infers the types of literals as Rust does: by unification, with `i32` or `f64` as the default.
//!
//! [`Type::Unknown`] unifies with every type, so code that may be valid at some shadow is never rejected early.

use crate::aspect::ast::Number;
use crate::diagnostics::{SourceResult, Span};
use crate::ir::{Expr, Op, Table, Type};
use std::sync::Arc;

/// The types that an inference variable may take.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Constraint {
    Integer,
    Float,
    Unconstrained,
}

struct Variable {
    constraint: Constraint,
    default: Type,
    /// The type that it has been unified with.
    solution: Option<Type>,
}

#[derive(Default)]
pub struct Inference {
    variables: Vec<Variable>,
    literals: Vec<(Number, Span)>,
    /// Whether some type was unknown. If so, a literal that seems out of range may fit once that type is known.
    has_unknown_type: bool,
}

impl Inference {
    pub fn create_variable(&mut self, constraint: Constraint, default: Type) -> Type {
        self.variables.push(Variable { constraint, default, solution: None });
        Type::Variable(self.variables.len() as u32 - 1)
    }

    /// Creates the type of an expression that diverges, or that takes any type.
    pub fn create_unconstrained(&mut self) -> Type {
        self.create_variable(Constraint::Unconstrained, Type::unit())
    }

    pub fn create_literal(&mut self, number: Number, ty: Option<Type>, span: Span) -> Expr {
        let ty = ty.unwrap_or_else(|| match number {
            Number::Integer(_) => self.create_variable(Constraint::Integer, Type::I32),
            Number::Float(..) => self.create_variable(Constraint::Float, Type::F64),
        });
        self.literals.push((number, span));
        Expr::leaf(Op::Literal(self.literals.len() as u32 - 1), ty)
    }

    /// Follows solved variables from `ty`, but not into the elements of a tuple.
    pub fn resolve_shallow(&self, ty: &Type) -> Type {
        let mut ty = ty;
        while let Type::Variable(id) = ty
            && let Some(next) = &self.variables[*id as usize].solution
        {
            ty = next;
        }
        ty.clone()
    }

    /// Resolves `ty` completely, with each unsolved variable taking its default.
    pub fn resolve_with_defaults(&self, ty: &Type) -> Type {
        match self.resolve_shallow(ty) {
            Type::Variable(id) => self.variables[id as usize].default.clone(),
            Type::Tuple(parts) => Type::Tuple(parts.iter().map(|part| self.resolve_with_defaults(part)).collect()),
            known => known,
        }
    }

    /// Whether `ty` is unknown, or satisfies `predicate` once defaults are applied.
    pub fn may_satisfy(&self, ty: &Type, predicate: impl Fn(&Type) -> bool) -> bool {
        let ty = self.resolve_with_defaults(ty);
        ty == Type::Unknown || predicate(&ty)
    }

    pub fn describe_type(&self, ty: &Type) -> String {
        match self.resolve_shallow(ty) {
            Type::Variable(id) if self.variables[id as usize].constraint == Constraint::Integer => {
                "an integer".to_owned()
            }
            Type::Variable(id) if self.variables[id as usize].constraint == Constraint::Float => "a float".to_owned(),
            _ if self.resolve_with_defaults(ty).is_unit() => "no value".to_owned(),
            _ => format!("`{}`", self.resolve_with_defaults(ty)),
        }
    }

    /// Makes `left` and `right` equal, and returns whether that was possible.
    pub fn unify(&mut self, left: &Type, right: &Type) -> bool {
        let constraint = |id: u32| self.variables[id as usize].constraint;
        let (variable, solution) = match (self.resolve_shallow(left), self.resolve_shallow(right)) {
            (left, right) if left == right => return true,
            (Type::Variable(left), Type::Variable(right)) if constraint(left) == Constraint::Unconstrained => {
                (left, Type::Variable(right))
            }
            (Type::Variable(left), Type::Variable(right)) if constraint(right) == Constraint::Unconstrained => {
                (right, Type::Variable(left))
            }
            // The variable with a default other than `i32` or `f64` becomes the representative.
            (Type::Variable(left), Type::Variable(right)) if constraint(left) == constraint(right) => {
                match self.variables[right as usize].default {
                    Type::I32 | Type::F64 => (right, Type::Variable(left)),
                    _ => (left, Type::Variable(right)),
                }
            }
            (Type::Variable(_), Type::Variable(_)) => return false,
            (Type::Variable(id), ty) | (ty, Type::Variable(id)) => match constraint(id) {
                _ if ty == Type::Unknown => (id, ty),
                Constraint::Integer if !ty.is_integer() => return false,
                Constraint::Float if !ty.is_float() => return false,
                _ if self.contains_variable(&ty, id) => return false,
                _ => (id, ty),
            },
            (Type::Tuple(left), Type::Tuple(right)) => {
                return left.len() == right.len()
                    && left.iter().zip(right.iter()).all(|(left, right)| self.unify(left, right));
            }
            (Type::Tuple(parts), Type::Unknown) => return parts.iter().all(|part| self.unify(part, &Type::Unknown)),
            (left, right) => return left == Type::Unknown || right == Type::Unknown,
        };
        self.variables[variable as usize].solution = Some(solution);
        true
    }

    fn contains_variable(&self, ty: &Type, variable: u32) -> bool {
        match self.resolve_shallow(ty) {
            Type::Tuple(parts) => parts.iter().any(|part| self.contains_variable(part, variable)),
            other => other == Type::Variable(variable),
        }
    }

    /// Records that an expression has the type `ty`.
    pub fn record_type(&mut self, ty: &Type) {
        self.has_unknown_type |= *ty == Type::Unknown;
    }

    /// Gives every node of `expr` its final type, and every literal its bits. `is_assigned` marks the mutable locals.
    pub fn finish(&self, expr: Expr, is_assigned: &[bool]) -> SourceResult<Expr> {
        let ty = self.resolve_with_defaults(&expr.ty);
        let op = match expr.op {
            Op::Literal(id) => Op::Const(self.encode_literal(id, &ty)?),
            Op::Const(0) if expr.args.is_empty() => return Ok(Expr::default_of(&ty)),
            Op::Let(local) if is_assigned[local as usize] => Op::SetLocal(local),
            Op::Lookup(table) => {
                let finish_entry =
                    |(key, value): &(_, Expr)| Ok((Clone::clone(key), self.finish(value.clone(), is_assigned)?));
                Op::Lookup(Arc::new(Table {
                    entries: table.entries.iter().map(finish_entry).collect::<SourceResult<_>>()?,
                }))
            }
            op => op,
        };
        let args = expr.args.into_iter().map(|arg| self.finish(arg, is_assigned));
        Ok(Expr { op, ty, args: args.collect::<SourceResult<_>>()? })
    }

    fn encode_literal(&self, literal: u32, ty: &Type) -> SourceResult<u64> {
        match self.literals[literal as usize] {
            (Number::Float(narrow, _), _) if *ty == Type::F32 => Ok(narrow.to_bits().into()),
            (Number::Float(_, wide), _) => Ok(wide.to_bits()),
            (Number::Integer(value), _) if self.has_unknown_type && ty.fit(value).is_none() => Ok(value as u64),
            (Number::Integer(value), span) => ty.fit(value).ok_or_else(|| {
                let hint = format!(
                    "`{ty}` holds {} to {}; a suffix picks another type, as in `5u64`",
                    ty.bounds().0,
                    ty.bounds().1
                );
                span.error(format!("{value} does not fit in `{ty}`"), hint)
            }),
        }
    }
}
