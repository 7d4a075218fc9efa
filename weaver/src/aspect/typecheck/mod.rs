//! Type-checks advice: converts a syntax tree and the [`Shape`] of a shadow to a typed, folded [`Expr`].
//!
//! The same code is checked once with the shape unknown, and again for each distinct shape that it matches. An error that
//! does not depend on the module is therefore reported when the aspect is parsed.

mod builtins;
mod checker;
mod fields;
mod inference;
mod intrinsics;
mod names;
mod operators;

use super::{Advice, Aspect, Function, Node, Origin, Pointcut, When};
use crate::diagnostics::SourceResult;
use crate::ir::{Expr, Op, Type};
use crate::program::{Program, Signature};
use checker::{Checker, Usage};

/// An aspect, and where its entries are among those of all the aspects of a weave.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub aspect: &'a Aspect,
    /// The numbers of states, functions and libraries in the preceding aspects.
    pub first_state: u32,
    pub first_function: u32,
    pub first_library: u32,
    /// If it is `None`, the types of `program.*` are unknown.
    pub program: Option<&'a Program<'a>>,
}

impl<'a> Context<'a> {
    /// The context for checking `aspect` while it is parsed.
    pub fn without_program(aspect: &'a Aspect) -> Context<'a> {
        Context { aspect, first_state: 0, first_function: 0, first_library: 0, program: None }
    }
}

/// Everything about a shadow that affects type checking.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Shape {
    /// The type of each binding, or `None` if this match leaves it unbound.
    pub bindings: Vec<Option<Type>>,
    pub results: Type,
    /// The index and type of each local that `jp.local` reads. A type is `None` if the function lacks that local, and the
    /// list is `None` if the function is unknown.
    pub locals: Option<Vec<(u32, Option<Type>)>>,
}

impl Shape {
    /// The shape in which only the type annotations of `pointcut` are known.
    pub fn unknown(pointcut: &Pointcut) -> Shape {
        let bindings = pointcut.bindings.iter().map(|binding| Some(binding.ty.clone().unwrap_or(Type::Unknown)));
        Shape { bindings: bindings.collect(), results: Type::Unknown, locals: None }
    }
}

/// Checks the body of `advice`.
pub fn check_advice(context: &Context, advice: &Advice, shape: &Shape) -> SourceResult<Expr> {
    let mut checker = Checker::for_shadow(context, advice.code().1, advice.when, shape, true);
    checker.is_generated = advice.symbol.is_some();
    if advice.when == When::Around {
        checker.result_type = Some(shape.results.clone());
        let arguments = (0..)
            .zip(&advice.pointcut.bindings)
            .filter(|(_, binding)| binding.always && binding.origin == Origin::Args);
        checker.proceed_bindings =
            Some(arguments.map(|(index, binding)| (index, binding.ident.name.as_str())).collect());
    }
    let usage = if checker.result_type.is_some() { Usage::Returned } else { Usage::Discarded };
    let body = checker.check_node(advice.code().0, usage)?;
    checker.finish(body)
}

/// Checks the test of an `if(..)` in a pointcut.
pub fn check_condition(
    context: &Context,
    pointcut: &Pointcut,
    when: When,
    node: &Node,
    shape: &Shape,
) -> SourceResult<Expr> {
    check_value(context, pointcut, when, node, &Type::Bool, shape)
}

/// Checks the values that a tracematch symbol gives to its variables, with the shape unknown.
pub fn check_values(context: &Context, advice: &Advice) -> SourceResult<Vec<Expr>> {
    let (pointcut, mut shape) = (&advice.pointcut, Shape::unknown(&advice.pointcut));
    for (ty, binding) in shape.bindings.iter_mut().zip(&pointcut.bindings) {
        ty.take_if(|_| !binding.always);
    }
    let values =
        advice.symbol.iter().flat_map(|symbol| &symbol.values).filter_map(|(ty, node)| Some((ty, node.as_ref()?)));
    values.map(|(ty, node)| check_value(context, pointcut, advice.when, node, ty, &shape)).collect()
}

/// Checks that `node`, which `pointcut` evaluates, has the type `ty` and no side effects.
pub fn check_value(
    context: &Context,
    pointcut: &Pointcut,
    when: When,
    node: &Node,
    ty: &Type,
    shape: &Shape,
) -> SourceResult<Expr> {
    let mut checker = Checker::for_shadow(context, pointcut, when, shape, false);
    let value = checker.check_as(node, ty)?;
    let has_side_effect = |op: &Op| {
        matches!(op, Op::Write(_) | Op::Update(..) | Op::Remove(_) | Op::Store(_) | Op::SetGlobal(_))
            || matches!(op, Op::Print(_) | Op::Trap(_) | Op::RunLater | Op::Return)
    };
    if value.contains(&has_side_effect) {
        let message = if *ty == Type::Bool { "a pointcut's `if` can only test" } else { "`bind` can only compute" };
        return Err(node.span.error(message, "move side effects into `do`"));
    }
    let value = checker.finish(value)?;
    let is_dynamic =
        |op: &Op| op.state().is_some() || matches!(op, Op::Bound(_) | Op::Call(_) | Op::Load(_) | Op::Random);
    if when.declares() && value.contains(&is_dynamic) {
        let hint = "`declare` never runs the program, so it can test only parameters and what `jp` knows of the code";
        return Err(node.span.error("this test needs run-time values", hint));
    }
    Ok(value)
}

/// Evaluates the `if` of an entry in the file, which must fold to a constant.
pub fn evaluate_entry_condition(context: &Context, node: &Node) -> SourceResult<bool> {
    let shape = Shape { bindings: Vec::new(), results: Type::unit(), locals: None };
    let mut checker = Checker::new(context, &shape);
    let hint = "an entry's `if` can test only parameters; to test at run time, use `if(..)` in the pointcut";
    let test = checker.check_as(node, &Type::Bool)?;
    let bits = checker.finish(test)?.bits();
    bits.map(|bits| bits != 0).ok_or_else(|| node.span.error("this is not known at weave time", hint))
}

/// Checks a `[[function]]`, whose parameters become operands. If it has no signature, it takes that of `import`.
pub fn check_function(context: &Context, function: &Function, import: Option<&Signature>) -> SourceResult<Expr> {
    let Some(body) = &function.body else { return Ok(Expr::nothing()) };
    let results = match &function.header {
        Some(header) => header.result.clone(),
        None => import.map_or(Type::Unknown, |signature| Type::of_all(&signature.results)),
    };
    let shape = Shape { bindings: Vec::new(), results: results.clone(), locals: Some(Vec::new()) };
    let mut checker = Checker::new(context, &shape);
    (checker.result_type, checker.has_import_signature) = (Some(results), function.header.is_none());
    let mut statements = Vec::new();
    for (index, (name, ty)) in (0..).zip(function.header.iter().flat_map(|header| &header.params)) {
        statements.push(checker.declare_local(name, Expr::leaf(Op::Operand(index), ty.clone())));
    }
    statements.push(checker.check_node(body, Usage::Returned)?);
    checker.finish(Expr { op: Op::Block, ty: shape.results.clone(), args: statements })
}
