//! The profile that every input becomes and every output is made from.

mod event;
mod frame;
mod parts;
mod sample;
mod stack;
mod table;

pub use event::{Coverage, Event, EventKind, Pauses, Tally, Unit};
pub use frame::{Frame, FrameKind, Function};
pub use parts::Parts;
pub use sample::{Sample, Thread, ThreadState};
pub use stack::Stacks;
pub use table::{EventId, FrameId, FunctionId, Id, StackId, Table, ThreadId};

use serde::{Deserialize, Serialize};

/// A span of time in nanoseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Nanos(pub u64);

impl From<std::time::Duration> for Nanos {
    fn from(duration: std::time::Duration) -> Self {
        Nanos(u64::try_from(duration.as_nanos()).unwrap_or(u64::MAX))
    }
}

impl From<Nanos> for std::time::Duration {
    fn from(nanos: Nanos) -> Self {
        std::time::Duration::from_nanos(nanos.0)
    }
}

/// What was profiled, and when. A field that the input does not give is empty or zero.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Origin {
    /// The JVM's name, such as `OpenJDK 64-Bit Server VM`.
    pub jvm_name: String,
    /// The JVM's version, such as `17.0.15+6`.
    pub jvm_version: String,
    /// The main class or jar, with its arguments.
    pub command: String,
    /// The process id.
    pub pid: u32,
    /// The start of the recording, since the Unix epoch.
    pub start: Nanos,
    /// The length of the recording.
    pub duration: Nanos,
}

impl Origin {
    /// The main class, or the jar without its directory; `None` if the input does not say.
    pub fn main_name(&self) -> Option<&str> {
        self.command.split_whitespace().next()?.rsplit('/').next().filter(|main| !main.is_empty())
    }
}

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
    /// Methods, native functions and markers.
    pub functions: Table<FunctionId, Function>,
    /// Places in those functions.
    pub frames: Table<FrameId, Frame>,
    /// The call tree.
    pub stacks: Stacks,
    /// The samples, in no particular order.
    pub samples: Vec<Sample>,
}

impl Profile {
    /// Whether a frame is the marker [`Function::INLINED`].
    pub fn is_inlined_code(&self, frame: FrameId) -> bool {
        self.frames[frame].kind == FrameKind::Marker && self.function_of(frame).name == Function::INLINED
    }

    /// The frame that has no line and only this name: a marker, a stub, or a class.
    pub fn named_frame(&mut self, name: &str, kind: FrameKind) -> FrameId {
        let function = self.functions.intern(Function::named(name));
        self.frames.intern(Frame { function, kind, line: 0, bci: 0 })
    }

    /// The function that a frame is in.
    pub fn function_of(&self, frame: FrameId) -> &Function {
        &self.functions[self.frames[frame].function]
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
