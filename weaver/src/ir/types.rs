//! The types of the advice language, their WebAssembly representations, and the encoding of their constants.
//!
//! A constant is stored in 64 bits. The upper half of a 32-bit constant is zero.

use crate::diagnostics::{Ident, SourceResult, suggest};
use format::ValueType;
use std::fmt;
use std::sync::Arc;
use wasm_encoder::ValType;

/// The type of a value in advice.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Type {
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
    /// A vector or a reference, which advice can pass on but not inspect.
    Opaque(ValType),
    /// Several values, or none.
    Tuple(Arc<[Type]>),
    /// A type that depends on a shadow that is not known yet. It unifies with every type.
    Unknown,
    /// An inference variable. It exists only during type checking.
    Variable(u32),
}

impl From<ValueType> for Type {
    fn from(ty: ValueType) -> Type {
        match ty {
            ValueType::I32 => Type::I32,
            ValueType::U32 => Type::U32,
            ValueType::I64 => Type::I64,
            ValueType::U64 => Type::U64,
            ValueType::F32 => Type::F32,
            ValueType::F64 => Type::F64,
            ValueType::Bool => Type::Bool,
            ValueType::Function => Type::Function,
            ValueType::Shadow => Type::Shadow,
            ValueType::Stack => Type::Stack,
            ValueType::Str => Type::Str,
        }
    }
}

impl Type {
    /// Converts a type that state or a listener can have. Panics on any other.
    pub fn to_value_type(&self) -> ValueType {
        match self {
            Type::I32 => ValueType::I32,
            Type::U32 => ValueType::U32,
            Type::I64 => ValueType::I64,
            Type::U64 => ValueType::U64,
            Type::F32 => ValueType::F32,
            Type::F64 => ValueType::F64,
            Type::Bool => ValueType::Bool,
            Type::Function => ValueType::Function,
            Type::Shadow => ValueType::Shadow,
            Type::Stack => ValueType::Stack,
            Type::Str => ValueType::Str,
            other => panic!("a value of type {other} cannot be stored"),
        }
    }

    pub fn unit() -> Type {
        Type::Tuple(Arc::default())
    }

    pub fn from_name(name: &str) -> Option<Type> {
        ValueType::NAMED.iter().find(|(type_name, _)| *type_name == name).map(|&(_, ty)| ty.into())
    }

    pub fn parse(ident: &Ident) -> SourceResult<Type> {
        Type::from_name(&ident.name).ok_or_else(|| {
            let hint = suggest(&ident.name, ValueType::NAMED.map(|(name, _)| name));
            ident.span.error(format!("unknown type `{}`", ident.name), hint)
        })
    }

    /// The type in advice of a WebAssembly value.
    pub fn of(ty: ValType) -> Type {
        match ty {
            ValType::I32 => Type::I32,
            ValType::I64 => Type::I64,
            ValType::F32 => Type::F32,
            ValType::F64 => Type::F64,
            other => Type::Opaque(other),
        }
    }

    /// The type in advice of a list of results: a tuple, unless there is exactly one.
    pub fn of_all(types: &[ValType]) -> Type {
        match types {
            [one] => Type::of(*one),
            _ => Type::Tuple(types.iter().copied().map(Type::of).collect()),
        }
    }

    /// The WebAssembly type of a single value.
    pub fn lowered(&self) -> ValType {
        match self {
            Type::I64 | Type::U64 | Type::Shadow => ValType::I64,
            Type::F32 => ValType::F32,
            Type::F64 => ValType::F64,
            Type::Opaque(ty) => *ty,
            _ => ValType::I32,
        }
    }

    /// The WebAssembly types of a single value or of a tuple.
    pub fn all_lowered(&self) -> Vec<ValType> {
        match self {
            Type::Tuple(parts) => parts.iter().flat_map(Type::all_lowered).collect(),
            single => vec![single.lowered()],
        }
    }

    pub fn is_unit(&self) -> bool {
        matches!(self, Type::Tuple(parts) if parts.is_empty())
    }

    /// Whether it is one of the four integer types.
    pub fn is_integer(&self) -> bool {
        matches!(self, Type::I32 | Type::U32 | Type::I64 | Type::U64)
    }

    pub fn is_float(&self) -> bool {
        matches!(self, Type::F32 | Type::F64)
    }

    /// Whether it is an integer type or a float type.
    pub fn is_number(&self) -> bool {
        self.is_integer() || self.is_float()
    }

    pub fn is_signed(&self) -> bool {
        matches!(self, Type::I32 | Type::I64)
    }

    /// Whether a value needs all 64 bits.
    pub fn is_wide(&self) -> bool {
        matches!(self.lowered(), ValType::I64 | ValType::F64)
    }

    /// Clears the upper half of `bits`, unless the type is wide.
    pub fn truncate(&self, bits: u64) -> u64 {
        if self.is_wide() { bits } else { bits as u32 as u64 }
    }

    /// Decodes the integer in `bits`, sign-extended if the type is signed.
    pub fn integer(&self, bits: u64) -> i128 {
        match self {
            Type::I32 => bits as i32 as i128,
            Type::I64 => bits as i64 as i128,
            _ => self.truncate(bits).into(),
        }
    }

    pub fn decode_float(&self, bits: u64) -> f64 {
        if *self == Type::F32 { f32::from_bits(bits as u32).into() } else { f64::from_bits(bits) }
    }

    pub fn encode_float(&self, value: f64) -> u64 {
        if *self == Type::F32 { (value as f32).to_bits().into() } else { value.to_bits() }
    }

    /// The minimum and maximum of an integer type.
    pub fn bounds(&self) -> (i128, i128) {
        let bits = if self.is_wide() { 64 } else { 32 };
        if self.is_signed() { (-1 << (bits - 1), (1 << (bits - 1)) - 1) } else { (0, (1 << bits) - 1) }
    }

    /// Encodes the integer `value` in this numeric type. Returns `None` if it is out of range.
    pub fn fit(&self, value: i128) -> Option<u64> {
        match self {
            Type::F32 => Some((value as f32).to_bits().into()),
            Type::F64 => Some((value as f64).to_bits()),
            _ => (self.bounds().0..=self.bounds().1).contains(&value).then(|| self.truncate(value as u64)),
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Type::Opaque(ValType::V128) => formatter.write_str("v128"),
            Type::Opaque(_) => formatter.write_str("reference"),
            Type::Tuple(parts) => {
                write!(formatter, "({})", parts.iter().map(Type::to_string).collect::<Vec<_>>().join(", "))
            }
            Type::Unknown | Type::Variable(_) => formatter.write_str("_"),
            stored => stored.to_value_type().fmt(formatter),
        }
    }
}
