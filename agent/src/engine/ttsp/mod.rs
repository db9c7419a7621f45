//! The event `ttsp`: time to safepoint, on the stacks of the threads that were late.

mod late_threads;
mod poller;

use std::sync::Arc;

use jprof_profile::model::{Coverage, Sample, StackId};
use jprof_sampler::clock::{self, Tid};
use jprof_sampler::sample_header::{EventIndex, SampleHeader};
use rustc_hash::FxHashMap;

use self::late_threads::LateThreads;
use self::poller::{Findings, Poller, Remainder};
use super::requests::Signaller;
use super::stackless::Cause;
use super::worker::Worker;
use super::{Engine, Setup, state};
use crate::collector::{Captured, Collector};
use crate::dispositions::{Sender, Signal};
use crate::jvm::safepoints::Safepoints;
use crate::sync::lock;
use crate::threads;

/// A thread's last sample is kept for this many nanoseconds beyond an interval, for a remainder that may follow it.
const KEEP_LAST: u64 = 2_000_000_000;

/// The engine.
pub struct Ttsp {
    event: EventIndex,
    interval: u64,
    signal: Signal,
    poller: Option<Worker>,
    findings: Arc<Findings>,
    /// Taken before the rings are drained, so that the sample that each one follows is at hand after.
    remainders: Vec<Remainder>,
    /// Each with when it was drained.
    last_samples: FxHashMap<Tid, (u64, SampleHeader, Sample)>,
    notes: Vec<String>,
}

impl Ttsp {
    /// Starts the thread that watches for safepoints.
    pub fn start(setup: Setup) -> Result<Ttsp, String> {
        let Setup { jvm, java_threads, event, interval, .. } = setup;
        let safepoints = Safepoints::find(jvm, java_threads.layout.memory);
        if !safepoints.knows_state() {
            return Err("ttsp needs libjvm.so's symbol table, and this one is stripped or has been replaced on disk; \
                        install the JDK's debug symbols"
                .into());
        }
        let late_threads = LateThreads::find(jvm, java_threads.layout.memory)
            .ok_or("ttsp needs the list of the JVM's threads, which this JVM does not describe")?;
        // A thread in Java code is not in `execve`, so the signals that are ignored by default are left to other events.
        let signal = setup.signals.claim(Sender::Timer)?;
        let findings = Arc::new(Findings::new(event));
        let poller = Poller::new(
            safepoints,
            late_threads,
            Signaller::new(signal.clone()).without_timers(),
            event,
            interval,
            findings.clone(),
        );
        let poller =
            Worker::start(interval, |ticks| threads::spawn("jprof-ttsp", move || poller.run(ticks)))?;
        let (remainders, last_samples, notes) = Default::default();
        Ok(Ttsp { event, interval, signal, poller: Some(poller), findings, remainders, last_samples, notes })
    }

    fn add_remainder(
        &self,
        Remainder { tid, since, weight, runnable }: Remainder,
        collector: &mut Collector,
    ) {
        match self.last_samples.get(&tid).filter(|(_, header, _)| header.time >= since) {
            Some((_, header, sample)) => {
                let (thread, time) = (collector.thread(header), collector.time_in_window(header.time));
                let sample = Sample { thread, time, weight, ..*sample };
                state::split(sample, runnable).for_each(|part| collector.tables.add(part));
            }
            None => self.findings.stackless.add_awake(tid, Cause::NoAnswer, weight, runnable, self.interval),
        }
    }
}

impl Engine for Ttsp {
    fn take(&mut self, Captured { header, sample, .. }: Captured, collector: &mut Collector) {
        self.last_samples.insert(header.tid, (clock::now(), header, sample));
        state::split(sample, header.runnable).for_each(|part| collector.tables.add(part));
    }

    fn before_drain(&mut self) {
        self.remainders = std::mem::take(&mut lock(&self.findings.remainders));
    }

    fn tick(&mut self, collector: &mut Collector) {
        std::mem::take(&mut self.remainders).into_iter().for_each(|it| self.add_remainder(it, collector));
        let oldest = clock::now().saturating_sub(KEEP_LAST.saturating_add(self.interval));
        self.last_samples.retain(|_, (drained, ..)| *drained >= oldest);
        self.findings.stackless.collect(collector);
        collector.count_dropped(self.event, self.signal.take_dropped());
        self.notes.extend(self.poller.as_mut().and_then(|worker| worker.take_failure("late threads")));
    }

    fn can_wait(&self) -> bool {
        true
    }

    fn window_ended(&mut self) {
        self.findings.stackless.window_ended();
    }

    fn carry_over(&mut self, carry: &mut dyn FnMut(StackId) -> StackId) {
        self.last_samples.values_mut().for_each(|(.., sample)| sample.stack = carry(sample.stack));
    }

    fn describe(&self, coverage: &mut Coverage) {
        let note = |cause, rest| self.findings.stackless.note(cause, rest);
        coverage.engine = "signal".into();
        coverage.notes.extend(self.notes.iter().cloned());
        coverage.notes.extend(note(Cause::SignalsBlocked, "had signals blocked, so that time has no stack"));
        coverage.notes.extend(note(Cause::NoAnswer, "did not answer a signal, so that time has no stack"));
    }

    fn stop(&mut self) {
        self.poller = None;
    }
}
