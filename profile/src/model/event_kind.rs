//! The one table of event kinds. Options, engines, reports, formats and the page all read it.

use serde::{Deserialize, Serialize};

use super::Unit;

/// The question that an event answers. Each kind has a row in [`EVENT_KINDS`], at its own position.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EventKind {
    /// Processor time.
    #[default]
    Cpu,
    /// Elapsed time, running or not.
    Wall,
    /// Allocated bytes.
    Alloc,
    /// Allocated bytes that are still reachable.
    Live,
    /// Bytes from `malloc`, its family and `mmap`.
    #[serde(rename = "nativemem")]
    NativeMem,
    /// Those of them that were not freed.
    Unfreed,
    /// Time waited for locks.
    Lock,
    /// Time waited for pthread mutexes and rwlocks.
    #[serde(rename = "nativelock")]
    NativeLock,
    /// Time waited for other threads, on those threads' stacks.
    Holder,
    /// Time to safepoint, on the stacks of the threads that were late.
    Ttsp,
    /// The traced calls that were long enough to keep their stacks, each with its duration.
    Trace,
    /// Calls of a Java method.
    Call,
    /// Runnable threads, as a safepoint-biased sampler sees them.
    Safepoint,
    /// Occurrences of a perf counter's event or a tracepoint.
    #[serde(rename = "counter")]
    PerfEvent,
    /// The waits that the JDK's recorder has timed, other than for locks and in `park`.
    Blocked,
    /// The input does not say.
    #[serde(other)]
    Unknown,
}

impl EventKind {
    /// Its row of the table.
    pub fn spec(self) -> &'static EventSpec {
        &EVENT_KINDS[self as usize]
    }

    /// Whether its samples are blocks from `malloc` or `mmap`.
    pub fn is_native_memory(self) -> bool {
        matches!(self, EventKind::NativeMem | EventKind::Unfreed)
    }
}

/// All that is particular to an event kind, apart from its engine.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct EventSpec {
    /// The kind.
    pub kind: EventKind,
    /// Its events' name, unless they have their own.
    pub name: &'static str,
    /// What `jprof list` says of it. `-e` records by [`Self::name`] exactly the kinds that have this.
    pub help: Option<&'static str>,
    /// Whether `--NAME [INTERVAL]` and the agent option `NAME` add it to a recording.
    pub has_option: bool,
    /// The unit of its interval and weights.
    pub unit: Unit,
    /// The default interval.
    pub interval: u64,
    /// What takes a sample.
    pub trigger: Trigger,
    /// Whether its samples describe the end of a window, so that each set of them replaces the one before.
    pub is_snapshot: bool,
    /// Whether its samples are in several thread states. Views then split them, and hide the idle ones.
    pub has_states: bool,
    /// The standard JFR type of its samples.
    pub jfr_type: &'static str,
    /// Its sample types in pprof and OTLP: the one that is written, then others that are read. With none, the
    /// event's name is written.
    pub pprof_types: &'static [&'static str],
    /// The profiles that it is pushed to Pyroscope as.
    #[serde(skip)]
    pub pyroscope: &'static [PyroscopeSeries],
    /// The tables of its summary, in order: at most three.
    pub tables: &'static [ReportTable],
    /// Whether tables give weights by default, because its samples are too unequal to rank rows by their number.
    pub shows_weights: bool,
    /// What reports call it, in place of the event's name.
    pub title: Option<&'static str>,
    /// The words after its total weight, as in `3.2 s of CPU`.
    pub total: &'static str,
    /// How its weight per second is put.
    pub rate: Option<Rate>,
    /// What it means to have no samples, if that is an answer in itself.
    pub when_empty: Option<&'static str>,
}

impl EventSpec {
    /// Whether its interval is a time at which each thread is sampled.
    pub fn is_periodic(&self) -> bool {
        self.unit == Unit::Nanoseconds && matches!(self.trigger, Trigger::Signal | Trigger::Poll)
    }

    /// Whether it samples running code, in the JVM's own threads too, and so says who used the time.
    pub fn has_split(&self) -> bool {
        self.trigger == Trigger::Signal
    }

    /// Whether its samples' states tell anything, so that formats must keep them.
    pub fn keeps_states(&self) -> bool {
        self.has_states || self.kind == EventKind::Holder
    }

    /// Whether it is about waiting or allocating, and so has a table of sites.
    pub fn has_sites(&self) -> bool {
        self.tables.iter().any(|table| matches!(table, ReportTable::Sites(_)))
    }
}

/// What takes a sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Trigger {
    /// A signal, once per interval. It interrupts code at any instruction, and so can find it inexact.
    Signal,
    /// A thread of the agent's, once per interval.
    Poll,
    /// A callback of the JVM's, once per interval.
    Callback,
    /// A callback for each occurrence as long as the interval, and for shorter ones by chance.
    Threshold,
}

/// A table in a report, with its heading.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ReportTable {
    /// Methods by self.
    Methods(&'static str),
    /// The application's methods and their library calls by total, without those that a table of methods before it has.
    Callers,
    /// The application's methods, with what each waits in or allocates.
    Sites(&'static str),
    /// The allocated or locked classes.
    Classes(&'static str),
}

/// A weight per second.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Rate {
    /// Busy cores.
    Cores,
    /// Threads.
    Threads,
    /// The unit per second.
    PerSecond,
}

/// The names that Pyroscope's own Java agent gives an event, so that dashboards carry over. Where one is `None`,
/// the pprof type stands.
#[derive(Clone, Copy, Debug)]
pub struct PyroscopeSeries {
    /// The series.
    pub name: Option<&'static str>,
    /// The sample type of the number of objects or waits, which only some kinds have.
    pub count: Option<&'static str>,
    /// Whether it has the weight.
    pub has_weight: bool,
    /// The sample type of the weight.
    pub weight: Option<&'static str>,
    /// The period's type and unit.
    pub period: Option<(&'static str, &'static str)>,
    /// Whether it takes only the samples of parked threads, or only the others. With `None`, it takes all.
    pub parked: Option<bool>,
}

const MILLISECOND: u64 = 1_000_000;
const AS_PPROF: PyroscopeSeries =
    PyroscopeSeries { name: None, count: None, has_weight: true, weight: None, period: None, parked: None };
const MEMORY: PyroscopeSeries =
    PyroscopeSeries { name: Some("memory"), period: Some(("space", "bytes")), ..AS_PPROF };
const CONTENTIONS: PyroscopeSeries = PyroscopeSeries { count: Some("contentions"), ..AS_PPROF };
const ALLOCATION_TABLES: &[ReportTable] = &[
    ReportTable::Sites("APPLICATION METHOD → CLASS"),
    ReportTable::Classes("CLASS"),
    ReportTable::Methods("ALLOCATING METHOD"),
];
/// Short enough for a slow leak of small blocks. The agent raises it for the callers that allocate fast.
const NATIVE_INTERVAL: u64 = 1 << 10;
const NATIVE_MEMORY_TABLES: &[ReportTable] =
    &[ReportTable::Sites("APPLICATION METHOD → WHAT IT CALLS"), ReportTable::Callers];

/// The row of plain samples, from which the others take what they do not give.
const PLAIN: EventSpec = EventSpec {
    kind: EventKind::Unknown,
    name: "samples",
    help: None,
    has_option: false,
    unit: Unit::Count,
    interval: 1,
    trigger: Trigger::Signal,
    is_snapshot: false,
    has_states: false,
    jfr_type: "jdk.ExecutionSample",
    pprof_types: &[],
    pyroscope: &[AS_PPROF],
    tables: &[ReportTable::Methods("METHOD, BY SELF"), ReportTable::Callers],
    shows_weights: true,
    title: None,
    total: "in all",
    rate: None,
    when_empty: None,
};

/// Every kind, in the order of [`EventKind`].
pub static EVENT_KINDS: [EventSpec; EventKind::Unknown as usize + 1] = [
    EventSpec {
        kind: EventKind::Cpu,
        name: "cpu",
        help: Some("processor time, by perf events or CPU timers, whichever suits"),
        unit: Unit::Nanoseconds,
        interval: 10 * MILLISECOND,
        pprof_types: &["cpu", "cpu-time"],
        pyroscope: &[PyroscopeSeries { name: Some("process_cpu"), ..AS_PPROF }],
        shows_weights: false,
        total: "of CPU",
        rate: Some(Rate::Cores),
        ..PLAIN
    },
    EventSpec {
        kind: EventKind::Wall,
        name: "wall",
        help: Some("elapsed time, running or waiting"),
        has_option: true,
        unit: Unit::Nanoseconds,
        interval: 50 * MILLISECOND,
        has_states: true,
        jfr_type: "profiler.WallClockSample",
        pprof_types: &["wall", "wall-time"],
        tables: &[ReportTable::Sites("METHOD → WHAT IT WAITS IN"), ReportTable::Callers],
        total: "of thread time",
        rate: Some(Rate::Threads),
        ..PLAIN
    },
    EventSpec {
        kind: EventKind::Alloc,
        name: "alloc",
        help: Some("allocated bytes; with --live (JDK 11 and later), those still reachable"),
        has_option: true,
        unit: Unit::Bytes,
        interval: 512 << 10,
        trigger: Trigger::Callback,
        jfr_type: "jdk.ObjectAllocationInNewTLAB",
        pprof_types: &["alloc_space", "alloc_in_new_tlab_bytes", "allocations"],
        pyroscope: &[PyroscopeSeries {
            count: Some("alloc_in_new_tlab_objects"),
            weight: Some("alloc_in_new_tlab_bytes"),
            ..MEMORY
        }],
        tables: ALLOCATION_TABLES,
        total: "allocated",
        rate: Some(Rate::PerSecond),
        ..PLAIN
    },
    EventSpec {
        kind: EventKind::Live,
        name: "live",
        unit: Unit::Bytes,
        interval: 512 << 10,
        trigger: Trigger::Callback,
        is_snapshot: true,
        jfr_type: "jdk.OldObjectSample",
        pprof_types: &["inuse_space"],
        pyroscope: &[
            PyroscopeSeries {
                count: Some("live"),
                has_weight: false,
                period: Some(("objects", "count")),
                ..MEMORY
            },
            // The Java agent has no type for their bytes, so these are Go's.
            PyroscopeSeries { count: Some("inuse_objects"), ..MEMORY },
        ],
        tables: ALLOCATION_TABLES,
        title: Some("live objects"),
        total: "still reachable",
        when_empty: Some("no object is known to have survived"),
        ..PLAIN
    },
    EventSpec {
        kind: EventKind::NativeMem,
        name: "nativemem",
        help: Some("bytes from malloc and mmap; with --leak, those not freed"),
        has_option: true,
        unit: Unit::Bytes,
        interval: NATIVE_INTERVAL,
        trigger: Trigger::Callback,
        jfr_type: "profiler.Malloc",
        pprof_types: &["nativemem"],
        tables: NATIVE_MEMORY_TABLES,
        total: "allocated",
        rate: Some(Rate::PerSecond),
        when_empty: Some("no native allocation was sampled"),
        ..PLAIN
    },
    EventSpec {
        kind: EventKind::Unfreed,
        name: "unfreed",
        unit: Unit::Bytes,
        interval: NATIVE_INTERVAL,
        trigger: Trigger::Callback,
        is_snapshot: true,
        jfr_type: "profiler.Malloc",
        pprof_types: &["unfreed"],
        tables: NATIVE_MEMORY_TABLES,
        title: Some("native memory"),
        total: "not freed",
        when_empty: Some("every sampled block was freed"),
        ..PLAIN
    },
    EventSpec {
        kind: EventKind::Lock,
        name: "lock",
        help: Some("time waited for monitors and java.util.concurrent locks"),
        has_option: true,
        unit: Unit::Nanoseconds,
        interval: MILLISECOND,
        trigger: Trigger::Threshold,
        jfr_type: "jdk.JavaMonitorEnter",
        pprof_types: &["delay", "locks"],
        pyroscope: &[
            PyroscopeSeries {
                name: Some("mutex"),
                period: Some(("mutex", "count")),
                parked: Some(false),
                ..CONTENTIONS
            },
            PyroscopeSeries {
                name: Some("block"),
                period: Some(("block", "count")),
                parked: Some(true),
                ..CONTENTIONS
            },
        ],
        tables: &[
            ReportTable::Sites("WAITING METHOD → LOCK"),
            ReportTable::Classes("LOCK CLASS"),
            ReportTable::Callers,
        ],
        total: "waited",
        when_empty: Some("no wait for a lock was seen"),
        ..PLAIN
    },
    EventSpec {
        kind: EventKind::NativeLock,
        name: "nativelock",
        help: Some("time waited for pthread mutexes and rwlocks"),
        has_option: true,
        unit: Unit::Nanoseconds,
        interval: MILLISECOND,
        trigger: Trigger::Threshold,
        jfr_type: "profiler.NativeLock",
        pprof_types: &["nativelock"],
        tables: &[ReportTable::Sites("WAITING METHOD → NATIVE CALL"), ReportTable::Callers],
        total: "waited",
        when_empty: Some("no wait for a native lock was seen"),
        ..PLAIN
    },
    EventSpec {
        kind: EventKind::Holder,
        name: "holder",
        help: Some("time waited for other threads, on the stacks of the threads that were waited for"),
        unit: Unit::Nanoseconds,
        interval: 20 * MILLISECOND,
        trigger: Trigger::Poll,
        jfr_type: "jprof.Sample",
        pprof_types: &["holder"],
        tables: &[ReportTable::Sites("HOLDER → WHAT IT DOES"), ReportTable::Callers],
        total: "waited",
        rate: Some(Rate::Threads),
        when_empty: Some("no thread was seen to wait for another"),
        ..PLAIN
    },
    EventSpec {
        kind: EventKind::Ttsp,
        name: "ttsp",
        help: Some("time to safepoint, on the stacks of the threads that were late"),
        has_option: true,
        unit: Unit::Nanoseconds,
        interval: 10 * MILLISECOND,
        has_states: true,
        jfr_type: "jprof.Sample",
        tables: &[ReportTable::Methods("LATE IN METHOD, BY SELF"), ReportTable::Callers],
        pprof_types: &["ttsp"],
        total: "to reach safepoints",
        when_empty: Some("no thread was seen to be late for a safepoint"),
        ..PLAIN
    },
    EventSpec {
        kind: EventKind::Trace,
        name: "trace",
        unit: Unit::Nanoseconds,
        interval: MILLISECOND,
        trigger: Trigger::Threshold,
        jfr_type: "jprof.Sample",
        pprof_types: &["trace"],
        tables: &[ReportTable::Methods("TRACED METHOD"), ReportTable::Callers],
        title: Some("slow calls"),
        total: "in those calls",
        when_empty: Some("no traced call took that long"),
        ..PLAIN
    },
    EventSpec {
        kind: EventKind::Call,
        name: "call",
        trigger: Trigger::Callback,
        jfr_type: "jprof.Sample",
        tables: &[ReportTable::Methods("CALLED METHOD"), ReportTable::Callers],
        total: "calls",
        rate: Some(Rate::PerSecond),
        when_empty: Some("it was not called"),
        ..PLAIN
    },
    EventSpec {
        kind: EventKind::Safepoint,
        name: "safepoint",
        help: Some("runnable threads, as a conventional sampler sees them"),
        unit: Unit::Nanoseconds,
        interval: 10 * MILLISECOND,
        trigger: Trigger::Poll,
        shows_weights: false,
        total: "of thread time",
        rate: Some(Rate::Threads),
        ..PLAIN
    },
    EventSpec { kind: EventKind::PerfEvent, name: "counter", ..PLAIN },
    EventSpec {
        kind: EventKind::Blocked,
        name: "blocked",
        unit: Unit::Nanoseconds,
        interval: MILLISECOND,
        trigger: Trigger::Threshold,
        has_states: true,
        jfr_type: "jprof.Sample",
        pprof_types: &["blocked"],
        tables: &[ReportTable::Sites("METHOD → WHAT IT WAITS IN"), ReportTable::Callers],
        total: "waited",
        rate: Some(Rate::Threads),
        when_empty: Some("no thread was seen to wait in the middle of work"),
        ..PLAIN
    },
    PLAIN,
];

const _: () = {
    let mut position = 0;
    while position < EVENT_KINDS.len() {
        assert!(EVENT_KINDS[position].kind as usize == position, "the rows are in the order of `EventKind`");
        assert!(EVENT_KINDS[position].tables.len() <= 3, "a summary has room for three tables");
        position += 1;
    }
};
