//! Hash maps from a key of `N` words to one word, with linear probing and a load factor of at most 1/2.

use crate::heap::{acquire, release};

#[repr(C)]
pub struct Map {
    slots: u32,
    capacity: u32,
    length: u32,
}

#[repr(C)]
#[derive(Clone, Copy)]
struct Slot<const N: usize> {
    value: u64,
    used: u64,
    key: [u64; N],
}

impl Map {
    fn hash_to_index<const N: usize>(&self, key: [u64; N]) -> u32 {
        let hash = key
            .iter()
            .fold(0, |hash: u64, word| (hash.rotate_left(29) ^ word ^ word >> 29).wrapping_mul(0x9e37_79b9_7f4a_7c15));
        (((hash >> 32) * self.capacity as u64) >> 32) as u32
    }

    unsafe fn get_slot<const N: usize>(&self, index: u32) -> &'static mut Slot<N> {
        &mut *(self.slots as *mut Slot<N>).add(index as usize)
    }

    /// Returns the index of the slot that has `key`, or else of the free slot for it. The capacity must not be zero.
    #[inline(always)]
    unsafe fn probe<const N: usize>(&self, key: [u64; N]) -> u32 {
        let mut index = self.hash_to_index(key);
        loop {
            let slot = self.get_slot::<N>(index);
            if slot.used == 0 || (0..N).all(|word| slot.key[word] == key[word]) {
                return index;
            }
            index = (index + 1) & (self.capacity - 1);
        }
    }

    #[inline(always)]
    pub unsafe fn find<const N: usize>(&self, key: [u64; N]) -> Option<&'static mut u64> {
        let slot = (self.length != 0).then(|| self.get_slot::<N>(self.probe(key)))?;
        (slot.used != 0).then_some(&mut slot.value)
    }

    /// Returns the value for `key`, after inserting zero if the key is absent.
    #[inline(always)]
    pub unsafe fn entry<const N: usize>(&mut self, key: [u64; N]) -> &'static mut u64 {
        if self.length * 2 >= self.capacity {
            self.grow::<N>();
        }
        let slot = self.get_slot::<N>(self.probe(key));
        if slot.used == 0 {
            *slot = Slot { value: 0, used: 1, key };
            self.length += 1;
        }
        &mut slot.value
    }

    #[cold]
    #[inline(never)]
    unsafe fn grow<const N: usize>(&mut self) {
        let capacity = (self.capacity * 2).max(8);
        let slots = acquire(capacity as u64 * size_of::<Slot<N>>() as u64);
        let old = core::mem::replace(self, Map { slots, capacity, length: self.length });
        old.drain::<N>(|key, value| *self.get_slot(self.probe(key)) = Slot { value, used: 1, key });
    }

    /// Uses backward-shift deletion, so that no tombstones are needed.
    pub unsafe fn remove<const N: usize>(&mut self, key: [u64; N]) {
        if self.find(key).is_none() {
            return;
        }
        let (mask, mut gap) = (self.capacity - 1, self.probe(key));
        let mut index = (gap + 1) & mask;
        while self.get_slot::<N>(index).used != 0 {
            if index.wrapping_sub(self.hash_to_index(self.get_slot::<N>(index).key)) & mask
                >= index.wrapping_sub(gap) & mask
            {
                *self.get_slot::<N>(gap) = *self.get_slot(index);
                gap = index;
            }
            index = (index + 1) & mask;
        }
        self.get_slot::<N>(gap).used = 0;
        self.length -= 1;
    }

    pub fn len(&self) -> u32 {
        self.length
    }

    pub fn take(&mut self) -> Map {
        core::mem::replace(self, Map { slots: 0, capacity: 0, length: 0 })
    }

    /// Visits every entry, and then frees the map.
    pub unsafe fn drain<const N: usize>(mut self, mut visit: impl FnMut([u64; N], u64)) {
        let slots = (0..self.capacity).map(|index| self.get_slot::<N>(index));
        slots.filter(|slot| slot.used != 0).for_each(|slot| visit(slot.key, slot.value));
        self.clear::<N>();
    }

    unsafe fn clear<const N: usize>(&mut self) {
        release(self.slots, self.capacity * size_of::<Slot<N>>() as u32);
        self.take();
    }
}

macro_rules! exports {
    ($words:literal: $($word:ident)*) => {
        const _: () = {
            #[unsafe(export_name = concat!("map_entry", $words))]
            unsafe extern "C" fn entry(map: &mut Map, $($word: u64),*) -> &'static mut u64 {
                map.entry([$($word),*])
            }

            /// Returns address zero for an absent key. That address always holds zero.
            #[unsafe(export_name = concat!("map_find", $words))]
            unsafe extern "C" fn find(map: &Map, $($word: u64),*) -> Option<&'static mut u64> {
                map.find([$($word),*])
            }

            #[unsafe(export_name = concat!("map_remove", $words))]
            unsafe extern "C" fn remove(map: &mut Map, $($word: u64),*) {
                map.remove([$($word),*])
            }

            #[unsafe(export_name = concat!("map_clear", $words))]
            unsafe extern "C" fn clear(map: &mut Map) {
                map.clear::<$words>()
            }
        };
    };
}
exports!(1: a);
exports!(2: a b);
exports!(3: a b c);
exports!(4: a b c d);
