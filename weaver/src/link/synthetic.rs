//! Generates and links each synthetic function that something refers to. Each may refer to more.

use super::linker::{Linker, encode_string_list};
use crate::codegen::synthetic::exports::{self, LinkedState};
use crate::codegen::synthetic::{define_descriptor_wrapper, generate_synthetic};
use crate::codegen::{ObjectBuilder, SyntheticFunction};
use crate::diagnostics::Error;
use crate::program::FuncIdx;

impl<'l> Linker<'l> {
    /// Links the functions that `define` generates.
    pub fn link_generated(&mut self, define: impl FnOnce(&mut ObjectBuilder<'l>, &mut Self)) -> Result<(), Error> {
        let mut out = ObjectBuilder::new(self.cx, FuncIdx::INSTANCE);
        define(&mut out, self);
        self.link_object(FuncIdx::INSTANCE, out.finish())
    }

    /// Links every requested function, except those that [`Linker::link_synthetics`] generates last.
    fn link_pending(&mut self) -> Result<(), Error> {
        while let Some(function) = self.pending_synthetics.pop_front() {
            if self.find_added(self.synthetic_indices[&function]).is_some_and(|added| added.code.len() > 0) {
                continue;
            }
            match function {
                SyntheticFunction::Linked(library, index) => self.link_library_function(library, index)?,
                SyntheticFunction::LinkedIndirect(library, type_index) => {
                    self.link_library_indirect(library, type_index)?
                }
                SyntheticFunction::Callback(import) => self.link_callback(import)?,
                SyntheticFunction::StandIn(import) if self.cx.imports.wrapped.contains_key(&import) => self
                    .link_generated(|out, linker| define_descriptor_wrapper(out, import, linker.get_stderr_global()))?,
                _ => {
                    self.link_object(FuncIdx::INSTANCE, generate_synthetic(self.cx, &self.dispatch_tables, &function))?
                }
            }
        }
        Ok(())
    }

    /// Links all synthetic functions. Those that describe the rest of the module come last.
    pub fn link_synthetics(&mut self) -> Result<(), Error> {
        self.link_pending()?;
        for define in [exports::define_why, exports::define_state, exports::define_reset] {
            self.link_generated(|out, linker| {
                let state = LinkedState {
                    uses_memory: linker.uses_memory,
                    slot_global_count: linker.count_slot_globals(),
                    slots_end: linker.get_slots_end(),
                    node_caches: &linker.companions.node_caches,
                    messages: linker.messages.iter().collect(),
                };
                define(out, &state)
            })?;
            self.link_pending()?;
        }
        self.link_generated(|out, linker| {
            if linker.synthetic_indices.contains_key(&SyntheticFunction::KnownTexts) {
                let texts = encode_string_list(&Vec::from_iter(&linker.texts));
                exports::define_constant(out, SyntheticFunction::KnownTexts, linker.append_data(&texts, 4));
            }
            if linker.synthetic_indices.contains_key(&SyntheticFunction::HeapStart) {
                exports::define_constant(out, SyntheticFunction::HeapStart, linker.get_heap_start());
            }
            // The ID is a hash of everything else. This placeholder has the same size.
            exports::define_id(out, 1 << 63);
        })
    }
}
