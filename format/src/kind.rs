//! The kinds of join point.
//!
//! Manifests store the index of a variant, so add variants only at the end. The value of a `shadow` has four bits for it.

use serde::{Deserialize, Serialize};

/// A kind of join point.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[allow(missing_docs, reason = "each variant is the pointcut of that name")]
pub enum Kind {
    Execution,
    Start,
    Exit,
    Branch,
    Handler,
    Loop,
    Block,
    Line,
    Instr,
    Call,
    Get,
    Set,
    Load,
    Store,
    AdviceExecution,
}

impl Kind {
    /// The kinds that can have several shadows at one offset, which a successor index distinguishes.
    pub const WITH_SUCCESSORS: [Kind; 4] = [Kind::Branch, Kind::Handler, Kind::Call, Kind::AdviceExecution];

    /// Every kind with the name of its pointcut, in variant order.
    pub const NAMED: [(&str, Kind); 15] = {
        use Kind::*;
        [
            ("execution", Execution),
            ("start", Start),
            ("exit", Exit),
            ("branch", Branch),
            ("handler", Handler),
            ("loop", Loop),
            ("block", Block),
            ("line", Line),
            ("instr", Instr),
            ("call", Call),
            ("get", Get),
            ("set", Set),
            ("load", Load),
            ("store", Store),
            ("adviceexecution", AdviceExecution),
        ]
    };

    /// The name of its pointcut.
    pub fn name(self) -> &'static str {
        Kind::NAMED[self as usize].0
    }
}
