//! Counts the selected spans by name, from their markers and their sums.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use rustc_hash::FxHashMap;

use super::durations::Durations;
use crate::model::{Bucket, Histogram, Id, InnerSpans, Marker, Nanos, Span, SpanId, SpanKind, SpanSum};
use crate::transform::{Doubt, Selected, SpanIndex, SpanSchema, TimelineEntry};

/// The queries and tasks that have ended within one root, or within several.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Within {
    pub queries: f64,
    /// The nanoseconds for which tasks ran, and for which they were queued.
    pub running: f64,
    pub queued: f64,
}

impl Within {
    fn add(&mut self, inner: &[InnerSpans]) {
        for inner in inner {
            match inner.kind {
                SpanKind::Query => self.queries += inner.count as f64,
                SpanKind::Task => {
                    self.running += inner.total.0 as f64;
                    self.queued += inner.queued.0 as f64;
                }
                _ => {}
            }
        }
    }
}

/// The selected spans of one name and kind.
#[derive(Debug, Default)]
pub(super) struct Population {
    pub durations: Durations,
    pub untimed: u64,
    pub unfinished: u64,
    pub longest_finished: Nanos,
    /// The positions in the index of those with markers, and the duration and position of the longest unfinished one.
    pub members: Vec<u32>,
    pub longest_unfinished: Option<(Nanos, usize)>,
    /// What has ended within those that are finished: the count, the time and the time queued.
    pub inner: BTreeMap<(SpanKind, String), [u64; 3]>,
    /// What has ended within those in sums.
    pub within_sums: Within,
}

impl Population {
    /// Whether enough were timed for their durations to speak for all.
    pub fn is_timed(&self) -> bool {
        self.durations.count() >= self.untimed.max(1)
    }

    fn add_inner(&mut self, inner: Vec<InnerSpans>) {
        for InnerSpans { kind, name, count, total, queued } in inner {
            let sums = self.inner.entry((kind, name)).or_default().iter_mut();
            sums.zip([count, total.0, queued.0]).for_each(|(sum, more)| *sum = sum.saturating_add(more));
        }
    }
}

/// Every population but those of tasks.
#[derive(Default)]
pub(super) struct Census {
    pub populations: BTreeMap<SpanKind, BTreeMap<String, Population>>,
    /// By position, for the roots that have any queries or tasks.
    pub within: FxHashMap<u32, Within>,
    /// Why some figures are not exact, each with the name of the sums that it is about.
    pub doubts: BTreeSet<(Doubt, String)>,
}

impl Census {
    pub fn of(window: &Selected, index: &SpanIndex) -> io::Result<Census> {
        let (mut census, mut is_counted) = (Census::default(), vec![false; index.spans().len()]);
        window.each_stored_part(|part| {
            let schemas = SpanSchema::each(&part.profile.timeline);
            for entry in part.timeline() {
                let TimelineEntry::Marker(marker) = entry else { continue };
                match schemas[marker.schema.index()] {
                    Some(SpanSchema::One) => census.add_span(marker, index, &mut is_counted),
                    Some(SpanSchema::Sum) => census.add_sum(marker),
                    None => {}
                }
            }
            census.doubts.extend(part.doubts().map(|(doubt, marker)| (doubt, marker.name.clone())));
            Ok(())
        })?;
        for named in census.populations.values_mut() {
            named.retain(|_, population| population.untimed > 0 || population.durations.count() > 0);
            named.values_mut().for_each(|population| population.durations.sort());
        }
        Ok(census)
    }

    pub fn each(&self) -> impl Iterator<Item = (SpanKind, &str, &Population)> {
        self.populations
            .iter()
            .flat_map(|(&kind, named)| named.iter().map(move |(name, it)| (kind, &**name, it)))
    }

    fn population(&mut self, kind: SpanKind, name: &str) -> &mut Population {
        self.populations.entry(kind).or_default().entry(name.to_owned()).or_default()
    }

    fn add_span(&mut self, marker: &Marker, index: &SpanIndex, is_counted: &mut [bool]) {
        let Some(span) = Span::of(marker).filter(|span| span.kind != SpanKind::Task) else { return };
        let position = index.position(span.id);
        if let Some(at) = position {
            if !index.is_longest(at, marker, &span) || std::mem::replace(&mut is_counted[at], true) {
                return;
            }
            let mut within = Within::default();
            within.add(&span.inner);
            self.within.extend((within != Within::default()).then_some((at as u32, within)));
        }
        let population = self.population(span.kind, &marker.name);
        population.members.extend(position.map(|at| at as u32));
        if position.is_some() || span.id == SpanId::NONE {
            population.durations.add(marker.duration);
        } else {
            // There was no memory for it in the index, and so there is none for its exact duration.
            let mut one = Histogram::default();
            one.add(Bucket::of(marker.duration), 1);
            population.durations.add_sum(&one, marker.duration, marker.duration);
        }
        if span.is_unfinished {
            population.unfinished += 1;
            population.longest_unfinished =
                population.longest_unfinished.max(position.map(|at| (marker.duration, at)));
        } else {
            population.longest_finished = population.longest_finished.max(marker.duration);
            population.add_inner(span.inner);
        }
    }

    fn add_sum(&mut self, marker: &Marker) {
        let Some(sum) = SpanSum::of(marker).filter(|sum| sum.kind != SpanKind::Task) else { return };
        let population = self.population(sum.kind, &marker.name);
        population.durations.add_sum(&sum.histogram, sum.total, sum.longest);
        population.untimed = population.untimed.saturating_add(sum.untimed);
        population.longest_finished = population.longest_finished.max(sum.longest);
        population.within_sums.add(&sum.inner);
        population.add_inner(sum.inner);
    }
}
