//! The weave report as text.

use super::report::{Report, SkippedModule};
use format::manifest::WovenAdvice;
use format::text::{escape_controls, format_thousands};
use std::fmt::{self, Formatter};

const MAX_LABEL_LENGTH: usize = 68;
const MAX_LISTED_NAMES: usize = 8;

impl fmt::Display for Report {
    fn fmt(&self, formatter: &mut Formatter) -> fmt::Result {
        self.write_text(formatter, None)
    }
}

impl Report {
    /// The same text as `Display` gives, with a remark that `option_name` may avoid multi-memory, where that is so.
    /// `option_name` is the caller's name for [`Options::single_memory`](crate::Options::single_memory).
    pub fn display_with_hint(&self, option_name: &str) -> impl fmt::Display {
        fmt::from_fn(move |formatter| self.write_text(formatter, Some(option_name)))
    }

    fn write_text(&self, formatter: &mut Formatter, option_name: Option<&str>) -> fmt::Result {
        write_shadow_counts(formatter, self)?;
        let added_bytes = self.output_bytes as i64 - self.input_bytes as i64;
        let percent = added_bytes as f64 * (100.0 / self.input_bytes as f64);
        let (input, output) = (format_thousands(self.input_bytes), format_thousands(self.output_bytes));
        let sign = if added_bytes >= 0 { "+" } else { "" };
        writeln!(
            formatter,
            "\nsize      {input} -> {output} bytes ({sign}{}, {percent:+.1}%)",
            format_thousands(added_bytes)
        )?;
        if !self.toolchains.is_empty() {
            writeln!(formatter, "toolchain {}", self.toolchains.join(", "))?;
        }
        let hint = option_name.map_or(String::new(), |name| format!(" ({name} keeps counters in globals instead)"));
        for feature in &self.features {
            let purpose = match *feature {
                "multi-memory" if self.has_library_memory => "a library's own memory",
                "multi-memory" => &format!("a private memory{hint}"),
                "reference-types" if self.private_table => "a second table",
                "legacy-exceptions" => "advice that runs when a JavaScript exception passes",
                "reference-types" => "calls from a companion module",
                _ => "a library's code",
            };
            writeln!(formatter, "needs     {feature}, for {purpose}")?;
        }
        for name in &self.companions {
            writeln!(
                formatter,
                "needs     the companion module {name}, which the host instantiates from the custom section of that name"
            )?;
        }
        if self.private_table {
            writeln!(formatter, "table     a private one, for closures")?;
        }
        for SkippedModule { offset, reason } in &self.skipped {
            writeln!(formatter, "skipped   the core module at {offset:#x}: {reason}")?;
        }
        let lists = [
            ("imports", &self.imports, ""),
            ("exports", &self.exports, ""),
            ("supplies", &self.supplied, ""),
            ("dropped", &self.dropped, ": stripped, or not rewritten for the woven code"),
            (
                "frames",
                &self.kept_frames,
                ": these tail calls are demoted to calls for advice that runs after them, so their cycle uses stack",
            ),
        ];
        let mut lists = lists.into_iter().filter(|(_, names, _)| !names.is_empty());
        lists.try_for_each(|(heading, names, reason)| {
            writeln!(formatter, "{heading:<9} {}{reason}", format_names(names))
        })
    }
}

fn write_shadow_counts(formatter: &mut Formatter, report: &Report) -> fmt::Result {
    let create_row = |advice: &WovenAdvice| {
        (format_label(advice), [advice.matched, advice.woven, advice.tested].map(format_thousands))
    };
    let mut rows: Vec<_> = report.advice.iter().map(create_row).collect();
    if report.cflow.updates.matched + report.cflow.queries.matched > 0 {
        for (name, counts) in [("updates", report.cflow.updates), ("queries", report.cflow.queries)] {
            rows.push((
                format!("cflow {name}"),
                [format_thousands(counts.matched), format_thousands(counts.woven), String::new()],
            ));
        }
    }
    if !rows.is_empty() {
        rows.insert(0, ("advice".to_owned(), ["matched", "woven", "tested"].map(String::from)));
    }
    let width = rows.iter().flat_map(|(_, columns)| columns).map(String::len).max().unwrap_or(0);
    rows.iter().try_for_each(|(label, [matched, woven, tested])| {
        writeln!(formatter, "{matched:>width$} {woven:>width$} {tested:>width$}  {label}")
    })
}

fn format_label(advice: &WovenAdvice) -> String {
    let label = escape_controls(&format!("{}: {} {}", advice.aspect, advice.kind, advice.pointcut));
    if label.chars().count() > MAX_LABEL_LENGTH {
        label.chars().take(MAX_LABEL_LENGTH - 3).collect::<String>() + "..."
    } else {
        label
    }
}

fn format_names(names: &[String]) -> String {
    let listed = names.iter().take(MAX_LISTED_NAMES).map(|name| escape_controls(name)).collect::<Vec<_>>().join(", ");
    match names.len().saturating_sub(MAX_LISTED_NAMES) {
        0 => listed,
        omitted_count => format!("{listed} and {omitted_count} more"),
    }
}
