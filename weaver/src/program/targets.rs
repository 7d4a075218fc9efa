//! Computes the possible targets of each indirect call, and the functions that the host can call.
//!
//! Calls with the same table and type form a [`CallClass`], so the work is linear in the size of the tables, not in
//! pairs of call and target. A reference that becomes a value escapes to one pool, from which any `call_ref` or table
//! write may take it. Every result is an over-approximation.

use super::summary::{ReferenceUse, Summary};
use super::{FuncIdx, Invoke, Program, Target, VALIDATED};
use crate::indices::define_index;
use fixedbitset::FixedBitSet;
use index_vec::IndexVec;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use wasm_encoder::{AbstractHeapType, HeapType, ValType};
use wasmparser::{ConstExpr, ElementItems, ElementKind, ExternalKind, Operator, TableInit, TypeRef};

define_index!(ClassId);

/// All the indirect calls that can reach the same functions.
pub struct CallClass {
    /// The functions of this module, including imports, that the calls can reach.
    pub functions: Vec<FuncIdx>,
    /// The calls may also reach a function of another module or of the host.
    pub reaches_outside: bool,
    /// The calls can reach a function that has no body in this module: an import, or an external function.
    pub may_leave: bool,
    /// The table of the calls if it is immutable, in which case the slot determines the target.
    pub fixed_table: Option<u32>,
}

pub struct Targets {
    pub classes: IndexVec<ClassId, CallClass>,
    class_of: FxHashMap<Target, ClassId>,
    /// The functions that the host can call.
    pub host_callable: FixedBitSet,
    /// The functions that a table, a global or the code refers to.
    pub referenced: FixedBitSet,
    /// For each table that never changes, the slots that hold a function.
    slots: Vec<Option<BTreeMap<u64, FuncIdx>>>,
}

#[derive(Default)]
struct Table {
    contents: Vec<FuncIdx>,
    slots: Option<BTreeMap<u64, FuncIdx>>,
    /// Any reference in the pool may be written to it.
    is_written: bool,
    /// Its contents become values.
    is_read: bool,
    is_host_visible: bool,
}

/// A constant expression that yields a reference.
enum Item {
    Function(FuncIdx),
    Null,
    Computed,
}

impl Targets {
    pub fn get_class_id(&self, target: Target) -> ClassId {
        self.class_of[&target]
    }

    /// `None` if no instruction calls `target`.
    pub fn find_class_id(&self, target: Target) -> Option<ClassId> {
        self.class_of.get(&target).copied()
    }

    pub fn get_class(&self, target: Target) -> &CallClass {
        &self.classes[self.get_class_id(target)]
    }

    pub fn get_slots(&self, table: u32) -> &BTreeMap<u64, FuncIdx> {
        self.slots[table as usize].as_ref().expect("only a fixed table has known slots")
    }

    pub(super) fn analyse(program: &Program) -> Targets {
        let mut pool = FixedBitSet::with_capacity(program.function_count() as usize);
        let tables = read_tables(program, &mut pool);
        let mut host_callable = FixedBitSet::with_capacity(pool.len());
        let exported = program.exports.iter().filter(|export| export.kind == ExternalKind::Func);
        host_callable.extend(exported.map(|export| export.index as usize));
        let mut referenced = pool.clone();
        host_callable.extend(program.invokes.intermediaries.iter().map(|function| function.index()));
        for table in &tables {
            let contents = || table.contents.iter().map(|function| function.index());
            referenced.extend(contents());
            if table.is_read {
                pool.extend(contents());
            }
            if table.is_host_visible {
                host_callable.extend(contents());
            }
        }
        // If references cross the module boundary, the host can call every function in the pool, and conversely.
        let is_pool_shared = passes_references(program)
            || tables.iter().any(|table| table.is_host_visible && (table.is_read || table.is_written));
        if is_pool_shared {
            host_callable.union_with(&pool);
            pool.union_with(&host_callable);
        }

        let group_by_type = |functions: &FixedBitSet| {
            let mut groups: FxHashMap<u32, Vec<FuncIdx>> = FxHashMap::default();
            for function in functions.ones().map(|index| FuncIdx(index as u32)) {
                program
                    .list_supertypes(program.type_of(function))
                    .for_each(|ty| groups.entry(ty).or_default().push(function));
            }
            groups
        };
        let find_reachable = |table: Option<u32>| {
            let Some(table) = table.map(|index| &tables[index as usize]) else { return group_by_type(&pool) };
            let mut functions = FixedBitSet::with_capacity(pool.len());
            functions.extend(table.contents.iter().map(|function| function.index()));
            if table.is_written {
                functions.union_with(&pool);
            }
            if table.is_host_visible {
                functions.union_with(&host_callable);
            }
            group_by_type(&functions)
        };
        let (mut classes, mut class_of, mut sources) = (IndexVec::new(), FxHashMap::default(), FxHashMap::default());
        let mut class_ids = FxHashMap::default();
        for target in program.summaries.iter().flat_map(Summary::list_targets) {
            let (table, ty) = match target {
                Target::Table { table, ty } => (Some(table), ty),
                Target::Reference { ty } => (None, ty),
                Target::Direct(_) => continue,
            };
            let ty = program.list_supertypes(ty).next().expect("a type is its own supertype");
            let id = *class_ids.entry((table, ty)).or_insert_with(|| {
                let functions = sources.entry(table).or_insert_with(|| find_reachable(table)).remove(&ty);
                let source = table.map(|index| &tables[index as usize]);
                let functions = functions.unwrap_or_default();
                let reaches_outside =
                    source.map_or(is_pool_shared, |table| table.is_host_visible || table.is_written && is_pool_shared);
                classes.push(CallClass {
                    may_leave: reaches_outside || functions.iter().any(|&callee| program.import_of(callee).is_some()),
                    functions,
                    reaches_outside,
                    fixed_table: table.filter(|_| source.is_some_and(|table| table.slots.is_some())),
                })
            });
            class_of.insert(target, id);
        }
        let slots = tables.into_iter().map(|table| table.slots).collect();
        Targets { classes, class_of, host_callable, referenced, slots }
    }
}

/// Computes the contents of each table from segments, initialisers and instructions. Adds the references that become
/// values to `pool`.
fn read_tables(program: &Program, pool: &mut FixedBitSet) -> Vec<Table> {
    let table_count = program.types().table_count() as usize;
    let imported_count = table_count - program.tables.len();
    let create_table =
        |index| Table { is_host_visible: index < imported_count, slots: Some(BTreeMap::new()), ..Table::default() };
    let mut tables: Vec<_> = (0..table_count).map(create_table).collect();
    for export in program.exports.iter().filter(|export| export.kind == ExternalKind::Table) {
        tables[export.index as usize].is_host_visible = true;
    }
    // The host calls this table's entries, by an export of the table or by an export that makes the call.
    if !program.invokes.by_function.is_empty() {
        tables[Invoke::TABLE as usize].is_host_visible = true;
    }
    for global in &program.globals {
        if let Item::Function(function) = evaluate_item(&global.init_expr, pool) {
            pool.insert(function.index());
        }
    }
    for (table, declared) in tables[imported_count..].iter_mut().zip(&program.tables) {
        if let TableInit::Expr(expr) = &declared.init {
            table.fill(None, &[evaluate_item(expr, pool)]);
        }
    }
    let mut segments = Vec::new();
    for element in &program.elements {
        let items: Vec<_> = match element.items.clone() {
            ElementItems::Functions(list) => {
                list.into_iter().map(|index| Item::Function(FuncIdx(index.expect(VALIDATED)))).collect()
            }
            ElementItems::Expressions(_, list) => {
                list.into_iter().map(|expr| evaluate_item(&expr.expect(VALIDATED), pool)).collect()
            }
        };
        if let ElementKind::Active { table_index, offset_expr } = &element.kind {
            tables[table_index.unwrap_or(0) as usize].fill(evaluate_constant(offset_expr), &items);
        }
        segments.push(items);
    }
    let mut uses: Vec<_> = program.summaries.iter().flat_map(|summary| &summary.references).collect();
    uses.sort_unstable();
    uses.dedup();
    for reference_use in uses {
        match *reference_use {
            ReferenceUse::Function(function) => pool.insert(function.index()),
            ReferenceUse::ReadsTable(table) => tables[table as usize].is_read = true,
            ReferenceUse::WritesTable(table) => tables[table as usize].is_written = true,
            ReferenceUse::InitialisesTable { table, segment } => {
                tables[table as usize].fill(None, &segments[segment as usize])
            }
            ReferenceUse::ReadsSegment(segment) => {
                pool.extend(segments[segment as usize].iter().filter_map(|item| match item {
                    Item::Function(function) => Some(function.index()),
                    _ => None,
                }))
            }
        }
    }
    tables.iter_mut().filter(|table| table.is_written || table.is_host_visible).for_each(|table| table.slots = None);
    tables
}

impl Table {
    /// Stores `items` at `offset`. `None` means that the offset or the time of the store is unknown.
    fn fill(&mut self, offset: Option<u64>, items: &[Item]) {
        for (item_index, item) in items.iter().enumerate() {
            let slot = offset.map(|offset| offset.saturating_add(item_index as u64));
            match (item, slot, &mut self.slots) {
                (Item::Function(function), Some(slot), Some(slots)) => drop(slots.insert(slot, *function)),
                (Item::Null, Some(slot), Some(slots)) => drop(slots.remove(&slot)),
                (Item::Computed, ..) => self.is_written = true,
                _ => self.slots = None,
            }
            if let Item::Function(function) = item {
                self.contents.push(*function);
            }
        }
    }
}

fn read_operators<'a>(expr: &ConstExpr<'a>) -> Vec<Operator<'a>> {
    expr.get_operators_reader().into_iter().map(|operator| operator.expect(VALIDATED)).collect()
}

fn evaluate_item(expr: &ConstExpr, pool: &mut FixedBitSet) -> Item {
    match read_operators(expr).as_slice() {
        [Operator::RefFunc { function_index }, _] => Item::Function(FuncIdx(*function_index)),
        [Operator::RefNull { .. }, _] => Item::Null,
        operators => {
            pool.extend(operators.iter().filter_map(|operator| match operator {
                Operator::RefFunc { function_index } => Some(*function_index as usize),
                _ => None,
            }));
            Item::Computed
        }
    }
}

/// The value of a segment's offset, if it is a plain number.
pub fn evaluate_constant(expr: &ConstExpr) -> Option<u64> {
    match read_operators(expr).as_slice() {
        [Operator::I32Const { value }, _] => Some(*value as u32 as u64),
        [Operator::I64Const { value }, _] => Some(*value as u64),
        _ => None,
    }
}

/// Whether a function reference can pass between host and module, other than in a table of functions.
fn passes_references(program: &Program) -> bool {
    let types = program.types();
    // With structs or arrays, an `externref` can wrap an object that holds a function.
    let has_objects = program.signatures.iter().any(Option::is_none);
    let can_hold_function = |ty: ValType| match ty {
        ValType::Ref(reference) => {
            has_objects || !matches!(reference.heap_type, HeapType::Abstract { ty: AbstractHeapType::Extern, .. })
        }
        _ => false,
    };
    let signature_can_hold_function = |signature: &super::Signature| {
        signature.params.iter().chain(&signature.results).any(|&ty| can_hold_function(ty))
    };
    let table_can_hold_function = |table: wasmparser::TableType| {
        table.element_type != wasmparser::RefType::FUNCREF
            && can_hold_function(program.val_type(table.element_type.into()))
    };
    let tag_can_hold_function =
        |tag| types[types.tag_at(tag)].unwrap_func().params().iter().any(|ty| ty.is_reference_type());
    let is_shared_table = |export: &wasmparser::Export| export.kind == ExternalKind::Table;
    // A function in a table that the host shares may be called with references, whatever its type.
    let shares_table = program.exports.iter().any(is_shared_table)
        || program.imports.iter().any(|import| matches!(import.ty, TypeRef::Table(_)));
    (0..types.tag_count()).any(tag_can_hold_function)
        || shares_table && program.signatures.iter().flatten().any(|signature| signature_can_hold_function(signature))
        || program.imports.iter().any(|import| match import.ty {
            TypeRef::Func(ty) => signature_can_hold_function(program.signature(ty)),
            TypeRef::Global(global) => can_hold_function(program.val_type(global.content_type)),
            TypeRef::Table(table) => table_can_hold_function(table),
            _ => false,
        })
        || program.exports.iter().any(|export| match export.kind {
            ExternalKind::Func => signature_can_hold_function(program.signature_of(FuncIdx(export.index))),
            ExternalKind::Global => can_hold_function(program.global(export.index).0),
            ExternalKind::Table => table_can_hold_function(types.table_at(export.index)),
            _ => false,
        })
}
