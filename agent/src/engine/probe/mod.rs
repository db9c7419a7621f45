//! Breakpoints and uprobes: each hit in the JVM's code or data is a sample, as long as that does not slow it much.

mod pace;
mod site;

use std::ffi::c_int;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use jprof_profile::model::{Coverage, EventKind, FrameKind, Function, StackId};
use jprof_profile::options::EventRequest;
use jprof_sampler::clock::Tid;
use jprof_sampler::probe::{HITS, LATE, LONGEST_PERIOD, NO_SIZE, Probe, THINNED, Terms};
use jprof_sampler::random::Random;
use jprof_sampler::thread_timer::Driver;

use self::pace::{Pace, Turn};
pub use self::site::{Site, settle_names};
use super::counter::{describe_missed_threads, tick_threads};
use super::per_thread::{PerThread, Starter};
use super::perf::{PerfEvent, PerfSource};
use super::quota::{BUFFERS, DESCRIPTORS, Need};
use super::stackless::{Amount, Cause, Stackless};
use super::{Engine, Setup};
use crate::collector::{Captured, Collector};
use crate::dispositions::Sender;

struct Probes {
    source: PerfSource,
    terms: Terms,
    site: Site,
    stackless: Stackless,
}

impl Starter for Probes {
    type Running = PerfEvent;

    fn start(&self, tid: Tid, signal: c_int, _: Need) -> Option<(PerfEvent, u64)> {
        let permit = DESCRIPTORS.take(Need::Busy)?;
        let probe = Probe::new(self.terms, Random::seeded(tid.0.into()));
        let driver = |descriptor| Driver::Probe(descriptor, probe);
        let event = self.source.start(tid, signal, probe.period(), permit, Need::Busy, driver)?;
        (event.is_mapped() || !self.terms.needs_buffer).then_some((event, tid.cpu_time()?))
    }

    fn lateness(&self, _: Tid, event: &PerfEvent, _: u64) -> u64 {
        event.may_have_undelivered().into()
    }

    fn finish(&self, tid: Tid, event: PerfEvent, cause: Cause) {
        let left = event.with_ring(|ring| self.terms.undelivered(ring)).unwrap_or_default();
        if left.hits > 0 {
            self.stackless.add(
                tid,
                cause,
                Amount { weight: left.weight, count: left.hits, is_asleep: false },
            );
        }
    }

    fn account(&self, tid: Tid, _: u64, cause: Cause) {
        if cause != Cause::ThreadStart {
            self.stackless.add(tid, cause, Amount::default());
        }
    }
}

/// The engine.
pub struct Probing {
    threads: Arc<PerThread<Probes>>,
    /// An event of the control thread that stays off. It takes a debug register as each other thread's does, so the
    /// kernel refuses one breakpoint too many at the start.
    reservation: Option<OwnedFd>,
    /// `None` with `-i 1`.
    pace: Option<Pace>,
    /// The flags of this window's samples.
    seen: u64,
}

impl Probing {
    /// Starts sampling the hits at a site.
    pub fn start(setup: Setup, request: &EventRequest, site: Site) -> Result<Probing, String> {
        let cannot = |reason: String| format!("cannot record {}: {reason}", request.event.name);
        let is_unlimited = setup.interval == 1 && !request.has_default_interval;
        let pace = (!is_unlimited).then(|| Pace::new(setup.event));
        let (argument, budget) = (site.argument, pace.as_ref().map(Pace::budget));
        let terms = Terms {
            interval: setup.interval,
            argument,
            trap_cost: pace::trap_cost(),
            budget,
            // On kernels before 2025, a uprobe overflows at the first hit after each change of its period.
            longest_period: if site.is_patched() { 1 } else { LONGEST_PERIOD },
            needs_buffer: setup
                .sampling
                .events
                .iter()
                .filter(|it| it.event.kind == EventKind::PerfEvent)
                .count()
                > 1,
        };
        let mut source = PerfSource::of(site.attributes(), &setup);
        (source.user_only, source.kernel_frames, source.registers) = (true, false, terms.registers());
        source.is_slow_to_close = site.is_patched();
        let reservation = source.open(Tid::current(), 1).map_err(|error| cannot(site.explain(&error)))?;
        let signal = setup.signals.claim(Sender::Perf).map_err(cannot)?;
        let probes = Probes { source, terms, site, stackless: Stackless::new(setup.event) };
        let threads = Arc::new(PerThread::new(probes, signal));
        DESCRIPTORS.recount();
        BUFFERS.recount();
        setup.registry.subscribe(threads.clone());
        Ok(Probing { threads, reservation: Some(reservation), pace, seen: 0 })
    }
}

impl Engine for Probing {
    fn take(&mut self, Captured { header, mut sample, .. }: Captured, collector: &mut Collector) {
        self.seen |= header.tag & !HITS;
        if self.threads.starter.terms.argument.is_some() {
            sample.size = sample.weight / (header.tag & HITS).max(1);
        }
        if header.tag & LATE != 0 {
            let frame =
                collector.tables.named_frame(&Function::broken_name("late signal"), FrameKind::Pseudo);
            (sample.stack, sample.inexact) = (collector.tables.push(StackId::EMPTY, frame), false);
        }
        collector.tables.add(sample);
    }

    fn tick(&mut self, collector: &mut Collector) {
        match self.pace.as_mut().map(Pace::tick) {
            // A uprobe traps for as long as it exists.
            Some(Turn::Lifted) if self.threads.starter.site.is_patched() => self.stop(),
            Some(Turn::Resume) if self.reservation.is_some() => {
                self.threads.each_running(PerfEvent::enable);
                self.pace.iter_mut().for_each(Pace::resumed);
            }
            _ => {}
        }
        let Probes { source, stackless, .. } = &self.threads.starter;
        tick_threads(&self.threads, source, stackless, collector);
    }

    fn flush(&mut self, collector: &mut Collector) {
        self.threads.check();
        self.threads.starter.stackless.collect(collector);
    }

    fn window_ended(&mut self) {
        self.seen = 0;
        self.pace.iter_mut().for_each(Pace::window_ended);
        self.threads.starter.stackless.window_ended();
    }

    fn describe(&self, coverage: &mut Coverage) {
        let Probes { site, stackless, .. } = &self.threads.starter;
        coverage.engine = if site.is_patched() { "uprobe" } else { "breakpoint" }.into();
        coverage.notes.extend(site.notes.iter().cloned());
        coverage.notes.extend(self.pace.as_ref().and_then(Pace::note));
        for (flag, note) in [
            (
                THINNED,
                "Hits were so frequent that only some were sampled; the weights allow for it. -i 1 samples each.",
            ),
            (LATE, "Some hits have no stack, because their threads had signals blocked just then."),
            (NO_SIZE, "Some calls weigh nothing, because their argument was a pointer or a negative number."),
        ] {
            coverage.notes.extend((self.seen & flag != 0).then(|| note.to_owned()));
        }
        describe_missed_threads(stackless, coverage);
    }

    fn stop(&mut self) {
        self.threads.stop();
        self.reservation = None;
    }
}
