//! The output has the section order that LLVM's tools require, and no stale relocations.

use crate::session::Session;
use serde_json::json;
use wasmparser::{Parser, Payload};

const PRODUCERS: &str = r#""\01\08language\01\03C11\00""#;
const TARGET_FEATURES: &str = r#""\01+\08sign-ext""#;

/// Custom sections of the input, and the expected custom sections of the output.
fn list_section_cases() -> [(String, &'static str); 6] {
    let (producers, features) =
        (format!(r#"(@custom "producers" {PRODUCERS})"#), format!(r#"(@custom "target_features" {TARGET_FEATURES})"#));
    [
        (producers.clone(), "name producers weave"),
        (features.clone(), "name target_features weave"),
        (format!(r#"{features} (@custom "other" "") {producers}"#), "name producers target_features other weave"),
        (format!(r#"(@custom "producers" (before first) {PRODUCERS})"#), "name producers weave"),
        (
            format!(r#"(@custom "dylink.0" (before first) "\01\04\00\00\00\00") {features}"#),
            "dylink.0 name target_features weave",
        ),
        (format!(r#"(@custom "linking" "\02") (@custom "reloc.CODE" "\03\00") {producers}"#), "name producers weave"),
    ]
}

fn weave_with_sections(sections: &str, aspects: &str) -> Session {
    let mut session =
        Session::with_files(&[("app.wat", &format!(r#"(module (memory 1) (func (export "main")) {sections})"#))]);
    session.run_unrecorded(&format!("{aspects} app.wat -o woven.wasm"));
    session
}

#[test]
fn custom_sections_are_in_llvm_order() {
    for (sections, expected_names) in list_section_cases() {
        let wasm = weave_with_sections(&sections, "-a profile").read("woven.wasm");
        let get_name =
            |payload| if let Ok(Payload::CustomSection(section)) = payload { Some(section.name()) } else { None };
        assert_eq!(Parser::new(0).parse_all(&wasm).filter_map(get_name).collect::<Vec<_>>().join(" "), expected_names);
    }
}

#[test]
#[ignore = "needs llvm-objdump"]
fn objdump_accepts_the_output() {
    for (sections, _) in list_section_cases() {
        for aspects in ["-a count", "-a trace -a profile --around closure"] {
            let session = weave_with_sections(&sections, aspects);
            assert!(session.run_tool("OBJDUMP", "llvm-objdump -h -d woven.wasm").contains("CODE"));
        }
    }
}

#[test]
#[ignore = "needs clang and llvm-objdump"]
fn linked_module_with_relocations_weaves_and_object_files_do_not() {
    let source = r#"#include <stdio.h>
        __attribute__((export_name("greet"))) void greet(void) { puts("hello"); }
        int main(void) { greet(); return 0; }"#;
    let mut session = Session::with_files(&[("main.c", source)]);
    session.run_tool("CLANG", "clang --target=wasm32-wasi -Wl,--emit-relocs main.c -o app.wasm");
    session.run_unrecorded("-a count app.wasm -o woven.wasm --weave-report weave.json");
    let dropped_sections = session.read_json("weave.json")["dropped"].take();
    assert!(
        [json!("linking"), json!("reloc.CODE")].iter().all(|name| dropped_sections.as_array().unwrap().contains(name))
    );
    assert!(!session.run_tool("OBJDUMP", "llvm-objdump -h woven.wasm").contains("reloc."));
    assert_eq!(session.run_unrecorded("run woven.wasm --report run.json"), "hello\n");
    assert_eq!(crate::fixtures::get_call_count(&session.read_json("run.json"), "greet"), 1);

    session.run_tool("CLANG", "clang --target=wasm32-wasi -c main.c -o compiled.o");
    session.run_tool("CLANG", "clang --target=wasm32-wasi -nostdlib -Wl,--relocatable compiled.o -o combined.o");
    for object_file in ["compiled.o", "combined.o"] {
        session.assert_rejected(&format!("-a count {object_file} -o out.wasm"), "out.wasm");
    }
    assert_eq!(session.transcript.matches("this is an object file").count(), 2, "{}", session.transcript);
}
