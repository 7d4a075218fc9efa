//! Runs the `weave` binary in a temporary directory, and records a transcript for a snapshot.

use serde_json::Value;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use tempfile::TempDir;
use testkit::paths::{find_tool, list_entries, resolve_path};
use testkit::process::run_checked;

pub struct Session {
    pub directory: TempDir,
    pub transcript: String,
}

impl Session {
    pub fn with_files(files: &[(&str, &str)]) -> Session {
        let session = Session { directory: TempDir::new().unwrap(), transcript: String::new() };
        files.iter().for_each(|(name, text)| session.write(name, text));
        session
    }

    /// Copies each of `paths` from the repository to the same relative path.
    pub fn with_repository_files(paths: &[&str]) -> Session {
        let session = Session::with_files(&[]);
        for path in paths {
            session.copy(path, path);
        }
        session
    }

    /// Copies `path`, which is relative to the repository root, to `name`.
    pub fn copy(&self, path: &str, name: &str) {
        self.write(name, fs::read(resolve_path(path)).unwrap());
    }

    pub fn get_path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        let path = self.get_path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.get_path(name)).unwrap_or_else(|error| panic!("{name}: {error}\n{}", self.transcript))
    }

    pub fn read_json(&self, name: &str) -> Value {
        serde_json::from_slice(&self.read(name)).unwrap()
    }

    pub fn list_files(&self) -> Vec<String> {
        let paths = list_entries(self.directory.path()).unwrap();
        paths.iter().map(|path| path.file_name().unwrap().to_str().unwrap().to_owned()).collect()
    }

    /// Splits `line` into arguments at whitespace. Text in single quotes is one argument.
    pub fn create_command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_weave"));
        for (index, part) in line.split('\'').enumerate() {
            if index % 2 == 1 {
                command.arg(part)
            } else {
                command.args(part.split_whitespace())
            };
        }
        command.current_dir(&self.directory).env_clear().env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"));
        command.env("HOST_ONLY", "not for the guest");
        command
    }

    /// Asserts that the exit status is `status`, and returns standard output. In the transcript, lines of standard
    /// error start with `!`.
    #[track_caller]
    pub fn run_weave(&mut self, line: &str, status: i32) -> String {
        let output = self.create_command(line).output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        self.transcript += &format!("$ weave {}\n{stdout}", line.trim_end());
        self.transcript.extend(stderr.lines().map(|line| format!("! {line}").trim_end().to_owned() + "\n"));
        self.transcript += &format!("[exit {status}]\n\n");
        assert_eq!(output.status.code(), Some(status), "{}", self.transcript);
        stdout
    }

    /// Like `run_weave` with status 0, but omits the command from the transcript.
    #[track_caller]
    pub fn run_unrecorded(&mut self, line: &str) -> String {
        let length = self.transcript.len();
        let stdout = self.run_weave(line, 0);
        self.transcript.truncate(length);
        stdout
    }

    pub fn read_text(&self, name: &str) -> String {
        String::from_utf8(self.read(name)).unwrap()
    }

    /// `line` is the default name of an external program and its arguments. The environment variable `variable`
    /// overrides the program.
    pub fn create_tool_command(&self, variable: &str, line: &str) -> Command {
        let (program, args) = line.split_once(' ').unwrap_or((line, ""));
        let mut command = Command::new(find_tool(variable, program));
        command.args(args.split_whitespace()).current_dir(&self.directory);
        if variable == "CLANG" {
            // When it links with `-O`, clang runs any wasm-opt that it finds, which drops names and DWARF. It searches
            // `COMPILER_PATH` before `PATH`. `--no-wasm-opt` is not an option: with it, clang 19 does not link at all.
            command.env("COMPILER_PATH", concat!(env!("CARGO_MANIFEST_DIR"), "/tests/commands/stub-tools"));
        }
        command
    }

    /// Runs an external program, asserts that it succeeds, and returns its standard output.
    #[track_caller]
    pub fn run_tool(&self, variable: &str, line: &str) -> String {
        String::from_utf8(run_checked(&mut self.create_tool_command(variable, line)).stdout).unwrap()
    }

    pub fn record_file(&mut self, name: &str) {
        self.transcript += &format!("$ cat {name}\n{}\n", self.read_text(name));
    }

    /// Asserts that the command exits with status 1, does not modify `output_name`, and creates and removes no file.
    #[track_caller]
    pub fn assert_rejected(&mut self, line: &str, output_name: &str) {
        self.write(output_name, "original contents");
        let files = self.list_files();
        assert_eq!(self.run_weave(line, 1), "");
        assert_eq!(
            (self.read(output_name), self.list_files()),
            (b"original contents".to_vec(), files),
            "{}",
            self.transcript
        );
    }
}
