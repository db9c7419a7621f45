//! The types in jprof's recordings. Those named `jdk.*` and `java.*` have the JDK's fields in its order.

use FieldType::{Address, Array, Bytes, Epoch, Instant, Pooled, Span, Value};
use Type::*;

/// The JDK's value for a `long` that does not apply.
pub const ABSENT: u64 = i64::MIN as u64;

/// A type. Its number is its id in the file, where 0 and 1 are reserved.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Type {
    Boolean = 2,
    Int,
    Long,
    Text,
    Class,
    ClassLoader,
    Package,
    Thread,
    ThreadGroup,
    ThreadState,
    Symbol,
    Method,
    FrameKind,
    StackFrame,
    StackTrace,
    OldObject,
    Reference,
    GcRoot,
    MethodDetail,
    Label,
    Category,
    Content,
    Timestamp,
    Timespan,
    DataAmount,
    MemoryAddress,
    ExecutionSample,
    WallClockSample,
    Allocation,
    MonitorEnter,
    ThreadPark,
    OldObjectSample,
    LiveObject,
    JvmInformation,
    ActiveSetting,
    Sample,
    SampleDetail,
    Trust,
    LabelSet,
    MarkerSchema,
    Counter,
    Marker,
    CounterReading,
    Jvm,
    SampleSpan,
    TaggedSpan,
    UnsignedNumber,
    GarbageCollection,
    YoungCollection,
    OldCollection,
    GcPause,
    VirtualSpace,
    HeapSummary,
    HeapUsage,
    AllocationStall,
    SafepointBegin,
    SafepointSynchronization,
    SafepointEnd,
    CompilerStatistics,
    CodeCacheStatistics,
    CodeCacheFull,
    ContainerConfiguration,
    ContainerThrottling,
    Malloc,
    NativeLock,
    OldObjectArray,
    OldObjectField,
    RootSystem,
    RootKind,
    ProfilingWindow,
}

impl From<Type> for u64 {
    fn from(id: Type) -> u64 {
        id as u64
    }
}

/// What a field holds.
#[derive(Clone, Copy)]
pub enum FieldType {
    Value(Type),
    Pooled(Type),
    Array(Type),
    Unsigned(Type),
    /// A time in ticks.
    Instant,
    /// A time in milliseconds since the epoch.
    Epoch,
    /// A length of time in this unit.
    Span(&'static str),
    Bytes,
    Address,
}

/// A field's name, its label for people, and what it holds.
pub type Field = (&'static str, &'static str, FieldType);

/// What a type is for.
#[derive(Clone, Copy)]
pub enum Role {
    Data,
    /// Readers show its one field in its place.
    Wrapper,
    Annotation,
    /// An annotation that gives a number its unit.
    Unit,
    /// An event, with its label and its place in JMC's tree.
    Event(&'static str, &'static [&'static str]),
}

/// A type's entry in the metadata.
pub struct Declaration(pub Type, pub &'static str, pub Role, pub &'static [Field]);

const PROFILING: &[&str] = &["Java Virtual Machine", "Profiling"];
const APPLICATION: &[&str] = &["Java Application"];
const OWN: &[&str] = &["jprof"];

pub const START: Field = ("startTime", "Start Time", Instant);
pub const DURATION: Field = ("duration", "Duration", Span("TICKS"));
pub const THREAD: Field = ("eventThread", "Event Thread", Pooled(Thread));
const SAMPLED: Field = ("sampledThread", "Thread", Pooled(Thread));
const STACK: Field = ("stackTrace", "Stack Trace", Pooled(StackTrace));
const STATE: Field = ("state", "Thread State", Pooled(ThreadState));
const OBJECT_CLASS: Field = ("objectClass", "Object Class", Pooled(Class));
const ALLOCATION_SIZE: Field = ("allocationSize", "Allocation Size", Bytes);
const ALLOCATION_TIME: Field = ("allocationTime", "Allocation Time", Instant);
const SYMBOL_NAME: Field = ("name", "Name", Pooled(Symbol));
pub const NAME: Field = ("name", "Name", Value(Text));
const MODIFIERS: Field = ("modifiers", "Access Modifiers", Value(Int));
const DESCRIPTION: Field = ("description", "Description", Value(Text));
const VALUE: &[Field] = &[("value", "", Value(Text))];
const WEIGHT: Field = ("weight", "Weight", Value(Long));
const COUNT: Field = ("count", "Observations", Value(Long));
const SIZE: Field = ("size", "Own Size", Value(Long));
const DEFINITION: Field = ("definition", "Definition as JSON", Value(Text));
const LABELS: Field = ("labels", "Labels", Pooled(LabelSet));

/// The fields that follow the declared ones in a type that describes a whole sample: one for each attribute.
pub fn attribute_fields(of: Type) -> impl Iterator<Item = Field> {
    let names =
        crate::model::Sample::ATTRIBUTES.into_iter().filter(move |_| matches!(of, Sample | SampleDetail));
    names.map(|name| if name == LABELS.0 { LABELS } else { (name, "", Value(Long)) })
}

/// Every type but those of the JVM's story.
#[rustfmt::skip]
pub const DECLARATIONS: &[Declaration] = &[
    Declaration(Boolean, "boolean", Role::Data, &[]),
    Declaration(Int, "int", Role::Data, &[]),
    Declaration(Long, "long", Role::Data, &[]),
    Declaration(Text, "java.lang.String", Role::Data, &[]),
    Declaration(Class, "java.lang.Class", Role::Data, &[
        ("classLoader", "Class Loader", Pooled(ClassLoader)), SYMBOL_NAME,
        ("package", "Package", Pooled(Package)), MODIFIERS,
    ]),
    Declaration(ClassLoader, "jdk.types.ClassLoader", Role::Data, &[("type", "Type", Pooled(Class)), SYMBOL_NAME]),
    Declaration(Package, "jdk.types.Package", Role::Data, &[SYMBOL_NAME]),
    Declaration(Thread, "java.lang.Thread", Role::Data, &[
        ("osName", "OS Thread Name", Value(Text)), ("osThreadId", "OS Thread Id", Value(Long)),
        ("javaName", "Java Thread Name", Value(Text)), ("javaThreadId", "Java Thread Id", Value(Long)),
        ("group", "Java Thread Group", Pooled(ThreadGroup)), ("virtual", "Virtual Thread", Value(Boolean)),
    ]),
    Declaration(ThreadGroup, "jdk.types.ThreadGroup", Role::Data, &[("parent", "Parent", Pooled(ThreadGroup)), NAME]),
    Declaration(ThreadState, "jdk.types.ThreadState", Role::Wrapper, &[NAME]),
    Declaration(Symbol, "jdk.types.Symbol", Role::Wrapper, &[("string", "String", Value(Text))]),
    Declaration(Method, "jdk.types.Method", Role::Data, &[
        ("type", "Type", Pooled(Class)), SYMBOL_NAME, ("descriptor", "Descriptor", Pooled(Symbol)), MODIFIERS,
        ("hidden", "Hidden", Value(Boolean)),
    ]),
    Declaration(FrameKind, "jdk.types.FrameType", Role::Wrapper, &[DESCRIPTION]),
    Declaration(StackFrame, "jdk.types.StackFrame", Role::Data, &[
        ("method", "Java Method", Pooled(Method)), ("lineNumber", "Line Number", Value(Int)),
        ("bytecodeIndex", "Bytecode Index", Value(Int)), ("type", "Frame Type", Pooled(FrameKind)),
    ]),
    Declaration(StackTrace, "jdk.types.StackTrace", Role::Data, &[
        ("truncated", "Truncated", Value(Boolean)), ("frames", "Stack Frames", Array(StackFrame)),
    ]),
    Declaration(OldObject, "jdk.types.OldObject", Role::Data, &[
        ("address", "Memory Address", Address), ("type", "Java Class", Pooled(Class)), DESCRIPTION,
        ("referrer", "Referrer Object", Pooled(Reference)),
    ]),
    Declaration(Reference, "jdk.types.Reference", Role::Data, &[
        ("array", "Array Information", Pooled(OldObjectArray)), ("field", "Field Information", Pooled(OldObjectField)),
        ("object", "Object", Pooled(OldObject)), ("skip", "Skip Value", Value(Int)),
    ]),
    Declaration(OldObjectArray, "jdk.types.OldObjectArray", Role::Data, &[
        ("size", "Array Size", Value(Int)), ("index", "Index", Value(Int)),
    ]),
    Declaration(OldObjectField, "jdk.types.OldObjectField", Role::Data, &[NAME, MODIFIERS]),
    Declaration(GcRoot, "jdk.types.OldObjectGcRoot", Role::Data, &[
        DESCRIPTION, ("system", "System", Pooled(RootSystem)), ("type", "Type", Pooled(RootKind)),
    ]),
    Declaration(RootSystem, "jdk.types.OldObjectRootSystem", Role::Wrapper, &[("system", "System", Value(Text))]),
    Declaration(RootKind, "jdk.types.OldObjectRootType", Role::Wrapper, &[("type", "Type", Value(Text))]),
    Declaration(MethodDetail, "jprof.types.MethodDetail", Role::Data, &[
        ("kind", "Frame Kind", Value(Int)), ("class", "Class", Pooled(Symbol)),
        ("signature", "Signature", Pooled(Symbol)), ("file", "File", Pooled(Symbol)),
    ]),
    Declaration(Label, "jdk.jfr.Label", Role::Annotation, VALUE),
    Declaration(Category, "jdk.jfr.Category", Role::Annotation, &[("value", "", Array(Text))]),
    Declaration(Content, "jdk.jfr.ContentType", Role::Annotation, &[]),
    Declaration(Timestamp, "jdk.jfr.Timestamp", Role::Unit, VALUE),
    Declaration(Timespan, "jdk.jfr.Timespan", Role::Unit, VALUE),
    Declaration(DataAmount, "jdk.jfr.DataAmount", Role::Unit, VALUE),
    Declaration(MemoryAddress, "jdk.jfr.MemoryAddress", Role::Unit, &[]),
    Declaration(ExecutionSample, "jdk.ExecutionSample", Role::Event("Method Profiling Sample", PROFILING), &[
        START, SAMPLED, STACK, STATE,
    ]),
    Declaration(WallClockSample, "profiler.WallClockSample", Role::Event("Wall Clock Sample", PROFILING), &[
        START, SAMPLED, STACK, STATE, ("samples", "Samples", Value(Int)),
    ]),
    Declaration(Allocation, "jdk.ObjectAllocationInNewTLAB", Role::Event("Allocation in new TLAB", APPLICATION), &[
        START, THREAD, STACK, OBJECT_CLASS, ALLOCATION_SIZE, ("tlabSize", "TLAB Size", Bytes),
    ]),
    Declaration(MonitorEnter, "jdk.JavaMonitorEnter", Role::Event("Java Monitor Blocked", APPLICATION), &[
        START, DURATION, THREAD, STACK, ("monitorClass", "Monitor Class", Pooled(Class)),
        ("previousOwner", "Previous Monitor Owner", Pooled(Thread)), ("address", "Monitor Address", Address),
    ]),
    Declaration(ThreadPark, "jdk.ThreadPark", Role::Event("Java Thread Park", APPLICATION), &[
        START, DURATION, THREAD, STACK, ("parkedClass", "Class Parked On", Pooled(Class)),
        ("timeout", "Park Timeout", Span("NANOSECONDS")), ("until", "Park Until", Epoch),
        ("address", "Address of Object Parked", Address),
    ]),
    Declaration(OldObjectSample, "jdk.OldObjectSample", Role::Event("Old Object Sample", PROFILING), &[
        START, DURATION, THREAD, STACK, ALLOCATION_TIME, ("objectSize", "Object Size", Bytes),
        ("objectAge", "Object Age", Span("TICKS")), ("lastKnownHeapUsage", "Last Known Heap Usage", Bytes),
        ("object", "Object", Pooled(OldObject)), ("arrayElements", "Array Elements", Value(Int)),
        ("root", "GC Root", Pooled(GcRoot)),
    ]),
    Declaration(LiveObject, "profiler.LiveObject", Role::Event("Live Object", PROFILING), &[
        START, THREAD, STACK, OBJECT_CLASS, ALLOCATION_SIZE, ALLOCATION_TIME,
    ]),
    Declaration(Malloc, "profiler.Malloc", Role::Event("Native Allocation", PROFILING), &[
        START, THREAD, STACK, ("address", "Address", Address), ("size", "Size", Bytes),
    ]),
    Declaration(NativeLock, "profiler.NativeLock", Role::Event("Native Lock Wait", PROFILING), &[
        START, DURATION, THREAD, STACK, ("address", "Lock Address", Address),
    ]),
    Declaration(JvmInformation, "jdk.JVMInformation", Role::Event("JVM Information", &["Java Virtual Machine"]), &[
        START, ("jvmName", "JVM Name", Value(Text)), ("jvmVersion", "JVM Version", Value(Text)),
        ("jvmArguments", "JVM Command Line Arguments", Value(Text)),
        ("jvmFlags", "JVM Settings File Arguments", Value(Text)),
        ("javaArguments", "Java Application Arguments", Value(Text)),
        ("jvmStartTime", "JVM Start Time", Epoch), ("pid", "Process Identifier", Value(Long)),
        ("mainPath", "Jar or Source File With Spaces in Its Path", Value(Text)),
    ]),
    Declaration(ActiveSetting, "jdk.ActiveSetting", Role::Event("Recording Setting", &["Flight Recorder"]), &[
        START, ("id", "Event Id", Value(Long)), NAME, ("value", "Setting Value", Value(Text)),
    ]),
    Declaration(Sample, "jprof.Sample", Role::Event("Sample", OWN), &[
        START, THREAD, STACK, STATE, ("event", "Event Number", Value(Int)), WEIGHT, COUNT, SIZE,
    ]),
    Declaration(SampleDetail, "jprof.SampleDetail", Role::Event("Sample Detail", OWN), &[
        START, STATE, ("events", "Events Described", Value(Long)), WEIGHT, COUNT, SIZE,
    ]),
    Declaration(Trust, "jprof.Trust", Role::Event("Trust Summary", OWN), &[
        START, ("formatVersion", "Format Version", Value(Int)), ("event", "Event Number", Value(Int)), NAME,
        ("storedAs", "Stored As", Value(Text)), ("warnings", "Warnings", Value(Text)),
        ("summary", "Summary as JSON", Value(Text)), DEFINITION,
        ("application", "Application's Packages as JSON", Value(Text)),
    ]),
    Declaration(LabelSet, "jprof.types.LabelSet", Role::Wrapper, &[("labels", "Labels as JSON", Value(Text))]),
    Declaration(MarkerSchema, "jprof.types.MarkerSchema", Role::Data, &[NAME, DEFINITION]),
    Declaration(Counter, "jprof.types.Counter", Role::Data, &[NAME, DEFINITION]),
    Declaration(Marker, "jprof.Marker", Role::Event("Marker", OWN), &[
        START, DURATION, THREAD, NAME, ("schema", "Schema", Pooled(MarkerSchema)), LABELS,
        ("values", "Values as JSON", Value(Text)),
    ]),
    Declaration(ProfilingWindow, "profiler.Window", Role::Event("Profiling Window", OWN), &[START, DURATION, THREAD]),
    Declaration(CounterReading, "jprof.CounterReading", Role::Event("Counter Reading", OWN), &[
        START, ("counter", "Counter", Pooled(Counter)), ("value", "Value", Value(Long)),
    ]),
    Declaration(Jvm, "jprof.Jvm", Role::Event("One of Several JVMs", OWN), &[START, NAME, DEFINITION]),
    Declaration(SampleSpan, "jprof.SampleSpan", Role::Event("Span of Wall Clock Samples", OWN), &[START, DURATION]),
    Declaration(TaggedSpan, "profiler.Span", Role::Event("Span", APPLICATION), &[
        START, DURATION, THREAD, ("tag", "Tag", Pooled(Text)),
    ]),
];

impl Type {
    /// The type that readers know by this name.
    pub fn named(name: &str) -> Option<Type> {
        DECLARATIONS.iter().find(|declaration| declaration.1 == name).map(|declaration| declaration.0)
    }

    /// The name by which readers know the type.
    pub fn name(self) -> &'static str {
        DECLARATIONS.iter().find(|declaration| declaration.0 == self).map_or("", |declaration| declaration.1)
    }
}

#[test]
fn every_event_kind_names_a_type_that_is_declared() {
    for spec in &crate::model::EVENT_KINDS {
        assert!(Type::named(spec.jfr_type).is_some(), "{}", spec.jfr_type);
    }
}
