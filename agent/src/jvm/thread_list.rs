//! HotSpot's own list of `JavaThread`s, which has those that JVMTI hides. It cannot change during a safepoint.

use std::iter::successors;

use jprof_sampler::fault::SafeMemory;
use jprof_walk::{Address, Memory};

use super::{Jvm, layout};

/// More than any process has; it ends the way through a list that has been freed.
const MAX_THREADS: usize = 1 << 17;

#[derive(Clone, Copy)]
enum Shape {
    /// Up to JDK 11: the variable that has the first thread, and the offset of each one's next.
    Linked { first: Address, next: u64 },
    /// The variable that has the `ThreadsList`, and the offsets of its members.
    Array { list: Address, length: u64, threads: u64 },
}

/// Reads the list.
#[derive(Clone, Copy)]
pub struct ThreadList {
    memory: SafeMemory,
    shape: Shape,
}

impl ThreadList {
    /// `None` if HotSpot's tables lack what is needed.
    pub fn find(jvm: &Jvm) -> Option<ThreadList> {
        let tables = layout::tables(jvm).ok()?;
        let shape = match tables.address("ThreadsSMRSupport", "_java_thread_list") {
            Ok(list) => Shape::Array {
                list,
                length: tables.offset("ThreadsList", "_length").ok()?,
                threads: tables.offset("ThreadsList", "_threads").ok()?,
            },
            Err(_) => Shape::Linked {
                first: tables.address("Threads", "_thread_list").ok()?,
                next: tables.offset("JavaThread", "_next").ok()?,
            },
        };
        Some(ThreadList { memory: SafeMemory::get()?, shape })
    }

    /// Visits every thread, and allocates nothing. Outside a safepoint, any of them may have been freed.
    pub fn for_each(&self, visit: impl FnMut(Address)) {
        let memory = self.memory;
        match self.shape {
            Shape::Linked { first, next } => {
                let all = successors(memory.structure(first), |it| memory.structure(it.plus(next)));
                all.take(MAX_THREADS).for_each(visit)
            }
            Shape::Array { list, length, threads } => {
                let members =
                    |list: Address| memory.u32(list.plus(length)).zip(memory.structure(list.plus(threads)));
                let (length, array) = memory.structure(list).and_then(members).unwrap_or_default();
                let all = (0..length.into()).map_while(|index| memory.structure(array.words(index)));
                all.take(MAX_THREADS).for_each(visit)
            }
        }
    }
}
