//! State after traps that the host catches: on Node under the loader, and on a host that does not report them.

use crate::programs::Program;
use crate::{RUN_CALL_COUNT, check_each_seed};
use anyhow::{Context, Result, ensure};
use runtime::{Report, embed};
use testkit::engine::{create_backtrace_engine, format_json, instantiate_without_trap_log};
use testkit::file_tests::compare_texts;
use testkit::process::run_node_script;
use testkit::weaving::{create_options, load_observers, weave_and_validate};
use wasmtime::Engine;
use weaver::{Around, Aspect, Cflow, Opt, Options};

/// Weaves `text` with three random observers and `gas`: first with no optimisation, and then with the defaults.
fn weave_both(text: &str, rng: &mut fastrand::Rng) -> Result<[Vec<u8>; 2]> {
    let names = rng.choose_multiple(["calls", "counts", "budget", "instructions", "around", "flows", "conditional"], 3);
    let mut aspects = load_observers(&names)?;
    if rng.bool() {
        aspects.insert(rng.usize(..=3), Aspect::parse("gas", include_str!("../../aspects/gas.toml"))?);
    }
    // This traps in the middle of a block, between increments that are derived from one edge.
    let trapping =
        "state.n = 'u32'\nadvice = [{ before = 'instr(*store)', do = 'n += 1; if n % 5 == 0 { trap(\"n\") }' }]";
    aspects.insert(rng.usize(..=3), Aspect::parse("trapping", trapping)?);
    let weave = |options| weave_and_validate(text.as_bytes(), &aspects, &options);
    Ok([weave(create_options(Cflow::Stacks, Around::Closure, Opt::None))?, weave(Options::default())?])
}

pub fn read_json(wasm: &[u8], saved: &[u8]) -> Result<String> {
    Ok(format_json(&Report::read(wasm, &[saved], &[])?))
}

/// Returns the report after a host that reports no trap has called `run`.
pub fn run_without_trap_log(engine: &Engine, wasm: &[u8]) -> Result<String> {
    let (mut store, instance) = instantiate_without_trap_log(engine, wasm)?;
    for _ in 0..RUN_CALL_COUNT {
        _ = instance.get_typed_func::<(), i32>(&mut store, "run")?.call(&mut store, ());
        store.take_pending_exception();
    }
    read_json(wasm, &embed::save_state(&mut store, &instance)?)
}

#[test]
fn explicit_traps_need_no_help_from_the_host() {
    let engine = create_backtrace_engine();
    let run = |wasm: &[u8]| run_without_trap_log(&engine, wasm);
    check_each_seed(0..60, |rng| {
        let text = Program::generate_with_explicit_traps(rng).to_source();
        let [unoptimised, optimised] = weave_both(&text, rng)?;
        compare_texts(&run(&unoptimised)?, &run(&optimised)?).context(text)
    });
}

/// Returns the saved state of each of `modules`.
pub fn run_on_node(modules: &[Vec<u8>]) -> Result<Vec<Vec<u8>>> {
    let loader = concat!(env!("OUT_DIR"), "/weave.mjs");
    let output = run_node_script(&format!(
        "import * as weave from {loader:?};
         const states = [];
         for (const bytes of {modules:?}) {{
           const catchTrap = call => {{
             try {{ return call(); }} catch (error) {{ if (error instanceof WebAssembly.Exception) throw error; return -1; }}
           }};
           const fail = () => {{ throw new Error('the host failed'); }};
           const call_back = () => instance.exports.callback();
           const host = {{ call_back, try_call_back: () => catchTrap(call_back), fail }};
           const imports = {{ host, wasi_snapshot_preview1: {{ proc_exit: fail }} }};
           const {{ instance }} = await WebAssembly.instantiate(Uint8Array.from(bytes), imports);
           for (let index = 0; index < {RUN_CALL_COUNT}; index++) try {{ instance.exports.run(); }} catch {{}}
           states.push([...weave.saveState(instance)]);
         }}
         console.log(JSON.stringify(states));"
    ))?;
    Ok(serde_json::from_str(&output)?)
}

#[test]
#[ignore = "needs Node 24"]
fn loader_keeps_state_exact_after_traps() {
    check_each_seed(0..40, |rng| {
        let text = Program::generate(rng).to_source();
        let modules = weave_both(&text, rng)?;
        let states = run_on_node(&modules)?;
        ensure!(states.len() == 2, "expected 2 states, found {}", states.len());
        compare_texts(&read_json(&modules[0], &states[0])?, &read_json(&modules[1], &states[1])?).context(text)
    });
}
