//! Programs that Emscripten (`$EMXX`) builds with `-sASYNCIFY`, run under Node (`$NODE`) with the loader.

use crate::session::Session;
use std::collections::BTreeMap;
use testkit::process::{decode_stderr, run_checked};

/// Builds `app.js` and `original.wasm` from a file in `tests/asyncify`.
fn build_program(source: &str, flags: &str) -> Session {
    let mut session = Session::with_files(&[]);
    for name in [source, "synchronous_sleep.js", "fibers.toml", "exceptions.toml"] {
        session.copy(&format!("tests/asyncify/{name}"), name);
    }
    session.run_tool("EMXX", &format!("em++ {flags} {source} -o app.js"));
    session.write("original.wasm", session.read("app.wasm"));
    session.run_unrecorded("loader -o weave.mjs");
    session
}

/// Weaves with `arguments`, runs the program and writes `report.json`. Returns standard output and standard error.
fn run_woven(session: &mut Session, arguments: &str) -> (String, String) {
    session.run_unrecorded(&format!("{arguments} original.wasm -o app.wasm --weave-report weave.json"));
    _ = std::fs::remove_dir_all(session.get_path("weave-state"));
    let mut node = session.create_tool_command("NODE", "node --import ./weave.mjs app.js");
    let output = run_checked(node.env_remove("WEAVE_STATE"));
    session.run_unrecorded("report app.wasm weave-state --report report.json");
    (String::from_utf8_lossy(&output.stdout).into_owned(), decode_stderr(&output))
}

/// The program's output, and the sum of the rows of each line in each table of `coverage`.
fn measure_coverage(session: &mut Session, options: &str) -> (String, BTreeMap<(&'static str, u64), u64>) {
    let (stdout, _) = run_woven(session, &format!("-a coverage --set coverage.files=control_flow.cpp {options}"));
    let (report, mut counts) = (session.read_json("report.json"), BTreeMap::new());
    for table in ["coverage.functions", "coverage.lines", "coverage.branches"] {
        for row in report["state"][table].as_array().unwrap() {
            *counts.entry((table, row["line"].as_u64().unwrap())).or_default() += row["value"].as_u64().unwrap();
        }
    }
    (stdout, counts)
}

#[test]
#[ignore = "needs Emscripten's em++ and Node 24, on the PATH or in $EMXX and $NODE"]
fn coverage_equals_that_of_a_synchronous_build() {
    let mut synchronous = build_program("control_flow.cpp", "-O2 -g --js-library synchronous_sleep.js");
    let expected = measure_coverage(&mut synchronous, "");
    // Each of these lines is followed by a block whose first row Binaryen drops.
    let source = synchronous.read_text("control_flow.cpp");
    for (text, count) in [("total += 7;", 3), ("case 1:", 1), ("return pause_once(1);", 1)] {
        let line = source.lines().position(|line| line.contains(text)).unwrap() as u64 + 1;
        assert_eq!(expected.1[&("coverage.lines", line)], count, "{text}");
    }
    let mut asyncified = build_program("control_flow.cpp", "-O2 -g -sASYNCIFY");
    for options in ["--opt full", "--opt none"] {
        assert_eq!(measure_coverage(&mut asyncified, options), expected, "{options}");
    }
}

#[test]
#[ignore = "needs Emscripten's em++ and Node 24, on the PATH or in $EMXX and $NODE"]
fn each_fiber_has_its_own_stack_and_cflow() {
    // At this level the names of the exports are minified, and only the symbol map has those of the functions.
    let mut session = build_program("fibers.cpp", "-O3 -sASYNCIFY --emit-symbol-map");
    let (stdout, stderr) = run_woven(&mut session, "-a fibers.toml --names app.js.symbols");
    assert_eq!(stdout, "805\n");
    assert!(session.read_json("weave.json")["toolchains"].as_array().unwrap().contains(&"Asyncify".into()));
    insta::assert_snapshot!(stderr);
}

#[test]
#[ignore = "needs Emscripten's em++ and Node 24, on the PATH or in $EMXX and $NODE"]
fn suspended_invoke_is_one_call_of_its_target() {
    let mut session = build_program("exceptions.cpp", "-O1 -g2 -sASYNCIFY -fexceptions");
    let (stdout, stderr) = run_woven(&mut session, "-a exceptions.toml");
    assert_eq!(stdout, "3 -3\n");
    insta::assert_snapshot!(stderr);
}
