//! Encodes a DWARF line program again with output addresses. The header is copied, so file indices stay valid.

use super::addresses::AddressMap;
use super::dwarf::{Buffer, patch_integer};
use format::source::DwarfReader;
use gimli::write::{Error, Writer};
use gimli::{DebugLineOffset, LineRow, constants as dw};

/// The registers of the state machine that persist from one row to the next.
#[derive(Clone, Copy)]
struct Registers {
    /// `None` between sequences.
    address: Option<u64>,
    file: u64,
    line: u64,
    column: u64,
    is_stmt: bool,
}

struct Encoder {
    out: Buffer,
    header: gimli::LineEncoding,
    opcode_base: u8,
    address_size: u8,
    registers: Registers,
}

/// Rewrites the line program at `offset` in `section`. Returns `None` if it is corrupt or unsupported.
pub fn rewrite_line_program(
    section: DwarfReader,
    offset: usize,
    address_size: u8,
    addresses: &AddressMap,
) -> Option<Vec<u8>> {
    let program = gimli::DebugLine::from(section).program(DebugLineOffset(offset), address_size, None, None).ok()?;
    let header = program.header().clone();
    if header.minimum_instruction_length() != 1 || header.maximum_operations_per_instruction() != 1 {
        return None;
    }
    let mut encoder = Encoder {
        out: Buffer::new(gimli::LittleEndian),
        header: header.line_encoding(),
        opcode_base: header.opcode_base(),
        address_size: header.address_size(),
        registers: Registers::new(header.default_is_stmt()),
    };
    encoder.out.write(&section[offset..header.raw_program_buf().offset_from(section)]).ok()?;
    let (mut rows, mut current_function, mut is_live) = (program.rows(), None, None);
    while let Some((_, row)) = rows.next_row().ok()? {
        let mapped =
            if row.end_sequence() { addresses.map_end(row.address()) } else { addresses.map_start(row.address()) };
        let was_live = *is_live.get_or_insert(mapped.is_some());
        let mapped = mapped.filter(|_| was_live);
        // Functions that were adjacent in the input may not be in the output, so each gets its own sequence.
        if let Some(previous_function) =
            current_function.take_if(|function| row.end_sequence() || mapped.is_none_or(|mapped| mapped.0 != *function))
        {
            let end = mapped
                .filter(|mapped| mapped.0 == previous_function)
                .map_or(addresses.get_body_range(previous_function).end, |mapped| mapped.1);
            encoder.end_sequence(end).ok()?;
        }
        if row.end_sequence() {
            is_live = None;
        } else if let Some((function, address)) = mapped {
            encoder.write_row(row, address).ok()?;
            current_function = Some(function);
        }
    }
    if let Some(previous_function) = current_function {
        encoder.end_sequence(addresses.get_body_range(previous_function).end).ok()?;
    }
    let (mut bytes, format) = (encoder.out.into_vec(), header.format());
    let (size, start) = (format.word_size(), usize::from(format.initial_length_size()));
    let length = (bytes.len() - start) as u64;
    patch_integer(&mut bytes, start - usize::from(size), size, length).map(|()| bytes)
}

impl Registers {
    fn new(is_stmt: bool) -> Registers {
        Registers { address: None, file: 1, line: 1, column: 0, is_stmt }
    }
}

impl Encoder {
    /// Writes `opcode` if `is_needed`. DWARF 2 lacks some opcodes, but the rows of a version 2 program never need them.
    fn write_standard_opcode(&mut self, opcode: dw::DwLns, is_needed: bool, operand: Option<u64>) -> Result<(), Error> {
        if is_needed {
            self.out.write_u8(opcode.0)?;
            if let Some(operand) = operand {
                self.out.write_uleb128(operand)?;
            }
        }
        Ok(())
    }

    fn write_row(&mut self, row: &LineRow, address: u64) -> Result<(), Error> {
        let previous = self.registers;
        let column = if let gimli::ColumnType::Column(column) = row.column() { column.get() } else { 0 };
        let (file, line, is_stmt) = (row.file_index(), row.line().map_or(0, |line| line.get()), row.is_stmt());
        if previous.address.is_none() {
            self.out.write(&[0, 1 + self.address_size, dw::DW_LNE_set_address.0])?;
            self.out.write_udata(address, self.address_size)?;
        }
        let address_delta = address.saturating_sub(previous.address.unwrap_or(address));
        self.registers = Registers { address: previous.address.max(Some(address)), file, line, column, is_stmt };
        self.write_standard_opcode(dw::DW_LNS_set_file, file != previous.file, Some(file))?;
        self.write_standard_opcode(dw::DW_LNS_set_column, column != previous.column, Some(column))?;
        self.write_standard_opcode(dw::DW_LNS_negate_stmt, is_stmt != previous.is_stmt, None)?;
        self.write_standard_opcode(dw::DW_LNS_set_basic_block, row.basic_block(), None)?;
        self.write_standard_opcode(dw::DW_LNS_set_prologue_end, row.prologue_end(), None)?;
        self.write_standard_opcode(dw::DW_LNS_set_epilogue_begin, row.epilogue_begin(), None)?;
        if row.discriminator() != 0 {
            let size = gimli::leb128::write::uleb128_size(row.discriminator()) as u8;
            self.out.write(&[0, 1 + size, dw::DW_LNE_set_discriminator.0])?;
            self.out.write_uleb128(row.discriminator())?;
        }
        let line_delta = line.wrapping_sub(previous.line) as i64;
        if self.find_special_opcode(0, line_delta).is_none() {
            self.out.write_u8(dw::DW_LNS_advance_line.0)?;
            self.out.write_sleb128(line_delta)?;
        }
        let line_delta = if self.find_special_opcode(0, line_delta).is_some() { line_delta } else { 0 };
        let opcode = self.find_special_opcode(address_delta, line_delta);
        self.write_standard_opcode(dw::DW_LNS_advance_pc, opcode.is_none(), Some(address_delta))?;
        self.out.write_u8(opcode.or(self.find_special_opcode(0, line_delta)).unwrap_or(dw::DW_LNS_copy.0))
    }

    /// The special opcode that advances by `address_delta` and `line_delta` and appends a row, if one exists.
    fn find_special_opcode(&self, address_delta: u64, line_delta: i64) -> Option<u8> {
        let line_delta = u8::try_from(line_delta.checked_sub(self.header.line_base.into())?).ok();
        let address_term = u8::try_from(address_delta).ok()?.checked_mul(self.header.line_range)?;
        line_delta
            .filter(|&line_delta| line_delta < self.header.line_range)?
            .checked_add(address_term)?
            .checked_add(self.opcode_base)
    }

    fn end_sequence(&mut self, address: u64) -> Result<(), Error> {
        let last = std::mem::replace(&mut self.registers, Registers::new(self.header.default_is_stmt)).address;
        self.write_standard_opcode(dw::DW_LNS_advance_pc, true, Some(address.saturating_sub(last.unwrap_or(address))))?;
        self.out.write(&[0, 1, dw::DW_LNE_end_sequence.0])
    }
}
