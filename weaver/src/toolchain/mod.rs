//! What is known of the toolchains and interfaces that produce modules, in a file for each.

pub mod asyncify;
pub mod emscripten;
pub mod go;
pub mod llvm;
pub mod wasi;
pub mod wasm_bindgen;
pub mod wit_component;

use crate::program::Program;

/// The names of the toolchains whose conventions `program` follows, as the weave report gives them.
pub fn detect(program: &Program) -> Vec<&'static str> {
    let toolchains = [
        emscripten::is_emscripten_module(program).then_some("Emscripten"),
        asyncify::find_runtime(program).is_some().then_some("Asyncify"),
        go::is_go_module(program).then_some("Go"),
    ];
    toolchains.into_iter().flatten().collect()
}

/// Whether only JavaScript glue can run `program`.
pub fn needs_javascript_glue(program: &Program) -> bool {
    emscripten::needs_glue(program) || wasm_bindgen::has_glue_imports(program)
}
