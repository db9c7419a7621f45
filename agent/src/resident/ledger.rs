//! Gives each address to the first area that claims it, so that no byte is counted twice.

use std::collections::BTreeMap;
use std::ops::Range;

use jprof_profile::model::Area;

use super::mappings::Mappings;
use super::pages::{Count, Pages};

/// The areas' bytes so far, and the addresses that none has claimed.
pub struct Ledger<'a> {
    pub mappings: &'a Mappings,
    pub pages: &'a Pages<'a>,
    /// The end of each range by its start. None spans two mappings.
    unclaimed: BTreeMap<u64, u64>,
    /// An area that cannot be told has no entry.
    pub areas: BTreeMap<Area, u64>,
    /// All that has been claimed.
    pub claimed: Count,
}

impl<'a> Ledger<'a> {
    pub fn new(mappings: &'a Mappings, pages: &'a Pages<'a>) -> Ledger<'a> {
        let unclaimed = mappings.0.iter().map(|it| (it.range.start, it.range.end)).collect();
        Ledger { mappings, pages, unclaimed, areas: BTreeMap::new(), claimed: Count::default() }
    }

    /// Adds the resident bytes of what is left of a range to an area.
    pub fn claim(&mut self, area: Area, range: Range<u64>) {
        let count = self.take(range);
        self.add(area, count.total());
    }

    /// Removes what is left of a range, and counts it.
    pub fn take(&mut self, range: Range<u64>) -> Count {
        let mut count = Count::default();
        for (start, end) in self.left_of(&range) {
            self.unclaimed.remove(&start);
            let rest = [(start, range.start), (range.end, end)];
            self.unclaimed.extend(rest.into_iter().filter(|(start, end)| start < end));
            count += self.pages.count(start.max(range.start)..end.min(range.end));
        }
        self.claimed += count;
        count
    }

    /// The unclaimed ranges that overlap one, whole.
    pub fn left_of(&self, range: &Range<u64>) -> Vec<(u64, u64)> {
        let below = self.unclaimed.range(..range.end).rev().map(|(&start, &end)| (start, end));
        below.take_while(|&(_, end)| end > range.start && !range.is_empty()).collect()
    }

    pub fn add(&mut self, area: Area, bytes: u64) {
        *self.areas.entry(area).or_default() += bytes;
    }

    /// Moves bytes from one area to another, as far as it has them.
    pub fn transfer(&mut self, from: Area, to: Area, bytes: u64) {
        let source = self.areas.entry(from).or_default();
        let moved = bytes.min(*source);
        *source -= moved;
        self.add(to, moved);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mapping_is_divided_among_claims_that_overlap() {
        let text = "0-4000 rw-p 0 0:0 0\nRss: 16 kB\n8000-a000 rw-p 0 0:0 0\nRss: 8 kB\n";
        let mappings = Mappings::parse(text.as_bytes()).unwrap();
        let pages = Pages::Smaps(&mappings);
        let mut ledger = Ledger::new(&mappings, &pages);
        ledger.claim(Area::Heap, 0x1000..0x2000);
        ledger.claim(Area::Metaspace, 0x1000..0x9000);
        ledger.claim(Area::Other, 0..u64::MAX);
        assert_eq!(Vec::from_iter(ledger.areas.into_values()), [0x1000, 0x3000, 0x2000]);
    }
}
