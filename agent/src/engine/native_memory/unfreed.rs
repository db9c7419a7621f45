//! Keeps the stacks of the sampled blocks that have not been freed, and publishes them as the event `unfreed`.

use jprof_profile::analysis::figure;
use jprof_profile::analysis::growth::{Block, Turnover};
use jprof_profile::model::{
    EventId, FrameKind, Function, Growth, LabelSet, Nanos, Sample, SpanId, StackId, Thread, Unit,
};
use jprof_profile::options::Sampling;
use jprof_sampler::clock;
use jprof_sampler::native_memory::{NativeMemory, Table, Ticket};
use jprof_sampler::random::Random;
use jprof_sampler::sample_header::EventIndex;

use crate::collector::Collector;
use crate::engine::systematic_sampler::SystematicSampler;

/// A process that leaks may well be killed, so the blocks are sent this often.
const PUBLISH_NANOS: u64 = 1_000_000_000;
const FRUGAL_PUBLISH_NANOS: u64 = 4 * PUBLISH_NANOS;
/// One block is followed for this many bytes of `--memlimit`. With the copies that publishing makes, it takes an eighth.
const LIMIT_BYTES_A_BLOCK: u64 = 4096;
const LEAST_LIMIT: u64 = 256;
/// A compilation's arenas grow until it ends, and HotSpot then pools them for up to 5 s. That looks just like a leak, so
/// a compiler's block counts only from this age.
const COMPILATION_NANOS: u64 = 60_000_000_000;
/// How their threads' names begin, even where they have been shortened for the kernel.
const COMPILER_THREADS: [&str; 3] = ["C1 Comp", "C2 Comp", "JVMCI"];
const NOTABLE_BYTES: u64 = 1 << 20;

struct Followed {
    ticket: Ticket,
    thread: Thread,
    /// By `clock::now()`.
    born: u64,
    /// With the weight of the whole block, even if part of it has been unmapped.
    sample: Sample,
    /// Whether the last snapshot had it.
    is_published: bool,
    /// Whether an earlier window had it.
    is_reported: bool,
}

impl Followed {
    fn block(&self, weight: u64) -> Block {
        Block { stack: self.sample.stack, born: Nanos(self.born), weight }
    }

    fn is_compilers_working_memory(&self, now: u64) -> bool {
        now.saturating_sub(self.born) < COMPILATION_NANOS
            && COMPILER_THREADS.iter().any(|start| self.thread.name.starts_with(start))
    }
}

/// The blocks that are being followed.
pub struct Unfreed {
    state: &'static NativeMemory,
    event: EventIndex,
    limit: u64,
    has_windows: bool,
    /// Those of each [`Table`], among them any that were freed since the last sweep.
    followed: [Vec<Followed>; 2],
    turnover: Turnover,
    began: u64,
    stopped: Option<u64>,
    published: u64,
    publish_nanos: u64,
    was_thinned: bool,
    /// What the last snapshot left out as the compilers'.
    working_bytes: u64,
}

impl Unfreed {
    /// Follows nothing yet.
    pub fn new(state: &'static NativeMemory, event: EventIndex, sampling: &Sampling) -> Unfreed {
        let now = clock::now();
        Unfreed {
            state,
            event,
            limit: (sampling.memory_limit / LIMIT_BYTES_A_BLOCK).max(LEAST_LIMIT),
            has_windows: sampling.window.is_some(),
            followed: Default::default(),
            turnover: Turnover::default(),
            began: now,
            stopped: None,
            published: now,
            publish_nanos: if sampling.is_frugal { FRUGAL_PUBLISH_NANOS } else { PUBLISH_NANOS },
            was_thinned: false,
            working_bytes: 0,
        }
    }

    /// The most blocks of a table that `--memlimit` has room for.
    pub fn limit(&self) -> u64 {
        self.limit
    }

    /// Follows one more block.
    pub fn follow(&mut self, ticket: Ticket, sample: Sample, born: u64, collector: &Collector) {
        let weight = ticket.weight(sample.weight);
        self.was_thinned |= weight != sample.weight;
        if self.state.remaining(ticket, weight).is_none() {
            let block = Block { stack: sample.stack, born: Nanos(born), weight };
            return self.turnover.add(block, Nanos(self.state.freed_at(ticket)));
        }
        let thread = collector.tables.thread_entry(sample.thread).clone();
        self.add(ticket, thread, born, Sample { weight, ..sample });
    }

    fn add(&mut self, ticket: Ticket, thread: Thread, born: u64, sample: Sample) {
        let sample = Sample { event: EventId(self.event.0.into()), span: SpanId::NONE, ..sample };
        let table = Table::of(ticket);
        let followed = &mut self.followed[table as usize];
        followed.push(Followed { ticket, thread, born, sample, is_published: false, is_reported: false });
        let most = table.most(self.limit) as usize;
        if followed.len() >= most {
            self.sweep();
            if self.followed[table as usize].len() > most / 8 * 7 {
                self.thin(table, most / 4 * 3);
            }
        }
    }

    fn sweep(&mut self) {
        let Unfreed { state, turnover, .. } = self;
        for followed in &mut self.followed {
            followed.retain(|it| {
                let is_freed = state.remaining(it.ticket, it.sample.weight).is_none();
                if is_freed {
                    turnover.add(it.block(it.sample.weight), Nanos(state.freed_at(it.ticket)));
                }
                !is_freed
            });
        }
    }

    /// Keeps this many of a table's blocks: the heavy ones, and of each stack's light ones a share that stands for all.
    fn thin(&mut self, table: Table, count: usize) {
        let followed = &mut self.followed[table as usize];
        let threshold = threshold(followed.iter().map(|it| it.sample.weight).collect(), count);
        // Within a stack the order is random, lest the blocks that are kept be the very ones that will be freed.
        let salt = clock::now();
        let draw = |it: &Followed| Random::fixed(it.ticket.0 ^ salt).below(u64::MAX);
        followed.sort_unstable_by_key(|it| (it.sample.stack, it.is_reported, draw(it)));
        let sampler = SystematicSampler::shuffled();
        followed.retain_mut(|it| {
            let weight = sampler.pass(it.sample.weight, threshold);
            match weight {
                Some(weight) => it.sample.weight = weight,
                None => self.state.forget(it.ticket),
            }
            weight.is_some()
        });
        self.was_thinned = true;
    }

    /// Takes up the blocks that have no stack, and publishes when that is due.
    pub fn tick(&mut self, collector: &mut Collector) {
        let (state, now) = (self.state, clock::now());
        state.take_orphans(&mut |ticket, weight| {
            let frame = collector.tables.named_frame(&Function::broken_name("dropped"), FrameKind::Pseudo);
            let stack = collector.tables.push(StackId::EMPTY, frame);
            let thread = Thread { name: "[unknown]".into(), ..Thread::default() };
            self.add(ticket, thread, now, Sample { stack, ..collector.sample(self.event, now, weight) });
        });
        collector.count_dropped(self.event, state.take_unfollowed());
        if now - self.published >= self.publish_nanos {
            self.publish(collector);
        }
    }

    /// Replaces the event's samples with the blocks that are in use now.
    ///
    /// Windows are added up, so a block is in one only: the first in which it is old enough to judge, or the last.
    pub fn publish(&mut self, collector: &mut Collector) {
        self.sweep();
        let remaining = |it: &Followed| self.state.remaining(it.ticket, it.sample.weight).unwrap_or(0);
        let kept = Vec::from_iter(self.followed.iter().flatten().map(|it| it.block(remaining(it))));
        let now = self.stopped.unwrap_or_else(clock::now);
        let verdicts = collector.tables.judge_growth(&self.turnover, &kept, Nanos(self.began)..Nanos(now));
        let waits_for_verdict = self.has_windows && self.stopped.is_none();
        let labels =
            Growth::ALL.map(|growth| collector.tables.label_set(growth.add_to(&LabelSet::default())));
        let mut samples = Vec::new();
        self.working_bytes = 0;
        for ((it, block), growth) in self.followed.iter_mut().flatten().zip(kept).zip(verdicts) {
            let is_working = it.is_compilers_working_memory(now);
            self.working_bytes += if is_working { block.weight } else { 0 };
            it.is_published =
                !(it.is_reported || is_working || waits_for_verdict && growth == Growth::Recent);
            if it.is_published && block.weight > 0 && collector.keeps(it.born) {
                samples.push(Sample {
                    thread: collector.java_thread(it.thread.clone()),
                    time: collector.time_in_window(it.born),
                    weight: block.weight,
                    labels: labels[growth as usize],
                    ..it.sample
                });
            }
        }
        collector.tables.set_snapshot(EventId(self.event.0.into()), samples);
        self.published = clock::now();
    }

    /// A window of `--loop` is complete. Its blocks are still followed, since later verdicts rest on them.
    pub fn window_ended(&mut self) {
        self.followed
            .iter_mut()
            .flatten()
            .for_each(|it| it.is_reported |= it.is_published && self.has_windows);
    }

    /// Gives each stack its id in new tables.
    pub fn carry_over(&mut self, carry: &mut dyn FnMut(StackId) -> StackId) {
        self.sweep();
        self.followed.iter_mut().flatten().for_each(|it| it.sample.stack = carry(it.sample.stack));
        self.turnover.carry_over(carry);
    }

    /// The hooks have stopped, so the blocks stay as they are now.
    pub fn stop(&mut self) {
        self.stopped = Some(clock::now());
    }

    /// What the user should know.
    pub fn notes(&self) -> impl Iterator<Item = String> {
        let thinned = "There were too many blocks to follow, so a weighted subset of them stands for all.";
        let left_out = (self.working_bytes >= NOTABLE_BYTES).then(|| {
            format!(
                "{} that the JIT compilers took in the last minute is left out: it is their working memory.",
                figure::amount(self.working_bytes, Unit::Bytes)
            )
        });
        self.was_thinned.then(|| thinned.into()).into_iter().chain(left_out)
    }
}

/// The threshold at which `count` of these weights pass: those above it for certain, and the others by chance.
fn threshold(mut weights: Vec<u64>, count: usize) -> u64 {
    weights.sort_unstable();
    let (mut total, mut left) =
        (weights.iter().map(|&weight| u128::from(weight)).sum::<u128>(), count as u128);
    for weight in weights.into_iter().rev().map(u128::from) {
        if left == 1 || weight * left <= total {
            break;
        }
        (total, left) = (total - weight, left - 1);
    }
    u64::try_from(total / left).unwrap_or(u64::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn heavy_blocks_take_one_place_each_and_leave_the_rest_to_light_ones() {
        let weights = [vec![1 << 30; 10], vec![100; 1000]].concat();
        assert_eq!(threshold(weights, 110), 1000);
    }
}
