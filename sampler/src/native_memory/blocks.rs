//! The sampled blocks of `malloc` that have not been freed, by address.
//!
//! A block enters after the allocator has returned it, and leaves before the allocator gets it back, so the table never
//! confuses two uses of one address.

use core::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed, Ordering::SeqCst};

use super::slot::{Claim, Occupancy};
use crate::arch::CacheAligned;

const BUCKETS: usize = 8192;
const WAYS: usize = 8;
/// How many slots there are.
pub(super) const SLOTS: usize = BUCKETS * WAYS;
/// The most that it should hold. At one to a bucket, one block in 100,000 finds its bucket full.
pub(super) const MOST: u64 = BUCKETS as u64;
const EACH_BYTE: u64 = u64::MAX / 0xFF;

struct Slot {
    claim: Claim,
    address: AtomicUsize,
}

/// The table. All zeros is an empty one.
pub(super) struct Blocks {
    /// For each bucket, a byte of each way's hash, or 0. Nearly every free reads one of these words, and no more.
    tags: CacheAligned<[AtomicU64; BUCKETS]>,
    slots: [Slot; SLOTS],
    pub occupancy: Occupancy,
}

/// An address's bucket and tag.
#[inline(always)]
fn hash(address: usize) -> (usize, u64) {
    // One multiplication would crowd the blocks of some sizes, which are evenly spaced, into a few buckets.
    let mixed = (address as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    let mixed = (mixed ^ mixed >> 32).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    ((mixed >> const { u64::BITS - BUCKETS.ilog2() }) as usize, (mixed >> 40) & 0xFF | 0x80)
}

fn tag_shift(index: usize) -> u32 {
    ((index % WAYS) as u32).wrapping_mul(u8::BITS)
}

impl Blocks {
    /// False for nearly every address that is not in the table.
    #[inline(always)]
    pub fn may_hold(&self, address: usize) -> bool {
        let (bucket, tag) = hash(address);
        let tags = self.tags.0.get(bucket).map_or(0, |tags| tags.load(Relaxed));
        let differences = tags ^ tag.wrapping_mul(EACH_BYTE);
        differences.wrapping_sub(EACH_BYTE) & !differences & EACH_BYTE << 7 != 0
    }

    fn bucket(&self, address: usize) -> impl Iterator<Item = (usize, &Slot)> {
        let first = hash(address).0.wrapping_mul(WAYS);
        (first..first.wrapping_add(WAYS)).filter_map(|index| Some((index, self.slots.get(index)?)))
    }

    /// Adds a block, and gives its slot.
    pub fn insert(&self, address: usize, serial: u64) -> Option<usize> {
        let (index, slot) =
            self.bucket(address).find(|(_, slot)| slot.claim.take(serial, &self.occupancy))?;
        slot.address.store(address, SeqCst);
        let tags = self.clear_tag(index)?;
        tags.fetch_or(hash(address).1.wrapping_shl(tag_shift(index)), SeqCst);
        Some(index)
    }

    fn clear_tag(&self, index: usize) -> Option<&AtomicU64> {
        let mask = !0xFFu64.wrapping_shl(tag_shift(index));
        self.tags.0.get(index / WAYS).inspect(|tags| _ = tags.fetch_and(mask, SeqCst))
    }

    /// Removes the blocks at an address whose serial numbers are below `before`.
    #[cold]
    #[inline(never)]
    pub fn remove_at(&self, address: usize, before: u64) {
        for (index, slot) in self.bucket(address) {
            // The holder is read first. If the address is then a later holder's, this one's removal does nothing.
            if let Some(serial) = slot.claim.holder()
                && serial < before
                && slot.address.load(SeqCst) == address
            {
                self.remove(index, serial);
            }
        }
    }

    /// Frees a slot, if this serial number still holds it.
    #[inline(never)]
    pub fn remove(&self, index: usize, serial: u64) {
        let Some(slot) = self.slots.get(index) else { return };
        slot.claim.give_up(serial, &self.occupancy, || {
            self.clear_tag(index);
            slot.address.store(0, SeqCst);
        });
    }

    /// A slot's claim.
    pub fn claim(&self, index: usize) -> Option<&Claim> {
        self.slots.get(index).map(|slot| &slot.claim)
    }
}
