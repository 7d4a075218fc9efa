//! Reads `pclntab`, the table of function names and source lines in the data of a module that Go 1.18 or later linked.
//!
//! ```text
//! header     magic, function count, and the offset of each of the following
//! names      NUL-terminated
//! units      for each compilation unit, the offsets of its paths
//! paths      NUL-terminated
//! pc values  for each function, runs of (value delta, pc delta)
//! functions  pairs of (entry, offset of a record), and then the records
//! ```
//!
//! Every read is bounds-checked, and the work is linear in the size of the module. A corrupt table is ignored as a whole.

use crate::FuncIdx;
use crate::module::ModuleIndex;
use std::ops::Range;
use wasm_encoder::SectionId;
use wasmparser::{ConstExpr, DataKind, DataSectionReader, ElementItems, ElementKind, Operator};

/// The table slot of the first function. A Go program counter is `slot << 16 | pc`, where `pc` is relative to the function.
pub const FIRST_SLOT: u32 = 0x1000;

/// The first byte of the magic number, which is the version.
const VERSION_1_18: u8 = 0xf0;
const VERSION_1_20: u8 = 0xf1;
/// The rest of the magic number, padding, the size of a `pc` step, and the size of a pointer.
const SIGNATURE: [u8; 7] = [0xff, 0xff, 0xff, 0, 0, 1, 8];

// The offsets of the fields of `runtime.pcHeader`.
const FUNCTION_COUNT: usize = 8;
const NAMES: usize = 32;
const UNITS: usize = 40;
const PATHS: usize = 48;
const PC_VALUES: usize = 56;
const FUNCTIONS: usize = 64;

// The offsets of the fields of `runtime._func`.
const NAME: usize = 4;
const PC_FILE: usize = 20;
const PC_LINE: usize = 24;
const UNIT: usize = 32;
const START_LINE: usize = 36;

/// The linker omits runs of zeros from data segments. The table is read up to this multiple of the data section's size.
const MAX_EXPANSION: usize = 4;

/// A data segment and its address.
type Segment<'a> = (usize, &'a [u8]);

pub(crate) struct GoTable<'a> {
    /// Sorted by address.
    segments: Vec<Segment<'a>>,
    /// The address of the header, and the memory from there on.
    address: usize,
    bytes: Vec<u8>,
    pub functions: Vec<GoFunction<'a>>,
}

pub(crate) struct GoFunction<'a> {
    pub index: FuncIdx,
    pub slot: u32,
    pub name: &'a str,
    /// The offset of its record from the header.
    record: usize,
}

/// The functions in the table slots from [`FIRST_SLOT`] on, if `module` has the element segment that Go's linker writes.
fn read_go_slots(module: &ModuleIndex) -> Option<Vec<FuncIdx>> {
    let element = module.elements.first()?;
    let (ElementKind::Active { offset_expr, .. }, ElementItems::Functions(items)) = (&element.kind, &element.items)
    else {
        return None;
    };
    (read_offset(offset_expr)? == FIRST_SLOT)
        .then(|| items.clone().into_iter().map(|index| index.ok().map(FuncIdx)).collect())?
}

fn read_offset(expr: &ConstExpr) -> Option<u32> {
    match expr.get_operators_reader().read().ok()? {
        Operator::I32Const { value } => Some(value as u32),
        _ => None,
    }
}

fn read_segments<'a>(module: &ModuleIndex<'a>, section: Range<usize>) -> Option<Vec<Segment<'a>>> {
    let mut segments = Vec::new();
    for data in DataSectionReader::new(module.reader(section)).ok()? {
        let data = data.ok()?;
        if let DataKind::Active { memory_index: 0, offset_expr } = &data.kind {
            segments.push((read_offset(offset_expr)? as usize, data.data));
        }
    }
    segments.sort_by_key(|&(address, _)| address);
    Some(segments)
}

/// A program may embed another's table, so the header must also agree with `slot_count`. Go's build ID may lack an entry.
fn find_header(segments: &[Segment], slot_count: usize) -> Option<usize> {
    let is_header = |bytes: &[u8]| match bytes {
        [VERSION_1_18 | VERSION_1_20, rest @ ..] if rest.starts_with(&SIGNATURE) => {
            let count_bytes = rest[SIGNATURE.len()..].iter().take(4).rev();
            let function_count = count_bytes.fold(0, |count, &byte| count << 8 | usize::from(byte));
            slot_count.checked_sub(function_count).is_some_and(|missing_count| missing_count <= 1)
        }
        _ => false,
    };
    let find_within = |&(address, bytes): &Segment| {
        address.checked_add((0..bytes.len()).find(|&offset| is_header(&bytes[offset..]))?)
    };
    let at_start = segments.iter().find(|(_, bytes)| is_header(bytes));
    at_start.map(|&(address, _)| address).or_else(|| segments.iter().find_map(find_within))
}

/// The initial memory from `address` on, up to the end of the data or to `max_bytes`.
fn copy_memory(segments: &[Segment], address: usize, max_bytes: usize) -> Vec<u8> {
    let mut memory = Vec::new();
    for &(start, bytes) in segments {
        let (bytes, offset) = (bytes.get(address.saturating_sub(start)..), start.saturating_sub(address));
        let Some(bytes) = bytes.filter(|bytes| offset.saturating_add(bytes.len()) <= max_bytes) else { continue };
        memory.resize(memory.len().max(offset + bytes.len()), 0);
        memory[offset..offset + bytes.len()].copy_from_slice(bytes);
    }
    // The last record may end in zeros.
    memory.extend([0; 64]);
    memory
}

impl<'a> GoTable<'a> {
    pub fn read(module: &ModuleIndex<'a>) -> Option<GoTable<'a>> {
        let slots = read_go_slots(module)?;
        let section = module.section(SectionId::Data)?.contents.clone();
        let segments = read_segments(module, section.clone())?;
        let address = find_header(&segments, slots.len())?;
        let bytes = copy_memory(&segments, address, section.len().saturating_mul(MAX_EXPANSION));
        let mut table = GoTable { segments, address, bytes, functions: Vec::new() };
        table.functions = table.read_functions(module, &slots)?;
        Some(table)
    }

    fn read_functions(&self, module: &ModuleIndex, slots: &[FuncIdx]) -> Option<Vec<GoFunction<'a>>> {
        let (function_count, pairs) = (self.read_word(0, FUNCTION_COUNT)?, self.read_word(0, FUNCTIONS)?);
        let read_entry = |index: usize| self.read_word(pairs, index.checked_mul(8)?);
        // An entry is a program counter in older versions, and a slot in newer ones. Either may be relative to the first.
        let shift = if read_entry(1)?.checked_sub(read_entry(0)?)? >= 1 << 16 { 16 } else { 0 };
        let first_entry = if read_entry(0)? >> shift >= FIRST_SLOT as usize { FIRST_SLOT as usize } else { 0 };
        let (mut functions, mut byte_budget) = (Vec::<GoFunction>::new(), self.count_bytes());
        for pair_index in 0..function_count {
            let entry = read_entry(pair_index)?;
            let slot_index = (entry >> shift).checked_sub(first_entry)?;
            let (index, slot) = (*slots.get(slot_index)?, FIRST_SLOT + slot_index as u32);
            let record = pairs.checked_add(self.read_word(pairs, 8 * pair_index + 4)?)?;
            let is_sorted = functions.last().is_none_or(|previous| previous.slot < slot);
            if !is_sorted || self.read_word(record, 0)? != entry || !module.defined().contains(&index.0) {
                return None;
            }
            let name = self.read_string(NAMES, self.read_word(record, NAME)?, &mut byte_budget)?;
            functions.push(GoFunction { index, slot, name, record });
        }
        Some(functions)
    }

    /// An upper bound on the total length of the distinct strings.
    pub fn count_bytes(&self) -> usize {
        self.bytes.len()
    }

    fn read_word(&self, base: usize, offset: usize) -> Option<usize> {
        Some(u32::from_le_bytes(*self.bytes.get(base.checked_add(offset)?..)?.first_chunk()?) as usize)
    }

    /// Reads the string at `offset` in the part of the table that `header_field` locates, and subtracts its length from
    /// `byte_budget`. A string has no zeros, so it is within one segment.
    fn read_string(&self, header_field: usize, offset: usize, byte_budget: &mut usize) -> Option<&'a str> {
        let address = self.address.checked_add(self.read_word(0, header_field)?)?.checked_add(offset)?;
        let &(start, bytes) = self.segments[..self.segments.partition_point(|&(start, _)| start <= address)].last()?;
        let bytes = bytes.get(address - start..)?;
        let string = bytes[..bytes.len().min(*byte_budget)].split(|&byte| byte == 0).next()?;
        *byte_budget -= string.len();
        str::from_utf8(string).ok().filter(|_| *byte_budget > 0)
    }

    /// The line of the `func` keyword, which Go 1.20 added.
    pub fn read_start_line(&self, function: &GoFunction) -> Option<u32> {
        self.read_word(function.record, START_LINE).filter(|_| self.bytes[0] == VERSION_1_20).map(|line| line as u32)
    }

    /// The offset of the path of the file that has `file_number` in the compilation unit of `function`.
    pub fn find_path_offset(&self, function: &GoFunction, file_number: u32) -> Option<usize> {
        let index = self.read_word(function.record, UNIT)?.checked_add(file_number as usize)?;
        self.read_word(self.read_word(0, UNITS)?, index.checked_mul(4)?)
    }

    pub fn read_path(&self, offset: usize, byte_budget: &mut usize) -> Option<&'a str> {
        self.read_string(PATHS, offset, byte_budget)
    }

    /// The file number and the line at each `pc` of `function`, of which there must be at most `max_count`.
    pub fn read_positions(&self, function: &GoFunction, max_count: usize) -> Option<Vec<(u32, u32)>> {
        let [files, lines] = [PC_FILE, PC_LINE].map(|field| self.read_pc_values(function, field, max_count));
        Some(files?.into_iter().zip(lines?).collect())
    }

    fn read_pc_values(&self, function: &GoFunction, record_field: usize, max_count: usize) -> Option<Vec<u32>> {
        let offset = self.read_word(function.record, record_field).filter(|&offset| offset != 0)?;
        let bytes = self.bytes.get(self.read_word(0, PC_VALUES)?.checked_add(offset)?..)?;
        let (mut reader, mut values, mut value) = (wasmparser::BinaryReader::new(bytes, 0), Vec::new(), u32::MAX);
        loop {
            let zigzag_delta = reader.read_var_u32().ok()?;
            if zigzag_delta == 0 && !values.is_empty() {
                return Some(values);
            }
            value = value.wrapping_add((zigzag_delta & 1).wrapping_neg() ^ zigzag_delta >> 1);
            let run_length = reader.read_var_u32().ok()? as usize;
            if run_length == 0 || run_length > max_count - values.len() {
                return None;
            }
            values.resize(values.len() + run_length, value);
        }
    }
}
