//! The input of `--names`: a symbol map with mangled names, or a module in the binary or text format.

#![no_main]

use fuzzing::{LINE_ASPECT, PROGRAM, ok_or_render, seeds, weave};
use weaver::{Options, Symbols};

const MAP: &[u8] = b"1:_ZN4core3fmt5write17h0123456789abcdefE\n2:_ZN1a1bIiEEvRKT_\n3:f\\28int\\29\n4:_RNvCs1_1a4main\n";

libfuzzer_sys::fuzz_target!(init: seeds::write_corpus("symbols", [MAP, &PROGRAM, include_bytes!("../program.wat")]), |input: &[u8]| {
    if let Some(names) = ok_or_render(Symbols::read(input)) {
        let mut options = Options::default();
        options.names = Some(names);
        weave(&PROGRAM, LINE_ASPECT, &options);
    }
});
