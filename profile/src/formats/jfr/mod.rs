//! JDK Flight Recorder's file format.
//!
//! A file is a row of chunks. A chunk is a header and then events, two kinds of which are special:
//! the metadata describes every type, and checkpoints hold the constants that events refer to by key.
//!
//! Some readers take the standard events' fields by position, so jprof adds none to them. What the
//! model holds beyond those fields is in types named `jprof.*`, which `docs/formats.md` describes.

mod chunk_list;
mod names;
mod number;
mod read;
mod write;

pub use chunk_list::{EarlierChunks, clock_of};
pub use read::JvmCopy;
pub(crate) use read::{from_file, from_stream, span_of_file, span_of_stream};
pub use write::{Appender, Disk, Shape, Stage, write, write_shaped};

/// The first bytes of every chunk.
pub(crate) const MAGIC: &[u8; 4] = b"FLR\0";
const HEADER_SIZE: usize = 68;
const METADATA_EVENT: u64 = 0;
const CHECKPOINT_EVENT: u64 = 1;
/// The version of the `jprof.*` types. Adding a type or a field keeps it; changing a field's meaning raises it.
const FORMAT_VERSION: u64 = 1;
/// What is added to the ids of types in a file that has the JVM's chunks too. Its own ids count the classes that it loads.
const IDS_BESIDE_JVM: u64 = 1 << 27;
/// The bit of a stack trace's key that marks `Sample::inexact`, in jprof's own recordings.
const INEXACT_BIT: u64 = 1;

#[cfg(test)]
mod growth_tests;
#[cfg(test)]
pub(crate) mod story_tests;
#[cfg(test)]
pub(crate) mod tests;
