//! Checks calls in advice: built-in functions, `memory.*`, methods, and calls to libraries, the program and `[[function]]`s.
//!
//! A `[[function]]` shadows a built-in function of the same name.

use super::checker::{Checker, create_node};
use super::fields::resolve_member;
use super::names::is_name;
use crate::aspect::Node;
use crate::aspect::ast::{Form, Number};
use crate::aspect::parse::format_string;
use crate::diagnostics::{Ident, SourceError, SourceResult, Span, suggest};
use crate::ir::{Access, Binary, Callee, DeclaredId, Expr, FormatPart, Jp, LibraryId, Op, Type};
use crate::program::{FuncIdx, Signature};
use format::abi::BAD_POINTER;
use format::text::pluralize;
use std::sync::Arc;

const FUNCTIONS: [&str; 14] = [
    "print",
    "format",
    "unsigned",
    "trap",
    "clock",
    "random",
    "default",
    "proceed",
    "later",
    "run_later",
    "min",
    "max",
    "to_bits",
    "from_bits",
];
/// The name, the result type and the size in bytes of each load. Each store has the same name after `set_`.
const ACCESS_TYPES: [(&str, Type, u8); 10] = [
    ("u8", Type::U32, 1),
    ("i8", Type::I32, 1),
    ("u16", Type::U32, 2),
    ("i16", Type::I32, 2),
    ("u32", Type::U32, 4),
    ("i32", Type::I32, 4),
    ("u64", Type::U64, 8),
    ("i64", Type::I64, 8),
    ("f32", Type::F32, 4),
    ("f64", Type::F64, 8),
];

fn create_arity_error(span: Span, expected: usize, args: &[Node], hint: String) -> SourceError {
    span.error(format!("expected {}, found {}", pluralize(expected, "argument"), args.len()), hint)
}

/// Checks that there are exactly `N` of `args`. The error's hint shows `usage`.
fn require_arity<'n, const N: usize>(span: Span, args: &'n [Node], usage: &str) -> SourceResult<&'n [Node; N]> {
    args.try_into().map_err(|_| create_arity_error(span, N, args, format!("write `{usage}`")))
}

impl Checker<'_> {
    pub fn check_call(&mut self, span: Span, callee: &Node, args: &[Node]) -> SourceResult<Expr> {
        let (owner, name) = match &callee.form {
            Form::Name(name) => {
                return self.check_function_call(span, &Ident { name: name.clone(), span: callee.span }, args);
            }
            Form::Field(owner, name) => (owner, name),
            _ => {
                return Err(callee.span.error("this is not a function", "is an operator or a `;` missing after it?"));
            }
        };
        let mut libraries = (self.context.first_library..).zip(&self.context.aspect.libraries);
        if let Some((id, library)) = libraries.find(|(_, library)| is_name(owner, &library.ident.name)) {
            let Some((_, index, signature)) =
                library.exports.iter().find(|(export_name, ..)| *export_name == name.name)
            else {
                let hint = suggest(&name.name, library.exports.iter().map(|(export_name, ..)| export_name));
                let message = format!("`{}` exports no function `{}`", library.ident.name, name.name);
                return Err(name.span.error(message, hint));
            };
            return self.check_wasm_call(span, Callee::Library(LibraryId(id), *index), signature, args);
        }
        let owner_name = if let Form::Name(owner_name) = &owner.form { owner_name.as_str() } else { "" };
        let map = self.resolve_state(owner).filter(|(_, state)| state.is_map());
        match (owner_name, name.name.as_str()) {
            ("memory", _) if map.is_none() => self.check_memory_call(span, name, args),
            ("program", _) => self.check_program_call(span, name, args),
            ("jp", "local") => self.check_local_access(span, args),
            ("jp", _) => {
                self.check_join_point_field(name)?;
                Err(span.error(format!("`jp.{}` is not a function", name.name), "remove the parentheses"))
            }
            (_, method @ ("contains" | "remove")) => match map {
                Some((id, state)) if method == "contains" => {
                    Ok(create_node(Op::Contains(id), Type::Bool, self.check_keys(span, state, args)?))
                }
                Some((id, state)) => Ok(create_node(Op::Remove(id), Type::unit(), self.check_keys(span, state, args)?)),
                None => Err(owner.span.error("this is not a map", "a map is state that has a `key`")),
            },
            (_, "min" | "max" | "to_bits") => {
                self.check_function_call(span, name, &[std::slice::from_ref(&**owner), args].concat())
            }
            (_, method) => {
                self.check_expression(owner)?;
                let hint = suggest(method, ["min", "max", "to_bits", "contains", "remove"]);
                Err(name.span.error(format!("unknown method `{method}`"), hint))
            }
        }
    }

    fn check_function_call(&mut self, span: Span, name: &Ident, args: &[Node]) -> SourceResult<Expr> {
        if let Some(call) = self.check_intrinsic_call(&name.name, args)? {
            return Ok(call);
        }
        let declared = (self.context.first_function..).zip(&self.context.aspect.functions);
        let headers: Vec<_> = declared.filter_map(|(id, function)| Some((id, function.header.as_ref()?))).collect();
        if let Some((id, header)) = headers.iter().find(|(_, header)| header.name.name == name.name) {
            let params: Vec<_> = header.params.iter().map(|(_, ty)| ty.clone()).collect();
            return Ok(create_node(
                Op::Call(Callee::Declared(DeclaredId(*id))),
                header.result.clone(),
                self.check_arguments(span, &params, args)?,
            ));
        }
        let check_nullary =
            |op, ty| require_arity::<0>(span, args, &format!("{}()", name.name)).map(|_| Expr::leaf(op, ty));
        match name.name.as_str() {
            "print" => self.check_format_call(span, args, Op::Print, Type::unit()),
            "format" => self.check_format_call(span, args, Op::Format, Type::Str),
            "unsigned" => self.check_unsigned(&require_arity::<1>(span, args, "unsigned(n)")?[0]),
            "trap" => {
                let ty = self.inference.create_unconstrained();
                self.check_format_call(span, args, Op::Trap, ty)
            }
            "clock" => check_nullary(Op::Clock, Type::U64),
            "random" => check_nullary(Op::Random, Type::U64),
            "default" => check_nullary(Op::Const(0), self.inference.create_unconstrained()),
            "run_later" => check_nullary(Op::RunLater, Type::unit()),
            "proceed" => self.check_proceed(span, args),
            "later" => {
                let [queued] = require_arity(span, args, "later(proceed())")?;
                match self.check_expression(queued)? {
                    Expr { op: Op::Proceed(replaced), args, .. } => {
                        Ok(create_node(Op::Later(replaced), Type::unit(), args))
                    }
                    _ => Err(queued.span.error("only `proceed` can be queued", "write `later(proceed())`")),
                }
            }
            "min" | "max" => {
                let [left, right] = require_arity(span, args, &format!("{}(a, b)", name.name))?;
                let operator = if name.name == "min" { Binary::Min } else { Binary::Max };
                let first = self.check_expression(left)?;
                let second = self.check_right_operand(operator, left.span, &first.ty, right)?;
                Ok(create_node(Op::Binary(operator), first.ty.clone(), [first, second]))
            }
            "to_bits" => self.check_reinterpret(span, args, &[(Type::F32, Type::U32), (Type::F64, Type::U64)]),
            "from_bits" => self.check_reinterpret(span, args, &[(Type::U32, Type::F32), (Type::U64, Type::F64)]),
            "f32::from_bits" => self.check_reinterpret(span, args, &[(Type::U32, Type::F32)]),
            "f64::from_bits" => self.check_reinterpret(span, args, &[(Type::U64, Type::F64)]),
            unknown => {
                let known = FUNCTIONS.into_iter().chain(headers.iter().map(|(_, header)| header.name.name.as_str()));
                let hint = format!("{} (the module's own functions are `program.NAME`)", suggest(unknown, known));
                Err(name.span.error(format!("unknown function `{unknown}`"), hint))
            }
        }
    }

    /// Applies the first of `conversions` whose source type the argument has, or else the last.
    fn check_reinterpret(&mut self, span: Span, args: &[Node], conversions: &[(Type, Type)]) -> SourceResult<Expr> {
        let [operand] = require_arity(span, args, "x.to_bits()` or `f64::from_bits(n)")?;
        let value = self.check_expression(operand)?;
        let found = self.inference.resolve_shallow(&value.ty);
        let fits = |from: &Type| from.lowered() == found.lowered() && found.is_number();
        let (from, to) = conversions.iter().find(|(from, _)| fits(from)).unwrap_or(&conversions[conversions.len() - 1]);
        if !fits(from) {
            self.unify(operand.span, &found, from)?;
        }
        Ok(create_node(
            Op::Reinterpret,
            if found == Type::Unknown && conversions.len() > 1 { found } else { to.clone() },
            [value],
        ))
    }

    fn check_arguments(&mut self, span: Span, params: &[Type], args: &[Node]) -> SourceResult<Vec<Expr>> {
        if params.len() != args.len() {
            let hint = format!("it takes `{}`", Type::Tuple(params.into()));
            return Err(create_arity_error(span, params.len(), args, hint));
        }
        args.iter().zip(params).map(|(arg, ty)| self.check_as_bits(arg, ty)).collect()
    }

    fn check_wasm_call(
        &mut self,
        span: Span,
        callee: Callee,
        signature: &Signature,
        args: &[Node],
    ) -> SourceResult<Expr> {
        let params: Vec<_> = signature.params.iter().copied().map(Type::of).collect();
        Ok(create_node(Op::Call(callee), Type::of_all(&signature.results), self.check_arguments(span, &params, args)?))
    }

    fn check_program_call(&mut self, span: Span, name: &Ident, args: &[Node]) -> SourceResult<Expr> {
        let Some(program) = self.context.program else {
            let args = self.check_arguments(span, &vec![Type::Unknown; args.len()], args)?;
            return Ok(create_node(Op::Call(Callee::Program(FuncIdx::NONE)), Type::Unknown, args));
        };
        let function = FuncIdx(resolve_member(name, "function", &program.names().functions, program.function_count())?);
        self.check_wasm_call(span, Callee::Program(function), program.signature_of(function), args)
    }

    fn check_proceed(&mut self, span: Span, args: &[Node]) -> SourceResult<Expr> {
        let Some(mut bound) = self.proceed_bindings.clone() else {
            return Err(
                span.error("only `around` advice can proceed", "other advice leaves the join point to run by itself")
            );
        };
        if !args.is_empty() && args.len() != bound.len() {
            let names: Vec<_> = bound.iter().map(|&(_, name)| name).collect();
            let hint = format!(
                "it takes nothing, or a value for each name that `args` binds: `proceed({})`",
                names.join(", ")
            );
            return Err(create_arity_error(span, bound.len(), args, hint));
        }
        bound.truncate(args.len());
        let types =
            bound.iter().map(|&(index, _)| self.shape.bindings[index as usize].clone().unwrap_or(Type::Unknown));
        let args = self.check_arguments(span, &types.collect::<Vec<_>>(), args)?;
        Ok(create_node(Op::Proceed(bound.iter().map(|&(index, _)| index).collect()), self.shape.results.clone(), args))
    }

    fn check_local_access(&mut self, span: Span, args: &[Node]) -> SourceResult<Expr> {
        let (Some(_), [Node { form: Form::Number(Number::Integer(index @ 0..50_000), _), .. }]) =
            (self.join_point, args)
        else {
            return Err(span.error("`jp.local` takes the number of a local, in advice", "write `jp.local(0)`"));
        };
        let index = *index as u32;
        let ty = match &self.shape.locals {
            None => Some(Type::Unknown),
            Some(locals) => {
                locals.iter().find(|(local, _)| *local == index).map_or(Some(Type::Unknown), |(_, ty)| ty.clone())
            }
        };
        let hint = "narrow the pointcut with `within(..)`; a non-nullable local cannot be read";
        let ty = ty.ok_or_else(|| span.error(format!("this function has no local {index}"), hint))?;
        Ok(Expr::leaf(Op::Jp(Jp::Local(index)), ty))
    }

    /// Checks an integer of any type, and zero-extends it to `u64`, as WebAssembly does with an address or a length.
    fn check_unsigned(&mut self, node: &Node) -> SourceResult<Expr> {
        let value = self.check_expression(node)?;
        self.require_type(node.span, &value.ty, "an integer", Type::is_integer)?;
        if matches!(value.op, Op::Literal(_)) {
            self.inference.unify(&value.ty, &Type::U64);
        }
        let unsigned = if self.inference.resolve_with_defaults(&value.ty).is_wide() { Type::U64 } else { Type::U32 };
        Ok(create_node(Op::Cast, Type::U64, [create_node(Op::Cast, unsigned, [value])]))
    }

    fn check_memory_call(&mut self, span: Span, name: &Ident, args: &[Node]) -> SourceResult<Expr> {
        let lacks_memory = self.context.program.is_some_and(|program| program.main_memory().is_none());
        let format_usage = |params: &str| format!("memory.{}({params})", name.name);
        let find_access = |name: &str| {
            let entry = ACCESS_TYPES.iter().find(|(access_name, ..)| *access_name == name);
            entry.map(|(_, ty, bytes)| (ty.clone(), Access { bytes: *bytes }))
        };
        if lacks_memory && find_access(name.name.trim_start_matches("set_")).is_some() {
            self.missing_memory_access.get_or_insert(span);
        }
        if let Some((ty, access)) = find_access(&name.name) {
            let [address] = require_arity(span, args, &format_usage("address"))?;
            return Ok(create_node(Op::Load(access), ty, [self.check_unsigned(address)?]));
        }
        if let Some((ty, access)) = name.name.strip_prefix("set_").and_then(find_access) {
            let [address, value] = require_arity(span, args, &format_usage("address, value"))?;
            return Ok(create_node(
                Op::Store(access),
                Type::unit(),
                [self.check_unsigned(address)?, self.check_as_bits(value, &ty)?],
            ));
        }
        let args: &[Node] = match name.name.as_str() {
            "size" => {
                require_arity::<0>(span, args, &format_usage(""))?;
                return Ok(self
                    .create_polymorphic_integer(if lacks_memory { Op::Const(0) } else { Op::MemorySize }, Type::U64));
            }
            "str" => require_arity::<2>(span, args, &format_usage("address, length"))?,
            "cstr" => require_arity::<1>(span, args, &format_usage("address"))?,
            unknown => {
                let accesses = ACCESS_TYPES.iter().flat_map(|&(name, ..)| [name.to_owned(), format!("set_{name}")]);
                let hint = suggest(unknown, ["size", "str", "cstr"].map(String::from).into_iter().chain(accesses));
                return Err(name.span.error(format!("there is no `memory.{unknown}`"), hint));
            }
        };
        let args = args.iter().map(|arg| self.check_unsigned(arg)).collect::<SourceResult<Vec<_>>>()?;
        if lacks_memory {
            let effects = args.into_iter().map(|arg| create_node(Op::Drop, Type::unit(), [arg]));
            return Ok(create_node(Op::Block, Type::Str, effects.chain([Expr::text(BAD_POINTER)]).collect::<Vec<_>>()));
        }
        Ok(create_node(Op::MemoryText, Type::Str, args))
    }

    fn check_format_call(
        &mut self,
        span: Span,
        args: &[Node],
        op: fn(Arc<[FormatPart]>) -> Op,
        ty: Type,
    ) -> SourceResult<Expr> {
        let [Node { form: Form::Str(text), .. }, positional @ ..] = args else {
            return Err(
                span.error("the first argument must be a format string", "write it as in `print(\"n is {n}\")`")
            );
        };
        let (format_parts, holes) = format_string::parse_format_string(text)?;
        let specs = format_parts
            .iter()
            .filter_map(|format_part| if let FormatPart::Hole(spec) = format_part { Some(spec) } else { None });
        let (mut positional, mut values) = (positional.iter(), Vec::new());
        for (hole, spec) in holes.iter().zip(specs) {
            let argument = hole.value.as_ref().or_else(|| positional.next());
            let argument = argument.ok_or_else(|| {
                hole.span.error("this placeholder has no argument", "name a value in it, as in `{n}`")
            })?;
            let value = self.check_hole_value(argument)?;
            let is_tuple = |ty: &Type| matches!(ty, Type::Tuple(_));
            match spec.style {
                b'x' | b'X' | b'b' | b'o' => {
                    self.require_type(hole.span, &value.ty, "an integer", |ty| ty.is_integer() || is_tuple(ty))?
                }
                b'e' | b'E' => self.require_type(hole.span, &value.ty, "a float", Type::is_float)?,
                _ => {}
            }
            let width = self.check_expression(&hole.width)?;
            self.require_type(hole.width.span, &width.ty, "an integer", Type::is_integer)?;
            values.extend([value, create_node(Op::Cast, Type::U32, [width])]);
        }
        match positional.next() {
            Some(unused) => Err(unused.span.error("this argument is never printed", "add a `{}` for it")),
            None => Ok(create_node(op(format_parts.into()), ty, values)),
        }
    }
}
