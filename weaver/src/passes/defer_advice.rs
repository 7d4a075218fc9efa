//! Marks the advice that is deferred to the callee of an indirect call whose table can change.
//!
//! ```text
//! before   A;  B reads jp.callee;  C;  call_indirect
//! after    A;  call_indirect       and at the callee's entry:  B;  C
//! ```
//!
//! Deferral is observable: deferred advice does not run if the call traps, and cannot stop a target outside the module.
//! So this runs before any pass that could remove the reason for it.

use crate::matcher::ShadowView;
use crate::plan::{Chain, Layer};

pub fn defer_advice(chain: &mut Chain, view: &ShadowView) {
    let Some(first) = chain.layers.iter().position(Layer::needs_callee) else { return };
    let Some(target) = view.get_target().filter(|target| target.is_indirect()) else { return };
    if view.program.targets().get_class(target).fixed_table.is_some() {
        return;
    }
    let intercepts = chain.layers[first..].iter().any(Layer::intercepts_callee);
    let on_entry = chain.layers[first..].iter_mut().filter(|layer| !layer.is_after());
    on_entry.skip_while(|layer| !intercepts && !layer.needs_callee()).for_each(|layer| layer.is_deferred = true);
}
