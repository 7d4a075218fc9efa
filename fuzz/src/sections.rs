//! Removes custom sections from a module, and appends replacements.
//!
//! A fuzz input has several sections with `SEPARATOR` between them, so that a mutation can resize any of them.

use wasm_encoder::{CustomSection, Module, RawSection, Section};
use wasmparser::{Parser, Payload};

pub const SEPARATOR: &[u8] = b"\xfeNEXT\xfe";

pub fn split_input(mut input: &[u8]) -> Vec<&[u8]> {
    let mut parts = Vec::new();
    while let Some(index) = input.windows(SEPARATOR.len()).position(|window| window == SEPARATOR) {
        parts.push(&input[..index]);
        input = &input[index + SEPARATOR.len()..];
    }
    parts.push(input);
    parts
}

/// Returns `wasm` without the custom sections `names`, and the contents of each. An absent section is empty.
pub fn remove_sections(wasm: &[u8], names: &[&str]) -> (Vec<u8>, Vec<Vec<u8>>) {
    let (mut rest, mut removed) = (Module::new(), vec![Vec::new(); names.len()]);
    for payload in Parser::new(0).parse_all(wasm).map(Result::unwrap) {
        if let Payload::CustomSection(section) = &payload
            && let Some(index) = names.iter().position(|name| *name == section.name())
        {
            removed[index] = section.data().to_vec();
        } else if let Some((id, range)) = payload.as_section() {
            rest.section(&RawSection { id, data: &wasm[range] });
        }
    }
    (rest.finish(), removed)
}

/// Returns `wasm` with a custom section for each of `names` whose `contents` are not empty.
pub fn append_sections(wasm: &[u8], names: &[&str], contents: &[&[u8]]) -> Vec<u8> {
    let mut wasm = wasm.to_vec();
    for (&name, &data) in names.iter().zip(contents).filter(|(_, data)| !data.is_empty()) {
        CustomSection { name: name.into(), data: data.into() }.append_to(&mut wasm);
    }
    wasm
}
