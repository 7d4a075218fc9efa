//! Enumerates the shadows in a function body.

use crate::aspect::{Kind, Kinds};
use crate::plan::Shadow;
use crate::program::{Body, InstrIdx, Opcode};
use crate::toolchain::asyncify::SourceCode;
use crate::toolchain::go;

/// Visits the shadows of `kinds`, in the order of [`FunctionPlan::sites`](crate::plan::FunctionPlan::sites).
/// With `source`, lines are entered where the source program enters them.
pub fn visit_shadows<E>(
    body: &Body,
    source: Option<&SourceCode>,
    kinds: Kinds,
    mut visit: impl FnMut(Shadow) -> Result<(), E>,
) -> Result<(), E> {
    let go_prologue = (kinds.has(Kind::Line) || kinds.has(Kind::Branch)).then(|| go::Prologue::find(body)).flatten();
    let line_entries = match (source, &go_prologue) {
        _ if !kinds.has(Kind::Line) => Vec::new(),
        (Some(source), _) => source.find_line_entries(body),
        (None, Some(prologue)) => prologue.find_line_entries(body),
        (None, None) => body.find_line_entries(),
    };
    let mut line_entries = line_entries.into_iter().peekable();
    let (has_blocks, has_instructions) = (kinds.has(Kind::Block), kinds.intersects(Kinds::INSTRUCTIONS));
    // Other shadows are at the first or the last instruction of a basic block.
    let visits_all = has_instructions || line_entries.peek().is_some();
    let (mut next_index, mut terminators) = (InstrIdx(0), body.cfg.blocks.iter().map(|block| block.terminator));
    let mut terminator = InstrIdx(0);
    let mut is_at_block_start = true;
    while let Some(instr) = body.instrs.get(next_index) {
        let index = next_index;
        next_index = index.next();
        if !visits_all {
            if is_at_block_start {
                terminator = terminators.next().expect("a terminator ends each basic block");
            }
            is_at_block_start = index == terminator;
            next_index = next_index.max(terminator);
        }
        let create_shadow =
            |kind, successor| Shadow { kind, function: body.function, instr: index, offset: instr.offset, successor };
        // The code before a `catch` may be dead while the handler is not.
        if matches!(instr.opcode, Opcode::Catch | Opcode::CatchAll)
            && kinds.has(Kind::Handler)
            && !body[index.next()].is_dead
        {
            visit(create_shadow(Kind::Handler, instr.index))?;
        }
        if instr.is_dead {
            continue;
        }
        if has_blocks && instr.is_leader {
            visit(create_shadow(Kind::Block, 0))?;
        }
        if line_entries.next_if_eq(&index).is_some() {
            visit(create_shadow(Kind::Line, 0))?;
        }
        if has_instructions && !instr.opcode.is_delimiter() && classify_opcode(instr.opcode).intersects(kinds) {
            visit(create_shadow(Kind::Instr, 0))?;
        }
        let (kind, successor_count) = match instr.opcode {
            Opcode::Loop if kinds.has(Kind::Loop) => (Kind::Loop, 1),
            Opcode::TryTable if kinds.has(Kind::Handler) => (Kind::Handler, body.list_label_depths(index).len()),
            _ if !kinds.has(Kind::Branch) => continue,
            _ if go_prologue.as_ref().is_some_and(|prologue| prologue.is_generated_branch(body, index)) => continue,
            Opcode::BrTable => (Kind::Branch, body.list_label_depths(index).len()),
            opcode if opcode == Opcode::If || opcode.is_conditional_branch() => (Kind::Branch, 2),
            _ => continue,
        };
        (0..successor_count as u32).try_for_each(|successor| visit(create_shadow(kind, successor)))?;
    }
    Ok(())
}

/// The kinds of join point that an instruction is.
pub fn classify_opcode(opcode: Opcode) -> Kinds {
    use Kind::*;
    match opcode {
        Opcode::GlobalGet => const { Kinds::of(&[Instr, Get]) },
        Opcode::GlobalSet => const { Kinds::of(&[Instr, Set]) },
        _ if opcode.is_call() => const { Kinds::of(&[Instr, Call]) },
        _ => match (opcode.reads_memory(), opcode.writes_memory()) {
            (true, true) => const { Kinds::of(&[Instr, Load, Store]) },
            (true, false) => const { Kinds::of(&[Instr, Load]) },
            (false, true) => const { Kinds::of(&[Instr, Store]) },
            (false, false) => const { Kinds::of(&[Instr]) },
        },
    }
}
