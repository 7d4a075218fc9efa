//! The pattern of a tracematch.

#![no_main]

use fuzzing::{quote_toml, seeds, weave_entries};

const SYMBOLS: &str = "
    variables = 'p: u32'
    symbols.create = { after_returning = 'call(malloc) && result(p)' }
    symbols.free = { before = 'call(free) && args(p)' }
    symbols.next = { before = 'loop()' }
    symbols.update = { before = 'call(absent)' }
    do = 'total += p as u64'
";

libfuzzer_sys::fuzz_target!(init: seeds::write_corpus("tracematch", seeds::list_strings(&["pattern"])), |text: &str| {
    weave_entries(&format!("[[tracematch]]\npattern = {}{SYMBOLS}", quote_toml(text)));
});
