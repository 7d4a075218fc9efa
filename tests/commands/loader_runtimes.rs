//! The loader on each runtime: Node 24 (`$NODE`), Node 20 (`$NODE20`), Bun (`$BUN`), Deno (`$DENO`), Chromium
//! (`$CHROMIUM`) and Firefox (`$FIREFOX`). The scenarios are in `tests/loader/runtimes.mjs` and the files that it imports.

use crate::session::Session;
use serde_json::{Value, json};
use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};
use testkit::paths::resolve_path;
use testkit::process::{capture_output, decode_stderr, run_checked};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Runtime {
    Node,
    Node20,
    Bun,
    Deno,
}
use Runtime::{Bun, Deno, Node, Node20};

const RUNTIMES: [Runtime; 4] = [Node, Node20, Bun, Deno];
const COUNTING_ASPECTS: &str = "-a coverage -a callgraph -a instructions -a profile -a depth";
const SIGTERM: i32 = 15;

fn weave_program(session: &Session, program: &str, options: &str, output_name: &str) {
    let input_path = resolve_path(format!("tests/loader/{program}.wat"));
    run_checked(session.create_command(&format!("{options} -o {output_name}")).arg(input_path));
}

fn create_session(program: &str, options: &str) -> Session {
    let mut session = Session::with_files(&[("deno.json", r#"{ "imports": { "weave": "./weave.mjs" } }"#)]);
    session.copy("tests/loader/tasks.toml", "tasks.toml");
    session.run_unrecorded("loader -o weave.mjs");
    weave_program(&session, program, options, "woven.wasm");
    session
}

/// Also deletes the state of the previous run.
fn create_command(session: &Session, runtime: Runtime, scenario: &str) -> Command {
    _ = std::fs::remove_dir_all(session.get_path("weave-state"));
    let (variable, line) = match runtime {
        Node => ("NODE", "node --no-warnings --experimental-wasm-jspi --import ./weave.mjs"),
        Node20 => ("NODE20", "node20 --no-warnings --experimental-wasm-modules --import ./weave.mjs"),
        Bun => ("BUN", "bun --preload ./weave.mjs"),
        Deno => ("DENO", "deno run --allow-all --config deno.json --preload ./weave.mjs"),
    };
    let mut command = session.create_tool_command(variable, line);
    command.arg(resolve_path("tests/loader/runtimes.mjs")).args(scenario.split(' ')).env_remove("WEAVE_STATE");
    command.env("DENO_DIR", session.get_path("deno-cache")).env("DENO_NO_UPDATE_CHECK", "1").env("DO_NOT_TRACK", "1");
    command
}

/// Returns standard output, without its newline.
fn run_scenario(session: &Session, runtime: Runtime, scenario: &str) -> String {
    let output = run_checked(&mut create_command(session, runtime, scenario));
    assert!(!decode_stderr(&output).contains("weave:"), "{runtime:?} {scenario}: {}", decode_stderr(&output));
    String::from_utf8(output.stdout).unwrap().trim_end().to_owned()
}

fn read_report(session: &Session, paths: &str) -> Value {
    run_checked(&mut session.create_command(&format!("report {paths} --report run.json")));
    session.read_json("run.json")
}

fn read_state(session: &Session) -> Value {
    read_report(session, "woven.wasm weave-state")["state"].take()
}

fn read_tick_count(session: &Session) -> Value {
    read_state(session)["count.calls"][0]["value"].take()
}

#[test]
#[ignore = "needs Node 20 and 24, Bun and Deno"]
fn state_records_how_the_process_ended() {
    let session = create_session("counter", "-a count --single-memory");
    for runtime in RUNTIMES {
        let endings = [
            ("empty", 0, "exited"),
            ("exit", 3, "exited"),
            ("listener", 0, "exited"),
            ("trap", 1, "trapped"),
            ("throw", 1, "threw"),
            ("reject", 1, "threw"),
        ];
        for (ending, status, kind) in endings {
            let output = capture_output(&mut create_command(&session, runtime, &format!("ends {ending}")));
            assert_eq!(output.status.code(), Some(status), "{runtime:?} {ending}: {output:?}");
            let report = read_report(&session, "woven.wasm weave-state");
            assert_eq!(report["state"]["count.calls"][0]["value"], 1, "{runtime:?} {ending}");
            assert_eq!(report["ended"]["kind"], kind, "{runtime:?} {ending}");
            assert!(kind != "exited" || report["ended"]["status"] == status, "{runtime:?} {ending}");
        }
    }
}

#[test]
#[ignore = "needs Node 20 and 24, Bun and Deno"]
fn sigterm_saves_state_and_keeps_its_effect() {
    let session = create_session("counter", "-a count --single-memory");
    for runtime in RUNTIMES {
        let busy_ending = matches!(runtime, Node | Node20).then_some("busy");
        for ending in ["idle", "handler", "removedHandler"].into_iter().chain(busy_ending) {
            let mut command = create_command(&session, runtime, &format!("ends {ending}"));
            let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
            BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
            run_checked(Command::new("sh").args(["-c", &format!("kill -TERM {}", child.id())]));
            let status = child.wait().unwrap();
            let report = read_report(&session, "woven.wasm weave-state");
            let expected = match ending {
                "handler" => (Some(5), None, &json!("exited")),
                _ => (None, Some(SIGTERM), &json!("interrupted")),
            };
            assert_eq!((status.code(), status.signal(), &report["ended"]["kind"]), expected, "{runtime:?} {ending}");
            assert_eq!(report["state"]["count.calls"][0]["value"], 1, "{runtime:?} {ending}");
        }
    }
}

#[test]
#[ignore = "needs Node 20 and 24, Bun and Deno"]
fn other_realms_and_workers_are_counted() {
    let session = create_session("counter", "-a count --single-memory");
    for runtime in RUNTIMES {
        // conda-forge's Bun 1.3.11 crashes when any worker exits, also without the loader.
        for (scenario, tick_count) in [("realms", 4)].into_iter().chain((runtime != Bun).then_some(("worker", 2))) {
            run_scenario(&session, runtime, scenario);
            assert_eq!(read_tick_count(&session), tick_count, "{runtime:?} {scenario}");
        }
    }
}

#[test]
#[ignore = "needs Node 20 and 24, and Deno"]
fn module_imported_as_es_module_prints_and_is_saved() {
    for (runtime, options) in [(Node, ""), (Node20, "--single-memory"), (Deno, "")] {
        let session = create_session("counter", &format!("-a count -a trace {options}"));
        let output = run_checked(&mut create_command(&session, runtime, "import"));
        assert!(output.stdout == b"42\n" && decode_stderr(&output).contains("tick(1)"), "{runtime:?}: {output:?}");
        assert_eq!(read_tick_count(&session), 1, "{runtime:?}");
    }
}

#[test]
#[ignore = "needs Node 24"]
fn evicted_instances_have_exact_sums_and_small_state() {
    // With `profile`, each snapshot has 64 KiB of private memory.
    for (options, instance_count) in [("-a count", 20_000), ("-a count -a profile", 1_500)] {
        let session = create_session("counter", options);
        run_scenario(&session, Node, &format!("many {instance_count}"));
        assert_eq!(read_tick_count(&session), 2 * instance_count + instance_count / 100);
        let state_files = std::fs::read_dir(session.get_path("weave-state")).unwrap();
        let state_bytes: u64 = state_files.map(|entry| entry.unwrap().metadata().unwrap().len()).sum();
        assert!(state_bytes < 8 << 20, "{options}: {state_bytes} bytes");
    }
}

#[test]
#[ignore = "needs Node 24"]
fn listener_count_may_exceed_one_byte() {
    let session = create_session("counter", "-a count");
    let declarations = (0..300).map(|index| format!("[[function]]\nsignature = 'on_{index}()'\n"));
    let calls = Vec::from_iter((0..300).map(|index| format!("on_{index}()"))).join("; ");
    let advice = format!("[[advice]]\nbefore = 'execution(tick)'\ndo = '{calls}'");
    session.write("events.toml", String::from_iter(declarations) + &advice);
    weave_program(&session, "counter", "-a events.toml", "woven.wasm");
    assert_eq!(run_scenario(&session, Node, "listeners 300"), "300");
}

/// Returns the states of both modules after a scenario of `faults.mjs`.
fn run_faults(runtime: Runtime, scenario: &str, options: &str) -> [Value; 2] {
    let options = format!("{COUNTING_ASPECTS} {options}");
    let session = create_session("faults", &options);
    weave_program(&session, "caller", &options, "caller.wasm");
    run_scenario(&session, runtime, &format!("faults {scenario}"));
    let caller_state = (scenario == "linked").then(|| read_report(&session, "caller.wasm weave-state")["state"].take());
    [read_state(&session), caller_state.unwrap_or_default()]
}

#[test]
#[ignore = "needs Node 20 and 24, and Deno"]
fn counts_after_traps_equal_those_without_optimisation() {
    for scenario in ["entries", "formatting", "linked"] {
        let expected = run_faults(Node, scenario, "--opt none");
        // A frame that a trap left on the stack would be the parent of this function.
        let stacks = expected[0]["profile.instructions"].as_array().unwrap();
        let last_call = stacks.iter().find(|row| row["function"] == "get_status").unwrap();
        assert_eq!(last_call["parent"], Value::Null, "{scenario}");
        for (runtime, options) in [(Node, ""), (Node20, "--single-memory"), (Deno, "")] {
            assert_eq!(run_faults(runtime, scenario, options), expected, "{runtime:?} {scenario}");
        }
    }
}

#[test]
#[ignore = "needs Node 24"]
fn counts_are_exact_after_stack_overflow() {
    let session = create_session("faults", "-a coverage");
    let depth: u64 = run_scenario(&session, Node, "faults overflow").parse().unwrap();
    let state = read_state(&session);
    let rows = state["coverage.functions"].as_array().unwrap();
    let get_count = |name: &str| &rows.iter().find(|row| row["function"] == name).unwrap()["value"];
    assert_eq!([get_count("overflow"), get_count("commit"), get_count("get_status")], [depth, 0, 1]);
}

#[test]
#[ignore = "needs Node 24 and Bun"]
fn trap_without_offsets_is_unreported() {
    let session = create_session("faults", &format!("{COUNTING_ASPECTS} --single-memory"));
    run_scenario(&session, Bun, "faults entries");
    let output = capture_output(&mut session.create_command("report woven.wasm weave-state"));
    assert!(output.status.code() == Some(1) && decode_stderr(&output).contains("--opt none"), "{output:?}");
    weave_program(&session, "faults", &format!("{COUNTING_ASPECTS} --single-memory --opt none"), "woven.wasm");
    run_scenario(&session, Bun, "faults entries");
    assert_eq!(read_state(&session), run_faults(Node, "entries", "")[0]);
}

#[test]
#[ignore = "needs Node 24, Bun and Deno"]
fn jspi_tasks_have_the_counts_and_stacks_of_sequential_calls() {
    let aspects = format!("{COUNTING_ASPECTS} -a tasks.toml");
    let reference = create_session("tasks", &format!("{aspects} --opt none --single-memory"));
    let optimised = create_session("tasks", &aspects);
    for seed in [1, 100_000] {
        let failure_count = run_scenario(&reference, Node, &format!("tasks {seed} sequential"));
        assert!((10..190).contains(&failure_count.parse::<u32>().unwrap()), "{failure_count} tasks failed");
        let expected = read_state(&reference);
        for (runtime, session) in [(Node, &optimised), (Deno, &optimised), (Bun, &reference)] {
            assert_eq!(run_scenario(session, runtime, &format!("tasks {seed} suspending")), failure_count);
            assert!(read_state(session) == expected, "{runtime:?} with the seed {seed}");
        }
    }
}

#[test]
#[ignore = "needs Node 24, Chromium and Firefox"]
fn browsers_report_traps() {
    let [expected, _] = run_faults(Node, "entries", "--opt none");
    for browser in ["chromium", "firefox"] {
        let session = create_session("faults", COUNTING_ASPECTS);
        let mut node = session.create_tool_command("NODE", "node");
        let scripts = ["scenarios.entries(readFile)", "scenarios.manyInstances(readFile)"];
        run_checked(node.arg(resolve_path("tests/loader/browsers.mjs")).arg(browser).args(scripts));
        assert_eq!(read_report(&session, "woven.wasm 0.state")["state"], expected, "{browser}");
        let functions = read_report(&session, "woven.wasm 1.state")["state"]["coverage.functions"].take();
        let row = functions.as_array().unwrap().iter().find(|row| row["function"] == "descend").unwrap();
        assert_eq!(row["value"], 500, "{browser}");
    }
}
