//! What a weave tells its user: the weave report, and the text of `weave explain`. It prints plans, and decides nothing.

mod decisions;
mod dot;
mod listing;
mod report;
mod report_text;
mod tail_cycles;
mod verdicts;

pub use decisions::describe_decisions;
pub use dot::render_call_graph;
pub use listing::print_woven_code;
pub use report::{CflowReport, Entry, Report, SkippedModule, Warnings};
pub use verdicts::{VerdictCollector, Verdicts};

/// The result of [`explain`](crate::explain).
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Explanation {
    /// Whether each advice runs at each shadow, and why. For the selected functions, also each decision of the passes.
    pub text: String,
    /// The woven code of the selected functions.
    pub code: String,
    /// The call graph of the woven program, or its part next to the selected functions, for Graphviz.
    pub dot: String,
}
