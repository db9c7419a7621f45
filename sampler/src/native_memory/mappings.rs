//! The sampled mappings, and how much of each is still mapped.
//!
//! Any part of a mapping may be unmapped, by any thread. So each has 64 evenly spaced marks at a random offset, and a bit
//! for each that is still mapped: one atomic operation takes a range out, and the bits that are left weigh what remains.

use core::ops::Range;
use core::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};

use super::slot::{Claim, Occupancy};
use crate::random::Random;

/// How many slots there are.
pub(super) const SLOTS: usize = 4096;
/// The most that it should hold. Every `mmap` and `munmap` looks at each, which takes about as long as the call.
pub(super) const MOST: u64 = 2048;
/// How many marks a mapping has.
pub(super) const MARKS: u32 = u64::BITS;

struct Slot {
    claim: Claim,
    marks: AtomicU64,
}

/// The table. All zeros is an empty one.
pub(super) struct Mappings {
    /// The start and end of each. The end is 0 unless the slot is complete.
    ranges: [[AtomicUsize; 2]; SLOTS],
    slots: [Slot; SLOTS],
    /// No slot from this one on has been used.
    used: AtomicUsize,
    pub occupancy: Occupancy,
}

/// The marks of a mapping that lie below an address.
fn marks_below(address: usize, mapping: &Range<usize>, serial: u64) -> u64 {
    let length = mapping.len() as u64;
    let offset = (address.saturating_sub(mapping.start) as u64).min(length);
    let phase = Random::fixed(serial).below(length);
    let count = offset.saturating_mul(MARKS.into()).saturating_add(phase).checked_div(length).unwrap_or(0);
    !u64::MAX.checked_shl(count as u32).unwrap_or(0)
}

impl Mappings {
    /// Adds a mapping, and gives its slot.
    pub fn insert(&self, range: Range<usize>, serial: u64) -> Option<usize> {
        let index = self.slots.iter().position(|slot| slot.claim.take(serial, &self.occupancy))?;
        let [start, end] = self.ranges.get(index)?;
        self.used.fetch_max(index.wrapping_add(1), SeqCst);
        self.slots.get(index)?.marks.store(u64::MAX, SeqCst);
        start.store(range.start, SeqCst);
        end.store(range.end, SeqCst);
        Some(index)
    }

    /// Takes a range out of the mappings whose serial numbers are below `before`.
    pub fn unmap(&self, range: Range<usize>, before: u64) {
        for (index, [start, end]) in self.ranges.iter().enumerate().take(self.used.load(SeqCst)) {
            if range.start < end.load(SeqCst) && start.load(SeqCst) < range.end {
                self.cut(index, &range, before);
            }
        }
    }

    fn cut(&self, index: usize, range: &Range<usize>, before: u64) -> Option<()> {
        let (slot, [start, end]) = (self.slots.get(index)?, self.ranges.get(index)?);
        let serial = slot.claim.holder().filter(|&serial| serial < before)?;
        // The end is written last, so it is read first.
        let end = end.load(SeqCst);
        let mapping = start.load(SeqCst)..end;
        let gone = marks_below(range.end, &mapping, serial) & !marks_below(range.start, &mapping, serial);
        if gone != 0 && slot.claim.holder()? == serial && slot.marks.fetch_and(!gone, SeqCst) & !gone == 0 {
            self.remove(index, serial);
        }
        Some(())
    }

    /// Frees a slot, if this serial number still holds it.
    #[inline(never)]
    pub fn remove(&self, index: usize, serial: u64) {
        if let (Some(slot), Some([_, end])) = (self.slots.get(index), self.ranges.get(index)) {
            slot.claim.give_up(serial, &self.occupancy, || end.store(0, SeqCst));
        }
    }

    /// A slot's claim.
    pub fn claim(&self, index: usize) -> Option<&Claim> {
        self.slots.get(index).map(|slot| &slot.claim)
    }

    /// How many of a slot's marks are still mapped.
    pub fn marks(&self, index: usize) -> u32 {
        self.slots.get(index).map_or(0, |slot| slot.marks.load(SeqCst).count_ones())
    }
}
