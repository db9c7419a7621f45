//! The stacks that the observer has had taken, as the control thread keeps them until the looks have been read.

use jprof_profile::model::{Sample, StackId, ThreadState};
use jprof_sampler::clock::Tid;
use jprof_sampler::guard::GUARD_FAILED;
use jprof_sampler::sample_header::SampleHeader;
use jprof_sampler::system_call::SystemCall;
use rustc_hash::FxHashMap;

use super::look::Source;
use crate::collector::Collector;
use crate::engine::idle::{Idleness, Verdict};
use crate::engine::outside::WALKED;
use crate::engine::state;

/// A thread's stack, and what it says.
#[derive(Clone, Copy)]
pub struct Seen {
    pub stack: StackId,
    /// Never `Idle`: the verdict says that.
    pub state: ThreadState,
    /// Whether it waits for work.
    pub verdict: Verdict,
    pub inexact: bool,
    /// When it was taken, which may be long after the look.
    pub time: u64,
    /// Whether the thread had let go of its lock by then.
    pub has_let_go: bool,
}

impl Seen {
    /// The stack of a thread that is running.
    pub fn running(stack: StackId) -> Seen {
        let (state, verdict) = (ThreadState::Running, Verdict::Working);
        Seen { stack, state, verdict, inexact: false, time: 0, has_let_go: false }
    }

    /// Whether the thread had a processor, or wanted one.
    pub fn is_running(&self) -> bool {
        self.state.broader() == ThreadState::Running
    }
}

/// A stack of a look.
#[derive(Clone, Copy)]
pub enum Slot {
    Seen(Seen),
    /// The thread has yet to answer the signal with this tag.
    Awaited(Tid, u64),
}

/// The samples from the rings.
pub struct SeenStacks {
    idleness: Idleness,
    /// Each thread's, with their tags, in order.
    threads: FxHashMap<Tid, Vec<(u64, Seen)>>,
}

impl SeenStacks {
    /// None yet.
    pub fn new(idleness: Idleness) -> SeenStacks {
        SeenStacks { idleness, threads: FxHashMap::default() }
    }

    /// Keeps a walk, or the answer to a signal.
    pub fn add(&mut self, header: &SampleHeader, sample: &Sample, collector: &mut Collector) {
        let (frames, is_walk) = (collector.tables.java_frames(sample.stack), header.tag & WALKED != 0);
        let state = match state::of_sample(&frames, header, is_walk) {
            ThreadState::Idle => ThreadState::Wait,
            state => state,
        };
        let mut verdict = Verdict::Working;
        if header.system_call.was_asleep() {
            verdict = self.idleness.verdict(sample.stack, state, collector);
            if verdict == Verdict::IdleInServer && self.idleness.is_idle(verdict, header, collector) {
                verdict = Verdict::Idle;
            }
        }
        let (time, has_let_go) = (header.time, header.tag & GUARD_FAILED != 0);
        let seen = Seen { stack: sample.stack, state, verdict, inexact: sample.inexact, time, has_let_go };
        self.threads.entry(header.tid).or_default().push((header.tag & !GUARD_FAILED, seen));
    }

    /// The stack of a look's thread; `None` if it was lost.
    pub fn slot(&mut self, source: Source, collector: &mut Collector) -> Option<Slot> {
        let (frames, status, time) = match source {
            Source::Ring(tid, tag) if tag & WALKED == 0 => return Some(Slot::Awaited(tid, tag)),
            Source::Ring(tid, tag) => {
                // Looks come in order, so no later one needs an earlier walk.
                self.threads.get_mut(&tid)?.retain(|&(other, _)| other & WALKED == 0 || other >= tag);
                return self.find(tid, tag).map(Slot::Seen);
            }
            Source::Frames(frames, status, time) => (frames, status, time),
        };
        let seen = Seen { time, ..Seen::running(collector.java_stack(&frames)) };
        let state = match status {
            _ if status.is_blocked() => ThreadState::Lock,
            _ if status.is_runnable() => {
                return Some(Slot::Seen(Seen { state: ThreadState::Runnable, ..seen }));
            }
            _ => state::classify(&collector.tables.java_frames(seen.stack), SystemCall::Futex),
        };
        Some(Slot::Seen(Seen { state, verdict: self.idleness.verdict(seen.stack, state, collector), ..seen }))
    }

    /// The sample with this tag.
    pub fn find(&self, tid: Tid, tag: u64) -> Option<Seen> {
        self.threads.get(&tid)?.iter().find(|&&(other, _)| other == tag).map(|&(_, seen)| seen)
    }

    /// Forgets the answers that came before this time, and each of the `gone` threads' walks up to its tag.
    pub fn forget(&mut self, before: u64, gone: &[(Tid, u64)]) {
        for &(tid, last) in gone {
            self.threads.entry(tid).or_default().retain(|&(tag, _)| tag & WALKED == 0 || tag > last);
        }
        self.threads.retain(|_, all| {
            all.retain(|(tag, seen)| tag & WALKED != 0 || seen.time >= before);
            !all.is_empty()
        });
    }

    /// The collector has new tables.
    pub fn carry_over(&mut self, carry: &mut dyn FnMut(StackId) -> StackId) {
        self.threads.values_mut().flatten().for_each(|(_, seen)| seen.stack = carry(seen.stack));
        self.idleness.forget_ids();
    }
}
