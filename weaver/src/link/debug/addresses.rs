//! Maps input code addresses to output code addresses. As in DWARF, an address is relative to the contents of the code
//! section.
//!
//! Code that is inserted before an instruction maps to that instruction, so advice has the source line of its shadow.

use crate::codegen::{FunctionCode, OffsetMapping};
use crate::link::linker::{Linker, WovenFunction};
use crate::program::FuncIdx;
use gimli::leb128::write::uleb128_size;
use std::ops::Range;
use wasm_encoder::SectionId;

impl WovenFunction {
    /// Maps the instruction at the input offset `input` to its offset in the function that contains the original body.
    pub fn map_offset(&self, input: u32) -> Option<OffsetMapping> {
        let previous =
            self.offset_mappings[..self.offset_mappings.partition_point(|mapping| mapping.input <= input)].last()?;
        let output = previous.output + (input - previous.input);
        Some(if input == previous.input { *previous } else { OffsetMapping { input, prefix_start: output, output } })
    }
}

impl Linker<'_> {
    /// The code of the function that contains the original body of `woven`. Panics if that body is unchanged.
    pub fn get_body_code<'c>(&'c self, woven: &'c WovenFunction) -> &'c FunctionCode {
        let added_code = self.find_added(woven.body_function_index).map(|added| &added.code);
        added_code.or(woven.body.as_ref()).expect("the body has changed")
    }
}

/// Maps input code addresses to output code addresses.
pub struct AddressMap<'a> {
    linker: &'a Linker<'a>,
    /// The offset of address zero in the input.
    pub input_start: u32,
    /// The address range of each body in the output.
    bodies: Vec<Range<u32>>,
}

impl<'a> AddressMap<'a> {
    pub fn new(linker: &'a Linker<'a>) -> AddressMap<'a> {
        let (program, get_leb128_size) = (linker.cx.program, |size: usize| uleb128_size(size as u64) as u32);
        let defined_sizes = program.defined().zip(&linker.woven);
        let defined_sizes = defined_sizes
            .map(|(index, woven)| woven.body.as_ref().map_or(program.body(FuncIdx(index)).len(), FunctionCode::len));
        let mut end = get_leb128_size(linker.woven.len() + linker.added.len());
        let allocate_body = |size: usize| {
            end += get_leb128_size(size) + size as u32;
            end - size as u32..end
        };
        let bodies =
            defined_sizes.chain(linker.added.iter().map(|added| added.code.len())).map(allocate_body).collect();
        let input_start = program.section(SectionId::Code).map_or(0, |code| code.contents.start as u32);
        AddressMap { linker, input_start, bodies }
    }

    fn get_woven(&self, function: FuncIdx) -> &'a WovenFunction {
        &self.linker.woven[(function.0 - self.linker.cx.program.defined().start) as usize]
    }

    /// The address range of the output body that contains the code of `function`.
    pub fn get_body_range(&self, function: FuncIdx) -> Range<u64> {
        let first_defined = self.linker.cx.functions.first_added() - self.linker.woven.len() as u32;
        let body = &self.bodies[(self.get_woven(function).body_function_index.0 - first_defined) as usize];
        body.start.into()..body.end.into()
    }

    /// The start address of each body that is synthetic while its predecessor is original code, or conversely.
    pub fn list_origin_boundaries(&self) -> impl Iterator<Item = u32> {
        let mut is_synthetic = vec![true; self.bodies.len()];
        let first_defined = self.linker.cx.functions.first_added() - self.linker.woven.len() as u32;
        self.linker
            .woven
            .iter()
            .for_each(|woven| is_synthetic[(woven.body_function_index.0 - first_defined) as usize] = false);
        (1..self.bodies.len())
            .filter(move |&index| is_synthetic[index] != is_synthetic[index - 1])
            .map(|index| self.bodies[index].start)
    }

    /// Maps the start address of a range, and returns its function too. Returns `None` for code that the linker of the
    /// input discarded.
    pub fn map_start(&self, address: u64) -> Option<(FuncIdx, u64)> {
        self.map_address(address, address)
    }

    /// Like [`Self::map_start`], for the exclusive end address of a range.
    pub fn map_end(&self, address: u64) -> Option<(FuncIdx, u64)> {
        self.map_address(address, address.checked_sub(1)?)
    }

    pub fn map_range(&self, range: gimli::Range) -> Option<Range<u64>> {
        let (function, start) = self.map_start(range.begin)?;
        // An optimiser may leave an end address that is past all the code.
        let end = self.map_end(range.end).map_or(self.get_body_range(function).end, |end| end.1);
        Some(start..if range.begin < range.end { end.max(start) } else { start })
    }

    /// Maps `address` within the function that contains `lookup_address`.
    fn map_address(&self, address: u64, lookup_address: u64) -> Option<(FuncIdx, u64)> {
        let to_input_offset = |address: u64| u32::try_from(address).ok()?.checked_add(self.input_start);
        let (program, offset) = (self.linker.cx.program, to_input_offset(address)?);
        let function = program.function_at(to_input_offset(lookup_address).filter(|_| lookup_address > 0)?)?;
        let (input_body, output_body, woven) =
            (program.body(function), self.get_body_range(function), self.get_woven(function));
        let body_offset = match woven.map_offset(offset) {
            _ if woven.body.is_none() => offset.saturating_sub(input_body.start as u32),
            _ if offset as usize >= input_body.end => return Some((function, output_body.end)),
            Some(OffsetMapping { prefix_start: start, .. }) => {
                self.linker.get_body_code(woven).locals.len() as u32 + start
            }
            None => 0,
        };
        Some((function, output_body.end.min(output_body.start + u64::from(body_offset))))
    }
}
