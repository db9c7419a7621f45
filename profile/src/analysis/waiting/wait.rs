//! What a blocked thread waits for, by the JDK's method or the native method that it is in.

use crate::model::{Function, ThreadState};

/// What ends a wait.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Wait {
    /// A new connection.
    Accept,
    /// Any of several channels becoming ready.
    Select,
    /// An element of a queue.
    Take,
    /// `notify`, `signal` or `unpark`.
    Signal,
    /// A latch.
    Latch,
    /// A semaphore's permit.
    Permit,
    /// The release of a lock.
    Lock,
    /// The end of another thread.
    Join,
    /// Time.
    Sleep,
    /// Input, or an unknown native call.
    Read,
    /// What only work in progress waits for: a result, room in a queue, a write, a connect or a barrier.
    Progress,
}

/// What a thread in this state waits for. `callees` are its frames below the last caller outside the JDK, and `caller`
/// is that one.
pub fn wait_of(state: ThreadState, caller: Option<&Function>, callees: &[&Function]) -> Wait {
    let by_name = callees.iter().rev().find_map(|callee| of_jdk_method(callee));
    let native = caller.filter(|_| callees.is_empty()).map(|caller| caller.name.to_ascii_lowercase());
    let is_native =
        |words: &[&str]| native.as_ref().is_some_and(|name| words.iter().any(|word| name.contains(word)));
    let has = |words: &[&str]| callees.iter().any(|it| words.iter().any(|word| it.name.starts_with(word)));
    match (state, by_name) {
        // Acceptors and the takers of a queue wait their turn behind the first.
        (_, Some(wait @ (Wait::Accept | Wait::Take))) => wait,
        (ThreadState::Lock, _) => Wait::Lock,
        (_, Some(wait)) => wait,
        (ThreadState::Sleep, _) => Wait::Sleep,
        (ThreadState::Io, _) if is_native(&["accept"]) => Wait::Accept,
        (ThreadState::Io, _) if is_native(&["poll", "select", "uring"]) => Wait::Select,
        (ThreadState::Io, _) if is_native(&["write", "send", "connect"]) => Wait::Progress,
        (ThreadState::Io, _) if has(&["write", "send", "connect", "lookup", "lock", "force", "transfer"]) => {
            Wait::Progress
        }
        (ThreadState::Io, _) => Wait::Read,
        _ if caller.is_some_and(|caller| is_future(&caller.class)) => Wait::Join,
        _ => Wait::Signal,
    }
}

fn of_jdk_method(Function { class, name, .. }: &Function) -> Option<Wait> {
    let simple = class.rsplit('/').next()?;
    let starts = |words: &[&str]| words.iter().any(|word| name.starts_with(word));
    let is_queue = simple.ends_with("Queue") || simple.ends_with("Deque");
    let is_network = class.starts_with("sun/nio/ch/") || class.starts_with("java/net/");
    Some(match simple {
        _ if is_network && starts(&["accept", "implAccept"]) => Wait::Accept,
        _ if is_network && simple.ends_with("SelectorImpl") => Wait::Select,
        _ if is_queue && starts(&["take", "poll", "remove"]) => Wait::Take,
        _ if is_queue && starts(&["put", "offer", "tryTransfer"]) => Wait::Progress,
        "CountDownLatch" => Wait::Latch,
        "Semaphore" => Wait::Permit,
        "Thread" if name == "join" => Wait::Join,
        "FutureTask" | "CompletableFuture" | "ForkJoinTask" if starts(&["get", "join", "await"]) => {
            Wait::Progress
        }
        "CyclicBarrier" | "Phaser" | "Exchanger" => Wait::Progress,
        _ if name == "awaitTermination" => Wait::Join,
        _ if name == "waitFor" || name == "invokeAll" => Wait::Progress,
        _ => return None,
    })
}

/// A library's own kind of future, which may stand for a result or for the end of a server.
fn is_future(class: &str) -> bool {
    class.rsplit('/').next().is_some_and(|simple| simple.contains("Future") || simple.contains("Promise"))
}
