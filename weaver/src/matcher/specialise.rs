//! Specialises advice for one shadow: bound names become operands, and `jp.*` fields become constants.
//!
//! ```text
//! before   sizes[jp.function] += n              with args(n), at a call in `parse`
//! after    sizes[parse] += Operand(0)
//! ```

use super::view::ShadowView;
use crate::aspect::{Kind, Kinds, Pointcut};
use crate::diagnostics::SourceError;
use crate::ir::{Expr, Jp, Op, Type};
use crate::plan::Shadow;
use crate::program::{Body, FuncIdx, Program, Target};
use std::cell::Cell;
use std::sync::Arc;
use wasm_encoder::ValType;

pub struct Specialiser<'s> {
    pub pointcut: &'s Pointcut,
    pub view: ShadowView<'s>,
    pub bindings: &'s [Option<Expr>],
}

impl Specialiser<'_> {
    pub fn specialise(&self, code: &Expr) -> Expr {
        code.fold(&mut |expr| match expr.op {
            Op::Jp(field) if !matches!(field, Jp::Args | Jp::Results) => {
                evaluate_field(&self.view, field).unwrap_or(expr)
            }
            _ => self.substitute_bindings(expr),
        })
    }

    /// Leaves the `jp.*` fields as they are, so that shadows can share the result.
    pub fn create_template(&self, code: &Expr) -> Expr {
        code.fold(&mut |expr| self.substitute_bindings(expr))
    }

    /// The operands that `args` binds. To `call(..)`, the table slot or the reference is no argument.
    pub fn list_argument_types(&self) -> Vec<ValType> {
        let mut types = self.view.get_signature().params.clone();
        if self.pointcut.kinds.has(Kind::Call) && self.view.get_target().is_some_and(Target::is_indirect) {
            types.pop();
        }
        types
    }

    fn get_binding(&self, index: u32) -> &Expr {
        self.bindings[index as usize].as_ref().expect("type checking accepts only names that are bound")
    }

    fn substitute_bindings(&self, expr: Expr) -> Expr {
        match &expr.op {
            Op::Bound(index) => self.get_binding(*index).clone(),
            Op::Proceed(names) => self.map_to_operands(names, &expr, Op::Proceed),
            Op::Later(names) => self.map_to_operands(names, &expr, Op::Later),
            Op::Jp(Jp::Args) => create_value_list(Jp::Args, &self.list_argument_types(), Op::Operand),
            Op::Jp(Jp::Results) => create_value_list(Jp::Results, &self.view.get_signature().results, Op::Result),
            _ => fold_function_lookup(self.view.program, expr),
        }
    }

    /// Turns a `proceed` that replaces the bindings `names` into one that replaces operands.
    fn map_to_operands(&self, names: &[u32], proceed: &Expr, create_op: fn(Arc<[u32]>) -> Op) -> Expr {
        let (mut operands, mut values) = (Vec::new(), Vec::new());
        for (&name, value) in names.iter().zip(&proceed.args).filter(|&(&name, value)| self.get_binding(name) != value)
        {
            let binding = self.get_binding(name);
            let source = if binding.ty == Type::Bool { &binding.args[0] } else { binding };
            let Op::Operand(operand) = source.op else {
                let ident = &self.pointcut.bindings[name as usize].ident;
                let message = format!("`proceed` cannot tell which argument `{}` is", ident.name);
                return create_error_expr(ident.span.error(message, "write one advice for each alternative"));
            };
            operands.push(operand);
            values.push(value.clone());
        }
        Expr { op: create_op(operands.into()), ty: proceed.ty.clone(), args: values }
    }
}

/// Specialises a `[[function]]` for one import that it supplies.
pub fn specialise_for_import(program: &Program, import: FuncIdx, body: &Expr) -> Expr {
    body.fold(&mut |expr| match expr.op {
        Op::Jp(Jp::Function) => Expr::function(import),
        Op::Jp(Jp::Index) => Expr::constant(import.0.into(), Type::U32),
        Op::Jp(Jp::Args) => create_value_list(Jp::Args, &program.signature_of(import).params, Op::Operand),
        _ => fold_function_lookup(program, expr),
    })
}

/// The value of a `jp` field, if it is the same each time that `shadow` is reached.
pub fn evaluate_static_field(program: &Program, body: Option<&Body>, shadow: Shadow, field: Jp) -> Option<Expr> {
    evaluate_field(&ShadowView::new(program, body, shadow, &Cell::default()), field)
}

fn evaluate_field(view: &ShadowView, field: Jp) -> Option<Expr> {
    let create_u32 = |value: u32| Expr::constant(value.into(), Type::U32);
    let is_access = view.get_kinds().intersects(Kinds::of(&[Kind::Load, Kind::Store]));
    Some(match field {
        Jp::Function => Expr::function(view.get_function()),
        Jp::Index => create_u32(view.get_function().0),
        Jp::Shadow => Expr::constant(view.get_shadow().to_value(), Type::Shadow),
        Jp::Offset => create_u32(view.get_shadow().offset),
        Jp::Line => create_u32(view.find_location().map_or(0, |location| location.line)),
        Jp::Instr => Expr::text(view.get_opcode().map_or("", |opcode| opcode.name())),
        Jp::Successor if matches!(view.get_kind(), Kind::Branch | Kind::Handler) => {
            create_u32(view.get_shadow().successor)
        }
        Jp::Successor => create_u32(0),
        Jp::Callee => match view.get_target() {
            Some(Target::Direct(callee)) => Expr::function(callee),
            Some(_) => return None,
            None if view.get_kind() == Kind::Execution => Expr::function(view.get_function()),
            None => Expr::function(FuncIdx::NONE),
        },
        Jp::Address(_) | Jp::Size if !is_access => Expr::constant(0, Type::U64),
        Jp::Memory(is_written) => create_u32(view.find_accessed_memory(is_written).unwrap_or(0)),
        Jp::Size => Expr::constant(view.get_access_size()?, Type::U64),
        Jp::Elements => Expr::constant(view.count_elements()?, Type::U64),
        Jp::Address(_) | Jp::Stack | Jp::Depth | Jp::Local(_) | Jp::Args | Jp::Results => return None,
    })
}

fn create_value_list(field: Jp, types: &[ValType], create_op: fn(u32) -> Op) -> Expr {
    let args: Vec<_> = (0..).zip(types).map(|(index, ty)| Expr::leaf(create_op(index), Type::of(*ty))).collect();
    Expr { op: Op::Jp(field), ty: Type::Tuple(args.iter().map(|arg| arg.ty.clone()).collect()), args }
}

/// Folds a lookup whose key is a constant function. The constant folder cannot, since it lacks the program's names.
fn fold_function_lookup(program: &Program, expr: Expr) -> Expr {
    match (&expr.op, expr.args.first()) {
        (Op::Lookup(table), Some(&Expr { op: Op::Const(value), ty: Type::Function, .. })) => {
            table.get_function(program, FuncIdx::from_value(value as u32), &expr.ty)
        }
        _ => expr,
    }
}

/// An error that is reported only if constant folding does not remove it.
pub fn create_error_expr(error: SourceError) -> Expr {
    Expr::leaf(Op::TypeError(Arc::new(error)), Type::Unknown)
}

pub fn find_first_error<'e>(code: impl IntoIterator<Item = &'e Expr>) -> Option<SourceError> {
    let mut first_error = None;
    for expr in code {
        expr.walk(&mut |expr| {
            if let Op::TypeError(error) = &expr.op {
                first_error.get_or_insert_with(|| SourceError::clone(error));
            }
        });
    }
    first_error
}
