//! What a rule finds: a cause, the code to change, and what to do next.

use serde::{Serialize, Serializer};

use crate::model::{EventId, ThreadState};

/// Why a JVM is slow, or will fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Cause {
    /// A method that uses the processor.
    Cpu,
    /// A slow call, or very many quick ones.
    Io,
    /// A rare path that makes the tail.
    SlowPath,
    /// Waiting for a lock's holder.
    Lock,
    /// Waiting for a pooled resource.
    Pool,
    /// Waiting for ever.
    Deadlock,
    /// A virtual thread that blocks on its carrier.
    Pinning,
    /// Blocking on an event loop.
    EventLoop,
    /// Garbage collection.
    Gc,
    /// Other safepoints, and the time to reach any.
    Safepoint,
    /// Code that the JIT compilers cannot compile, or compile again and again.
    Jit,
    /// Making and throwing exceptions.
    Exceptions,
    /// A cgroup's CPU limit.
    Throttled,
    /// Other processes on the same processors.
    Starved,
    /// Objects that keep growing in number.
    HeapLeak,
    /// Native memory that keeps growing.
    NativeLeak,
}

impl Cause {
    /// Every cause.
    pub const ALL: [Cause; 16] = [
        Self::Cpu,
        Self::Io,
        Self::SlowPath,
        Self::Lock,
        Self::Pool,
        Self::Deadlock,
        Self::Pinning,
        Self::EventLoop,
        Self::Gc,
        Self::Safepoint,
        Self::Jit,
        Self::Exceptions,
        Self::Throttled,
        Self::Starved,
        Self::HeapLeak,
        Self::NativeLeak,
    ];

    /// Its name in the terminal, the page and JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::Cpu => "cpu",
            Self::Io => "io",
            Self::SlowPath => "slow-path",
            Self::Lock => "lock",
            Self::Pool => "pool",
            Self::Deadlock => "deadlock",
            Self::Pinning => "pinning",
            Self::EventLoop => "event-loop",
            Self::Gc => "gc",
            Self::Safepoint => "safepoint",
            Self::Jit => "jit",
            Self::Exceptions => "exceptions",
            Self::Throttled => "throttled",
            Self::Starved => "starved",
            Self::HeapLeak => "heap-leak",
            Self::NativeLeak => "native-leak",
        }
    }
}

impl Serialize for Cause {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

/// One thing that is wrong. Its texts hold names from the target, unescaped.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Finding {
    /// What kind of thing it is.
    pub cause: Cause,
    /// The method to change, as `methods[].name` spells it; `None` if the recording shows none.
    pub method: Option<String>,
    /// The heaviest stack through that method: its Java methods, from the root.
    pub stack: Vec<String>,
    /// Its cost, from 0 to 100. The text says what that is a percentage of.
    pub percent: f64,
    /// Half the width of the 95% interval that sampling leaves, in points; `None` if the cost was measured.
    pub error: Option<f64>,
    /// What is wrong, with the evidence, in a few sentences.
    pub text: String,
    /// A command or a change to try.
    pub next: String,
    /// The same stack with its lines.
    #[serde(skip)]
    pub lines: Vec<String>,
    /// Which of those are the application's.
    #[serde(skip)]
    pub own: Vec<bool>,
    /// Where the recording shows it.
    #[serde(skip)]
    pub proof: Proof,
}

/// The view of a recording that shows a finding.
#[derive(Clone, Debug, PartialEq)]
pub enum Proof {
    /// An event's flame graph, with the finding's method in view.
    Graph {
        /// The event.
        event: EventId,
        /// The states to keep; all but the idle one if empty.
        states: Vec<ThreadState>,
        /// A label that the samples must have.
        label: Option<(String, String)>,
    },
    /// The threads and the JVM's stalls over time.
    Timeline,
    /// The latencies of the spans of this name, and the slow ones against typical ones.
    Spans(String),
    /// The areas of the resident size.
    Memory,
}

/// A cause that the recording could not show, or could show only in part.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Unchecked {
    /// The cause.
    pub cause: Cause,
    /// What the recording lacks, as a clause in lower case.
    pub reason: String,
}

/// What a next step is to be run on.
#[derive(Clone, Debug, PartialEq)]
pub enum Subject {
    /// A JVM that is still running.
    Running(u32),
    /// Recordings, by their paths.
    Files(Vec<String>),
    /// A JVM that has ended. Next steps say `PID`.
    Past,
}
