//! Reads a window once, and adds up the samples that no rule can tell apart.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::code::{Code, Place};
use super::marks::Marks;
use super::moves::Moves;
use crate::analysis::application::Application;
use crate::analysis::methods::Mass;
use crate::analysis::{Consumer, pool_of};
use crate::model::blame::{DEADLOCK, HOLDER, WAITED_FOR};
use crate::model::{
    Event, EventId, EventKind, Growth, Id, JvmCounter, LabelSet, LabelSetId, LabelSets, MemoryCounter, Nanos,
    Profile, Sample, SpanId, SpanKind, Thread, ThreadState, Unit,
};
use crate::options::View;
use crate::transform::{Selected, SpanIndex, TimelineEntry, selected_time};

/// What an event is to the rules. Only the first event of a kind counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Source {
    Cpu,
    Wall,
    /// Whole waits, of any number of events, in a recording that has no `wall`.
    Waits,
    Holder,
    Ttsp,
    Alloc,
    Live,
    Unfreed,
    /// Some of the exceptions that were made, which only the JDK's recorder lists.
    Throws,
}

/// A pool of threads, by its position in [`Evidence::pools`].
pub type PoolId = usize;

/// Threads that do the same job.
#[derive(Default)]
pub struct Pool {
    pub name: String,
    pub is_virtual: bool,
    /// The identities of those that were sampled, up to [`Pool::MAX_THREADS`].
    threads: FxHashSet<Option<(u32, u64)>>,
}

impl Pool {
    const MAX_THREADS: usize = 4096;

    /// Whether it is taken to do the real work, however small it is. A virtual thread's time on its carrier is in another pool.
    pub fn is_foremost(&self) -> bool {
        self.name == "main"
            || (self.is_virtual && self.name == pool_of(&Thread { is_virtual: true, ..Thread::default() }))
    }

    pub fn size(&self) -> usize {
        self.threads.len()
    }
}

/// What some samples have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Key {
    pub source: Source,
    pub event: EventId,
    pub place: Place,
    pub pool: PoolId,
    pub state: ThreadState,
    /// The third of the recording that they are in, or that their objects were allocated in.
    pub third: usize,
    /// Whether they are in a span, and the number of their root's name if that is known.
    pub request: Option<Option<u32>>,
    labels: LabelSetId,
}

/// Those samples.
pub struct Trace {
    /// Its position among all traces.
    pub index: usize,
    pub key: Key,
    pub mass: Mass,
    /// How many whole waits it stands for.
    pub waits: f64,
}

impl std::ops::Deref for Trace {
    type Target = Key;

    fn deref(&self) -> &Key {
        &self.key
    }
}

/// A window as the rules see it.
pub struct Evidence {
    pub code: Code,
    pub traces: Vec<Trace>,
    pub pools: Vec<Pool>,
    /// Those between samples of `wall`.
    pub moves: Moves,
    /// The same with the samples of `cpu` and `alloc` among them, which see work that is too brief for `wall`.
    pub fine_moves: Moves,
    /// The time recorded. A file that does not say is taken to have kept one processor busy.
    pub duration: Nanos,
    /// Whether the file says.
    pub is_timed: bool,
    /// Whether the samples have times, and so are in more than one third.
    pub has_times: bool,
    /// What each counter of memory has gained in each third.
    pub memory: BTreeMap<MemoryCounter, [i128; 3]>,
    /// The least heap in use after a collection in each third, where the recorder gives that.
    pub heap_lows: [Option<u64>; 3],
    /// The names of spans, by their numbers.
    requests: Vec<String>,
    sources: Vec<Option<Source>>,
    event_names: Vec<String>,
    labels: LabelSets,
}

/// What is kept from one part to the next.
struct Reader<'a> {
    evidence: Evidence,
    range: Range<Nanos>,
    least_span: Option<Nanos>,
    /// The spans, and the position of each one's root.
    spans: Option<(&'a SpanIndex, Vec<u32>)>,
    positions: FxHashMap<Key, usize>,
    pool_ids: FxHashMap<(String, Option<(u32, u64)>), PoolId>,
    memory: FxHashMap<(MemoryCounter, u64), (Nanos, u64)>,
}

impl Evidence {
    /// Samples in a request that is shorter than `least_span` count as being in none.
    pub fn of(window: &Selected, view: &View, least_span: Option<Nanos>) -> io::Result<Evidence> {
        let (sources, index) = (sources(window), window.span_index()?);
        let cpu = window.each_event().find(|(id, _)| sources[id.index()] == Some(Source::Cpu));
        let recorded =
            window.events.iter().map(|it| selected_time(&window.origin, it, window.selection())).max();
        let recorded = recorded
            .unwrap_or_else(|| Nanos(window.selected_range().end.0 - window.selected_range().start.0));
        let is_timed = recorded > Nanos(0) && cpu.is_none_or(|(_, event)| event.unit == Unit::Nanoseconds);
        let all_cpu = cpu.map_or(0, |(id, _)| window.totals(id).tally.weight);
        let evidence = Evidence {
            code: Code::new(Application::of(&window.origin), view.names),
            traces: Vec::new(),
            pools: Vec::new(),
            moves: Moves::default(),
            fine_moves: Moves::default(),
            duration: if is_timed { recorded } else { Nanos(all_cpu.max(1)) },
            is_timed,
            has_times: false,
            memory: BTreeMap::new(),
            heap_lows: [None; 3],
            requests: index.iter().flat_map(|index| index.names()).map(str::to_owned).collect(),
            sources,
            event_names: window.events.iter().map(|event| event.name.clone()).collect(),
            labels: LabelSets::default(),
        };
        let roots = |index: &SpanIndex| {
            let spans = index.spans();
            index.inherit(|at, above| {
                above.filter(|_| spans[at].kind != SpanKind::Request).unwrap_or(at as u32)
            })
        };
        let mut reader = Reader {
            evidence,
            range: window.selected_range(),
            least_span,
            spans: index.as_deref().map(|index| (index, roots(index))),
            positions: FxHashMap::default(),
            pool_ids: FxHashMap::default(),
            memory: FxHashMap::default(),
        };
        window.each_stored_part(|part| {
            reader.add_samples(part.profile, part.samples());
            reader.add_readings(part.profile, part.timeline());
            Ok(())
        })?;
        Ok(Evidence { has_times: reader.evidence.traces.iter().any(|it| it.third > 0), ..reader.evidence })
    }

    /// The first event that is such a source, if it was recorded.
    pub fn event(&self, source: Source) -> Option<EventId> {
        self.sources.iter().position(|&it| it == Some(source)).map(EventId::from_index)
    }

    pub fn event_name(&self, id: EventId) -> &str {
        &self.event_names[id.index()]
    }

    /// The name of the request, or else of the outermost span, that a trace is in.
    pub fn request(&self, trace: &Trace) -> Option<&str> {
        Some(&self.requests[trace.request?? as usize])
    }

    pub fn label(&self, trace: &Trace, key: &str) -> Option<&str> {
        self.labels[trace.labels].get(key)
    }
}

/// Each event's source. Of two of one kind, an empty one gives way.
fn sources(window: &Selected) -> Vec<Option<Source>> {
    // The JDK's samples of native methods are of one thread at a time, and overlap its waits.
    let is_wall = |event: &Event| event.kind == EventKind::Wall && event.name != "native";
    let has_wall = window.events.iter().any(is_wall);
    let mut sources = vec![None; window.events.len()];
    let mut events: Vec<_> = window.each_event().collect();
    events.sort_by_key(|&(id, _)| !window.has_samples(id));
    for (id, event) in events {
        let is_time = event.unit == Unit::Nanoseconds;
        let source = match event.kind {
            EventKind::Cpu => Source::Cpu,
            EventKind::Wall if is_time && is_wall(event) => Source::Wall,
            EventKind::Lock | EventKind::Blocked if is_time && !has_wall => Source::Waits,
            EventKind::Holder => Source::Holder,
            EventKind::Ttsp => Source::Ttsp,
            EventKind::Alloc => Source::Alloc,
            EventKind::Live => Source::Live,
            EventKind::Unfreed => Source::Unfreed,
            EventKind::Unknown if event.name == "exceptions" => Source::Throws,
            // Collapsed text and `perf script` nearly always hold processor time.
            EventKind::Unknown | EventKind::PerfEvent
                if window.events.len() == 1 && event.unit != Unit::Bytes =>
            {
                Source::Cpu
            }
            _ => continue,
        };
        if source == Source::Waits || !sources.contains(&Some(source)) {
            sources[id.index()] = Some(source);
        }
    }
    sources
}

impl Reader<'_> {
    fn add_samples<'p>(&mut self, part: &'p Profile, samples: impl Iterator<Item = &'p Sample>) {
        let places = self.evidence.code.import(part);
        let is_read = |(key, _): &(&str, &str)| [HOLDER, WAITED_FOR, DEADLOCK, Growth::KEY].contains(key);
        let labels: Vec<LabelSetId> = (part.label_sets.starting_at(0))
            .map(|set| self.evidence.labels.intern(LabelSet::new(set.iter().filter(is_read))))
            .collect();
        let (mut threads, mut timeline) = (FxHashMap::default(), Vec::new());
        for sample in samples {
            let Some(&Some(source)) = self.evidence.sources.get(sample.event.index()) else { continue };
            let thread = part.threads.get(sample.thread.index());
            let (pool, consumer) = *threads
                .entry(sample.thread)
                .or_insert_with(|| self.add_thread(thread.unwrap_or(&Thread::default())));
            let place = places[sample.stack.index()];
            let key = Key {
                source,
                event: sample.event,
                place: Place { marks: place.marks | consumer | self.marks_of(sample.span), ..place },
                pool,
                state: sample.state,
                third: self.third(sample.time),
                request: self.request_of(sample.span),
                labels: labels[sample.labels.index()],
            };
            let traces = &mut self.evidence.traces;
            let index = *self.positions.entry(key).or_insert(traces.len());
            if index == traces.len() {
                traces.push(Trace { index, key, mass: Mass::default(), waits: 0.0 });
            }
            traces[index].mass += sample.into();
            traces[index].waits += if sample.size == 0 {
                sample.count as f64
            } else {
                sample.weight as f64 / sample.size as f64
            };
            if matches!(source, Source::Wall | Source::Cpu | Source::Alloc) {
                timeline.push((thread.and_then(Thread::identity).ok_or(sample.thread), sample.time, index));
            }
        }
        timeline.sort_unstable();
        self.evidence.fine_moves.add(&timeline);
        timeline.retain(|&(_, _, index)| self.evidence.traces[index].source == Source::Wall);
        self.evidence.moves.add(&timeline);
    }

    fn add_thread(&mut self, thread: &Thread) -> (PoolId, Marks) {
        const MAX_UNNAMED: usize = 256;
        let (name, pools) = (pool_of(thread), &mut self.evidence.pools);
        // Threads that nobody has named have nothing in common but that.
        let is_apart = name == "Thread-*" && pools.len() < MAX_UNNAMED;
        let id = *self
            .pool_ids
            .entry((name.clone(), thread.identity().filter(|_| is_apart)))
            .or_insert(pools.len());
        if id == pools.len() {
            pools.push(Pool { name, is_virtual: thread.is_virtual, ..Pool::default() });
        }
        if pools[id].size() < Pool::MAX_THREADS {
            pools[id].threads.insert(thread.identity());
        }
        (id, Marks::of_consumer(Consumer::of_thread(thread)))
    }

    fn marks_of(&self, span: SpanId) -> Marks {
        let kind = self.spans.as_ref().and_then(|(index, _)| Some(index.spans()[index.position(span)?].kind));
        if kind == Some(SpanKind::Query) { Marks::QUERIES } else { Marks::default() }
    }

    fn request_of(&self, span: SpanId) -> Option<Option<u32>> {
        let root = self
            .spans
            .as_ref()
            .and_then(|(index, roots)| Some(index.spans()[roots[index.position(span)?] as usize]));
        let is_long = self.least_span.is_none_or(|least| root.is_some_and(|it| it.duration >= least));
        (span != SpanId::NONE && is_long).then_some(root.map(|it| it.name))
    }

    fn third(&self, time: Nanos) -> usize {
        let (since, length) =
            (time.0.saturating_sub(self.range.start.0), self.range.end.0 - self.range.start.0);
        (u128::from(since) * 3 / u128::from(length.max(1))).min(2) as usize
    }

    fn add_readings<'p>(&mut self, part: &'p Profile, entries: impl Iterator<Item = TimelineEntry<'p>>) {
        let mut readings: Vec<_> = entries
            .filter_map(|entry| match entry {
                TimelineEntry::Reading(reading) => Some(reading),
                TimelineEntry::Marker(_) => None,
            })
            .collect();
        readings.sort_by_key(|reading| reading.time);
        let counters: Vec<_> =
            part.timeline.counters.iter().map(|(_, it)| Some((MemoryCounter::of(it)?, it.process))).collect();
        for reading in readings {
            if part.timeline.counters[reading.counter].name == JvmCounter::HeapAfterGc.name() {
                let third = self.third(reading.time);
                let low = &mut self.evidence.heap_lows[third];
                *low = Some(low.unwrap_or(u64::MAX).min(reading.value));
            }
            let Some(counter) = counters[reading.counter.index()] else { continue };
            let now = (reading.time, reading.value);
            let (then, before) = self.memory.insert(counter, now).unwrap_or(now);
            // A step across the end of a third is shared. One across a whole third says nothing of when it grew.
            let (first, last) = (self.third(then), self.third(reading.time));
            let (gain, gains) = (
                i128::from(reading.value) - i128::from(before),
                self.evidence.memory.entry(counter.0).or_default(),
            );
            gains[first] += gain / 2;
            gains[last] += gain / 2;
        }
    }
}
