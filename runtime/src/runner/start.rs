//! Replaces the start section of a module with an export.
//!
//! If a start function traps, instantiation fails and the state of the instance is lost. If the runner calls the
//! function after instantiation, the state can still be read.

use std::borrow::Cow;
use wasm_encoder::{ExportKind, ExportSection, Section, SectionId};
use wasmparser::{Parser, Payload};

/// The name under which the start function is exported.
pub const START_EXPORT: &str = "weave:start";
const PREAMBLE_BYTES: usize = 8;

pub struct PatchedModule<'w> {
    pub wasm: Cow<'w, [u8]>,
    /// The offset of any instruction in `wasm`, minus its offset in the original.
    pub code_shift: isize,
}

pub fn export_start_function(wasm: &[u8]) -> Result<PatchedModule<'_>, format::Error> {
    let (mut exports, mut replaced_range) = (ExportSection::new(), None);
    let (mut previous_section_end, mut export_section_start) = (PREAMBLE_BYTES, None);
    for payload in Parser::new(0).parse_all(wasm) {
        let payload = payload?;
        let Some((id, range)) = payload.as_section() else { continue };
        match payload {
            Payload::CodeSectionStart { .. } => break,
            Payload::ExportSection(reader) => {
                export_section_start = Some(previous_section_end);
                for export in reader {
                    let export = export?;
                    exports.export(export.name, export.kind.into(), export.index);
                }
            }
            Payload::StartSection { func, .. } => {
                exports.export(START_EXPORT, ExportKind::Func, func);
                replaced_range = Some(export_section_start.unwrap_or(previous_section_end)..range.end);
            }
            _ if id != SectionId::Custom as u8 && replaced_range.is_some() => break,
            _ => {}
        }
        previous_section_end = range.end;
    }
    let Some(replaced_range) = replaced_range else { return Ok(PatchedModule { wasm: wasm.into(), code_shift: 0 }) };
    let mut patched = wasm[..replaced_range.start].to_vec();
    exports.append_to(&mut patched);
    let code_shift = patched.len() as isize - replaced_range.end as isize;
    patched.extend_from_slice(&wasm[replaced_range.end..]);
    Ok(PatchedModule { wasm: patched.into(), code_shift })
}
