//! Runs a module or a component, and reads its state however the run ends: no trap or interrupt loses state.

mod compile;
mod component;
mod error;
mod job;
mod listeners;
mod module;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod preemption;
mod printer;
mod start;
mod supervisor;
mod values;

pub use compile::{Settings, compile_module};
pub use error::{BinaryKind, Error};
pub use job::Job;
pub use listeners::{Listen, Scalar, Scalars};

use crate::embed::{self, Frame};
use crate::outcome;
use crate::wasi::{Guest, Interrupter, InterruptibleOutput};
use component::CompiledComponent;
use format::manifest::Listener;
use format::state::{Value, WovenFile};
use module::CompiledModule;
use printer::Printer;
use report::{Ended, Report};
use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;
use wasmtime::{FrameInfo, Linker, Store, Trap};

/// A compiled module or component, woven or not, with its subscribed listeners.
pub struct Runner<'w> {
    wasm: Cow<'w, [u8]>,
    compiled: Compiled,
    listeners: Vec<Listener>,
    interrupter: Interrupter,
    /// Whether an interrupt needs a signal, because the code has no epoch checks.
    uses_preemption: bool,
}

enum Compiled {
    Module(CompiledModule),
    Component(CompiledComponent),
}

/// The result of running a module or a component.
struct RawExecution {
    results: wasmtime::Result<Vec<serde_json::Value>>,
    duration: Duration,
    saved_state: Option<Vec<u8>>,
}

/// A finished run, before its state is decoded into a report.
#[non_exhaustive]
pub struct Execution {
    /// How the run ended.
    pub ended: Ended,
    /// The running time of the program, excluding compilation and saving state.
    pub duration: Duration,
    /// Standard output and standard error, if [`Job::captures`] is set. The output of `print` follows standard error.
    pub output: [Vec<u8>; 2],
    /// The saved state, if the binary is woven.
    pub saved: Option<Vec<u8>>,
    /// Whether an allocation failed because of [`Job::max_memory`].
    pub was_refused_memory: bool,
    trace: Vec<Frame>,
    /// Whether the run ended at an `unreachable`, which is how advice traps.
    hit_unreachable: bool,
    was_preempted: bool,
}

impl Execution {
    /// A signal can stop the innermost frame between any two instructions, so its offset corrects no count.
    fn into_preempted(mut self) -> Execution {
        self.trace.drain(..self.trace.len().min(1));
        Execution { ended: Ended::Interrupted, hit_unreachable: false, was_preempted: true, ..self }
    }
}

impl<'w> Runner<'w> {
    /// Compiles a module or a component, in the binary or the text format.
    pub fn new(wasm: &'w [u8], settings: &Settings) -> Result<Runner<'w>, Error> {
        let wasm = format::module::to_binary(wasm)?;
        let woven = WovenFile::open(&wasm)?;
        let listeners = woven.as_ref().map_or(Vec::new(), WovenFile::listeners);
        let config = settings.create_config(wasm.len(), woven.as_ref().is_some_and(WovenFile::needs_exact_traps));
        let compiled = if format::component::is_component(&wasm) {
            Compiled::Component(CompiledComponent::new(&wasm, config, woven.is_some())?)
        } else {
            Compiled::Module(CompiledModule::new(&wasm, &config)?)
        };
        let engine = match &compiled {
            Compiled::Module(compiled) => compiled.module.engine(),
            Compiled::Component(compiled) => compiled.component.engine(),
        };
        let interrupter = Interrupter::new(engine.clone());
        let uses_preemption = settings.interruptible && !engine.get_epoch_interruption();
        drop(woven);
        Ok(Runner { wasm, compiled, listeners, interrupter, uses_preemption })
    }

    /// Returns the functions that the aspects expect the host to supply.
    pub fn listeners(&self) -> &[Listener] {
        &self.listeners
    }

    /// Returns the listener whose full name is `name`, and the linker to define it in.
    fn resolve_listener(&mut self, name: &str) -> Result<(&Listener, &mut Linker<Guest>), Error> {
        let Some(listener) = self.listeners.iter().find(|listener| listener.full_name() == name) else {
            let describe = |listener: &Listener| (listener.full_name(), listeners::format_listener_type(listener));
            let listeners = self.listeners.iter().map(describe).collect();
            return Err(Error::UnknownListener { name: name.to_owned(), listeners });
        };
        match &mut self.compiled {
            Compiled::Module(compiled) => Ok((listener, &mut compiled.linker)),
            Compiled::Component(_) => Err(Error::ComponentListener),
        }
    }

    /// Subscribes `callback` to the listener `name`, which is `ASPECT.NAME`. Fails if their signatures differ.
    pub fn subscribe<Params, Results>(
        &mut self,
        name: &str,
        callback: impl Listen<Params, Results>,
    ) -> Result<(), Error> {
        let (listener, linker) = self.resolve_listener(name)?;
        callback.subscribe(linker, listener)
    }

    /// Subscribes `callback` to the listener `name`, whatever its signature. Advice receives zeros as results.
    pub fn subscribe_dynamic(
        &mut self,
        name: &str,
        callback: impl Fn(&[Value]) -> anyhow::Result<()> + Send + Sync + 'static,
    ) -> Result<(), Error> {
        let (listener, linker) = self.resolve_listener(name)?;
        Ok(listeners::define_dynamic(linker, listener, callback)?)
    }

    /// Returns a handle that stops a run, if [`Settings::interruptible`] was set.
    pub fn interrupter(&self) -> Interrupter {
        self.interrupter.clone()
    }

    /// Runs `job` on a new instance. A trap is not an error: it is recorded in [`Report::ended`].
    pub fn run(&self, job: &Job) -> Result<Report, Error> {
        self.report(&self.execute(job)?)
    }

    /// Builds the report of `execution`, which must come from this runner.
    pub fn report(&self, execution: &Execution) -> Result<Report, Error> {
        let mut report = match &execution.saved {
            Some(saved) => Report::read_approximate(&self.wasm, &[saved], &execution.trace)?,
            None => Report::default(),
        };
        if execution.was_preempted {
            report.state.unreported_trap_count = 0;
            report.state.was_saved_while_running =
                WovenFile::open(&self.wasm)?.is_some_and(|woven| woven.uses_traces());
        }
        report.ended = Some(execution.ended.clone());
        let advice_message = report.state.why_trapped.clone().filter(|_| execution.hit_unreachable);
        if let (Some(Ended::Trapped { message, .. }), Some(advice_message)) = (&mut report.ended, advice_message) {
            *message = advice_message;
        }
        Ok(report)
    }

    /// Runs `job` on a new instance, on a new thread with a sufficiently large stack.
    pub fn execute(&self, job: &Job) -> Result<Execution, Error> {
        let (execution, was_preempted) = supervisor::run_guest(self, || self.execute_on_this_thread(job))?;
        execution.map(|execution| if was_preempted { execution.into_preempted() } else { execution })
    }

    fn execute_on_this_thread(&self, job: &Job) -> Result<Execution, Error> {
        let mut store = self.create_store(job)?;
        let printer = if job.captures {
            Printer::Captured(Arc::default())
        } else {
            Printer::Stderr(InterruptibleOutput::stderr(self.interrupter()))
        };
        let execution = match &self.compiled {
            Compiled::Module(compiled) => compiled.run(&mut store, job, &printer, &self.listeners),
            Compiled::Component(compiled) => compiled.run(&mut store, job, &printer),
        };
        let was_refused_memory = store.data().memory_limit.was_exceeded();
        let RawExecution { results, duration, saved_state } =
            execution.map_err(|error| if was_refused_memory { Error::MemoryLimit(error.into()) } else { error })?;
        let pipes = store.data().captured_output.as_ref();
        let mut output = pipes.map(|pipes| pipes.each_ref().map(|pipe| pipe.contents().to_vec())).unwrap_or_default();
        output[1].extend(printer.take_captured());

        let (ended, trace, hit_unreachable) = match results {
            Ok(results) => (Ended::Returned { results }, Vec::new(), false),
            Err(error) => (
                self.classify_error(&error)?,
                embed::trace(&error).into_iter().map(|frame| self.unshift_frame(frame)).collect(),
                error.downcast_ref() == Some(&Trap::UnreachableCodeReached),
            ),
        };
        Ok(Execution {
            ended,
            duration,
            output,
            saved: saved_state,
            was_refused_memory,
            trace,
            hit_unreachable,
            was_preempted: false,
        })
    }

    fn create_store(&self, job: &Job) -> Result<Store<Guest>, Error> {
        let guest = job.create_guest(self.interrupter())?;
        if let Some(max_bytes) = guest.memory_limit.find_oversized_shared_memory(&self.wasm) {
            return Err(Error::SharedMemoryTooLarge { max_bytes });
        }
        let mut store = Store::new(self.interrupter.get_engine(), guest);
        store.set_epoch_deadline(u64::from(!self.interrupter.is_interrupted()));
        #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
        preemption::attach_store(&mut store);
        store.limiter(|guest| &mut guest.memory_limit);
        Ok(store)
    }

    fn classify_error(&self, error: &wasmtime::Error) -> Result<Ended, Error> {
        // A normal exit has no backtrace to filter, so it does not pay for decoding the manifest.
        let woven = if error.is::<wasmtime_wasi::I32Exit>() { None } else { WovenFile::open(&self.wasm)? };
        let is_synthetic = |frame: &FrameInfo| match (&woven, embed::convert_frame(frame)) {
            (Some(woven), Some(frame)) => woven.is_synthetic_frame(self.unshift_frame(frame)),
            _ => embed::is_companion_frame(frame),
        };
        Ok(outcome::classify_error(error, is_synthetic))
    }

    /// Converts the offset of `frame` from the binary that was compiled to `self.wasm`.
    fn unshift_frame(&self, frame: Frame) -> Frame {
        match &self.compiled {
            Compiled::Module(compiled) => {
                Frame { offset: frame.offset.wrapping_add_signed(-compiled.code_shift), ..frame }
            }
            Compiled::Component(_) => frame,
        }
    }
}

/// Saving state runs WebAssembly code too, which an interrupt must not stop.
fn set_interruptible(store: &mut Store<Guest>, is_interruptible: bool) {
    store.set_epoch_deadline(if is_interruptible { 1 } else { u64::MAX / 2 });
    #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
    preemption::set_enabled(is_interruptible);
}
