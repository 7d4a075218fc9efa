//! Rewrites `around` advice so that it can be unwound and rewound at each `proceed`, as Asyncify does for the program.
//!
//! ```text
//! before   let start = clock();  let result = proceed();  total += clock() - start;  result
//!
//! after    if state == REWINDING { restore variables }
//!          if target == 0 { start = clock() }
//!          target = 0;  result = proceed()
//!          if state == UNWINDING { target = 1;  save variables;  return result }
//!          total += clock() - start;  result
//! ```
//!
//! `target` is the number of the `proceed` to resume, or 0. Control enters an expression with a nonzero `target` only if
//! that `proceed` is inside it.

use crate::ir::{Binary, Expr, Op, Type};
use crate::plan::{AdviceId, ResumptionObstacle};
use crate::toolchain::asyncify::{Runtime, State};
use std::collections::BTreeMap;
use wasm_encoder::ValType;

pub fn create_state_test(runtime: Runtime, state: State) -> Expr {
    let operands =
        vec![Expr::leaf(Op::GetGlobal(runtime.state_global), Type::I32), Expr::constant(state as u64, Type::I32)];
    Expr::new(Op::Binary(Binary::Equal), Type::Bool, operands)
}

/// Returns `if residue { body } else { proceed() }`, so that rewinding does not evaluate `residue` again.
pub fn merge_residue(residue: Expr, body: Expr, result_type: Type) -> Expr {
    // Each numbers its variables from zero.
    let mut variable_count = 0;
    body.walk(&mut |expr| {
        if let Op::Let(variable) | Op::SetLocal(variable) = expr.op {
            variable_count = variable_count.max(variable + 1);
        }
    });
    let residue = residue.fold(&mut |mut expr| {
        if let Op::Let(variable) | Op::SetLocal(variable) | Op::Local(variable) = &mut expr.op {
            *variable += variable_count;
        }
        expr
    });
    let plain_proceed = Expr::leaf(Op::Proceed([].into()), result_type.clone());
    Expr::new(Op::If, result_type, vec![residue, body, plain_proceed])
}

pub fn create_resumable_body(body: &Expr, advice: AdviceId, runtime: Runtime) -> Result<Expr, ResumptionObstacle> {
    let (mut variable_types, mut proceeds_in_tracematch) = (BTreeMap::new(), false);
    body.walk(&mut |expr| match expr.op {
        Op::Let(variable) | Op::SetLocal(variable) => {
            _ = variable_types.entry(variable).or_insert(expr.args[0].ty.clone())
        }
        Op::Body => proceeds_in_tracematch |= has_proceed(expr),
        _ => {}
    });
    if proceeds_in_tracematch {
        return Err(ResumptionObstacle::ProceedsInTracematch);
    }
    let mut rewriter = Rewriter { advice, runtime, variable_types, target: 0, proceed_count: 0 };
    rewriter.target = rewriter.add_variable(&Type::U32);
    let rewritten = rewriter.rewrite_expr(body);
    if rewriter.variable_types.values().flat_map(Type::all_lowered).any(|ty| matches!(ty, ValType::Ref(_))) {
        return Err(ResumptionObstacle::ReferenceValue);
    }
    let declarations = rewriter.variable_types.iter().map(|(&variable, ty)| assign(variable, Expr::default_of(ty)));
    let restore = Expr::leaf(Op::RestoreVariables(advice.0), Type::unit());
    let prologue = declarations.chain([run_if(create_state_test(runtime, State::Rewinding), restore)]);
    Ok(create_block(prologue.collect(), rewritten))
}

struct Rewriter {
    advice: AdviceId,
    runtime: Runtime,
    /// All are declared at the start of the advice, so that one operation saves or restores them.
    variable_types: BTreeMap<u32, Type>,
    target: u32,
    /// How many `proceed`s have been numbered, in the order of evaluation and from 1.
    proceed_count: u32,
}

impl Rewriter {
    fn add_variable(&mut self, ty: &Type) -> u32 {
        let variable = self.variable_types.last_key_value().map_or(0, |(last, _)| last + 1);
        self.variable_types.insert(variable, ty.clone());
        variable
    }

    fn compare_target(&self, operator: Binary, number: u32) -> Expr {
        let operands = vec![Expr::leaf(Op::Local(self.target), Type::U32), Expr::constant(number.into(), Type::U32)];
        Expr::new(Op::Binary(operator), Type::Bool, operands)
    }

    fn assign_target(&self, number: u32) -> Expr {
        assign(self.target, Expr::constant(number.into(), Type::U32))
    }

    fn rewrite_expr(&mut self, expr: &Expr) -> Expr {
        let Expr { op, ty, args } = expr;
        match op {
            _ if !has_proceed(expr) => expr.clone(),
            Op::Block => {
                let last = args.iter().rposition(has_proceed).expect("the block has a `proceed`");
                let mut statements: Vec<_> = args[..last].iter().map(|arg| self.rewrite_statement(arg)).collect();
                statements.push(self.rewrite_expr(&args[last]));
                statements.extend_from_slice(&args[last + 1..]);
                Expr::new(Op::Block, ty.clone(), statements)
            }
            Op::If if !has_proceed(&args[0]) => {
                let when_true = self.rewrite_expr(&args[1]);
                let is_target_inside = self.compare_target(Binary::LessOrEqual, self.proceed_count);
                let condition = self.select_when_resuming(is_target_inside, &args[0]);
                Expr::new(Op::If, ty.clone(), vec![condition, when_true, self.rewrite_expr(&args[2])])
            }
            Op::If => self.rewrite_operands(expr, 1),
            Op::While if !has_proceed(&args[0]) => {
                let condition = self.select_when_resuming(Expr::boolean(true), &args[0]);
                Expr::new(Op::While, ty.clone(), vec![condition, self.rewrite_expr(&args[1])])
            }
            Op::While => {
                let exit = run_if(args[0].clone().negated(), Expr::leaf(Op::Break, Type::unit()));
                let body = create_block(vec![exit], args[1].clone());
                self.rewrite_expr(&Expr::new(Op::While, ty.clone(), vec![Expr::boolean(true), body]))
            }
            Op::All | Op::Any => {
                let (rest, decided) =
                    (Expr::new(op.clone(), Type::Bool, args[1..].to_vec()), Expr::boolean(*op == Op::Any));
                let [when_true, when_false] = if *op == Op::All { [rest, decided] } else { [decided, rest] };
                self.rewrite_expr(&Expr::new(Op::If, Type::Bool, vec![args[0].clone(), when_true, when_false]))
            }
            Op::Proceed(_) if args.iter().all(|arg| self.is_invariant(arg)) => self.rewrite_proceed(expr),
            Op::Proceed(_) => self.rewrite_operands(expr, args.len()),
            Op::Let(_) | Op::SetLocal(_) | Op::Drop | Op::Return => {
                Expr::new(op.clone(), ty.clone(), vec![self.rewrite_expr(&args[0])])
            }
            _ => self.rewrite_operands(expr, 1 + args.iter().rposition(has_proceed).expect("it has a `proceed`")),
        }
    }

    /// Rewrites a statement that is skipped if the `proceed` to resume comes after it.
    fn rewrite_statement(&mut self, statement: &Expr) -> Expr {
        let rewritten = self.rewrite_expr(statement);
        let discarded = Expr::new(Op::Drop, Type::unit(), vec![rewritten]);
        run_if(self.compare_target(Binary::LessOrEqual, self.proceed_count), discarded)
    }

    fn select_when_resuming(&self, when_resuming: Expr, otherwise: &Expr) -> Expr {
        Expr::new(Op::If, Type::Bool, vec![self.compare_target(Binary::NotEqual, 0), when_resuming, otherwise.clone()])
    }

    /// Whether `expr` is a constant, or a temporary that holds an operand.
    fn is_invariant(&self, expr: &Expr) -> bool {
        expr.is_constant() || matches!(expr.op, Op::Local(variable) if variable > self.target)
    }

    /// Evaluates the first `operand_count` arguments of `expr` into temporaries.
    fn rewrite_operands(&mut self, expr: &Expr, operand_count: usize) -> Expr {
        let (mut statements, mut rest) = (Vec::new(), expr.clone());
        for arg in rest.args[..operand_count].iter_mut().filter(|arg| !arg.is_constant()) {
            let temporary = self.add_variable(&arg.ty);
            let read = Expr::leaf(Op::Local(temporary), arg.ty.clone());
            statements.push(assign(temporary, std::mem::replace(arg, read)));
        }
        self.rewrite_expr(&create_block(statements, rest))
    }

    fn rewrite_proceed(&mut self, proceed: &Expr) -> Expr {
        self.proceed_count += 1;
        let variable = self.add_variable(&proceed.ty);
        let result = Expr::leaf(Op::Local(variable), proceed.ty.clone());
        let suspend = create_block(
            vec![self.assign_target(self.proceed_count), Expr::leaf(Op::SaveVariables(self.advice.0), Type::unit())],
            Expr::new(Op::Return, Type::unit(), vec![result.clone()]),
        );
        let is_unwinding = create_state_test(self.runtime, State::Unwinding);
        create_block(
            vec![self.assign_target(0), assign(variable, proceed.clone()), run_if(is_unwinding, suspend)],
            result,
        )
    }
}

fn has_proceed(expr: &Expr) -> bool {
    expr.contains(&|op| matches!(op, Op::Proceed(_)))
}

fn assign(variable: u32, value: Expr) -> Expr {
    Expr::new(Op::SetLocal(variable), Type::unit(), vec![value])
}

fn run_if(condition: Expr, statement: Expr) -> Expr {
    Expr::new(Op::If, Type::unit(), vec![condition, statement, Expr::nothing()])
}

fn create_block(mut statements: Vec<Expr>, value: Expr) -> Expr {
    let ty = value.ty.clone();
    statements.push(value);
    Expr::new(Op::Block, ty, statements)
}
