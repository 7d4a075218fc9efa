//! Run-time lookups in constant tables: an array in the private memory if there is one, and else a binary search in code.

use super::memory::{Address, emit_load};
use crate::aspect::Kind;
use crate::codegen::builder::arithmetic::emit_binary;
use crate::codegen::builder::dispatch::MAX_CASES;
use crate::codegen::builder::{ConstantData, Local, LookupTable, ObjectBuilder, Symbol, SyntheticFunction};
use crate::codegen::context::Context;
use crate::diagnostics::ModuleErrorKind;
use crate::ir::{Binary, Expr, FunctionSetId, Op, Pattern, Type};
use crate::program::{FuncIdx, Signature};
use wasm_encoder::ValType;

/// A table with more keys is searched.
const MAX_ARRAY_LENGTH: u64 = 1 << 22;

/// From `.0` up to the next run's key, the value is `.1`.
type Run = (u64, Expr);

impl LookupTable {
    /// The types of its key and its value.
    fn get_types(&self, cx: &Context) -> (ValType, ValType) {
        match self {
            LookupTable::Slots(table) if cx.program.types().table_at(*table).table64 => (ValType::I64, ValType::I32),
            LookupTable::Parameter(_, key, value) => (key.lowered(), value.lowered()),
            _ => (ValType::I32, ValType::I32),
        }
    }

    /// The first run's key is zero.
    fn list_runs(&self, cx: &Context) -> Vec<Run> {
        let function_values = 0..FuncIdx(cx.program.function_count()).to_value();
        let functions = function_values.map(|value| (u64::from(value), FuncIdx::from_value(value)));
        let (mut entries, default): (Vec<_>, _) = match self {
            LookupTable::Slots(table) => {
                let slots = cx.program.targets().get_slots(*table).iter();
                let entries = slots.map(|(&slot, &function)| (slot, Expr::function(function)));
                (entries.collect(), Expr::function(FuncIdx::OUTSIDE))
            }
            LookupTable::Owners => return list_owner_runs(cx),
            LookupTable::Member(set) => {
                let test_member = |(key, function)| (key, Expr::boolean(cx.aspects.sets[*set].contains(function)));
                (functions.map(test_member).collect(), Expr::boolean(false))
            }
            LookupTable::Rank => {
                let ranked = cx.analyses.callees.list_ranked(cx.program).iter().zip(0..);
                let entries =
                    ranked.map(|((_, callee), rank)| (callee.to_value().into(), Expr::constant(rank, Type::U32)));
                (entries.collect(), Expr::constant(u32::MAX.into(), Type::U32))
            }
            LookupTable::Parameter(table, Type::Function, ty) => {
                let entries = functions.map(|(key, function)| (key, table.get_function(cx.program, function, ty)));
                (entries.collect(), Expr::default_of(ty))
            }
            LookupTable::Parameter(table, key, ty) => {
                let numbers =
                    table.entries.iter().flat_map(|(pattern, _)| pattern.names()).filter_map(|glob| match glob {
                        Pattern::Glob(parts) => parts.concat().parse::<i128>().ok(),
                        _ => None,
                    });
                let create_entry = |number: i128| Some((key.fit(number)?, table.get(&[number.to_string()], None, ty)));
                (numbers.filter_map(create_entry).collect(), table.get(&[""], None, ty))
            }
        };
        entries.sort_by_key(|&(key, _)| key);
        let last_key = if self.get_types(cx).0 == ValType::I64 { u64::MAX } else { u32::MAX.into() };
        let mut runs = vec![(0, default.clone())];
        for (key, value) in entries {
            runs.truncate(runs.partition_point(|&(start, _)| start < key));
            runs.push((key, value));
            runs.extend((key < last_key).then(|| (key + 1, default.clone())));
        }
        runs.dedup_by(|later, earlier| later.1 == earlier.1);
        runs
    }

    /// How many keys its array has, the last standing for all greater ones. `None` if it is searched.
    fn get_array_length(&self, cx: &Context) -> Option<u64> {
        let length = match self {
            LookupTable::Slots(table) => {
                cx.program.targets().get_slots(*table).last_key_value().map_or(1, |(slot, _)| slot.saturating_add(2))
            }
            LookupTable::Member(_) | LookupTable::Rank => FuncIdx(cx.program.function_count()).to_value().into(),
            LookupTable::Owners | LookupTable::Parameter(..) => return None,
        };
        (cx.layout.expects_memory && length < MAX_ARRAY_LENGTH && self.get_types(cx).0 == ValType::I32)
            .then_some(length)
    }

    pub fn encode_array(&self, cx: &Context) -> Vec<u8> {
        let runs = self.list_runs(cx);
        let get_value = |key| runs[runs.partition_point(|&(start, _)| start <= key) - 1].1.bits();
        let keys = 0..self.get_array_length(cx).expect("the table is an array");
        keys.flat_map(|key| (get_value(key).expect("an array holds numbers") as u32).to_le_bytes()).collect()
    }
}

fn list_owner_runs(cx: &Context) -> Vec<Run> {
    let without_offset = [
        (Kind::Execution, FuncIdx::NONE),
        (Kind::Start, FuncIdx::INSTANCE),
        (Kind::Call, FuncIdx::ADVICE),
        (Kind::AdviceExecution, FuncIdx::INSTANCE),
    ];
    let bodies = cx.program.defined().map(FuncIdx).map(|function| (cx.program.code(function).start as u64, function));
    let starts = without_offset.into_iter().map(|(kind, function)| (kind as u64, function)).chain(bodies);
    starts.map(|(key, function)| (key, Expr::function(function))).collect()
}

/// Pushes whether the function in `callee` is in `set`.
pub fn push_is_member(out: &mut ObjectBuilder, set: FunctionSetId, callee: Local) {
    match out.cx.aspects.sets[set].members.ones().take(2).collect::<Vec<_>>()[..] {
        [only_member] => _ = out.code.sink().local_get(callee.index).i32_const(only_member as i32).i32_eq(),
        _ => push_lookup(out, LookupTable::Member(set), callee),
    }
}

pub fn push_lookup(out: &mut ObjectBuilder, table: LookupTable, key: Local) {
    if let LookupTable::Parameter(table, key_type, _) = &table {
        let has_wildcard =
            |glob: &Pattern| matches!(glob, Pattern::Glob(parts) if parts.len() > 1) && !glob.is_everything();
        let mut globs = table.entries.iter().flat_map(|(pattern, _)| pattern.names());
        if *key_type == Type::Str || key_type.is_integer() && globs.any(has_wildcard) {
            out.reject(ModuleErrorKind::DynamicTableKey);
        }
    }
    out.code.get_local(key);
    let Some(length) = table.get_array_length(out.cx) else { return out.code.call(SyntheticFunction::Lookup(table)) };
    out.code.push_i32(length as u32 - 1);
    emit_binary(out, Binary::Min, &Type::U32, None);
    out.code.sink().i32_const(2).i32_shl();
    out.code.push_symbol(Symbol::Data(ConstantData::Lookup(table)));
    out.code.sink().i32_add();
    emit_load(out, ValType::I32, Address::Offset(0));
}

pub fn define_search(out: &mut ObjectBuilder, table: &LookupTable) {
    let ((key, value), runs) = (table.get_types(out.cx), table.list_runs(out.cx));
    let signature = Signature::new(&[key], &[value]);
    out.define_function(SyntheticFunction::Lookup(table.clone()), "lookup", &signature, |out, params| {
        emit_search(out, &runs, params[0], value)
    });
}

fn emit_search(out: &mut ObjectBuilder, runs: &[Run], key: Local, result: ValType) {
    if let [(_, value)] = runs {
        return match &value.op {
            Op::Text(text) => out.code.push_symbol(Symbol::Text(text.clone())),
            _ => out.code.push_constant(value.ty.lowered(), value.bits().expect("a table holds constants")),
        };
    }
    let emit_half = |out: &mut ObjectBuilder, half: &[Run]| {
        if !(MAX_CASES..2 * MAX_CASES).contains(&half.len()) {
            return emit_search(out, half, key, result);
        }
        let signature = Signature::new(&[key.ty], &[result]);
        let part = out.add_function("lookup", &signature, |out, params| emit_search(out, half, params[0], result));
        out.code.get_local(key);
        out.code.call(part);
    };
    let (low, high) = runs.split_at(runs.len() / 2);
    out.code.get_local(key);
    out.code.push_constant(key.ty, high[0].0);
    emit_binary(out, Binary::Less, if key.ty == ValType::I64 { &Type::U64 } else { &Type::U32 }, None);
    out.code.open_if(&[result]);
    emit_half(out, low);
    out.code.sink().else_();
    emit_half(out, high);
    out.code.close_block();
}
