//! The code of advice, including format strings. The input's length selects the pointcut.

#![no_main]

use fuzzing::{quote_toml, seeds, weave_entries};

const POINTCUTS: [&str; 4] = [
    "before = 'call(*) && args(size)'",
    "after_returning = 'execution(malloc || mix) && args(n, ..) && result(r, ..)'",
    "around = 'call(parse || malloc) && args(depth)'",
    "before = 'store() && args(p, value)'",
];

/// Seeds that type-check here. Most seeds from the repository use names that this aspect does not declare.
const LOCAL_SEEDS: &[&str] = &[
    "let a = (1u64 << 3 | 0xff) as f32 / -2.5e3; while total < limit { total += 1; if !true || a >= 0.0 { break } }",
    r#"print("{total:#010x} {:>+8.2} {:?} {{}} {jp.args} {jp.function:*^9}", 1.5, "a\n\u{1b}") // A comment"#,
    "sizes[twice(7)] += cost[jp.instr]; if sizes.contains(1) { sizes.remove(1) } else { return }",
    "memory.set_u8(1, memory.u32(0) % 3); program.heap = program.malloc(i32::MAX); left = min(left, -1) /* . */",
    r#"let t = (f64::from_bits(random()), 1); if t.0.to_bits() == clock() { trap("{}", memory.cstr(t.1)) }"#,
    "later(proceed(1)); run_later(); if jp.depth > 1 { proceed() } else { default() }",
];

fn list_seeds() -> Vec<String> {
    let padded =
        LOCAL_SEEDS.iter().flat_map(|code| (0..POINTCUTS.len()).map(move |spaces| format!("{code}{:spaces$}", "")));
    padded.chain(seeds::list_strings(&["do"])).collect()
}

libfuzzer_sys::fuzz_target!(init: seeds::write_corpus("advice", list_seeds()), |text: &str| {
    weave_entries(&format!("[[advice]]\n{}\ndo = {}", POINTCUTS[text.len() % POINTCUTS.len()], quote_toml(text)));
});
