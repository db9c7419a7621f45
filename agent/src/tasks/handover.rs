//! What the hooks do as a task is made, submitted, begun and dropped. With no context, none of it calls the JVM.

use super::names;
use crate::instrument::Call;
use crate::jvm::Object;
use crate::jvm::boot_field::BootField;
use crate::spans::{self, HandoffKey, Reuse, Token};

const SCHEDULED: &std::ffi::CStr = c"java/util/concurrent/ScheduledThreadPoolExecutor$ScheduledFutureTask";
static DUE_TIME: BootField = BootField::new(SCHEDULED, c"time", c"J");
static PERIOD: BootField = BootField::new(SCHEDULED, c"period", c"J");

/// A task that is ready as soon as it is handed over.
pub const AT_ONCE: u64 = 0;

/// Who takes a task's context over. Each has keys of its own, so that a future in a pool is not taken twice.
#[derive(Clone, Copy)]
pub enum Taker {
    /// The task's own method. It is a future or a fork-join task, and so runs once.
    Task = 1,
    /// A pool's worker. The task is any `Runnable`, which may be in the queue several times.
    Worker = 2,
}

impl Taker {
    fn key(self, hash: u32) -> HandoffKey {
        HandoffKey((self as u64) << 60 | u64::from(hash))
    }

    /// The key under which a context waits for a task, if one does.
    pub fn waiting(self, call: Call, task: &Object) -> Option<HandoffKey> {
        let hash = spans::has_handoffs().then(|| call.jni.identity_hash(task))??;
        Some(self.key(hash)).filter(|&key| spans::is_waiting(key))
    }
}

/// Hands over, unless the task has had a context since it was made. Then its time in the queue begins now.
fn hand_over(call: Call, task: &Object, taker: Taker) {
    if let Some(hash) = call.jni.identity_hash(task)
        && !spans::requeue(Taker::Task.key(hash))
    {
        call.thread.hand_over(taker.key(hash));
    }
}

/// A future is made, or a task is forked.
pub fn made(call: Call, task: &Object, _: &Object) -> Token {
    if call.thread.has_context() {
        hand_over(call, task, Taker::Task);
    }
    Token::NONE
}

fn submitted(call: Call, task: &Object, taker: Taker) -> Token {
    if call.thread.has_context() && !names::is_a_schedulers(call.jni, task) {
        hand_over(call, task, taker);
    }
    Token::NONE
}

/// A task is given to a fork-join pool.
pub fn submitted_to_fork_join(call: Call, task: &Object, _: &Object) -> Token {
    submitted(call, task, Taker::Task)
}

/// A task is given to any other pool.
pub fn submitted_to_workers(call: Call, task: &Object, _: &Object) -> Token {
    submitted(call, task, Taker::Worker)
}

/// Begins a task's span. It has been in a queue since it was handed over, or since `ready` if that is later.
fn begin(call: Call, task: &Object, key: HandoffKey, ready: u64) -> Token {
    let Some(name) = names::name_of(call.jni, task) else {
        spans::forget(key);
        return Token::NONE;
    };
    call.thread.take_over_from(ready, key, name, Reuse::Once)
}

/// The same, unless the thread is in the task's context already: it made the task itself, or is running its wrapper.
pub fn begin_future(call: Call, task: &Object, key: HandoffKey, ready: u64) -> Token {
    if call.thread.absorb(key) { Token::NONE } else { begin(call, task, key, ready) }
}

/// A future begins, on any thread.
pub fn future_runs(call: Call, task: &Object, _: &Object) -> Token {
    Taker::Task.waiting(call, task).map_or(Token::NONE, |key| begin_future(call, task, key, AT_ONCE))
}

/// A fork-join task begins. It is a span even on the thread that forked it, so that a flood of them counts as hot.
pub fn fork_runs(call: Call, task: &Object, _: &Object) -> Token {
    Taker::Task.waiting(call, task).map_or(Token::NONE, |key| begin(call, task, key, AT_ONCE))
}

/// A scheduled task begins. Its due time is by `System.nanoTime()`, which is the spans' clock. A periodic one has no context.
pub fn scheduled_runs(call: Call, task: &Object, _: &Object) -> Token {
    let Some(key) = Taker::Task.waiting(call, task) else { return Token::NONE };
    match (PERIOD.long(call.jni, task), DUE_TIME.long(call.jni, task)) {
        (Some(0), Some(due)) => begin_future(call, task, key, due.max(0) as u64),
        _ => {
            spans::forget(key);
            Token::NONE
        }
    }
}

/// A pool's worker begins a task. An overriding method may call the one that it overrides, and both have the hook.
pub fn worker_runs(call: Call, task: &Object, _: &Object) -> Token {
    let key = Taker::Worker.waiting(call, task).filter(|_| !call.thread.is_in_task());
    key.map_or(Token::NONE, |key| begin(call, task, key, AT_ONCE))
}

/// The same, in a method that returns before the task runs.
pub fn worker_will_run(call: Call, task: &Object, second: &Object) -> Token {
    worker_runs(call, task, second);
    Token::NONE
}

/// That task has ended, and with it any request that it has left open, as after its last poll of Kafka.
pub fn worker_has_run(call: Call, _: &Object, _: &Object) -> Token {
    call.thread.exit_task();
    call.thread.exit_request();
    Token::NONE
}

/// A task is cancelled, rejected or taken back.
pub fn dropped(call: Call, task: &Object, _: &Object) -> Token {
    if let Some(hash) = spans::has_handoffs().then(|| call.jni.identity_hash(task)).flatten() {
        [Taker::Task, Taker::Worker].into_iter().for_each(|taker| spans::forget(taker.key(hash)));
    }
    Token::NONE
}
