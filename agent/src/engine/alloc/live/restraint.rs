//! Holds back the examinations of an optional `live`. Nobody has asked for it, so it must not add to a JVM's trouble.

use std::time::Duration;

use jprof_profile::options::Sampling;

use super::examiner::MAX_CPU_NANOS;
use super::schedule::Reason;

/// In a frugal recording, marking may take one part in this many of its length, and at least this long.
const FRUGAL_PARTS: u32 = 100;
const LEAST_MARKING: Duration = Duration::from_millis(100);
/// A collection takes about a second of CPU time for each gigabyte.
const MOST_COLLECTED: u64 = 4 << 30;
/// One that ended this many nanoseconds ago will do.
pub const FRESH: u64 = 5_000_000_000;

/// What an examination may cost.
pub struct Restraint {
    /// Whether an examination is a collection that nobody has asked for.
    spares_collector: bool,
    is_frugal: bool,
    heap_max: Option<u64>,
    /// The most CPU time of one marking, in nanoseconds.
    pub marking_time: u64,
}

impl Restraint {
    pub fn new(sampling: &Sampling, spares_collector: bool, heap_max: Option<u64>) -> Restraint {
        let frugal =
            (sampling.timeout.unwrap_or_default() / FRUGAL_PARTS).max(LEAST_MARKING).as_nanos() as u64;
        let marking_time = if sampling.is_frugal { frugal.min(MAX_CPU_NANOS) } else { MAX_CPU_NANOS };
        Restraint { spares_collector, is_frugal: sampling.is_frugal, heap_max, marking_time }
    }

    /// Whether one may begin, with so much of the heap in use. It `is_needed` unless a recent one will do.
    ///
    /// ZGC runs one collection at a time, so in a heap that is nearly full, jprof's would delay the one that frees memory.
    pub fn allows(&self, reason: Reason, heap_used: Option<u64>, is_needed: bool) -> bool {
        let has_room = |(used, max): (u64, u64)| used <= MOST_COLLECTED.min(max / 4 * 3);
        match self.spares_collector {
            true => !self.is_frugal && is_needed && heap_used.zip(self.heap_max).is_some_and(has_room),
            false => !self.is_frugal || reason != Reason::Routine,
        }
    }
}

#[cfg(test)]
mod tests {
    use jprof_profile::options::{Options, Setting};

    use super::*;

    fn restraint(options: &str, spares_collector: bool) -> Restraint {
        let sampling = Options::from_settings(&Setting::split(options)).unwrap().sampling;
        Restraint::new(&sampling, spares_collector, Some(1000))
    }

    #[test]
    fn zgc_is_asked_for_a_collection_only_with_room_and_cpu_to_spare() {
        let asks = |options, used, is_needed| restraint(options, true).allows(Reason::Last, used, is_needed);
        assert!(asks("", Some(700), true));
        assert!(!asks("", Some(800), true) && !asks("", None, true));
        assert!(!asks("", Some(700), false) && !asks("frugal", Some(700), true));
    }

    #[test]
    fn a_frugal_recording_marks_only_for_its_result_and_for_a_hundredth_of_its_length() {
        let frugal = restraint("frugal,timeout=30", false);
        assert!(!frugal.allows(Reason::Routine, None, true) && frugal.allows(Reason::Last, None, true));
        assert_eq!(frugal.marking_time, 300_000_000);
        assert!(restraint("", false).allows(Reason::Routine, None, true));
    }
}
