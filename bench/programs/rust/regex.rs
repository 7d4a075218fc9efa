//! Compiles regular expressions and finds their captures in C source.

use regex::Regex;
use workloads::{mix, workload};

const PASSES: usize = 3;

const PATTERNS: [&str; 7] = [
    r"sqlite3_\w+",
    r"(?i)b-?tree|pager|cursor|journal",
    r"(?m)^#\s*define\s+([A-Z_0-9]+)\s+(\S+)",
    r"(?s)/\*.*?\*/",
    r"\b(0x[0-9a-fA-F]+|\d+(\.\d+)?)\b",
    r"(\w+)\s*\(([^()]*)\)\s*;",
    r"\p{Lu}\p{Ll}+(\s+\p{Ll}+){3,8}\.",
];

fn work(text: &str) -> u64 {
    let mut sum = 0;
    for pattern in PATTERNS.repeat(PASSES) {
        for captures in Regex::new(pattern).unwrap().captures_iter(text) {
            for group in captures.iter().flatten() {
                sum = mix(sum, group.end() as u64);
            }
        }
    }
    sum
}

workload!(work);
