//! Decides whether the aspects can observe that Go unwinds and resumes functions, so that frames must be tracked.

use super::scopes::ScopeUsage;
use crate::aspect::{Kind, Kinds, When};
use crate::ir::Op;
use crate::matcher::{ResolvedAspects, Selector};
use crate::plan::{AdviceId, Scope};
use crate::program::FuncIdx;
use crate::toolchain::go;
use rustc_hash::FxHashMap;

pub struct Goroutines {
    pub runtime: go::Runtime,
    /// The woven program records each frame that it unwinds, and restores that when it is resumed. Otherwise only
    /// entry code is woven, and a function tests its own `pc`.
    pub tracks_frames: bool,
    /// The scopes that each goroutine has for itself.
    pub scopes: Vec<Scope>,
    /// The advice of guards that meter instructions. It applies to each WebAssembly frame, since each is real work.
    pub metering_advice: Vec<AdviceId>,
    /// A table slot of each function.
    pub slots: FxHashMap<FuncIdx, u32>,
}

impl Goroutines {
    /// `None` unless the module has Go's runtime.
    pub fn analyse(aspects: &ResolvedAspects, scopes: &ScopeUsage) -> Option<Goroutines> {
        let program = aspects.program;
        let runtime = go::Runtime::find(program)?;
        let list_rules = || aspects.advice.iter_enumerated();
        let is_metering = |id: &AdviceId| {
            let aspect = aspects.advice[*id].get_aspect();
            aspect.is_guard && aspect.advice.iter().any(|advice| advice.pointcut.kinds.has(Kind::Instr))
        };
        let metering_advice: Vec<_> = aspects.advice.indices().filter(is_metering).collect();
        let may_match = |is_selected: fn(When) -> bool, kinds: &[Kind]| {
            let rules =
                list_rules().filter(|(id, rule)| !metering_advice.contains(id) && is_selected(rule.advice.when));
            rules
                .map(|(_, rule)| &rule.selector)
                .any(|selector| may_match_go_function(aspects, selector, Kinds::of(kinds)))
        };
        // A function's `pc` tells whether it is resumed, but a module that imitates Go can pass any `pc`.
        let has_guards =
            aspects.uses(|op| matches!(op, Op::Trap(_))) || list_rules().any(|(_, rule)| rule.get_aspect().is_guard);
        let needs_frames = may_match(When::is_after, &[Kind::Execution, Kind::Call, Kind::Instr])
            || (has_guards || !runtime.is_unoptimised) && may_match(|_| true, &[Kind::Execution]);
        let is_per_goroutine = |scope: &Scope| matches!(scope, Scope::Cflow(_) | Scope::Stack | Scope::Depth);
        let scopes: Vec<_> = scopes.list_tracked().filter(is_per_goroutine).collect();
        let slots = program.targets().get_slots(0).iter().map(|(&slot, &function)| (function, slot as u32)).collect();
        Some(Goroutines { runtime, tracks_frames: needs_frames || !scopes.is_empty(), scopes, metering_advice, slots })
    }
}

fn may_match_go_function(aspects: &ResolvedAspects, selector: &Selector, kinds: Kinds) -> bool {
    let program = aspects.program;
    let mut resumable = program.defined().map(FuncIdx).filter(|&function| go::is_resumable(program, function));
    selector.pointcut.kinds.intersects(kinds)
        && resumable.any(|function| selector.test.may_match(program, &aspects.sets, function, kinds))
}
