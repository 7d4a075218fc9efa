//! The types of the values that state can hold and that listeners can receive.
//!
//! A value is stored in 64 bits. The upper half of a 32-bit value is zero.

use serde::{Deserialize, Serialize};
use std::fmt;

/// The type of a stored value. Manifests store the index of a variant, so add variants only at the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs, reason = "each variant is the advice type of that name")]
pub enum ValueType {
    I32,
    U32,
    I64,
    U64,
    F32,
    F64,
    Bool,
    Function,
    Shadow,
    Stack,
    Str,
}

impl ValueType {
    /// Every type with its name in the advice language, in variant order.
    pub const NAMED: [(&str, ValueType); 11] = [
        ("i32", ValueType::I32),
        ("u32", ValueType::U32),
        ("i64", ValueType::I64),
        ("u64", ValueType::U64),
        ("f32", ValueType::F32),
        ("f64", ValueType::F64),
        ("bool", ValueType::Bool),
        ("function", ValueType::Function),
        ("shadow", ValueType::Shadow),
        ("stack", ValueType::Stack),
        ("str", ValueType::Str),
    ];

    /// Whether this is one of the four integer types.
    pub fn is_integer(self) -> bool {
        matches!(self, ValueType::I32 | ValueType::U32 | ValueType::I64 | ValueType::U64)
    }

    /// Whether this is `f32` or `f64`.
    pub fn is_float(self) -> bool {
        matches!(self, ValueType::F32 | ValueType::F64)
    }

    /// Whether this is an integer type or a float type.
    pub fn is_number(self) -> bool {
        self.is_integer() || self.is_float()
    }

    /// Whether a value needs all 64 bits.
    pub fn is_wide(self) -> bool {
        matches!(self, ValueType::I64 | ValueType::U64 | ValueType::F64 | ValueType::Shadow)
    }

    /// Clears the upper half of `bits`, unless the type is wide.
    pub fn truncate(self, bits: u64) -> u64 {
        if self.is_wide() { bits } else { (bits as u32).into() }
    }

    /// Returns the integer that `bits` encodes, sign-extended if the type is signed.
    pub fn decode_integer(self, bits: u64) -> i128 {
        match self {
            ValueType::I32 => (bits as i32).into(),
            ValueType::I64 => (bits as i64).into(),
            _ => self.truncate(bits).into(),
        }
    }
}

impl fmt::Display for ValueType {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(ValueType::NAMED[*self as usize].0)
    }
}
