//! Keeps the cost of timing within a budget, by having the most frequent spans only counted, and says what tracing cost.

use std::cmp::Reverse;
use std::sync::atomic::Ordering::Relaxed;

use jprof_profile::analysis::figure;
use jprof_profile::model::{Nanos, SpanKind};
use jprof_sampler::clock;
use rustc_hash::FxHashMap;

use super::SECOND;
use super::names::Names;
use crate::spans::TextId;
use crate::spans::counters::{Counters, Source};
use crate::spans::record::SpanRecord;

/// Timing may take one part in this many of the processors, of which no more count than the control thread keeps up with.
const DUTY: u64 = 64;
const MAX_PROCESSORS: u32 = 8;
/// The nanoseconds that a timed span takes beside two readings of the clock, and that a counted one takes.
/// `scripts/benchmark trace` measures both.
const TIMED_COST: u64 = 110;
const COUNTED_COST: u64 = 15;
/// The summary names this many of the methods that were only counted.
const NAMED: usize = 3;

/// What is known of a source.
#[derive(Clone, Copy, Default)]
struct Account {
    /// The spans that have been timed since the last drain.
    timed: u64,
    /// All that have been taken from its counters.
    counted: u64,
}

/// The budget, and what has been spent.
pub struct Heat {
    accounts: Vec<Account>,
    /// The sources that have had a timed span since the last drain.
    active: Vec<Source>,
    timed_cost: u64,
    /// How many spans may be timed in a second, and how many are left of up to a second's.
    per_second: u64,
    credit: u64,
    last_drain: u64,
    /// When the counters were last taken, and the spans that have been timed since.
    period: (u64, u64),
    /// This window's timed spans, its counted ones by source, and the process's CPU time at its start.
    timed: u64,
    counted: FxHashMap<Source, u64>,
    cpu_at_start: u64,
    /// The nanoseconds of CPU that the control thread has spent on this window's log.
    pub reading: u64,
    /// The number of its timed spans. Elsewhere, each counts by its weight.
    spans: u64,
}

/// The nanoseconds of a reading, which are far more where the kernel's clock needs a system call.
fn clock_cost() -> u64 {
    const READINGS: u64 = 16;
    let batch = |_| {
        let start = clock::now();
        (0..READINGS).fold(start, |_, _| clock::now()) - start
    };
    (0..8).map(batch).min().unwrap_or(0) / READINGS
}

/// How many traced calls one of a source's spans costs as much as. The hooks of a request and of a query read fields
/// through JNI, and a task takes two hooks, three identity hashes and two copies of a context.
fn weight(source: Source) -> u64 {
    match source.describe().0 {
        SpanKind::Request => 8,
        SpanKind::Task => 6,
        SpanKind::Query => 3,
        SpanKind::Call | SpanKind::Custom => 1,
    }
}

impl Heat {
    /// The full budget.
    pub fn new(now: u64) -> Heat {
        let processors = rustix::thread::sched_getaffinity(None).map_or(1, |set| set.count());
        let timed_cost = TIMED_COST + 2 * clock_cost();
        let per_second = SECOND * u64::from(processors.min(MAX_PROCESSORS)) / DUTY / timed_cost;
        Heat {
            accounts: Vec::new(),
            active: Vec::new(),
            timed_cost,
            per_second,
            credit: per_second,
            last_drain: now,
            period: (now, 0),
            timed: 0,
            counted: FxHashMap::default(),
            reading: 0,
            cpu_at_start: clock::process_cpu_time(),
            spans: 0,
        }
    }

    fn account(&mut self, source: Source) -> &mut Account {
        if self.accounts.len() <= source.0 {
            self.accounts.resize(source.0 + 1, Account::default());
        }
        &mut self.accounts[source.0]
    }

    /// Takes in a span that was timed.
    pub fn count_timed(&mut self, span: &SpanRecord) {
        let source = Source::of(span.kind, span.name);
        let weight = weight(source);
        self.spans += 1;
        let timed = &mut self.account(source).timed;
        *timed += weight;
        if *timed == weight {
            self.active.push(source);
        }
    }

    fn allowed_in(&self, nanoseconds: u64) -> u64 {
        nanoseconds.min(60 * SECOND) * self.per_second / SECOND
    }

    /// After a drain: if the credit is spent, has the most frequent sources only counted. Requests and queries are always timed.
    pub fn demote(&mut self, counters: &Counters, now: u64) {
        let allowed = self.allowed_in(now - self.last_drain);
        let take = |source: Source| (std::mem::take(&mut self.accounts[source.0].timed), source);
        let mut active: Vec<_> = self.active.drain(..).map(take).collect();
        let mut timed: u64 = active.iter().map(|&(timed, _)| timed).sum();
        let credit = (self.credit + allowed).checked_sub(timed);
        (self.timed, self.period.1, self.last_drain) = (self.timed + timed, self.period.1 + timed, now);
        self.credit = credit.unwrap_or(0).min(self.per_second);
        if credit.is_none() {
            active.sort_unstable_by_key(|&(timed, _)| Reverse(timed));
            for (own, source) in active
                .into_iter()
                .filter(|(_, source)| ![SpanKind::Request, SpanKind::Query].contains(&source.describe().0))
            {
                if timed > allowed {
                    counters.gauge(source).is_hot.store(true, Relaxed);
                    timed -= own;
                }
            }
        }
    }

    /// The spans that were only counted since the last call. Sources that have cooled are timed again.
    ///
    /// Once the recording `is_over`, they include the constructors that threw before they could be timed.
    pub fn take_untimed(
        &mut self,
        counters: &Counters,
        methods: usize,
        (now, is_over): (u64, bool),
    ) -> impl Iterator<Item = (SpanKind, TextId, u64)> {
        let (mut untimed, mut hot) = (Vec::from_iter(counters.take_named()), Vec::new());
        for source in (0..SpanKind::ALL.len() + methods).map(Source) {
            let (gauge, total, (kind, name)) =
                (counters.gauge(source), counters.total(source), source.describe());
            let count = total - std::mem::replace(&mut self.account(source).counted, total);
            let thrown =
                if is_over { (gauge.unconstructed.swap(0, Relaxed) as i64).max(0) as u64 } else { 0 };
            untimed.extend(name.filter(|_| count + thrown > 0).map(|name| (kind, name, count + thrown)));
            hot.extend(gauge.is_hot.load(Relaxed).then_some((count, source)));
            if count > 0 {
                *self.counted.entry(source).or_default() += count;
            }
        }
        let (since, timed) = std::mem::replace(&mut self.period, (now, 0));
        let mut spare = (self.allowed_in(now - since) / 2).checked_sub(timed);
        hot.sort_unstable_by_key(|&(count, _)| count);
        for (count, source) in hot {
            spare = spare.and_then(|spare| spare.checked_sub(count * weight(source)));
            spare.inspect(|_| counters.gauge(source).is_hot.store(false, Relaxed));
        }
        untimed.into_iter()
    }

    /// A window begins.
    pub fn window_ended(&mut self) {
        (self.timed, self.spans, self.cpu_at_start) = (0, 0, clock::process_cpu_time());
        self.reading = 0;
        self.counted.clear();
    }

    /// Whether any of this window's spans of a kind were only counted.
    pub fn has_counted(&self, kind: SpanKind) -> bool {
        self.counted.contains_key(&Source(kind as usize))
    }

    /// What tracing has cost in this window, and what it has not timed.
    pub fn notes(&self, names: &Names) -> Vec<String> {
        let (timed, counted) = (self.spans, self.counted.values().sum::<u64>());
        if timed + counted == 0 {
            return Vec::new();
        }
        let cost = self.timed * self.timed_cost + counted * COUNTED_COST + self.reading;
        let share = figure::share(cost, (clock::process_cpu_time() - self.cpu_at_start).max(cost));
        let untimed = Some(counted).filter(|&counted| counted > 0).map(figure::count);
        let mut notes = vec![format!(
            "Tracing cost about {} of CPU, {} of the process's, to time {}{}.",
            figure::time(Nanos(cost)),
            figure::percent(share),
            figure::counted(timed, "span"),
            untimed.map(|untimed| format!(" and count {untimed} more")).unwrap_or_default(),
        )];
        let tasks = Source(SpanKind::Task as usize);
        let mut hot: Vec<_> = self.counted.iter().filter(|&(&source, _)| source != tasks).collect();
        hot.sort_unstable_by_key(|&(source, &count)| (Reverse(count), source.0));
        let name = |&(source, _): &(&Source, _)| match source.describe() {
            (_, Some(name)) => names.method(name.method().unwrap_or_default()).to_owned(),
            (kind, None) => format!("{} spans", kind.name()),
        };
        if !hot.is_empty() {
            let more =
                hot.len().checked_sub(NAMED).filter(|&more| more > 0).map(|more| format!(" and {more} more"));
            notes.push(format!(
                "Too hot to time, and counted only while they were: {}{}. Up to {} spans a second are timed.",
                hot.iter().take(NAMED).map(name).collect::<Vec<_>>().join(", "),
                more.unwrap_or_default(),
                figure::count(self.per_second / 1000 * 1000),
            ));
        }
        if self.counted.contains_key(&tasks) {
            notes.push(
                "At times tasks came so fast that those which other tasks made were not followed.".into(),
            );
        }
        notes
    }
}
