//! The bindings of the names in one advice body.

use super::join_point::JoinPoint;
use crate::codegen::builder::{FunctionRef, Label, Local, SharedAdvice};
use crate::plan::{Layer, LiftedValue};
use std::rc::Rc;
use std::sync::Arc;

pub struct Environment<'v, 'e> {
    pub point: &'v JoinPoint<'e>,
    pub results: &'v [Local],
    pub proceed: Option<ProceedTarget<'e>>,
    /// In advice that shadows share, the parameters that describe the shadow.
    pub lifted_values: Vec<(LiftedValue, Local)>,
    /// By the number of a `let`.
    pub variables: Vec<Option<Vec<Local>>>,
    pub return_label: Option<Label>,
    /// For each enclosing `while`, where `break` and `continue` go.
    pub loop_labels: Vec<(Label, Label)>,
}

/// What `proceed` does.
#[derive(Clone)]
pub enum ProceedTarget<'e> {
    /// Sets the operands of this join point and branches to the label, after which the join point follows.
    Jump(Label, Rc<JoinPoint<'e>>),
    /// Writes these layers and the join point, here.
    Inline(&'e [Layer]),
    Call(FunctionRef),
    /// The local has the ID of the shadow.
    Shared(Arc<SharedAdvice>, Local),
}

impl<'v, 'e> Environment<'v, 'e> {
    pub fn new(point: &'v JoinPoint<'e>, results: &'v [Local]) -> Environment<'v, 'e> {
        Environment {
            point,
            results,
            proceed: None,
            lifted_values: Vec::new(),
            variables: Vec::new(),
            return_label: None,
            loop_labels: Vec::new(),
        }
    }

    pub fn with_proceed(point: &'v JoinPoint<'e>, proceed: ProceedTarget<'e>) -> Environment<'v, 'e> {
        Environment { proceed: Some(proceed), ..Environment::new(point, &[]) }
    }

    pub fn find_lifted(&self, value: LiftedValue) -> Option<Local> {
        self.lifted_values.iter().find(|(lifted, _)| *lifted == value).map(|&(_, local)| local)
    }
}
