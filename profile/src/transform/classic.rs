//! How async-profiler counts samples and matches frames, for the outputs that follow it.

use crate::model::{Event, Sample, Trigger};

/// Counts an event's samples as if each had been taken at the event's interval.
#[derive(Clone, Copy)]
pub struct NominalCount {
    /// `None` where a sample is one occurrence, whatever it weighs.
    interval: Option<u64>,
}

impl NominalCount {
    /// The count for an event's samples.
    pub fn of(event: &Event) -> NominalCount {
        // One sample holds all the ticks that its thread has missed, and busy callers of `malloc` are sampled less.
        let is_paced = matches!(event.kind.spec().trigger, Trigger::Signal | Trigger::Poll)
            || event.kind.is_native_memory();
        NominalCount { interval: (is_paced && !event.has_mean_interval).then_some(event.interval.max(1)) }
    }

    /// How many a sample counts as, which is at least its own count.
    pub fn count(self, sample: &Sample) -> u64 {
        let intervals = self.interval.map_or(0, |interval| match sample.size {
            0 => sample.weight.saturating_add(interval / 2) / interval,
            size => sample.weight / size.max(interval),
        });
        intervals.max(sample.count)
    }
}

/// A pattern in which only a `*` at either end stands for any text.
pub(super) struct EdgePattern<'a> {
    text: &'a str,
    has_open_start: bool,
    has_open_end: bool,
}

impl EdgePattern<'_> {
    pub fn new(pattern: &str) -> EdgePattern<'_> {
        let rest = pattern.strip_prefix('*').unwrap_or(pattern);
        let text = rest.strip_suffix('*').unwrap_or(rest);
        EdgePattern {
            text,
            has_open_start: rest.len() < pattern.len(),
            has_open_end: text.len() < rest.len(),
        }
    }

    pub fn matches(&self, name: &str) -> bool {
        match (self.has_open_start, self.has_open_end) {
            (true, true) => name.contains(self.text),
            (true, false) => name.ends_with(self.text),
            (false, true) => name.starts_with(self.text),
            (false, false) => name == self.text,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::EventKind;

    #[test]
    fn only_a_star_at_an_end_is_a_wildcard() {
        for (pattern, name, expected) in [
            ("a/B.c", "a/B.c", true),
            ("a.B.c", "a/B.c", false),
            ("a/*", "a/B.c", true),
            ("*.c", "a/B.c", true),
            ("*B*", "a/B.c", true),
            ("B*", "a/B.c", false),
            ("a*c", "a/B.c", false),
            ("a/?.c", "a/B.c", false),
            ("operator*(int)", "operator*(int)", true),
            ("*", "", true),
            ("**", "x", true),
        ] {
            assert_eq!(EdgePattern::new(pattern).matches(name), expected, "{pattern} on {name}");
        }
    }

    #[test]
    fn ticks_and_small_blocks_count_by_the_interval_and_waits_and_objects_once() {
        let count = |kind, weight, size| {
            let event = Event { interval: 1000, ..Event::of_kind(kind) };
            NominalCount::of(&event).count(&Sample { weight, size, count: 1, ..Sample::default() })
        };
        assert_eq!([count(EventKind::Wall, 8990, 0), count(EventKind::Cpu, 10, 0)], [9, 1]);
        assert_eq!([count(EventKind::Lock, 50_000, 50_000), count(EventKind::Alloc, 9000, 9000)], [1, 1]);
        assert_eq!(
            [count(EventKind::NativeMem, 64_000, 16), count(EventKind::NativeMem, 64_000, 8000)],
            [64, 8]
        );
    }
}
