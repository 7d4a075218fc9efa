//! The calls within a library: which functions a call may reach, and whether it needs the library's memory.

use super::{FuncIdx, Library, Target, VALIDATED};
use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::LazyLock;
use wasm_encoder::reencode::{self, Reencode};
use wasmparser::{ExternalKind, OperatorsReader};

static STATEFUL_SUPPORT_EXPORTS: LazyLock<Vec<(&str, FuncIdx)>> = LazyLock::new(|| {
    let support = Library::get_support();
    let defined = support.program.defined().map(FuncIdx);
    let stateful: BTreeSet<_> = defined.filter(|&function| support.accesses_state(function)).collect();
    let reaches_state = |&(_, export): &(&str, FuncIdx)| {
        support.extend_reachable(&mut BTreeSet::new(), export).iter().any(|function| stateful.contains(function))
    };
    support.list_function_exports().filter(reaches_state).collect()
});

/// Records whether an instruction has a memory index or a global index.
struct StateAccessDetector(bool);

impl Reencode for StateAccessDetector {
    type Error = Infallible;

    fn memory_index(&mut self, memory: u32) -> Result<u32, reencode::Error> {
        self.0 = true;
        Ok(memory)
    }

    fn global_index(&mut self, global: u32) -> Result<u32, reencode::Error> {
        self.0 = true;
        Ok(global)
    }
}

impl<'a> Library<'a> {
    pub fn list_function_exports(&self) -> impl Iterator<Item = (&'a str, FuncIdx)> {
        let exports = self.program.exports.iter().filter(|export| export.kind == ExternalKind::Func);
        exports.map(|export| (export.name, FuncIdx(export.index)))
    }

    /// The exports of the support code that need the private memory, directly or in a callee.
    pub fn list_stateful_support_exports() -> &'static [(&'static str, FuncIdx)] {
        &STATEFUL_SUPPORT_EXPORTS
    }

    /// Adds `root` and all that it may call to `reachable`, imports included. Returns the functions that are new.
    pub fn extend_reachable(&self, reachable: &mut BTreeSet<FuncIdx>, root: FuncIdx) -> Vec<FuncIdx> {
        let (program, mut worklist, mut added) = (&self.program, vec![root], Vec::new());
        while let Some(function) = worklist.pop() {
            if !reachable.insert(function) {
                continue;
            }
            added.push(function);
            if program.import_of(function).is_some() {
                continue;
            }
            for target in program.summary(function).list_targets() {
                match target {
                    Target::Direct(callee) => worklist.push(callee),
                    _ => worklist.extend(program.targets().get_slots(0).values()),
                }
            }
        }
        added
    }

    /// Whether the body of `function` accesses the library's memory or its globals.
    fn accesses_state(&self, function: FuncIdx) -> bool {
        let mut reader = OperatorsReader::new(self.program.reader(self.program.code(function)));
        let mut detector = StateAccessDetector(false);
        while !detector.0 && !reader.eof() {
            detector.parse_instruction(&mut reader).expect(VALIDATED);
        }
        detector.0
    }
}
