//! Weaves random observers into modules from wasm-smith. Results, traps, memories and globals must equal those of the
//! original, and the default strategy must give the same state as another.

use crate::observers;
use crate::smith_host::observe_module;
use anyhow::{Context, Result};
use fastrand::Rng;
use testkit::engine::create_backtrace_config;
use testkit::file_tests::compare_texts;
use testkit::weaving::weave_and_validate;
use wasm_smith::{InstructionKind, InstructionKinds};
use wasmtime::Engine;
use weaver::Options;

/// Creates an engine with deterministic floats and relaxed SIMD.
pub fn create_engine() -> Engine {
    let mut config = create_backtrace_config();
    config.cranelift_nan_canonicalization(true).relaxed_simd_deterministic(true);
    // These settings make short-lived instances cheap.
    config.memory_reservation_for_growth(1 << 20).memory_init_cow(false).native_unwind_info(false);
    Engine::new(&config).unwrap()
}

/// Each module gets a random subset of features. With all features, few instructions would be calls or branches.
fn generate_module(rng: &mut Rng) -> Vec<u8> {
    use InstructionKind::*;
    let mut bytes = vec![0; 6000];
    rng.fill(&mut bytes);
    let mut kinds = vec![Control, Variable, Parametric];
    kinds.extend([Numeric, Vector, Reference, Table, Memory, Aggregate].into_iter().filter(|_| rng.bool()));
    let config = wasm_smith::Config {
        allowed_instructions: InstructionKinds::new(&kinds),
        disallow_traps: rng.bool(),
        gc_enabled: rng.bool(),
        simd_enabled: kinds.contains(&Vector),
        wide_arithmetic_enabled: true,
        custom_page_sizes_enabled: true,
        export_everything: true,
        allow_start_export: rng.u32(..4) == 0,
        min_uleb_size: rng.u8(1..3),
        min_types: 2,
        max_types: 6,
        min_funcs: 3,
        max_funcs: 5,
        max_imports: rng.usize(..4),
        max_globals: 4,
        max_tags: 2,
        min_memories: kinds.contains(&Memory).into(),
        max_memories: 2,
        min_tables: kinds.contains(&Table).into(),
        max_tables: 2,
        max_instructions: rng.usize(10..50),
        max_data_segments: rng.usize(..2),
        max_element_segments: rng.usize(..3),
        max_elements: 8,
        max_memory32_bytes: 1 << 17,
        max_memory64_bytes: 1 << 17,
        memory_max_size_required: true,
        max_table_elements: 20,
        table_max_size_required: true,
        const_expr_fuel: 5,
        limit_arrays_in_const_exprs: true,
        ..Default::default()
    };
    // wasm-smith fails on about 1% of inputs.
    let Ok(mut module) = wasm_smith::Module::new(config, &mut arbitrary::Unstructured::new(&bytes)) else {
        return generate_module(rng);
    };
    module.ensure_termination(100).expect("wasm-smith generated every function body");
    module.to_bytes()
}

/// Returns how many times advice ran, or `None` if the module cannot be instantiated, woven or not.
pub fn check_module(engine: &Engine, rng: &mut Rng) -> Result<Option<u64>> {
    let (wasm, texts, other) =
        (generate_module(rng), observers::generate_aspects(rng), observers::generate_strategy(rng));
    let check = || {
        let (aspects, expected) = (observers::parse_aspects(&texts)?, observe_module(engine, &wasm, false)?);
        let woven = |options: &Options| {
            let actual = observe_module(engine, &weave_and_validate(&wasm, &aspects, options)?, true)?;
            compare_texts(&expected.behaviour, &actual.behaviour).context("the behaviour differs")?;
            Ok::<_, anyhow::Error>(actual)
        };
        let (first, default) = (woven(&other)?, woven(&Options::default()).context("with the default")?);
        compare_texts(&first.state, &default.state).context("the state differs")?;
        Ok::<_, anyhow::Error>(default.advice_runs)
    };
    check().with_context(|| {
        let (text, Options { cflow, around, opt, .. }) = (wasmprinter::print_bytes(&wasm).unwrap_or_default(), &other);
        format!("\n{text}\n{}\nbeside {cflow:?}, {around:?}, {opt:?}", texts.join("\n"))
    })
}
