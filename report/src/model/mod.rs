//! The model of a run report, and the views of its tables that several formats share.
//!
//! A view is derived from the shape of a table, never from the name of an aspect. Names come from the module and are
//! untrusted. They are returned unescaped, because each format has its own escaping.

pub mod call_tree;
pub mod coverage;
mod ended;
pub mod flame;
pub mod lines;
pub mod shape;

pub use ended::Ended;

use format::FuncIdx;
use format::manifest::WovenAdvice;
use format::module::Symbols;
use format::state::{Frame, State, Value, WovenFile};
use format::text::{escape_controls, pluralize};
use rayon::prelude::*;
use serde::Deserialize;
use shape::{get_function, get_successor};
use std::borrow::Cow;
use std::collections::HashMap;

/// The final state of one run or of several merged runs, with the names that are needed to display it.
#[derive(Clone, Debug, Default)]
pub struct Report {
    /// How the run ended. `None` if the host that saved the state did not record that.
    pub ended: Option<Ended>,
    /// The tables of reported state.
    pub state: State,
    /// Whether some thread saved no state, which the caller of [`Report::read`] may know.
    pub has_unsaved_threads: bool,
    /// The advice that was woven into the module.
    pub advice: Vec<WovenAdvice>,
    /// Each function that a row or a stack refers to, with its name if it has one.
    names: HashMap<FuncIdx, Option<String>>,
    /// The paths of the source files, by file index.
    pub(crate) files: Vec<String>,
}

/// The reason that a [`Report`] could not be read or renamed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ReadError {
    /// The module has no manifest.
    #[error("the module is not woven, so it has no state")]
    NotWoven,
    /// Some counts are wrong, because traps ended calls and the host did not report their stack traces.
    #[error("the counts are not exact: {}", describe_unreported_traps(*count))]
    UnreportedTraps {
        /// The number of those traps.
        count: u64,
    },
    /// A host record has an `ended` that is not an [`Ended`].
    #[error("saved state is corrupt: a host record has an invalid `ended`")]
    InvalidEnding,
    /// The module, the saved state or the symbols are invalid, or do not belong together.
    #[error(transparent)]
    Format(#[from] format::Error),
}

impl Report {
    /// Reads and merges the state in `saved`, which instances of the module `woven` saved.
    /// `trace` is the stack trace of the last instance if it trapped, and otherwise empty.
    pub fn read(woven: &[u8], saved: &[&[u8]], trace: &[Frame]) -> Result<Report, ReadError> {
        let report = Report::read_approximate(woven, saved, trace)?;
        match report.state.unreported_trap_count {
            0 => Ok(report),
            count => Err(ReadError::UnreportedTraps { count }),
        }
    }

    /// Like [`Report::read`], but unreported traps make the report [approximate](Report::is_approximate).
    pub fn read_approximate(woven: &[u8], saved: &[&[u8]], trace: &[Frame]) -> Result<Report, ReadError> {
        let module = WovenFile::open(woven)?.ok_or(ReadError::NotWoven)?;
        let state = module.read_state(saved, trace)?;
        let resolve_name = |function| (function, module.function_name(function).map(Cow::into_owned));
        let names = collect_functions(&state).into_par_iter().map(resolve_name).collect();
        let endings: Result<Vec<_>, _> = state.endings.iter().map(Ended::deserialize).collect();
        let ended = endings.map_err(|_| ReadError::InvalidEnding)?.into_iter().max_by_key(Ended::get_severity);
        Ok(Report {
            ended,
            has_unsaved_threads: false,
            advice: module.advice().to_vec(),
            names,
            files: module.files().to_vec(),
            state,
        })
    }

    /// Takes function names from `symbols`, for a stripped module. `woven` is the module that was passed to `read`.
    pub fn rename(&mut self, woven: &[u8], symbols: &Symbols) -> Result<(), ReadError> {
        let module = WovenFile::open(woven)?.ok_or(ReadError::NotWoven)?;
        for (function, name) in module.resolve_symbols(symbols)? {
            self.names.entry(function).and_modify(|old_name| *old_name = Some(name));
        }
        Ok(())
    }

    /// Returns the demangled name of `function`, else its export name, else `#INDEX`.
    pub fn name(&self, function: FuncIdx) -> Cow<'_, str> {
        self.names.get(&function).and_then(Option::as_ref).map_or_else(|| format!("#{}", function.0).into(), Cow::from)
    }

    /// Returns the source file and line of `value`, if it is a function or a shadow that has one.
    pub fn location(&self, value: &Value) -> Option<(&str, u32)> {
        let source_line = self.find_line(value)?;
        Some((self.files.get(source_line.file.0 as usize)?, source_line.line))
    }

    /// Formats a key or a value as plain text. The result is not escaped.
    pub fn show(&self, value: &Value) -> String {
        match value {
            Value::Integer(value) => value.to_string(),
            Value::Float(bits) => f64::from_bits(*bits).to_string(),
            Value::Bool(value) => value.to_string(),
            Value::Text(text) => text.to_string(),
            Value::Function(function) => self.name(*function).into_owned(),
            Value::Shadow(shadow) if shadow.offset == 0 => self.name(shadow.function).into_owned(),
            Value::Shadow(shadow) => match get_successor(value) {
                Some(successor) => format!("{}@{:#x}/{successor}", self.name(shadow.function), shadow.offset),
                None => format!("{}@{:#x}", self.name(shadow.function), shadow.offset),
            },
            Value::Stack(0) => self.name(FuncIdx::INSTANCE).into_owned(),
            Value::Stack(stack) => self.format_stack(*stack),
        }
    }

    /// Joins the names of the functions on `stack`, outermost first.
    fn format_stack(&self, stack: u32) -> String {
        let stacks = &self.state.stacks;
        let nodes = std::iter::successors(Some(stack), |&node| Some(stacks[node as usize].parent));
        let mut names: Vec<_> =
            nodes.take_while(|&node| node != 0).map(|node| self.name(stacks[node as usize].function)).collect();
        names.reverse();
        names.join(" > ")
    }

    /// Whether a count may be wrong by one acyclic path for each frame that was live at an unreported trap or at the save,
    /// or lacks the share of a thread.
    pub fn is_approximate(&self) -> bool {
        self.state.unreported_trap_count > 0 || self.state.was_saved_while_running || self.has_unsaved_threads
    }

    /// Returns an escaped message for each distinct reason that tables are omitted or approximate.
    pub fn describe_notes(&self) -> Vec<String> {
        let mut groups: Vec<(&str, Vec<&str>)> = Vec::new();
        for omission in &self.state.omissions {
            match groups.iter_mut().find(|(reason, _)| *reason == omission.reason) {
                Some((_, names)) => names.push(&omission.name),
                None => groups.push((&omission.reason, vec![&omission.name])),
            }
        }
        let describe = |(reason, names): (&str, Vec<&str>)| format!("omitted {}: {reason}", names.join(", "));
        let approximation = self.is_approximate().then(|| match self.state.unreported_trap_count {
            0 if self.has_unsaved_threads => "the counts are approximate: a thread saved no state".to_owned(),
            0 => "the counts are approximate: the state was saved while the program ran".to_owned(),
            count => format!("the counts are approximate: {}", describe_unreported_traps(count)),
        });
        groups.into_iter().map(|group| escape_controls(&describe(group))).chain(approximation).collect()
    }

    /// Returns the number of referenced functions that have no name, and the number of all referenced functions.
    pub(crate) fn count_unnamed_functions(&self) -> (usize, usize) {
        let unnamed_count = self.names.values().filter(|name| name.is_none()).count();
        (unnamed_count, self.names.keys().filter(|function| function.is_real()).count())
    }
}

fn describe_unreported_traps(count: u64) -> String {
    format!("{} ended in a trap or a host error for which the host reported no stack trace", pluralize(count, "call"))
}

/// Returns the distinct functions that the rows and stacks of `state` refer to.
fn collect_functions(state: &State) -> Vec<FuncIdx> {
    let rows = state.tables.iter().filter(|table| shape::refers_to_functions(table)).flat_map(|table| &table.rows);
    let in_rows = rows.flat_map(|row| row.keys.iter().chain([&row.value])).filter_map(get_function);
    let mut functions = Vec::new();
    for function in in_rows.chain(state.stacks.iter().map(|stack| stack.function)) {
        // Consecutive rows are usually in one function, so this keeps the vector small.
        if functions.last() != Some(&function) {
            functions.push(function);
        }
    }
    functions.sort_unstable();
    functions.dedup();
    functions
}
