//! Finds the threads that a safepoint is waiting for, in HotSpot's own list, which has those that JVMTI hides.
//!
//! The list cannot change during a safepoint. But that may end at any moment, so all that is read may be stale.

use jprof_sampler::clock::Tid;
use jprof_sampler::fault::SafeMemory;
use jprof_walk::{Address, Memory, ThreadNames};

use crate::jvm::{Jvm, layout};

/// More than any process has; it ends the way through a list that has been freed.
const MAX_THREADS: usize = 1 << 17;
/// The states in which a thread must come to a poll. One that is leaving native code or a wait stops on its way.
const LATE_STATES: [&str; 3] = ["_thread_in_Java", "_thread_in_vm", "_thread_in_vm_trans"];

#[derive(Clone, Copy)]
enum List {
    /// Up to JDK 11: the variable that has the first thread, and the offset of each one's next.
    Linked { first: Address, next: u64 },
    /// The variable that has the `ThreadsList`, and the offsets of its members.
    Array { list: Address, length: u64, threads: u64 },
}

/// Reads HotSpot's list of `JavaThread`s.
#[derive(Clone, Copy)]
pub struct LateThreads {
    memory: SafeMemory,
    list: List,
    names: ThreadNames,
    state: u64,
    late_states: [Option<u32>; LATE_STATES.len()],
}

impl LateThreads {
    /// `None` if HotSpot's tables lack what is needed.
    pub fn find(jvm: &Jvm, memory: SafeMemory) -> Option<LateThreads> {
        let tables = layout::tables(jvm).ok()?;
        let list = match tables.address("ThreadsSMRSupport", "_java_thread_list") {
            Ok(list) => List::Array {
                list,
                length: tables.offset("ThreadsList", "_length").ok()?,
                threads: tables.offset("ThreadsList", "_threads").ok()?,
            },
            Err(_) => List::Linked {
                first: tables.address("Threads", "_thread_list").ok()?,
                next: tables.offset("JavaThread", "_next").ok()?,
            },
        };
        let late_states = LATE_STATES.map(|name| tables.constant(name).ok().map(|state| state as u32));
        let (names, state) = (ThreadNames::read(&tables)?, layout::thread_field(jvm, "_thread_state")?);
        late_states[0].map(|_| LateThreads { memory, list, names, state, late_states })
    }

    /// Whether a safepoint that has been asked for must wait for this `JavaThread`.
    pub fn is_late(&self, thread: Address) -> bool {
        self.memory.u32(thread.plus(self.state)).is_some_and(|state| self.late_states.contains(&Some(state)))
    }

    /// Every such thread.
    pub fn all(&self) -> Vec<Address> {
        let (memory, is_late) = (self.memory, |thread: &Address| self.is_late(*thread));
        match self.list {
            List::Linked { first, next } => {
                let all =
                    std::iter::successors(memory.structure(first), |it| memory.structure(it.plus(next)));
                all.take(MAX_THREADS).filter(is_late).collect()
            }
            List::Array { list, length, threads } => {
                let members =
                    |list: Address| memory.u32(list.plus(length)).zip(memory.structure(list.plus(threads)));
                let (length, array) = memory.structure(list).and_then(members).unwrap_or_default();
                let all = (0..length.into()).map_while(|index| memory.structure(array.words(index)));
                all.take(MAX_THREADS).filter(is_late).collect()
            }
        }
    }

    /// The kernel's id of any `Thread`.
    pub fn tid(&self, thread: Address) -> Option<Tid> {
        self.names.os_id(&self.memory, thread).filter(|&id| id != 0).map(Tid)
    }
}
