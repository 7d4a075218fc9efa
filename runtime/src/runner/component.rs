//! Runs a component: a WASI 0.2 command, or one of its exports.

use super::error::{BinaryKind, Error};
use super::printer::Printer;
use super::{Job, RawExecution, set_interruptible, values};
use crate::embed::component::{self as embed, Remains};
use crate::wasi::{Guest, preview2};
use format::abi;
use std::time::Instant;
use wasmtime::component::types::{ComponentFunc, ComponentItem};
use wasmtime::component::{Component, ComponentExportIndex, Linker, Val};
use wasmtime::{Config, Engine, Store, Trap};
use wasmtime_wasi::I32Exit;

pub struct CompiledComponent {
    pub component: Component,
    linker: Linker<Guest>,
    is_woven: bool,
}

struct ExportedFunction {
    /// `NAME` or `INTERFACE#NAME`.
    name: String,
    index: ComponentExportIndex,
    ty: ComponentFunc,
}

impl CompiledComponent {
    pub fn new(wasm: &[u8], mut config: Config, is_woven: bool) -> Result<CompiledComponent, Error> {
        let engine = Engine::new(config.coredump_on_trap(is_woven))?;
        let component = Component::from_binary(&engine, wasm)
            .map_err(|cause| Error::from_compile_error(BinaryKind::Component, cause))?;
        let mut linker = Linker::new(&engine);
        preview2::add_to_linker(linker.allow_shadowing(true))?;
        Ok(CompiledComponent { component, linker, is_woven })
    }

    pub fn run(&self, store: &mut Store<Guest>, job: &Job, printer: &Printer) -> Result<RawExecution, Error> {
        let linker = self.create_linker(job, printer.clone())?;
        let (invoked_name, args) = job.get_invocation();
        let export = self.find_export(invoked_name)?;
        let args = values::parse_component_arguments(&export.name, &export.ty, args)?;
        let instance_pre =
            linker.instantiate_pre(&self.component).map_err(|cause| Error::MissingComponentImport { cause })?;

        let start_time = Instant::now();
        let mut results = vec![Val::Bool(false); export.ty.results().len()];
        let call_result = match instance_pre.instantiate(&mut *store) {
            Ok(instance) => {
                let function = instance.get_func(&mut *store, export.index).expect("the export has a function type");
                function.call(&mut *store, &args, &mut results).and_then(|()| embed::exit(&mut *store, &instance))
            }
            Err(error) if error.is::<Trap>() || error.is::<I32Exit>() => Err(error),
            Err(cause) => return Err(Error::Instantiate { kind: BinaryKind::Component, cause }),
        };
        let duration = start_time.elapsed();
        let mut results = call_result.and_then(|()| match (invoked_name, &results[..]) {
            (None, [Val::Result(Err(_))]) => Err(I32Exit(1).into()),
            (None, _) => Ok(Vec::new()),
            _ => Ok(results.iter().map(values::encode_component_value).collect()),
        });
        if !self.is_woven {
            return Ok(RawExecution { results, duration, saved_state: None });
        }

        set_interruptible(store, false);
        let core_instances = Remains::of(&mut *store)?;
        if results.as_ref().err().is_none_or(|error| error.is::<I32Exit>()) {
            // The `exit()` advice may not terminate, so it stays interruptible.
            set_interruptible(store, true);
            results = core_instances.exit(&mut *store).map_err(explain_exit_error).and(results);
            set_interruptible(store, false);
        }
        core_instances.flush(&mut *store, |line| printer.print_line(line));
        let saved_state = Some(core_instances.save_state(&mut *store)?).filter(|saved| !saved.is_empty());
        Ok(RawExecution { results, duration, saved_state })
    }

    fn create_linker(&self, job: &Job, printer: Printer) -> wasmtime::Result<Linker<Guest>> {
        let mut linker = self.linker.clone();
        embed::add_to_linker(&mut linker, move |line| printer.print_line(line))?;
        if job.stub_imports {
            preview2::stub_missing_imports(&mut linker, &self.component)?;
        }
        Ok(linker)
    }

    /// Returns the exported functions, including those of exported interfaces.
    fn list_functions(&self) -> Vec<ExportedFunction> {
        let (component, engine, mut functions) = (&self.component, self.component.engine(), Vec::new());
        for (outer_name, _) in component.component_type().exports(engine) {
            match component.get_export(None, outer_name) {
                Some((ComponentItem::ComponentFunc(ty), index)) => {
                    functions.push(ExportedFunction { name: outer_name.to_owned(), index, ty })
                }
                Some((ComponentItem::ComponentInstance(interface), interface_index)) => {
                    for (inner_name, _) in interface.exports(engine) {
                        let export = component.get_export(Some(&interface_index), inner_name);
                        if let Some((ComponentItem::ComponentFunc(ty), index)) = export {
                            functions.push(ExportedFunction { name: format!("{outer_name}#{inner_name}"), index, ty });
                        }
                    }
                }
                _ => {}
            }
        }
        functions
    }

    /// Returns the function `invoked_name`, or the entry point of a WASI command if that is `None`.
    fn find_export(&self, invoked_name: Option<&str>) -> Result<ExportedFunction, Error> {
        let mut functions = self.list_functions();
        let index = functions.iter().position(|ExportedFunction { name, .. }| match invoked_name {
            Some(invoked_name) => name == invoked_name,
            None => name.starts_with("wasi:cli/run@0.2.") && name.ends_with("#run"),
        });
        if let Some(index) = index {
            return Ok(functions.swap_remove(index));
        }
        let names = functions.into_iter().map(|function| function.name);
        let names = names.filter(|name| !name.starts_with(abi::COMPONENT_EXPORT_PREFIX)).collect();
        Err(Error::from_missing_export(BinaryKind::Component, invoked_name, names))
    }
}

/// After a component has stopped, Wasmtime fails every call out of compiled code, including `memory.grow`.
fn explain_exit_error(error: wasmtime::Error) -> wasmtime::Error {
    match error.downcast_ref() {
        Some(Trap::CannotEnterComponent) => wasmtime::format_err!(
            "advice on `exit()` needed more memory or an import after the component had stopped; do that work earlier"
        ),
        _ => error,
    }
}
