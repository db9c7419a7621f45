//! What one look at the JVM's threads has found, on its way to the control thread.

use std::sync::Mutex;

use jprof_profile::model::Thread;
use jprof_sampler::clock::Tid;
use jprof_sampler::spans::ContextId;
use rustc_hash::FxHashMap;

use crate::jvm::synchronizers::Awaited;
use crate::jvm::threads::{Frames, ThreadStatus};

/// `Thread.getId()`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct JavaId(pub u64);

impl JavaId {
    /// The id of a thread.
    pub fn of(thread: &Thread) -> JavaId {
        JavaId(thread.java_id)
    }
}

/// The number of a watch on a blocker's waiters. A watch ends when any of them is woken, or none is left.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct WatchId(pub u64);

/// Whom some threads wait for.
pub enum Link {
    /// The blocker or the monitor names this thread.
    Owner(Thread),
    /// It is whichever thread ends this watch.
    Waker {
        watch: WatchId,
        /// When the watch began.
        since: u64,
        /// A thread that has the read lock, in case none does.
        reader: Option<Thread>,
    },
    /// The lock is changing hands, or its owner was not found.
    Missed,
    /// They wait for `notify`, which no hook sees.
    Notification,
}

/// The threads that wait for one blocker or monitor.
pub struct Queue {
    /// What they wait for.
    pub awaited: Awaited,
    /// Its class; empty if unknown.
    pub class: String,
    /// The threads, sorted.
    pub waiters: Vec<JavaId>,
    /// One of them, drawn at random, whose stack stands for all.
    pub representative: Thread,
    /// That one's spans and labels.
    pub context: ContextId,
    /// Whether that one had stopped waiting by the time that its stack had been taken.
    pub has_left: bool,
    /// The nanoseconds of waiting that it stands for; 0 if it is only a link in a chain.
    pub weight: u64,
    /// Whom they wait for.
    pub link: Link,
}

/// Where a thread's stack is to be found.
#[derive(Clone)]
pub enum Source {
    /// In the rings, by its tag. A walk is there already, and the answer to a signal may come later.
    Ring(Tid, u64),
    /// JVMTI has given it, for an unmounted virtual thread at this time.
    Frames(Frames, ThreadStatus, u64),
}

/// One look.
pub struct Look {
    /// When it began, by `clock::now()`.
    pub time: u64,
    /// The waits.
    pub queues: Vec<Queue>,
    /// The stacks of the representatives, and of every thread that may turn out to be a holder.
    pub stacks: Vec<(JavaId, Source)>,
    /// The threads that are in a deadlock, each with the least id in its cycle.
    pub deadlocked: Vec<(JavaId, JavaId)>,
}

/// The end of a watch, by a thread that woke one of the waiters. That thread's stack follows in the rings.
pub struct Wake {
    /// The watch.
    pub watch: WatchId,
    /// The thread.
    pub thread: Thread,
    /// When.
    pub time: u64,
    /// Whether it was only seen to wake a carrier, just after a virtual thread was unparked.
    pub is_indirect: bool,
}

/// What the observer has for the control thread.
#[derive(Default)]
pub struct Findings {
    /// The looks, in order.
    pub looks: Vec<Look>,
    /// The watches that have ended.
    pub closed: Vec<WatchId>,
    /// The threads whose walks up to this tag no later look needs.
    pub gone: Vec<(Tid, u64)>,
    /// The most that the interval has been raised to, to keep the cost down.
    pub longest_interval: u64,
}

/// What the observer, the hook and the control thread tell each other. No JNI call is made under a lock.
#[derive(Default)]
pub struct Shared {
    /// From the observer.
    pub findings: Mutex<Findings>,
    /// From the hook.
    pub wakes: Mutex<Vec<Wake>>,
    /// For the observer: what idle threads wait for, each with the time until which that is taken for granted.
    pub idle: Mutex<FxHashMap<Awaited, u64>>,
}
