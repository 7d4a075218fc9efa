//! Seeds a target's corpus from files in the repository when the target starts.

use std::fs;
use std::path::{Path, PathBuf};
use toml::{Table, Value};

pub fn resolve_path(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

/// Writes `seeds` to the corpus directory that `cargo fuzz run` uses for `target`.
pub fn write_corpus(target: &str, seeds: impl IntoIterator<Item = impl AsRef<[u8]>>) {
    let directory = resolve_path("fuzz/corpus").join(target);
    fs::create_dir_all(&directory).unwrap();
    for (index, seed) in seeds.into_iter().enumerate() {
        fs::write(directory.join(format!("seed-{index}")), seed).unwrap();
    }
}

/// Returns the built-in aspects, the test aspects, and the examples in the manual.
pub fn list_aspects() -> Vec<String> {
    let mut texts = Vec::new();
    for entry in
        ["aspects", "tests/aspects", "docs"].iter().flat_map(|directory| fs::read_dir(resolve_path(directory)).unwrap())
    {
        let path = entry.unwrap().path();
        let text = fs::read_to_string(&path).unwrap_or_default();
        if path.extension().is_some_and(|extension| extension == "toml") {
            texts.push(text);
        } else {
            let blocks = text.split("```").filter_map(|block| block.strip_prefix("toml")?.split_once('\n'));
            texts.extend(blocks.map(|(_, contents)| contents.to_owned()));
        }
    }
    texts
}

/// Returns every string value in [`list_aspects`] whose key is one of `keys`.
pub fn list_strings(keys: &[&str]) -> Vec<String> {
    let mut pending: Vec<_> =
        list_aspects().iter().filter_map(|text| text.parse::<Table>().ok()).map(Value::Table).collect();
    let mut texts = Vec::new();
    while let Some(value) = pending.pop() {
        match value {
            Value::Array(items) => pending.extend(items),
            Value::Table(table) => {
                texts.extend(keys.iter().filter_map(|key| table.get(*key)?.as_str()).map(String::from));
                pending.extend(table.into_iter().map(|entry| entry.1));
            }
            _ => {}
        }
    }
    texts
}
