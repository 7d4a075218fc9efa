//! Appends the state of one module of a component to the state of the modules before it.
//!
//! The modules are numbered as if they were concatenated: the function indices and offsets of each module continue from
//! the end of the previous one. So no two functions or shadows share a row.

use super::tables::SourceLine;
use super::{Stack, State, Value, merge};
use crate::manifest::Manifest;
use crate::text::escape_name;
use crate::{Error, FuncIdx};

/// Maps the numbers of one module to those of the whole file.
pub struct ModuleBase {
    pub first_function: u32,
    pub first_offset: u32,
    /// For each of the module's source paths, its index among those of the file.
    pub file_indices: Vec<u32>,
}

impl ModuleBase {
    fn rebase_function(&self, function: FuncIdx) -> FuncIdx {
        if function.is_real() { FuncIdx(function.0.saturating_add(self.first_function)) } else { function }
    }

    fn rebase_offset(&self, offset: u32) -> u32 {
        offset.saturating_add(self.first_offset)
    }

    fn rebase_line(&self, (file, line): SourceLine) -> SourceLine {
        (self.file_indices.get(file as usize).copied().unwrap_or(u32::MAX), line)
    }
}

impl State {
    /// Appends `later`, the state of the module that has `manifest` and starts at `base`.
    pub(super) fn append_module(&mut self, later: State, base: &ModuleBase, manifest: &Manifest) -> Result<(), Error> {
        // The two stack trees share their root.
        let stack_base = self.stacks.len() as u32 - 1;
        let rebase_stack = |node: u32| if node == 0 { 0 } else { node + stack_base };
        for (mut table, entry) in later.tables.into_iter().zip(manifest.list_reported_states()) {
            for value in table.rows.iter_mut().flat_map(|row| row.iter_mut()) {
                match value {
                    Value::Function(function) => *function = base.rebase_function(*function),
                    Value::Shadow(shadow) if shadow.function.is_real() => {
                        shadow.function = base.rebase_function(shadow.function);
                        shadow.offset = base.rebase_offset(shadow.offset);
                    }
                    Value::Stack(node) => *node = rebase_stack(*node),
                    _ => {}
                }
            }
            match self.tables.iter_mut().find(|existing| existing.name == table.name) {
                Some(existing) if (existing.ty, existing.per, &existing.keys) == (table.ty, table.per, &table.keys) => {
                    merge::merge_rows(entry, &Value::from_bits(entry.ty, entry.init), &mut existing.rows, table.rows)
                }
                Some(_) => return Err(Error::ConflictingTableTypes { name: escape_name(&table.name) }),
                None => self.tables.push(table),
            }
        }
        for stack in later.stacks.iter().skip(1) {
            self.stacks
                .push(Stack { parent: rebase_stack(stack.parent), function: base.rebase_function(stack.function) });
        }
        for (offset, function) in later.function_starts {
            self.function_starts.push((base.rebase_offset(offset), base.rebase_function(function)));
        }
        for (offset, line) in later.shadow_lines {
            self.shadow_lines.push((base.rebase_offset(offset), base.rebase_line(line)));
        }
        for (function, line) in later.function_lines {
            self.function_lines.insert(base.rebase_function(function), base.rebase_line(line));
        }
        for omission in later.omissions {
            if self.omissions.iter().all(|existing| existing.name != omission.name) {
                self.omissions.push(omission);
            }
        }
        self.unreported_trap_count = self.unreported_trap_count.saturating_add(later.unreported_trap_count);
        self.was_saved_while_running |= later.was_saved_while_running;
        self.endings.extend(later.endings);
        self.why_trapped = later.why_trapped.or(self.why_trapped.take());
        Ok(())
    }
}
