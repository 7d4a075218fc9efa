//! Shadows: the points in the code at which join points arise.

use super::AdviceId;
use crate::aspect::Kind;
use crate::program::{Body, FuncIdx, InstrIdx, Program, SourceLocation, Target};
use wasm_encoder::SectionId;

#[derive(Clone, Copy, Debug)]
pub struct Shadow {
    /// Every instruction is an `Instr`, whatever else it is. `Call` is a call that advice or the instance makes.
    pub kind: Kind,
    pub function: FuncIdx,
    /// Its instruction, if it is in a body.
    pub instr: InstrIdx,
    /// That instruction's offset in the input, or zero if it has none.
    pub offset: u32,
    /// Which successor of a branch, which catch clause, which advice runs, or which function a `Call` calls.
    pub successor: u32,
}

/// What debug information says of where a shadow came from.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum SourceOrigin {
    File(u32),
    /// No line, in a function that has others.
    Generated,
    Unknown,
}

impl Shadow {
    fn outside_body(kind: Kind, function: FuncIdx, offset: usize, successor: u32) -> Shadow {
        Shadow { kind, function, instr: InstrIdx(0), offset: offset as u32, successor }
    }

    pub fn of_execution(program: &Program, function: FuncIdx) -> Shadow {
        Shadow::outside_body(Kind::Execution, function, program.code(function).start, 0)
    }

    pub fn of_instance(kind: Kind) -> Shadow {
        Shadow::outside_body(kind, FuncIdx::INSTANCE, 0, 0)
    }

    pub fn of_advice_call(callee: FuncIdx) -> Shadow {
        Shadow::outside_body(Kind::Call, FuncIdx::ADVICE, 0, callee.0)
    }

    /// Its offset is that of the start or export section, which names the import.
    pub fn of_instance_call(program: &Program, import: FuncIdx) -> Shadow {
        let id = if program.start == Some(import) { SectionId::Start } else { SectionId::Export };
        let offset = program.section(id).expect("a section names the import").whole.start;
        Shadow::outside_body(Kind::Call, FuncIdx::INSTANCE, offset, import.0)
    }

    pub fn of_instruction(body: &Body, instr: InstrIdx) -> Shadow {
        Shadow { kind: Kind::Instr, function: body.function, instr, offset: body[instr].offset, successor: 0 }
    }

    pub fn to_advice_execution(self, advice: AdviceId) -> Shadow {
        Shadow { kind: Kind::AdviceExecution, successor: advice.0, ..self }
    }

    /// Whether its advice runs before its instruction, and not on a successor.
    pub fn is_inline(self) -> bool {
        matches!(self.kind, Kind::Block | Kind::Line | Kind::Instr)
    }

    /// What it calls. `body` is that of its function, if that has been decoded.
    pub fn get_target(self, body: Option<&Body>) -> Option<Target> {
        match (self.kind, body) {
            (Kind::Call, _) => Some(Target::Direct(FuncIdx(self.successor))),
            (Kind::Instr, Some(body)) if body[self.instr].opcode.is_call() => Some(body.get_target(self.instr)),
            _ => None,
        }
    }

    pub fn find_location(self, program: &Program) -> Option<SourceLocation> {
        match self.kind {
            _ if !self.function.is_real() => None,
            Kind::Execution => program.first_line(self.function),
            _ => program.first_line(self.function).and_then(|_| program.lines().find_location(self.offset)),
        }
    }

    pub fn find_origin(self, program: &Program) -> SourceOrigin {
        match self.find_location(program) {
            Some(location) => SourceOrigin::File(location.file),
            None if program.has_lines(self.function) => SourceOrigin::Generated,
            None => SourceOrigin::Unknown,
        }
    }

    /// As a value in advice.
    pub fn to_value(self) -> u64 {
        u64::from(self.offset) << 32 | u64::from(self.successor) << 4 | self.kind as u64
    }
}
