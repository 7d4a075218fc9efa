//! The creation time and evaluation time of each calculator backend, and its break-even point against the interpreter.

use super::{ROUND_COUNT, weave_file};
use crate::calculator::{Backend, Calculator};
use anyhow::Result;
use format::text::format_thousands;
use testkit::table::{Table, format_milliseconds};
use testkit::timing::{measure_min_seconds, time_call};

const EVALUATION_COUNT: u32 = 1_000_000;
const OPERATOR_COUNTS: [usize; 5] = [1, 2, 4, 8, 16];
const BACKEND_COUNT: usize = Backend::ALL.len();
/// The backends, the same backends with the aspect `count` woven in, and the unwoven interpreter again, for the noise.
const VARIANT_COUNT: usize = 2 * BACKEND_COUNT + 1;

#[derive(Clone, Copy)]
struct Cost {
    create_seconds: f64,
    /// For all `EVALUATION_COUNT` evaluations.
    run_seconds: f64,
}

/// Returns `$0 3 + $1 * 7 - $2 / ...`, which divides only by `$2`.
fn create_expression(operator_count: usize) -> String {
    let operations = ["3 +", "$1 *", "7 -", "$2 /"].iter().cycle().take(operator_count);
    operations.fold("$0".to_owned(), |text, operation| format!("{text} {operation}"))
}

/// Formats the number of evaluations after which the total time of `backend` is below that of `interpreter`.
fn format_break_even(backend: Cost, interpreter: Cost) -> String {
    let extra_seconds = backend.create_seconds - interpreter.create_seconds;
    let saved_seconds = (interpreter.run_seconds - backend.run_seconds) / f64::from(EVALUATION_COUNT);
    if extra_seconds <= 0.0 && saved_seconds >= 0.0 {
        "0".to_owned()
    } else if saved_seconds > 0.0 {
        format_thousands((extra_seconds / saved_seconds).ceil() as u64)
    } else {
        "never".to_owned()
    }
}

fn measure_variants(engine: &wasmtime::Engine, expression: &str, compiler: &str) -> Result<Vec<Cost>> {
    let create_calculator = |variant: usize| {
        let mut module = Backend::ALL[variant % BACKEND_COUNT].build_module(expression, compiler)?;
        if variant / BACKEND_COUNT == 1 {
            module = weave_file(&module, "../aspects/count.toml", &Default::default())?.wasm;
        }
        Calculator::new(engine, &module, expression)
    };
    let create_seconds =
        measure_min_seconds(ROUND_COUNT, VARIANT_COUNT, |variant| time_call(|| create_calculator(variant)))?;

    let mut calculators: Vec<_> = (0..VARIANT_COUNT).map(create_calculator).collect::<Result<_>>()?;
    let run_seconds = measure_min_seconds(ROUND_COUNT, VARIANT_COUNT, |variant| {
        time_call(|| calculators[variant].sum_evaluations(&[0, 6, 5], EVALUATION_COUNT))
    })?;
    let seconds = create_seconds.into_iter().zip(run_seconds);
    Ok(seconds.map(|(create_seconds, run_seconds)| Cost { create_seconds, run_seconds }).collect())
}

pub fn measure(compiler: &str) -> Result<String> {
    let header = ["backend", "operators", "create ms", "run ms", "pays off", "woven: create ms", "run ms", "pays off"];
    let (mut table, engine) = (Table::new(1, header), wasmtime::Engine::default());
    for operator_count in OPERATOR_COUNTS {
        let costs = measure_variants(&engine, &create_expression(operator_count), compiler)?;
        for (index, backend) in Backend::ALL.iter().enumerate() {
            let mut row = vec![format!("{backend:?}").to_lowercase(), operator_count.to_string()];
            // The first backend in each group is the interpreter.
            for group in costs.chunks_exact(BACKEND_COUNT) {
                let cost = group[index];
                let break_even = if index == 0 { String::new() } else { format_break_even(cost, group[0]) };
                row.extend([
                    format!("{:.2}", cost.create_seconds * 1e3),
                    format_milliseconds(cost.run_seconds),
                    break_even,
                ]);
            }
            table.add_row(row);
        }
        let again = costs[VARIANT_COUNT - 1];
        let create_milliseconds = format!("{:.2}", again.create_seconds * 1e3);
        table.add_row([
            "again".into(),
            operator_count.to_string(),
            create_milliseconds,
            format_milliseconds(again.run_seconds),
        ]);
    }
    Ok(table.to_string())
}
