//! A bounded queue of pending samples, from callbacks to the control thread.
//!
//! The own walker's stack travels through the rings, like a signal's. Its sample waits here, under the tag in the
//! header of the stack's record.

use std::collections::BTreeMap;
use std::sync::Mutex;

use jprof_sampler::capture::Origin;
use jprof_sampler::clock::Tid;
use jprof_sampler::perf_ring::KernelStack;
use jprof_sampler::sample_header::{EventIndex, SampleHeader};
use jprof_sampler::sampler::Sampler;

use super::Setup;
use super::pending_sample::{Callers, PendingSample, StackOptions};
use crate::collector::{Captured, Collector};
use crate::sync::lock;

/// The most that waits for the collector, which comes every few milliseconds.
const MAX_BYTES: usize = 8 << 20;

/// The queue. No JNI call is made under its lock.
pub struct SampleQueue<T>(Mutex<Contents<T>>);

struct Contents<T> {
    /// `None` while no recording wants anything.
    wanted: Option<(EventIndex, StackOptions)>,
    complete: Vec<(PendingSample, T)>,
    awaiting_stack: BTreeMap<u64, (PendingSample, T)>,
    last_tag: u64,
    bytes: usize,
    dropped: u64,
}

impl<T> SampleQueue<T> {
    /// A closed queue.
    pub const fn new() -> SampleQueue<T> {
        SampleQueue(Mutex::new(Contents {
            wanted: None,
            complete: Vec::new(),
            awaiting_stack: BTreeMap::new(),
            last_tag: 0,
            bytes: 0,
            dropped: 0,
        }))
    }

    /// Takes samples for this recording.
    pub fn open(&self, setup: &Setup) {
        // One frame more than the limit shows that a stack was cut.
        let stacks = StackOptions { depth: setup.sampling.depth + 1, own_walker: setup.own_walker };
        lock(&self.0).wanted = Some((setup.event, stacks));
    }

    /// Takes no more, though a callback may still be running.
    pub fn close(&self) {
        lock(&self.0).wanted = None;
    }

    /// Counts a sample that could not even be begun.
    pub fn count_dropped(&self) {
        lock(&self.0).dropped += 1;
    }

    /// Adds what `make` makes. Without room it is not called, and a drop is counted.
    pub fn push(&self, make: impl FnOnce(StackOptions) -> Option<(PendingSample, T)>) {
        let mut contents = lock(&self.0);
        let Some((_, stacks)) = contents.wanted else { return };
        if contents.bytes > MAX_BYTES {
            contents.dropped += 1;
            return;
        }
        drop(contents);
        let Some(item) = make(stacks) else { return };
        let mut contents = lock(&self.0);
        let Some((event, _)) = contents.wanted else { return };
        contents.bytes += 2 * size_of_val(&item) + item.0.class.len() + item.0.thread.name.len();
        if let Callers::ById(frames) = &item.0.callers {
            contents.bytes += size_of_val(frames.as_slice());
            return contents.complete.push(item);
        }
        contents.last_tag += 1;
        let (tag, time) = (contents.last_tag, item.0.time);
        contents.awaiting_stack.insert(tag, item);
        drop(contents);
        let header = SampleHeader { event, tid: Tid::current(), time, tag, ..SampleHeader::default() };
        let record =
            |sampler: &Sampler| sampler.record(header, Origin::LastJavaFrame, KernelStack::default());
        if Sampler::with_active(record) != Some(true) {
            let lost = lock(&self.0).awaiting_stack.remove(&tag);
            drop(lost);
        }
    }

    /// Gives a sample its stack from the rings. It must be taken out before the tables are reset.
    pub fn take_stack(&self, Captured { header, sample, .. }: Captured) {
        let mut contents = lock(&self.0);
        if let Some((pending, rest)) = contents.awaiting_stack.remove(&header.tag) {
            contents
                .complete
                .push((PendingSample { callers: Callers::Known(sample.stack), ..pending }, rest));
        }
    }

    /// Takes out all that is complete, and counts what found no room.
    pub fn drain(&self, event: EventIndex, collector: &mut Collector) -> Vec<(PendingSample, T)> {
        let mut contents = lock(&self.0);
        collector.count_dropped(event, std::mem::take(&mut contents.dropped));
        contents.bytes = 0;
        let too_late = contents.wanted.is_none().then(|| std::mem::take(&mut contents.awaiting_stack));
        let complete = std::mem::take(&mut contents.complete);
        drop(contents);
        drop(too_late);
        complete
    }
}
