//! A join point as generated code has it: which locals hold its operands, and what is at the centre of its chain.

use crate::codegen::builder::{FunctionRef, Label, Local};
use crate::codegen::storage::scopes::SavedGlobals;
use crate::plan::{AdviceInstance, Layer, Shadow};
use crate::program::{FuncIdx, Signature};
use smallvec::SmallVec;
use std::rc::Rc;
use std::sync::Arc;

#[derive(Clone)]
pub struct JoinPoint<'e> {
    pub shadow: Shadow,
    pub core: Core<'e>,
    pub signature: Arc<Signature>,
    /// The last of the operands. No advice reads those before them, which are still on the stack.
    pub operands: SmallVec<[Local; 4]>,
    /// The real target of an indirect call, where it is known.
    pub callee: Option<Local>,
    pub pending_call: Option<PendingCall<'e>>,
    pub is_preserved_tail_call: bool,
    /// It is an intercepted indirect call, which is made again by calling `callee`.
    pub reinvokes_callee: bool,
    /// Every layer applies only if this holds.
    pub condition: Option<Local>,
}

/// What is at the centre of a chain.
#[derive(Clone)]
pub enum Core<'e> {
    Nothing,
    Body,
    /// The instruction at the shadow.
    Instruction,
    Call(FuncIdx),
    Completed(Rc<CompletedCall>),
    /// The advice of a layer, whose execution is itself a join point.
    Advice(Rc<RunningAdvice<'e>>),
}

pub struct RunningAdvice<'e> {
    pub advice: &'e AdviceInstance,
    pub point: JoinPoint<'e>,
    pub results: Vec<Local>,
    /// For `around` advice: the layers inside it, and the value of its residue.
    pub inner_layers: &'e [Layer],
    pub residue: Option<Local>,
}

/// An indirect call that is resolved in its callee.
#[derive(Clone)]
pub struct PendingCall<'e> {
    /// The layers whose entry code runs in the callee's prologue.
    pub deferred_layers: &'e [Layer],
    /// The function that has that code.
    pub resolver: FunctionRef,
    /// The indices of the operands that it reads, which travel in scratch globals.
    pub passed_operands: Vec<u32>,
    /// `jp.stack` and `jp.depth` as they were at a tail call, which ends its execution before the callee's prologue.
    pub caller_scopes: SavedGlobals,
    /// Advice after the call reads the target too.
    pub needs_target: bool,
}

/// A call to a target outside the module, which was made before its `around` advice could run.
pub struct CompletedCall {
    pub outcome: CallOutcome,
    pub operands: Vec<Local>,
    pub has_proceeded: Local,
}

pub enum CallOutcome {
    Results(Vec<Local>),
    Exception(Local),
    /// A legacy exception, whose handler has this label.
    LegacyException(Label),
    /// The target of an invoke threw, and the host has caught that. Branches stand for the exception.
    CaughtByHost,
    /// That of a tail call, which its advice never reads.
    Unobserved,
}

impl<'e> JoinPoint<'e> {
    pub fn new(shadow: Shadow, core: Core<'e>, signature: Arc<Signature>) -> JoinPoint<'e> {
        JoinPoint {
            shadow,
            core,
            signature,
            operands: SmallVec::new(),
            callee: None,
            pending_call: None,
            is_preserved_tail_call: false,
            reinvokes_callee: false,
            condition: None,
        }
    }

    /// Its operands are the parameters of the function being written.
    pub fn with_params(shadow: Shadow, core: Core<'e>, signature: Arc<Signature>) -> JoinPoint<'e> {
        let operands = Local::list_params(&signature).into();
        JoinPoint { operands, ..JoinPoint::new(shadow, core, signature) }
    }

    fn find_operand(&self, operand: u32) -> usize {
        operand as usize + self.operands.len() - self.signature.params.len()
    }

    pub fn get_operand(&self, operand: u32) -> Local {
        self.operands[self.find_operand(operand)]
    }

    pub fn set_operand(&mut self, operand: u32, local: Local) {
        let index = self.find_operand(operand);
        self.operands[index] = local;
    }

    /// What a function that stands for the join point takes: the operands, and the target if that is known.
    pub fn list_arguments(&self) -> Vec<Local> {
        self.operands.iter().copied().chain(self.callee).collect()
    }

    pub fn get_outlined_signature(&self) -> Signature {
        let params = self.list_arguments().iter().map(|local| local.ty).collect();
        Signature { params, results: self.signature.results.clone() }
    }

    /// The same join point, in a function whose `params` are its [arguments](JoinPoint::list_arguments).
    pub fn rebind(&self, params: &[Local]) -> JoinPoint<'e> {
        let (operands, callee) = params.split_at(self.operands.len());
        JoinPoint { operands: operands.into(), callee: callee.first().copied(), ..self.clone() }
    }
}
