//! The weave report: what matched, and what the output needs.

use super::tail_cycles::describe_shadows_on_cycles;
use crate::check::{MatchStatistics, ShadowCounts};
use crate::codegen::{Context, Inlining};
use crate::diagnostics::{Diagnostic, Violation};
use crate::link::LinkSummary;
use crate::matcher::ResolvedAspects;
use crate::plan::Scope;
use crate::toolchain::{self, wasi};
use format::manifest::WovenAdvice;
use serde::Serialize;
use wasmparser::ExternalKind;

/// What matched and what it cost. Its JSON form is the saved weave report.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The version of this format.
    pub format: u32,
    /// The size of the input, as a binary.
    pub input_bytes: usize,
    /// The size of the output.
    pub output_bytes: usize,
    /// How much of the output is its manifest.
    pub manifest_bytes: usize,
    /// Each advice, in the order in which it is written.
    pub advice: Vec<WovenAdvice>,
    /// The cost of `cflow`.
    pub cflow: CflowReport,
    /// The toolchains that were detected in the input.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub toolchains: Vec<&'static str>,
    /// The features that the output needs and the input did not.
    pub features: Vec<&'static str>,
    /// The output has a table of closures.
    pub private_table: bool,
    /// The imports that the output has and the input did not.
    pub imports: Vec<String>,
    /// The [companion modules](format::companion) that the host must instantiate. `imports` omits their functions.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub companions: Vec<String>,
    /// The exports that a component has gained.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub exports: Vec<String>,
    /// The core modules of a component that were not woven.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub skipped: Vec<SkippedModule>,
    /// A library has a memory of its own.
    #[serde(skip)]
    pub(crate) has_library_memory: bool,
    /// The imports that `[[function]]` entries replace.
    pub supplied: Vec<String>,
    /// The custom sections that weaving would have made wrong.
    pub dropped: Vec<String>,
    /// The name and the new contents of each of [`Options::debug_files`](crate::Options::debug_files).
    #[serde(skip)]
    pub debug_files: Vec<(String, Vec<u8>)>,
    /// The shadows on a cycle of tail calls whose advice makes them keep a frame.
    pub kept_frames: Vec<String>,
    /// Advice that matched nothing, or that may not do what it says.
    #[serde(skip)]
    pub warnings: Vec<Diagnostic>,
    /// Those of the warnings that are about woven code, and not about a name that the module lacks.
    #[serde(skip)]
    pub(crate) code_warnings: Vec<Diagnostic>,
    /// The violations of `[[declare]]` warnings.
    pub declared: Vec<Violation>,
    /// Empty unless [`Options::list_inlining`](crate::Options::list_inlining) is set.
    #[serde(skip)]
    pub inlinings: Vec<Inlining>,
    /// How the woven module is run.
    #[serde(skip)]
    pub entry: Entry,
}

/// A core module of a component that is generated glue.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SkippedModule {
    /// Where it starts in the component.
    pub offset: usize,
    /// What it was recognised as.
    pub reason: &'static str,
}

/// How a module is run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Entry {
    /// It is a WASI command.
    Command,
    /// By calling an export. The name is given if there is only one.
    Export(Option<String>),
    /// It has imports that only its own host supplies.
    OwnHost,
    /// It is a component, and no command.
    Component,
}

/// The cost of `cflow`.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct CflowReport {
    /// The shadows that enter a clause.
    pub updates: ShadowCounts,
    /// The tests of a clause at other shadows.
    pub queries: ShadowCounts,
    /// How many clauses keep a stack.
    pub stacks: usize,
    /// How many need only a counter or a flag.
    pub counters: usize,
}

/// What the checks found in a weave that succeeds.
pub struct Warnings {
    pub unmatched: Vec<Diagnostic>,
    pub about_code: Vec<Diagnostic>,
    pub violations: Vec<Violation>,
}

impl Report {
    pub(crate) fn new(cx: &Context, statistics: MatchStatistics, linked: LinkSummary, warnings: Warnings) -> Report {
        let (aspects, program, layout) = (cx.aspects, cx.program, cx.layout);
        let tracked_clauses =
            || layout.clauses.iter_enumerated().filter(|&(id, _)| layout.is_tracked(Scope::Cflow(id)));
        let stacks = tracked_clauses().filter(|(_, clause)| clause.stack.is_some()).count();
        let (memory_count, table_count) = (program.types().memory_count(), program.types().table_count());
        let features = [
            (memory_count < 2 && layout.memory + u32::from(linked.has_private_memory) > 1).then_some("multi-memory"),
            (table_count == 1 && linked.has_private_table || !cx.imports.companions.is_empty())
                .then_some("reference-types"),
            linked.adds_exception_handling.then_some("legacy-exceptions"),
        ];
        let supplied = aspects.supplied.keys().filter_map(|&function| program.import_of(function));
        Report {
            format: 1,
            input_bytes: program.bytes.len(),
            output_bytes: linked.byte_count,
            manifest_bytes: linked.manifest_bytes,
            advice: statistics.list_woven_advice(aspects),
            cflow: CflowReport {
                updates: statistics.updates,
                queries: statistics.queries,
                counters: tracked_clauses().count() - stacks,
                stacks,
            },
            toolchains: toolchain::detect(program),
            features: features.into_iter().flatten().chain(cx.libraries.features.iter().copied()).collect(),
            private_table: linked.has_private_table,
            has_library_memory: layout.memory > memory_count,
            imports: cx.imports.list_new_names(),
            companions: cx.imports.companions.iter().map(|companion| companion.name.clone()).collect(),
            exports: Vec::new(),
            skipped: Vec::new(),
            supplied: supplied.map(|import| format!("{}.{}", import.module, import.name)).collect(),
            dropped: linked.dropped_sections,
            debug_files: linked.debug_files,
            kept_frames: describe_shadows_on_cycles(program, statistics.demoted_tail_calls),
            warnings: [warnings.unmatched, warnings.about_code.clone()].concat(),
            code_warnings: warnings.about_code,
            declared: warnings.violations,
            inlinings: linked.inlinings,
            entry: find_entry(aspects),
        }
    }

    /// Adds the report of other core modules of the same component. A name is unmatched only if no module has it.
    pub(crate) fn merge(&mut self, other: Report) {
        fn extend_distinct<T: PartialEq>(items: &mut Vec<T>, new_items: Vec<T>) {
            for item in new_items {
                if !items.contains(&item) {
                    items.push(item);
                }
            }
        }
        let contains =
            |all: &[Diagnostic], warning: &Diagnostic| all.iter().any(|other| other.is_duplicate_of(warning));
        self.warnings.retain(|warning| contains(&other.warnings, warning) || contains(&self.code_warnings, warning));
        for warning in other.code_warnings {
            if !contains(&self.code_warnings, &warning) {
                self.warnings.push(warning.clone());
                self.code_warnings.push(warning);
            }
        }
        WovenAdvice::add_all(&mut self.advice, &other.advice);
        self.cflow.updates.add(other.cflow.updates.matched, other.cflow.updates.woven);
        self.cflow.queries.add(other.cflow.queries.matched, other.cflow.queries.woven);
        self.cflow.stacks += other.cflow.stacks;
        self.cflow.counters += other.cflow.counters;
        self.manifest_bytes += other.manifest_bytes;
        self.private_table |= other.private_table;
        self.has_library_memory |= other.has_library_memory;
        extend_distinct(&mut self.toolchains, other.toolchains);
        extend_distinct(&mut self.features, other.features);
        extend_distinct(&mut self.imports, other.imports);
        extend_distinct(&mut self.supplied, other.supplied);
        extend_distinct(&mut self.dropped, other.dropped);
        self.kept_frames.extend(other.kept_frames);
        self.declared.extend(other.declared);
        self.inlinings.extend(other.inlinings);
    }
}

fn find_entry(aspects: &ResolvedAspects) -> Entry {
    let program = aspects.program;
    let supplied = aspects.supplied.keys().filter_map(|&function| program.import_of(function));
    let supplied_count = supplied.filter(|import| import.module != wasi::PREVIEW1).count();
    if program.imports.iter().filter(|import| import.module != wasi::PREVIEW1).count() > supplied_count {
        return Entry::OwnHost;
    }
    let exports =
        program.exports.iter().filter(|export| export.kind == ExternalKind::Func && export.name != "_initialize");
    match exports.map(|export| export.name).collect::<Vec<_>>()[..] {
        ref names if names.contains(&"_start") => Entry::Command,
        [name] => Entry::Export(Some(name.to_owned())),
        _ => Entry::Export(None),
    }
}
