//! Parses the arguments of a [`Job`](super::Job) from text, and encodes its results as JSON.

use super::error::Error;
use report::encode_float;
use serde_json::{Value as Json, json};
use wasmtime::component::{self, Type, types::ComponentFunc};
use wasmtime::{FuncType, Val, ValType};

pub fn parse_core_arguments(function: &str, ty: &FuncType, args: &[String]) -> Result<Vec<Val>, Error> {
    let params: Vec<_> = ty.params().collect();
    parse_arguments(function, &params, args, ValType::to_string, parse_core_value)
}

pub fn parse_component_arguments(
    function: &str,
    ty: &ComponentFunc,
    args: &[String],
) -> Result<Vec<component::Val>, Error> {
    let params: Vec<_> = ty.params().map(|(_, ty)| ty).collect();
    let format_type = |ty: &Type| format!("{ty:?}").split('(').next().unwrap_or_default().to_lowercase();
    parse_arguments(function, &params, args, format_type, parse_component_value)
}

fn parse_arguments<T, V>(
    function: &str,
    params: &[T],
    args: &[String],
    format_type: fn(&T) -> String,
    parse_value: fn(&T, &str) -> Option<V>,
) -> Result<Vec<V>, Error> {
    if params.len() != args.len() {
        let param_types = params.iter().map(format_type).collect();
        return Err(Error::ArgumentCount { function: function.to_owned(), param_types, actual_count: args.len() });
    }
    let parse_argument = |(ty, argument): (&T, &String)| {
        parse_value(ty, argument).ok_or_else(|| Error::InvalidArgument {
            function: function.to_owned(),
            param_type: format_type(ty),
            argument: argument.clone(),
        })
    };
    params.iter().zip(args).map(parse_argument).collect()
}

/// Defines the conversions for the primitive types of the component model. Other types cannot be arguments.
macro_rules! define_component_conversions {
    ($($primitive:ident)*; $($float:ident)*) => {
        fn parse_component_value(ty: &Type, text: &str) -> Option<component::Val> {
            match ty {
                $(Type::$primitive => text.parse().ok().map(component::Val::$primitive),)*
                $(Type::$float => text.parse().ok().map(component::Val::$float),)*
                _ => None,
            }
        }

        pub fn encode_component_value(value: &component::Val) -> Json {
            match value {
                $(component::Val::$primitive(value) => json!(value),)*
                $(component::Val::$float(value) => encode_core_value(&Val::from(*value)),)*
                other => json!(format!("{other:?}")),
            }
        }
    };
}
define_component_conversions!(Bool S8 U8 S16 U16 S32 U32 S64 U64 Char String; Float32 Float64);

/// An integer may be signed or unsigned, and decimal or hexadecimal with the prefix `0x`.
fn parse_core_value(ty: &ValType, text: &str) -> Option<Val> {
    let parse_integer = |bit_count: u32| {
        let value =
            text.strip_prefix("0x").map_or(text.parse().ok(), |digits| i128::from_str_radix(digits, 16).ok())?;
        (-1 << (bit_count - 1)..1 << bit_count).contains(&value).then_some(value)
    };
    match ty {
        ValType::I32 => parse_integer(32).map(|value| Val::I32(value as i32)),
        ValType::I64 => parse_integer(64).map(|value| Val::I64(value as i64)),
        ValType::F32 => text.parse::<f32>().ok().map(Val::from),
        ValType::F64 => text.parse::<f64>().ok().map(Val::from),
        ValType::V128 => u128::from_str_radix(text.strip_prefix("0x")?, 16).ok().map(Val::from),
        ValType::Ref(_) => ty.default_value().filter(|_| text == "null"),
    }
}

pub fn encode_core_value(value: &Val) -> Json {
    match value {
        Val::I32(value) => json!(value),
        Val::I64(value) => json!(value),
        // Widening through the shortest decimal representation keeps 0.1 from becoming 0.10000000149.
        Val::F32(bits) => encode_float(f32::from_bits(*bits).to_string().parse().unwrap_or(f64::NAN)),
        Val::F64(bits) => encode_float(f64::from_bits(*bits)),
        Val::V128(value) => json!(format!("{:#034x}", value.as_u128())),
        other => json!(if other.ref_().is_some_and(|reference| reference.is_null()) { "null" } else { "<ref>" }),
    }
}
