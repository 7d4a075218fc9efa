//! Makes the plan of one function at a time, and builds each distinct chain only once.

use super::chains::ChainBuilder;
use super::resolved_aspects::ResolvedAspects;
use super::shadows::visit_shadows;
use super::suspension::classify_shadow;
use super::view::{Dependencies, ShadowView, is_intermediary, is_outgoing_call};
use crate::aspect::{Kind, Kinds};
use crate::diagnostics::{Error, ModuleErrorKind};
use crate::plan::{Chain, FunctionPlan, Layer, Shadow, Site, SourceOrigin};
use crate::program::{Body, FuncIdx, Opcode, Program};
use crate::toolchain::asyncify::ShadowClass;
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use std::cell::Cell;
use std::sync::Arc;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// More nodes of advice than this would not fit in one function body.
const MAX_TERMS: u64 = 8_000_000;

/// How many consecutive functions a thread takes at a time.
const BATCH_SIZE: usize = 4;

/// The passes that edit each chain as it is built. They may learn about the shadow only through the view.
pub trait ChainPasses: Sync {
    fn run(&self, chain: &mut Chain, view: &ShadowView);

    /// Whether they may add layers to calls in `function` that no pointcut matches.
    fn adds_layers_to_calls(&self, _function: FuncIdx) -> bool {
        false
    }
}

pub struct NoPasses;

impl ChainPasses for NoPasses {
    fn run(&self, _: &mut Chain, _: &ShadowView) {}
}

/// A chain that is valid for more than one shadow.
#[derive(Clone)]
struct CachedChain {
    /// The one function in which it is valid, if it depends on the function.
    function: Option<FuncIdx>,
    /// `None` if nothing matches.
    chain: Option<Arc<Chain>>,
}

impl CachedChain {
    fn is_valid_in(&self, function: FuncIdx) -> bool {
        self.function.is_none_or(|only_function| only_function == function)
    }
}

/// The opcode of the instruction of `shadow`.
fn get_opcode(body: Option<&Body>, shadow: Shadow) -> Opcode {
    body.map_or(Opcode::Nop, |body| body[shadow.instr].opcode)
}

/// The value that [`Dependencies::first_immediate`] refers to.
fn get_first_immediate(program: &Program, body: Option<&Body>, shadow: Shadow) -> u32 {
    body.map_or_else(|| program.count_locals(shadow.function) as u32, |body| body[shadow.instr].index)
}

pub struct Matcher<'m, 'a> {
    aspects: &'m ResolvedAspects<'a>,
    passes: &'m dyn ChainPasses,
    builder: ChainBuilder<'m, 'a>,
    /// By kind, and then by opcode.
    by_opcode: Vec<Vec<Option<CachedChain>>>,
    by_immediate: FxHashMap<(Kind, Opcode, u32), CachedChain>,
    by_origin: FxHashMap<(Kind, Opcode, SourceOrigin), CachedChain>,
    /// For outgoing calls and shadows whose class is not `Source`, by their first immediate if the chain depends on it.
    by_class: FxHashMap<(ShadowClass, Kind, Opcode, Option<u32>), CachedChain>,
    /// How many nodes of advice have been specialised for the current function.
    term_count: u64,
    /// The current function is an intermediary, so it shares no chain.
    bypasses_cache: bool,
}

/// Rejects a function with more advice than a body can hold, before that advice takes gigabytes of memory.
pub fn check_term_count(program: &Program, function: FuncIdx, term_count: u64) -> Result<(), Error> {
    if term_count <= MAX_TERMS || !function.is_real() {
        return Ok(());
    }
    Err(program.reject_function(function, ModuleErrorKind::TooManyTerms { limit: MAX_TERMS }))
}

/// Plans all functions in parallel, and returns the result of `consume` for each plan, in the order of the functions.
pub fn match_all_functions<'a, T: Send>(
    aspects: &ResolvedAspects<'a>,
    passes: &dyn ChainPasses,
    consume: impl Fn(FunctionPlan<'a>) -> Result<T, Error> + Sync,
) -> Result<Vec<T>, Error> {
    let first_failure = AtomicUsize::new(usize::MAX);
    let process = |matcher: &mut Matcher<'_, 'a>, (index, function)| {
        let result = (index < first_failure.load(Relaxed)).then(|| consume(matcher.match_function(function)?))?;
        Some(result.inspect_err(|_| _ = first_failure.fetch_min(index, Relaxed)))
    };
    let functions = aspects.list_planned_functions();
    let mut results: Vec<_> = functions.iter().map(|_| None).collect();
    let batches = Mutex::new(results.chunks_mut(BATCH_SIZE).enumerate());
    let take_batch = || batches.lock().expect("taking a batch does not panic").next();
    // Each thread has one matcher, so that it builds each chain only once.
    let run_matcher = |_| {
        let mut matcher = Matcher::new(aspects, passes);
        for (batch_index, batch) in std::iter::from_fn(take_batch) {
            for (index, result) in (batch_index * BATCH_SIZE..).zip(batch) {
                *result = process(&mut matcher, (index, functions[index]));
            }
        }
    };
    match aspects.program.get_min_batch_size() {
        1 => (0..rayon::current_num_threads()).into_par_iter().with_max_len(1).for_each(run_matcher),
        _ => run_matcher(0),
    }
    // Only functions after a failure are skipped, so the first error is the same on any number of threads.
    results.into_iter().map_while(std::convert::identity).collect()
}

impl<'m, 'a> Matcher<'m, 'a> {
    pub fn new(aspects: &'m ResolvedAspects<'a>, passes: &'m dyn ChainPasses) -> Matcher<'m, 'a> {
        Matcher {
            aspects,
            passes,
            builder: ChainBuilder::new(aspects),
            by_opcode: vec![Vec::new(); Kind::NAMED.len()],
            by_immediate: FxHashMap::default(),
            by_origin: FxHashMap::default(),
            by_class: FxHashMap::default(),
            term_count: 0,
            bypasses_cache: false,
        }
    }

    pub fn match_function(&mut self, function: FuncIdx) -> Result<FunctionPlan<'a>, Error> {
        let (program, mut plan) = (self.aspects.program, FunctionPlan::new(function));
        (self.term_count, self.bypasses_cache) = (0, is_intermediary(program, function));
        if !function.is_real() {
            for shadow in self.list_detached_shadows(function) {
                plan.sites.push(Site {
                    shadow,
                    chain: self.build_chain(None, shadow, ShadowClass::Source)?.0.unwrap_or_default(),
                });
            }
            return Ok(plan);
        }
        let shadow = Shadow::of_execution(program, function);
        let asyncify = self.aspects.asyncify.as_ref();
        let class = asyncify.map_or(ShadowClass::Source, |asyncify| asyncify.classify_execution(function));
        plan.execution = self.get_chain(None, shadow, class)?.map(|chain| Site { shadow, chain });
        let kinds = self.find_possible_kinds(function);
        if kinds.intersects(Kinds::IN_BODIES) {
            let body = Body::decode(program, function);
            let source = asyncify.and_then(|asyncify| asyncify.find_source_code(&body));
            plan.sites.reserve(if kinds.has(Kind::Instr) { body.instrs.len() } else { body.cfg.blocks.len() });
            visit_shadows(&body, source.as_ref(), kinds, |shadow| {
                let class = source.as_ref().map_or(ShadowClass::Source, |source| classify_shadow(source, shadow));
                plan.sites.extend(self.get_chain(Some(&body), shadow, class)?.map(|chain| Site { shadow, chain }));
                Ok::<_, Error>(())
            })?;
            plan.has_no_edge_sites = plan.sites.iter().all(|site| matches!(site.shadow.kind, Kind::Block | Kind::Line));
            plan.body = Some(body);
        }
        Ok(plan)
    }

    /// The shadows of a pseudo-function, which has no body.
    fn list_detached_shadows(&self, function: FuncIdx) -> Vec<Shadow> {
        if function == FuncIdx::ADVICE {
            return self.aspects.collect_advice_callees().into_iter().map(Shadow::of_advice_call).collect();
        }
        let calls =
            self.aspects.instance_calls.iter().map(|&import| Shadow::of_instance_call(self.aspects.program, import));
        [Kind::Start, Kind::Exit].map(Shadow::of_instance).into_iter().chain(calls).collect()
    }

    /// The kinds of shadow that may get a layer in `function`, found without decoding it.
    fn find_possible_kinds(&self, function: FuncIdx) -> Kinds {
        let (aspects, program) = (self.aspects, self.aspects.program);
        let selectors = aspects.list_selectors();
        let possible =
            selectors.filter(|selector| selector.test.may_match(program, &aspects.sets, function, Kinds::IN_BODIES));
        let kinds = possible.fold(Kinds::default(), |kinds, selector| kinds.or(selector.pointcut.kinds));
        let may_call = |set| {
            program.summary(function).list_targets().any(|target| !aspects.create_call_residue(set, target).is_false())
        };
        let has_added_layers = self.passes.adds_layers_to_calls(function) || aspects.exit_imports.is_some_and(may_call);
        if has_added_layers { kinds.or(Kinds::of(&[Kind::Call])) } else { kinds }
    }

    #[inline]
    fn get_chain(
        &mut self,
        body: Option<&Body>,
        shadow: Shadow,
        class: ShadowClass,
    ) -> Result<Option<Arc<Chain>>, Error> {
        if self.bypasses_cache {
            return Ok(self.build_chain(body, shadow, class)?.0);
        }
        let is_outgoing = shadow.kind == Kind::Instr && body.is_some_and(|body| is_outgoing_call(body, shadow.instr));
        if class != ShadowClass::Source || is_outgoing {
            return self.get_chain_by_class(body, shadow, class, is_outgoing);
        }
        match self.by_opcode[shadow.kind as usize].get(get_opcode(body, shadow) as usize) {
            Some(Some(cached)) if cached.is_valid_in(shadow.function) => Ok(cached.chain.clone()),
            _ => self.get_specific_chain(body, shadow),
        }
    }

    /// For a shadow of the class `Source` whose kind and opcode have no chain in `by_opcode`.
    #[inline(never)]
    fn get_specific_chain(&mut self, body: Option<&Body>, shadow: Shadow) -> Result<Option<Arc<Chain>>, Error> {
        let (program, opcode, class) = (self.aspects.program, get_opcode(body, shadow), ShadowClass::Source);
        let create_immediate_key = || (shadow.kind, opcode, get_first_immediate(program, body, shadow));
        let create_origin_key = || (shadow.kind, opcode, shadow.find_origin(program));
        let is_valid = |cached: &&CachedChain| cached.is_valid_in(shadow.function);
        let cached = (!self.by_immediate.is_empty())
            .then(|| self.by_immediate.get(&create_immediate_key()))
            .flatten()
            .filter(is_valid)
            .or_else(|| {
                (!self.by_origin.is_empty()).then(|| self.by_origin.get(&create_origin_key()))?.filter(is_valid)
            });
        if let Some(cached) = cached {
            return Ok(cached.chain.clone());
        }
        let (chain, dependencies) = self.build_chain(body, shadow, class)?;
        let cached = CachedChain { function: dependencies.function.then_some(shadow.function), chain: chain.clone() };
        match (dependencies.first_immediate, dependencies.source_origin) {
            _ if dependencies.identity => {}
            (false, false) => {
                let by_opcode = &mut self.by_opcode[shadow.kind as usize];
                by_opcode.resize(Opcode::ALL.len(), None);
                by_opcode[opcode as usize] = Some(cached);
            }
            (true, false) => _ = self.by_immediate.insert(create_immediate_key(), cached),
            (false, true) => _ = self.by_origin.insert(create_origin_key(), cached),
            (true, true) => {}
        }
        Ok(chain)
    }

    fn get_chain_by_class(
        &mut self,
        body: Option<&Body>,
        shadow: Shadow,
        class: ShadowClass,
        is_outgoing: bool,
    ) -> Result<Option<Arc<Chain>>, Error> {
        let (opcode, immediate) = (get_opcode(body, shadow), get_first_immediate(self.aspects.program, body, shadow));
        let is_valid = |cached: &&CachedChain| cached.is_valid_in(shadow.function);
        let create_key = |immediate| (class, shadow.kind, opcode, immediate);
        let find_cached = |immediate| self.by_class.get(&create_key(immediate)).filter(is_valid);
        if let Some(cached) = find_cached(None).filter(|_| !is_outgoing).or_else(|| find_cached(Some(immediate))) {
            return Ok(cached.chain.clone());
        }
        let (chain, dependencies) = self.build_chain(body, shadow, class)?;
        if !dependencies.identity && !dependencies.source_origin {
            let cached =
                CachedChain { function: dependencies.function.then_some(shadow.function), chain: chain.clone() };
            self.by_class
                .insert(create_key((dependencies.first_immediate || is_outgoing).then_some(immediate)), cached);
        }
        Ok(chain)
    }

    fn build_chain(
        &mut self,
        body: Option<&Body>,
        shadow: Shadow,
        class: ShadowClass,
    ) -> Result<(Option<Arc<Chain>>, Dependencies), Error> {
        let dependencies = Cell::default();
        let mut view = ShadowView::new(self.aspects.program, body, shadow, &dependencies);
        view.class = class;
        let mut chain = self.builder.build_chain(view)?;
        let advice = chain.layers.iter().filter_map(Layer::as_advice);
        self.term_count += advice.map(|advice| advice.body.size() as u64).sum::<u64>();
        check_term_count(self.aspects.program, shadow.function, self.term_count)?;
        self.passes.run(&mut chain, &view);
        chain.summarise();
        Ok(((!chain.is_empty()).then(|| Arc::new(chain)), dependencies.get()))
    }
}
