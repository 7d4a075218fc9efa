//! `--save-state`: a woven command writes its own state, using only WASI.

use crate::fixtures::{SQUARES, create_wasi_command};
use crate::session::Session;
use insta::assert_snapshot;

const SAY: &str = "(call $say (i32.const 64) (i32.const 6))";

#[test]
fn saved_state_equals_state_read_by_host() {
    let exits = format!("(loop $again {SAY} (call $proc_exit (i32.const 3)) (br $again))");
    for (body, status) in [(SAY, 0), (&exits, 3)] {
        for options in ["-a coverage -a profile -a instructions -a callgraph", "-a blocks --single-memory"] {
            let mut session = Session::with_files(&[("in.wat", &create_wasi_command(body)), ("data/other", "")]);
            session.run_unrecorded(&format!("{options} in.wat -o out.wasm --save-state /out/run.state"));
            assert_eq!(session.run_weave("run out.wasm --dir .::/ --dir data::/out --report r.txt", status), "ready\n");
            session.run_weave(&format!("run {options} in.wat --report plain.json"), status);
            session.run_unrecorded("report out.wasm data/run.state --report saved.json");
            assert_eq!(session.read_json("saved.json")["state"], session.read_json("plain.json")["state"]);
        }
    }
}

#[test]
fn save_state_preserves_program_memory_and_descriptors() {
    // The export `after` opens a file, and returns its descriptor and a checksum of the whole memory.
    let module = create_wasi_command("(memory.fill (i32.const 100) (i32.const 7) (i32.const 9000))").replace(
        "(func $main",
        r#"(func (export "after") (result i32 i64) (local $address i32) (local $sum i64)
          (loop $more
            (local.set $sum (i64.add (i64.rotl (local.get $sum) (i64.const 1)) (i64.load (local.get $address))))
            (br_if $more (i32.lt_u (local.tee $address (i32.add (local.get $address) (i32.const 8))) (i32.const 65536))))
          (drop (call $path_open (i32.const 3) (i32.const 0) (i32.const 70) (i32.const 8) (i32.const 0)
            (i64.const 2) (i64.const 0) (i32.const 0) (i32.const 8)))
          (i32.load (i32.const 8)) (local.get $sum))
        (func $main"#,
    );
    let mut session = Session::with_files(&[("in.wat", &module), ("note.txt", "")]);
    session.run_unrecorded("-a profile in.wat -o out.wasm --save-state run.state");
    // `_start` is renamed to `_initialize`, which `weave run` calls before the invoked export.
    let [before, after] = [wat::parse_str(&module).unwrap(), session.read("out.wasm")].map(|wasm| {
        session.write("x.wat", wasmprinter::print_bytes(wasm).unwrap().replace(r#""_start""#, r#""_initialize""#));
        session.run_unrecorded("run x.wat --dir . --invoke after --report r.txt")
    });
    assert!(session.read("run.state").starts_with(b"weave"));
    assert_eq!(before, after);
}

#[test]
fn save_state_reports_write_error() {
    let mut session = Session::with_files(&[("in.wat", &create_wasi_command(SAY)), ("library.wat", SQUARES)]);
    session.run_unrecorded("-a count in.wat -o out.wasm --save-state missing/run.state");
    session.run_weave("run out.wasm --report r.txt", 0);
    session.run_weave("run out.wasm --dir . --report r.txt", 0);
    session.assert_rejected("-a count library.wat -o out.wasm --save-state run.state", "out.wasm");
    session.assert_rejected("-a count in.wat -o out.wasm --save-state folder/", "out.wasm");
    assert_snapshot!(session.transcript);
}
