//! The conventions of LLVM's WebAssembly back end, which C, C++, Rust and Zig share.

use crate::program::{Body, Instr, Opcode};

/// A prologue subtracts from the stack pointer within this many instructions of reading it.
const PROLOGUE_LENGTH: usize = 8;

/// The global that holds the shadow stack pointer, if `body` reads it. All functions share that global.
pub fn find_stack_pointer(body: &Body) -> Option<u32> {
    let (program, instrs) = (body.program, &body.instrs.raw);
    let first_mutable = (0..program.types().global_count()).find(|&global| program.is_global_mutable(global));
    let is_stack_pointer =
        |&(instr_index, read): &(usize, &Instr)| match program.names().globals.display_name(read.index) {
            Some(name) if name.contains("stack_pointer") || name == "sp" => true,
            _ if Some(read.index) != first_mutable => false,
            // A frame is allocated and then released, so the function writes the global twice.
            _ => {
                let mut prologue = instrs[instr_index..].iter().take(PROLOGUE_LENGTH);
                let mut writes =
                    instrs.iter().filter(|instr| (instr.opcode, instr.index) == (Opcode::GlobalSet, read.index));
                prologue.any(|instr| matches!(instr.opcode, Opcode::I32Sub | Opcode::I64Sub)) && writes.nth(1).is_some()
            }
        };
    let mut reads = instrs.iter().enumerate().filter(|(_, instr)| instr.opcode == Opcode::GlobalGet);
    reads.find(is_stack_pointer).map(|(_, read)| read.index)
}
