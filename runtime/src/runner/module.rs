//! Runs a core module: a WASI preview 1 command, or one of its exports.

use super::compile::compile_module;
use super::error::{BinaryKind, Error};
use super::printer::Printer;
use super::start::{PatchedModule, START_EXPORT, export_start_function};
use super::{Job, RawExecution, listeners, set_interruptible, values};
use crate::embed;
use crate::wasi::{Guest, preview1};
use format::abi;
use format::manifest::Listener;
use std::time::Instant;
use wasmtime::{Config, ExternType, FuncType, Instance, Linker, Module, Store, ThrownException, Trap, Val};
use wasmtime_wasi::I32Exit;

/// The exports that are called before the requested one, if they exist. The first tells a woven module that the host
/// is ready for output, so that it does not buffer what the start function prints.
const INITIALIZERS: [&str; 3] = [abi::UNWOUND_EXPORT, START_EXPORT, "_initialize"];

pub struct CompiledModule {
    pub module: Module,
    pub linker: Linker<Guest>,
    companions: embed::Companions,
    /// See [`PatchedModule::code_shift`].
    pub code_shift: isize,
}

struct ExportCall<'j> {
    name: &'j str,
    args: Vec<Val>,
}

impl CompiledModule {
    pub fn new(wasm: &[u8], config: &Config) -> Result<CompiledModule, Error> {
        let PatchedModule { wasm, code_shift } = export_start_function(wasm)?;
        let module = compile_module(&wasm, config)?;
        let companions = embed::Companions::new(module.engine(), &wasm)
            .map_err(|cause| Error::from_compile_error(BinaryKind::Module, cause))?;
        let mut linker = Linker::new(module.engine());
        preview1::add_to_linker(linker.allow_shadowing(true))?;
        Ok(CompiledModule { module, linker, companions, code_shift })
    }

    pub fn run(
        &self,
        store: &mut Store<Guest>,
        job: &Job,
        printer: &Printer,
        listeners: &[Listener],
    ) -> Result<RawExecution, Error> {
        let linker = self.create_linker(store, job, printer.clone(), listeners)?;
        let calls = self.plan_calls(job)?;
        let start_time = Instant::now();
        let (instance, results) = match linker.instantiate(&mut *store, &self.module) {
            Ok(instance) => (Some(instance), call_exports(store, &instance, &calls, job.invoke.is_some())),
            Err(error) if error.is::<Trap>() => (None, Err(error)),
            Err(cause) => return Err(Error::Instantiate { kind: BinaryKind::Module, cause }),
        };
        let duration = start_time.elapsed();
        set_interruptible(store, false);
        let woven_instance = instance.filter(|_| self.is_woven());
        Ok(RawExecution {
            results: results.map(|results| results.iter().map(values::encode_core_value).collect()),
            saved_state: woven_instance.map(|instance| embed::save_state(store, &instance)).transpose()?,
            duration,
        })
    }

    fn is_woven(&self) -> bool {
        self.module.get_export(abi::STATE_EXPORT).is_some()
    }

    /// Returns a linker that defines every import of the module.
    fn create_linker(
        &self,
        store: &mut Store<Guest>,
        job: &Job,
        printer: Printer,
        listeners: &[Listener],
    ) -> Result<Linker<Guest>, Error> {
        let mut linker = self.linker.clone();
        if self.is_woven() {
            let printer = printer.clone();
            preview1::forward_closed_stderr(&mut linker, move |bytes| printer.write_bytes(bytes))?;
        }
        embed::add_to_linker(&mut linker, move |line| printer.print_line(line))?;
        self.companions
            .add_to_linker(&mut *store, &mut linker)
            .map_err(|cause| Error::Instantiate { kind: BinaryKind::Module, cause })?;
        let mut is_missing = |module: &str, name: &str| linker.get(&mut *store, module, name).is_err();
        if let Some(listener) = listeners.iter().find(|listener| is_missing(&listener.aspect, &listener.name)) {
            let (name, signature) = (listener.full_name(), listeners::format_listener_type(listener));
            return Err(Error::UnsubscribedListener { name, signature });
        }
        let missing_imports = self.module.imports().filter(|import| is_missing(import.module(), import.name()));
        let names: Vec<_> = missing_imports.map(|import| format!("{}.{}", import.module(), import.name())).collect();
        if job.stub_imports {
            linker
                .define_unknown_imports_as_default_values(store, &self.module)
                .map_err(|cause| Error::StubImports { cause })?;
        } else if !names.is_empty() {
            return Err(Error::MissingImports { names });
        }
        Ok(linker)
    }

    fn get_export_type(&self, name: &str) -> Option<FuncType> {
        self.module.get_export(name).as_ref().and_then(ExternType::func).cloned()
    }

    /// Returns the calls that `job` consists of, in order.
    fn plan_calls<'j>(&self, job: &'j Job) -> Result<Vec<ExportCall<'j>>, Error> {
        let (invoked_name, args) = job.get_invocation();
        let name = invoked_name.unwrap_or("_start");
        let Some(ty) = self.get_export_type(name) else {
            let functions = self.module.exports().filter(|export| export.ty().func().is_some());
            let names = functions.map(|export| export.name()).filter(|name| !name.starts_with(abi::EXPORT_PREFIX));
            return Err(Error::from_missing_export(
                BinaryKind::Module,
                invoked_name,
                names.map(String::from).collect(),
            ));
        };
        let initializers = INITIALIZERS.into_iter().filter(|&initializer| {
            initializer != name && self.get_export_type(initializer).is_some_and(|ty| ty.params().len() == 0)
        });
        let mut calls: Vec<_> = initializers.map(|name| ExportCall { name, args: Vec::new() }).collect();
        calls.push(ExportCall { name, args: values::parse_core_arguments(name, &ty, args)? });
        Ok(calls)
    }
}

/// Makes `calls`, and returns the results of the last one. `is_invocation` means that the last one is not `_start`,
/// so that the module does not run its `exit()` advice by itself.
fn call_exports(
    store: &mut Store<Guest>,
    instance: &Instance,
    calls: &[ExportCall],
    is_invocation: bool,
) -> wasmtime::Result<Vec<Val>> {
    let call_export = |store: &mut Store<Guest>, name: &str, args: &[Val]| {
        let Some(function) = instance.get_func(&mut *store, name) else { return Ok(Vec::new()) };
        let mut results = vec![Val::I32(0); function.ty(&*store).results().len()];
        function.call(store, args, &mut results).map(|()| results)
    };
    let results = calls.iter().try_fold(Vec::new(), |_, call| call_export(store, call.name, &call.args));
    let error = results.as_ref().err();
    // A module cannot intercept a call of `proc_exit` through a mutable table.
    let has_exited = error.is_some_and(|error| error.is::<I32Exit>());
    if has_exited || is_invocation && error.is_none_or(|error| error.is::<ThrownException>()) {
        store.take_pending_exception();
        call_export(store, abi::EXIT_EXPORT, &[])?;
    }
    results
}
