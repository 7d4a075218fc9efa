//! For hosts of woven components: supply the import `weave`, and save state however a call ended.
//!
//! ```
//! use wasmtime::component::{Component, Linker};
//! use wasmtime::{Config, Engine, Store};
//! # let aspect = weaver::Aspect::parse("a.toml", "state.n = 'u64'\nadvice = [{ before = 'execution(*)', do = 'n += 1' }]")?;
//! # let text = r#"(component (core module (func (export "f") unreachable)) (core instance (instantiate 0))
//! #     (func (export "run") (canon lift (core func 0 "f"))))"#;
//! # let woven = weaver::weave(text.as_bytes(), &[aspect], &Default::default())?.wasm;
//! let mut store = Store::new(&Engine::new(Config::new().coredump_on_trap(true))?, ());
//! let mut linker = Linker::new(store.engine());
//! runtime::embed::component::add_to_linker(&mut linker, |line| eprintln!("{line}"))?;
//! let instance = linker.instantiate(&mut store, &Component::new(linker.engine(), &woven)?)?;
//! let (saved, trace) = match instance.get_typed_func::<(), ()>(&mut store, "run")?.call(&mut store, ()) {
//!     Ok(()) => (runtime::embed::component::save_state(&mut store, &instance)?, Vec::new()),
//!     Err(error) => {
//!         let remains = runtime::embed::component::Remains::of(&mut store)?;
//!         (remains.save_state(&mut store)?, runtime::embed::trace(&error))
//!     }
//! };
//! let report = runtime::Report::read(&woven, &[&saved], &trace)?;
//! assert_eq!(report.state.table("a.n").unwrap().rows[0].value, runtime::Value::Integer(1));
//! # Ok::<(), anyhow::Error>(())
//! ```

use super::host::{LineBuffer, read_clock};
use super::state::{Error, copy_snapshot};
use format::abi;
use wasmtime::component::{Func, Instance, Linker};
use wasmtime::{AsContextMut, Module, WasmCoreDump};

/// Defines the instance `weave`, which a component imports for `print` and `clock()`. `print` receives each line.
pub fn add_to_linker<T: 'static>(
    linker: &mut Linker<T>,
    print: impl Fn(&str) + Send + Sync + 'static,
) -> wasmtime::Result<()> {
    let (mut host, buffer) = (linker.instance(abi::HOST_MODULE)?, LineBuffer::new(print));
    host.func_wrap(abi::WRITE_IMPORT, move |_, (a, b, c, d, length): (u32, u32, u32, u32, u32)| {
        buffer.write_chunk([a, b, c, d], length);
        Ok(())
    })?;
    host.func_wrap(abi::CLOCK_IMPORT, |_, ()| Ok((read_clock(),)))
}

/// Returns the exports `name`, `name-n2`, `name-n3` and so on: one for each woven core instance.
fn find_numbered_exports(mut store: impl AsContextMut, instance: &Instance, name: &str) -> Vec<Func> {
    let names = [name.to_owned()].into_iter().chain((2..).map(|number| format!("{name}-n{number}")));
    names.map_while(|name| instance.get_func(&mut store, name.as_str())).collect()
}

/// Runs the advice on `exit()`, unless it has already run, and flushes the output that `print` has buffered.
pub fn exit(mut store: impl AsContextMut, instance: &Instance) -> wasmtime::Result<()> {
    for name in [abi::COMPONENT_EXIT_EXPORT, abi::COMPONENT_FLUSH_EXPORT] {
        for function in find_numbered_exports(&mut store, instance, name) {
            function.call(&mut store, &[], &mut [])?;
        }
    }
    Ok(())
}

/// Returns the state of all core modules in `instance`, which stays usable. After a failed call, use [`Remains`].
pub fn save_state(mut store: impl AsContextMut, instance: &Instance) -> Result<Vec<u8>, Error> {
    let mut saved = Vec::new();
    for function in find_numbered_exports(&mut store, instance, abi::COMPONENT_STATE_EXPORT) {
        let read_word = function.typed::<(u32,), (u64,)>(&store)?;
        saved.extend(copy_snapshot(|index| Ok(read_word.call(&mut store, (index,))?.0))?);
    }
    if saved.is_empty() { Err(Error::NoComponentState) } else { Ok(saved) }
}

/// The core instances of a store. After a failed call Wasmtime rejects calls into a component, but not into these.
pub struct Remains(Vec<wasmtime::Instance>);

impl Remains {
    /// Finds the core instances of `store` in the core dump of a deliberate trap. The engine must have
    /// `Config::coredump_on_trap` enabled, and no component in `store` can be called afterwards.
    pub fn of(mut store: impl AsContextMut) -> Result<Remains, Error> {
        let wasm = format::module::to_binary(b"(module (func unreachable) (start 0))").expect("the text is valid");
        let module = Module::from_binary(store.as_context().engine(), &wasm)?;
        let error = wasmtime::Instance::new(&mut store, &module, &[]).err();
        let core_dump = error.as_ref().and_then(|error| error.downcast_ref::<WasmCoreDump>());
        Ok(Remains(core_dump.ok_or(Error::CoreDumpsDisabled)?.instances().to_vec()))
    }

    fn filter_by_export(&self, mut store: impl AsContextMut, name: &str) -> Vec<wasmtime::Instance> {
        self.0.iter().copied().filter(|instance| instance.get_export(&mut store, name).is_some()).collect()
    }

    /// Runs the advice on `exit()`, unless it has already run. Its output is buffered until [`flush`](Self::flush).
    pub fn exit(&self, mut store: impl AsContextMut) -> wasmtime::Result<()> {
        // Host calls would fail now, so each guard is closed and given the current time.
        for guard in self.filter_by_export(&mut store, abi::GUARD_CLOSED_EXPORT) {
            let time = read_clock() as i64;
            for (name, value) in [(abi::GUARD_CLOSED_EXPORT, 1.into()), (abi::GUARD_TIME_EXPORT, time.into())] {
                guard.get_global(&mut store, name).map(|global| global.set(&mut store, value)).transpose()?;
            }
        }
        let instances = self.filter_by_export(&mut store, abi::EXIT_EXPORT);
        instances.iter().try_for_each(|instance| super::exit(&mut store, instance))
    }

    /// Passes each buffered line of output to `print`.
    pub fn flush(&self, mut store: impl AsContextMut, print: impl Fn(&str)) {
        let buffer = LineBuffer::new(print);
        for guard in self.filter_by_export(&mut store, abi::GUARD_BUFFER_EXPORT) {
            let end = guard.get_global(&mut store, abi::GUARD_BUFFER_END_EXPORT);
            let end = end.and_then(|global| global.get(&mut store).i32());
            let Some((memory, end)) = guard.get_memory(&mut store, abi::GUARD_BUFFER_EXPORT).zip(end) else { continue };
            // Each record holds the five `u32` arguments of one call of `write`.
            let records = memory.data(&store).get(..end as u32 as usize).unwrap_or_default();
            for record in records.as_chunks::<4>().0.as_chunks::<5>().0 {
                let [a, b, c, d, length] = record.map(u32::from_le_bytes);
                buffer.write_chunk([a, b, c, d], length);
            }
        }
    }

    /// Returns the state of every woven core instance. The result is empty if none was instantiated.
    pub fn save_state(&self, mut store: impl AsContextMut) -> Result<Vec<u8>, Error> {
        let mut saved = Vec::new();
        for instance in self.filter_by_export(&mut store, abi::STATE_EXPORT) {
            saved.extend(super::save_state(&mut store, &instance)?);
        }
        Ok(saved)
    }
}
