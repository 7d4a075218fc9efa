//! Encodes sections as lists of chunks, most of which are borrowed from the input. So the module is never in memory twice.

use crate::program::VALIDATED;
use std::borrow::Cow;
use wasm_encoder::Encode;
use wasmparser::BinaryReader;

pub type Chunks<'c> = Vec<Cow<'c, [u8]>>;

pub fn encode_chunk(value: impl Encode) -> Cow<'static, [u8]> {
    let mut bytes = Vec::new();
    value.encode(&mut bytes);
    bytes.into()
}

pub fn count_bytes(chunks: &[Cow<[u8]>]) -> usize {
    chunks.iter().map(|chunk| chunk.len()).sum()
}

/// A section or subsection: its ID, its size, its name if it has one, and `contents`.
pub fn frame_section<'c>(id: u8, name: Option<&str>, mut contents: Chunks<'c>) -> Chunks<'c> {
    contents.splice(0..0, name.map(encode_chunk));
    contents.splice(0..0, [vec![id].into(), encode_chunk(count_bytes(&contents))]);
    contents
}

/// Splits the leading `u32`, a size or a count, from the bytes that follow it.
fn split_length(bytes: Cow<[u8]>) -> (u32, Cow<[u8]>) {
    let mut reader = BinaryReader::new(&bytes, 0);
    let (length, start) = (reader.read_var_u32().expect(VALIDATED), reader.current_position());
    match bytes {
        Cow::Borrowed(bytes) => (length, bytes[start..].into()),
        Cow::Owned(bytes) => (length, bytes[start..].to_vec().into()),
    }
}

/// The contents of a section that wasm-encoder built, without its size.
pub fn encode_contents(section: impl Encode) -> Cow<'static, [u8]> {
    split_length(encode_chunk(section)).1
}

/// Concatenates two encoded vectors, each a count and then its items.
pub fn concatenate_vectors<'c>(first: Cow<'c, [u8]>, second: Cow<'c, [u8]>) -> Chunks<'c> {
    let ((first_count, first_items), (second_count, second_items)) = (split_length(first), split_length(second));
    vec![encode_chunk(first_count + second_count), first_items, second_items]
}
