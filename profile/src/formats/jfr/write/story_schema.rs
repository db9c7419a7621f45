//! The JDK's types for pauses, the heap, the compilers and the cgroup, with its fields in its order.

use super::schema::FieldType::{Address, Bytes, Span, Unsigned, Value};
use super::schema::Type::*;
use super::schema::{DURATION, Declaration, Field, NAME, Role, START, THREAD};

const JVM: &str = "Java Virtual Machine";
const COLLECTOR: &[&str] = &[JVM, "GC", "Collector"];
const SAFEPOINT: &[&str] = &[JVM, "Runtime", "Safepoint"];
const CODE_CACHE: &[&str] = &[JVM, "Code Cache"];

const GC_ID: Field = ("gcId", "GC Identifier", Unsigned(Int));
const SAFEPOINT_ID: Field = ("safepointId", "Safepoint Identifier", Unsigned(Long));
const CODE_HEAP: Field = ("codeBlobType", "Code Heap", Value(Text));
const START_ADDRESS: Field = ("startAddress", "Start Address", Address);
const RESERVED_TOP: Field = ("reservedTopAddress", "Reserved Top", Address);
const ENTRIES: Field = ("entryCount", "Entries", Value(Int));
const METHODS: Field = ("methodCount", "Methods", Value(Int));
const ADAPTORS: Field = ("adaptorCount", "Adaptors", Value(Int));
const UNALLOCATED: Field = ("unallocatedCapacity", "Unallocated", Bytes);
const FULL_COUNT: Field = ("fullCount", "Full Count", Value(Int));

/// Those types.
#[rustfmt::skip]
pub const DECLARATIONS: &[Declaration] = &[
    Declaration(UnsignedNumber, "jdk.jfr.Unsigned", Role::Unit, &[]),
    Declaration(GarbageCollection, "jdk.GarbageCollection", Role::Event("Garbage Collection", COLLECTOR), &[
        START, DURATION, THREAD, GC_ID, NAME, ("cause", "Cause", Value(Text)),
        ("sumOfPauses", "Sum of Pauses", Span("TICKS")), ("longestPause", "Longest Pause", Span("TICKS")),
    ]),
    Declaration(YoungCollection, "jdk.YoungGarbageCollection", Role::Event("Young Garbage Collection", COLLECTOR), &[
        START, DURATION, THREAD, GC_ID, ("tenuringThreshold", "Tenuring Threshold", Value(Int)),
    ]),
    Declaration(OldCollection, "jdk.OldGarbageCollection", Role::Event("Old Garbage Collection", COLLECTOR), &[
        START, DURATION, THREAD, GC_ID,
    ]),
    Declaration(GcPause, "jdk.GCPhasePause", Role::Event("GC Phase Pause", &[JVM, "GC", "Phases"]), &[
        START, DURATION, THREAD, GC_ID, NAME,
    ]),
    Declaration(VirtualSpace, "jdk.types.VirtualSpace", Role::Data, &[
        ("start", "Start Address", Address), ("committedEnd", "Committed End Address", Address),
        ("committedSize", "Committed Size", Bytes), ("reservedEnd", "Reserved End Address", Address),
        ("reservedSize", "Reserved Size", Bytes),
    ]),
    Declaration(HeapSummary, "jdk.GCHeapSummary", Role::Event("Heap Summary", &[JVM, "GC", "Heap"]), &[
        START, GC_ID, ("when", "When", Value(Text)), ("heapSpace", "Heap Space", Value(VirtualSpace)),
        ("heapUsed", "Heap Used", Bytes),
    ]),
    Declaration(HeapUsage, "jdk.GCHeapMemoryUsage", Role::Event("GC Heap Memory Usage", &[JVM, "Heap"]), &[
        START, ("used", "Heap Used", Bytes), ("committed", "Heap Committed", Bytes), ("max", "Heap Max", Bytes),
    ]),
    Declaration(AllocationStall, "jdk.ZAllocationStall", Role::Event("ZGC Allocation Stall", &[JVM, "GC", "Detailed"]), &[
        START, DURATION, THREAD, ("type", "Type", Value(Text)), ("size", "Size", Bytes),
    ]),
    Declaration(SafepointBegin, "jdk.SafepointBegin", Role::Event("Safepoint Begin", SAFEPOINT), &[
        START, DURATION, THREAD, SAFEPOINT_ID, ("totalThreadCount", "Total Threads", Value(Int)),
        ("jniCriticalThreadCount", "JNI Critical Threads", Value(Int)),
    ]),
    Declaration(SafepointSynchronization, "jdk.SafepointStateSynchronization", Role::Event("Safepoint State Synchronization", SAFEPOINT), &[
        START, DURATION, THREAD, SAFEPOINT_ID, ("initialThreadCount", "Initial Threads", Value(Int)),
        ("runningThreadCount", "Running Threads", Value(Int)), ("iterations", "Iterations", Value(Int)),
    ]),
    Declaration(SafepointEnd, "jdk.SafepointEnd", Role::Event("Safepoint End", SAFEPOINT), &[
        START, DURATION, THREAD, SAFEPOINT_ID,
    ]),
    Declaration(CompilerStatistics, "jdk.CompilerStatistics", Role::Event("Compiler Statistics", &[JVM, "Compiler"]), &[
        START, ("compileCount", "Compiled Methods", Value(Int)), ("bailoutCount", "Bailouts", Value(Int)),
        ("invalidatedCount", "Invalidated Compilations", Value(Int)),
        ("osrCompileCount", "OSR Compilations", Value(Int)),
        ("standardCompileCount", "Standard Compilations", Value(Int)),
        ("osrBytesCompiled", "OSR Bytes Compiled", Bytes), ("standardBytesCompiled", "Standard Bytes Compiled", Bytes),
        ("nmethodsSize", "Compilation Resulting Size", Bytes),
        ("nmethodCodeSize", "Compilation Resulting Code Size", Bytes),
        ("peakTimeSpent", "Peak Time", Span("MILLISECONDS")), ("totalTimeSpent", "Total Time", Span("MILLISECONDS")),
    ]),
    Declaration(CodeCacheStatistics, "jdk.CodeCacheStatistics", Role::Event("Code Cache Statistics", CODE_CACHE), &[
        START, CODE_HEAP, START_ADDRESS, RESERVED_TOP, ENTRIES, METHODS, ADAPTORS, UNALLOCATED, FULL_COUNT,
    ]),
    // The JDK spells it "commited".
    Declaration(CodeCacheFull, "jdk.CodeCacheFull", Role::Event("Code Cache Full", CODE_CACHE), &[
        START, THREAD, CODE_HEAP, START_ADDRESS, ("commitedTopAddress", "Commited Top", Address), RESERVED_TOP,
        ENTRIES, METHODS, ADAPTORS, UNALLOCATED, FULL_COUNT,
        ("codeCacheMaxCapacity", "Code Cache Maximum Capacity", Bytes),
    ]),
    Declaration(ContainerConfiguration, "jdk.ContainerConfiguration", Role::Event("Container Configuration", &["Operating System"]), &[
        START, ("containerType", "Container Type", Value(Text)),
        ("cpuSlicePeriod", "CPU Slice Period", Span("MICROSECONDS")), ("cpuQuota", "CPU Quota", Span("MICROSECONDS")),
        ("cpuShares", "CPU Shares", Value(Long)), ("effectiveCpuCount", "Effective CPU Count", Value(Long)),
        ("memorySoftLimit", "Memory Soft Limit", Bytes), ("memoryLimit", "Memory Limit", Bytes),
        ("swapMemoryLimit", "Memory and Swap Limit", Bytes), ("hostTotalMemory", "Container Host Total Memory", Bytes),
        ("hostTotalSwapMemory", "Container Host Total Swap Memory", Bytes),
    ]),
    Declaration(ContainerThrottling, "jdk.ContainerCPUThrottling", Role::Event("CPU Throttling", &["Operating System", "Processor"]), &[
        START, ("cpuElapsedSlices", "CPU Elapsed Slices", Value(Long)),
        ("cpuThrottledSlices", "CPU Throttled Slices", Value(Long)),
        ("cpuThrottledTime", "CPU Throttled Time", Span("NANOSECONDS")),
    ]),
];
