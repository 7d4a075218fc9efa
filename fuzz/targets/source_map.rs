//! A source map, which is read and then rewritten for the woven code.

#![no_main]

use fuzzing::{LINE_ASPECT, PROGRAM, ok_or_render, seeds, weave};
use weaver::{DebugFile, Options};

const SEED: &str =
    r#"{"version":3,"sourceRoot":"src","sources":["a.rs","b.c"],"names":["f"],"mappings":"kKAAA,KACA,GCEEA,sB,cDAA"}"#;

fn create_seed() -> &'static str {
    DebugFile::read(SEED.as_bytes(), &PROGRAM).expect("the seed's offsets are those of instructions");
    SEED
}

libfuzzer_sys::fuzz_target!(init: seeds::write_corpus("source_map", [create_seed()]), |input: &[u8]| {
    if let Some(file) = ok_or_render(DebugFile::read(input, &PROGRAM)) {
        let mut options = Options::default();
        options.debug_files = vec![file];
        weave(&PROGRAM, LINE_ASPECT, &options);
    }
});
