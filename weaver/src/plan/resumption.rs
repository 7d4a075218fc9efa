//! How a layer continues when Asyncify rewinds its join point.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resumption {
    /// The layer runs again as it is, or its own residue and code test the state.
    Repeated,
    /// A `cflow` entry whose outcome may differ the second time. It is saved on unwinding, and restored on rewinding.
    Restored,
    /// The `around` advice of a guard. It is skipped once for each time that its own `proceed` was unwound.
    Counted,
    /// The layer cannot be resumed, so the module cannot be woven.
    Rejected(ResumptionObstacle),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResumptionObstacle {
    GuardContinuesAfterProceed,
    QueuesProceed,
    ProceedsInTracematch,
    AdvisedAdvice,
    ReferenceValue,
}

impl ResumptionObstacle {
    pub fn describe(self) -> &'static str {
        match self {
            Self::GuardContinuesAfterProceed => "the `around` advice of a guard has code after its `proceed`",
            Self::QueuesProceed => "`around` advice uses `later`",
            Self::ProceedsInTracematch => "a tracematch has code after its `proceed`",
            Self::AdvisedAdvice => "`adviceexecution()` matches `around` advice that proceeds",
            Self::ReferenceValue => "advice or a `cflow` needs a reference after it resumes",
        }
    }
}
