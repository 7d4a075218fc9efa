//! Replaces `before` advice that only adds constants by those increments, which later passes are free to move.
//!
//! ```text
//! n += 1; left -= 2                      always: n + 1, left - 2
//! if condition != 0 { taken += 1 }       on successor 1: taken + 1
//! ```

use crate::analysis::{CountingMode, StateUsage};
use crate::aspect::{Kind, When};
use crate::ir::{Binary, Expr, Op, Type};
use crate::matcher::ShadowView;
use crate::plan::{Chain, ConstantIncrement, ConstantIncrements, Role};
use crate::program::Opcode;

/// Only the layers that run exactly once, in line, are candidates.
pub fn find_increments(chain: &mut Chain, view: &ShadowView, usage: &StateUsage) {
    let opcode = view.get_opcode().filter(|_| view.get_kind() == Kind::Instr);
    if chain.keeps_frame && opcode.is_some_and(Opcode::is_tail_call) {
        return;
    }
    let has_condition = matches!(opcode, Some(Opcode::If | Opcode::BrIf));
    let (mut last_running, mut follows_trap) = (0, false);
    for (index, layer) in chain.layers.iter_mut().enumerate().filter(|(_, layer)| layer.is_woven()) {
        if layer.is(When::Around) || layer.makes_calls() || layer.needs_callee() {
            last_running = usize::MAX;
            break;
        }
        follows_trap |= layer.has_trap();
        let Role::Advice(advice) = &mut layer.role else { continue };
        if advice.when == When::Before && !advice.nested.has_woven_layers() {
            let code =
                Expr::new(Op::If, Type::unit(), vec![layer.residue.clone(), advice.body.clone(), Expr::nothing()]);
            advice.increments = match extract_increments(usage, &code) {
                Some(always) => Some(ConstantIncrements { always, ..ConstantIncrements::default() }),
                None if has_condition => split_by_successor(usage, &code),
                None => None,
            };
        }
        match &mut advice.increments {
            Some(increments) => increments.follows_trap = follows_trap,
            None => last_running = index,
        }
    }
    // An increment on a successor happens after all the advice here, any of which might trap.
    for layer in chain.layers.iter_mut().take(last_running) {
        if let Role::Advice(advice) = &mut layer.role {
            advice.increments.take_if(|increments| increments.by_successor.iter().any(|list| !list.is_empty()));
        }
    }
}

fn extract_increments(usage: &StateUsage, code: &Expr) -> Option<Vec<ConstantIncrement>> {
    let statements = if code.op == Op::Block { &code.args[..] } else { std::slice::from_ref(code) };
    let extract_increment = |statement: &Expr| {
        let is_movable = !matches!(usage.modes[statement.op.state()?], CountingMode::InPlace(_));
        is_movable.then(|| ConstantIncrement::from_statement(statement))?
    };
    statements.iter().map(extract_increment).collect()
}

fn split_by_successor(usage: &StateUsage, code: &Expr) -> Option<ConstantIncrements> {
    let when_false = code.fold(&mut |expr| if expr.op == Op::Operand(0) { Expr::constant(0, expr.ty) } else { expr });
    let when_true = code.fold(&mut |expr| match (&expr.op, &expr.args[..]) {
        (Op::Binary(operator @ (Binary::Equal | Binary::NotEqual)), [left, right])
            if left.op == Op::Operand(0) && right.bits() == Some(0) =>
        {
            Expr::boolean(*operator == Binary::NotEqual)
        }
        _ => expr,
    });
    let mut by_successor = [extract_increments(usage, &when_false)?, extract_increments(usage, &when_true)?];
    let common_count = by_successor[0].iter().zip(&by_successor[1]).take_while(|(left, right)| left == right).count();
    by_successor[1].drain(..common_count);
    let always = by_successor[0].drain(..common_count).collect();
    Some(ConstantIncrements { always, by_successor, follows_trap: false })
}
