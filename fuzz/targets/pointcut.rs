//! A pointcut. The input's length selects the kind of advice.

#![no_main]

use fuzzing::{quote_toml, seeds, weave_entries};

const KINDS: [&str; 5] = ["before", "after", "after_returning", "after_throwing", "around"];

libfuzzer_sys::fuzz_target!(init: seeds::write_corpus("pointcut", seeds::list_strings(&KINDS)), |text: &str| {
    let kind = KINDS[text.len() % KINDS.len()];
    let code = if kind == "around" { "calls += 1; proceed()" } else { "calls += 1" };
    weave_entries(&format!("[[advice]]\n{kind} = {}\ndo = '{code}'", quote_toml(text)));
});
