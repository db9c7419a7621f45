//! Counts the spans that are not timed, because they are too frequent or the log is full. So counts stay exact.

use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};

use jprof_profile::model::SpanKind;
use jprof_sampler::spans::Key;

use super::text_id::TextId;

/// The most methods that a recording can trace.
pub const MAX_METHODS: usize = 1 << 18;
const SOURCES: usize = SpanKind::ALL.len() + MAX_METHODS;
/// Threads count in 2 to this power of arrays, so that processors seldom share a hot method's counter.
const STRIPE_BITS: u32 = 3;
/// The names, other than methods', that can be counted apart, and how many places one is looked for in.
const NAMES: usize = 1 << 12;
const PROBES: usize = 16;
/// When the log is full, a source may still put this many spans in its reserve before the next drain.
const INTO_RESERVE: u32 = 16;
/// One that has this many more is hot, without waiting for the control thread to say so.
const FLOOD: u32 = 1024;

/// What can be too hot to time: a traced method, or all the spans of another kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Source(pub usize);

impl Source {
    /// Stands for texts in the log. Calls have no use for their kind's source, since each method has its own.
    pub(super) const TEXTS: Source = Source(SpanKind::Call as usize);

    /// The source of a span.
    #[inline]
    pub fn of(kind: SpanKind, name: TextId) -> Source {
        name.method().map_or(Source(kind as usize), Source::of_method)
    }

    /// The source of the method at a position.
    #[inline]
    pub fn of_method(position: usize) -> Source {
        Source(SpanKind::ALL.len() + position % MAX_METHODS)
    }

    /// Its spans' kind, and its name if it is a method.
    pub fn describe(self) -> (SpanKind, Option<TextId>) {
        match self.0.checked_sub(SpanKind::ALL.len()) {
            Some(position) => (SpanKind::Call, Some(TextId::of_method(position))),
            None => (SpanKind::ALL[self.0], None),
        }
    }
}

/// One source's settings.
pub struct Gauge {
    /// Whether its spans are only counted.
    pub is_hot: AtomicBool,
    /// For a method: whether its calls are spans.
    pub(super) is_traced: AtomicBool,
    /// Its spans that have found the log full since the last drain.
    overflows: AtomicU32,
    /// For a method: a bit for each event that samples its calls.
    pub(super) events: AtomicU32,
    /// For a method: the nanoseconds from which a call keeps its stack.
    pub(super) stack_from: AtomicU64,
    /// For a constructor: the timed calls that have not got past their call of another constructor.
    pub unconstructed: AtomicU64,
}

/// The counters. All zeros is their first state.
#[repr(C)]
pub struct Counters {
    /// The spans that could not even be counted under their names.
    pub lost: AtomicU64,
    /// The spans and labels that found no room on their thread's stack or for their text, so that samples lack them.
    pub unstacked: AtomicU64,
    /// The tasks whose context found no room.
    pub unfollowed: AtomicU64,
    /// The tagged spans whose start was no time of the clock's.
    pub mistimed: AtomicU64,
    /// Whether a context has ever waited for a task.
    pub has_handoffs: AtomicBool,
    /// Not 0 while a context may be waiting for a task.
    pub(super) handoff_censuses: AtomicU32,
    has_overflowed: AtomicBool,
    /// A kind and a name in one word, and their count.
    names: [[AtomicU64; 2]; NAMES],
    gauges: [Gauge; SOURCES],
    stripes: [[AtomicU64; SOURCES]; 1 << STRIPE_BITS],
}

impl Counters {
    /// A source's settings.
    #[inline]
    pub fn gauge(&self, source: Source) -> &Gauge {
        &self.gauges[source.0]
    }

    /// Counts one of a source's spans.
    #[inline]
    pub(super) fn count_source(&self, thread: Key, source: Source) {
        self.stripes[thread.spread(STRIPE_BITS)][source.0].fetch_add(1, Relaxed);
    }

    /// Counts a span that is not timed.
    pub(super) fn count(&self, thread: Key, kind: SpanKind, name: TextId) {
        self.count_source(thread, Source::of(kind, name));
        if name.method().is_some() {
            return;
        }
        let key = (kind as u64) << 56 | name.0;
        let mut places = (0..PROBES).map(|step| &self.names[(name.0 as usize + step) % NAMES]);
        let is_own = |[owner, _]: &&[AtomicU64; 2]| match owner.load(Relaxed) {
            0 => owner.compare_exchange(0, key, Relaxed, Relaxed).err().is_none_or(|other| other == key),
            other => other == key,
        };
        places.find(is_own).map_or(&self.lost, |[_, count]| count).fetch_add(1, Relaxed);
    }

    /// Notes a span that has found the log full, and says whether it may use the reserve.
    #[cold]
    pub(super) fn note_overflow(&self, source: Source) -> bool {
        let (gauge, is_request) = (self.gauge(source), source.0 == SpanKind::Request as usize);
        let earlier = gauge.overflows.fetch_add(1, Relaxed);
        self.has_overflowed.store(true, Relaxed);
        if earlier >= FLOOD && !is_request {
            gauge.is_hot.store(true, Relaxed);
        }
        earlier < INTO_RESERVE || is_request
    }

    /// The log has been drained, of a recording with so many methods.
    pub fn forget_overflows(&self, methods: usize) {
        if self.has_overflowed.swap(false, Relaxed) {
            let gauges = &self.gauges[..SpanKind::ALL.len() + methods];
            gauges.iter().for_each(|gauge| gauge.overflows.store(0, Relaxed));
        }
    }

    /// How many of a source's spans have been counted in all.
    pub fn total(&self, source: Source) -> u64 {
        self.stripes.iter().map(|stripe| stripe[source.0].load(Relaxed)).sum()
    }

    /// The counts of the names that are not methods', since the last call.
    pub fn take_named(&self) -> impl Iterator<Item = (SpanKind, TextId, u64)> {
        self.names.iter().filter(|[_, count]| count.load(Relaxed) > 0).filter_map(|[owner, count]| {
            let key = owner.load(Relaxed);
            let kind = *SpanKind::ALL.get((key >> 56) as usize)?;
            Some((kind, TextId(key & ((1 << 56) - 1)), count.swap(0, Relaxed)))
        })
    }
}
