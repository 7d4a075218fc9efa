//! Validates one function body, and records in the same pass what whole-program analyses need from it.

use super::opcode::{Indices, Opcode};
use super::validation::Resources;
use super::{FuncIdx, Target};
use wasmparser::{FrameKind, FrameStack, FuncValidator, FunctionBody};
use wasmparser::{VisitOperator, VisitSimdOperator};

/// The effects of one function that are relevant to other functions.
#[derive(Default)]
pub struct Summary {
    /// Each distinct target that live code calls, sorted.
    pub calls: Box<[CallSummary]>,
    /// The function's uses of function references. Almost always empty.
    pub references: Box<[ReferenceUse]>,
    pub has_tail_calls: bool,
    pub has_throws: bool,
    pub has_unreachable: bool,
    pub uses_exnref: bool,
    pub uses_legacy_exceptions: bool,
}

pub struct CallSummary {
    pub target: Target,
    /// At least one call to `target` is in a loop.
    pub is_in_loop: bool,
}

impl Summary {
    pub fn list_targets(&self) -> impl Iterator<Item = Target> {
        self.calls.iter().map(|call| call.target)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum ReferenceUse {
    Function(FuncIdx),
    ReadsTable(u32),
    WritesTable(u32),
    InitialisesTable { table: u32, segment: u32 },
    ReadsSegment(u32),
}

/// Forwards to `validator`, and records the instruction if it contributes to the summary.
struct RecordingVisitor<V> {
    validator: V,
    recorded: Option<(Opcode, [u32; 2])>,
}

#[inline(always)]
fn is_summarised(opcode: Opcode) -> bool {
    use Opcode::*;
    opcode.is_call()
        || matches!(opcode, Loop | Try | TryTable | Throw | ThrowRef | Rethrow | RefFunc | Unreachable)
        || matches!(opcode, TableGet | TableSet | TableFill | TableGrow | TableCopy | TableInit)
        || matches!(opcode, ArrayNewElem | ArrayInitElem)
}

macro_rules! define_visit_methods {
    ($(@$proposal:ident $op:ident $({ $($arg:ident: $ty:ty),* })? => $visit:ident ($($arity:tt)*))*) => {$(
        #[inline]
        fn $visit(&mut self $($(, $arg: $ty)*)?) -> Self::Output {
            if is_summarised(Opcode::$op) {
                let indices = &mut Indices::default();
                $($(indices.record(&$arg);)*)?
                self.recorded = Some((Opcode::$op, indices.values));
            }
            self.validator.$visit($($($arg),*)?)
        }
    )*};
}

impl<'a, V: VisitOperator<'a>> VisitOperator<'a> for RecordingVisitor<V> {
    type Output = V::Output;

    fn simd_visitor(&mut self) -> Option<&mut dyn VisitSimdOperator<'a, Output = V::Output>> {
        self.validator.simd_visitor()
    }

    wasmparser::for_each_visit_operator!(define_visit_methods);
}

impl<V: FrameStack> FrameStack for RecordingVisitor<V> {
    fn current_frame(&self) -> Option<FrameKind> {
        self.validator.current_frame()
    }
}

pub(super) fn validate(validator: &mut FuncValidator<&Resources>, body: &FunctionBody) -> wasmparser::Result<Summary> {
    use Opcode::*;
    let mut reader = body.get_binary_reader();
    validator.read_locals(&mut reader)?;
    let mut summary = Summary::default();
    let (mut calls, mut references) = (Vec::new(), Vec::new());
    // The height of the outermost loop that may still be open.
    let mut outer_loop_height = None;
    while !reader.eof() {
        let mut visitor = RecordingVisitor { validator: validator.visitor(reader.original_position()), recorded: None };
        reader.visit_operator(&mut visitor)??;
        let Some((opcode, [first, second])) = visitor.recorded else { continue };
        drop(visitor);
        let height = validator.control_stack_height();
        outer_loop_height = outer_loop_height.filter(|&loop_height| {
            let frame = height.checked_sub(loop_height).and_then(|depth| validator.get_control_frame(depth as usize));
            frame.is_some_and(|frame| frame.kind == FrameKind::Loop)
        });
        match opcode {
            Loop => outer_loop_height = outer_loop_height.or(Some(height)),
            Unreachable => summary.has_unreachable = true,
            Try => summary.uses_legacy_exceptions = true,
            TryTable => summary.uses_exnref = true,
            Throw | Rethrow => summary.has_throws = true,
            ThrowRef => (summary.has_throws, summary.uses_exnref) = (true, true),
            RefFunc => references.push(ReferenceUse::Function(FuncIdx(first))),
            TableGet => references.push(ReferenceUse::ReadsTable(first)),
            TableSet | TableFill | TableGrow => references.push(ReferenceUse::WritesTable(first)),
            TableCopy => references.extend([ReferenceUse::WritesTable(first), ReferenceUse::ReadsTable(second)]),
            TableInit => references.push(ReferenceUse::InitialisesTable { table: second, segment: first }),
            ArrayNewElem | ArrayInitElem => references.push(ReferenceUse::ReadsSegment(second)),
            _ => {
                summary.has_tail_calls |= opcode.is_tail_call();
                calls.push(CallSummary {
                    target: Target::from_immediates(opcode, [first, second]),
                    is_in_loop: outer_loop_height.is_some(),
                });
            }
        }
    }
    reader.finish_expression(&validator.visitor(reader.original_position()))?;
    calls.sort_unstable_by_key(|call| (call.target, !call.is_in_loop));
    calls.dedup_by_key(|call| call.target);
    references.sort_unstable();
    references.dedup();
    Ok(Summary { calls: calls.into(), references: references.into(), ..summary })
}
