//! Parses one entry of `[[advice]]`, `[[declare]]`, `[[function]]`, `[libraries]` or `[[module]]`.
//!
//! An entry is parsed without the other entries. `validate` checks the references between them.

use super::pointcut::PointcutScope;
use super::toml_entry::Entry;
use super::{parse_pattern, syntax};
use crate::aspect::ast::Number;
use crate::aspect::params::Params;
use crate::aspect::{Advice, Function, Kind, Kinds, Library, LoadLibrary, OpenModule, Origin, Pointcut, When};
use crate::diagnostics::{Ident, SourceResult, Text};
use crate::ir::Type;
use crate::program::{FuncIdx, Program, Signature};
use std::ops::RangeInclusive;

pub fn parse_advice(entry: &Entry, scope: PointcutScope) -> SourceResult<Advice> {
    let fields =
        entry.read_fields(&["before", "around", "after", "after_returning", "after_throwing", "do", "expect", "if"])?;
    let (pointcut, when) = fields.find_one_of(&When::ADVICE)?;
    let pointcut = scope.parse_pointcut(&pointcut.read_text()?)?;
    check_applicable(&pointcut, when)?;
    let body = syntax::parse_block(&fields.get_required("do", "\"n += 1\"")?.read_text()?)?;
    Ok(Advice {
        when,
        pointcut,
        body,
        expect: fields.read_optional("expect", parse_expected_count)?,
        message: String::new(),
        symbol: None,
    })
}

/// Checks that advice of the kind `when` can apply to `pointcut`, and can have the values that it binds.
pub fn check_applicable(pointcut: &Pointcut, when: When) -> SourceResult<()> {
    let lifecycle_kinds = Kinds::of(&[Kind::Start, Kind::Exit, Kind::AdviceExecution]);
    let excluded = if when == When::Around { Kinds::POINTS.or(lifecycle_kinds) } else { Kinds::POINTS };
    if when.encloses() && pointcut.kinds.is_subset_of(excluded) {
        let hint = "it applies to calls, executions and instructions that do not branch; use `before` here";
        return Err(pointcut.span.error(format!("`{}` advice cannot apply to these join points", when.key()), hint));
    }
    match pointcut.bindings.iter().find(|binding| binding.origin == Origin::Result && when != When::AfterReturning) {
        Some(binding) => Err(binding.ident.span.error(
            format!("there is no result for `{}` to bind", when.key()),
            "use `after_returning`; in `around` advice, the result is the value of `proceed()`",
        )),
        None => Ok(()),
    }
}

/// Parses `expect`: `3`, `"3"`, or a Rust range such as `"1.."`, `"..5"` or `"1..=5"`.
pub fn parse_expected_count(entry: &Entry) -> SourceResult<(RangeInclusive<u64>, Ident)> {
    let written = match entry.read_number() {
        Ok(Number::Integer(count)) => Ident { name: count.to_string(), span: entry.span },
        _ => entry.read_word()?,
    };
    let parse_bound =
        |text: &str, default: u64| if text.trim().is_empty() { Some(default) } else { text.trim().parse().ok() };
    let bounds = match written.name.split_once("..") {
        None => written.name.parse().ok().map(|count| (count, count)),
        Some((min, max)) => parse_bound(min, 0).zip(match max.strip_prefix('=') {
            Some(max) => max.trim().parse().ok(),
            None => parse_bound(max, u64::MAX).and_then(|end| end.checked_sub(1)),
        }),
    };
    let hint = "write a count or one of Rust's ranges: \"3\", \"1..\", \"0..\" or \"1..=5\"";
    let (min, max) = bounds
        .filter(|(min, max)| min <= max)
        .ok_or_else(|| entry.span.error("this is not a valid shadow count", hint))?;
    Ok((min..=max, written))
}

pub fn parse_declaration(entry: &Entry, scope: PointcutScope) -> SourceResult<Advice> {
    let fields = entry.read_fields(&["warning", "error", "message", "if"])?;
    let (pointcut, when) = fields.find_one_of(&When::DECLARE)?;
    let pointcut = scope.parse_pointcut(&pointcut.read_text()?)?;
    check_applicable(&pointcut, when)?;
    let message = fields.get_required("message", "\"what is wrong\"")?.read_word()?.name;
    Ok(Advice {
        when,
        body: syntax::parse_block(&Text::ending_at(pointcut.span))?,
        pointcut,
        expect: None,
        message,
        symbol: None,
    })
}

pub fn parse_function(entry: &Entry, params: &Params) -> SourceResult<Function> {
    let fields = entry.read_fields(&["signature", "do", "supplies", "export", "if"])?;
    let supplies = |entry: &Entry| Ok((parse_pattern(&params.substitute(&entry.read_text()?)?)?, entry.span));
    let function = Function {
        header: fields.read_optional("signature", |entry| syntax::parse_header(&entry.read_text()?))?,
        body: fields.read_optional("do", |entry| syntax::parse_block(&entry.read_text()?))?,
        supplies: fields.read_optional("supplies", supplies)?,
        export: fields.read_optional("export", Entry::read_word)?,
        span: fields.get("signature").map_or(entry.span, |signature| signature.span),
    };
    if function.supplies.is_none() || function.export.is_some() {
        fields.get_required("signature", "\"name(a: u32) -> u32\"")?;
    }
    if function.supplies.is_some() || function.export.is_some() {
        fields.get_required("do", "\"default()\"")?;
    }
    // The host receives only numbers, because it could not interpret the ID of an interned value.
    if let (Some(header), true) = (&function.header, function.body.is_none() || function.export.is_some()) {
        let mut types = header.params.iter().map(|(_, ty)| ty).chain([&header.result]);
        if let Some(ty) = types.find(|ty| !ty.is_number() && !matches!(ty, Type::Bool | Type::Tuple(_))) {
            let hint = "only numbers pass to and from the host, such as `jp.index` or `jp.offset`";
            return Err(function.span.error(format!("a `{ty}` cannot pass to or from the host"), hint));
        }
    }
    Ok(function)
}

pub fn parse_library(entry: &Entry, load: LoadLibrary) -> SourceResult<Library> {
    let path = entry.read_word()?.name;
    let hint = "a library is a core module, and its path is relative to the aspect file";
    let create_error = |reason: String| entry.span.error(format!("cannot use `{path}`: {reason}"), hint);
    let bytes = load(&path).map_err(create_error)?;
    let bytes = format::module::to_binary(&bytes).map_err(|error| create_error(error.to_string()))?.into_owned();
    let module = Program::parse(&bytes).map_err(|error| create_error(error.to_string()))?;
    let functions = module.exports.iter().filter(|export| export.kind == wasmparser::ExternalKind::Func);
    let exports = functions.map(|export| {
        (export.name.to_owned(), export.index, Signature::clone(module.signature_of(FuncIdx(export.index))))
    });
    Ok(Library {
        ident: entry.key.clone(),
        exports: exports.collect(),
        has_memory: module.types().memory_count() > 0,
        bytes: bytes.clone(),
    })
}

pub fn parse_open_module(entry: &Entry, scope: PointcutScope) -> SourceResult<OpenModule> {
    let fields = entry.read_fields(&["members", "advertise"])?;
    let members = fields.get_required("members", "\"crypto::*\"")?;
    Ok(OpenModule {
        members: parse_pattern(&scope.params.substitute(&members.read_text()?)?)?,
        advertise: fields.read_optional("advertise", |entry| scope.parse_pointcut(&entry.read_text()?))?,
        span: members.span,
    })
}
