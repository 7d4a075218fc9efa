//! The imports of the hazard modules and the random programs. `tests/hazards/modules/README.md` lists them.

use anyhow::Result;
use runtime::embed::TrapLog;
use wasmtime::{
    Caller, Engine, Global, GlobalType, Instance, Linker, Module, Mutability, Ref, Store, ThrownException, ValType,
};

/// The instance's trap log, if the host follows the trap protocol.
pub type TestHost = Option<TrapLog>;

fn call_back(caller: &mut Caller<TestHost>) -> wasmtime::Result<i32> {
    let callback =
        caller.get_export("callback").and_then(|export| export.into_func()).expect("missing export `callback`");
    let callback = callback.typed::<(), i32>(&mut *caller)?;
    match caller.data().clone() {
        Some(log) => log.call(caller, |store| callback.call(store, ())),
        None => callback.call(caller, ()),
    }
}

/// The imports call back through the log that is returned.
pub fn instantiate_with_test_imports(engine: &Engine, wasm: &[u8]) -> Result<(Store<TestHost>, Instance, TrapLog)> {
    let (mut store, instance) = instantiate_without_trap_log(engine, wasm)?;
    let log = TrapLog::new(&mut store, &instance)?;
    *store.data_mut() = Some(log.clone());
    Ok((store, instance, log))
}

pub fn instantiate_without_trap_log(engine: &Engine, wasm: &[u8]) -> Result<(Store<TestHost>, Instance)> {
    let (mut store, mut linker) = (Store::new(engine, None), Linker::new(engine));
    let base = Global::new(&mut store, GlobalType::new(ValType::I32, Mutability::Const), 5.into())?;
    linker.define(&store, "host", "base", base)?;
    linker.func_wrap("host", "inc", |n: i32| n + 1)?;
    linker.func_wrap("host", "call_back", |mut caller: Caller<TestHost>| call_back(&mut caller))?;
    linker.func_wrap("host", "try_call_back", |mut caller: Caller<TestHost>| match call_back(&mut caller) {
        Err(error) if error.is::<ThrownException>() => Err(error),
        outcome => Ok(outcome.unwrap_or(-1)),
    })?;
    linker.func_wrap("host", "fail", || Err::<(), _>(wasmtime::format_err!("the host failed")))?;
    linker.func_wrap("host", "install", |mut caller: Caller<TestHost>| {
        let [table, callback] = ["table", "callback"].map(|name| caller.get_export(name).expect("missing export"));
        table.into_table().expect("`table` is not a table").set(&mut caller, 0, Ref::Func(callback.into_func()))
    })?;
    // A minimal WASI: `fd_write` to descriptor 2 reports its first buffer as written, and any other descriptor is
    // `EBADF`.
    let wasi = "wasi_snapshot_preview1";
    linker.func_wrap(
        wasi,
        "fd_write",
        |mut caller: Caller<TestHost>, descriptor: i32, buffers: u32, _: u32, written: u32| {
            let memory =
                caller.get_export("memory").and_then(|export| export.into_memory()).expect("missing export `memory`");
            if descriptor == 2 {
                memory.data_mut(&mut caller).copy_within(buffers as usize + 4..buffers as usize + 8, written as usize);
            }
            if descriptor == 2 { 0 } else { 8 }
        },
    )?;
    linker.func_wrap(wasi, "clock_time_get", |_: i32, _: i64, _: i32| 0)?;
    linker.func_wrap(wasi, "proc_exit", |_: i32| Err::<(), _>(wasmtime::format_err!("exited")))?;
    runtime::embed::add_to_linker(&mut linker, |line| panic!("advice printed {line}"))?;
    let instance = linker.instantiate(&mut store, &Module::new(engine, wasm)?)?;
    Ok((store, instance))
}
