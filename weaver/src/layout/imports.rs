//! Selects the imports that a weave adds: host functions for `print`, `clock` and saved state, and listeners.

use super::companions::Companion;
use super::state_file::{self, StateFile};
use crate::diagnostics::Error;
use crate::ir::{DeclaredId, LibraryId, Op, Type};
use crate::matcher::ResolvedAspects;
use crate::program::{FuncIdx, Library, OutputFuncIdx, Signature};
use crate::toolchain::emscripten;
use crate::toolchain::wasi::{self, DescriptorOperation, WasiHost};
use format::abi;
use format::companion::is_companion_name;
use format::manifest::{FunctionMap, Listener, Param};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use wasm_encoder::ValType::I64;
use wasmparser::{ExternalKind, Import};

/// What serves `print` and `clock`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Host {
    Wasi,
    /// The import module `weave`, which the runtime and the loader supply.
    Weave,
}

pub struct ImportLayout {
    pub host: Host,
    pub added: Vec<AddedImport>,
    /// The program's imports that a wrapper replaces, to track standard error. Each is imported again, at the given
    /// index, among the first entries of `added`.
    pub wrapped: BTreeMap<FuncIdx, (DescriptorOperation, OutputFuncIdx)>,
    /// The host functions that the support code calls, by name.
    services: FxHashMap<&'static str, OutputFuncIdx>,
    pub listener_indices: FxHashMap<DeclaredId, OutputFuncIdx>,
    pub listeners: Vec<Listener>,
    pub state_file: Option<StateFile>,
    pub companions: Vec<Companion>,
}

pub struct AddedImport {
    pub module: String,
    pub name: String,
    pub signature: Signature,
}

/// The program's function imports that no `[[function]]` supplies.
fn list_kept_imports<'a>(aspects: &'a ResolvedAspects) -> impl Iterator<Item = (FuncIdx, &'a Import<'a>)> {
    let kept = aspects.program.list_imported_functions().filter(|function| !aspects.supplied.contains_key(function));
    kept.filter_map(|function| Some((function, aspects.program.import_of(function)?)))
}

/// Returns the host, and the name of its import module.
fn select_host(aspects: &ResolvedAspects) -> (Host, &'static str) {
    let program = aspects.program;
    // A WASI call passes its buffers in the program's memory, so the support code borrows a few bytes of that.
    let memory = program.export("memory", ExternalKind::Memory).map(|index| program.memory(index));
    let can_borrow_memory = memory.is_some_and(|memory| {
        !memory.shared && !memory.memory64 && memory.initial > 0 && memory.page_size_log2.is_none()
    });
    let is_command = program.imports.is_empty() && program.export("_start", ExternalKind::Func).is_some();
    let is_imported = |module: &&str| list_kept_imports(aspects).any(|(_, import)| import.module == *module);
    // Asking for a state file asserts that the host has WASI's file system, whatever else the command imports.
    let has_all_services = aspects.wasi_host != WasiHost::Custom
        || aspects.options.save_state.is_some() && !emscripten::needs_glue(program);
    match wasi::MODULES.into_iter().find(is_imported).or(is_command.then_some(wasi::PREVIEW1)) {
        Some(module) if has_all_services && can_borrow_memory && !program.is_in_component => (Host::Wasi, module),
        _ => (Host::Weave, abi::HOST_MODULE),
    }
}

impl ImportLayout {
    pub(super) fn new(
        aspects: &ResolvedAspects,
        companions: Vec<Companion>,
    ) -> Result<(ImportLayout, FunctionMap), Error> {
        let (program, (host, host_module)) = (aspects.program, select_host(aspects));
        let state_file =
            aspects.options.save_state.as_ref().map(|path| StateFile::new(path, program, host)).transpose()?;
        let saves_state = state_file.is_some();
        let writes_stderr = saves_state || aspects.uses(|op| matches!(op, Op::Print(_)));
        let classify =
            |(function, import)| Some((function, import, DescriptorOperation::classify_import(program, function)?));
        let wrapped: Vec<(_, &Import, _)> =
            list_kept_imports(aspects).filter(|_| writes_stderr && host == Host::Wasi).filter_map(classify).collect();

        let mut supplied: Vec<_> =
            aspects.supplied.keys().copied().chain(wrapped.iter().map(|&(function, ..)| function)).collect();
        supplied.sort_unstable();
        let mut functions = FunctionMap {
            imported: program.defined().start,
            total: program.function_count(),
            added_imports: 0,
            supplied,
        };
        let mut layout = ImportLayout {
            added: Vec::new(),
            wrapped: BTreeMap::new(),
            services: FxHashMap::default(),
            listener_indices: FxHashMap::default(),
            listeners: Vec::new(),
            companions: Vec::new(),
            host,
            state_file,
        };
        for (function, import, operation) in wrapped {
            let index = layout.add_import(
                &functions,
                import.module,
                import.name,
                Signature::clone(program.signature_of(function)),
            );
            layout.wrapped.insert(function, (operation, index));
        }
        let (write, clock) =
            if host == Host::Wasi { ("fd_write", "clock_time_get") } else { (abi::WRITE_IMPORT, abi::CLOCK_IMPORT) };
        let services = [(write, writes_stderr), (clock, aspects.uses(|op| *op == Op::Clock))];
        for (name, is_used) in services.into_iter().chain(state_file::SERVICES.map(|name| (name, saves_state))) {
            if is_used {
                layout.add_service(aspects, &functions, host_module, name);
            }
        }
        companions.into_iter().for_each(|companion| layout.add_companion(&functions, companion));
        layout.add_listeners(aspects, &functions);
        functions.added_imports = layout.added.len() as u32;
        Ok((layout, functions))
    }

    fn add_import(&mut self, functions: &FunctionMap, module: &str, name: &str, signature: Signature) -> OutputFuncIdx {
        self.added.push(AddedImport { module: module.to_owned(), name: name.to_owned(), signature });
        OutputFuncIdx(functions.first_added_import() + self.added.len() as u32 - 1)
    }

    /// Reuses the program's import of the service, if it has one.
    fn add_service(&mut self, aspects: &ResolvedAspects, functions: &FunctionMap, module: &str, name: &'static str) {
        let signature =
            if name == abi::CLOCK_IMPORT { Signature::new(&[], &[I64]) } else { Library::get_service_signature(name) };
        let existing = list_kept_imports(aspects).find(|&(function, import)| {
            (import.module, import.name) == (module, name) && **aspects.program.signature_of(function) == signature
        });
        let index = match existing {
            Some((function, _)) => self.wrapped.get(&function).map_or(functions.output(function), |&(_, index)| index),
            None => self.add_import(functions, module, name, signature),
        };
        self.services.insert(name, index);
    }

    fn add_companion(&mut self, functions: &FunctionMap, mut companion: Companion) {
        companion.first_import = OutputFuncIdx(functions.first_added_import() + self.added.len() as u32);
        for import in &companion.imports {
            self.add_import(functions, &companion.name, &import.name, import.signature.clone());
        }
        self.companions.push(companion);
    }

    /// The companion of a library, or of the support code for `None`.
    pub fn find_companion(&self, library: Option<LibraryId>) -> Option<&Companion> {
        self.companions.iter().find(|companion| companion.library == library)
    }

    fn add_listeners(&mut self, aspects: &ResolvedAspects, functions: &FunctionMap) {
        for (id, declared) in
            aspects.functions.iter_enumerated().filter(|(_, declared)| declared.function.body.is_none())
        {
            let (header, signature) =
                declared.function.header.as_ref().zip(declared.get_signature()).expect("a listener has a signature");
            let (aspect, name) = (declared.context.aspect.name.clone(), header.name.name.clone());
            let index = self.add_import(functions, &aspect, &name, signature);
            self.listener_indices.insert(id, index);
            let params = header
                .params
                .iter()
                .map(|(name, ty)| Param { name: name.name.clone(), ty: ty.to_value_type() })
                .collect();
            let results =
                if let Type::Tuple(parts) = &header.result { &parts[..] } else { std::slice::from_ref(&header.result) };
            let results = results.iter().map(Type::to_value_type).collect();
            self.listeners.push(Listener { aspect, name, params, results });
        }
    }

    /// The imports that the input did not have, as `MODULE.NAME`. Those from companions are omitted.
    pub fn list_new_names(&self) -> Vec<String> {
        let imports = self.added[self.wrapped.len()..].iter().filter(|import| !is_companion_name(&import.module));
        imports.map(|import| format!("{}.{}", import.module, import.name)).collect()
    }

    pub fn get_service_index(&self, name: &str) -> OutputFuncIdx {
        *self.services.get(name).expect("every service that advice uses is imported")
    }
}
