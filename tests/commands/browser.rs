//! The HTML and SVG reports. Ignored tests open them in Chromium (`$CHROMIUM`), with a scenario of
//! `browser/reports.mjs` under Node (`$NODE`).

use crate::session::Session;
use report::{Format, Style};
use runtime::Report;
use serde_json::{Value, json};
use testkit::process::run_checked;

use format::state::{Row, Stack, Table};
use format::{FuncIdx, ValueType, state};

const SCENARIOS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/browser/reports.mjs");

/// Function names with markup and control characters, escaped for the WebAssembly text format.
const SPECIAL_NAMES: [&str; 6] = [
    "</script><script>document.title='ran'</script>",
    "<!--<script>",
    "<img src=x onerror=alert(1)>",
    "=1+1 &amp; ]]>",
    r"\1b[31mred\00",
    r"\u{202e}bidi\u{ffff}",
];

fn run_scenario(session: &Session, scenario: &str) {
    let output = run_checked(session.create_tool_command("NODE", "node").args([SCENARIOS, scenario]));
    print!("{}", String::from_utf8_lossy(&output.stdout));
}

fn parse_data_block(page: &str, id: &str) -> Value {
    let (_, rest) = page.split_once(&format!(" id=\"{id}\">")).unwrap();
    serde_json::from_str(rest.split_once("</script>").unwrap().0).unwrap()
}

fn create_app_session() -> Session {
    let session = Session::with_files(&[]);
    session.copy("docs/app.wat", "app.wat");
    session
}

fn write_app_reports() -> Session {
    let mut session = create_app_session();
    session.run_weave("run app.wat -a profile -a count --report r.html --report r.svg --invoke main", 0);
    session
}

fn write_special_name_reports() -> Session {
    let functions: String = SPECIAL_NAMES.iter().map(|name| format!("(func (@name \"{name}\") nop)")).collect();
    let calls: String = (0..SPECIAL_NAMES.len()).map(|index| format!("call {index} ")).collect();
    let module = format!("(module {functions} (func $main (export \"main\") {calls}))");
    let mut session = Session::with_files(&[("a&b.wat", &module)]);
    session.copy("tests/browser/values.toml", "values.toml");
    let args = "-a profile -a coverage -a callgraph -a values.toml --report r.html --report r.svg --invoke main";
    session.run_weave(&format!("run a&b.wat {args}"), 0);
    session
}

/// Renders a report with one stack for each of `function_count` unnamed functions. `parent` maps the index of a stack
/// to that of its parent.
fn render_synthetic_report(function_count: u32, parent: fn(u32) -> u32, format: Format) -> String {
    let row =
        |index: u32| Row { keys: [state::Value::Stack(index)].into(), value: state::Value::Integer(index.into()) };
    let mut report = Report::default();
    report.state.stacks.push(Stack { parent: 0, function: FuncIdx::INSTANCE });
    report
        .state
        .stacks
        .extend((1..=function_count).map(|index| Stack { parent: parent(index), function: FuncIdx(index) }));
    report.state.tables.push(Table {
        name: "synthetic.cost".to_owned(),
        ty: ValueType::U64,
        per: Some(ValueType::Stack),
        keys: Vec::new(),
        unit: None,
        adds: true,
        is_coverage: false,
        rows: (1..=function_count).map(row).collect(),
    });
    let mut bytes = Vec::new();
    report.write(format, &Style::default(), &mut bytes).unwrap();
    String::from_utf8(bytes).unwrap()
}

#[test]
fn html_views_depend_on_state_shape() {
    let contents = parse_data_block(&write_app_reports().read_text("r.html"), "contents");
    assert_eq!(contents["ended"], "returned 6");
    assert_eq!(contents["tables"][0]["views"], json!(["flame", "functions", "stacks"]));
    assert_eq!(contents["tables"][1]["views"], json!(["rows", "flame"]));
    assert_eq!(contents["tables"][1]["summary"], "11 in 5 of 5 functions");
}

#[test]
fn html_and_svg_escape_names() {
    let session = write_special_name_reports();
    let (page, svg) = (session.read_text("r.html"), session.read_text("r.svg"));
    for raw in ["<script>", "<!--", "<img", "<b>", "\x1b", "\0", "\u{202e}", "a&b.wat<"] {
        assert!(!page.contains(raw) && !svg.contains(raw), "{raw:?}");
    }
    assert!(parse_data_block(&page, "strings").as_array().unwrap().contains(&json!(SPECIAL_NAMES[0])));
    assert!(svg.contains("<title>=1+1 &amp;amp; ]]&gt;: ") && svg.contains(r"\u{202e}bidi\u{ffff}: "));
}

#[test]
fn html_encodes_unsafe_integers_as_strings() {
    let values = parse_data_block(&write_special_name_reports().read_text("r.html"), "4-rows")[0]["values"].take();
    assert_eq!(values, json!(["9007199254740994", "9007199254740993", "9007199254740992", 5]));
}

#[test]
fn svg_reports_omitted_frame_count() {
    let deep = render_synthetic_report(100_000, |index| index - 1, Format::Svg);
    assert!(deep.len() < 100_000 && deep.contains("99,600 frames too narrow or too deep"));
    let wide = render_synthetic_report(100_000, |_| 0, Format::Svg);
    assert!(wide.len() < 2_000 && wide.contains("100,000 frames too narrow or too deep"));
}

#[test]
fn svg_requires_drawable_state() {
    let mut session = create_app_session();
    session.run_weave("run app.wat -a callgraph --report r.svg --invoke main", 1);
    assert!(session.transcript.contains("try --aspect profile"));
}

#[test]
#[ignore = "needs Node 24 and Chromium"]
fn html_sorts_and_searches_tables_and_zooms_flame_graphs() {
    run_scenario(&write_app_reports(), "profile");
}

#[test]
#[ignore = "needs Node 24 and Chromium"]
fn browser_renders_markup_in_names_as_text() {
    run_scenario(&write_special_name_reports(), "specialNames");
}

#[test]
#[ignore = "needs Node 24, Chromium and a clang that links WebAssembly"]
fn html_annotates_source_lines() {
    let mut session = Session::with_files(&[]);
    session.copy("tests/browser/program.c", "program.c");
    std::fs::create_dir(session.get_path("empty")).unwrap();
    session.run_tool(
        "CLANG",
        "clang --target=wasm32 -g -O0 -nostdlib -Wl,--no-entry,--export=run program.c -o program.wasm",
    );
    session.run_weave("run program.wasm -a coverage --report r.html --invoke run 3", 0);
    session.run_weave("run program.wasm -a coverage --source-dir empty --report bare.html --invoke run 3", 0);
    run_scenario(&session, "source");
}

#[test]
#[ignore = "needs Node 24 and Chromium"]
fn html_opens_with_100_000_functions() {
    let session = Session::with_files(&[]);
    session.write("r.html", render_synthetic_report(100_000, |_| 0, Format::Html));
    session.write("deep.html", render_synthetic_report(100_000, |index| index - 1, Format::Html));
    run_scenario(&session, "large");
}
