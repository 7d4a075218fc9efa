//! Decodes one snapshot into rows.
//!
//! The value of a row is the state's initial value, plus the delta that the snapshot stores, plus the deltas that the
//! function records derive. The sum wraps in 64 bits.

use super::replay::{Increment, ReplayedRecord};
use super::snapshot::Snapshot;
use super::stacks::StackTree;
use super::{Row, ShadowId, State, Value};
use crate::manifest::{Key, Manifest, StateEntry, Storage};
use crate::text::escape_name;
use crate::{Error, FuncIdx, Kind, ManifestError, StateError, ValueType};
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

/// In the value of a shadow, the number of low bits that hold the kind.
const KIND_BITS: u32 = 4;

type Keys = SmallVec<[Value; 1]>;

/// One term of the sum for the row with `keys`.
pub struct RowDelta {
    keys: Keys,
    delta: u64,
}

pub struct SnapshotDecoder<'d> {
    snapshot: &'d Snapshot<'d>,
    /// Supplies the offsets of functions.
    state: &'d State,
    /// Maps the ID of a stack node in the snapshot to its index in the [`StackTree`] of all snapshots.
    stack_indices: FxHashMap<u32, u32>,
}

impl<'d> SnapshotDecoder<'d> {
    /// Adds the stack nodes of `snapshot` to `stacks`.
    pub fn new(snapshot: &'d Snapshot, state: &'d State, stacks: &mut StackTree) -> Result<SnapshotDecoder<'d>, Error> {
        let mut decoder = SnapshotDecoder { snapshot, state, stack_indices: FxHashMap::from_iter([(0, 0)]) };
        for node in snapshot.read_stack_nodes()? {
            let parent = decoder.get_stack_index(node.parent)?;
            decoder.stack_indices.insert(node.id, stacks.intern_child(parent, node.function));
        }
        Ok(decoder)
    }

    fn get_stack_index(&self, id: u32) -> Result<u32, StateError> {
        self.stack_indices.get(&id).copied().ok_or(StateError::UnknownId { item: "stack node", id })
    }

    pub fn decode_value(&self, ty: ValueType, bits: u64) -> Result<Value, Error> {
        Ok(match ty {
            ValueType::Str => Value::Text(self.snapshot.read_text(bits as u32)?.into()),
            ValueType::Stack => Value::Stack(self.get_stack_index(bits as u32)?),
            ValueType::Shadow => Value::Shadow(self.decode_shadow(bits)?),
            _ => Value::from_bits(ty, bits),
        })
    }

    fn decode_shadow(&self, bits: u64) -> Result<ShadowId, StateError> {
        let (offset, kind_id) = ((bits >> 32) as u32, bits as u32 & ((1 << KIND_BITS) - 1));
        let &(_, kind) =
            Kind::NAMED.get(kind_id as usize).ok_or(StateError::UnknownId { item: "join point kind", id: kind_id })?;
        // A call instruction has the kind `Instr`, so a `Call` belongs to a pseudo-function.
        let function = match kind {
            Kind::Start | Kind::Exit => FuncIdx::INSTANCE,
            Kind::AdviceExecution if offset == 0 => FuncIdx::INSTANCE,
            Kind::Call if offset == 0 => FuncIdx::ADVICE,
            Kind::Call => FuncIdx::INSTANCE,
            _ => self.state.find_function_at(offset),
        };
        Ok(ShadowId { offset, kind, way: bits as u32 >> KIND_BITS, function })
    }

    /// Returns, for each state of `manifest`, its stored deltas and those that `records` derive.
    pub fn collect_deltas(
        &self,
        manifest: &Manifest,
        records: Vec<ReplayedRecord>,
    ) -> Result<Vec<Vec<RowDelta>>, Error> {
        let prepaid_states = manifest.trap_recovery.as_ref().map_or(&[][..], |recovery| &recovery.prepaid_states);
        let stored = manifest.states.iter().map(|entry| self.read_stored_deltas(entry));
        let mut deltas = stored.collect::<Result<Vec<_>, _>>()?;
        let mut add_delta = |state: u32, keys: Keys, delta: u64| match deltas[state as usize].last_mut() {
            Some(last) if last.keys == keys => last.delta = last.delta.wrapping_add(delta),
            _ => deltas[state as usize].push(RowDelta { keys, delta }),
        };
        let get_implicit_keys = |state: u32, shadow: ShadowId, stack: u32| {
            manifest.get_state(state).map(|entry| match entry.per {
                Some(ValueType::Function) => smallvec![Value::Function(shadow.function)],
                Some(ValueType::Shadow) => smallvec![Value::Shadow(shadow)],
                Some(_) => smallvec![Value::Stack(stack)],
                None => Keys::new(),
            })
        };
        for record in records {
            for row in record.rows {
                add_delta(row.state, get_implicit_keys(row.state, row.shadow, 0)?, row.stored_delta);
            }
            for Increment { target, shadow, execution_count, amount } in record.increments {
                let out_of_range = ManifestError::IndexOutOfRange { item: "target", index: target };
                let (state, keys) = record.targets.get(target as usize).ok_or(out_of_range)?;
                let (entry, delta) = (manifest.get_state(*state)?, execution_count.wrapping_mul(amount as u64));
                if keys.is_empty() {
                    add_delta(*state, get_implicit_keys(*state, shadow, 0)?, delta);
                } else if execution_count > 0 {
                    add_delta(*state, self.decode_constant_keys(entry, keys)?, delta);
                }
            }
            for (state, delta, frame) in record.pending_deltas {
                if frame.is_refundable || !prepaid_states.contains(&state) {
                    let (shadow, stack) =
                        (ShadowId::of_execution(record.function, 0), self.get_stack_index(frame.stack_id));
                    let keys = get_implicit_keys(state, shadow, stack.unwrap_or(0))?;
                    add_delta(state, keys, delta.wrapping_mul(frame.count) as u64);
                }
            }
        }
        Ok(deltas)
    }

    fn decode_constant_keys(&self, entry: &StateEntry, keys: &[Key]) -> Result<Keys, Error> {
        let decode_key = |(key, ty): (&Key, ValueType)| match key {
            Key::Bits(bits) => self.decode_value(ty, *bits),
            Key::Text(text) => Ok(Value::Text(text.as_str().into())),
        };
        keys.iter().zip(entry.list_key_types()).map(decode_key).collect()
    }

    /// Reads the deltas of `entry` that are not in counter slots.
    fn read_stored_deltas(&self, entry: &StateEntry) -> Result<Vec<RowDelta>, Error> {
        match entry.storage {
            _ if !entry.report => Ok(Vec::new()),
            Storage::Global { index } => Ok(vec![RowDelta {
                keys: Keys::new(),
                delta: self.snapshot.read_global(index)?.wrapping_sub(entry.init),
            }]),
            Storage::Node { offset } => {
                let read_node = |(&id, &stack): (&u32, &u32)| {
                    Ok(RowDelta {
                        keys: smallvec![Value::Stack(stack)],
                        delta: self.snapshot.read_node_word(id, offset)?,
                    })
                };
                self.stack_indices.iter().map(read_node).collect()
            }
            Storage::Map { header } => {
                let key_types: Vec<_> = entry.list_key_types().collect();
                let decode_entry = |(key_bits, delta): (Vec<u64>, u64)| {
                    let keys = key_types.iter().zip(key_bits).map(|(&ty, bits)| self.decode_value(ty, bits));
                    Ok(RowDelta { keys: keys.collect::<Result<_, _>>()?, delta })
                };
                self.snapshot.read_map(header, &key_types)?.into_iter().map(decode_entry).collect()
            }
            Storage::Slots | Storage::Frame { .. } => Ok(Vec::new()),
        }
    }

    /// Sums the `deltas` of `entry` that have equal keys, and returns the rows sorted by key.
    pub fn create_rows(&self, entry: &StateEntry, mut deltas: Vec<RowDelta>) -> Result<Vec<Row>, Error> {
        deltas.par_sort_by(|left, right| left.keys.cmp(&right.keys));
        deltas.dedup_by(|later, earlier| {
            let is_duplicate = later.keys == earlier.keys;
            if is_duplicate {
                earlier.delta = earlier.delta.wrapping_add(later.delta);
            }
            is_duplicate
        });
        let create_row = |RowDelta { keys, delta }| {
            check_key_types(entry, &keys)?;
            Ok(Row { keys, value: self.decode_value(entry.ty, delta.wrapping_add(entry.init))? })
        };
        deltas.into_iter().map(create_row).collect()
    }
}

/// Reports rely on each row having the key types that its table declares.
fn check_key_types(entry: &StateEntry, keys: &[Value]) -> Result<(), ManifestError> {
    let is_valid = keys.len() == entry.list_key_types().count()
        && keys.iter().zip(entry.list_key_types()).all(|(key, ty)| key.has_type(ty));
    is_valid.then_some(()).ok_or_else(|| ManifestError::KeyTypeMismatch { name: escape_name(&entry.name) })
}
