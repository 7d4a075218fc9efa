//! The `HostCallGuard`: a core instance through which advice in a component calls the host's `weave` import.
//!
//! The canonical ABI traps if an import is called while a `realloc` or a `post-return` function runs. Each such
//! function is therefore wrapped, to block host calls for its duration. While they are blocked, the guard buffers
//! output and returns the last clock value. The preview 1 adapter cannot be used instead, because it would change when
//! the program's heap is allocated from.

use format::component::{ComponentIndex, IndexSpace, ItemCounts};
use wasmparser::FuncType;

/// The import's name, in the component and in its modules.
pub const IMPORT_NAME: &str = "weave";
/// The index of the imported instance.
pub const HOST_INSTANCE: u32 = 0;
/// The index of the guard among core instances.
pub const GUARD_INSTANCE: u32 = 1;

const VALID_TEXT: &str = "the guard's WebAssembly text is valid";

/// Assembles the component whose sections precede those of the input. Also returns the counts of the items that it
/// defines.
pub fn assemble_prelude() -> (Vec<u8>, ItemCounts) {
    let wasm = wat::parse_str(include_str!("host_guard.wat")).expect(VALID_TEXT);
    let counts = ComponentIndex::read(&wasm).expect(VALID_TEXT).counts;
    assert_eq!(counts.get(IndexSpace::CoreInstance), GUARD_INSTANCE + 1, "the guard is the last core instance");
    (wasm, counts)
}

/// Assembles a module whose export `f`, of type `ty`, calls `confined.f` with host calls blocked.
pub fn assemble_wrapper(ty: &FuncType) -> Vec<u8> {
    let format_types = |types: &[wasmparser::ValType]| types.iter().map(|ty| format!(" {ty}")).collect::<String>();
    let signature = format!("(param{}) (result{})", format_types(ty.params()), format_types(ty.results()));
    let arguments: String = (0..ty.params().len()).map(|index| format!(" local.get {index}")).collect();
    let adjust_depth = |step: i32| format!("(global.set 0 (i32.add (global.get 0) (i32.const {step})))");
    let text = format!(
        r#"(module (import "weave" "weave:closed" (global (mut i32))) (import "confined" "f" (func {signature}))
             (func (@name "weave:confined") (export "f") {signature} {} {arguments} call 0 {}))"#,
        adjust_depth(1),
        adjust_depth(-1)
    );
    wat::parse_str(text).expect(VALID_TEXT)
}
