//! Tells from a thread's Java frames what it is waiting for.

use jprof_profile::model::{Function, Sample, ThreadState};
use jprof_sampler::sample_header::{Pause, SampleHeader};
use jprof_sampler::system_call::SystemCall;

const ACC_NATIVE: u16 = 0x100;

/// The classes between a call of `LockSupport.park` and the thread's going to sleep.
const PARKING: [&str; 7] = [
    "sun/misc/Unsafe",
    "jdk/internal/misc/",
    "jdk/internal/vm/Continuation",
    "java/lang/VirtualThread",
    "java/lang/System$",
    "java/util/concurrent/locks/LockSupport",
    "java/lang/Thread",
];
const LOCKS: &str = "java/util/concurrent/locks/";
const IO: [&str; 6] = ["sun/nio/", "java/net/", "java/io/", "java/nio/", "jdk/net/", "io/netty/channel/"];

fn is_in(function: &Function, prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| function.class.starts_with(prefix))
}

fn is_jdk(function: &Function) -> bool {
    is_in(function, &["java/", "jdk/", "sun/"])
}

/// Whether a method leads to native code that is not the JDK's: through JNI, a downcall or a security provider.
pub fn calls_foreign_code(function: &Function) -> bool {
    function.class.starts_with("jdk/internal/foreign/abi/")
        || function.modifiers & ACC_NATIVE != 0 && (!is_jdk(function) || is_in(function, &["sun/security/"]))
}

/// The state of a thread that is not waiting for a monitor: idle only if it has no Java frames.
/// `frames` are its Java frames, leaf first.
pub fn classify(frames: &[&Function], call: SystemCall) -> ThreadState {
    let Some(top) = frames.first() else {
        return if call.was_asleep() { ThreadState::Idle } else { ThreadState::Running };
    };
    let in_native_method = top.modifiers & ACC_NATIVE != 0;
    match call {
        SystemCall::None | SystemCall::Expired => ThreadState::Running,
        // A signal does not interrupt a read from a disk, and arrives at its end.
        SystemCall::Returned if in_native_method && is_in(top, &IO) && !polls(top) => ThreadState::Io,
        SystemCall::Returned => ThreadState::Running,
        _ if is_in(top, &PARKING) => parked(frames),
        SystemCall::Sleep => ThreadState::Sleep,
        SystemCall::Blocked if in_native_method && top.class != "java/lang/Object" => ThreadState::Io,
        _ => ThreadState::Wait,
    }
}

/// The state of a platform thread's sample, which is a walk from outside or the answer to a signal.
pub fn of_sample(frames: &[&Function], header: &SampleHeader, is_walk: bool) -> ThreadState {
    match stopped(frames, header) {
        Some(state) => state,
        None if header.system_call.was_asleep() && header.entering_monitor => ThreadState::Lock,
        None => match classify(frames, header.system_call) {
            // Only a thread that is off its processor can be walked from outside.
            ThreadState::Running if is_walk => ThreadState::Runnable,
            state => state,
        },
    }
}

/// The state of a thread that the JVM has stopped. A guess holds only outside the waits that Java code asks for.
pub fn stopped(frames: &[&Function], header: &SampleHeader) -> Option<ThreadState> {
    let is_in_java_code = frames.first().is_some_and(|top| top.modifiers & ACC_NATIVE == 0);
    match header.pause {
        _ if header.pause_is_guess && (header.entering_monitor || !is_in_java_code) => None,
        Pause::None => None,
        Pause::Gc => Some(ThreadState::Gc),
        Pause::Safepoint => Some(ThreadState::Safepoint),
    }
}

/// The parts of a sample in which its thread had a processor, and had none for `runnable` nanoseconds.
pub fn split(sample: Sample, runnable: u64) -> impl Iterator<Item = Sample> {
    let runnable = if sample.state == ThreadState::Idle { 0 } else { runnable.min(sample.weight) };
    let waiting = Sample { state: ThreadState::Runnable, weight: runnable, ..sample };
    [Sample { weight: sample.weight - runnable, ..sample }, waiting]
        .into_iter()
        .filter(|part| part.weight > 0)
}

/// Whether a native method waits for channels to be ready. Once that has returned, its thread has work.
fn polls(method: &Function) -> bool {
    method.class.contains("Poll") || method.name.contains("poll") || method.name.starts_with("accept")
}

/// Whether a virtual thread is mounted on the thread of these frames.
pub fn carries_virtual_thread(frames: &[&Function]) -> bool {
    frames.iter().any(|function| {
        function.class == "jdk/internal/vm/Continuation" && function.name.starts_with("enter")
    })
}

/// Whether a method of the JDK's waits for a lock, a permit, a queue or a result.
pub fn is_for_resource(method: &Function) -> bool {
    const CLASSES: [&str; 7] =
        ["Lock", "Semaphore", "Queue", "Deque", "Future", "FutureTask", "ForkJoinTask"];
    let outer = method.class.split('$').next().unwrap_or_default();
    outer.starts_with("java/util/concurrent/") && CLASSES.iter().any(|end| outer.ends_with(end))
}

/// Whether these frames unpark a virtual thread on another's behalf, and not for a timeout or a channel.
pub fn unparks_virtual_thread(frames: &[&Function]) -> bool {
    let is_unpark =
        |function: &Function, class: &str| function.name == "unpark" && function.class.ends_with(class);
    let callers = frames.iter().skip_while(|function| !is_unpark(function, "lang/VirtualThread"));
    let mut callers = callers.skip_while(|function| !is_unpark(function, "locks/LockSupport"));
    callers.nth(1).is_some_and(|caller| !is_in(caller, &IO[..2]))
}

fn parked(frames: &[&Function]) -> ThreadState {
    let (parking, callers) =
        frames.split_at(frames.iter().take_while(|function| is_in(function, &PARKING)).count());
    let calls = |name: &str| parking.iter().any(|function| function.name.starts_with(name));
    match callers.first() {
        _ if calls("sleep") => ThreadState::Sleep,
        Some(caller) if is_in(caller, &IO[..2]) => ThreadState::Io,
        Some(_) if is_acquiring_lock(callers) => ThreadState::Lock,
        Some(caller) if !is_jdk(caller) && !calls("join") && (calls("parkNanos") || calls("parkUntil")) => {
            ThreadState::Sleep
        }
        _ => ThreadState::Wait,
    }
}

/// Latches and semaphores are built on the same queue as locks, but are in another package.
fn is_acquiring_lock(callers: &[&Function]) -> bool {
    let mut in_locks = callers.iter().map_while(|function| function.class.strip_prefix(LOCKS));
    (callers[0].name == "parkAndCheckInterrupt" || callers[0].name.to_ascii_lowercase().contains("acquire"))
        && in_locks.any(|class| {
            class.starts_with("Reentrant")
                || class.starts_with("Stamped")
                || class.ends_with("ConditionObject")
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn state(call: SystemCall, leaf_first: &str) -> ThreadState {
        let expanded = leaf_first
            .replace("PARK", "jdk/internal/misc/Unsafe.park! LOCKS/LockSupport.park")
            .replace("AQS", "LOCKS/AbstractQueuedSynchronizer")
            .replace("LOCKS", "JUC/locks")
            .replace("JUC", "java/util/concurrent");
        let function = |text: &str| {
            let (class, name) = text.trim_end_matches('!').split_once('.').unwrap();
            let modifiers = if text.ends_with('!') { ACC_NATIVE } else { 0 };
            Function { class: class.into(), name: name.into(), modifiers, ..Function::default() }
        };
        let functions: Vec<Function> = expanded.split_whitespace().map(function).collect();
        classify(&functions.iter().collect::<Vec<_>>(), call)
    }

    #[test]
    fn a_parked_thread_is_told_by_its_callers() {
        let take = "PARK AQS$ConditionObject.await JUC/LinkedBlockingQueue.take";
        for (frames, expected) in [
            ("PARK AQS.acquire LOCKS/ReentrantLock$Sync.lock A.f".into(), ThreadState::Lock),
            (
                "PARK AQS.parkAndCheckInterrupt AQS.acquire LOCKS/ReentrantLock.lock A.f".into(),
                ThreadState::Lock,
            ),
            ("PARK AQS.acquire JUC/CountDownLatch.await A.f".into(), ThreadState::Wait),
            ("PARKNanos A.f".into(), ThreadState::Sleep),
            ("PARK sun/nio/ch/Poller.poll sun/nio/ch/NioSocketImpl.park A.f".into(), ThreadState::Io),
            ("java/lang/Thread.sleep! A.f".into(), ThreadState::Sleep),
            ("java/lang/Object.wait! A.f".into(), ThreadState::Wait),
            (
                format!("{take} Pool.borrow Task.run JUC/ThreadPoolExecutor.runWorker java/lang/Thread.run"),
                ThreadState::Wait,
            ),
            (format!("{take} A.main"), ThreadState::Wait),
            (String::new(), ThreadState::Idle),
        ] {
            assert_eq!(state(SystemCall::Futex, &frames), expected, "{frames}");
        }
    }

    #[test]
    fn a_thread_in_a_selector_is_in_io_only_while_it_is_blocked() {
        let select = "sun/nio/ch/EPoll.wait! sun/nio/ch/SelectorImpl.select";
        assert_eq!(state(SystemCall::Blocked, &format!("{select} Client.call")), ThreadState::Io);
        assert_eq!(
            state(SystemCall::Blocked, "sun/nio/ch/Net.poll! org/apache/tomcat/N.read"),
            ThreadState::Io
        );
        for call in [SystemCall::None, SystemCall::Returned, SystemCall::Expired] {
            assert_eq!(state(call, select), ThreadState::Running);
        }
    }
}
