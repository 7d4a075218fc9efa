//! Modules within the limits of the JS API weave, also past the lower limits of wasmparser's validator.

use crate::fixtures::repeat_item;
use crate::session::Session;

const NODE_HOST: &str = "import fs from 'node:fs';
const env = new Proxy({}, {
  get: (_, name) => name === 'table' ? new WebAssembly.Table({ element: 'anyfunc', initial: 1 }) : () => {},
});
const { instance } = await WebAssembly.instantiate(fs.readFileSync('woven.wasm'), { env });
console.log(String(instance.exports.main()));";

/// `fields` precede `$answer`, which returns 42. `main` has the instructions `body`.
fn create_module(fields: &str, body: &str) -> String {
    format!(
        r#"(module (type $answer (func (result i32))) {fields}
           (func $answer (export "answer") (type $answer) (i32.const 42))
           (func $main (export "main") (result i32) {body}))"#
    )
}

fn list_valid_modules() -> Vec<String> {
    let tables = |count| "(table 1 funcref)".repeat(count);
    let call_through = |table: usize| format!("(call_indirect {table} (type $answer) (i32.const 0))");
    let element = |table: usize| format!("(elem (table {table}) (i32.const 0) func $answer)");
    let typed_tables = "(table 1 (ref $answer) (ref.func $answer))".repeat(150);
    let imported_tables = r#"(import "env" "table" (table 1 funcref))"#.repeat(130);
    // The validator limits the total size of all imported and exported types to 1,000,000.
    let wide_type = format!("(type $wide (func (param {})))", "i32 ".repeat(1000));
    let wide_imports = r#"(import "env" "wide" (func (type $wide)))"#.repeat(1100);
    let wide_exports = repeat_item(1100, |index| format!(r#"(export "e{index}" (func $wide))"#));
    vec![
        create_module(&(tables(101) + &element(100)), &call_through(100)),
        create_module(&(tables(200) + &element(199) + r#"(export "table" (table 199))"#), &call_through(199)),
        create_module(&(imported_tables + &tables(100) + &element(120)), &call_through(120)),
        create_module(&typed_tables, "(call_ref $answer (table.get 149 (i32.const 0)))"),
        create_module(&tables(100_000), "(call_ref $answer (ref.func $answer))"),
        create_module(&(wide_type.clone() + &wide_imports), "(call $answer)"),
        create_module(&format!("{wide_type} (func $wide (type $wide)) {wide_exports}"), "(call $answer)"),
        create_module(&repeat_item(100_001, |index| format!(r#"(export "e{index}" (func 0))"#)), "(call $answer)"),
    ]
}

#[test]
fn modules_within_js_api_limits_weave() {
    for module in list_valid_modules() {
        let mut session = Session::with_files(&[("app.wat", &module)]);
        session.run_unrecorded("-a count -a callgraph app.wat -o woven.wasm");
        assert_eq!(weaver::validate(&session.read("woven.wasm")).map_err(|error| error.to_string()), Ok(()));
    }
}

#[test]
#[ignore = "needs Node 24"]
fn modules_within_js_api_limits_run_on_node() {
    for module in list_valid_modules() {
        let mut session = Session::with_files(&[("app.wat", &module), ("host.mjs", NODE_HOST)]);
        session.run_unrecorded("-a count -a callgraph app.wat -o woven.wasm");
        assert_eq!(session.run_tool("NODE", "node host.mjs"), "42\n");
    }
}

#[test]
fn invalid_modules_with_many_tables_are_rejected() {
    let tables = "(table 1 funcref)".repeat(200);
    for (fields, body, expected_error) in [
        ("(table 2 1 funcref)", "", "minimum must not be greater than maximum"),
        ("(table 1 (ref func))", "", "non-defaultable element type"),
        ("(table 1 funcref (ref.null extern))", "", "type mismatch"),
        ("(table 1 externref) (elem (table 200) (i32.const 0) func $answer)", "", "invalid element type"),
        ("(elem (table 150) (i64.const 0) func $answer)", "", "type mismatch"),
        ("(elem (table 150) (i32.const 0) func 9)", "", "unknown function 9"),
        ("(elem (table 200) (i32.const 0) func $answer)", "", "unknown table 200"),
        ("(elem (table 900) (i32.const 0) func $answer)", "", "unknown table 900"),
        (r#"(export "table" (table 200))"#, "", "out of bounds"),
        (r#"(export "main" (table 0))"#, "", "duplicate export name `main`"),
        ("", "(drop (table.size 200))", "unknown table 200"),
        ("(table 1 externref)", "(table.set 200 (i32.const 0) (ref.null func))", "type mismatch"),
        ("(func $private)", "(drop (ref.func $private))", "undeclared function reference"),
        (&"(table 1 funcref)".repeat(99_801), "", "100001 tables, and engines allow 100000"),
    ] {
        let module = create_module(&format!("{tables} {fields}"), &format!("{body} (i32.const 0)"));
        let error = weaver::validate(&wat::parse_str(module).unwrap()).unwrap_err().to_string();
        assert!(error.contains(expected_error), "expected `{expected_error}`, found `{error}`");
    }
}
