//! Encodes a component with its core modules replaced by woven ones.
//!
//! Exports are appended, which changes no index, so other sections are copied as bytes. Only a component that needs the
//! host is renumbered: the `HostCallGuard` precedes all its sections, and each wrapper precedes its first use.
//! A component with companions is renumbered too: each precedes its woven module, and its instance precedes that one's.

use super::host_guard;
use super::lifted::{self, LiftedFunction};
use crate::aspect::Aspect;
use crate::diagnostics::{Error, ModuleErrorKind};
use format::component::{ComponentIndex, IndexSpace, ItemCounts, Section};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::VecDeque;
use std::ops::Range;
use wasm_encoder::reencode::{self, Reencode, ReencodeComponent, component_utils};
use wasm_encoder::{self as encoder, Alias, ComponentExportKind, ComponentSection, ExportKind, ModuleArg, RawSection};
use wasmparser::{BinaryReader, CanonicalOption, ComponentInstance, Instance, SectionLimited};

pub struct WovenCoreModule {
    /// The byte range of the original module in the input file.
    pub input: Range<usize>,
    pub wasm: Vec<u8>,
    pub needs_host: bool,
    /// The name and the bytes of each companion that it imports.
    pub companions: Vec<(String, Vec<u8>)>,
}

pub struct RewrittenComponent {
    pub wasm: Vec<u8>,
    /// The names of the added exports.
    pub exports: Vec<String>,
    /// Some woven module has more than one instance.
    pub has_repeated_instances: bool,
}

pub fn rewrite_component(
    input: &ComponentIndex,
    woven_modules: &[WovenCoreModule],
    aspects: &[Aspect],
) -> Result<RewrittenComponent, Error> {
    let mut rewriter = Rewriter { woven_modules, aspects, levels: Vec::new() };
    let level = rewriter.rewrite_level(input).map_err(ModuleErrorKind::ComponentRewrite)?;
    Ok(RewrittenComponent {
        has_repeated_instances: level.has_repeated_instances(),
        wasm: level.wasm,
        exports: level.exports.into_iter().map(|(_, unique_name)| unique_name).collect(),
    })
}

/// The output state of one component in the nesting hierarchy. Map keys are input indices.
#[derive(Default)]
struct Level {
    wasm: Vec<u8>,
    needs_host: bool,
    /// Items are inserted among its own, for the host or for companions.
    is_renumbered: bool,
    /// For each insertion: the counts of the input's items before it, and the counts of the items that it adds.
    inserted: Vec<(ItemCounts, ItemCounts)>,
    wrappers: FxHashMap<u32, u32>,
    /// Each woven module, and whether it needs the host.
    modules: FxHashMap<u32, bool>,
    /// The name and the output index of each companion of a woven module.
    companion_modules: FxHashMap<u32, Vec<(String, u32)>>,
    /// For each instantiation of a woven module that is yet to be written, the names and instances of its companions.
    companion_instances: VecDeque<Vec<(String, u32)>>,
    components: FxHashMap<u32, Level>,
    /// `(instance index, module index)` for each instance of a woven module.
    core_instances: Vec<(u32, u32)>,
    /// `(instance index, component index)` for each instance of a nested component.
    instances: Vec<(u32, u32)>,
    /// For each added export: its base name, and the unique name under which it is exported.
    exports: Vec<(String, String)>,
}

impl Level {
    fn map_index(&self, space: IndexSpace, index: u32) -> u32 {
        let preceding = self.inserted.iter().filter(|(counts_before, _)| counts_before.get(space) <= index);
        index + preceding.map(|(_, added)| added.get(space)).sum::<u32>()
    }

    fn has_repeated_instances(&self) -> bool {
        let has_duplicates = |instances: &[(u32, u32)]| {
            instances.iter().map(|(_, definition)| definition).collect::<FxHashSet<_>>().len() < instances.len()
        };
        has_duplicates(&self.core_instances)
            || has_duplicates(&self.instances)
            || self.components.values().any(Level::has_repeated_instances)
    }

    /// Converts the input's item `counts` to the output's, by adding all insertions so far.
    fn map_counts(&self, counts: ItemCounts) -> ItemCounts {
        self.inserted.iter().fold(counts, |sum, &(_, added)| sum.plus(added))
    }

    fn push_section(&mut self, section: &impl ComponentSection) {
        section.append_to_component(&mut self.wasm);
    }

    fn alias_core_function(&mut self, instance: u32, name: &str) {
        let alias = Alias::CoreInstanceExport { instance, kind: ExportKind::Func, name };
        self.push_section(encoder::ComponentAliasSection::new().alias(alias));
    }

    fn wrap_guarded_functions(&mut self, section: &Section) {
        for (function, ty) in &section.guarded_functions {
            if self.wrappers.contains_key(function) {
                continue;
            }
            let (mut next, mut added) = (self.map_counts(section.counts_before), ItemCounts::default());
            let [module, export_instance, instance, wrapper] =
                [IndexSpace::Module, IndexSpace::CoreInstance, IndexSpace::CoreInstance, IndexSpace::CoreFunc].map(
                    |space| {
                        added.add(space);
                        next.add(space)
                    },
                );
            self.push_section(&RawSection {
                id: encoder::ComponentSectionId::CoreModule as u8,
                data: &host_guard::assemble_wrapper(ty),
            });
            let mut instances = encoder::InstanceSection::new();
            instances.export_items([("f", ExportKind::Func, self.map_index(IndexSpace::CoreFunc, *function))]);
            let arguments = [(host_guard::IMPORT_NAME, host_guard::GUARD_INSTANCE), ("confined", export_instance)];
            self.push_section(
                instances.instantiate(module, arguments.map(|(name, instance)| (name, ModuleArg::Instance(instance)))),
            );
            self.alias_core_function(instance, "f");
            self.inserted.push((section.counts_before, added));
            self.wrappers.insert(*function, wrapper);
        }
    }

    /// Defines the companions of `woven`, which is the module in `section`, before that section.
    fn insert_companion_modules(&mut self, section: &Section, woven: &WovenCoreModule) {
        let (mut next, mut added) = (self.map_counts(section.counts_before), ItemCounts::default());
        let mut modules = Vec::new();
        for (name, data) in &woven.companions {
            self.push_section(&RawSection { id: encoder::ComponentSectionId::CoreModule as u8, data });
            added.add(IndexSpace::Module);
            modules.push((name.clone(), next.add(IndexSpace::Module)));
        }
        self.inserted.push((section.counts_before, added));
        self.companion_modules.insert(section.counts_before.get(IndexSpace::Module), modules);
    }

    /// Instantiates the companions for one instance of the woven `module`, before the `section` that creates that.
    fn insert_companion_instances(&mut self, section: &Section, module: u32) {
        let (mut next, mut added) = (self.map_counts(section.counts_before), ItemCounts::default());
        let mut instances = Vec::new();
        for (name, companion) in self.companion_modules[&module].clone() {
            self.push_section(encoder::InstanceSection::new().instantiate(companion, Vec::<(&str, ModuleArg)>::new()));
            added.add(IndexSpace::CoreInstance);
            instances.push((name, next.add(IndexSpace::CoreInstance)));
        }
        self.inserted.push((section.counts_before, added));
        self.companion_instances.push_back(instances);
    }

    /// Exports the last function defined. If several instances export `name`, the second export is `NAME-n2`.
    fn export_last_function(&mut self, name: String, next: &mut ItemCounts) {
        let occurrence = 1 + self.exports.iter().filter(|(base_name, _)| *base_name == name).count();
        let unique_name = if occurrence == 1 { name.clone() } else { format!("{name}-n{occurrence}") };
        let function = next.add(IndexSpace::Func);
        self.push_section(encoder::ComponentExportSection::new().export(
            &unique_name,
            ComponentExportKind::Func,
            function,
            None,
        ));
        next.add(IndexSpace::Func);
        self.exports.push((name, unique_name));
    }

    fn lift_function(&mut self, instance: u32, function: &LiftedFunction, name: &str, next: &mut ItemCounts) {
        self.alias_core_function(instance, &function.export);
        let (mut types, params) = (encoder::ComponentTypeSection::new(), function.params.iter());
        types.function().params(params.map(|(name, ty)| (name.as_str(), *ty))).result(function.result.map(Into::into));
        self.push_section(&types);
        self.push_section(encoder::CanonicalFunctionSection::new().lift(
            next.add(IndexSpace::CoreFunc),
            next.add(IndexSpace::Type),
            [],
        ));
        self.export_last_function(lifted::to_kebab_case(name), next);
    }

    fn append_exports(&mut self, input: &ComponentIndex, aspects: &[Aspect]) {
        let next = &mut self.map_counts(input.counts);
        for (instance, module) in self.core_instances.clone() {
            for function in lifted::list_lifted_functions(aspects, self.modules[&module]) {
                self.lift_function(
                    self.map_index(IndexSpace::CoreInstance, instance),
                    &function,
                    &function.export,
                    next,
                );
            }
        }
        if self.core_instances.iter().any(|(_, module)| self.modules[module]) {
            self.lift_function(
                host_guard::GUARD_INSTANCE,
                &LiftedFunction::new_procedure("flush"),
                "weave-flush",
                next,
            );
        }
        for (instance, component) in self.instances.clone() {
            for (name, inner) in self.components[&component].exports.clone() {
                let instance = self.map_index(IndexSpace::Instance, instance);
                let alias = Alias::InstanceExport { instance, kind: ComponentExportKind::Func, name: &inner };
                self.push_section(encoder::ComponentAliasSection::new().alias(alias));
                self.export_last_function(name, next);
            }
        }
    }
}

struct Rewriter<'r> {
    woven_modules: &'r [WovenCoreModule],
    aspects: &'r [Aspect],
    /// The components being written, outermost first, and then an empty level for each type being written.
    levels: Vec<Level>,
}

impl Rewriter<'_> {
    fn get_current_level(&mut self) -> &mut Level {
        self.levels.last_mut().expect("a component is being written")
    }

    fn map_outer_index(&self, count: u32, space: IndexSpace, index: u32) -> u32 {
        self.levels[self.levels.len() - 1 - count as usize].map_index(space, index)
    }

    fn rewrite_level(&mut self, input: &ComponentIndex) -> Result<Level, reencode::Error> {
        let modules = input.modules();
        let woven_modules = || self.woven_modules.iter().filter(|woven| modules.contains(&woven.input));
        let needs_host = woven_modules().any(|woven| woven.needs_host);
        let is_renumbered = needs_host || woven_modules().any(|woven| !woven.companions.is_empty());
        let mut level =
            Level { wasm: encoder::Component::HEADER.to_vec(), needs_host, is_renumbered, ..Level::default() };
        if needs_host {
            let (prelude, counts) = host_guard::assemble_prelude();
            (level.wasm, level.inserted) = (prelude, vec![(ItemCounts::default(), counts)]);
        }
        self.levels.push(level);
        input.sections.iter().try_for_each(|section| self.rewrite_section(input.file, section))?;
        let mut level = self.levels.pop().expect("this function pushed a level");
        level.append_exports(input, self.aspects);
        Ok(level)
    }

    fn rewrite_section(&mut self, file: &[u8], section: &Section) -> Result<(), reencode::Error> {
        let (id, data, woven_modules) = (section.id, &file[section.contents.clone()], self.woven_modules);
        if let Some(nested) = &section.nested {
            let nested = self.rewrite_level(nested)?;
            self.get_current_level().push_section(&RawSection { id, data: &nested.wasm });
            self.get_current_level().components.insert(section.counts_before.get(IndexSpace::Component), nested);
            return Ok(());
        }
        if section.is_module() {
            let woven = woven_modules.iter().find(|woven| woven.input == section.contents);
            self.get_current_level()
                .modules
                .extend(woven.map(|woven| (section.counts_before.get(IndexSpace::Module), woven.needs_host)));
            woven.into_iter().for_each(|woven| self.get_current_level().insert_companion_modules(section, woven));
            self.get_current_level().push_section(&RawSection { id, data: woven.map_or(data, |woven| &woven.wasm) });
            return Ok(());
        }
        self.record_instances(section, data)?;
        if self.levels.iter().all(|level| !level.is_renumbered) {
            self.get_current_level().push_section(&RawSection { id, data });
            return Ok(());
        }
        if self.get_current_level().needs_host {
            self.get_current_level().wrap_guarded_functions(section);
        }
        let (mut single_section, mut renumbered) = (encoder::Component::new(), encoder::Component::new());
        self.parse_component(
            &mut renumbered,
            wasmparser::Parser::new(0),
            single_section.section(&RawSection { id, data }).as_slice(),
        )?;
        self.get_current_level().wasm.extend(&renumbered.as_slice()[encoder::Component::HEADER.len()..]);
        Ok(())
    }

    fn record_instances(&mut self, section: &Section, data: &[u8]) -> wasmparser::Result<()> {
        let (level, reader) = (self.get_current_level(), BinaryReader::new(data, section.contents.start));
        if section.id == encoder::ComponentSectionId::CoreInstance as u8 {
            for (index, instance) in
                (section.counts_before.get(IndexSpace::CoreInstance)..).zip(SectionLimited::new(reader)?)
            {
                if let Instance::Instantiate { module_index: definition, .. } = instance?
                    && level.modules.contains_key(&definition)
                {
                    level.core_instances.push((index, definition));
                    level.insert_companion_instances(section, definition);
                }
            }
        } else if section.id == encoder::ComponentSectionId::Instance as u8 {
            for (index, instance) in
                (section.counts_before.get(IndexSpace::Instance)..).zip(SectionLimited::new(reader)?)
            {
                if let ComponentInstance::Instantiate { component_index: definition, .. } = instance? {
                    level.instances.extend(level.components.contains_key(&definition).then_some((index, definition)));
                }
            }
        }
        Ok(())
    }
}

impl Reencode for Rewriter<'_> {
    type Error = std::convert::Infallible;

    fn function_index(&mut self, index: u32) -> Result<u32, reencode::Error> {
        Ok(self.map_outer_index(0, IndexSpace::CoreFunc, index))
    }
}

impl ReencodeComponent for Rewriter<'_> {
    fn push_depth(&mut self) {
        self.levels.push(Level::default());
    }

    fn pop_depth(&mut self) {
        self.levels.pop();
    }

    fn component_type_index(&mut self, index: u32) -> u32 {
        self.map_outer_index(0, IndexSpace::Type, index)
    }

    fn component_instance_index(&mut self, index: u32) -> u32 {
        self.map_outer_index(0, IndexSpace::Instance, index)
    }

    fn component_func_index(&mut self, index: u32) -> u32 {
        self.map_outer_index(0, IndexSpace::Func, index)
    }

    fn module_index(&mut self, index: u32) -> u32 {
        self.map_outer_index(0, IndexSpace::Module, index)
    }

    fn instance_index(&mut self, index: u32) -> u32 {
        self.map_outer_index(0, IndexSpace::CoreInstance, index)
    }

    fn outer_component_type_index(&mut self, count: u32, index: u32) -> u32 {
        self.map_outer_index(count, IndexSpace::Type, index)
    }

    fn outer_module_index(&mut self, count: u32, index: u32) -> u32 {
        self.map_outer_index(count, IndexSpace::Module, index)
    }

    fn canonical_option(&mut self, option: CanonicalOption) -> Result<encoder::CanonicalOption, reencode::Error> {
        let wrappers = &self.get_current_level().wrappers;
        match option {
            CanonicalOption::Realloc(function) if wrappers.contains_key(&function) => {
                Ok(encoder::CanonicalOption::Realloc(wrappers[&function]))
            }
            CanonicalOption::PostReturn(function) if wrappers.contains_key(&function) => {
                Ok(encoder::CanonicalOption::PostReturn(wrappers[&function]))
            }
            _ => component_utils::canonical_option(self, option),
        }
    }

    fn parse_instance(
        &mut self,
        out: &mut encoder::InstanceSection,
        instance: Instance,
    ) -> Result<(), reencode::Error> {
        let level = self.get_current_level();
        match instance {
            Instance::Instantiate { module_index, args } if level.modules.contains_key(&module_index) => {
                let companions = level.companion_instances.pop_front().expect("each instantiation was recorded");
                let original_args =
                    args.iter().map(|arg| (arg.name, level.map_index(IndexSpace::CoreInstance, arg.index)));
                let all_args = original_args
                    .chain(
                        level.modules[&module_index].then_some((host_guard::IMPORT_NAME, host_guard::GUARD_INSTANCE)),
                    )
                    .chain(companions.iter().map(|(name, instance)| (name.as_str(), *instance)))
                    .map(|(name, instance)| (name, ModuleArg::Instance(instance)));
                out.instantiate(level.map_index(IndexSpace::Module, module_index), all_args.collect::<Vec<_>>());
                Ok(())
            }
            _ => component_utils::parse_instance(self, out, instance),
        }
    }

    fn parse_component_instance(
        &mut self,
        out: &mut encoder::ComponentInstanceSection,
        instance: ComponentInstance,
    ) -> Result<(), reencode::Error> {
        match instance {
            ComponentInstance::Instantiate { component_index, args }
                if self
                    .get_current_level()
                    .components
                    .get(&component_index)
                    .is_some_and(|component| component.needs_host) =>
            {
                let original_args = args
                    .iter()
                    .map(|arg| (arg.name, arg.kind.into(), self.component_external_index(arg.kind, arg.index)));
                let all_args: Vec<_> = original_args
                    .chain([(host_guard::IMPORT_NAME, ComponentExportKind::Instance, host_guard::HOST_INSTANCE)])
                    .collect();
                out.instantiate(component_index, all_args);
                Ok(())
            }
            _ => component_utils::parse_component_instance(self, out, instance),
        }
    }
}
