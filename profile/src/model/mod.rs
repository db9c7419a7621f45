//! The profile that every input becomes and every output is made from.

pub mod blame;
mod event;
mod event_kind;
mod footprint;
mod frame;
mod growth;
mod histogram;
mod incident;
mod jvm_chunks;
mod labels;
mod origin;
mod parts;
mod resident;
mod root_path;
mod sample;
pub mod span;
mod stack;
mod stall;
mod table;
mod thread;
mod timeline;
mod trace_link;
mod unit;

pub use event::{Coverage, Event, Pauses, Tally};
pub use event_kind::{EVENT_KINDS, EventKind, EventSpec, PyroscopeSeries, Rate, ReportTable, Trigger};
pub use frame::{Frame, FrameKind, Function};
pub use growth::Growth;
pub use histogram::{Bucket, Histogram};
pub use incident::Incident;
pub use jvm_chunks::{JvmChunks, TickClock};
pub use labels::{LabelSet, LabelSets, cut_text};
pub use origin::{Jvm, Origin};
pub use parts::Parts;
pub use resident::{Area, MemoryCounter};
pub use root_path::RootPath;
pub use sample::{Attributes, Sample};
pub use span::{InnerSpans, Span, SpanId, SpanKind, SpanSum};
pub use stack::Stacks;
pub use stall::{JvmCounter, Stall, StallTotal, code_cache_full};
pub use table::{
    CounterId, EventId, FrameId, FunctionId, Id, LabelSetId, SchemaId, StackId, Table, ThreadId,
};
pub use thread::{Thread, ThreadState};
pub use timeline::{Counter, CounterReading, Marker, MarkerField, MarkerSchema, MarkerValue, Timeline};
pub use trace_link::TraceLink;
pub use unit::{Nanos, Unit};

/// Samples of one or more events, with the tables that they refer to.
///
/// The tables may hold entries that no sample uses.
#[derive(Clone, Debug, Default)]
pub struct Profile {
    /// What was profiled, and when.
    pub origin: Origin,
    /// The events, indexed by [`EventId`].
    pub events: Vec<Event>,
    /// The threads, indexed by [`ThreadId`].
    pub threads: Vec<Thread>,
    /// Methods, native functions and pseudo-frames.
    pub functions: Table<FunctionId, Function>,
    /// Places in those functions.
    pub frames: Table<FrameId, Frame>,
    /// The call tree.
    pub stacks: Stacks,
    /// The samples, in no particular order.
    pub samples: Vec<Sample>,
    /// The labels of samples and markers.
    pub label_sets: LabelSets,
    /// The markers and counters.
    pub timeline: Timeline,
    /// What `jfrsync` has had the JVM record meanwhile. Only a JFR file takes it, and no transform keeps it.
    pub jvm_chunks: JvmChunks,
}

impl Profile {
    /// Whether a frame is the pseudo-frame [`Function::INLINED`].
    pub fn is_inlined_code(&self, frame: FrameId) -> bool {
        self.frames[frame].kind == FrameKind::Pseudo && self.function_of(frame).name == Function::INLINED
    }

    /// The frame that has no line and only this name: a pseudo-frame, a stub, or a class.
    pub fn named_frame(&mut self, name: &str, kind: FrameKind) -> FrameId {
        let function = self.functions.intern(Function::named(name));
        self.frames.intern(Frame { function, kind, line: 0, bci: 0 })
    }

    /// The function that a frame is in.
    pub fn function_of(&self, frame: FrameId) -> &Function {
        &self.functions[self.frames[frame].function]
    }

    /// Changes the time of every sample, marker and counter reading.
    pub fn map_times(&mut self, map: impl Fn(Nanos) -> Nanos) {
        self.samples.iter_mut().for_each(|sample| sample.time = map(sample.time));
        self.timeline.markers.iter_mut().for_each(|marker| marker.start = map(marker.start));
        self.timeline.readings.iter_mut().for_each(|reading| reading.time = map(reading.time));
    }

    /// The samples of one event.
    pub fn samples_of(&self, event: EventId) -> impl Iterator<Item = &Sample> {
        self.samples.iter().filter(move |sample| sample.event == event)
    }

    /// Every event with its id.
    pub fn each_event(&self) -> impl Iterator<Item = (EventId, &Event)> {
        self.events.iter().enumerate().map(|(index, event)| (EventId::from_index(index), event))
    }
}
