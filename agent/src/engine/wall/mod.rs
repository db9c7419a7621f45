//! The event `wall`: every thread, running or not, with what it is waiting for.

mod history;
mod run_queue;
mod sampled_thread;
mod sweep;
mod updates;

use std::sync::Arc;
use std::sync::atomic::Ordering;

use jprof_profile::model::{Coverage, FrameKind, Function, Sample, SpanId, StackId, Thread, ThreadState};
use jprof_sampler::clock::{self, Tid};
use jprof_sampler::sample_header::{EventIndex, SampleHeader};
use jprof_sampler::system_call::SystemCall;
use rustc_hash::FxHashMap;

use self::history::{History, Original};
use self::sweep::Sweep;
use self::updates::{Change, Findings, SweepUpdates, Unanswered};
use super::idle::{Idleness, Verdict};
use super::outside::{Outside, WALKED};
use super::requests::Signaller;
use super::stackless::Cause;
use super::trace_queue::{Trace, TraceQueue};
use super::unmounted::{Schedule, UnmountedSampler};
use super::worker::Worker;
use super::{Engine, Setup, state};
use crate::collector::{Captured, Collector};
use crate::dispositions::{Sender, Signal};
use crate::gates::ThreadGate;
use crate::jvm::virtual_threads::VirtualThreads;
use crate::sync::lock;
use crate::{spans, threads};

/// The repeats of a sleeping thread's sample are added up over this many nanoseconds.
const HOLD_REPEATS: u64 = 500_000_000;
/// At a dump or the end of a window, a signal that has had no answer for this long is given up.
const ANSWER_TIMEOUT: u64 = 1_000_000_000;
/// The stacks of unmounted virtual threads that are taken in a second, however many there are.
const VIRTUAL_PER_SECOND: u64 = 2000;
const MIN_VIRTUAL_PER_TICK: u64 = 4;
/// Taking them uses at most one part in this many of a processor, however deep they are.
const VIRTUAL_DUTY: u64 = 10;
/// The same for each of the two threads of an optional event, whose load may have changed since its interval was chosen.
const OPTIONAL_DUTY: u64 = 25;
const FRUGAL_DUTY: u64 = 125;

/// The engine.
pub struct Wall {
    event: EventIndex,
    interval: u64,
    signal: Signal,
    /// When the engine was stopped.
    stopped: Option<u64>,
    sweeper: Option<Worker>,
    unmounted: Option<UnmountedSampler>,
    updates: Arc<SweepUpdates>,
    /// Taken before the rings are drained, so that the sample that each one repeats is at hand after.
    findings: Findings,
    histories: FxHashMap<Tid, History>,
    /// The threads whose histories hold something back, or have something to forget.
    unreleased: Vec<Tid>,
    /// Whether blocked threads are walked from outside. If not, it is the answers to signals that are repeated.
    walks_blocked: bool,
    next_release: u64,
    idleness: Idleness,
    virtual_traces: TraceQueue,
    gate: Option<Arc<ThreadGate>>,
    notes: Vec<String>,
}

impl Wall {
    /// Starts the thread that samples platform threads, and the one that looks at virtual threads.
    pub fn start(setup: Setup) -> Result<Wall, String> {
        let limit = rustix::process::getrlimit(rustix::process::Resource::Sigpending).current;
        let queued = crate::procfs::queued_signals().unwrap_or(0) as u64;
        if limit.is_some_and(|limit| queued >= limit) {
            return Err(
                "wall needs a queued signal for each sample, and this user has none left; raise `ulimit -i`"
                    .into(),
            );
        }
        let signal = setup.signals.claim(Sender::Sweep)?;
        let outside = Outside::new(&setup);
        let walks_blocked = outside.is_some();
        let is_for_spans = is_for_spans(&setup);
        let favours_spans = is_for_spans && walks_blocked;
        let (signaller, layout) = (Signaller::new(signal.clone()), setup.java_threads.layout);
        let sweep = Sweep::new(signaller, outside, layout, setup.event, setup.interval, favours_spans);
        let gate =
            ThreadGate::open((setup.jvm, setup.jni, setup.java_threads), setup.registry, setup.sampling);
        let mut wall = Wall {
            event: setup.event,
            interval: setup.interval,
            signal,
            stopped: None,
            sweeper: None,
            unmounted: None,
            updates: sweep.updates(),
            findings: Findings::default(),
            histories: FxHashMap::default(),
            unreleased: Vec::new(),
            walks_blocked,
            next_release: clock::now() + HOLD_REPEATS,
            idleness: Idleness::new(setup.jvm),
            virtual_traces: TraceQueue::new(),
            gate,
            notes: Vec::new(),
        };
        setup.registry.subscribe(wall.updates.clone());
        // A recording goes on without an optional event, and nobody would then read the updates.
        let updates = wall.updates.clone();
        let give_up = |_: &String| setup.registry.unsubscribe(&*updates);
        let duty = optional_duty(&setup);
        wall.sweeper = Some(
            Worker::start(setup.interval, |ticks| {
                threads::spawn("jprof-wall", move || {
                    sweep.run(match duty {
                        Some(parts) => ticks.using_at_most_one_part_in(parts),
                        None => ticks.sparser_under_load(is_for_spans),
                    })
                })
            })
            .inspect_err(give_up)?,
        );
        match VirtualThreads::find(setup.jvm, setup.jni) {
            Ok(Some(threads)) => {
                wall.unmounted = Some(
                    trace_virtual_threads(&setup, threads, wall.virtual_traces.clone(), wall.gate.clone())
                        .inspect_err(give_up)?,
                )
            }
            Ok(None) => {}
            Err(note) => wall.notes.push(note),
        }
        Ok(wall)
    }

    /// Adds the repeats that are held back, and forgets the samples that will have no more.
    fn release(&mut self, collector: &mut Collector, can_wait: bool) {
        self.unreleased.retain(|tid| {
            self.histories
                .get_mut(tid)
                .is_some_and(|history| history.release(&mut self.idleness, collector, can_wait))
        });
        self.next_release = clock::now() + HOLD_REPEATS;
    }

    /// A thread's last running sample is as much a random draw from its CPU time as the one that a timer has not given.
    fn write_off(
        &self,
        Unanswered { tid, weight, runnable, cause, by_timer }: Unanswered,
        collector: &mut Collector,
    ) {
        let stand_in = self.histories.get(&tid).and_then(|history| history.last_running).filter(|_| by_timer);
        let Some((header, sample)) = stand_in else {
            return self.updates.add_stackless(tid, cause, weight, runnable, false);
        };
        let sample = Sample { thread: collector.thread(&header), span: SpanId::NONE, ..sample };
        let sample = Sample { time: collector.time_in_window(header.time), weight, ..sample };
        state::split(sample, runnable).for_each(|part| collector.tables.add(part));
    }
}

/// Whether the event is there only to show what spans do, and nobody has asked for an interval.
fn is_for_spans(setup: &Setup) -> bool {
    let request = &setup.sampling.events[usize::from(setup.event.0)];
    request.is_implied && request.has_default_interval
}

fn optional_duty(setup: &Setup) -> Option<u64> {
    setup.is_optional().then_some(if setup.sampling.is_frugal { FRUGAL_DUTY } else { OPTIONAL_DUTY })
}

fn trace_virtual_threads(
    setup: &Setup,
    threads: VirtualThreads,
    traces: TraceQueue,
    gate: Option<Arc<ThreadGate>>,
) -> Result<UnmountedSampler, String> {
    let &Setup { jvm, java_threads, interval, .. } = setup;
    let depth = setup.sampling.depth + 1;
    let wanted = (VIRTUAL_PER_SECOND.saturating_mul(interval) / 1_000_000_000)
        .clamp(MIN_VIRTUAL_PER_TICK, VIRTUAL_PER_SECOND);
    let schedule = Schedule {
        name: c"jprof-virtual",
        interval,
        duty: optional_duty(setup).unwrap_or(VIRTUAL_DUTY),
        is_sparser_under_load: is_for_spans(setup),
    };
    UnmountedSampler::start(setup, schedule, threads, move |jni, threads, span| {
        threads.sample_unmounted(jni, wanted as usize, |thread, stands_for| {
            if gate.as_ref().is_some_and(|gate| !gate.takes_virtual(jni, thread)) {
                return;
            }
            let (time, status) = (clock::now(), jvm.jvmti.thread_status(thread));
            if let Some(frames) = jvm.unmounted_stack_trace(thread, depth).filter(|frames| !frames.is_empty())
            {
                let context = spans::context_of(&java_threads, jni, thread);
                let thread = Thread { is_virtual: true, ..java_threads.describe(jvm, jni, thread) };
                traces.send(Trace {
                    thread,
                    status,
                    time,
                    weight: (span as f64 * stands_for) as u64,
                    frames,
                    context,
                });
            }
        });
    })
}

impl Engine for Wall {
    fn take(&mut self, Captured { header, mut sample, .. }: Captured, collector: &mut Collector) {
        // The signal was sent while the thread was chosen, so its time counts, but not under this stack.
        if header.is_left_out && header.tag & WALKED == 0 && header.weight > 0 {
            let SampleHeader { tid, weight, runnable, .. } = header;
            self.write_off(
                Unanswered { tid, weight, runnable, cause: Cause::NoTick, by_timer: true },
                collector,
            );
        }
        let frames = collector.tables.java_frames(sample.stack);
        let history = self.histories.entry(header.tid).or_default();
        let stayed_in_jdk = history.stays_in_jdk();
        history.note_frames(&frames);
        if history.stays_in_jdk() != stayed_in_jdk {
            self.updates.change(header.tid, Change::StaysInJdk(!stayed_in_jdk));
        }
        let asleep = header.system_call.was_asleep();
        sample.state = state::of_sample(&frames, &header, header.tag & WALKED != 0);
        let pinned =
            asleep && state::stopped(&frames, &header).is_none() && state::carries_virtual_thread(&frames);
        // A thread whose wait for work has timed out still has none, however long it then waits for a processor.
        let has_expired = header.system_call == SystemCall::Expired;
        let state = if has_expired { state::classify(&frames, SystemCall::Futex) } else { sample.state };
        if pinned {
            let pseudo_frame = collector.tables.named_frame(Function::PINNED, FrameKind::Pseudo);
            sample.stack = collector.tables.push(sample.stack, pseudo_frame);
        }
        let may_be_idle = (asleep || has_expired) && !header.context.is_in_call();
        let verdict = may_be_idle.then(|| self.idleness.verdict(sample.stack, state, collector));
        if verdict.is_some_and(Verdict::is_idle) {
            sample.state = ThreadState::Idle;
        }
        let observed = if sample.state == ThreadState::Idle { ThreadState::Idle } else { state };
        self.idleness.observe(header.tid, observed, header.time, sample.weight);
        let is_held = asleep
            && !header.is_left_out
            && sample.weight > 0
            && verdict.is_some_and(|it| it != Verdict::Working && !it.is_idle());
        let may_repeat = if self.walks_blocked { header.tag & WALKED != 0 } else { asleep };
        if may_repeat {
            history.latest = history.latest.max(header.tag);
        } else if !asleep && !header.is_left_out {
            history.last_running = Some((header, sample));
        }
        if may_repeat || is_held {
            let (stack, state) = (sample.stack, if asleep { state } else { sample.state });
            history.originals.reserve_exact(history.originals.is_empty().into());
            let original =
                Original { header, stack, state, observed, is_held, repeats: None, is_superseded: false };
            history.originals.push(original);
            history.list(header.tid, &mut self.unreleased);
        }
        if !is_held && !header.is_left_out {
            let runnable = if asleep { 0 } else { header.runnable };
            state::split(sample, runnable).for_each(|part| collector.tables.add(part));
        }
    }

    fn before_drain(&mut self) {
        self.findings = std::mem::take(&mut lock(&self.updates.findings));
    }

    fn tick(&mut self, collector: &mut Collector) {
        let Findings { mut repeats, unanswered, gone } = std::mem::take(&mut self.findings);
        // Their sum has only one time.
        repeats.retain(|repeat| collector.keeps(repeat.time));
        for repeat in repeats {
            let history = self.histories.entry(repeat.tid).or_default();
            history.list(repeat.tid, &mut self.unreleased);
            if repeat.has_moved && !history.stays_in_jdk() {
                history.note_return();
                if history.stays_in_jdk() {
                    self.updates.change(repeat.tid, Change::StaysInJdk(true));
                }
            }
            match history.originals.iter_mut().rev().find(|original| original.header.tag == repeat.tag) {
                Some(original) => original.repeat(repeat, &mut self.idleness, collector),
                None => collector.count_dropped(self.event, repeat.count),
            }
        }
        unanswered.into_iter().for_each(|unanswered| self.write_off(unanswered, collector));
        for tid in gone {
            if let Some(mut history) = self.histories.remove(&tid) {
                history.release(&mut self.idleness, collector, false);
            }
            self.idleness.forget(tid);
        }
        if clock::now() >= self.next_release {
            self.release(collector, true);
        }
        self.notes.extend(self.sweeper.as_mut().and_then(|worker| worker.take_failure("platform threads")));
        self.notes
            .extend(self.unmounted.as_mut().and_then(|sampler| sampler.tick("unmounted virtual threads")));
        self.updates.stackless.collect(collector);
        collector.count_dropped(
            self.event,
            self.updates.dropped.swap(0, Ordering::Relaxed) + self.signal.take_dropped(),
        );
        self.virtual_traces.collect(
            self.event,
            collector,
            |collector, sample, &Trace { status, context, .. }| {
                sample.state = match status {
                    _ if status.is_blocked() => ThreadState::Lock,
                    _ if status.is_runnable() => ThreadState::Runnable,
                    _ => state::classify(&collector.tables.java_frames(sample.stack), SystemCall::Futex),
                };
                if !status.is_runnable()
                    && !context.is_in_call()
                    && self.idleness.verdict(sample.stack, sample.state, collector).is_idle()
                {
                    sample.state = ThreadState::Idle;
                }
            },
        );
    }

    fn can_wait(&self) -> bool {
        true
    }

    fn flush(&mut self, collector: &mut Collector) {
        self.release(collector, false);
        // At the stop, what is owed for the last tick alone falls after the end.
        let since = self.stopped.map_or(clock::now().saturating_sub(ANSWER_TIMEOUT), |stopped| {
            stopped.saturating_sub(ANSWER_TIMEOUT.min(2 * self.interval))
        });
        self.updates.give_up_on(since).for_each(|unanswered| self.write_off(unanswered, collector));
        self.updates.stackless.collect(collector);
    }

    fn window_ended(&mut self) {
        self.updates.stackless.window_ended();
    }

    fn carry_over(&mut self, carry: &mut dyn FnMut(StackId) -> StackId) {
        for history in self.histories.values_mut() {
            for original in &mut history.originals {
                original.stack = carry(original.stack);
                original.repeats.iter_mut().for_each(|(_, thread)| *thread = None);
            }
            history.last_running.iter_mut().for_each(|(_, sample)| sample.stack = carry(sample.stack));
        }
        self.idleness.forget_ids();
    }

    fn describe(&self, coverage: &mut Coverage) {
        coverage.engine = "signal".into();
        coverage.notes.extend(self.gate.iter().map(|gate| gate.note()));
        coverage.notes.extend(self.notes.iter().cloned());
        coverage.notes.extend(self.updates.notes());
    }

    fn stop(&mut self) {
        self.stopped.get_or_insert_with(clock::now);
        (self.sweeper, self.unmounted) = (None, None);
    }
}
