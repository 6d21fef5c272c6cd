//! Keeps a GPU's freed memory for later, and deals it out so that a step that repeats gets the same addresses.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

/// The driver aligns its blocks to this many bytes.
const MIN_BYTES: usize = 256;

#[derive(Default)]
pub struct Memory {
    /// The size of each block in use, and its count of owners.
    used: BTreeMap<u64, (usize, usize)>,
    /// Commands that are still queued may touch these.
    released: Vec<(u64, usize)>,
    pub released_bytes: usize,
    free: BTreeMap<usize, BinaryHeap<Reverse<u64>>>,
}

/// Rounds a size up by at most a quarter, so that blocks of near sizes serve for one another.
pub fn block_size(bytes: usize) -> usize {
    bytes.max(1).next_multiple_of((bytes.next_power_of_two() / 8).max(MIN_BYTES))
}

impl Memory {
    /// Returns the lowest free block of this [size](block_size). Which that is does not depend on the order of freeing.
    pub fn reuse(&mut self, size: usize) -> Option<u64> {
        let Reverse(address) = self.free.get_mut(&size)?.pop()?;
        self.adopt(address, size);
        Some(address)
    }

    pub fn adopt(&mut self, address: u64, size: usize) {
        self.used.insert(address, (size, 1));
    }

    /// Returns the start, the size and the owners of the block that holds an address.
    fn holding(&mut self, address: u64) -> Option<(u64, usize, &mut usize)> {
        let (&start, (size, owners)) = self.used.range_mut(..=address).next_back()?;
        (address - start < *size as u64).then_some((start, *size, owners))
    }

    /// Adds an owner, if the address is in one of these blocks.
    pub fn share(&mut self, address: u64) -> bool {
        self.holding(address).map(|(.., owners)| *owners += 1).is_some()
    }

    /// Takes one away likewise.
    pub fn release(&mut self, address: u64) -> bool {
        let Some((start, size, owners)) = self.holding(address) else { return false };
        *owners -= 1;
        if *owners == 0 {
            self.released_bytes += size;
            self.released.push((start, size));
            self.used.remove(&start);
        }
        true
    }

    /// Call it once the queued commands are on their way.
    pub fn recycle(&mut self) {
        self.released_bytes = 0;
        for (address, size) in self.released.drain(..) {
            self.free.entry(size).or_default().push(Reverse(address));
        }
    }

    /// Gives up the free blocks.
    pub fn drain(&mut self) -> impl Iterator<Item = u64> {
        std::mem::take(&mut self.free).into_values().flatten().map(|Reverse(address)| address)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_is_dealt_out_again_only_after_its_last_owner_and_the_queue_are_done_with_it() {
        let mut memory = Memory::default();
        [768, 256, 512].into_iter().for_each(|address| memory.adopt(address, 256));
        assert!(memory.share(600) && !memory.share(1024) && !memory.release(255));
        assert!([512, 768, 256].into_iter().all(|address| memory.release(address)));
        assert_eq!((memory.reuse(256), memory.released_bytes), (None, 512));
        memory.recycle();
        assert_eq!([512, 256, 256, 256].map(|size| memory.reuse(size)), [None, Some(256), Some(768), None]);
        memory.release(600);
        memory.recycle();
        assert_eq!(Vec::from_iter(memory.drain()), [512]);
        assert_eq!([0, 256, 257, 4097, 1 << 30].map(block_size), [256, 256, 512, 5120, 1 << 30]);
    }
}
