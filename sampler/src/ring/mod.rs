//! The rings that carry samples from handlers to the collector, and the choice among them.
//!
//! Each processor has a home ring, which it tries first. A ring costs memory, and has caches of its own to warm up, so
//! all processors begin with one home. Whenever handlers meet on a ring too often, the number of homes doubles, up to
//! [`MAX_HOMES`]. The other rings are touched only while more handlers than that run at once, or the homes are full.

mod queue;
#[cfg(test)]
mod tests;

use core::sync::atomic::{AtomicUsize, Ordering};

pub use self::queue::Ring;
use crate::capture::Workspace;
pub use crate::record::CAPACITY;
use crate::record::Writer;
use crate::sample_header::EventIndex;

/// The fewest rings of a recording. The spare ones take a burst of samples, and stand in for preempted handlers' rings.
pub const MIN_RINGS: usize = 32;
const MAX_RINGS: usize = crate::fault::GUARD_COUNT;
/// A home ring soon has about 1 MB in use, and so many fit in the agent's fixed overhead.
const MAX_HOMES: usize = 16;

/// The number of rings for a process that can run on this many processors.
pub fn count_for(processors: usize) -> usize {
    processors.checked_next_power_of_two().unwrap_or(MAX_RINGS).clamp(MIN_RINGS, MAX_RINGS)
}

/// The rings of one recording. Handlers write to this structure only the few times that it grows.
pub struct Rings<'a> {
    all: &'a [Ring],
    /// How many of the first rings are homes; a power of two.
    homes: AtomicUsize,
    /// No ring from this index on has been written to.
    used: AtomicUsize,
}

impl<'a> Rings<'a> {
    /// Takes empty rings, of whose memory only as much is touched as the load demands.
    pub fn new(all: &'a [Ring]) -> Rings<'a> {
        Rings { all, homes: AtomicUsize::new(1), used: AtomicUsize::new(0) }
    }

    /// The rings that may hold records. A ring keeps its index.
    pub fn in_use(&self) -> &'a [Ring] {
        self.all.get(..self.used.load(Ordering::Acquire)).unwrap_or(self.all)
    }

    /// The samples of an event that have found no room since the last call.
    pub fn take_dropped(&self, event: EventIndex) -> u64 {
        let counts = self.in_use().iter().filter_map(|ring| ring.dropped.get(usize::from(event.0)));
        let counted = counts.filter(|count| count.load(Ordering::Relaxed) > 0);
        counted.fold(0, |sum, count| sum.saturating_add(count.swap(0, Ordering::Relaxed)))
    }

    /// Writes one record from this processor, and says whether it found room. One that did not is counted.
    pub(crate) fn produce(
        &self,
        processor: usize,
        event: EventIndex,
        fill: impl FnOnce(&mut Writer, &mut Workspace),
    ) -> bool {
        let homes = self.homes.load(Ordering::Relaxed);
        // Other processors' homes come before the spare rings, whose memory may be untouched.
        let choice = |rank: usize| {
            if rank < homes { processor.wrapping_add(rank) & homes.wrapping_sub(1) } else { rank }
        };
        let mut choices = (0..self.all.len()).map(choice);
        let claimed = choices.find_map(|index| Some((index, self.all.get(index)?.claim(processor)?)));
        let fitted = claimed.is_some_and(|(index, mut claim)| {
            self.note_use_of(index);
            let fitted = claim.produce(|writer, workspace| {
                workspace.ring = index;
                fill(writer, workspace);
            });
            let doubled = homes.saturating_mul(2);
            if claim.is_crowded(homes) && doubled <= self.all.len().min(MAX_HOMES) {
                self.homes.fetch_max(doubled, Ordering::Relaxed);
            }
            fitted
        });
        if !fitted {
            self.count_dropped(processor, event);
        }
        fitted
    }

    /// Counts a sample from this processor that is lost.
    pub(crate) fn count_dropped(&self, processor: usize, event: EventIndex) {
        let home = processor & self.homes.load(Ordering::Relaxed).wrapping_sub(1);
        if let Some(dropped) = self.all.get(home).and_then(|ring| ring.dropped.get(usize::from(event.0))) {
            self.note_use_of(home);
            dropped.fetch_add(1, Ordering::Relaxed);
        }
    }

    fn note_use_of(&self, index: usize) {
        if self.used.load(Ordering::Relaxed) <= index {
            self.used.fetch_max(index.saturating_add(1), Ordering::Release);
        }
    }
}
