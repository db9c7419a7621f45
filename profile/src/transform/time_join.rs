//! Joins tagged spans to the samples of their threads by time, and makes ordinary spans of them.
//!
//! Such a span is known only once it has ended. Its samples may be in an earlier part by then, so the agent cannot name
//! it in them.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::io;

use rustc_hash::FxHashMap;

use super::SpanSchema;
use crate::model::{Event, Id, Nanos, Origin, Parts, Profile, Sample, Span, SpanId, Thread};

/// About how many bytes a span takes here.
const BYTES_PER_SPAN: usize = 128;
/// Among spans that overlap without nesting, a parent is looked for in so many.
const MAX_OVERLAPS: usize = 64;

/// When a span was open.
#[derive(Clone, Copy)]
struct Interval {
    start: Nanos,
    end: Nanos,
    id: SpanId,
    parent: SpanId,
    is_tagged: bool,
}

/// One thread's spans.
#[derive(Default)]
struct Track {
    os_id: u32,
    spans: Vec<Interval>,
    /// The times from which a tagged span is the innermost, or none is.
    changes: Vec<(Nanos, SpanId)>,
}

/// Which tagged span each thread was in, and when.
#[derive(Default)]
pub(crate) struct TimeJoin {
    /// By Java id. Several JVMs may each have a thread with that id.
    tracks: FxHashMap<u64, Vec<Track>>,
    /// The parents that follow from the times.
    parents: FxHashMap<SpanId, SpanId>,
    /// The Java id of the virtual thread of each other span. A sample in that span may have only the carrier.
    virtual_owners: FxHashMap<SpanId, u64>,
    spans: usize,
    /// Whether some spans are left out for lack of memory.
    pub is_partial: bool,
}

/// Whether a profile has a tagged span, or a sample that waits for one.
pub(crate) fn needs_join(profile: &Profile) -> bool {
    let timeline = &profile.timeline;
    timeline.markers.iter().any(|marker| timeline.schemas[marker.schema].name == Span::TAGGED_SCHEMA)
        || profile.samples.iter().any(|sample| sample.span.virtual_thread().is_some())
}

/// Joins those of a whole profile.
pub(super) fn join_whole(profile: &mut Profile) {
    if needs_join(profile) {
        TimeJoin::of(profile).apply(profile);
    }
}

/// Gives the samples of a part its own tagged spans, while they still have their times. Other parts can follow later.
pub(crate) fn join_part(profile: &mut Profile) {
    if needs_join(profile) {
        let join = TimeJoin::of(profile);
        for sample in &mut profile.samples {
            sample.span = join.span_of(sample, &profile.threads).unwrap_or(sample.span);
        }
    }
}

impl TimeJoin {
    fn of(profile: &Profile) -> TimeJoin {
        let mut join = TimeJoin::default();
        join.add(profile, usize::MAX);
        join.finish()
    }

    /// Reads every part once. It holds as many spans as a writer has memory for.
    pub fn of_parts(parts: &mut dyn Parts) -> io::Result<TimeJoin> {
        let mut join = TimeJoin::default();
        let capacity = parts.writer_limit().min(crate::bounded::ceiling()) / BYTES_PER_SPAN;
        for index in 0..parts.count() {
            join.add(&*parts.part(index)?, capacity);
        }
        Ok(join.finish())
    }

    fn add(&mut self, Profile { timeline, threads, .. }: &Profile, capacity: usize) {
        let schemas = SpanSchema::each(timeline);
        for marker in timeline.markers.iter().filter(|it| schemas[it.schema.index()] == Some(SpanSchema::One))
        {
            let thread = marker.thread.and_then(|thread| threads.get(thread.index()));
            let Some((thread, span)) = thread.zip(Span::without_inner(marker)) else { continue };
            if self.spans >= capacity {
                return self.is_partial = true;
            }
            self.spans += 1;
            let is_tagged = timeline.schemas[marker.schema].name == Span::TAGGED_SCHEMA;
            if thread.is_virtual && !is_tagged {
                self.virtual_owners.insert(span.id, thread.java_id);
            }
            let tracks = self.tracks.entry(thread.java_id).or_default();
            let position = tracks.iter().position(|track| track.os_id == thread.os_id).unwrap_or_else(|| {
                tracks.push(Track { os_id: thread.os_id, ..Track::default() });
                tracks.len() - 1
            });
            let early = if is_tagged { Span::time_before_start(marker) } else { Nanos(0) };
            let [start, end] = [marker.start, marker.end()].map(|time| Nanos(time.0.saturating_sub(early.0)));
            tracks[position].spans.push(Interval { start, end, id: span.id, parent: span.parent, is_tagged });
        }
    }

    fn finish(mut self) -> TimeJoin {
        self.tracks.values_mut().flatten().for_each(|track| track.sweep(&mut self.parents));
        self
    }

    /// The tagged span that a sample is in, unless it is in another span inside that.
    fn span_of(&self, sample: &Sample, threads: &[Thread]) -> Option<SpanId> {
        let (java_id, os_id) =
            match sample.span.virtual_thread().or_else(|| self.virtual_owners.get(&sample.span).copied()) {
                Some(java_id) => (java_id, 0),
                None => threads
                    .get(sample.thread.index())
                    .and_then(Thread::identity)
                    .map(|(os, java)| (java, os))?,
            };
        // Not every event knows a thread's id in the kernel.
        let is_own = |track: &&Track| track.os_id == os_id || (java_id != 0 && os_id.min(track.os_id) == 0);
        let at = |Track { changes, .. }: &Track| {
            let passed = changes.partition_point(|&(time, _)| time <= sample.time);
            changes[..passed].last().map(|&(_, id)| id).filter(|&id| id != SpanId::NONE)
        };
        self.tracks.get(&java_id)?.iter().filter(is_own).find_map(at).filter(|_| sample.time != Nanos(0))
    }

    /// Leaves a part with only ordinary spans.
    fn apply(&self, Profile { samples, threads, timeline, .. }: &mut Profile) {
        for sample in samples {
            let own = if sample.span.virtual_thread().is_some() { SpanId::NONE } else { sample.span };
            sample.span = self.span_of(sample, threads).unwrap_or(own);
        }
        let (schemas, ordinary) = (SpanSchema::each(timeline), timeline.schemas.intern(Span::schema()));
        for marker in
            timeline.markers.iter_mut().filter(|it| schemas[it.schema.index()] == Some(SpanSchema::One))
        {
            let is_tagged = timeline.schemas[marker.schema].name == Span::TAGGED_SCHEMA;
            let parent = Span::without_inner(marker).and_then(|span| self.parents.get(&span.id).copied());
            if let Some(span) = (is_tagged || parent.is_some()).then(|| Span::of(marker)).flatten() {
                marker.values = Span { parent: parent.unwrap_or(span.parent), ..span }.values();
                marker.schema = ordinary;
            }
        }
    }
}

impl Track {
    /// Finds the changes and the parents. Where spans overlap, the one that began last has the samples.
    fn sweep(&mut self, parents: &mut FxHashMap<SpanId, SpanId>) {
        let mut spans = std::mem::take(&mut self.spans);
        if !spans.iter().any(|span| span.is_tagged) {
            return;
        }
        spans.sort_unstable_by_key(|span| (span.start, Reverse(span.end), span.id));
        let mut open: Vec<Interval> = Vec::new();
        for span in spans {
            self.close_until(span.start, &mut open);
            let mut around =
                open.iter().rev().take(MAX_OVERLAPS).filter(|it| it.end >= span.end && it.id != span.id);
            // Another span keeps its own parent, unless a tagged one lies between the two.
            if let Some(inner) = around.next()
                && (span.is_tagged
                    || inner.is_tagged
                        && (span.parent == SpanId::NONE || around.any(|it| it.id == span.parent)))
            {
                parents.insert(span.id, inner.id);
            }
            open.push(span);
            self.change(span.start, &open);
        }
        self.close_until(Nanos(u64::MAX), &mut open);
    }

    fn close_until(&mut self, time: Nanos, open: &mut Vec<Interval>) {
        while let Some(ended) = open.pop_if(|span| span.end <= time) {
            self.change(ended.end, open);
        }
    }

    /// A span that has ended beneath a later one comes to the top only when that has, and changes nothing before.
    fn change(&mut self, time: Nanos, open: &[Interval]) {
        let time = self.changes.last().map_or(time, |&(last, _)| last.max(time));
        self.changes
            .push((time, open.last().filter(|span| span.is_tagged).map_or(SpanId::NONE, |span| span.id)));
    }
}

/// Parts as they are after a join, if there is one.
pub(super) struct Joined<'a> {
    pub parts: &'a mut dyn Parts,
    pub join: Option<&'a TimeJoin>,
}

impl Parts for Joined<'_> {
    fn origin(&self) -> &Origin {
        self.parts.origin()
    }

    fn events(&self) -> &[Event] {
        self.parts.events()
    }

    fn count(&self) -> usize {
        self.parts.count()
    }

    fn part(&mut self, index: usize) -> io::Result<Cow<'_, Profile>> {
        let mut part = self.parts.part(index)?;
        self.join.inspect(|join| join.apply(part.to_mut()));
        Ok(part)
    }

    fn spare_memory(&self) -> usize {
        self.parts.spare_memory()
    }

    fn writer_limit(&self) -> usize {
        self.parts.writer_limit()
    }

    fn has_spare_core(&self) -> bool {
        self.parts.has_spare_core()
    }
}

#[cfg(test)]
mod tests {
    use std::ops::Range;

    use proptest::collection::vec;

    use super::*;
    use crate::fixture::profile_of;
    use crate::fixture::spans::add_span;
    use crate::model::{MarkerValue, SpanKind, ThreadId};
    use crate::options::Selection;
    use crate::transform::{Selected, SpanIndex};

    fn add_tagged(profile: &mut Profile, name: &str, id: u64, time: Range<u64>, before: u64) {
        add_span(profile, SpanKind::Custom, name, [id, 0], time, |_| ());
        let schema = profile.timeline.schemas.intern(Span::tagged_schema());
        let marker = profile.timeline.markers.last_mut().unwrap();
        marker.schema = schema;
        marker.values.push(MarkerValue::Number(before));
    }

    fn sampled_at(times: impl IntoIterator<Item = u64>) -> Profile {
        let mut profile = profile_of(&[("A.a", 1)]);
        let sample = profile.samples[0];
        profile.samples = times.into_iter().map(|time| Sample { time: Nanos(time), ..sample }).collect();
        profile
    }

    fn spans_of(profile: &Profile) -> Vec<u64> {
        profile.samples.iter().map(|sample| sample.span.0).collect()
    }

    #[test]
    fn a_span_has_the_samples_of_earlier_parts_and_of_the_spans_inside_it() {
        let mut parts = [sampled_at([5, 15, 25]), sampled_at([45, 55])];
        add_tagged(&mut parts[0], "inner", 1, 20..30, 0);
        add_tagged(&mut parts[1], "outer", 2, 10..50, 0);
        let selected = |name: &str| {
            let selection = Selection { spans: vec![name.into()], ..Selection::default() };
            Selected::new(&parts[..], &selection).unwrap().totals(Default::default()).tally.samples
        };
        assert_eq!([selected("outer"), selected("inner")], [3, 1]);
    }

    #[test]
    fn a_tagged_span_takes_its_place_between_a_request_and_its_query() {
        let mut profile = sampled_at([5, 15, 25]);
        add_span(&mut profile, SpanKind::Request, "request", [1, 0], 1..50, |_| ());
        add_span(&mut profile, SpanKind::Query, "query", [3, 1], 20..30, |_| ());
        add_tagged(&mut profile, "tag", 2, 10..40, 0);
        profile.samples.iter_mut().zip([1, 1, 3]).for_each(|(sample, id)| sample.span = SpanId(id));
        join_whole(&mut profile);
        let index = SpanIndex::of(&profile);
        let parents: Vec<_> = index.spans().iter().map(|span| span.parent).collect();
        assert_eq!((spans_of(&profile), parents), (vec![1, 2, 3], vec![None, Some(2), Some(0)]));
        assert!(!needs_join(&profile));
    }

    #[test]
    fn a_carrier_s_sample_goes_by_its_virtual_thread_and_an_early_span_ends_on_time() {
        let mut profile = sampled_at([5, 5, 5, 15]);
        profile.threads.push(Thread { java_id: 31, is_virtual: true, ..Thread::default() });
        add_tagged(&mut profile, "early", 1, 0..100, 90);
        profile.timeline.markers[0].thread = Some(ThreadId(1));
        for (at, java_id) in [(1, 31), (2, 32), (3, 31)] {
            profile.samples[at].span = SpanId::of_virtual_thread(java_id);
        }
        join_whole(&mut profile);
        assert_eq!(spans_of(&profile), [0, 1, 0, 0]);
    }

    proptest::proptest! {
        #![proptest_config(crate::formats::tests::seeded())]

        #[test]
        fn a_sample_is_in_the_open_span_that_began_last(spans in vec((1..30u64, 0..15u64), 0..12)) {
            let mut profile = sampled_at(1..50);
            let spans: Vec<_> = spans.iter().zip(1..).map(|(&(start, length), id)| (start, start + length, id)).collect();
            spans.iter().for_each(|&(start, end, id)| add_tagged(&mut profile, "tag", id, start..end, 0));
            join_whole(&mut profile);
            let expected = |time| {
                let open = spans.iter().filter(|&&(start, end, _)| (start..end).contains(&time));
                open.max_by_key(|&&(start, end, id)| (start, Reverse(end), id)).map_or(0, |span| span.2)
            };
            assert_eq!(spans_of(&profile), Vec::from_iter((1..50).map(expected)));
        }
    }
}
