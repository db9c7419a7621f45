//! What a thread's Java frames, given leaf first, say of its state.

use crate::model::{Function, ThreadState};

/// The access flag of a native method.
pub const ACC_NATIVE: u16 = 0x100;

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

/// The state of a thread that is asleep in these frames, and is not entering a monitor.
pub fn asleep(frames: &[&Function]) -> ThreadState {
    match frames.first() {
        None => ThreadState::Idle,
        Some(top) if is_parking(top) => parked(frames),
        Some(top) if top.modifiers & ACC_NATIVE != 0 && top.class != "java/lang/Object" => ThreadState::Io,
        Some(_) => ThreadState::Wait,
    }
}

/// Whether a method is on the way from `LockSupport.park` or `Thread.sleep` to the thread's going to sleep.
pub fn is_parking(method: &Function) -> bool {
    is_in(method, &PARKING)
}

/// Whether a method is of a class that works on sockets, files or pipes.
pub fn does_io(method: &Function) -> bool {
    is_in(method, &IO)
}

/// Whether a native method waits for channels to be ready. Once that has returned, its thread has work.
pub fn polls(method: &Function) -> bool {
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

/// The state of a thread that has parked.
pub fn parked(frames: &[&Function]) -> ThreadState {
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
