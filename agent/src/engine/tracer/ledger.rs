//! Accounts for each span that ends: in its root, and as a marker of its own or in a sum.

use jprof_profile::model::{
    Marker, MarkerSchema, MarkerValue, Nanos, Span, SpanId, SpanKind, Thread, ThreadId,
};
use jprof_sampler::java_thread::JavaThreadLayout;
use jprof_sampler::sample_header::SampleHeader;
use jprof_sampler::spans::Key;
use rustc_hash::{FxHashMap, FxHashSet};

use super::SECOND;
use super::generations::Generations;
use super::names::{self, Names};
use super::open::{OpenSpan, OpenSpans};
use super::retention::Retention;
use super::sums::{Inner, Sums};
use crate::collector::{Collector, Outliers};
use crate::spans::TextId;
use crate::spans::record::{Entries, Joining, SpanRecord};

/// At a dump or the end of a window, so many unfinished spans that no sample is in get a marker: the oldest.
const MAX_UNFINISHED: usize = 1024;
/// A sampled request's last name is remembered for at least this long, for the samples that engines hold back.
const REMEMBER_FOR: u64 = 7 * SECOND;
/// So many of the latest requests' names are remembered, for the tasks that outlast them and know an earlier name.
const RECENT: usize = 1024;

/// What other threads and inner spans have told of a root.
#[derive(Default)]
struct Root {
    inner: Inner,
    name: Option<(TextId, u8)>,
    /// The number of the census before its first record.
    census: u64,
}

/// The accounts.
pub struct Ledger {
    /// The spans without markers.
    pub sums: Sums,
    /// This window's tagged spans that may have had samples: those that got a marker, and those that found no room.
    pub sampled_tags: [u64; 2],
    layout: JavaThreadLayout,
    schema: MarkerSchema,
    tagged_schema: MarkerSchema,
    retention: Retention,
    roots: FxHashMap<SpanId, Root>,
    /// The spans that must get a marker, each with the number of the census before it was wanted.
    wanted: FxHashMap<SpanId, u64>,
    census: u64,
    /// The names and ranks of the wanted requests that were open at the last census.
    open_requests: FxHashMap<SpanId, (TextId, u8)>,
    ended_requests: Generations<SpanId, TextId>,
    recent_requests: Vec<Option<(SpanId, TextId)>>,
    next_turn: u64,
}

impl Ledger {
    /// Empty accounts.
    pub fn new(layout: JavaThreadLayout, now: u64) -> Ledger {
        let (roots, wanted, census, open_requests, ended_requests, next_turn) = Default::default();
        let (sums, schema, retention) = (Sums::new(now), Span::schema(), Retention::new(now));
        let recent_requests = vec![None; RECENT];
        Ledger {
            sums,
            sampled_tags: [0; 2],
            layout,
            schema,
            tagged_schema: Span::tagged_schema(),
            retention,
            roots,
            wanted,
            census,
            open_requests,
            ended_requests,
            recent_requests,
            next_turn,
        }
    }

    /// Has a span and its ancestors get markers when they end.
    pub fn want(&mut self, span: SpanId) {
        self.wanted.insert(span, self.census);
    }

    fn root(&mut self, id: SpanId) -> &mut Root {
        self.roots.entry(id).or_insert_with(|| Root { census: self.census, ..Root::default() })
    }

    /// A thread other than its own has named a request.
    pub fn rename(&mut self, request: SpanId, name: TextId, rank: u8) {
        let known = &mut self.root(request).name;
        *known = known.filter(|&(_, known)| known >= rank).or(Some((name, rank)));
    }

    /// The best name of a request that one stack knows by this one, and whether the request is known to have ended.
    pub fn request_name(&self, id: SpanId, name: TextId, rank: u8) -> (TextId, bool) {
        let later = [self.roots.get(&id).and_then(|root| root.name), self.open_requests.get(&id).copied()];
        let given =
            || later.into_iter().flatten().filter(|&(_, given)| given > rank).max_by_key(|&(_, given)| given);
        match self.ended_requests.peek(id).copied().or_else(|| self.recent_name(id)) {
            Some(last) => (last, true),
            None => (given().map_or(name, |(given, _)| given), false),
        }
    }

    fn recent_name(&self, request: SpanId) -> Option<TextId> {
        self.recent_requests[request.0 as usize % RECENT]
            .filter(|&(id, _)| id == request)
            .map(|(_, name)| name)
    }

    /// The spans that follow have ended by `now`.
    pub fn begin_batch(&mut self, now: u64) {
        self.retention.advance(now);
    }

    /// Accounts for a span, after all that have ended before it.
    pub fn end(
        &mut self,
        mut span: SpanRecord,
        labels: Entries,
        names: &mut Names,
        collector: &mut Collector,
    ) {
        let is_sampled_tag = span.joining == Joining::TimeWithSample;
        self.sampled_tags[usize::from(!collector.tables.takes_markers())] += u64::from(is_sampled_tag);
        let is_wanted = self.wanted.remove(&span.id).is_some() || is_sampled_tag;
        let inner = if span.root == span.id {
            let root = self.roots.remove(&span.id).unwrap_or_default();
            root.name_in(&mut span);
            if span.kind == SpanKind::Request {
                self.recent_requests[span.id.0 as usize % RECENT] = Some((span.id, span.name));
            }
            root.inner
        } else if let Some(name) = self.recent_name(span.root) {
            span.endpoint = Some(name);
            Inner::default()
        } else {
            let root = self.root(span.root);
            root.inner.count(&span);
            root.name_in(&mut span);
            Inner::default()
        };
        if is_wanted && span.parent != SpanId::NONE {
            self.want(span.parent);
        }
        if is_wanted && span.kind == SpanKind::Request {
            self.ended_requests.insert(span.id, span.name);
        }
        let is_outlier = collector.outliers.is_slow(span.end.saturating_sub(span.start))
            && collector.outliers.add_span(&span, false, || names.text(span.name).to_string());
        let is_kept =
            self.retention.keeps(&span, collector.tables.has_short_timeline()) || is_wanted || is_outlier;
        match is_kept && collector.tables.takes_markers() {
            true => self.add_marker(&span, labels, &inner, false, names, collector),
            false => self.sums.add(&span, labels, &inner, names),
        }
    }

    /// Tells `--when` of the open spans that have lasted too long already.
    pub fn report_hung(&self, OpenSpans(open): &OpenSpans, names: &mut Names, outliers: &mut Outliers) {
        for &OpenSpan { record: mut span, .. } in open {
            if outliers.is_slow(span.end.saturating_sub(span.start)) {
                self.roots.get(&span.root).inspect(|root| root.name_in(&mut span));
                outliers.add_span(&span, true, || names.text(span.name).to_string());
            }
        }
        outliers.end_census();
    }

    /// Chooses the open spans that are to get markers. If one ends later, it gets another and is in no sum.
    pub fn want_unfinished(&mut self, OpenSpans(open): &OpenSpans) {
        let mut oldest: Vec<_> = open.iter().map(|span| (span.record.start, span.record.id)).collect();
        oldest.sort_unstable();
        oldest.into_iter().take(MAX_UNFINISHED).for_each(|(_, id)| self.want(id));
    }

    /// Makes those markers, but for the spans that have ended since.
    pub fn add_unfinished(&self, OpenSpans(open): &OpenSpans, names: &mut Names, collector: &mut Collector) {
        let none = Root::default();
        for open in open.iter().filter(|open| self.wanted.contains_key(&open.record.id)) {
            let mut span = open.record;
            let root = self.roots.get(&span.root).unwrap_or(&none);
            root.name_in(&mut span);
            let inner = if span.root == span.id { &root.inner } else { &none.inner };
            if collector.tables.takes_markers() {
                self.add_marker(&span, &open.labels, inner, true, names, collector);
            }
        }
    }

    fn add_marker(
        &self,
        span: &SpanRecord,
        labels: Entries,
        inner: &Inner,
        is_unfinished: bool,
        names: &mut Names,
        collector: &mut Collector,
    ) {
        let SpanRecord { kind, id, parent, start, end, queued, .. } = *span;
        let values =
            Span { kind, id, parent, queued: Nanos(queued), is_unfinished, inner: inner.named(names) };
        let mut marker = Marker {
            name: names.text(span.name).to_string(),
            thread: self.thread_of(span, collector),
            start: collector.time_in_window(start),
            duration: Nanos(end.saturating_sub(start)),
            labels: collector.tables.label_set(names.labels(span.endpoint, names::items(labels))),
            values: values.values(),
            ..Marker::default()
        };
        if span.joining == Joining::Id {
            return collector.tables.add_paced_marker(&self.schema, marker);
        }
        marker.values.push(MarkerValue::Number(collector.window_start.saturating_sub(start)));
        collector.tables.add_paced_marker(&self.tagged_schema, marker);
    }

    /// A request that is open between threads has none.
    fn thread_of(&self, span: &SpanRecord, collector: &mut Collector) -> Option<ThreadId> {
        let key = Some(span.thread).filter(|&key| key != Key::BUSY)?;
        let (tid, time, java_thread) = (span.tid, span.end, self.layout.of_key(key));
        Some(match key.virtual_id() {
            Some(java_id) => collector.java_thread(Thread { java_id, is_virtual: true, ..Thread::default() }),
            None => collector.thread(&SampleHeader { tid, time, java_thread, ..SampleHeader::default() }),
        })
    }

    /// Takes in a census, and forgets the spans whose ends will not come: they had ended before a task named them, or were only counted.
    pub fn take_census(&mut self, OpenSpans(open): OpenSpans, now: u64) {
        let records = open.iter().map(|span| &span.record);
        let requests =
            records.filter(|span| span.kind == SpanKind::Request && self.wanted.contains_key(&span.id));
        self.open_requests = requests.map(|span| (span.id, (span.name, span.rank))).collect();
        let (open, census): (FxHashSet<SpanId>, _) =
            (open.iter().map(|span| span.record.id).collect(), self.census);
        // A census can miss a span that ends or changes slots meanwhile, so it takes two.
        let stays = |id: &SpanId, last: &mut u64| {
            *last = if open.contains(id) { census } else { *last };
            *last + 2 > census
        };
        self.roots.retain(|id, root| stays(id, &mut root.census));
        self.wanted.retain(stays);
        self.census += 1;
        if now >= self.next_turn {
            self.next_turn = now + REMEMBER_FOR;
            self.ended_requests.turn();
        }
    }

    /// A window begins, with allowances of its own.
    pub fn window_ended(&mut self, now: u64) {
        (self.retention, self.sampled_tags) = (Retention::new(now), [0; 2]);
        self.sums.window_start = now;
    }
}

impl Root {
    /// Gives this request, or a span within it, the name that another thread has found.
    fn name_in(&self, span: &mut SpanRecord) {
        if let Some((name, rank)) = self.name.filter(|_| span.endpoint.is_some()) {
            if span.root != span.id {
                span.endpoint = Some(name);
            } else if rank > span.rank {
                (span.name, span.endpoint) = (name, Some(name));
            }
        }
    }
}
