//! The entries of `[state]`: the variables of an aspect, and how reports treat them.

use super::Pointcut;
use crate::diagnostics::Ident;
use crate::ir::Type;
use format::manifest::Merge;

pub struct State {
    pub ident: Ident,
    pub ty: Type,
    /// The bits of its initial value.
    pub init: u64,
    pub per: Per,
    /// Empty unless it is a map.
    pub keys: Vec<Type>,
    pub unit: Option<String>,
    pub merge: Merge,
    pub report: bool,
    /// Whether reports show which of its rows are zero.
    pub is_coverage: bool,
    /// Names of `str` states. Reports omit this state if one of those is not empty.
    pub omit_if: Vec<Ident>,
}

/// What a state has a separate value for.
#[derive(Clone)]
pub enum Per {
    Instance,
    Function,
    Shadow,
    Stack,
    /// Reinitialised at each entry to the pointcut.
    Cflow(Box<Pointcut>),
}

impl Per {
    /// The type of the implicit key that it adds.
    pub fn key(&self) -> Option<Type> {
        match self {
            Per::Function => Some(Type::Function),
            Per::Shadow => Some(Type::Shadow),
            Per::Stack => Some(Type::Stack),
            Per::Instance | Per::Cflow(_) => None,
        }
    }
}

impl State {
    pub fn is_map(&self) -> bool {
        !self.keys.is_empty()
    }

    /// Whether it has a row for each function or shadow that is matched by advice that uses it.
    pub fn is_dense(&self) -> bool {
        !self.is_map() && matches!(self.per, Per::Function | Per::Shadow)
    }

    /// The key types of a map: that of its `per`, and then the explicit ones.
    pub fn all_keys(&self) -> Vec<Type> {
        self.per.key().into_iter().chain(self.keys.iter().cloned()).collect()
    }

    /// Creates a single reported value, with the default merge rule for `ty`.
    pub(super) fn single(ident: Ident, ty: Type) -> State {
        let merge = match ty {
            Type::Bool => Merge::Max,
            _ if ty.is_number() => Merge::Add,
            _ => Merge::None,
        };
        State {
            ident,
            ty,
            init: 0,
            per: Per::Instance,
            keys: Vec::new(),
            unit: None,
            merge,
            report: true,
            is_coverage: false,
            omit_if: Vec::new(),
        }
    }
}
