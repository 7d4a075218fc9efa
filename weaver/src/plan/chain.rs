//! A chain: all the advice and scope updates at one shadow, as layers from the outermost inwards.

use super::Resumption;
use crate::aspect::When;
use crate::indices::define_index;
use crate::ir::{Binary, Callee, ClauseId, Expr, Jp, Op, StateId};
use std::sync::Arc;

define_index! {
    /// An index among the advice of all aspects, as written.
    AdviceId
}
define_index! {
    /// An index among the `[[module]]` entries of all aspects.
    OpenModuleId
}

impl AdviceId {
    /// The generated advice that makes `proc_exit` run `exit()`.
    pub const EXIT: AdviceId = AdviceId(u32::MAX);
}

/// The join point itself is inside the last layer.
#[derive(Clone, Default)]
pub struct Chain {
    pub layers: Vec<Layer>,
    /// Some advice needs the outcome, so a tail call here is demoted to a plain call. No pass changes it.
    pub keeps_frame: bool,
    /// Some woven layer [calls other code](Layer::makes_calls).
    pub makes_calls: bool,
    /// Some woven layer calls other code or has an explicit trap.
    pub may_not_return: bool,
    /// Some woven layer is replaced by constant increments.
    pub has_increments: bool,
    /// Every woven layer is, so no advice runs here.
    pub has_only_increments: bool,
    /// Some woven layer is `around` advice.
    pub has_around: bool,
    /// The advice that an open module hides the shadow from, and that module.
    pub hidden: Vec<(AdviceId, OpenModuleId)>,
    /// The increments of the woven layers, as [`Chain::list_increments`] gives them.
    increments: ConstantIncrements,
    /// The index of the first layer that runs code, and how many of `increments.always` precede it.
    first_running: usize,
    leading_count: usize,
}

#[derive(Clone)]
pub struct Layer {
    pub role: Role,
    /// What is left to test at run time.
    pub residue: Expr,
    /// The `cflow` queries that analysis decided, each with its result.
    pub decided_queries: Vec<(ClauseId, bool)>,
    pub removal: Option<RemovalReason>,
    /// It is deferred to the callee of an indirect call, even if no code left in it or around it reads the target.
    pub is_deferred: bool,
    pub resumption: Resumption,
    /// The parameters that it reads are saved when Asyncify unwinds its execution, and restored when that is rewound.
    pub restores_operands: bool,
    /// It runs in the target of an invoke, inside the host's handler, where it sees that target's outcome.
    pub is_inside_invoke: bool,
}

#[derive(Clone)]
#[allow(clippy::large_enum_variant, reason = "nearly every layer is advice, so a box would only add an allocation")]
pub enum Role {
    Advice(AdviceInstance),
    /// An update shadow: enters a clause with these bound values, until the join point ends.
    Enter(ClauseId, Vec<Expr>),
    /// Adds this execution to `jp.stack` or `jp.depth`.
    Push(Scope),
    /// Restores scopes after a call that may clobber them: through a swallowed trap or a tail call.
    Preserve(Vec<Scope>),
}

/// One advice at one shadow.
#[derive(Clone)]
pub struct AdviceInstance {
    pub id: AdviceId,
    pub when: When,
    /// Specialised for the shadow.
    pub body: Expr,
    /// For `around`, the body with `jp.*` still open, so that shadows can share one copy.
    pub template: Option<Arc<Expr>>,
    /// What runs at the `adviceexecution()` of this advice.
    pub nested: Chain,
    /// Set if the advice only adds constants, and so need not run here.
    pub increments: Option<ConstantIncrements>,
}

#[derive(Clone, Default)]
pub struct ConstantIncrements {
    pub always: Vec<ConstantIncrement>,
    /// At `if` and `br_if`: what is added when the condition is false, and when it is true.
    pub by_successor: [Vec<ConstantIncrement>; 2],
    /// An outer layer has an explicit trap, so the flow edge does not tell how often `always` runs.
    pub follows_trap: bool,
}

#[derive(Clone, PartialEq)]
pub struct ConstantIncrement {
    pub state: StateId,
    /// Constants, for a map.
    pub keys: Vec<Expr>,
    pub amount: i64,
}

impl ConstantIncrement {
    /// `None` unless `statement` adds or subtracts a constant, with constant keys.
    pub fn from_statement(statement: &Expr) -> Option<ConstantIncrement> {
        let Op::Update(state, operator @ (Binary::Add | Binary::Subtract)) = statement.op else { return None };
        let (amount, keys) = statement.args.split_last()?;
        let amount = amount.ty.integer(amount.bits()?) as i64;
        let amount = if operator == Binary::Add { amount } else { amount.wrapping_neg() };
        keys.iter().all(Expr::is_constant).then(|| ConstantIncrement { state, keys: keys.to_vec(), amount })
    }
}

/// Private globals that hold a value for the extent of a join point, and are then restored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scope {
    Cflow(ClauseId),
    Stack,
    Depth,
    /// The real target of the innermost indirect call whose `after` advice reads it.
    Target,
}

/// Why a layer is not woven.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RemovalReason {
    /// Nothing can call the function.
    Unreachable,
    /// The queries in [`Layer::decided_queries`] make its residue false.
    Decided,
    /// No query can observe this update.
    Unobserved,
    /// The clause already holds wherever this update runs.
    AlreadyInside,
    /// It is a symbol of a tracematch that can never match.
    Unmatchable,
    /// The call is that of Go's dispatch loop, which starts a goroutine or resumes a function.
    GoDispatch,
    /// An earlier shadow with the same residue adds its constants. Unlike with the other reasons, it still takes effect.
    Merged,
}

impl Layer {
    pub fn new(role: Role, residue: Expr) -> Layer {
        Layer {
            role,
            residue,
            decided_queries: Vec::new(),
            removal: None,
            is_deferred: false,
            is_inside_invoke: false,
            resumption: Resumption::Repeated,
            restores_operands: false,
        }
    }

    pub fn remove(&mut self, reason: RemovalReason) {
        self.removal = Some(reason);
        if let Role::Advice(advice) = &mut self.role {
            advice.nested.layers.iter_mut().for_each(|nested| nested.remove(reason));
        }
    }

    pub fn is_woven(&self) -> bool {
        self.removal.is_none()
    }

    pub fn is_merged(&self) -> bool {
        self.removal == Some(RemovalReason::Merged)
    }

    /// Whether a test at run time decides if it applies.
    pub fn has_condition(&self) -> bool {
        !self.residue.is_true() || self.resumption == Resumption::Counted
    }

    pub fn as_advice(&self) -> Option<&AdviceInstance> {
        if let Role::Advice(advice) = &self.role { Some(advice) } else { None }
    }

    pub fn get_increments(&self) -> Option<&ConstantIncrements> {
        self.as_advice()?.increments.as_ref()
    }

    pub fn is(&self, when: When) -> bool {
        self.as_advice().is_some_and(|advice| advice.when == when)
    }

    pub fn is_after(&self) -> bool {
        self.as_advice().is_some_and(|advice| advice.when.is_after())
    }

    /// Whether it may skip, change or trap ahead of its join point.
    pub fn is_guard(&self) -> bool {
        self.is(When::Around) || self.is(When::Before) && self.has_trap()
    }

    pub fn has_trap(&self) -> bool {
        self.contains(|op| matches!(op, Op::Trap(_)))
    }

    /// Visits every node of what it computes, its nested layers included.
    pub fn walk<'l>(&'l self, visit: &mut dyn FnMut(&'l Expr)) {
        self.residue.walk(&mut |expr| visit(expr));
        match &self.role {
            Role::Advice(advice) => {
                advice.body.walk(&mut |expr| visit(expr));
                advice.nested.list_woven().for_each(|layer| layer.walk(visit));
            }
            Role::Enter(_, values) => values.iter().for_each(|value| value.walk(&mut |expr| visit(expr))),
            Role::Push(_) | Role::Preserve(_) => {}
        }
    }

    pub fn contains(&self, predicate: impl Fn(&Op) -> bool) -> bool {
        let mut is_found = false;
        self.walk(&mut |expr| is_found |= predicate(&expr.op));
        is_found
    }

    /// Visits the index of each operand that it reads.
    pub fn visit_operands(&self, mut visit: impl FnMut(u32)) {
        self.walk(&mut |expr| match expr.op {
            Op::Operand(operand) => visit(operand),
            Op::Jp(Jp::Address(_) | Jp::Size | Jp::Elements) => visit(0),
            _ => {}
        });
    }

    /// Whether it runs code that may touch any state, throw, or never return.
    pub fn makes_calls(&self) -> bool {
        self.contains(|op| matches!(op, Op::Call(Callee::Program(_) | Callee::Declared(_)) | Op::RunLater | Op::Exit))
    }

    /// Whether it must know the real target of an indirect call.
    pub fn needs_callee(&self) -> bool {
        self.is_deferred
            || self.is_inside_invoke
            || self.contains(|op| matches!(op, Op::CalleeIn(_) | Op::Jp(Jp::Callee)))
    }

    /// Whether, once deferred, it must take control from the callee's prologue and make the call again.
    pub fn intercepts_callee(&self) -> bool {
        self.is(When::Around) || self.is_inside_invoke
    }

    pub fn reads_locals(&self) -> bool {
        self.contains(|op| matches!(op, Op::Jp(Jp::Local(_))))
    }
}

impl Chain {
    pub fn list_woven(&self) -> impl DoubleEndedIterator<Item = &Layer> + Clone {
        self.layers.iter().filter(|layer| layer.is_woven())
    }

    /// The operands that [are restored](Layer::restores_operands) for any layer, in order.
    pub fn list_restored_operands(&self) -> Vec<u32> {
        let mut operands = Vec::new();
        for layer in self.list_woven().filter(|layer| layer.restores_operands) {
            layer.visit_operands(|operand| operands.push(operand));
        }
        operands.sort_unstable();
        operands.dedup();
        operands
    }

    pub fn has_woven_layers(&self) -> bool {
        self.layers.iter().any(Layer::is_woven)
    }

    /// What it adds each time that the shadow is reached, or on one successor of its branch.
    pub fn list_increments(&self, successor: Option<u32>) -> impl Iterator<Item = &ConstantIncrement> {
        match successor {
            None => &self.increments.always[..],
            Some(successor) => self.increments.by_successor.get(successor as usize).map_or(&[][..], Vec::as_slice),
        }
        .iter()
    }

    /// The increments that precede all advice that runs, and the layers from that advice on.
    pub fn split_leading_increments(&self) -> (impl Iterator<Item = &ConstantIncrement>, &[Layer]) {
        (self.increments.always[..self.leading_count].iter(), &self.layers[self.first_running..])
    }

    /// Computes the fields that summarise the layers, once those are final.
    pub fn summarise(&mut self) {
        let has_increments = |layer: &Layer| layer.get_increments().is_some();
        let woven = self.layers.iter().filter(|layer| layer.is_woven());
        self.makes_calls = woven.clone().any(Layer::makes_calls);
        self.may_not_return = self.makes_calls || woven.clone().any(Layer::has_trap);
        self.has_increments = woven.clone().any(has_increments);
        self.has_only_increments = woven.clone().all(has_increments);
        self.has_around = woven.clone().any(|layer| layer.is(When::Around));
        let first_running = self.layers.iter().position(|layer| layer.is_woven() && !has_increments(layer));
        self.first_running = first_running.unwrap_or(self.layers.len());
        let leading = woven.clone().map_while(Layer::get_increments);
        self.leading_count = leading.map(|increments| increments.always.len()).sum();
        self.increments = ConstantIncrements::default();
        for increments in woven.filter_map(Layer::get_increments) {
            self.increments.always.extend_from_slice(&increments.always);
            for (all, own) in self.increments.by_successor.iter_mut().zip(&increments.by_successor) {
                all.extend_from_slice(own);
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.layers.is_empty() && self.hidden.is_empty()
    }

    /// Visits each layer, removed ones and nested ones too.
    pub fn visit_layers<'c>(&'c self, visit: &mut impl FnMut(&'c Layer)) {
        for layer in &self.layers {
            visit(layer);
            if let Some(advice) = layer.as_advice() {
                advice.nested.visit_layers(visit);
            }
        }
    }
}
