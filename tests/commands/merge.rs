//! `weave run` as Cargo's runner: the module after `--`, and `--merge`.

use crate::session::Session;
use std::process::{Command, Stdio};
use testkit::paths::find_tool;
use testkit::process::run_checked;

const TREE: &str = "samples/calculator/tree.wasm";

#[test]
fn merge_sums_parallel_runs() {
    let mut session = Session::with_repository_files(&["docs/app.wat"]);
    let run = "run -a coverage --report all.lcov --merge --invoke main -- docs/app.wat";
    let runs: Vec<_> = (0..8).map(|_| session.create_command(run).stdout(Stdio::null()).spawn().unwrap()).collect();
    assert!(runs.into_iter().all(|mut run| run.wait().unwrap().success()));

    session.run_unrecorded("run -a coverage --report one.lcov docs/app.wat --invoke main");
    let multiply_by_eight =
        |count: &str| count.parse::<u64>().map_or(count.to_owned(), |count| (8 * count).to_string());
    let scale = |line: &str| match (line.split_once(':'), line.rsplit_once(',')) {
        (Some(("DA" | "BRDA", _)), Some((location, count))) => format!("{location},{}\n", multiply_by_eight(count)),
        (Some(("FNDA", _)), Some((count, name))) => format!("FNDA:{},{name}\n", multiply_by_eight(&count[5..])),
        _ => format!("{line}\n"),
    };
    assert_eq!(session.read_text("all.lcov"), session.read_text("one.lcov").lines().map(scale).collect::<String>());
}

#[test]
fn merge_rejects_invalid_report_before_running() {
    let mut session = Session::with_repository_files(&[TREE]);
    session.write("cut.lcov", "TN:\nSF:a.c\nDA:1,1\n");
    session.run_weave(&format!("run -a coverage --report cut.lcov --merge -- {TREE} 1"), 1);
    session.run_weave(&format!("run -a coverage --report a.json --merge -- {TREE} 1"), 2);
    session.assert_rejected(&format!("run -a coverage --report other.lcov --merge -- {TREE} 1"), "other.lcov");
    insta::assert_snapshot!(session.transcript);
}

#[test]
#[ignore = "needs a Cargo and a rustc for wasm32-unknown-unknown"]
fn cargo_test_gives_one_report() {
    let test = |argument: i32| {
        format!("#![no_main]\n#[no_mangle]\nextern \"C\" fn _start() {{ assert!(sign::of({argument}) != 0) }}")
    };
    let manifest = "package = { name = 'sign', edition = '2021' }\nlib = { test = false, doctest = false }\n\
                    test = [{ name = 'up', harness = false }, { name = 'down', harness = false }]";
    let library = "pub fn of(n: i32) -> i32 {\nif n > 0 {\n1\n} else if n < 0 {\n-1\n} else {\n0\n}\n}";
    let runner = [env!("CARGO_BIN_EXE_weave"), "run", "-a", "coverage", "--report", "all.lcov", "--merge", "--"];
    let session = Session::with_files(&[
        ("Cargo.toml", manifest),
        (".cargo/config.toml", &format!("target.wasm32-unknown-unknown.runner = {runner:?}")),
        ("src/lib.rs", library),
        ("tests/up.rs", &test(5)),
        ("tests/down.rs", &test(-5)),
    ]);
    let rustc = find_tool("WASM_RUSTC", "rustc");
    let mut cargo = Command::new(rustc.with_file_name("cargo"));
    cargo.args(["test", "--target", "wasm32-unknown-unknown", "--target-dir", "target"]).env("RUSTC", &rustc);
    run_checked(cargo.current_dir(&session.directory));

    let report = session.read_text("all.lcov");
    let records: Vec<_> =
        report.split("SF:").filter(|record| record.lines().next().unwrap().ends_with("src/lib.rs")).collect();
    assert!(records.len() == 1 && report.contains("tests/up.rs") && report.contains("tests/down.rs"), "{report}");
    for line in ["FNDA:2,sign::of", "DA:2,2", "DA:3,1", "DA:5,1", "DA:7,0", "BRDA:2,0,0,1", "BRDA:2,0,1,1"] {
        assert!(records[0].lines().any(|actual| actual == line), "{line} is not in {}", records[0]);
    }
}
