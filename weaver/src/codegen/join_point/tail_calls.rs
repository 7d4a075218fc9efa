//! Tail calls, which end an execution before its callee runs.
//!
//! A tail call with cleanups first branches to an exit block outside every handler, the program's and the weaver's, since
//! the call itself would have left them.
//!
//! ```text
//! block $exit   ..body: local.set $arg; br $exit..   return   end
//! after advice
//! if !has_cleanup_frame { has_cleanup_frame = 1;  call $f;  leave the cflow;  return }
//! return_call $f
//! ```
//!
//! So one cleanup frame serves a whole chain of tail calls, and the stack does not grow. That frame also resolves a
//! pending call whose target was outside the module, before a later call is mistaken for it.

use crate::aspect::When;
use crate::codegen::builder::Label;
use crate::codegen::emitter::{Cleanup, Core, Emitter, ExitBlock, JoinPoint, TailCallSite};
use crate::codegen::storage::pending_call;
use crate::codegen::storage::scopes::{SavedGlobals, restore_globals, save_globals};
use crate::layout::GlobalIdx;
use crate::plan::{Layer, Scope};

const HAS_EXIT_BLOCK: &str = "a function with such a tail call has an exit block";

impl<'e> Emitter<'e> {
    fn close_exit_block(
        &mut self,
        block: Option<ExitBlock<'e>>,
        mut emit_site: impl FnMut(&mut Self, TailCallSite<'e>),
    ) {
        for site in block.expect(HAS_EXIT_BLOCK).close(&mut self.out.code) {
            self.out.code.close_block();
            emit_site(self, site);
        }
        self.out.code.sink().unreachable();
    }

    /// Writes a whole function, in which preserved tail calls may have cleanups.
    pub fn emit_with_preserved_tail_calls(&mut self, emit: impl FnOnce(&mut Self)) {
        self.frame.preserved_tail_calls = Some(ExitBlock::open(&mut self.out.code));
        emit(self);
        self.out.code.sink().return_();
        let block = self.frame.preserved_tail_calls.take();
        self.close_exit_block(block, Emitter::emit_cleanups_and_call);
    }

    /// Writes the program's code, some of whose tail calls become plain calls that then branch to `return_label`.
    pub fn emit_with_demoted_tail_calls(&mut self, return_label: Label, emit: impl FnOnce(&mut Self)) {
        self.frame.demoted_tail_calls = Some(ExitBlock::open(&mut self.out.code));
        emit(self);
        self.out.code.br(return_label);
        let block = self.frame.demoted_tail_calls.take();
        self.close_exit_block(block, |emitter, site| {
            emitter.emit_layers(&site.point, site.layers);
            emitter.out.code.br(return_label);
        });
    }

    pub fn emit_demoted_tail_call(&mut self, point: JoinPoint<'e>, layers: &'e [Layer]) {
        let site = TailCallSite { point, cleanups: Vec::new(), layers };
        self.frame.demoted_tail_calls.as_mut().expect(HAS_EXIT_BLOCK).branch_from(&mut self.out.code, site);
    }

    fn may_stay_pending(&self, point: &JoinPoint) -> bool {
        point.pending_call.is_some() && self.may_leave_module(point)
    }

    pub(super) fn emit_preserved_tail_call(&mut self, point: &JoinPoint<'e>) {
        if self.frame.cleanups.is_empty() && !self.may_stay_pending(point) {
            return self.emit_join_point(point, true);
        }
        let site = TailCallSite { point: point.clone(), cleanups: self.frame.cleanups.clone(), layers: &[] };
        self.frame.preserved_tail_calls.as_mut().expect(HAS_EXIT_BLOCK).branch_from(&mut self.out.code, site);
    }

    fn emit_cleanups_and_call(&mut self, TailCallSite { point, cleanups, .. }: TailCallSite<'e>) {
        let mark = self.out.code.mark_locals();
        // A `cflow` that outlasts the tail call is suspended while advice outside it runs.
        let (mut outlasting, mut suspended) = (SavedGlobals::new(), SavedGlobals::new());
        for (index, cleanup) in cleanups.iter().enumerate().rev() {
            let outer_cleanups = &cleanups[..index];
            match cleanup {
                Cleanup::Scope { saved, outlasts_tail_call: false } => restore_globals(&mut self.out, saved),
                Cleanup::Scope { saved, outlasts_tail_call: true } => {
                    outlasting.extend(saved);
                    if outer_cleanups.iter().any(|outer| matches!(outer, Cleanup::Advice(..))) {
                        suspended.splice(0..0, save_globals(&mut self.out, saved.iter().map(|&(global, _)| global)));
                        restore_globals(&mut self.out, saved);
                    }
                }
                Cleanup::Advice(layer, execution) => {
                    // If it throws, the scopes around it end, and only advice around it runs.
                    let without_core = JoinPoint { core: Core::Nothing, ..point.clone() };
                    self.emit_enclosed(
                        &[],
                        None,
                        self.may_throw(&without_core, std::slice::from_ref(layer)),
                        |emitter| emitter.emit_advice_if_applicable(execution, layer, &[]),
                        |emitter| emitter.emit_unwinding(outer_cleanups),
                    );
                }
            }
        }
        restore_globals(&mut self.out, &suspended);
        let needs_cleanup_frame = !outlasting.is_empty() || self.may_stay_pending(&point);
        if let Some(has_cleanup_frame) = self.cx.layout.control.has_cleanup_frame.filter(|_| needs_cleanup_frame) {
            self.emit_cleanup_frame(&point, has_cleanup_frame, outlasting);
        }
        self.emit_join_point(&point, true);
        self.out.code.release_locals(mark);
    }

    /// Unless a cleanup frame is directly below, makes a plain call, so that this frame becomes one.
    fn emit_cleanup_frame(&mut self, point: &JoinPoint<'e>, has_cleanup_frame: GlobalIdx, outlasting: SavedGlobals) {
        let layout = self.cx.layout;
        self.out.code.sink().global_get(has_cleanup_frame.0).i32_eqz();
        self.out.code.open_if(&[]);
        let clauses = self.cx.analyses.scopes.list_tracked().filter(|scope| matches!(scope, Scope::Cflow(_)));
        let globals = clauses.flat_map(|scope| layout.get_scope_globals(scope)).copied().chain([has_cleanup_frame]);
        let mut saved = save_globals(&mut self.out, globals);
        saved.extend(outlasting);
        self.out.code.set_global_to(has_cleanup_frame, 1);
        let finish_call = |Emitter { out, .. }: &mut Self| {
            pending_call::resolve_as_outside(out);
            restore_globals(out, &saved);
        };
        let emit_call = |emitter: &mut Self| emitter.emit_join_point(point, false);
        self.emit_enclosed(&point.signature.results, None, self.may_throw(point, &[]), emit_call, finish_call);
        finish_call(self);
        self.out.code.sink().return_();
        self.out.code.close_block();
    }

    fn emit_unwinding(&mut self, cleanups: &[Cleanup<'e>]) {
        for cleanup in cleanups.iter().rev() {
            match cleanup {
                Cleanup::Scope { saved, .. } => restore_globals(&mut self.out, saved),
                Cleanup::Advice(layer, point) if layer.is(When::After) => {
                    self.emit_advice_if_applicable(point, layer, &[])
                }
                Cleanup::Advice(..) => {}
            }
        }
    }
}
