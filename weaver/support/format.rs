//! Appends values to the line buffer, formatted as Rust formats them.

use crate::abi::{LINE, Spec};
use crate::heap::{Vector, get_bytes};
use crate::stacks::Node;
use crate::texts::{self, List};
use crate::{deref, host};
use core::fmt::{self, Write};

fn get_line() -> &'static mut Vector {
    unsafe { deref(LINE) }
}

/// Inserts `count` copies of `c` at `offset` in the line.
unsafe fn insert(offset: u32, c: char, count: u32) {
    let end = get_line().length;
    let mut encoded = [0; 4];
    let encoded = c.encode_utf8(&mut encoded).as_bytes();
    (0..count).for_each(|_| get_line().append(encoded));
    let (tail_length, inserted_length) = (end - offset, get_line().length - end);
    let text = get_line().start + offset;
    core::ptr::copy(text as *const u8, (text + inserted_length) as *mut u8, tail_length as usize);
    get_bytes(text, inserted_length).iter_mut().zip(encoded.iter().cycle()).for_each(|(to, from)| *to = *from);
}

fn is_char_start(byte: u8) -> bool {
    byte & 0xc0 != 0x80
}

/// Pads the text from `start` on to `width`. For a number, `prefix_length` is the length of its sign and radix prefix.
unsafe fn pad(start: u32, spec: Spec, width: u32, prefix_length: Option<u32>) {
    let length = get_line().slice_from(start).iter().filter(|&&byte| is_char_start(byte)).count();
    let padding = width.min(u16::MAX as u32).saturating_sub(length as u32);
    let left_padding = match (spec.align, prefix_length) {
        (_, Some(prefix_length)) if spec.zeros => return insert(start + prefix_length, '0', padding),
        (b'>', _) | (0, Some(_)) => padding,
        (b'^', _) => padding / 2,
        _ => 0,
    };
    insert(start, spec.fill, left_padding);
    insert(get_line().length, spec.fill, padding - left_padding);
}

unsafe fn put_digits(value: u64, base: u64, first_letter: u8) {
    if value >= base {
        put_digits(value / base, base, first_letter);
    }
    let digit = (value % base) as u8;
    get_line().push(if digit < 10 { b'0' + digit } else { first_letter + digit - 10 });
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn put_plain(start: u32, length: u32) {
    get_line().append(get_bytes(start, length));
}

/// `signed_bits` is the width of a signed type, or zero for an unsigned one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn put_integer(mut value: u64, signed_bits: u32, spec: u64, width: u32) {
    let (spec, start) = (Spec::unpack(spec), get_line().length);
    let base = match spec.style {
        b'x' | b'X' => 16,
        b'o' => 8,
        b'b' => 2,
        _ => 10,
    };
    if base == 10 && signed_bits != 0 && value >> (signed_bits - 1) != 0 {
        value = value.wrapping_neg() & u64::MAX >> (64 - signed_bits);
        get_line().push(b'-');
    } else if spec.plus {
        get_line().push(b'+');
    }
    if spec.alternate && base != 10 {
        get_line().append(&[b'0', spec.style.to_ascii_lowercase()]);
    }
    let prefix_length = get_line().length - start;
    put_digits(value, base, if spec.style == b'X' { b'A' } else { b'a' });
    pad(start, spec, width, Some(prefix_length));
}

struct Line;

impl Write for Line {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        unsafe { get_line().append(text.as_bytes()) };
        Ok(())
    }
}

unsafe fn put_float<F>(value: F, spec: u64, width: u32)
where
    F: fmt::Display + fmt::Debug + fmt::LowerExp + fmt::UpperExp,
{
    let (spec, start) = (Spec::unpack(spec), get_line().length);
    let _ = match (spec.style, spec.precision.map(usize::from)) {
        (b'e', None) => write!(Line, "{value:e}"),
        (b'E', None) => write!(Line, "{value:E}"),
        (b'?', None) => write!(Line, "{value:?}"),
        (_, None) => write!(Line, "{value}"),
        (b'e', Some(digits)) => write!(Line, "{value:.*e}", digits.min(65_534)),
        (b'E', Some(digits)) => write!(Line, "{value:.*E}", digits.min(65_534)),
        (_, Some(digits)) => write!(Line, "{value:.digits$}"),
    };
    if spec.plus && !matches!(get_line().slice_from(start), [b'-' | b'N', ..]) {
        insert(start, '+', 1);
    }
    pad(start, spec, width, Some(matches!(get_line().slice_from(start), [b'-' | b'+', ..]).into()));
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn put_f32(value: f32, spec: u64, width: u32) {
    put_float(value, spec, width)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn put_f64(value: f64, spec: u64, width: u32) {
    put_float(value, spec, width)
}

/// Truncates, quotes and pads the text that `append` adds, as `spec` and `width` specify.
unsafe fn put_string(spec: u64, width: u32, append: impl FnOnce()) {
    let start = get_line().length;
    append();
    finish_string(start, Spec::unpack(spec), width);
}

#[inline(never)]
unsafe fn finish_string(start: u32, spec: Spec, width: u32) {
    let mut chars =
        (start..).zip(get_line().slice_from(start).iter()).filter(|indexed_byte| is_char_start(*indexed_byte.1));
    if let Some((end, _)) = spec.precision.and_then(|count| chars.nth(count.into())) {
        get_line().length = end;
    }
    if spec.style == b'?' {
        let end = get_line().length;
        get_line().push(b'"');
        let mut offset = start;
        while offset < end {
            offset += put_escaped(offset, end);
        }
        get_line().push(b'"');
        let quoted = get_line().length - end;
        core::ptr::copy((get_line().start + end) as *const u8, (get_line().start + start) as *mut u8, quoted as usize);
        get_line().length = start + quoted;
    }
    pad(start, spec, width, None);
}

/// Appends the character at `offset` in the line, escaping terminal control characters. Returns its length in bytes.
unsafe fn put_escaped(offset: u32, end: u32) -> u32 {
    // The bytes are copied, because appending may reallocate the line.
    let mut window = [0; 4];
    window.iter_mut().zip(offset..end).for_each(|(byte, from)| *byte = *deref(get_line().start + from));
    let Some(c) = window.utf8_chunks().next().and_then(|chunk| chunk.valid().chars().next()) else {
        get_line().append(b"\\x");
        put_digits(window[0].into(), 16, b'a');
        return 1;
    };
    match c {
        '"' | '\\' => get_line().append(&[b'\\', c as u8]),
        '\n' => get_line().append(b"\\n"),
        '\r' => get_line().append(b"\\r"),
        '\t' => get_line().append(b"\\t"),
        '\0' => get_line().append(b"\\0"),
        // Control characters, bidirectional formatting characters and line separators.
        '\x01'..' '
        | '\x7f'..='\u{9f}'
        | '\u{200e}'
        | '\u{200f}'
        | '\u{2028}'..='\u{202e}'
        | '\u{2066}'..='\u{2069}' => {
            get_line().append(b"\\u{");
            put_digits(c as u64, 16, b'a');
            get_line().push(b'}');
        }
        _ => window.iter().take(c.len_utf8()).for_each(|&byte| get_line().push(byte)),
    }
    c.len_utf8() as u32
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn put_bytes(start: u32, length: u32, spec: u64, width: u32) {
    put_string(spec, width, || put_plain(start, length))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn put_interned(id: u32, spec: u64, width: u32) {
    put_string(spec, width, || get_line().append(texts::get(id)))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn put_memory(address: u64, length: u64, is_nul_terminated: bool, spec: u64, width: u32) {
    put_string(spec, width, || host::read_text(address, length, is_nul_terminated))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn put_list_entry(index: u32, list: List, spec: u64, width: u32) {
    put_string(spec, width, || get_line().append(list.get(index)))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn put_shadow(function: u32, offset: u32, successor: i32, names: List, spec: u64, width: u32) {
    put_string(spec, width, || {
        get_line().append(names.get(function));
        if offset != 0 {
            get_line().append(b"@0x");
            put_digits(offset.into(), 16, b'a');
        }
        if offset != 0 && successor >= 0 {
            get_line().push(b'/');
            put_digits(successor as u64, 10, b'a');
        }
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn put_stack(stack: u32, names: List, root: u32, spec: u64, width: u32) {
    // Appends the reversed names from the innermost frame outwards, and then reverses the whole text.
    put_string(spec, width, || {
        let (start, mut node) = (get_line().length, stack);
        while node != 0 {
            names.get(deref::<Node>(root + node).function).iter().rev().for_each(|&byte| get_line().push(byte));
            node = deref::<Node>(root + node).parent;
            get_line().append(if node == 0 { b"" } else { b" > " });
        }
        get_line().slice_from(start).reverse();
        get_line().append(if stack == 0 { b"(instance)" } else { b"" });
    })
}

/// Returns the 32-bit word `index` of the line, which holds the trap message. Bytes past the end are zero.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn get_line_word(index: u32) -> u32 {
    let byte = |byte_index: u32| get_line().slice_from(0).get((index * 4 + byte_index) as usize).copied().unwrap_or(0);
    u32::from_le_bytes([byte(0), byte(1), byte(2), byte(3)])
}
