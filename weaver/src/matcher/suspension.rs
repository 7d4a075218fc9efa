//! Which shadows of a module that Asyncify has transformed are those of the source program, and which aspects rely on that.
//!
//! A module controls its own code and its own state global. So a guard is matched against every shadow that there is.

use super::resolved_aspects::ResolvedAspects;
use crate::aspect::{Aspect, Kind, When};
use crate::ir::Op;
use crate::plan::Shadow;
use crate::toolchain::asyncify::{ShadowClass, SourceCode};

impl ResolvedAspects<'_> {
    /// Whether the advice of `aspect` also applies to bookkeeping, and while a stack unwinds or rewinds.
    pub fn sees_bookkeeping(&self, aspect: &Aspect) -> bool {
        self.asyncify.is_some() && (aspect.is_guard || aspect.is_guard() && self.may_intervene(aspect))
    }

    pub fn has_bookkeeping_observer(&self) -> bool {
        self.contexts.iter().any(|context| self.sees_bookkeeping(context.aspect))
    }

    /// False if the code of `aspect` only observes, so that its `declare` errors are all that it enforces.
    fn may_intervene(&self, aspect: &Aspect) -> bool {
        let intervenes = |op: &Op| matches!(op, Op::Trap(_) | Op::Call(_) | Op::Store(_) | Op::SetGlobal(_));
        let mut rules = self.advice.iter().filter(|rule| std::ptr::eq(rule.get_aspect(), aspect));
        rules.any(|rule| rule.advice.when == When::Around || rule.get_original_body().contains(&intervenes))
    }

    /// Whether some advice or `cflow` may have values to keep while its join point is suspended.
    pub fn may_save_values(&self) -> bool {
        let encloses = |when: When| when != When::Before;
        self.asyncify.is_some()
            && (!self.clauses.is_empty() || self.advice.iter().any(|rule| encloses(rule.advice.when)))
    }
}

/// Classifies a shadow in the body that `source` describes.
pub fn classify_shadow(source: &SourceCode, shadow: Shadow) -> ShadowClass {
    match shadow.kind {
        Kind::Instr | Kind::Branch => source.classify_instr(shadow.instr),
        Kind::Block if !source.is_leader(shadow.instr) => ShadowClass::Bookkeeping,
        Kind::Loop => source.classify_point(shadow.instr.next()),
        Kind::Handler => ShadowClass::Source,
        _ => source.classify_point(shadow.instr),
    }
}
