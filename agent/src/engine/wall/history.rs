//! What the control thread keeps of one thread's samples: those that may be repeated, and the native code that they show.

use jprof_profile::model::{Function, Sample, SpanId, StackId, ThreadId, ThreadState};
use jprof_sampler::clock::Tid;
use jprof_sampler::sample_header::SampleHeader;

use super::updates::Repeat;
use crate::collector::Collector;
use crate::engine::idle::Idleness;
use crate::engine::state;

/// A thread stays in the JDK once it has been seen there after so many different runs.
const RUNS_TO_JUDGE: u8 = 8;

/// A sample that may be repeated, or is held back.
pub struct Original {
    /// What the sampler said.
    pub header: SampleHeader,
    /// Its stack.
    pub stack: StackId,
    /// Its state; if it is asleep, the one that it has unless it is idle.
    pub state: ThreadState,
    /// The state that it counts with in its thread's activity.
    pub observed: ThreadState,
    /// Whether the sample itself is held back, because other samples have a say in its state.
    pub is_held: bool,
    /// The repeats that are held back, added up, and the thread's entry at the first if that has been looked up.
    pub repeats: Option<(Repeat, Option<ThreadId>)>,
    /// Whether there was a later sample to repeat at the last release. No repeat can be on its way after the next.
    pub is_superseded: bool,
}

impl Original {
    fn is_holding(&self) -> bool {
        self.is_held || self.repeats.is_some()
    }

    /// Holds a repeat back. Those under another name of the thread, or in another context, are added first.
    pub fn repeat(&mut self, repeat: Repeat, idleness: &mut Idleness, collector: &mut Collector) {
        idleness.observe(repeat.tid, self.observed, repeat.time, repeat.weight);
        let thread =
            repeat.has_moved.then(|| collector.thread(&SampleHeader { time: repeat.time, ..self.header }));
        if thread.is_some() && self.repeats.is_some_and(|(_, held)| held.is_some() && held != thread) {
            self.release(idleness, collector, true);
        }
        if self.repeats.is_some_and(|(sum, _)| sum.context != repeat.context) {
            self.release(idleness, collector, false);
        }
        let (sum, held) = self.repeats.get_or_insert((Repeat { weight: 0, count: 0, ..repeat }, thread));
        (sum.weight, sum.count, *held) =
            (sum.weight + repeat.weight, sum.count + repeat.count, held.or(thread));
    }

    /// Adds what it holds back, unless it `can_wait` for later samples that have a say in its state.
    pub fn release(&mut self, idleness: &mut Idleness, collector: &mut Collector, can_wait: bool) {
        if !self.is_holding() {
            return;
        }
        let SampleHeader { event, tid, time, weight, system_call, .. } = self.header;
        let mut state = self.state;
        if system_call.was_asleep() {
            let verdict = idleness.verdict(self.stack, state, collector);
            let time = self
                .repeats
                .filter(|(sum, _)| sum.has_moved && !self.is_held)
                .map_or(time, |(sum, _)| sum.time);
            if can_wait && idleness.is_open(verdict, tid, time) {
                return;
            }
            if idleness.is_idle(verdict, &SampleHeader { time, ..self.header }, collector) {
                state = ThreadState::Idle;
            }
        }
        let own = std::mem::take(&mut self.is_held).then_some((time, weight, 1, None));
        let repeats = self.repeats.take().map(|(sum, _)| (sum.time, sum.weight, sum.count, sum.context));
        for (time, weight, count, context) in own.into_iter().chain(repeats) {
            let thread = collector.thread(&SampleHeader { time, ..self.header });
            let context = context.unwrap_or(self.header.context);
            let (span, state) = (SpanId(context.0), if context.is_in_call() { self.state } else { state });
            let sample = collector.sample(event, time, weight);
            collector.tables.add(Sample { thread, stack: self.stack, state, count, span, ..sample });
        }
    }
}

/// One thread's samples.
#[derive(Default)]
pub struct History {
    /// Those that may be repeated, or are held back.
    pub originals: Vec<Original>,
    /// The latest that a signal took while the thread ran. It stands in for one that a CPU timer has not given.
    pub last_running: Option<(SampleHeader, Sample)>,
    /// The tag of the latest that may be repeated.
    pub latest: u64,
    /// How many in a row show no native code but the JDK's.
    runs_in_jdk: u8,
    calls_foreign_code: bool,
    is_listed: bool,
}

impl History {
    /// Adds what is held back, and forgets the samples that will have no more repeats. Says if it needs another release.
    pub fn release(&mut self, idleness: &mut Idleness, collector: &mut Collector, can_wait: bool) -> bool {
        self.originals.retain_mut(|original| {
            original.release(idleness, collector, can_wait);
            let was_superseded =
                std::mem::replace(&mut original.is_superseded, original.header.tag != self.latest);
            original.is_holding() || !was_superseded
        });
        self.is_listed =
            self.originals.iter().any(|original| original.is_holding() || original.is_superseded);
        self.is_listed
    }

    /// Puts the thread on the list of those to release, unless it is there.
    pub fn list(&mut self, tid: Tid, unreleased: &mut Vec<Tid>) {
        if !std::mem::replace(&mut self.is_listed, true) {
            unreleased.push(tid);
        }
    }

    /// Whether the thread is known to call no native code but the JDK's.
    pub fn stays_in_jdk(&self) -> bool {
        self.runs_in_jdk >= RUNS_TO_JUDGE && !self.calls_foreign_code
    }

    /// Takes in a sample's Java frames. With none, the thread may be native code's, and only call into Java at times.
    pub fn note_frames(&mut self, frames: &[&Function]) {
        self.calls_foreign_code |= frames.iter().any(|function| state::calls_foreign_code(function));
        self.runs_in_jdk = if frames.is_empty() { 0 } else { self.runs_in_jdk.saturating_add(1) };
    }

    /// The thread has run, and is back at its last stack.
    pub fn note_return(&mut self) {
        self.runs_in_jdk = self.runs_in_jdk.saturating_add((self.runs_in_jdk > 0).into());
    }
}
