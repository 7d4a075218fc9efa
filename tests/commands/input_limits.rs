//! Input that exceeds a limit is rejected with an error that states the limit.

use crate::fixtures::{SQUARES, repeat_item};
use crate::session::Session;
use std::fs::File;

#[track_caller]
fn assert_limit_error(session: &mut Session, line: &str, reason: &str) {
    session.transcript.clear();
    session.run_weave(line, 1);
    assert_eq!(session.transcript.matches(reason).count(), 1, "{}", session.transcript);
}

fn format_advice(pointcut: &str, code: &str) -> String {
    format!("\n[[advice]]\nbefore = '{pointcut}'\ndo = '{code}'\n")
}

#[test]
fn aspect_over_limit_is_rejected() {
    let large = format!("params.p = '{}'\n", "a".repeat(1 << 20));
    let doubling = repeat_item(40, |index| format!("pointcuts.p{index} = 'p{0} || p{0}'\n", index + 1))
        + "pointcuts.p40 = 'tail()'";
    let table = |entries| "[params.t]\n".to_owned() + &repeat_item(entries, |index| format!("{index} = 1\n"));
    let mut session = Session::with_files(&[("squares.wat", SQUARES)]);
    for (aspect, reason) in [
        ("#".repeat(5 << 20), "larger than 4 MiB"),
        ("a = ".to_owned() + &"[".repeat(10_000), "recursion depth"),
        (repeat_item(1001, |index| format!("state.s{index} = 'u32'\n")), "at most 1,000 entries"),
        ("[[tracematch]]\n".repeat(101), "at most 100 entries"),
        (table(10_001), "at most 10,000 entries"),
        (table(10_000) + &format_advice("call(*)", &"t[1];".repeat(50)), "exceeds 8 MiB"),
        (large.clone() + &format_advice("call(*)", "p; p; p").repeat(9), "exceeds 8 MiB"),
        (large + &format_advice(&format!("call({})", "{p}".repeat(9)), ""), "exceeds 8 MiB"),
        (doubling, "more than 20000 terms"),
        (format_advice("call(*)", &"(".repeat(10_000)), "128 levels"),
        (format_advice("call(*)", &"let a = 1;".repeat(1001)), "at most 1,000 names"),
        (format_advice(&format!("call(*) && args({})", "_,".repeat(1001)), ""), "at most 1,000 values"),
        (format_advice("call(*)", "").repeat(501), "at most 500 advice"),
    ] {
        session.write("a.toml", aspect);
        assert_limit_error(&mut session, "-a a.toml squares.wat", reason);
    }
}

#[test]
fn module_over_limit_is_rejected() {
    let code = "state.n = 'f64'".to_owned() + &format_advice("instr(nop)", &"n = n * 1.5 + 0.5;".repeat(1000));
    let nops = format!(
        "(module {})",
        repeat_item(100, |index| format!("(func (export \"f{index}\") {})", "nop ".repeat(1000)))
    );
    let mut session = Session::with_files(&[("long.toml", &code), ("nops.wat", &nops)]);
    session.write("sections.wasm", [&b"\0asm\x01\0\0\0"[..], &b"\0\x01\0".repeat(100_001)].concat());
    let nest = |inner: Vec<u8>, _| {
        let size = [inner.len() as u8 | 0x80, (inner.len() >> 7) as u8];
        [&b"\0asm\x0d\0\x01\0\x04"[..], &size, &inner].concat()
    };
    session.write("nested.wasm", (0..900).fold(b"\0asm\x0d\0\x01\0".to_vec(), nest));
    assert_limit_error(&mut session, "-a count sections.wasm", "more than 100,000 sections");
    assert_limit_error(&mut session, "-a count nested.wasm", "more than 100 levels");
    assert_limit_error(&mut session, "-a long.toml nops.wat", "cannot weave `f0`: it would be larger");
}

#[test]
#[cfg(unix)]
fn oversized_or_unbounded_file_is_rejected() {
    let mut session = Session::with_files(&[("squares.wat", SQUARES), ("a.toml", "libraries.l = 'huge.lcov'")]);
    File::create(session.get_path("huge.lcov")).unwrap().set_len(9 << 30).unwrap();
    session.run_unrecorded("-a count squares.wat -o woven.wasm");
    for line in [
        "-a count huge.lcov",
        "-a count /dev/zero",
        "-a /dev/zero squares.wat",
        "-a a.toml squares.wat",
        "-a count squares.wat --names huge.lcov",
        "-a count squares.wat --debug-file huge.lcov",
        "run woven.wasm --merge --report huge.lcov",
        "report woven.wasm huge.lcov",
        "diff huge.lcov huge.lcov",
    ] {
        assert_limit_error(&mut session, line, "it is larger than");
    }
}

#[test]
fn oversized_output_is_rejected_before_code_generation() {
    let module = format!(
        "(module {})",
        repeat_item(1000, |index| format!("(func (export \"f{index}\") {})", "nop ".repeat(200)))
    );
    let states = repeat_item(900, |index| format!("state.s{index} = {{ type = 'u64', per = 'shadow' }}\n"));
    let counts = repeat_item(900, |index| format!("s{index} += 1;"));
    for (states, code, excess) in [
        (states, counts, "more than 100,000,000 rows"),
        ("state.n = 'u64'\n".to_owned(), "n = n * n + 1;".repeat(2000), "larger than the 1 GiB"),
        ("state.n = 'u64'\n".to_owned(), "n = n * n + 1;".repeat(10_000), "`f0`: its advice has more than 8,000,000"),
    ] {
        let aspect = states + &format_advice("instr(*)", &code);
        let mut session = Session::with_files(&[("a.toml", &aspect), ("a.wat", &module)]);
        session.assert_rejected("-a a.toml a.wat -o out.wasm", "out.wasm");
        assert!(session.transcript.contains(excess), "{}", session.transcript);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn out_of_memory_is_an_error() {
    let session = Session::with_files(&[]);
    File::create(session.get_path("large.wasm")).unwrap().set_len(1 << 30).unwrap();
    let script = ["-c", "ulimit -v 900000; exec \"$0\" -a count large.wasm", env!("CARGO_BIN_EXE_weave")];
    let output = std::process::Command::new("sh").args(script).current_dir(&session.directory).output().unwrap();
    assert_eq!((output.status.code(), &output.stderr[..]), (Some(1), &b"error: out of memory\n"[..]));
}

#[test]
#[cfg(target_os = "linux")]
fn module_runs_under_address_space_limit() {
    let grow =
        r#"(module (memory 1) (func (export "f") (result i32) (drop (memory.grow (i32.const 2000))) (memory.size)))"#;
    let session = Session::with_files(&[("grow.wat", grow)]);
    let script = ["-c", "ulimit -v 2000000; exec \"$0\" run -a count grow.wat --invoke f", env!("CARGO_BIN_EXE_weave")];
    let mut command = std::process::Command::new("sh");
    command.args(script).current_dir(&session.directory).env("RAYON_NUM_THREADS", "2");
    assert_eq!(testkit::process::run_checked(&mut command).stdout, b"2001\n");
}

#[test]
fn demangled_name_length_is_bounded() {
    // Each template argument contains the previous one twice, so the demangled name grows exponentially.
    let arguments = ('2'..='9').chain('A'..='Z').map(|digit| format!("S0_IS{digit}_S{digit}_E"));
    let doubling = format!("_Z1fI1AI1BS1_E{}Evv", arguments.collect::<String>());
    assert_eq!(format::module::demangle(&doubling), doubling);
    assert_eq!(format::module::demangle(&"€".repeat(1 << 20)), "€".repeat(16 * 1024 / 3));
}
