//! A woven binary: one module, or a component with any number of modules, which reports show as one.
//!
//! Each snapshot in saved state belongs to the module that has its weave ID.

use super::module::WovenModule;
use super::rebase::ModuleBase;
use super::snapshot::Snapshot;
use super::stored::StoredSnapshot;
use super::{Frame, State, Table};
use crate::component::{ComponentIndex, is_component};
use crate::manifest::{Listener, Manifest, SECTION, WovenAdvice, decode_component_section};
use crate::module::{Symbols, demangle};
use crate::{Error, FuncIdx, FunctionCounts};
use std::borrow::Cow;
use std::ops::Range;

/// A woven module or component, opened to read its saved state.
pub struct WovenFile<'a> {
    /// Never empty.
    members: Vec<Member<'a>>,
    advice: Vec<WovenAdvice>,
    files: Vec<String>,
}

struct Member<'a> {
    module: WovenModule<'a>,
    /// Its bytes in the woven file.
    range: Range<usize>,
    base: ModuleBase,
}

impl<'a> WovenFile<'a> {
    /// Reads the manifests in the binary `wasm`. Returns `None` if it has none, as when it was never woven.
    pub fn open(wasm: &'a [u8]) -> Result<Option<WovenFile<'a>>, Error> {
        let component = is_component(wasm).then(|| ComponentIndex::read(wasm)).transpose()?;
        let ranges =
            component.as_ref().map_or_else(|| std::iter::once(0..wasm.len()).collect(), ComponentIndex::modules);
        let section = component.and_then(|component| component.custom(SECTION));
        let input_sizes = section.map(decode_component_section).transpose()?.unwrap_or_default();
        let mut file = WovenFile { members: Vec::new(), advice: Vec::new(), files: Vec::new() };
        let (mut first_function, mut first_offset) = (0u32, 0u32);
        for range in ranges {
            let Some(module) = WovenModule::open(&wasm[range.clone()])? else { continue };
            let base =
                ModuleBase { first_function, first_offset, file_indices: file.add_paths(&module.manifest.files) };
            // A component that was composed of woven parts has no input sizes.
            let input_size = input_sizes.get(file.members.len()).copied().unwrap_or(range.len() as u32);
            first_function = first_function.saturating_add(module.manifest.functions.total);
            first_offset = first_offset.saturating_add(input_size);
            WovenAdvice::add_all(&mut file.advice, &module.manifest.advice);
            file.members.push(Member { module, range, base });
        }
        Ok((!file.members.is_empty()).then_some(file))
    }

    /// Adds those of `paths` that no earlier module has, and returns the index of each in `self.files`.
    fn add_paths(&mut self, paths: &[String]) -> Vec<u32> {
        let earlier_count = self.files.len();
        let add_path = |path: &String| {
            self.files[..earlier_count].iter().position(|earlier| earlier == path).unwrap_or_else(|| {
                self.files.push(path.clone());
                self.files.len() - 1
            }) as u32
        };
        paths.iter().map(add_path).collect()
    }

    fn list_manifests(&self) -> impl Iterator<Item = &Manifest> {
        self.members.iter().map(|member| &member.module.manifest)
    }

    /// Returns, for each member, its snapshots in `saved_states`. Snapshots of other modules are skipped.
    fn group_snapshots<'s>(&'s self, saved_states: &[&'s [u8]]) -> Result<Vec<Vec<StoredSnapshot<'s>>>, Error> {
        let mut groups = vec![Vec::new(); self.members.len()];
        for mut remaining in saved_states.iter().copied() {
            loop {
                let stored = StoredSnapshot::split_first(&mut remaining)?;
                if let Some(index) = self.members.iter().position(|member| member.module.weave_id == stored.weave_id) {
                    Snapshot::check_size(&self.members[index].module.manifest, stored.get_expanded_bytes())?;
                    groups[index].push(stored);
                }
                if remaining.is_empty() {
                    break;
                }
            }
        }
        Ok(groups)
    }

    /// Whether `saved_state` has a snapshot of an instance of this file. It is an error if `saved_state` is malformed.
    pub fn has_state_in(&self, saved_state: &[u8]) -> Result<bool, Error> {
        Ok(self.group_snapshots(&[saved_state])?.iter().any(|snapshots| !snapshots.is_empty()))
    }

    /// Like [`WovenFile::has_state_in`], but returns [`Error::StateMismatch`] instead of `false`.
    pub fn check_state(&self, saved_state: &[u8]) -> Result<(), Error> {
        self.has_state_in(saved_state)?.then_some(()).ok_or(Error::StateMismatch)
    }

    /// Decodes and merges `saved_states`, each of which has the snapshots of one or more instances.
    ///
    /// If the last instance trapped, `trace` is its stack trace, innermost frame first. A trap that is neither there nor
    /// in a host record counts towards [`State::unreported_trap_count`].
    pub fn read_state(&self, saved_states: &[&[u8]], trace: &[Frame]) -> Result<State, Error> {
        saved_states.iter().try_for_each(|saved_state| self.check_state(saved_state))?;
        let mut combined: Option<State> = None;
        for (Member { module, range, base }, snapshots) in self.members.iter().zip(self.group_snapshots(saved_states)?)
        {
            let frames = trace.iter().filter(|frame| range.contains(&frame.offset));
            let frames: Vec<_> = frames.map(|frame| Frame { offset: frame.offset - range.start, ..*frame }).collect();
            let state = module.read_state(&snapshots, &frames)?;
            match &mut combined {
                Some(combined) => combined.append_module(state, base, &module.manifest)?,
                None => combined = Some(state),
            }
        }
        let mut state = combined.unwrap_or_default();
        state.tables.retain(|table| state.omissions.iter().all(|omission| omission.name != table.name));
        Ok(state)
    }

    /// The tables of its reports, with no rows.
    pub fn tables(&self) -> Vec<Table> {
        let mut tables: Vec<Table> = Vec::new();
        for entry in self.list_manifests().flat_map(Manifest::list_reported_states) {
            if tables.iter().all(|table| table.name != entry.name) {
                tables.push(Table::new(entry, Vec::new()));
            }
        }
        tables
    }

    /// The functions that the host must supply.
    pub fn listeners(&self) -> Vec<Listener> {
        self.list_manifests().flat_map(|manifest| manifest.listeners.clone()).collect()
    }

    /// Whether correcting the counts after a trap needs the offset of the exact instruction that trapped.
    pub fn needs_exact_traps(&self) -> bool {
        self.list_manifests().any(|manifest| manifest.needs_exact_traps)
    }

    /// Whether some count is exact after a trap or an interrupt only if a stack trace corrects it.
    pub fn uses_traces(&self) -> bool {
        self.list_manifests().any(|manifest| manifest.trap_recovery.is_some())
    }

    /// Whether `frame` belongs to a function that the weaver added.
    /// The result is `false` if another tool has rewritten the module, because its indices may have changed.
    pub fn is_synthetic_frame(&self, frame: Frame) -> bool {
        let member = self.members.iter().find(|member| member.range.contains(&frame.offset));
        member.is_some_and(|Member { module, .. }| {
            module.is_unmodified && frame.function >= module.manifest.functions.first_added()
        })
    }

    /// The source paths that [`State::location`] refers to.
    pub fn files(&self) -> &[String] {
        &self.files
    }

    /// The advice that was woven, with its counts summed over all modules.
    pub fn advice(&self) -> &[WovenAdvice] {
        &self.advice
    }

    /// Returns each function that `symbols` names, with its demangled name. `symbols` must describe the input module.
    pub fn resolve_symbols(&self, symbols: &Symbols) -> Result<Vec<(FuncIdx, String)>, Error> {
        let [Member { module, .. }] = &self.members[..] else {
            return Err(Error::SymbolsForSeveralModules { module_count: self.members.len() });
        };
        let functions = &module.manifest.functions;
        let names = symbols.get_names_for(FunctionCounts { imported: functions.imported, total: functions.total })?;
        Ok(names.iter().map(|(function, name)| (*function, demangle(name).into_owned())).collect())
    }

    /// The name of a function of the input, if it has one.
    pub fn function_name(&self, function: FuncIdx) -> Option<Cow<'_, str>> {
        if let Some(name) = function.pseudo_name() {
            return Some(name.into());
        }
        let member = self.members.iter().rfind(|member| member.base.first_function <= function.0)?;
        member.module.find_function_name(FuncIdx(function.0 - member.base.first_function))
    }
}
