//! Makes spans of other recorders' traced calls and spans, which say only on which thread they were, and when.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use crate::bounded::fingerprint;
use crate::formats::input::{Builder, Problem};
use crate::model::{Id, Marker, Nanos, Profile, Span, SpanId, SpanKind, ThreadId};
use crate::transform::SpanSchema;

/// A marker takes 20 times the bytes of its event. With more in a part, a large file would be refused for them.
const MAX_MARKERS: usize = 300_000;

/// Adds a span, which has no id until [`link`].
pub fn add(
    builder: &mut Builder,
    kind: SpanKind,
    name: String,
    (thread, start, duration): (ThreadId, Nanos, Nanos),
) -> Result<(), Problem> {
    let timeline = &mut builder.profile.timeline;
    let markers = timeline.markers.len();
    if markers >= MAX_MARKERS {
        return Ok(());
    }
    let schema = timeline.schemas.intern(Span::schema());
    let span = Span {
        kind,
        id: SpanId::NONE,
        parent: SpanId::NONE,
        queued: Nanos(0),
        is_unfinished: false,
        inner: Vec::new(),
    };
    if markers + 1 == MAX_MARKERS {
        builder.warn(format!(
            "of its traced calls and spans, only the first {MAX_MARKERS} in a chunk are read as spans"
        ));
    }
    builder.marker(Marker {
        schema,
        name,
        thread: Some(thread),
        start,
        duration,
        values: span.values(),
        ..Marker::default()
    })
}

/// Gives those spans ids and parents, and each sample the innermost one around it on its thread.
///
/// An id follows from the span's thread and its time since the epoch, so other files do not have it.
pub fn link(profile: &mut Profile) {
    let Profile { timeline, samples, threads, .. } = profile;
    let schemas = SpanSchema::each(timeline);
    let mut spans: Vec<(&mut Marker, Span)> = (timeline.markers.iter_mut())
        .filter(|marker| schemas[marker.schema.index()] == Some(SpanSchema::One))
        .filter_map(|marker| {
            Span::of(marker).filter(|span| span.id == SpanId::NONE).map(|span| (marker, span))
        })
        .collect();
    spans.sort_by_key(|(marker, _)| (marker.thread, marker.start, Reverse(marker.duration)));
    // For each thread, the times from which a span is its innermost.
    let mut changes = FxHashMap::<Option<ThreadId>, Vec<(Nanos, SpanId)>>::default();
    for of_thread in spans.chunk_by_mut(|(left, _), (right, _)| left.thread == right.thread) {
        let (changes, mut open) = (changes.entry(of_thread[0].0.thread).or_default(), Vec::new());
        let close_until = |time, open: &mut Vec<(Nanos, SpanId)>, changes: &mut Vec<_>| {
            while let Some((end, _)) = open.pop_if(|(end, _)| *end <= time) {
                changes.push((end, open.last().map_or(SpanId::NONE, |&(_, id)| id)));
            }
        };
        for (marker, span) in of_thread {
            close_until(marker.start, &mut open, changes);
            let thread = marker.thread.and_then(|thread| threads.get(thread.index()));
            span.id = SpanId(fingerprint(&(thread, marker.start, changes.len()))[0] >> 11 | 1);
            // One that outlasts the span that it began in has samples only until that one's end.
            let (limit, parent) = open.last().copied().unwrap_or((Nanos(u64::MAX), SpanId::NONE));
            span.parent = parent;
            marker.values = span.values();
            open.push((marker.end().min(limit), span.id));
            changes.push((marker.start, span.id));
        }
        close_until(Nanos(u64::MAX), &mut open, changes);
    }
    for sample in samples.iter_mut().filter(|sample| !changes.is_empty() && sample.span == SpanId::NONE) {
        let Some(changes) = changes.get(&Some(sample.thread)) else { continue };
        let passed = changes.partition_point(|&(time, _)| time <= sample.time);
        sample.span = changes[..passed].last().map_or(SpanId::NONE, |&(_, id)| id);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::formats::input::Allowance;
    use crate::model::Sample;
    use crate::transform::SpanIndex;

    #[test]
    fn a_sample_is_in_the_innermost_span_of_its_own_thread() {
        let mut builder = Builder::new(Allowance::default(), None);
        for (name, thread, start, end) in
            [("inner", 0, 20, 30), ("outer", 0, 10, 50), ("next", 0, 50, 60), ("other", 1, 0, 15)]
        {
            add(
                &mut builder,
                SpanKind::Call,
                name.into(),
                (ThreadId(thread), Nanos(start), Nanos(end - start)),
            )
            .unwrap();
        }
        let profile = &mut builder.profile;
        profile
            .samples
            .extend([5, 10, 25, 40, 50, 60].map(|time| Sample { time: Nanos(time), ..Sample::default() }));
        link(profile);
        let index = SpanIndex::of(profile);
        let name = |position: Option<usize>| position.map_or("-", |at| index.name(&index.spans()[at]));
        let names: Vec<_> = profile.samples.iter().map(|sample| name(index.position(sample.span))).collect();
        assert_eq!(names, ["-", "outer", "inner", "outer", "next", "-"]);
        let parents: Vec<_> =
            index.spans().iter().map(|span| name(span.parent.map(|at| at as usize))).collect();
        assert_eq!(parents, ["outer", "-", "-", "-"]);
    }
}
