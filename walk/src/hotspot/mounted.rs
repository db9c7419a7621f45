//! Which Java thread a `JavaThread` is running: its own, or the virtual thread that is mounted on it.

use super::references::References;
use super::tables::Tables;
use crate::memory::{Address, Memory};

/// The way from a `JavaThread` to the `Thread.threadId()` of its current thread.
#[derive(Clone, Copy, Debug)]
pub struct MountedThreads(Path);

#[derive(Clone, Copy, Debug)]
enum Path {
    /// From JDK 24, the `JavaThread` has the id itself.
    Member(u64),
    /// Before, it has a handle to the object. While ZGC moves that, the id may be garbage, which no thread has.
    Object { references: References, handle: u64, field: u64 },
}

impl MountedThreads {
    /// Finds the way that gives a platform `thread` its `id`. `field` is the offset of `tid` in a `Thread`.
    pub fn calibrate(tables: &Tables<impl Memory>, thread: Address, id: u64, field: u64) -> Option<Self> {
        let member = tables.offset("JavaThread", "_monitor_owner_id").ok().map(Path::Member);
        let object = tables.offset("JavaThread", "_vthread").ok().zip(References::read(tables));
        let object = object.map(|(handle, references)| Path::Object { references, handle, field });
        let mut paths = [member, object].into_iter().flatten().map(MountedThreads);
        paths.find(|path| path.id(tables.memory, thread) == Some(id))
    }

    /// The id of the thread that a `JavaThread` is running.
    #[inline]
    pub fn id(&self, memory: &impl Memory, thread: Address) -> Option<u64> {
        match self.0 {
            Path::Member(offset) => memory.u64(thread.plus(offset)),
            Path::Object { references, handle, field } => {
                let object = references.load_root(memory, memory.structure(thread.plus(handle))?)?;
                memory.u64(object.plausible()?.plus(field))
            }
        }
    }
}
