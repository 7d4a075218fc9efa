//! Runs a guest on a thread of its own, and preempts it when it is interrupted.

use super::compile::WASM_STACK_BYTES;
use super::{Error, Runner};
use std::thread::{Builder, Scope, ScopedJoinHandle};

/// Whether a signal can stop a guest on this platform.
pub const CAN_PREEMPT: bool = cfg!(all(target_os = "linux", target_arch = "x86_64"));

fn spawn_guest<'s, T: Send + 's>(
    scope: &'s Scope<'s, '_>,
    guest: impl FnOnce() -> T + Send + 's,
) -> Result<ScopedJoinHandle<'s, T>, Error> {
    Builder::new().stack_size(2 * WASM_STACK_BYTES).spawn_scoped(scope, guest).map_err(Error::SpawnThread)
}

fn join_guest<T>(thread: ScopedJoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// Returns the result of `guest`, and whether a signal stopped it.
pub fn run_guest<T: Send>(runner: &Runner, guest: impl FnOnce() -> T + Send) -> Result<(T, bool), Error> {
    match runner.uses_preemption {
        #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
        true => signals::run_preemptible(runner, guest),
        _ => std::thread::scope(|scope| Ok((join_guest(spawn_guest(scope, guest)?), false))),
    }
}

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod signals {
    use super::{Error, Runner, join_guest, spawn_guest};
    use crate::runner::Compiled;
    use crate::runner::preemption::{FunctionCode, Preemption};
    use format::state::{Frame, WovenFile};
    use std::sync::mpsc::{RecvTimeoutError, channel};
    use std::time::Duration;

    const POLL_INTERVAL: Duration = Duration::from_millis(10);
    const SIGNAL_INTERVAL: Duration = Duration::from_micros(200);

    pub fn run_preemptible<T: Send>(runner: &Runner, guest: impl FnOnce() -> T + Send) -> Result<(T, bool), Error> {
        let (preemption, (sender, receiver)) = (&Preemption::new(get_text(runner)), channel::<()>());
        std::thread::scope(|scope| {
            // Dropping the sender tells that the guest has finished, even by a panic.
            let thread = spawn_guest(scope, move || (preemption.run(guest), sender).0)?;
            let mut interval = POLL_INTERVAL;
            while receiver.recv_timeout(interval) == Err(RecvTimeoutError::Timeout) {
                if runner.interrupter.is_interrupted() {
                    preemption.send_signal(runner.interrupter.get_engine(), || list_functions(runner));
                    interval = SIGNAL_INTERVAL;
                }
            }
            Ok((join_guest(thread), preemption.has_preempted()))
        })
    }

    fn get_text<'r>(runner: &'r Runner) -> &'r [u8] {
        match &runner.compiled {
            Compiled::Module(compiled) => compiled.module.text(),
            Compiled::Component(compiled) => compiled.component.text(),
        }
    }

    fn list_functions(runner: &Runner) -> Vec<FunctionCode> {
        let (functions, address_map): (Vec<_>, Option<Vec<_>>) = match &runner.compiled {
            Compiled::Module(compiled) => {
                let module = &compiled.module;
                (module.functions().collect(), module.address_map().map(Iterator::collect))
            }
            Compiled::Component(compiled) => {
                let component = &compiled.component;
                (component.functions().collect(), component.address_map().map(Iterator::collect))
            }
        };
        let (woven, address_map) = (WovenFile::open(&runner.wasm).ok().flatten(), address_map.unwrap_or_default());
        let describe_function = |function: wasmtime::ModuleFunction| {
            let entries = &address_map[address_map.partition_point(|&(offset, _)| offset < function.offset)..];
            let wasm_offset = entries.iter().find_map(|&(_, wasm_offset)| wasm_offset).unwrap_or(0);
            let frame = runner.unshift_frame(Frame { function: function.index.as_u32(), offset: wasm_offset as usize });
            let start = get_text(runner).as_ptr().addr() + function.offset;
            let is_synthetic = woven.as_ref().is_some_and(|woven| woven.is_synthetic_frame(frame));
            FunctionCode { addresses: start..start + function.len, is_synthetic }
        };
        functions.into_iter().map(describe_function).collect()
    }
}
