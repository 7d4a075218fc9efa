//! Interned strings. Those known at weave time keep the ids that the weaver gave them.

use crate::abi::{LINE, TEXTS};
use crate::heap::{Vector, allocate, get_bytes};
use crate::map::Map;
use crate::{TEXT_IDS, deref, known_texts};

/// The address of a string table: a count `n`, then `n + 1` offsets relative to that address, then the strings.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct List(u32);

impl List {
    unsafe fn count(self) -> u32 {
        *deref(self.0)
    }

    pub unsafe fn get(self, index: u32) -> &'static [u8] {
        let [start, end] = *deref::<[u32; 2]>(self.0 + 4 + 4 * index);
        get_bytes(self.0 + start, end - start)
    }
}

pub unsafe fn get(id: u32) -> &'static [u8] {
    if id < List(known_texts()).count() {
        return List(known_texts()).get(id);
    }
    let [start, length] = *deref::<[u32; 2]>(deref::<Vector>(TEXTS).start + 8 * id);
    get_bytes(start, length)
}

unsafe fn get_or_insert_id(text: &[u8], store_text: impl FnOnce() -> u32) -> u32 {
    let hash =
        text.iter().fold(0xcbf2_9ce4_8422_2325, |hash: u64, &byte| (hash ^ byte as u64).wrapping_mul(0x100_0000_01b3));
    let mut collisions = 0;
    loop {
        let entry = deref::<Map>(TEXT_IDS).entry([hash, collisions]);
        if *entry == 0 {
            let texts = deref::<Vector>(TEXTS);
            *deref(texts.extend(8)) = [store_text(), text.len() as u32];
            *entry = texts.length as u64 / 8;
            return *entry as u32 - 1;
        }
        if get(*entry as u32 - 1) == text {
            return *entry as u32 - 1;
        }
        collisions += 1;
    }
}

/// Returns the ID of the string at `address` in the program's memory.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn intern(address: u64, length: u64, is_nul_terminated: bool) -> u32 {
    let start = deref::<Vector>(LINE).length;
    crate::host::read_text(address, length, is_nul_terminated);
    intern_line(start)
}

/// Removes the text from `start` on from the line, and returns its ID.
#[unsafe(no_mangle)]
#[inline(never)]
pub unsafe extern "C" fn intern_line(start: u32) -> u32 {
    let known = List(known_texts());
    for id in deref::<Vector>(TEXTS).length / 8..known.count() {
        get_or_insert_id(known.get(id), || known.get(id).as_ptr() as u32);
    }
    let text = deref::<Vector>(LINE).slice_from(start);
    let id = get_or_insert_id(text, || {
        let copy = allocate(text.len() as u32);
        core::ptr::copy_nonoverlapping(text.as_ptr(), copy as *mut u8, text.len());
        copy
    });
    deref::<Vector>(LINE).length = start;
    id
}
