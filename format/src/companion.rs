//! Companion modules. In single-memory mode they hold the memories that the woven module may not have.
//!
//! A companion is the contents of a custom section of the woven module, and imports nothing. The woven module imports
//! its functions under the name of that section. Each woven instance needs its own instance of each companion.

use crate::Error;
use crate::module::ModuleIndex;

/// The section, import module and module name of the support code's companion. That of a library starts with it.
pub const SUPPORT_NAME: &str = "weave:companion";

/// Whether `name`, of a custom section or a module, is that of a companion.
pub fn is_companion_name(name: &str) -> bool {
    name.starts_with(SUPPORT_NAME)
}

/// Returns the name and the bytes of each companion that the binary core module `wasm` imports.
pub fn list_companions(wasm: &[u8]) -> Result<Vec<(&str, &[u8])>, Error> {
    let module = ModuleIndex::read(wasm)?;
    let is_imported =
        |name: &&str| is_companion_name(name) && module.imports.iter().any(|import| import.module == *name);
    let sections = module.sections.iter();
    Ok(sections
        .filter_map(|section| Some((section.name.filter(is_imported)?, &wasm[section.contents.clone()])))
        .collect())
}
