//! Encodes the range lists or the location lists of one DWARF unit, with absolute output addresses.

use super::dwarf::Buffer;
use gimli::write::{Error, Writer};
use gimli::{Encoding, constants as dw};
use std::ops::Range;

pub struct ListWriter {
    encoding: Encoding,
    has_locations: bool,
    /// The unit has a base address, which a list must cancel before version 5.
    has_base: bool,
    out: Buffer,
    /// For each attribute that refers to a list by offset: its offset in `.debug_info`, and the offset of the list in
    /// `out`.
    references: Vec<(usize, usize)>,
    /// The offset in `out` of the list with each index.
    table: Vec<usize>,
    /// The offset in `.debug_info` of the attribute that holds the offset of `table`.
    pub base_attribute_offset: Option<usize>,
}

/// How an attribute refers to its list.
pub enum ListReference {
    /// By a section offset. The value is the offset of the attribute in `.debug_info`.
    Offset(usize),
    Index(usize),
}

impl ListWriter {
    pub fn new(encoding: Encoding, has_locations: bool, has_base: bool) -> ListWriter {
        let (out, references, table) = (Buffer::new(gimli::LittleEndian), Vec::new(), Vec::new());
        ListWriter { encoding, has_locations, has_base, out, references, table, base_attribute_offset: None }
    }

    /// Starts a list. An index in `reference` was resolved in the input's table, which bounds the size of `table`.
    pub fn begin_list(&mut self, reference: ListReference) -> Result<(), Error> {
        match reference {
            ListReference::Offset(attribute_offset) => self.references.push((attribute_offset, self.out.len())),
            ListReference::Index(index) => {
                self.table.resize(self.table.len().max(index + 1), 0);
                self.table[index] = self.out.len();
            }
        }
        let size = self.encoding.address_size;
        if self.has_base && self.encoding.version < 5 {
            self.out.write_udata(u64::MAX >> (64 - 8 * size), size)?;
            self.out.write_udata(0, size)?;
        }
        Ok(())
    }

    /// Adds an entry. A `range` of `None` denotes the default location.
    pub fn add_entry(&mut self, range: Option<Range<u64>>, expression: &[u8]) -> Result<(), Error> {
        let (out, size, is_version_5) = (&mut self.out, self.encoding.address_size, self.encoding.version >= 5);
        match range {
            None => out.write_u8(dw::DW_LLE_default_location.0)?,
            Some(range) if range.is_empty() => return Ok(()),
            Some(range) if is_version_5 => {
                out.write_u8(if self.has_locations { dw::DW_LLE_start_length.0 } else { dw::DW_RLE_start_length.0 })?;
                out.write_udata(range.start, size)?;
                out.write_uleb128(range.end - range.start)?;
            }
            Some(range) => {
                [range.start, range.end].into_iter().try_for_each(|address| out.write_udata(address, size))?
            }
        }
        match (self.has_locations, is_version_5) {
            (false, _) => {}
            (true, true) => out.write_uleb128(expression.len() as u64)?,
            (true, false) => out.write_udata(expression.len() as u64, 2)?,
        }
        out.write(expression)
    }

    pub fn end_list(&mut self) -> Result<(), Error> {
        let terminator_size = if self.encoding.version >= 5 { 1 } else { 2 * self.encoding.address_size };
        self.out.write(&[0; 16][..terminator_size.into()])
    }

    /// The name of the section that contains these lists.
    pub fn get_section_name(&self) -> &'static str {
        match (self.has_locations, self.encoding.version >= 5) {
            (false, false) => ".debug_ranges",
            (false, true) => ".debug_rnglists",
            (true, false) => ".debug_loc",
            (true, true) => ".debug_loclists",
        }
    }

    /// Appends the lists to `section`. Returns the offset in `.debug_info` of each attribute to patch, with its new
    /// value.
    pub fn append_to(self, section: &mut Buffer) -> Result<Vec<(usize, usize)>, Error> {
        let (format, mut patches) = (self.encoding.format, Vec::new());
        if self.encoding.version >= 5 && (self.out.len() > 0 || self.base_attribute_offset.is_some()) {
            let table_bytes = self.table.len() * usize::from(format.word_size());
            let length = section.write_initial_length(format)?;
            section.write_initial_length_at(length, (8 + table_bytes + self.out.len()) as u64, format)?;
            section.write(&[5, 0, self.encoding.address_size, 0])?;
            section.write_u32(self.table.len() as u32)?;
            patches.extend(self.base_attribute_offset.map(|attribute_offset| (attribute_offset, section.len())));
            self.table.iter().try_for_each(|list_offset| {
                section.write_udata((table_bytes + list_offset) as u64, format.word_size())
            })?;
        }
        patches.extend(
            self.references
                .iter()
                .map(|(attribute_offset, list_offset)| (*attribute_offset, section.len() + list_offset)),
        );
        section.write(self.out.slice()).map(|()| patches)
    }
}
