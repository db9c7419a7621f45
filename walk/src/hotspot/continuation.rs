//! Continuations: where a virtual thread's frames join its carrier's, and the chunks that hold frozen frames.
//!
//! A virtual thread that resumes gets only its top few frames back on the stack. The last of them returns to
//! a barrier, which fetches more from a list of `StackChunk` objects in the Java heap.

use super::code_heap::CodeCache;
use super::fields::Class;
use super::references::References;
use super::tables::Tables;
use crate::arch::{STACK_ALIGNMENT, continuation_entry_offset};
use crate::memory::{Address, Memory, Span};

/// The tables do not describe `ContinuationEntry`'s fields. These hold from JDK 21 to 27, and what they lead to is
/// checked frame by frame.
const ENTRY_PARENT: u64 = 8;
const ENTRY_CONTINUATION: u64 = 16;
const ENTRY_SIZE: u64 = 64;
const MAX_NESTED: usize = 64;

/// The offsets of the Java fields that lead to frozen frames.
#[derive(Clone, Copy, Debug)]
struct ChunkFields {
    tail: u64,
    parent: u64,
    sp: u64,
    /// The field that holds the end of the frames, or in early updates of JDK 21 the size of the chunk.
    bottom: u64,
    /// In those updates, the field that holds how far before the chunk's end the frames end.
    arguments: Option<u64>,
    /// The size of a `StackChunk` without its frames, which follow.
    frames: u64,
}

impl ChunkFields {
    fn read(tables: &Tables<impl Memory>) -> Option<ChunkFields> {
        let chunk = Class::well_known(tables, "jdk/internal/vm/StackChunk")?;
        let (bottom, arguments) = match chunk.field("bottom") {
            Some(bottom) => (bottom, None),
            None => (chunk.field("size")?, Some(chunk.field("argsize")?)),
        };
        Some(ChunkFields {
            tail: Class::well_known(tables, "jdk/internal/vm/Continuation")?.field("tail")?,
            parent: chunk.field("parent")?,
            sp: chunk.field("sp")?,
            bottom,
            arguments,
            frames: chunk.size()?,
        })
    }
}

/// What is known of this JVM's continuations.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Continuations {
    /// The stubs that thaw frames, the return barrier among them.
    pub stubs: Span,
    thread_entry: u64,
    entry_size: u64,
    references: References,
    fields: Option<ChunkFields>,
}

impl Continuations {
    /// `None` if this JVM has none.
    pub(super) fn read(tables: &Tables<impl Memory>, code: &CodeCache) -> Option<Continuations> {
        let memory = tables.memory;
        let stubs =
            code.blobs(memory).find(|blob| blob.is_named(memory, b"StubRoutines (continuation"))?.code;
        let thread_entry = tables
            .offset("JavaThread", "_cont_entry")
            .ok()
            .or_else(|| continuation_entry_offset(memory, stubs))?;
        let references = References::read(tables)?;
        let entry_size = tables
            .size("ContinuationEntry")
            .unwrap_or(ENTRY_SIZE)
            .checked_next_multiple_of(STACK_ALIGNMENT)?;
        Some(Continuations { stubs, thread_entry, entry_size, references, fields: ChunkFields::read(tables) })
    }

    /// The innermost of the thread's `ContinuationEntry`s that is not above `sp` on the stack.
    pub fn entry(&self, memory: &impl Memory, thread: Address, sp: Address) -> Option<Address> {
        let innermost = memory.structure(thread.plus(self.thread_entry));
        let entries = core::iter::successors(innermost, |entry| memory.structure(entry.plus(ENTRY_PARENT)));
        entries.take(MAX_NESTED).find(|&entry| entry >= sp)
    }

    /// The frame pointer of the `enterSpecial` frame that holds this entry.
    pub fn frame_of(&self, entry: Address) -> Address {
        entry.plus(self.entry_size)
    }

    /// The chunk with the entry's youngest frozen frames; null if there is none.
    pub fn first_chunk(&self, memory: &impl Memory, entry: Address) -> Option<Address> {
        self.references
            .load(memory, memory.structure(entry.plus(ENTRY_CONTINUATION))?.plus(self.fields?.tail))
    }

    /// The frames in a chunk, and the next chunk or null.
    pub fn chunk(&self, memory: &impl Memory, chunk: Address) -> Option<(Span, Address)> {
        let fields = self.fields?;
        let place =
            |field| Some(chunk.plus(fields.frames).words(memory.int(chunk.plausible()?.plus(field))?));
        let arguments = fields.arguments.map_or(Some(0), |field| memory.int(chunk.plus(field)))?;
        let frames =
            Span { start: place(fields.sp)?, end: place(fields.bottom)?.words(arguments.wrapping_neg()) };
        Some((frames, self.references.load(memory, chunk.plus(fields.parent))?))
    }
}
