//! Programs that Emscripten (`$EMXX`) builds, under the loader. The sources are in `tests/emscripten`.

use crate::session::Session;
use serde_json::Value;
use testkit::process::run_checked;

/// Builds `source` as `app.js` and `original.wasm`.
fn build_program(source: &str, flags: &str) -> Session {
    let mut session = Session::with_files(&[]);
    for name in [source, "outcomes.toml", "callees.toml", "replace_slot.js"] {
        session.copy(&format!("tests/emscripten/{name}"), name);
    }
    // Without the C++ libraries, a cold cache builds only libc.
    session.run_tool("EMXX", &format!("em++ -nostdlib++ -sDEFAULT_TO_CXX=0 {flags} -x c {source} -o app.js"));
    session.write("original.wasm", session.read("app.wasm"));
    session.run_unrecorded("loader -o weave.mjs");
    session
}

/// Weaves with `options`, and returns the weave report.
fn weave_program(session: &mut Session, options: &str) -> String {
    session.run_unrecorded(&format!("{options} original.wasm -o app.wasm"))
}

/// Returns standard output and standard error.
fn run_program(session: &Session, arguments: &str) -> (String, String) {
    _ = std::fs::remove_dir_all(session.get_path("weave-state"));
    let line = format!("node --import ./weave.mjs app.js {arguments}");
    let output = run_checked(&mut session.create_tool_command("NODE", &line));
    (String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap())
}

fn read_state(session: &mut Session, name: &str) -> Value {
    session.run_unrecorded("report app.wasm weave-state --report report.json");
    session.read_json("report.json")["state"][name].take()
}

/// Returns the exit status of a weave with a `declare` error at `pointcut`.
fn check_rule(session: &Session, pointcut: &str, options: &str) -> Option<i32> {
    session.write("rule.toml", format!("declare = [{{ error = '{pointcut}', message = 'forbidden' }}]"));
    session
        .create_command(&format!("-a rule.toml {options} original.wasm -o checked.wasm"))
        .output()
        .unwrap()
        .status
        .code()
}

const JUMPS_OUTPUT: &str = "parsed 0\n= 109\nparsed 0\n= 109\nparsed 10\n= 110\nskipped 1\n= 10\nwide 8\n= b00000008\n";
const JUMPS_ADVICE_OUTPUT: &str = "call -1, depth 0\ncall threw, depth 0\n\
    call -1, depth 0\nvariable execution ended\ncall threw, depth 0\n\
    call 0, depth 0\naround 9\nreturned 109\n\
    call 0, depth 0\nvariable execution ended\naround 9\nreturned 109\n\
    call 1, depth 0\naround 10\nreturned 110\n";

#[test]
#[ignore = "needs Emscripten"]
fn invoke_is_a_call_of_its_target() {
    for (flags, names) in [
        ("-g2", ""),
        ("-g2 -sWASM_BIGINT=0", ""),
        ("-O3 -g2 -sWASM_BIGINT=0 -sDYNCALLS", ""),
        ("-O3 --emit-symbol-map", "--names app.js.symbols"),
    ] {
        let mut session = build_program("jumps.c", flags);
        for strategy in ["", "--opt none --cflow stacks --around closure"] {
            let report = weave_program(&mut session, &format!("-a outcomes.toml {names} {strategy}"));
            assert!(report.contains("needs     legacy-exceptions"), "{report}");
            assert_eq!(run_program(&session, ""), (JUMPS_OUTPUT.into(), JUMPS_ADVICE_OUTPUT.into()), "{flags}");
        }

        let report =
            weave_program(&mut session, &format!("-a fail --set fail.functions=parse_number -a depth {names}"));
        assert!(!report.contains("exceptions"), "{report}");
        assert!(!run_program(&session, "").0.contains("parsed"), "{flags}");
        assert_eq!(read_state(&mut session, "fail.failed"), 5, "{flags}");

        assert_eq!(check_rule(&session, "call(parse_number) && within(call_constant)", names), Some(1), "{flags}");
        assert_eq!(check_rule(&session, "call(skip_number) && within(call_constant)", names), Some(0), "{flags}");
        assert_eq!(check_rule(&session, "call(skip_number) && within(call_variable)", names), Some(1), "{flags}");
        assert_eq!(check_rule(&session, "call(add_wide) && within(call_wide)", names), Some(1), "{flags}");
        if !names.is_empty() {
            assert_invokes_are_found_without_names(&mut session);
        }
    }
}

fn assert_invokes_are_found_without_names(session: &mut Session) {
    let symbols = session.read_text("app.js.symbols");
    let find_index = |name: &str| symbols.lines().find_map(|line| line.strip_suffix(name)?.strip_suffix(':')).unwrap();
    let (callee, caller) = (find_index("parse_number"), find_index("call_constant"));
    assert_eq!(check_rule(session, &format!("call(#{callee}) && within(#{caller})"), ""), Some(1));
    weave_program(session, &format!("-a fail --set fail.functions=#{callee}"));
    run_program(session, "");
    assert_eq!(read_state(session, "fail.failed"), 5);
}

#[test]
#[ignore = "needs Emscripten"]
fn invoke_that_asyncify_suspends_is_one_call() {
    let mut session = build_program("jumps.c", "-g2 -sASYNCIFY -DSUSPENDS");
    weave_program(&mut session, "-a outcomes.toml");
    assert_eq!(run_program(&session, ""), (JUMPS_OUTPUT.into(), JUMPS_ADVICE_OUTPUT.into()));
}

#[test]
#[ignore = "needs Emscripten"]
fn invoke_follows_changes_to_the_table_and_restores_stacks() {
    let library = "-sDEFAULT_LIBRARY_FUNCS_TO_INCLUDE=$setWasmTableEntry,$convertJsFunctionToWasm";
    let mut session = build_program("jumps.c", &format!("-g2 --pre-js replace_slot.js {library}"));
    weave_program(&mut session, "-a callees.toml");
    let format_return = |callee, length| format!("calling {callee}\naround {length}\n{callee} returned {length}\n");
    let skipped = format_return("skip_number", 11) + &format_return("skip_number", 10).repeat(2);
    assert_eq!(run_program(&session, "skip_number").1, skipped);
    let hosted = "calling (outside)\n(outside) threw\n".to_owned() + &format_return("(outside)", 42).repeat(2);
    assert_eq!(run_program(&session, "host").1, hosted);

    let report = weave_program(&mut session, "-a profile");
    assert!(!report.contains("exceptions"), "{report}");
    run_program(&session, "");
    session.run_unrecorded("report app.wasm weave-state --report stacks.folded");
    let stacks = session.read_text("stacks.folded");
    assert!(stacks.contains("main;call_wide;add_wide ") && !stacks.contains("reject_number;call"), "{stacks}");
}

#[test]
#[ignore = "needs Emscripten"]
fn strace_and_descriptors_decode_system_calls() {
    for flags in ["-g2", "-O3 -g2 -sWASM_BIGINT=0"] {
        let mut session = build_program("files.c", flags);
        weave_program(&mut session, "-a strace");
        let (_, trace) = run_program(&session, "");
        for expected in [
            r#"__syscall_openat(AT_FDCWD, "data/a.txt", O_RDWR|O_CREAT|O_TRUNC) = 3"#,
            r#"__syscall_openat(AT_FDCWD, "missing", O_RDONLY) = ENOENT"#,
            "fd_seek(3, 4294967297, SEEK_SET) = 4294967297",
            "fd_pwrite(3, 3 bytes, at 4) = 3",
            "__syscall_ftruncate64(3, 5) = 0",
            "__syscall_pipe() = [3, 4]",
        ] {
            assert_eq!(trace.lines().filter(|line| *line == expected).count(), 1, "{flags}: {expected} in {trace}");
        }
        weave_program(&mut session, "-a descriptors");
        assert_eq!(run_program(&session, "").1, "", "{flags}");
        assert_eq!(run_program(&session, "use-after-close").1.matches("descriptor 3 is closed").count(), 2, "{flags}");
    }
}

#[test]
#[ignore = "needs Emscripten"]
fn glue_is_no_complete_wasi_host_and_calls_back() {
    let mut session = build_program("callback.c", "-g2 -sSAFE_HEAP");
    let pointcut = "execution(on_line) && cflow(execution(write_lines))";
    session.write("lines.toml", format!("advice = [{{ before = '{pointcut}', do = 'print(\"{{clock() > 0}}\")' }}]"));
    weave_program(&mut session, "-a lines.toml");
    session.write(
        "app.js",
        "var Module = { print: () => Module._on_line() };\n".to_owned() + &session.read_text("app.js"),
    );
    assert_eq!(run_program(&session, "").1, "true\ntrue\n");
}
