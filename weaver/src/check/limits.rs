//! Rejects a weave whose output would exceed a limit, as early as that can be known.

use crate::aspect::{Per, When};
use crate::diagnostics::{Error, ModuleErrorKind};
use crate::matcher::{ResolvedAspects, Rule, check_term_count};
use crate::plan::{Chain, FunctionPlan};
use crate::program::{FuncIdx, MAX_EXPORTS, MAX_IMPORTS, MAX_MODULE_BYTES, MAX_TABLES};
use rustc_hash::FxHashMap;
use std::iter::Sum;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

/// More counter slots than this would not fit the offsets that address them.
const MAX_SLOTS: u64 = 30_000_000;
const MAX_ROWS: u64 = 100_000_000;
/// Aspects that can give one shadow more than this are forecast before any code is generated.
const FORECAST_THRESHOLD: Size = Size { row_count: 16, term_count: 2000 };

#[derive(Clone, Copy, Default)]
struct Size {
    row_count: u64,
    /// The nodes of advice that are certain to be generated.
    term_count: u64,
}

impl Sum for Size {
    fn sum<I: Iterator<Item = Size>>(sizes: I) -> Size {
        sizes.fold(Size::default(), |sum, size| Size {
            row_count: sum.row_count + size.row_count,
            term_count: sum.term_count + size.term_count,
        })
    }
}

fn count_shadow_rows(aspects: &ResolvedAspects, rule: &Rule) -> u64 {
    rule.row_states.iter().filter(|&&state| matches!(aspects.get_state(state).per, Per::Shadow)).count() as u64
}

/// Rejects from the plans alone a weave that would take minutes and gigabytes to be found too large.
pub struct SizeForecast<'f> {
    aspects: &'f ResolvedAspects<'f>,
    total: Size,
}

impl<'f> SizeForecast<'f> {
    /// `None` if the aspects are too small to need a forecast.
    pub fn begin(aspects: &'f ResolvedAspects<'f>) -> Option<SizeForecast<'f>> {
        let measure_rule = |rule: &Rule| Size {
            row_count: count_shadow_rows(aspects, rule),
            term_count: rule.generic_body.size() as u64,
        };
        let maximum: Size = aspects.advice.iter().map(measure_rule).sum();
        let is_large =
            maximum.row_count > FORECAST_THRESHOLD.row_count || maximum.term_count > FORECAST_THRESHOLD.term_count;
        is_large.then(|| SizeForecast { aspects, total: Size::default() })
    }

    pub fn add_plan(&mut self, plan: &FunctionPlan) -> Result<(), Error> {
        let (mut cache, chains) = (FxHashMap::default(), plan.list_sites().map(|site| &site.chain));
        let size: Size =
            chains.map(|chain| *cache.entry(Arc::as_ptr(chain)).or_insert_with(|| self.measure_chain(chain))).sum();
        check_term_count(self.aspects.program, plan.function, size.term_count)?;
        self.total = [self.total, size].into_iter().sum();
        if self.total.row_count > MAX_ROWS {
            return Err(ModuleErrorKind::TooManyRows { limit: MAX_ROWS }.into());
        }
        // On average, a term takes at least one byte.
        if self.total.term_count > MAX_MODULE_BYTES as u64 {
            Err(ModuleErrorKind::OutputTooLarge.into())
        } else {
            Ok(())
        }
    }

    fn measure_chain(&self, chain: &Chain) -> Size {
        let sizes = chain.layers.iter().filter_map(|layer| {
            let advice = layer.as_advice()?;
            let is_generated = layer.is_woven() && advice.increments.is_none() && advice.when != When::Around;
            Some(Size {
                row_count: count_shadow_rows(self.aspects, self.aspects.advice.get(advice.id)?),
                term_count: u64::from(is_generated) * advice.body.size() as u64,
            })
        });
        sizes.sum()
    }
}

/// Sums what has been generated on all threads, so that a weave that cannot succeed stops early.
pub struct OutputBudget {
    slot_count: AtomicU64,
    code_bytes: AtomicU64,
    first_rejected: AtomicU32,
}

impl Default for OutputBudget {
    fn default() -> OutputBudget {
        OutputBudget { slot_count: 0.into(), code_bytes: 0.into(), first_rejected: u32::MAX.into() }
    }
}

impl OutputBudget {
    /// Functions before a rejected one are still generated, so that the same one is reported on any number of threads.
    pub fn should_generate(&self, function: FuncIdx) -> bool {
        function.0 <= self.first_rejected.load(Relaxed) && self.check_totals().is_ok()
    }

    pub fn add_function(&self, function: FuncIdx, code_bytes: usize, slot_count: u32, is_rejected: bool) {
        if is_rejected && function.is_real() {
            self.first_rejected.fetch_min(function.0, Relaxed);
        }
        self.code_bytes.fetch_add(code_bytes as u64, Relaxed);
        self.slot_count.fetch_add(slot_count.into(), Relaxed);
    }

    pub fn check_totals(&self) -> Result<(), Error> {
        if self.slot_count.load(Relaxed) > MAX_SLOTS {
            return Err(ModuleErrorKind::TooManyCounters { limit: MAX_SLOTS }.into());
        }
        if self.code_bytes.load(Relaxed) > MAX_MODULE_BYTES as u64 {
            Err(ModuleErrorKind::OutputTooLarge.into())
        } else {
            Ok(())
        }
    }
}

/// How many items of each kind the woven module has. Functions and globals count definitions, and not imports.
pub struct OutputCounts {
    pub functions: usize,
    pub globals: usize,
    pub types: usize,
    pub imports: usize,
    pub exports: usize,
    pub memories: usize,
    pub tables: usize,
    pub data_segments: usize,
    pub bytes: usize,
}

/// The limits are those of the JS API.
pub fn check_engine_limits(counts: &OutputCounts) -> Result<(), Error> {
    let limits = [
        ("functions", counts.functions, 1_000_000),
        ("globals", counts.globals, 1_000_000),
        ("types", counts.types, 1_000_000),
        ("imports", counts.imports, MAX_IMPORTS),
        ("exports", counts.exports, MAX_EXPORTS),
        ("memories", counts.memories, 100),
        ("tables", counts.tables, MAX_TABLES),
        ("data segments", counts.data_segments, 100_000),
        ("bytes", counts.bytes, MAX_MODULE_BYTES),
    ];
    match limits.into_iter().find(|(_, count, limit)| count > limit) {
        Some((items, count, limit)) => Err(ModuleErrorKind::OutputLimit { items, count, limit }.into()),
        None => Ok(()),
    }
}
