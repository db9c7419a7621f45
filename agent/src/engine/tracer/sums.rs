//! Adds up the spans that get no marker of their own, by name and labels.

use std::hash::{Hash, Hasher};
use std::rc::Rc;

use jprof_profile::model::{Bucket, InnerSpans, LabelSet, Marker, Nanos, SpanKind, SpanSum};
use rustc_hash::{FxHashMap, FxHasher};

use super::SECOND;
use super::names::{self, Names};
use crate::collector::Collector;
use crate::spans::record::{Entries, SpanRecord};
use crate::spans::{Item, TextId};

/// Past this many sums, new ones lose their labels.
const MAX_SUMS: usize = 2048;
/// Past this many sums of names that are not methods', new ones share [`OTHERS`].
const MAX_NAMED: usize = 2 * MAX_SUMS;
const OTHERS: &str = "[other spans]";
/// The most sums that are released in a second, on average.
const SUMS_PER_SECOND: u64 = 200;
/// A sum covers at least one part in this many of the window so far; the second is for when room is scarce.
const PARTS: [u64; 2] = [30, 3];
/// A root has at most this many names of calls within it, and as many others.
const MAX_INNER: usize = 16;

/// What has ended within a root, or within several.
#[derive(Default)]
pub struct Inner(Vec<(TextId, InnerTotal)>);

#[derive(Clone, Copy)]
struct InnerTotal {
    kind: SpanKind,
    count: u64,
    total: u64,
    queued: u64,
}

impl Inner {
    /// Counts a span.
    pub fn count(&mut self, span: &SpanRecord) {
        let total = span.end.saturating_sub(span.start);
        self.add(span.name, InnerTotal { kind: span.kind, count: 1, total, queued: span.queued });
    }

    fn add(&mut self, name: TextId, more: InnerTotal) {
        let most = if more.kind == SpanKind::Call { MAX_INNER } else { 2 * MAX_INNER };
        if let Some((_, sum)) = self.0.iter_mut().find(|(known, sum)| (*known, sum.kind) == (name, more.kind))
        {
            (sum.count, sum.total, sum.queued) =
                (sum.count + more.count, sum.total + more.total, sum.queued + more.queued);
        } else if self.0.len() < most {
            self.0.push((name, more));
        }
    }

    /// As a marker has it.
    pub fn named(&self, names: &mut Names) -> Vec<InnerSpans> {
        let named = |&(name, InnerTotal { kind, count, total, queued }): &(TextId, InnerTotal)| InnerSpans {
            kind,
            name: names.text(name).to_string(),
            count,
            total: Nanos(total),
            queued: Nanos(queued),
        };
        self.0.iter().map(named).collect()
    }
}

struct Sum {
    name: Rc<str>,
    labels: LabelSet,
    spans: SpanSum,
    inner: Inner,
}

/// The sums since the last release.
pub struct Sums {
    /// By kind, name, and a hash of the labels.
    sums: FxHashMap<(SpanKind, TextId, u64), Sum>,
    /// How many are not of methods.
    named: usize,
    since: u64,
    /// When the window began. With `--last`, the collector's times count from earlier.
    pub window_start: u64,
}

impl Sums {
    /// None yet.
    pub fn new(now: u64) -> Sums {
        Sums { sums: FxHashMap::default(), named: 0, since: now, window_start: now }
    }

    fn sum(
        &mut self,
        kind: SpanKind,
        name: TextId,
        endpoint: Option<TextId>,
        labels: Entries,
        names: &mut Names,
    ) -> &mut Sum {
        // Every span has a link of its own.
        let labels = || names::items(labels).filter(|item| matches!(item, Item::Label { .. }));
        let mut hasher = FxHasher::default();
        endpoint.hash(&mut hasher);
        labels().for_each(|label| label.hash(&mut hasher));
        let key = (kind, name, hasher.finish());
        let has_labels = endpoint.is_some() || labels().next().is_some();
        let overflows = has_labels && self.sums.len() >= MAX_SUMS && !self.sums.contains_key(&key);
        let key = if overflows { (kind, name, u64::MAX) } else { key };
        let is_other = name.method().is_none() && self.named >= MAX_NAMED && !self.sums.contains_key(&key);
        self.sums.entry(if is_other { (kind, TextId(0), 0) } else { key }).or_insert_with(|| {
            self.named += usize::from(name.method().is_none());
            Sum {
                name: if is_other { OTHERS.into() } else { names.text(name) },
                labels: if overflows { LabelSet::overflow() } else { names.labels(endpoint, labels()) },
                spans: SpanSum::empty(kind),
                inner: Inner::default(),
            }
        })
    }

    /// Adds a span.
    pub fn add(&mut self, span: &SpanRecord, labels: Entries, within: &Inner, names: &mut Names) {
        let Sum { spans, inner, .. } = self.sum(span.kind, span.name, span.endpoint, labels, names);
        let duration = Nanos(span.end.saturating_sub(span.start));
        spans.histogram.add(Bucket::of(duration), 1);
        (spans.total, spans.longest) = (spans.total.saturating_add(duration), spans.longest.max(duration));
        within.0.iter().for_each(|&(name, total)| inner.add(name, total));
    }

    /// Adds spans that were only counted.
    pub fn add_untimed(&mut self, kind: SpanKind, name: TextId, count: u64, names: &mut Names) {
        self.sum(kind, name, None, &[], names).spans.untimed += count;
    }

    /// Makes markers of the sums if this `is_last`, or if they cover enough time. These markers are never dropped.
    pub fn release_if_due(&mut self, now: u64, is_last: bool, names: &mut Names, collector: &mut Collector) {
        let parts = PARTS[usize::from(collector.tables.scarce_room().is_some())];
        let by_number = self.sums.len() as u64 * SECOND / SUMS_PER_SECOND;
        let period = (now.saturating_sub(self.window_start) / parts).max(by_number).max(SECOND);
        if !is_last && now - self.since < period {
            return;
        }
        let start = collector.time_in_window(std::mem::replace(&mut self.since, now));
        let (duration, schema) = (Nanos(collector.time_in_window(now).0 - start.0), SpanSum::schema());
        self.named = 0;
        for (_, Sum { name, labels, spans, inner }) in self.sums.drain() {
            let values = SpanSum { inner: inner.named(names), ..spans }.values();
            let labels = collector.tables.label_set(labels);
            let marker =
                Marker { name: name.to_string(), start, duration, labels, values, ..Marker::default() };
            collector.tables.add_paced_marker(&schema, marker);
        }
    }
}
