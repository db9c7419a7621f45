//! The labels that link a wait to the thread that it waited for.

/// On a wait of `wall` or `lock`: the holder's method, as `methods[].name` spells it. A sample of `holder` may have it
/// too, and reports then name that frame of its stack as the holder.
pub const HOLDER: &str = "jprof.holder";
/// On a wait of `wall` or `lock`: the holder's [`Thread::label`](super::Thread::label). On a sample of a deadlock, of
/// any event: the thread that the sample's own thread waits for.
pub const HOLDER_THREAD: &str = "jprof.holder.thread";
/// On a sample of `holder`: the method that waited.
pub const WAITER: &str = "jprof.waiter";
/// On a sample of `holder`: the class of what was waited for.
pub const WAITED_FOR: &str = "jprof.waited.for";
/// On a sample whose own thread is in a cycle of waits: a value that the cycle's threads share.
pub const DEADLOCK: &str = "jprof.deadlock";
/// On the marker of a safepoint: the thread that asked for its operation.
pub const CALLER: &str = "jprof.caller";

/// The root frame of a `holder` sample whose holder was not found. The waiter's own stack follows it.
pub const UNKNOWN_HOLDER: &str = "[unknown holder]";
/// The leaf frame of a `holder` sample in a deadlock.
pub const DEADLOCK_FRAME: &str = "[deadlock]";

/// Whether a label is one of these. Their values are methods and threads, too many to make a series of each.
pub fn is_blame_label(key: &str) -> bool {
    key.starts_with("jprof.") && key != super::LabelSet::OVERFLOW_KEY
}
