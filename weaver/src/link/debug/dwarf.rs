//! Rewrites DWARF, versions 2 to 5, to describe the woven code.
//!
//! Addresses and section offsets in `.debug_info` have a fixed width, so they are patched in a copy, and no entry
//! moves. Types, strings and name indices therefore stay byte-identical. Only line programs and lists are encoded
//! again, in parallel. Locals and globals keep their indices, so location expressions stay valid.
//!
//! A result of `None` means that the DWARF is corrupt or unsupported. All DWARF sections are then omitted.

use super::addresses::AddressMap;
use super::line_program;
use super::lists::{ListReference, ListWriter};
use crate::link::encoding::Chunks;
use crate::program::ModuleIndex;
use format::source::DwarfReader;
use gimli::{AttributeValue as Value, Section, UnitRef, constants as dw};
use rayon::prelude::*;
use std::collections::BTreeMap;

pub type Buffer = gimli::write::EndianVec<gimli::LittleEndian>;

/// The sections that contain no code address and no offset into a rewritten section.
const UNCHANGED_SECTIONS: [&str; 11] = [
    "abbrev",
    "str",
    "str_offsets",
    "line_str",
    "pubnames",
    "pubtypes",
    "gnu_pubnames",
    "gnu_pubtypes",
    "names",
    "macinfo",
    "gdb_scripts",
];

/// `(section name, offset in the section, size in bytes, new value)`
type Patch = (&'static str, usize, u8, u64);

/// The changes to one DWARF unit.
struct UnitChanges {
    section: &'static str,
    encoding: gimli::Encoding,
    patches: Vec<Patch>,
    ranges: ListWriter,
    locations: ListWriter,
    /// For each reference to a line program: the section and offset of the reference, and the program's input offset.
    line_programs: Vec<(&'static str, usize, usize)>,
}

/// Writes `value` as `size` little-endian bytes at `patch_offset`. Returns `None` if it does not fit.
pub fn patch_integer(bytes: &mut [u8], patch_offset: usize, size: u8, value: u64) -> Option<()> {
    let new = value.to_le_bytes();
    let (new, rest) = new.split_at_checked(size.into())?;
    bytes.get_mut(patch_offset..)?.get_mut(..new.len())?.copy_from_slice(new);
    rest.iter().all(|&byte| byte == 0).then_some(())
}

/// Returns the DWARF sections of `module`, rewritten for the woven code.
pub fn rewrite_dwarf<'p>(module: &'p ModuleIndex, addresses: &AddressMap) -> Option<Vec<(&'p str, Chunks<'p>)>> {
    module.custom(".debug_info")?;
    let (dwarf, get_input_section) =
        (module.dwarf(), |name| module.custom(name).map(|section| &module.bytes[section.contents.clone()]));
    let headers: Vec<_> = dwarf.units().chain(dwarf.type_units()).collect::<Result<_, _>>().ok()?;
    let collect_changes = |header| UnitChanges::collect(dwarf.unit(header).ok()?.unit_ref(&dwarf), addresses);
    let units: Vec<_> = headers.into_par_iter().map(collect_changes).collect::<Option<_>>()?;

    let programs = units
        .iter()
        .flat_map(|unit| unit.line_programs.iter().map(|&(_, _, offset)| (offset, unit.encoding.address_size)));
    let rewrite_program = |(offset, size)| {
        Some((offset, line_program::rewrite_line_program(*dwarf.debug_line.reader(), offset, size, addresses)?))
    };
    let programs: Vec<_> =
        programs.collect::<BTreeMap<_, _>>().into_par_iter().map(rewrite_program).collect::<Option<_>>()?;
    let starts = programs.iter().scan(0, |end, (old, bytes)| Some((*old, std::mem::replace(end, *end + bytes.len()))));
    let starts: BTreeMap<_, _> = starts.collect();

    let (mut lists, mut patches) = (BTreeMap::new(), patch_aranges(&dwarf, addresses)?);
    for UnitChanges { section, encoding, patches: unit_patches, ranges, locations, line_programs } in units {
        let patch =
            |section, patch_offset, offset: usize| (section, patch_offset, encoding.format.word_size(), offset as u64);
        for unit_lists in [ranges, locations] {
            let buffer = lists.entry(unit_lists.get_section_name()).or_insert(Buffer::new(gimli::LittleEndian));
            patches.extend(
                unit_lists
                    .append_to(buffer)
                    .ok()?
                    .into_iter()
                    .map(|(patch_offset, offset)| patch(section, patch_offset, offset)),
            );
        }
        patches.extend(
            line_programs.into_iter().map(|(section, patch_offset, old)| patch(section, patch_offset, starts[&old])),
        );
        patches.extend(unit_patches);
    }
    let patched = [".debug_info", ".debug_types", ".debug_addr", ".debug_aranges", ".debug_macro"];
    let mut new: Vec<_> =
        patched.into_iter().filter_map(|name| Some((name, get_input_section(name)?.to_vec()))).collect();
    for (section, patch_offset, size, value) in patches {
        patch_integer(&mut new.iter_mut().find(|(name, _)| *name == section)?.1, patch_offset, size, value)?;
    }
    new.extend(lists.into_iter().map(|(name, buffer)| (name, buffer.into_vec())));

    let mut sections: Vec<_> = new.into_iter().map(|(name, bytes)| (name, vec![bytes.into()])).collect();
    sections.push((".debug_line", programs.into_iter().map(|program| program.1.into()).collect()));
    sections.retain(|(name, _)| get_input_section(name).is_some());
    let names = module.sections.iter().filter_map(|section| section.name);
    let unchanged_names =
        names.filter(|name| name.strip_prefix(".debug_").is_some_and(|suffix| UNCHANGED_SECTIONS.contains(&suffix)));
    sections.extend(unchanged_names.filter_map(|name| Some((name, vec![get_input_section(name)?.into()]))));
    Some(sections)
}

impl UnitChanges {
    fn collect(unit: UnitRef<DwarfReader>, addresses: &AddressMap) -> Option<UnitChanges> {
        // The rest of a split unit is in a `.dwo` file, which is not an input.
        if unit.dwo_id.is_some() {
            return None;
        }
        let lists = |has_locations| ListWriter::new(unit.encoding(), has_locations, unit.low_pc != 0);
        let mut changes = UnitChanges {
            section: unit.header.section().name(),
            encoding: unit.encoding(),
            patches: Vec::new(),
            ranges: lists(false),
            locations: lists(true),
            line_programs: Vec::new(),
        };
        let mut entries = unit.entries_raw(None).ok()?;
        while !entries.is_empty() {
            let Some(abbreviation) = entries.read_abbreviation().ok()? else { continue };
            if !abbreviation.attributes().iter().any(may_change) {
                entries.skip_attributes(abbreviation.attributes()).ok()?;
                continue;
            }
            let (mut low_pc, mut length) = (None, None);
            for &specification in abbreviation.attributes() {
                let start = entries.next_offset().0;
                let attribute = entries.read_attribute(specification).ok()?;
                let (patch_offset, size) = (unit.header.offset().0 + start, (entries.next_offset().0 - start) as u8);
                match (attribute.name(), attribute.udata_value()) {
                    _ if !may_change(&specification) => {}
                    (dw::DW_AT_high_pc, Some(bytes)) => length = Some((patch_offset, size, attribute.form(), bytes)),
                    (name, _) => {
                        if name == dw::DW_AT_low_pc {
                            low_pc = unit.attr_address(attribute.value()).ok()?;
                        }
                        changes.rewrite_attribute(unit, attribute, patch_offset, addresses)?;
                    }
                }
            }
            if let Some((begin, (patch_offset, size, form, bytes))) = low_pc.zip(length)
                && let Some(new) = addresses.map_range(gimli::Range { begin, end: begin.saturating_add(bytes) })
            {
                let bytes = new.end - new.start;
                let value = if form == dw::DW_FORM_udata { encode_padded_leb128(bytes, size)? } else { bytes };
                changes.patches.push((changes.section, patch_offset, size, value));
            }
        }
        Some(changes)
    }

    fn rewrite_attribute<'a>(
        &mut self,
        unit: UnitRef<DwarfReader<'a>>,
        attribute: gimli::Attribute<DwarfReader<'a>>,
        patch_offset: usize,
        addresses: &AddressMap,
    ) -> Option<()> {
        let (name, value, size) = (attribute.name(), attribute.value(), self.encoding.address_size);
        let reference = match value {
            Value::DebugRngListsIndex(index) => ListReference::Index(index.0),
            Value::DebugLocListsIndex(index) => ListReference::Index(index.0),
            _ => ListReference::Offset(patch_offset),
        };
        match value {
            Value::Addr(_) | Value::DebugAddrIndex(_) => {
                let (section, patch_offset) = match value {
                    Value::DebugAddrIndex(index) => {
                        (".debug_addr", unit.addr_base.0.checked_add(index.0.checked_mul(size.into())?)?)
                    }
                    _ => (self.section, patch_offset),
                };
                let old = unit.attr_address(value).ok()??;
                let new = if name == dw::DW_AT_high_pc { addresses.map_end(old) } else { addresses.map_start(old) };
                self.patches.extend(new.map(|new| (section, patch_offset, size, new.1)));
            }
            Value::RangeListsRef(_) | Value::DebugRngListsIndex(_) => {
                let mut ranges = unit.attr_ranges(value).ok()??;
                self.ranges.begin_list(reference).ok()?;
                while let Some(range) = ranges.next().ok()? {
                    if let Some(new) = addresses.map_range(range) {
                        self.ranges.add_entry(Some(new), &[]).ok()?;
                    }
                }
                self.ranges.end_list().ok()?;
            }
            Value::LocationListsRef(_) | Value::DebugLocListsIndex(_) => {
                let mut locations = unit.attr_locations(value).ok()??;
                self.locations.begin_list(reference).ok()?;
                while let Some(gimli::LocationListEntry { range, data }) = locations.next().ok()? {
                    let is_default = (range.begin, range.end) == (0, u64::MAX) && self.encoding.version >= 5;
                    let new = addresses.map_range(range);
                    if new.is_some() || is_default {
                        self.locations.add_entry(new, &data.0).ok()?;
                    }
                }
                self.locations.end_list().ok()?;
            }
            Value::DebugRngListsBase(_) => self.ranges.base_attribute_offset = Some(patch_offset),
            Value::DebugLocListsBase(_) => self.locations.base_attribute_offset = Some(patch_offset),
            Value::DebugLineRef(offset) => self.line_programs.push((self.section, patch_offset, offset.0)),
            // A table of macros starts with its version, its flags, and the offset of its unit's line program.
            Value::DebugMacroRef(offset) => {
                let program = unit.line_program.as_ref()?.header().offset();
                self.line_programs.push((".debug_macro", offset.0.checked_add(3)?, program.0));
            }
            _ => {}
        }
        Some(())
    }
}

/// Whether an attribute can be an address, a length of code, or a reference to a list or a line program.
fn may_change(specification: &gimli::AttributeSpecification) -> bool {
    use gimli::constants::*;
    #[allow(non_upper_case_globals, reason = "these are DWARF's names")]
    match specification.form() {
        DW_FORM_addr | DW_FORM_sec_offset | DW_FORM_rnglistx | DW_FORM_loclistx => true,
        DW_FORM_addrx | DW_FORM_addrx1 | DW_FORM_addrx2 | DW_FORM_addrx3 | DW_FORM_addrx4 => true,
        // Before version 4, an offset had these forms.
        DW_FORM_data4 | DW_FORM_data8 => specification.name() != DW_AT_const_value,
        _ => specification.name() == DW_AT_high_pc,
    }
}

/// Encodes `number` as exactly `size` bytes of LEB128, and returns those bytes as a little-endian integer.
fn encode_padded_leb128(number: u64, size: u8) -> Option<u64> {
    let byte = |index: u8| (number >> (7 * index) & 0x7f | if index + 1 < size { 0x80 } else { 0 }) << (8 * index);
    (size <= 8 && number >> (7 * size) == 0).then(|| (0..size).map(byte).sum())
}

fn patch_aranges(dwarf: &gimli::Dwarf<DwarfReader>, addresses: &AddressMap) -> Option<Vec<Patch>> {
    let (mut patches, mut headers) = (Vec::new(), dwarf.debug_aranges.headers());
    while let Some(header) = headers.next().ok()? {
        let gimli::Encoding { format, address_size: size, .. } = header.encoding();
        let (pair_size, header_size) = (2 * usize::from(size), format.initial_length_size() + 4 + format.word_size());
        let first = header.offset().0 + usize::from(header_size).next_multiple_of(pair_size);
        let end = header.offset().0 + usize::from(format.initial_length_size()) + header.length();
        for patch_offset in (first..end).step_by(pair_size) {
            let mut entry = dwarf.debug_aranges.reader().range_from(patch_offset..);
            let [begin, length] = [(); 2].map(|()| gimli::Reader::read_address(&mut entry, size).ok());
            if let Some(new) = addresses.map_range(gimli::Range { begin: begin?, end: begin?.saturating_add(length?) })
            {
                patches.push((".debug_aranges", patch_offset, size, new.start));
                patches.push((".debug_aranges", patch_offset + pair_size / 2, size, new.end - new.start));
            }
        }
    }
    Some(patches)
}
