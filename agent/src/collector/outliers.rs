//! The spans and pauses that have passed a threshold of `--when`, on their way to the watcher.

use std::ops::Range;

use jprof_profile::analysis::figure;
use jprof_profile::model::{Nanos, SpanId, Stall};
use jprof_profile::options::{Measure, Rolling};
use rustc_hash::FxHashMap;

use crate::spans::record::SpanRecord;

/// A census can miss a span that changes slots meanwhile, so it takes this many to forget one.
const CENSUSES: u8 = 3;

/// The longest of the spans or pauses since the watcher last looked.
pub struct Outlier {
    /// Its nanoseconds.
    pub length: u64,
    /// Its end, or when it was seen open, by `clock::now()`.
    pub time: u64,
    /// A clause with its name and its length.
    pub observed: String,
    /// How many there were in all.
    pub count: u64,
}

/// What has been found, and what must not be counted again.
pub struct Outliers {
    /// The longest span.
    pub span: Option<Outlier>,
    /// The longest pause.
    pub pause: Option<Outlier>,
    span_threshold: u64,
    pause_threshold: u64,
    /// The spans that were counted already, each with the censuses since it was last seen.
    counted: FxHashMap<SpanId, u8>,
    /// The end of the last pause that was counted.
    paused_until: u64,
}

/// Counts one, and says whether it is the longest so far.
fn add(longest: &mut Option<Outlier>, length: u64, time: u64, observed: impl FnOnce() -> String) -> bool {
    let count = longest.as_ref().map_or(0, |it| it.count) + 1;
    if let Some(known) = longest.as_mut().filter(|known| known.length >= length) {
        known.count = count;
        return false;
    }
    *longest = Some(Outlier { length, time, observed: observed(), count });
    true
}

impl Outliers {
    /// Without a condition, nothing is one.
    pub fn new(rolling: Option<&Rolling>) -> Outliers {
        let [span_threshold, pause_threshold] = [Measure::Span, Measure::Pause]
            .map(|it| rolling.and_then(|rolling| rolling.threshold(it)).unwrap_or(u64::MAX));
        Outliers {
            span: None,
            pause: None,
            span_threshold,
            pause_threshold,
            counted: FxHashMap::default(),
            paused_until: 0,
        }
    }

    /// Whether a span of this many nanoseconds is one.
    #[inline]
    pub fn is_slow(&self, length: u64) -> bool {
        length >= self.span_threshold
    }

    /// Takes a slow span, which counts once however often it is seen. Says whether an incident may name it.
    pub fn add_span(&mut self, span: &SpanRecord, is_open: bool, name: impl FnOnce() -> String) -> bool {
        let was_counted = self.counted.contains_key(&span.id);
        let length = span.end.saturating_sub(span.start);
        let verb = if is_open { "was still open after" } else { "took" };
        let observed = || format!("{} {verb} {}", name(), figure::time(Nanos(length)));
        let is_longest = !was_counted && add(&mut self.span, length, span.end, observed);
        // A census that began before a span ended still lists it.
        if is_open || is_longest {
            self.counted.insert(span.id, 0);
        }
        was_counted || is_longest
    }

    /// Every open span that is slow has been added.
    pub fn end_census(&mut self) {
        self.counted.retain(|_, missed| {
            *missed += 1;
            *missed <= CENSUSES
        });
    }

    /// Takes a stop of the application of any length, unless it overlaps one that was counted.
    pub fn add_pause(&mut self, kind: Stall, name: &str, time: Range<u64>, length: u64) {
        if length >= self.pause_threshold && time.start >= self.paused_until {
            self.paused_until = time.end.max(time.start + 1);
            let detail = if name == kind.name() { String::new() } else { format!(" ({name})") };
            let observed = || format!("{}{detail} took {}", kind.name(), figure::time(Nanos(length)));
            add(&mut self.pause, length, time.end, observed);
        }
    }
}
