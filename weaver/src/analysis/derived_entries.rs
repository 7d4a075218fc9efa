//! Selects the functions whose entry count is the sum of the counts of their call sites, which saves each one counter.
//!
//! The sum is exact if only direct calls reach the function, each call runs its body once, and a stack trace shows the
//! frames of both caller and callee. No cycle of calls has only selected functions, so a reader can solve callers first.

use super::call_graph::Node;
use super::scopes::ScopeUsage;
use super::state_usage::{CountingMode, StateUsage};
use crate::aspect::{Kind, Kinds, When};
use crate::ir::Op;
use crate::matcher::{ResolvedAspects, Rule, Test};
use crate::program::{FuncIdx, Opcode, Program, Target};
use crate::toolchain::go;
use fixedbitset::FixedBitSet;

#[derive(Default)]
pub struct DerivedEntries(FixedBitSet);

impl DerivedEntries {
    pub fn analyse(aspects: &ResolvedAspects, states: &StateUsage, scopes: &ScopeUsage) -> DerivedEntries {
        let program = aspects.program;
        if !states.has_edge_derived || !states.needs_traces || !scopes.is_empty() || !calls_match_entries(aspects) {
            return DerivedEntries::default();
        }
        let is_derived = |op: &Op| op.state().is_some_and(|state| states.modes[state] == CountingMode::EdgeDerived);
        let is_counting = |rule: &&Rule| {
            rule.selector.pointcut.kinds.intersects(Kinds::IN_BODIES) && rule.generic_body.contains(&is_derived)
        };
        let tests: Vec<_> = aspects.advice.iter().filter(is_counting).map(|rule| &rule.selector.test).collect();
        let mut functions = FixedBitSet::with_capacity(program.function_count() as usize);
        functions.insert_range(program.defined().start as usize..);
        functions.difference_with(&program.targets().referenced);
        functions.difference_with(&program.targets().host_callable);
        program.start.into_iter().for_each(|start| functions.remove(start.index()));
        for function in program.defined().map(FuncIdx) {
            // `may_match` implies that the plan has a body, in which calls can be counted.
            let has_counters = tests.iter().any(|test| {
                is_dense(aspects, test, function) && test.may_match(program, &aspects.sets, function, Kinds::IN_BODIES)
            });
            // A tail call removes the caller's frame from stack traces.
            if !has_counters || program.summary(function).has_tail_calls {
                list_callees(program, function).chain([function]).for_each(|other| functions.remove(other.index()));
            }
        }
        break_cycles(program, &mut functions);
        DerivedEntries(functions)
    }

    pub fn contains(&self, function: FuncIdx) -> bool {
        self.0.contains(function.index())
    }

    pub fn contains_callee_of(&self, program: &Program, caller: FuncIdx) -> bool {
        list_callees(program, caller).any(|callee| self.contains(callee))
    }
}

/// Whether no advice or toolchain adds, skips, repeats or resumes a call.
fn calls_match_entries(aspects: &ResolvedAspects) -> bool {
    aspects.advice.iter().all(|rule| rule.advice.when == When::Before)
        && aspects.clauses.is_empty()
        && aspects.libraries.is_empty()
        && aspects.asyncify.is_none()
        && aspects.program.invokes.by_function.is_empty()
        && go::Runtime::find(aspects.program).is_none()
        && {
            let mut transfers_control = false;
            aspects.walk(&mut |expr| {
                transfers_control |= Node::called_by(expr).is_some() || matches!(expr.op, Op::Trap(_))
            });
            !transfers_control
        }
}

/// Estimates whether `test` matches so many shadows of `function` that counting its calls takes no further counters.
fn is_dense(aspects: &ResolvedAspects, test: &Test, function: FuncIdx) -> bool {
    match test {
        Test::Kind(kind) => matches!(kind, Kind::Block | Kind::Line | Kind::Branch | Kind::Load),
        Test::Instr(opcodes) => {
            [Opcode::Call, Opcode::BrIf].into_iter().any(|opcode| opcodes.contains(opcode as usize))
        }
        Test::Call(set) => aspects.sets[*set].is_everything,
        Test::Within(set) => aspects.sets[*set].contains(function),
        Test::Source(files) => {
            aspects.program.first_line(function).is_some_and(|line| files.contains(line.file as usize))
        }
        Test::HasLines => aspects.program.has_lines(function),
        Test::Constant(value) => *value,
        Test::If(condition) => condition.generic_code.bits() == Some(1),
        Test::Args(_) => true,
        Test::Not(inner) => !is_dense(aspects, inner, function),
        Test::All(parts) => parts.iter().all(|part| is_dense(aspects, part, function)),
        Test::Any(parts) => parts.iter().any(|part| is_dense(aspects, part, function)),
        _ => false,
    }
}

fn list_callees(program: &Program, caller: FuncIdx) -> impl Iterator<Item = FuncIdx> {
    program.summary(caller).list_targets().filter_map(|target| match target {
        Target::Direct(callee) => Some(callee),
        _ => None,
    })
}

/// Removes from `functions` the target of each back edge of a depth-first search of the calls among them.
fn break_cycles(program: &Program, functions: &mut FixedBitSet) {
    let (mut unvisited, mut on_stack) = (functions.clone(), FixedBitSet::with_capacity(functions.len()));
    let mut stack = Vec::new();
    for root in program.defined().map(FuncIdx) {
        let mut next = Some(root);
        loop {
            match next {
                Some(function) if unvisited.contains(function.index()) => {
                    unvisited.remove(function.index());
                    on_stack.insert(function.index());
                    stack.push((function, list_callees(program, function)));
                }
                Some(function) if on_stack.contains(function.index()) => functions.remove(function.index()),
                Some(_) => {}
                None => stack.pop().into_iter().for_each(|(function, _)| on_stack.remove(function.index())),
            }
            let Some((_, callees)) = stack.last_mut() else { break };
            next = callees.next();
        }
    }
}
