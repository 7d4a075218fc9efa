//! For hosts with their own `Store` and `Linker`: supply a woven module's imports, and save its state.
//!
//! ```
//! use wasmtime::{Engine, Linker, Module, Store};
//! # let aspect = weaver::Aspect::parse("a.toml", "state.n = 'u64'\nadvice = [{ before = 'execution(*)', do = 'n += 1' }]")?;
//! # let woven = weaver::weave(br#"(module (func (export "run")))"#, &[aspect], &Default::default())?.wasm;
//! let mut store = Store::new(&Engine::default(), ());
//! let mut linker = Linker::new(store.engine());
//! runtime::embed::add_to_linker(&mut linker, |line| eprintln!("{line}"))?;
//! let instance = linker.instantiate(&mut store, &Module::new(linker.engine(), &woven)?)?;
//! let run = instance.get_typed_func::<(), ()>(&mut store, "run")?;
//! run.call(&mut store, ())?;
//! runtime::embed::reset(&mut store, &instance)?; // That was a warm-up.
//! run.call(&mut store, ())?;
//! runtime::embed::exit(&mut store, &instance)?;
//! let saved = runtime::embed::save_state(&mut store, &instance)?;
//! let report = runtime::Report::read(&woven, &[&saved], &[])?;
//! assert_eq!(report.state.table("a.n").unwrap().rows[0].value, runtime::Value::Integer(1));
//! # Ok::<(), anyhow::Error>(())
//! ```

mod companions;
pub mod component;
mod host;
mod state;
mod trap_log;

pub use companions::Companions;
pub(crate) use companions::is_companion_frame;
pub use format::state::Frame;
pub use state::Error;
pub use trap_log::TrapLog;

use format::abi;
use host::{LineBuffer, read_clock};
use wasmtime::{AsContextMut, FrameInfo, Instance, Linker, WasmBacktrace};

/// Defines the module `weave`, which `print` and `clock()` import outside WASI. `print` receives each line.
pub fn add_to_linker<T: 'static>(
    linker: &mut Linker<T>,
    print: impl Fn(&str) + Send + Sync + 'static,
) -> wasmtime::Result<()> {
    let buffer = LineBuffer::new(print);
    let write = move |a: u32, b: u32, c: u32, d: u32, length: u32| buffer.write_chunk([a, b, c, d], length);
    linker.func_wrap(abi::HOST_MODULE, abi::WRITE_IMPORT, write)?;
    linker.func_wrap(abi::HOST_MODULE, abi::CLOCK_IMPORT, read_clock)?;
    Ok(())
}

/// Returns the state of `instance`, as opaque bytes for [`Report::read`](crate::Report::read) or `weave report`.
pub fn save_state(mut store: impl AsContextMut, instance: &Instance) -> Result<Vec<u8>, Error> {
    let read_word = instance.get_typed_func::<u32, u64>(&mut store, abi::STATE_EXPORT).map_err(|_| Error::NotWoven)?;
    state::copy_snapshot(|index| read_word.call(&mut store, index))
}

/// Runs the advice on `exit()`, unless it has already run. Call it before saving state for the last time.
pub fn exit(store: impl AsContextMut, instance: &Instance) -> wasmtime::Result<()> {
    call_export(store, instance, abi::EXIT_EXPORT)
}

/// Resets all state to its initial values. No call into `instance` may be active.
pub fn reset(store: impl AsContextMut, instance: &Instance) -> wasmtime::Result<()> {
    call_export(store, instance, abi::RESET_EXPORT)
}

/// Makes `instance` usable again after a trap has unwound its outermost call. Save its state first, since
/// later counts are inexact unless the trap was explicit. A [`TrapLog`] keeps them exact.
pub fn unwound(store: impl AsContextMut, instance: &Instance) -> wasmtime::Result<()> {
    call_export(store, instance, abi::UNWOUND_EXPORT)
}

fn call_export(mut store: impl AsContextMut, instance: &Instance, name: &str) -> wasmtime::Result<()> {
    instance.get_typed_func::<(), ()>(&mut store, name)?.call(&mut store, ())
}

/// Returns the stack trace of `error`, which [`Report::read`](crate::Report::read) uses to make counts exact.
/// The trace must be complete: see `Config::wasm_backtrace_max_frames`.
pub fn trace(error: &wasmtime::Error) -> Vec<Frame> {
    let frames = error.downcast_ref::<WasmBacktrace>().map_or(&[][..], WasmBacktrace::frames);
    frames.iter().filter_map(convert_frame).collect()
}

pub(crate) fn convert_frame(frame: &FrameInfo) -> Option<Frame> {
    let offset = frame.module_offset().filter(|_| !is_companion_frame(frame))?;
    Some(Frame { function: frame.func_index(), offset })
}
