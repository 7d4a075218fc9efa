//! `print`, `format`, `trap`, `memory.str` and `clock`: evaluates their arguments, and calls the support code or the host.

use super::formatting::{self, LinePart, Printable};
use crate::codegen::builder::{Local, ObjectBuilder, SyntheticFunction};
use crate::codegen::emitter::{Emitter, Environment};
use crate::codegen::storage::startup;
use crate::ir::{Expr, FormatPart, Op, Type};
use crate::layout::Host;
use crate::program::FuncIdx;
use format::abi::Spec;
use std::sync::Arc;

impl<'e> Emitter<'e> {
    /// The text of a constant, where that needs no support code.
    fn format_constant(&self, expr: &Expr, spec: Spec) -> Option<Arc<str>> {
        let text = match (&expr.op, &expr.ty) {
            (Op::Text(text), _) => return Some(text.clone()),
            (&Op::Const(bits), Type::Function) => self.cx.program.get_display_name(FuncIdx::from_value(bits as u32)),
            (&Op::Const(bits), Type::Bool) => (bits != 0).to_string(),
            (&Op::Const(bits), ty) if ty.is_integer() && spec == Spec::PLAIN => ty.integer(bits).to_string(),
            _ => return None,
        };
        Some(text.into())
    }

    fn evaluate_each(&mut self, env: &mut Environment<'_, 'e>, args: &[Expr]) -> Vec<Local> {
        args.iter().map(|arg| self.evaluate_to_local(env, arg)).collect()
    }

    fn evaluate_printable(
        &mut self,
        env: &mut Environment<'_, 'e>,
        expr: &Expr,
        spec: Spec,
        is_padded: bool,
    ) -> Printable {
        if let Some(text) = self.format_constant(expr, spec).filter(|_| !is_padded || !expr.ty.is_integer()) {
            return Printable::Text(text);
        }
        match (&expr.op, &expr.ty) {
            (Op::MemoryText, _) => Printable::Memory(self.evaluate_each(env, &expr.args)),
            (Op::Jp(_), Type::Tuple(_)) => {
                let items = expr.args.iter().map(|arg| self.evaluate_printable(env, arg, spec, is_padded));
                Printable::List(items.collect(), "", "")
            }
            (_, Type::Tuple(types)) => {
                let items = types.iter().cloned().zip(self.evaluate_to_locals(env, expr));
                Printable::List(items.map(|(ty, local)| Printable::Value(ty, local)).collect(), "(", ")")
            }
            (_, ty) => Printable::Value(ty.clone(), self.evaluate_to_local(env, expr)),
        }
    }

    /// Evaluates all the holes before any of the line is written, since evaluating one may print too.
    fn evaluate_line(
        &mut self,
        env: &mut Environment<'_, 'e>,
        format_parts: &[FormatPart],
        args: &[Expr],
    ) -> Vec<LinePart> {
        let (mut line, mut holes) = (Vec::<LinePart>::new(), args.chunks(2));
        for format_part in format_parts {
            let part = match format_part {
                FormatPart::Text(text) => {
                    LinePart { value: Printable::Text(text.clone()), spec: Spec::PLAIN, width: None }
                }
                &FormatPart::Hole(spec) => {
                    let Some([value, width]) = holes.next() else { unreachable!("each placeholder has two arguments") };
                    let is_padded = width.bits() != Some(0);
                    let value = self.evaluate_printable(env, value, spec, is_padded);
                    LinePart { value, spec, width: is_padded.then(|| self.evaluate_to_local(env, width)) }
                }
            };
            let joined = line.last().and_then(LinePart::as_plain_text).zip(part.as_plain_text());
            match (joined.map(|(before, after)| format!("{before}{after}")), line.last_mut()) {
                (Some(text), Some(last)) => last.value = Printable::Text(text.into()),
                _ => line.push(part),
            }
        }
        line
    }

    pub(super) fn emit_print(&mut self, env: &mut Environment<'_, 'e>, format_parts: &[FormatPart], args: &[Expr]) {
        self.out.require_memory();
        let line = self.evaluate_line(env, format_parts, args);
        formatting::write_line(&mut self.out, &line);
        match (self.cx.startup.buffer, self.cx.imports.host) {
            (Some(buffer), _) => startup::print_or_buffer(&mut self.out, buffer),
            (None, Host::Wasi) => self.out.code.call_support("print_to_wasi"),
            (None, Host::Weave) => self.out.code.call_support("print_to_host"),
        }
    }

    pub(super) fn emit_format(&mut self, env: &mut Environment<'_, 'e>, format_parts: &[FormatPart], args: &[Expr]) {
        self.out.require_memory();
        let line = self.evaluate_line(env, format_parts, args);
        formatting::write_line(&mut self.out, &line);
        self.out.code.push_i32(0);
        self.out.code.call_support("intern_line");
    }

    pub(super) fn emit_formatted_trap(
        &mut self,
        env: &mut Environment<'_, 'e>,
        format_parts: &[FormatPart],
        args: &[Expr],
    ) {
        let line = self.evaluate_line(env, format_parts, args);
        if let [only_part] = &line[..]
            && let Some(message) = only_part.as_plain_text()
        {
            self.out.begin_explicit_trap();
            return self.out.emit_trap(message.clone());
        }
        self.out.require_memory();
        formatting::write_line(&mut self.out, &line);
        self.out.begin_explicit_trap();
        self.out.code.set_global_to(self.cx.layout.control.trap_reason, u32::MAX);
        self.out.code.sink().unreachable();
    }

    pub(super) fn emit_memory_text(&mut self, env: &mut Environment<'_, 'e>, args: &[Expr]) {
        self.out.require_memory();
        let address_and_length = self.evaluate_each(env, args);
        formatting::push_memory_arguments(&mut self.out.code, &address_and_length);
        self.out.code.call_support("intern");
    }
}

pub fn push_clock(out: &mut ObjectBuilder) {
    match out.cx.imports.host {
        _ if out.cx.startup.buffer.is_some() => out.code.call(SyntheticFunction::BufferedClock),
        Host::Wasi => out.code.call_support("wasi_clock"),
        Host::Weave => out.code.call(out.cx.imports.get_service_index("clock")),
    }
}
