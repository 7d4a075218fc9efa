//! Evaluates the conditions of an instrumented function for each value of the state global.
//!
//! Binaryen optimises after it instruments, so a test of the state can be in any `and`, `or` or `select`, or in a local.
//! One pass over the code propagates constants through those, within each extended basic block.

use super::{Asyncify, State, read_constant};
use crate::program::{Body, InstrIdx, Opcode};
use fixedbitset::FixedBitSet;
use rustc_hash::{FxHashMap, FxHashSet};

/// What is known of an operand.
#[derive(Clone, Copy, Default)]
pub struct Value {
    /// By state. For the result of `or`, only whether it is zero is exact.
    constants: [Option<i32>; State::ALL.len()],
    depends_on_state: bool,
    /// It is the state, now or as it was when it was copied to a local. `asyncify-asserts` checks that those are equal.
    is_state: bool,
    /// In the normal state, it is zero exactly if this local is, or with the flag, exactly if that local is not.
    tested_local: Option<(u32, bool)>,
    /// The first of the instructions that compute it, if they are contiguous.
    first_instr: Option<InstrIdx>,
}

impl Value {
    /// Whether it is nonzero in `state`, if that is known.
    pub fn get_truth(&self, state: State) -> Option<bool> {
        self.constants[state as usize].filter(|_| self.depends_on_state).map(|constant| constant != 0)
    }

    /// Whether the source program has no part in it.
    fn is_bookkeeping(&self) -> bool {
        self.get_truth(State::Normal).is_some()
    }

    fn get_normal_constant(&self) -> Option<i32> {
        self.constants[State::Normal as usize]
    }

    fn negate_tested_local(&self) -> Option<(u32, bool)> {
        self.tested_local.map(|(local, is_negated)| (local, !is_negated))
    }
}

pub struct Conditions {
    /// The condition of each `if` and `br_if` that depends on the state.
    pub values: FxHashMap<InstrIdx, Value>,
    /// By instruction: the tests of the state, and the branches that the source program does not have.
    pub bookkeeping: FixedBitSet,
    /// Asyncify turns `if c { A } else { B }` into `if c | rewinding { A }  if !c | rewinding { B }`. This has each second `if`.
    pub else_tests: FixedBitSet,
}

struct OpenRegion {
    opener: InstrIdx,
    stack_height: usize,
    result_count: usize,
}

struct Evaluator<'e> {
    asyncify: &'e Asyncify,
    body: &'e Body<'e>,
    conditions: Conditions,
    stack: Vec<Value>,
    locals: FxHashMap<u32, Value>,
    /// The locals whose last assignment in the code is a copy of the state.
    state_copies: FxHashSet<u32>,
    regions: Vec<OpenRegion>,
    /// If the last control instruction is the `end` of an `if`: the local that its `else` would test.
    else_local: Option<(u32, bool)>,
}

pub fn evaluate_conditions(asyncify: &Asyncify, body: &Body) -> Conditions {
    let empty_set = FixedBitSet::with_capacity(body.instrs.len());
    let mut evaluator = Evaluator {
        asyncify,
        body,
        conditions: Conditions { values: FxHashMap::default(), bookkeeping: empty_set.clone(), else_tests: empty_set },
        stack: Vec::new(),
        locals: FxHashMap::default(),
        state_copies: FxHashSet::default(),
        regions: vec![OpenRegion { opener: InstrIdx(0), stack_height: 0, result_count: 0 }],
        else_local: None,
    };
    for (index, instr) in body.instrs.iter_enumerated() {
        match instr.opcode {
            opcode if opcode.is_terminator() => evaluator.visit_terminator(index),
            _ if instr.is_dead => {}
            _ => evaluator.visit_operation(index),
        }
    }
    evaluator.conditions
}

impl Evaluator<'_> {
    fn get_stack_height(&self) -> usize {
        self.regions.last().map_or(0, |region| region.stack_height)
    }

    fn pop_value(&mut self) -> Value {
        (self.stack.len() > self.get_stack_height()).then(|| self.stack.pop()).flatten().unwrap_or_default()
    }

    fn pop_values(&mut self, count: usize) {
        self.stack.truncate(self.stack.len().saturating_sub(count).max(self.get_stack_height()));
    }

    fn push_unknown_values(&mut self, count: usize) {
        self.stack.resize(self.stack.len() + count, Value::default());
    }

    fn visit_terminator(&mut self, index: InstrIdx) {
        let (instr, else_local) = (self.body[index], self.else_local.take());
        if matches!(instr.opcode, Opcode::If | Opcode::BrIf) && !instr.is_dead {
            let condition = self.pop_value();
            self.record_condition(index, condition, else_local);
        }
        self.stack.iter_mut().rev().take(2).for_each(|value| value.first_instr = None);
        if instr.opcode == Opcode::Loop || instr.opcode.is_delimiter() {
            self.locals.clear();
        }
        if instr.opcode.opens_block() {
            let (params, results) = self.body.read_block_type(index);
            self.pop_values(params.len());
            self.regions.push(OpenRegion {
                opener: index,
                stack_height: self.stack.len(),
                result_count: results.len(),
            });
        } else if instr.opcode != Opcode::BrIf {
            self.stack.truncate(self.get_stack_height());
        }
        if matches!(instr.opcode, Opcode::End | Opcode::Delegate)
            && let Some(region) = self.regions.pop()
        {
            self.push_unknown_values(region.result_count);
            let is_source_branch = !self.conditions.bookkeeping.contains(region.opener.0 as usize);
            let condition = self.conditions.values.get(&region.opener).filter(|_| is_source_branch);
            self.else_local = condition.and_then(Value::negate_tested_local);
        }
    }

    fn record_condition(&mut self, branch: InstrIdx, condition: Value, else_local: Option<(u32, bool)>) {
        if !condition.depends_on_state {
            return;
        }
        let is_else_test = self.body[branch].opcode == Opcode::If
            && condition.get_truth(State::Rewinding) == Some(true)
            && else_local.is_some_and(|local| condition.tested_local == Some(local));
        self.conditions.else_tests.set(branch.0 as usize, is_else_test);
        if is_else_test || condition.is_bookkeeping() {
            self.mark_bookkeeping(condition.first_instr, branch);
        }
        self.conditions.values.insert(branch, condition);
    }

    /// Marks `last`, and the instructions from `first` to it that can be part of a test.
    fn mark_bookkeeping(&mut self, first: Option<InstrIdx>, last: InstrIdx) {
        use Opcode::*;
        /// Bounds the work for one deeply nested expression.
        const MAX_TEST_LENGTH: u32 = 32;
        let first = first.unwrap_or(last).0.max(last.0.saturating_sub(MAX_TEST_LENGTH));
        let is_test = |&index: &u32| {
            let opcode = self.body[InstrIdx(index)].opcode;
            matches!(opcode, LocalGet | LocalTee | I32Const | I32Eq | I32Ne | I32Eqz | I32And | I32Or | Select)
        };
        for index in (first..last.0).filter(is_test).chain([last.0]) {
            self.conditions.bookkeeping.insert(index as usize);
        }
    }

    fn visit_operation(&mut self, index: InstrIdx) {
        let (instr, state_global) = (self.body[index], self.asyncify.runtime.state_global);
        let leaf = Value { first_instr: Some(index), ..Value::default() };
        let result = match instr.opcode {
            Opcode::I32Const => Value { constants: [read_constant(self.body, index); 3], ..leaf },
            Opcode::GlobalGet if instr.index == state_global => Value {
                constants: State::ALL.map(|state| Some(state as i32)),
                depends_on_state: true,
                is_state: true,
                ..leaf
            },
            Opcode::LocalGet => {
                let value = self.locals.get(&instr.index).copied().unwrap_or_default();
                let is_state = self.state_copies.contains(&instr.index);
                Value { tested_local: Some((instr.index, false)), is_state, first_instr: Some(index), ..value }
            }
            Opcode::LocalSet | Opcode::LocalTee => {
                let value = self.pop_value();
                // Only tests of the state are propagated: a branch on a source variable stays a join point.
                self.locals.insert(instr.index, if value.depends_on_state { value } else { Value::default() });
                match value.is_state {
                    true => self.state_copies.insert(instr.index),
                    false => self.state_copies.remove(&instr.index),
                };
                self.mark_if_combined(index, &[value]);
                if instr.opcode == Opcode::LocalSet {
                    return;
                }
                Value { tested_local: Some((instr.index, false)), ..value }
            }
            Opcode::I32Eqz => {
                let value = self.pop_value();
                let constants = value.constants.map(|constant| constant.map(|constant| i32::from(constant == 0)));
                Value { constants, tested_local: value.negate_tested_local(), is_state: false, ..value }
            }
            Opcode::I32Eq | Opcode::I32Ne | Opcode::I32And | Opcode::I32Or => {
                let (right, left) = (self.pop_value(), self.pop_value());
                self.mark_if_combined(index, &[left, right]);
                evaluate_binary(instr.opcode, left, right)
            }
            Opcode::Select => {
                let (condition, when_false, when_true) = (self.pop_value(), self.pop_value(), self.pop_value());
                self.mark_if_combined(index, &[when_true, when_false, condition]);
                evaluate_select(when_true, when_false, condition)
            }
            _ => return self.visit_opaque_operation(index),
        };
        if result.is_bookkeeping() {
            self.mark_bookkeeping(result.first_instr, index);
        }
        self.stack.push(result);
    }

    /// An instruction that combines a test of the state with a value of the source program is bookkeeping too.
    fn mark_if_combined(&mut self, index: InstrIdx, operands: &[Value]) {
        self.conditions.bookkeeping.set(index.0 as usize, operands.iter().any(Value::is_bookkeeping));
    }

    fn visit_opaque_operation(&mut self, index: InstrIdx) {
        let (instr, signature) = (self.body[index], self.body.get_signature(index));
        self.pop_values(signature.params.len());
        self.push_unknown_values(signature.results.len());
        let sets_state = (instr.opcode, instr.index) == (Opcode::GlobalSet, self.asyncify.runtime.state_global);
        if sets_state || self.asyncify.may_change_state(self.body, index) {
            self.locals.clear();
            self.stack.fill(Value::default());
        }
    }
}

fn evaluate_binary(opcode: Opcode, left: Value, right: Value) -> Value {
    let evaluate = |state: State| match (opcode, left.constants[state as usize], right.constants[state as usize]) {
        (Opcode::I32Eq | Opcode::I32Ne, ..) if left.is_state && right.is_state => {
            Some(i32::from(opcode == Opcode::I32Eq))
        }
        (Opcode::I32Eq, Some(left), Some(right)) => Some(i32::from(left == right)),
        (Opcode::I32Ne, Some(left), Some(right)) => Some(i32::from(left != right)),
        (Opcode::I32And, Some(left), Some(right)) => Some(left & right),
        (Opcode::I32Or, Some(left), Some(right)) => Some(left | right),
        (Opcode::I32And, Some(0), _) | (Opcode::I32And, _, Some(0)) => Some(0),
        (Opcode::I32Or, Some(known), None) | (Opcode::I32Or, None, Some(known)) => (known != 0).then_some(known),
        _ => None,
    };
    let tested_local = match (opcode, left.get_truth(State::Normal), right.get_truth(State::Normal)) {
        (Opcode::I32Or, Some(false), _) | (Opcode::I32And, Some(true), _) => right.tested_local,
        (Opcode::I32Or, _, Some(false)) | (Opcode::I32And, _, Some(true)) => left.tested_local,
        _ => None,
    };
    // An operand that depends on the state but is the source program's in the normal state decides nothing here.
    let is_exact = left.is_bookkeeping() || right.is_bookkeeping();
    Value {
        constants: if is_exact { State::ALL.map(evaluate) } else { Default::default() },
        depends_on_state: left.depends_on_state || right.depends_on_state,
        is_state: false,
        tested_local,
        first_instr: right.first_instr.and(left.first_instr),
    }
}

fn evaluate_select(when_true: Value, when_false: Value, condition: Value) -> Value {
    let evaluate = |state: State| {
        let [if_true, if_false] = [when_true, when_false].map(|value| value.constants[state as usize]);
        match condition.get_truth(state) {
            Some(is_true) => [if_false, if_true][usize::from(is_true)],
            None => if_true.filter(|_| if_true == if_false),
        }
    };
    let arms = (when_true.get_normal_constant(), when_false.get_normal_constant());
    let tested_local = match (condition.get_truth(State::Normal), arms) {
        (Some(true), _) => when_true.tested_local,
        (Some(false), _) => when_false.tested_local,
        (None, (Some(1), Some(0))) => condition.tested_local,
        _ => None,
    };
    Value {
        constants: State::ALL.map(evaluate),
        depends_on_state: when_true.depends_on_state || when_false.depends_on_state || condition.depends_on_state,
        is_state: false,
        tested_local,
        first_instr: condition.first_instr.and(when_false.first_instr).and(when_true.first_instr),
    }
}
