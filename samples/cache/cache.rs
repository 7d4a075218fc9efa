//! A set-associative cache that evicts the least recently used line, as a library for advice.
//!
//! The weaver merges it into the program with a separate memory, so it does not affect the accesses that it measures.

#![no_std]
// An instance has one thread and nothing calls back, so no two exports are live at once.
#![allow(static_mut_refs)]

/// The most lines that a cache can have: 4 MiB of 64-byte lines.
const MAX_LINES: usize = 1 << 16;

struct Cache {
    /// The logarithm of a line's size.
    line_bits: u32,
    sets: u64,
    ways: usize,
    /// The ways of each set, most recently used first. Each holds its line's number plus one, or zero.
    tags: [u64; MAX_LINES],
    hits: u64,
    misses: u64,
}

static mut CACHE: Cache = Cache { line_bits: 0, sets: 0, ways: 0, tags: [0; _], hits: 0, misses: 0 };

fn cache() -> &'static mut Cache {
    // SAFETY: see the top of the file.
    unsafe { &mut CACHE }
}

impl Cache {
    /// Makes a line the most recently used of its set, and returns whether it was a hit.
    fn touch(&mut self, line: u64) -> bool {
        let (first, tag) = ((line & (self.sets - 1)) as usize * self.ways, line.wrapping_add(1));
        let mut displaced = tag;
        for way in self.tags.iter_mut().skip(first).take(self.ways) {
            displaced = core::mem::replace(way, displaced);
            if displaced == tag {
                return true;
            }
        }
        false
    }
}

/// Clears the cache and sets its geometry. It must be called before `access`.
/// Returns 0, and changes nothing, unless the line's size and the number of sets are powers of two that fit.
#[unsafe(no_mangle)]
extern "C" fn configure(line_bytes: u32, sets: u32, ways: u32) -> u32 {
    let lines = u64::from(sets) * u64::from(ways);
    if !line_bytes.is_power_of_two() || !sets.is_power_of_two() || !(1..=MAX_LINES as u64).contains(&lines) {
        return 0;
    }
    let cache = cache();
    (cache.line_bits, cache.sets, cache.ways) = (line_bytes.ilog2(), sets.into(), ways as usize);
    (cache.hits, cache.misses) = (0, 0);
    cache.tags[..lines as usize].fill(0);
    1
}

/// Simulates an access of `size` bytes: a hit or a miss for each line that it spans. Returns the number of misses.
#[unsafe(no_mangle)]
extern "C" fn access(address: u64, size: u32) -> u32 {
    let cache = cache();
    let Some(beyond_first) = size.checked_sub(1) else { return 0 };
    let mut missed = 0;
    for line in address >> cache.line_bits..=address.saturating_add(beyond_first.into()) >> cache.line_bits {
        if cache.touch(line) { cache.hits += 1 } else { missed += 1 }
    }
    cache.misses += u64::from(missed);
    missed
}

#[unsafe(no_mangle)]
extern "C" fn hits() -> u64 {
    cache().hits
}

#[unsafe(no_mangle)]
extern "C" fn misses() -> u64 {
    cache().misses
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    core::arch::wasm32::unreachable()
}
