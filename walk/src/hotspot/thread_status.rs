//! Reads the status that a platform thread's `Thread` object has, with no call into the JVM.
//!
//! A collector that moves objects while threads run may leave the way there out of date, and an answer is then an older
//! status or garbage. But whoever sets a status brings that way up to date.

use super::fields::Class;
use super::references::References;
use super::tables::Tables;
use crate::memory::{Address, Memory};

/// JVMTI's bits for a live thread that is runnable, and for one that is blocked on a monitor.
const RUNNABLE: u32 = 0x5;
const BLOCKED: u32 = 0x401;

/// The way from a `JavaThread` to its status.
#[derive(Clone, Copy, Debug)]
pub struct ThreadStatuses {
    references: References,
    object: u64,
    /// Whether the thread has a handle to its object, and not the reference itself.
    is_handle: bool,
    /// From JDK 19, the status is in the object that this field of the `Thread` holds.
    holder: Option<u64>,
    status: u64,
}

impl ThreadStatuses {
    /// Checks the way on `own`, which is running. `in_thread` is the offset of `Thread.threadStatus`, where that exists.
    pub fn calibrate(tables: &Tables<impl Memory>, own: Address, in_thread: Option<u64>) -> Option<Self> {
        let field = |class, name| Class::well_known(tables, class)?.field(name);
        let (holder, status) = match in_thread {
            Some(status) => (None, status),
            None => (
                Some(field("java/lang/Thread", "holder")?),
                field("java/lang/Thread$FieldHolder", "threadStatus")?,
            ),
        };
        let statuses = ThreadStatuses {
            references: References::read(tables)?,
            object: tables.offset("JavaThread", "_threadObj").ok()?,
            is_handle: tables.release().ok()? >= 16,
            holder,
            status,
        };
        (statuses.of(tables.memory, own) == Some(RUNNABLE)).then_some(statuses)
    }

    fn of(&self, memory: &impl Memory, thread: Address) -> Option<u32> {
        let held = memory.structure(thread.plus(self.object))?;
        let object = if self.is_handle { self.references.load_root(memory, held)? } else { held };
        let holder =
            self.holder.map_or(Some(object), |field| self.references.load(memory, object.plus(field)))?;
        memory.u32(holder.plausible()?.plus(self.status))
    }

    /// Whether a thread is `Thread.State.BLOCKED`.
    pub fn is_blocked(&self, memory: &impl Memory, thread: Address) -> bool {
        self.of(memory, thread) == Some(BLOCKED)
    }
}
