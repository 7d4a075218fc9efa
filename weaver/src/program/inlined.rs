//! Maps each instruction to the inlined instance of a function that contains it, using DWARF.
//!
//! Two instances in one basic block have the same lines, and each instance counts as an entry to those lines. Corrupt
//! debug information yields fewer instances, never an error.

use super::Program;
use format::source::DwarfReader;
use std::ops::Range;
use wasm_encoder::SectionId;

#[derive(Default)]
pub struct InlinedInstances {
    /// `(offset, instance)`, sorted by offset in the module. Each row applies up to the offset of the next.
    rows: Vec<(u32, u32)>,
}

impl InlinedInstances {
    pub(super) fn read(program: &Program) -> InlinedInstances {
        let Some(code) = program.section(SectionId::Code) else { return InlinedInstances::default() };
        let (dwarf, mut instances) = (program.get_dwarf_module().dwarf(), Vec::new());
        let mut headers = dwarf.units();
        while let Ok(Some(header)) = headers.next() {
            dwarf.unit(header).and_then(|unit| read_unit(unit.unit_ref(&dwarf), &code.contents, &mut instances)).ok();
        }
        // DWARF lists an instance before those nested in it, so the outer instance has the lower number.
        let mut ranges: Vec<_> = (1..)
            .zip(instances)
            .flat_map(|(instance, ranges)| ranges.into_iter().map(move |range| (range, instance)))
            .collect();
        ranges.sort_by_key(|(range, instance)| (range.start, *instance));
        let (mut rows, mut open_ranges) = (Vec::new(), Vec::<(u32, u32)>::new());
        for (range, instance) in ranges.into_iter().chain([(u32::MAX..u32::MAX, 0)]) {
            while let Some((end, _)) = open_ranges.pop_if(|(end, _)| *end <= range.start) {
                rows.push((end, open_ranges.last().map_or(0, |outer| outer.1)));
            }
            rows.push((range.start, instance));
            open_ranges.push((open_ranges.last().map_or(range.end, |outer| range.end.min(outer.0)), instance));
        }
        InlinedInstances { rows }
    }

    /// The number of the innermost instance at `offset`, or zero for code that was not inlined.
    pub fn find_instance(&self, offset: u32) -> u32 {
        self.rows[..self.rows.partition_point(|row| row.0 <= offset)].last().map_or(0, |row| row.1)
    }
}

fn read_unit(
    unit: gimli::UnitRef<DwarfReader>,
    code: &Range<usize>,
    instances: &mut Vec<Vec<Range<u32>>>,
) -> gimli::Result<()> {
    let mut entries = unit.entries();
    while let Some(entry) = entries.next_dfs()? {
        if entry.tag() != gimli::DW_TAG_inlined_subroutine {
            continue;
        }
        let Ok(mut ranges) = unit.die_ranges(entry) else { continue };
        let mut live_ranges = Vec::new();
        while let Ok(Some(gimli::Range { begin, end })) = ranges.next() {
            // Linkers move discarded code to zero or to the top of the address space.
            if 0 < begin && begin < end && end <= code.len() as u64 {
                live_ranges.push(code.start as u32 + begin as u32..code.start as u32 + end as u32);
            }
        }
        instances.push(live_ranges);
    }
    Ok(())
}
