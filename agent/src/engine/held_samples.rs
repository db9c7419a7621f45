//! Samples that an engine has taken back from the tables until it knows their labels. The tables may be reset meanwhile.

use jprof_profile::model::{LabelSet, Sample, StackId, Thread};

use crate::collector::Collector;

const MAX_HELD: usize = 4096;

/// A sample, with what its ids stood for and what the engine knows of it.
pub struct Held<T> {
    /// Of its ids, only the stack's is sure to be valid.
    pub sample: Sample,
    /// Its thread.
    pub thread: Thread,
    /// What the engine knows.
    pub detail: T,
    labels: LabelSet,
    since: u64,
}

impl<T> Held<T> {
    /// For a sample that has just been taken back.
    pub fn new(sample: Sample, detail: T, now: u64, collector: &Collector) -> Held<T> {
        let thread = collector.tables.thread_entry(sample.thread).clone();
        Held { sample, thread, detail, labels: collector.tables.labels(sample.labels).clone(), since: now }
    }

    /// Its labels so far.
    pub fn labels(&self) -> impl Iterator<Item = (&str, &str)> {
        self.labels.iter()
    }

    /// Gives it back to the tables, with these labels.
    pub fn release(self, labels: LabelSet, now: u64, collector: &mut Collector) {
        let labels = collector.tables.label_set(labels);
        let thread = if self.since == now { self.sample.thread } else { collector.java_thread(self.thread) };
        collector.tables.add(Sample { thread, labels, ..self.sample });
    }
}

/// The samples that wait for the next review.
pub struct HeldSamples<T>(Vec<Held<T>>);

impl<T> Default for HeldSamples<T> {
    fn default() -> Self {
        HeldSamples(Vec::new())
    }
}

impl<T> HeldSamples<T> {
    /// All of them, for a review.
    pub fn take(&mut self) -> Vec<Held<T>> {
        std::mem::take(&mut self.0)
    }

    /// Whether there is room for a sample, and it has waited for less than `longest`.
    pub fn can_hold(&self, held: &Held<T>, longest: u64, now: u64) -> bool {
        now - held.since < longest && self.0.len() < MAX_HELD
    }

    /// Keeps a sample until the next review.
    pub fn hold(&mut self, held: Held<T>) {
        self.0.push(held);
    }

    /// The collector has new tables.
    pub fn carry_over(&mut self, carry: &mut dyn FnMut(StackId) -> StackId) {
        self.0.iter_mut().for_each(|held| held.sample.stack = carry(held.sample.stack));
    }
}
