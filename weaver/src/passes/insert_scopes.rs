//! Adds the layers that maintain `jp.stack` and `jp.depth`, and those that restore scopes after a call.
//!
//! ```text
//! execution of a function from which a reader of jp.depth is reachable    Push(Depth);  ..
//! call of an import that may swallow a trap                               ..;  Preserve(Depth)
//! ```

use crate::analysis::{CallGraph, Node, ScopeUsage};
use crate::aspect::Kind;
use crate::ir::Expr;
use crate::matcher::ShadowView;
use crate::plan::{Chain, Layer, Role, Scope};
use crate::toolchain::asyncify::ShadowClass;

pub fn insert_scopes(chain: &mut Chain, view: &ShadowView, graph: &CallGraph, scopes: &ScopeUsage) {
    let create_layer = |role| Layer::new(role, Expr::boolean(true));
    let is_forwarder = || view.program.invokes.has_forwarders && view.program.forwards_invoke(view.get_function());
    // A module could recurse through functions that resemble Asyncify's, so a guard counts those that make calls.
    let has_frame = || {
        view.class != ShadowClass::Bookkeeping
            || graph.aspects.has_bookkeeping_observer() && !view.program.summary(view.get_function()).calls.is_empty()
    };
    if view.get_kind() == Kind::Execution && has_frame() && !is_forwarder() {
        let is_pushed = |&scope: &Scope| {
            scopes.is_tracked(scope)
                && scopes.list_changed(graph, Node::Entry(view.get_function())).any(|changed| changed == scope)
        };
        let pushed = [Scope::Stack, Scope::Depth].into_iter().filter(is_pushed);
        chain.layers.splice(0..0, pushed.map(|scope| create_layer(Role::Push(scope))));
    }
    // The target's prologue answers the pending invoke, which restores the scopes itself. A `dynCall_*` must not undo that.
    if let Some(target) = (!scopes.is_empty() && !view.is_host_call()).then(|| view.get_target()).flatten() {
        let clobbered = scopes.list_clobbered(graph, target);
        chain.layers.extend((!clobbered.is_empty()).then(|| create_layer(Role::Preserve(clobbered))));
    }
}
