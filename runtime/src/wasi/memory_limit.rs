//! Limits the memory of a run. The limit applies to each memory, so advice state does not reduce the program's share.

use wasmparser::{Parser, Payload};

pub struct MemoryLimit {
    /// The limit on each memory or table.
    max_bytes: usize,
    /// The size of all memories and tables. It is limited to `2 * max_bytes`, so that many small ones are bounded too.
    total_bytes: usize,
    was_exceeded: bool,
}

impl MemoryLimit {
    pub fn new(max_bytes: Option<usize>) -> MemoryLimit {
        MemoryLimit { max_bytes: max_bytes.unwrap_or(usize::MAX), total_bytes: 0, was_exceeded: false }
    }

    /// Whether the limit has rejected a request to grow.
    pub fn was_exceeded(&self) -> bool {
        self.was_exceeded
    }

    /// `current`, `desired` and `maximum` are numbers of elements, each of `element_bytes` bytes.
    fn try_grow(&mut self, current: usize, desired: usize, maximum: Option<usize>, element_bytes: usize) -> bool {
        // A request above the module's declared maximum fails with or without the limit, so it is not recorded.
        if maximum.is_some_and(|maximum| desired > maximum) {
            return false;
        }
        let total_bytes = self.total_bytes.saturating_add((desired - current).saturating_mul(element_bytes));
        if desired.saturating_mul(element_bytes) > self.max_bytes || total_bytes > self.max_bytes.saturating_mul(2) {
            self.was_exceeded = true;
            return false;
        }
        self.total_bytes = total_bytes;
        true
    }

    /// Returns the declared maximum size of the shared memories of `wasm` in bytes, if it exceeds the limit.
    /// Wasmtime does not consult the limiter when a shared memory grows.
    pub fn find_oversized_shared_memory(&self, wasm: &[u8]) -> Option<u128> {
        if self.max_bytes == usize::MAX {
            return None;
        }
        let sections = Parser::new(0).parse_all(wasm).map_while(Result::ok).filter_map(|payload| match payload {
            Payload::MemorySection(section) => Some(section),
            _ => None,
        });
        let shared_memories = sections.flatten().flatten().filter(|memory| memory.shared);
        let declared_bytes = shared_memories
            .map(|memory| u128::from(memory.maximum.unwrap_or(0)) << memory.page_size_log2.unwrap_or(16))
            .sum();
        (declared_bytes > self.max_bytes as u128).then_some(declared_bytes)
    }
}

impl wasmtime::ResourceLimiter for MemoryLimit {
    fn memory_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> wasmtime::Result<bool> {
        Ok(self.try_grow(current, desired, maximum, 1))
    }

    fn table_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> wasmtime::Result<bool> {
        Ok(self.try_grow(current, desired, maximum, size_of::<usize>()))
    }
}
