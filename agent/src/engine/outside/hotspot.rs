//! What HotSpot's record of another thread says of it. No lock is taken, so the record may have been freed.

use jprof_sampler::clock::Tid;
use jprof_sampler::fault::SafeMemory;
use jprof_sampler::java_thread::JavaThreadLayout;
use jprof_sampler::native_threads;
use jprof_walk::{Address, Memory, ThreadNames, Vm};

use crate::arch;
use crate::engine::Setup;
use crate::jvm::layout;
use crate::jvm::park_permit::ParkPermit;
use crate::jvm::reentries::Reentries;

/// The words of a stack in which its `Thread` is looked for. The frames that wait for a monitor of the JVM's have it.
const SEARCHED_WORDS: i64 = 512;
/// The virtual tables of all kinds of `Thread` are in one section of libjvm, which has about a megabyte. Its code is farther away.
const VIRTUAL_TABLES_APART: u64 = 1 << 21;

/// A thread's last Java frame.
#[derive(Clone, Copy, PartialEq)]
pub struct Anchor {
    pub pc: Address,
    pub sp: Address,
}

/// Whose code a `JavaThread` is in.
#[derive(Clone, Copy, PartialEq)]
pub enum Execution {
    /// Java code, or the JVM's own.
    Managed,
    /// A wait of the JVM's.
    Blocked,
    /// A native method, or a foreign function.
    Native,
}

/// Reads HotSpot's threads.
#[derive(Clone, Copy)]
pub struct HotSpotThreads {
    /// The memory that they are in.
    pub memory: SafeMemory,
    /// The members that a sample needs.
    pub layout: JavaThreadLayout,
    /// The way to their park permits.
    pub permit: Option<ParkPermit>,
    /// Tells those that have been notified.
    pub reentries: Option<Reentries>,
    vm: &'static Vm,
    names: ThreadNames,
    /// The first word of a `JavaThread`.
    virtual_table: u64,
    state: u64,
    blocked: u32,
    in_native: u32,
    /// The offsets of the members that each walk reads.
    members: [Option<u64>; 4],
}

impl HotSpotThreads {
    /// `None` if the own walker refuses this JVM.
    pub fn find(&Setup { jvm, jni, java_threads, .. }: &Setup) -> Option<HotSpotThreads> {
        let tables = layout::tables(jvm).ok()?;
        Some(HotSpotThreads {
            memory: java_threads.layout.memory,
            layout: java_threads.layout,
            vm: layout::vm(jvm).ok()?,
            names: ThreadNames::read(&tables)?,
            virtual_table: java_threads.layout.memory.u64(java_threads.current()?)?,
            state: layout::thread_field(jvm, "_thread_state")?,
            blocked: tables.constant("_thread_blocked").ok()? as u32,
            in_native: tables.constant("_thread_in_native").ok()? as u32,
            members: ["_stack_base", "_anchor", "_thread_state", "_current_pending_monitor"]
                .map(|name| layout::thread_field(jvm, name)),
            reentries: Reentries::find(jvm, jni, java_threads),
            permit: ParkPermit::find(jvm, jni, java_threads),
        })
    }

    /// Begins to load what a walk reads of a `JavaThread`.
    pub fn prefetch(&self, thread: Address) {
        self.members.iter().flatten().for_each(|&offset| arch::prefetch(thread.plus(offset).0, 24));
    }

    /// The state of a `JavaThread`.
    pub fn execution(&self, thread: Address) -> Option<Execution> {
        Some(match self.memory.u32(thread.plus(self.state))? {
            state if state == self.blocked => Execution::Blocked,
            state if state == self.in_native => Execution::Native,
            _ => Execution::Managed,
        })
    }

    /// Whether it has been notified, and has yet to get the monitor back.
    pub fn is_notified(&self, thread: Address) -> bool {
        self.reentries.is_some_and(|reentries| reentries.monitor_of(thread).is_some())
    }

    /// Its last Java frame.
    pub fn anchor(&self, thread: Address) -> Option<Anchor> {
        self.vm.last_java_frame(&self.memory, thread).map(|(pc, sp)| Anchor { pc, sp })
    }

    /// Where the stack of any `Thread` ends. No two live threads have the same.
    pub fn stack_base(&self, thread: Address) -> Option<Address> {
        self.vm.stack_of(&self.memory, thread).map(|stack| stack.end)
    }

    /// The `Thread` of one of the JVM's own threads, which is asleep with this stack pointer. JVMTI lists none of them.
    pub fn search(&self, tid: Tid, sp: Address) -> Option<Address> {
        // Stale words on the stack itself can pass the other two tests.
        let is_own = |&thread: &Address| {
            self.memory
                .u64(thread)
                .is_some_and(|table| table.abs_diff(self.virtual_table) < VIRTUAL_TABLES_APART)
                && self.vm.stack_of(&self.memory, thread).is_some_and(|stack| stack.contains(sp))
                && self.names.os_id(&self.memory, thread) == Some(tid.0)
        };
        let slots = (0..SEARCHED_WORDS).map(|index| sp.words(index));
        let readable = slots.take_while(|&slot| self.memory.u64(slot).is_some());
        let thread = readable.filter_map(|slot| self.memory.structure(slot)).find(is_own)?;
        if !self.layout.is_java_thread(thread) {
            native_threads::remember(tid, thread);
            return Some(thread);
        }
        // What a native thread has left behind as it detached is in another state.
        Some(thread).filter(|_| self.execution(thread) == Some(Execution::Blocked))
    }
}
