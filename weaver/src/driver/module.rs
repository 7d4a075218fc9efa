//! The pipeline of one core module.

use super::function::{CflowOnly, FunctionPipeline};
use crate::analysis::{
    self, Analyses, BranchHints, CallGraph, CalleeResolution, CflowAnalysis, DerivedEntries, Goroutines, ScopeUsage,
    StateUsage, TrapRecovery,
};
use crate::aspect::Aspect;
use crate::check::{
    self, MatchStatistics, OutputBudget, PriorMatches, SizeForecast, StatisticsCollector, ViolationFinder,
};
use crate::codegen::{self, Context, FunctionObject};
use crate::diagnostics::{Diagnostic, Error, ModuleErrorKind, Violation};
use crate::explain::{Report, Warnings};
use crate::layout::{Layout, MAX_SLOT_GLOBALS, MemoryOwner, SlotStorage};
use crate::link::{self, LinkedModule};
use crate::matcher::{Matcher, Purpose, ResolvedAspects, match_all_functions};
use crate::options::{Cflow, Options};
use crate::passes;
use crate::program::Program;
use crate::toolchain::emscripten;

/// What a core module is within the input.
#[derive(Clone, Copy)]
pub struct ModuleRole<'r> {
    pub is_in_component: bool,
    /// It is a preview 1 adapter, whose functions no user names.
    pub is_adapter: bool,
    pub prior_matches: PriorMatches<'r>,
}

impl ModuleRole<'_> {
    pub const STANDALONE: Self =
        ModuleRole { is_in_component: false, is_adapter: false, prior_matches: PriorMatches::NONE };
}

pub fn weave_module<T>(
    wasm: &[u8],
    aspects: &[Aspect],
    options: &Options,
    role: ModuleRole,
    consume: impl FnOnce(&[&[u8]]) -> T,
) -> Result<(T, Report), Error> {
    let program = parse_program(wasm, options, role.is_in_component)?;
    if !role.is_adapter {
        check::check_guard_names(&program, aspects)?;
    }
    let (violations, warnings) = check_declarations(&program, aspects, options)?;
    let aspects = resolve_aspects(&program, aspects, options)?;
    let analyses = run_analyses(&aspects)?;
    link_module(&aspects, &analyses, |cx, module, statistics| {
        let (chunks, summary) = module.encode()?;
        let warnings = Warnings {
            unmatched: check::check_matches(&aspects, &statistics, role.prior_matches, warnings)?,
            about_code: check::create_deferred_guard_warnings(&aspects, &statistics),
            violations,
        };
        let report = Report::new(cx, statistics, summary, warnings);
        Ok((consume(&chunks.iter().map(|chunk| &chunk[..]).collect::<Vec<_>>()), report))
    })
}

/// Lays out, generates and links the module, and passes it to `finish`.
///
/// Only the generated code tells whether a private memory is needed, and a companion's imports renumber all functions. So
/// single-memory mode first runs these stages without a companion, and repeats them if some code needs that memory.
/// They are also repeated if there are too many counter slots for globals.
pub fn link_module<T>(
    aspects: &ResolvedAspects,
    analyses: &Analyses,
    finish: impl FnOnce(&Context, &LinkedModule, MatchStatistics) -> Result<T, Error>,
) -> Result<T, Error> {
    if analyses.goroutines.is_some() {
        check::check_go_state(aspects)?;
    }
    let (mut memory_owner, mut slot_storage) = (MemoryOwner::WovenModule, SlotStorage::select(aspects));
    loop {
        let layout = Layout::new(aspects, analyses, memory_owner, slot_storage)?;
        let maps_offsets = link::needs_offset_mappings(aspects.program, &aspects.options);
        let cx = Context::new(aspects, analyses, &layout, maps_offsets);
        let (objects, statistics) = generate_objects(&cx)?;
        let slot_count: usize = objects.iter().map(|object| object.slot_count as usize).sum();
        if slot_count > MAX_SLOT_GLOBALS && slot_storage == SlotStorage::Globals && !aspects.options.single_memory {
            slot_storage = SlotStorage::Memory;
            continue;
        }
        match LinkedModule::link(&cx, objects, statistics.list_woven_advice(aspects)) {
            Err(Error::Module(error))
                if matches!(error.kind, ModuleErrorKind::NeedsPrivateMemory)
                    && memory_owner == MemoryOwner::WovenModule =>
            {
                memory_owner = MemoryOwner::Companion
            }
            module => return finish(&cx, &module?, statistics),
        }
    }
}

pub fn parse_program<'a>(wasm: &'a [u8], options: &'a Options, is_in_component: bool) -> Result<Program<'a>, Error> {
    let mut program = Program::parse(wasm)?;
    program.is_in_component = is_in_component;
    program.attach_debug_files(&options.debug_files)?;
    options.names.iter().try_for_each(|symbols| program.apply_symbols(symbols))?;
    emscripten::restore_import_names(&mut program);
    program.set_invokes(emscripten::find_invokes(&program));
    match program.custom(format::manifest::SECTION) {
        Some(_) => Err(ModuleErrorKind::AlreadyWoven("module").into()),
        None => Ok(program),
    }
}

/// Returns the violations of `warning` rules, and the warnings about the rules themselves.
fn check_declarations(
    program: &Program,
    aspects: &[Aspect],
    options: &Options,
) -> Result<(Vec<Violation>, Vec<Diagnostic>), Error> {
    if !check::has_declarations(aspects) {
        return Ok((Vec::new(), Vec::new()));
    }
    let mut source_program = None;
    if !program.invokes.by_function.is_empty() {
        source_program
            .insert(parse_program(program.bytes, options, program.is_in_component)?)
            .resolve_constant_invokes();
    }
    let program = source_program.as_ref().unwrap_or(program);
    let rules = ResolvedAspects::resolve(program, aspects, &Options::default(), Purpose::Declare)?;
    let analyses = run_analyses(&rules)?;
    let finder = ViolationFinder::new(&rules, &analyses);
    let violations = match_all_functions(&rules, &CflowOnly(&analyses), |plan| finder.find_violations(&plan))?;
    let violations: Vec<_> = violations.into_iter().flatten().collect();
    if violations.iter().any(|violation| violation.is_error) {
        return Err(Error::Declared(violations));
    }
    Ok((violations, check::list_unmatched_rules(&rules)))
}

/// Resolves `aspects`, and disables the tracematches that `program` can never complete.
pub fn resolve_aspects<'a>(
    program: &'a Program<'a>,
    aspects: &'a [Aspect],
    options: &Options,
) -> Result<ResolvedAspects<'a>, Error> {
    let mut aspects = ResolvedAspects::resolve(program, aspects, options, Purpose::Weave)?;
    if passes::may_remove_tracematches(&aspects) {
        let analyses = run_analyses(&aspects)?;
        let pipeline = FunctionPipeline::new(&aspects, &analyses);
        let woven_advice = match_all_functions(&aspects, &pipeline, |mut plan| {
            pipeline.remove_dead_advice(&mut plan);
            Ok(passes::collect_woven_advice(&plan))
        })?;
        passes::remove_unmatchable(&mut aspects, &woven_advice.into_iter().flatten().collect());
    }
    Ok(aspects)
}

pub fn run_analyses<'a>(aspects: &'a ResolvedAspects<'a>) -> Result<Analyses<'a>, Error> {
    // Rows will need their source lines, so an idle thread reads those now.
    let read_lines = || aspects.has_dense_state().then(|| aspects.program.lines());
    let (mut graph, _) = aspects.program.join(|| CallGraph::build(aspects), read_lines);
    let summaries = analysis::collect_summaries(&graph)?;
    let cflow = (aspects.options.cflow >= Cflow::Analysed).then(|| CflowAnalysis::run(&mut graph, &summaries));
    if cflow.is_none() {
        CflowAnalysis::add_all_edges(&mut graph, &summaries);
    }
    let callees = CalleeResolution::analyse(aspects, &summaries);
    let scopes = ScopeUsage::analyse(&graph, cflow.as_ref(), &callees);
    let states = StateUsage::analyse(aspects);
    let recovery = TrapRecovery::analyse(aspects.program, &states, &scopes);
    let goroutines = Goroutines::analyse(aspects, &scopes);
    Ok(Analyses {
        branch_hints: BranchHints::read(aspects.program),
        derived_entries: DerivedEntries::analyse(aspects, &states, &scopes),
        graph,
        goroutines,
        cflow,
        states,
        callees,
        scopes,
        recovery,
        unwinding: Default::default(),
        hotness: Default::default(),
    })
}

/// Matches, optimises and generates each function, in parallel. A plan is dropped as soon as its code is written.
fn generate_objects(cx: &Context) -> Result<(Vec<FunctionObject>, MatchStatistics), Error> {
    let (pipeline, progress) = (FunctionPipeline::new(cx.aspects, cx.analyses), &cx.aspects.options.progress);
    progress.begin(cx.program.defined().len());
    forecast_size(cx.aspects, &pipeline)?;
    let (budget, statistics) =
        (OutputBudget::default(), StatisticsCollector::new(cx.aspects, cx.analyses.callees.has_pending_calls));
    let objects = match_all_functions(cx.aspects, &pipeline, |mut plan| {
        progress.advance();
        if !budget.should_generate(plan.function) {
            return Ok(FunctionObject::default());
        }
        if cx.analyses.goroutines.is_some() {
            check::check_go_around(cx.aspects, &plan)?;
        }
        pipeline.run_function_passes(&mut plan);
        statistics.add_plan(&plan);
        let object = codegen::generate_function(cx, &plan);
        budget.add_function(plan.function, object.count_code_bytes(), object.slot_count, object.error.is_some());
        Ok(object)
    })?;
    budget.check_totals()?;
    Ok((objects, statistics.finish()))
}

fn forecast_size(aspects: &ResolvedAspects, pipeline: &FunctionPipeline) -> Result<(), Error> {
    let Some(mut forecast) = SizeForecast::begin(aspects) else { return Ok(()) };
    let mut matcher = Matcher::new(aspects, pipeline);
    aspects.list_planned_functions().into_iter().try_for_each(|function| {
        let mut plan = matcher.match_function(function)?;
        pipeline.remove_dead_advice(&mut plan);
        forecast.add_plan(&plan)
    })
}
