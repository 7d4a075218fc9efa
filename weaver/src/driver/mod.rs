//! Runs the stages. No other code knows their order.
//!
//! `module` is the pipeline of a core module, and `function` the one that runs for each of its functions. `component`
//! runs `module` on each core module of a component.

mod component;
mod explain;
mod function;
mod module;
mod selection;

pub use explain::explain;
pub use selection::{DefinedFunction, list_functions};

use crate::aspect::Aspect;
use crate::diagnostics::Error;
use crate::explain::Report;
use crate::options::Options;
use crate::program::Program;
use format::component::is_component;
use format::module::to_binary;
use module::ModuleRole;

/// The result of a weave.
pub struct Woven {
    /// The woven module or component.
    pub wasm: Vec<u8>,
    /// What matched, and what it cost.
    pub report: Report,
}

/// Weaves `aspects` into a module or a component, which may be binary or text. Earlier aspects nest outside later ones.
pub fn weave(wasm: &[u8], aspects: &[Aspect], options: &Options) -> Result<Woven, Error> {
    weave_in_chunks(wasm, aspects, options, |chunks| chunks.concat()).map(|(wasm, report)| Woven { wasm, report })
}

/// Like [`weave`], but passes the output to `consume` as chunks, so that it can be written without a copy in memory.
/// `consume` is called only if weaving succeeds.
pub fn weave_in_chunks<T>(
    wasm: &[u8],
    aspects: &[Aspect],
    options: &Options,
    consume: impl FnOnce(&[&[u8]]) -> T,
) -> Result<(T, Report), Error> {
    let wasm = to_binary(wasm)?;
    if is_component(&wasm) {
        return component::weave_component(&wasm, aspects, options).map(|(woven, report)| (consume(&[&woven]), report));
    }
    module::weave_module(&wasm, aspects, options, ModuleRole::STANDALONE, consume)
}

/// Checks that `wasm` is a valid core module, in the binary format.
pub fn validate(wasm: &[u8]) -> Result<(), Error> {
    Program::parse(wasm).map(drop)
}
