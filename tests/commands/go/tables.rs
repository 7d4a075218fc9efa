//! Reads a small `pclntab`, whole and with each byte corrupted.

use format::FuncIdx;
use format::module::{ModuleIndex, to_binary};
use format::source::LineTable;

fn encode_words(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

/// Two functions, which start on line 10 of `main.go` and have the lines 11 and 12.
fn create_table() -> Vec<u8> {
    let create_record = |entry, name_offset| encode_words(&[entry, name_offset, 0, 0, 0, 1, 4, 0, 0, 10]);
    let parts = [
        b"main.main\0main.(*T).run\0".to_vec(),
        encode_words(&[0]),
        b"main.go\0".to_vec(),
        vec![0, 2, 3, 0, 24, 1, 2, 2, 0],
        [encode_words(&[0, 20, 1, 60, 2]), create_record(0, 0), create_record(1, 10)].concat(),
    ];
    let (mut table, mut offset) = (encode_words(&[0xffff_fff1, 0x0801_0000, 2, 0, 1, 0, 0, 0]), 72);
    for part in &parts {
        table.extend(encode_words(&[offset, 0]));
        offset += part.len() as u32;
    }
    [table, parts.concat()].concat()
}

fn create_module(table: &[u8]) -> Vec<u8> {
    let function = "(func (param i32) (result i32) (local i32) global.get 0 local.set 1
        block block block local.get 0 br_table 0 1 2 end nop end i32.const 0 return end unreachable)";
    let data: String = table.iter().map(|byte| format!("\\{byte:02x}")).collect();
    let text = format!(
        r#"(module (memory 1) (global (mut i32) (i32.const 0)) (table 4098 funcref) (elem (i32.const 4096) 0 1)
            {function} {function} (data (i32.const 4096) "{data}"))"#
    );
    to_binary(text.as_bytes()).unwrap().into_owned()
}

#[test]
fn stripped_module_has_names_and_lines() {
    let wasm = create_module(&create_table());
    let module = ModuleIndex::read(&wasm).unwrap();
    assert_eq!(module.names().functions.all_names(1), ["main.(*T).run", "main.__T_.run"]);
    let lines = LineTable::read(&module, &module, &[]);
    let mut numbers: Vec<_> =
        module.body(FuncIdx(1)).filter_map(|offset| Some(lines.find_location(offset as u32)?.line)).collect();
    numbers.dedup();
    assert_eq!((lines.files, numbers), (vec!["main.go".to_owned()], vec![10, 11, 12]));
}

#[test]
fn corrupt_table_never_panics() {
    let table = create_table();
    for (offset, byte) in (0..table.len()).flat_map(|offset| [0, 1, 0x7f, 0xff].map(|byte| (offset, byte))) {
        let mut corrupt = table.clone();
        corrupt[offset] = byte;
        for wasm in [create_module(&corrupt), create_module(&corrupt[..=offset])] {
            let module = ModuleIndex::read(&wasm).unwrap();
            LineTable::read(&module, &module, &[]);
        }
    }
}
