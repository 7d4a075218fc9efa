//! Reads of state and assignments to it. They evaluate keys and values, and leave the access itself to `storage/`.

use crate::codegen::builder::StorageLocation;
use crate::codegen::builder::arithmetic::emit_binary;
use crate::codegen::emitter::{Emitter, Environment, increment_in_place};
use crate::codegen::storage::maps::{self, MapOperation};
use crate::codegen::storage::{scopes, values};
use crate::ir::{Binary, ClauseId, Expr, StateId};
use crate::plan::{ConstantIncrement, LiftedValue};
use format::manifest::Storage;
use wasm_encoder::ValType;

impl<'e> Emitter<'e> {
    pub(super) fn emit_map_access(
        &mut self,
        env: &mut Environment<'_, 'e>,
        state: StateId,
        keys: &[Expr],
        operation: MapOperation,
    ) {
        self.out.require_memory();
        let key_values: Vec<_> = keys.iter().map(|key| self.evaluate_to_local(env, key)).collect();
        maps::access_map(&mut self.out, state, keys, &key_values, operation);
    }

    /// `operation` applies if the state is a map.
    fn locate_state(
        &mut self,
        env: &mut Environment<'_, 'e>,
        state: StateId,
        keys: &[Expr],
        operation: MapOperation,
    ) -> StorageLocation {
        if let Some(address) = env.find_lifted(LiftedValue::Slot(state)) {
            return StorageLocation::Memory { base_local: address.index, offset: 0 };
        }
        let storage = self.cx.layout.storage[state];
        if !matches!(storage, Storage::Map { .. } | Storage::Frame { .. }) {
            return values::locate_value(&mut self.out, state, env.point.shadow);
        }
        self.out.require_memory();
        let offset = match storage {
            Storage::Frame { clause, offset } if keys.is_empty() => {
                scopes::push_frame_address(&mut self.out, ClauseId(clause));
                offset
            }
            _ => {
                self.emit_map_access(env, state, keys, operation);
                0
            }
        };
        StorageLocation::Memory { base_local: self.out.code.spill_to_local(ValType::I32).index, offset }
    }

    pub(super) fn emit_read(&mut self, env: &mut Environment<'_, 'e>, id: StateId, keys: &[Expr]) {
        let (state, location) = (self.cx.aspects.get_state(id), self.locate_state(env, id, keys, MapOperation::Find));
        values::read_bits(&mut self.out, location, state.ty.lowered());
        values::apply_initial_value(&mut self.out, state, location, Binary::Add);
    }

    /// `update` is `state OPERATOR= value`.
    pub(super) fn emit_update(
        &mut self,
        env: &mut Environment<'_, 'e>,
        update: &Expr,
        state: StateId,
        operator: Binary,
    ) {
        // A slot is recorded with its shadow, in the object of a planned function.
        let has_record = self.dispatch_tables.is_none() && env.point.shadow.function == self.out.function;
        let uses_slot = has_record && self.cx.analyses.states.counts_keys_in_slots(state);
        match uses_slot.then(|| ConstantIncrement::from_statement(update)).flatten() {
            Some(increment) => increment_in_place(&mut self.out, env.point.shadow, &increment),
            None => self.emit_assignment(env, state, Some(operator), &update.args),
        }
    }

    /// `args` are the keys and then the value, which is evaluated first, as in Rust.
    pub(super) fn emit_assignment(
        &mut self,
        env: &mut Environment<'_, 'e>,
        id: StateId,
        operator: Option<Binary>,
        args: &[Expr],
    ) {
        let (state, (value, keys)) =
            (self.cx.aspects.get_state(id), args.split_last().expect("an assignment has a value"));
        let value_locals = value.contains(&|op| !op.is_speculatable()).then(|| self.evaluate_to_locals(env, value));
        let location = self.locate_state(env, id, keys, MapOperation::Insert);
        // Addition commutes with the offset by the initial value.
        let needs_true_value = !(state.ty.is_integer() && matches!(operator, Some(Binary::Add | Binary::Subtract)));
        values::push_base(&mut self.out, location);
        if operator.is_some() {
            values::read_bits(&mut self.out, location, state.ty.lowered());
            if needs_true_value {
                values::apply_initial_value(&mut self.out, state, location, Binary::Add);
            }
        }
        match value_locals {
            Some(locals) => self.out.code.get_locals(&locals),
            None => self.emit_expr(env, value),
        }
        if let Some(operator) = operator {
            emit_binary(&mut self.out, operator, &state.ty, value.bits());
        }
        if needs_true_value {
            values::apply_initial_value(&mut self.out, state, location, Binary::Subtract);
        }
        values::write_bits(&mut self.out, location, state.ty.lowered());
        let is_overwritten = needs_true_value && self.cx.analyses.states.list_prepaid().any(|prepaid| prepaid == id);
        if let Some(count) = self.cx.layout.recovery.assignment_count.filter(|_| is_overwritten) {
            self.out.code.sink().global_get(count.0).i32_const(1).i32_add().global_set(count.0);
        }
    }
}
