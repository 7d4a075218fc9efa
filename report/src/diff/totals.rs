//! Parses a JSON run report into sums that are comparable between builds.
//!
//! Function indices and offsets change between builds, so rows are summed by function name and by key.

use crate::render::json::{FORMAT_VERSION, format_unquoted};
use format::text::escape_controls;
use serde::Deserialize;
use serde_json::Value as Json;
use std::collections::BTreeMap;
use std::fmt::{self, Display};

/// The sums in a JSON run report.
pub struct RunTotals {
    pub(super) is_approximate: bool,
    pub(super) outcome: RunOutcome,
    pub(super) states: BTreeMap<String, StateTotals>,
}

pub(super) enum StateTotals {
    /// A sum for each row label. A single value has the empty label.
    Numeric(BTreeMap<String, Sum>),
    /// Some value is not a number: a string, NaN or an infinity.
    NonNumeric,
    /// The report lists the state under `omitted`.
    Omitted { reason: String },
}

/// The reason that [`RunTotals::parse`] rejected its input.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ParseError {
    /// The input is not JSON, or does not have the keys of a run report.
    #[error("this is not a run report")]
    NotRunReport(#[source] serde_json::Error),
    /// The `format` key has this unknown value.
    #[error("the report has format {0}, which needs a newer weave")]
    UnsupportedVersion(u32),
}

/// How a run ended, as far as that affects a comparison.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum RunOutcome {
    /// The report does not record the outcome, because it was made from saved state.
    Unknown,
    /// The run returned, or exited with status 0.
    Succeeded,
    /// The host interrupted the run.
    Interrupted,
    /// Any other outcome, described with its status or message.
    Failed(String),
}

impl RunOutcome {
    fn parse(ended: &Json) -> RunOutcome {
        let status = ended.get("status").filter(|&status| status != 0);
        match (ended["kind"].as_str(), status, ended["message"].as_str()) {
            (None, ..) => RunOutcome::Unknown,
            (_, Some(status), _) => RunOutcome::Failed(format!("exited with status {status}")),
            (Some("returned" | "exited"), ..) => RunOutcome::Succeeded,
            (Some("interrupted"), ..) => RunOutcome::Interrupted,
            (Some(kind), _, Some(message)) => RunOutcome::Failed(format!("{kind} ({message})")),
            (Some(kind), _, None) => RunOutcome::Failed(kind.to_owned()),
        }
    }
}

impl Display for RunOutcome {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            RunOutcome::Unknown => formatter.write_str("has no recorded outcome"),
            RunOutcome::Succeeded => formatter.write_str("succeeded"),
            RunOutcome::Interrupted => formatter.write_str("was interrupted"),
            RunOutcome::Failed(description) => formatter.write_str(&escape_controls(description)),
        }
    }
}

/// A sum of values. Integers are added exactly, because an `f64` loses small changes of a 64-bit counter.
#[derive(Clone, Copy, Default)]
pub(super) struct Sum {
    integers: i128,
    floats: f64,
}

impl Sum {
    fn parse(value: &Json) -> Option<Sum> {
        let integer = value.as_i64().map(i128::from).or(value.as_u64().map(i128::from));
        match integer.or(value.as_bool().map(i128::from)) {
            Some(integers) => Some(Sum { integers, floats: 0.0 }),
            None => value.as_f64().map(|floats| Sum { integers: 0, floats }),
        }
    }

    fn accumulate(&mut self, other: Sum) {
        self.integers += other.integers;
        self.floats += other.floats;
    }

    pub fn to_f64(self) -> f64 {
        self.integers as f64 + self.floats
    }

    /// Returns `self - other`, rounded after the subtraction.
    pub fn subtract(self, other: Sum) -> f64 {
        Sum { integers: self.integers - other.integers, floats: self.floats - other.floats }.to_f64()
    }
}

/// Formats `change` as a percentage of `old_value`.
pub(super) fn format_relative_change(old_value: f64, change: f64) -> String {
    if old_value == 0.0 { "new".to_owned() } else { format!("{:+.2}%", 100.0 * change / old_value.abs()) }
}

#[derive(Deserialize)]
struct JsonReport {
    format: u32,
    #[serde(default)]
    ended: Json,
    #[serde(default)]
    approximate: bool,
    state: BTreeMap<String, JsonState>,
    #[serde(default)]
    omitted: BTreeMap<String, String>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum JsonState {
    Rows(Vec<JsonRow>),
    Scalar(Json),
}

#[derive(Deserialize)]
struct JsonRow {
    function: Option<String>,
    key: Option<Json>,
    value: Json,
}

impl RunTotals {
    /// Parses a report in [`Format::Json`](crate::Format::Json), with an optional byte order mark.
    pub fn parse(json: &[u8]) -> Result<RunTotals, ParseError> {
        let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json);
        let report: JsonReport = serde_json::from_slice(json).map_err(ParseError::NotRunReport)?;
        if report.format != FORMAT_VERSION {
            return Err(ParseError::UnsupportedVersion(report.format));
        }
        let present = report.state.into_iter().map(|(name, state)| {
            let rows = match state {
                JsonState::Rows(rows) => rows,
                JsonState::Scalar(value) => vec![JsonRow { function: None, key: None, value }],
            };
            (name, sum_by_label(&rows).map_or(StateTotals::NonNumeric, StateTotals::Numeric))
        });
        let omitted = report.omitted.into_iter().map(|(name, reason)| (name, StateTotals::Omitted { reason }));
        Ok(RunTotals {
            is_approximate: report.approximate,
            outcome: RunOutcome::parse(&report.ended),
            states: present.chain(omitted).collect(),
        })
    }

    /// Returns the sums of `state` by row label, if it is present and numeric.
    pub(super) fn get_sums(&self, state: &str) -> Option<&BTreeMap<String, Sum>> {
        if let Some(StateTotals::Numeric(sums)) = self.states.get(state) { Some(sums) } else { None }
    }

    /// Returns the sum of all rows of `state`, if it is present and the sum is a finite number.
    pub(super) fn compute_total(&self, state: &str) -> Option<Sum> {
        let mut total = Sum::default();
        self.get_sums(state)?.values().for_each(|&sum| total.accumulate(sum));
        total.floats.is_finite().then_some(total)
    }
}

/// Sums `rows` by function name and key. Returns `None` if a value is not a number.
fn sum_by_label(rows: &[JsonRow]) -> Option<BTreeMap<String, Sum>> {
    let format_key = |row: &JsonRow| row.key.as_ref().map(format_unquoted);
    // A key that is a function, a shadow or a stack only repeats the location of its row.
    let key_repeats_function = |row: &JsonRow| {
        format_key(row).zip(row.function.as_deref()).is_some_and(|(key, function)| {
            key.ends_with(function) || key.strip_prefix(function).is_some_and(|suffix| suffix.starts_with('@'))
        })
    };
    let ignores_keys = rows.iter().all(key_repeats_function);
    let mut sums = BTreeMap::<_, Sum>::new();
    for row in rows {
        let parts: Vec<_> = row.function.clone().into_iter().chain(format_key(row).filter(|_| !ignores_keys)).collect();
        sums.entry(parts.join(" -> ")).or_default().accumulate(Sum::parse(&row.value)?);
    }
    Some(sums)
}
