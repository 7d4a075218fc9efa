//! One function body as a flat list of instructions with its control-flow graph, decoded on demand and then dropped.
//!
//! An instruction keeps its offset, its opcode and its first index immediate. The rest is read again from the bytes.

use super::cfg::{Cfg, CfgBuilder, InstrIdx, RegionId};
use super::decoder::{DecodedInstr, Decoder, EMPTY_BLOCK_TYPE, EncodingTable};
use super::opcode::{Immediate, Opcode};
use super::{FuncIdx, Program, Target, VALIDATED};
use index_vec::IndexVec;
use std::cell::OnceCell;
use std::ops::{Index, Range};
use wasm_encoder::ValType;
use wasmparser::{Catch, FrameKind, Operator};

#[derive(Clone, Copy)]
pub struct Instr {
    /// From the start of the input file.
    pub offset: u32,
    /// The first index among the immediates. For a legacy `catch` or `catch_all`, its index among the clauses of its `try`.
    pub index: u32,
    pub opcode: Opcode,
    /// Validation finds that it cannot run.
    pub is_dead: bool,
    /// It is the first instruction of a `block()` join point.
    pub is_leader: bool,
}

pub struct Body<'a> {
    pub program: &'a Program<'a>,
    pub function: FuncIdx,
    pub instrs: IndexVec<InstrIdx, Instr>,
    pub cfg: Cfg,
    /// The instructions that are [significant](Opcode::is_significant), in order. Most passes visit no others.
    pub significant_instrs: Vec<InstrIdx>,
    /// One bit for each instruction, which is set if it is live and may trap.
    trap_bits: Vec<u64>,
    pub(super) operand_types: OnceCell<super::operands::OperandTypes>,
}

impl Index<InstrIdx> for Body<'_> {
    type Output = Instr;

    #[inline]
    fn index(&self, instr: InstrIdx) -> &Instr {
        &self.instrs[instr]
    }
}

impl<'a> Body<'a> {
    pub fn decode(program: &'a Program<'a>, function: FuncIdx) -> Body<'a> {
        let range = program.code(function);
        let mut instrs: IndexVec<InstrIdx, Instr> = IndexVec::with_capacity(range.len() / 2 + 16);
        let mut significant_instrs = Vec::with_capacity(range.len() / 6 + 8);
        let mut trap_bits = vec![0; range.len() / 64 + 1];
        let (mut builder, encodings) = (CfgBuilder::new(range.len()), EncodingTable::get());
        let (bytes, mut offset) = (program.bytes, range.start);
        // These change only after a terminator, except that the first instruction of a block clears `is_at_leader`.
        let (mut is_at_leader, mut is_dead) = (true, false);
        while offset < range.end {
            let DecodedInstr { opcode, index, byte_count, is_significant, is_delimiter, may_trap } =
                encodings.decode_instruction(&bytes[offset..]);
            let is_leader = is_at_leader & !is_dead & (instrs.is_empty() | !is_delimiter);
            is_at_leader &= !is_leader;
            trap_bits[instrs.len() / 64] |= u64::from(may_trap & !is_dead) << (instrs.len() % 64);
            let instr = instrs.push(Instr { offset: offset as u32, index, opcode, is_dead, is_leader });
            offset += byte_count;
            if !is_significant {
                continue;
            }
            builder.is_at_leader = is_at_leader;
            significant_instrs.push(instr);
            match opcode {
                _ if !opcode.is_terminator() => continue,
                Opcode::BrTable | Opcode::TryTable => {
                    builder.terminate_block(instr, opcode, &list_label_depths(read_operator(program, instrs[instr])))
                }
                Opcode::Catch | Opcode::CatchAll => {
                    instrs[instr].index = builder.get_clause_index();
                    builder.terminate_block(instr, opcode, &[]);
                }
                _ if opcode.opens_block() => builder.terminate_block(instr, opcode, &[]),
                _ => builder.terminate_block(instr, opcode, &[index]),
            }
            (is_at_leader, is_dead) = (builder.is_at_leader, builder.is_dead);
        }
        Body {
            program,
            function,
            instrs,
            cfg: builder.finish(),
            significant_instrs,
            trap_bits,
            operand_types: OnceCell::new(),
        }
    }

    /// The first instruction in `range` that is live and may trap.
    #[inline]
    pub fn find_first_trap(&self, range: Range<InstrIdx>) -> Option<InstrIdx> {
        let mut start = range.start.0;
        while start < range.end.0 {
            let bits = self.trap_bits[start as usize / 64] >> (start % 64);
            if bits != 0 {
                return Some(InstrIdx(start + bits.trailing_zeros())).filter(|&instr| instr < range.end);
            }
            start = (start + 1).next_multiple_of(64);
        }
        None
    }

    /// The offset just past an instruction.
    pub fn get_end_offset(&self, instr: InstrIdx) -> usize {
        self.instrs.get(instr.next()).map_or(self[instr].offset + 1, |next| next.offset) as usize
    }

    /// The instruction with all its immediates.
    pub fn read_operator(&self, instr: InstrIdx) -> Operator<'a> {
        read_operator(self.program, self[instr])
    }

    /// The label of each successor of a `br_table`, its default last, or of each catch clause of a `try_table`.
    pub fn list_label_depths(&self, instr: InstrIdx) -> Vec<u32> {
        list_label_depths(self.read_operator(instr))
    }

    pub fn read_memarg(&self, instr: InstrIdx) -> Option<wasmparser::MemArg> {
        macro_rules! find_memarg {
            ($(@$proposal:ident $op:ident $({ $($arg:ident: $ty:ty),* })? => $visit:ident ($($arity:tt)*))*) => {
                match self.read_operator(instr) {
                    $(Operator::$op $({ $($arg),* })? => None $($(.or($arg.memarg()))*)?,)*
                    _ => None,
                }
            };
        }
        self[instr].opcode.has_memarg().then(|| wasmparser::for_each_operator!(find_memarg)).flatten()
    }

    /// The call instructions that can run, in order.
    pub fn list_live_calls(&self) -> impl Iterator<Item = InstrIdx> {
        self.significant_instrs.iter().copied().filter(|&instr| self[instr].opcode.is_call() && !self[instr].is_dead)
    }

    /// The target that the immediates of a call instruction name.
    pub fn get_encoded_target(&self, call: InstrIdx) -> Target {
        let Instr { opcode, index, .. } = self[call];
        let table = match opcode {
            Opcode::CallIndirect | Opcode::ReturnCallIndirect => match self.read_operator(call) {
                Operator::CallIndirect { table_index, .. } | Operator::ReturnCallIndirect { table_index, .. } => {
                    table_index
                }
                _ => unreachable!("an opcode and its operator agree"),
            },
            _ => 0,
        };
        Target::from_immediates(opcode, [index, table])
    }

    /// The parameters and results of the region that `opener` opens.
    pub fn read_block_type(&self, opener: InstrIdx) -> (Vec<ValType>, Vec<ValType>) {
        if self.program.bytes[self[opener].offset as usize + 1] == EMPTY_BLOCK_TYPE {
            return (vec![], vec![]);
        }
        let ty = match self.read_operator(opener) {
            Operator::TryTable { try_table } => try_table.ty,
            Operator::Block { blockty }
            | Operator::Loop { blockty }
            | Operator::If { blockty }
            | Operator::Try { blockty } => blockty,
            _ => unreachable!("only a region's opener has a block type"),
        };
        match ty {
            wasmparser::BlockType::Empty => (vec![], vec![]),
            wasmparser::BlockType::Type(ty) => (vec![], vec![self.program.val_type(ty)]),
            wasmparser::BlockType::FuncType(ty) => {
                let signature = self.program.signature(ty);
                (signature.params.clone(), signature.results.clone())
            }
        }
    }

    /// The values that a branch to the label of `region` carries.
    pub fn read_label_types(&self, region: RegionId) -> Vec<ValType> {
        if region == RegionId::FUNCTION {
            return self.program.signature_of(self.function).results.clone();
        }
        let region = &self.cfg.regions[region];
        let (params, results) = self.read_block_type(self.cfg.blocks[region.opener].terminator);
        if region.opcode == Opcode::Loop { params } else { results }
    }
}

fn read_operator<'a>(program: &Program<'a>, instr: Instr) -> Operator<'a> {
    // The reader accepts an `else` or a `catch` only inside its own kind of region.
    let frame_kind = Some(if instr.opcode == Opcode::Else { FrameKind::If } else { FrameKind::LegacyTry });
    program.reader(instr.offset as usize..program.bytes.len()).peek_operator(&Decoder { frame_kind }).expect(VALIDATED)
}

fn list_label_depths(operator: Operator) -> Vec<u32> {
    let get_label = |catch: &Catch| {
        let (Catch::One { label, .. } | Catch::OneRef { label, .. } | Catch::All { label } | Catch::AllRef { label }) =
            catch;
        *label
    };
    match operator {
        Operator::BrTable { targets } => {
            targets.targets().map(|depth| depth.expect(VALIDATED)).chain([targets.default()]).collect()
        }
        Operator::TryTable { try_table } => try_table.catches.iter().map(get_label).collect(),
        _ => Vec::new(),
    }
}
