//! The way from the calling thread to HotSpot's `JavaThread`.

use jprof_walk::{Address, Memory, MountedThreads};

use crate::fault::SafeMemory;

/// Where HotSpot keeps a thread's `JavaThread`, and the members of it that a sample needs.
#[derive(Clone, Copy)]
pub struct JavaThreadLayout {
    /// The memory that the threads are in.
    pub memory: SafeMemory,
    /// The pthread key under which HotSpot keeps its `Thread`.
    key: libc::pthread_key_t,
    /// The offset of the `JNIEnv`.
    environment: u64,
    /// The JNI function table, to which every `JNIEnv` points.
    functions: u64,
    /// The offset of the monitor that the thread is blocked on.
    pending_monitor: Option<u64>,
    /// The way to the virtual thread that it carries, on a JDK that has them.
    pub mounted: Option<MountedThreads>,
}

impl JavaThreadLayout {
    /// Takes HotSpot's pthread key, the offset of the `JNIEnv`, the address of the JNI function table, and the offset of
    /// `_current_pending_monitor`.
    ///
    /// # Safety
    /// `key` is the one under which HotSpot keeps its `Thread`, and is never deleted.
    pub unsafe fn new(
        memory: SafeMemory,
        key: libc::pthread_key_t,
        environment: u64,
        functions: u64,
        pending_monitor: Option<u64>,
    ) -> Self {
        JavaThreadLayout { memory, key, environment, functions, pending_monitor, mounted: None }
    }

    /// The calling thread's `JavaThread`, if it has one.
    ///
    /// HotSpot sets the key after it has touched its own thread-local, so on a thread that passes
    /// this test, code in libjvm does not make the loader allocate.
    pub fn current(&self) -> Option<Address> {
        Some(self.current_of_any_kind()).filter(|&thread| self.is_java_thread(thread))
    }

    /// Whether a HotSpot `Thread` is a `JavaThread`.
    pub fn is_java_thread(&self, thread: Address) -> bool {
        thread.0 != 0 && self.memory.u64(self.environment_of(thread)) == Some(self.functions)
    }

    /// The calling thread's HotSpot `Thread`, or null.
    pub(crate) fn current_of_any_kind(&self) -> Address {
        // SAFETY: reads the calling thread's own table, and takes no lock.
        Address(unsafe { libc::pthread_getspecific(self.key) } as u64)
    }

    /// A thread's `JNIEnv`.
    pub(crate) fn environment_of(&self, thread: Address) -> Address {
        thread.plus(self.environment)
    }

    /// Whether a thread is waiting to enter a monitor.
    pub fn is_entering_monitor(&self, thread: Address) -> bool {
        self.pending_monitor
            .and_then(|offset| self.memory.u64(thread.plus(offset)))
            .is_some_and(|monitor| monitor != 0)
    }
}
