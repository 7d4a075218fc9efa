//! Loads the write-through copies that the plan keeps in locals.

use super::{node_cache, scopes, values};
use crate::aspect::Kind;
use crate::codegen::builder::ObjectBuilder;
use crate::plan::{FunctionPlan, Scope, Shadow};
use wasm_encoder::ValType;

pub fn cache_states(out: &mut ObjectBuilder, plan: &FunctionPlan) {
    node_cache::activate_cache(out, plan);
    let allocate_copy = |&state| {
        let location = values::locate_value(out, state, Shadow::of_instance(Kind::Start));
        (location, out.code.allocate_local(out.cx.aspects.get_state(state).ty.lowered()))
    };
    let locals = plan.cached_states.iter().map(allocate_copy).collect();
    out.code.replace_cached_locals(locals);
    reload_states(out);
}

/// Other code has run, and may have changed the state.
pub fn reload_states(out: &mut ObjectBuilder) {
    node_cache::revalidate_cache(out);
    for index in 0..out.code.list_cached_locals().len() {
        let (location, local) = out.code.list_cached_locals()[index];
        values::read_uncached(out, location, local.ty);
        out.code.set_local(local);
    }
}

pub fn cache_clauses(out: &mut ObjectBuilder, plan: &FunctionPlan) {
    let load_copy = |scope| {
        scopes::push_scope(out, scope);
        (scope, out.code.spill_to_local(ValType::I32))
    };
    let locals = plan.cached_clauses.iter().copied().map(Scope::Cflow).map(load_copy).collect();
    out.code.replace_cached_scopes(locals);
}
