//! Modules that Emscripten builds, and the imports that its JavaScript glue supplies.

mod invokes;
mod minified;
mod threw_flag;

pub use invokes::find_invokes;

use super::wasi;
use crate::program::Program;
use wasmparser::ExternalKind;

/// `dup3(source, target, flags)`, which returns `target` or a negative error.
pub const DUP3: &str = "__syscall_dup3";

/// The only import module after `--minify-imports-and-exports-and-modules`, which `-O3`, `-Os` and `-Oz` run.
const MINIFIED_MODULE: &str = "a";

pub fn is_emscripten_module(program: &Program) -> bool {
    let is_runtime_name = |name: &str| {
        let prefixes = ["emscripten_", "em_js__", "syscall_", "dynCall_"];
        prefixes.iter().any(|prefix| name.trim_start_matches('_').starts_with(prefix))
            || ["setThrew", "stackSave", "stackAlloc", "_abort_js"].contains(&name)
    };
    program.imports.iter().any(|import| import.module == "env" && is_runtime_name(import.name))
        || program.exports.iter().any(|export| is_runtime_name(export.name))
        || program.invokes.has_host_exceptions
        || has_minified_imports(program)
        || has_only_glue_entry_points(program)
}

/// Whether the module can run only under Emscripten's glue. With `-sSTANDALONE_WASM` it also runs on a WASI host.
pub fn needs_glue(program: &Program) -> bool {
    !has_wasi_entry_point(program) && is_emscripten_module(program)
}

/// Restores minified import names from the name section. There the WASI import `NAME` is `__wasi_NAME`.
pub fn restore_import_names(program: &mut Program) {
    let is_minified = has_minified_imports(program);
    for function in program.list_imported_functions().filter(|_| is_minified) {
        let Some(declared) = program.names().functions.declared_name(function.0) else { continue };
        let name = declared.trim_start_matches("legalimport$");
        let (module, name) = name.strip_prefix("__wasi_").map_or(("env", name), |name| (wasi::PREVIEW1, name));
        program.set_original_import(function, module, name);
    }
}

fn has_minified_imports(program: &Program) -> bool {
    !program.imports.is_empty()
        && program.imports.iter().all(|import| import.module == MINIFIED_MODULE && import.name.len() <= 3)
}

fn has_wasi_entry_point(program: &Program) -> bool {
    ["_start", "_initialize"].iter().any(|name| program.export(name, ExternalKind::Func).is_some())
}

/// An optimised module may keep no export of Emscripten's runtime, but the glue still calls its constructors. Other
/// LLVM toolchains export those only on request, and keep the `producers` section that Emscripten strips.
fn has_only_glue_entry_points(program: &Program) -> bool {
    let is_exported = |name, kind| program.export(name, kind).is_some();
    is_exported("__wasm_call_ctors", ExternalKind::Func)
        && !has_wasi_entry_point(program)
        && (program.custom("producers").is_none()
            || is_exported("__indirect_function_table", ExternalKind::Table)
                && !is_exported("__data_end", ExternalKind::Global))
}
