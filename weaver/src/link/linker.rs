//! Gives every symbol its number, one object after another.
//!
//! Objects are taken in the order of their functions, so the numbers never depend on the threads. Everything that is added
//! goes at the end of its index space, so the program's own indices do not change.

use super::companions::LinkedCompanions;
use crate::codegen::{
    CaseIdx, ConstantData, Context, DispatchTables, FunctionCode, FunctionObject, FunctionRef, Inlining,
};
use crate::codegen::{OffsetMapping, SlotIdx, Symbol, SyntheticFunction, create_constant};
use crate::diagnostics::{Error, ModuleErrorKind};
use crate::ir::LibraryId;
use crate::layout::GlobalIdx;
use crate::program::{FuncIdx, OutputFuncIdx, Signature};
use format::manifest::RecordHeader;
use index_vec::IndexVec;
use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::collections::VecDeque;
use std::hash::Hash;
use std::sync::Arc;
use wasm_encoder::{ConstExpr, GlobalType, ValType};
use xxhash_rust::xxh3::{xxh3_64_with_seed, xxh3_128_with_seed};

/// Distinct values, numbered in the order of their first use.
type Interner<T> = IndexSet<T, FxBuildHasher>;

fn intern<T: Eq + Hash>(interner: &mut Interner<T>, value: T) -> u32 {
    interner.insert_full(value).0 as u32
}

/// A function that the output has and the input did not.
#[derive(Default)]
pub struct LinkedFunction {
    pub name: String,
    pub type_index: u32,
    pub code: FunctionCode,
}

/// A function of the program, as it is in the output.
pub struct WovenFunction {
    /// `None` if it is unchanged.
    pub body: Option<FunctionCode>,
    /// The function that has its original code. `around` advice may move that.
    pub body_function_index: OutputFuncIdx,
    pub offset_mappings: Vec<OffsetMapping>,
}

/// Identifies a global that the linker adds.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum GlobalKey {
    Scratch(ValType, u32),
    SuspensionCount(u64, u32),
    /// A global of the support code (`None`) or of a library.
    Library(Option<LibraryId>, u32),
    StderrDescriptor,
}

pub struct Linker<'l> {
    pub cx: &'l Context<'l>,
    /// For each function of the program that has a body.
    pub woven: Vec<WovenFunction>,
    pub added: Vec<LinkedFunction>,
    /// The manifest's record of each function that has one.
    pub records: Vec<(RecordHeader, Vec<u8>)>,
    pub synthetic_indices: FxHashMap<SyntheticFunction, OutputFuncIdx>,
    /// The synthetic functions that are referred to, and may not have been generated yet.
    pub pending_synthetics: VecDeque<SyntheticFunction>,
    /// The added functions that may be merged, by a hash of their type and code.
    mergeable_functions: FxHashMap<u128, OutputFuncIdx>,
    pub dispatch_tables: DispatchTables,
    type_indices: FxHashMap<Signature, u32>,
    pub added_types: Vec<Signature>,
    /// The globals that follow those of the layout and the counter slots.
    pub added_globals: Vec<(GlobalType, ConstExpr)>,
    global_indices: FxHashMap<GlobalKey, GlobalIdx>,
    slot_count: u32,
    next_slot: u32,
    /// The constants, which follow the counter slots in the private memory.
    pub data: Vec<u8>,
    data_addresses: FxHashMap<ConstantData, u32>,
    pub texts: Interner<Arc<str>>,
    pub messages: Interner<Arc<str>>,
    pub uses_memory: bool,
    pub adds_exception_handling: bool,
    pub uses_support_memory: bool,
    pub needs_traces: bool,
    pub inlinings: Vec<Inlining>,
    pub companions: LinkedCompanions,
}

/// The numbers of one object's own symbols.
#[derive(Default)]
struct ObjectSymbols {
    first_slot: u32,
    functions: Vec<OutputFuncIdx>,
    case_ids: IndexVec<CaseIdx, u32>,
}

impl<'l> Linker<'l> {
    /// `slot_count` is the total of all the objects that will be linked.
    pub fn new(cx: &'l Context<'l>, slot_count: u32) -> Linker<'l> {
        let types = (0..cx.program.types().core_type_count_in_module()).rev();
        let mut linker = Linker {
            cx,
            woven: Vec::with_capacity(cx.program.defined().len()),
            added: Vec::new(),
            records: Vec::new(),
            synthetic_indices: FxHashMap::default(),
            pending_synthetics: VecDeque::new(),
            mergeable_functions: FxHashMap::default(),
            dispatch_tables: DispatchTables::default(),
            type_indices: types
                .filter_map(|index| Some((Signature::clone(cx.program.get_plain_signature(index)?), index)))
                .collect(),
            added_types: Vec::new(),
            added_globals: Vec::new(),
            global_indices: FxHashMap::default(),
            slot_count,
            next_slot: 0,
            data: Vec::new(),
            data_addresses: FxHashMap::default(),
            texts: Interner::from_iter(["".into()]),
            messages: Interner::from_iter(["".into()]),
            uses_memory: false,
            uses_support_memory: false,
            needs_traces: false,
            adds_exception_handling: false,
            inlinings: Vec::new(),
            companions: LinkedCompanions::default(),
        };
        // Code generation has assumed that these are the first added functions.
        let stand_ins = cx.functions.supplied.iter().copied().map(SyntheticFunction::StandIn);
        let stubs = cx.analyses.callees.stubbed_imports.iter().copied().map(SyntheticFunction::ImportStub);
        stand_ins.chain(stubs).for_each(|function| _ = linker.request_synthetic(function));
        linker
    }

    pub fn intern_type(&mut self, signature: &Signature) -> u32 {
        self.type_indices.get(signature).copied().unwrap_or_else(|| {
            let index = self.cx.program.types().core_type_count_in_module() + self.added_types.len() as u32;
            self.added_types.push(signature.clone());
            self.type_indices.insert(signature.clone(), index);
            index
        })
    }

    fn push_function(&mut self, function: LinkedFunction) -> OutputFuncIdx {
        self.added.push(function);
        OutputFuncIdx(self.cx.functions.first_added() + self.added.len() as u32 - 1)
    }

    /// `None` if `index` is not that of an added function.
    pub fn find_added(&self, index: OutputFuncIdx) -> Option<&LinkedFunction> {
        self.added.get(index.0.checked_sub(self.cx.functions.first_added())? as usize)
    }

    /// `None` for an import.
    pub fn find_woven(&self, function: FuncIdx) -> Option<&WovenFunction> {
        self.woven.get(function.0.checked_sub(self.cx.program.defined().start)? as usize)
    }

    /// Returns the index of `function`. The first request reserves that index, and queues the function to be generated.
    pub fn request_synthetic(&mut self, function: SyntheticFunction) -> OutputFuncIdx {
        self.synthetic_indices.get(&function).copied().unwrap_or_else(|| {
            let index = self.push_function(LinkedFunction::default());
            self.pending_synthetics.push_back(function.clone());
            self.synthetic_indices.insert(function, index);
            index
        })
    }

    pub fn define_synthetic(
        &mut self,
        function: SyntheticFunction,
        name: String,
        signature: &Signature,
        code: FunctionCode,
    ) -> OutputFuncIdx {
        use SyntheticFunction::{Entry, ImportStub, InstanceCall, StandIn};
        let type_index = match function {
            // It may be in a table, so a structurally equal type would not do.
            StandIn(original) | ImportStub(original) | InstanceCall(original) | Entry(original) => {
                self.cx.program.type_of(original)
            }
            _ => self.intern_type(signature),
        };
        let index = self.request_synthetic(function);
        self.added[(index.0 - self.cx.functions.first_added()) as usize] = LinkedFunction { name, type_index, code };
        index
    }

    /// Adds a function that only one object refers to. With `is_mergeable`, an identical function may serve instead.
    fn add_private_function(
        &mut self,
        name: String,
        signature: &Signature,
        code: FunctionCode,
        is_mergeable: bool,
    ) -> OutputFuncIdx {
        let type_index = self.intern_type(signature);
        let hash = xxh3_128_with_seed(&code.bytes, xxh3_64_with_seed(&code.locals, type_index.into()));
        let is_identical = |&index: &OutputFuncIdx| self.find_added(index).is_some_and(|other| other.code == code);
        self.mergeable_functions.get(&hash).copied().filter(|_| is_mergeable).filter(is_identical).unwrap_or_else(
            || {
                let index = self.push_function(LinkedFunction { name, type_index, code });
                self.mergeable_functions.extend(is_mergeable.then_some((hash, index)));
                index
            },
        )
    }

    pub fn count_slot_globals(&self) -> u32 {
        if self.cx.layout.has_slot_globals { self.slot_count } else { 0 }
    }

    /// The address at which the counter slots end, and the constants begin.
    pub fn get_slots_end(&self) -> u32 {
        self.cx.layout.slots_start + if self.cx.layout.has_slot_addresses { 8 * self.slot_count } else { 0 }
    }

    /// Whether the woven module itself defines a private memory.
    pub fn defines_private_memory(&self) -> bool {
        self.uses_memory && !self.cx.layout.has_companion()
    }

    pub fn get_heap_start(&self) -> u32 {
        (self.get_slots_end() + self.data.len() as u32).next_multiple_of(8)
    }

    pub fn intern_global(&mut self, key: GlobalKey, ty: GlobalType, initialiser: ConstExpr) -> GlobalIdx {
        let next_index = self.cx.layout.get_slot_global(self.count_slot_globals() + self.added_globals.len() as u32);
        *self.global_indices.entry(key).or_insert_with(|| {
            self.added_globals.push((ty, initialiser));
            next_index
        })
    }

    pub fn intern_mutable_global(&mut self, key: GlobalKey, ty: ValType, initial_value: u64) -> GlobalIdx {
        let (ty, initialiser) = create_mutable_global(ty, initial_value);
        self.intern_global(key, ty, initialiser)
    }

    /// Appends `bytes` to the constants, and returns their address.
    pub fn append_data(&mut self, bytes: &[u8], alignment: usize) -> u32 {
        self.data.resize(self.data.len().next_multiple_of(alignment), 0);
        let address = self.get_slots_end() + self.data.len() as u32;
        self.data.extend_from_slice(bytes);
        address
    }

    fn intern_data(&mut self, data: &ConstantData) -> u32 {
        self.data_addresses.get(data).copied().unwrap_or_else(|| {
            let program = self.cx.program;
            let address = match data {
                ConstantData::Text(text) => self.append_data(text.as_bytes(), 1),
                ConstantData::Lookup(table) => self.append_data(&table.encode_array(self.cx), 4),
                ConstantData::Names => {
                    let functions = (0..FuncIdx(program.function_count()).to_value()).map(FuncIdx::from_value);
                    let names: Vec<_> = functions.map(|function| program.get_display_name(function)).collect();
                    self.append_data(&encode_string_list(&names), 4)
                }
            };
            self.data_addresses.insert(data.clone(), address);
            address
        })
    }

    fn resolve_function(&mut self, function: &FunctionRef, symbols: &ObjectSymbols) -> OutputFuncIdx {
        match function {
            FunctionRef::Output(index) => *index,
            FunctionRef::Added(index) => symbols.functions[*index as usize],
            FunctionRef::Synthetic(SyntheticFunction::Linked(library, index)) => {
                self.request_library_function(*library, *index)
            }
            FunctionRef::Synthetic(function) => self.request_synthetic(function.clone()),
        }
    }

    fn resolve_symbol(&mut self, symbol: Symbol, symbols: &ObjectSymbols) -> u32 {
        match symbol {
            Symbol::Function(function) => self.resolve_function(&function, symbols).0,
            Symbol::Type(signature) => self.intern_type(&signature),
            Symbol::SlotAddress(SlotIdx(slot)) => self.cx.layout.slots_start + 8 * (symbols.first_slot + slot),
            Symbol::SlotGlobal(SlotIdx(slot)) => self.cx.layout.get_slot_global(symbols.first_slot + slot).0,
            Symbol::Scratch(ty, number) => self.intern_mutable_global(GlobalKey::Scratch(ty, number), ty, 0).0,
            Symbol::SuspensionCount(shadow, advice) => {
                self.intern_mutable_global(GlobalKey::SuspensionCount(shadow, advice), ValType::I32, 0).0
            }
            Symbol::Data(data) => self.intern_data(&data),
            Symbol::Text(text) => intern(&mut self.texts, text),
            // Message zero is empty and means "no trap", so an empty message is replaced.
            Symbol::Message(text) => {
                intern(&mut self.messages, if text.is_empty() { "advice trapped".into() } else { text })
            }
            Symbol::Case(case) => symbols.case_ids[case],
        }
    }

    /// Writes each symbol's number into its fixed-width LEB128 immediate.
    fn relocate(&mut self, code: &mut FunctionCode, symbols: &ObjectSymbols) -> Result<(), Error> {
        for (offset, symbol) in std::mem::take(&mut code.symbols) {
            let mut value = self.resolve_symbol(symbol, symbols);
            for byte in &mut code.bytes[offset as usize..] {
                let is_last = *byte == 0;
                (*byte, value) = (*byte | value as u8 & 0x7f, value >> 7);
                if is_last {
                    break;
                }
            }
            if value != 0 {
                return Err(ModuleErrorKind::IndexOverflow.into());
            }
        }
        Ok(())
    }

    /// Numbers what the object of `owner` adds, and relocates its code.
    pub fn link_object(&mut self, owner: FuncIdx, object: FunctionObject) -> Result<(), Error> {
        let (cx, program) = (self.cx, self.cx.program);
        if let Some(cause) = object.error {
            return Err(program.reject_function(owner, *cause));
        }
        let mut symbols = ObjectSymbols { first_slot: self.next_slot, ..ObjectSymbols::default() };
        self.next_slot += object.slot_count;
        self.uses_memory |= object.uses_memory;
        object.node_cache.into_iter().for_each(|slot| self.add_node_cache(symbols.first_slot + slot.0));
        self.needs_traces |= object.needs_traces;
        self.adds_exception_handling |= object.adds_exception_handling;
        self.inlinings.extend(object.inlinings);
        let number_cases = |linker: &mut Self, symbols: &mut ObjectSymbols, case_count: usize| {
            for (table, function) in &object.cases.raw[symbols.case_ids.len()..case_count] {
                let index = linker.resolve_function(function, symbols);
                symbols.case_ids.push(1 + intern(linker.dispatch_tables.entry(table.clone()).or_default(), index));
            }
        };
        let mut locals_bytes = object.body.as_ref().map_or(0, |body| body.locals.len());
        for (index, mut added) in (0..).zip(object.added) {
            number_cases(self, &mut symbols, added.case_count);
            self.relocate(&mut added.code, &symbols)?;
            let has_program_code = object.body_function == Some(index);
            if has_program_code {
                locals_bytes = added.code.locals.len();
            }
            let name = match owner.is_real() {
                true => format!("weave:{} {}", added.role, program.names().function(owner)),
                false => format!("weave:{}", added.role),
            };
            symbols.functions.push(match added.synthetic {
                Some(function) => self.define_synthetic(function, name, &added.signature, added.code),
                None => self.add_private_function(name, &added.signature, added.code, !has_program_code),
            });
        }
        number_cases(self, &mut symbols, object.cases.len());
        let mut body = object.body;
        body.iter_mut().try_for_each(|body| self.relocate(body, &symbols))?;
        let body_function_index =
            object.body_function.map_or_else(|| cx.functions.output(owner), |index| symbols.functions[index as usize]);
        if !object.record.is_empty() {
            let header = RecordHeader {
                function: owner,
                offset: if owner.is_real() { program.code(owner).start as u32 } else { 0 },
                first_slot: symbols.first_slot,
                body_function_index,
                locals_bytes: locals_bytes as u32,
                event_bytes: object.record.len() as u32,
            };
            self.records.push((header, object.record));
        }
        self.woven.extend(owner.is_real().then_some(WovenFunction {
            body,
            body_function_index,
            offset_mappings: object.offset_mappings,
        }));
        Ok(())
    }
}

pub fn create_mutable_global(ty: ValType, initial_value: u64) -> (GlobalType, ConstExpr) {
    (
        GlobalType { val_type: ty, mutable: true, shared: false },
        ConstExpr::extended([create_constant(ty, initial_value)]),
    )
}

/// Strings as the support code reads them: a count, one more offset than that, and the bytes.
pub fn encode_string_list(strings: &[impl AsRef<str>]) -> Vec<u8> {
    let lengths = [8 + 4 * strings.len()].into_iter().chain(strings.iter().map(|string| string.as_ref().len()));
    let ends = lengths.scan(0, |end, length| Some(std::mem::replace(end, *end + length) + length));
    let words = [strings.len()].into_iter().chain(ends).flat_map(|word| (word as u32).to_le_bytes());
    words.chain(strings.iter().flat_map(|string| string.as_ref().bytes())).collect()
}
