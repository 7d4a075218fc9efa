//! Function names for a stripped module, from a symbol map or from the unstripped build.

use super::ModuleIndex;
use crate::text::escape_name;
use crate::{Error, FuncIdx, FunctionCounts};
use std::sync::Arc;

/// Function names that come from outside the module.
#[derive(Clone, Debug)]
pub struct Symbols {
    names: Arc<[(FuncIdx, String)]>,
    /// The functions of the unstripped build, or `None` for a symbol map.
    counts: Option<FunctionCounts>,
}

impl Symbols {
    /// Reads a module with a name section, or lines of `INDEX:NAME` as Emscripten and Binaryen write them.
    pub fn read(bytes: &[u8]) -> Result<Symbols, Error> {
        let text = String::from_utf8_lossy(bytes);
        let text = text.trim_start_matches('\u{feff}');
        let is_module = text.starts_with("\0asm") || text.trim_start().starts_with(['(', ';']);
        let symbols =
            if is_module { Symbols::read_module(&super::to_binary(bytes)?)? } else { Symbols::read_symbol_map(text)? };
        if symbols.names.is_empty() {
            return Err(Error::NoSymbols);
        }
        Ok(symbols)
    }

    fn read_module(wasm: &[u8]) -> Result<Symbols, Error> {
        let module = ModuleIndex::read(wasm)?;
        let get_entry = |index| Some((FuncIdx(index), module.names().functions.declared_name(index)?.to_owned()));
        let counts = FunctionCounts { imported: module.defined().start, total: module.function_count() };
        Ok(Symbols { names: (0..counts.total).filter_map(get_entry).collect(), counts: Some(counts) })
    }

    fn read_symbol_map(text: &str) -> Result<Symbols, Error> {
        let parse_line = |(line_number, line): (u32, &str)| {
            let entry = line.split_once(':').and_then(|(index, name)| Some((index.trim().parse().ok()?, name.trim())));
            entry.map(|(index, name)| (FuncIdx(index), unescape_name(name))).ok_or_else(|| Error::InvalidSymbolLine {
                line_number,
                excerpt: escape_name(&String::from_iter(line.chars().take(40))),
            })
        };
        let lines = (1..).zip(text.lines().flat_map(|line| line.split('\r')));
        let names = lines.filter(|(_, line)| !line.trim().is_empty()).map(parse_line).collect::<Result<_, _>>()?;
        Ok(Symbols { names, counts: None })
    }

    /// Returns the names, after checking that they can describe a module whose function counts are `module`.
    pub(crate) fn get_names_for(&self, module: FunctionCounts) -> Result<&[(FuncIdx, String)], Error> {
        if let Some(symbols) = self.counts.filter(|&counts| counts != module) {
            return Err(Error::SymbolCountMismatch { symbols, module });
        }
        match self.names.iter().find(|(function, _)| function.0 >= module.total) {
            Some((function, _)) => {
                Err(Error::SymbolIndexOutOfRange { index: function.0, function_count: module.total })
            }
            None => Ok(&self.names),
        }
    }
}

/// Decodes Binaryen's hexadecimal escapes, such as `\28` for `(`.
fn unescape_name(name: &str) -> String {
    let mut parts = name.split('\\');
    let mut bytes = parts.next().unwrap_or_default().as_bytes().to_vec();
    for part in parts {
        match part.get(..2).and_then(|digits| u8::from_str_radix(digits, 16).ok()) {
            Some(byte) => bytes.extend([&[byte], &part.as_bytes()[2..]].concat()),
            None => bytes.extend([b"\\", part.as_bytes()].concat()),
        }
    }
    String::from_utf8_lossy(&bytes).into_owned()
}
