//! A whole aspect file.

#![no_main]

use fuzzing::{PROGRAM, seeds, weave};

libfuzzer_sys::fuzz_target!(init: seeds::write_corpus("aspect", seeds::list_aspects()), |text: &str| {
    weave(&PROGRAM, text, &Default::default());
});
