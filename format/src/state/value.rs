//! The keys and values of rows, decoded from their 64-bit representation.

use crate::{FuncIdx, Kind, ValueType};
use std::sync::Arc;

/// A key or a value.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Value {
    /// Any of the integer types.
    Integer(i128),
    /// The bits of an `f64`. An `f32` is widened.
    Float(u64),
    /// A `bool`.
    Bool(bool),
    /// A function of the input module, or one of the pseudo-functions.
    Function(FuncIdx),
    /// A shadow.
    Shadow(ShadowId),
    /// An index into [`State::stacks`](super::State::stacks).
    Stack(u32),
    /// A `str`.
    Text(Arc<str>),
}

/// Identifies a shadow in the input module.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ShadowId {
    /// The offset of its instruction in the input module.
    pub offset: u32,
    /// Its kind. Every instruction has the kind `Instr`, even if it is also a call, a load or a store.
    pub kind: Kind,
    /// The successor index of a branch, or the index of a catch clause: the value of `jp.way`.
    pub way: u32,
    /// The function that contains it.
    pub function: FuncIdx,
}

impl ShadowId {
    /// The execution of `function`, whose first instruction is at `offset`.
    pub(super) fn of_execution(function: FuncIdx, offset: u32) -> ShadowId {
        ShadowId { offset, kind: Kind::Execution, way: 0, function }
    }
}

impl Value {
    /// Decodes a number, a `bool` or a `function`. Any other type needs a snapshot, so this returns its default.
    pub fn from_bits(ty: ValueType, bits: u64) -> Value {
        match ty {
            ValueType::Bool => Value::Bool(bits as u32 != 0),
            ValueType::Function => Value::Function(FuncIdx::from_value(bits as u32)),
            // Widens through the shortest decimal form, so that 0.1 does not become 0.10000000149.
            ValueType::F32 => {
                Value::Float(f32::from_bits(bits as u32).to_string().parse().unwrap_or(f64::NAN).to_bits())
            }
            ValueType::F64 => Value::Float(bits),
            ValueType::Stack => Value::Stack(0),
            ValueType::Str => Value::Text("".into()),
            ValueType::Shadow => Value::Shadow(ShadowId::of_execution(FuncIdx::NONE, 0)),
            ValueType::I32 | ValueType::U32 | ValueType::I64 | ValueType::U64 => {
                Value::Integer(ty.decode_integer(bits))
            }
        }
    }

    pub(super) fn has_type(&self, ty: ValueType) -> bool {
        match self {
            Value::Integer(_) => ty.is_integer(),
            Value::Float(_) => ty.is_float(),
            Value::Bool(_) => ty == ValueType::Bool,
            Value::Function(_) => ty == ValueType::Function,
            Value::Shadow(_) => ty == ValueType::Shadow,
            Value::Stack(_) => ty == ValueType::Stack,
            Value::Text(_) => ty == ValueType::Str,
        }
    }
}
