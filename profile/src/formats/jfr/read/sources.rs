//! The event types that hold samples, and what each one stands for.

use crate::model::ThreadState;

/// The name of the JDK's TLAB events, which count the same bytes as its allocation samples.
pub const TLAB_EVENT: &str = "alloc-tlab";
/// The name of the JDK's samples of threads in native methods.
pub const NATIVE_EVENT: &str = "native";
/// The name of the waits for locks, which `park` shares its kind with.
pub const LOCK_EVENT: &str = "lock";
pub const EXCEPTIONS_EVENT: &str = "exceptions";
pub const DEOPTIMIZATIONS_EVENT: &str = "deopt";

/// What a sample event stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Source {
    Execution,
    Wall,
    NativeMethod,
    CpuTime,
    Tlab,
    Allocation,
    Live,
    Lock,
    /// A `jdk.ThreadPark`, until its class shows whether it is a `Lock`.
    Park,
    /// Another wait that the JDK has timed.
    Blocked(ThreadState),
    /// A `jdk.VirtualThreadPinned`, which may describe one of the other waits.
    Pinned,
    Exception,
    Deoptimization,
    Malloc,
    NativeLock,
    MethodTrace,
    /// A `jprof.Sample`, which gives its event's number.
    Numbered(u64),
}

/// A type's name, its source, and the fields with its weight, its own size and its class.
pub struct SampleType(pub &'static str, pub Source, pub [&'static str; 3]);

/// Every type that holds samples. One without a weight weighs one interval.
#[rustfmt::skip]
pub const SAMPLE_TYPES: &[SampleType] = &[
    SampleType("jdk.ExecutionSample", Source::Execution, ["", "", ""]),
    SampleType("profiler.WallClockSample", Source::Wall, ["", "", ""]),
    SampleType("jdk.NativeMethodSample", Source::NativeMethod, ["", "", ""]),
    SampleType("jdk.CPUTimeSample", Source::CpuTime, ["samplingPeriod", "", ""]),
    SampleType("jdk.ObjectAllocationInNewTLAB", Source::Tlab, ["tlabSize", "allocationSize", "objectClass"]),
    SampleType("jdk.ObjectAllocationOutsideTLAB", Source::Tlab, ["allocationSize", "allocationSize", "objectClass"]),
    SampleType("jdk.ObjectAllocationSample", Source::Allocation, ["weight", "", "objectClass"]),
    SampleType("jdk.OldObjectSample", Source::Live, ["objectSize", "objectSize", "object"]),
    SampleType("profiler.LiveObject", Source::Live, ["allocationSize", "allocationSize", "objectClass"]),
    SampleType("jdk.JavaMonitorEnter", Source::Lock, ["duration", "duration", "monitorClass"]),
    SampleType("jdk.ThreadPark", Source::Park, ["duration", "duration", "parkedClass"]),
    SampleType("jdk.SocketRead", Source::Blocked(ThreadState::Io), ["duration", "duration", ""]),
    SampleType("jdk.SocketWrite", Source::Blocked(ThreadState::Io), ["duration", "duration", ""]),
    SampleType("jdk.FileRead", Source::Blocked(ThreadState::Io), ["duration", "duration", ""]),
    SampleType("jdk.FileWrite", Source::Blocked(ThreadState::Io), ["duration", "duration", ""]),
    SampleType("jdk.FileForce", Source::Blocked(ThreadState::Io), ["duration", "duration", ""]),
    SampleType("jdk.ThreadSleep", Source::Blocked(ThreadState::Sleep), ["duration", "duration", ""]),
    SampleType("jdk.JavaMonitorWait", Source::Blocked(ThreadState::Wait), ["duration", "duration", "monitorClass"]),
    SampleType("jdk.SystemGC", Source::Blocked(ThreadState::Gc), ["duration", "duration", ""]),
    SampleType("jdk.VirtualThreadPinned", Source::Pinned, ["duration", "duration", ""]),
    SampleType("jdk.JavaExceptionThrow", Source::Exception, ["", "", "thrownClass"]),
    SampleType("jdk.Deoptimization", Source::Deoptimization, ["", "", ""]),
    SampleType("profiler.Malloc", Source::Malloc, ["size", "size", ""]),
    SampleType("profiler.NativeLock", Source::NativeLock, ["duration", "duration", ""]),
    SampleType("jdk.MethodTrace", Source::MethodTrace, ["duration", "duration", ""]),
    SampleType("jprof.Sample", Source::Numbered(0), ["weight", "size", ""]),
];
