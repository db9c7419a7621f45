//! The event `lock`: the time that threads wait for monitors and for `java.util.concurrent` locks.
//!
//! Monitors have JVMTI events, and a park on a carrier passes through the agent's hook. Both time each
//! wait exactly. `ongoing` adds the waits that cross an end of the window, `unmounted` samples the
//! parks of virtual threads, and `notified` the way back into a monitor after `notify`.

mod callbacks;
mod notified;
mod ongoing;
mod park_watch;
mod unmounted;
mod waits;

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use jprof_profile::model::{Coverage, Sample, ThreadState};
use jprof_sampler::clock;
use jprof_sampler::sample_header::EventIndex;

use self::callbacks::Shared;
use self::notified::NotifiedSampler;
use self::ongoing::OngoingWaits;
use self::park_watch::ParkWatch;
use super::pending_sample::{self, PendingSample};
use super::rate_limiter::RateLimiter;
use super::unmounted::UnmountedSampler;
use super::{Engine, Setup};
use crate::collector::{Captured, Collector};
use crate::jvm::events::Event;
use crate::jvm::park_hook;
use crate::jvm::virtual_threads::VirtualThreads;

/// The end is enabled first and disabled last, so that no wait begins that cannot end.
const EVENTS: [Event; 2] = [Event::MonitorContendedEntered, Event::MonitorContendedEnter];
const SECOND: u64 = 1_000_000_000;
/// A wait this long is reported in pieces, so that a deadlock shows in `top` and if the JVM is killed.
const LONG_WAIT: u64 = 5 * SECOND;
/// The samples in a second: twice what one thread that always waits gives at the default interval.
///
/// A stack is taken while the lock is held. With 200 waiters every wait is long, and taking each one's
/// stack would slow the very lock that is being measured.
const MIN_BUDGET: u64 = 2000;
/// From this interval on, a sudden crowd of waiters cannot fill the rings in the longest time between two drains.
const SPARSE_INTERVAL: u64 = SECOND / 1000;

/// The engine.
pub struct Lock {
    event: EventIndex,
    shared: &'static Shared,
    /// `None` after the stop.
    ongoing: Option<OngoingWaits>,
    /// What was in progress at the stop.
    last: Vec<PendingSample>,
    next_long_waits: u64,
    unmounted: Option<UnmountedSampler>,
    notified: Option<NotifiedSampler>,
    own_walker: bool,
    is_on: bool,
    limiter: RateLimiter,
    park: ParkWatch,
    notes: Vec<String>,
}

impl Lock {
    /// Turns the events and the hook on, and finds the waits in progress.
    pub fn start(setup: Setup) -> Result<Lock, String> {
        let (Setup { jvm, jni, event, interval, .. }, now) = (&setup, clock::now());
        let shared = Shared::get(&setup)?;
        let limiter = RateLimiter::new(*interval, LONG_WAIT, now);
        let (ongoing, last, unmounted, notes) = Default::default();
        let mut lock = Lock {
            event: *event,
            shared,
            ongoing,
            last,
            next_long_waits: now,
            unmounted,
            notified: shared.reentries.map(|reentries| NotifiedSampler::new(&setup, shared, reentries)),
            own_walker: setup.own_walker,
            is_on: true,
            limiter,
            park: ParkWatch::default(),
            notes,
        };
        shared.threshold.store(*interval, Relaxed);
        shared.waits.reset(true);
        shared.queue.open(&setup);
        shared.events.set_events(&EVENTS, true)?;
        if let Some(headers) = shared.headers {
            park_hook::filter().calibrate(jvm, *jni, setup.java_threads, headers, &shared.locks);
        }
        lock.park.check(shared, *jni);
        let mut virtual_threads = VirtualThreads::find(jvm, *jni).unwrap_or_else(|note| {
            lock.notes.push(note);
            None
        });
        lock.ongoing =
            Some(OngoingWaits::begin(shared, *jni, setup.sampling.depth + 1, virtual_threads.as_mut()));
        lock.unmounted =
            virtual_threads.map(|threads| unmounted::start(&setup, shared, threads)).transpose()?;
        Ok(lock)
    }

    fn add(&self, samples: impl IntoIterator<Item = PendingSample>, collector: &mut Collector) {
        for pending in samples {
            let sample = Sample { state: ThreadState::Lock, ..pending.into_sample(self.event, collector) };
            collector.tables.add(sample);
        }
    }

    /// Acts only once: by the time that a stopped engine is dropped, another may be running.
    fn switch_off(&mut self) {
        if !std::mem::take(&mut self.is_on) {
            return;
        }
        park_hook::stop_observing();
        self.unmounted = None;
        self.notified.iter_mut().for_each(NotifiedSampler::stop);
        // This fails only once the JVM is dead.
        let _ = self.shared.events.set_events(&[EVENTS[1], EVENTS[0]], false);
        self.shared.waits.reset(false);
        self.shared.queue.close();
    }
}

impl Engine for Lock {
    fn take(&mut self, captured: Captured, collector: &mut Collector) {
        self.limiter.count(captured.header.has_detail.into());
        let sample = match self.notified.as_ref().filter(|_| !captured.header.has_detail) {
            Some(notified) => notified.complete(captured, collector),
            None => captured.sample,
        };
        collector.tables.add(Sample { state: ThreadState::Lock, ..sample });
    }

    fn tick(&mut self, collector: &mut Collector) {
        let missing = "the waits of unmounted virtual threads";
        self.notes.extend(self.unmounted.as_mut().and_then(|sampler| sampler.tick(missing)));
        self.notes.extend(self.notified.as_mut().and_then(NotifiedSampler::tick));
        let (now, ended) = (clock::now(), self.shared.queue.drain(self.event, collector));
        let budget = MIN_BUDGET.max(2 * SECOND / self.limiter.interval);
        self.limiter.count(ended.len() as u64);
        self.shared.threshold.store(self.limiter.adjust(budget, now), Relaxed);
        self.add(ended.into_iter().map(|(pending, _)| pending), collector);
        let Some(ongoing) = &mut self.ongoing else { return };
        let mut samples = ongoing.look_for_ends();
        if self.park.check(self.shared, collector.jni) {
            samples.extend(ongoing.inherit_parks());
        }
        if now >= self.next_long_waits {
            self.next_long_waits = now + SECOND;
            samples.extend(ongoing.account(LONG_WAIT));
        }
        self.add(samples, collector);
    }

    fn can_wait(&self) -> bool {
        let RateLimiter { interval, .. } = self.limiter;
        interval >= SPARSE_INTERVAL
            && self.shared.threshold.load(Relaxed) == interval
            && self.shared.queue.can_wait()
            && !self.ongoing.as_ref().is_some_and(OngoingWaits::has_inherited_parks)
    }

    fn flush(&mut self, collector: &mut Collector) {
        let in_progress = self
            .ongoing
            .as_mut()
            .map_or_else(|| std::mem::take(&mut self.last), |ongoing| ongoing.account(0));
        self.add(in_progress, collector);
    }

    fn window_ended(&mut self) {
        self.limiter.window_ended();
        self.park.window_ended();
    }

    fn describe(&self, coverage: &mut Coverage) {
        pending_sample::describe(coverage, self.own_walker);
        coverage.notes.extend(self.notes.iter().cloned().chain(self.park.note()));
        if self.notified.is_none() {
            coverage.notes.push(
                "On this JVM, a platform thread's wait to get a monitor back after notify is missing.".into(),
            );
        }
        if self.limiter.highest() > 2 * self.limiter.interval {
            let highest = Duration::from_nanos(self.limiter.highest());
            coverage.notes.push(format!(
                "So many threads waited that the interval was raised, to {highest:.0?} at most; weights allow for that."
            ));
        }
    }

    fn stop(&mut self) {
        if let Some(mut ongoing) = self.ongoing.take() {
            self.last = ongoing.look_for_ends();
            self.last.extend(ongoing.account(0));
        }
        self.switch_off();
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        self.switch_off();
    }
}
