//! Parses JSON into a tree with serde_json, and prints it again, compact and indented in turn.

use serde_json::Value;
use workloads::{digest, mix, workload};

const PASSES: usize = 560;

fn work(text: &str) -> u64 {
    let mut text = text.to_owned();
    let mut sum = 0;
    for pass in 0..PASSES {
        let tree: Value = serde_json::from_str(&text).unwrap();
        text = match pass % 2 {
            0 => serde_json::to_string(&tree).unwrap(),
            _ => serde_json::to_string_pretty(&tree).unwrap(),
        };
        sum = mix(sum, text.len() as u64);
    }
    mix(sum, digest(text.as_bytes()))
}

workload!(work);
