//! The calculator sample, run as a WASI command and called by an embedding host.

use crate::session::Session;
use insta::assert_snapshot;

#[test]
fn count_reports_calculator_calls() {
    let mut session = Session::with_repository_files(&["samples/calculator/tree.wasm"]);
    session.run_weave("run --aspect count samples/calculator/tree.wasm -- '4 $0 + $1 *' 3 6", 0);
    assert_snapshot!(session.transcript);
}

#[test]
fn calculator_wraps_truncates_and_reports_errors() {
    let mut session = Session::with_repository_files(&["samples/calculator/tree.wasm"]);
    let line = |arguments: &str| format!("run samples/calculator/tree.wasm -- {arguments}");
    let deepest = format!("'1{}'", " 1 +".repeat(1023));
    for (arguments, value) in [
        ("'$0 $1 -' 3 10", -7),
        ("'-7 2 /'", -3),
        ("'2147483647 1 +'", i32::MIN),
        ("'-2147483648 -1 /'", i32::MIN),
        (&deepest, 1024),
    ] {
        assert_eq!(session.run_unrecorded(&line(arguments)), format!("{value}\n"));
    }
    for arguments in ["", "''", "'1 +'", "'1 2'", "'1 2 %'", "2147483648", "'$0' x", "'$0 $1 +' 3", "'1 0 /'"] {
        session.run_weave(&line(arguments), 1);
    }
    assert_snapshot!(session.transcript);
}

#[test]
fn host_loads_expression_once_and_evaluates_repeatedly() -> wasmtime::Result<()> {
    let mut store = wasmtime::Store::new(&wasmtime::Engine::default(), ());
    let module = wasmtime::Module::new(store.engine(), include_bytes!("../../samples/calculator/tree.wasm"))?;
    let mut linker = wasmtime::Linker::new(store.engine());
    linker.define_unknown_imports_as_traps(&module)?;
    let instance = linker.instantiate(&mut store, &module)?;
    let memory = instance.get_memory(&mut store, "memory").unwrap();
    let mut address = |name| instance.get_typed_func::<(), u32>(&mut store, name)?.call(&mut store, ());
    let (text, variables) = (address("text_address")? as usize, address("variables_address")? as usize);

    memory.write(&mut store, text, b"4 $0 + $1 *")?;
    instance.get_typed_func::<u32, ()>(&mut store, "load")?.call(&mut store, 11)?;
    let evaluate = instance.get_typed_func::<u32, i32>(&mut store, "evaluate")?;
    for first in -3..=3 {
        memory.write(&mut store, variables, [first, 6].map(i32::to_le_bytes).as_flattened())?;
        assert_eq!(evaluate.call(&mut store, 2)?, (4 + first) * 6);
    }
    Ok(())
}
