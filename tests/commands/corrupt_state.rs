//! A corrupt manifest or saved state gives an error or a report, and never a panic or a hang. `fuzz/` searches for more
//! such inputs.

use report::{Format, Style};
use runtime::{Report, embed};
use wasmtime::{Engine, Instance, Module, Store};

const ASPECT: &str = r#"
    state.total = "u64"
    state.calls = { type = "u64", per = "function" }
    state.cost = { type = "u64", per = "stack" }
    state.mix = { type = "u64", key = "str" }
    advice = [{ before = "instr(*)", do = "total += 1; calls += 1; cost += 1; mix[jp.instr] += 1" }]
"#;

/// Returns a woven module and the state saved after running it.
fn weave_and_save_state() -> (Vec<u8>, Vec<u8>) {
    let aspect = weaver::Aspect::parse("a", ASPECT).unwrap();
    let woven = weaver::weave(b"(module (func $f nop) (start $f))", &[aspect], &Default::default()).unwrap().wasm;
    let engine = Engine::default();
    let mut store = Store::new(&engine, ());
    let instance = Instance::new(&mut store, &Module::new(&engine, &woven).unwrap(), &[]).unwrap();
    (woven, embed::save_state(&mut store, &instance).unwrap())
}

#[test]
fn state_length_below_header_size_is_rejected() {
    let (woven, saved) = weave_and_save_state();
    // The header has the ID of another module, so the reader skips this snapshot, and declares a length of zero.
    let error = Report::read(&woven, &[&[&saved[..8], &[0; 16]].concat()], &[]).unwrap_err();
    assert_eq!(error.to_string(), "saved state is corrupt: cannot read 24 bytes at offset 0 of a region of 0 bytes");
}

#[test]
fn mutated_manifest_is_rejected_or_rendered() {
    let (woven, saved) = weave_and_save_state();
    let manifest = wasmparser::Parser::new(0).parse_all(&woven).find_map(|payload| match payload.unwrap() {
        wasmparser::Payload::CustomSection(section) if section.name() == "weave" => Some(section.range()),
        _ => None,
    });
    let mut rendered_count = 0;
    for (offset, byte) in manifest.unwrap().flat_map(|offset| [0, 1, 7, 9].map(|byte| (offset, byte))) {
        let mut corrupt = woven.clone();
        corrupt[offset] = byte;
        let Ok(report) = Report::read(&corrupt, &[&saved], &[]) else { continue };
        for (_, format) in Format::ALL.iter().filter(|(_, format)| *format != Format::Html) {
            rendered_count += usize::from(report.write(*format, &Style::default(), &mut Vec::new()).is_ok());
        }
    }
    assert!(rendered_count > 100, "mutations within names should leave the manifest readable");
}
