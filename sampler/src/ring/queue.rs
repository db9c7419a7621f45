//! One ring: a queue of records with one producer at a time, which claims it with a compare-and-swap and never waits.

use core::cell::UnsafeCell;
use core::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};

use crate::arch::CacheAligned;
use crate::capture::Workspace;
use crate::record::{CAPACITY, Writer};

/// A ring with less room than this is passed over.
const MIN_ROOM: usize = CAPACITY / 2;
/// A ring is crowded once this many of [`WINDOW`] records have each kept another processor out. The window is
/// long, so that chance does not reach this share in a long recording with half as much contention.
pub(super) const CROWDED: u32 = 64;
pub(super) const WINDOW: u32 = 1024;

/// A queue of records, each a word of length and then that many words. All zeros is an empty ring.
#[repr(C)]
pub struct Ring {
    /// 0, or 1 more than the number of the producer's processor.
    holder: AtomicUsize,
    /// Whether a handler on another processor has found the ring claimed.
    was_contended: AtomicBool,
    /// The words ever committed.
    head: AtomicUsize,
    /// The words ever consumed.
    tail: CacheAligned<AtomicUsize>,
    /// By event, the samples that had this ring as their home and found no room in any.
    pub(super) dropped: [AtomicU64; 1 << u8::BITS],
    contention: UnsafeCell<Contention>,
    words: [AtomicU64; CAPACITY],
    workspace: UnsafeCell<Workspace>,
}

// SAFETY: only a `Claim` reaches the cells, and a ring has one at a time.
unsafe impl Sync for Ring {}

/// How often a ring has been in the way lately.
#[derive(Default)]
struct Contention {
    /// The number of home rings under which these were counted.
    homes: usize,
    records: u32,
    contended: u32,
}

/// The right to produce, until it is dropped.
pub(crate) struct Claim<'a> {
    ring: &'a Ring,
    head: usize,
    limit: usize,
}

impl Ring {
    /// `None` if the ring is claimed already, or too full to try.
    #[inline]
    pub(crate) fn claim(&self, processor: usize) -> Option<Claim<'_>> {
        let own = processor.saturating_add(1);
        if let Err(holder) = self.holder.compare_exchange(0, own, Ordering::Acquire, Ordering::Relaxed) {
            // More rings would not help against a holder that was preempted on this same processor.
            if holder != own {
                self.was_contended.store(true, Ordering::Relaxed);
            }
            return None;
        }
        let head = self.head.load(Ordering::Relaxed);
        let claim =
            Claim { ring: self, head, limit: self.tail.0.load(Ordering::Acquire).wrapping_add(CAPACITY) };
        (claim.limit.wrapping_sub(head) >= MIN_ROOM).then_some(claim)
    }

    /// Appends every committed record to `words`. Only the collector calls this.
    pub fn consume(&self, words: &mut impl Extend<u64>) {
        let (tail, head) = (self.tail.0.load(Ordering::Relaxed), self.head.load(Ordering::Acquire));
        if tail != head {
            let word = |position: usize| {
                self.words.get(position % CAPACITY).map_or(0, |word| word.load(Ordering::Relaxed))
            };
            // A producer that was held up while its ring was zeroed commits a head that is far ahead.
            if head.wrapping_sub(tail) <= CAPACITY {
                words.extend((tail..head).map(word));
            }
            self.tail.0.store(head, Ordering::Release);
        }
    }
}

impl Claim<'_> {
    /// Writes one record, and says whether it fitted.
    #[inline]
    pub fn produce(&mut self, fill: impl FnOnce(&mut Writer, &mut Workspace)) -> bool {
        // SAFETY: this is the ring's one claim, and it is borrowed mutably.
        let workspace = unsafe { &mut *self.ring.workspace.get() };
        let (words, position) = (&self.ring.words, self.head.wrapping_add(1));
        let mut writer = Writer { words, position, limit: self.limit, is_abandoned: false };
        fill(&mut writer, workspace);
        if writer.is_abandoned {
            return true;
        }
        let end = core::mem::replace(&mut writer.position, self.head);
        if end > self.limit {
            workspace.record_was_lost();
            return false;
        }
        writer.push(end.wrapping_sub(self.head).wrapping_sub(1) as u64);
        self.head = end;
        self.ring.head.store(end, Ordering::Release);
        true
    }

    /// Counts this claim, and says whether the ring is too often in the way while there are this many home rings.
    pub fn is_crowded(&mut self, homes: usize) -> bool {
        // SAFETY: this is the ring's one claim, and it is borrowed mutably.
        let counts = unsafe { &mut *self.ring.contention.get() };
        if counts.homes != homes || counts.records >= WINDOW {
            *counts = Contention { homes, ..Contention::default() };
        }
        counts.records = counts.records.wrapping_add(1);
        if self.ring.was_contended.load(Ordering::Relaxed) {
            self.ring.was_contended.store(false, Ordering::Relaxed);
            counts.contended = counts.contended.wrapping_add(1);
        }
        counts.contended >= CROWDED
    }
}

impl Drop for Claim<'_> {
    #[inline]
    fn drop(&mut self) {
        self.ring.holder.store(0, Ordering::Release);
    }
}
