//! Saved state. Real state is large and mostly zero, so the input is also applied to it as a list of word edits.

#![no_main]

use fuzzing::saved_state::{STATE, WOVEN, read_state};
use std::sync::LazyLock;

/// The offset of each 32-bit word that is not zero, or is near one that is not.
static EDIT_OFFSETS: LazyLock<Vec<usize>> = LazyLock::new(|| {
    let is_used = |&offset: &usize| STATE[offset.saturating_sub(8)..].iter().take(20).any(|&byte| byte != 0);
    (0..STATE.len()).step_by(4).filter(is_used).collect()
});

libfuzzer_sys::fuzz_target!(init: fuzzing::seeds::write_corpus("state", [&STATE[..120]]), |input: &[u8]| {
    read_state(&WOVEN, input);
    let mut state = STATE.clone();
    for [low, high, word @ ..] in input.as_chunks::<6>().0 {
        let offset = EDIT_OFFSETS[usize::from(u16::from_le_bytes([*low, *high])) % EDIT_OFFSETS.len()];
        state[offset..offset + 4].copy_from_slice(word);
    }
    read_state(&WOVEN, &state);
});
