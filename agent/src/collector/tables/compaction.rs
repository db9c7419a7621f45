//! Adds up the tables' samples when they have outgrown their share, giving up as little detail as will make room.

use jprof_profile::model::{Attributes, LabelSet, LabelSetId, Nanos, Sample, SpanId};

use super::Tables;

const FINEST_RESOLUTION: Nanos = Nanos(100_000_000);

impl Tables {
    /// Whether the samples have outgrown their share.
    pub fn needs_compaction(&self) -> bool {
        self.timed_bytes() > self.limit / 2
    }

    /// Makes the samples fit into 1/4 of the limit. It coarsens time, and then drops spans, labels, threads, and at last
    /// the callers of rare stacks.
    pub fn compact(&mut self) {
        let room = self.limit / 4 / size_of::<Sample>();
        let has_room = |samples: &Vec<Sample>| samples.len() <= room;
        let latest = self.samples.iter().map(|sample| sample.time).max().unwrap_or_default();
        self.resolution = self.resolution.max(FINEST_RESOLUTION);
        self.merge_samples();
        while !has_room(&self.samples) && self.resolution <= latest {
            self.resolution.0 *= 4;
            self.merge_samples();
        }
        if !has_room(&self.samples) {
            self.samples.iter_mut().for_each(|sample| sample.span = SpanId::NONE);
            self.merge_samples();
        }
        if !has_room(&self.samples) {
            self.forget_attributes();
            self.merge_samples();
        }
        if !has_room(&self.samples) {
            let thread = self.thread_past_the_limit();
            self.samples.iter_mut().for_each(|sample| sample.thread = thread);
            self.merge_samples();
        }
        for rare in (0..u32::BITS).map(|power| 1 << power) {
            if has_room(&self.samples) {
                break;
            }
            self.forget_callers(rare);
            self.merge_samples();
        }
    }

    /// A sample that had labels says that it has lost them.
    fn forget_attributes(&mut self) {
        let overflow = self.label_set(LabelSet::overflow());
        for sample in &mut self.samples {
            let labels = if sample.labels == LabelSetId::EMPTY { sample.labels } else { overflow };
            *sample = Sample { labels, ..sample.with_attributes(Attributes::default()) };
        }
    }

    /// Leaves a stack that was seen at most this often only its leaf, and one that is far rarer not even that.
    fn forget_callers(&mut self, rare: u64) {
        let pseudo_frame = self.overflow_frame();
        for index in 0..self.samples.len() {
            let Sample { stack, count, .. } = self.samples[index];
            if count <= rare {
                let leaf = self
                    .stacks
                    .pop(stack)
                    .filter(|_| count > rare / 16)
                    .map_or(pseudo_frame, |(_, leaf)| leaf);
                self.samples[index].stack = self.overflow(leaf);
            }
        }
    }

    fn merge_samples(&mut self) {
        let resolution = self.resolution;
        self.samples.sort_unstable_by_key(|sample| sample.merge_key(resolution));
        self.samples.dedup_by(|next, kept| {
            next.merge_key(resolution) == kept.merge_key(resolution)
                && kept.checked_add(next).map(|sum| *kept = sum).is_some()
        });
    }
}
