//! The parts of a chain that are saved when Asyncify unwinds its join point, and restored when it rewinds it.

use crate::codegen::emitter::{Emitter, JoinPoint};
use crate::codegen::storage::scopes::SavedGlobals;
use crate::codegen::storage::suspension::{self, Owner};
use crate::plan::{Chain, Layer, Resumption, Role};
use crate::toolchain::asyncify::State;

impl<'e> Emitter<'e> {
    /// Writes the chain of an execution, so that its layers see the original arguments after a rewind.
    pub fn emit_with_restored_operands(&mut self, point: &JoinPoint<'e>, chain: &'e Chain) {
        let params: Vec<_> =
            chain.list_restored_operands().into_iter().map(|operand| point.get_operand(operand)).collect();
        suspension::emit_in_state(&mut self.out, State::Rewinding, |out| {
            suspension::restore_locals(out, point.shadow, Owner::Operands, &params)
        });
        let copies: Vec<_> = params.iter().map(|&param| self.out.code.copy_local(param)).collect();
        let emit_layers = |emitter: &mut Self| emitter.emit_layers(point, &chain.layers);
        self.emit_enclosed(&point.signature.results, None, false, emit_layers, |_| {});
        suspension::emit_in_state(&mut self.out, State::Unwinding, |out| {
            suspension::save_locals(out, point.shadow, Owner::Operands, &copies)
        });
    }

    /// Saves the clause that `layer` enters if `state` is `Unwinding`, or else restores it, when the module is in `state`.
    pub(super) fn emit_clause_transfer(
        &mut self,
        point: &JoinPoint,
        layer: &Layer,
        outer: &SavedGlobals,
        state: State,
    ) {
        if let (&Role::Enter(clause, _), Resumption::Restored) = (&layer.role, layer.resumption) {
            let transfer = if state == State::Unwinding { suspension::save_clause } else { suspension::restore_clause };
            suspension::emit_in_state(&mut self.out, state, |out| transfer(out, point.shadow, clause, outer));
        }
    }
}
