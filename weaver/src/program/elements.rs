//! Computes `jp.elements`: how many bytes, slots, elements, fields or locals a join point initialises or copies.
//!
//! The instructions are those whose execution the specification defines by iterating over a length.

use super::{Body, FuncIdx, InstrIdx, Opcode, Program, VALIDATED};
use std::ops::Range;
use wasmparser::{CompositeInnerType, ConstExpr, DataKind, ElementItems, ElementKind, Operator, TableInit};

/// Where an instruction's element count comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ElementCount {
    /// The last operand.
    Length,
    /// The last operand of `memory.grow`, in pages.
    MemoryGrowth,
    /// The last operand of `table.grow`.
    TableGrowth,
    /// The fields of the struct type that the first immediate names.
    Fields,
}

impl Opcode {
    /// `None` if the instruction's work is bounded by the instructions that pushed its operands.
    pub fn element_count(self) -> Option<ElementCount> {
        use Opcode::*;
        match self {
            MemoryCopy | MemoryFill | MemoryInit | TableCopy | TableFill | TableInit => Some(ElementCount::Length),
            ArrayNew | ArrayNewDefault | ArrayNewData | ArrayNewElem => Some(ElementCount::Length),
            ArrayCopy | ArrayFill | ArrayInitData | ArrayInitElem => Some(ElementCount::Length),
            MemoryGrow => Some(ElementCount::MemoryGrowth),
            TableGrow => Some(ElementCount::TableGrowth),
            StructNewDefault => Some(ElementCount::Fields),
            _ => None,
        }
    }
}

/// The limit of a `memory.grow` or `table.grow`. A request past it fails, and does no work.
pub struct GrowthLimit {
    /// In pages or slots.
    pub maximum: u64,
    /// The base 2 logarithm of the elements in a page or slot.
    pub unit_log2: u32,
}

impl Body<'_> {
    pub fn get_growth_limit(&self, instr_index: InstrIdx) -> GrowthLimit {
        let instr = self.instrs[instr_index];
        let address_limit = |is_64: bool| if is_64 { u64::MAX } else { u32::MAX.into() };
        if instr.opcode == Opcode::TableGrow {
            let table = self.program.types().table_at(instr.index);
            return GrowthLimit { maximum: table.maximum.unwrap_or(address_limit(table.table64)), unit_log2: 0 };
        }
        let memory = self.program.memory(instr.index);
        let unit_log2 = memory.page_size_log2.unwrap_or(16);
        let addressable = address_limit(memory.memory64).saturating_add(1) >> unit_log2;
        GrowthLimit { maximum: memory.maximum.map_or(addressable, |maximum| maximum.min(addressable)), unit_log2 }
    }
}

/// The elements that instantiation initialises.
#[derive(Default)]
pub struct InstantiationWork {
    pub constant: u64,
    /// The byte range of each `i32` expression that gives an array's length, and is not a literal.
    pub computed_lengths: Vec<Range<usize>>,
}

impl Program<'_> {
    pub fn count_fields(&self, struct_type: u32) -> u64 {
        match &self.types()[self.types().core_type_at_in_module(struct_type)].composite_type.inner {
            CompositeInnerType::Struct(ty) => ty.fields.len() as u64,
            _ => unreachable!("validation found a struct type here"),
        }
    }

    /// The locals that a call must set to their defaults.
    pub fn count_locals(&self, function: FuncIdx) -> u64 {
        self.locals(function).iter().map(|&(count, _)| u64::from(count)).sum()
    }

    /// Sums table slots, segments and constant initialisers. Engines map a memory's initial pages lazily.
    pub fn measure_instantiation(&self) -> InstantiationWork {
        let mut work = InstantiationWork::default();
        for table in &self.tables {
            work.add(table.ty.initial);
            if let TableInit::Expr(initialiser) = &table.init {
                work.add_initialiser(self, initialiser);
            }
        }
        self.globals.iter().for_each(|global| work.add_initialiser(self, &global.init_expr));
        for segment in self.elements.iter().filter(|segment| !matches!(segment.kind, ElementKind::Declared)) {
            match segment.items.clone() {
                ElementItems::Functions(functions) => work.add(functions.count().into()),
                ElementItems::Expressions(_, initialisers) => initialisers
                    .into_iter()
                    .for_each(|initialiser| work.add_initialiser(self, &initialiser.expect(VALIDATED))),
            }
        }
        let active_data =
            self.read_data_segments().into_iter().filter(|segment| matches!(segment.kind, DataKind::Active { .. }));
        active_data.for_each(|segment| work.add(segment.data.len() as u64));
        work
    }
}

impl InstantiationWork {
    fn add(&mut self, element_count: u64) {
        // The computed lengths are added to this at run time, and the sum must not wrap.
        self.constant = self.constant.saturating_add(element_count).min(i64::MAX as u64);
    }

    fn add_initialiser(&mut self, program: &Program, initialiser: &ConstExpr) {
        let reader = initialiser.get_operators_reader().into_iter_with_offsets();
        let operators: Vec<_> = reader.map(|operator| operator.expect(VALIDATED)).collect();
        self.add(operators.len() as u64 - 1);
        for (index, (operator, offset)) in operators.iter().enumerate() {
            match operator {
                Operator::StructNewDefault { struct_type_index } => self.add(program.count_fields(*struct_type_index)),
                Operator::ArrayNew { .. } | Operator::ArrayNewDefault { .. } => {
                    let length = find_last_operand(&operators[..index])..*offset;
                    match operators[index - 1].0 {
                        Operator::I32Const { value } => self.add((value as u32).into()),
                        _ => self.computed_lengths.push(length),
                    }
                }
                _ => {}
            }
        }
    }
}

/// The offset at which the `i32` expression that ends `operators` begins.
fn find_last_operand(operators: &[(Operator, usize)]) -> usize {
    let mut missing_operands = 1;
    let first = operators.iter().rev().find(|(operator, _)| {
        let is_binary = matches!(operator, Operator::I32Add | Operator::I32Sub | Operator::I32Mul);
        missing_operands += if is_binary { 1 } else { -1 };
        missing_operands == 0
    });
    first.expect(VALIDATED).1
}
