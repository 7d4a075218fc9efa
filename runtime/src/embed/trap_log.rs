//! The host's side of the trap protocol: restores scopes after a failed call, and records the frames of each trap.

use super::state::Error;
use super::{convert_frame, reset, save_state, unwound};
use crate::outcome::classify_error;
use format::abi;
use format::state::{HostRecord, RecordedFrame};
use report::Ended;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use wasmtime::{AsContextMut, Instance, Module, StoreContextMut, Trap, TypedFunc, WasmBacktrace};

/// Keeps the counts, stacks, depth and `cflow`s of one instance exact when calls into it fail.
///
/// Make each call through [`TrapLog::call`], also from inside an import, and save with [`TrapLog::save_state`].
/// Clones share one log, so a store's data can hold one for imports to use.
#[derive(Clone)]
pub struct TrapLog {
    instance: Instance,
    scope_exports: Option<ScopeExports>,
    trapped_export: Option<TypedFunc<(), u32>>,
    entries: Arc<Mutex<LogEntries>>,
}

#[derive(Clone)]
struct ScopeExports {
    word_count: u32,
    read_word: TypedFunc<u32, u32>,
    write_word: TypedFunc<(u32, u32), ()>,
}

#[derive(Default)]
struct LogEntries {
    /// By function, offset and token.
    frame_counts: BTreeMap<(u32, usize, u32), u64>,
    unreported_count: u64,
    live_call_count: u32,
    /// How the last call ended, if it failed.
    failure: Option<Ended>,
}

impl TrapLog {
    /// Creates an empty log for `instance`, which need not be woven.
    pub fn new(mut store: impl AsContextMut, instance: &Instance) -> wasmtime::Result<TrapLog> {
        let scope_exports = match instance.get_typed_func(&mut store, abi::SCOPE_EXPORT) {
            Ok(read_word) => Some(ScopeExports {
                word_count: TypedFunc::call(&read_word, &mut store, 0)?,
                write_word: instance.get_typed_func(&mut store, abi::SET_SCOPE_EXPORT)?,
                read_word,
            }),
            Err(_) => None,
        };
        let trapped_export = instance.get_typed_func(&mut store, abi::TRAPPED_EXPORT).ok();
        Ok(TrapLog { instance: *instance, scope_exports, trapped_export, entries: Arc::default() })
    }

    fn lock_entries(&self) -> MutexGuard<'_, LogEntries> {
        self.entries.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Runs `call`, which calls one function of the instance, and returns its result.
    pub fn call<S: AsContextMut, R>(
        &self,
        mut store: S,
        call: impl FnOnce(StoreContextMut<'_, S::Data>) -> wasmtime::Result<R>,
    ) -> wasmtime::Result<R> {
        let is_nested = self.lock_entries().live_call_count > 0;
        let mut scope_words = Vec::new();
        if let Some(exports) = self.scope_exports.as_ref().filter(|_| is_nested) {
            let words = (1..=exports.word_count).map(|index| exports.read_word.call(&mut store, index));
            scope_words = words.collect::<wasmtime::Result<_>>()?;
        }
        self.lock_entries().live_call_count += 1;
        let result = call(store.as_context_mut());
        let mut entries = self.lock_entries();
        entries.live_call_count -= 1;
        entries.failure = result.as_ref().err().map(|error| classify_error(error, |_| false));
        drop(entries);
        if let Err(error) = &result {
            // The call's own error is the useful one. If recovery fails too, the trap is detected as unreported.
            _ = self.recover(store, error, is_nested.then_some(&scope_words));
        }
        result
    }

    /// `scope_words` are those at the start of the call, if other calls are live.
    fn recover(
        &self,
        mut store: impl AsContextMut,
        error: &wasmtime::Error,
        scope_words: Option<&[u32]>,
    ) -> wasmtime::Result<()> {
        let token = self.trapped_export.as_ref().map_or(Ok(0), |trapped| trapped.call(&mut store, ()))?;
        if token != 0 {
            self.record_frames(&mut store, error, token);
        }
        match (scope_words, &self.scope_exports) {
            (Some(words), Some(exports)) => {
                (1..).zip(words).try_for_each(|(index, &word)| exports.write_word.call(&mut store, (index, word)))
            }
            (Some(_), None) => Ok(()),
            (None, _) => unwound(store, &self.instance),
        }
    }

    /// A frame of an enclosing call is at a call that may not return, where no count needs a correction.
    fn record_frames(&self, store: impl AsContextMut, error: &wasmtime::Error, token: u32) {
        let frames = error.downcast_ref::<WasmBacktrace>().map_or(&[][..], WasmBacktrace::frames);
        let max_frames = store.as_context().engine().get_wasm_backtrace_max_frames();
        // The stack check of a prologue has no offset. That frame has run no instruction, so it needs no correction.
        let is_in_prologue = error.downcast_ref() == Some(&Trap::StackOverflow)
            && frames.first().is_some_and(|frame| frame.module_offset().is_none());
        let own_frames = frames
            .iter()
            .skip(is_in_prologue.into())
            .filter(|frame| Module::same(frame.module(), self.instance.module(&store)));
        let own_frames: Option<Vec<_>> = own_frames.map(convert_frame).collect();
        let mut entries = self.lock_entries();
        match own_frames.filter(|_| frames.len() < max_frames && error.is::<WasmBacktrace>()) {
            Some(frames) => frames.iter().for_each(|frame| {
                *entries.frame_counts.entry((frame.function, frame.offset, token)).or_default() += 1;
            }),
            None => entries.unreported_count += 1,
        }
    }

    /// Like [`save_state`], but the result also has the logged traps, and the error of the last call if it failed.
    pub fn save_state(&self, store: impl AsContextMut) -> Result<Vec<u8>, Error> {
        let mut saved = save_state(store, &self.instance)?;
        let (entries, mut record) = (self.lock_entries(), HostRecord::default());
        let create_frame = |(&(function, offset, token), &count): (&(u32, usize, u32), &u64)| {
            RecordedFrame(function, offset, token.into(), count)
        };
        record.frames = entries.frame_counts.iter().map(create_frame).collect();
        (record.unreported, record.running) = (entries.unreported_count, entries.live_call_count > 0);
        record.ended = entries.failure.as_ref().map(|failure| serde_json::json!(failure));
        record.append_to(&mut saved);
        Ok(saved)
    }

    /// Like [`reset`], but also clears the log.
    pub fn reset(&self, store: impl AsContextMut) -> wasmtime::Result<()> {
        *self.lock_entries() = LogEntries::default();
        reset(store, &self.instance)
    }
}
