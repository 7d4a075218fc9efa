//! A host for any module: it synthesises the imports, calls every export, and logs all observable behaviour.

use anyhow::Result;
use runtime::{Report, Value, embed};
use std::fmt::Write;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::mpsc;
use testkit::engine::format_json;
use wasmtime::{
    AsContextMut, Caller, Engine, Extern, ExternType, Func, Global, Instance, Linker, Memory, Module, SharedMemory,
    Store, StoreLimits, StoreLimitsBuilder, Table, Tag, Trap, Val, ValType, format_err,
};

#[derive(Default)]
pub struct Observation {
    /// The log of calls, results and exported values. Weaving must not change it.
    pub behaviour: String,
    /// The reports and the output of advice. They must not depend on the strategy.
    pub state: String,
    /// `None` if instantiation failed.
    pub advice_runs: Option<u64>,
}

struct Host {
    limits: StoreLimits,
    /// Chooses the arguments of calls, and the behaviour of imports.
    rng: fastrand::Rng,
    log: String,
    /// The exports that an import may call back. It is empty during such a call.
    callbacks: Vec<Func>,
}

fn format_values(values: &[Val]) -> Vec<String> {
    let show = |value: &Val| {
        value.ref_().map_or_else(|| format!("{value:?}"), |reference| format!("null: {}", reference.is_null()))
    };
    values.iter().map(show).collect()
}

/// Integers are small, so that they are often in bounds.
fn generate_value(store: &mut impl AsContextMut<Data = Host>, ty: &ValType) -> wasmtime::Result<Val> {
    let number = store.as_context_mut().data_mut().rng.i32(0..4);
    match ty {
        ValType::I32 => Ok(number.into()),
        ValType::I64 => Ok(i64::from(number).into()),
        ValType::F64 => Ok(f64::from(number).into()),
        _ => ty.default_value().ok_or_else(|| format_err!("the host has no such reference")),
    }
}

fn call_export(store: &mut impl AsContextMut<Data = Host>, function: Func) -> wasmtime::Result<()> {
    let ty = function.ty(&*store);
    let Ok(args) = ty.params().map(|ty| generate_value(store, &ty)).collect::<Result<Vec<_>, _>>() else {
        return Ok(());
    };
    let mut results = vec![Val::I32(0); ty.results().len()];
    function.call(&mut *store, &args, &mut results)?;
    Ok(writeln!(store.as_context_mut().data_mut().log, "returned {:?}", format_values(&results))?)
}

/// Logs the arguments of a call of an import. At random, it also fails or calls an export.
fn handle_import_call(caller: &mut Caller<Host>, args: &[Val]) -> wasmtime::Result<()> {
    let host = caller.data_mut();
    writeln!(host.log, "was called with {:?}", format_values(args))?;
    match (host.rng.u32(..16), host.rng.choice(host.callbacks.clone())) {
        (0, _) => Err(format_err!("the host failed")),
        (1..6, Some(callback)) => {
            let callbacks = std::mem::take(&mut host.callbacks);
            let outcome = call_export(caller, callback);
            caller.data_mut().callbacks = callbacks;
            outcome
        }
        _ => Ok(()),
    }
}

fn create_import(store: &mut Store<Host>, ty: ExternType) -> wasmtime::Result<Extern> {
    Ok(match ty {
        ExternType::Func(ty) => Func::new(store, ty.clone(), move |mut caller, args, results| {
            handle_import_call(&mut caller, args)?;
            for (result, ty) in results.iter_mut().zip(ty.results()) {
                *result = generate_value(&mut caller, &ty)?;
            }
            Ok(())
        })
        .into(),
        ExternType::Global(ty) => {
            let value = generate_value(store, ty.content())?;
            Global::new(store, ty, value)?.into()
        }
        ExternType::Table(ty) => {
            let element =
                generate_value(store, &ty.element().clone().into())?.ref_().expect("a table element is a reference");
            Table::new(store, ty, element)?.into()
        }
        ExternType::Memory(ty) if ty.is_shared() => SharedMemory::new(store.engine(), ty)?.into(),
        ExternType::Memory(ty) => Memory::new(store, ty)?.into(),
        ExternType::Tag(ty) => Tag::new(store, &ty)?.into(),
    })
}

fn instantiate(store: &mut Store<Host>, linker: &Linker<Host>, module: &Module) -> wasmtime::Result<Instance> {
    let import = |import: wasmtime::ImportType| match import.module() {
        "weave" => linker.get(&mut *store, "weave", import.name()),
        _ => create_import(store, import.ty()),
    };
    let imports = module.imports().map(import).collect::<Result<Vec<_>, _>>()?;
    Instance::new(store, module, &imports)
}

fn format_export(store: &mut Store<Host>, export: &Extern) -> String {
    let hash = |bytes: &[u8]| BuildHasherDefault::<DefaultHasher>::new().hash_one(bytes).to_string();
    match export {
        Extern::Global(global) => format_values(&[global.get(store)]).concat(),
        Extern::Table(table) => {
            let slots: Vec<_> =
                (0..table.size(&*store)).filter_map(|index| table.get(&mut *store, index).map(Val::from)).collect();
            format_values(&slots).concat()
        }
        Extern::Memory(memory) => hash(memory.data(store)),
        Extern::SharedMemory(memory) => {
            // SAFETY: no other thread has this memory, and no code is running.
            hash(unsafe { std::slice::from_raw_parts(memory.data().as_ptr().cast(), memory.data().len()) })
        }
        Extern::Func(_) | Extern::Tag(_) => String::new(),
    }
}

/// Calls each exported function. State is exact only up to the first trap, so each trap is followed by a new instance.
pub fn observe_module(engine: &Engine, wasm: &[u8], is_woven: bool) -> Result<Observation> {
    let (module, mut linker, (print, printed)) = (Module::new(engine, wasm)?, Linker::new(engine), mpsc::channel());
    embed::add_to_linker(&mut linker, move |line| {
        print.send(format!("{line}\n")).expect("the receiver outlives the linker")
    })?;
    let (mut observed, mut called_count) = (Observation::default(), 0);
    loop {
        let (limits, rng) =
            (StoreLimitsBuilder::new().memory_size(1 << 26).build(), fastrand::Rng::with_seed(called_count as u64));
        let mut store = Store::new(engine, Host { limits, rng, log: String::new(), callbacks: Vec::new() });
        store.limiter(|host| &mut host.limits);
        let instance = match instantiate(&mut store, &linker, &module) {
            Ok(instance) => instance,
            Err(error) => {
                writeln!(observed.behaviour, "{}no instance: {:?}", store.data().log, error.downcast_ref::<Trap>())?;
                return Ok(observed);
            }
        };
        let exports = instance.exports(&mut store).filter(|export| !export.name().starts_with("weave:"));
        let exports: Vec<_> = exports.map(|export| export.into_extern()).collect();
        let functions: Vec<_> = exports.iter().filter_map(|export| export.clone().into_func()).collect();
        store.data_mut().callbacks = functions.clone();
        let mut trace = Vec::new();
        for &function in &functions[called_count..] {
            called_count += 1;
            match call_export(&mut store, function) {
                Ok(()) => {}
                Err(_) if store.take_pending_exception().is_some() => store.data_mut().log += "threw\n",
                Err(error) => {
                    writeln!(store.data_mut().log, "failed: {}", error.root_cause())?;
                    // Only a trap gets a backtrace. After a host error, counts must be exact without one.
                    trace = if error.is::<Trap>() { embed::trace(&error) } else { trace };
                    break;
                }
            }
        }
        if is_woven {
            if trace.is_empty() && called_count == functions.len() {
                embed::exit(&mut store, &instance)?;
            }
            // An error from an import that was called through a table is indistinguishable from an unreported trap.
            let read_report = if trace.is_empty() { Report::read_approximate } else { Report::read };
            let mut report = read_report(wasm, &[&embed::save_state(&mut store, &instance)?], &trace)?;
            report.state.unreported_trap_count = 0;
            observed.state.extend(printed.try_iter().chain([format_json(&report)]));
            for table in report.state.tables.iter().filter(|table| table.name.ends_with(".ran")) {
                let Value::Integer(runs) = table.rows[0].value else { unreachable!("`ran` is an integer") };
                *observed.advice_runs.get_or_insert(0) += runs as u64;
            }
        }
        observed.behaviour += &store.data().log;
        observed.behaviour.extend(exports.iter().map(|export| format_export(&mut store, export) + "\n"));
        if called_count == functions.len() {
            return Ok(observed);
        }
    }
}
