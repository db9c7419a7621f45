//! Reads what threads log of their spans: makes markers of the spans, and gives samples their span and labels.
//!
//! It has no event of its own, and is in every recording, since the application may use the Java API at any time.
//! Until it has reviewed a sample, that sample's `span` is the `ContextId` that it was taken with.

mod contexts;
mod generations;
mod heat;
mod ledger;
mod names;
mod open;
mod retention;
mod sums;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use jprof_profile::model::{Coverage, EventKind, SpanKind, StackId};
use jprof_sampler::clock::{self, Tid};
use jprof_sampler::record::Reader;
use jprof_sampler::ring::CAPACITY;

use self::contexts::Contexts;
use self::heat::Heat;
use self::ledger::Ledger;
use self::names::Names;
use self::open::OpenSpans;
use super::{Engine, Setup};
use crate::collector::Collector;
use crate::jvm::{Jni, Jvm, recording_class};
use crate::spans::counters::Counters;
use crate::spans::record::Record;
use crate::spans::{Caller, Memory, Runtime, tagged};
use crate::thread_registry::{Age, Listener};

const SECOND: u64 = 1_000_000_000;
/// A task wakes its waiter before it ends. So a root is accounted for as if it had ended this much later.
const GRACE: u64 = SECOND / 20;

/// The engine.
pub struct Tracer {
    jvm: &'static Jvm,
    jni: Jni,
    runtime: Runtime,
    names: Names,
    contexts: Contexts,
    ledger: Ledger,
    heat: Heat,
    /// The log's records, each after its length. Between two reviews, those of spans that ended during the last.
    words: Vec<u64>,
    last_review: u64,
    next_census: u64,
    /// Whether the log would have ample room if drains were a tenth of a second apart.
    can_wait: bool,
    is_stopped: bool,
    /// This window's spans that were lost, entries that found no room, tasks that were not followed, and tagged spans
    /// with false times.
    losses: [u64; 4],
}

impl Tracer {
    /// Has spans counted from now on.
    pub fn start(setup: Setup, runtime: Runtime) -> Result<Tracer, String> {
        runtime.activate(setup.sampling.instruments())?;
        if tagged::prepare(setup.java_threads.layout) {
            tagged::expect();
        }
        recording_class::set_running(setup.jvm, setup.jni, true);
        setup.registry.subscribe(Arc::new(EndingThreads(setup.jvm)));
        let now = clock::now();
        Ok(Tracer {
            jvm: setup.jvm,
            jni: setup.jni,
            runtime,
            names: Names::default(),
            contexts: Contexts::default(),
            ledger: Ledger::new(setup.java_threads.layout, now),
            heat: Heat::new(now),
            words: Vec::new(),
            last_review: now,
            next_census: now + SECOND,
            can_wait: true,
            is_stopped: false,
            losses: [0; 4],
        })
    }

    /// Takes in the log. Its rings keep no order among them, but all that led to the end of a span before `now` has been
    /// logged. So those spans are taken in the order of their ends, after all other records, and the rest have to wait.
    fn read_log(&mut self, memory: &Memory, (now, is_last): (u64, bool), collector: &mut Collector) {
        let mut words = std::mem::take(&mut self.words);
        memory.store.log.consume(&mut words);
        self.names.add_methods(&self.runtime);
        memory.counters.forget_overflows(self.names.method_count());
        let (mut records, mut observations, mut ended) = (Reader(&words), Vec::new(), Vec::new());
        let mut waiting: Vec<u64> = Vec::new();
        let has_tasks = memory.counters.has_handoffs.load(Relaxed);
        while let Some(record) = records.counted() {
            match Record::read(record) {
                Some(Record::Text(id, text)) => self.names.define(id, text),
                Some(Record::Rename(request, name, rank)) => self.ledger.rename(request, name, rank),
                Some(Record::Observation(id, entries)) => observations.push((id, entries)),
                Some(Record::Span(span, _)) => {
                    let due = span.end + if span.root == span.id && has_tasks { GRACE } else { 0 };
                    match due > now && !is_last {
                        true => waiting.extend([record.len() as u64].iter().chain(record)),
                        // Decoding it again costs less than the pages for a list of decoded spans.
                        false => ended.push((due, record)),
                    }
                }
                None => {}
            }
        }
        for (id, entries) in observations {
            self.contexts.add(id, entries, &mut self.names, &mut self.ledger);
        }
        ended.sort_by_key(|&(due, _)| due);
        self.ledger.begin_batch(now);
        for (_, record) in ended {
            if let Some(Record::Span(span, labels)) = Record::read(record) {
                self.heat.count_timed(&span);
                self.ledger.end(span, labels, &mut self.names, collector);
            }
        }
        let elapsed = now - std::mem::replace(&mut self.last_review, now);
        self.can_wait = words.len() as u64 * (SECOND / 10) < CAPACITY as u64 * elapsed.max(SECOND / 100);
        // A new buffer would be mapped and faulted in at each drain.
        words.shrink_to(4 * words.len());
        words.clone_from(&waiting);
        self.words = words;
    }
}

impl Engine for Tracer {
    fn review(&mut self, first: usize, is_last: bool, collector: &mut Collector) {
        recording_class::settle(self.jvm, self.jni);
        let Some(memory) = self.runtime.memory() else { return };
        let now = clock::now();
        // The census comes first, so that a span which is missing from it is in the log.
        let census = (is_last || now >= self.next_census).then(|| OpenSpans::of(memory, now));
        if let Some(open) = census.as_ref().filter(|_| is_last) {
            self.ledger.want_unfinished(open);
        }
        let cpu_before = clock::thread_cpu_time();
        self.read_log(memory, (now, is_last), collector);
        self.heat.reading += clock::thread_cpu_time() - cpu_before;
        self.heat.demote(&memory.counters, now);
        if let Some(open) = census {
            self.next_census = now + SECOND;
            let (names, ledger) = (&mut self.names, &mut self.ledger);
            self.heat
                .take_untimed(&memory.counters, names.method_count(), (now, is_last && self.is_stopped))
                .for_each(|(kind, name, count)| ledger.sums.add_untimed(kind, name, count, names));
            if is_last {
                ledger.add_unfinished(&open, names, collector);
            }
            ledger.report_hung(&open, names, &mut collector.outliers);
            ledger.take_census(open, now);
            open::expire_handoffs(memory, now);
            open::free_closed(memory);
            let Counters { lost, unstacked, unfollowed, mistimed, .. } = &memory.counters;
            let counters = [lost, unstacked, unfollowed, mistimed];
            self.losses.iter_mut().zip(counters).for_each(|(sum, count)| *sum += count.swap(0, Relaxed));
        }
        self.ledger.sums.release_if_due(now, is_last, &mut self.names, collector);
        self.contexts.review(first, (now, is_last), &self.ledger, &mut self.names, collector);
        self.names.make_room(memory);
        if is_last && self.is_stopped {
            self.runtime.close();
        }
    }

    fn can_wait(&self) -> bool {
        self.can_wait
    }

    fn window_ended(&mut self) {
        self.losses = [0; 4];
        self.heat.window_ended();
        self.contexts.spanless = 0;
        self.ledger.window_ended(clock::now());
    }

    fn carry_over(&mut self, carry: &mut dyn FnMut(StackId) -> StackId) {
        self.contexts.carry_over(carry);
    }

    fn describe(&self, _: &mut Coverage) {}

    fn describe_other(&self, _: EventKind, coverage: &mut Coverage) {
        let ([lost, unstacked, unfollowed, mistimed], [kept_tags, lost_tags]) =
            (self.losses, self.ledger.sampled_tags);
        let losses = [
            (lost, "spans are missing: they came too fast under too many names, or were never seen to end."),
            (unstacked, "spans or labels were too deep, too many or too fast for samples to have them."),
            (unfollowed, "tasks were not followed, because too many were waiting."),
            (
                mistimed,
                "tagged spans are missing, because their times were not those of Recording.timestamp().",
            ),
            (
                lost_tags,
                "tagged spans lack their samples, to stay within --memlimit; raise it, or use --loop.",
            ),
            (
                if self.heat.has_counted(SpanKind::Custom) { kept_tags } else { 0 },
                "tagged spans were timed for their samples while others were only counted, so percentiles may be high.",
            ),
            (
                self.contexts.spanless,
                "samples lack their spans, to stay within --memlimit; raise it, or use --loop.",
            ),
        ];
        let losses = losses.into_iter().filter(|&(count, _)| count > 0);
        coverage.notes.extend(self.heat.notes(&self.names));
        coverage.notes.extend(losses.map(|(count, what)| format!("{count} {what}")));
    }

    fn stop(&mut self) {
        self.runtime.deactivate();
        self.is_stopped = true;
        recording_class::set_running(self.jvm, self.jni, false);
    }
}

/// Ends what a platform thread has left open.
struct EndingThreads(&'static Jvm);

impl Listener for EndingThreads {
    fn thread_found(&self, _: Tid, _: Age) {}

    fn thread_ending(&self, _: Tid) {
        self.0.jni().inspect(|&jni| Caller::new(jni, 0).exit_all());
    }

    fn thread_gone(&self, _: Tid) {}
}
