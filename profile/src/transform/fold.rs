//! Adds up samples for the outputs that show no times.

use crate::model::{Event, Id, Nanos, Sample, SpanId};

/// Adds up the samples that differ only in their times, and leaves them in no order.
///
/// No table changes by it: observations of different weights stay apart, since the sampling error follows from
/// them, and so do live objects, whose times are their ages, and samples in spans, which count by their times.
pub(crate) fn fold(samples: &mut Vec<Sample>, events: &[Event]) {
    let has_ages: Vec<bool> = events.iter().map(|event| event.kind.spec().is_snapshot).collect();
    let needs_time = |it: &Sample| it.span != SpanId::NONE || has_ages.get(it.event.index()) == Some(&true);
    let key = |sample: &Sample| Sample {
        time: if needs_time(sample) { sample.time } else { Nanos(0) },
        weight: sample.weight / sample.count.max(1),
        count: 0,
        ..*sample
    };
    samples.sort_unstable_by(|a, b| a.stack.cmp(&b.stack).then_with(|| key(a).cmp(&key(b))));
    samples.dedup_by(|next, sum| {
        key(next) == key(sum) && sum.checked_add(next).map(|both| *sum = both).is_some()
    });
}
