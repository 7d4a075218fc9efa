//! Decides which functions of a woven module its component exports, and under what names and types.

use crate::aspect::Aspect;
use crate::diagnostics::Error;
use crate::ir::Type;
use format::abi;
use wasm_encoder::PrimitiveValType::{self, Bool, F32, F64, S32, S64, U32, U64};

/// A core function to lift.
pub struct LiftedFunction {
    /// The name under which the core instance exports the function.
    pub export: String,
    pub params: Vec<(String, PrimitiveValType)>,
    pub result: Option<PrimitiveValType>,
}

impl LiftedFunction {
    /// A function with no parameters and no result.
    pub fn new_procedure(export: &str) -> LiftedFunction {
        LiftedFunction { export: export.to_owned(), params: Vec::new(), result: None }
    }
}

/// Rejects each `[[function]]` that cannot cross a component's boundary.
pub fn check_component_functions(aspects: &[Aspect]) -> Result<(), Error> {
    for (aspect, function) in
        aspects.iter().flat_map(|aspect| aspect.functions.iter().map(move |function| (aspect, function)))
    {
        let has_tuple =
            |header: &crate::aspect::Header| matches!(&header.result, Type::Tuple(types) if !types.is_empty());
        let (message, hint) = match &function.export {
            _ if function.body.is_none() => (
                "a listener cannot be woven into a component",
                "a component may not call its host while it allocates for it; use `print`, or keep the events in state",
            ),
            Some(_) if function.header.as_ref().is_some_and(has_tuple) => {
                ("a component cannot export a function with several results", "export a function for each result")
            }
            _ => continue,
        };
        return Err(aspect.source.error(function.span.error(message, hint)).into());
    }
    Ok(())
}

/// Lists the functions to lift from each instance of a woven module.
pub fn list_lifted_functions(aspects: &[Aspect], needs_host: bool) -> Vec<LiftedFunction> {
    let has_state = aspects.iter().flat_map(|aspect| &aspect.state).any(|state| state.report);
    let mut functions = Vec::new();
    if has_state {
        functions.push(LiftedFunction {
            export: abi::STATE_EXPORT.into(),
            params: vec![("index".into(), U32)],
            result: Some(U64),
        });
    }
    functions.extend((has_state || needs_host).then(|| LiftedFunction::new_procedure(abi::EXIT_EXPORT)));
    for function in aspects.iter().flat_map(|aspect| &aspect.functions) {
        let Some((export, header)) = function.export.as_ref().zip(function.header.as_ref()) else { continue };
        let params =
            header.params.iter().map(|(name, ty)| (to_kebab_case(&name.name), to_primitive_type(ty))).collect();
        let result = (!matches!(header.result, Type::Tuple(_))).then(|| to_primitive_type(&header.result));
        functions.push(LiftedFunction { export: export.name.clone(), params, result });
    }
    functions
}

fn to_primitive_type(ty: &Type) -> PrimitiveValType {
    match ty {
        Type::I32 => S32,
        Type::I64 => S64,
        Type::F32 => F32,
        Type::F64 => F64,
        Type::Bool => Bool,
        _ if ty.is_wide() => U64,
        _ => U32,
    }
}

/// Converts `gas_left` to `gas-left`. Each word starts with a letter, which older hosts require.
pub fn to_kebab_case(name: &str) -> String {
    let words = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let prefix_with_letter =
        |word: &str| if word.starts_with(|c: char| c.is_ascii_digit()) { "n" } else { "" }.to_owned() + word;
    words.map(prefix_with_letter).collect::<Vec<_>>().join("-").to_ascii_lowercase()
}
