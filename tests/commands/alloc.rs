//! `alloc` reports exact leaks, or uses `omit_if` to omit them with a reason.

use crate::session::Session;
use insta::assert_snapshot;
use serde_json::Value;

const FREE_TABLES: [&str; 4] = ["alloc.peak", "alloc.leaked", "alloc.retained", "alloc.double_frees"];

fn create_session(sources: &[&str]) -> Session {
    let session = Session::with_files(&[]);
    sources.iter().for_each(|source| session.copy(&format!("tests/alloc/{source}"), source));
    session
}

#[track_caller]
fn run_alloc(session: &mut Session, arguments: &str) -> Value {
    session.run_unrecorded(&format!("run -a alloc --report report.json {arguments}"));
    session.read_json("report.json")
}

#[track_caller]
fn sum_table(report: &Value, name: &str) -> u64 {
    let rows = report["state"][name].as_array().unwrap_or_else(|| panic!("{name} is absent: {}", report["omitted"]));
    rows.iter().map(|row| row["value"].as_u64().unwrap()).sum()
}

#[track_caller]
fn assert_exact(report: &Value, leaked_bytes: u64, context: &str) {
    assert_eq!(report["omitted"], Value::Null, "{context}");
    assert_eq!(
        [sum_table(report, "alloc.leaked"), sum_table(report, "alloc.double_frees")],
        [leaked_bytes, 0],
        "{context}"
    );
}

#[track_caller]
fn assert_omitted(report: &Value, tables: &[&str], expected_reason: &str) {
    for name in tables {
        assert_eq!(report["state"][name], Value::Null, "{name} for {expected_reason}");
        let reason = report["omitted"][name].as_str().unwrap();
        assert!(reason.contains(expected_reason), "{name}: {reason}");
    }
}

#[test]
fn known_variants_of_free_give_exact_leaks() {
    let mut session = create_session(&["free_list.wat"]);
    for export in ["known_variants", "reads_state", "cleared_suspicion"] {
        assert_exact(&run_alloc(&mut session, &format!("free_list.wat --invoke {export}")), 77, export);
    }
}

#[test]
fn unseen_free_omits_dependent_tables() {
    let mut session = create_session(&["free_list.wat"]);
    for (invocation, reason, allocated_bytes) in [
        ("unknown_variant", "`push` changes the allocator's state", 78),
        ("inlined_free", "`inlined_free` changes the allocator's state", 80),
        ("header_only", "`release_header` received a block", 78),
        ("reused_address 16", "returned the address of a live block", 78),
        ("unknown_address", "freed 0x1000", 77),
    ] {
        let report = run_alloc(&mut session, &format!("free_list.wat --invoke {invocation}"));
        assert_omitted(&report, &FREE_TABLES, reason);
        assert_eq!(sum_table(&report, "alloc.bytes"), allocated_bytes, "{invocation}");
    }
}

#[test]
fn suggested_settings_restore_tables() {
    let mut session = create_session(&["free_list.wat"]);
    for (setting, export, leaked_bytes) in [
        ("alloc.free=push", "unknown_variant", 77),
        ("alloc.free=free || release_header", "header_only", 77),
        ("alloc.suspects=!*", "header_only", 78),
        ("alloc.maintenance=recycle", "unknown_variant", 78),
    ] {
        let report = run_alloc(&mut session, &format!("--set '{setting}' free_list.wat --invoke {export}"));
        assert_exact(&report, leaked_bytes, setting);
    }
}

#[test]
fn double_free_is_reported_after_heap_corruption() {
    let report = run_alloc(&mut create_session(&["free_list.wat"]), "free_list.wat --invoke double_free");
    assert_eq!(sum_table(&report, "alloc.double_frees"), 1);
    assert_omitted(&report, &FREE_TABLES[..3], "after a double free");
}

#[test]
fn shared_memory_omits_dependent_tables() {
    let module = r#"(module (memory 1 1 shared) (func (export "malloc") (param i32) (result i32) (i32.const 1024)))"#;
    let mut session = Session::with_files(&[("in.wat", module)]);
    assert_omitted(&run_alloc(&mut session, "in.wat --invoke malloc 77"), &FREE_TABLES, "--set alloc.threads=false");
    assert_exact(&run_alloc(&mut session, "--set alloc.threads=false in.wat --invoke malloc 77"), 77, "one thread");
}

#[test]
fn module_without_known_allocator_omits_all_tables() {
    let mut session = Session::with_files(&[("in.wat", r#"(module (func (export "run")))"#)]);
    let report = run_alloc(&mut session, "in.wat --invoke run");
    assert_eq!(report["state"], serde_json::json!({}));
    assert_omitted(&report, &["alloc.bytes", "alloc.leaked"], "--set alloc.malloc=NAME");
    assert_omitted(
        &report,
        &["alloc.bytes"],
        "(clang: link without -O, which runs wasm-opt; Emscripten: --profiling-funcs)",
    );
}

#[test]
fn omit_if_applies_to_every_format_and_to_merged_runs() {
    let aspect = r#"
        [state]
        calls = "u32"
        total = { type = "i32", omit_if = "reason" }
        reason = { type = "str", report = false }

        [[advice]]
        before = "execution(*) && args(n)"
        do = 'calls += 1; total += n; if n == 0 { reason = format("{jp.function} received zero") }'
    "#;
    // The argument is the number of environment variables.
    let module = r#"(module
      (import "wasi_snapshot_preview1" "environ_sizes_get" (func $environ_sizes_get (param i32 i32) (result i32)))
      (memory (export "memory") 1)
      (func $add (@name "<b>\1b[2J") (param i32))
      (func (export "_start")
        (drop (call $environ_sizes_get (i32.const 0) (i32.const 4)))
        (call $add (i32.load (i32.const 0)))))"#;
    let mut session = Session::with_files(&[("sum.toml", aspect), ("in.wat", module)]);
    session.run_unrecorded("-a sum.toml in.wat -o woven.wasm --save-state /invalid.state");
    session.run_weave("run woven.wasm --dir .::/ --env A=1", 0);
    session.write("valid.state", session.read("invalid.state"));
    session.run_weave("run woven.wasm --dir .::/", 0);
    session.run_weave("report woven.wasm invalid.state valid.state --state total", 0);
    session.run_weave("report woven.wasm invalid.state valid.state --state calls", 0);
    session.run_weave("report woven.wasm valid.state invalid.state --report r.json --report r.csv --report r.html", 0);
    session.record_file("r.json");
    session.record_file("r.csv");
    let page = session.read_text("r.html");
    assert!(page.contains(r#""omissions":["omitted sum.total: \u003cb>"#) && !page.contains('\x1b'));
    assert_snapshot!(session.transcript);
}

#[test]
fn omit_if_rejects_invalid_reason_state() {
    let aspect = "[state]\na = { type = \"u32\", omit_if = \"reasn\" }\nb = { type = \"u32\", omit_if = [\"reason\", \"a\"] }\nreason = \"str\"\n";
    let mut session = Session::with_files(&[("bad.toml", aspect), ("in.wat", "(module)")]);
    session.run_weave("-a bad.toml in.wat -o out.wasm", 1);
    assert_snapshot!(session.transcript);
}

#[test]
#[ignore = "needs clang with wasi-libc"]
fn startup_blocks_of_libc_are_retained() {
    let mut session = create_session(&["startup.c"]);
    for flags in ["-O0", "-O2", "-O2 -flto"] {
        session.run_tool("CLANG", &format!("clang-19 --target=wasm32-wasi -g {flags} startup.c -o in.wasm"));
        for (arguments, leaked_bytes) in [("", 0), ("-- leak", 77)] {
            let report = run_alloc(&mut session, &format!("in.wasm --dir . --env MODE=1 {arguments}"));
            assert_exact(&report, leaked_bytes, flags);
            assert!(sum_table(&report, "alloc.retained") > 0, "{flags}");
        }
    }
}

#[test]
#[ignore = "needs rustc with the wasm32-unknown-unknown target"]
fn custom_global_allocator_is_exact_unless_inlined() {
    let mut session = create_session(&["counting.rs", "free_list.rs"]);
    for source in ["counting.rs", "free_list.rs"] {
        let mut build_and_run = |flags: &str| {
            let target = "--edition 2021 --crate-type cdylib --target wasm32-unknown-unknown";
            session.run_tool("WASM_RUSTC", &format!("rustc {target} {flags} {source} -o in.wasm"));
            run_alloc(&mut session, "in.wasm --invoke run")
        };
        assert_exact(&build_and_run("-Copt-level=0"), 77, source);
        for flags in ["-Copt-level=3", "-Copt-level=3 -Clto"] {
            assert_omitted(&build_and_run(flags), &FREE_TABLES, "--set alloc.");
        }
    }
}

#[test]
#[ignore = "needs Emscripten and Node"]
fn emscripten_allocators_give_exact_leaks() {
    let mut session = create_session(&["strings.cpp", "records.cpp"]);
    session.run_unrecorded("loader -o weave.mjs");
    for (index, flags) in [
        "-O2 strings.cpp",
        "-O2 -sMALLOC=emmalloc strings.cpp",
        "-O2 -sMALLOC=mimalloc -fsized-deallocation records.cpp",
    ]
    .into_iter()
    .enumerate()
    {
        session.run_tool("EMXX", &format!("em++ --profiling-funcs -sALLOW_MEMORY_GROWTH {flags} -o app{index}.js"));
        session.run_unrecorded(&format!("-a alloc app{index}.wasm -o app{index}.wasm"));
        session.run_tool("NODE", &format!("node --import ./weave.mjs app{index}.js"));
        session.run_unrecorded(&format!("report app{index}.wasm weave-state --report report.json"));
        assert_exact(&session.read_json("report.json"), 77, flags);
    }
}
