//! Converts a script's arguments to Wasmtime values, and compares Wasmtime values with its expected results.

use anyhow::{Context, Result, bail};
use wasmtime::{AnyRef, ExternRef, Rooted, Store, Val, ValType};
use wast::core::{NanPattern, V128Pattern, WastArgCore, WastRetCore};
use wast::{WastArg, WastRet};

pub fn convert_argument(store: &mut Store<()>, argument: &WastArg, ty: &ValType) -> Result<Val> {
    let WastArg::Core(argument) = argument else { bail!("not a core value") };
    Ok(match argument {
        WastArgCore::I32(value) => Val::I32(*value),
        WastArgCore::I64(value) => Val::I64(*value),
        WastArgCore::F32(value) => Val::F32(value.bits),
        WastArgCore::F64(value) => Val::F64(value.bits),
        WastArgCore::V128(value) => u128::from_le_bytes(value.to_le_bytes()).into(),
        WastArgCore::RefNull(_) => Val::null_ref(ty.as_ref().context("not a reference")?.heap_type()),
        WastArgCore::RefExtern(number) => ExternRef::new(store, *number)?.into(),
        WastArgCore::RefHost(number) => {
            let external = ExternRef::new(&mut *store, *number)?;
            AnyRef::convert_extern(store, external)?.into()
        }
    })
}

pub fn matches_result(store: &mut Store<()>, actual: &Val, expected: &WastRet) -> Result<bool> {
    let WastRet::Core(expected) = expected else { bail!("not a core value") };
    matches_core(store, actual, expected)
}

/// `canonical_nan` is the bit pattern of the positive canonical NaN: the exponent bits and the quiet bit.
fn matches_float<T>(actual: u64, expected: &NanPattern<T>, bits: fn(&T) -> u64, canonical_nan: u64) -> bool {
    let sign = (canonical_nan + 1).next_power_of_two();
    match expected {
        NanPattern::CanonicalNan => actual & !sign == canonical_nan,
        NanPattern::ArithmeticNan => actual & canonical_nan == canonical_nan,
        NanPattern::Value(value) => actual == bits(value),
    }
}

fn read_extern_number(store: &Store<()>, reference: &Rooted<ExternRef>) -> Result<Option<u32>> {
    Ok(reference.data(store)?.and_then(|data| data.downcast_ref().copied()))
}

fn matches_core(store: &mut Store<()>, actual: &Val, expected: &WastRetCore) -> Result<bool> {
    let matches_f32 = |actual: u32, expected| {
        matches_float(actual.into(), expected, |value: &wast::token::F32| value.bits.into(), 0x7fc0_0000)
    };
    let matches_f64 =
        |actual: u64, expected| matches_float(actual, expected, |value: &wast::token::F64| value.bits, 0x7ff8 << 48);
    Ok(match (actual, expected) {
        (_, WastRetCore::Either(alternatives)) => {
            alternatives.iter().any(|expected| matches_core(store, actual, expected).unwrap_or(false))
        }
        (Val::I32(actual), WastRetCore::I32(expected)) => actual == expected,
        (Val::I64(actual), WastRetCore::I64(expected)) => actual == expected,
        (Val::F32(actual), WastRetCore::F32(expected)) => matches_f32(*actual, expected),
        (Val::F64(actual), WastRetCore::F64(expected)) => matches_f64(*actual, expected),
        (Val::V128(actual), WastRetCore::V128(expected)) => {
            let (bits, bytes) = (actual.as_u128(), actual.as_u128().to_le_bytes());
            match expected {
                V128Pattern::I8x16(lanes) => lanes.map(i8::to_le_bytes).concat() == bytes,
                V128Pattern::I16x8(lanes) => lanes.map(i16::to_le_bytes).concat() == bytes,
                V128Pattern::I32x4(lanes) => lanes.map(i32::to_le_bytes).concat() == bytes,
                V128Pattern::I64x2(lanes) => lanes.map(i64::to_le_bytes).concat() == bytes,
                V128Pattern::F32x4(lanes) => {
                    (0..).zip(lanes).all(|(index, lane)| matches_f32((bits >> (32 * index)) as u32, lane))
                }
                V128Pattern::F64x2(lanes) => {
                    (0..).zip(lanes).all(|(index, lane)| matches_f64((bits >> (64 * index)) as u64, lane))
                }
            }
        }
        (_, WastRetCore::RefNull(_)) => actual.ref_().is_some_and(|reference| reference.is_null()),
        (Val::FuncRef(Some(_)), WastRetCore::RefFunc(_)) | (Val::AnyRef(Some(_)), WastRetCore::RefAny) => true,
        (Val::ExternRef(Some(actual)), WastRetCore::RefExtern(expected)) => {
            expected.is_none() || read_extern_number(store, actual)? == *expected
        }
        (Val::AnyRef(Some(actual)), WastRetCore::RefHost(expected)) => {
            let external = ExternRef::convert_any(&mut *store, *actual)?;
            read_extern_number(store, &external)? == Some(*expected)
        }
        (Val::AnyRef(Some(actual)), WastRetCore::RefEq) => actual.is_eqref(store)?,
        (Val::AnyRef(Some(actual)), WastRetCore::RefArray) => actual.is_array(store)?,
        (Val::AnyRef(Some(actual)), WastRetCore::RefStruct) => actual.is_struct(store)?,
        (Val::AnyRef(Some(actual)), WastRetCore::RefI31) => actual.is_i31(store)?,
        _ => false,
    })
}
