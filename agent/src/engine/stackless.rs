//! Samples for the time in which a thread took no signal. Each has one frame, which says why.

use std::collections::BTreeMap;
use std::sync::Mutex;

use jprof_profile::model::{FrameKind, Function, Sample, StackId, ThreadState};
use jprof_sampler::clock::{self, Tid};
use jprof_sampler::sample_header::{EventIndex, SampleHeader};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::collector::Collector;
use crate::sync::lock;

/// The most threads that wait for the control thread, and the most that a note counts.
const MAX_THREADS: usize = 1 << 14;
/// The threads that a note names.
const MAX_NAMES: usize = 3;

/// Why there is no stack.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Cause {
    /// The thread had yet to be found.
    ThreadStart,
    /// The C library blocks every signal before it frees an ending thread's stack.
    ThreadExit,
    /// The application has blocked the signal on this thread.
    SignalsBlocked,
    /// The thread had no timer or perf event.
    NoTimer,
    /// It ran only between the scheduler's ticks, at which its timer is checked.
    NoTick,
    /// It was sent a signal, and has not run the handler.
    NoAnswer,
    /// The VM thread was on its way to a safepoint, and no Java thread held it up.
    NoneLate,
    /// A wait for a safepoint passed while jprof had no processor to look with.
    NotSeen,
}

impl Cause {
    fn frame_name(self) -> String {
        match self {
            Cause::ThreadStart => "[thread start]".into(),
            Cause::ThreadExit => "[thread exit]".into(),
            Cause::SignalsBlocked => Function::broken_name("signals blocked"),
            Cause::NoTimer => Function::broken_name("no timer"),
            Cause::NoTick => Function::broken_name("no tick"),
            Cause::NoAnswer => Function::broken_name("no answer"),
            Cause::NoneLate => "[no thread late]".into(),
            Cause::NotSeen => Function::broken_name("not seen"),
        }
    }
}

/// What some samples of one thread add up to. With no weight, the thread is only named in a note.
#[derive(Clone, Copy, Default)]
pub struct Amount {
    /// In the event's unit.
    pub weight: u64,
    /// The samples.
    pub count: u64,
    /// Whether the thread was asleep.
    pub is_asleep: bool,
}

#[derive(Default)]
struct Waiting {
    /// Each with the time of its first sample. Any state of sleep is `Wait` here.
    amounts: FxHashMap<(Tid, Cause, ThreadState), (u64, Amount)>,
    dropped: u64,
}

/// The threads that one cause has affected in this window.
#[derive(Default)]
struct Affected {
    threads: FxHashSet<Tid>,
    names: Vec<String>,
}

/// One event's queue of such samples.
pub struct Stackless {
    event: EventIndex,
    waiting: Mutex<Waiting>,
    /// Only the control thread takes this lock.
    affected: Mutex<BTreeMap<Cause, Affected>>,
}

impl Stackless {
    /// An empty queue.
    pub fn new(event: EventIndex) -> Stackless {
        Stackless { event, waiting: Mutex::default(), affected: Mutex::default() }
    }

    /// Adds samples, from any thread.
    pub fn add(&self, tid: Tid, cause: Cause, amount: Amount) {
        self.add_in(
            if amount.is_asleep { ThreadState::Wait } else { ThreadState::Running },
            tid,
            cause,
            amount,
        )
    }

    /// Adds nanoseconds of a thread that was awake, and had no processor for `runnable` of them.
    pub fn add_awake(&self, tid: Tid, cause: Cause, weight: u64, runnable: u64, interval: u64) {
        for (state, weight) in [(ThreadState::Running, weight - runnable), (ThreadState::Runnable, runnable)]
        {
            if weight > 0 {
                self.add_in(
                    state,
                    tid,
                    cause,
                    Amount { weight, count: (weight / interval).max(1), is_asleep: false },
                );
            }
        }
    }

    /// Adds samples in this state.
    pub fn add_in(&self, state: ThreadState, tid: Tid, cause: Cause, amount: Amount) {
        let (mut waiting, key) = (lock(&self.waiting), (tid, cause, state));
        if let Some((_, sum)) = waiting.amounts.get_mut(&key) {
            (sum.weight, sum.count) = (sum.weight + amount.weight, sum.count + amount.count);
        } else if waiting.amounts.len() < MAX_THREADS {
            waiting.amounts.insert(key, (clock::now(), amount));
        } else {
            waiting.dropped += amount.count;
        }
    }

    /// Moves the samples into the tables.
    pub fn collect(&self, collector: &mut Collector) {
        let Waiting { amounts, dropped } = std::mem::take(&mut *lock(&self.waiting));
        collector.count_dropped(self.event, dropped);
        for ((tid, cause, state), (time, Amount { weight, count, is_asleep })) in amounts {
            let java_thread = collector.registry.java_thread_of(tid).unwrap_or_default();
            let header =
                SampleHeader { event: self.event, tid, time, java_thread, ..SampleHeader::default() };
            if !matches!(cause, Cause::ThreadStart | Cause::ThreadExit) {
                lock(&self.affected).entry(cause).or_default().add(&header, collector);
            }
            if weight > 0 {
                let frame = collector.tables.named_frame(&cause.frame_name(), FrameKind::Pseudo);
                let (thread, stack) =
                    (collector.thread(&header), collector.tables.push(StackId::EMPTY, frame));
                let mut sample = collector.sample(self.event, time, weight);
                sample.count = count.max(1);
                sample.state = if is_asleep && java_thread.0 == 0 { ThreadState::Idle } else { state };
                collector.tables.add(Sample { thread, stack, ..sample });
            }
        }
    }

    /// A sentence that counts and names the threads that a cause has affected, and goes on with `rest`.
    pub fn note(&self, cause: Cause, rest: &str) -> Option<String> {
        let affected = lock(&self.affected);
        let Affected { threads, names } = affected.get(&cause)?;
        let count = match threads.len() {
            1 => "1 thread".into(),
            MAX_THREADS => format!("At least {MAX_THREADS} threads"),
            count => format!("{count} threads"),
        };
        let more = if threads.len() > names.len() { ", ..." } else { "" };
        Some(format!("{count} ({}{more}) {rest}.", names.join(", ")))
    }

    /// A window of `--loop` is complete.
    pub fn window_ended(&self) {
        lock(&self.affected).clear();
    }
}

impl Affected {
    fn add(
        &mut self,
        &SampleHeader { tid, java_thread, .. }: &SampleHeader,
        Collector { registry, jni, .. }: &Collector,
    ) {
        if self.threads.len() < MAX_THREADS && self.threads.insert(tid) && self.names.len() < MAX_NAMES {
            let name = registry.describe(*jni, tid, java_thread).map(|thread| thread.name);
            let name = name.or_else(|| registry.internal_name(*jni, tid, java_thread));
            self.names.push(name.unwrap_or_else(|| format!("tid {}", tid.0)));
        }
    }
}
