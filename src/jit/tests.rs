//! Fails if Wasmtime changes the log text or the file names that `jit` reads.
//! No other unit test may compile a module, because this one reads the process-wide log.

use super::compilation::{Compilation, CraneliftInlining, inspect_compilation};

fn inspect_text(text: &[u8], enable_inlining: bool, pattern: Option<&str>) -> Compilation {
    inspect_compilation(&format::module::to_binary(text).unwrap(), enable_inlining, pattern).unwrap()
}

#[test]
fn collects_times_inlinings_ir_and_machine_code() {
    let module = br#"(module (import "env" "f" (func))
        (func $small (param i32) (result i32) (i32.add (local.get 0) (i32.const 12345)))
        (func $caller (export "run") (param i32) (result i32) (call $small (local.get 0))))"#;
    let plain = inspect_text(module, false, None);
    assert_eq!(
        plain.functions.iter().map(|function| (function.index, &*function.name)).collect::<Vec<_>>(),
        [(1, "small"), (2, "caller")]
    );
    assert!(
        plain
            .functions
            .iter()
            .all(|function| function.seconds > 0.0 && function.native_bytes > 0 && function.ir.is_none()),
        "{plain:?}"
    );
    assert_eq!(plain.inlinings, []);

    let inlined = inspect_text(module, true, Some("caller"));
    assert_eq!(inlined.inlinings, [CraneliftInlining { caller: "caller".to_owned(), callee: "small".to_owned() }]);
    assert!(inlined.functions[1].ir.as_ref().unwrap().iter().any(|line| line.contains("0x3039")), "{inlined:?}");
    assert!(!inlined.functions[1].native.as_ref().unwrap().is_empty());

    let path_like = inspect_text(b"(module (func $~lib/../rt))", false, Some("*")).functions.remove(0);
    assert_eq!((&*path_like.name, path_like.ir.is_some()), ("~lib/../rt", true));

    let data = br#"(module (func $pick (param i32 f64) (result f64)
        (block (block (br_table 0 1 0 (local.get 0))) (return (f64.add (local.get 1) (f64.const 4))))
        (local.get 1)))"#;
    let native = inspect_text(data, false, Some("pick")).functions.remove(0).native.unwrap();
    if cfg!(target_arch = "x86_64") {
        let count_lines = |text| native.iter().filter(|line| line.contains(text)).count();
        assert_eq!(
            [count_lines("case"), count_lines("00, 10, 40]"), count_lines("add [rax]")],
            [3, 1, 0],
            "{native:#?}"
        );
    }
}
