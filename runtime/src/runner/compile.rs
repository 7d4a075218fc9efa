//! Configures Wasmtime so that the state of a woven module can be read however its run ends.

use super::error::{BinaryKind, Error};
use std::num::NonZeroUsize;
use wasmtime::{Cache, CacheConfig, Config, Engine, Inlining, Module};

/// Far above the default of any engine, because woven functions have larger frames than the originals.
pub const WASM_STACK_BYTES: usize = 8 << 20;
const MIN_FRAME_BYTES: usize = 16;
/// A smaller module compiles about as fast as it loads from the cache.
const MIN_CACHED_BYTES: usize = 64 << 10;

/// Compilation options. Start from `Settings::default()`, and assign the fields that differ.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// Lets an [`Interrupter`](crate::Interrupter) stop a run. On x86-64 Linux it sends `SIGURG`, which is free until
    /// then. Elsewhere it costs a check in each loop and call.
    pub interruptible: bool,
    /// Keeps counts exact after a trap. For a module that 0.1.0 wove, this may cost a check on each memory access.
    pub exact_traps: bool,
    /// Stores the machine code of large modules in Wasmtime's cache directory.
    pub cache: bool,
    /// Lets Cranelift inline calls.
    pub inlining: bool,
}

impl Default for Settings {
    fn default() -> Settings {
        Settings { interruptible: false, exact_traps: true, cache: false, inlining: false }
    }
}

impl Settings {
    /// Returns the engine configuration for a binary of `wasm_bytes` bytes.
    /// `needs_exact_traps` is the result of `WovenFile::needs_exact_traps`, or `false` for an unwoven binary.
    pub fn create_config(&self, wasm_bytes: usize, needs_exact_traps: bool) -> Config {
        let mut config = Config::new();
        config
            .wasm_gc(true)
            .wasm_function_references(true)
            .wasm_exceptions(true)
            .wasm_wide_arithmetic(true)
            .wasm_custom_page_sizes(true)
            .shared_memory(true);
        config.max_wasm_stack(WASM_STACK_BYTES).async_stack_size(WASM_STACK_BYTES);
        // Correcting the counts after a trap needs every frame of the stack.
        config.wasm_backtrace_max_frames(NonZeroUsize::new(WASM_STACK_BYTES / MIN_FRAME_BYTES));
        config.wasm_backtrace_details(wasmtime::WasmBacktraceDetails::Enable);
        let uses_signals = !(needs_exact_traps && self.exact_traps);
        config.signals_based_traps(uses_signals);
        config.epoch_interruption(self.interruptible && !(uses_signals && super::supervisor::CAN_PREEMPT));
        if self.cache && wasm_bytes >= MIN_CACHED_BYTES {
            // If the cache directory is unavailable, compilation proceeds without a cache.
            config.cache(Cache::new(CacheConfig::new()).ok());
        }
        if is_address_space_limited() {
            // Each memory access is then bounds-checked, and a memory may move when it grows.
            config.memory_reservation(0).memory_guard_size(64 << 10).memory_reservation_for_growth(64 << 20);
            config.gc_heap_reservation(0).gc_heap_guard_size(64 << 10).gc_heap_reservation_for_growth(64 << 20);
        }
        if self.inlining {
            config.compiler_inlining(Inlining::Yes);
        }
        config
    }
}

/// Whether `ulimit -v` may be too low for the 4 GiB of address space that Wasmtime reserves for each memory.
fn is_address_space_limited() -> bool {
    #[cfg(target_os = "linux")]
    return rustix::process::getrlimit(rustix::process::Resource::As).current.is_some_and(|bytes| bytes < 64 << 30);
    #[cfg(not(target_os = "linux"))]
    false
}

/// Compiles the binary core module `wasm` on a new engine, with the errors that a [`Runner`](crate::Runner) gives.
pub fn compile_module(wasm: &[u8], config: &Config) -> Result<Module, Error> {
    Module::from_binary(&Engine::new(config)?, wasm)
        .map_err(|cause| Error::from_compile_error(BinaryKind::Module, cause))
}
