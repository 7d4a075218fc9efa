//! The variants of each experiment are equivalent: all return the program's result and have the same state.

use runtime::{Report, Runner};
use samples::experiments::listeners::ListenerKind;
use samples::experiments::{around, cflow, create_job, listeners, read_program};

fn run_module(wasm: &[u8]) -> Report {
    Runner::new(wasm, &Default::default()).unwrap().run(&create_job(20)).unwrap()
}

/// Asserts that all `variants` have the result of `wasm` and equal state. Returns the total of each state.
fn format_totals(wasm: &[u8], variants: Vec<weaver::Woven>) -> String {
    let (unwoven, first) = (run_module(wasm), run_module(&variants[0].wasm));
    for report in variants.iter().map(|variant| run_module(&variant.wasm)) {
        assert_eq!((&report.ended, &report.state.tables), (&unwoven.ended, &first.state.tables));
    }
    first.state.tables.iter().map(|table| format!(" {}={}", table.name, first.show(&table.total().unwrap()))).collect()
}

#[test]
fn around_state_is_strategy_independent() {
    let line = |(name, aspect, _)| {
        let wasm = read_program(name).unwrap();
        // `aspect.first` is omitted, because it is a code offset that depends on the compiler version.
        let totals = format_totals(&wasm, around::weave_variants(&wasm, aspect).unwrap());
        format!("{name} {aspect}:{}", totals.split(" aspect.first").next().unwrap())
    };
    insta::assert_snapshot!(around::CASES.map(line).join("\n"));
}

#[test]
fn cflow_state_matches_manually_placed_advice() {
    let line = |(aspect, name, _)| {
        let wasm = read_program(name).unwrap();
        format!("{aspect}:{}", format_totals(&wasm, cflow::weave_variants(&wasm, aspect).unwrap()))
    };
    insta::assert_snapshot!(
        cflow::CASES.map(line).join("\n") + "\n\n" + &cflow::tabulate_remaining_bookkeeping().unwrap()
    );
}

#[test]
fn listener_error_backtrace_starts_at_shadow() {
    for kind in ListenerKind::ALL {
        assert_eq!(listeners::describe_failure(kind).unwrap(), "too far, in sample::shuffle < run", "{kind:?}");
    }
}
