//! Checks calls to the intrinsics `weave::*`, which only the generated code of a tracematch may make.

use super::checker::{Checker, Usage, create_node};
use crate::aspect::Node;
use crate::diagnostics::SourceResult;
use crate::ir::{Callee, Expr, Op, Type};

/// The functions of the support code that maintain partial matches.
const SUPPORT_FUNCTIONS: [&str; 6] =
    ["match_new", "match_symbol", "match_state", "match_step", "match_release", "match_value"];

impl Checker<'_> {
    /// Returns `None` if `name` is not an intrinsic, or if intrinsics are not allowed here.
    pub fn check_intrinsic_call(&mut self, name: &str, args: &[Node]) -> SourceResult<Option<Expr>> {
        let check_bits =
            |checker: &mut Self, arg| Ok(create_node(Op::Reinterpret, Type::U64, [checker.check_expression(arg)?]));
        Ok(Some(match (name.strip_prefix("weave::").filter(|_| self.is_generated), args) {
            (Some("body"), [body]) => {
                let loop_depth = std::mem::take(&mut self.loop_depth);
                (self.is_generated, self.first_assignable_local) = (false, self.is_assigned.len() as u32);
                let body = self.check_node(body, Usage::Discarded)?;
                (self.loop_depth, self.is_generated) = (loop_depth, true);
                create_node(Op::Body, Type::unit(), [body])
            }
            (Some("bits"), [value]) => check_bits(self, value)?,
            (Some("from_bits"), [value]) => {
                create_node(Op::Reinterpret, self.inference.create_unconstrained(), [self.check_expression(value)?])
            }
            (name, _) => {
                let Some(function) = SUPPORT_FUNCTIONS.into_iter().find(|&function| Some(function) == name) else {
                    return Ok(None);
                };
                let args: Vec<_> = args.iter().map(|arg| check_bits(self, arg)).collect::<SourceResult<_>>()?;
                create_node(Op::Call(Callee::Support(function)), Type::U64, args)
            }
        }))
    }
}
