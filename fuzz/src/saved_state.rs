//! A woven module with state of every shape, and the state that a real run of it saved.

use crate::{PROGRAM, ok_or_render, seeds, weave};
use format::FuncIdx;
use format::state::{Frame, WovenFile};
use std::process::Command;
use std::sync::LazyLock;
use weaver::Options;

pub static WOVEN: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let mut options = Options::default();
    options.save_state = Some("run.state".to_owned());
    weave(&PROGRAM, include_str!("../state.toml"), &options).expect("`state.toml` can be woven").wasm
});

/// The `weave` command runs the module, since this workspace has no engine.
pub static STATE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let directory = seeds::resolve_path("fuzz/target/run");
    std::fs::create_dir_all(&directory).unwrap();
    std::fs::write(directory.join("woven.wasm"), &*WOVEN).unwrap();
    let mut command = Command::new(seeds::resolve_path("target/debug/weave"));
    let output = command.args(["run", "--dir", ".", "woven.wasm"]).current_dir(&directory).output();
    assert!(output.expect("run `cargo build` first").status.success());
    let state = std::fs::read(directory.join("run.state")).unwrap();
    read_state(&WOVEN, &state).expect("the state was saved by `WOVEN`");
    state
});

/// Reads `saved` as `weave report` does, merged with a second copy and with a backtrace.
pub fn read_state(woven: &[u8], saved: &[u8]) -> Option<()> {
    let file = ok_or_render(WovenFile::open(woven))??;
    let trace: Vec<_> =
        (0..16).map(|index| Frame { function: 4 + index % 8, offset: 700 + 50 * index as usize }).collect();
    let names: Vec<_> = (0..8).map(|index| file.function_name(FuncIdx(index))).collect();
    std::hint::black_box((names, file.tables(), file.listeners()));
    let state = ok_or_render(file.read_state(&[saved, saved], &trace))?;
    for table in &state.tables {
        let locations = table.rows.iter().flat_map(|row| &row.keys).filter_map(|key| state.location(key));
        std::hint::black_box((table.total(), locations.count()));
    }
    Some(())
}
