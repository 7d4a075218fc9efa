//! The files that `weave` reads and writes, and their contents after a failure.

use crate::fixtures::SQUARES;
use crate::session::Session;
use insta::assert_snapshot;
use serde_json::json;
use std::fs;
use std::io::Read;
use std::os::unix::fs::symlink;
use std::process::{Command, Stdio};

/// The session also has `squares.woven.wasm` and its run report `r.json`.
fn create_session() -> Session {
    let mut session = Session::with_files(&[("squares.wat", SQUARES)]);
    session.run_unrecorded("-a count squares.wat");
    session.run_unrecorded("run squares.woven.wasm --report r.json --invoke sum 3");
    session
}

#[test]
fn output_path_conflicts_are_rejected() {
    let mut session = Session::with_files(&[
        ("squares.wat", SQUARES),
        ("a.toml", "libraries.l = 'library.wat'"),
        ("library.wat", "(module)"),
        ("names.txt", "0:square"),
        ("map.json", r#"{ "mappings": "" }"#),
    ]);
    session
        .write("mapped.wasm", wat::parse_str(r#"(module (func) (@custom "sourceMappingURL" "\08map.json"))"#).unwrap());
    for (target, link) in [("squares.wat", "squares.woven.wasm"), ("squares.wat", "link.txt"), ("new", "dangling")] {
        symlink(target, session.get_path(link)).unwrap();
    }
    let read_all_files = |session: &Session| {
        session.list_files().into_iter().map(|name| fs::read(session.get_path(name)).ok()).collect::<Vec<_>>()
    };
    let before = read_all_files(&session);
    for line in [
        "-a count squares.wat",
        "-a count squares.wat -o squares.wat --weave-report squares.wat",
        "-a a.toml squares.wat -o a.toml",
        "-a a.toml squares.wat -o library.wat",
        "-a count squares.wat --names names.txt -o names.txt",
        "-a count mapped.wasm --weave-report map.json",
        "-a count mapped.wasm -o out.wasm --weave-report out.wasm.map",
        "-a count squares.wat -o new --weave-report dangling",
        "explain -a count squares.wat --dot ./squares.wat",
        "run -a count squares.wat --report link.txt --invoke sum 1",
        "run -a count squares.wat --report r.json --log-compilation ./r.json --invoke sum 1",
    ] {
        session.run_weave(line, 1);
        assert_eq!(read_all_files(&session), before, "{line}");
    }
    session.run_unrecorded("-a count squares.wat -o link.txt");
    assert!(session.read("squares.wat").starts_with(b"\0asm"));
    assert_snapshot!(session.transcript);
}

#[test]
fn source_files_are_read_only_from_source_directories() {
    let wat = r#"(module (func (export "run") nop nop nop nop nop nop nop nop))"#;
    let mut session = Session::with_files(&[
        ("secret.c", "SECRET"),
        ("app-2/secret.c", "SECRET"),
        ("app/open.c", "OPEN"),
        ("app/other/other.c", "OTHER"),
        ("app/m.wat", wat),
        ("app/rule.toml", "declare = [{ warning = 'instr(nop)', message = 'no' }]"),
    ]);
    let root = session.directory.path().to_owned();
    symlink("../secret.c", root.join("app/link.c")).unwrap();
    symlink("..", root.join("app/up")).unwrap();
    session.run_tool("MKFIFO", "mkfifo app/fifo");
    let absolute = root.join("secret.c");
    let sources =
        json!(["open.c", "../secret.c", "../app-2/secret.c", absolute, "link.c", "up/secret.c", "fifo", "/dev/zero"]);
    // Each `nop` is on the first line of the next source.
    let mut mappings = Vec::new();
    vlq::encode(wat::parse_str(wat).unwrap().len() as i64 - 9, &mut mappings).unwrap();
    let mappings = String::from_utf8(mappings).unwrap() + "AAA" + &",CCAA".repeat(7);
    session.write("app/m.map", json!({ "sources": sources, "mappings": mappings }).to_string());
    let line = "run -a coverage -a rule.toml m.wat --debug-file m.map --invoke run --report r.html";
    for (directory, is_shown) in [("", true), ("--source-dir .", true), ("--source-dir other", false)] {
        let output =
            session.create_command(&format!("{line} {directory}")).current_dir(root.join("app")).output().unwrap();
        for text in [String::from_utf8(output.stderr).unwrap(), session.read_text("app/r.html")] {
            assert!(text.contains("up/secret.c") && !text.contains("SECRET"), "{text}");
            assert_eq!(text.contains("OPEN"), is_shown, "{text}");
        }
        let mut weave = session.create_command(&format!("-a rule.toml m.wat --debug-file m.map {directory}"));
        let text = String::from_utf8(weave.current_dir(root.join("app")).output().unwrap().stderr).unwrap();
        assert!(text.contains("up/secret.c") && text.contains("OPEN") == is_shown, "{text}");
    }
    session.run_unrecorded("run -a coverage app/m.wat --debug-file app/m.map --invoke run --report r.html");
    assert!(session.read_text("r.html").contains("SECRET"));
}

#[test]
fn closed_pipe_does_not_change_exit_status() {
    let session = create_session();
    for (line, status) in [
        ("-a count squares.wat -o /dev/stdout", 0),
        ("-a count squares.wat", 0),
        ("-a count absent.wat", 1),
        ("run -a count -a trace squares.wat --print-compilation --invoke sum 3", 0),
        ("bench -a count squares.wat --rounds 1 --invoke sum 3", 0),
        ("explain -a count squares.wat sum", 0),
        ("diff r.json r.json", 0),
        ("aspects", 0),
        ("loader", 0),
        ("--help", 0),
    ] {
        let (_, pipe) = std::io::pipe().unwrap();
        let ended = session.create_command(line).stdout(pipe.try_clone().unwrap()).stderr(pipe).status().unwrap();
        assert_eq!(ended.code(), Some(status), "{line}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn full_disk_or_kill_leaves_files_unchanged() {
    let mut session = create_session();
    session.write("out.wasm", "original contents");
    session.write("large.wat", format!("(module (memory 9) (data (i32.const 0) \"{}\"))", "x".repeat(500_000)));
    let files = session.list_files();
    session.assert_rejected("-a count squares.wat -o out.wasm --weave-report /dev/full", "out.wasm");
    assert!(session.transcript.contains("No space left"));

    // A write beyond the file size limit raises SIGXFSZ, which kills the process. If the signal is ignored, the write
    // fails.
    for (prelude, status) in [("", None), ("trap '' XFSZ;", Some(1))] {
        let script = format!("{prelude} ulimit -c 0; ulimit -f 8; exec \"$0\" -a count large.wat -o out.wasm");
        let mut shell = Command::new("sh");
        let output = shell.args(["-c", &script, env!("CARGO_BIN_EXE_weave")]).current_dir(&session.directory).output();
        assert_eq!(output.unwrap().status.code(), status);
    }

    // The output fills the pipe, so the process blocks until it is killed.
    let mut command = session.create_command("-a count large.wat -o /dev/stdout --weave-report out.wasm");
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    child.kill().and_then(|()| child.wait()).unwrap();
    assert_eq!((session.read_text("out.wasm").as_str(), session.list_files()), ("original contents", files));
}

#[test]
#[cfg(target_os = "linux")]
fn bom_crlf_and_non_ascii_paths_do_not_change_the_report() {
    use std::os::unix::ffi::OsStrExt;
    let aspect = "name = 'größe'\nstate.n = { type = 'u32', per = 'function' }\n[[tracematch]]\n  \
                  symbols.s = { before = 'execution(平方)' }\n  pattern = '''\n  s\n  s'''\n  do = '''\n  // one\n  n += 1\n'''\n";
    let result = |stem: &[u8], save: fn(&str) -> String| {
        let session = Session::with_files(&[]);
        let path = |end: &str| session.get_path(std::ffi::OsStr::from_bytes(&[stem, end.as_bytes()].concat()));
        for (end, text) in [(".toml", aspect), (".wat", SQUARES), (".symbols", "0:平方\n2:Σ\n")] {
            fs::write(path(end), save(text)).unwrap();
        }
        let mut command = session.create_command("run");
        command.arg(path(".wat")).arg("-a").arg(path(".toml")).arg("--names").arg(path(".symbols"));
        let output = command.arg("--report").arg(path(".txt")).args(["--invoke", "sum", "3"]).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        fs::read_to_string(path(".txt")).unwrap()
    };
    let clean = result(b"plain", str::to_owned);
    assert!(clean.contains("2  100.0%  平方"), "{clean}");
    let on_windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n").replace("  ", "\t"));
    assert_eq!(result("мой файл".as_bytes(), on_windows), clean);
    assert_eq!(result(b"caf\xe9", str::to_owned), clean);
}
