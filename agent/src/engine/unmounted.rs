//! Samples the virtual threads that are off any carrier, where no signal or hook reaches them.

use std::ffi::CStr;

use jprof_sampler::clock;

use super::Setup;
use super::worker::{Ticks, Worker};
use crate::jvm::virtual_threads::VirtualThreads;
use crate::jvm::{Jni, Jvm};

/// How such a thread runs.
#[derive(Clone, Copy)]
pub struct Schedule {
    /// Its name.
    pub name: &'static CStr,
    /// The mean nanoseconds between its ticks.
    pub interval: u64,
    /// With deep stacks, ticks are skipped to stay within one part in this many of a processor.
    pub duty: u64,
    /// See [`Ticks::sparser_under_load`].
    pub is_sparser_under_load: bool,
}

/// Takes one tick's samples, with the nanoseconds that the tick stands for.
type Sample = Box<dyn FnMut(Jni, &mut VirtualThreads, u64) + Send>;

/// Samples from the control thread until the application has had a virtual thread, and then from a thread of its own.
pub struct UnmountedSampler {
    jvm: &'static Jvm,
    jni: Jni,
    schedule: Schedule,
    /// `None` once the thread has them.
    work: Option<(VirtualThreads, Sample)>,
    last_tick: u64,
    worker: Option<Worker>,
}

impl UnmountedSampler {
    /// Runs `sample` at each tick, with the nanoseconds that the tick stands for.
    pub fn start(
        &Setup { jvm, jni, .. }: &Setup,
        schedule: Schedule,
        mut threads: VirtualThreads,
        sample: impl FnMut(Jni, &mut VirtualThreads, u64) + Send + 'static,
    ) -> Result<UnmountedSampler, String> {
        threads.sample_unmounted(jni, 1, |_, _| ());
        let work = Some((threads, Box::new(sample) as Sample));
        let mut sampler =
            UnmountedSampler { jvm, jni, schedule, work, last_tick: clock::now(), worker: None };
        sampler.start_thread_if_needed().map(|()| sampler)
    }

    fn start_thread_if_needed(&mut self) -> Result<(), String> {
        let (Schedule { name, interval, duty, is_sparser_under_load }, jvm, jni) =
            (self.schedule, self.jvm, self.jni);
        let Some((mut threads, mut sample)) = self.work.take_if(|(threads, _)| threads.were_seen) else {
            return Ok(());
        };
        let run = |ticks: Ticks| {
            jvm.spawn(jni, name, move |jni| {
                let ticks = ticks.using_at_most_one_part_in(duty).sparser_under_load(is_sparser_under_load);
                ticks.for_each(|span| sample(jni, &mut threads, span))
            })
        };
        Worker::start(interval, run).map(|worker| self.worker = Some(worker))
    }

    /// Runs at each drain. Gives a note, once, if its thread cannot run, so that the `missing` things are.
    pub fn tick(&mut self, missing: &str) -> Option<String> {
        let Some((threads, sample)) = &mut self.work else {
            return self.worker.as_mut()?.take_failure(missing);
        };
        let now = clock::now();
        if now - self.last_tick >= self.schedule.interval {
            sample(self.jni, threads, now - std::mem::replace(&mut self.last_tick, now));
        }
        let error = self.start_thread_if_needed().err()?;
        Some(format!("One of jprof's threads could not start, so {missing} are missing: {error}."))
    }
}
