//! Appends values that are already in locals to the support code's line buffer.

use crate::aspect::Kind;
use crate::codegen::builder::arithmetic::convert_bits;
use crate::codegen::builder::{CodeBuilder, ConstantData, Local, LookupTable, ObjectBuilder, Symbol};
use crate::codegen::storage::lookup;
use crate::codegen::storage::memory::{Address, emit_store};
use crate::ir::Type;
use format::abi::{LENGTH, LINE, Spec};
use std::sync::Arc;
use wasm_encoder::ValType;

pub enum Printable {
    Text(Arc<str>),
    Value(Type, Local),
    /// An address in the program's memory, and a length unless the text ends at a zero byte.
    Memory(Vec<Local>),
    /// Items, with the text before and after them.
    List(Vec<Printable>, &'static str, &'static str),
}

pub struct LinePart {
    pub value: Printable,
    pub spec: Spec,
    pub width: Option<Local>,
}

impl LinePart {
    pub fn as_plain_text(&self) -> Option<&Arc<str>> {
        match &self.value {
            Printable::Text(text) if self.spec == Spec::PLAIN && self.width.is_none() => Some(text),
            _ => None,
        }
    }
}

/// Clears the buffer first, since it may still hold the message of a trap that the host swallowed.
pub fn write_line(out: &mut ObjectBuilder, line: &[LinePart]) {
    out.code.sink().i32_const(0).i32_const(0);
    emit_store(out, ValType::I32, Address::Offset(LINE + LENGTH));
    line.iter().for_each(|part| append_value(out, &part.value, part.spec, part.width));
}

pub fn push_memory_arguments(code: &mut CodeBuilder, address_and_length: &[Local]) {
    let is_zero_terminated = address_and_length.len() == 1;
    code.get_locals(address_and_length);
    if is_zero_terminated {
        code.sink().i64_const(0);
    }
    code.push_i32(is_zero_terminated.into());
}

fn push_text_arguments(code: &mut CodeBuilder, text: Arc<str>) {
    let length = text.len() as u32;
    code.push_symbol(Symbol::Data(ConstantData::Text(text)));
    code.push_i32(length);
}

fn append_plain(code: &mut CodeBuilder, text: &str) {
    if !text.is_empty() {
        push_text_arguments(code, text.into());
        code.call_support("put_plain");
    }
}

fn append_value(out: &mut ObjectBuilder, printable: &Printable, spec: Spec, width: Option<Local>) {
    let support_function = match printable {
        Printable::Text(text) if spec == Spec::PLAIN && width.is_none() => return append_plain(&mut out.code, text),
        Printable::Text(text) => {
            push_text_arguments(&mut out.code, text.clone());
            "put_bytes"
        }
        Printable::Memory(address_and_length) => {
            push_memory_arguments(&mut out.code, address_and_length);
            "put_memory"
        }
        Printable::List(items, prefix, suffix) => {
            for (index, item) in items.iter().enumerate() {
                append_plain(&mut out.code, if index == 0 { prefix } else { ", " });
                append_value(out, item, spec, width);
            }
            return append_plain(&mut out.code, &format!("{}{suffix}", if items.is_empty() { prefix } else { "" }));
        }
        Printable::Value(Type::Opaque(ValType::V128), _) => {
            return append_value(out, &Printable::Text("<v128>".into()), spec, width);
        }
        Printable::Value(ty @ (Type::Bool | Type::Opaque(_)), value) => {
            out.code.get_local(*value);
            if *ty != Type::Bool {
                out.code.sink().ref_is_null();
            }
            let [if_true, if_false] = if *ty == Type::Bool { ["true", "false"] } else { ["null", "<ref>"] };
            out.code.open_if(&[]);
            append_value(out, &Printable::Text(if_true.into()), Spec { style: 0, ..spec }, width);
            out.code.sink().else_();
            append_value(out, &Printable::Text(if_false.into()), Spec { style: 0, ..spec }, width);
            return out.code.close_block();
        }
        Printable::Value(ty, value) => push_value_arguments(out, ty, *value),
    };
    out.code.push_constant(ValType::I64, spec.pack());
    match width {
        Some(width) => out.code.get_local(width),
        None => out.code.push_i32(0),
    }
    out.code.call_support(support_function);
}

/// Returns the name of the support function that takes them.
fn push_value_arguments(out: &mut ObjectBuilder, ty: &Type, value: Local) -> &'static str {
    out.code.get_local(value);
    match ty {
        Type::F32 => "put_f32",
        Type::F64 => "put_f64",
        Type::Str => "put_interned",
        Type::Function => {
            out.code.push_symbol(Symbol::Data(ConstantData::Names));
            "put_list_entry"
        }
        Type::Stack => {
            out.code.push_symbol(Symbol::Data(ConstantData::Names));
            out.code.push_i32(out.cx.layout.root);
            "put_stack"
        }
        Type::Shadow => {
            unpack_shadow(out, value);
            out.code.push_symbol(Symbol::Data(ConstantData::Names));
            "put_shadow"
        }
        _ => {
            convert_bits(&mut out.code, value.ty, ValType::I64);
            out.code.push_i32(if ty.is_signed() { 32 << u32::from(ty.is_wide()) } else { 0 });
            "put_integer"
        }
    }
}

/// Replaces the shadow on the stack, which `shadow` holds too, by its function, its offset, and its successor or -1.
fn unpack_shadow(out: &mut ObjectBuilder, shadow: Local) {
    out.code.sink().i32_wrap_i64().i32_const(15).i32_and();
    let kind = out.code.spill_to_local(ValType::I32).index;
    out.code.sink().local_get(shadow.index).i64_const(32).i64_shr_u().i32_wrap_i64();
    let offset = out.code.spill_to_local(ValType::I32).index;
    out.code.sink().local_get(offset).local_get(kind).local_get(offset).select();
    let key = out.code.spill_to_local(ValType::I32);
    lookup::push_lookup(out, LookupTable::Owners, key);
    out.code.sink().local_get(offset).local_get(shadow.index).i32_wrap_i64().i32_const(4).i32_shr_u().i32_const(-1);
    out.code.push_i32(Kind::WITH_SUCCESSORS.iter().map(|&kind| 1 << kind as u32).sum());
    out.code.sink().local_get(kind).i32_shr_u().i32_const(1).i32_and().select();
}
