//! Debug information in woven modules, read with independent tools.

use crate::session::Session;
use addr2line::gimli::{self, EndianSlice, LittleEndian};
use std::collections::BTreeMap;
use wasmparser::{Operator, Parser, Payload};

/// Together these options insert code everywhere, renumber functions, and move bodies into new functions.
const WEAVE_OPTIONS: [&str; 4] =
    ["-a count", "-a coverage -a profile -a gas", "-a trace -a memory", "-a twice.toml --around switch"];
const TWICE: &str =
    "advice = [{ around = 'execution(*) && args(_, _)', do = 'if clock() == 0 { proceed(); }; proceed()' }]";

const PROGRAM: &str = "#include <stdio.h>
static inline int ratio(int a, int b) {
  return a / b;
}
__attribute__((noinline)) int sum(int from, int step) {
  int total = 0;
  for (int i = from; i > -5; i -= step) {
    int part = ratio(100, i);
    printf(\"%d\\n\", part);
    total += part;
  }
  return total;
}
int main(int argc, char **argv) {
  return sum(argc + 2, argc) + 1;
}
";

type Reader<'a> = EndianSlice<'a, LittleEndian>;
/// The name of an instruction, and its function and source location in each inlined frame.
type LocatedInstruction = (String, Vec<String>);

struct Module<'a> {
    custom_sections: BTreeMap<&'a str, &'a [u8]>,
    code_start: usize,
    /// The offset and name of each instruction. Branches are omitted, because counter placement rewrites them.
    instructions: Vec<(usize, String)>,
}

impl<'a> Module<'a> {
    fn read(wasm: &'a [u8]) -> Module<'a> {
        let mut module = Module { custom_sections: BTreeMap::new(), code_start: 0, instructions: Vec::new() };
        for payload in Parser::new(0).parse_all(wasm) {
            match payload.unwrap() {
                Payload::CustomSection(section) => _ = module.custom_sections.insert(section.name(), section.data()),
                Payload::CodeSectionStart { range, .. } => module.code_start = range.start,
                Payload::CodeSectionEntry(body) => {
                    for (operator, offset) in body.get_operators_reader().unwrap().into_iter_with_offsets().flatten() {
                        let name = format!("{operator:?}").split(' ').next().unwrap().to_owned();
                        let is_branch = name.starts_with("Br") || matches!(operator, Operator::Return | Operator::End);
                        module.instructions.extend((!is_branch).then_some((offset, name)));
                    }
                }
                _ => {}
            }
        }
        module
    }

    fn load_dwarf(&self) -> gimli::Dwarf<Reader<'a>> {
        let section = |id: gimli::SectionId| self.custom_sections.get(id.name()).copied().unwrap_or_default();
        gimli::Dwarf::load(|id| Ok::<_, ()>(EndianSlice::new(section(id), LittleEndian))).unwrap()
    }

    /// Groups the instructions by the DWARF subprogram that contains them.
    fn locate_instructions(&self) -> BTreeMap<String, Vec<LocatedInstruction>> {
        let (context, mut functions) =
            (addr2line::Context::from_dwarf(self.load_dwarf()).unwrap(), BTreeMap::<_, Vec<_>>::new());
        for (offset, name) in &self.instructions {
            let mut frame_iter = context.find_frames((offset - self.code_start) as u64).skip_all_loads().unwrap();
            let (mut frames, mut outermost) = (Vec::new(), None);
            while let Some(frame) = frame_iter.next().unwrap() {
                let name = frame.function.map(|function| function.raw_name().unwrap().into_owned());
                frames.push(format!(
                    "{name:?} {:?}",
                    frame.location.map(|location| (location.file, location.line, location.column))
                ));
                outermost = frame.dw_die_offset.map(|entry| format!("{name:?} {entry:?}"));
            }
            outermost
                .into_iter()
                .for_each(|function| functions.entry(function).or_default().push((name.clone(), frames.clone())));
        }
        functions
    }

    /// Returns the starting line and the location expression of each non-empty entry in the variables' location lists.
    fn list_variable_locations(&self) -> Vec<(Option<u32>, &'a [u8])> {
        let (dwarf, context, mut locations) =
            (self.load_dwarf(), addr2line::Context::from_dwarf(self.load_dwarf()).unwrap(), Vec::new());
        for unit in dwarf.units().map(|header| dwarf.unit(header.unwrap()).unwrap()) {
            let mut entries = unit.entries();
            while let Some(entry) = entries.next_dfs().unwrap() {
                let list = entry
                    .attr_value(gimli::DW_AT_location)
                    .and_then(|value| dwarf.attr_locations(&unit, value).unwrap());
                for entry in list.into_iter().flatten().flatten().filter(|entry| entry.range.begin < entry.range.end) {
                    let line = context.find_location(entry.range.begin).unwrap().map(|location| location.line);
                    locations.extend(line.map(|line| (line, entry.data.0.slice())));
                }
            }
        }
        locations
    }
}

/// Asserts that `output` has each instruction of `input`, in the same order and with the same source location.
#[track_caller]
fn assert_same_locations(input: &[u8], output: &[u8]) {
    let (input, output) = (Module::read(input), Module::read(output));
    let (before, after) = (input.locate_instructions(), output.locate_instructions());
    assert!(before.values().map(Vec::len).sum::<usize>() > 50);
    for (function, instructions) in &before {
        let mut woven = after[function].iter();
        assert_eq!(
            instructions.iter().find(|&expected| !woven.any(|actual| actual == expected)),
            None,
            "in {function}"
        );
    }
    assert_eq!(input.list_variable_locations(), output.list_variable_locations());
}

fn create_session(path: &str) -> Session {
    let session = Session::with_repository_files(&[path]);
    session.write("twice.toml", TWICE);
    session
}

#[test]
fn instructions_keep_source_line_and_inlined_frames() {
    let mut session = create_session("samples/tiny/tiny.wasm");
    for options in WEAVE_OPTIONS {
        session.run_unrecorded(&format!("{options} samples/tiny/tiny.wasm -o out.wasm"));
        assert_same_locations(&session.read("samples/tiny/tiny.wasm"), &session.read("out.wasm"));
    }
    session.run_unrecorded("-a count --strip samples/tiny/tiny.wasm -o out.wasm");
    assert!(
        !Module::read(&session.read("out.wasm"))
            .custom_sections
            .keys()
            .any(|name| name.starts_with(".debug") || *name == "name")
    );
}

#[test]
#[ignore = "needs clang, llvm-dwarfdump, and a rustc for wasm32-unknown-unknown"]
fn dwarf_of_c_and_rust_stays_valid() {
    let mut session = create_session("tests/builtin/heap.rs");
    session.write("a.c", PROGRAM);
    let rustc =
        "rustc tests/builtin/heap.rs --edition 2024 --crate-type cdylib --target wasm32-unknown-unknown -g -O -Clto";
    let builds = ["-O0 -gdwarf-4", "-O2 -gdwarf-4 -gdwarf-aranges", "-O2 -gdwarf-5 -fdebug-macro"]
        .map(|flags| ("CLANG", format!("clang --target=wasm32-wasi a.c {flags}")));
    for (variable, build) in builds.into_iter().chain([("WASM_RUSTC", rustc.to_owned())]) {
        session.run_tool(variable, &format!("{build} -o in.wasm"));
        let count_diagnostics = |session: &Session, name: &str| {
            let output =
                session.create_tool_command("DWARFDUMP", "llvm-dwarfdump --verify").arg(name).output().unwrap();
            let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
            assert!(text.contains("Verifying .debug_info"), "{text}");
            text.matches("error:").count() + text.matches("warning:").count()
        };
        let before = count_diagnostics(&session, "in.wasm");
        for options in WEAVE_OPTIONS {
            let report = session.run_unrecorded(&format!("{options} in.wasm -o out.wasm"));
            assert!(!report.contains("dropped"), "{build}: {report}");
            assert!(count_diagnostics(&session, "out.wasm") <= before, "{build}, {options}");
            assert_same_locations(&session.read("in.wasm"), &session.read("out.wasm"));
        }
        if variable == "CLANG" {
            let [plain, woven] = ["", "-a coverage -a profile"].map(|options| {
                session.create_command(&format!("run {options} in.wasm --report r.json")).output().unwrap().stderr
            });
            assert_eq!(String::from_utf8_lossy(&plain), String::from_utf8_lossy(&woven));
            assert!(String::from_utf8_lossy(&plain).contains("a.c:3\n"));
        }
    }
}

fn append_custom_section(mut wasm: Vec<u8>, name: &str, text: &str) -> Vec<u8> {
    let contents = [name, text].map(|string| [&[string.len() as u8], string.as_bytes()].concat()).concat();
    wasm.extend([&[0, contents.len() as u8], &contents[..]].concat());
    wasm
}

#[test]
fn external_dwarf_gives_lines_and_is_rewritten_beside_the_output() {
    let mut session = create_session("samples/tiny/tiny.wasm");
    let unstripped = session.read("samples/tiny/tiny.wasm");
    let starts = Parser::new(0)
        .parse_all(&unstripped)
        .flatten()
        .filter_map(|payload| payload.as_section())
        .filter(|(id, _)| *id != 0);
    let stripped = unstripped[..starts.last().unwrap().1.end].to_vec();
    session.write("app.wasm", append_custom_section(stripped, "external_debug_info", "/served/app.debug.wasm"));
    ["app.debug.wasm", "own.wasm"].iter().for_each(|name| session.write(name, &unstripped));
    session.run_unrecorded("-a coverage app.wasm -o out.wasm");
    assert_same_locations(&unstripped, &session.read("out.wasm.debug.wasm"));
    assert!(
        Module::read(&session.read("out.wasm")).custom_sections["external_debug_info"]
            .ends_with(b"/served/out.wasm.debug.wasm")
    );
    for (module, report) in [("out.wasm", "a.lcov"), ("-a coverage own.wasm", "b.lcov")] {
        session.run_unrecorded(&format!("run {module} --report {report} -- 1"));
    }
    let lines = |name| {
        session.read_text(name).lines().filter(|line| line.starts_with("DA:")).map(String::from).collect::<Vec<_>>()
    };
    assert!(lines("a.lcov").len() > 50 && lines("a.lcov") == lines("b.lcov"));
    session.assert_rejected(
        "-a count samples/tiny/tiny.wasm --debug-file out.wasm.debug.wasm -o rejected.wasm",
        "rejected.wasm",
    );
    assert!(session.transcript.contains("another build"));
}

/// Returns the name of each instruction, with its one-based line in the source map `map`.
fn map_instruction_lines(wasm: &[u8], map: &[u8]) -> Vec<(String, i64)> {
    let (map, mut sums) = (serde_json::from_slice::<serde_json::Value>(map).unwrap(), [0; 5]);
    let segment = |text: &str| {
        let (mut digits, mut count) = (text.bytes(), 0);
        while let Ok(step) = vlq::decode(&mut digits) {
            (sums[count], count) = (sums[count] + step, count + 1);
        }
        (sums[0] as usize, if count > 1 { sums[2] + 1 } else { 0 })
    };
    let segments: Vec<_> = map["mappings"].as_str().unwrap().split(',').map(segment).collect();
    let line = |offset| segments.iter().rfind(|&&(start, _)| start <= offset).map_or(0, |&(_, line)| line);
    Module::read(wasm).instructions.into_iter().map(|(offset, name)| (name, line(offset))).collect()
}

#[test]
fn source_map_gives_lines_and_is_rewritten_beside_the_output() {
    let mut session = create_session("docs/app.wat");
    let wasm = append_custom_section(
        wat::parse_bytes(&session.read("docs/app.wat")).unwrap().into_owned(),
        "sourceMappingURL",
        "app.wasm.map",
    );
    // Each instruction is on a line of its own.
    let (mut mappings, mut last) = (Vec::new(), 0);
    for (offset, _) in Module::read(&wasm).instructions {
        vlq::encode((offset - std::mem::replace(&mut last, offset)) as i64, &mut mappings).unwrap();
        mappings.extend(b"ACA,");
    }
    let mappings = String::from_utf8(mappings).unwrap();
    let map = serde_json::json!({ "version": 3, "sourceRoot": "src", "sources": ["app.ts"], "names": [], "mappings": mappings });
    session.write("app.wasm", &wasm);
    session.write("app.wasm.map", map.to_string());
    session.write("other.wat", format!("(module (func {}))", "(drop (i32.const 1000))".repeat(100)));
    let before = map_instruction_lines(&wasm, &session.read("app.wasm.map"));
    for options in ["-a coverage -a trace", "-a count"] {
        session.run_unrecorded(&format!("{options} app.wasm -o out.wasm"));
        let after = map_instruction_lines(&session.read("out.wasm"), &session.read("out.wasm.map"));
        let mut woven = after.iter();
        assert_eq!(before.iter().find(|&expected| !woven.any(|actual| actual == expected)), None);
        assert_eq!(after.last().unwrap().1, 0);
    }
    assert_eq!(session.read_json("out.wasm.map")["sources"], map["sources"]);
    session.run_unrecorded("run -a count app.wasm --invoke main --report r.json");
    let first = &session.read_json("r.json")["state"]["count.calls"][0];
    assert_eq!((first["file"].as_str(), first["line"].as_u64()), (Some("src/app.ts"), Some(2)));
    session.assert_rejected("-a count other.wat --debug-file app.wasm.map -o rejected.wasm", "rejected.wasm");
    assert!(session.transcript.contains("another build"));
    session.run_unrecorded("-a count app.wasm -o app.wasm");
    assert_eq!(session.read_json("app.wasm.map"), map);
}

#[test]
fn rows_of_a_map_have_source_lines_under_every_strategy() {
    let mut session = Session::with_repository_files(&["samples/tiny/tiny.wasm"]);
    let [optimised, unoptimised] = ["full", "none"].map(|level| {
        session.run_unrecorded(&format!("run -a callgraph --opt {level} --report r.json samples/tiny/tiny.wasm -- 1"));
        session.read_json("r.json")
    });
    assert!(optimised["state"]["callgraph.calls"].as_array().unwrap().iter().any(|row| row["line"].is_u64()));
    assert_eq!(optimised, unoptimised);
}
