//! The custom section `weave`. The section ends in compressed chunks, which are uncompressed in the input.

#![no_main]

use fuzzing::saved_state::{STATE, WOVEN, read_state};
use fuzzing::{sections, seeds};
use miniz_oxide::{deflate::compress_to_vec, inflate::decompress_to_vec};
use std::sync::LazyLock;

static PARTS: LazyLock<(Vec<u8>, Vec<Vec<u8>>)> = LazyLock::new(|| sections::remove_sections(&WOVEN, &["weave"]));

fn create_seed() -> Vec<u8> {
    let section = &PARTS.1[0];
    let split_at_offset = |offset| {
        let (chunks, rest) = postcard::take_from_bytes::<Vec<Vec<u8>>>(&section[offset..]).ok()?;
        let chunks: Vec<_> = chunks.iter().map(|chunk| decompress_to_vec(chunk).ok()).collect::<Option<_>>()?;
        rest.is_empty().then(|| [vec![section[..offset].to_vec()], chunks].concat().join(sections::SEPARATOR))
    };
    (0..section.len()).find_map(split_at_offset).expect("the section ends in chunks")
}

libfuzzer_sys::fuzz_target!(init: seeds::write_corpus("manifest", [create_seed()]), |input: &[u8]| {
    let parts = sections::split_input(input);
    let chunks: Vec<_> = parts[1..].iter().map(|chunk| compress_to_vec(chunk, 0)).collect();
    let section = postcard::to_extend(&chunks, parts[0].to_vec()).unwrap();
    read_state(&sections::append_sections(&PARTS.0, &["weave"], &[&section]), &STATE);
});
