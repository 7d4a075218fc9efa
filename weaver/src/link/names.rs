//! Rewrites the name section: functions and labels get their new indices, and added functions get names.

use super::encoding::{Chunks, concatenate_vectors, encode_chunk, frame_section};
use super::linker::{Linker, WovenFunction};
use crate::program::{Body, FuncIdx, VALIDATED};
use std::collections::BTreeMap;
use wasm_encoder::{IndirectNameMap, NameMap};
use wasmparser::{BinaryReader, Operator, OperatorsReader};

const FUNCTION_NAMES: u8 = 1;
const LOCAL_NAMES: u8 = 2;
const LABEL_NAMES: u8 = 3;

/// `None` if the output has no name section.
pub fn rewrite_name_section<'c>(linker: &'c Linker) -> Option<Chunks<'c>> {
    let program = linker.cx.program;
    if linker.cx.aspects.options.strip {
        return None;
    }
    let mut subsections: BTreeMap<u8, Chunks> = BTreeMap::new();
    let mut reader = program.reader(program.custom("name").map_or(0..0, |section| section.contents.clone()));
    let mut function_names = &[0][..];
    // Like engines, this ignores the rest of a name section after a corrupt subsection.
    while let Ok((id, bytes)) = read_subsection(&mut reader) {
        match id {
            FUNCTION_NAMES => function_names = bytes,
            LOCAL_NAMES | LABEL_NAMES => {
                _ = subsections.insert(id, vec![encode_chunk(rewrite_inner_names(linker, bytes, id == LABEL_NAMES))])
            }
            _ => _ = subsections.insert(id, vec![bytes.into()]),
        }
    }
    subsections.insert(FUNCTION_NAMES, rewrite_function_names(linker, function_names));
    Some(subsections.into_iter().flat_map(|(id, contents)| frame_section(id, None, contents)).collect())
}

fn read_subsection<'a>(reader: &mut BinaryReader<'a>) -> wasmparser::Result<(u8, &'a [u8])> {
    let (id, size) = (reader.read_u8()?, reader.read_var_u32()?);
    Ok((id, reader.read_bytes(size as usize)?))
}

fn rewrite_function_names<'c>(linker: &'c Linker, original: &'c [u8]) -> Chunks<'c> {
    let (cx, function_count) = (linker.cx, linker.cx.program.function_count());
    let mut added_names = NameMap::new();
    (cx.functions.first_added()..)
        .zip(&linker.added)
        .for_each(|(index, function)| added_names.append(index, &function.name));
    let is_valid = |map: wasmparser::NameMap| {
        map.into_iter().all(|naming| naming.is_ok_and(|naming| naming.index < function_count))
    };
    let is_unchanged = cx.functions.is_identity() && cx.aspects.options.names.is_none();
    if is_unchanged && wasmparser::NameMap::new(BinaryReader::new(original, 0)).is_ok_and(is_valid) {
        return concatenate_vectors(original.into(), encode_chunk(added_names));
    }
    let mut kept_names = NameMap::new();
    for function in
        (0..function_count).map(FuncIdx).filter(|function| cx.functions.supplied.binary_search(function).is_err())
    {
        if let Some(name) = cx.program.names().functions.declared_name(function.0) {
            kept_names.append(cx.functions.output(function).0, name);
        }
    }
    concatenate_vectors(encode_chunk(kept_names), encode_chunk(added_names))
}

/// Rewrites the names of locals or labels, which follow a function's code if that moves to another function.
fn rewrite_inner_names(linker: &Linker, original: &[u8], are_labels: bool) -> IndirectNameMap {
    let (cx, mut maps) = (linker.cx, BTreeMap::new());
    let entries =
        wasmparser::IndirectNameMap::new(BinaryReader::new(original, 0)).into_iter().flatten().map_while(Result::ok);
    for entry in entries.filter(|entry| entry.index < cx.program.function_count()) {
        let (function, mut names) = (FuncIdx(entry.index), NameMap::new());
        let woven = linker.find_woven(function);
        let new_indices =
            woven.filter(|woven| are_labels && woven.body.is_some()).map(|woven| map_labels(linker, function, woven));
        for naming in entry.names.into_iter().map_while(Result::ok) {
            if let Some(index) =
                new_indices.as_ref().map_or(Some(naming.index), |indices| *indices.get(naming.index as usize)?)
            {
                names.append(index, naming.name);
            }
        }
        maps.insert(woven.map_or(cx.functions.output(function), |woven| woven.body_function_index), names);
    }
    let mut rewritten = IndirectNameMap::new();
    maps.iter().for_each(|(index, names)| rewritten.append(index.0, names));
    rewritten
}

/// The index that each label of `function` has in the woven code, where added blocks count too.
fn map_labels(linker: &Linker, function: FuncIdx, woven: &WovenFunction) -> Vec<Option<u32>> {
    let (program, code) = (linker.cx.program, linker.get_body_code(woven));
    let bytes = [&code.bytes[..], &program.bytes[code.input_suffix.clone()]].concat();
    let operators =
        OperatorsReader::new(BinaryReader::new_features(&bytes, 0, crate::program::FEATURES)).into_iter_with_offsets();
    let get_opener_offset = |(operator, offset): (Operator, usize)| {
        use Operator::{Block, If, Loop, Try, TryTable};
        matches!(operator, Block { .. } | Loop { .. } | If { .. } | Try { .. } | TryTable { .. })
            .then_some(offset as u32)
    };
    let opener_offsets: Vec<_> =
        operators.map(|operator| operator.expect(VALIDATED)).filter_map(get_opener_offset).collect();
    let find_label = |offset| Some(opener_offsets.binary_search(&woven.map_offset(offset)?.output).ok()? as u32);
    let body = Body::decode(program, function);
    body.instrs.iter().filter(|instr| instr.opcode.opens_block()).map(|instr| find_label(instr.offset)).collect()
}
