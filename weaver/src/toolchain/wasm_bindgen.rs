//! Modules that wasm-bindgen generates glue for.

use crate::program::Program;

/// The name of the import module depends on the target, but the names of the imports do not.
pub fn has_glue_imports(program: &Program) -> bool {
    program.imports.iter().any(|import| import.name.starts_with("__wbg_") || import.name.starts_with("__wbindgen_"))
}
