//! Compares three kinds of event listener: the time for each event, and the backtrace when the listener fails.

use super::{create_job, read_program, time_runners};
use anyhow::{Result, bail, ensure};
use format::text::format_thousands;
use runtime::{Ended, Runner, Value};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use testkit::table::{Table, format_milliseconds};
use weaver::Aspect;

const ITERATIONS: u32 = 5_000;

static INDEX_SUM: AtomicU64 = AtomicU64::new(0);

/// Every kind of listener sums the indices that quicksort swaps, and fails if the first exceeds `max_index`.
#[derive(Clone, Copy, Debug)]
pub enum ListenerKind {
    Dynamic,
    Typed,
    CompiledIn,
}

impl ListenerKind {
    pub const ALL: [ListenerKind; 3] = [ListenerKind::Dynamic, ListenerKind::Typed, ListenerKind::CompiledIn];

    fn name(self) -> &'static str {
        match self {
            ListenerKind::Dynamic => "dynamic",
            ListenerKind::Typed => "typed",
            ListenerKind::CompiledIn => "compiled in",
        }
    }

    fn weave_program(self, max_index: u32) -> Result<Vec<u8>> {
        let (declaration, code) = match self {
            ListenerKind::CompiledIn => {
                ("state.sum = 'u64'", format!("if a > {max_index} {{ trap(\"too far\") }}; sum += (a + b) as u64"))
            }
            _ => ("function = [{ signature = 'on_swap(a: u32, b: u32)' }]", "on_swap(a, b)".to_owned()),
        };
        let pointcut = "call(*::swap) && args(.., a: u32, b: u32)";
        weave_quicksort(&format!("{declaration}\nadvice = [{{ before = '{pointcut}', do = '{code}' }}]"))
    }

    fn create_runner(self, max_index: u32, wasm: &[u8]) -> Result<Runner<'_>> {
        let on_swap = move |a: u32, b: u32| {
            ensure!(a <= max_index, "too far");
            INDEX_SUM.store(INDEX_SUM.load(Relaxed) + u64::from(a + b), Relaxed);
            Ok(())
        };
        let mut runner = Runner::new(wasm, &Default::default())?;
        match self {
            ListenerKind::Typed => runner.subscribe("log.on_swap", on_swap)?,
            ListenerKind::Dynamic => runner.subscribe_dynamic("log.on_swap", move |values| match values {
                [Value::Integer(a), Value::Integer(b)] => on_swap(*a as u32, *b as u32),
                _ => bail!("expected two integers"),
            })?,
            ListenerKind::CompiledIn => {}
        }
        Ok(runner)
    }
}

fn weave_quicksort(aspect: &str) -> Result<Vec<u8>> {
    Ok(weaver::weave(&read_program("quicksort")?, &[Aspect::parse("log", aspect)?], &Default::default())?.wasm)
}

/// Returns the trap message and the backtrace of a run in which the listener fails.
pub fn describe_failure(kind: ListenerKind) -> Result<String> {
    match kind.create_runner(10, &kind.weave_program(10)?)?.run(&create_job(1))?.ended {
        Some(Ended::Trapped { message, backtrace }) => Ok(format!("{message}, in {}", backtrace.join(" < "))),
        other => bail!("expected a trap, found {other:?}"),
    }
}

fn count_events() -> Result<i128> {
    let wasm = weave_quicksort("state.n = 'u64'\nadvice = [{ before = 'call(*::swap)', do = 'n += 1' }]")?;
    match Runner::new(&wasm, &Default::default())?.run(&create_job(ITERATIONS))?.state.tables[0].rows[0].value {
        Value::Integer(event_count) => Ok(event_count),
        ref other => bail!("expected an integer, found {other:?}"),
    }
}

pub fn measure() -> Result<String> {
    let (unwoven, event_count) = (read_program("quicksort")?, count_events()?);
    let modules: Vec<_> = ListenerKind::ALL.iter().map(|kind| kind.weave_program(u32::MAX)).collect::<Result<_>>()?;
    let (mut labels, mut runners) = (Vec::new(), Vec::new());
    for name in ["unwoven", "unwoven again"] {
        labels.push((name, String::new()));
        runners.push(Runner::new(&unwoven, &Default::default())?);
    }
    for (kind, wasm) in ListenerKind::ALL.into_iter().zip(&modules) {
        labels.push((kind.name(), describe_failure(kind)?));
        runners.push(kind.create_runner(u32::MAX, wasm)?);
    }

    let seconds = time_runners(&runners, &create_job(ITERATIONS))?;
    let mut table = Table::new(2, ["listener", "when it fails", "ms", "ns for each event"]);
    for ((name, failure), &variant_seconds) in labels.into_iter().zip(&seconds) {
        let event_nanoseconds = (variant_seconds - seconds[0]) * 1e9 / event_count as f64;
        table.add_row([
            name.to_owned(),
            failure,
            format_milliseconds(variant_seconds),
            format!("{event_nanoseconds:.2}"),
        ]);
    }
    Ok(format!("{} events\n\n{table}", format_thousands(event_count)))
}
