//! Tells from a thread's Java frames and its system call what it is waiting for.

use jprof_profile::analysis::waiting::frames::{ACC_NATIVE, asleep, does_io, is_parking, parked, polls};
pub use jprof_profile::analysis::waiting::frames::{
    calls_foreign_code, carries_virtual_thread, is_for_resource, unparks_virtual_thread,
};
use jprof_profile::model::{Function, Sample, ThreadState};
use jprof_sampler::sample_header::{Pause, SampleHeader};
use jprof_sampler::system_call::SystemCall;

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
        SystemCall::Returned if in_native_method && does_io(top) && !polls(top) => ThreadState::Io,
        SystemCall::Returned => ThreadState::Running,
        _ if is_parking(top) => parked(frames),
        SystemCall::Sleep => ThreadState::Sleep,
        SystemCall::Blocked => asleep(frames),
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
