//! Code that the fuzz targets share. A target may get any error, but must not panic, hang or allocate without bound.

pub mod saved_state;
pub mod sections;
pub mod seeds;

use std::sync::LazyLock;
use weaver::{Aspect, Options, Woven};

/// `program.wat`, as a binary.
pub static PROGRAM: LazyLock<Vec<u8>> =
    LazyLock::new(|| format::module::to_binary(include_bytes!("../program.wat")).unwrap().into_owned());

/// An aspect that shifts all code offsets, and needs function names and source lines.
pub const LINE_ASPECT: &str = r#"
    state.n = { type = "u64", per = "shadow" }
    advice = [{ before = "execution(*a*) || line() || branch() && source(*.rs)", do = "n += 1" }]
"#;

/// Returns the value. An error is rendered, so that its formatting is fuzzed too.
pub fn ok_or_render<T>(outcome: Result<T, impl std::error::Error>) -> Option<T> {
    outcome.map_err(|error| error.to_string()).ok()
}

/// Weaves `aspect` if it parses, and asserts that the output is valid.
pub fn weave(wasm: &[u8], aspect: &str, options: &Options) -> Option<Woven> {
    let woven = ok_or_render(weaver::weave(wasm, &[ok_or_render(Aspect::parse("fuzz.toml", aspect))?], options))?;
    weaver::validate(&woven.wasm).expect("the output is valid");
    std::hint::black_box(woven.report.to_string());
    Some(woven)
}

/// Weaves into [`PROGRAM`] an aspect that has `entries`, and declares each kind of parameter, state and function.
pub fn weave_entries(entries: &str) {
    let declarations = r#"
        params = { scope = "*a*", limit = 3, cost = { "i32.*" = 2, "*" = 1 } }
        pointcuts.parsing = "cflow(execution(parse))"
        function = [{ signature = "twice(x: u32) -> u32", do = "x * 2" }]
        state.total = "u64"
        state.left = { type = "i64", init = 9 }
        state.calls = { type = "u64", per = "function" }
        state.sizes = { type = "u64", key = "u32" }
    "#;
    weave(&PROGRAM, &format!("{declarations}\n{entries}"), &Options::default());
}

/// Formats `text` as a TOML string.
pub fn quote_toml(text: &str) -> String {
    toml::Value::from(text).to_string()
}
