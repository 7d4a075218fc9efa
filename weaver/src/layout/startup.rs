//! Decides when start-up code runs. Some hosts cannot serve WASI until they have the instance, so not in a start function.

use super::imports::Host;
use super::libraries::LinkedLibraries;
use super::state::{StartupBuffer, StateLayout};
use crate::aspect::Kind;
use crate::ir::Op;
use crate::matcher::ResolvedAspects;
use crate::program::{FuncIdx, Program, Target};
use crate::toolchain::wasi;

pub struct Startup {
    /// `start()` advice runs at the first call of an export, and not in a start function.
    pub is_late: bool,
    /// The module has its own start function, and `print` and `clock()` do not call WASI until that has returned.
    pub buffer: Option<StartupBuffer>,
    /// Some generated code runs when the instance starts.
    pub has_start_code: bool,
}

impl Startup {
    pub(super) fn new(aspects: &ResolvedAspects, state: &StateLayout, host: Host, linked: &LinkedLibraries) -> Startup {
        let program = aspects.program;
        let mut start_advice = aspects.advice.iter().filter(|rule| rule.advice.pointcut.kinds.has(Kind::Start));
        let needs_host = start_advice
            .any(|rule| rule.generic_body.contains(&|op| matches!(op, Op::Print(_) | Op::Clock | Op::Call(_))));
        // Output may be buffered only if a call from the host can flush it.
        let is_callable = || program.defined().any(|index| program.targets().host_callable.contains(index as usize));
        let buffer = state.control.startup_buffer.filter(|_| host == Host::Wasi && is_callable());
        let has_initialisers = linked.libraries.iter().any(|library| library.list_initialisers().next().is_some());
        Startup {
            is_late: needs_host && (host == Host::Wasi || program.is_in_component) && program.start.is_none(),
            has_start_code: aspects.kinds.has(Kind::Start) || buffer.is_some() || has_initialisers,
            buffer,
        }
    }

    /// Whether the prologue of `function` runs late `start()` advice, or flushes the buffer.
    pub fn has_entry_check(&self, aspects: &ResolvedAspects, function: FuncIdx) -> bool {
        self.is_late && aspects.sets[ResolvedAspects::EXPORTED].contains(function)
            || self.buffer.is_some() && aspects.program.targets().host_callable.contains(function.index())
    }

    /// If the program calls WASI, the host is ready, and the buffered lines belong before that call's output.
    pub fn is_flushed_by(&self, program: &Program, callee: FuncIdx) -> bool {
        self.buffer.is_some() && program.import_of(callee).is_some_and(|import| wasi::MODULES.contains(&import.module))
    }

    /// Whether `function` has a call before which the buffer is flushed.
    pub fn is_flushed_in(&self, program: &Program, function: FuncIdx) -> bool {
        let is_flushing = |target| matches!(target, Target::Direct(callee) if self.is_flushed_by(program, callee));
        self.buffer.is_some() && program.summary(function).list_targets().any(is_flushing)
    }
}
