//! Weaves the core modules of a component, and those of the components inside it.
//!
//! Each module is woven on its own, and so has its own state. The glue that wit-component generates is left unchanged.

use super::module::{ModuleRole, weave_module};
use super::selection::select_functions;
use crate::aspect::Aspect;
use crate::check::PriorMatches;
use crate::diagnostics::{CoreModuleLocation, Error, ModuleErrorKind, StateFileError};
use crate::explain::{Entry, Explanation, Report, SkippedModule};
use crate::link::component::{RewrittenComponent, WovenCoreModule, check_component_functions, rewrite_component};
use crate::options::{Opt, Options};
use crate::program::{ModuleIndex, Program};
use crate::toolchain::wit_component::Glue;
use format::component::ComponentIndex;
use format::manifest;
use std::ops::Range;
use wasm_encoder::ComponentSection;

/// The core modules of a component, by their byte ranges in the file.
#[derive(Default)]
struct Selection {
    /// Those to weave.
    modules: Vec<Range<usize>>,
    /// Those of `modules` that are adapters.
    adapters: Vec<Range<usize>>,
    skipped: Vec<SkippedModule>,
}

pub fn weave_component(wasm: &[u8], aspects: &[Aspect], options: &Options) -> Result<(Vec<u8>, Report), Error> {
    let component = ComponentIndex::read(wasm)?;
    if component.custom(manifest::SECTION).is_some() {
        return Err(ModuleErrorKind::AlreadyWoven("component").into());
    }
    let selection = select_modules(&component, aspects, options)?;
    check_component_functions(aspects)?;
    let (woven_modules, report) = weave_core_modules(wasm, &selection, aspects, options)?;
    let RewrittenComponent { wasm: mut woven, exports, has_repeated_instances } =
        rewrite_component(&component, &woven_modules, aspects)?;
    // A stack trace does not tell two instances of a module apart, so no count may need correction after a trap.
    if has_repeated_instances && options.opt != Opt::None {
        return weave_component(wasm, aspects, &Options { opt: Opt::None, ..options.clone() });
    }
    manifest::encode_component_section(&selection.modules).append_to_component(&mut woven);
    ComponentIndex::read(&woven)
        .map_err(|error| ModuleErrorKind::InvalidWovenComponent(Box::new(ModuleErrorKind::from_format(error).0)))?;
    let entry = if component.is_command() { Entry::Command } else { Entry::Component };
    let report = Report {
        input_bytes: wasm.len(),
        output_bytes: woven.len(),
        exports,
        // The component instantiates the companions itself.
        companions: Vec::new(),
        skipped: selection.skipped,
        entry,
        ..report
    };
    Ok((woven, report))
}

/// Returns the woven modules, and their merged report.
fn weave_core_modules(
    wasm: &[u8],
    selection: &Selection,
    aspects: &[Aspect],
    options: &Options,
) -> Result<(Vec<WovenCoreModule>, Report), Error> {
    let (mut woven_modules, mut merged_report, mut violations) = (Vec::new(), None::<Report>, Vec::new());
    // The last module's names go into the hints for unmatched advice, so the largest is last.
    let mut by_size: Vec<_> = selection.modules.iter().enumerate().collect();
    by_size.sort_by_key(|(_, range)| (!selection.adapters.contains(range), range.len()));
    for (woven_count, (index, range)) in by_size.into_iter().enumerate() {
        let prior_matches = PriorMatches {
            advice: merged_report.as_ref().map_or(&[], |report| &report.advice),
            is_last_module: woven_count + 1 == selection.modules.len() && violations.is_empty(),
        };
        let role = ModuleRole { is_in_component: true, is_adapter: selection.adapters.contains(range), prior_matches };
        match weave_module(&wasm[range.clone()], aspects, &selection.adapt_options(options, range), role, |chunks| {
            chunks.concat()
        }) {
            Ok((wasm, mut report)) => {
                let companions = format::companion::list_companions(&wasm)?.into_iter();
                let companions = companions.map(|(name, module)| (name.to_owned(), module.to_vec())).collect();
                woven_modules.push(WovenCoreModule {
                    input: range.clone(),
                    wasm,
                    companions,
                    needs_host: !report.imports.is_empty(),
                });
                merged_report.take().into_iter().for_each(|earlier| report.merge(earlier));
                merged_report = Some(report);
            }
            Err(Error::Declared(more)) => violations.extend(more),
            Err(error) => return Err(locate_error(error, locate_module(&selection.modules, index))),
        }
    }
    merged_report
        .filter(|_| violations.is_empty())
        .map(|report| (woven_modules, report))
        .ok_or(Error::Declared(violations))
}

/// Joins the results of `explain_module` for each core module, or for those with a function that `pattern` matches.
pub fn explain_component(
    wasm: &[u8],
    options: &Options,
    aspects: &[Aspect],
    pattern: Option<&str>,
    explain_module: impl Fn(&[u8], &Options) -> Result<Explanation, Error>,
) -> Result<Explanation, Error> {
    let selection = select_modules(&ComponentIndex::read(wasm)?, aspects, options)?;
    let has_match = |range: &Range<usize>| {
        pattern.is_none_or(|pattern| {
            ModuleIndex::read(&wasm[range.clone()]).is_ok_and(|module| select_functions(&module, pattern).is_ok())
        })
    };
    // If no module has a match, the first one reports that.
    let is_any_matched = selection.modules.iter().any(has_match);
    let mut joined = Explanation::default();
    for (index, range) in selection.modules.iter().enumerate().filter(|(_, range)| !is_any_matched || has_match(range))
    {
        let location = locate_module(&selection.modules, index);
        let explanation = explain_module(&wasm[range.clone()], &selection.adapt_options(options, range));
        let explanation = explanation.map_err(|error| locate_error(error, location))?;
        if location.module_count > 1 {
            joined.text += &format!("In {location}:\n\n");
        }
        joined.text += &explanation.text;
        joined.code += &explanation.code;
        joined.dot += &explanation.dot;
    }
    Ok(joined)
}

impl Selection {
    /// The names in `options` are those of the user's module, and not of an adapter.
    fn adapt_options(&self, options: &Options, module: &Range<usize>) -> Options {
        Options { names: options.names.clone().filter(|_| !self.adapters.contains(module)), ..options.clone() }
    }
}

fn select_modules(component: &ComponentIndex, aspects: &[Aspect], options: &Options) -> Result<Selection, Error> {
    if options.save_state.is_some() {
        return Err(ModuleErrorKind::CannotSaveState(StateFileError::Component).into());
    }
    if !options.debug_files.is_empty() {
        return Err(ModuleErrorKind::ComponentWithDebugFile.into());
    }
    let ranges = component.modules();
    let parse_module = |(index, range): (usize, &Range<usize>)| {
        Program::parse(&component.file[range.clone()])
            .map_err(|error| locate_error(error, locate_module(&ranges, index)))
    };
    let programs: Vec<_> = ranges.iter().enumerate().map(parse_module).collect::<Result<_, _>>()?;
    let (mut selection, has_guard) = (Selection::default(), aspects.iter().any(Aspect::is_guard));
    for (range, program) in ranges.iter().zip(&programs) {
        match Glue::recognise(program, &programs) {
            None => selection.modules.push(range.clone()),
            Some(Glue::Adapter) if has_guard => {
                selection.modules.push(range.clone());
                selection.adapters.push(range.clone());
            }
            Some(glue) => selection.skipped.push(SkippedModule { offset: range.start, reason: glue.describe() }),
        }
    }
    match selection.modules.len() - selection.adapters.len() {
        0 => Err(ModuleErrorKind::NoCoreModule.into()),
        module_count @ 2.. if options.names.is_some() => {
            Err(ModuleErrorKind::ComponentWithNames { module_count }.into())
        }
        _ => Ok(selection),
    }
}

fn locate_module(modules: &[Range<usize>], index: usize) -> CoreModuleLocation {
    CoreModuleLocation { index, module_count: modules.len(), offset: modules[index].start }
}

/// Makes an error of the core module at `location` one of the whole file.
fn locate_error(mut error: Error, location: CoreModuleLocation) -> Error {
    match &mut error {
        Error::Module(error) => match &mut error.offset {
            Some(offset) => *offset += location.offset,
            None => error.core_module = (location.module_count > 1).then_some(location),
        },
        Error::Aspect(diagnostics) if location.module_count > 1 => {
            let note = format!("aspects are woven into each of the component's {} core modules", location.module_count);
            diagnostics.iter_mut().for_each(|diagnostic| diagnostic.notes.push(note.clone()));
        }
        _ => {}
    }
    error
}
