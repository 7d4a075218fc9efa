//! Parses the option values that have their own syntax. Each error message shows the expected syntax.

use clap::builder::{PathBufValueParser, PossibleValuesParser, TypedValueParser};
use report::Format;
use report::diff::Limit;
use std::path::PathBuf;
use std::time::Duration;
use weaver::Setting;

/// The value of `--fail-above` or `--fail-below`.
#[derive(Clone)]
pub struct Threshold {
    /// The name of a state, with or without its aspect.
    pub state: String,
    pub limit: Limit,
}

pub fn parse_threshold(text: &str) -> Result<Threshold, &'static str> {
    let parse_parts = |(state, limit): (&str, &str)| {
        let number =
            limit.trim().trim_end_matches('%').trim().parse().ok().filter(|number: &f64| number.is_finite())?;
        let limit = if limit.contains('%') { Limit::Percent(number) } else { Limit::Absolute(number) };
        Some(Threshold { state: state.trim().to_owned(), limit })
    };
    text.rsplit_once('=').and_then(parse_parts).ok_or("expected STATE=2% or STATE=1000, as in instructions.total=0.5%")
}

pub fn create_choice_parser<T: Copy + Send + Sync + 'static>(
    choices: &'static [(&'static str, T)],
) -> impl TypedValueParser<Value = T> {
    let find_value = |text: String| choices.iter().find(|&&(name, _)| name == text).map(|&(_, value)| value);
    PossibleValuesParser::new(choices.iter().map(|&(name, _)| name))
        .try_map(move |text| find_value(text).ok_or("no such strategy"))
}

pub fn parse_setting(text: &str) -> Result<Setting, &'static str> {
    let parts = text.split_once('=').and_then(|(name, value)| Some((name.trim().rsplit_once('.')?, value)));
    let ((aspect, param), value) = parts.ok_or("expected ASPECT.PARAM=VALUE, as in count.scope='parse*'")?;
    Ok(Setting { aspect: aspect.to_owned(), param: param.to_owned(), value: value.to_owned() })
}

/// Parses a positive number and a unit. Each of `units` has its spellings, separated by `|`, and its scale.
fn parse_quantity(text: &str, units: &[(&str, f64)]) -> Option<f64> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let (_, scale) =
        units.iter().find(|(names, _)| names.split('|').any(|name| name.eq_ignore_ascii_case(unit.trim())))?;
    number.trim().parse().ok().filter(|&number: &f64| number > 0.0).map(|number| number * scale)
}

pub fn parse_duration(text: &str) -> Result<Duration, &'static str> {
    let seconds = parse_quantity(text, &[("|s", 1.0), ("ms", 1e-3), ("m|min", 60.0), ("h", 3600.0)]);
    seconds
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        .ok_or("expected a duration such as 30, 2.5s, 500ms, 5m or 1h")
}

pub fn parse_size(text: &str) -> Result<usize, &'static str> {
    let units = [("|B", 0), ("K|KB|KiB", 10), ("M|MB|MiB", 20), ("G|GB|GiB", 30)];
    let units = units.map(|(names, shift)| (names, (1 << shift).into()));
    parse_quantity(text, &units)
        .map(|bytes| bytes as usize)
        .ok_or("expected a number of bytes, or a size such as 64K, 512M or 2G")
}

pub fn parse_variable(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned())).ok_or("expected NAME=VALUE")
}

pub fn create_report_file_parser() -> impl TypedValueParser<Value = (PathBuf, Format)> {
    PathBufValueParser::new().try_map(detect_format)
}

fn detect_format(path: PathBuf) -> Result<(PathBuf, Format), String> {
    let extension = path.extension().unwrap_or_default();
    if let Some(&(_, format)) = Format::ALL.iter().find(|(name, _)| extension.eq_ignore_ascii_case(name)) {
        return Ok((path, format));
    }
    let extensions: Vec<_> = Format::ALL.iter().map(|(name, _)| format!(".{name}")).collect();
    Err(format!("its extension must be one of {}", extensions.join(", ")))
}
