//! All the aspects of a weave, resolved against the program, with one index space for each kind of entry.

use super::function_set::FunctionSet;
use super::selector::Selector;
use crate::aspect::typecheck::Context;
use crate::aspect::{Advice, Aspect, Function, Kinds, Library, OpenModule, State};
use crate::ir::{Callee, ClauseId, DeclaredId, Expr, FunctionSetId, Jp, LibraryId, Op, StateId, Type};
use crate::options::Options;
use crate::plan::{AdviceId, Layer, LiftedValue, OpenModuleId, Role};
use crate::program::{FuncIdx, Program, Signature, Target};
use crate::toolchain::asyncify::Asyncify;
use crate::toolchain::wasi::WasiHost;
use index_vec::IndexVec;
use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Weave,
    /// Only the `[[declare]]` entries, which apply to the unwoven program.
    Declare,
}

pub struct ResolvedAspects<'a> {
    pub program: &'a Program<'a>,
    pub options: Options,
    pub purpose: Purpose,
    /// Set if Asyncify has transformed the program, except for `declare` rules, which apply to all its code.
    pub asyncify: Option<Asyncify>,
    /// One for each aspect.
    pub contexts: Vec<Context<'a>>,
    pub states: IndexVec<StateId, (&'a Aspect, &'a State)>,
    pub advice: IndexVec<AdviceId, Rule<'a>>,
    /// The order in which advice nests, outermost first.
    pub nesting_order: Vec<AdviceId>,
    /// A clause comes after the clauses that its own pointcut tests.
    pub clauses: IndexVec<ClauseId, Clause<'a>>,
    pub functions: IndexVec<DeclaredId, Declared<'a>>,
    pub libraries: IndexVec<LibraryId, (&'a Aspect, &'a Library)>,
    /// For each import that a `[[function]]` supplies, that function and its body, specialised for the import.
    pub supplied: BTreeMap<FuncIdx, (DeclaredId, Expr)>,
    /// What implements the WASI imports that remain.
    pub wasi_host: WasiHost,
    pub modules: IndexVec<OpenModuleId, ResolvedModule<'a>>,
    pub sets: IndexVec<FunctionSetId, FunctionSet>,
    /// The imports that end the process, if anything runs at `exit()`.
    pub exit_imports: Option<FunctionSetId>,
    /// The imports that `(instance)` calls: a start function, and exports that a guard names.
    pub instance_calls: BTreeSet<FuncIdx>,
    /// The kinds of join point that any pointcut selects.
    pub kinds: Kinds,
}

/// One advice with its resolved pointcut.
pub struct Rule<'a> {
    pub advice: &'a Advice,
    pub selector: Selector<'a>,
    /// The body, with the types of bound values unknown. It is empty once the rule is disabled.
    pub generic_body: Expr,
    /// The state that gets a row wherever this advice matches.
    pub row_states: Vec<StateId>,
    /// The body reads `jp.shadow`, so a report must be able to name each shadow.
    pub reads_shadow: bool,
    /// Set if this is a symbol of a tracematch that can never match.
    pub disabled: Option<DisabledRule>,
}

pub struct DisabledRule {
    /// The symbols that never occur.
    pub missing_symbols: Vec<String>,
    original_body: Expr,
}

/// One distinct `cflow` or `cflowbelow`.
pub struct Clause<'a> {
    pub selector: Selector<'a>,
    pub is_below: bool,
    /// The type of each name that its pointcut binds, or `None` if only some alternatives bind it.
    pub bound_types: Vec<Option<Type>>,
    /// The state that is reinitialised at each entry.
    pub states: Vec<StateId>,
}

/// A `[[function]]`.
pub struct Declared<'a> {
    pub context: Context<'a>,
    pub function: &'a Function,
    pub body: Expr,
}

/// A `[[module]]`.
pub struct ResolvedModule<'a> {
    pub owner: &'a Aspect,
    pub declaration: &'a OpenModule,
    pub members: FunctionSetId,
    pub advertised: Option<Selector<'a>>,
}

impl Rule<'_> {
    pub fn disable(&mut self, missing_symbols: Vec<String>) {
        let original_body = std::mem::replace(&mut self.generic_body, Expr::nothing());
        self.disabled = Some(DisabledRule { missing_symbols, original_body });
    }

    /// The generic body, even if the rule is disabled.
    pub fn get_original_body(&self) -> &Expr {
        self.disabled.as_ref().map_or(&self.generic_body, |disabled| &disabled.original_body)
    }

    pub fn get_aspect(&self) -> &Aspect {
        self.selector.context.aspect
    }
}

impl Declared<'_> {
    /// `None` if it takes the signature of each import that it supplies.
    pub fn get_signature(&self) -> Option<Signature> {
        let header = self.function.header.as_ref()?;
        let params = header.params.iter().map(|(_, ty)| ty.lowered()).collect();
        Some(Signature { params, results: header.result.all_lowered() })
    }
}

impl<'a> ResolvedAspects<'a> {
    pub const IMPORTED: FunctionSetId = FunctionSetId(0);
    pub const EXPORTED: FunctionSetId = FunctionSetId(1);

    pub fn get_state(&self, state: StateId) -> &'a State {
        self.states[state].1
    }

    /// As reports name it: `aspect.state`.
    pub fn get_state_name(&self, state: StateId) -> String {
        let (aspect, state) = self.states[state];
        format!("{}.{}", aspect.name, state.ident.name)
    }

    pub fn has_dense_state(&self) -> bool {
        self.states.iter().any(|(_, state)| state.is_dense())
    }

    /// Whether the rows of some map are located by a function.
    pub fn has_map_by_function(&self) -> bool {
        let mut maps = self.states.iter().filter(|(_, state)| state.is_map());
        maps.any(|(_, state)| state.per.key().or(state.keys.first().cloned()) == Some(Type::Function))
    }

    /// The clause at each entry to which `state` is reinitialised.
    pub fn find_owning_clause(&self, state: StateId) -> Option<ClauseId> {
        self.clauses.position(|clause| clause.states.contains(&state))
    }

    pub fn describe_clause(&self, clause: ClauseId) -> String {
        let Clause { is_below, selector, .. } = &self.clauses[clause];
        format!("{}({})", if *is_below { "cflowbelow" } else { "cflow" }, selector.pointcut.text)
    }

    /// The selectors of all advice and clauses.
    pub fn list_selectors(&self) -> impl Iterator<Item = &Selector<'a>> {
        self.advice.iter().map(|rule| &rule.selector).chain(self.clauses.iter().map(|clause| &clause.selector))
    }

    pub fn list_advertised_selectors(&self) -> impl Iterator<Item = &Selector<'a>> {
        self.modules.iter().flat_map(|module| &module.advertised)
    }

    /// Visits every node of all the code in the aspects.
    pub fn walk(&self, visit: &mut impl FnMut(&Expr)) {
        let selectors = self.list_selectors().chain(self.list_advertised_selectors());
        let advice_bodies = self.advice.iter().map(|rule| &rule.generic_body);
        let function_bodies = self.functions.iter().map(|declared| &declared.body);
        let conditions = selectors.flat_map(|selector| &selector.conditions);
        conditions.chain(advice_bodies).chain(function_bodies).for_each(|expr| expr.walk(visit));
    }

    /// Whether any code in the aspects has a node that satisfies `predicate`.
    pub fn uses(&self, predicate: impl Fn(&Op) -> bool) -> bool {
        let mut is_found = false;
        self.walk(&mut |expr| is_found |= predicate(&expr.op));
        is_found
    }

    /// The functions of the program that advice calls.
    pub fn collect_advice_callees(&self) -> BTreeSet<FuncIdx> {
        let mut callees = BTreeSet::new();
        self.walk(&mut |expr| {
            if let Op::Call(Callee::Program(function)) = expr.op {
                callees.insert(function);
            }
        });
        callees
    }

    /// Everything that has a plan: each function with a body, and then the pseudo-functions.
    pub fn list_planned_functions(&self) -> Vec<FuncIdx> {
        self.program.defined().map(FuncIdx).chain([FuncIdx::INSTANCE, FuncIdx::ADVICE]).collect()
    }

    /// The residue of a test that the callee of a call to `target` is in `set`.
    pub fn create_call_residue(&self, set: FunctionSetId, target: Target) -> Expr {
        self.sets[set]
            .matches_call(self.program, target)
            .map_or(Expr::leaf(Op::CalleeIn(set), Type::Bool), Expr::boolean)
    }

    /// Whether `layer` may have an effect of its own at an indirect call that resolves to `callee`.
    pub fn applies_to_callee(&self, layer: &Layer, callee: FuncIdx) -> bool {
        let resolve_callee = &mut |expr: Expr| match expr.op {
            Op::CalleeIn(set) => Expr::boolean(self.sets[set].contains(callee)),
            _ => expr,
        };
        !matches!(layer.role, Role::Preserve(_)) && !layer.residue.fold(resolve_callee).is_false()
    }

    /// What a shared copy of the advice `template` takes as arguments, in order.
    pub fn list_lifted_values(&self, template: &Expr) -> Vec<LiftedValue> {
        let mut values = Vec::new();
        template.walk(&mut |expr| {
            let value = match expr.op {
                Op::Jp(Jp::Stack | Jp::Depth | Jp::Args) => None,
                Op::Jp(field) => Some(LiftedValue::Field(field)),
                _ => expr.op.state().filter(|&state| self.get_state(state).is_dense()).map(LiftedValue::Slot),
            };
            values.extend(value.filter(|value| !values.contains(value)));
        });
        values
    }
}
