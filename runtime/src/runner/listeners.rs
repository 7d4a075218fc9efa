//! Defines Rust closures as listeners: the `[[function]]`s that an aspect expects the host to supply.

use super::error::Error;
use format::ValueType;
use format::manifest::Listener;
use format::state::Value;
use wasmtime::{FuncType, Linker, Val, ValType, WasmRet, WasmTy};

/// A type that passes between advice and a listener.
pub trait Scalar: Sized {
    /// Its type in advice.
    const TYPE: ValueType;
    /// The core WebAssembly type that represents it.
    type Raw: WasmTy + 'static;
    /// Converts an argument from its core representation.
    fn lift(raw: Self::Raw) -> Self;
    /// Converts a result to its core representation.
    fn lower(self) -> Self::Raw;
}

macro_rules! impl_scalar {
    ($($rust:ty: $ty:ident as $raw:ty, $lift:expr;)*) => {$(
        impl Scalar for $rust {
            const TYPE: ValueType = ValueType::$ty;
            type Raw = $raw;
            fn lift(raw: $raw) -> $rust {
                $lift(raw)
            }
            fn lower(self) -> $raw {
                self.into()
            }
        }
    )*};
}
impl_scalar! {
    i32: I32 as i32, From::from;
    u32: U32 as u32, From::from;
    i64: I64 as i64, From::from;
    u64: U64 as u64, From::from;
    f32: F32 as f32, From::from;
    f64: F64 as f64, From::from;
    bool: Bool as u32, |raw| raw != 0;
}

/// The return type of a listener: `()`, a [`Scalar`], or either in an `anyhow::Result`, whose error ends the run.
pub trait Scalars {
    /// Their types in advice.
    const TYPES: &[ValueType];
    /// The core WebAssembly types that represent them.
    type Raw: WasmRet;
    /// Converts the results to their core representation.
    fn lower_all(self) -> Self::Raw;
}

impl Scalars for () {
    const TYPES: &[ValueType] = &[];
    type Raw = ();
    fn lower_all(self) {}
}

impl<T: Scalar> Scalars for T {
    const TYPES: &[ValueType] = &[T::TYPE];
    type Raw = T::Raw;
    fn lower_all(self) -> T::Raw {
        self.lower()
    }
}

impl<T: Scalars> Scalars for anyhow::Result<T> {
    const TYPES: &[ValueType] = T::TYPES;
    type Raw = wasmtime::Result<T::Raw>;
    fn lower_all(self) -> Self::Raw {
        self.map(T::lower_all).map_err(wasmtime::Error::from_anyhow)
    }
}

/// A closure of up to eight [`Scalar`]s. It is called as a typed function, and no value is boxed.
pub trait Listen<Params, Results> {
    /// Defines the closure as `listener` in `linker`. Fails if their signatures differ.
    fn subscribe<T: 'static>(self, linker: &mut Linker<T>, listener: &Listener) -> Result<(), Error>;
}

macro_rules! impl_listen {
    ($($param:ident $value:ident)*) => {
        impl<F, $($param: Scalar,)* R: Scalars> Listen<($($param,)*), R> for F
        where
            F: Fn($($param),*) -> R + Send + Sync + 'static,
        {
            fn subscribe<T: 'static>(self, linker: &mut Linker<T>, listener: &Listener) -> Result<(), Error> {
                check_signature(listener, &[$($param::TYPE),*], R::TYPES)?;
                let call = move |$($value: $param::Raw),*| self($($param::lift($value)),*).lower_all();
                linker.func_wrap(&listener.aspect, &listener.name, call)?;
                Ok(())
            }
        }
    };
}
impl_listen!();
impl_listen!(A a);
impl_listen!(A a B b);
impl_listen!(A a B b C c);
impl_listen!(A a B b C c D d);
impl_listen!(A a B b C c D d E e);
impl_listen!(A a B b C c D d E e G g);
impl_listen!(A a B b C c D d E e G g H h);
impl_listen!(A a B b C c D d E e G g H h I i);

fn format_signature(params: &[ValueType], results: &[ValueType]) -> String {
    let join_types = |types: &[ValueType]| types.iter().map(ValueType::to_string).collect::<Vec<_>>().join(", ");
    match results {
        [] => format!("fn({})", join_types(params)),
        [result] => format!("fn({}) -> {result}", join_types(params)),
        _ => format!("fn({}) -> ({})", join_types(params), join_types(results)),
    }
}

fn get_param_types(listener: &Listener) -> Vec<ValueType> {
    listener.params.iter().map(|param| param.ty).collect()
}

/// Formats the signature of `listener`, as in `fn(u32)`.
pub fn format_listener_type(listener: &Listener) -> String {
    format_signature(&get_param_types(listener), &listener.results)
}

fn check_signature(listener: &Listener, params: &[ValueType], results: &[ValueType]) -> Result<(), Error> {
    if params != get_param_types(listener) || results != listener.results {
        let (expected, actual) = (format_listener_type(listener), format_signature(params, results));
        return Err(Error::ListenerSignature { name: listener.full_name(), expected, actual });
    }
    Ok(())
}

/// Defines `listener` as a function that passes its arguments to `callback`, and returns zeros.
pub fn define_dynamic<T: 'static>(
    linker: &mut Linker<T>,
    listener: &Listener,
    callback: impl Fn(&[Value]) -> anyhow::Result<()> + Send + Sync + 'static,
) -> wasmtime::Result<()> {
    let to_core_type = |ty: &ValueType| match ty {
        ValueType::I64 | ValueType::U64 => ValType::I64,
        ValueType::F32 => ValType::F32,
        ValueType::F64 => ValType::F64,
        _ => ValType::I32,
    };
    let params = get_param_types(listener);
    let ty = FuncType::new(linker.engine(), params.iter().map(to_core_type), listener.results.iter().map(to_core_type));
    let zeros: Vec<_> = ty.results().filter_map(|ty| ty.default_value()).collect();
    linker.func_new(&listener.aspect, &listener.name, ty, move |_, args, results| {
        let to_bits = |value: &Val| match *value {
            Val::I32(bits) => bits as u32 as u64,
            Val::I64(bits) => bits as u64,
            Val::F32(bits) => bits.into(),
            Val::F64(bits) => bits,
            _ => 0,
        };
        results.copy_from_slice(&zeros);
        let values: Vec<_> = params.iter().zip(args).map(|(ty, value)| Value::from_bits(*ty, to_bits(value))).collect();
        callback(&values).map_err(wasmtime::Error::from_anyhow)
    })?;
    Ok(())
}
