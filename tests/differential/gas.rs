//! `gas` against Wasmtime's fuel, for random programs and budgets, on a stock engine.

use crate::programs::Program;
use anyhow::{Context, Result, ensure};
use testkit::engine::create_config;
use testkit::weaving::{create_options, weave_and_validate};
use wasmtime::{Caller, Engine, Linker, Module, Store, Val};
use weaver::{Around, Aspect, Cflow, Opt, Setting};

/// Fuel's own prices. Fuel charges 1 for entering a function, which this table charges to the call.
const FUEL_PRICES: &str = r#"{ "nop || drop || block || loop || unreachable || return" = 0, "*call*" = 2, "*" = 1 }"#;

#[derive(Default)]
struct Host {
    import_calls: i64,
    /// Calls of an import that were made with a negative `gas_left`.
    overdrawn_calls: u32,
}

struct Outcome {
    has_returned: bool,
    /// In the units of [`FUEL_PRICES`]. After a trap it is a lower bound, since Wasmtime keeps fuel in a register.
    fuel_used: i64,
    gas_used: i64,
    overdrawn_calls: u32,
}

pub fn create_engine() -> Engine {
    Engine::new(create_config().consume_fuel(true)).unwrap()
}

fn record_import_call(mut caller: Caller<Host>, _: &[Val], results: &mut [Val]) -> wasmtime::Result<()> {
    caller.data_mut().import_calls += 1;
    if let Some(gas_left) = caller.get_export("gas_left").and_then(|export| export.into_func()) {
        let left = gas_left.typed::<(), i64>(&caller)?.call(&mut caller, ())?;
        caller.data_mut().overdrawn_calls += u32::from(left < 0);
    }
    results.fill(Val::I32(0));
    Ok(())
}

fn call_run(module: &Module, budget: i64) -> Result<Outcome> {
    const FUEL: u64 = 1 << 40;
    let (mut store, mut linker) = (Store::new(module.engine(), Host::default()), Linker::new(module.engine()));
    for import in module.imports() {
        linker.func_new(import.module(), import.name(), import.ty().unwrap_func().clone(), record_import_call)?;
    }
    store.set_fuel(FUEL)?;
    let instance = linker.instantiate(&mut store, module)?;
    if let Ok(gas_set) = instance.get_typed_func::<i64, ()>(&mut store, "gas_set") {
        gas_set.call(&mut store, budget)?;
    }
    store.set_fuel(FUEL)?;
    let has_returned = instance.get_typed_func::<(), i32>(&mut store, "run")?.call(&mut store, ()).is_ok();
    store.take_pending_exception();
    // No call instruction enters `run`, and no function is entered by the call of an import.
    let fuel_used = (FUEL - store.get_fuel()?) as i64 - 1 + store.data().import_calls;
    let gas_left = instance.get_typed_func::<(), i64>(&mut store, "gas_left");
    let gas_used = gas_left.map_or(Ok(0), |gas_left| gas_left.call(&mut store, ()).map(|left| budget - left))?;
    Ok(Outcome { has_returned, fuel_used, gas_used, overdrawn_calls: store.data().overdrawn_calls })
}

pub fn check_budgets(engine: &Engine, rng: &mut fastrand::Rng) -> Result<()> {
    let text = Program::generate(rng).to_source();
    let settings = [Setting { aspect: "gas".into(), param: "cost".into(), value: FUEL_PRICES.into() }];
    let gas = [Aspect::parse_with("gas", include_str!("../../aspects/gas.toml"), &settings, &|_| Err(String::new()))?];
    let compile = |opt| {
        let woven = weave_and_validate(text.as_bytes(), &gas, &create_options(Cflow::Auto, Around::Auto, opt))?;
        anyhow::Ok(Module::new(engine, woven)?)
    };
    let (metered, unoptimised) = (compile(Opt::Full)?, compile(Opt::None)?);
    let original = call_run(&Module::new(engine, wat::parse_str(&text)?)?, 0)?;
    let needed = original.fuel_used;
    let random_budgets: Vec<_> = (0..6).map(|_| rng.i64(0..=needed.max(1))).collect();
    for budget in random_budgets.into_iter().chain([0, needed - 1, needed, 1 << 50]) {
        // With `Opt::None` each instruction is charged as it runs, so that gives what was executed up to a trap.
        let (outcome, executed) = (call_run(&metered, budget)?, call_run(&unoptimised, budget)?.gas_used);
        let check = || {
            let charged = outcome.gas_used;
            ensure!(outcome.overdrawn_calls == 0, "an import was called after the budget was spent");
            ensure!(outcome.has_returned == (original.has_returned && needed <= budget), "the run needs {needed}");
            ensure!(!outcome.has_returned || charged == needed, "charged {charged}, expected {needed}");
            ensure!(charged >= needed.min(budget + 1), "charged {charged}, but fuel counts {needed}");
            ensure!(charged >= executed, "charged {charged}, but executed {executed}");
            Ok(())
        };
        check().with_context(|| format!("with a budget of {budget}\n{text}"))?;
    }
    Ok(())
}
