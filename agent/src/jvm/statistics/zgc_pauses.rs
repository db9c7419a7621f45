//! ZGC's own times of its pauses, which are what its log prints.

use jprof_walk::Address;

use super::{Variables, word};

/// A pause is two `double`s: its start and end in milliseconds.
const PAUSE_BYTES: u64 = 16;
const NANOS_PER_MILLISECOND: f64 = 1e6;

/// The ring in which ZGC keeps its last pauses.
pub struct ZgcPauses {
    ring: Address,
    length: u64,
    next: Address,
}

impl ZgcPauses {
    pub(super) fn find(classes: char, variables: &Variables) -> Option<ZgcPauses> {
        let ring = variables.span(&format!("{classes}StatMMU::_pauses"))?;
        let length = Some(ring.end.since(ring.start) / PAUSE_BYTES).filter(|&length| length > 2)?;
        Some(ZgcPauses {
            ring: ring.start,
            length,
            next: variables.get(&format!("{classes}StatMMU::_next"))?,
        })
    }

    /// How many there have been, which is the number of the next.
    pub fn count(&self) -> u64 {
        word(self.next).unwrap_or(0)
    }

    /// The nanoseconds of the pause with this number, while the ring has it.
    pub fn duration(&self, number: u64) -> Option<u64> {
        let times = |number: u64| {
            let entry = self.ring.element(number % self.length, PAUSE_BYTES);
            Some((f64::from_bits(word(entry)?), f64::from_bits(word(entry.words(1))?)))
        };
        let count = self.count();
        let ((_, end_before), (start, end)) = (times(number + self.length - 1)?, times(number)?);
        // The count rises before the entry is written, and until then the entry has older times.
        let is_there = number < count && self.count() < number + self.length - 1;
        (is_there && end_before <= start && start < end)
            .then_some(((end - start) * NANOS_PER_MILLISECOND) as u64)
    }
}
