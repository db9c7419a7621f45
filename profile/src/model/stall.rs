//! The markers and counters that tell what held the JVM up: its own pauses, its cgroup's limit and other processes.
//!
//! The agent and the JFR reader make them, and reports and outputs find them by these names.

use serde::Serialize;

use super::{Counter, Marker, MarkerField, MarkerSchema, MarkerValue, Nanos, Unit};

/// A reason that the application's threads could not run. Each has its own kind of marker.
///
/// A marker stands for one stall, or for all those of its kind in its interval where they came too fast to tell apart.
/// Its first values are a [`StallTotal`], and the rest are [`Self::details`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Stall {
    /// A stop-the-world pause of the collector. The marker is named after the pause or the collector.
    Gc,
    /// A safepoint of any cause, a collector's too, from its request to its end.
    Safepoint,
    /// The start of a safepoint, until the last thread has stopped.
    TimeToSafepoint,
    /// A thread's wait for a concurrent collector to free memory. The marker is on the thread, if that is known.
    Allocation,
    /// Periods in which the cgroup had used up its quota.
    Throttled,
    /// Threads' waits for a processor, added up over the threads. So the total can exceed the marker's duration.
    RunQueue,
}

impl Stall {
    /// Every kind.
    pub const ALL: [Stall; 6] =
        [Self::Gc, Self::Safepoint, Self::TimeToSafepoint, Self::Allocation, Self::Throttled, Self::RunQueue];

    /// The name of its schema.
    pub fn name(self) -> &'static str {
        match self {
            Self::Gc => "gc pause",
            Self::Safepoint => "safepoint",
            Self::TimeToSafepoint => "time to safepoint",
            Self::Allocation => "allocation stall",
            Self::Throttled => "throttled",
            Self::RunQueue => "run queue",
        }
    }

    /// The kind that has this schema.
    pub fn of(schema: &MarkerSchema) -> Option<Stall> {
        Self::ALL.into_iter().find(|stall| stall.name() == schema.name)
    }

    /// The names and units of its markers' values after the total. An unknown value is 0 or empty.
    pub fn details(self) -> &'static [(&'static str, Option<Unit>)] {
        match self {
            Self::Gc => {
                &[("cause", None), ("heap before", Some(Unit::Bytes)), ("heap after", Some(Unit::Bytes))]
            }
            _ => &[],
        }
    }

    /// Its markers' schema.
    pub fn schema(self) -> MarkerSchema {
        let description = match self {
            Self::Gc => "The collector stopped the application.",
            Self::Safepoint => "The JVM stopped the application, for the collector or for another operation.",
            Self::TimeToSafepoint => "The JVM waited for the last thread to stop.",
            Self::Allocation => "A thread waited for the collector to free memory.",
            Self::Throttled => "The cgroup had used up its CPU quota.",
            Self::RunQueue => "Threads were ready to run, and waited for a processor.",
        };
        let time = Some(Unit::Nanoseconds);
        let total = [("count", Some(Unit::Count)), ("total", time), ("longest", time)];
        let field = |&(name, unit): &(&str, Option<Unit>)| MarkerField { name: name.to_owned(), unit };
        MarkerSchema {
            name: self.name().to_owned(),
            description: description.to_owned(),
            fields: total.iter().chain(self.details()).map(field).collect(),
        }
    }
}

/// Some stalls of one kind.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct StallTotal {
    /// How many.
    pub count: u64,
    /// Their sum.
    #[serde(rename = "total_ns")]
    pub total: Nanos,
    /// The longest, or a lower bound on it where they were not seen one by one.
    #[serde(rename = "longest_ns")]
    pub longest: Nanos,
}

impl StallTotal {
    /// One stall.
    pub fn single(duration: Nanos) -> StallTotal {
        StallTotal { count: 1, total: duration, longest: duration }
    }

    /// What a stall's marker stands for; `None` if its values are not a stall's.
    pub fn of(marker: &Marker) -> Option<StallTotal> {
        use MarkerValue::Number;
        let [Number(count), Number(total), Number(longest), ..] = marker.values[..] else { return None };
        Some(StallTotal { count, total: Nanos(total), longest: Nanos(longest) })
    }

    /// The first values of its marker.
    pub fn values(self) -> [MarkerValue; 3] {
        [self.count, self.total.0, self.longest.0].map(MarkerValue::Number)
    }

    /// Counts the other's stalls too.
    pub fn add(&mut self, other: StallTotal) {
        self.count = self.count.saturating_add(other.count);
        self.total = self.total.saturating_add(other.total);
        self.longest = self.longest.max(other.longest);
    }
}

/// The schema of the instant at which the JIT compilers found no room for more code.
pub fn code_cache_full() -> MarkerSchema {
    MarkerSchema {
        name: "code cache full".to_owned(),
        description: "The JIT compilers had no room for more code.".to_owned(),
        fields: Vec::new(),
    }
}

/// The counters of a JVM and its process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum JvmCounter {
    /// Processor time.
    ProcessCpu,
    /// The cgroup's quota, in nanoseconds for each second. A process without one has no readings.
    CpuLimit,
    /// The cgroup's periods in which any thread ran, throttled or not.
    CpuPeriods,
    /// The Java heap in use.
    HeapUsed,
    /// The Java heap's size.
    HeapCommitted,
    /// The most that the Java heap can grow to.
    HeapMax,
    /// The number of methods compiled.
    Compilations,
    /// The time that compiling them took.
    CompilationTime,
    /// The code cache in use.
    CodeCacheUsed,
    /// The most that the code cache can hold.
    CodeCacheLimit,
    /// How many processors it may run on.
    Processors,
    /// The time that other processes, and a hypervisor's other guests, have had on those.
    OthersCpu,
    /// The Java heap in use at the end of a collection. Only other recorders' files have this one and those after it.
    HeapAfterGc,
    /// The number of throwables made.
    Exceptions,
    /// The threads that a thread dump shows in a deadlock. Each dump gives a reading.
    DeadlockedThreads,
}

impl JvmCounter {
    /// Every counter.
    pub const ALL: [JvmCounter; 15] = [
        Self::ProcessCpu,
        Self::CpuLimit,
        Self::CpuPeriods,
        Self::HeapUsed,
        Self::HeapCommitted,
        Self::HeapMax,
        Self::Compilations,
        Self::CompilationTime,
        Self::CodeCacheUsed,
        Self::CodeCacheLimit,
        Self::Processors,
        Self::OthersCpu,
        Self::HeapAfterGc,
        Self::Exceptions,
        Self::DeadlockedThreads,
    ];

    /// Its name, description and unit, and whether it is cumulative.
    fn row(self) -> (&'static str, &'static str, Unit, bool) {
        use Unit::{Bytes, Count, Nanoseconds};
        match self {
            Self::ProcessCpu => (
                "process cpu",
                "The processor time that the process has used since it started.",
                Nanoseconds,
                true,
            ),
            Self::CpuLimit => {
                ("cpu limit", "The processor time that the cgroup may use in a second.", Nanoseconds, false)
            }
            Self::CpuPeriods => ("cpu periods", "The cgroup's periods in which a thread ran.", Count, true),
            Self::HeapUsed => ("heap used", "The Java heap in use, garbage included.", Bytes, false),
            Self::HeapCommitted => ("heap committed", "The size of the Java heap.", Bytes, false),
            Self::HeapMax => ("heap max", "The most that the Java heap can grow to.", Bytes, false),
            Self::Compilations => {
                ("compilations", "The methods that the JIT compilers have compiled.", Count, true)
            }
            Self::CompilationTime => {
                ("compilation time", "The time that the JIT compilers have taken.", Nanoseconds, true)
            }
            Self::CodeCacheUsed => ("code cache used", "The code cache in use.", Bytes, false),
            Self::CodeCacheLimit => {
                ("code cache limit", "The most that the code cache can hold.", Bytes, false)
            }
            Self::Processors => ("processors", "The processors that the process may run on.", Count, false),
            Self::OthersCpu => (
                "other processes' cpu",
                "The time that others have had on those processors.",
                Nanoseconds,
                true,
            ),
            Self::HeapAfterGc => ("heap after gc", "The Java heap in use after a collection.", Bytes, false),
            Self::Exceptions => ("exceptions", "The exceptions and errors that have been made.", Count, true),
            Self::DeadlockedThreads => {
                ("deadlocked threads", "The threads that a thread dump shows in a deadlock.", Count, false)
            }
        }
    }

    /// The name of its [`Counter`].
    pub fn name(self) -> &'static str {
        self.row().0
    }

    /// The one that a counter is.
    pub fn of(counter: &Counter) -> Option<JvmCounter> {
        Self::ALL.into_iter().find(|known| known.name() == counter.name)
    }

    /// The counter of one process. See [`Counter::process`].
    pub fn counter(self, process: u64) -> Counter {
        let (name, description, unit, is_cumulative) = self.row();
        Counter { name: name.to_owned(), description: description.to_owned(), unit, is_cumulative, process }
    }
}
