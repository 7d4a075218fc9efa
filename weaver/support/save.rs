//! Writes the instance's state to a file through WASI, for `--save-state`.
//!
//! The start of the program's memory is the scratch space, and its contents are saved in locals of recursive calls. So
//! saving needs no private memory, and does not modify the state that it saves.

use crate::host::{fd_write, load_u8, load_u64, stderr_descriptor, store_u8, store_u64};

#[link(wasm_import_module = "host")]
unsafe extern "C" {
    safe fn fd_prestat_get(descriptor: u32, prestat: u32) -> u32;
    safe fn fd_prestat_dir_name(descriptor: u32, name: u32, length: u32) -> u32;
    safe fn path_open(
        directory: u32,
        lookup: u32,
        path: u32,
        length: u32,
        open: u32,
        rights: u64,
        inherited: u64,
        flags: u32,
        descriptor: u32,
    ) -> u32;
    safe fn fd_close(descriptor: u32) -> u32;
    safe fn path_rename(
        directory: u32,
        old: u32,
        old_length: u32,
        new_directory: u32,
        new: u32,
        new_length: u32,
    ) -> u32;
    safe fn path_unlink_file(directory: u32, path: u32, length: u32) -> u32;
}

#[link(wasm_import_module = "weave")]
unsafe extern "C" {
    safe fn state_word(index: u32) -> u64;
    /// Returns word `index` of a text that has the path, `.tmp`, and an error message. The message ends with two digits
    /// for the errno, `)` and a newline.
    safe fn save_path(index: u32) -> u64;
}

/// The addresses below `TEXT` hold one iovec and the results of WASI calls.
const TEXT: u32 = 16;
const BUFFER: u32 = TEXT + crate::abi::SAVE_PATH_BYTES;
const BUFFER_WORDS: u32 = 256;
const SUFFIX_BYTES: u32 = ".tmp".len() as u32;
const ENOTCAPABLE: u32 = 76;

#[unsafe(no_mangle)]
pub extern "C" fn save_state(path_bytes: u32, text_bytes: u32, is_absolute: bool) {
    // Reading word 0 runs pending advice, which must happen before the program's memory is overwritten.
    state_word(0);
    run_with_borrowed_memory(BUFFER / 8 + BUFFER_WORDS, path_bytes, text_bytes, is_absolute, false);
}

/// Removes the file of an earlier run, which would be counted if this run trapped before it could save.
#[unsafe(no_mangle)]
pub extern "C" fn remove_stale_state(path_bytes: u32, text_bytes: u32, is_absolute: bool) {
    run_with_borrowed_memory(BUFFER / 8 + BUFFER_WORDS, path_bytes, text_bytes, is_absolute, true);
}

/// Saves the first `words` words of the program's memory, one in each recursive call, and restores them on return.
/// The innermost call removes the state file if `is_removal`, and otherwise writes it.
#[inline(never)]
fn run_with_borrowed_memory(words: u32, path_bytes: u32, text_bytes: u32, is_absolute: bool, is_removal: bool) {
    if let Some(word) = words.checked_sub(1) {
        let saved_word = load_u64(8 * word as u64);
        run_with_borrowed_memory(word, path_bytes, text_bytes, is_absolute, is_removal);
        return store_u64(8 * word as u64, saved_word);
    }
    (0..text_bytes.div_ceil(8)).for_each(|word| store_u64((TEXT + 8 * word).into(), save_path(word)));
    if is_removal {
        // If this fails for an existing file, saving fails too, and reports the error.
        if let Some((directory, prefix_bytes)) = find_preopen(path_bytes, is_absolute) {
            path_unlink_file(directory, TEXT + prefix_bytes, path_bytes - prefix_bytes);
        }
        return;
    }
    let error = write_state_file(path_bytes, is_absolute);
    if error != 0 {
        store_u8((TEXT + text_bytes - 4).into(), b'0' as u32 + error / 10 % 10);
        store_u8((TEXT + text_bytes - 3).into(), b'0' as u32 + error % 10);
        write_all(stderr_descriptor(), TEXT + path_bytes + SUFFIX_BYTES, text_bytes - path_bytes - SUFFIX_BYTES);
    }
}

/// Writes a temporary file and renames it. Returns zero or a WASI errno.
fn write_state_file(path_bytes: u32, is_absolute: bool) -> u32 {
    const CREATE_AND_TRUNCATE: u32 = 1 | 8;
    const WRITE: u64 = 1 << 6;
    let Some((directory, prefix_bytes)) = find_preopen(path_bytes, is_absolute) else { return ENOTCAPABLE };
    let (path, length) = (TEXT + prefix_bytes, path_bytes - prefix_bytes);
    let mut error = path_open(directory, 0, path, length + SUFFIX_BYTES, CREATE_AND_TRUNCATE, WRITE, 0, 0, 8);
    if error != 0 {
        return error;
    }
    let (file, words) = (load_u64(8) as u32, state_word(2) as u32);
    let mut written_words = 0;
    while written_words < words && error == 0 {
        let count = (words - written_words).min(BUFFER_WORDS);
        (0..count).for_each(|word| store_u64((BUFFER + 8 * word).into(), state_word(written_words + word)));
        (error, written_words) = (write_all(file, BUFFER, 8 * count), written_words + count);
    }
    error = error.max(fd_close(file));
    if error == 0 {
        error = path_rename(directory, path, length + SUFFIX_BYTES, directory, path, length);
    }
    if error != 0 {
        path_unlink_file(directory, path, length + SUFFIX_BYTES);
    }
    error
}

/// Finds the preopened directory whose name is the longest prefix of the path, as wasi-libc does. Returns its
/// descriptor and the length of that prefix.
#[inline(always)]
fn find_preopen(path_bytes: u32, is_absolute: bool) -> Option<(u32, u32)> {
    let byte = |address: u32| load_u8(address.into()) as u8;
    let (mut best, mut best_rank) = (None, 0);
    // The program may have closed some preopens, so the search continues after an invalid descriptor.
    for directory in 3..256 {
        if fd_prestat_get(directory, 0) != 0 {
            continue;
        }
        let length = (load_u64(0) >> 32) as u32;
        if length > 8 * BUFFER_WORDS || fd_prestat_dir_name(directory, BUFFER, length) != 0 {
            continue;
        }
        let (mut start, mut end) = (BUFFER, BUFFER + length);
        let is_same_path_kind = (length > 0 && byte(start) == b'/') == is_absolute;
        while end > start && matches!(byte(end - 1), 0 | b'/') {
            end -= 1;
        }
        while start < end
            && (byte(start) == b'/' || byte(start) == b'.' && (start + 1 == end || byte(start + 1) == b'/'))
        {
            start += 1;
        }
        let length = end - start;
        let is_prefix = length < path_bytes && (0..length).all(|offset| byte(start + offset) == byte(TEXT + offset));
        let rank = 1 + 2 * length + u32::from(is_same_path_kind);
        if is_prefix && (length == 0 || byte(TEXT + length) == b'/') && rank > best_rank {
            (best, best_rank) = (Some((directory, length + u32::from(length > 0))), rank);
        }
    }
    best
}

/// Returns zero or a WASI errno.
fn write_all(descriptor: u32, mut start: u32, mut length: u32) -> u32 {
    const EIO: u32 = 29;
    while length > 0 {
        store_u64(0, start as u64 | (length as u64) << 32);
        match (fd_write(descriptor, 0, 1, 8), (load_u64(8) as u32).min(length)) {
            (0, 0) => return EIO,
            (0, written) => (start, length) = (start + written, length - written),
            (error, _) => return error,
        }
    }
    0
}
