//! Reports what Cranelift did with a module: the size and compile time of each function, inlining, IR and machine code.

mod compilation;
mod disassemble;
mod log_parser;
mod output;
#[cfg(test)]
mod tests;

pub use output::JitOutput;

use runtime::BinaryKind;
use wasmparser::{Parser, Payload};
use weaver::Progress;

/// Runs `compile`, and counts the functions of `wasm` in `progress` as Cranelift finishes them.
pub fn track_progress<T>(wasm: &[u8], progress: &Progress, compile: impl FnOnce() -> T) -> T {
    let payloads = Parser::new(0).parse_all(wasm).map_while(Result::ok);
    progress.begin(payloads.filter(|payload| matches!(payload, Payload::CodeSectionEntry(_))).count());
    log_parser::capture_log(log::LevelFilter::Debug, progress.clone(), compile).0
}

/// If Wasmtime rejected the module `wasm` because it is invalid, returns the weaver's error, which names the function.
pub fn refine_compile_error(wasm: &[u8], error: runtime::Error) -> anyhow::Error {
    use runtime::Error::{Compile, LegacyExceptions};
    match error {
        Compile { kind: BinaryKind::Module, .. } | LegacyExceptions { kind: BinaryKind::Module } => {
            weaver::validate(wasm).map_or_else(Into::into, |()| error.into())
        }
        _ => error.into(),
    }
}
