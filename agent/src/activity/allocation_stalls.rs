//! Follows the waits of threads for ZGC to free memory.

use jprof_profile::model::Stall;
use jprof_sampler::clock;

use super::markers::{Markers, Stalled};
use super::pace::{MILLISECOND, SECOND, Timer};
use crate::jvm::statistics::{StallCounts, StallHistory, ZgcStalls};

/// How often and for how long the history is looked for, if the JVM is too young to have one.
const SEARCH_INTERVAL: u64 = 200 * MILLISECOND;
const SEARCH_FOR: u64 = 10 * SECOND;

/// The stalls so far.
pub struct AllocationStalls {
    source: &'static ZgcStalls,
    history: Option<StallHistory>,
    search_timer: Timer,
    began: u64,
    accounted: StallCounts,
    /// When they were last read.
    time: u64,
}

impl AllocationStalls {
    pub fn watch(source: &'static ZgcStalls) -> Option<AllocationStalls> {
        let (history, time) = (source.history(), clock::now());
        let (search_timer, accounted) = (Timer::since(time), source.read(history)?);
        Some(AllocationStalls { source, history, search_timer, began: time, accounted, time })
    }

    /// Whether this JVM keeps its history in some other way.
    pub fn has_failed(&self) -> bool {
        self.history.is_none() && self.time - self.began > SEARCH_FOR
    }

    fn search(&mut self, now: u64) {
        if self.history.is_none() && self.search_timer.is_due(now, SEARCH_INTERVAL, false) {
            self.history = self.source.history();
            // One that is older than the recording was overlooked while ZGC wrote to it.
            if self.history.is_some_and(|history| history.seconds > 2 + (now - self.began) / SECOND) {
                self.accounted = self.source.read(self.history).unwrap_or(self.accounted);
            }
        }
    }

    /// Adds the stalls that have ended since the last reading. They end together, when a collection frees memory.
    pub fn read(&mut self, markers: &mut Markers) {
        let now = clock::now();
        self.search(now);
        let before = self.accounted;
        let ended = std::mem::replace(&mut self.time, now).midpoint(now);
        // ZGC changes the count and the total one after the other.
        let Some(all) =
            self.source.read(self.history).filter(|all| all.count > before.count && all.total > before.total)
        else {
            return;
        };
        self.accounted = all;
        let (count, total) = (all.count - before.count, all.total - before.total);
        let longest = if all.longest == before.longest { 0 } else { all.longest }.clamp(total / count, total);
        markers.add(Stalled::new(
            Stall::Allocation,
            [ended.saturating_sub(longest), ended],
            count,
            total,
            longest,
        ));
    }
}
