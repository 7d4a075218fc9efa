//! The type checker's state, and its rules for blocks, statements and results.
//!
//! The other files of this directory add the rules for names, fields, operators and calls. Nodes are built unsimplified,
//! because their types are not final until [`Checker::finish`].

use super::inference::{Constraint, Inference};
use super::{Context, Shape};
use crate::aspect::ast::{Form, Number};
use crate::aspect::{Kinds, Node, Pointcut, When};
use crate::diagnostics::{Ident, SourceResult, Span};
use crate::ir::{Expr, Op, Type};
use format::text::format_thousands;
use wasm_encoder::ValType;

/// The maximum number of names in scope. They are looked up by linear search.
const MAX_NAMES: usize = 1000;

/// How the value of an expression is used.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Usage {
    Value,
    Discarded,
    /// It is the result of the advice or the function.
    Returned,
}

pub(super) struct Checker<'a> {
    pub context: &'a Context<'a>,
    pub shape: &'a Shape,
    pub inference: Inference,
    /// The locals and bindings in scope, innermost last. `None` marks a binding that may be unbound here.
    pub names: Vec<(String, Option<Expr>)>,
    /// For each local, whether it is assigned after its `let`.
    pub is_assigned: Vec<bool>,
    /// `None` in a `[[function]]`, which runs at no join point.
    pub join_point: Option<(Kinds, When)>,
    /// Whether this is a `[[function]]` that takes its signature from each import that it supplies.
    pub has_import_signature: bool,
    /// In `around` advice, the index and name of each binding that `proceed` takes.
    pub proceed_bindings: Option<Vec<(u32, &'a str)>>,
    /// The first access to a memory that the module lacks. It is an error unless folding removes it.
    pub missing_memory_access: Option<Span>,
    /// `None` in advice that returns no value.
    pub result_type: Option<Type>,
    /// How many loops enclose the current node.
    pub loop_depth: u32,
    /// Whether the current node is in code that was generated for a tracematch, which may call intrinsics.
    pub is_generated: bool,
    /// The locals with lower indices are the variables of a tracematch, which are read-only.
    pub first_assignable_local: u32,
}

/// Creates a node without simplifying it.
pub(super) fn create_node(op: Op, ty: Type, args: impl Into<Vec<Expr>>) -> Expr {
    Expr { op, ty, args: args.into() }
}

impl<'a> Checker<'a> {
    pub fn new(context: &'a Context<'a>, shape: &'a Shape) -> Checker<'a> {
        Checker {
            context,
            shape,
            inference: Inference::default(),
            names: Vec::new(),
            is_assigned: Vec::new(),
            join_point: None,
            has_import_signature: false,
            proceed_bindings: None,
            missing_memory_access: None,
            result_type: None,
            loop_depth: 0,
            is_generated: false,
            first_assignable_local: 0,
        }
    }

    /// Puts the bindings of `pointcut` in scope. If `is_body` is set, only those that are always bound may be used.
    pub fn for_shadow(
        context: &'a Context<'a>,
        pointcut: &Pointcut,
        when: When,
        shape: &'a Shape,
        is_body: bool,
    ) -> Checker<'a> {
        let bound = (0..).zip(&pointcut.bindings).zip(&shape.bindings).map(|((index, binding), ty)| {
            let usable = ty.clone().filter(|_| binding.always || !is_body);
            (binding.ident.name.clone(), usable.map(|ty| Expr::leaf(Op::Bound(index), ty)))
        });
        Checker { names: bound.collect(), join_point: Some((pointcut.kinds, when)), ..Checker::new(context, shape) }
    }

    /// Resolves the inferred types in `body`, and folds it.
    pub fn finish(self, body: Expr) -> SourceResult<Expr> {
        let body = self.inference.finish(body, &self.is_assigned)?.fold(&mut |expr| expr);
        let hint =
            "`memory.*` accesses the module's memory; guard it with `if memory.size() != 0` if there may be none";
        match self.missing_memory_access.filter(|_| body.contains(&|op| matches!(op, Op::Load(_) | Op::Store(_)))) {
            Some(span) => Err(span.error("the module has no memory", hint)),
            None => Ok(body),
        }
    }

    pub fn declare_local(&mut self, name: &Ident, value: Expr) -> Expr {
        let local = self.is_assigned.len() as u32;
        self.is_assigned.push(false);
        self.names.push((name.name.clone(), Some(Expr::leaf(Op::Local(local), value.ty.clone()))));
        create_node(Op::Let(local), Type::unit(), [value])
    }

    pub fn check_expression(&mut self, node: &Node) -> SourceResult<Expr> {
        self.check_node(node, Usage::Value)
    }

    pub fn check_as(&mut self, node: &Node, ty: &Type) -> SourceResult<Expr> {
        let value = self.check_expression(node)?;
        self.unify(node.span, &value.ty, ty).map(|()| value)
    }

    /// Like [`Checker::check_as`], for a value that the program receives as bits: a `u32` is accepted for an `i32`.
    pub fn check_as_bits(&mut self, node: &Node, ty: &Type) -> SourceResult<Expr> {
        let value = self.check_expression(node)?;
        self.coerce(node.span, value, ty)
    }

    fn coerce(&mut self, span: Span, value: Expr, ty: &Type) -> SourceResult<Expr> {
        let found = self.inference.resolve_shallow(&value.ty);
        if (found.is_integer() || found == Type::Bool) && ty.is_integer() && found.lowered() == ty.lowered() {
            return Ok(create_node(Op::Reinterpret, ty.clone(), [value]));
        }
        self.unify(span, &value.ty, ty).map(|()| value)
    }

    pub fn unify(&mut self, span: Span, found: &Type, expected: &Type) -> SourceResult<()> {
        if self.inference.unify(found, expected) {
            return Ok(());
        }
        let (from, to) = (self.inference.resolve_with_defaults(found), self.inference.resolve_with_defaults(expected));
        let hint = match to {
            Type::Bool if from.is_number() => "compare it, as in `x != 0`".to_owned(),
            _ if to.is_number() && (from.is_number() || from == Type::Bool) => format!("convert it with `as {to}`"),
            _ if from.is_unit() => "a block yields its last expression, if no `;` follows it".to_owned(),
            _ => "these types do not convert".to_owned(),
        };
        let (expected, found) = (self.inference.describe_type(expected), self.inference.describe_type(found));
        Err(span.error(format!("expected {expected}, found {found}"), hint))
    }

    /// Checks that `ty` may satisfy `predicate`. `description` names the expected types in the error.
    pub fn require_type(
        &mut self,
        span: Span,
        ty: &Type,
        description: &str,
        predicate: impl Fn(&Type) -> bool,
    ) -> SourceResult<()> {
        if self.inference.may_satisfy(ty, predicate) {
            return Ok(());
        }
        let found = self.inference.describe_type(ty);
        Err(span.error(
            format!("expected {description}, found {found}"),
            "`as` converts between numbers, and `bool` to integers",
        ))
    }

    pub fn check_node(&mut self, node: &Node, usage: Usage) -> SourceResult<Expr> {
        let value = match &node.form {
            Form::Block(statements, last) => return self.check_block(node.span, statements, last.as_deref(), usage),
            Form::If(condition, then, otherwise) => {
                return self.check_if(node.span, condition, then, otherwise.as_deref(), usage);
            }
            _ if usage == Usage::Returned => return self.check_result(node),
            _ => self.check_form(node)?,
        };
        self.inference.record_type(&value.ty);
        Ok(if usage == Usage::Discarded { create_node(Op::Drop, Type::unit(), [value]) } else { value })
    }

    fn check_block(
        &mut self,
        span: Span,
        statements: &[Node],
        last: Option<&Node>,
        usage: Usage,
    ) -> SourceResult<Expr> {
        let outer_name_count = self.names.len();
        let mut parts = statements
            .iter()
            .map(|statement| self.check_node(statement, Usage::Discarded))
            .collect::<SourceResult<Vec<_>>>()?;
        let last = match last {
            Some(last) => self.check_node(last, usage)?,
            None => self.check_missing_value(span, usage, parts.iter().any(Expr::diverges))?,
        };
        self.names.truncate(outer_name_count);
        let ty = last.ty.clone();
        parts.push(last);
        Ok(create_node(Op::Block, ty, parts))
    }

    /// The value of a block, an `if` or a `return` that has no expression for it.
    fn check_missing_value(&mut self, span: Span, usage: Usage, diverges: bool) -> SourceResult<Expr> {
        match self.result_type.clone().filter(|_| usage == Usage::Returned) {
            Some(results) if diverges => Ok(Expr::leaf(Op::Unreachable, results)),
            None if diverges && usage == Usage::Value => {
                Ok(Expr::leaf(Op::Unreachable, self.inference.create_unconstrained()))
            }
            Some(results) if !self.inference.may_satisfy(&results, Type::is_unit) => Err(span.error(
                format!("this must yield `{results}`"),
                "end it with a value, such as `proceed()` or `default()`, with no `;` after it",
            )),
            _ => Ok(Expr::nothing()),
        }
    }

    fn check_if(
        &mut self,
        span: Span,
        condition: &Node,
        then: &Node,
        otherwise: Option<&Node>,
        usage: Usage,
    ) -> SourceResult<Expr> {
        let condition = self.check_as(condition, &Type::Bool)?;
        let first =
            self.check_node(then, if otherwise.is_none() && usage == Usage::Value { Usage::Discarded } else { usage })?;
        let second = match otherwise {
            Some(otherwise) => self.check_node(otherwise, usage)?,
            None => self.check_missing_value(span, usage, false)?,
        };
        if usage == Usage::Value {
            self.unify(otherwise.map_or(span, |node| node.span), &second.ty, &first.ty)?;
        }
        Ok(create_node(Op::If, first.ty.clone(), [condition, first, second]))
    }

    /// Checks `node` as the result of the advice or the function.
    fn check_result(&mut self, node: &Node) -> SourceResult<Expr> {
        let results = self.result_type.clone().expect("only code with a result type returns a value");
        self.inference.record_type(&results);
        if results.is_unit() || results == Type::Unknown {
            let value = self.check_expression(node)?;
            if results == Type::Unknown {
                self.inference.unify(&value.ty, &results);
            }
            return Ok(create_node(Op::Drop, Type::unit(), [value]));
        }
        let value = self.convert_to_results(node, &results)?;
        let has_no_default = |ty: &ValType| matches!(ty, ValType::Ref(reference) if !reference.nullable);
        if value.bits().is_some() && results.all_lowered().iter().any(has_no_default) {
            let hint = "it has no default: use `proceed()`";
            return Err(node.span.error("the result is a reference that cannot be null", hint));
        }
        Ok(value)
    }

    /// Converts `node` to `results`. A literal or a numeric parameter converts to every result, whatever its type.
    fn convert_to_results(&mut self, node: &Node, results: &Type) -> SourceResult<Expr> {
        let number = match &node.form {
            Form::Number(number, None) => Some(*number),
            Form::Name(name) => self.find_numeric_param(name),
            _ => None,
        };
        match (number, &node.form, results) {
            (Some(_), _, Type::Tuple(parts)) => {
                let parts =
                    parts.iter().map(|part| self.convert_to_results(node, part)).collect::<SourceResult<Vec<_>>>()?;
                Ok(create_node(Op::Tuple, results.clone(), parts))
            }
            (_, Form::Tuple(values), Type::Tuple(parts)) if values.len() == parts.len() => {
                let parts = values.iter().zip(parts.iter()).map(|(value, part)| self.convert_to_results(value, part));
                Ok(create_node(Op::Tuple, results.clone(), parts.collect::<SourceResult<Vec<_>>>()?))
            }
            (
                Some(Number::Integer(0)),
                _,
                Type::Opaque(ValType::V128 | ValType::Ref(wasm_encoder::RefType { nullable: true, .. })),
            ) => Ok(Expr::default_of(results)),
            (Some(Number::Integer(value)), ..) if results.is_number() => {
                let unsigned = if results.is_wide() { Type::U64 } else { Type::U32 };
                Ok(match results.fit(value).or(unsigned.fit(value)) {
                    Some(bits) => Expr::constant(bits, results.clone()),
                    None => self.inference.create_literal(Number::Integer(value), Some(results.clone()), node.span),
                })
            }
            _ => {
                let value = self.check_expression(node)?;
                if value.ty.is_unit() && value.diverges() {
                    return Ok(create_node(
                        Op::Block,
                        results.clone(),
                        [value, Expr::leaf(Op::Unreachable, results.clone())],
                    ));
                }
                self.coerce(node.span, value, results)
            }
        }
    }

    /// Checks any node other than a block or an `if`.
    fn check_form(&mut self, node: &Node) -> SourceResult<Expr> {
        Ok(match &node.form {
            Form::Number(number, ty) => self.inference.create_literal(*number, ty.clone(), node.span),
            Form::Str(text) => Expr::text(&text.string),
            Form::Name(name) => self.check_name(name, node.span)?,
            Form::Field(owner, field) => self.check_field(owner, field)?,
            Form::Index(map, keys) => self.check_index(node.span, map, keys)?,
            Form::Call(callee, args) => self.check_call(node.span, callee, args)?,
            Form::Assign(operator, target, value) => self.check_assignment(node.span, *operator, target, value)?,
            Form::Tuple(parts) if parts.is_empty() => Expr::nothing(),
            Form::Tuple(parts) => {
                let parts = parts.iter().map(|part| self.check_expression(part)).collect::<SourceResult<Vec<_>>>()?;
                if parts.iter().any(|part| matches!(self.inference.resolve_with_defaults(&part.ty), Type::Tuple(_))) {
                    return Err(node.span.error("tuples do not nest", "each part must be one value"));
                }
                create_node(Op::Tuple, Type::Tuple(parts.iter().map(|part| part.ty.clone()).collect()), parts)
            }
            Form::Unary(operator, operand) => self.check_unary(*operator, operand)?,
            Form::Binary(operator, left, right) => {
                let first = self.check_expression(left)?;
                let second = self.check_right_operand(*operator, left.span, &first.ty, right)?;
                create_node(
                    Op::Binary(*operator),
                    if operator.is_comparison() { Type::Bool } else { first.ty.clone() },
                    [first, second],
                )
            }
            Form::Logical(is_conjunction, left, right) => {
                let tests = [self.check_as(left, &Type::Bool)?, self.check_as(right, &Type::Bool)?];
                create_node(if *is_conjunction { Op::All } else { Op::Any }, Type::Bool, tests)
            }
            Form::Cast(operand, ty) => self.check_cast(node.span, operand, ty)?,
            Form::Let(name, ..) if self.names.len() >= MAX_NAMES => {
                let message = format!("at most {} names may be in scope", format_thousands(MAX_NAMES));
                return Err(name.span.error(message, "put those that are no longer needed in a block"));
            }
            Form::Let(name, ty, value) => {
                let value = match ty {
                    Some(ty) => self.check_as(value, ty)?,
                    None => self.check_expression(value)?,
                };
                self.declare_local(name, value)
            }
            Form::While(condition, body) => {
                let outer_depth = std::mem::take(&mut self.loop_depth);
                let condition = self.check_as(condition, &Type::Bool)?;
                self.loop_depth = outer_depth + 1;
                let body = self.check_node(body, Usage::Discarded)?;
                self.loop_depth = outer_depth;
                create_node(Op::While, Type::unit(), [condition, body])
            }
            Form::Break | Form::Continue if self.loop_depth == 0 => {
                return Err(node.span.error("this is not inside a loop", "`return` leaves the advice"));
            }
            Form::Break => Expr::leaf(Op::Break, self.inference.create_unconstrained()),
            Form::Continue => Expr::leaf(Op::Continue, self.inference.create_unconstrained()),
            Form::Return(value) => {
                let value = match (value, &self.result_type) {
                    (None, _) => self.check_missing_value(node.span, Usage::Returned, false)?,
                    (Some(value), Some(_)) => self.check_node(value, Usage::Returned)?,
                    (Some(value), None) => {
                        return Err(value.span.error("only `around` advice yields a value", "write a plain `return`"));
                    }
                };
                create_node(Op::Return, self.inference.create_unconstrained(), [value])
            }
            Form::Block(..) | Form::If(..) => unreachable!("`check_node` handles these forms"),
        })
    }

    /// Creates a leaf of the type `native` that converts to any integer type, as a literal does.
    pub fn create_polymorphic_integer(&mut self, op: Op, native: Type) -> Expr {
        create_node(
            Op::Cast,
            self.inference.create_variable(Constraint::Integer, native.clone()),
            [Expr::leaf(op, native)],
        )
    }
}
