//! Runs the `weave` binary as a user does. A snapshot is a transcript: each command, its output and its status.
//!
//! Add a new suite here as a module, because each test binary has to link Wasmtime.

mod alloc;
mod asyncify;
mod browser;
mod builtin_aspects;
mod calculator;
mod components;
mod corrupt_state;
mod debug_info;
mod deterministic;
mod diff_gates;
mod emscripten;
mod engine_limits;
#[cfg(unix)]
mod files;
mod fixtures;
mod glue;
mod go;
mod input_limits;
#[cfg(unix)]
mod interrupts;
mod libraries;
mod llvm_tools;
mod loader;
#[cfg(unix)]
mod loader_runtimes;
mod merge;
mod released;
mod reports;
mod resource_limits;
mod run_command;
mod save_state;
mod session;
mod single_memory;
mod state_files;
mod stderr_reuse;
#[cfg(target_os = "linux")]
mod timeouts;
mod traps;
mod weave_command;
