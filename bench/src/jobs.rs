//! A job is one instrumentation task: an aspect, and the peer tool's equivalent of it.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use crate::locations::resolve_bench_path;
use testkit::paths::{get_file_stem, list_files, resolve_path};

pub struct Job {
    pub name: String,
    /// The value of `--aspect`: a file, or the name of a built-in aspect. It is `None` for `weave run` alone.
    pub aspect: Option<PathBuf>,
    pub peer: Option<Peer>,
}

pub enum Peer {
    Whamm {
        script: PathBuf,
    },
    /// Wasmtime's fuel metering.
    Fuel,
}

/// Returns the jobs in `names`, or all of `bench/jobs` if `names` is empty.
pub fn select(names: &[String], with_peers: bool) -> Result<Vec<Job>> {
    let known: Vec<_> =
        list_files(&resolve_bench_path("jobs"), "toml")?.iter().map(|path| get_file_stem(path)).collect();
    let names = if names.is_empty() { &known } else { names };
    let job = |name: &String| {
        let peer = find_peer(name).filter(|_| with_peers);
        let file = resolve_bench_path(&format!("jobs/{name}.toml"));
        // A symbolic link stands for a built-in aspect, of which each weave binary has its own version.
        if known.contains(name) && !file.is_symlink() {
            return Ok(Job { name: name.clone(), aspect: Some(file), peer });
        }
        let aspect = PathBuf::from(name);
        ensure!(
            aspect.is_file() || resolve_path(format!("aspects/{name}.toml")).is_file(),
            "`{name}` is not an aspect file, a built-in aspect or one of {}",
            known.join(", ")
        );
        Ok(Job { name: name.clone(), aspect: Some(aspect), peer })
    };
    names.iter().map(job).collect()
}

/// Returns the jobs of the `command` benchmark. Each of `names` is `none`, or a value for `--aspect`.
pub fn select_for_command(names: &[String]) -> Vec<Job> {
    let defaults = ["none", "coverage", "profile"].map(String::from);
    let names = if names.is_empty() { &defaults } else { names };
    let create_job =
        |name: &String| Job { name: name.clone(), aspect: (name != "none").then(|| name.into()), peer: None };
    names.iter().map(create_job).collect()
}

fn find_peer(job: &str) -> Option<Peer> {
    if job == "gas" {
        return Some(Peer::Fuel);
    }
    let script = resolve_bench_path(&format!("jobs/{job}.mm"));
    script.is_file().then_some(Peer::Whamm { script })
}
