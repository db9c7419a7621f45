//! Threads, and what they can be doing.

use serde::{Deserialize, Serialize};

/// A thread of the target, under one name. A thread that was renamed has an entry for each.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Thread {
    /// The Java name if it has one, else the kernel's; empty if unknown.
    pub name: String,
    /// The kernel's thread id; 0 for a virtual thread, or if unknown.
    pub os_id: u32,
    /// `Thread.getId()`; 0 for a thread that Java does not see, or if unknown.
    pub java_id: u64,
    /// Whether this is a virtual thread.
    pub is_virtual: bool,
}

impl Thread {
    /// What all of a thread's entries have in common, if the input says.
    pub fn identity(&self) -> Option<(u32, u64)> {
        Some((self.os_id, self.java_id)).filter(|&ids| ids != (0, 0))
    }

    /// `[NAME tid=N]`. A virtual thread has no kernel id, so N is its Java id.
    pub fn label(&self) -> String {
        match (self.name.as_str(), if self.os_id == 0 { self.java_id } else { self.os_id.into() }) {
            ("", 0) => "[unknown thread]".to_owned(),
            ("", id) => format!("[tid={id}]"),
            (name, 0) => format!("[{name}]"),
            (name, id) => format!("[{name} tid={id}]"),
        }
    }
}

/// What a thread was doing. The numbers are part of the wire format.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, prost::Enumeration,
)]
#[serde(rename_all = "snake_case")]
pub enum ThreadState {
    /// On a processor. Where the input cannot tell them apart, it covers [`Self::Runnable`] too.
    Running = 0,
    /// Waiting for a monitor or a `java.util.concurrent` lock.
    Lock = 1,
    /// Blocked on a socket, a file or a pipe.
    Io = 2,
    /// Waiting for time to pass.
    Sleep = 3,
    /// Waiting for another thread: a condition, a future, a latch.
    Wait = 4,
    /// A pool worker waiting for a task, or a JVM service thread with nothing to do.
    Idle = 5,
    /// Ready to run, and waiting for a processor.
    Runnable = 6,
    /// Stopped by the garbage collector.
    Gc = 7,
    /// Stopped at any other safepoint.
    Safepoint = 8,
}

impl ThreadState {
    /// Every state.
    pub const ALL: [ThreadState; 9] = [
        Self::Running,
        Self::Lock,
        Self::Io,
        Self::Sleep,
        Self::Wait,
        Self::Idle,
        Self::Runnable,
        Self::Gc,
        Self::Safepoint,
    ];

    /// The state that selects this one too: `running` covers `runnable`, and `wait` covers `gc` and `safepoint`.
    pub fn broader(self) -> ThreadState {
        match self {
            Self::Runnable => Self::Running,
            Self::Gc | Self::Safepoint => Self::Wait,
            other => other,
        }
    }

    /// What a thread in this state does, in a sentence.
    pub fn verb(self) -> &'static str {
        match self {
            Self::Running => "runs",
            Self::Runnable => "waits for a processor",
            Self::Lock => "waits for a lock",
            Self::Io => "does I/O",
            Self::Sleep => "sleeps",
            Self::Wait | Self::Idle => "waits",
            Self::Gc => "is stopped for GC",
            Self::Safepoint => "is stopped at a safepoint",
        }
    }

    /// The name that `--state` takes.
    pub fn name(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Lock => "lock",
            Self::Io => "io",
            Self::Sleep => "sleep",
            Self::Wait => "wait",
            Self::Idle => "idle",
            Self::Runnable => "runnable",
            Self::Gc => "gc",
            Self::Safepoint => "safepoint",
        }
    }
}
