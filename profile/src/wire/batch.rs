//! A batch: new table entries, and the samples that use them.
//!
//! The entries of each table are numbered in the order sent, over the whole window.
//! An entry refers only to entries of the same or an earlier batch.

use super::context::{DefinitionRecord, LabelSetRecord, MarkerRecord, ReadingRecord};
use crate::model::{EventId, FrameKind, Function, Nanos, Sample, StackId, ThreadId, ThreadState};

/// What the agent has collected since the last batch.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Batch {
    /// New functions, numbered from 0.
    #[prost(message, repeated, tag = "1")]
    pub functions: Vec<FunctionRecord>,
    /// New libraries, numbered from 0.
    #[prost(message, repeated, tag = "2")]
    pub libraries: Vec<LibraryRecord>,
    /// New frames, numbered from 0.
    #[prost(message, repeated, tag = "3")]
    pub frames: Vec<FrameRecord>,
    /// For each new stack, its number less its caller's. Stacks are numbered from 1; 0 is the empty one.
    #[prost(uint32, repeated, tag = "4")]
    pub stack_callers: Vec<u32>,
    /// For each new stack, its leaf frame.
    #[prost(uint32, repeated, tag = "5")]
    pub stack_frames: Vec<u32>,
    /// New threads, and known threads that have a new name.
    #[prost(message, repeated, tag = "6")]
    pub threads: Vec<ThreadRecord>,
    /// The samples.
    #[prost(message, repeated, tag = "7")]
    pub samples: Vec<SampleRecord>,
    /// The events whose samples in earlier batches are void, as those of live objects become.
    #[prost(uint32, repeated, tag = "8")]
    pub retracted_events: Vec<u32>,
    /// New label sets, numbered from 1; 0 is the empty one.
    #[prost(message, repeated, tag = "9")]
    pub label_sets: Vec<LabelSetRecord>,
    /// New marker schemas, numbered from 0.
    #[prost(message, repeated, tag = "10")]
    pub schemas: Vec<DefinitionRecord>,
    /// The markers.
    #[prost(message, repeated, tag = "11")]
    pub markers: Vec<MarkerRecord>,
    /// New counters, numbered from 0.
    #[prost(message, repeated, tag = "12")]
    pub counters: Vec<DefinitionRecord>,
    /// The counters' readings.
    #[prost(message, repeated, tag = "13")]
    pub readings: Vec<ReadingRecord>,
    /// The next bytes of the chunks that the JVM has written for `jfrsync`.
    #[prost(bytes = "vec", tag = "14")]
    pub jvm_chunks: Vec<u8>,
}

impl Batch {
    /// The batch with times that are later by this much.
    pub fn shifted(mut self, offset: Nanos) -> Batch {
        let samples = self.samples.iter_mut().map(|it| &mut it.time);
        let markers = self.markers.iter_mut().map(|it| &mut it.start);
        let readings = self.readings.iter_mut().map(|it| &mut it.time);
        samples.chain(markers).chain(readings).for_each(|time| *time = time.saturating_add(offset.0));
        self
    }
}

/// A [`Function`] that the agent has named.
#[derive(Clone, PartialEq, prost::Message)]
#[allow(missing_docs, reason = "the fields are those of `Function`")]
pub struct FunctionRecord {
    #[prost(string, tag = "1")]
    pub class: String,
    #[prost(string, tag = "2")]
    pub name: String,
    #[prost(string, tag = "3")]
    pub signature: String,
    #[prost(string, tag = "4")]
    pub file: String,
    #[prost(uint32, tag = "5")]
    pub modifiers: u32,
}

impl From<Function> for FunctionRecord {
    fn from(Function { class, name, signature, file, modifiers }: Function) -> Self {
        FunctionRecord { class, name, signature, file, modifiers: modifiers.into() }
    }
}

impl From<FunctionRecord> for Function {
    fn from(FunctionRecord { class, name, signature, file, modifiers }: FunctionRecord) -> Self {
        Function { class, name, signature, file, modifiers: modifiers as u16 }
    }
}

/// An ELF object that is or was loaded in the target.
#[derive(Clone, PartialEq, Eq, Hash, prost::Message)]
pub struct LibraryRecord {
    /// Its absolute path under the target's root, or `[vdso]`.
    #[prost(bytes = "vec", tag = "1")]
    pub path: Vec<u8>,
    /// Its GNU build id, read from memory; empty if it has none.
    #[prost(bytes = "vec", tag = "2")]
    pub build_id: Vec<u8>,
    /// The address in the target of its first mapping, for finding a deleted file in `map_files`.
    #[prost(uint64, tag = "3")]
    pub start: u64,
    /// The whole ELF image, for the vDSO, which has no file.
    #[prost(bytes = "vec", tag = "4")]
    pub image: Vec<u8>,
}

/// How a frame gets its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, prost::Enumeration)]
pub enum Place {
    /// `owner` is a function.
    Function = 0,
    /// `owner` is a library, and `address` is a virtual address of its ELF file.
    Library = 1,
    /// `address` is in the kernel.
    Kernel = 2,
    /// `address` is in no library and the JVM does not name it: a perf map may.
    Generated = 3,
}

/// A frame. An address is inside the instruction that ran: a return address has had 1 taken off.
#[derive(Clone, Copy, PartialEq, Eq, Hash, prost::Message)]
pub struct FrameRecord {
    /// How it gets its name.
    #[prost(enumeration = "Place", tag = "1")]
    pub place: i32,
    /// The function or library.
    #[prost(uint32, tag = "2")]
    pub owner: u32,
    /// The address, for a frame that the agent has not named.
    #[prost(uint64, tag = "3")]
    pub address: u64,
    /// How a named frame ran.
    #[prost(enumeration = "FrameKind", tag = "4")]
    pub kind: i32,
    /// The source line, or 0.
    #[prost(uint32, tag = "5")]
    pub line: u32,
    /// The bytecode index.
    #[prost(uint32, tag = "6")]
    pub bci: u32,
}

/// A [`crate::model::Thread`].
#[derive(Clone, PartialEq, prost::Message)]
#[allow(missing_docs, reason = "the fields are those of `Thread`")]
pub struct ThreadRecord {
    /// The next unused number, counting from 0, or the number of the thread that this one replaces.
    #[prost(uint32, tag = "1")]
    pub number: u32,
    #[prost(string, tag = "2")]
    pub name: String,
    #[prost(uint32, tag = "3")]
    pub os_id: u32,
    #[prost(uint64, tag = "4")]
    pub java_id: u64,
    #[prost(bool, tag = "5")]
    pub is_virtual: bool,
}

/// A [`Sample`].
#[derive(Clone, PartialEq, prost::Message)]
#[allow(missing_docs, reason = "the fields are those of `Sample`")]
pub struct SampleRecord {
    #[prost(uint32, tag = "1")]
    pub event: u32,
    #[prost(uint32, tag = "2")]
    pub thread: u32,
    #[prost(uint32, tag = "3")]
    pub stack: u32,
    #[prost(uint64, tag = "4")]
    pub time: u64,
    #[prost(uint64, tag = "5")]
    pub weight: u64,
    #[prost(uint64, tag = "6")]
    pub count: u64,
    #[prost(uint64, tag = "7")]
    pub size: u64,
    #[prost(enumeration = "ThreadState", tag = "8")]
    pub state: i32,
    #[prost(bool, tag = "9")]
    pub inexact: bool,
    /// [`Sample::attributes`], without the zeroes at their end.
    #[prost(uint64, repeated, tag = "10")]
    pub attributes: Vec<u64>,
}

impl From<&Sample> for SampleRecord {
    fn from(sample: &Sample) -> Self {
        let attributes = sample.attributes();
        let length = attributes.iter().rposition(|&value| value != 0).map_or(0, |last| last + 1);
        SampleRecord {
            event: sample.event.0.into(),
            thread: sample.thread.0,
            stack: sample.stack.0,
            time: sample.time.0,
            weight: sample.weight,
            count: sample.count,
            size: sample.size,
            state: sample.state.into(),
            inexact: sample.inexact,
            attributes: attributes[..length].to_vec(),
        }
    }
}

/// The ids are the sender's numbers, and are not checked.
impl From<&SampleRecord> for Sample {
    fn from(record: &SampleRecord) -> Self {
        let attributes = std::array::from_fn(|at| record.attributes.get(at).copied().unwrap_or(0));
        Sample {
            event: EventId(record.event.try_into().unwrap_or(u16::MAX)),
            thread: ThreadId(record.thread),
            stack: StackId(record.stack),
            time: Nanos(record.time),
            weight: record.weight,
            count: record.count,
            size: record.size,
            state: record.state(),
            inexact: record.inexact,
            ..Sample::default().with_attributes(attributes)
        }
    }
}
