//! The options of a weave. No strategy changes what the woven program does.

use format::module::Symbols;
use format::source::DebugFile;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// The options of [`weave`](crate::weave). The default strategies are the fastest.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// How `around` advice reaches `proceed`.
    pub around: Around,
    /// How `cflow` is tracked.
    pub cflow: Cflow,
    /// Whether counting is optimised.
    pub opt: Opt,
    /// Add no second memory. Counters are globals, and other state is in a [companion module](format::companion).
    pub single_memory: bool,
    /// Drop debug information instead of rewriting it.
    pub strip: bool,
    /// List in the report each shadow at which advice is compiled into a function.
    pub list_inlining: bool,
    /// Names for the module's functions. Pointcuts match them, and the output has them.
    pub names: Option<Symbols>,
    /// Debug information that is not in the module. The weave report has it rewritten.
    pub debug_files: Vec<DebugFile>,
    /// A WASI command writes its state to this path, as it sees it, when it ends.
    pub save_state: Option<String>,
    /// Receives the number of functions that have been woven.
    pub progress: Progress,
}

/// The progress of a long job. Clones share the counts, so that another thread can display them.
#[derive(Clone, Debug, Default)]
pub struct Progress(Arc<[AtomicUsize; 2]>);

impl Progress {
    /// Starts a job of `total` steps.
    pub fn begin(&self, total: usize) {
        self.0[0].store(0, Relaxed);
        self.0[1].store(total, Relaxed);
    }

    /// Counts a step.
    pub fn advance(&self) {
        self.0[0].fetch_add(1, Relaxed);
    }

    /// The number of completed steps, and the total.
    pub fn get(&self) -> (usize, usize) {
        let [done, total] = [0, 1].map(|index| self.0[index].load(Relaxed));
        (done.min(total), total)
    }
}

macro_rules! define_strategy {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $text:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum $name { $($(#[$variant_doc])* $variant,)* }

        impl $name {
            /// Every setting, with its name.
            pub const ALL: &[(&str, $name)] = &[$(($text, $name::$variant),)*];
        }
    };
}

define_strategy! {
    /// How `around` advice reaches `proceed`.
    Around {
        /// `proceed` goes through a private table, with packed arguments.
        Closure = "closure",
        /// One copy of the advice for each signature; `proceed` is a `br_table` on a shadow id.
        Switch = "switch",
        /// A specialised copy for each shadow; identical copies are merged.
        Inline = "inline",
        /// In place where the advice is small or the shadow is hot, `switch` elsewhere.
        #[default]
        Auto = "auto",
    }
}

define_strategy! {
    /// How `cflow` is tracked. Each step adds to the one before.
    Cflow {
        /// A stack for each clause.
        Stacks = "stacks",
        /// Clauses that are equal up to renaming share a stack.
        Shared = "shared",
        /// A counter where no value is bound.
        Counters = "counters",
        /// One load for each function, kept in a local.
        Reuse = "reuse",
        /// The call graph removes the tests and updates that it decides.
        Analysed = "analysed",
        /// A flag instead of a counter, and bound values in globals.
        #[default]
        Auto = "auto",
    }
}

define_strategy! {
    /// Whether counting is optimised.
    Opt {
        /// Each advice runs at its shadow.
        None = "none",
        /// Constant additions move to as few edges of the flow graph as possible.
        #[default]
        Full = "full",
    }
}
