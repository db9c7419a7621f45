//! Samples the platform threads that have been notified and wait to get the monitor back, for which there is no event.

use std::sync::atomic::Ordering::Relaxed;

use jprof_profile::model::Sample;
use jprof_sampler::clock;
use jprof_sampler::random::Random;
use jprof_sampler::sample_header::{EventIndex, SampleHeader};
use jprof_sampler::sampler::Sampler;
use jprof_walk::ClassWord;

use super::callbacks::Shared;
use super::unmounted::{LOOKED_AT, MAX_STACKS, SHORTEST_TICK};
use crate::collector::{Captured, Collector, class_frame};
use crate::engine::Setup;
use crate::engine::systematic_sampler::SystematicSampler;
use crate::engine::worker::{Ticks, Worker};
use crate::jvm::reentries::Reentries;
use crate::{thread_registry, threads};

/// Ticks are skipped to stay within one part in this many of a processor.
const DUTY: u64 = 200;

/// Looks from the control thread until it has found such a thread, and then from a thread of its own.
pub struct NotifiedSampler {
    reentries: Reentries,
    interval: u64,
    /// `None` once the thread has it, and after the stop.
    poll: Option<Poll>,
    last_tick: u64,
    worker: Option<Worker>,
}

struct Poll {
    event: EventIndex,
    shared: &'static Shared,
    reentries: Reentries,
    sampler: SystematicSampler,
    random: Random,
}

impl NotifiedSampler {
    /// One that has yet to look.
    pub fn new(setup: &Setup, shared: &'static Shared, reentries: Reentries) -> NotifiedSampler {
        let (event, sampler, random) = (setup.event, SystematicSampler::shuffled(), Random::seeded(0));
        let poll = Some(Poll { event, shared, reentries, sampler, random });
        let interval = setup.interval.max(SHORTEST_TICK);
        NotifiedSampler { reentries, interval, poll, last_tick: clock::now(), worker: None }
    }

    /// Runs at each drain. Gives a note, once, if its thread cannot start.
    pub fn tick(&mut self) -> Option<String> {
        let span = Some(clock::now() - self.last_tick).filter(|&span| span >= self.interval)?;
        self.last_tick += span;
        let mut poll = self.poll.take_if(|poll| poll.sample(span))?;
        let run = |ticks: Ticks| {
            threads::spawn("jprof-notified", move || {
                ticks.using_at_most_one_part_in(DUTY).for_each(|span| _ = poll.sample(span))
            })
        };
        let error = Worker::start(self.interval, run).map(|worker| self.worker = Some(worker)).err()?;
        Some(format!(
            "One of jprof's threads could not start, so the waits after notify are missing: {error}."
        ))
    }

    /// Takes no more samples.
    pub fn stop(&mut self) {
        (self.poll, self.worker) = (None, None);
    }

    /// One of its samples, with the monitor's class as the leaf in place of the native frames that were not walked.
    pub fn complete(&self, Captured { header, sample, .. }: Captured, collector: &mut Collector) -> Sample {
        let class = self.reentries.class_name(Some(header.tag).filter(|&word| word != 0).map(ClassWord));
        let tables = &mut collector.tables;
        let (callers, leaf) = (tables.up_to_last_java_frame(sample.stack), class_frame(&class, tables));
        Sample { stack: tables.push(callers, leaf), size: self.interval, ..sample }
    }
}

impl Poll {
    /// Takes the samples of a tick that stands for `span` nanoseconds, and says whether it found any thread.
    fn sample(&mut self, span: u64) -> bool {
        let (drawn, stands_for) = thread_registry::draw_java_threads(LOOKED_AT, &mut self.random);
        let notified = drawn.into_iter().filter(|&(_, thread)| self.reentries.monitor_of(thread).is_some());
        let mut notified: Vec<_> = notified.map(|thread| (span.saturating_mul(stands_for), thread)).collect();
        let has_found = !notified.is_empty();
        self.sampler
            .thin(&mut notified, MAX_STACKS, self.shared.threshold.load(Relaxed), |(weight, _)| weight);
        for (weight, (tid, java_thread)) in notified {
            let (Some(cpu_time), Some(monitor)) = (tid.cpu_time(), self.reentries.monitor_of(java_thread))
            else {
                continue;
            };
            let header = SampleHeader {
                event: self.event,
                tid,
                java_thread,
                time: clock::now().saturating_sub(span),
                weight,
                tag: self.reentries.class_of(monitor).map_or(0, |ClassWord(word)| word),
                ..SampleHeader::default()
            };
            // Nothing holds the thread still, so the walk counts only if it has not run meanwhile.
            let is_still = || {
                tid.cpu_time() == Some(cpu_time) && self.reentries.monitor_of(java_thread) == Some(monitor)
            };
            Sampler::with_active(|sampler| sampler.record_other(header, None, &mut |_| is_still()));
        }
        has_found
    }
}
