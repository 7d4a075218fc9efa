//! Weaves published programs, and checks under Node that their behaviour is unchanged.
//!
//! The corpus is the directory `$WEAVE_CORPUS`. Its script `get` unpacks the modules into `$WEAVE_CORPUS_DIR`. Its
//! script `check` runs a program's driver on a woven module, and compares the output with that of the original.

use serde_json::Value;
use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use tempfile::TempDir;
use testkit::paths::{find_corpus, find_corpus_modules, list_files, resolve_path};
use testkit::process::run_checked;

const MAIN_ASPECTS: &str = "-a count -a coverage -a profile -a gas --set gas.bulk=0 --set profile.bulk=0";
const BUDGET: u64 = 1 << 50;

static CORPUS: LazyLock<PathBuf> = LazyLock::new(find_corpus);

static UNPACKED: LazyLock<PathBuf> = LazyLock::new(|| {
    let unpacked = find_corpus_modules();
    assert!(CORPUS.is_dir(), "there is no corpus in {}; set WEAVE_CORPUS", CORPUS.display());
    run_checked(Command::new("bash").arg(CORPUS.join("get")).arg(&unpacked));
    unpacked
});

fn create_weave_command() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_weave"));
    command.current_dir(resolve_path(""));
    command
}

/// The directory of a woven program that has passed its check and saved its state.
struct CheckedRun(TempDir);

/// `options` are arguments of `weave`, with paths relative to the repository root.
fn weave_and_check(program: &str, options: &str) -> CheckedRun {
    weave_and_check_in(TempDir::new().unwrap(), program, options, "repeatable")
}

/// `preload` is a script in `tests/corpus`, which Node runs before the loader.
fn weave_and_check_in(directory: TempDir, program: &str, options: &str, preload: &str) -> CheckedRun {
    let (input, woven) = (UNPACKED.join(format!("{program}.wasm")), directory.path().join("woven.wasm"));
    run_checked(create_weave_command().args(options.split(' ')).arg(input).arg("-o").arg(&woven));
    let preloads = [resolve_path(format!("tests/corpus/{preload}.mjs")), concat!(env!("OUT_DIR"), "/weave.mjs").into()]
        .map(|script| format!("--import=\"{}\"", script.display()));
    run_checked(
        Command::new("bash")
            .arg(CORPUS.join("check"))
            .arg(&*UNPACKED)
            .arg(program)
            .arg(&woven)
            .env("NODE_OPTIONS", preloads.join(" "))
            .env("WEAVE_STATE", directory.path()),
    );
    let checked = CheckedRun(directory);
    assert!(checked.list_files("unsaved").is_empty(), "a thread did not save its state");
    assert_eq!(checked.list_files("state").len() > 1, program == "oxc", "only oxc has workers");
    checked
}

impl CheckedRun {
    fn list_files(&self, extension: &str) -> Vec<PathBuf> {
        list_files(self.0.path(), extension).unwrap()
    }

    /// Returns the run report as JSON text.
    fn read_report(&self) -> String {
        self.read_report_of("woven.wasm", self.0.path(), "")
    }

    fn read_report_of(&self, module: &str, saved: &Path, options: &str) -> String {
        let args = ["report", module, saved.to_str().unwrap(), "--report", "run.json"];
        run_checked(create_weave_command().current_dir(&self.0).args(args).args(options.split_whitespace()));
        fs::read_to_string(self.0.path().join("run.json")).unwrap()
    }

    fn read_state(&self, name: &str) -> Value {
        serde_json::from_str::<Value>(&self.read_report()).unwrap()["state"][name].take()
    }

    fn read_count(&self, name: &str) -> u64 {
        self.read_state(name).as_u64().unwrap_or_else(|| panic!("{name} is not a count"))
    }
}

/// `count` and `coverage` must agree on each function, and `profile` and `gas` on the total of instructions.
fn main_aspects_agree(program: &str) {
    let checked = weave_and_check(program, &format!("{MAIN_ASPECTS} --set gas.budget={BUDGET}"));
    assert_reports_agree(&checked, "woven.wasm", 50);
}

/// Each thread has its own gas budget, so each state file is checked separately.
fn assert_reports_agree(checked: &CheckedRun, module: &str, min_function_count: usize) {
    let ran = checked.list_files("state").iter().map(|saved| compare_reports(checked, module, saved)).max();
    assert!(ran >= Some(min_function_count), "only {ran:?} functions ran");
}

/// Compares the aspects' results in the state file `saved`, and returns the number of executed functions.
fn compare_reports(checked: &CheckedRun, module: &str, saved: &Path) -> usize {
    let states = "--state count.calls --state coverage.functions --state profile.instructions --state gas.left";
    let report = serde_json::from_str::<Value>(&checked.read_report_of(module, saved, states)).unwrap();
    let state = &report["state"];
    let values = |name: &str| {
        let number = |row: &Value, field: &str| row[field].as_u64().unwrap_or(0);
        state[name].as_array().unwrap().iter().map(|row| (number(row, "index"), number(row, "value"))).collect()
    };
    let [calls, covered, stacks]: [Vec<_>; 3] =
        ["count.calls", "coverage.functions", "profile.instructions"].map(values);
    let calls = HashMap::<_, _>::from_iter(calls);
    assert_eq!(covered.iter().find(|(function, runs)| calls[function] != *runs), None);
    assert_eq!(stacks.iter().find(|(function, spent)| *spent > 0 && calls[function] == 0), None);
    let spent = BUDGET - state["gas.left"].as_u64().unwrap();
    let profiled = stacks.iter().map(|(_, instructions)| instructions).sum::<u64>();
    // A worker that was stopped while it waited has prepaid gas for one path of each live frame.
    let max_prepaid = if report["approximate"] == true { 1000 } else { 0 };
    assert!((profiled..=profiled + max_prepaid).contains(&spent), "gas has {spent}, and profile {profiled}");
    covered.iter().filter(|(_, runs)| *runs > 0).count()
}

/// Tree-sitter's driver has Emscripten link a grammar into the main module.
fn side_module_reports_agree(program: &str) {
    let (directory, options) = (TempDir::new().unwrap(), format!("{MAIN_ASPECTS} --set gas.budget={BUDGET}"));
    let grammar = UNPACKED.join("node_modules/tree-sitter-javascript/tree-sitter-javascript.wasm");
    run_checked(
        create_weave_command().args(options.split(' ')).arg(grammar).arg("-o").arg(directory.path().join("side.wasm")),
    );
    let checked = weave_and_check_in(directory, program, &options, "side-module");
    assert_reports_agree(&checked, "woven.wasm", 50);
    assert_reports_agree(&checked, "side.wasm", 5);
}

fn before_and_after_advice_preserve_behaviour(program: &str) {
    assert!(weave_and_check(program, "--aspect tests/corpus/before-after.toml").read_count("before-after.deepest") > 3);
}

fn bare_proceed_preserves_behaviour(program: &str) {
    weave_and_check(program, "--aspect bench/jobs/proceed.toml --around switch");
}

/// Go unwinds a function before it ends, so no code can follow `proceed`.
fn code_after_proceed_is_rejected(program: &str) {
    let mut command = create_weave_command();
    command.args(["--aspect", "tests/corpus/after-proceed.toml", "-o", "/dev/null"]);
    let output = command.arg(UNPACKED.join(format!("{program}.wasm"))).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("must end in a plain `proceed()`"));
}

fn code_after_proceed_preserves_behaviour(program: &str) {
    assert!(
        weave_and_check(program, "--aspect tests/corpus/after-proceed.toml").read_count("after-proceed.returned")
            > 1000
    );
}

fn cflow_preserves_behaviour(program: &str) {
    assert!(weave_and_check(program, "--aspect bench/jobs/cflow.toml").read_count("cflow.n") > 1000);
}

fn instruction_advice_preserves_behaviour(program: &str) {
    weave_and_check(program, "--aspect tests/corpus/trace.toml");
}

/// Weaves the other counting aspects together. `instructions` and `gas` must count the same total.
fn counting_aspects_agree(program: &str) {
    let names = ["blocks", "branches", "callgraph", "instructions", "depth", "gas"];
    let options = names.map(|name| format!("--aspect {name}")).join(" ");
    let checked = weave_and_check(
        program,
        &format!("{options} --set gas.budget={} --set gas.bulk=0 --set depth.limit=100000", 1u64 << 50),
    );
    assert_eq!(checked.read_count("instructions.total"), (1 << 50) - checked.read_count("gas.left"));
}

/// Weaves the remaining built-in aspects into a program that has names and WASI imports. The settings of `fail` and
/// `stub` affect no executed code.
fn diagnostic_aspects_preserve_behaviour(program: &str) {
    let aspects =
        ["strace", "alloc", "memory", "fail", "stub", "profile", "trace"].map(|name| format!("--aspect {name}"));
    let settings = "memory.watch=0x10000 fail.functions=* fail.share=0 stub.imports=fd_close stub.trap=true \
                    profile.by=time profile.scope=ts_parser_* trace.scope=ts_parser_new";
    let settings = settings.split(' ').map(|setting| format!(" --set {setting}"));
    let checked = weave_and_check(program, &(aspects.join(" ") + &settings.collect::<String>()));
    let report = serde_json::from_str::<Value>(&checked.read_report()).unwrap();
    let state = &report["state"];
    let total =
        |name: &str| state[name].as_array().unwrap().iter().map(|row| row["value"].as_u64().unwrap()).sum::<u64>();
    assert!(state["fail.seen"].as_u64() > Some(1000) && state["fail.failed"] == 0);
    assert_eq!(report["omitted"], Value::Null);
    assert!(total("alloc.blocks") > 1000 && total("alloc.leaked") < total("alloc.bytes"));
    assert!(total("alloc.double_frees") == 0 && total("profile.time") > 0);
    assert!(total("memory.page_reads") > 1000 && total("memory.writes") > 1000);
}

/// Only for programs that take the same path on every run.
fn optimisation_preserves_report(program: &str) {
    let jobs = ["blocks", "branches", "instructions", "callgraph", "gas"];
    let aspects = jobs.map(|job| format!("--aspect bench/jobs/{job}.toml")).join(" ");
    let [plain, optimised] =
        ["none", "full"].map(|opt| weave_and_check(program, &format!("{aspects} --opt {opt}")).read_report());
    // Compares by line, because a whole report is too long for a failure message.
    assert_eq!(plain.lines().zip(optimised.lines()).find(|(plain, optimised)| plain != optimised), None);
    assert_eq!(plain.len(), optimised.len());
}

/// Declares the common tests for each program, and the tests listed for it.
macro_rules! programs {
    ($($program:ident: [$($more:ident),*];)*) => {$(
        mod $program {
            programs!(@ $program: main_aspects_agree before_and_after_advice_preserve_behaviour bare_proceed_preserves_behaviour cflow_preserves_behaviour $($more)*);
        }
    )*};
    (@ $program:ident: $($test:ident)*) => {$(
        #[test]
        #[ignore = "needs the corpus and Node 24"]
        fn $test() {
            super::$test(stringify!($program));
        }
    )*};
}

// The last four programs are nondeterministic even with `repeatable.mjs`, so their counts cannot be compared. The last
// three are too slow with advice at every instruction.
programs! {
    ananas: [code_after_proceed_preserves_behaviour, counting_aspects_agree, instruction_advice_preserves_behaviour, optimisation_preserves_report];
    dartfmt: [code_after_proceed_preserves_behaviour, counting_aspects_agree, instruction_advice_preserves_behaviour, optimisation_preserves_report];
    resvg: [code_after_proceed_preserves_behaviour, instruction_advice_preserves_behaviour, optimisation_preserves_report];
    sqlite: [code_after_proceed_preserves_behaviour, counting_aspects_agree, instruction_advice_preserves_behaviour, optimisation_preserves_report];
    treesitter: [code_after_proceed_preserves_behaviour, side_module_reports_agree, diagnostic_aspects_preserve_behaviour, instruction_advice_preserves_behaviour, optimisation_preserves_report];
    oxc: [code_after_proceed_preserves_behaviour, instruction_advice_preserves_behaviour];
    esbuild: [code_after_proceed_is_rejected];
    pyodide: [code_after_proceed_preserves_behaviour];
    yosys: [code_after_proceed_preserves_behaviour];
}

/// The driver uses Wasmtime for Python, which provides no `weave` imports.
#[test]
#[ignore = "needs the corpus and Python"]
fn component_behaviour_is_preserved() {
    for aspect in ["count", "coverage", "profile", "gas"] {
        let checked = weave_and_check("zstd", &format!("--aspect {aspect}"));
        let run = "run woven.wasm --stub-imports --report run.json --invoke numcodecs:abc/codec@0.1.1#codec-id";
        run_checked(create_weave_command().current_dir(&checked.0).args(run.split(' ')));
        let report: Value = serde_json::from_slice(&fs::read(checked.0.path().join("run.json")).unwrap()).unwrap();
        let ran = |state: &Value| match state.as_array() {
            Some(rows) => rows.iter().any(|row| row["value"] != 0),
            None => state.as_u64() < Some(1_000_000_000_000),
        };
        assert!(report["state"].as_object().unwrap().values().any(ran), "{aspect} recorded no execution");
    }
}
