//! Copies a snapshot of state out of an instance, one 64-bit word per call. Only its length is interpreted.

use std::collections::TryReserveError;

/// The index of the header word that holds the length of the snapshot, in words.
const LENGTH_WORD_INDEX: usize = 2;

/// The reason that state could not be saved.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The instance has no export `weave:state`.
    #[error("the module is not woven")]
    NotWoven,
    /// The component instance has no export `weave-state`.
    #[error("the component is not woven, or its aspects report no state")]
    NoComponentState,
    /// The engine does not have `Config::coredump_on_trap` enabled.
    #[error("reading the state of a stopped component requires `Config::coredump_on_trap`")]
    CoreDumpsDisabled,
    /// The buffer for the snapshot could not be allocated.
    #[error("out of memory: cannot allocate a copy of the state")]
    OutOfMemory(#[source] TryReserveError),
    /// A call into the instance failed.
    #[error("{0:#}")]
    Engine(wasmtime::Error),
}

// `#[from]` requires `std::error::Error`, which `wasmtime::Error` does not implement.
impl From<wasmtime::Error> for Error {
    fn from(error: wasmtime::Error) -> Error {
        Error::Engine(error)
    }
}

/// Calls `read_word` with each word index of the snapshot in order, and returns the words as little-endian bytes.
pub fn copy_snapshot(mut read_word: impl FnMut(u32) -> wasmtime::Result<u64>) -> Result<Vec<u8>, Error> {
    let (mut bytes, mut word_count) = (Vec::new(), LENGTH_WORD_INDEX + 1);
    let mut index = 0;
    while index < word_count {
        let word = read_word(index as u32)?;
        bytes.extend(word.to_le_bytes());
        if index == LENGTH_WORD_INDEX {
            word_count = word as usize;
            bytes.try_reserve_exact(word_count.saturating_mul(8)).map_err(Error::OutOfMemory)?;
        }
        index += 1;
    }
    Ok(bytes)
}
