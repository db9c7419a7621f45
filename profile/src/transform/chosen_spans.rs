//! The spans that `--span` and `--latency` choose, and the part of a sum of spans that a selection keeps.

use std::io;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::counter_sums::TimeRange;
use super::{Glob, SpanSchema};
use crate::model::{
    Histogram, Id, InnerSpans, Marker, Nanos, Parts, Profile, Span, SpanId, SpanKind, SpanSum, Timeline,
};
use crate::options::Selection;

/// The spans that match a selection, with all that are inside them.
///
/// A recording must never be lost to its selection, so this needs only ids, and no index that could be full.
pub(crate) struct ChosenSpans {
    ids: FxHashSet<SpanId>,
    patterns: Vec<Glob>,
    /// Each other span that has a parent, after that parent, until all parts are read.
    children: Vec<(SpanId, SpanId)>,
}

impl ChosenSpans {
    /// Those of a profile in memory.
    pub fn of(profile: &Profile, selection: &Selection) -> ChosenSpans {
        let mut spans = ChosenSpans::new(selection);
        spans.add(&profile.timeline, selection);
        spans.with_descendants()
    }

    /// Reads every part once, unless the selection does not go by spans.
    pub fn of_parts(parts: &mut dyn Parts, selection: &Selection) -> io::Result<Option<Arc<ChosenSpans>>> {
        if !selection.goes_by_spans() {
            return Ok(None);
        }
        let mut spans = ChosenSpans::new(selection);
        for index in 0..parts.count() {
            spans.add(&parts.part(index)?.timeline, selection);
        }
        Ok(Some(spans.with_descendants().into()))
    }

    fn new(selection: &Selection) -> ChosenSpans {
        let patterns = selection.spans.iter().map(|pattern| Glob::new(pattern)).collect();
        ChosenSpans { ids: FxHashSet::default(), patterns, children: Vec::new() }
    }

    fn add(&mut self, timeline: &Timeline, selection: &Selection) {
        let (schemas, mut named) = (SpanSchema::each(timeline), FxHashMap::default());
        for marker in timeline.markers.iter().filter(|it| schemas[it.schema.index()] == Some(SpanSchema::One))
        {
            let Some(span) = Span::without_inner(marker).filter(|span| span.id != SpanId::NONE) else {
                continue;
            };
            if marker.duration >= selection.latency.unwrap_or_default()
                && *named
                    .entry((span.kind, &marker.name))
                    .or_insert_with(|| self.names(span.kind, &marker.name))
            {
                self.ids.insert(span.id);
            } else if span.parent != SpanId::NONE {
                self.children.push((span.parent, span.id));
            }
        }
    }

    fn with_descendants(mut self) -> ChosenSpans {
        let (mut children, mut parents) =
            (std::mem::take(&mut self.children), Vec::from_iter(self.ids.iter().copied()));
        children.sort_unstable();
        while let Some(parent) = parents.pop() {
            let own = children[children.partition_point(|it| it.0 < parent)..]
                .iter()
                .take_while(|it| it.0 == parent);
            parents.extend(own.map(|&(_, child)| child).filter(|&child| self.ids.insert(child)));
        }
        self
    }

    /// Whether a span matches, or one of its ancestors does.
    #[inline]
    pub fn has(&self, id: SpanId) -> bool {
        self.ids.contains(&id)
    }

    /// Whether spans of this kind and name match, if they are long enough.
    pub fn names(&self, kind: SpanKind, name: &str) -> bool {
        if self.patterns.is_empty() { kind != SpanKind::Task } else { is_named(&self.patterns, name) }
    }
}

/// A method also answers to its name without the package, and a request to its route without the HTTP method.
fn is_named(patterns: &[Glob], name: &str) -> bool {
    let short = match name.split_once(' ') {
        Some((_, route)) => Some(route).filter(|route| route.starts_with('/')),
        None => name.rmatch_indices('.').nth(1).map(|(dot, _)| &name[dot + 1..]),
    };
    patterns.iter().any(|glob| glob.matches(name) || short.is_some_and(|short| glob.matches(short)))
}

/// Why a selection cannot say exactly which of the spans in a sum it keeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Doubt {
    /// The sum crosses an end of the selected time, and counts in proportion.
    Time,
    /// Its durations are known only by their buckets.
    Latency,
    /// It is on no thread, and is left out.
    Thread,
    /// It does not say what its spans were inside, and is left out.
    Ancestors,
}

/// The part of a sum that is in a range of time and at least so long; `None` if that is all of it.
pub(super) fn cut_sum(
    marker: &Marker,
    range: TimeRange,
    latency: Option<Nanos>,
) -> Option<(Marker, Option<Doubt>)> {
    let (fraction, least) = (range.fraction_of(marker.start, marker.end()), latency.unwrap_or_default());
    if fraction >= 1.0 && least == Nanos(0) {
        return None;
    }
    let whole = SpanSum::of(marker)?;
    let (mut part, mut owed) = (SpanSum::empty(whole.kind), 0.5);
    for (bucket, count) in whole.histogram.iter().filter(|(it, _)| it.middle().min(whole.longest) >= least) {
        // What rounding takes from one bucket goes to the next, so that the count is right.
        owed += count as f64 * fraction;
        part.histogram.add(bucket, if fraction >= 1.0 { count } else { owed as u64 });
        owed = owed.fract();
    }
    part.untimed = if least == Nanos(0) { scaled(whole.untimed, fraction) } else { 0 };
    if (&part.histogram, part.untimed) == (&whole.histogram, whole.untimed) {
        return None;
    }
    let time = |histogram: &Histogram| {
        histogram.iter().map(|(it, count)| it.middle().0 as f64 * count as f64).sum::<f64>()
    };
    let of_time = time(&part.histogram) / time(&whole.histogram).max(1.0);
    let of_count = part.histogram.count() as f64 / whole.histogram.count().max(1) as f64;
    part.total = Nanos(scaled(whole.total.0, of_time));
    part.longest =
        part.histogram.iter().next_back().map_or(Nanos(0), |(it, _)| whole.longest.min(*it.range().end()));
    let inner = whole.inner.into_iter().map(|inner| InnerSpans {
        count: scaled(inner.count, of_count),
        total: Nanos(scaled(inner.total.0, of_time)),
        queued: Nanos(scaled(inner.queued.0, of_time)),
        ..inner
    });
    part.inner = inner.filter(|inner| inner.count > 0).collect();
    let within = |time: Nanos| Nanos(i128::from(time.0).max(range.from).min(range.to).max(0) as u64);
    let (start, end) = (within(marker.start), within(marker.end()));
    let may_have_any = whole.longest >= least || whole.untimed > 0;
    let doubt = may_have_any.then_some(if fraction < 1.0 { Doubt::Time } else { Doubt::Latency });
    Some((Marker { start, duration: Nanos(end.0 - start.0), values: part.values(), ..marker.clone() }, doubt))
}

fn scaled(amount: u64, fraction: f64) -> u64 {
    (amount as f64 * fraction).round() as u64
}
