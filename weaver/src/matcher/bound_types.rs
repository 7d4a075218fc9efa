//! Infers the type of each value that a `cflow` binds. It must be the same at all the clause's update shadows.

use super::residue::{PointcutMatch, TypecheckCache};
use super::resolved_aspects::ResolvedAspects;
use super::selector::Selector;
use super::shadows::visit_shadows;
use super::view::ShadowView;
use crate::aspect::Kinds;
use crate::diagnostics::Error;
use crate::ir::Type;
use crate::plan::Shadow;
use crate::program::{Body, FuncIdx};
use rayon::prelude::*;
use std::cell::Cell;

/// Returns `None` for a name that only some alternatives bind.
pub fn infer_bound_types(aspects: &ResolvedAspects, selector: &Selector) -> Result<Vec<Option<Type>>, Error> {
    let declared = &selector.pointcut.bindings;
    let mut types: Vec<_> = declared.iter().map(|binding| binding.ty.clone()).collect();
    let functions = aspects.program.defined().into_par_iter().filter(|_| types.contains(&None)).map(FuncIdx);
    let collect = |cache: &mut TypecheckCache, function| collect_binding_types(aspects, selector, cache, function);
    let results: Vec<_> = functions.map_init(TypecheckCache::default, collect).collect();
    for (index, ty) in results.into_iter().collect::<Result<Vec<_>, _>>()?.into_iter().flatten() {
        let first_type = types[index].get_or_insert(ty.clone());
        if *first_type != ty && declared[index].always {
            let ident = &declared[index].ident;
            let message = format!("`{}` is `{first_type}` at one shadow and `{ty}` at another", ident.name);
            let hint = format!("a `cflow` stores values of one type: write `{}: {first_type}`", ident.name);
            return Err(selector.context.aspect.source.error(ident.span.error(message, hint)).into());
        }
    }
    Ok(types.into_iter().zip(declared).map(|(ty, binding)| binding.always.then(|| ty.unwrap_or(Type::I32))).collect())
}

/// Each distinct pair of a binding's index and its type, at the shadows of `function`.
fn collect_binding_types(
    aspects: &ResolvedAspects,
    selector: &Selector,
    cache: &mut TypecheckCache,
    function: FuncIdx,
) -> Result<Vec<(usize, Type)>, Error> {
    let program = aspects.program;
    let may_match_in_body = selector.test.may_match(program, &aspects.sets, function, Kinds::IN_BODIES);
    let body = may_match_in_body.then(|| Body::decode(program, function));
    let mut binding_types = Vec::new();
    let mut visit = |body, shadow| {
        let dependencies = Cell::default();
        let view = ShadowView::new(program, body, shadow, &dependencies);
        let matched = PointcutMatch { aspects, selector, view, cache }.run()?;
        for (index, value) in matched.into_iter().flat_map(|matched| matched.bindings).enumerate() {
            binding_types.extend(value.map(|value| (index, value.ty)).filter(|pair| !binding_types.contains(pair)));
        }
        Ok::<_, Error>(())
    };
    visit(None, Shadow::of_execution(program, function))?;
    if let Some(body) = &body {
        visit_shadows(body, None, selector.pointcut.kinds, |shadow| visit(Some(body), shadow))?;
    }
    Ok(binding_types)
}
