//! Finds the threads that a safepoint is waiting for, in HotSpot's own list, which has those that JVMTI hides.
//!
//! The list cannot change during a safepoint. But that may end at any moment, so all that is read may be stale.

use jprof_sampler::clock::Tid;
use jprof_sampler::fault::SafeMemory;
use jprof_walk::{Address, Memory, ThreadNames};

use crate::jvm::thread_list::ThreadList;
use crate::jvm::{Jvm, layout};

/// The states in which a thread must come to a poll. One that is leaving native code or a wait stops on its way.
const LATE_STATES: [&str; 3] = ["_thread_in_Java", "_thread_in_vm", "_thread_in_vm_trans"];

/// Reads HotSpot's list of `JavaThread`s.
#[derive(Clone, Copy)]
pub struct LateThreads {
    memory: SafeMemory,
    list: ThreadList,
    names: ThreadNames,
    state: u64,
    late_states: [Option<u32>; LATE_STATES.len()],
}

impl LateThreads {
    /// `None` if HotSpot's tables lack what is needed.
    pub fn find(jvm: &Jvm, memory: SafeMemory) -> Option<LateThreads> {
        let tables = layout::tables(jvm).ok()?;
        let list = ThreadList::find(jvm)?;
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
        let mut late = Vec::new();
        self.list.for_each(|thread| late.extend(self.is_late(thread).then_some(thread)));
        late
    }

    /// The kernel's id of any `Thread`.
    pub fn tid(&self, thread: Address) -> Option<Tid> {
        self.names.os_id(&self.memory, thread).filter(|&id| id != 0).map(Tid)
    }
}
