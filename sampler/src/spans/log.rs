//! The queues that carry ended spans, texts and samples' contexts to the control thread, in no particular order.

use core::sync::atomic::{AtomicUsize, Ordering};

use super::Key;
use crate::record::Writer;
use crate::ring::Ring;

/// Threads share this many home rings, and the further ones take a burst.
const HOMES: usize = 4;
const COMMON: usize = 16;
/// Only records of a high priority get these, so a flood of calls cannot crowd out a request or a sample's context.
const RESERVED: usize = 4;

/// Which rings a record may go to.
#[derive(Clone, Copy, PartialEq)]
pub enum Priority {
    /// The common ones.
    Low,
    /// The reserved ones too.
    High,
}

/// The rings. All zeros is an empty log.
#[repr(C)]
pub struct Log {
    /// No ring from this index on has been written to.
    used: AtomicUsize,
    rings: [Ring; COMMON + RESERVED],
}

impl Log {
    /// Writes one record about a thread, and says whether it found room.
    #[inline]
    pub fn append(&self, thread: Key, priority: Priority, fill: impl FnOnce(&mut Writer)) -> bool {
        // Asking for the processor would cost as much as all the rest.
        let home = thread.spread(HOMES.ilog2());
        let count = if priority == Priority::High { self.rings.len() } else { COMMON };
        let choice = |rank: usize| if rank < HOMES { home.wrapping_add(rank) % HOMES } else { rank };
        let claimed =
            (0..count).map(choice).find_map(|index| Some((index, self.rings.get(index)?.claim(0)?)));
        claimed.is_some_and(|(index, mut claim)| {
            if self.used.load(Ordering::Relaxed) <= index {
                self.used.fetch_max(index.saturating_add(1), Ordering::Release);
            }
            claim.produce(|writer, _| fill(writer))
        })
    }

    /// Appends every record, each after its length, to `words`. Only the control thread calls this.
    pub fn consume(&self, words: &mut impl Extend<u64>) {
        self.rings.iter().take(self.used.load(Ordering::Acquire)).for_each(|ring| ring.consume(words));
    }
}
